//! Builds the path and the message of a validation error.
//!
//! No message quotes the payload. A property name that the schema does not declare also counts as
//! payload content.

use std::collections::HashSet;

use super::error::truncate_text;
use super::meter::ExceededLimit;
use super::number::MAX_NUMBER_DIGITS;
use super::program::{
    CompiledKeyword, CountRange, JsonSchemaProgram, JsonTypeSet, NodeIndex, SchemaBranch,
};
use super::reader::{JsonParseError, JsonParseErrorKind};
use super::tape::{JsonTape, MAX_KEY_BYTES, MAX_STRING_LENGTH, MAX_TOKENS, TapeTokenKind};
use super::tape_view::{JsonValueView, TapeDocument};
use super::validate::{EvaluationFailure, FailureCause, SchemaEvaluator, get_json_types};
use crate::schema::ValidationError;

/// The most path segments to format. A longer path would be truncated anyway.
const MAX_PATH_SEGMENTS: usize = 100;

#[derive(Clone, Copy)]
enum JsonPathSegment<'a> {
    Member(&'a str),
    Item,
}

#[cold]
pub(super) fn explain_syntax_error(
    program: &JsonSchemaProgram,
    tape: &JsonTape,
    text: &str,
    error: JsonParseError,
    max_depth: usize,
) -> Box<ValidationError> {
    let segments = tape.open_containers.iter().map_while(|container| {
        match tape.tokens[container.token_index as usize].kind {
            TapeTokenKind::Array => Some(JsonPathSegment::Item),
            _ if container.key_index == 0 => None,
            _ => Some(JsonPathSegment::Member(
                tape.tokens[container.key_index as usize].get_text(text, &tape.decoded),
            )),
        }
    });
    let message = match error.kind {
        JsonParseErrorKind::Expected(expected) if error.offset >= text.len() => {
            format!("not JSON: the payload ends where {expected} should be")
        }
        JsonParseErrorKind::Expected(expected) => format!("not JSON: expected {expected}"),
        JsonParseErrorKind::InvalidEscape => "not JSON: a string has an unknown escape".into(),
        JsonParseErrorKind::UnescapedControl => {
            "not JSON: a string has a control character that is not escaped".into()
        }
        JsonParseErrorKind::InvalidUtf8 => "the text is not valid UTF-8".into(),
        JsonParseErrorKind::UnpairedSurrogate => "a string has half of a surrogate pair".into(),
        JsonParseErrorKind::NumberOutOfRange => "a number does not fit in a double".into(),
        JsonParseErrorKind::ExponentOutOfRange => {
            "a number's exponent does not fit in 32 bits".into()
        }
        JsonParseErrorKind::DuplicateKey => "the key appears twice in its object".into(),
        JsonParseErrorKind::TrailingText => "more text follows the value".into(),
        JsonParseErrorKind::TooDeep => format!("nested more than {max_depth} levels deep"),
        JsonParseErrorKind::TooLarge => format!("more than {MAX_TOKENS} keys and values"),
        JsonParseErrorKind::NumberTooLong => {
            format!("a number has more than {MAX_NUMBER_DIGITS} digits")
        }
        JsonParseErrorKind::KeyTooLong => format!("a key has more than {MAX_KEY_BYTES} bytes"),
        JsonParseErrorKind::StringTooLong => {
            format!("a string has more than {MAX_STRING_LENGTH} characters")
        }
    };
    let exceeds_limit = matches!(
        error.kind,
        JsonParseErrorKind::TooDeep
            | JsonParseErrorKind::TooLarge
            | JsonParseErrorKind::NumberTooLong
            | JsonParseErrorKind::KeyTooLong
            | JsonParseErrorKind::StringTooLong
    );
    ValidationError::new(format_path(program, segments), message, exceeds_limit)
}

/// `evaluator` is a new one, for finding the most specific cause of `failure`.
#[cold]
pub(super) fn explain_failure<'p>(
    program: &JsonSchemaProgram,
    mut evaluator: SchemaEvaluator<'p>,
    document: &TapeDocument,
    mut failure: EvaluationFailure<'p>,
) -> Box<ValidationError> {
    while let FailureCause::Keyword(
        CompiledKeyword::AnyOf(branches) | CompiledKeyword::OneOf(branches),
    ) = failure.cause
        && let Some(branch_failure) = find_plausible_branch_failure(
            &mut evaluator,
            branches,
            document.get_value(failure.token_index),
        )
    {
        failure = branch_failure;
    }
    let mut path = format_path(program, iter_path(document.get_root(), failure.token_index));
    if let FailureCause::MissingProperty(name) = failure.cause {
        path.extend([".", name]);
    }
    let message = describe_failure_cause(failure.cause, document.get_value(failure.token_index));
    ValidationError::new(
        path,
        message,
        matches!(failure.cause, FailureCause::Limit(_)),
    )
}

