//! Tests the size estimate of a compiled schema, and the limits on the memory of compiling one.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemagate::schema::SchemaFormat;
use serde_json::{Value, json};

use crate::support::schema::try_compile;

fn join_items(count: usize, build_item: impl Fn(usize) -> String) -> String {
    (0..count).map(build_item).collect()
}

fn build_json_schema(count: usize, build_property: impl Fn(usize) -> Value) -> String {
    let properties = (0..count).map(|index| (format!("field{index}"), build_property(index)));
    json!({"properties": Value::Object(properties.collect())}).to_string()
}

fn build_avro_schema(count: usize, build_type: impl Fn(usize) -> Value) -> String {
    let fields = (0..count).map(|n| json!({"name": format!("field{n}"), "type": build_type(n)}));
    json!({"type": "record", "name": "a.Root", "fields": fields.collect::<Value>()}).to_string()
}

fn build_proto_schema(count: usize, field_type: &str) -> String {
    let fields = join_items(count, |n| format!("{field_type} field{n} = {};", n + 1));
    format!(r#"syntax = "proto3"; message Root {{ {fields} }}"#)
}

fn build_sample_schemas(count: usize) -> Vec<(SchemaFormat, String)> {
    let symbols: Vec<_> = (0..20).map(|index| format!("SYMBOL{index}")).collect();
    let avro = [
        build_avro_schema(count, |_| json!(["null", "string"])),
        build_avro_schema(count, |_| json!({"type": "map", "values": "long"})),
        build_avro_schema(
            count,
            |n| json!({"type": "enum", "name": format!("E{n}"), "symbols": symbols}),
        ),
    ];
    let json = [
        build_json_schema(count, |_| json!({})),
        build_json_schema(
            count,
            |_| json!({"type": "integer", "minimum": 1, "multipleOf": 3}),
        ),
        build_json_schema(count, |_| json!({"enum": symbols})),
        build_json_schema(
            count,
            |_| json!({"properties": {"a": {}}, "required": ["a"]}),
        ),
        build_json_schema(
            count,
            |_| json!({"oneOf": [{"$ref": "#"}, {"const": [1, 2]}]}),
        ),
        build_json_schema(
            count,
            |n| json!({"pattern": format!(r"^[\p{{L}} '-]{{1,50}}{n}$")}),
        ),
    ];
    let protobuf = [
        build_proto_schema(count, "string"),
        build_proto_schema(count, "map<string, Root>"),
        join_items(count, |n| {
            format!("message M{n} {{ enum E {{ A = 0; }} optional E e = 1; }}")
        }),
        r#"import "google/protobuf/descriptor.proto"; message M {}"#.into(),
    ];
    (avro.map(|text| (SchemaFormat::Avro, text)).into_iter())
        .chain(json.map(|text| (SchemaFormat::Json, text)))
        .chain(protobuf.map(|text| (SchemaFormat::Protobuf, text)))
        .collect()
}

/// The estimate also counts the allocator's rounding, which the counter does not see.
#[test]
fn size_estimate_is_close_to_the_memory_that_dropping_the_schema_frees() {
    let mut mismatches = Vec::new();
    for (format, text) in [3, 100].into_iter().flat_map(build_sample_schemas) {
        let schema = Box::new(try_compile(format, &text, &[]).unwrap());
        let estimated_bytes = schema.estimate_size_bytes() as f64;
        let freed_bytes = -allocation_counter::measure(|| drop(schema)).bytes_current as f64;
        if !(0.95..2.0).contains(&(estimated_bytes / freed_bytes)) {
            mismatches.push(format!("{estimated_bytes} for {freed_bytes}: {text:.120}"));
        }
    }
    assert!(mismatches.is_empty(), "{mismatches:#?}");
}

#[track_caller]
fn assert_compile_fails(
    format: SchemaFormat,
    text: &str,
    references: &[(&str, &str)],
    expected: &str,
) {
    let error = try_compile(format, text, references).err().unwrap();
    assert!(error.to_string().contains(expected), "{error}");
}

#[test]
fn protobuf_declarations_are_limited_in_text_descriptors_and_imports() {
    let maps = build_proto_schema(15_000, "map<string, string>");
    assert!(try_compile(SchemaFormat::Protobuf, &maps, &[]).is_ok());
    let imports = r#"import "a"; import "b";"#;
    let descriptor = BASE64_STANDARD.encode(b"\x22\0".repeat(100_001));
    for text in [&maps.repeat(2), &descriptor, imports] {
        let references = [("a", maps.as_str()), ("b", &maps)];
        let expected = "more than 100000 messages, fields and other declarations";
        assert_compile_fails(SchemaFormat::Protobuf, text, &references, expected);
    }
}

#[test]
fn protobuf_tokens_are_limited_in_text_and_descriptors() {
    let option_list = format!("option a = [{}1];", "1,".repeat(500_000));
    let empty_imports = BASE64_STANDARD.encode(b"\x1a\0".repeat(1_000_001));
    for text in [option_list, empty_imports] {
        assert_compile_fails(
            SchemaFormat::Protobuf,
            &text,
            &[],
            "more than 1000000 tokens",
        );
    }
}

#[test]
fn json_values_are_limited_in_a_schema_text() {
    let text = format!(r#"{{"type": "string", "a": [{}0]}}"#, "0,".repeat(250_000));
    for format in [SchemaFormat::Avro, SchemaFormat::Json] {
        assert_compile_fails(format, &text, &[], "more than 250000 JSON values");
    }
}

#[test]
fn long_avro_namespace_with_many_types_is_rejected() {
    let build_type = |n| json!({"type": "fixed", "name": format!("F{n}"), "size": 1});
    let text = build_avro_schema(20_000, build_type);
    let text = text.replace("a.Root", &format!("{}.Root", "a".repeat(1000)));
    assert_compile_fails(
        SchemaFormat::Avro,
        &text,
        &[],
        "the full names of the schema's parts",
    );
}
