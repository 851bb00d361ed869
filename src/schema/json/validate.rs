//! Evaluates a program on a tokenized payload, and stops at the first failure.

use std::sync::Arc;

use foldhash::HashMap;

use super::equality::are_items_unique;
use super::evaluated_set::EvaluatedChildSet;
use super::meter::{ExceededLimit, StepMeter};
use super::number::DecimalView;
use super::program::{
    CompiledKeyword, ContainsConstraint, CountRange, IfThenElse, ItemConstraints,
    JsonSchemaProgram, JsonTypeSet, MemberConstraints, NodeIndex, SchemaBranch, SchemaNode,
};
use super::tape::TapeTokenKind;
use super::tape_view::JsonValueView;
use crate::schema::Leniency;

/// Bounds the cache of one evaluation at a few MiB.
const MAX_CACHED_RESULTS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct EvaluationFailure<'p> {
    pub(super) cause: FailureCause<'p>,
    /// The value that failed.
    pub(super) token_index: usize,
}

#[derive(Clone, Copy)]
pub(super) enum FailureCause<'p> {
    /// The evaluation was aborted. No `not` or `anyOf` may turn this into a success.
    Limit(ExceededLimit),
    Type(JsonTypeSet),
    Keyword(&'p CompiledKeyword),
    MissingProperty(&'p Arc<str>),
    AdditionalProperty,
    AdditionalItem,
    MultipleBranches,
    TooFewMatches(i64),
    TooManyMatches(i64),
}

type Outcome<'p, T = ()> = Result<T, EvaluationFailure<'p>>;

/// `Some` only below an `unevaluated` keyword.
type Tracking<'e> = Option<&'e mut EvaluatedChildSet>;

pub(super) struct SchemaEvaluator<'p> {
    nodes: &'p [SchemaNode],
    meter: StepMeter,
    skips_formats: bool,
    /// The result of a `$ref`'s target on a container. Without it, two branches that both recurse
    /// take time exponential in the depth of the payload.
    cache: Option<HashMap<(NodeIndex, usize), Outcome<'p>>>,
}

impl<'p> SchemaEvaluator<'p> {
    #[inline]
    pub(super) fn new(
        program: &'p JsonSchemaProgram,
        payload_bytes: usize,
        leniency: Leniency,
    ) -> Self {
        SchemaEvaluator {
            nodes: &program.nodes,
            meter: StepMeter::new(payload_bytes),
            skips_formats: leniency.formats,
            cache: None,
        }
    }

