//! Lets a caller interrupt the validation of a batch between records, and resume it later.

use super::result::BatchValidationResult;
use crate::schema::work::{AllowanceShortage, WorkAllowance};

/// [`ValidationPacer::should_pause`] is called after this many steps.
pub(super) const PACING_INTERVAL_STEPS: u64 = 8192;
/// The steps that each record outside the bulk path counts for, in addition to its metered steps.
pub(super) const RECORD_STEPS: u64 = PACING_INTERVAL_STEPS / 32;

/// Decides how long a batch is validated without interruption. It is not consulted on the bulk
/// path, whose time is linear in the size of the batch.
pub trait ValidationPacer {
    /// What each record may use.
    fn get_allowance(&self) -> WorkAllowance;

    /// Called once the batch is decompressed.
    fn start_records(&mut self) {}

    /// `result` covers the records so far.
    fn should_pause(&mut self, result: &BatchValidationResult) -> bool;
}

/// Why the validation of a batch has no result yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValidationInterruption {
    /// The scratch buffer is too small, and `limits.decompressed_batch` allows a larger one.
    BufferTooSmall,
    /// The [`ValidationPacer`] asked for it.
    Paused,
    /// The next record needs a larger allowance.
    Shortage(AllowanceShortage),
}

/// How far the validation of a batch has come. It does not refer to the scratch buffer, so an
/// interrupted batch needs none, and is decompressed again when it resumes.
#[derive(Debug, Default)]
pub struct BatchProgress(pub(super) Option<Box<BatchCheckpoint>>);

#[derive(Debug)]
pub(super) struct BatchCheckpoint {
    pub(super) next_record_index: u32,
    /// `ScratchBuffer::used_bytes` before that record.
    pub(super) used_scratch_bytes: usize,
    pub(super) result: BatchValidationResult,
}

/// Never interrupts.
pub(super) struct UnlimitedPacer;

impl ValidationPacer for UnlimitedPacer {
    fn get_allowance(&self) -> WorkAllowance {
        WorkAllowance::UNLIMITED
    }

    fn should_pause(&mut self, _: &BatchValidationResult) -> bool {
        false
    }
}
