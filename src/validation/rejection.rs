//! Why a topic does not accept a schema.

use super::registered_schema::SubjectVersion;
use super::result::ViolationReason;
use crate::schema::framing::SchemaId;
use crate::schema::rules::RuleCompileError;
use crate::schema::{Incompatibility, SchemaCompileError};

/// The maximum number of subjects that a message names.
const MAX_LISTED_SUBJECTS: usize = 5;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum SchemaRejection {
    #[error("schema {id} is not in the registry; does the producer use another registry?")]
    NotFound { id: SchemaId },
    #[error("schema {id} is registered, but cannot be compiled: {error}")]
    InvalidSchema {
        id: SchemaId,
        error: Box<SchemaCompileError>,
    },
    #[error("schema {id} is registered, but the proxy cannot apply its {error}")]
    InvalidRule {
        id: SchemaId,
        error: Box<RuleCompileError>,
    },
    #[error("{} has no version that this topic allows", format_subjects(subjects))]
    NoAllowedVersion { subjects: Vec<String> },
    #[error("schema {id} has no record name, which this topic's subjects are named by")]
    NoRecordName { id: SchemaId },
    /// Omits the schema's actual subjects, which may belong to other teams.
    #[error(
        "schema {id} is not registered under {}",
        format_subjects(expected_subjects)
    )]
    WrongSubject {
        id: SchemaId,
        expected_subjects: Vec<String>,
    },
    #[error("schema {id} ({} v{}) {cause}", subject_version.subject, subject_version.version)]
    VersionNotAllowed {
        id: SchemaId,
        subject_version: SubjectVersion,
        cause: VersionRejection,
    },
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum VersionRejection {
    #[error("was soft-deleted; use a live version, or register it again")]
    SoftDeleted,
    #[error("is too old; use v{min_version} or newer")]
    TooOld { min_version: i32 },
    #[error("is not the latest; use v{latest_version}")]
    NotLatest { latest_version: i32 },
    #[error("cannot be read by the latest, v{latest_version}: {incompatibility}")]
    Incompatible {
        latest_version: i32,
        incompatibility: Box<Incompatibility>,
    },
    #[error("is not the latest, and compatibility is checked for Avro only; use v{latest_version}")]
    NotComparable { latest_version: i32 },
    /// The schema of the latest version was rejected.
    #[error("cannot be compared with the latest version: {0}")]
    LatestUnusable(Box<SchemaRejection>),
}

impl SchemaRejection {
    pub(super) fn get_reason(&self) -> ViolationReason {
        match self {
            Self::NotFound { .. }
            | Self::InvalidSchema { .. }
            | Self::InvalidRule { .. }
            | Self::NoAllowedVersion { .. } => ViolationReason::UnknownSchema,
            Self::NoRecordName { .. } | Self::WrongSubject { .. } => ViolationReason::WrongSubject,
            Self::VersionNotAllowed {
                cause: VersionRejection::LatestUnusable(rejection),
                ..
            } => rejection.get_reason(),
            Self::VersionNotAllowed { .. } => ViolationReason::VersionNotAllowed,
        }
    }
}

/// Formats `subjects` as `a`, or `a or b`.
fn format_subjects(subjects: &[String]) -> String {
    match subjects.split_at_checked(MAX_LISTED_SUBJECTS) {
        Some((listed, [_, ..])) => listed.join(" or ") + " or others",
        _ => subjects.join(" or "),
    }
}
