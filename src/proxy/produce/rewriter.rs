//! Rewrites a Produce request so that its invalid records are not written.

use bytes::Bytes;
use foldhash::HashMap;
use kafka_protocol::protocol::StrBytes;

use super::error::ProduceError;
use crate::dead_letter::writer::RejectedBatch;
use crate::protocol::session::rejection::{
    BatchRejection, PartitionRejection, RejectionDetailLevel,
};
use crate::protocol::session::rejection_planner::RejectionPlanner;
use crate::protocol::wire::frame::EncodeError;
use crate::protocol::wire::produce::ParsedProduceRequest;
use crate::proxy::connection_state::{ConnectionState, RejectionAttachment};
use crate::proxy::server_state::ProxyServer;
use crate::validation::BatchValidationResult;

/// Java treats records without a record error as valid, so a response lists as many as possible, up
/// to this limit.
const MAX_RECORD_ERRORS: usize = 65_536;
/// The records of a request that get a full message, apart from the first of each batch.
const MAX_RECORD_MESSAGES: usize = 1000;
/// The rejected batches of a request that get a message of their own. Their results have no lease
/// while the rest of the request is validated.
const MAX_DETAILED_BATCHES: usize = 1000;
/// A request's rejections need no lease up to this size, so that other producers cannot take away
/// the message for a few invalid records.
const MAX_UNLEASED_BYTES: usize = 8 << 10;
/// The same limit for bare error codes. It covers at least 3,000 rejected partitions.
const MAX_UNLEASED_CODE_BYTES: usize = 2 << 20;

/// Rewrites one connection's requests, and registers them with its session.
pub(super) struct ProduceRewriter<'a> {
    server: &'a ProxyServer,
    connection: &'a ConnectionState,
    planner: RejectionPlanner,
}

/// The changes to one request, by partition index.
#[derive(Default)]
pub(super) struct RequestRejections {
    /// Batches that must not be written.
    rejected_batches: Vec<(usize, BatchValidationResult)>,
    /// The rejected batches beyond `MAX_DETAILED_BATCHES`, each with whether its CRC is wrong.
    code_only_batches: Vec<(usize, bool)>,
    record_error_count: usize,
    message_count: usize,
    /// With acks=0: each batch that had invalid records, with those records removed.
    filtered_batches: HashMap<usize, Option<Bytes>>,
    attachments: HashMap<usize, RejectionAttachment>,
}

impl RequestRejections {
    pub(super) fn reject_batch(
        &mut self,
        partition_index: usize,
        mut result: BatchValidationResult,
    ) {
        if self.rejected_batches.len() == MAX_DETAILED_BATCHES {
            self.code_only_batches
                .push((partition_index, result.crc_mismatch));
            return;
        }
        let BatchValidationResult {
            invalid_records,
            violations,
            ..
        } = &mut result;
        invalid_records.truncate((MAX_RECORD_ERRORS - self.record_error_count).max(1));
        invalid_records.shrink_to_fit();
        let remaining_messages = MAX_RECORD_MESSAGES.saturating_sub(self.message_count);
        violations.truncate(invalid_records.len().min(remaining_messages).max(1));
        violations.shrink_to_fit();
        self.message_count += violations.len();
        self.record_error_count =
            MAX_RECORD_ERRORS.min(self.record_error_count + invalid_records.len());
        result.overflow_counts = Default::default();
        self.rejected_batches.push((partition_index, result));
    }

    /// For acks=0. A `batch` of `None` removes the partition from the request.
    pub(super) fn replace_batch(&mut self, partition_index: usize, batch: Option<Bytes>) {
        self.filtered_batches.insert(partition_index, batch);
    }

    pub(super) fn add_dead_letters(&mut self, partition_index: usize, copy: Box<RejectedBatch>) {
        self.attachments
            .entry(partition_index)
            .or_default()
            .dead_letters = Some(copy);
    }
}

impl<'a> ProduceRewriter<'a> {
    pub(super) fn new(server: &'a ProxyServer, connection: &'a ConnectionState) -> Self {
        Self {
            server,
            connection,
            planner: RejectionPlanner::default(),
        }
    }

    /// Whether `request` needs [`Self::rewrite_request`] even if all its batches are valid.
    #[inline]
    pub(super) fn may_rewrite(&self, request: &ParsedProduceRequest<'_>) -> bool {
        self.planner.may_reject(request)
    }

