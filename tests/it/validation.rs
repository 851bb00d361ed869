//! Tests batch validation without a proxy: each policy setting, against a stub registry.

use std::collections::HashMap;
use std::sync::Arc;

use schemagate::config::policy_set::PolicySet;
use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::schema::framing::SchemaId;
use schemagate::schema::{SchemaFormat, SchemaSource};
use schemagate::validation::{
    BatchValidationResult, LookupFreshness, LookupResult, RegisteredSchema, RegistryQuery,
    RegistryView, SubjectInfo, SubjectVersion, TopicValidator, ViolationReason,
};

use crate::support::ORDER_SCHEMA;
use crate::support::kafka::{Batch, CODECS, Record, add_confluent_prefix, encode_records};

/// Schema 1 is `ORDER_SCHEMA`, and schema 2 is a string. Both are registered under all the given
/// subjects.
struct StubRegistry(HashMap<RegistryQuery, LookupResult>);

impl StubRegistry {
    fn with_subjects(subjects: &[&str]) -> Self {
        let build_result = |(id, text): (u32, &str)| {
            let subject_versions = subjects.iter().map(|&subject| SubjectVersion {
                subject: subject.into(),
                version: 1,
            });
            let source = SchemaSource {
                format: SchemaFormat::Avro,
                text: text.into(),
                references: Vec::new(),
            };
            (
                RegistryQuery::for_schema(SchemaId::Number(id), ""),
                LookupResult::Schema(Arc::new(RegisteredSchema::new(source, subject_versions))),
            )
        };
        Self(
            [(1, ORDER_SCHEMA), (2, r#""string""#)]
                .map(build_result)
                .into(),
        )
    }
}

impl RegistryView for StubRegistry {
    fn get(&self, query: &RegistryQuery) -> Option<(LookupResult, LookupFreshness)> {
        let result = self.0.get(query).cloned().unwrap_or(LookupResult::NotFound);
        Some((result, LookupFreshness::Authoritative))
    }
}

pub(crate) fn build_validator(settings: &str) -> TopicValidator {
    let config =
        crate::config::parse_config(&format!("[[policy]]\ntopics = ['orders']\n{settings}"))
            .unwrap();
    let policies = PolicySet::new(&config).unwrap();
    TopicValidator::new(
        "orders".into(),
        policies.find_policy("orders").unwrap().clone(),
        config.limits,
    )
}

fn validate_records(
    settings: &str,
    subjects: &[&str],
    records: &[Record],
) -> BatchValidationResult {
    let batch = Batch::new(CompressionCodec::None, records).encode();
    build_validator(settings)
        .validate_batch(
            Some(&batch),
            &mut [],
            &StubRegistry::with_subjects(subjects),
        )
        .unwrap()
}

fn get_violation_reason(settings: &str, record: Record) -> Option<ViolationReason> {
    let result = validate_records(settings, &["orders-key", "orders-value"], &[record]);
    result.violations.first().map(|violation| violation.reason)
}

#[test]
fn each_strategy_and_subject_pattern_accepts_only_its_subjects() {
    let cases = [
        ("", "orders-value", "orders-key"),
        ("strategy = 'record'", "shop.Order", "orders-value"),
        (
            "strategy = 'topic-record'",
            "orders-shop.Order",
            "shop.Order",
        ),
        (
            "subject = '{namespace}/{name}-value'",
            "shop/Order-value",
            "shop/Other-value",
        ),
        ("subject = ['a', '{topic}.v*']", "orders.v2", "refunds.v2"),
    ];
    for (settings, allowed_subject, other_subject) in cases {
        let validate_with_subject = |subject| {
            validate_records(
                &format!("[policy.value]\n{settings}"),
                &[subject],
                &[Record::from_value(add_confluent_prefix(1, &[0]))],
            )
        };
        assert_eq!(
            validate_with_subject(allowed_subject).invalid_records,
            [],
            "{settings}"
        );
        assert_eq!(
            validate_with_subject(other_subject).invalid_records,
            [(0, ViolationReason::WrongSubject)],
            "{settings}"
        );
    }
    let unnamed_schema_result = validate_records(
        "value.strategy = 'record'",
        &["string"],
        &[Record::from_value(add_confluent_prefix(2, &[0]))],
    );
    assert!(
        unnamed_schema_result.violations[0]
            .message
            .contains("has no record name")
    );
}

#[test]
fn each_setting_changes_one_validation_rule() {
    let build_keyed_record = |key: &[u8]| Record {
        key: Some(key.into()),
        ..Record::from_value(add_confluent_prefix(1, &[0]))
    };
    let cases = [
        (
            "value.check = 'id'",
            Record::from_value(add_confluent_prefix(1, &[14])),
            Some(ViolationReason::BadPayload),
            None,
        ),
        (
            "value.check = 'id'",
            Record::from_value(add_confluent_prefix(9, &[0])),
            Some(ViolationReason::UnknownSchema),
            Some(ViolationReason::UnknownSchema),
        ),
        (
            "value.check = 'off'",
            Record::from_value("{}"),
            Some(ViolationReason::NoSchemaId),
            None,
        ),
        (
            "value.null = false",
            Record::default(),
            None,
            Some(ViolationReason::NullNotAllowed),
        ),
        (
            "value.allow = ['trailing-bytes']",
            Record::from_value(add_confluent_prefix(1, &[0, 0])),
            Some(ViolationReason::BadPayload),
            None,
        ),
        (
            "value.allow = ['invalid-utf8']",
            Record::from_value(add_confluent_prefix(2, &[2, 0xff])),
            Some(ViolationReason::BadPayload),
            None,
        ),
        (
            "value.rules = [{ name = 'paid', expr = 'message.status == \"PAID\"' }]",
            Record::from_value(add_confluent_prefix(1, &[0])),
            None,
            Some(ViolationReason::RuleFailed),
        ),
        (
            "value.rules = [{ name = 'paid', expr = 'message.status == \"PAID\"' }]",
            Record::from_value(add_confluent_prefix(1, &[2])),
            None,
            None,
        ),
        (
            "key = {}",
            build_keyed_record(b"plain"),
            None,
            Some(ViolationReason::NoSchemaId),
        ),
        (
            "key = {}",
            build_keyed_record(&add_confluent_prefix(2, &[0])),
            None,
            None,
        ),
    ];
    for (settings, record, expected_by_default, expected_with_setting) in cases {
        assert_eq!(
            (
                get_violation_reason("", record.clone()),
                get_violation_reason(settings, record)
            ),
            (expected_by_default, expected_with_setting),
            "{settings}"
        );
    }
}

#[test]
fn prefix_must_be_complete_and_have_no_competing_id_header() {
    for value in [&b""[..], &[0, 0, 0, 1], &[1, 0, 0, 0, 1, 0]] {
        assert_eq!(
            get_violation_reason("", Record::from_value(value)),
            Some(ViolationReason::NoSchemaId)
        );
    }
    let build_record_with_header = |key: &str| Record {
        headers: vec![(key.into(), None)],
        ..Record::from_value(add_confluent_prefix(1, &[0]))
    };
    assert_eq!(
        get_violation_reason("", build_record_with_header("__value_schema_id")),
        Some(ViolationReason::NoSchemaId)
    );
    assert_eq!(
        get_violation_reason("", build_record_with_header("__key_schema_id")),
        None
    );
}

#[test]
fn record_with_invalid_key_and_value_is_listed_once() {
    let record = Record {
        key: Some("k".into()),
        ..Record::from_value("v")
    };
    assert_eq!(
        validate_records("key = {}", &[], &[record]).invalid_records,
        [(0, ViolationReason::NoSchemaId)]
    );
}

#[test]
fn violation_separates_location_from_description() {
    let registry = StubRegistry::with_subjects(&[]);
    let null_batch = Batch::new(CompressionCodec::None, &[Record::default()]).encode();
    let config =
        crate::config::parse_config("[[policy]]\ntopics = ['*']\nvalue.null = false").unwrap();
    let policy = PolicySet::new(&config)
        .unwrap()
        .find_policy("orders")
        .unwrap()
        .clone();
    // The proxy validates a batch before the broker validates its topic name.
    let mut validator = TopicValidator::new("a: b".into(), policy, config.limits);
    let mut get_violation = |batch: &[u8]| {
        let mut result = validator
            .validate_batch(Some(batch), &mut [], &registry)
            .unwrap();
        result.violations.remove(0)
    };
    let violation = get_violation(&null_batch);
    assert_eq!(violation.location(), "a: b value, record 0");
    assert_eq!(violation.description(), "null is not allowed on this topic");
    let violation = get_violation(&null_batch[..20]);
    assert_eq!(
        violation.message,
        format!("a: b batch: {}", violation.description())
    );
}

#[test]
fn bulk_validation_detects_invalid_record_at_any_index() {
    let valid_record = Record {
        key: Some(add_confluent_prefix(2, b"\x06key")),
        value: Some(add_confluent_prefix(1, &[2])),
        headers: vec![("trace".into(), Some("1".into()))],
    };
    let build_mutated_record = |mutate: fn(&mut Record)| {
        let mut record = valid_record.clone();
        mutate(&mut record);
        record
    };
    let cases = [
        (
            build_mutated_record(|record| record.value = Some(add_confluent_prefix(1, &[14]))),
            ViolationReason::BadPayload,
        ),
        (
            build_mutated_record(|record| {
                record.key = Some(add_confluent_prefix(2, b"\x06ke\xff"))
            }),
            ViolationReason::BadPayload,
        ),
        (
            build_mutated_record(|record| record.value = Some(add_confluent_prefix(3, &[2]))),
            ViolationReason::UnknownSchema,
        ),
        (
            build_mutated_record(|record| record.value.as_mut().unwrap()[0] = 1),
            ViolationReason::NoSchemaId,
        ),
        (
            build_mutated_record(|record| record.headers[0].0 = "__value_schema_id".into()),
            ViolationReason::NoSchemaId,
        ),
        (
            build_mutated_record(|record| record.value = None),
            ViolationReason::NullNotAllowed,
        ),
    ];
    let registry = StubRegistry::with_subjects(&["orders-key", "orders-value"]);
    let mut validator = build_validator("key = {}\nvalue.null = false");
    for (invalid_record, expected_reason) in cases {
        for index in [0, 1, 63, 64, 100, 127, 128, 129] {
            let mut records = vec![valid_record.clone(); 130];
            records[index] = invalid_record.clone();
            let batch = Batch::new(CompressionCodec::None, &records).encode();
            let result = validator
                .validate_batch(Some(&batch), &mut [], &registry)
                .unwrap();
            assert_eq!(
                (result.record_count, result.invalid_records),
                (130, vec![(index as u32, expected_reason)])
            );
        }
    }
}

#[test]
fn valid_batch_allocates_nothing() {
    let registry = StubRegistry::with_subjects(&["orders-key", "orders-value"]);
    let build_record = |index: u32| Record {
        key: Some(add_confluent_prefix(2, b"\x06key")),
        value: Some(add_confluent_prefix(1 + index % 2 * (index / 500), &[0])),
        headers: vec![("trace".into(), Some("1".into()))],
    };
    let records: Vec<_> = (0..1000).map(build_record).collect();
    let (mut validator, mut scratch) = (build_validator("key = {}"), vec![0; 1 << 20]);
    for codec in CODECS {
        let batch = Batch::new(codec, &records).encode();
        let mut validate = || {
            validator
                .validate_batch(Some(&batch), &mut scratch, &registry)
                .unwrap()
        };
        assert_eq!(
            (validate().record_count, validate().has_violations()),
            (1000, false)
        );
        assert_eq!(
            allocation_counter::measure(|| drop(validate())).count_total,
            0,
            "{codec:?}"
        );
    }
}

#[test]
fn only_compressed_batch_uses_scratch_buffer() {
    let registry = StubRegistry::with_subjects(&["orders-value"]);
    let records = vec![Record::from_value(add_confluent_prefix(1, &[0])); 100];
    let uncompressed_size = encode_records(&records).len();
    for codec in CODECS {
        let batch = Batch::new(codec, &records).encode();
        let result = build_validator("")
            .validate_batch(Some(&batch), &mut [0; 1 << 16], &registry)
            .unwrap();
        let expected_decompressed_size = if codec == CompressionCodec::None {
            0
        } else {
            uncompressed_size
        };
        assert_eq!(
            (result.uncompressed_bytes, result.decompressed_bytes),
            (uncompressed_size, expected_decompressed_size),
            "{codec:?}"
        );
    }
}

#[test]
fn check_off_with_null_false_rejects_only_null_at_any_index() {
    let build_record = |key: Option<&[u8]>| Record {
        key: key.map(Into::into),
        ..Record::from_value(add_confluent_prefix(1, &[0]))
    };
    for null_index in [0, 63, 64, 150, 199] {
        let mut records = vec![build_record(Some(b"")); 200];
        records[null_index] = build_record(None);
        for value_check in ["payload", "off"] {
            let settings =
                format!("key = {{ check = 'off', null = false }}\nvalue.check = '{value_check}'");
            let result = validate_records(&settings, &["orders-value"], &records);
            assert_eq!(
                result.invalid_records,
                [(null_index as u32, ViolationReason::NullNotAllowed)]
            );
        }
    }
    let settings = "value = { check = 'off', null = false }";
    assert_eq!(
        [Record::from_value("{}"), Record::default()]
            .map(|record| get_violation_reason(settings, record)),
        [None, Some(ViolationReason::NullNotAllowed)]
    );
}

#[test]
fn unframed_batch_of_the_oldest_version_allocates_nothing() {
    let subject = "orders-value";
    let versions = SubjectInfo::Versions((1..=100).collect());
    let mut results = HashMap::from([(
        RegistryQuery::Versions {
            subject: subject.into(),
        },
        Some(versions).into(),
    )]);
    for version in 1..=100 {
        let id = SchemaId::Number(version as u32);
        let subject_version = SubjectVersion {
            subject: subject.into(),
            version,
        };
        let source = SchemaSource {
            format: SchemaFormat::Avro,
            text: format!(r#"{{"type": "fixed", "name": "F", "size": {version}}}"#),
            references: Vec::new(),
        };
        let registered = RegisteredSchema::new(source, [subject_version.clone()]);
        results.insert(
            RegistryQuery::for_schema(id, subject),
            Some(registered).into(),
        );
        results.insert(
            RegistryQuery::for_version(subject, version),
            Some(SubjectInfo::Version {
                subject_version,
                id,
            })
            .into(),
        );
    }
    let (registry, mut validator) = (
        StubRegistry(results),
        build_validator("value.framing = 'none'"),
    );
    let mut validate = |batch: &[u8]| {
        validator
            .validate_batch(Some(batch), &mut [], &registry)
            .unwrap()
    };
    let batch = Batch::new(CompressionCodec::None, &vec![Record::from_value("1"); 100]).encode();
    assert!(!validate(&batch).has_violations());
    assert_eq!(
        allocation_counter::measure(|| drop(validate(&batch))).count_total,
        0
    );
    let result = validate(&Batch::new(CompressionCodec::None, &[Record::from_value("")]).encode());
    assert!(result.violations[0].message.contains("orders-value v100"));
}
