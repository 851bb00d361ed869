//! Tests of schema compilation: drafts, references, errors, equivalence and outlines.

use schemagate::schema::{
    SchemaFormat, ValidationOptions, canonicalize_schema, parse_schema_outline,
};
use serde_json::{Value, json};

use super::{
    DRAFT_2020, assert_validation_results, compile_schema, get_compile_error, try_compile,
};

#[test]
fn draft_detection_matches_confluent() {
    let detect_draft = |uri: Option<&str>| {
        let rejects = |mut schema: Value, body: &str| {
            if let Some(uri) = uri {
                schema["$schema"] = uri.into();
            }
            compile_schema(schema)
                .validate(body.as_bytes(), &ValidationOptions::default())
                .is_err()
        };
        let probes = [
            (2020, json!({"prefixItems": [{"type": "null"}]}), "[1]"),
            (
                2019,
                json!({"dependentRequired": {"a": ["b"]}}),
                r#"{"a":1}"#,
            ),
            (7, json!({"if": {}, "then": {"type": "null"}}), "1"),
            (6, json!({"const": 2}), "1"),
        ];
        let matching_probe = probes
            .into_iter()
            .find(|(_, schema, body)| rejects(schema.clone(), body));
        matching_probe.map_or(4, |(draft, ..)| draft)
    };
    let cases = [
        // Each probe has the keywords of its own draft.
        (None, 2020),
        (Some("https://example.com/our-dialect"), 7),
        (Some("http://json-schema.org/schema#"), 4),
        (Some("https://json-schema.org/draft-04/schema"), 4),
        (Some("http://json-schema.org/draft-06/schema#"), 6),
        (Some("https://json-schema.org/draft-07/schema#"), 7),
        (Some("http://json-schema.org/draft/2019-09/schema"), 2019),
        (Some(DRAFT_2020), 2020),
    ];
    for (uri, expected) in cases {
        assert_eq!(detect_draft(uri), expected, "{uri:?}");
    }
}

