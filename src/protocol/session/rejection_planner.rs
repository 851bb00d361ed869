//! Decides which partitions of a Produce request are rejected together with its invalid batches.

use std::collections::VecDeque;

use super::rejection::{BatchRejection, PartitionRejection};
use crate::protocol::wire::batch::RecordBatch;
use crate::protocol::wire::produce::{ParsedProduceRequest, ProducePartition};

/// A client has at most five requests in flight, so four can follow the rejected one.
const FENCED_BATCH_COUNT: u8 = 4;
const MAX_FENCES: usize = 4096;

/// Decides which partitions of one connection's requests are emptied.
///
/// On any error, KafkaJS rewinds the sequence of every partition in the request. If a batch was
/// written in the same request as a rejected one, the broker then treats the next batch as a
/// duplicate. So for producers that may be KafkaJS (a producer id, and Produce v7 or lower), no
/// partition of such a request is written.
///
/// That requires a `SequenceFence` for old Java clients. A broker accepts any first sequence from
/// an unknown producer, so if sequence 0 is rejected while later batches are in flight, those are
/// written. The client then renumbers its batches, and the broker acknowledges one of them as a
/// duplicate without writing it. An unbounded fence would hang aiokafka.
#[derive(Debug, Default)]
pub struct RejectionPlanner {
    fences: VecDeque<SequenceFence>,
}

#[derive(Debug)]
struct SequenceFence {
    topic: String,
    partition: i32,
    producer: (i64, i16),
    remaining_batches: u8,
}

impl RejectionPlanner {
    /// Whether partitions of `request` may have to be emptied even if no batch was rejected.
    #[inline]
    pub fn may_reject(&self, request: &ParsedProduceRequest<'_>) -> bool {
        !self.fences.is_empty() || has_null_records(request)
    }

    /// Returns the partitions to empty. `rejected` has the partition index and error of each batch
    /// that must not be written, in ascending index order.
    pub fn plan_rejections<A>(
        &mut self,
        request: &ParsedProduceRequest<'_>,
        rejected: Vec<(usize, BatchRejection)>,
    ) -> Vec<PartitionRejection<A>> {
        let is_legacy_version = request.prefix.version <= 7;
        let mut is_fenced = false;
        if is_legacy_version && !self.fences.is_empty() {
            for partition in &request.partitions {
                is_fenced |= self.apply_fence(partition);
            }
        }
        if rejected.is_empty() && !is_fenced && !has_null_records(request) {
            return Vec::new();
        }

        let parse_sequence =
            |partition: &ProducePartition<'_>| RecordBatch::parse(partition.records).ok()?.sequence;
        let all_or_nothing = is_legacy_version
            && request
                .partitions
                .iter()
                .any(|partition| parse_sequence(partition).is_some());
        let mut rejected = rejected.into_iter().peekable();
        let mut rejections = Vec::new();
        for (partition_index, partition) in request.partitions.iter().enumerate() {
            let error = rejected
                .next_if(|(rejected_index, _)| *rejected_index == partition_index)
                .map(|(_, error)| error);
            // A broker drops a request with null records without responding, and reports invalid
            // framing before authorization. Neither may be forwarded in a request with a rejection.
            let error = error.or_else(|| {
                let malformed = RecordBatch::parse(partition.records).err()?;
                Some(BatchRejection::from_invalid_batch(format!(
                    "{} batch: {malformed}",
                    partition.topic
                )))
            });
            if error.is_none() && !all_or_nothing {
                continue;
            }
            if let Some(sequence) = parse_sequence(partition)
                .filter(|candidate| is_legacy_version && candidate.base_sequence == 0)
            {
                // A non-retriable error frees its in-flight slot immediately, so one more batch can
                // follow.
                let batch_count = FENCED_BATCH_COUNT + u8::from(error.is_some());
                self.add_fence(
                    partition,
                    (sequence.producer_id, sequence.epoch),
                    batch_count,
                );
            }
            rejections.push(PartitionRejection::new(partition_index, partition, error));
        }
        rejections
    }

    fn add_fence(
        &mut self,
        partition: &ProducePartition<'_>,
        producer: (i64, i16),
        remaining_batches: u8,
    ) {
        if self.fences.len() == MAX_FENCES {
            self.fences.pop_front();
        }
        self.fences.push_back(SequenceFence {
            topic: partition.topic.to_owned(),
            partition: partition.index,
            producer,
            remaining_batches,
        });
    }

    fn apply_fence(&mut self, partition: &ProducePartition<'_>) -> bool {
        let Some(sequence) = RecordBatch::parse(partition.records)
            .ok()
            .and_then(|batch| batch.sequence)
        else {
            return false;
        };
        let Some(fence_index) = self.fences.iter().position(|fence| {
            fence.producer == (sequence.producer_id, sequence.epoch)
                && (fence.partition, fence.topic.as_str()) == (partition.index, partition.topic)
        }) else {
            return false;
        };
        self.fences[fence_index].remaining_batches -= 1;
        if sequence.base_sequence == 0 || self.fences[fence_index].remaining_batches == 0 {
            self.fences.remove(fence_index);
        }
        sequence.base_sequence != 0
    }
}

#[inline]
fn has_null_records(request: &ParsedProduceRequest<'_>) -> bool {
    request
        .partitions
        .iter()
        .any(|partition| partition.records.is_none())
}
