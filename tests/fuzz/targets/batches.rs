//! Fuzzes the validation of whole batches. The input is a byte that selects the policy, then a
//! batch whose length and checksum are filled in here, since a mutation would almost never produce
//! valid ones.

use std::cell::RefCell;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use schemagate::config::policy_set::{Policy, PolicySet};
use schemagate::config::{Config, LimitsConfig};
use schemagate::protocol::wire::batch::RecordBatch;
use schemagate::schema::framing::SchemaId;
use schemagate::schema::{SchemaFormat, SchemaSource};
use schemagate::validation::{
    LookupFreshness, LookupResult, RegisteredSchema, RegistryQuery, RegistryView, SubjectInfo,
    SubjectVersion, TopicValidator,
};
use uuid::Uuid;

use super::codecs::{compress_variants, compress_zlib};
use super::samples::{self, SchemaSample};
use crate::support::kafka::{self, Record, add_confluent_prefix, encode_records};

const SCRATCH_BYTES: usize = 256 << 10;
const SUBJECT: &str = "team/orders";

/// Each registry kind with each framing that it supports.
const FRAMINGS: [(&str, &str); 8] = [
    ("confluent", "prefix"),
    ("confluent", "header"),
    ("confluent", "any"),
    ("confluent", "none"),
    ("azure", "prefix"),
    ("azure", "header"),
    ("azure", "any"),
    ("glue", "prefix"),
];

static POLICIES: LazyLock<[(Arc<Policy>, LimitsConfig); 8]> =
    LazyLock::new(|| FRAMINGS.map(build_policy));

/// One sample per format. Its index is its schema id, as a number or a GUID, and its version.
static SAMPLES: LazyLock<[SchemaSample; 3]> = LazyLock::new(|| {
    SchemaFormat::ALL.map(|format| samples::build_handwritten_samples(format).remove(0))
});

static SCHEMAS: LazyLock<Vec<LookupResult>> = LazyLock::new(|| {
    let schemas = (0..).zip(&*SAMPLES).map(|(version, sample)| {
        let source = SchemaSource {
            format: sample.format,
            text: sample.text.clone(),
            references: Vec::new(),
        };
        LookupResult::Schema(Arc::new(RegisteredSchema::new(
            source,
            [build_subject_version(version)],
        )))
    });
    schemas.collect()
});

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; SCRATCH_BYTES]);
}

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    let (&selector, batch) = input.split_first()?;
    let batch = fix_length_and_crc(batch);
    let (policy, limits) = super::select_item(&*POLICIES, selector);
    let mut validator = TopicValidator::new("orders".into(), policy.clone(), *limits);
    let mut validate = |batch: &[u8]| {
        SCRATCH.with_borrow_mut(|scratch| {
            validator.validate_batch(Some(batch), scratch, &FakeRegistry)
        })
    };
    let result = validate(&batch).expect("the scratch buffer is as large as the limit");
    assert!(
        result.pending_queries.is_empty(),
        "every lookup result was authoritative"
    );
    assert!(result.invalid_records.is_sorted_by(|a, b| a.0 < b.0));
    // The validator has now cached a schema, so it uses bulk validation.
    let second_result = validate(&batch).unwrap();
    assert_eq!(
        (second_result.invalid_records, second_result.record_count),
        (result.invalid_records.clone(), result.record_count)
    );
    if result.invalid_records.is_empty() {
        return (!result.has_violations()).then(|| {
            assert_eq!(
                read_records(&batch).unwrap().len(),
                result.record_count as usize
            );
        });
    }

    // With acks=0 the valid records are forwarded as a new batch, which is not validated again.
    let invalid_indexes = || result.invalid_records.iter().map(|&(index, _)| index);
    let filtered_batch = SCRATCH.with_borrow_mut(|scratch| {
        let parsed = RecordBatch::parse(Some(&batch)).unwrap();
        parsed.remove_records(invalid_indexes(), scratch).unwrap()
    })?;
    let mut valid_records = read_records(&batch).unwrap();
    for index in invalid_indexes().rev() {
        valid_records.remove(index as usize);
    }
    assert_eq!(read_records(&filtered_batch).unwrap(), valid_records);
    assert_eq!(validate(&filtered_batch).unwrap().violations, []);
    None
}

/// Returns a copy of `batch` with its length and checksum recomputed.
pub(crate) fn fix_length_and_crc(batch: &[u8]) -> Vec<u8> {
    let mut batch = batch.to_vec();
    if let Some(crc_input) = batch.get(21..) {
        let (length, crc) = (batch.len() as u32 - 12, crc_fast::crc32_iscsi(crc_input));
        batch[8..12].copy_from_slice(&length.to_be_bytes());
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
    }
    batch
}

pub(crate) fn read_records(batch: &[u8]) -> Option<Vec<Record>> {
    SCRATCH.with_borrow_mut(|scratch| kafka::read_batch(batch, scratch).ok())
}

/// Encodes `records` as one batch per compression variant.
pub(crate) fn encode_batch_variants(records: &[Record]) -> Vec<Vec<u8>> {
    let count = records.len() as i32;
    let batches = compress_variants(&encode_records(records)).into_iter();
    let batches = batches.map(|(codec, body)| kafka::Batch {
        attributes: codec.into(),
        count,
        last_offset_delta: count - 1,
        producer: Some((7, 0)),
        body,
    });
    batches.map(|batch| batch.encode()).collect()
}

