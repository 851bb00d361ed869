//! Bulk validation has the same result as validating each payload individually.

use proptest::collection::vec;
use proptest::prelude::*;
use schemagate::schema::ValidationOptions;

use super::strategies::{generate_mutation, generate_types};
use super::{build_array_schema, build_record_schema, compile_schema};
use crate::support::schema::{are_valid_in_bulk, build_options_with_max_depth};

proptest! {
    #![proptest_config(crate::support::build_proptest_config(256))]

    #[test]
    fn one_mutated_payload_determines_bulk_result(
        (ty, payloads) in generate_types().prop_flat_map(|ty| (Just(ty.clone()), vec(ty.generate_payloads(), 8))),
        mutations in vec(generate_mutation(), 24),
    ) {
        let (schema, options) = (compile_schema(&ty.to_schema_text()), ValidationOptions::default());
        prop_assert!(are_valid_in_bulk(&schema, &payloads, &options));
        for (iteration, mutation) in mutations.iter().enumerate() {
            let (mut payloads, index) = (payloads.clone(), iteration % 8);
            payloads[index] = mutation.apply_to(&payloads[index]);
            prop_assert_eq!(
                are_valid_in_bulk(&schema, &payloads, &options),
                schema.validate(&payloads[index], &options).is_ok(),
                "{} in {}", hex::encode(&payloads[index]), ty.to_schema_text()
            );
        }
    }
}

#[test]
fn value_cannot_extend_into_next_payload() {
    let schema = compile_schema(&build_record_schema(
        "R",
        &[("a", r#""string""#), ("b", r#""long""#)],
    ));
    let is_valid_with_first = |first: &[u8]| {
        let mut payloads = vec![vec![0, 0]; 60];
        payloads[0] = first.into();
        are_valid_in_bulk(&schema, &payloads, &ValidationOptions::default())
    };
    assert!(is_valid_with_first(b"\x02a\x80\x01"));
    for truncated in [&b"\x02a\x80"[..], b"\x02a", b"\x02", b""] {
        assert!(!is_valid_with_first(truncated), "{truncated:?}");
    }
}

#[test]
fn nested_arrays_keep_their_own_counts_and_the_depth_limit() {
    let (mut text, mut payload) = (r#""int""#.to_owned(), vec![2]);
    for depth in 1..=6 {
        text = build_array_schema(&text);
        payload = [&[4][..], &payload, &payload, &[0]].concat();
        let (schema, mut payloads) = (compile_schema(&text), vec![payload.clone(); 20]);
        payloads[3] = vec![0];
        assert!(are_valid_in_bulk(
            &schema,
            &payloads,
            &build_options_with_max_depth(depth)
        ));
        assert!(!are_valid_in_bulk(
            &schema,
            &payloads,
            &build_options_with_max_depth(depth - 1)
        ));
        *payloads[5].last_mut().unwrap() = 2;
        assert!(!are_valid_in_bulk(
            &schema,
            &payloads,
            &build_options_with_max_depth(depth)
        ));
    }
}