/// Returns the failure of the only plausible branch. The others expect a different type, or a
/// different constant as the value or in one of its direct properties.
fn find_plausible_branch_failure<'p>(
    evaluator: &mut SchemaEvaluator<'p>,
    branches: &[SchemaBranch],
    value: JsonValueView,
) -> Option<EvaluationFailure<'p>> {
    let (mut plausible_failures, mut constant_failures) = (Vec::new(), Vec::new());
    for branch in branches {
        let failure = evaluator.evaluate_node(branch.node, value, None).err()?;
        let is_own_failure = failure.token_index == value.token_index;
        match failure.cause {
            FailureCause::Limit(_) => return None,
            FailureCause::Type(_) if is_own_failure => {}
            FailureCause::Keyword(CompiledKeyword::Enum(_)) if is_own_failure => {
                constant_failures.push(failure)
            }
            _ if evaluator.matches_discriminators(branch, value).ok()? => {
                plausible_failures.push(failure)
            }
            _ => constant_failures.push(failure),
        }
    }
    match (&plausible_failures[..], &constant_failures[..]) {
        ([failure], _) | ([], [failure]) => Some(*failure),
        _ => None,
    }
}

/// Yields the path from `value` to its descendant at `token_index`.
fn iter_path(
    mut value: JsonValueView,
    token_index: usize,
) -> impl Iterator<Item = JsonPathSegment> {
    let ends_after_target = move |child: &JsonValueView| child.get_next_index() > token_index;
    std::iter::from_fn(move || {
        let (segment, child) = match value.get_kind() {
            _ if value.token_index == token_index => return None,
            TapeTokenKind::Array => (
                JsonPathSegment::Item,
                value.iter_items().find(ends_after_target)?,
            ),
            _ => {
                let (key, member) = value
                    .iter_members()
                    .find(|(_, member)| ends_after_target(member))?;
                (JsonPathSegment::Member(key.get_text()), member)
            }
        };
        value = child;
        Some(segment)
    })
}

/// Formats `segments`, with `{}` for each name that the schema does not declare at that position.
fn format_path<'a>(
    program: &JsonSchemaProgram,
    mut segments: impl Iterator<Item = JsonPathSegment<'a>>,
) -> String {
    let mut path = program.title.as_deref().map_or("$".into(), truncate_text);
    let mut nodes = vec![JsonSchemaProgram::ROOT];
    for segment in segments.by_ref().take(MAX_PATH_SEGMENTS) {
        let is_declared;
        (nodes, is_declared) = find_child_nodes(program, nodes, segment);
        match segment {
            JsonPathSegment::Member(name) if is_declared => path.extend([".", name]),
            JsonPathSegment::Member(_) => path.push_str("{}"),
            JsonPathSegment::Item => path.push_str("[]"),
        }
    }
    path + segments.next().map_or("", |_| "...")
}

/// Returns the nodes that may apply at `segment` below `nodes`, and whether they declare its name.
fn find_child_nodes(
    program: &JsonSchemaProgram,
    mut nodes: Vec<NodeIndex>,
    segment: JsonPathSegment,
) -> (Vec<NodeIndex>, bool) {
    let (mut declared_nodes, mut other_nodes) = (Vec::new(), Vec::new());
    let mut visited = HashSet::new();
    while let Some(index) = nodes.pop() {
        if !visited.insert(index) {
            continue;
        }
        for keyword in &program.nodes[index].keywords {
            match (keyword, segment) {
                (CompiledKeyword::Members(members), JsonPathSegment::Member(name)) => {
                    declared_nodes.extend(
                        members
                            .properties
                            .get(name)
                            .and_then(|property| property.node),
                    );
                    other_nodes.extend(
                        members
                            .patterns
                            .iter()
                            .map(|(_, node)| *node)
                            .chain(members.additional),
                    );
                }
                (CompiledKeyword::Items(items), JsonPathSegment::Item) => {
                    other_nodes.extend(items.prefix.iter().chain(&items.rest))
                }
                (CompiledKeyword::Contains(contains), JsonPathSegment::Item) => {
                    other_nodes.push(contains.node)
                }
                (CompiledKeyword::UnevaluatedItems(node), JsonPathSegment::Item)
                | (CompiledKeyword::UnevaluatedProperties(node), JsonPathSegment::Member(_)) => {
                    other_nodes.push(*node)
                }
                _ => nodes.extend(keyword.list_same_value_nodes()),
            }
        }
    }
    if declared_nodes.is_empty() {
        (other_nodes, false)
    } else {
        (declared_nodes, true)
    }
}

