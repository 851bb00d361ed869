//! Runs costly work off the event loop, in time slices that connections take in turn.
//!
//! A job holds a thread and memory only during a slice. A record cannot be split between slices, so
//! a job with a very costly record, or one that needs much memory, moves to a second queue, where it
//! delays only jobs of its own kind.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{panic, thread};

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::inline::MAX_INLINE_BYTES;
use crate::net::memory::budget::{MemoryBudget, MemoryPool};
use crate::schema::work::{AllowanceShortage, WorkAllowance};
use crate::validation::{BatchValidationResult, ValidationInterruption, ValidationPacer};

/// The length of a slice while other jobs wait.
const MIN_SLICE_DURATION: Duration = Duration::from_millis(10);
/// The length of a slice otherwise. A connection relays no responses during its own slice.
const MAX_SLICE_DURATION: Duration = Duration::from_millis(250);
/// Each slice decompresses the batch again, so it lasts at least this many times as long as that.
const SLICE_TO_DECOMPRESSION_RATIO: u32 = 3;
/// A paused job's result is not leased, so a job with more invalid records is not paused.
const MAX_PAUSED_INVALID_RECORDS: usize = 16_384;

/// The steps of one record in the short queue, which take some tens of milliseconds.
const MAX_SHORT_RECORD_STEPS: u64 = 5_000_000;
const MIN_WORKING_BYTES: usize = 1 << 20;
/// The short queue admits a job of this size even if its pool is smaller.
const MIN_SHORT_JOB_BYTES: usize = 4 << 20;
const SCRATCH_GROWTH_FACTOR: usize = 8;
const WORKING_MEMORY_GROWTH_FACTOR: usize = 2;
/// With this nice value, a thread gets a third of the CPU time of an event loop thread.
#[cfg(target_os = "linux")]
const NICE_INCREMENT: i32 = 5;

pub(in crate::proxy) struct OffloadScheduler {
    short_queue: OffloadJobQueue,
    long_queue: OffloadJobQueue,
    max_short_job_bytes: usize,
}

struct OffloadJobQueue {
    /// One permit for each thread. Permits are granted in FIFO order.
    threads: Semaphore,
    memory: MemoryPool,
    /// The jobs that wait for a thread or for memory.
    waiter_count: AtomicUsize,
    record_steps: u64,
}

/// What a job is known to need. Each [`ValidationInterruption`] can raise it.
pub(super) struct OffloadJobRequirements {
    scratch_bytes: usize,
    max_scratch_bytes: usize,
    working_bytes: usize,
    has_long_record: bool,
}

pub(super) struct TimeSlicePacer<'a> {
    queue: &'a OffloadJobQueue,
    working_bytes: usize,
    start_time: Instant,
    min_duration: Duration,
}

/// Counts a job in `OffloadJobQueue::waiter_count` until it is dropped.
struct JobWaiterGuard<'a>(&'a AtomicUsize);

impl OffloadScheduler {
    pub(in crate::proxy) fn new(budget: &MemoryBudget) -> Self {
        let core_count = thread::available_parallelism().map_or(1, NonZero::get);
        let create_queue = |thread_count, memory: &MemoryPool, record_steps| OffloadJobQueue {
            threads: Semaphore::new(thread_count),
            memory: memory.clone(),
            waiter_count: AtomicUsize::new(0),
            record_steps,
        };
        Self {
            short_queue: create_queue(core_count, &budget.short_jobs, MAX_SHORT_RECORD_STEPS),
            long_queue: create_queue(
                core_count.div_ceil(2),
                &budget.long_jobs,
                WorkAllowance::UNLIMITED.steps,
            ),
            max_short_job_bytes: budget.short_jobs.get_total_bytes().max(MIN_SHORT_JOB_BYTES),
        }
    }

