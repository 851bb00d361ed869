//! Tests of which payloads are valid, and of the error messages for invalid ones.

use schemagate::schema::{Schema, ValidationOptions};
use serde_json::json;

use super::{DRAFT_2020, assert_validation_results, compile_schema};
use crate::support::schema::{build_options_with_leniency, describe_validation};

fn compile_order_schema() -> Schema {
    compile_schema(json!({
        "title": "Order", "type": "object", "additionalProperties": false,
        "properties": {
            "id": {"type": "integer", "minimum": 1},
            "note": {"type": ["string", "null"], "maxLength": 3},
            "status": {"enum": ["NEW", "PAID"]},
            "day": {"type": "string", "format": "date"},
            "items": {"type": "array", "items": {"$ref": "#/definitions/item"}},
            "stock": {"additionalProperties": {"$ref": "#/definitions/item"}},
            "gift": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/item"}]},
            "pay": {"anyOf": [
                {"properties": {"by": {"const": "card"}}, "required": ["pan"]},
                {"properties": {"by": {"const": "bank"}}, "required": ["iban"]},
            ]},
        },
        "definitions": {"item": {
            "type": "object", "required": ["sku"],
            "properties": {"sku": {"type": "string", "pattern": "^[A-Z]+$"}},
        }},
    }))
}

