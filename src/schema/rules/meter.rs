//! Meters the cost of one record's rules, in units of about one operation or 32 bytes copied.
//!
//! The interpreter gives values and functions no state of their own, so the count is per thread.

use std::cell::Cell;

use cel::ExecutionError;

use crate::schema::work::{self, AllowanceShortage, WorkAllowance};

const BYTES_PER_UNIT: usize = 32;
const BASE_UNITS: usize = 100_000;
const UNITS_PER_PAYLOAD_BYTE: usize = 64;
pub(super) const MAX_UNITS: usize = 2_000_000;
/// How many steps of an [`WorkAllowance`] take as long as one unit.
const STEPS_PER_UNIT: u64 = 10;
/// The memory that values can take for each unit, with the allocator's overhead.
const MEMORY_BYTES_PER_UNIT: usize = 40;

/// The cost of allocating one value.
pub(super) const VALUE_COST: usize = 3;

thread_local! {
    /// Stays `None` once the limit is exceeded, so that no operator can suppress the error.
    static REMAINING_UNITS: Cell<Option<usize>> = const { Cell::new(None) };
    static UNITS_PER_ITERATION: Cell<usize> = const { Cell::new(0) };
}

/// The record has exceeded its cost limit.
#[derive(Debug)]
pub(super) struct CostLimitExceeded;

impl From<CostLimitExceeded> for ExecutionError {
    fn from(_: CostLimitExceeded) -> Self {
        ExecutionError::Interrupted
    }
}

/// Charges a record's units to the thread's [`WorkAllowance`] when it is dropped.
pub(super) struct RecordCostMeter {
    max_units: usize,
    /// What to report if `max_units` is exceeded, or `None` if it is the record's own limit.
    shortage: Option<AllowanceShortage>,
}

impl RecordCostMeter {
    /// The limit grows with `payload_bytes`, so that small records in a batch cannot each use
    /// `MAX_UNITS`.
    pub(super) fn new(payload_bytes: usize) -> Self {
        let payload_units = payload_bytes.saturating_mul(UNITS_PER_PAYLOAD_BYTE);
        let record_units = payload_units.saturating_add(BASE_UNITS).min(MAX_UNITS);
        let allowance = WorkAllowance::get_remaining();
        let step_units = usize::try_from(allowance.steps / STEPS_PER_UNIT).unwrap_or(usize::MAX);
        let memory_units = allowance.memory_bytes / MEMORY_BYTES_PER_UNIT;
        let max_units = record_units.min(step_units).min(memory_units);
        REMAINING_UNITS.set(Some(max_units));
        let shortage = (max_units < record_units).then(|| match max_units == step_units {
            true => AllowanceShortage::Steps,
            false => AllowanceShortage::Memory {
                min_bytes: (max_units + 1) * MEMORY_BYTES_PER_UNIT,
            },
        });
        Self {
            max_units,
            shortage,
        }
    }
}

impl Drop for RecordCostMeter {
    fn drop(&mut self) {
        match (REMAINING_UNITS.get(), self.shortage) {
            (None, Some(shortage)) => work::report_shortage(shortage),
            (remaining_units, _) => {
                let used_units = self.max_units - remaining_units.unwrap_or_default();
                work::charge_steps(used_units as u64 * STEPS_PER_UNIT);
            }
        }
    }
}

pub(super) fn charge_cost_units(units: usize) -> Result<(), CostLimitExceeded> {
    let remaining = REMAINING_UNITS
        .get()
        .and_then(|remaining| remaining.checked_sub(units));
    REMAINING_UNITS.set(remaining);
    remaining.map(drop).ok_or(CostLimitExceeded)
}

pub(super) fn charge_bytes(byte_count: usize) -> Result<(), CostLimitExceeded> {
    charge_cost_units(1 + byte_count / BYTES_PER_UNIT)
}

pub(super) fn is_cost_limit_exceeded() -> bool {
    REMAINING_UNITS.get().is_none()
}

pub(super) fn set_iteration_cost(units: usize) {
    UNITS_PER_ITERATION.set(units);
}

/// Charges for one loop iteration, and returns whether the loop must stop.
pub(super) fn should_interrupt_iteration() -> bool {
    charge_cost_units(UNITS_PER_ITERATION.get()).is_err()
}
