//! Builds scalar values, and charges the meter for each.

use std::borrow::Cow;

use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelNull, CelString, CelTimestamp, CelUInt,
};
use cel::common::value::Val;
use chrono::{DateTime, TimeDelta};

use super::error::RuleDecodeError;
use crate::schema::rules::decimal::CelDecimal;
use crate::schema::rules::meter::{self, VALUE_COST};
use crate::schema::rules::value::{DualValue, Value};

pub(in crate::schema) const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// CEL's timestamps run from the year 1 to 9999, and its durations to 10,000 years either way.
const MIN_TIMESTAMP_SECONDS: i128 = -62_135_596_800;
const MAX_TIMESTAMP_SECONDS: i128 = 253_402_300_799;
const MAX_DURATION_SECONDS: i128 = 315_576_000_000;

type BuildResult = Result<Value, RuleDecodeError>;

pub(super) fn box_with_cost(value: impl Val + 'static) -> BuildResult {
    meter::charge_cost_units(VALUE_COST)?;
    Ok(Box::new(value))
}

pub(in crate::schema) fn build_null() -> BuildResult {
    box_with_cost(CelNull)
}

pub(in crate::schema) fn is_null(value: &Value) -> bool {
    value.downcast_ref::<CelNull>().is_some()
}

pub(in crate::schema) fn build_boolean(value: bool) -> BuildResult {
    box_with_cost(CelBool::from(value))
}

pub(in crate::schema) fn build_int(value: i64) -> BuildResult {
    box_with_cost(CelInt::from(value))
}

pub(super) fn build_uint(value: u64) -> BuildResult {
    box_with_cost(CelUInt::from(value))
}

pub(in crate::schema) fn build_double(value: f64) -> BuildResult {
    box_with_cost(CelDouble::from(value))
}

/// If a policy allows invalid UTF-8, rules see U+FFFD, as consumers do.
pub(in crate::schema) fn build_string(utf8: &[u8]) -> BuildResult {
    meter::charge_bytes(utf8.len())?;
    let text = match simdutf8::basic::from_utf8(utf8) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => {
            meter::charge_bytes(utf8.len().saturating_mul(2))?;
            String::from_utf8_lossy(utf8)
        }
    };
    box_with_cost(CelString::from(text.into_owned()))
}

pub(in crate::schema) fn build_bytes(content: &[u8]) -> BuildResult {
    meter::charge_bytes(content.len())?;
    box_with_cost(CelBytes::from(content.to_vec()))
}

/// A decimal beyond the size limits stays bytes, so only a rule that uses it as a number fails.
pub(in crate::schema) fn build_decimal(unscaled: &[u8], scale: i64) -> BuildResult {
    meter::charge_bytes(unscaled.len().min(256) + 64)?;
    CelDecimal::from_bytes(unscaled, scale).map_or_else(|| build_bytes(unscaled), box_with_cost)
}

/// Clamps a time outside CEL's range, such as `i64::MAX` for "never", to that range.
pub(in crate::schema) fn build_timestamp(nanos: i128) -> CelTimestamp {
    let (seconds, nanos) =
        clamp_and_split_nanos(nanos, MIN_TIMESTAMP_SECONDS, MAX_TIMESTAMP_SECONDS);
    let time = DateTime::from_timestamp(seconds, nanos).unwrap_or_default();
    time.fixed_offset().into()
}

pub(in crate::schema) fn build_duration(nanos: i128) -> CelDuration {
    let (seconds, nanos) =
        clamp_and_split_nanos(nanos, -MAX_DURATION_SECONDS, MAX_DURATION_SECONDS);
    TimeDelta::new(seconds, nanos).unwrap_or_default().into()
}

fn clamp_and_split_nanos(nanos: i128, min_seconds: i128, max_seconds: i128) -> (i64, u32) {
    let max_nanos = (max_seconds + 1) * NANOS_PER_SECOND - 1;
    let nanos = nanos.clamp(min_seconds * NANOS_PER_SECOND, max_nanos);
    (
        nanos.div_euclid(NANOS_PER_SECOND) as i64,
        nanos.rem_euclid(NANOS_PER_SECOND) as u32,
    )
}

/// Builds a value that acts as `logical`, or as `number` if the other operand is a number.
pub(in crate::schema) fn build_dual_value(number: i64, logical: impl Val + 'static) -> BuildResult {
    meter::charge_cost_units(VALUE_COST)?;
    Ok(DualValue::new_boxed(number, logical))
}