#[test]
fn format_is_asserted_up_to_draft_7_and_content_never() {
    assert_validation_results(
        &compile_schema(json!({"format": "email"})),
        &[(r#""x""#, "$: not a valid email")],
    );
    let annotations = [
        json!({"$schema": DRAFT_2020, "format": "email"}),
        json!({"$schema": "https://json-schema.org/draft/2019-09/schema", "format": "email"}),
        json!({"format": "our-own"}),
        json!({"contentEncoding": "base64", "contentMediaType": "application/json"}),
    ];
    for schema in annotations {
        assert_validation_results(&compile_schema(schema), &[(r#""?""#, "ok")]);
    }
}

#[test]
fn reference_is_found_by_its_name_or_its_id() {
    let sku =
        r#"{"$id": "https://example.com/shop/sku.json", "definitions": {"s": {"type": "string"}}}"#;
    let item = r#"{"properties": {"sku": {"$ref": "sku.json#/definitions/s"}}}"#;
    let cases = [
        (
            json!({"items": {"$ref": "item.json"}}),
            "item.json",
            "sku.json",
        ),
        (
            json!({"items": {"$ref": "a/item.json#"}}),
            "a/item.json",
            "sku.json",
        ),
        (
            json!({"$id": "https://example.com/shop/o.json", "items": {"$ref": "item.json"}}),
            "https://example.com/shop/item.json",
            "label",
        ),
        (
            json!({"$id": "https://example.com/o.json", "items": {"$ref": "https://example.com/item.json"}}),
            "item.json",
            "sku.json",
        ),
    ];
    for (root, item_name, sku_name) in cases {
        let schema = try_compile(&root.to_string(), &[(sku_name, sku), (item_name, item)]).unwrap();
        assert_validation_results(
            &schema,
            &[
                (r#"[{"sku":"a"}]"#, "ok"),
                (
                    r#"[{"sku":1}]"#,
                    "$[].sku: expected a string, found a number",
                ),
            ],
        );
    }
}

#[test]
fn ref_is_never_read_from_a_file_or_a_server() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), "{}").unwrap();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let uris = [
        format!("file://{}", file.path().display()),
        format!("http://{}/a.json", server.local_addr().unwrap()),
        "a.json".into(),
    ];
    for uri in uris {
        let expected =
            format!("$ref names {uri}, which is not among the references; nothing is ever fetched");
        assert_eq!(get_compile_error(json!({"$ref": uri})), expected);
    }
    assert!(server.accept().is_err());
}

#[test]
fn metaschemas_need_no_reference() {
    for uri in ["http://json-schema.org/draft-07/schema#", DRAFT_2020] {
        let schema = compile_schema(json!({"$schema": uri, "$ref": uri}));
        assert!(
            schema
                .validate(
                    br#"{"items":{"type":"null"}}"#,
                    &ValidationOptions::default()
                )
                .is_ok()
        );
        assert!(
            schema
                .validate(br#"{"items":{"type":5}}"#, &ValidationOptions::default())
                .is_err()
        );
    }
}

#[test]
fn pointer_into_defs_resolves_to_definitions() {
    let schema = compile_schema(
        json!({"items": {"$ref": "#/$defs/n"}, "definitions": {"n": {"type": "null"}}}),
    );
    assert_validation_results(
        &schema,
        &[
            ("[null]", "ok"),
            ("[1]", "$[]: expected null, found a number"),
        ],
    );
}

#[test]
fn compile_errors_name_location_and_cause() {
    assert!(
        get_compile_error(json!({"properties": {"a": {"minLength": "x"}}}))
            .starts_with("at #/properties/a/minLength: ")
    );
    assert!(get_compile_error(json!({"$ref": "#/definitions/gone"})).contains("/definitions/gone"));
    assert!(
        get_compile_error(json!({"items": [{"pattern": "(a"}]}))
            .starts_with("at #/items/0/pattern: cannot compile the pattern (a: ")
    );
    assert_eq!(
        try_compile(
            r#"{"$ref": "a"}"#,
            &[("a", r#"{"not": {"required": true}}"#)]
        )
        .unwrap_err()
        .to_string(),
        "in reference a: at #/not/required: expected an array, found true"
    );
    for schema in [
        json!({"type": "text"}),
        json!({"multipleOf": 0}),
        json!({"allOf": [1]}),
        json!({"properties": []}),
    ] {
        assert!(get_compile_error(schema).contains(": expected "));
    }
    assert!(get_compile_error(json!(5)).contains("object"));
    let reference_error = try_compile(r#"{"$ref": "a"}"#, &[("a", "{")]).unwrap_err();
    assert!(
        reference_error
            .to_string()
            .starts_with("in reference a: invalid JSON at line 1")
    );
}

#[test]
fn type_equality_compares_canonical_text_and_references() {
    let canonical_text = r#"{"$ref":"a","title":"T"}"#;
    let formatted_text = "\u{feff}{\r\n  \"title\": \"T\", // ours\r\n  \"$ref\": \"a\"\r\n}";
    assert_eq!(
        canonicalize_schema(SchemaFormat::Json, formatted_text).unwrap(),
        canonical_text
    );
    let compile_with_reference = |text, reference| try_compile(text, &[("a", reference)]).unwrap();
    assert_eq!(
        compile_with_reference(formatted_text, "{}").record_names(),
        ["T"]
    );
    assert!(
        compile_with_reference(canonical_text, "{}")
            .has_same_types(&compile_with_reference(formatted_text, "{ }"))
    );
    assert!(
        !compile_with_reference(canonical_text, "{}")
            .has_same_types(&compile_with_reference(canonical_text, "false"))
    );
    assert!(
        !compile_with_reference(canonical_text, "{}")
            .has_same_types(&compile_with_reference(r#"{"$ref":"a"}"#, "{}"))
    );
}

#[test]
fn outline_lists_id_and_external_documents() {
    let schema = json!({
        "$id": "https://example.com/order.json#",
        "allOf": [
            {"$ref": "item.json#/a"}, {"$ref": "item.json#/b"}, {"$ref": "urn:sku"}, {"$ref": "#/x"},
            {"$ref": "order.json"}, {"$ref": "inner.json"}, {"$id": "inner.json"},
            {"$ref": "http://json-schema.org/draft-07/schema#"}, {"const": {"$ref": "data.json"}},
        ],
        "properties": {"default": {"$ref": "urn:default"}},
    });
    let schema_outline = parse_schema_outline(SchemaFormat::Json, &schema.to_string()).unwrap();
    assert_eq!(
        schema_outline.defined_names,
        ["https://example.com/order.json"]
    );
    assert_eq!(
        schema_outline.unresolved_names,
        [
            vec!["item.json", "https://example.com/item.json"],
            vec!["urn:sku"],
            vec!["urn:default"]
        ]
    );
    assert_eq!(
        parse_schema_outline(SchemaFormat::Json, r#"{"$ref": "a.json"}"#)
            .unwrap()
            .unresolved_names,
        [["a.json"]]
    );
}
