//! Leases the memory that the dead-letter writer and its Kafka producer use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::client::producer::OutgoingRecord;
use crate::net::memory::budget::{MemoryBudget, MemoryLease, MemoryPool};
use crate::schema::framing::RecordHeaderIterator;

/// The records in the producer use at most the memory budget divided by this, which leaves part of
/// their pool to held requests.
const PRODUCER_SHARE_DIVISOR: usize = 32;
/// A smaller decompression buffer is not leased, since the writer has only one at a time.
const MAX_UNLEASED_SCRATCH_BYTES: usize = 1 << 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(2);

pub(super) struct DeadLetterWriterMemory {
    record_pool: MemoryPool,
    decompression_pool: MemoryPool,
    /// One permit for each KiB of the producer's share.
    producer_share: Arc<Semaphore>,
    producer_share_kib: u32,
    runtime: Handle,
}

/// The memory of one record in the producer, until its delivery report arrives.
pub(super) struct QueuedRecordLease {
    _permit: OwnedSemaphorePermit,
    _lease: MemoryLease,
}

impl DeadLetterWriterMemory {
    /// Must be called in a Tokio runtime. `total_bytes` is the size of `budget`.
    pub(super) fn new(budget: &MemoryBudget, total_bytes: usize) -> Self {
        let share_kib = (total_bytes / PRODUCER_SHARE_DIVISOR / 1024).min(u32::MAX as usize);
        Self {
            record_pool: budget.deferred.clone(),
            decompression_pool: budget.long_jobs.clone(),
            producer_share: Arc::new(Semaphore::new(share_kib)),
            producer_share_kib: share_kib as u32,
            runtime: Handle::current(),
        }
    }

    /// Blocks until a decompression buffer of `size_bytes` may be allocated.
    pub(super) fn lease_scratch(&self, size_bytes: usize) -> Option<MemoryLease> {
        (size_bytes > MAX_UNLEASED_SCRATCH_BYTES)
            .then(|| (self.runtime).block_on(self.decompression_pool.acquire_lease(size_bytes)))
    }

    /// Blocks until `record` fits, or returns `None` at `deadline`. A record that is larger than
    /// the producer's share takes all of it.
    pub(super) fn lease_record<'h>(
        &self,
        record: &OutgoingRecord<'_, impl RecordHeaderIterator<'h>>,
        deadline: Instant,
    ) -> Option<QueuedRecordLease> {
        let size_kib = record.estimate_queued_bytes().div_ceil(1024);
        let size_kib = size_kib.min(self.producer_share_kib as usize);
        loop {
            if let Ok(permit) =
                (self.producer_share.clone()).try_acquire_many_owned(size_kib as u32)
                && let Some(lease) = self.record_pool.try_lease(size_kib * 1024)
            {
                return Some(QueuedRecordLease {
                    _permit: permit,
                    _lease: lease,
                });
            }
            if Instant::now() > deadline {
                return None;
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }
}
