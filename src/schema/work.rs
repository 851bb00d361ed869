//! Lets a caller cap the steps and the working memory of one record below the record's own limits,
//! and measures the steps that the record uses.
//!
//! A record that reaches such a cap has no verdict: the caller discards the result, and validates
//! the record again with a larger [`WorkAllowance`]. The state is per thread, because the interpreter
//! of rules cannot carry it. Without an [`WorkAllowanceGuard`], nothing is capped.

use std::cell::Cell;

thread_local! {
    static REMAINING_STEPS: Cell<u64> = const { Cell::new(WorkAllowance::UNLIMITED.steps) };
    static MEMORY_BYTES: Cell<usize> = const { Cell::new(WorkAllowance::UNLIMITED.memory_bytes) };
    static SHORTAGE: Cell<Option<AllowanceShortage>> = const { Cell::new(None) };
}

/// What one record may use. A step is that of JSON Schema, and takes roughly 10 ns.
#[derive(Clone, Copy, Debug)]
pub struct WorkAllowance {
    pub steps: u64,
    pub memory_bytes: usize,
}

/// The part of its [`WorkAllowance`] that was too small for a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllowanceShortage {
    Steps,
    /// The record needs at least `min_bytes`.
    Memory {
        min_bytes: usize,
    },
}

/// Applies an [`WorkAllowance`] to the current thread until it is dropped.
pub(crate) struct WorkAllowanceGuard {
    steps: u64,
}

impl WorkAllowance {
    pub const UNLIMITED: Self = Self {
        steps: u64::MAX / 2,
        memory_bytes: usize::MAX,
    };

    #[inline]
    pub(super) fn get_remaining() -> Self {
        Self {
            steps: REMAINING_STEPS.get(),
            memory_bytes: MEMORY_BYTES.get(),
        }
    }

    #[inline]
    fn apply_to_thread(self) {
        REMAINING_STEPS.set(self.steps);
        MEMORY_BYTES.set(self.memory_bytes);
        SHORTAGE.set(None);
    }
}

impl WorkAllowanceGuard {
    #[inline]
    pub(crate) fn new(allowance: WorkAllowance) -> Self {
        allowance.apply_to_thread();
        Self {
            steps: allowance.steps,
        }
    }

    /// Returns the steps that the record used, and renews the allowance for the next record. A
    /// record with a [`AllowanceShortage`] has used all steps.
    #[inline(always)]
    pub(crate) fn finish_record(&self) -> u64 {
        self.steps - REMAINING_STEPS.replace(self.steps)
    }
}

impl Drop for WorkAllowanceGuard {
    #[inline]
    fn drop(&mut self) {
        WorkAllowance::UNLIMITED.apply_to_thread();
    }
}

/// Counts steps that were used, and reports a shortage if the allowance does not cover them.
#[inline]
pub(crate) fn charge_steps(step_count: u64) {
    match REMAINING_STEPS.get().checked_sub(step_count) {
        Some(remaining_steps) => REMAINING_STEPS.set(remaining_steps),
        None => report_shortage(AllowanceShortage::Steps),
    }
}

/// Only the first shortage is kept, since it causes any later one.
#[cold]
pub(super) fn report_shortage(shortage: AllowanceShortage) {
    REMAINING_STEPS.set(0);
    SHORTAGE.set(SHORTAGE.get().or(Some(shortage)));
}

#[inline]
pub(crate) fn get_shortage() -> Option<AllowanceShortage> {
    SHORTAGE.get()
}
