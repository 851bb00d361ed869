//! The rules that Confluent's registry stores with a schema, and which of them the proxy can apply.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use super::program::CelProgram;
use super::tags::TagConfig;
use super::{Rule, RuleCompileError, RuleCompileErrorKind, RuleScope};
use crate::schema::heap_size::impl_heap_size;
use crate::schema::{Schema, SchemaFormat};

const MAX_CONDITIONS: usize = 256;
const MAX_PATTERN_BYTES: usize = 4 << 20;

/// The `ruleSet` and `metadata` of a schema document, in the same structure but with only the
/// fields that affect writing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleSet {
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    rule_set: RuleLists,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    metadata: SchemaMetadata,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuleLists {
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    domain_rules: Vec<RuleDefinition>,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    encoding_rules: Vec<RuleDefinition>,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    enable_at: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct SchemaMetadata {
    #[serde(deserialize_with = "deserialize_or_default")]
    tags: BTreeMap<String, Vec<String>>,
}

/// Enumerated values stay strings, so that an unknown one from a newer registry does not fail
/// parsing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuleDefinition {
    #[serde(deserialize_with = "deserialize_or_default")]
    name: String,
    #[serde(deserialize_with = "deserialize_or_default")]
    kind: String,
    #[serde(deserialize_with = "deserialize_or_default")]
    mode: String,
    #[serde(rename = "type", deserialize_with = "deserialize_or_default")]
    executor: String,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    tags: Vec<String>,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    params: RuleParams,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    expr: String,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    on_failure: String,
    #[serde(
        deserialize_with = "deserialize_or_default",
        skip_serializing_if = "is_default"
    )]
    disabled: bool,
}

/// The other parameters name encryption keys and key services, which must not be stored in the
/// proxy's state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct RuleParams {
    #[serde(rename = "cel.ignore.guard.separator")]
    ignore_guard_separator: String,
}

impl RuleSet {
    /// Whether there are no rules. Tags alone have no effect.
    pub fn is_empty(&self) -> bool {
        self.rule_set.domain_rules.is_empty() && self.rule_set.encoding_rules.is_empty()
    }

    /// Whether producers encrypt the whole body, so that only its framing can be validated.
    pub fn encrypts_payload(&self) -> bool {
        self.is_run_by_producers("ENCRYPT_PAYLOAD")
    }

    /// Whether producers put ciphertext in some string or bytes fields.
    pub fn encrypts_fields(&self) -> bool {
        self.is_run_by_producers("ENCRYPT")
    }

