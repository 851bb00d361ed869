//! The compiled form of a schema: one node for each subschema, with every `$ref` resolved.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;

use super::equality::ConstantSet;
use super::formats::StringFormat;
use super::number::{Divisor, SchemaNumber};
use crate::schema::heap_size::{HeapSize, impl_heap_size};
use crate::schema::pattern::RegexPattern;

/// An index into [`JsonSchemaProgram::nodes`].
pub(super) type NodeIndex = usize;

#[derive(Debug)]
pub(super) struct JsonSchemaProgram {
    pub(super) nodes: Vec<SchemaNode>,
    pub(super) title: Option<String>,
    /// The size of the distinct patterns, which the nodes share.
    pub(super) pattern_bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct SchemaNode {
    /// Empty for the schema `false`.
    pub(super) types: JsonTypeSet,
    pub(super) keywords: Box<[CompiledKeyword]>,
    /// Whether `keywords` ends with one or both of the `unevaluated` keywords.
    pub(super) has_unevaluated_keyword: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct JsonTypeSet(pub(super) u8);

#[derive(Debug)]
pub(super) enum CompiledKeyword {
    Enum(Box<EnumConstraint>),
    Bound(Box<NumericBound>),
    MultipleOf(Box<Divisor>),
    Length(CountRange),
    Pattern(Arc<RegexPattern>),
    Format(StringFormat),
    ItemCount(CountRange),
    Items(Box<ItemConstraints>),
    Contains(Box<ContainsConstraint>),
    UniqueItems,
    MemberCount(CountRange),
    Members(Box<MemberConstraints>),
    PropertyNames(NodeIndex),
    /// Applies `node` to an object that has the member `name`.
    Dependency {
        name: Box<str>,
        node: NodeIndex,
    },
    Ref(NodeIndex),
    AllOf(Box<[NodeIndex]>),
    AnyOf(Box<[SchemaBranch]>),
    OneOf(Box<[SchemaBranch]>),
    Not(NodeIndex),
    Conditional(Box<IfThenElse>),
    UnevaluatedItems(NodeIndex),
    UnevaluatedProperties(NodeIndex),
}

/// An `enum` or a `const`.
#[derive(Debug)]
pub(super) struct EnumConstraint {
    pub(super) constants: ConstantSet,
    /// Completes the sentence "must be ...".
    pub(super) description: String,
}

#[derive(Debug)]
pub(super) struct NumericBound {
    pub(super) limit: SchemaNumber,
    /// How a valid value compares to `limit`.
    pub(super) ordering: Ordering,
    pub(super) is_exclusive: bool,
}

/// Inclusive. Signed, because Java accepts negative limits.
#[derive(Clone, Copy, Debug)]
pub(super) struct CountRange {
    pub(super) min: i64,
    pub(super) max: i64,
}

#[derive(Debug)]
pub(super) struct ItemConstraints {
    pub(super) prefix: Box<[NodeIndex]>,
    pub(super) rest: Option<NodeIndex>,
}

#[derive(Debug)]
pub(super) struct ContainsConstraint {
    pub(super) node: NodeIndex,
    pub(super) match_count: CountRange,
    /// Whether a matching item counts as evaluated, as it does from draft 2020-12.
    pub(super) marks_items: bool,
}

/// The keywords that are evaluated in one pass over an object's members.
#[derive(Debug, Default)]
pub(super) struct MemberConstraints {
    pub(super) properties: HashMap<Arc<str>, PropertySchema>,
    /// Without duplicates.
    pub(super) required: Vec<Arc<str>>,
    pub(super) patterns: Vec<(Arc<RegexPattern>, NodeIndex)>,
    pub(super) additional: Option<NodeIndex>,
}

#[derive(Debug, Default)]
pub(super) struct PropertySchema {
    /// `None` for a name that is only in `required`.
    pub(super) node: Option<NodeIndex>,
    pub(super) is_required: bool,
}

#[derive(Debug)]
pub(super) struct SchemaBranch {
    pub(super) node: NodeIndex,
    pub(super) discriminators: Vec<Discriminator>,
}

/// A property of a branch that only allows constants. Evaluating it first rules out most branches
/// without descending into the other members.
#[derive(Clone, Debug)]
pub(super) struct Discriminator {
    pub(super) name: Arc<str>,
    pub(super) node: NodeIndex,
}

#[derive(Debug)]
pub(super) struct IfThenElse {
    pub(super) if_node: NodeIndex,
    pub(super) then_node: Option<NodeIndex>,
    pub(super) else_node: Option<NodeIndex>,
}

impl JsonSchemaProgram {
    pub(super) const ROOT: NodeIndex = 0;
}

impl JsonTypeSet {
    pub(super) const EMPTY: JsonTypeSet = JsonTypeSet(0);
    pub(super) const NULL: JsonTypeSet = JsonTypeSet(1);
    pub(super) const BOOLEAN: JsonTypeSet = JsonTypeSet(1 << 1);
    /// A number that is written without a fraction or an exponent: draft 4's `integer`.
    pub(super) const INTEGER_LITERAL: JsonTypeSet = JsonTypeSet(1 << 2);
    /// Also includes `1.0`.
    pub(super) const INTEGER: JsonTypeSet = JsonTypeSet(0b11 << 2);
    pub(super) const NUMBER: JsonTypeSet = JsonTypeSet(0b111 << 2);
    pub(super) const STRING: JsonTypeSet = JsonTypeSet(1 << 5);
    pub(super) const ARRAY: JsonTypeSet = JsonTypeSet(1 << 6);
    pub(super) const OBJECT: JsonTypeSet = JsonTypeSet(1 << 7);
    pub(super) const ALL: JsonTypeSet = JsonTypeSet(u8::MAX);

    #[inline(always)]
    pub(super) fn contains(self, other: JsonTypeSet) -> bool {
        self.0 & other.0 == other.0
    }
}

impl CountRange {
    #[inline(always)]
    pub(super) fn contains(self, count: usize) -> bool {
        (self.min..=self.max).contains(&(count as i64))
    }
}

impl CompiledKeyword {
    /// Lists the subschemas that apply to the same value as this keyword.
    pub(super) fn list_same_value_nodes(&self) -> Vec<NodeIndex> {
        match self {
            CompiledKeyword::Ref(node)
            | CompiledKeyword::Not(node)
            | CompiledKeyword::Dependency { node, .. } => {
                vec![*node]
            }
            CompiledKeyword::AllOf(nodes) => nodes.to_vec(),
            CompiledKeyword::AnyOf(branches) | CompiledKeyword::OneOf(branches) => {
                branches.iter().map(|branch| branch.node).collect()
            }
            CompiledKeyword::Conditional(conditional) => {
                let nodes = [
                    Some(conditional.if_node),
                    conditional.then_node,
                    conditional.else_node,
                ];
                nodes.into_iter().flatten().collect()
            }
            _ => Vec::new(),
        }
    }
}

impl_heap_size! {
    SchemaNode { keywords }
    EnumConstraint { constants, description }
    NumericBound { limit }
    ItemConstraints { prefix }
    MemberConstraints { properties, required, patterns }
    SchemaBranch { discriminators }
    PropertySchema {}
    Discriminator {}
    // Counted in `JsonSchemaProgram::pattern_bytes`.
    Arc<RegexPattern> {}
}

impl HeapSize for JsonSchemaProgram {
    fn estimate_heap_bytes(&self) -> usize {
        self.nodes.estimate_heap_bytes() + self.title.estimate_heap_bytes() + self.pattern_bytes
    }
}

impl HeapSize for CompiledKeyword {
    fn estimate_heap_bytes(&self) -> usize {
        use CompiledKeyword as K;
        match self {
            K::Enum(constants) => constants.estimate_heap_bytes(),
            K::Bound(bound) => bound.estimate_heap_bytes(),
            K::MultipleOf(divisor) => divisor.estimate_heap_bytes(),
            K::Items(items) => items.estimate_heap_bytes(),
            K::Members(members) => members.estimate_heap_bytes(),
            K::Dependency { name, .. } => name.estimate_heap_bytes(),
            K::AllOf(nodes) => nodes.estimate_heap_bytes(),
            K::AnyOf(branches) | K::OneOf(branches) => branches.estimate_heap_bytes(),
            K::Contains(_) => size_of::<ContainsConstraint>(),
            K::Conditional(_) => size_of::<IfThenElse>(),
            K::Length(_)
            | K::Pattern(_)
            | K::Format(_)
            | K::ItemCount(_)
            | K::UniqueItems
            | K::MemberCount(_)
            | K::PropertyNames(_)
            | K::Ref(_)
            | K::Not(_)
            | K::UnevaluatedItems(_)
            | K::UnevaluatedProperties(_) => 0,
        }
    }
}
