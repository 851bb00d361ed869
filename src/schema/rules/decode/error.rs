//! The error of the three decoders.

use crate::schema::rules::meter::CostLimitExceeded;

/// Why decoding failed.
#[derive(Clone, Copy, Debug)]
pub(in crate::schema) enum RuleDecodeError {
    CostLimitExceeded,
    TooDeep,
    Malformed,
}

impl From<CostLimitExceeded> for RuleDecodeError {
    fn from(_: CostLimitExceeded) -> RuleDecodeError {
        RuleDecodeError::CostLimitExceeded
    }
}
