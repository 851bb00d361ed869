//! Tests that interrupting the validation of a batch never changes its result.

use std::sync::Arc;

use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::schema::work::{AllowanceShortage, WorkAllowance};
use schemagate::schema::{Schema, SchemaFormat, SchemaSource};
use schemagate::validation::{
    BatchProgress, BatchValidationResult, LookupFreshness, LookupResult, RegisteredSchema,
    RegistryQuery, RegistryView, SubjectVersion, ValidationInterruption, ValidationPacer,
};
use serde_json::{Value, json};

use crate::support::kafka::{Batch, Record, add_confluent_prefix};
use crate::validation::build_validator;

const SMALL_ALLOWANCE: WorkAllowance = WorkAllowance {
    steps: 20_000,
    memory_bytes: 1 << 20,
};

/// Has one JSON Schema, under every id.
struct SingleSchemaRegistry(Arc<RegisteredSchema>);

impl RegistryView for SingleSchemaRegistry {
    fn get(&self, _: &RegistryQuery) -> Option<(LookupResult, LookupFreshness)> {
        Some((
            LookupResult::Schema(self.0.clone()),
            LookupFreshness::Authoritative,
        ))
    }
}

/// Pauses whenever it is asked.
struct PausingPacer(WorkAllowance);

impl ValidationPacer for PausingPacer {
    fn get_allowance(&self) -> WorkAllowance {
        self.0
    }

    fn should_pause(&mut self, _: &BatchValidationResult) -> bool {
        true
    }
}

fn build_schema_source(schema: &Value) -> SchemaSource {
    SchemaSource {
        format: SchemaFormat::Json,
        text: schema.to_string(),
        references: Vec::new(),
    }
}

fn build_registry(schema: &Value) -> SingleSchemaRegistry {
    let subject_version = SubjectVersion {
        subject: "orders-value".into(),
        version: 1,
    };
    SingleSchemaRegistry(
        RegisteredSchema::new(build_schema_source(schema), [subject_version]).into(),
    )
}

fn build_record(payload: &Value) -> Record {
    Record::from_value(add_confluent_prefix(1, payload.to_string().as_bytes()))
}

/// Validates `payloads` with interruptions, asserts that the result is the same as without, and
/// returns the interruptions and the indexes of the invalid records. A record that has a shortage
/// is resumed without a cap.
fn validate_with_interruptions(
    schema: Value,
    settings: &str,
    payloads: &[Value],
) -> (Vec<ValidationInterruption>, Vec<u32>) {
    let registry = build_registry(&schema);
    let records: Vec<_> = payloads.iter().map(build_record).collect();
    let (batch, mut scratch) = (
        Batch::new(CompressionCodec::Lz4, &records).encode(),
        vec![0; 1 << 20],
    );
    let mut validator = build_validator(settings);
    let (mut progress, mut interruptions) = (BatchProgress::default(), Vec::new());
    let result = loop {
        let pacer = &mut PausingPacer(match interruptions.last() {
            Some(ValidationInterruption::Shortage(_)) => WorkAllowance::UNLIMITED,
            _ => SMALL_ALLOWANCE,
        });
        match validator.resume_batch(Some(&batch), &mut scratch, &registry, &mut progress, pacer) {
            Ok(result) => break result,
            Err(interruption) => interruptions.push(interruption),
        }
        assert!(
            interruptions.len() <= 2 * records.len(),
            "validation makes no progress"
        );
    };
    let expected = validator
        .validate_batch(Some(&batch), &mut scratch, &registry)
        .unwrap();
    assert_eq!(format!("{result:?}"), format!("{expected:?}"));
    let invalid_indexes = result.invalid_records.iter().map(|&(index, _)| index);
    (interruptions, invalid_indexes.collect())
}

#[test]
fn paused_batch_reports_each_violation_once() {
    let payloads: Vec<_> = (0..3000).map(|index| json!(index % 2)).collect();
    let (interruptions, invalid_indexes) =
        validate_with_interruptions(json!({"const": 0}), "", &payloads);
    assert!(interruptions.len() > 50);
    assert_eq!(invalid_indexes, (1..3000).step_by(2).collect::<Vec<_>>());
}

