//! Tests that every keyword with a pattern uses the pattern engine and its step limit.

use serde_json::json;

use super::{DRAFT_2020, assert_validation_results, assert_verdicts, compile_schema};

#[test]
fn each_keyword_accepts_every_dialect() {
    for (pattern, matching, other) in [
        (r"^\<[a-z]+\>$", "<a>", "a"),
        (r"^(?!tmp-)[\w-.]+$", "a-b.c", "tmp-a"),
        (r"(?i)^(\p{Alnum})\1\Q.*\E\Z", "aA.*", "ab.*"),
        (r"^\p{Lu}[\p{L} '-]{1,99}$", "Émile", "émile"),
        (r"^\S.{0,4094}\S$", "a b", "a b "),
    ] {
        let [string, other_string] = [matching, other].map(|text| json!(text).to_string());
        assert_verdicts(json!({"pattern": pattern}), &[&string], &[&other_string]);
        let [object, other_object] = [matching, other].map(|key| json!({key: 1}).to_string());
        for schema in [
            json!({"propertyNames": {"pattern": pattern}}),
            json!({"patternProperties": {pattern: true}, "additionalProperties": false}),
            json!({"$schema": DRAFT_2020, "allOf": [{"patternProperties": {pattern: true}}], "unevaluatedProperties": false}),
        ] {
            assert_verdicts(schema, &[&object], &[&other_object]);
        }
        assert_verdicts(
            json!({"patternProperties": {pattern: false}}),
            &[&other_object],
            &[&object],
        );
    }
}

#[test]
fn large_pattern_compiles_beside_many_small_ones() {
    let mut schemas = vec![json!({"pattern": r"^\S.{0,253}\S$"})];
    schemas.extend((0..600).map(|index| json!({"pattern": format!("^[a-z]+{index}$")})));
    assert_verdicts(
        json!({"items": schemas}),
        &[r#"["a b","a0"]"#],
        &[r#"[" a"]"#, r#"["ab","a1"]"#],
    );
}

#[test]
fn catastrophic_pattern_exceeds_the_limit_under_any_keyword() {
    let pattern = r"^(a*)*(a*)*(a*)*\1\2\3b$";
    let text = "a".repeat(300) + "!b";
    let (string, object) = (json!(text).to_string(), json!({text: 1}).to_string());
    for (schema, body) in [
        (json!({"pattern": pattern}), &string),
        (json!({"not": {"pattern": pattern}}), &string),
        (json!({"anyOf": [{"pattern": pattern}, true]}), &string),
        (json!({"if": {"pattern": pattern}, "then": false}), &string),
        (json!({"patternProperties": {pattern: false}}), &object),
        (
            json!({"not": {"propertyNames": {"pattern": pattern}}}),
            &object,
        ),
    ] {
        let expected =
            "limit: $: the schema's patterns take too many steps to match a payload of this size";
        assert_validation_results(&compile_schema(schema), &[(body, expected)]);
    }
}