fn describe_failure_cause(cause: FailureCause, value: JsonValueView) -> String {
    match cause {
        FailureCause::Limit(ExceededLimit::Steps) => {
            "the schema takes too many steps to validate a payload of this size".into()
        }
        FailureCause::Limit(ExceededLimit::PatternSteps) => {
            "the schema's patterns take too many steps to match a payload of this size".into()
        }
        FailureCause::Limit(ExceededLimit::Stack) => {
            "nested too deeply to validate against this schema".into()
        }
        FailureCause::Type(JsonTypeSet::EMPTY) => "the schema allows no value here".into(),
        FailureCause::Type(types) => format!(
            "expected {}, found {}",
            describe_types(types),
            describe_value(value)
        ),
        FailureCause::Keyword(keyword) => describe_violation(keyword, value),
        FailureCause::MissingProperty(_) => "a required property is missing".into(),
        FailureCause::AdditionalProperty => "has a property that the schema does not allow".into(),
        FailureCause::AdditionalItem => "has an item that the schema does not allow".into(),
        FailureCause::MultipleBranches => "matches more than one branch of oneOf".into(),
        FailureCause::TooFewMatches(1) => "no item matches contains".into(),
        FailureCause::TooFewMatches(min) => format!("fewer than {min} items match contains"),
        FailureCause::TooManyMatches(max) => format!("more than {max} items match contains"),
    }
}

fn describe_violation(keyword: &CompiledKeyword, value: JsonValueView) -> String {
    match keyword {
        CompiledKeyword::Enum(keyword) => format!("must be {}", keyword.description),
        CompiledKeyword::Bound(bound) => {
            let relation = match (bound.ordering.is_gt(), bound.is_exclusive) {
                (true, false) => "at least",
                (true, true) => "greater than",
                (false, false) => "at most",
                (false, true) => "less than",
            };
            format!("must be {relation} {}", truncate_text(&bound.limit.literal))
        }
        CompiledKeyword::MultipleOf(divisor) => format!(
            "must be a multiple of {}",
            truncate_text(&divisor.number.literal)
        ),
        CompiledKeyword::Length(range) if (value.get_text().chars().count() as i64) < range.min => {
            format!("shorter than the minimum length of {}", range.min)
        }
        CompiledKeyword::Length(range) => {
            format!("longer than the maximum length of {}", range.max)
        }
        CompiledKeyword::Pattern(pattern) => format!(
            "does not match the pattern {}",
            truncate_text(pattern.as_str())
        ),
        CompiledKeyword::Format(format) => format!("not a valid {}", format.name),
        CompiledKeyword::ItemCount(range) => describe_child_count("items", *range, value),
        CompiledKeyword::MemberCount(range) => describe_child_count("properties", *range, value),
        CompiledKeyword::UniqueItems => "two items are equal".into(),
        CompiledKeyword::PropertyNames(_) => "a property's name violates propertyNames".into(),
        CompiledKeyword::AnyOf(_) => {
            format!("{} matches no branch of anyOf", describe_value(value))
        }
        CompiledKeyword::OneOf(_) => {
            format!("{} matches no branch of oneOf", describe_value(value))
        }
        CompiledKeyword::Not(_) => "matches a schema that it must not".into(),
        // The other keywords report the failure of a subschema, or a cause of their own.
        _ => "does not match the schema".into(),
    }
}

fn describe_child_count(
    children: &str,
    CountRange { min, max }: CountRange,
    value: JsonValueView,
) -> String {
    if (value.get_child_count() as i64) < min {
        format!("fewer {children} than the minimum of {min}")
    } else {
        format!("more {children} than the maximum of {max}")
    }
}

fn describe_value(value: JsonValueView) -> String {
    describe_types(match get_json_types(value) {
        JsonTypeSet::INTEGER_LITERAL => JsonTypeSet::NUMBER,
        types => types,
    })
}

fn describe_types(types: JsonTypeSet) -> String {
    let number = match types.contains(JsonTypeSet::NUMBER) {
        true => "a number",
        false => "an integer",
    };
    let names = [
        (JsonTypeSet::NULL, "null"),
        (JsonTypeSet::BOOLEAN, "a boolean"),
        (JsonTypeSet::INTEGER_LITERAL, number),
        (JsonTypeSet::STRING, "a string"),
        (JsonTypeSet::ARRAY, "an array"),
        (JsonTypeSet::OBJECT, "an object"),
    ];
    let names = names
        .into_iter()
        .filter(|(member, _)| types.contains(*member));
    names.map(|(_, name)| name).collect::<Vec<_>>().join(" or ")
}
