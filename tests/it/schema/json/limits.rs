//! Tests that no schema or payload takes unbounded time, memory or stack.

use schemagate::schema::{MAX_DEPTH, ValidationOptions};
use serde_json::{Map, Value, json};

use super::{
    DRAFT_2020, assert_validation_results, compile_schema, get_compile_error, try_compile,
};
use crate::support::schema::{
    build_options_with_max_depth, describe_validation, run_on_2_mib_stack,
};

const TOO_MANY_STEPS: &str =
    "limit: $: the schema takes too many steps to validate a payload of this size";

fn build_nested_arrays(levels: usize, content: &str) -> String {
    format!("{}{content}{}", "[".repeat(levels), "]".repeat(levels))
}

fn build_array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(","))
}

/// Builds `length` definitions that each reference the next through `link`, followed by `last`.
fn build_ref_chain(length: usize, link: impl Fn(Value) -> Value, last: Value) -> Value {
    let build_ref = |index: usize| json!({"$ref": format!("#/$defs/d{index}")});
    let mut definitions: Map<_, _> = (0..length)
        .map(|index| (format!("d{index}"), link(build_ref(index + 1))))
        .collect();
    definitions.insert(format!("d{length}"), last);
    json!({"$schema": DRAFT_2020, "$defs": definitions, "$ref": "#/$defs/d0"})
}

