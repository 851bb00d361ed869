//! Writes the dead letters that are now valid to their original topic and partition.
//!
//! Progress is stored in the dead-letter topic itself, as a receipt for each written dead letter.
//! Receipts outlive consumer offsets, are the same from every machine, and leave skipped dead
//! letters available to later runs.

mod arguments;
pub(super) mod command;
mod error;
mod progress;
mod source;
mod summary;
mod writer;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;

use super::chunk_buffer::ChunkBuffer;
use super::offline_validator::{OfflineValidator, ValidationOutcome};
use crate::client::ConsumedRecord;
use crate::client::consumer::{IsolationLevel, PartitionRange, TopicReader};
use crate::client::metadata::{ClusterMetadata, TopicMetadata};
use crate::config::policy_set::PolicySet;
use crate::config::{Config, KafkaConfig, LimitsConfig};
use crate::dead_letter::format::{DeadLetter, ReplayReceipt};
use crate::validation::TopicValidator;
pub(super) use arguments::ReplayArgs;
pub(super) use error::ReplayError;
use progress::ReplayProgress;
use source::{fetch_topic_ranges, read_records, wait_for_stable_ranges};
use summary::ReplaySummary;
use writer::TransactionalWriter;

/// A transaction fits in one batch, so that a rejection leaves none of its records in the topic.
const MAX_TRANSACTION_BYTES: usize = 256 << 10;
const MAX_TRANSACTION_RECORDS: usize = 500;

struct DeadLetterReplayer<'a> {
    topic: &'a str,
    kafka: &'a KafkaConfig,
    topic_metadata: TopicMetadata,
    /// The topic's offset ranges when the run began.
    ranges: &'a [PartitionRange<'a>],
    args: &'a ReplayArgs,
    policies: &'a PolicySet,
    cluster: &'a ClusterMetadata,
    limits: LimitsConfig,
    offline_validator: OfflineValidator,
    writer: Option<TransactionalWriter>,
    progress: ReplayProgress,
    summary: ReplaySummary,
}

/// An error means that nothing was written. An error that stops the run later is in the summary.
fn replay_dead_letters(
    config: &mut Config,
    args: &ReplayArgs,
) -> Result<ReplaySummary, ReplayError> {
    let topic = args.topic.as_str();
    let policies = PolicySet::new(config)?;
    if !policies.is_dead_letter_topic(topic) {
        let policy = policies.find_policy(topic);
        return Err(
            match policy.and_then(|policy| policy.dead_letter.as_ref()) {
                Some(template) => ReplayError::OriginalTopic {
                    topic: topic.into(),
                    dead_letter_topic: template.format_name(topic),
                },
                None => ReplayError::NotDeadLetterTopic {
                    topic: topic.into(),
                },
            },
        );
    }
    let reader = TopicReader::new(&config.kafka, IsolationLevel::Committed)?;
    let cluster = reader.fetch_cluster_metadata()?;
    let Some(&topic_metadata) = cluster.topics.get(topic) else {
        return Err(ReplayError::TopicNotFound {
            topic: topic.into(),
        });
    };
    let (writer, ranges) = match args.dry_run {
        true => (None, fetch_topic_ranges(&reader, topic, topic_metadata)?),
        false => (
            Some(TransactionalWriter::start_exclusive(&config.kafka, topic)?),
            wait_for_stable_ranges(&config.kafka, &reader, topic, topic_metadata)?,
        ),
    };
    let mut progress = ReplayProgress::default();
    read_records(&reader, &ranges, |record| {
        progress.apply_receipt(topic, &record)
    })?;

    let offline_validator = OfflineValidator::new(config)?;
    let mut replayer = DeadLetterReplayer {
        topic,
        kafka: &config.kafka,
        topic_metadata,
        ranges: &ranges,
        args,
        policies: &policies,
        cluster: &cluster,
        limits: config.limits,
        offline_validator,
        writer,
        progress,
        summary: ReplaySummary {
            dry_run: args.dry_run,
            ..ReplaySummary::default()
        },
    };
    let mut buffer = ChunkBuffer::new();
    let result = read_records(&reader, &ranges, |record| {
        if let Some(dead_letter) = replayer.select_dead_letter(record)
            && let Some(chunk) = buffer.push_item(dead_letter.record.estimate_size(), dead_letter)
        {
            replayer.replay_chunk(chunk)?;
        }
        Ok(())
    });
    if let Err(error) = result.and_then(|()| replayer.replay_chunk(buffer.take_items())) {
        replayer.summary.errors.push(error.to_string());
    }
    Ok(replayer.summary)
}