    /// Compiles the CEL and CEL_FIELD conditions that a written record must meet.
    ///
    /// A producer may have evaluated a condition before or after a transform, and the proxy sees
    /// only the final value. So a condition passes if it reads a field that a transform targets,
    /// and a transform that may change any field disables all conditions.
    pub fn compile_conditions(&self, schema: &Schema) -> Result<Vec<Rule>, RuleCompileError> {
        let (conditions, transforms): (Vec<_>, Vec<_>) = self
            .iter_write_rules()
            .partition(|rule| rule.kind == "CONDITION");
        let conditions: Vec<_> = conditions
            .into_iter()
            .filter(|rule| rule.is_enforceable())
            .collect();
        let is_enabled = matches!(self.rule_set.enable_at.as_str(), "" | "ALL" | "GATEWAY");
        let are_transforms_tagged = transforms
            .iter()
            .all(|rule| rule.changes_only_tagged_fields());
        let Some(first_condition) = conditions
            .first()
            .filter(|_| is_enabled && are_transforms_tagged)
        else {
            return Ok(Vec::new());
        };
        let build_error = |cause| RuleCompileError {
            rule: first_condition.name.clone(),
            cause,
        };
        if conditions.len() > MAX_CONDITIONS {
            return Err(build_error(RuleCompileErrorKind::TooManyConditions {
                limit: MAX_CONDITIONS,
            }));
        }
        let transformed_tags: Vec<_> = transforms
            .iter()
            .flat_map(|rule| rule.tags.clone())
            .collect();
        let has_field_rules = conditions.iter().any(|rule| rule.executor == "CEL_FIELD");
        let needs_tags = has_field_rules || !transformed_tags.is_empty();
        let tag_config = needs_tags.then(|| {
            TagConfig::new(&self.collect_tags_by_path(schema), transformed_tags).map(Arc::new)
        });
        let tag_config = (tag_config.transpose())
            .map_err(|_| build_error(RuleCompileErrorKind::TagPathsTooLarge))?;
        let mut rules = Vec::new();
        let mut pattern_bytes = 0;
        for condition in &conditions {
            let rule = condition.compile_rule(tag_config.clone())?;
            pattern_bytes += rule
                .0
                .iter_programs()
                .map(CelProgram::sum_pattern_bytes)
                .sum::<usize>();
            if pattern_bytes > MAX_PATTERN_BYTES {
                let cause = RuleCompileErrorKind::RuleSetPatternsTooLarge {
                    limit: MAX_PATTERN_BYTES,
                };
                return Err(build_error(cause));
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    /// A JSON field's full name starts with `$.`, which a path may omit.
    fn collect_tags_by_path(&self, schema: &Schema) -> BTreeMap<String, Vec<String>> {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for (path, tags) in &self.metadata.tags {
            let needs_root_prefix =
                schema.format() == SchemaFormat::Json && !path.starts_with(['$', '*']);
            let path = format!("{}{path}", if needs_root_prefix { "$." } else { "" });
            by_path.entry(path).or_default().extend_from_slice(tags);
        }
        by_path
    }

    fn iter_write_rules(&self) -> impl Iterator<Item = &RuleDefinition> {
        let lists = &self.rule_set;
        let rules = lists.domain_rules.iter().chain(&lists.encoding_rules);
        rules.filter(|rule| {
            !rule.disabled && matches!(rule.mode.as_str(), "" | "WRITE" | "WRITEREAD")
        })
    }

    fn is_run_by_producers(&self, executor: &str) -> bool {
        matches!(self.rule_set.enable_at.as_str(), "" | "ALL" | "CLIENT")
            && self
                .iter_write_rules()
                .any(|rule| rule.executor == executor)
    }
}

impl RuleDefinition {
    /// Whether the proxy can run this condition, and its failure stops a producer.
    fn is_enforceable(&self) -> bool {
        let write_failure_action = self.on_failure.split(',').next().unwrap_or_default();
        matches!(self.executor.as_str(), "CEL" | "CEL_FIELD")
            && write_failure_action.trim() != "NONE"
    }

    fn changes_only_tagged_fields(&self) -> bool {
        matches!(self.executor.as_str(), "ENCRYPT" | "CEL_FIELD") && !self.tags.is_empty()
    }

    fn compile_rule(&self, tag_config: Option<Arc<TagConfig>>) -> Result<Rule, RuleCompileError> {
        let scope = match self.executor.as_str() {
            "CEL_FIELD" => RuleScope::Fields(self.tags.clone()),
            _ => RuleScope::Message,
        };
        let ignores_separator = self
            .params
            .ignore_guard_separator
            .eq_ignore_ascii_case("true");
        // Confluent's split ignores quoting too.
        let parts = self.expr.split_once(';').filter(|_| !ignores_separator);
        let (guard, predicate) = parts.unwrap_or(("", &self.expr));
        let guard = Some(guard).filter(|guard| !guard.trim().is_empty());
        Rule::new(&self.name, scope, guard, predicate, tag_config)
    }
}

/// Deserializes null or an unexpected type as the default value, because the schema must still
/// load.
fn deserialize_or_default<'de, T: DeserializeOwned + Default, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    Ok(T::deserialize(value).unwrap_or_default())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl_heap_size! {
    RuleSet { rule_set, metadata }
    RuleLists { domain_rules, encoding_rules, enable_at }
    SchemaMetadata { tags }
    RuleDefinition { name, kind, mode, executor, tags, params, expr, on_failure }
    RuleParams { ignore_guard_separator }
}
