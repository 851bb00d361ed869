//! Adversarial schemas and payloads use bounded time, memory and stack.

use schemagate::schema::{
    MAX_DEPTH, MAX_SCHEMA_BYTES, SchemaCompileError, ValidationOptions, canonicalize_json,
};

use super::{
    build_array_schema, build_map_schema, build_options_with_max_depth, build_record_chain_schema,
    build_record_schema, compile_schema, encode_varint, try_compile,
};
use crate::support::schema::run_on_2_mib_stack;

fn build_linked_list_schema() -> String {
    build_record_schema("Node", &[("next", r#"["null","Node"]"#)])
}

fn encode_linked_list(node_count: usize) -> Vec<u8> {
    [vec![2; node_count - 1], vec![0]].concat()
}

#[test]
fn recursion_passes_at_the_depth_limit_and_not_beyond() {
    run_on_2_mib_stack(|| {
        let schema = compile_schema(&build_linked_list_schema());
        for depth in [1, 2, 8, 9, 10, 64, 256, 257, MAX_DEPTH] {
            let (options, deepest_payload) = (
                build_options_with_max_depth(depth),
                encode_linked_list(depth),
            );
            let allocations = allocation_counter::measure(|| {
                assert!(schema.validate(&deepest_payload, &options).is_ok());
            });
            assert_eq!(allocations.count_total, 0);

            let error = schema
                .validate(&encode_linked_list(depth + 1), &options)
                .unwrap_err();
            assert!(error.exceeds_limit);
            assert_eq!(
                error.message,
                format!("nested more than {depth} levels deep")
            );
            assert!(error.path.starts_with("Node.next") && error.path.len() <= 200);
        }
        assert!(
            schema
                .validate(
                    &encode_linked_list(MAX_DEPTH + 1),
                    &build_options_with_max_depth(usize::MAX)
                )
                .is_err()
        );
    });
}

#[test]
fn records_arrays_and_maps_each_count_as_one_level() {
    let empty = build_record_schema("Empty", &[]);
    let cases: [(String, &[u8], usize); 7] = [
        (
            build_record_schema(
                "A",
                &[("b", &build_record_schema("B", &[("n", r#""int""#)]))],
            ),
            &[0],
            2,
        ),
        (
            build_record_schema(
                "A",
                &[("b", &build_array_schema(&build_map_schema(r#""int""#)))],
            ),
            &[2, 0, 0],
            3,
        ),
        (
            build_record_schema(
                "A",
                &[("b", &build_array_schema(&build_map_schema(r#""int""#)))],
            ),
            &[0],
            2,
        ),
        (
            build_record_schema("A", &[("b", &build_array_schema(r#""double""#))]),
            &[0],
            2,
        ),
        (build_record_schema("A", &[("b", &empty)]), &[], 2),
        (build_array_schema(&empty), &[2, 0], 2),
        (build_array_schema(&empty), &[0], 1),
    ];
    for (text, body, depth) in cases {
        let schema = compile_schema(&text);
        assert!(
            schema
                .validate(body, &build_options_with_max_depth(depth))
                .is_ok(),
            "{text}"
        );
        assert!(
            schema
                .validate(body, &build_options_with_max_depth(depth - 1))
                .unwrap_err()
                .exceeds_limit,
            "{text}"
        );
    }
}

#[test]
fn zero_width_values_share_one_budget() {
    let pair = build_record_schema("Pair", &[("a", &build_record_schema("Empty", &[]))]);
    let schema = compile_schema(&build_record_schema(
        "R",
        &[
            ("a", &build_array_schema(r#""null""#)),
            ("b", &build_array_schema(&pair)),
        ],
    ));
    let build_body = |null_count, pair_count| {
        [
            encode_varint(null_count),
            vec![0],
            encode_varint(pair_count),
            vec![0],
        ]
        .concat()
    };
    // The budget is 65,536 plus these eight bytes, and a pair is two records.
    assert!(
        schema
            .validate(&build_body(25_544, 20_000), &ValidationOptions::default())
            .is_ok()
    );
    assert!(
        schema
            .validate(&build_body(25_545, 20_000), &ValidationOptions::default())
            .unwrap_err()
            .exceeds_limit
    );
    assert!(
        schema
            .validate(
                &build_body(1, 1_000_000_000_000),
                &ValidationOptions::default()
            )
            .unwrap_err()
            .exceeds_limit
    );
}

#[test]
fn long_names_produce_bounded_path() {
    let schema = compile_schema(&build_record_schema(
        "Node",
        &[(&"é".repeat(500), r#"["null","Node"]"#)],
    ));
    let error = schema
        .validate(&encode_linked_list(300), &ValidationOptions::default())
        .unwrap_err();
    assert!(error.path.starts_with("Node.é") && error.path.contains("..."));
    assert!(error.path.len() <= 200);
}

#[test]
fn schema_that_doubles_at_each_level_stays_small() {
    let text = build_record_chain_schema(100, 2, r#""int""#);
    let allocations = allocation_counter::measure(|| {
        let schema = compile_schema(&text);
        assert!(schema.has_same_types(&schema));
        // Branch 90 is R10, which holds 1,024 ints.
        let body = [encode_varint(90), vec![0; 1024]].concat();
        assert!(
            schema
                .validate(&body, &ValidationOptions::default())
                .is_ok()
        );
        assert!(
            schema
                .validate(&body[..1000], &ValidationOptions::default())
                .is_err()
        );
    });
    assert!(allocations.bytes_total < 2 << 20, "{allocations:?}");
}

#[test]
fn long_chain_of_named_types_does_not_overflow_stack() {
    run_on_2_mib_stack(|| {
        for innermost in [r#""int""#, r#""null""#] {
            let schema = compile_schema(&build_record_chain_schema(20_000, 1, innermost));
            assert!(schema.has_same_types(&schema));
            assert!(
                schema
                    .validate(&[0, 0], &build_options_with_max_depth(MAX_DEPTH))
                    .unwrap_err()
                    .exceeds_limit
            );
        }
    });
}

#[test]
fn compile_memory_is_linear_in_schema_size() {
    let measure_allocated_bytes = |level_count| {
        let text = build_record_chain_schema(level_count, 2, r#""int""#);
        allocation_counter::measure(|| drop(compile_schema(&text))).bytes_total
    };
    assert!(measure_allocated_bytes(10_000) < 15 * measure_allocated_bytes(1_000));
}

#[test]
fn json_nests_to_512_levels_and_no_further() {
    run_on_2_mib_stack(|| {
        let build_nested = |level_count, wrap: fn(usize, &str) -> String| {
            (0..level_count).fold(r#""int""#.to_owned(), |inner, level| wrap(level, &inner))
        };
        let arrays = build_nested(512, |_, inner| build_array_schema(inner));
        let records = build_nested(170, |level, inner| {
            build_record_schema(&format!("R{level}"), &[("a", inner)])
        });
        for text in [&arrays, &records] {
            assert!(
                compile_schema(text)
                    .validate(&[0], &ValidationOptions::default())
                    .is_ok()
            );
            assert!(canonicalize_json(text).is_ok() && super::parse_outline(text).is_ok());
        }
        for text in [build_array_schema(&arrays), "[".repeat(1 << 20)] {
            let error = try_compile(&text, &[]).unwrap_err().to_string();
            assert!(
                error.ends_with("nested more than 512 levels deep"),
                "{error}"
            );
        }
    });
}

#[test]
fn size_limit_covers_references_too() {
    let half_limit_schema = format!(r#""int"{}"#, " ".repeat(MAX_SCHEMA_BYTES / 2));
    let error = try_compile(&half_limit_schema, &[("other", &half_limit_schema)]).unwrap_err();
    assert_eq!(
        error,
        SchemaCompileError::TooLarge {
            bytes: 2 * half_limit_schema.len()
        }
    );
}

#[test]
fn overlong_names_are_rejected() {
    let long_name = "n".repeat(1025);
    for text in [
        build_record_schema(&long_name, &[]),
        build_record_schema("R", &[(&long_name, r#""int""#)]),
        format!("\"{long_name}\""),
    ] {
        let error = try_compile(&text, &[]).unwrap_err().to_string();
        assert!(
            error.ends_with("a name is longer than 1024 bytes"),
            "{error}"
        );
    }
}
