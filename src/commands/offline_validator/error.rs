//! The errors of the offline validator.

use std::io;

use crate::registry::{RegistrySetupError, RegistryUnavailable};

#[derive(Debug, thiserror::Error)]
pub(crate) enum OfflineValidatorError {
    #[error("{0}; set TMPDIR to a writable directory")]
    CreateStateDir(io::Error),
    #[error("cannot start the async runtime: {0}")]
    StartRuntime(io::Error),
    #[error(transparent)]
    Registry(#[from] RegistrySetupError),
    #[error(transparent)]
    Lookup(#[from] AbandonedLookupError),
}

/// Why a lookup was abandoned.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum AbandonedLookupError {
    #[error("the registry failed: {0}")]
    Unavailable(RegistryUnavailable),
    #[error("the registry failed: no response within registry.hold")]
    Timeout,
}