    /// On failure, the contents of `evaluated` are unspecified.
    #[inline]
    pub(super) fn evaluate_node(
        &mut self,
        index: NodeIndex,
        value: JsonValueView,
        evaluated: Tracking,
    ) -> Outcome<'p> {
        let node = &self.nodes[index];
        self.meter.charge_steps(1)?;
        if !node.types.contains(get_json_types(value)) && !self.is_allowed_integer(node, value)? {
            return report_failure(FailureCause::Type(node.types), value);
        }
        if node.keywords.is_empty() {
            Ok(())
        } else if value.is_container() && node.has_unevaluated_keyword {
            let mut own_set = EvaluatedChildSet::default();
            self.evaluate_keywords(node, value, Some(&mut own_set))?;
            self.merge_evaluated_sets(evaluated, &own_set)
        } else {
            self.evaluate_keywords(node, value, evaluated)
        }
    }

    /// Whether `value` is an integer such as `1.0`, and `node` allows those.
    fn is_allowed_integer(&mut self, node: &SchemaNode, value: JsonValueView) -> Outcome<'p, bool> {
        Ok(value.get_kind() == TapeTokenKind::Float
            && node.types.contains(JsonTypeSet::INTEGER)
            && DecimalView::from_literal(self.read_text(value)?).is_integer())
    }

    fn evaluate_keywords(
        &mut self,
        node: &'p SchemaNode,
        value: JsonValueView,
        mut evaluated: Tracking,
    ) -> Outcome<'p> {
        self.meter.charge_call()?;
        let kind = value.get_kind();
        for keyword in &node.keywords {
            let evaluated = evaluated.as_deref_mut();
            let outcome = match (keyword, kind) {
                (CompiledKeyword::Members(members), TapeTokenKind::Object) => {
                    self.evaluate_members(members, value, evaluated)
                }
                (CompiledKeyword::Items(items), TapeTokenKind::Array) => {
                    self.evaluate_items(items, value, evaluated)
                }
                (CompiledKeyword::Ref(target), _) => {
                    self.evaluate_reference(*target, value, evaluated)
                }
                (CompiledKeyword::AllOf(nodes), _) => self.evaluate_all_of(nodes, value, evaluated),
                (CompiledKeyword::AnyOf(branches) | CompiledKeyword::OneOf(branches), _) => {
                    self.evaluate_branches(keyword, branches, value, evaluated)
                }
                (CompiledKeyword::Conditional(conditional), _) => {
                    self.evaluate_conditional(conditional, value, evaluated)
                }
                (CompiledKeyword::Dependency { name, node }, TapeTokenKind::Object) => {
                    self.evaluate_dependency(name, *node, value, evaluated)
                }
                (CompiledKeyword::Contains(contains), TapeTokenKind::Array) => {
                    self.evaluate_contains(contains, value, evaluated)
                }
                (CompiledKeyword::UnevaluatedItems(node), TapeTokenKind::Array)
                | (CompiledKeyword::UnevaluatedProperties(node), TapeTokenKind::Object) => {
                    self.evaluate_unevaluated_children(*node, value, evaluated)
                }
                _ => self.evaluate_assertion(keyword, value),
            };
            outcome?;
        }
        Ok(())
    }

    /// Evaluates a keyword that reports its own failure, rather than a subschema's.
    #[inline]
    fn evaluate_assertion(
        &mut self,
        keyword: &'p CompiledKeyword,
        value: JsonValueView,
    ) -> Outcome<'p> {
        use TapeTokenKind::{Array, DecodedString, Float, Integer, Object, String};
        let is_valid = match (keyword, value.get_kind()) {
            (CompiledKeyword::Enum(keyword), _) => {
                keyword.constants.contains_value(value, &mut self.meter)?
            }
            (CompiledKeyword::Bound(bound), Integer | Float) => {
                let ordering = bound.limit.compare_literal(self.read_text(value)?);
                ordering == bound.ordering || ordering.is_eq() && !bound.is_exclusive
            }
            (CompiledKeyword::MultipleOf(divisor), Integer | Float) => {
                self.meter
                    .charge_steps((value.get_text().len() + divisor.get_max_shift()) / 2)?;
                DecimalView::from_literal(value.get_text()).is_multiple_of(divisor)
            }
            (CompiledKeyword::Length(range), String | DecodedString) => {
                is_length_in_range(self.read_text(value)?, *range)
            }
            (CompiledKeyword::Pattern(pattern), String | DecodedString) => {
                self.meter.match_pattern(pattern, value.get_text())?
            }
            (CompiledKeyword::Format(format), String | DecodedString) if !self.skips_formats => {
                self.meter.charge_steps(1 + value.get_text().len() / 2)?;
                (format.is_valid)(value.get_text())
            }
            (CompiledKeyword::ItemCount(range), Array)
            | (CompiledKeyword::MemberCount(range), Object) => {
                range.contains(value.get_child_count())
            }
            (CompiledKeyword::UniqueItems, Array) => are_items_unique(value, &mut self.meter)?,
            (CompiledKeyword::PropertyNames(node), Object) => {
                self.are_property_names_valid(*node, value)?
            }
            (CompiledKeyword::Not(node), _) => !self.matches_node(*node, value, None)?,
            _ => {
                self.meter.charge_steps(1)?;
                true
            }
        };
        if is_valid {
            Ok(())
        } else {
            report_failure(FailureCause::Keyword(keyword), value)
        }
    }

    fn evaluate_members(
        &mut self,
        members: &'p MemberConstraints,
        object: JsonValueView,
        mut evaluated: Tracking,
    ) -> Outcome<'p> {
        let mut required_count = 0;
        for (index, (key, member)) in object.iter_members().enumerate() {
            let name = self.read_text(key)?;
            let mut is_evaluated = false;
            if let Some(property) = members.properties.get(name) {
                required_count += usize::from(property.is_required);
                if let Some(node) = property.node {
                    self.evaluate_node(node, member, None)?;
                    is_evaluated = true;
                }
            }
            for (pattern, node) in &members.patterns {
                if self.meter.match_pattern(pattern, name)? {
                    self.evaluate_node(*node, member, None)?;
                    is_evaluated = true;
                }
            }
            if !is_evaluated && let Some(node) = members.additional {
                self.evaluate_additional_child(node, object, member)?;
                is_evaluated = true;
            }
            if is_evaluated && let Some(evaluated) = &mut evaluated {
                evaluated.insert(index);
            }
        }
        if required_count < members.required.len() {
            return self.report_missing_property(members, object);
        }
        Ok(())
    }

    fn report_missing_property(
        &mut self,
        members: &'p MemberConstraints,
        object: JsonValueView,
    ) -> Outcome<'p> {
        // Searching for each name would be quadratic in a large object.
        let sorted_names = (object.get_child_count() > 32).then(|| {
            let mut names: Vec<_> = object
                .iter_members()
                .map(|(key, _)| key.get_text())
                .collect();
            names.sort_unstable();
            names
        });
        for name in &members.required {
            self.meter.charge_steps(4 + name.len() / 16)?;
            let is_present = match &sorted_names {
                Some(names) => names.binary_search(&&**name).is_ok(),
                None => object.find_member(name).is_some(),
            };
            if !is_present {
                return report_failure(FailureCause::MissingProperty(name), object);
            }
        }
        Ok(())
    }

    fn evaluate_items(
        &mut self,
        items: &'p ItemConstraints,
        array: JsonValueView,
        mut evaluated: Tracking,
    ) -> Outcome<'p> {
        for (index, item) in array.iter_items().enumerate() {
            match (items.prefix.get(index), items.rest) {
                (Some(&node), _) => self.evaluate_node(node, item, None)?,
                (None, Some(node)) => self.evaluate_additional_child(node, array, item)?,
                (None, None) => break,
            }
            if let Some(evaluated) = &mut evaluated {
                evaluated.insert(index);
            }
        }
        Ok(())
    }

    /// Evaluates a member or an item that the schema does not list. If none is allowed, the failure
    /// is the container's.
    #[inline(always)]
    fn evaluate_additional_child(
        &mut self,
        node: NodeIndex,
        container: JsonValueView,
        child: JsonValueView,
    ) -> Outcome<'p> {
        match container.get_kind() {
            _ if self.nodes[node].types != JsonTypeSet::EMPTY => {
                self.evaluate_node(node, child, None)
            }
            TapeTokenKind::Object => report_failure(FailureCause::AdditionalProperty, container),
            _ => report_failure(FailureCause::AdditionalItem, container),
        }
    }

    /// Evaluates `unevaluatedItems` or `unevaluatedProperties`.
    fn evaluate_unevaluated_children(
        &mut self,
        node: NodeIndex,
        container: JsonValueView,
        evaluated: Tracking,
    ) -> Outcome<'p> {
        let Some(evaluated) = evaluated else {
            return Ok(());
        };
        self.meter.charge_steps(container.get_child_count())?;
        let is_array = container.get_kind() == TapeTokenKind::Array;
        let mut evaluate_child = |(index, child)| match evaluated.insert(index) {
            true => self.evaluate_additional_child(node, container, child),
            false => Ok(()),
        };
        if is_array {
            container
                .iter_items()
                .enumerate()
                .try_for_each(&mut evaluate_child)
        } else {
            container
                .iter_members()
                .map(|(_, member)| member)
                .enumerate()
                .try_for_each(&mut evaluate_child)
        }
    }

    fn evaluate_contains(
        &mut self,
        contains: &ContainsConstraint,
        array: JsonValueView,
        evaluated: Tracking,
    ) -> Outcome<'p> {
        let CountRange { min, max } = contains.match_count;
        let mut evaluated = evaluated.filter(|_| contains.marks_items);
        let mut match_count = 0;
        for (index, item) in array.iter_items().enumerate() {
            if match_count >= min && max == i64::MAX && evaluated.is_none() {
                break;
            }
            if self.matches_node(contains.node, item, None)? {
                match_count += 1;
                if let Some(evaluated) = &mut evaluated {
                    evaluated.insert(index);
                }
            }
        }
        match match_count {
            _ if match_count < min => report_failure(FailureCause::TooFewMatches(min), array),
            _ if match_count > max => report_failure(FailureCause::TooManyMatches(max), array),
            _ => Ok(()),
        }
    }

    fn are_property_names_valid(
        &mut self,
        node: NodeIndex,
        object: JsonValueView,
    ) -> Outcome<'p, bool> {
        for (key, _) in object.iter_members() {
            if !self.matches_node(node, key, None)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn evaluate_dependency(
        &mut self,
        name: &str,
        node: NodeIndex,
        object: JsonValueView,
        evaluated: Tracking,
    ) -> Outcome<'p> {
        match self.find_member(object, name)? {
            Some(_) => self.evaluate_node(node, object, evaluated),
            None => Ok(()),
        }
    }

    #[inline]
    fn evaluate_reference(
        &mut self,
        target: NodeIndex,
        value: JsonValueView,
        evaluated: Tracking,
    ) -> Outcome<'p> {
        if self.meter.should_cache_results() && evaluated.is_none() && value.is_container() {
            return self.evaluate_with_cache(target, value);
        }
        self.evaluate_node(target, value, evaluated)
    }

    #[cold]
    fn evaluate_with_cache(&mut self, node: NodeIndex, value: JsonValueView) -> Outcome<'p> {
        let key = (node, value.token_index);
        if let Some(outcome) = self.cache.get_or_insert_default().get(&key) {
            return *outcome;
        }
        let outcome = self.evaluate_node(node, value, None);
        let cache = self.cache.get_or_insert_default();
        if cache.len() == MAX_CACHED_RESULTS {
            cache.clear();
        }
        cache.insert(key, outcome);
        outcome
    }

    fn evaluate_all_of(
        &mut self,
        nodes: &[NodeIndex],
        value: JsonValueView,
        mut evaluated: Tracking,
    ) -> Outcome<'p> {
        for &node in nodes {
            self.evaluate_node(node, value, evaluated.as_deref_mut())?;
        }
        Ok(())
    }

    /// Evaluates `keyword`, which is an `anyOf` or a `oneOf`.
    fn evaluate_branches(
        &mut self,
        keyword: &'p CompiledKeyword,
        branches: &[SchemaBranch],
        value: JsonValueView,
        mut evaluated: Tracking,
    ) -> Outcome<'p> {
        let is_exclusive = matches!(keyword, CompiledKeyword::OneOf(_));
        let mut has_match = false;
        for branch in branches {
            if !self.matches_discriminators(branch, value)?
                || !self.matches_node(branch.node, value, evaluated.as_deref_mut())?
            {
                continue;
            }
            if is_exclusive && has_match {
                return report_failure(FailureCause::MultipleBranches, value);
            }
            has_match = true;
            if !is_exclusive && evaluated.is_none() {
                break;
            }
        }
        if has_match {
            Ok(())
        } else {
            report_failure(FailureCause::Keyword(keyword), value)
        }
    }

    #[inline]
    pub(super) fn matches_discriminators(
        &mut self,
        branch: &SchemaBranch,
        value: JsonValueView,
    ) -> Outcome<'p, bool> {
        for discriminator in &branch.discriminators {
            if value.get_kind() == TapeTokenKind::Object
                && let Some(member) = self.find_member(value, &discriminator.name)?
                && !self.matches_node(discriminator.node, member, None)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn evaluate_conditional(
        &mut self,
        conditional: &IfThenElse,
        value: JsonValueView,
        mut evaluated: Tracking,
    ) -> Outcome<'p> {
        let is_match = self.matches_node(conditional.if_node, value, evaluated.as_deref_mut())?;
        match if is_match {
            conditional.then_node
        } else {
            conditional.else_node
        } {
            Some(node) => self.evaluate_node(node, value, evaluated),
            None => Ok(()),
        }
    }

    /// Fails only on a limit. Adds to `evaluated` only if the node matches.
    #[inline]
    fn matches_node(
        &mut self,
        node: NodeIndex,
        value: JsonValueView,
        evaluated: Tracking,
    ) -> Outcome<'p, bool> {
        let mut own_set = EvaluatedChildSet::default();
        match self.evaluate_node(node, value, evaluated.is_some().then_some(&mut own_set)) {
            Ok(()) => self
                .merge_evaluated_sets(evaluated, &own_set)
                .map(|()| true),
            Err(
                failure @ EvaluationFailure {
                    cause: FailureCause::Limit(_),
                    ..
                },
            ) => Err(failure),
            Err(_) => Ok(false),
        }
    }

    #[inline]
    fn merge_evaluated_sets(
        &mut self,
        target: Tracking,
        source: &EvaluatedChildSet,
    ) -> Outcome<'p> {
        if let Some(target) = target {
            self.meter.charge_steps(source.get_word_count())?;
            target.insert_all(source);
        }
        Ok(())
    }

    #[inline]
    fn find_member<'v>(
        &mut self,
        object: JsonValueView<'v>,
        name: &str,
    ) -> Result<Option<JsonValueView<'v>>, ExceededLimit> {
        let step_count = object.get_child_count().saturating_mul(1 + name.len() / 64) / 4;
        self.meter.charge_steps(1 + step_count)?;
        Ok(object.find_member(name))
    }

    #[inline(always)]
    fn read_text<'v>(&mut self, value: JsonValueView<'v>) -> Result<&'v str, ExceededLimit> {
        let text = value.get_text();
        self.meter.charge_text(text).map(|()| text)
    }
}