#[test]
fn payload_depth_is_limited_by_depth_option_and_by_jackson() {
    run_on_2_mib_stack(|| {
        let recursive = compile_schema(
            json!({"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]}),
        );
        for (schema, depth) in [
            (&recursive, 1),
            (&recursive, 256),
            (&compile_schema(json!({})), 1000),
        ] {
            assert_eq!(
                describe_validation(
                    schema,
                    build_nested_arrays(depth, ""),
                    &build_options_with_max_depth(depth)
                ),
                "ok"
            );
            let error = schema
                .validate(
                    build_nested_arrays(depth + 1, "").as_bytes(),
                    &build_options_with_max_depth(if depth == 1000 { MAX_DEPTH } else { depth }),
                )
                .unwrap_err();
            assert_eq!(
                error.message,
                format!("nested more than {depth} levels deep")
            );
            assert!(error.exceeds_limit && error.path.len() <= 200);
        }
    });
}

#[test]
fn deep_recursion_never_overflows_the_stack() {
    run_on_2_mib_stack(|| {
        let recursive_schema = json!({"type": "array", "items": {"$ref": "#"}});
        let schemas = [
            recursive_schema.clone(),
            json!({"uniqueItems": true}),
            build_ref_chain(
                30,
                |next| json!({"oneOf": [next, false]}),
                recursive_schema.clone(),
            ),
            build_ref_chain(
                30,
                |next| json!({"allOf": [next], "minItems": 0}),
                recursive_schema.clone(),
            ),
            build_ref_chain(
                4,
                |next| json!({"anyOf": [next], "unevaluatedItems": false}),
                recursive_schema,
            ),
        ];
        for schema in schemas.map(compile_schema) {
            let build_deep_payload =
                |levels: usize| format!("[{0},{0}]", build_nested_arrays(levels - 1, "1"));
            let error = schema
                .validate(
                    build_deep_payload(1000).as_bytes(),
                    &build_options_with_max_depth(MAX_DEPTH),
                )
                .unwrap_err();
            assert!(
                error.exceeds_limit
                    || ["two items are equal", "expected an array, found a number"]
                        .contains(&&*error.message),
                "{error}"
            );
            // Locating the error takes larger stack frames than validation does.
            for levels in [5, 20, 80, 300, 600] {
                assert!(
                    schema
                        .validate(
                            build_deep_payload(levels).as_bytes(),
                            &build_options_with_max_depth(MAX_DEPTH)
                        )
                        .is_err()
                );
            }
        }
    });
}

#[test]
fn schema_depth_is_limited_to_512_levels() {
    run_on_2_mib_stack(|| {
        let nest_text = |levels: usize| {
            format!(
                "{}true{}",
                r#"{"items":"#.repeat(levels),
                "}".repeat(levels)
            )
        };
        let nest_items =
            |levels: usize, last: Value| (1..levels).fold(last, |inner, _| json!({"items": inner}));
        assert_validation_results(
            &try_compile(&nest_text(512), &[]).unwrap(),
            &[(&build_nested_arrays(255, "null"), "ok")],
        );
        assert!(
            try_compile(&nest_text(513), &[])
                .unwrap_err()
                .to_string()
                .ends_with("nested more than 512 levels deep")
        );
        assert_validation_results(
            &compile_schema(build_ref_chain(40, |next| nest_items(120, next), json!({}))),
            &[(&build_nested_arrays(256, ""), "ok")],
        );
        assert_validation_results(
            &compile_schema(build_ref_chain(5000, |next| nest_items(2, next), json!({}))),
            &[("[[]]", "ok")],
        );
    });
}

#[test]
fn ref_cycle_on_the_root_value_is_rejected() {
    let cyclic_schemas = [
        json!({"$ref": "#"}),
        json!({"not": {"$ref": "#"}}),
        json!({"$schema": DRAFT_2020, "$dynamicAnchor": "a", "if": {"$dynamicRef": "#a"}}),
        build_ref_chain(10_000, |next| next, json!({})),
    ];
    for schema in cyclic_schemas {
        assert!(
            get_compile_error(schema)
                .starts_with("a $ref leads back to itself, or through more than 64")
        );
    }
}

#[test]
fn ref_cycle_in_a_property_affects_only_payloads_with_that_property() {
    run_on_2_mib_stack(|| {
        let cycle = json!({"$ref": "#/properties/a"});
        for subschema in [
            json!({"allOf": [cycle]}),
            json!({"not": cycle}),
            json!({"anyOf": [cycle, true]}),
            cycle,
        ] {
            assert_validation_results(
                &compile_schema(json!({"properties": {"a": subschema}})),
                &[
                    (r#"{"b":1}"#, "ok"),
                    (
                        r#"{"a":1}"#,
                        "limit: $: nested too deeply to validate against this schema",
                    ),
                ],
            );
        }
    });
}

#[test]
fn branches_that_both_recurse_accept_a_deep_payload() {
    let branch = json!({"items": {"$ref": "#"}});
    assert_validation_results(
        &compile_schema(json!({"allOf": [branch, branch]})),
        &[(&build_nested_arrays(100, "1"), "ok")],
    );
}

#[test]
fn exponentially_many_dynamic_scopes_are_rejected() {
    let mut definitions = json!({"r30": {"$id": "urn:r30"}});
    for index in 0..30 {
        let next = json!({"$ref": format!("urn:r{}", index + 1)});
        let anchored = json!({"$id": format!("urn:a{index}"), "$dynamicAnchor": format!("a{index}"), "items": next});
        definitions[format!("r{index}")] = json!({
            "$id": format!("urn:r{index}"), "prefixItems": [anchored, next], "const": "x".repeat(50_000),
        });
    }
    let error =
        get_compile_error(json!({"$schema": DRAFT_2020, "$defs": definitions, "$ref": "urn:r0"}));
    assert!(
        error.starts_with("the subschemas and patterns compile to more than"),
        "{error}"
    );
}

#[test]
fn exponential_subschema_count_is_rejected() {
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let schema = build_ref_chain(25, |next| json!({keyword: [next, next]}), json!({}));
        assert_eq!(
            get_compile_error(schema),
            "more than 50000 subschemas apply to one value"
        );
    }
}

#[test]
fn evaluation_exponential_in_payload_depth_terminates() {
    let branch = json!({"type": "array", "items": {"$ref": "#"}});
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let schema = compile_schema(json!({keyword: [branch, branch]}));
        assert!(
            schema
                .validate(
                    build_nested_arrays(100, "1").as_bytes(),
                    &ValidationOptions::default()
                )
                .is_err()
        );
    }
}

#[test]
fn step_limit_stops_expensive_evaluation() {
    let branches: Vec<_> = (1..5000).map(|n| json!({"not": {"maximum": -n}})).collect();
    let schema = compile_schema(json!({"items": {"allOf": branches}}));
    assert_validation_results(
        &schema,
        &[
            ("[1,2]", "ok"),
            (
                &build_array((0..1000).map(|n| n.to_string())),
                TOO_MANY_STEPS,
            ),
        ],
    );
}

#[test]
fn unique_items_handles_many_similar_items() {
    let schema = compile_schema(json!({"uniqueItems": true}));
    let build_bracket_item = |n: u32| {
        build_array((0..15).map(|bit| build_nested_arrays(1 + (n >> bit & 1) as usize, "")))
    };
    let build_large_number = |n: u64| (u64::MAX - n).to_string();
    assert_validation_results(
        &schema,
        &[
            (&build_array((0..20_000).map(build_bracket_item)), "ok"),
            (&build_array((0..100_000).map(build_large_number)), "ok"),
            (
                &build_array((0..100_000).map(|_| "7".into())),
                "$: two items are equal",
            ),
        ],
    );
}

#[test]
fn pattern_without_lookaround_is_linear_and_pattern_count_is_limited() {
    let body = format!(r#""{}!""#, "a".repeat(100_000));
    assert_validation_results(
        &compile_schema(json!({"pattern": "^(a+)+$"})),
        &[(&body, "$: does not match the pattern ^(a+)+$")],
    );
    assert_validation_results(
        &compile_schema(json!({"pattern": "((a|bc){1000}d){1000}"})),
        &[(
            r#""ad""#,
            "$: does not match the pattern ((a|bc){1000}d){1000}",
        )],
    );
    let pattern_schemas: Vec<_> = (0..5000)
        .map(|n| json!({"pattern": format!("a{n}")}))
        .collect();
    assert_eq!(
        get_compile_error(json!({"allOf": pattern_schemas})),
        "more than 4096 different patterns"
    );
}

#[test]
fn many_errors_use_bounded_memory() {
    let schema = compile_schema(
        json!({"anyOf": [{"type": "null"}, {"additionalProperties": {"items": {"type": "null"}}}]}),
    );
    for key_bytes in [1, 50_000] {
        let body = format!(
            r#"{{"{}":{}}}"#,
            "k".repeat(key_bytes),
            build_array((0..100_000).map(|_| "1".into()))
        );
        let allocations = allocation_counter::measure(|| {
            assert!(
                !schema
                    .validate(body.as_bytes(), &ValidationOptions::default())
                    .unwrap_err()
                    .exceeds_limit
            );
        });
        assert!(allocations.bytes_max < 8 << 20, "{allocations:?}");
    }
}

#[test]
fn payload_with_too_many_values_is_rejected_and_its_buffer_freed() {
    let (schema, body) = (
        compile_schema(json!({})),
        format!("[{}0]", "0,".repeat(1 << 22)),
    );
    let allocations = allocation_counter::measure(|| {
        assert_validation_results(
            &schema,
            &[(&body, "limit: $[]: more than 4194304 keys and values")],
        );
    });
    assert!(allocations.bytes_current <= 0, "{allocations:?}");
}

#[test]
fn self_reference_with_growing_uri_is_compiled_once() {
    let text = r#"{"type": "array", "items": {"$ref": "sub/a.json"}}"#;
    assert_validation_results(
        &try_compile(text, &[("sub/a.json", text)]).unwrap(),
        &[
            ("[[[[]]]]", "ok"),
            ("[[[1]]]", "$[][][]: expected an array, found a number"),
        ],
    );
}

#[test]
fn long_id_with_many_nested_ids_is_rejected() {
    let schema =
        json!({"$id": "a".repeat(100_000) + "/", "allOf": vec![json!({"$id": "b"}); 1000]});
    assert!(get_compile_error(schema).starts_with("the full names of the schema's parts add up"));
}

#[test]
fn format_validators_handle_long_nested_text() {
    run_on_2_mib_stack(|| {
        for format in [
            "regex",
            "uri-template",
            "email",
            "uri",
            "json-pointer",
            "hostname",
        ] {
            let schema = compile_schema(json!({"format": format}));
            for (open, close) in [("(", ")"), ("[", "]"), ("{", "}"), ("(?=", ")")] {
                let body = json!(format!(
                    "{}{}}}\\",
                    open.repeat(50_000),
                    close.repeat(50_000)
                ));
                assert_validation_results(
                    &schema,
                    &[(&body.to_string(), &format!("$: not a valid {format}"))],
                );
            }
        }
    });
}