fn build_policy((kind, framing): (&str, &str)) -> (Arc<Policy>, LimitsConfig) {
    let part_config = format!("{{ subject = '{SUBJECT}', framing = '{framing}' }}");
    let key = if kind == "azure" {
        "{ check = 'off' }"
    } else {
        &part_config
    };
    let region = if kind == "glue" { "region = 'r'" } else { "" };
    let text = format!(
        "kafka.bootstrap = ['127.0.0.1:9092']
        limits.decompressed_batch = '{SCRATCH_BYTES}B'
        policy = [{{ topics = ['orders'], key = {key}, value = {part_config} }}]
        [registry]
        kind = '{kind}'
        url = 'https://127.0.0.1'
        {region}"
    );
    let config = Config::parse(&text, Path::new("/")).unwrap();
    let policies = PolicySet::new(&config).unwrap();
    (
        policies.find_policy("orders").unwrap().clone(),
        config.limits,
    )
}

fn build_subject_version(version: i32) -> SubjectVersion {
    let subject = SUBJECT.into();
    SubjectVersion { subject, version }
}

struct FakeRegistry;

impl RegistryView for FakeRegistry {
    fn get(&self, query: &RegistryQuery) -> Option<(LookupResult, LookupFreshness)> {
        let get_schema = |id: u128| SCHEMAS.get(usize::try_from(id).ok()?).cloned();
        let wrap_subject_info = |subject_info| Some(LookupResult::Subject(Arc::new(subject_info)));
        let result = match query {
            RegistryQuery::Schema { id, .. } => get_schema(match id {
                SchemaId::Number(number) => (*number).into(),
                SchemaId::Guid(guid) => guid.as_u128(),
            }),
            RegistryQuery::Versions { .. } => {
                wrap_subject_info(SubjectInfo::Versions([0, 1, 2].into()))
            }
            RegistryQuery::Version(subject_version) if subject_version.version >= 0 => {
                wrap_subject_info(SubjectInfo::Version {
                    subject_version: subject_version.clone(),
                    id: SchemaId::Number(subject_version.version as u32),
                })
            }
            _ => None,
        };
        Some((
            result.unwrap_or(LookupResult::NotFound),
            LookupFreshness::Authoritative,
        ))
    }
}

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    let seeds = (0..).zip(FRAMINGS).flat_map(|(selector, framing)| {
        let samples = (0..).zip(&*SAMPLES);
        let mut records: Vec<_> = samples
            .flat_map(|sample| build_records(framing, sample))
            .collect();
        records.push(Record::default());
        let identical_records = vec![records[0].clone(); 12];
        let batches = encode_batch_variants(&records).into_iter().chain(
            encode_batch_variants(&identical_records)
                .into_iter()
                .take(1),
        );
        batches.map(move |batch| [vec![selector], batch].concat())
    });
    seeds.collect()
}

/// Builds records with a sample's payload, one for each schema id encoding that the policy allows.
fn build_records((kind, framing): (&str, &str), (id, sample): (u32, &SchemaSample)) -> Vec<Record> {
    let (body, guid) = (&sample.payload[..], Uuid::from_u128(id.into()));
    let index: &[u8] = if sample.format == SchemaFormat::Protobuf {
        &[0]
    } else {
        &[]
    };
    let indexed = [index, body].concat();
    let build_with_header = |key: &str, value: Vec<u8>| Record {
        headers: vec![("trace".into(), None), (key.into(), Some(value))],
        ..Record::from_value(body)
    };
    let build_with_key = |value: Vec<u8>| Record {
        key: Some(value.clone()),
        ..Record::from_value(value)
    };
    let hex = guid.simple().to_string();
    match (kind, framing, sample.format) {
        (_, "none", _) => vec![build_with_key(body.into())],
        (_, "any", _) => ["prefix", "header"]
            .map(|framing| build_records((kind, framing), (id, sample)))
            .concat(),
        ("confluent", "prefix", _) => vec![build_with_key(add_confluent_prefix(id, &indexed))],
        ("confluent", ..) => [
            add_confluent_prefix(id, index),
            [&[1], &guid.as_bytes()[..], index].concat(),
        ]
        .map(|value| build_with_header("__value_schema_id", value))
        .into(),
        ("azure", "prefix", SchemaFormat::Avro) => {
            vec![Record::from_value([&[0; 4], hex.as_bytes(), body].concat())]
        }
        ("azure", "header", SchemaFormat::Avro) => {
            vec![build_with_header(
                "content-type",
                format!("avro/binary+{hex}").into(),
            )]
        }
        ("azure", "header", SchemaFormat::Json) => vec![build_with_header("schemaId", hex.into())],
        ("glue", ..) => [(0, indexed.clone()), (5, compress_zlib(&indexed))]
            .map(|(compression, body)| {
                build_with_key([&[3, compression], &guid.as_bytes()[..], &body].concat())
            })
            .into(),
        _ => Vec::new(),
    }
}
