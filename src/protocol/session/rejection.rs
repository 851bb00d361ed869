//! Writes the proxy's errors into the response to a Produce request.
//!
//! The proxy never generates a response itself. It forwards the partition with zero-length records,
//! which the broker rejects after authorization, and then writes its own error into the broker's
//! response. The broker thus still enforces ordering, quotas and authorization.

use std::collections::HashMap;

use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::error::ProtocolError;
use crate::protocol::wire::produce::ProducePartition;

/// A partition that is forwarded with empty records, so that the broker rejects it.
#[derive(Debug)]
pub struct PartitionRejection<A> {
    /// Its index in the request's list of partitions, not its Kafka partition number.
    pub partition_index: usize,
    topic: String,
    partition: i32,
    /// `None` for a valid batch, which gets a retriable error.
    error: Option<BatchRejection>,
    /// The session returns it once the broker's response shows that the client may write to the
    /// partition, and drops it otherwise.
    pub attachment: Option<A>,
}

/// The error that a producer receives for an invalid batch.
#[derive(Debug)]
pub struct BatchRejection {
    code: ResponseError,
    message: Option<StrBytes>,
    record_errors: Vec<BatchIndexAndErrorMessage>,
}

/// How much of a [`BatchRejection`] is kept, in descending order of size. Without record errors,
/// clients report the partition's error and message for every record of the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RejectionDetailLevel {
    Full,
    /// The error code and the partition's message.
    FirstMessage,
    /// The error code and `SHORT_MESSAGE`.
    CodeOnly,
}

const SHORT_MESSAGE: &str = "rejected by schemagate; its log has the cause";

/// Replaces the broker's error for each emptied partition with the proxy's. Appends to `authorized`
/// the attachment of each partition that the client may write to.
pub(super) fn apply_rejections<A>(
    response: &mut ProduceResponse,
    rejections: Vec<PartitionRejection<A>>,
    authorized: &mut Vec<A>,
) -> Result<(), ProtocolError> {
    let has_valid_batch = rejections.iter().any(|rejection| rejection.error.is_none());
    let mut unmatched: HashMap<_, _> = (rejections.into_iter())
        .map(|rejection| ((rejection.topic.clone(), rejection.partition), rejection))
        .collect();
    for topic in &mut response.responses {
        for partition in &mut topic.partition_responses {
            // An unauthorized client must receive no information about schemas.
            if let Some(rejection) = unmatched.remove(&(topic.name.to_string(), partition.index))
                && is_write_authorized(partition)
            {
                authorized.extend(rejection.attachment);
                *partition = build_partition_response(partition.index, rejection.error);
            }
        }
    }
    if let Some((topic, partition)) = unmatched.into_keys().next() {
        let topic = topic.into();
        return Err(ProtocolError::MissingPartition { topic, partition });
    }
    // KafkaJS throws the first error in the response, and would retry indefinitely if that were the
    // retriable one.
    if has_valid_batch {
        let is_retriable = |partition: &PartitionProduceResponse| {
            partition.error_code == ResponseError::NotEnoughReplicas.code()
        };
        for topic in &mut response.responses {
            topic.partition_responses.sort_by_key(is_retriable);
        }
        response
            .responses
            .sort_by_key(|topic| topic.partition_responses.iter().all(is_retriable));
    }
    Ok(())
}

/// Whether the partition exists and the client may write to it. Any other error code is the
/// broker's own rejection.
pub(super) fn is_write_authorized(response: &PartitionProduceResponse) -> bool {
    let (invalid, corrupt) = (ResponseError::InvalidRecord, ResponseError::CorruptMessage);
    [0, invalid.code(), corrupt.code()].contains(&response.error_code)
}

fn build_partition_response(
    partition: i32,
    error: Option<BatchRejection>,
) -> PartitionProduceResponse {
    let response = PartitionProduceResponse::default()
        .with_index(partition)
        .with_base_offset(-1);
    match error {
        None => response.with_error_code(ResponseError::NotEnoughReplicas.code()),
        Some(error) => response
            .with_error_code(error.code.code())
            .with_error_message(error.message)
            .with_record_errors(error.record_errors),
    }
}

impl<A> PartitionRejection<A> {
    pub fn new(
        partition_index: usize,
        partition: &ProducePartition<'_>,
        error: Option<BatchRejection>,
    ) -> Self {
        Self {
            partition_index,
            topic: partition.topic.to_owned(),
            partition: partition.index,
            error,
            attachment: None,
        }
    }

    pub fn reduce_detail(&mut self, detail: RejectionDetailLevel) {
        if let Some(error) = self
            .error
            .as_mut()
            .filter(|_| detail != RejectionDetailLevel::Full)
        {
            error.record_errors = Vec::new();
            if detail == RejectionDetailLevel::CodeOnly {
                error.message = Some(StrBytes::from_static_str(SHORT_MESSAGE));
            }
        }
    }

    /// Estimates the bytes of memory that this uses, now and after it is written into a response.
    pub fn estimate_size(&self) -> usize {
        size_of::<Self>()
            + size_of::<PartitionProduceResponse>()
            + self.topic.len()
            + self
                .error
                .as_ref()
                .map_or(0, BatchRejection::estimate_heap_size)
    }
}

impl BatchRejection {
    /// The batch's checksum is wrong. Producers retry this error.
    pub fn from_corrupt_batch(message: String) -> Self {
        Self {
            code: ResponseError::CorruptMessage,
            ..Self::from_invalid_batch(message)
        }
    }

    /// The batch is invalid as a whole.
    pub fn from_invalid_batch(message: String) -> Self {
        Self {
            code: ResponseError::InvalidRecord,
            message: Some(message.into()),
            record_errors: Vec::new(),
        }
    }

    /// Has only the error code and `SHORT_MESSAGE`.
    pub fn with_short_message(is_corrupt: bool) -> Self {
        Self {
            code: match is_corrupt {
                true => ResponseError::CorruptMessage,
                false => ResponseError::InvalidRecord,
            },
            message: Some(StrBytes::from_static_str(SHORT_MESSAGE)),
            record_errors: Vec::new(),
        }
    }

    /// `records` has the index and message of each invalid record. The first message is also the
    /// partition's.
    pub fn from_invalid_records(records: impl Iterator<Item = (u32, StrBytes)>) -> Self {
        let record_errors: Vec<_> = records
            .map(|(index, message)| {
                BatchIndexAndErrorMessage::default()
                    .with_batch_index(index as i32)
                    .with_batch_index_error_message(Some(message))
            })
            .collect();
        Self {
            code: ResponseError::InvalidRecord,
            message: record_errors
                .first()
                .and_then(|error| error.batch_index_error_message.clone()),
            record_errors,
        }
    }

    fn estimate_heap_size(&self) -> usize {
        let record_messages = self
            .record_errors
            .iter()
            .flat_map(|error| &error.batch_index_error_message);
        let message_bytes: usize = record_messages
            .chain(&self.message)
            .map(|message| message.len())
            .sum();
        size_of_val(self.record_errors.as_slice()) + message_bytes
    }
}