impl From<ExceededLimit> for EvaluationFailure<'_> {
    #[cold]
    fn from(limit: ExceededLimit) -> Self {
        EvaluationFailure {
            cause: FailureCause::Limit(limit),
            token_index: 0,
        }
    }
}

#[inline(always)]
fn report_failure<'p>(cause: FailureCause<'p>, value: JsonValueView) -> Outcome<'p> {
    Err(EvaluationFailure {
        cause,
        token_index: value.token_index,
    })
}

/// Returns the types that a node must allow for any value of this kind.
#[inline(always)]
pub(super) fn get_json_types(value: JsonValueView) -> JsonTypeSet {
    match value.get_kind() {
        TapeTokenKind::Null => JsonTypeSet::NULL,
        TapeTokenKind::False | TapeTokenKind::True => JsonTypeSet::BOOLEAN,
        TapeTokenKind::Integer => JsonTypeSet::INTEGER_LITERAL,
        TapeTokenKind::Float => JsonTypeSet::NUMBER,
        TapeTokenKind::String | TapeTokenKind::DecodedString | TapeTokenKind::ShadowedKey => {
            JsonTypeSet::STRING
        }
        TapeTokenKind::Array => JsonTypeSet::ARRAY,
        TapeTokenKind::Object => JsonTypeSet::OBJECT,
    }
}

#[inline]
fn is_length_in_range(text: &str, range: CountRange) -> bool {
    // A character takes one to four bytes, so the byte length usually decides without counting.
    range.contains(text.len()) && range.contains(text.len().div_ceil(4))
        || range.contains(text.chars().count())
}
