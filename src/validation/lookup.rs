//! The registry lookups that validation needs, and their results.
//!
//! Queries and results are stored in `state_dir`, and queries are hashed into its file names, so
//! their serialized names must never change. New variants and optional fields may be added.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::registered_schema::{RegisteredSchema, SubjectVersion};
use crate::config::get_subject_context;
use crate::schema::framing::SchemaId;

/// The version number that selects a subject's latest version, as in Confluent's API.
pub const LATEST_VERSION: i32 = -1;
/// Bounds each list of queries, which a batch of distinct unknown schema ids would otherwise fill.
pub(crate) const MAX_LISTED_QUERIES: usize = 256;

/// A registry lookup.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RegistryQuery {
    /// A schema by id. Each Confluent context has its own id space.
    Schema {
        id: SchemaId,
        context: Option<String>,
    },
    Version(SubjectVersion),
    Versions {
        subject: String,
    },
    /// The subject associated with a topic's keys or values.
    Association {
        topic: String,
        part: &'static str,
    },
    /// The context in which the registry finds `id` for a consumer that names `subject`. Not found
    /// if that is the subject's own context, and the schema is not registered under the subject.
    SchemaContext {
        id: u32,
        subject: String,
    },
    Feature(RegistryFeature),
}

/// An optional feature of Confluent's API, which needs lookups for each topic where it is present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RegistryFeature {
    /// The registry has a context besides the default one, or forbids listing its contexts.
    Contexts,
    /// The registry implements associations, and allows the proxy to read them.
    Associations,
}

/// The result of a [`RegistryQuery`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LookupResult {
    /// Never stored: the query's file is removed instead.
    #[serde(skip)]
    NotFound,
    Schema(Arc<RegisteredSchema>),
    #[serde(rename = "listing")]
    Subject(Arc<SubjectInfo>),
}

/// The result of a lookup about subjects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectInfo {
    /// `subject_version` has the subject's real name, even if the query used an alias.
    Version {
        #[serde(rename = "at")]
        subject_version: SubjectVersion,
        id: SchemaId,
    },
    Versions(BTreeSet<i32>),
    /// "No association" must stay cached and be refreshed, so it is `None` here instead of
    /// [`LookupResult::NotFound`].
    Association(Option<String>),
    /// A `:.context:` prefix, or `None` for the context of the registry's URL.
    Context(Option<String>),
    HasFeature(bool),
}

/// How current a lookup result is, relative to the arrival of a request. Any result can accept a
/// record. Only an authoritative one can reject it, because the schema may have been registered
/// after the lookup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LookupFreshness {
    /// Requested before the request arrived.
    Stale,
    /// Requested from one server after the request arrived.
    Fresh,
    /// Requested from every server after the request arrived, or read from the schema directory.
    Authoritative,
}

/// Non-blocking access to the cached lookup results.
pub trait RegistryView {
    fn get(&self, query: &RegistryQuery) -> Option<(LookupResult, LookupFreshness)>;

    fn get_result(&self, query: &RegistryQuery) -> Option<LookupResult> {
        self.get(query).map(|(result, _)| result)
    }
}

impl RegistryQuery {
    /// The query for `id` in the Confluent context of `subject`.
    pub fn for_schema(id: SchemaId, subject: &str) -> Self {
        let context = get_subject_context(subject).filter(|_| matches!(id, SchemaId::Number(_)));
        let context = context.map(str::to_owned);
        Self::Schema { id, context }
    }

    pub fn for_version(subject: &str, version: i32) -> Self {
        let subject = subject.into();
        Self::Version(SubjectVersion { subject, version })
    }

    /// The result to assume if the lookup fails and no result is stored, so that stored schemas
    /// still serve during an outage. It is never authoritative, so no schema is rejected for it.
    pub fn get_fallback_result(&self) -> Option<LookupResult> {
        let subject_info = match self {
            Self::Association { .. } => SubjectInfo::Association(None),
            Self::SchemaContext { subject, .. } => {
                SubjectInfo::Context(get_subject_context(subject).map(str::to_owned))
            }
            // A topic's association may be stored.
            Self::Feature(RegistryFeature::Associations) => SubjectInfo::HasFeature(true),
            Self::Feature(RegistryFeature::Contexts) => SubjectInfo::HasFeature(false),
            Self::Schema { .. } | Self::Version(_) | Self::Versions { .. } => return None,
        };
        Some(Some(subject_info).into())
    }

    /// Appends this query to `queries`, unless it is already there or `queries` has
    /// `MAX_LISTED_QUERIES`. An omitted query is reported again when the batch is validated again.
    pub fn push_unique(self, queries: &mut Vec<RegistryQuery>) {
        if queries.len() < MAX_LISTED_QUERIES && !queries.contains(&self) {
            queries.push(self);
        }
    }
}

impl LookupResult {
    pub fn is_found(&self) -> bool {
        !matches!(self, Self::NotFound)
    }

    pub fn as_subject_info(&self) -> Option<&SubjectInfo> {
        match self {
            Self::Subject(subject_info) => Some(subject_info),
            _ => None,
        }
    }

    /// Whether both are the same result. Schemas compare by pointer, because the cache reuses the
    /// `Arc` of an unchanged schema.
    pub fn is_same_result(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::NotFound, Self::NotFound) => true,
            (Self::Schema(left), Self::Schema(right)) => Arc::ptr_eq(left, right),
            (Self::Subject(left), Self::Subject(right)) => left == right,
            _ => false,
        }
    }
}

impl From<Option<RegisteredSchema>> for LookupResult {
    fn from(schema: Option<RegisteredSchema>) -> Self {
        schema.map_or(Self::NotFound, |schema| Self::Schema(schema.into()))
    }
}

impl From<Option<SubjectInfo>> for LookupResult {
    fn from(subject_info: Option<SubjectInfo>) -> Self {
        subject_info.map_or(Self::NotFound, |subject_info| {
            Self::Subject(subject_info.into())
        })
    }
}

impl fmt::Display for RegistryQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Schema { id, context } => {
                write!(f, "schema {}{id}", context.as_deref().unwrap_or(""))
            }
            Self::Version(subject_version) if subject_version.version == LATEST_VERSION => {
                write!(f, "the latest version of {}", subject_version.subject)
            }
            Self::Version(subject_version) => write!(
                f,
                "{} v{}",
                subject_version.subject, subject_version.version
            ),
            Self::Versions { subject } => write!(f, "the versions of {subject}"),
            Self::Association { topic, part } => write!(f, "the {part} subject of {topic}"),
            Self::SchemaContext { id, subject } => write!(f, "schema {id} under {subject}"),
            Self::Feature(RegistryFeature::Contexts) => f.write_str("the list of contexts"),
            Self::Feature(RegistryFeature::Associations) => f.write_str("associations"),
        }
    }
}
