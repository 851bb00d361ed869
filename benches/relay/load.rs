//! Builds the Produce frames that the benchmarks send.

use schemagate::protocol::wire::codec::CompressionCodec;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use crate::datasets::Dataset;
use crate::kafka::{self, Batch, Record};

pub(crate) const PRODUCE_VERSION: i16 = 12;

pub(crate) struct ProduceWorkload {
    pub(crate) requests: Vec<EncodedProduceRequest>,
    /// A request like those in `requests`, but with its last record truncated.
    pub(crate) invalid_frame: Vec<u8>,
}

pub(crate) struct EncodedProduceRequest {
    pub(crate) frame: Vec<u8>,
    pub(crate) value_bytes: usize,
    pub(crate) record_count: usize,
    /// The batch of the first partition.
    pub(crate) batch: Batch,
}

/// How records are packed into requests.
#[derive(Clone, Copy)]
pub(crate) struct WorkloadOptions {
    pub(crate) topic: &'static str,
    /// The size before compression. A batch ends with the record that reaches this size.
    pub(crate) batch_bytes: usize,
    pub(crate) codec: CompressionCodec,
    /// Overrides the zstd encoder's window size with two to this power.
    pub(crate) window_log: Option<u32>,
    pub(crate) partition_count: i32,
}

impl WorkloadOptions {
    pub(crate) const DEFAULT: Self = Self {
        topic: "validated",
        batch_bytes: 16 << 10,
        codec: CompressionCodec::None,
        window_log: None,
        partition_count: 1,
    };

    pub(crate) fn for_topic(topic: &'static str) -> Self {
        Self {
            topic,
            ..Self::DEFAULT
        }
    }

    pub(crate) fn with_batch_size(batch_bytes: usize, codec: CompressionCodec) -> Self {
        Self {
            batch_bytes,
            codec,
            ..Self::DEFAULT
        }
    }

    fn build_batch(self, records: &[Record]) -> Batch {
        let mut batch = Batch::new(self.codec, records);
        if let Some(window_log) = self.window_log {
            let mut encoder = Compressor::default();
            encoder
                .set_parameter(CParameter::WindowLog(window_log))
                .unwrap();
            batch.body = encoder.compress(&kafka::encode_records(records)).unwrap();
        }
        batch
    }

    fn build_request(self, batches: &[Vec<Record>]) -> EncodedProduceRequest {
        let built_batches: Vec<_> = batches
            .iter()
            .map(|records| self.build_batch(records))
            .collect();
        let encoded: Vec<_> = built_batches.iter().map(Batch::encode).collect();
        let partitions: Vec<_> = (0..)
            .zip(&encoded)
            .map(|(index, batch)| (self.topic, index, &batch[..]))
            .collect();
        let values = batches
            .iter()
            .flatten()
            .filter_map(|record| record.value.as_ref());
        EncodedProduceRequest {
            frame: kafka::encode_request_frame(
                &kafka::build_produce_request(1, &partitions),
                PRODUCE_VERSION,
                0,
            ),
            value_bytes: values.map(Vec::len).sum(),
            record_count: batches.iter().map(Vec::len).sum(),
            batch: built_batches[0].clone(),
        }
    }
}

impl ProduceWorkload {
    /// Builds enough requests to include each of `records`.
    pub(crate) fn new(options: WorkloadOptions, records: &[Record]) -> Self {
        let mut record_cycle = records.iter().cycle();
        let mut next_batch = || {
            let (mut batch, mut size) = (Vec::new(), 0);
            while size < options.batch_bytes {
                let record = record_cycle.next().unwrap();
                size += record.encode(batch.len()).len();
                batch.push(record.clone());
            }
            batch
        };
        let (mut requests, mut used_count, mut batches) = (Vec::new(), 0, Vec::new());
        while used_count < records.len() {
            batches = (0..options.partition_count).map(|_| next_batch()).collect();
            let request = options.build_request(&batches);
            used_count += request.record_count;
            requests.push(request);
        }
        batches[0].last_mut().unwrap().value.as_mut().unwrap().pop();
        Self {
            requests,
            invalid_frame: options.build_request(&batches).frame,
        }
    }
}

/// Returns the records of `shape`, each with Confluent's prefix for schema `id`.
pub(crate) fn build_prefixed_records(shape: &Dataset, id: u32) -> Vec<Record> {
    shape
        .records
        .iter()
        .map(|body| Record::from_value(kafka::add_confluent_prefix(id, body)))
        .collect()
}
