//! Tests that numbers are compared exactly, as Java's `BigDecimal` compares them.

use bigdecimal::{BigDecimal, Zero};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use schemagate::schema::ValidationOptions;
use serde_json::json;

use super::{DRAFT_4, assert_verdicts, try_compile};

#[test]
fn integers_beyond_64_bits_are_exact() {
    let (below, limit, above) = (
        "99999999999999999999",
        "100000000000000000000",
        "100000000000000000001",
    );
    let build_schema = |keyword: &str| format!(r#"{{"{keyword}": {limit}}}"#);
    assert_verdicts(build_schema("maximum"), &[below, limit], &[above]);
    assert_verdicts(build_schema("exclusiveMinimum"), &[above], &[below, limit]);
    assert_verdicts(
        build_schema("const"),
        &[limit, "1e20", "0.10E+21"],
        &[below, above],
    );
    assert_verdicts(build_schema("multipleOf"), &["0", "-3e25"], &[below, above]);
    assert_verdicts(
        format!(r#"{{"enum": [{{"a": [{above}]}}]}}"#),
        &[&format!(r#"{{"a":[{above}.0]}}"#)],
        &[&format!(r#"{{"a":[{limit}]}}"#)],
    );
    assert_verdicts(
        json!({"uniqueItems": true}),
        &[&format!("[{below},{limit},{above}]")],
        &[&format!("[{above},{limit},1e20]")],
    );
    let huge = "7".repeat(400);
    assert_verdicts(
        r#"{"type": "integer", "multipleOf": 7, "maximum": 1e999}"#,
        &[&huge],
        &[&format!("{huge}1")],
    );
}

#[test]
fn decimals_are_exact() {
    assert_verdicts(
        json!({"multipleOf": 0.01}),
        &["19.99", "1e308", "-0.0"],
        &["0.001", "0.30000000000000004", "1e-2000000000"],
    );
    assert_verdicts(
        json!({"maximum": 0.3}),
        &["0.30", "3e-1"],
        &["0.30000000000000001"],
    );
    assert_verdicts(json!({"exclusiveMinimum": 0}), &["1e-400"], &["-0", "0e5"]);
    assert_verdicts(
        json!({"type": "integer"}),
        &["1.0", "1.5e1", "100e-2"],
        &["9007199254740993.5", "1e-400"],
    );
    assert_verdicts(
        json!({"$schema": DRAFT_4, "type": "integer"}),
        &["1"],
        &["1.0"],
    );
}

fn generate_number_literal(rng: &mut StdRng) -> String {
    let generate_digits = |rng: &mut StdRng| -> String {
        let length = *[1, 1, 1, 2, 3, 25].choose(rng).unwrap();
        (0..length)
            .map(|_| ['0', '0', '1', '2', '5', '9'].choose(rng).unwrap())
            .collect()
    };
    let sign = ["", "", "-"].choose(rng).unwrap();
    let mut literal = format!("{sign}{:0>1}", generate_digits(rng).trim_start_matches('0'));
    if rng.random() {
        literal += &format!(".{}", generate_digits(rng));
    }
    literal
        + ["", "", "e1", "E-1", "e+02", "e40", "e-40"]
            .choose(rng)
            .unwrap()
}

#[test]
fn number_keywords_match_big_decimal() {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut equal_count = 0;
    for _ in 0..150 {
        let limit_text = generate_number_literal(rng);
        let limit: BigDecimal = limit_text.parse().unwrap();
        let schemas = ["minimum", "exclusiveMaximum", "const", "multipleOf"]
            .map(|keyword| try_compile(&format!(r#"{{"{keyword}": {limit_text}}}"#), &[]).ok());
        for _ in 0..100 {
            let text = generate_number_literal(rng);
            let value: BigDecimal = text.parse().unwrap();
            let is_multiple = (!limit.is_zero()).then(|| (&value % &limit).is_zero());
            let results = schemas.each_ref().map(|schema| {
                Some(
                    schema
                        .as_ref()?
                        .validate(text.as_bytes(), &ValidationOptions::default())
                        .is_ok(),
                )
            });
            let expected = [
                Some(value >= limit),
                Some(value < limit),
                Some(value == limit),
                is_multiple,
            ];
            assert_eq!(results, expected, "{text} against {limit_text}");
            equal_count += usize::from(value == limit);
        }
    }
    assert!(equal_count > 50, "{equal_count}");
}
