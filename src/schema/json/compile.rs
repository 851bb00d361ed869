//! Compiles the keywords of each subschema that the root reaches.
//!
//! Confluent's registry does not validate a schema against its metaschema, and neither does this
//! file. It rejects only an assertion whose value has no meaning, such as `"minLength": "x"`.

use std::cmp::Ordering;
use std::sync::Arc;

use super::draft::JsonSchemaDraft;
use super::equality::ConstantSet;
use super::error::truncate_text;
use super::formats::StringFormat;
use super::node_builder::{SchemaNodeBuilder, Subschema};
use super::number::{Divisor, SchemaNumber};
use super::program::{
    CompiledKeyword, ContainsConstraint, CountRange, EnumConstraint, IfThenElse, ItemConstraints,
    JsonSchemaProgram, JsonTypeSet, MemberConstraints, NodeIndex, NumericBound, SchemaBranch,
    SchemaNode,
};
use super::references::ReferenceResolver;
use super::{discriminators, graph};
use crate::schema::json_text::{Json, format_canonical};
use crate::schema::{SchemaCompileError, SchemaSource};

type Result<T> = std::result::Result<T, SchemaCompileError>;

pub(super) fn compile_program(source: &SchemaSource) -> Result<JsonSchemaProgram> {
    let root = Json::parse(&source.text)?;
    let references = source.references.iter().map(|reference| {
        let json =
            Json::parse(&reference.text).map_err(|error| error.in_reference(&reference.name))?;
        Ok((reference.name.as_str(), json))
    });
    let references: Vec<_> = references.collect::<Result<_>>()?;
    let mut builder = SchemaNodeBuilder::new(ReferenceResolver::new(&root, &references)?)?;
    while let Some((index, schema)) = builder.pending.pop_front() {
        let compiler = NodeCompiler {
            builder: &mut builder,
            schema,
            keywords: Vec::new(),
        };
        let result = compiler.compile_node();
        builder.nodes[index] = result.map_err(|error| {
            builder
                .resolver
                .attribute_error_to_reference(schema.location, error)
        })?;
    }
    let pattern_bytes = builder.sum_pattern_bytes();
    let mut nodes = builder.nodes;
    graph::check_subschema_sizes(&nodes)?;
    discriminators::assign_discriminators(&mut nodes);
    let title = root.get("title").and_then(Json::as_str).map(String::from);
    Ok(JsonSchemaProgram {
        nodes,
        title,
        pattern_bytes,
    })
}

struct NodeCompiler<'b, 'a> {
    builder: &'b mut SchemaNodeBuilder<'a>,
    schema: Subschema<'a>,
    /// In the order of evaluation.
    keywords: Vec<CompiledKeyword>,
}

