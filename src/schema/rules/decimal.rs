//! Exact decimal numbers, bounded in size so that every operation on them is fast.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use cel::common::types::Type;
use cel::common::value::Val;

use super::value::{as_double, as_integer, cel_value};

const MAX_UNSCALED_BYTES: usize = 128;
const MAX_SCALE: u64 = 400;
const MAX_TEXT_BYTES: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct CelDecimal(pub(super) Arc<BigDecimal>);

cel_value!(CelDecimal, Type::new_unspecified_type("decimal"));

impl CelDecimal {
    /// Returns `None` for a number beyond the limits, as the other constructors do.
    pub(super) fn new(number: BigDecimal) -> Option<CelDecimal> {
        let (unscaled, scale) = number.as_bigint_and_scale();
        let is_within_limits =
            unscaled.bits() <= 8 * MAX_UNSCALED_BYTES as u64 && scale.unsigned_abs() <= MAX_SCALE;
        is_within_limits.then(|| CelDecimal(Arc::new(number)))
    }

    /// `unscaled` is big-endian two's complement.
    pub(super) fn from_bytes(unscaled: &[u8], scale: i64) -> Option<CelDecimal> {
        if unscaled.len() > MAX_UNSCALED_BYTES {
            return None;
        }
        CelDecimal::new(BigDecimal::new(
            BigInt::from_signed_bytes_be(unscaled),
            scale,
        ))
    }

    pub(super) fn parse(text: &str) -> Option<CelDecimal> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        CelDecimal::new(text.parse().ok()?)
    }

    /// Converts any finite number. A double is converted through its shortest decimal
    /// representation, so `99.99` is exactly 99.99.
    pub(super) fn from_value(value: &dyn Val) -> Option<CelDecimal> {
        (value.downcast_ref::<CelDecimal>().cloned())
            .or_else(|| CelDecimal::new(as_integer(value)?.into()))
            .or_else(|| CelDecimal::parse(&format!("{:e}", as_double(value)?)))
    }

    pub(super) fn is_decimal(value: &dyn Val) -> bool {
        value.downcast_ref::<CelDecimal>().is_some()
    }
}
