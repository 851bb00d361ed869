//! Validates the records already in topics against their policy, or against an inferred policy if
//! they have none.

pub(super) mod command;
mod depth;
mod draft;
mod error;
mod framing;
mod inference;
mod result;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use globset::GlobMatcher;

use super::chunk_buffer::ChunkBuffer;
use super::offline_validator::OfflineValidator;
use crate::client::ConsumedRecord;
use crate::client::consumer::{IsolationLevel, ReadEvent, TopicReader};
use crate::client::metadata::{ClusterMetadata, TopicMetadata};
use crate::config::policy_set::PolicySet;
use crate::config::{Config, GlobPattern, LimitsConfig, is_internal_topic};
use crate::schema::framing::{FramingDialect, RecordPart};
use crate::validation::{RegistryQuery, TopicValidator};
use depth::ScanDepth;
pub(super) use error::ScanError;
use framing::DetectedFraming;
use result::TopicScanResult;

struct TopicScanner {
    offline_validator: OfflineValidator,
    policies: PolicySet,
    dialect: FramingDialect,
    limits: LimitsConfig,
    topics: Vec<TopicScanResult>,
    topic_validators: Vec<TopicValidator>,
    /// For each of `topics`, its index in `topic_validators`; `None` until its first record is
    /// read.
    validator_indexes: Vec<Option<usize>>,
}

/// Calls `on_progress` with the number of offsets read and the total number to read.
fn scan_topics(
    config: &mut Config,
    patterns: &[GlobPattern],
    depth: ScanDepth,
    mut on_progress: impl FnMut(u64, u64),
) -> Result<Vec<TopicScanResult>, ScanError> {
    let policies = PolicySet::new(config)?;
    let reader = TopicReader::new(&config.kafka, IsolationLevel::Committed)?;
    let cluster = reader.fetch_cluster_metadata()?;
    let selected_topics = select_topics(&cluster, &policies, patterns)?;
    let (mut topics, mut ranges, mut topic_indexes) = (Vec::new(), Vec::new(), Vec::new());
    for ((name, _), topic_ranges) in selected_topics
        .iter()
        .zip(reader.fetch_partition_ranges(&selected_topics))
    {
        let mut topic = TopicScanResult::new(name, policies.find_policy(name));
        for mut range in topic_ranges
            .map_err(|error| topic.record_error(error))
            .unwrap_or_default()
        {
            if let ScanDepth::Sample(sample_size) = depth {
                range.offsets.start = range
                    .offsets
                    .start
                    .max(range.offsets.end - i64::from(sample_size));
            }
            ranges.push(range);
            topic_indexes.push(topics.len());
        }
        topics.push(topic);
    }

    let mut scanner = TopicScanner {
        offline_validator: OfflineValidator::new(config)?,
        policies,
        dialect: config.registry.get_dialect(),
        limits: config.limits,
        validator_indexes: vec![None; topics.len()],
        topic_validators: Vec::new(),
        topics,
    };
    let mut next_offsets: Vec<_> = ranges.iter().map(|range| range.offsets.start).collect();
    let total_offsets = (ranges
        .iter()
        .map(|range| range.offsets.end.abs_diff(range.offsets.start)))
    .sum();
    let (mut buffer, mut offsets_read) = (ChunkBuffer::new(), 0);
    let Ok(()) = reader.read_ranges::<Infallible>(&ranges, |range_index, event| {
        let mut next_offset = ranges[range_index].offsets.end;
        match event {
            ReadEvent::Record(record) => {
                next_offset = record.offset + 1;
                if let Some(chunk) =
                    buffer.push_item(record.estimate_size(), (topic_indexes[range_index], record))
                {
                    scanner.validate_chunk(&chunk);
                }
            }
            ReadEvent::End(None) => {}
            ReadEvent::End(Some(cause)) => {
                let partition = ranges[range_index].partition;
                scanner.topics[topic_indexes[range_index]]
                    .record_error(ScanError::FetchRecords { partition, cause });
            }
        }
        offsets_read += next_offset.abs_diff(std::mem::replace(
            &mut next_offsets[range_index],
            next_offset,
        ));
        on_progress(offsets_read, total_offsets);
        Ok(())
    });
    scanner.validate_chunk(&buffer.take_items());
    Ok(scanner.into_results())
}

