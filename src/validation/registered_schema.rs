//! A schema as a registry reports it. It is stored in `state_dir`, so its serialized names must
//! never change.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::schema::heap_size::{HeapSize, impl_heap_size};
use crate::schema::rules::{Rule, RuleCompileError, RuleSet, estimate_rule_bytes};
use crate::schema::{Schema, SchemaCompileError, SchemaSource};

/// A schema's source, references, subject versions and rules.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegisteredSchema {
    pub source: SchemaSource,
    /// The schemas that `source` references directly.
    #[serde(rename = "citations")]
    pub direct_references: Vec<SchemaReference>,
    #[serde(rename = "registrations")]
    pub subject_versions: BTreeSet<SubjectVersion>,
    /// Soft-deleted versions. They still resolve by id, but no longer belong to their subject.
    #[serde(rename = "deleted")]
    pub deleted_versions: BTreeSet<SubjectVersion>,
    #[serde(default, skip_serializing_if = "RuleSet::is_empty")]
    pub rules: RuleSet,
    /// Derived from `source` and `rules`, which must not change once this is set.
    #[serde(skip)]
    compiled: OnceLock<Compiled>,
}

type Compiled = (
    Result<Arc<Schema>, SchemaCompileError>,
    Result<Vec<Rule>, RuleCompileError>,
);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchemaReference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SubjectVersion {
    pub subject: String,
    pub version: i32,
}

impl RegisteredSchema {
    /// A schema with no direct references, deleted versions or rules.
    pub fn new(
        source: SchemaSource,
        subject_versions: impl IntoIterator<Item = SubjectVersion>,
    ) -> Self {
        Self {
            source,
            direct_references: Vec::new(),
            subject_versions: subject_versions.into_iter().collect(),
            deleted_versions: BTreeSet::new(),
            rules: RuleSet::default(),
            compiled: OnceLock::new(),
        }
    }

    /// The compiled `source`. The first call compiles it and `rules`, which can block the thread, so
    /// a registry makes that call before it shares the schema.
    pub fn get_or_compile(&self) -> Result<&Arc<Schema>, &SchemaCompileError> {
        self.get_compiled().0.as_ref()
    }

    /// Shares the compiled form of `other`, if that has the same source and rules.
    pub fn reuse_compiled(&mut self, other: &RegisteredSchema) {
        if self.source == other.source && self.rules == other.rules {
            self.compiled = other.compiled.clone();
        }
    }

    /// Estimates the memory that this occupies, including the compiled schema and rules if
    /// [`Self::get_or_compile`] has been called.
    pub fn estimate_size_bytes(&self) -> usize {
        let compiled_bytes = self.compiled.get().map_or(0, |(schema, conditions)| {
            (schema.as_deref()).map_or(0, Schema::estimate_size_bytes)
                + conditions.as_deref().map_or(0, estimate_rule_bytes)
        });
        size_of::<Self>() + self.estimate_heap_bytes() + compiled_bytes
    }

    /// The compiled conditions in `rules`. They apply if the policy sets `registry_rules`.
    pub(super) fn get_condition_rules(&self) -> Result<&[Rule], &RuleCompileError> {
        self.get_compiled().1.as_deref()
    }

    fn get_compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| {
            let schema = Schema::compile(&self.source).map(Arc::new);
            let conditions = schema.as_ref().map_or(Ok(Vec::new()), |schema| {
                self.rules.compile_conditions(schema)
            });
            (schema, conditions)
        })
    }
}

impl PartialEq for RegisteredSchema {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            source,
            direct_references,
            subject_versions,
            deleted_versions,
            rules,
            compiled: _,
        } = self;
        *source == other.source
            && *direct_references == other.direct_references
            && *subject_versions == other.subject_versions
            && *deleted_versions == other.deleted_versions
            && *rules == other.rules
    }
}

impl Eq for RegisteredSchema {}

impl SchemaReference {
    pub fn to_subject_version(&self) -> SubjectVersion {
        SubjectVersion {
            subject: self.subject.clone(),
            version: self.version,
        }
    }
}

impl fmt::Display for SubjectVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.subject, self.version)
    }
}

impl_heap_size! {
    RegisteredSchema { source, direct_references, subject_versions, deleted_versions, rules }
    SchemaReference { name, subject }
    SubjectVersion { subject }
}
