//! Tests of CEL rules, through the public interface.

mod expressions;
mod limits;
mod rule_sets;
mod types;

use apache_avro::types::Value;
use prost::Message;
use schemagate::schema::rules::{Rule, evaluate_rules};
use schemagate::schema::{
    RootType, Schema, SchemaFormat, SchemaSource, ValidationError, ValidationOptions,
};

use crate::support::schema::load_message_descriptor;

/// A schema, and a payload that is valid against it.
struct RecordFixture {
    schema: Schema,
    body: Vec<u8>,
}

impl RecordFixture {
    fn new(
        format: SchemaFormat,
        text: &str,
        build_body: impl FnOnce(&Schema) -> Vec<u8>,
    ) -> RecordFixture {
        let source = SchemaSource {
            format,
            text: text.into(),
            references: Vec::new(),
        };
        let schema = Schema::compile(&source).unwrap();
        let body = build_body(&schema);
        schema
            .validate(&body, &build_high_depth_limit_options())
            .unwrap();
        RecordFixture { schema, body }
    }

    fn from_json(body: &str) -> RecordFixture {
        RecordFixture::new(SchemaFormat::Json, "{}", |_| body.into())
    }

    fn from_avro(text: &str, value: impl Into<Value>) -> RecordFixture {
        let avro_schema = apache_avro::Schema::parse_str(text).unwrap();
        let value = value.into().resolve(&avro_schema).unwrap();
        let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&avro_schema)
            .build()
            .unwrap();
        RecordFixture::new(SchemaFormat::Avro, text, |_| {
            writer.write_value_to_vec(value).unwrap()
        })
    }

    /// `value` is in Protobuf's text format.
    fn from_protobuf(text: &str, value: &str) -> RecordFixture {
        RecordFixture::new(SchemaFormat::Protobuf, text, |schema| {
            let descriptor = load_message_descriptor(schema, RootType::default()).unwrap();
            let message = prost_reflect::DynamicMessage::parse_text_format(descriptor, value);
            message.unwrap().encode_to_vec()
        })
    }

    fn apply_rules(&self, rules: &[Rule]) -> Result<(), Box<ValidationError>> {
        evaluate_rules(
            &self.schema,
            RootType::default(),
            &self.body,
            &build_high_depth_limit_options(),
            rules.iter(),
        )
    }

    #[track_caller]
    fn get_rule_error(&self, expr: &str) -> Box<ValidationError> {
        self.apply_rules(&[Rule::compile("r", expr).unwrap()])
            .expect_err(expr)
    }

    /// Asserts that each line is true, both with a projection and with the whole record decoded,
    /// and that its negation is false.
    #[track_caller]
    fn assert_expressions_true(&self, lines: &str) {
        let whole_record_rule = Rule::compile("whole", "type(message) != type").unwrap();
        for expr in lines.trim().lines() {
            let rules = [
                Rule::compile("r", expr).expect(expr),
                whole_record_rule.clone(),
            ];
            self.apply_rules(&rules[..1]).expect(expr);
            self.apply_rules(&rules).expect(expr);
            assert_eq!(
                self.get_rule_error(&format!("!({expr})")).message,
                "rule \"r\" is false"
            );
        }
    }
}

fn build_high_depth_limit_options() -> ValidationOptions {
    ValidationOptions {
        max_depth: 10_000,
        ..ValidationOptions::default()
    }
}