#[test]
fn record_beyond_the_allowed_steps_is_interrupted_and_not_rejected() {
    let branches: Vec<_> = (1..100)
        .map(|index| json!({"not": {"const": index}}))
        .collect();
    let rule = "value.rules = [{ name = 'unique', expr = 'message.all(a, message.exists_one(b, a == b))' }]";
    let numbers: Vec<_> = (0..50).collect();
    let cases = [
        (
            json!({"items": {"allOf": branches}}),
            "",
            json!(vec![0; 500]),
            json!([vec![0; 500], vec![1]].concat()),
        ),
        (
            json!({"not": {"pattern": r"^(a*)(a*)\1\2b"}}),
            "",
            json!("a".repeat(60)),
            json!("aab"),
        ),
        (
            json!({}),
            rule,
            json!(numbers),
            json!([&numbers[..], &[49]].concat()),
        ),
    ];
    for (schema, settings, valid, invalid) in cases {
        let payloads = [valid.clone(), invalid, valid];
        let (interruptions, invalid_indexes) =
            validate_with_interruptions(schema.clone(), settings, &payloads);
        assert_eq!(
            interruptions[0],
            ValidationInterruption::Shortage(AllowanceShortage::Steps),
            "{schema}"
        );
        assert_eq!(invalid_indexes, [1], "{schema}");
    }
}

#[test]
fn requested_working_memory_covers_the_allocations_of_a_payload() {
    let schema = json!({"uniqueItems": true});
    let compiled = Schema::compile(&build_schema_source(&schema)).unwrap();
    for payload in [json!(vec![0; 200_000]), json!(vec![vec![0; 100_000]; 2])] {
        let (interruptions, invalid_indexes) =
            validate_with_interruptions(schema.clone(), "", std::slice::from_ref(&payload));
        assert_eq!(invalid_indexes, [0]);
        let [ValidationInterruption::Shortage(AllowanceShortage::Memory { min_bytes })] =
            interruptions[..]
        else {
            panic!("unexpected interruptions: {interruptions:?}");
        };
        let text = payload.to_string();
        let allocations = allocation_counter::measure(|| {
            assert!(
                compiled
                    .validate(text.as_bytes(), &Default::default())
                    .is_err()
            );
        });
        assert!(
            allocations.bytes_max <= min_bytes as u64,
            "{allocations:?}, {min_bytes}"
        );
    }
}

#[test]
fn rules_allocate_no_more_than_the_allowed_memory() {
    let allowance = WorkAllowance {
        memory_bytes: 2 << 20,
        ..WorkAllowance::UNLIMITED
    };
    let cases = [
        ("message == message", json!(vec![0; 25_000])),
        ("message == message", json!(vec![json!({}); 15_000])),
        ("message == message", json!(vec![json!({"a": "b"}); 10_000])),
        ("message == message", json!(vec![[""]; 12_000])),
        (
            "size(message.map(a, message.map(b, [b]))) > 0",
            json!(vec![0; 3000]),
        ),
    ];
    for (expression, payload) in cases {
        let settings = format!("value.rules = [{{ name = 'large', expr = '{expression}' }}]");
        let (mut validator, registry) = (build_validator(&settings), build_registry(&json!({})));
        let batch = Batch::new(CompressionCodec::None, &[build_record(&payload)]).encode();
        let mut resume_batch = || {
            let (progress, pacer) = (&mut BatchProgress::default(), &mut PausingPacer(allowance));
            let outcome = validator.resume_batch(Some(&batch), &mut [], &registry, progress, pacer);
            assert!(
                matches!(
                    outcome,
                    Err(ValidationInterruption::Shortage(
                        AllowanceShortage::Memory { .. }
                    ))
                ),
                "{outcome:?}"
            );
        };
        // The first call compiles the schema, and fills this thread's reused buffers.
        resume_batch();
        let allocated_bytes = allocation_counter::measure(resume_batch).bytes_max;
        assert!(
            allocated_bytes <= allowance.memory_bytes as u64,
            "{allocated_bytes} bytes for {expression} on {}",
            payload[0]
        );
    }
}
