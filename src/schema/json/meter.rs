//! Limits the steps and the stack that one evaluation may use.

use crate::schema::pattern::{RegexPattern, StepBudget};
use crate::schema::work::{self, AllowanceShortage, WorkAllowance};

/// The step limit of a payload. One step is about one subschema applied to one value, or 16 bytes
/// of text.
const BASE_STEPS: u64 = 200_000;
const STEPS_PER_BYTE: u64 = 256;

/// An evaluation that exceeds this fraction of its limit is probably repeating work.
const CACHING_THRESHOLD_DIVISOR: u64 = 64;

/// Half of a worker thread's stack. The other half is for the callers and the pattern engine.
const MAX_STACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ExceededLimit {
    Steps,
    PatternSteps,
    Stack,
}

/// Charges its steps to the thread's [`WorkAllowance`] when it is dropped.
pub(super) struct StepMeter {
    remaining_steps: u64,
    /// Shared by all pattern matches of the payload.
    pattern_budget: StepBudget,
    /// The value of `remaining_steps` below which results are cached.
    caching_threshold: u64,
    stack_base: usize,
    /// The initial sum of `remaining_steps` and `pattern_budget`.
    initial_steps: u64,
    /// Whether the allowance is below the payload's own limit of steps, or of pattern steps.
    is_capped: bool,
}

impl StepMeter {
    #[inline]
    pub(super) fn new(payload_bytes: usize) -> StepMeter {
        let max_steps = BASE_STEPS + STEPS_PER_BYTE * payload_bytes as u64;
        let max_pattern_steps = StepBudget::for_input(payload_bytes).remaining();
        let allowed_steps = WorkAllowance::get_remaining().steps;
        let (steps, pattern_steps) = (
            max_steps.min(allowed_steps),
            max_pattern_steps.min(allowed_steps),
        );
        StepMeter {
            remaining_steps: steps,
            pattern_budget: StepBudget::new(pattern_steps),
            caching_threshold: steps.saturating_sub(max_steps / CACHING_THRESHOLD_DIVISOR),
            stack_base: get_stack_address(),
            initial_steps: steps + pattern_steps,
            is_capped: allowed_steps < max_steps.max(max_pattern_steps),
        }
    }

    #[inline(always)]
    pub(super) fn charge_steps(&mut self, step_count: usize) -> Result<(), ExceededLimit> {
        let remaining_steps = self.remaining_steps.checked_sub(step_count as u64);
        self.remaining_steps =
            remaining_steps.ok_or_else(|| self.report_limit(ExceededLimit::Steps))?;
        Ok(())
    }

    #[cold]
    fn report_limit(&self, limit: ExceededLimit) -> ExceededLimit {
        if self.is_capped {
            work::report_shortage(AllowanceShortage::Steps);
        }
        limit
    }

    #[inline(always)]
    pub(super) fn charge_text(&mut self, text: &str) -> Result<(), ExceededLimit> {
        self.charge_steps(1 + text.len() / 16)
    }

    /// Charges one step for a recursive call.
    #[inline(always)]
    pub(super) fn charge_call(&mut self) -> Result<(), ExceededLimit> {
        if self.stack_base.abs_diff(get_stack_address()) > MAX_STACK_BYTES {
            return Err(ExceededLimit::Stack);
        }
        self.charge_steps(1)
    }

    #[inline]
    pub(super) fn match_pattern(
        &mut self,
        pattern: &RegexPattern,
        text: &str,
    ) -> Result<bool, ExceededLimit> {
        self.charge_text(text)?;
        let result = pattern.is_match(text, &mut self.pattern_budget);
        result.map_err(|_| self.report_limit(ExceededLimit::PatternSteps))
    }

    #[inline(always)]
    pub(super) fn should_cache_results(&self) -> bool {
        self.remaining_steps < self.caching_threshold
    }
}

impl Drop for StepMeter {
    #[inline]
    fn drop(&mut self) {
        let unused_steps = self.remaining_steps + self.pattern_budget.remaining();
        work::charge_steps(self.initial_steps - unused_steps);
    }
}

#[inline(always)]
fn get_stack_address() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}
