//! The limit on the work of searches.

pub(super) const BASE_STEPS: u64 = 1_000_000;
const STEPS_PER_BYTE: u64 = 64;

/// The steps that searches may still take. A step is one instruction of the virtual machine, or
/// several bytes of a simple scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepBudget {
    remaining_steps: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("matching the pattern exceeds the step limit")]
pub struct StepLimitExceeded;

impl StepBudget {
    #[inline]
    pub const fn new(remaining_steps: u64) -> StepBudget {
        StepBudget { remaining_steps }
    }

    /// The budget for an input of `input_bytes`. One search never takes more than the budget for
    /// its own text, however large the budget that it is given.
    #[inline]
    pub const fn for_input(input_bytes: usize) -> StepBudget {
        StepBudget::new(BASE_STEPS + STEPS_PER_BYTE * input_bytes as u64)
    }

    #[inline]
    pub const fn remaining(&self) -> u64 {
        self.remaining_steps
    }

    #[inline(always)]
    pub(super) fn charge_steps(&mut self, step_count: usize) -> Result<(), StepLimitExceeded> {
        let remaining_steps = self.remaining_steps.checked_sub(step_count as u64);
        self.remaining_steps = remaining_steps.unwrap_or(0);
        remaining_steps.map(drop).ok_or(StepLimitExceeded)
    }

    /// Runs `search` with at most `max_steps` of this budget, and deducts the steps that it took.
    #[inline(always)]
    pub(super) fn run_with_limit<T>(
        &mut self,
        max_steps: u64,
        search: impl FnOnce(&mut StepBudget) -> T,
    ) -> T {
        let mut limited = StepBudget::new(self.remaining_steps.min(max_steps));
        self.remaining_steps -= limited.remaining_steps;
        let result = search(&mut limited);
        self.remaining_steps += limited.remaining_steps;
        result
    }
}