#[test]
fn error_names_the_field_and_the_expected_value() {
    assert_validation_results(
        &compile_order_schema(),
        &[
            (
                " {\"\\u0069d\" : 1.0e0, \"note\":\"é\\ud83c\\udf89\\n\", \"items\":[ ], \"gift\":null}\r\n",
                "ok",
            ),
            ("[]", "Order: expected an object, found an array"),
            (r#"{"id":0}"#, "Order.id: must be at least 1"),
            (
                r#"{"id":1.5}"#,
                "Order.id: expected an integer, found a number",
            ),
            (
                r#"{"note":5}"#,
                "Order.note: expected null or a string, found a number",
            ),
            (
                r#"{"note":"four"}"#,
                "Order.note: longer than the maximum length of 3",
            ),
            (
                r#"{"status":"x"}"#,
                r#"Order.status: must be one of ["NEW","PAID"]"#,
            ),
            (r#"{"day":"2027-02-30"}"#, "Order.day: not a valid date"),
            (
                r#"{"items":[{"sku":"A"},{}]}"#,
                "Order.items[].sku: a required property is missing",
            ),
            (
                r#"{"stock":{"id":{"sku":"a"}}}"#,
                "Order.stock{}.sku: does not match the pattern ^[A-Z]+$",
            ),
            (
                r#"{"stock":{"0":{"sku":1}}}"#,
                "Order.stock{}.sku: expected a string, found a number",
            ),
            (
                r#"{"other":1}"#,
                "Order: has a property that the schema does not allow",
            ),
        ],
    );
}

#[test]
fn error_descends_into_the_only_plausible_branch() {
    assert_validation_results(
        &compile_order_schema(),
        &[
            (
                r#"{"gift":{"sku":1}}"#,
                "Order.gift.sku: expected a string, found a number",
            ),
            (
                r#"{"gift":1}"#,
                "Order.gift: a number matches no branch of oneOf",
            ),
            (
                r#"{"pay":{"by":"bank"}}"#,
                "Order.pay.iban: a required property is missing",
            ),
            (
                r#"{"pay":{}}"#,
                "Order.pay: an object matches no branch of anyOf",
            ),
        ],
    );
}

#[test]
fn text_that_parsers_read_differently_is_rejected() {
    assert_validation_results(
        &compile_order_schema(),
        &[
            (
                r#"{"id":1,"id":1}"#,
                "Order.id: the key appears twice in its object",
            ),
            (
                r#"{"items":[{"sku":"A","sk\u0075":"A"}]}"#,
                "Order.items[].sku: the key appears twice in its object",
            ),
            (
                r#"{"note":"\ud83c"}"#,
                "Order.note: a string has half of a surrogate pair",
            ),
            (
                r#"{"id":1e999}"#,
                "Order.id: a number does not fit in a double",
            ),
            ("{} {}", "Order: more text follows the value"),
            ("{}\0", "Order: more text follows the value"),
            (
                "",
                "Order: not JSON: the payload ends where a value should be",
            ),
            ("\u{feff}{}", "Order: not JSON: expected a value"),
            (r#"{"id":NaN}"#, "Order.id: not JSON: expected a value"),
            (
                r#"{"id":1,}"#,
                "Order: not JSON: expected a key in double quotes",
            ),
            (
                r#"{"items":[{"sku":"A"#,
                "Order.items[].sku: not JSON: the payload ends where a closing quote should be",
            ),
        ],
    );
}

#[test]
fn duplicate_keys_are_found_in_an_object_of_any_size() {
    let schema = compile_schema(json!({}));
    for count in [1, 2, 40, 255, 256, 257, 5000] {
        // These keys differ only in bytes that the fingerprint does not cover.
        let members: Vec<_> = (0..count)
            .map(|n| format!(r#""the same{n:05}the same":{{"a":1}}"#))
            .collect();
        let unique_body = format!("{{{}}}", members.join(","));
        let duplicate_body = format!("{{{},{}}}", members.join(","), members[count / 2]);
        assert_validation_results(
            &schema,
            &[
                (&unique_body, "ok"),
                (&duplicate_body, "${}: the key appears twice in its object"),
            ],
        );
    }
}

#[test]
fn allowed_duplicate_key_is_validated_by_its_last_occurrence() {
    let options = build_options_with_leniency(|leniency| leniency.duplicate_keys = true);
    let counted_schema = compile_schema(json!({"required": ["a", "b"], "maxProperties": 2}));
    for (schema, body, expected) in [
        (
            &compile_order_schema(),
            r#"{"id":[{"a":1,"a":[]}],"note":null,"\u0069d":0,"id":1}"#,
            "ok",
        ),
        (
            &compile_order_schema(),
            r#"{"id":1,"id":0}"#,
            "Order.id: must be at least 1",
        ),
        (
            &compile_order_schema(),
            r#"{"items":[{"sku":1,"sku":"A"},{}]}"#,
            "Order.items[].sku: a required property is missing",
        ),
        (&counted_schema, r#"{"a":1,"b":1,"a":1}"#, "ok"),
        (
            &counted_schema,
            r#"{"a":1,"a":1}"#,
            "$.b: a required property is missing",
        ),
        (
            &compile_schema(json!({"uniqueItems": true})),
            r#"[{"a":1,"a":2},{"a":2}]"#,
            "$: two items are equal",
        ),
    ] {
        assert_eq!(
            describe_validation(schema, body, &options),
            expected,
            "{body}"
        );
    }
}

#[test]
fn payload_beyond_a_limit_of_jackson_is_rejected() {
    let build_key = |character: &str, count| format!(r#"{{"{}":1}}"#, character.repeat(count));
    let build_string = |count| format!(r#""é{}""#, "a".repeat(count));
    let (long_number, long_key) = (
        "limit: $: a number has more than 1000 digits",
        "limit: $: a key has more than 50000 bytes",
    );
    let large_exponent = "$: a number's exponent does not fit in 32 bits";
    assert_validation_results(
        &compile_schema(json!({})),
        &[
            (&format!("-{}", "9".repeat(1000)), "ok"),
            (&"9".repeat(1001), long_number),
            (&format!("0.{}", "1".repeat(999)), "ok"),
            (&format!("0.{}", "1".repeat(1000)), long_number),
            (&format!("1.{}e-10", "1".repeat(998)), long_number),
            (&build_key("a", 50_000), "ok"),
            (&build_key("\\u0061", 50_000), "ok"),
            (&build_key("a", 50_001), long_key),
            (&build_key("é", 25_001), long_key),
            (&build_string(19_999_999), "ok"),
            (
                &build_string(20_000_000),
                "limit: $: a string has more than 20000000 characters",
            ),
            ("1e-2147483647", "ok"),
            ("0.1e-2147483647", large_exponent),
            ("1e-9999999999", large_exponent),
            ("0e99999999999999999999999", large_exponent),
        ],
    );
}

#[test]
fn trailing_bytes_need_a_delimiter_after_a_number_or_literal() {
    let (schema, options) = (
        compile_schema(json!(true)),
        build_options_with_leniency(|leniency| leniency.trailing_bytes = true),
    );
    for (body, is_valid) in [
        ("083", false),
        ("1x", false),
        ("nullx", false),
        ("0 83", true),
        ("\"a\"x", true),
        ("[1]x", true),
    ] {
        assert_eq!(
            schema.validate(body.as_bytes(), &options).is_ok(),
            is_valid,
            "{body}"
        );
    }
}

#[test]
fn each_leniency_option_allows_only_its_own_violation() {
    let option_sets = [
        build_options_with_leniency(|leniency| leniency.trailing_bytes = true),
        build_options_with_leniency(|leniency| leniency.invalid_utf8 = true),
        build_options_with_leniency(|leniency| leniency.formats = true),
        ValidationOptions::default(),
        build_options_with_leniency(|leniency| leniency.duplicate_keys = true),
    ];
    let cases: [(&[u8], _); 7] = [
        (b"{}\xff", Some(0)),
        (b"{\"note\":\"\xff\"}", Some(1)),
        (br#"{"note":"\udc00"}"#, Some(1)),
        (br#"{"day":"soon"}"#, Some(2)),
        (br#"{"id":0,"id":1}"#, Some(4)),
        (br#"{"day":5}"#, None),
        (b"{\"id\":\xff}", None),
    ];
    let schema = compile_order_schema();
    for (body, allowed_by) in cases {
        for (index, options) in option_sets.iter().enumerate() {
            assert_eq!(
                schema.validate(body, options).is_ok(),
                allowed_by == Some(index),
                "{body:?} {index}"
            );
        }
    }
    assert_eq!(
        describe_validation(&schema, cases[1].0, &option_sets[3]),
        "Order.note: the text is not valid UTF-8"
    );
}

#[test]
fn no_error_quotes_a_key_or_a_value() {
    let keywords = json!([
        {"additionalProperties": false}, {"unevaluatedProperties": false},
        {"propertyNames": {"maxLength": 1}}, {"patternProperties": {"^s": false}},
        {"additionalProperties": {"uniqueItems": true}}, {"additionalProperties": {"unevaluatedItems": false}},
        {"additionalProperties": {"items": {"pattern": "^x"}}}, {"additionalProperties": {"contains": false}},
        {"additionalProperties": {"items": {"enum": [1]}}}, {"const": 1}, {"not": {}}, {"maxProperties": 0},
        {"oneOf": [{}, {}]}, {"anyOf": [false, {"additionalProperties": {"type": "null"}}]},
    ]);
    for mut schema in keywords.as_array().unwrap().clone() {
        schema["$schema"] = DRAFT_2020.into();
        let schema = compile_schema(schema);
        for body in [
            r#"{"secret":["secret","secret"]}"#,
            r#"{"secret":secret}"#,
            r#"{"secret":1,"secret":1}"#,
        ] {
            let message = describe_validation(&schema, body, &ValidationOptions::default());
            assert!(message != "ok" && !message.contains("secret"), "{message}");
        }
    }
}

#[test]
fn unique_items_compares_values_not_text() {
    let duplicate_error = "$: two items are equal";
    assert_validation_results(
        &compile_schema(json!({"uniqueItems": true})),
        &[
            (
                r#"[1,"1",true,[1],{"a":1},{"a":2},null,0,false,[],{},9007199254740993,9007199254740992]"#,
                "ok",
            ),
            ("[1,1.0]", duplicate_error),
            ("[0,-0.0]", duplicate_error),
            ("[1e19,10000000000000000000]", duplicate_error),
            (r#"["a","\u0061"]"#, duplicate_error),
            (r#"[{"a":1,"b":[2]},{"b":[2e0],"a":1}]"#, duplicate_error),
        ],
    );
}

#[test]
fn valid_record_does_not_allocate_after_warm_up() {
    let body = br#"{"id":7,"note":"\n","status":"NEW","day":"2027-01-02","items":[{"sku":"AB"}],"gift":null}"#;
    let (schema, options) = (compile_order_schema(), ValidationOptions::default());
    schema.validate(body, &options).unwrap();
    let allocations = allocation_counter::measure(|| schema.validate(body, &options).unwrap());
    assert_eq!(allocations.count_total, 0);
}
