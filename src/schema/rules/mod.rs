//! CEL rules on the decoded value of a record.
//!
//! `program` compiles an expression, whose calls go through `dispatch` and `operators` so that
//! `meter` can bound their cost. `decode` turns a payload into the values in `value`. `rule_set`
//! parses the rules that a registry stores with a schema, and `tags` finds the fields that they
//! apply to.

mod decimal;
pub(super) mod decode;
mod dispatch;
mod error;
mod meter;
mod operators;
mod pattern;
mod program;
mod rule_set;
mod string_formats;
pub(super) mod tags;
mod value;

use std::fmt::Display;
use std::sync::Arc;

use cel::Context;
use smallvec::SmallVec;

pub use error::{RuleCompileError, RuleCompileErrorKind};
pub use rule_set::RuleSet;

use super::heap_size::HeapSize;
use super::{
    FormatValidator, RootType, Schema, ValidationError, ValidationOptions, run_on_compiler_thread,
};
use decode::{CelValueDecoder, FieldProjection, FieldValue, RuleDecodeError};
use program::CelProgram;
use tags::TagConfig;
use value::Value;

const MAX_NAME_BYTES: usize = 100;

/// A compiled condition that a record must meet.
#[derive(Clone, Debug)]
pub struct Rule(Arc<RuleCondition>);

#[derive(Debug)]
struct RuleCondition {
    name: String,
    scope: RuleScope,
    /// If the guard is present and does not evaluate to true, the condition passes.
    guard: Option<CelProgram>,
    predicate: CelProgram,
    /// Set only for a registry rule that depends on tags.
    tag_config: Option<Arc<TagConfig>>,
}

#[derive(Debug)]
enum RuleScope {
    Message,
    /// Every primitive field that has one of these tags, or every primitive field if the list is
    /// empty.
    Fields(Vec<String>),
}

/// Estimates the memory of the result of one [`RuleSet::compile_conditions`], whose rules share
/// their tag configuration.
pub fn estimate_rule_bytes(rules: &[Rule]) -> usize {
    let programs = rules.iter().flat_map(|rule| rule.0.iter_programs());
    let tag_config = rules.iter().find_map(|rule| rule.0.tag_config.as_deref());
    rules.len() * (size_of::<RuleCondition>() + MAX_NAME_BYTES)
        + programs.map(CelProgram::estimate_heap_bytes).sum::<usize>()
        + tag_config.map_or(0, TagConfig::estimate_heap_bytes)
}

/// Decodes `body` once, and applies `rules` in order until one fails. `body` must have passed
/// [`Schema::validate_as`], and any rules from [`RuleSet::compile_conditions`] must be those of
/// `schema`.
pub fn evaluate_rules<'a>(
    schema: &Schema,
    root: RootType,
    body: &[u8],
    options: &ValidationOptions,
    rules: impl Iterator<Item = &'a Rule>,
) -> Result<(), Box<ValidationError>> {
    let rules: SmallVec<&RuleCondition, 8> = rules.map(|rule| rule.0.as_ref()).collect();
    let Some(first_rule) = rules.first() else {
        return Ok(());
    };
    let _meter = meter::RecordCostMeter::new(body.len());
    let has_field_rules = rules
        .iter()
        .any(|rule| matches!(rule.scope, RuleScope::Fields(_)));
    let projection = match has_field_rules {
        true => FieldProjection::All,
        false => FieldProjection::from_paths(rules.iter().flat_map(|rule| rule.iter_paths())),
    };
    let tag_config = rules.iter().find_map(|rule| rule.tag_config.as_deref());
    let mut decoder = CelValueDecoder::new(tag_config, has_field_rules, options.max_depth);
    let message = match &schema.0 {
        FormatValidator::Avro(avro) => {
            avro.select_validator_for_root(root)
                .decode_payload(body, &projection, &mut decoder)
        }
        FormatValidator::Json(json) => {
            let text = super::json::normalize_json_payload(body, options.leniency);
            decode::json::decode_json_payload(&text, json.properties(), &projection, &mut decoder)
        }
        FormatValidator::Protobuf(protobuf) => match protobuf.get_root_type(root) {
            Some((pool, id)) => {
                decode::protobuf::decode_protobuf_payload(pool, id, body, &projection, &mut decoder)
            }
            None => Err(RuleDecodeError::Malformed),
        },
    };
    let message = message.map_err(|error| first_rule.explain_decode_error(error))?;
    let root_name = || get_root_name(schema, root, body);
    for rule in &rules {
        match &rule.scope {
            RuleScope::Message => rule.evaluate_on_message(&message, root_name)?,
            RuleScope::Fields(tags) => {
                for field_value in decoder.field_values() {
                    rule.evaluate_on_field(field_value, tags, root_name)?;
                }
            }
        }
    }
    Ok(())
}

/// Returns the first segment of a field's path.
fn get_root_name<'a>(schema: &'a Schema, root: RootType, body: &[u8]) -> &'a str {
    match &schema.0 {
        FormatValidator::Avro(avro) => avro.get_top_level_name(body),
        FormatValidator::Json(json) => json.record_names().first().map_or("$", String::as_str),
        FormatValidator::Protobuf(_) => {
            let name = schema.get_root_message_name(root).unwrap_or_default();
            name.rsplit('.').next().unwrap_or(name)
        }
    }
}