    /// Returns the bytes to forward instead of `request`, or `None` to forward it unchanged.
    #[cold]
    pub(super) fn rewrite_request(
        &mut self,
        request: &ParsedProduceRequest<'_>,
        mut rejections: RequestRejections,
    ) -> Result<Option<Vec<u8>>, ProduceError> {
        if request.acks == 0 {
            return Ok(self.rewrite_acks_zero_request(request, rejections)?);
        }
        let code_only_errors = (rejections.code_only_batches.into_iter())
            .map(|(index, is_corrupt)| (index, BatchRejection::with_short_message(is_corrupt)));
        let mut errors: Vec<_> = (rejections.rejected_batches.into_iter())
            .map(|(partition_index, result)| (partition_index, build_batch_rejection(result)))
            .chain(code_only_errors)
            .collect();
        errors.sort_by_key(|&(partition_index, _)| partition_index);
        let mut partition_rejections = self.planner.plan_rejections(request, errors);
        for rejection in &mut partition_rejections {
            rejection.attachment = rejections.attachments.remove(&rejection.partition_index);
        }
        self.lease_or_shorten_rejections(&mut partition_rejections)?;
        let emptied = (partition_rejections.iter())
            .map(|rejection| (rejection.partition_index, Some(Bytes::new())));
        let frame = replace_batches(request, emptied.collect())?;
        (self.connection.lock().session).register_produce(request.prefix, partition_rejections);
        Ok(frame)
    }

    /// Keeps as much detail in `rejections` as there is memory for. A small request can cause large
    /// rejections, which stay in memory until the broker responds. The error codes are kept even
    /// without a lease, up to `MAX_UNLEASED_CODE_BYTES`; `Session::is_pipeline_full` bounds their
    /// sum for each connection.
    fn lease_or_shorten_rejections(
        &self,
        rejections: &mut [PartitionRejection<RejectionAttachment>],
    ) -> Result<(), ProduceError> {
        use RejectionDetailLevel::{CodeOnly, FirstMessage, Full};
        let mut size_bytes = 0;
        for detail in [Full, FirstMessage, CodeOnly] {
            rejections
                .iter_mut()
                .for_each(|rejection| rejection.reduce_detail(detail));
            size_bytes = rejections
                .iter()
                .map(PartitionRejection::estimate_size)
                .sum();
            if size_bytes <= MAX_UNLEASED_BYTES {
                return Ok(());
            }
            if let (Some(lease), Some(first)) = (
                self.server.budget.rejections.try_lease(size_bytes),
                rejections.first_mut(),
            ) {
                first.attachment.get_or_insert_default().lease = Some(lease);
                return Ok(());
            }
        }
        if size_bytes > MAX_UNLEASED_CODE_BYTES {
            return Err(ProduceError::OutOfMemory {
                size_bytes,
                partition_count: rejections.len(),
            });
        }
        Ok(())
    }

    /// With acks=0 the client gets no response, and the broker would close the connection on an
    /// emptied partition, so invalid records and null batches are removed instead.
    fn rewrite_acks_zero_request(
        &self,
        request: &ParsedProduceRequest<'_>,
        mut rejections: RequestRejections,
    ) -> Result<Option<Vec<u8>>, EncodeError> {
        for (partition_index, partition) in request.partitions.iter().enumerate() {
            if partition.records.is_none() {
                rejections.replace_batch(partition_index, None);
            }
        }
        let Some(mut frames) = replace_batches(request, rejections.filtered_batches)? else {
            return Ok(None);
        };
        let probed = rejections
            .attachments
            .into_iter()
            .map(|(index, attachment)| {
                let mut rejection =
                    PartitionRejection::new(index, &request.partitions[index], None);
                rejection.attachment = Some(attachment);
                rejection
            });
        let session = &mut self.connection.lock().session;
        frames.extend(session.start_authorization_probe(request, probed.collect())?);
        Ok(Some(frames))
    }
}

/// An invalid record without a violation message gets the name of its reason.
fn build_batch_rejection(result: BatchValidationResult) -> BatchRejection {
    let mut messages = result
        .violations
        .into_iter()
        .map(|violation| violation.message);
    if result.invalid_records.is_empty() {
        let message = messages.next().unwrap_or_default();
        return match result.crc_mismatch {
            true => BatchRejection::from_corrupt_batch(message),
            false => BatchRejection::from_invalid_batch(message),
        };
    }
    BatchRejection::from_invalid_records(result.invalid_records.iter().map(|&(index, reason)| {
        let reason_name = || StrBytes::from_static_str(reason.as_str());
        (
            index,
            messages.next().map_or_else(reason_name, StrBytes::from),
        )
    }))
}

fn replace_batches(
    request: &ParsedProduceRequest<'_>,
    mut replacements: HashMap<usize, Option<Bytes>>,
) -> Result<Option<Vec<u8>>, EncodeError> {
    if replacements.is_empty() {
        return Ok(None);
    }
    let records = request
        .partitions
        .iter()
        .enumerate()
        .map(|(index, partition)| {
            let copy_original = || partition.records.map(Bytes::copy_from_slice);
            replacements.remove(&index).unwrap_or_else(copy_original)
        });
    let frame = request.encode_with_records(request.acks, records)?;
    Ok(Some(frame.unwrap_or_default()))
}
