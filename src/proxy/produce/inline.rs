//! Bounds the work on one batch that runs on the event loop. The rest continues in `offload`.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::Instant;

use crate::schema::work::WorkAllowance;
use crate::validation::{BatchValidationResult, ValidationPacer};

/// The maximum size of a batch on the event loop, both compressed and decompressed.
pub(super) const MAX_INLINE_BYTES: usize = 1 << 20;
/// How long a batch is validated on the event loop, and how long a connection validates batches
/// before it yields.
pub(super) const MAX_INLINE_DURATION: Duration = Duration::from_millis(2);
/// A few milliseconds. The memory is not leased, since each thread validates one record at a time.
const INLINE_ALLOWANCE: WorkAllowance = WorkAllowance {
    steps: 400_000,
    memory_bytes: 2 << 20,
};

thread_local! {
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; MAX_INLINE_BYTES].into());
}

pub(super) struct InlinePacer {
    pub(super) start_time: Instant,
}

impl ValidationPacer for InlinePacer {
    fn get_allowance(&self) -> WorkAllowance {
        INLINE_ALLOWANCE
    }

    fn should_pause(&mut self, _: &BatchValidationResult) -> bool {
        self.start_time.elapsed() > MAX_INLINE_DURATION
    }
}

/// Runs `operation` with this thread's buffer of [`MAX_INLINE_BYTES`].
#[inline]
pub(super) fn run_with_scratch<T>(operation: impl FnOnce(&mut [u8]) -> T) -> T {
    SCRATCH.with_borrow_mut(|scratch| operation(scratch))
}