impl Rule {
    /// Compiles a policy's rule, in which `message` is the decoded value.
    pub fn compile(name: &str, expr: &str) -> Result<Rule, RuleCompileError> {
        Rule::new(name, RuleScope::Message, None, expr, None)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    fn new(
        name: &str,
        scope: RuleScope,
        guard: Option<&str>,
        predicate: &str,
        tag_config: Option<Arc<TagConfig>>,
    ) -> Result<Rule, RuleCompileError> {
        let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
        let variables: &[&str] = match scope {
            RuleScope::Message => &["message"],
            RuleScope::Fields(_) => &["message", "value", "name", "fullName", "typeName", "tags"],
        };
        let compile_program = |source| CelProgram::compile(source, variables);
        let compile_programs = || {
            Ok((
                guard.map(compile_program).transpose()?,
                compile_program(predicate)?,
            ))
        };
        match run_on_compiler_thread(|| Ok(compile_programs()))
            .unwrap_or(Err(RuleCompileErrorKind::ParserFailed))
        {
            Ok((guard, predicate)) => Ok(Rule(Arc::new(RuleCondition {
                name,
                scope,
                guard,
                predicate,
                tag_config,
            }))),
            Err(cause) => Err(RuleCompileError { rule: name, cause }),
        }
    }
}

impl RuleCondition {
    fn iter_programs(&self) -> impl Iterator<Item = &CelProgram> {
        self.guard.iter().chain([&self.predicate])
    }

    fn iter_paths(&self) -> impl Iterator<Item = &[String]> {
        self.iter_programs()
            .flat_map(|program| &program.paths)
            .map(Vec::as_slice)
    }

    fn evaluate_on_message<'a>(
        &self,
        message: &Value,
        root_name: impl Fn() -> &'a str,
    ) -> Result<(), Box<ValidationError>> {
        let mut variables = dispatch::ROOT_CONTEXT.new_inner_scope();
        variables.add_variable_as_val("message", message.clone_as_boxed());
        value::charge_copy(message.as_ref())
            .map_err(|_| self.explain_decode_error(RuleDecodeError::CostLimitExceeded))?;
        self.evaluate_programs(&variables, || match self.predicate.paths.as_slice() {
            [only_path] if !only_path.is_empty() => {
                format!("{}.{}", root_name(), only_path.join("."))
            }
            _ => self.name.clone(),
        })
    }

    fn evaluate_on_field<'a>(
        &self,
        field_value: &FieldValue,
        tags: &[String],
        root_name: impl Fn() -> &'a str,
    ) -> Result<(), Box<ValidationError>> {
        let field = &field_value.field;
        let cost_error = |_| self.explain_decode_error(RuleDecodeError::CostLimitExceeded);
        meter::charge_cost_units(1 + tags.len() * field.tags.len() / 8).map_err(cost_error)?;
        let is_selected = tags.is_empty() || tags.iter().any(|tag| field.tags.contains(tag));
        if !is_selected || field.is_transformed {
            return Ok(());
        }
        let mut variables = dispatch::ROOT_CONTEXT.new_inner_scope();
        for (name, value) in field_value
            .build_variables()
            .map_err(|error| self.explain_decode_error(error))?
        {
            variables.add_variable_as_val(name, value);
        }
        self.evaluate_programs(&variables, || format!("{}{}", root_name(), field.path))
    }

    fn evaluate_programs(
        &self,
        variables: &Context<'_, 'static>,
        path: impl Fn() -> String,
    ) -> Result<(), Box<ValidationError>> {
        value::take_transformed_read_flag();
        let result = match &self.guard {
            Some(guard) if guard.evaluate_predicate(variables).is_err() => Ok(()),
            _ => self.predicate.evaluate_predicate(variables),
        };
        if meter::is_cost_limit_exceeded() {
            return Err(self.explain_decode_error(RuleDecodeError::CostLimitExceeded));
        }
        // Pass the rule: it read a field that the serializer transformed after evaluating it.
        if self.tag_config.is_some() && value::take_transformed_read_flag() {
            return Ok(());
        }
        result.map_err(|failure| self.build_error(path(), failure, false))
    }

    fn explain_decode_error(&self, error: RuleDecodeError) -> Box<ValidationError> {
        let (message, exceeds_limit) = match error {
            RuleDecodeError::CostLimitExceeded => {
                ("takes more work than one record may cost", true)
            }
            RuleDecodeError::TooDeep => ("cannot read a record that is nested so deeply", true),
            RuleDecodeError::Malformed => {
                ("cannot be evaluated: the record cannot be decoded", false)
            }
        };
        self.build_error(self.name.clone(), message, exceeds_limit)
    }

    fn build_error(
        &self,
        path: String,
        message: impl Display,
        exceeds_limit: bool,
    ) -> Box<ValidationError> {
        ValidationError::new(
            path,
            format!("rule \"{}\" {message}", self.name),
            exceeds_limit,
        )
    }
}