impl DeadLetterReplayer<'_> {
    /// Returns `record` as a dead letter if it must be validated. Otherwise counts it in the
    /// summary, unless it is a receipt.
    fn select_dead_letter(&mut self, record: ConsumedRecord) -> Option<DeadLetter> {
        if ReplayReceipt::parse(self.topic, &record).is_some() {
            return None;
        }
        let position = (record.partition, record.offset);
        let (summary, args) = (&mut self.summary, self.args);
        let Some(dead_letter) = DeadLetter::parse(record) else {
            summary.not_dead_letters += 1;
            return None;
        };
        let policy = self.policies.find_policy(&dead_letter.topic);
        let configured_topic = policy
            .and_then(|policy| policy.dead_letter.as_ref())
            .map(|template| template.format_name(&dead_letter.topic));
        let counter = match () {
            () if self.progress.written.contains(&position)
                && self.progress.digests.contains(&dead_letter.digest) =>
            {
                &mut summary.already_written
            }
            () if configured_topic.as_deref() != Some(self.topic) => &mut summary.misdirected,
            () if dead_letter.is_transactional && !args.include_transactional => {
                &mut summary.skipped_transactional
            }
            () if dead_letter.was_valid && !args.include_valid => &mut summary.skipped_valid,
            () if self.progress.duplicates.contains(&position) && !args.include_duplicates => {
                &mut summary.skipped_duplicates
            }
            () => return Some(dead_letter),
        };
        *counter += 1;
        None
    }

    fn replay_chunk(&mut self, dead_letters: Vec<DeadLetter>) -> Result<(), ReplayError> {
        let mut by_partition: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let (mut queued_digests, mut duplicates) = (HashSet::new(), Vec::new());
        for dead_letter in self.filter_valid_dead_letters(dead_letters) {
            let is_duplicate = self.progress.digests.contains(&dead_letter.digest)
                || !queued_digests.insert(dead_letter.digest.clone());
            if is_duplicate && !self.args.include_duplicates {
                self.summary.skipped_duplicates += 1;
                duplicates.push(dead_letter);
            } else {
                let target = (dead_letter.topic.clone(), dead_letter.partition);
                by_partition.entry(target).or_default().push(dead_letter);
            }
        }
        for ((topic, partition), dead_letters) in &by_partition {
            if self
                .cluster
                .topics
                .get(topic)
                .is_none_or(|metadata| *partition >= metadata.partition_count)
            {
                let error = "it does not exist; create it, and give kafka.client Write on it";
                self.record_failure(dead_letters, error);
                continue;
            }
            let mut remaining = dead_letters.as_slice();
            while !remaining.is_empty() {
                let mut transaction_bytes = 0;
                let within_limit =
                    remaining
                        .iter()
                        .take(MAX_TRANSACTION_RECORDS)
                        .take_while(|dead_letter| {
                            transaction_bytes += dead_letter.record.estimate_size();
                            transaction_bytes <= MAX_TRANSACTION_BYTES
                        });
                let (transaction, next_remaining) = remaining.split_at(within_limit.count().max(1));
                self.write_transaction(transaction)?;
                remaining = next_remaining;
            }
        }
        duplicates.retain(|duplicate| self.progress.digests.contains(&duplicate.digest));
        for duplicates in duplicates.chunks(MAX_TRANSACTION_RECORDS) {
            let receipts = build_receipts(duplicates, |receipt, dead_letter| {
                receipt.duplicates.push(dead_letter.record.offset)
            });
            (self
                .writer
                .as_ref()
                .map(|writer| writer.write_transaction(&[], &receipts)))
            .transpose()?;
        }
        Ok(())
    }

    fn filter_valid_dead_letters(&mut self, dead_letters: Vec<DeadLetter>) -> Vec<DeadLetter> {
        let (mut topic_validators, mut validator_indexes, mut records) =
            (Vec::new(), HashMap::new(), Vec::new());
        let dead_letters: Vec<_> = (dead_letters.into_iter())
            .filter_map(|dead_letter| {
                Some((self.policies.find_policy(&dead_letter.topic)?, dead_letter))
            })
            .collect();
        for (policy, dead_letter) in &dead_letters {
            let validator_index =
                validator_indexes
                    .entry(&dead_letter.topic)
                    .or_insert_with(|| {
                        let topic = dead_letter.topic.as_str().into();
                        topic_validators.push(TopicValidator::new(
                            topic,
                            (*policy).clone(),
                            self.limits,
                        ));
                        topic_validators.len() - 1
                    });
            records.push((*validator_index, &dead_letter.record));
        }
        let outcomes = self
            .offline_validator
            .validate_records(&mut topic_validators, &records);
        let mut valid_dead_letters = Vec::new();
        for ((_, dead_letter), outcome) in dead_letters.into_iter().zip(outcomes) {
            match outcome {
                ValidationOutcome::Valid => valid_dead_letters.push(dead_letter),
                ValidationOutcome::Invalid(violation) => {
                    self.summary.still_invalid += 1;
                    self.summary
                        .violations
                        .add_violation(&violation, &dead_letter.record);
                }
                ValidationOutcome::Unchecked(error) => {
                    self.summary.unchecked += 1;
                    self.summary.record_error(error.to_string());
                }
            }
        }
        valid_dead_letters
    }

    /// All of `dead_letters` must be for one partition. A rejected transaction is bisected to find
    /// the records that the broker rejects.
    fn write_transaction(&mut self, dead_letters: &[DeadLetter]) -> Result<(), ReplayError> {
        let receipts = build_receipts(dead_letters, |receipt, dead_letter| {
            receipt
                .written
                .insert(dead_letter.record.offset, dead_letter.digest.clone());
        });
        let result = (self
            .writer
            .as_ref()
            .map(|writer| writer.write_transaction(dead_letters, &receipts)))
        .transpose()?;
        if let Some(Err(_)) = result {
            self.recreate_writer()?;
        }
        match result {
            Some(Err(rejection)) if rejection.is_record_specific && dead_letters.len() > 1 => {
                let (first_half, second_half) = dead_letters.split_at(dead_letters.len() / 2);
                self.write_transaction(first_half)?;
                self.write_transaction(second_half)?;
            }
            Some(Err(rejection)) => self.record_failure(dead_letters, rejection),
            Some(Ok(())) | None => {
                for dead_letter in dead_letters {
                    self.summary.written += 1;
                    *self
                        .summary
                        .topics
                        .entry(dead_letter.topic.clone())
                        .or_default() += 1;
                    self.progress.digests.insert(dead_letter.digest.clone());
                    let position = (dead_letter.record.partition, dead_letter.record.offset);
                    self.progress.written.insert(position);
                }
            }
        }
        Ok(())
    }

    /// Replaces the producer, because after a rejected batch its later transactions fail too. The
    /// new producer fences the previous one, which may belong to a run that began in the meantime
    /// and has written dead letters; that is an error.
    fn recreate_writer(&mut self) -> Result<(), ReplayError> {
        self.writer = Some(TransactionalWriter::start_exclusive(
            self.kafka, self.topic,
        )?);
        let reader = TopicReader::new(self.kafka, IsolationLevel::Committed)?;
        let mut new_ranges =
            wait_for_stable_ranges(self.kafka, &reader, self.topic, self.topic_metadata)?;
        for (range, initial_range) in new_ranges.iter_mut().zip(self.ranges) {
            range.offsets.start = initial_range.offsets.end;
        }
        let mut new_progress = ReplayProgress::default();
        read_records(&reader, &new_ranges, |record| {
            new_progress.apply_receipt(self.topic, &record)
        })?;
        match new_progress.written.is_subset(&self.progress.written) {
            true => Ok(()),
            false => Err(ReplayError::ConcurrentReplay {
                topic: self.topic.into(),
            }),
        }
    }

    fn record_failure(&mut self, dead_letters: &[DeadLetter], error: impl Display) {
        self.summary.failed += dead_letters.len() as u64;
        if let Some(DeadLetter {
            topic, partition, ..
        }) = dead_letters.first()
        {
            self.summary.record_error(format!(
                "cannot write to {topic}, partition {partition}: {error}"
            ));
        }
    }
}

fn build_receipts(
    dead_letters: &[DeadLetter],
    add_to_receipt: impl Fn(&mut ReplayReceipt, &DeadLetter),
) -> BTreeMap<i32, ReplayReceipt> {
    let mut receipts = BTreeMap::new();
    for dead_letter in dead_letters {
        add_to_receipt(
            receipts.entry(dead_letter.record.partition).or_default(),
            dead_letter,
        );
    }
    receipts
}