    /// Calls `run_slice` with a scratch buffer until it is not interrupted.
    pub(super) async fn run_job<T: Send>(
        &self,
        mut requirements: OffloadJobRequirements,
        mut run_slice: impl FnMut(
            &mut [u8],
            &mut TimeSlicePacer<'_>,
        ) -> Result<T, ValidationInterruption>
        + Send,
    ) -> T {
        loop {
            let job_bytes = (requirements.scratch_bytes).saturating_add(requirements.working_bytes);
            let queue = match requirements.has_long_record || job_bytes > self.max_short_job_bytes {
                true => &self.long_queue,
                false => &self.short_queue,
            };
            let waiter = JobWaiterGuard::new(&queue.waiter_count);
            let permit = queue.threads.acquire().await;
            let lease = queue.memory.acquire_lease(job_bytes).await;
            drop(waiter);
            let outcome = run_at_low_priority(|| {
                let mut pacer = TimeSlicePacer {
                    queue,
                    working_bytes: requirements.working_bytes,
                    start_time: Instant::now(),
                    min_duration: MIN_SLICE_DURATION,
                };
                run_slice(&mut vec![0; requirements.scratch_bytes], &mut pacer)
            });
            drop((lease, permit));
            match outcome {
                Ok(value) => return value,
                Err(interruption) => requirements.raise_for(interruption),
            }
            // Lets the connection's task relay responses.
            tokio::task::yield_now().await;
        }
    }
}

impl OffloadJobRequirements {
    /// The job must not report [`ValidationInterruption::BufferTooSmall`] for `max_scratch_bytes`.
    pub(super) fn new(estimated_scratch_bytes: usize, max_scratch_bytes: usize) -> Self {
        let mut requirements = Self {
            scratch_bytes: MAX_INLINE_BYTES.min(max_scratch_bytes),
            max_scratch_bytes,
            working_bytes: MIN_WORKING_BYTES,
            has_long_record: false,
        };
        while requirements.scratch_bytes < estimated_scratch_bytes.min(max_scratch_bytes) {
            requirements.raise_for(ValidationInterruption::BufferTooSmall);
        }
        requirements
    }

    pub(super) fn raise_for(&mut self, interruption: ValidationInterruption) {
        match interruption {
            ValidationInterruption::Paused => {}
            ValidationInterruption::BufferTooSmall => {
                let grown_bytes = self.scratch_bytes.saturating_mul(SCRATCH_GROWTH_FACTOR);
                self.scratch_bytes = grown_bytes.min(self.max_scratch_bytes);
            }
            ValidationInterruption::Shortage(AllowanceShortage::Steps) => {
                self.has_long_record = true
            }
            ValidationInterruption::Shortage(AllowanceShortage::Memory { min_bytes }) => {
                let grown_bytes = (self.working_bytes).saturating_mul(WORKING_MEMORY_GROWTH_FACTOR);
                self.working_bytes = grown_bytes.max(min_bytes);
            }
        }
    }
}

impl ValidationPacer for TimeSlicePacer<'_> {
    fn get_allowance(&self) -> WorkAllowance {
        WorkAllowance {
            steps: self.queue.record_steps,
            memory_bytes: self.working_bytes,
        }
    }

    fn start_records(&mut self) {
        let decompression_duration = self.start_time.elapsed();
        self.min_duration =
            MIN_SLICE_DURATION.max(decompression_duration * SLICE_TO_DECOMPRESSION_RATIO);
    }

    fn should_pause(&mut self, result: &BatchValidationResult) -> bool {
        let duration = self.start_time.elapsed();
        duration > self.min_duration
            && result.invalid_records.len() <= MAX_PAUSED_INVALID_RECORDS
            && (duration > MAX_SLICE_DURATION || self.queue.waiter_count.load(Relaxed) > 0)
    }
}

impl<'a> JobWaiterGuard<'a> {
    fn new(waiter_count: &'a AtomicUsize) -> Self {
        waiter_count.fetch_add(1, Relaxed);
        Self(waiter_count)
    }
}

impl Drop for JobWaiterGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Runs `operation` on a new thread, because an unprivileged thread cannot regain its priority. The
/// thread's exit also frees the buffers that validators retain per thread.
fn run_at_low_priority<T: Send>(mut operation: impl FnMut() -> T + Send) -> T {
    tokio::task::block_in_place(|| {
        let thread_result = thread::scope(|scope| {
            let builder = thread::Builder::new().name("offload".into());
            let handle = builder.spawn_scoped(scope, || {
                // Linux keeps a nice value per thread. If the call fails, only latency suffers.
                #[cfg(target_os = "linux")]
                let _ = rustix::process::nice(NICE_INCREMENT);
                operation()
            });
            handle.map(|handle| handle.join())
        });
        match thread_result {
            Ok(result) => result.unwrap_or_else(|payload| panic::resume_unwind(payload)),
            // The process is at its limit of threads.
            Err(_) => operation(),
        }
    })
}
