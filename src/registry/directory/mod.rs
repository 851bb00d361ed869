//! A registry without a server: schemas are files named `SUBJECT/VERSION.avsc`, `.json` or
//! `.proto`.
//!
//! Records store schema ids permanently, so ids are derived from content and are equal on every
//! instance. `ids.toml` records them, which makes editing a recorded version an error.

mod compatibility;
mod error;
mod files;
mod ids;
mod load;
mod matching;
mod references;
mod request_body;
pub(crate) mod server;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::config::CompatibilityConfig;
use crate::schema::framing::SchemaId;
use crate::validation::{
    LATEST_VERSION, LookupResult, RegisteredSchema, RegistryQuery, SubjectInfo, SubjectVersion,
};

pub use compatibility::UncheckedSubjects;
pub use error::{SchemaDirectoryError, SchemaFileError, SchemaFileErrorKind};

#[derive(Debug, Default)]
pub struct SchemaDirectory {
    versions: BTreeMap<SubjectVersion, SchemaId>,
    /// Keyed by numeric id, and also by GUID for serializers that put the id in a header.
    schemas: HashMap<SchemaId, Arc<RegisteredSchema>>,
    compatibility: CompatibilityConfig,
    guids: HashMap<SchemaId, SchemaId>,
}

impl SchemaDirectory {
    pub(super) fn execute_query(&self, query: &RegistryQuery) -> LookupResult {
        let subject_info = match query {
            RegistryQuery::Schema { id, .. } => {
                return self
                    .get_schema(*id)
                    .cloned()
                    .map_or(LookupResult::NotFound, LookupResult::Schema);
            }
            RegistryQuery::Version(subject_version) => self
                .find_version(&subject_version.subject, subject_version.version)
                .map(|(version, id)| {
                    let subject_version = SubjectVersion {
                        version,
                        ..subject_version.clone()
                    };
                    SubjectInfo::Version {
                        subject_version,
                        id,
                    }
                }),
            RegistryQuery::Versions { subject } => Some(SubjectInfo::Versions(
                self.iter_subject_versions(subject)
                    .map(|version_and_id| version_and_id.0)
                    .collect(),
            )),
            RegistryQuery::Association { .. } => Some(SubjectInfo::Association(None)),
            RegistryQuery::SchemaContext { .. } => None,
            RegistryQuery::Feature(_) => Some(SubjectInfo::HasFeature(false)),
        };
        subject_info.into()
    }

    /// The first 128 bits of the schema's fingerprint.
    pub fn get_guid(&self, id: SchemaId) -> SchemaId {
        self.guids.get(&id).copied().unwrap_or(id)
    }

    /// Returns the version number and id. `requested_version` may be [`LATEST_VERSION`].
    pub fn find_version(&self, subject: &str, requested_version: i32) -> Option<(i32, SchemaId)> {
        self.iter_subject_versions(subject).rfind(|&(version, _)| {
            requested_version == LATEST_VERSION || requested_version == version
        })
    }

    pub fn get_schema(&self, id: SchemaId) -> Option<&Arc<RegisteredSchema>> {
        self.schemas.get(&id)
    }

    /// Every version of every subject, in order.
    pub fn iter_versions(&self) -> impl Iterator<Item = (&SubjectVersion, SchemaId)> {
        self.versions
            .iter()
            .map(|(subject_version, id)| (subject_version, *id))
    }

    /// The versions of one subject, oldest first.
    pub(crate) fn iter_subject_versions(
        &self,
        subject: &str,
    ) -> impl DoubleEndedIterator<Item = (i32, SchemaId)> {
        let build_key = |version| SubjectVersion {
            subject: subject.into(),
            version,
        };
        self.versions
            .range(build_key(0)..=build_key(i32::MAX))
            .map(|(subject_version, id)| (subject_version.version, *id))
    }
}
