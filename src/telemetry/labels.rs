//! The values of the `cause` and `outcome` labels, which are also keys in the status API.

use serde::Serialize;

/// Why a batch was forwarded without full validation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UncheckedCause {
    /// Audit mode could not reserve memory to copy the batch.
    Overflow,
    RegistryDown,
}

/// A `DeadLetterOutcome` without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DeadLetterStatus {
    Dropped,
    Failed,
    Written,
}

impl UncheckedCause {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Overflow => "overflow",
            Self::RegistryDown => "registry_down",
        }
    }
}

impl DeadLetterStatus {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Dropped => "dropped",
            Self::Failed => "failed",
            Self::Written => "written",
        }
    }
}
