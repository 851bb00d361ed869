//! The error that ends a command before it has a report.

use super::doctor::DoctorError;
use super::offline_validator::OfflineValidatorError;
use super::replay::ReplayError;
use super::scan::ScanError;
use super::validate::ValidateError;
use crate::config::ConfigError;
use crate::registry::directory::SchemaDirectoryError;

#[derive(Debug, thiserror::Error)]
pub(super) enum CommandError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    OfflineValidator(#[from] OfflineValidatorError),
    #[error(transparent)]
    Directory(#[from] SchemaDirectoryError),
    #[error(transparent)]
    Doctor(#[from] DoctorError),
    #[error(transparent)]
    Validate(#[from] ValidateError),
    #[error(transparent)]
    Scan(#[from] ScanError),
    #[error(transparent)]
    Replay(#[from] ReplayError),
}
