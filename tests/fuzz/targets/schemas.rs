//! Fuzzes the schema compilers. The input is a byte that selects the format, then two schemas and a
//! payload, separated by a byte that never occurs in UTF-8.

use schemagate::schema::{SchemaFormat, canonicalize_schema, parse_schema_outline};

use super::{payloads, samples, select_item};
use crate::support::schema::try_compile;

const SEPARATOR: u8 = 0xff;
/// The name under which the first schema can refer to the second.
const REFERENCE_NAME: &str = "other";

/// Protobuf that the samples lack: editions, options, and what only registries accept.
const PROTOBUF_SEEDS: [&str; 4] = [
    r#"edition = "2024"; import option "google/protobuf/cpp_features.proto";
    option features = { enum_type: CLOSED, [pb.java] { utf8_validation: VERIFY } };
    export message A {
        int32 a = 1 [features.field_presence = LEGACY_REQUIRED];
        oneof o { option features.message_encoding = DELIMITED; A b = 2; }
        map<string, E> m = 3 [features.utf8_validation = NONE, features.(pb.cpp).legacy_closed_enum = true];
        local enum E { option features.enum_type = OPEN; X = 0; reserved Y, -3 to -1; }
    }"#,
    r#"syntax = "proto2"; package my-db.1st; import public "./other"; import "other"; import weak "missing";
    message A {
        optional sint32 a = 1 [default = -0x10]; optional bytes b = 2 [default = raw\377];
        optional string c = 3 [default = "\ud83d\ude00\x41\101\n" 'b', json_name = "a"];
        optional float d = 4 [default = -inf]; extensions 10 to 20 [verification = UNVERIFIED];
    }
    extend p.B { repeated group H = 2 { optional .my-db.1st.A a = 1; } }"#,
    r#"syntax = "proto3"; import "confluent/meta.proto"; import "google/protobuf/descriptor.proto";
    message A { optional int32 a = 1 [(confluent.field_meta) = { tags: ["x"] params < key: "k" > }, (o).a = 1]; }
    extend google.protobuf.FieldOptions { A o = 5000; }
    service S { rpc R (stream A) returns (Undefined) { option deprecated = true; } }"#,
    r#"syntax = "proto3";
    message A {
        E id = 1; int32 ID = 2; map<string, ItemEntry> item = 3; repeated mEntry m = 4; reserved 1, "id";
        message mEntry { option map_entry = true; string key = 1; A value = 2; }
    }
    message ItemEntry {} enum E { A = 1; B = 1; }"#,
];

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    let (&selector, rest) = input.split_first()?;
    let format = *select_item(&SchemaFormat::ALL, selector);
    let mut parts = rest.splitn(3, |&byte| byte == SEPARATOR);
    let mut next_part = || parts.next().unwrap_or_default();
    let (text, second_text) = (
        str::from_utf8(next_part()).ok()?,
        str::from_utf8(next_part()).ok()?,
    );

    let outline_result = parse_schema_outline(format, text);
    let canonical_text = canonicalize_schema(format, text);
    let has_references = outline_result.is_ok_and(|outline| !outline.unresolved_names.is_empty());
    let references = &[(REFERENCE_NAME, second_text)][..usize::from(has_references)];
    let schema = try_compile(format, text, references).ok()?;

    // Ids are hashed from the canonical text, so schemas with the same canonical text must have the
    // same types.
    if let Some(canonical_text) = canonical_text
        .ok()
        .filter(|canonical_text| canonical_text != text)
    {
        assert_eq!(
            canonicalize_schema(format, &canonical_text).as_ref(),
            Ok(&canonical_text)
        );
        assert!(schema.has_same_types(&try_compile(format, &canonical_text, references).unwrap()));
    }
    if let Ok(second_schema) = try_compile(format, second_text, &[]) {
        assert_eq!(
            schema.has_same_types(&second_schema),
            second_schema.has_same_types(&schema)
        );
        assert_eq!(
            schema.check_can_read(&second_schema).is_some(),
            second_schema.check_can_read(&schema).is_some()
        );
    }
    payloads::fuzz_payload(&schema, selector, next_part())
}

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    let build_seed = |selector: u8, text: &str, second_text: &str, payload: &[u8]| {
        let parts = [text.as_bytes(), second_text.as_bytes(), payload];
        [vec![selector], parts.join(&SEPARATOR)].concat()
    };
    let mut seeds = vec![
        build_seed(
            0,
            r#"/**/ ["F"]"#,
            r#"{"type":"fixed","name":"F","size":0}"#,
            &[0],
        ),
        build_seed(
            1,
            r##"{"$ref":"other#/$defs/a"}"##,
            r#"{"$defs":{"a":{}}}"#,
            b"1",
        ),
        build_seed(
            1,
            r##"{"$id":"http://a/b","$ref":"other#/$defs/a+b/","definitions":{"a":{"$id":"c#d"}}}"##,
            r##"{"definitions":{"a b":{"maximum":100000000000000000001,"$ref":"http://json-schema.org/schema#"}}}"##,
            b"{}",
        ),
        build_seed(
            2,
            "import 'other'; message A { optional B b = 1; }",
            "message B {}",
            &[],
        ),
    ];
    for text in PROTOBUF_SEEDS {
        let reference = "package p; message B { optional group G = 1 {} extensions 2 to max; }";
        let schema =
            try_compile(SchemaFormat::Protobuf, text, &[(REFERENCE_NAME, reference)]).unwrap();
        for form in [text, &schema.to_base64_descriptor().unwrap()] {
            seeds.push(build_seed(2, form, reference, b"\x08\x01"));
        }
    }
    for (selector, format) in (0..).zip(SchemaFormat::ALL) {
        for sample in samples::build_all_samples(format).iter().take(40) {
            let second_text = match format {
                SchemaFormat::Avro => &sample.text,
                SchemaFormat::Json => "{}",
                SchemaFormat::Protobuf => "",
            };
            seeds.push(build_seed(
                selector,
                &sample.text,
                second_text,
                &sample.payload,
            ));
            let descriptor = sample.compile().to_base64_descriptor();
            seeds.extend(descriptor.map(|text| build_seed(selector, &text, "", &sample.payload)));
        }
    }
    seeds
}