/// An exact name always selects its topic. A glob, or an empty `patterns`, excludes the internal
/// topics and dead-letter topics that have no policy.
fn select_topics<'a>(
    cluster: &'a ClusterMetadata,
    policies: &PolicySet,
    patterns: &[GlobPattern],
) -> Result<Vec<(&'a str, TopicMetadata)>, ScanError> {
    let is_included = |name: &str| {
        policies.find_policy(name).is_some()
            || !(policies.is_dead_letter_topic(name) || is_internal_topic(name))
    };
    let iter_all_topics =
        || (cluster.topics.iter()).map(|(name, &metadata)| (name.as_str(), metadata));
    if patterns.is_empty() {
        return Ok(iter_all_topics()
            .filter(|(name, _)| is_included(name))
            .collect());
    }
    let mut selected_topics = BTreeMap::new();
    for pattern in patterns {
        let glob = compile_glob_matcher(pattern);
        let matching_topics: Vec<_> = iter_all_topics()
            .filter(|(name, _)| match pattern.is_exact() {
                true => *name == pattern.as_str(),
                false => glob.is_match(name) && is_included(name),
            })
            .collect();
        if matching_topics.is_empty() {
            return Err(ScanError::NoMatchingTopic {
                pattern: pattern.as_str().into(),
            });
        }
        selected_topics.extend(matching_topics);
    }
    Ok(selected_topics.into_iter().collect())
}

fn compile_glob_matcher(pattern: &GlobPattern) -> GlobMatcher {
    pattern.0.compile_matcher()
}

impl TopicScanner {
    fn validate_chunk(&mut self, chunk: &[(usize, ConsumedRecord)]) {
        for (topic_index, record) in chunk {
            self.topics[*topic_index]
                .record_framing(DetectedFraming::from_record(record, self.dialect));
        }
        self.create_validators();
        let (topic_indexes, records): (Vec<_>, Vec<_>) = (chunk.iter())
            .filter_map(|(topic_index, record)| {
                Some((
                    *topic_index,
                    (self.validator_indexes[*topic_index]?, record),
                ))
            })
            .unzip();
        let outcomes = self
            .offline_validator
            .validate_records(&mut self.topic_validators, &records);
        for ((topic_index, (_, record)), outcome) in
            topic_indexes.into_iter().zip(records).zip(outcomes)
        {
            self.topics[topic_index].record_outcome(record, outcome);
        }
    }

    /// Creates the missing validators. A policy is inferred from the first chunk that has records
    /// of its topic.
    fn create_validators(&mut self) {
        let needs_validator = |&index: &usize| {
            self.validator_indexes[index].is_none() && self.topics[index].records > 0
        };
        let new_indexes: Vec<_> = (0..self.topics.len()).filter(needs_validator).collect();
        let topics_without_policy = (new_indexes.iter().map(|&index| &self.topics[index]))
            .filter(|topic| topic.policy.is_none());
        let ids = topics_without_policy.filter_map(TopicScanResult::find_most_frequent_schema);
        let queries: Vec<_> = ids.map(|id| RegistryQuery::for_schema(id, "")).collect();
        // A failed lookup is reported later, for each record that needs its result.
        let _ = self.offline_validator.prefetch_lookup_results(&queries);
        for index in new_indexes {
            let topic = &mut self.topics[index];
            let policy = match self.policies.find_policy(&topic.topic) {
                Some(policy) => Ok(policy.clone()),
                None => {
                    topic.inferred_policy = inference::infer_value_settings(
                        topic,
                        self.dialect,
                        &self.offline_validator,
                    );
                    inference::build_policy(&topic.inferred_policy, self.dialect).map(Arc::new)
                }
            };
            match policy {
                Ok(policy) => {
                    self.validator_indexes[index] = Some(self.topic_validators.len());
                    let name = topic.topic.as_str().into();
                    self.topic_validators
                        .push(TopicValidator::new(name, policy, self.limits));
                }
                Err(error) => topic.record_error(error),
            }
        }
    }

    fn into_results(mut self) -> Vec<TopicScanResult> {
        for (topic, validator_index) in self.topics.iter_mut().zip(&self.validator_indexes) {
            let registry_view = self.offline_validator.get_registry_view();
            let subject_report = validator_index.map(|index| {
                self.topic_validators[index].list_subjects(RecordPart::Value, &registry_view)
            });
            let subject = subject_report.and_then(|report| report.subjects.into_iter().next());
            if validator_index.is_none() && topic.policy.is_none() {
                topic.inferred_policy =
                    inference::infer_value_settings(topic, self.dialect, &self.offline_validator);
            }
            topic.finalize_result(
                &subject.map(|subject| subject.subject).unwrap_or_default(),
                validator_index.map(|index| &self.topic_validators[index]),
                &registry_view,
            );
        }
        self.topics
    }
}
