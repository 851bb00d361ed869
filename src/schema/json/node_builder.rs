//! Allocates the nodes and patterns of a program, each once, within the limit on its size.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::draft::JsonSchemaDialect;
use super::dynamic_scope::DynamicScopes;
use super::error::{JsonSchemaError, MAX_PATTERNS, MAX_PROGRAM_BYTES, truncate_text};
use super::parse::SchemaLocation;
use super::program::{NodeIndex, SchemaNode};
use super::references::ReferenceResolver;
use super::uri::split_fragment;
use crate::schema::SchemaCompileError;
use crate::schema::json_text::{Json, format_canonical};
use crate::schema::pattern::RegexPattern;

/// The estimated size of a node, a keyword, a name or a constant, without its text.
const ELEMENT_BYTES: usize = 96;

/// A subschema to compile.
#[derive(Clone, Copy)]
pub(super) struct Subschema<'a> {
    pub(super) location: SchemaLocation<'a>,
    pub(super) dialect: JsonSchemaDialect,
    scope_index: usize,
}

pub(super) struct SchemaNodeBuilder<'a> {
    pub(super) resolver: ReferenceResolver<'a>,
    pub(super) nodes: Vec<SchemaNode>,
    /// The subschemas whose nodes are still placeholders.
    pub(super) pending: VecDeque<(NodeIndex, Subschema<'a>)>,
    node_indexes: HashMap<(*const Json<'a>, usize), NodeIndex>,
    scopes: DynamicScopes<'a>,
    patterns: HashMap<&'a str, Arc<RegexPattern>>,
    size_bytes: usize,
}

impl<'a> Subschema<'a> {
    /// Returns the value of `keyword`. Java treats `null` as absent.
    pub(super) fn get(self, keyword: &str) -> Option<&'a Json<'a>> {
        self.location
            .json
            .get(keyword)
            .filter(|value| !matches!(value, Json::Null))
    }
}

impl<'a> SchemaNodeBuilder<'a> {
    /// Starts with the root pending.
    pub(super) fn new(resolver: ReferenceResolver<'a>) -> Result<Self, SchemaCompileError> {
        let mut builder = SchemaNodeBuilder {
            resolver,
            nodes: Vec::new(),
            pending: VecDeque::new(),
            node_indexes: HashMap::new(),
            scopes: DynamicScopes::new(),
            patterns: HashMap::new(),
            size_bytes: 0,
        };
        builder.intern_node(builder.resolver.locate_root(), 0)?;
        Ok(builder)
    }

    fn intern_node(
        &mut self,
        location: SchemaLocation<'a>,
        outer_scope_index: usize,
    ) -> Result<NodeIndex, SchemaCompileError> {
        self.charge_element_memory(0)?;
        let index = &self.resolver.index;
        let scope_index =
            self.scopes
                .enter_resource(outer_scope_index, index, location.resource_index);
        let dialect = index.resources[location.resource_index].dialect;
        let entry = self.node_indexes.entry((location.json, scope_index));
        Ok(*entry.or_insert_with(|| {
            self.pending.push_back((
                self.nodes.len(),
                Subschema {
                    location,
                    dialect,
                    scope_index,
                },
            ));
            self.nodes.push(SchemaNode::default());
            self.nodes.len() - 1
        }))
    }

    /// Adds a node that has no subschema of its own.
    pub(super) fn add_node(&mut self, node: SchemaNode) -> NodeIndex {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub(super) fn intern_child(
        &mut self,
        parent: Subschema<'a>,
        json: &'a Json<'a>,
    ) -> Result<NodeIndex, SchemaCompileError> {
        let location = self.resolver.index.locate_child(parent.location, json);
        self.intern_node(location, parent.scope_index)
    }

    /// Returns the node that the value `reference` of `keyword` names.
    pub(super) fn intern_reference_target(
        &mut self,
        schema: Subschema<'a>,
        keyword: &str,
        reference: &str,
    ) -> Result<NodeIndex, SchemaCompileError> {
        self.charge_element_memory(reference.len())?;
        let target = self
            .resolver
            .resolve_reference(schema.location, reference)?;
        let (_, name) = split_fragment(reference);
        let is_dynamic = keyword
            == if name.is_empty() {
                "$recursiveRef"
            } else {
                "$dynamicRef"
            };
        let dynamic_target =
            self.scopes
                .find_override(schema.scope_index, &self.resolver.index, target, name);
        self.intern_node(
            dynamic_target.filter(|_| is_dynamic).unwrap_or(target),
            schema.scope_index,
        )
    }

    /// `json` is the value that an error points to.
    pub(super) fn intern_pattern(
        &mut self,
        schema: Subschema<'a>,
        json: &'a Json<'a>,
        text: &'a str,
    ) -> Result<Arc<RegexPattern>, SchemaCompileError> {
        self.charge_element_memory(text.len())?;
        if let Some(pattern) = self.patterns.get(text) {
            return Ok(pattern.clone());
        }
        if self.patterns.len() == MAX_PATTERNS {
            return Err(JsonSchemaError::TooManyPatterns.into());
        }
        let pattern =
            RegexPattern::compile(text).map_err(|cause| JsonSchemaError::InvalidPattern {
                pointer: self.format_pointer(schema, json),
                pattern: truncate_text(text),
                cause,
            })?;
        self.charge_element_memory(pattern.memory_bytes())?;
        let pattern = Arc::new(pattern);
        self.patterns.insert(text, pattern.clone());
        Ok(pattern)
    }

    pub(super) fn sum_pattern_bytes(&self) -> usize {
        self.patterns
            .values()
            .map(|pattern| pattern.memory_bytes())
            .sum()
    }

    /// Accounts for one element that owns `extra_bytes`. Dynamic scopes can multiply the size of a
    /// program, so the size of the text does not bound it.
    pub(super) fn charge_element_memory(
        &mut self,
        extra_bytes: usize,
    ) -> Result<(), SchemaCompileError> {
        self.size_bytes += ELEMENT_BYTES + extra_bytes;
        if self.size_bytes + self.scopes.entry_count * ELEMENT_BYTES > MAX_PROGRAM_BYTES {
            return Err(JsonSchemaError::TooLarge.into());
        }
        Ok(())
    }

    /// Accounts for a copy of `json`.
    pub(super) fn charge_value_memory(&mut self, json: &Json) -> Result<(), SchemaCompileError> {
        match json {
            Json::Array(items) => items
                .iter()
                .try_for_each(|item| self.charge_value_memory(item))?,
            Json::Object(members) => members.iter().try_for_each(|(key, member)| {
                self.charge_element_memory(key.len())?;
                self.charge_value_memory(member)
            })?,
            _ => {}
        }
        self.charge_element_memory(match json {
            Json::Number(literal) => 2 * literal.len(),
            _ => json.as_str().map_or(0, str::len),
        })
    }

    /// Builds the error for `json`, a value in `schema`.
    pub(super) fn build_value_error(
        &self,
        schema: Subschema<'a>,
        json: &'a Json<'a>,
        expected: &'static str,
    ) -> SchemaCompileError {
        let (pointer, actual) = (
            self.format_pointer(schema, json),
            truncate_text(&format_canonical(json)),
        );
        JsonSchemaError::InvalidValue {
            pointer,
            expected,
            actual,
        }
        .into()
    }

    fn format_pointer(&self, schema: Subschema<'a>, json: &'a Json<'a>) -> String {
        self.resolver.format_pointer(SchemaLocation {
            json,
            ..schema.location
        })
    }
}
