//! The result of scanning one topic.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;

use super::framing::{DetectedFraming, FramingKind};
use crate::client::ConsumedRecord;
use crate::commands::offline_validator::{ValidationOutcome, ViolationCounter};
use crate::config::PolicyMode;
use crate::config::policy_set::Policy;
use crate::schema::SchemaFormat;
use crate::schema::framing::{RecordPart, SchemaId};
use crate::validation::{LookupResult, RegistryQuery, RegistryView, TopicValidator};

/// Bounds the distinct ids counted, since unframed data can be misread as arbitrarily many ids.
const MAX_TRACKED_SCHEMAS: usize = 1000;
const MAX_REPORTED_SCHEMAS: usize = 10;

#[derive(Debug, Serialize)]
pub(super) struct TopicScanResult {
    pub(super) topic: String,
    pub(super) outcome: ScanOutcome,
    /// The mode of its policy, if it has one.
    pub(super) mode: Option<PolicyMode>,
    pub(super) owner: Option<String>,
    /// For a topic without a policy: the inferred value settings that it was validated against.
    #[serde(rename = "trial")]
    pub(super) inferred_policy: toml::Table,
    pub(super) records: u64,
    pub(super) valid: u64,
    pub(super) invalid: u64,
    pub(super) unchecked: u64,
    /// The invalid fraction of the validated records, from 0 to 1.
    pub(super) invalid_share: Option<f64>,
    /// The number of values with each kind of framing.
    pub(super) framing: BTreeMap<FramingKind, u64>,
    /// Most frequent first.
    pub(super) schemas: Vec<SchemaUsage>,
    #[serde(rename = "causes")]
    pub(super) violations: ViolationCounter,
    /// Why some records were not read or not validated.
    pub(super) error: Option<String>,
    #[serde(skip)]
    pub(super) policy: Option<Arc<Policy>>,
    #[serde(skip)]
    schema_id_counts: BTreeMap<SchemaId, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ScanOutcome {
    Invalid,
    /// No invalid record was found, but not all records could be read and validated.
    Incomplete,
    Clean,
    Empty,
    /// The policy validates neither keys nor values.
    Off,
}

#[derive(Debug, Serialize)]
pub(super) struct SchemaUsage {
    pub(super) id: SchemaId,
    pub(super) records: u64,
    pub(super) format: Option<SchemaFormat>,
    pub(super) subject: Option<String>,
    pub(super) version: Option<i32>,
}

impl TopicScanResult {
    pub(super) fn new(topic: &str, policy: Option<&Arc<Policy>>) -> Self {
        Self {
            topic: topic.into(),
            outcome: ScanOutcome::Incomplete,
            mode: policy.map(|policy| policy.mode),
            owner: policy.and_then(|policy| policy.owner.clone()),
            inferred_policy: toml::Table::new(),
            records: 0,
            valid: 0,
            invalid: 0,
            unchecked: 0,
            invalid_share: None,
            framing: BTreeMap::new(),
            schemas: Vec::new(),
            violations: ViolationCounter::default(),
            error: None,
            policy: policy.cloned(),
            schema_id_counts: BTreeMap::new(),
        }
    }

    pub(super) fn record_error(&mut self, error: impl Display) {
        self.error.get_or_insert_with(|| error.to_string());
    }

    pub(super) fn record_framing(&mut self, DetectedFraming(kind, id): DetectedFraming) {
        self.records += 1;
        *self.framing.entry(kind).or_default() += 1;
        if let Some(id) = id.filter(|id| {
            self.schema_id_counts.len() < MAX_TRACKED_SCHEMAS
                || self.schema_id_counts.contains_key(id)
        }) {
            *self.schema_id_counts.entry(id).or_default() += 1;
        }
    }

    pub(super) fn record_outcome(&mut self, record: &ConsumedRecord, outcome: ValidationOutcome) {
        match outcome {
            ValidationOutcome::Valid => self.valid += 1,
            ValidationOutcome::Invalid(violation) => {
                self.invalid += 1;
                self.violations.add_violation(&violation, record);
            }
            ValidationOutcome::Unchecked(error) => {
                self.unchecked += 1;
                self.record_error(error);
            }
        }
    }

    pub(super) fn get_framing_count(&self, kind: FramingKind) -> u64 {
        self.framing.get(&kind).copied().unwrap_or(0)
    }

    pub(super) fn find_most_frequent_schema(&self) -> Option<SchemaId> {
        (self.schema_id_counts.iter().max_by_key(|entry| entry.1)).map(|(&id, _)| id)
    }

    /// Computes `schemas`, `invalid_share` and `outcome`. A schema registered under several
    /// subjects is reported under `subject`, if that is one of them.
    pub(super) fn finalize_result(
        &mut self,
        subject: &str,
        validator: Option<&TopicValidator>,
        registry: &impl RegistryView,
    ) {
        let mut id_counts: Vec<_> = std::mem::take(&mut self.schema_id_counts)
            .into_iter()
            .collect();
        id_counts.sort_by_key(|&(_, record_count)| Reverse(record_count));
        for (id, record_count) in id_counts.into_iter().take(MAX_REPORTED_SCHEMAS) {
            let registered = validator
                .and_then(|validator| validator.find_schema(RecordPart::Value, id, registry))
                .or_else(|| {
                    match registry.get_result(&RegistryQuery::for_schema(id, subject))? {
                        LookupResult::Schema(registered) => Some(registered),
                        _ => None,
                    }
                });
            let subject_version = (registered
                .iter()
                .flat_map(|registered| &registered.subject_versions))
            .max_by_key(|subject_version| {
                (
                    subject_version.subject == subject,
                    subject_version.subject.contains(&self.topic),
                )
            });
            self.schemas.push(SchemaUsage {
                id,
                records: record_count,
                format: registered
                    .as_ref()
                    .map(|registered| registered.source.format),
                subject: subject_version.map(|subject_version| subject_version.subject.clone()),
                version: subject_version.map(|subject_version| subject_version.version),
            });
        }
        let validated_count = self.valid + self.invalid;
        self.invalid_share =
            (validated_count > 0).then(|| self.invalid as f64 / validated_count as f64);
        let is_off = (self.policy.as_ref())
            .is_some_and(|policy| policy.key.is_none() && policy.value.is_none());
        self.outcome = match () {
            () if self.invalid > 0 => ScanOutcome::Invalid,
            () if self.error.is_some() => ScanOutcome::Incomplete,
            () if is_off => ScanOutcome::Off,
            () if self.records == 0 => ScanOutcome::Empty,
            () => ScanOutcome::Clean,
        };
    }
}

impl ScanOutcome {
    pub(super) const ALL: [Self; 5] = [
        Self::Invalid,
        Self::Incomplete,
        Self::Clean,
        Self::Empty,
        Self::Off,
    ];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Incomplete => "incomplete",
            Self::Clean => "clean",
            Self::Empty => "empty",
            Self::Off => "off",
        }
    }
}
