//! Differential tests: the tape parser against serde_json, and the evaluator against the
//! `jsonschema` crate.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use schemagate::schema::ValidationOptions;
use serde_json::{Value, json};

use super::{DRAFT_2020, compile_schema};
use crate::support::schema::{build_options_with_leniency, mutate_bytes};

const KEYS: [&str; 5] = ["a", "b", "é\n", "a rather long key", ""];
const SCALARS: [&str; 22] = [
    "null",
    "true",
    "false",
    "0",
    "-0",
    "1",
    "1.0",
    "-3",
    "2.5",
    "25e-1",
    "1E+2",
    "6",
    "9007199254740993",
    "18446744073709551615",
    "-9223372036854775808",
    r#""""#,
    r#""a""#,
    r#""\u0061""#,
    r#""é\n""#,
    r#""\ud83c\udf89🎉""#,
    r#""2027-01-02""#,
    r#""a rather long \"text\" \\ \/""#,
];

fn choose_random<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

fn generate_payload(rng: &mut StdRng, depth: u32) -> String {
    let separator = choose_random(rng, &[",", " ,\n"]);
    match rng.random_range(0..if depth < 3 { 4 } else { 2 }) {
        0 | 1 => choose_random(rng, &SCALARS).into(),
        2 => {
            let items: Vec<_> = (0..rng.random_range(0..4))
                .map(|_| generate_payload(rng, depth + 1))
                .collect();
            format!("[{}]", items.join(separator))
        }
        _ => {
            let keys: Vec<_> = KEYS.iter().filter(|_| rng.random()).collect();
            let members: Vec<_> = keys
                .iter()
                .rev()
                .map(|key| format!("{}: {}", json!(key), generate_payload(rng, depth + 1)))
                .collect();
            format!("{{{}}}", members.join(separator))
        }
    }
}

fn generate_schema(rng: &mut StdRng, depth: u32) -> Value {
    let mut schema = json!({});
    for _ in 0..rng.random_range(1..4) {
        let generate_constant =
            |rng: &mut StdRng| serde_json::from_str::<Value>(&generate_payload(rng, 2)).unwrap();
        let generate_subschema = |rng: &mut StdRng| generate_schema(rng, depth + 1);
        let (keyword, value) = match rng.random_range(0..if depth < 2 { 14 } else { 8 }) {
            0 => (
                "type",
                json!(choose_random(
                    rng,
                    &[
                        "object", "array", "string", "integer", "number", "null", "boolean"
                    ]
                )),
            ),
            1 => (
                choose_random(
                    rng,
                    &["minimum", "maximum", "exclusiveMinimum", "multipleOf"],
                ),
                serde_json::from_str(choose_random(rng, &["1", "2.5", "3", "9007199254740992"]))
                    .unwrap(),
            ),
            2 => (
                choose_random(
                    rng,
                    &[
                        "minLength",
                        "maxLength",
                        "minItems",
                        "maxItems",
                        "minProperties",
                        "maxProperties",
                    ],
                ),
                json!(rng.random_range(0..4)),
            ),
            3 => ("enum", json!([generate_constant(rng), "x"])),
            4 => ("const", generate_constant(rng)),
            5 => ("required", json!([choose_random(rng, &KEYS)])),
            6 => ("uniqueItems", json!(true)),
            7 => ("pattern", json!(choose_random(rng, &["^a", "\\d$"]))),
            8 | 9 => (
                choose_random(rng, &["properties", "dependentSchemas"]),
                json!({choose_random(rng, &KEYS): generate_subschema(rng), "b": generate_subschema(rng)}),
            ),
            10 => (
                choose_random(rng, &["allOf", "anyOf", "oneOf", "prefixItems"]),
                json!([generate_subschema(rng), generate_subschema(rng)]),
            ),
            11 => ("patternProperties", json!({"^a": generate_subschema(rng)})),
            _ => {
                let keywords = [
                    "items",
                    "contains",
                    "not",
                    "if",
                    "then",
                    "else",
                    "propertyNames",
                    "additionalProperties",
                    "unevaluatedProperties",
                    "unevaluatedItems",
                ];
                (choose_random(rng, &keywords), generate_subschema(rng))
            }
        };
        schema[keyword] = value;
    }
    schema
}

#[test]
fn syntax_matches_serde_json_except_for_duplicate_keys() {
    let permissive_schema = compile_schema(json!({}));
    let rng = &mut StdRng::seed_from_u64(1);
    let mut accepted_count = 0;
    for _ in 0..40_000 {
        let mut body = generate_payload(rng, 0).into_bytes();
        mutate_bytes(rng, &mut body, b"\"\\,:[]{}0-.eu \n\x1f/");
        let text = String::from_utf8_lossy(&body);
        match (
            permissive_schema.validate(&body, &ValidationOptions::default()),
            serde_json::from_slice::<Value>(&body),
        ) {
            (Ok(()), Ok(_)) => accepted_count += 1,
            (Err(_), Err(_)) => {}
            (Err(error), Ok(_)) => {
                assert!(error.message.contains("appears twice"), "{error}: {text}")
            }
            (Ok(()), Err(error)) => panic!("only we accept {text}: {error}"),
        }
    }
    assert!((5000..35_000).contains(&accepted_count), "{accepted_count}");
}

#[test]
fn result_matches_jsonschema_on_a_value() {
    let mut accepted_count = 0;
    for seed in 0..1500 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut schema_json = generate_schema(rng, 0);
        schema_json["$schema"] = DRAFT_2020.into();
        let (reference_validator, schema) = (
            jsonschema::validator_for(&schema_json).unwrap(),
            compile_schema(schema_json.clone()),
        );
        for _ in 0..50 {
            let body = generate_payload(rng, 0);
            let result = schema.validate(body.as_bytes(), &ValidationOptions::default());
            assert_eq!(
                result.is_ok(),
                reference_validator.is_valid(&serde_json::from_str(&body).unwrap()),
                "{schema_json} {body}"
            );
            accepted_count += usize::from(result.is_ok());
            assert!(
                !result.is_err_and(|error| error.exceeds_limit),
                "{schema_json} {body}"
            );
        }
    }
    assert!(
        (15_000..60_000).contains(&accepted_count),
        "{accepted_count}"
    );
}

#[test]
fn duplicate_keys_are_removed_as_serde_json_removes_them() {
    let options = build_options_with_leniency(|leniency| leniency.duplicate_keys = true);
    let rng = &mut StdRng::seed_from_u64(2);
    for _ in 0..500 {
        let items: Vec<_> = (0..3).map(|_| generate_payload(rng, 0)).collect();
        let body = format!("[{}]", items.join(","))
            .replace(r#""b":"#, r#""a":"#)
            .replace(r#""":"#, r#""\u0061":"#);
        let expected: Value = serde_json::from_str(&body).unwrap();
        let result = compile_schema(json!({"const": expected})).validate(body.as_bytes(), &options);
        assert!(result.is_ok(), "{body}");
    }
}
