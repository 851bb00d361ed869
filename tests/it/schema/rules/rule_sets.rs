//! Tests of the rules that a registry stores with a schema.

use schemagate::schema::SchemaFormat;
use schemagate::schema::rules::RuleSet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::RecordFixture;

fn parse_rule_set(mut document: Value) -> RuleSet {
    #[derive(Deserialize)]
    struct Document {
        #[serde(flatten)]
        rules: RuleSet,
    }
    document["schema"] = "\"int\"".into();
    serde_json::from_value::<Document>(document).unwrap().rules
}

fn merge_json(mut rule: Value, overrides: Value) -> Value {
    let overrides = overrides.as_object().unwrap().clone();
    rule.as_object_mut().unwrap().extend(overrides);
    rule
}

fn build_cel_rule(expr: &str) -> Value {
    json!({"name": "c", "kind": "CONDITION", "mode": "WRITE", "type": "CEL", "expr": expr})
}

fn build_cel_field_rule(tags: &[&str], expr: &str) -> Value {
    merge_json(
        build_cel_rule(expr),
        json!({"type": "CEL_FIELD", "tags": tags}),
    )
}

fn build_encrypt_rule(tag: &str) -> Value {
    json!({"name": "e", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT", "tags": [tag]})
}

fn build_domain_rule_set(rules: &[Value]) -> Value {
    json!({"ruleSet": {"domainRules": rules}})
}

/// Returns the error text, or "passes".
fn evaluate_rule_set(fixture: &RecordFixture, document: Value) -> String {
    let rules = parse_rule_set(document)
        .compile_conditions(&fixture.schema)
        .unwrap();
    fixture
        .apply_rules(&rules)
        .map_or_else(|error| error.to_string(), |()| "passes".into())
}

/// One user in each format, whose `contact.emails` is tagged PII.
fn build_user_fixtures() -> [RecordFixture; 3] {
    let value = json!({"age": 7, "contact": {"city": "Oslo", "emails": ["a@example.com", "b"]}});
    let avro = json!({"type": "record", "name": "User", "fields": [
        {"name": "age", "type": "int"},
        {"name": "contact", "type": {"type": "record", "name": "Contact", "fields": [
            {"name": "city", "type": ["null", "string"]},
            {"name": "emails", "type": {"type": "array", "items": "string"}, "confluent:tags": ["PII"]},
        ]}},
    ]});
    let json = json!({"title": "User", "properties": {"age": {}, "contact": {"properties": {
        "city": {}, "emails": {"confluent:tags": ["PII"]},
    }}}});
    let proto = r#"syntax = "proto3"; import "confluent/meta.proto";
        message User { int32 age = 1; Contact contact = 2; }
        message Contact {
            string city = 1; repeated string emails = 2 [(confluent.field_meta).tags = "PII"];
        }"#;
    [
        RecordFixture::from_avro(
            &avro.to_string(),
            apache_avro::types::Value::try_from(value.clone()).unwrap(),
        ),
        RecordFixture::new(SchemaFormat::Json, &json.to_string(), |_| {
            value.to_string().into()
        }),
        RecordFixture::from_protobuf(
            proto,
            "age: 7 contact { city: 'Oslo' emails: ['a@example.com', 'b'] }",
        ),
    ]
}

#[test]
fn absent_null_and_unknown_fields_parse_as_no_rules() {
    for document in [
        json!({}),
        json!({"ruleSet": null, "metadata": null}),
        json!({"ruleSet": {"domainRules": null, "migrationRules": [{}]}, "metadata": {"tags": null}}),
        json!({"ruleSet": 3, "metadata": {"properties": {"owner": "x"}}}),
    ] {
        let rules = parse_rule_set(document);
        assert!(rules.is_empty());
        assert_eq!(serde_json::to_string(&rules).unwrap(), "{}");
    }
}

#[test]
fn stored_form_round_trips_without_key_parameters() {
    let rule_with_key = merge_json(
        build_encrypt_rule("PII"),
        json!({"params": {"encrypt.kek.name": "vault"}, "doc": null}),
    );
    let rules = parse_rule_set(merge_json(
        build_domain_rule_set(&[build_cel_rule("true"), rule_with_key]),
        json!({"metadata": {"tags": {"a": ["PII"]}}}),
    ));
    let stored = serde_json::to_string(&rules).unwrap();
    assert!(!rules.is_empty() && !stored.contains("vault"), "{stored}");
    assert_eq!(serde_json::from_str::<RuleSet>(&stored).unwrap(), rules);
}

#[test]
fn only_enabled_write_conditions_that_stop_a_producer_apply() {
    let fixture = RecordFixture::from_json("1");
    for (overrides, applies) in [
        (json!({}), true),
        (
            json!({"mode": "WRITEREAD", "onFailure": "ERROR,NONE"}),
            true,
        ),
        (json!({"onFailure": "DLQ"}), true),
        (
            json!({"mode": "WRITEREAD", "onFailure": "NONE,ERROR"}),
            false,
        ),
        (json!({"mode": "READ"}), false),
        (json!({"disabled": true}), false),
        (json!({"type": "JSONATA"}), false),
        (json!({"expr": "message == 1; false"}), true),
        (json!({"expr": "message == 2; false"}), false),
        (json!({"expr": "message.missing; false"}), false),
        (
            json!({"expr": "';' == ''", "params": {"cel.ignore.guard.separator": "true"}}),
            true,
        ),
    ] {
        let result = evaluate_rule_set(
            &fixture,
            build_domain_rule_set(&[merge_json(build_cel_rule("false"), overrides.clone())]),
        );
        assert_eq!(result != "passes", applies, "{overrides}");
    }
    for (enable_at, applies) in [
        ("ALL", true),
        ("GATEWAY", true),
        ("CLIENT", false),
        ("NONE", false),
    ] {
        let document =
            json!({"ruleSet": {"domainRules": [build_cel_rule("false")], "enableAt": enable_at}});
        assert_eq!(
            evaluate_rule_set(&fixture, document) != "passes",
            applies,
            "{enable_at}"
        );
    }
}

#[test]
fn field_conditions_follow_inline_tags_metadata_tags_and_guards() {
    for user in build_user_fixtures() {
        let evaluate_field_rule = |tags: &[&str], expr| {
            evaluate_rule_set(
                &user,
                build_domain_rule_set(&[build_cel_field_rule(tags, expr)]),
            )
        };
        assert_eq!(
            evaluate_field_rule(&["PII"], "value.isEmail()"),
            "User.contact.emails[]: rule \"c\" is false"
        );
        let variables_expr = "name == 'emails' && fullName.endsWith('ontact.emails') && tags == ['PII'] \
            && message.city == 'Oslo'";
        assert_eq!(evaluate_field_rule(&["PII"], variables_expr), "passes");
        assert_eq!(evaluate_field_rule(&["OTHER"], "false"), "passes");
        assert_eq!(
            evaluate_field_rule(&[], "typeName == 'STRING'; size(value) > 0"),
            "passes"
        );
        assert_eq!(
            evaluate_field_rule(&[], "typeName == 'INT'; value > 17"),
            "User.age: rule \"c\" is false"
        );

        let metadata = json!({"metadata": {"tags": {"**.c?ty": ["PLACE"]}}});
        let document = merge_json(
            build_domain_rule_set(&[build_cel_field_rule(&["PLACE"], "value == 'Rome'")]),
            metadata,
        );
        assert_eq!(
            evaluate_rule_set(&user, document),
            "User.contact.city: rule \"c\" is false"
        );
    }
}

#[test]
fn conditions_that_read_a_transformed_value_pass() {
    for user in build_user_fixtures() {
        let evaluate_with_transform = |transform: Value, rule: Value| {
            evaluate_rule_set(&user, build_domain_rule_set(&[rule, transform]))
        };
        let emails_rule = build_cel_rule("message.contact.emails.all(e, e.isEmail())");
        assert_ne!(
            evaluate_with_transform(build_encrypt_rule("OTHER"), emails_rule.clone()),
            "passes"
        );
        assert_eq!(
            evaluate_with_transform(build_encrypt_rule("PII"), emails_rule),
            "passes"
        );
        assert_eq!(
            evaluate_with_transform(
                build_encrypt_rule("PII"),
                build_cel_field_rule(&["PII"], "value.isEmail()")
            ),
            "passes"
        );
        assert_ne!(
            evaluate_with_transform(
                build_encrypt_rule("PII"),
                build_cel_rule("message.age > 17")
            ),
            "passes"
        );
        let message_transform = merge_json(build_cel_rule("message"), json!({"kind": "TRANSFORM"}));
        assert_eq!(
            evaluate_with_transform(message_transform, build_cel_rule("message.age > 17")),
            "passes"
        );
    }
}

#[test]
fn encryption_is_reported_only_when_producers_encrypt() {
    let payload_rule = merge_json(build_encrypt_rule("X"), json!({"type": "ENCRYPT_PAYLOAD"}));
    let get_encryption_flags = |lists: Value| {
        let rules = parse_rule_set(json!({"ruleSet": lists}));
        (rules.encrypts_payload(), rules.encrypts_fields())
    };
    assert_eq!(
        get_encryption_flags(json!({"encodingRules": [payload_rule]})),
        (true, false)
    );
    assert_eq!(
        get_encryption_flags(json!({"domainRules": [build_encrypt_rule("PII")]})),
        (false, true)
    );
    assert_eq!(
        get_encryption_flags(json!({"encodingRules": [payload_rule], "enableAt": "NONE"})),
        (false, false)
    );
    let disabled_rule = merge_json(payload_rule, json!({"disabled": true}));
    assert_eq!(
        get_encryption_flags(json!({"encodingRules": [disabled_rule]})),
        (false, false)
    );
}

#[test]
fn compile_error_names_the_condition() {
    let error = parse_rule_set(build_domain_rule_set(&[build_cel_rule(
        "variants.isNull(message)",
    )]))
    .compile_conditions(&RecordFixture::from_json("1").schema);
    assert_eq!(
        error.unwrap_err().to_string(),
        "rule \"c\": there is no function `variants.isNull()`"
    );
}

#[test]
fn oversized_rule_set_is_rejected() {
    let schema = RecordFixture::from_json("1").schema;
    let get_error = |expr, count| {
        parse_rule_set(build_domain_rule_set(&vec![build_cel_rule(expr); count]))
            .compile_conditions(&schema)
            .unwrap_err()
            .cause
            .to_string()
    };
    assert!(get_error("true", 257).contains("more than 256 conditions"));
    assert!(get_error("message.matches('(a{100}){100}')", 50).contains("rule set's patterns"));
}
