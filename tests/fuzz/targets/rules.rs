//! Fuzzes the decoders that turn a valid payload into values for CEL rules. The input has the same
//! layout as in `payloads`.

use std::sync::LazyLock;

use schemagate::schema::rules::{self, Rule, RuleSet};
use schemagate::schema::{RootType, Schema, ValidationOptions};
use serde_json::json;

pub(super) use super::payloads::build_seeds;
use super::payloads::{SCHEMAS, decode_validation_options};
use super::select_item;

/// The first reads everything. The others read few fields, so that the rest are skipped.
static POLICY_RULES: LazyLock<[Rule; 3]> = LazyLock::new(|| {
    [
        "message == message",
        "has(message.f1.f0) || has(message.f3) || has(message.it) || has(message.next.x) || true",
        "has(message.children.k) || has(message.kinds) || has(message.planted.seconds) || true",
    ]
    .map(|expr| Rule::compile("fuzzed", expr).unwrap())
});

/// For each schema, a registry rule on every field, which makes the decoders track the field path.
static FIELD_RULES: LazyLock<[Vec<Vec<Rule>>; 3]> = LazyLock::new(|| {
    let rule = json!({"name": "each", "kind": "CONDITION", "mode": "WRITE", "type": "CEL_FIELD",
        "expr": "value == value || fullName != name"});
    let rule_set: RuleSet =
        serde_json::from_value(json!({"ruleSet": {"domainRules": [rule]}})).unwrap();
    let compile_conditions = |schema: &Schema| rule_set.compile_conditions(schema).unwrap();
    (SCHEMAS.each_ref()).map(|schemas| schemas.iter().map(compile_conditions).collect())
});

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    let (&[format, selector, option_bits], body) = input.split_first_chunk()?;
    let schema = select_item(select_item(&*SCHEMAS, format).as_slice(), selector);
    let options = ValidationOptions {
        max_depth: ValidationOptions::DEFAULT_MAX_DEPTH,
        ..decode_validation_options(option_bits)
    };
    schema.validate(body, &options).ok()?;
    let field_rules = select_item(select_item(&*FIELD_RULES, format).as_slice(), selector);
    for rule in POLICY_RULES.iter().chain(field_rules) {
        let result = rules::evaluate_rules(
            schema,
            RootType::default(),
            body,
            &options,
            [rule].into_iter(),
        );
        if let Err(error) = result {
            let internal_errors = ["cannot be decoded", "the interpreter panicked"];
            assert!(
                !internal_errors
                    .iter()
                    .any(|suffix| error.message.ends_with(suffix)),
                "a valid payload is rejected: {error}"
            );
        }
    }
    Some(())
}