impl<'a> NodeCompiler<'_, 'a> {
    fn compile_node(mut self) -> Result<SchemaNode> {
        let json = self.schema.location.json;
        let mut types = JsonTypeSet::ALL;
        match json {
            Json::Bool(true) => {}
            Json::Bool(false) => types = JsonTypeSet::EMPTY,
            Json::Object(_) if self.schema.dialect.has_exclusive_ref(json) => {
                self.compile_reference("$ref")?
            }
            Json::Object(members) => {
                self.builder
                    .charge_element_memory(members.len() * size_of::<CompiledKeyword>())?;
                types = self.compile_types()?;
                self.compile_constants()?;
                self.compile_number_keywords()?;
                self.compile_string_keywords()?;
                self.compile_array_keywords()?;
                self.compile_object_keywords()?;
                self.compile_applicators()?;
            }
            _ => return Err(self.build_error(json, "a schema, which is an object or a boolean")),
        }
        let has_unevaluated_keyword = matches!(
            self.keywords.last(),
            Some(CompiledKeyword::UnevaluatedItems(_) | CompiledKeyword::UnevaluatedProperties(_))
        );
        Ok(SchemaNode {
            types,
            keywords: self.keywords.into(),
            has_unevaluated_keyword,
        })
    }

    fn compile_types(&mut self) -> Result<JsonTypeSet> {
        let Some(value) = self.schema.get("type") else {
            return Ok(JsonTypeSet::ALL);
        };
        let mut types = JsonTypeSet::EMPTY;
        for name in value.as_array().unwrap_or(std::slice::from_ref(value)) {
            self.builder.charge_element_memory(0)?;
            let named_types = match name.as_str() {
                Some("null") => JsonTypeSet::NULL,
                Some("boolean") => JsonTypeSet::BOOLEAN,
                Some("integer") if self.schema.dialect.draft == JsonSchemaDraft::V4 => {
                    JsonTypeSet::INTEGER_LITERAL
                }
                Some("integer") => JsonTypeSet::INTEGER,
                Some("number") => JsonTypeSet::NUMBER,
                Some("string") => JsonTypeSet::STRING,
                Some("array") => JsonTypeSet::ARRAY,
                Some("object") => JsonTypeSet::OBJECT,
                // From draft 2019-09, Java accepts any name, and no value has that type.
                Some(_) if self.schema.dialect.get_legacy_draft().is_none() => JsonTypeSet::EMPTY,
                _ => {
                    return Err(self.build_error(
                        name,
                        "null, boolean, integer, number, string, array or object, in quotes",
                    ));
                }
            };
            types.0 |= named_types.0;
        }
        Ok(types)
    }

    fn compile_constants(&mut self) -> Result<()> {
        let constant = self
            .schema
            .location
            .json
            .get("const")
            .filter(|_| self.is_draft_at_least(JsonSchemaDraft::V6));
        if let Some(value) = constant {
            self.push_enum(value, std::slice::from_ref(value), "")?;
        }
        if let Some(value) = self.schema.get("enum") {
            self.push_enum(value, self.expect_array(value)?, "one of ")?;
        }
        Ok(())
    }

    fn push_enum(
        &mut self,
        value: &Json,
        constants: &[Json],
        description_prefix: &str,
    ) -> Result<()> {
        self.builder.charge_value_memory(value)?;
        let description = format!(
            "{description_prefix}{}",
            truncate_text(&format_canonical(value))
        );
        let constants = ConstantSet::new(constants);
        self.keywords
            .push(CompiledKeyword::Enum(Box::new(EnumConstraint {
                constants,
                description,
            })));
        Ok(())
    }

    /// The boolean and the numeric form of an exclusive bound are both accepted in every draft.
    fn compile_number_keywords(&mut self) -> Result<()> {
        for (inclusive_keyword, exclusive_keyword, ordering) in [
            ("minimum", "exclusiveMinimum", Ordering::Greater),
            ("maximum", "exclusiveMaximum", Ordering::Less),
        ] {
            let (flag, exclusive_limit) = match self.schema.get(exclusive_keyword) {
                Some(Json::Bool(flag)) => (*flag, None),
                value => (false, value),
            };
            for (value, is_exclusive) in [
                (self.schema.get(inclusive_keyword), flag),
                (exclusive_limit, true),
            ] {
                if let Some(value) = value {
                    let limit = SchemaNumber::from_literal(self.expect_number(value)?);
                    self.keywords
                        .push(CompiledKeyword::Bound(Box::new(NumericBound {
                            limit,
                            ordering,
                            is_exclusive,
                        })));
                }
            }
        }
        if let Some(value) = self.schema.get("multipleOf") {
            let divisor = Divisor::from_literal(self.expect_number(value)?);
            let divisor = divisor.ok_or_else(|| {
                self.build_error(value, "a number with 1 to 1000 significant digits")
            })?;
            self.keywords
                .push(CompiledKeyword::MultipleOf(Box::new(divisor)));
        }
        Ok(())
    }

    fn compile_string_keywords(&mut self) -> Result<()> {
        let length = self.compile_count_range("minLength", "maxLength", 0)?;
        self.keywords.extend(length.map(CompiledKeyword::Length));
        if let Some(value) = self.schema.get("pattern") {
            let text = self.expect_string(value)?;
            let pattern = self.builder.intern_pattern(self.schema, value, text)?;
            self.keywords.push(CompiledKeyword::Pattern(pattern));
        }
        if let Some(name) = self.schema.get("format").and_then(Json::as_str)
            && let Some(draft) = self.schema.dialect.get_legacy_draft()
        {
            self.keywords
                .extend(StringFormat::from_name(name, draft).map(CompiledKeyword::Format));
        }
        Ok(())
    }

    fn compile_array_keywords(&mut self) -> Result<()> {
        let item_count = self.compile_count_range("minItems", "maxItems", 0)?;
        self.keywords
            .extend(item_count.map(CompiledKeyword::ItemCount));
        let (prefix, rest_keyword) = match self.schema.get("items") {
            tuple @ Some(Json::Array(_)) => (tuple, "additionalItems"),
            _ => (
                self.get_keyword_since_draft(JsonSchemaDraft::V2020, "prefixItems"),
                "items",
            ),
        };
        let prefix = prefix
            .map(|value| self.compile_subschema_list(value))
            .transpose()?;
        let rest = self.compile_child(JsonSchemaDraft::V4, rest_keyword)?;
        if prefix.is_some() || rest.is_some() {
            let prefix = prefix.unwrap_or_default();
            self.keywords
                .push(CompiledKeyword::Items(Box::new(ItemConstraints {
                    prefix,
                    rest,
                })));
        }
        if let Some(node) = self.compile_child(JsonSchemaDraft::V6, "contains")? {
            let range = self
                .is_draft_at_least(JsonSchemaDraft::V2019)
                .then(|| self.compile_count_range("minContains", "maxContains", 1));
            let match_count = range.transpose()?.flatten().unwrap_or(CountRange {
                min: 1,
                max: i64::MAX,
            });
            let marks_items = self.is_draft_at_least(JsonSchemaDraft::V2020);
            self.keywords
                .push(CompiledKeyword::Contains(Box::new(ContainsConstraint {
                    node,
                    match_count,
                    marks_items,
                })));
        }
        match self.schema.get("uniqueItems") {
            Some(Json::Bool(true)) => self.keywords.push(CompiledKeyword::UniqueItems),
            Some(Json::Bool(false)) | None => {}
            Some(value) => return Err(self.build_error(value, "a boolean")),
        }
        Ok(())
    }

    fn compile_object_keywords(&mut self) -> Result<()> {
        let member_count = self.compile_count_range("minProperties", "maxProperties", 0)?;
        self.keywords
            .extend(member_count.map(CompiledKeyword::MemberCount));
        let mut members = match self.schema.get("required") {
            Some(names) => self.compile_required(names)?,
            None => MemberConstraints::default(),
        };
        for (name, value) in self.list_keyword_members("properties")? {
            // Java skips an id that was misplaced among the properties.
            if matches!(name, "$id" | "id") && !matches!(value, Json::Object(_) | Json::Bool(_)) {
                continue;
            }
            let node = self.builder.intern_child(self.schema, value)?;
            members.properties.entry(name.into()).or_default().node = Some(node);
        }
        for (text, value) in self.list_keyword_members("patternProperties")? {
            let pattern = self.builder.intern_pattern(self.schema, value, text)?;
            members
                .patterns
                .push((pattern, self.builder.intern_child(self.schema, value)?));
        }
        members.additional = self.compile_child(JsonSchemaDraft::V4, "additionalProperties")?;
        if !members.properties.is_empty()
            || !members.patterns.is_empty()
            || members.additional.is_some()
        {
            self.keywords
                .push(CompiledKeyword::Members(Box::new(members)));
        }
        let property_names = self.compile_child(JsonSchemaDraft::V6, "propertyNames")?;
        self.keywords
            .extend(property_names.map(CompiledKeyword::PropertyNames));
        if self.schema.dialect.get_legacy_draft().is_some() {
            self.compile_dependencies("dependencies")?;
        }
        if self.is_draft_at_least(JsonSchemaDraft::V2019) {
            self.compile_dependencies("dependentRequired")?;
            self.compile_dependencies("dependentSchemas")?;
        }
        Ok(())
    }

    fn compile_required(&mut self, names: &'a Json<'a>) -> Result<MemberConstraints> {
        self.builder.charge_value_memory(names)?;
        let mut members = MemberConstraints::default();
        for name in self.expect_array(names)? {
            let name: Arc<str> = self.expect_string(name)?.into();
            let property = members.properties.entry(name.clone()).or_default();
            if !std::mem::replace(&mut property.is_required, true) {
                members.required.push(name);
            }
        }
        Ok(members)
    }

    fn compile_dependencies(&mut self, keyword: &str) -> Result<()> {
        for (name, value) in self.list_keyword_members(keyword)? {
            let node = if let Json::Array(_) = value {
                let keywords = [CompiledKeyword::Members(Box::new(
                    self.compile_required(value)?,
                ))]
                .into();
                self.builder.add_node(SchemaNode {
                    types: JsonTypeSet::ALL,
                    keywords,
                    has_unevaluated_keyword: false,
                })
            } else {
                self.builder.intern_child(self.schema, value)?
            };
            self.keywords.push(CompiledKeyword::Dependency {
                name: name.into(),
                node,
            });
        }
        Ok(())
    }

    fn compile_applicators(&mut self) -> Result<()> {
        self.compile_reference("$ref")?;
        if self.is_draft_at_least(JsonSchemaDraft::V2019) {
            self.compile_reference("$recursiveRef")?;
            self.compile_reference("$dynamicRef")?;
        }
        if let Some(value) = self.schema.get("allOf") {
            let nodes = self.compile_subschema_list(value)?;
            self.keywords.push(CompiledKeyword::AllOf(nodes));
        }
        let any_of = self.compile_branches("anyOf")?.map(CompiledKeyword::AnyOf);
        let one_of = self.compile_branches("oneOf")?.map(CompiledKeyword::OneOf);
        let not = self
            .compile_child(JsonSchemaDraft::V4, "not")?
            .map(CompiledKeyword::Not);
        let conditional = self
            .compile_conditional()?
            .map(CompiledKeyword::Conditional);
        let items = self
            .compile_child(JsonSchemaDraft::V2019, "unevaluatedItems")?
            .map(CompiledKeyword::UnevaluatedItems);
        let properties = self
            .compile_child(JsonSchemaDraft::V2019, "unevaluatedProperties")?
            .map(CompiledKeyword::UnevaluatedProperties);
        self.keywords.extend(
            [any_of, one_of, not, conditional, items, properties]
                .into_iter()
                .flatten(),
        );
        Ok(())
    }

    fn compile_reference(&mut self, keyword: &str) -> Result<()> {
        if let Some(value) = self.schema.get(keyword) {
            let reference = self.expect_string(value)?;
            let node = self
                .builder
                .intern_reference_target(self.schema, keyword, reference)?;
            self.keywords.push(CompiledKeyword::Ref(node));
        }
        Ok(())
    }

    fn compile_branches(&mut self, keyword: &str) -> Result<Option<Box<[SchemaBranch]>>> {
        let nodes = self
            .schema
            .get(keyword)
            .map(|value| self.compile_subschema_list(value))
            .transpose()?;
        let create_branch = |node| SchemaBranch {
            node,
            discriminators: Vec::new(),
        };
        Ok(nodes.map(|nodes| nodes.into_iter().map(create_branch).collect()))
    }

    fn compile_conditional(&mut self) -> Result<Option<Box<IfThenElse>>> {
        let Some(if_node) = self.compile_child(JsonSchemaDraft::V7, "if")? else {
            return Ok(None);
        };
        Ok(Some(Box::new(IfThenElse {
            if_node,
            then_node: self.compile_child(JsonSchemaDraft::V7, "then")?,
            else_node: self.compile_child(JsonSchemaDraft::V7, "else")?,
        })))
    }

    fn compile_child(
        &mut self,
        first_draft: JsonSchemaDraft,
        keyword: &str,
    ) -> Result<Option<NodeIndex>> {
        let value = self.get_keyword_since_draft(first_draft, keyword);
        value
            .map(|value| self.builder.intern_child(self.schema, value))
            .transpose()
    }

    fn compile_subschema_list(&mut self, value: &'a Json<'a>) -> Result<Box<[NodeIndex]>> {
        let items = self.expect_array(value)?.iter();
        items
            .map(|item| self.builder.intern_child(self.schema, item))
            .collect()
    }

    /// Returns `None` if neither keyword is present.
    fn compile_count_range(
        &mut self,
        min_keyword: &str,
        max_keyword: &str,
        default_min: i64,
    ) -> Result<Option<CountRange>> {
        let mut parse_count = |keyword| -> Result<Option<i64>> {
            let literal = self
                .schema
                .get(keyword)
                .map(|value| self.expect_number(value))
                .transpose()?;
            Ok(literal
                .and_then(|literal| literal.parse().ok())
                .map(|count: f64| count as i64))
        };
        let (min, max) = (parse_count(min_keyword)?, parse_count(max_keyword)?);
        Ok(min.or(max).map(|_| CountRange {
            min: min.unwrap_or(default_min),
            max: max.unwrap_or(i64::MAX),
        }))
    }

    /// Lists the members of the object under `keyword`, except those that are `null`.
    fn list_keyword_members(&mut self, keyword: &str) -> Result<Vec<(&'a str, &'a Json<'a>)>> {
        let Some(value) = self.schema.get(keyword) else {
            return Ok(Vec::new());
        };
        let members = value
            .as_object()
            .ok_or_else(|| self.build_error(value, "an object"))?;
        for (name, _) in members {
            self.builder.charge_element_memory(name.len())?;
        }
        let entries = members.iter().map(|(name, member)| (name.as_ref(), member));
        Ok(entries
            .filter(|(_, member)| !matches!(member, Json::Null))
            .collect())
    }

    fn is_draft_at_least(&self, first_draft: JsonSchemaDraft) -> bool {
        self.schema.dialect.draft >= first_draft
    }

    fn get_keyword_since_draft(
        &self,
        first_draft: JsonSchemaDraft,
        keyword: &str,
    ) -> Option<&'a Json<'a>> {
        self.schema
            .get(keyword)
            .filter(|_| self.is_draft_at_least(first_draft))
    }

    fn expect_array(&self, value: &'a Json<'a>) -> Result<&'a [Json<'a>]> {
        value
            .as_array()
            .ok_or_else(|| self.build_error(value, "an array"))
    }

    fn expect_string(&self, value: &'a Json<'a>) -> Result<&'a str> {
        value
            .as_str()
            .ok_or_else(|| self.build_error(value, "a string"))
    }

    fn expect_number(&mut self, value: &'a Json<'a>) -> Result<&'a str> {
        let Json::Number(literal) = value else {
            return Err(self.build_error(value, "a number"));
        };
        self.builder.charge_value_memory(value)?;
        Ok(literal)
    }

    fn build_error(&self, value: &'a Json<'a>, expected: &'static str) -> SchemaCompileError {
        self.builder.build_value_error(self.schema, value, expected)
    }
}
