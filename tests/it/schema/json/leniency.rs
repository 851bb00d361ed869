//! Tests of schemas that violate the specification, but that Confluent's registry accepts.

use serde_json::{Value, json};

use super::{DRAFT_4, DRAFT_7, DRAFT_2020, assert_verdicts, assert_verdicts_with_references};

/// Asserts that `schema` requires the items of an array to be integers.
#[track_caller]
fn assert_requires_integer_items(schema: Value, references: &[(&str, &str)]) {
    assert_verdicts_with_references(schema, references, &["[1]"], &[r#"["x"]"#]);
}

#[test]
fn metaschema_violations_without_effect_are_ignored() {
    let violations = json!({
        "description": null, "title": null, "examples": {}, "$comment": 1, "readOnly": "yes",
        "required": [], "enum": [1, 1, "x"], "allOf": [], "minLength": -1, "multipleOf": -1,
        "definitions": {"a": 5, "b": {"pattern": "(", "type": "text"}, "c": {"$ref": "#/definitions/c"}},
        "$defs": [], "properties": {"$id": "misplaced"}, "additionalItems": 5, "then": 5,
        "dependencies": {"a": []}, "$anchor": "1 2", "$schema": 7, "format": null,
    });
    for draft in [DRAFT_4, DRAFT_7, DRAFT_2020] {
        for (keyword, value) in violations.as_object().unwrap() {
            assert_requires_integer_items(
                json!({"$schema": draft, "items": {"type": "integer", keyword: value}}),
                &[],
            );
        }
    }
    assert_verdicts(
        json!({"$schema": DRAFT_4, "properties": {"a": false}}),
        &["{}"],
        &[r#"{"a":1}"#],
    );
    assert_verdicts(
        json!({"$schema": DRAFT_2020, "type": ["text", "null"]}),
        &["null"],
        &["1"],
    );
    assert_verdicts(json!({"items": {"enum": []}}), &["[]"], &["[1]"]);
}

#[test]
fn pointer_needs_no_escaping() {
    for (name, segment) in [
        ("Map<String, int>", "Map<String, int>"),
        ("Page[Größe]", "Page[Größe]"),
        ("Page[Größe]", "Page%5BGr%C3%B6%C3%9Fe]"),
        ("100%", "100%"),
        ("a+b", "a+b"),
        ("a b", "a+b"),
        ("a/b~", "a~1b~0"),
        ("a#b", "a#b"),
        ("a", "a/"),
    ] {
        let reference = format!("#/definitions/{segment}");
        assert_requires_integer_items(
            json!({"items": {"$ref": reference}, "definitions": {name: {"type": "integer"}}}),
            &[],
        );
    }
    assert_requires_integer_items(
        json!({"items": {"$ref": "my größe.json"}}),
        &[("my größe.json", r#"{"type": "integer"}"#)],
    );
}

#[test]
fn defs_take_precedence_over_definitions() {
    let (integer, string) = (json!({"type": "integer"}), json!({"type": "string"}));
    for draft in [DRAFT_7, DRAFT_2020] {
        for name in ["a", "b"] {
            let schema = json!({
                "$schema": draft, "items": {"$ref": format!("#/$defs/{name}")},
                "$defs": {"a": integer}, "definitions": {"a": string, "b": integer},
            });
            assert_requires_integer_items(schema, &[]);
        }
    }
}

#[test]
fn unusual_ids_do_not_break_references() {
    let money = [(
        "money.json",
        r#"{"$id": "tag:example.com,2027:money", "type": "integer"}"#,
    )];
    for draft in [DRAFT_7, DRAFT_2020] {
        for id in [
            "urn:a:b",
            "Order v2",
            "",
            "#",
            "#/items",
            "/items",
            "a.json#b",
            "1:{x}",
            "http://a/b#/c",
        ] {
            for reference in ["money.json", "#/definitions/n"] {
                let items = json!({"$id": id, "allOf": [{"$ref": reference}]});
                let mut schema = json!({"$schema": draft, "items": items, "definitions": {"n": {"type": "integer"}}});
                assert_requires_integer_items(schema.clone(), &money);
                schema["$id"] = id.into();
                assert_requires_integer_items(schema, &money);
            }
        }
    }
}

#[test]
fn id_that_is_embedded_in_a_reference_is_found() {
    let bundle = r#"{"definitions": {"n": {"$id": "urn:n", "type": "integer"}}}"#;
    assert_requires_integer_items(
        json!({"items": {"$ref": "urn:n"}}),
        &[("bundle.json", bundle)],
    );
}

#[test]
fn unused_definition_of_a_reference_need_not_resolve() {
    let common = r##"{"definitions": {"n": {"type": "integer"}, "a": {"$ref": "gone.json"}, "b": {"$ref": "#/gone"}}}"##;
    assert_requires_integer_items(
        json!({"items": {"$ref": "common#/definitions/n"}}),
        &[("common", common)],
    );
}

#[test]
fn draft_is_inferred_from_the_keywords() {
    let integer = json!({"type": "integer"});
    let pair = json!({"prefixItems": [integer, integer], "items": false});
    assert_verdicts(&pair, &["[1,2]"], &[r#"["x","y"]"#, "[1,2,3]"]);
    assert_verdicts(
        json!({"$ref": "#/$defs/pair", "minItems": 2, "$defs": {"pair": pair}}),
        &["[1,2]"],
        &["[1]", r#"[1,"y"]"#],
    );
    assert_verdicts_with_references(
        json!({"$ref": "pair"}),
        &[("pair", &pair.to_string())],
        &["[1,2]"],
        &[r#"["x"]"#],
    );
    assert_verdicts(
        json!({"properties": {"a": true}, "unevaluatedProperties": false}),
        &[r#"{"a":1}"#],
        &[r#"{"b":1}"#],
    );
    assert_verdicts(
        json!({"contains": integer, "maxContains": 1}),
        &["[1]"],
        &["[1,2]"],
    );
    assert_verdicts(
        json!({"minimum": 0, "exclusiveMinimum": true, "maximum": 5, "exclusiveMaximum": false}),
        &["1", "5"],
        &["0"],
    );
    assert_verdicts(
        json!({"minimum": 0, "exclusiveMinimum": true, "not": {"const": 2}}),
        &["1"],
        &["0", "2"],
    );
}

#[test]
fn inferred_draft_keeps_the_assertions_of_draft_7() {
    let schema = json!({"prefixItems": [{"format": "date"}], "dependencies": {"a": ["b"]}});
    assert_verdicts(schema, &[r#"["2027-01-02"]"#], &[r#"["x"]"#, r#"{"a":1}"#]);
}

#[test]
fn draft_is_not_inferred_from_names_or_data() {
    let schema = json!({
        "$ref": "#/$defs/a", "type": "null",
        "$defs": {"a": {"properties": {"prefixItems": {"default": {"prefixItems": []}}}}},
    });
    assert_verdicts(schema, &["1"], &[]);
    assert_verdicts(
        json!({"$schema": DRAFT_7, "prefixItems": [false]}),
        &["[1]"],
        &[],
    );
}

#[test]
fn dynamic_reference_resolves_to_the_outermost_anchor() {
    let build_list = |id: &str, item_type: &str| json!({"$id": id, "$ref": "urn:list", "$defs": {"item": {"$dynamicAnchor": "item", "type": item_type}}});
    let schema = json!({
        "$schema": DRAFT_2020,
        "prefixItems": [build_list("urn:integers", "integer"), build_list("urn:strings", "string")],
        "$defs": {"list": {"$id": "urn:list", "items": {"$dynamicRef": "#item"}, "$defs": {"item": {"$dynamicAnchor": "item"}}}},
    });
    assert_verdicts(schema, &[r#"[[1],["x"]]"#], &["[[1],[1]]", r#"[["x"]]"#]);
    let tree = r##"{"$recursiveAnchor": true, "items": {"$recursiveRef": "#"}}"##;
    let narrow_tree = json!({"$schema": "https://json-schema.org/draft/2019-09/schema", "$recursiveAnchor": true, "$ref": "tree", "maxItems": 1});
    assert_verdicts_with_references(narrow_tree, &[("tree", tree)], &["[[1]]"], &["[[1,2]]"]);
}
