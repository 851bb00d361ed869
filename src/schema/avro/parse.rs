//! Parses schema JSON into a [`AvroTypeGraph`].
//!
//! A registry serves any schema that its parser once accepted, so only the properties that
//! determine the encoding are validated. Invalid defaults, invalid names and logical types on the
//! wrong base type never cause an error.

use std::collections::HashMap;

use super::error::{AvroSchemaError, MAX_NAME_BYTES};
use super::full_name::FullName;
use super::types::{
    AvroType, AvroTypeGraph, LogicalType, NamedType, NamedTypeDefinition, Primitive, RecordField,
    TimeUnit,
};
use crate::schema::compile::check_total_name_size;
use crate::schema::json_text::Json;
use crate::schema::rules::tags;
use crate::schema::{SchemaCompileError, SchemaSource};

/// Parses a schema and its references into one table of named types.
pub(super) fn parse_type_graph(source: &SchemaSource) -> Result<AvroTypeGraph, SchemaCompileError> {
    let mut references = Vec::new();
    for reference in &source.references {
        let json =
            Json::parse(&reference.text).map_err(|error| error.in_reference(&reference.name))?;
        references.push((reference.name.as_str(), json));
    }
    let json = Json::parse(&source.text)?;

    let mut parser = AvroSchemaParser::default();
    let mut root = parser.parse_with_references(&references, &json)?;
    if !parser.unresolved.is_empty() {
        // Names may be used before they are defined. A second pass resolves these forward
        // references.
        parser = AvroSchemaParser {
            forward_ids: parser.type_ids,
            ..AvroSchemaParser::default()
        };
        root = parser.parse_with_references(&references, &json)?;
    }
    if let Some((type_name, scope)) = parser.unresolved.first() {
        return Err(scope.build_error(build_unknown_type_error(type_name, scope.namespace)));
    }
    if let Some(name) = parser.conflicting_name {
        return Err(AvroSchemaError::ConflictingDefinitions {
            name: name.to_string(),
        }
        .into());
    }
    // Every definition is complete by now, so none is filtered out and the ids stay valid.
    let named_types = parser
        .definitions
        .into_iter()
        .filter_map(|(_, named_type)| named_type);
    Ok(AvroTypeGraph {
        is_raw_bytes: matches!(root, AvroType::Primitive(Primitive::Bytes, _)),
        root,
        named_types: named_types.collect(),
    })
}

#[derive(Default)]
pub(super) struct AvroSchemaParser<'a> {
    /// Indexed by type id. A definition is `None` while it is being parsed.
    pub(super) definitions: Vec<(FullName<'a>, Option<NamedType>)>,
    pub(super) type_ids: HashMap<FullName<'a>, usize>,
    /// The `type_ids` of the first pass over the same text, for forward references.
    forward_ids: HashMap<FullName<'a>, usize>,
    /// Names that could not be resolved. While there are any, the parsed types are incomplete.
    pub(super) unresolved: Vec<(&'a str, NamespaceScope<'a>)>,
    /// A name with two different definitions. Meaningful only if `unresolved` is empty.
    conflicting_name: Option<FullName<'a>>,
    total_name_bytes: usize,
}

impl<'a> AvroSchemaParser<'a> {
    fn parse_with_references(
        &mut self,
        references: &'a [(&'a str, Json<'a>)],
        root: &'a Json<'a>,
    ) -> Result<AvroType, SchemaCompileError> {
        for (reference_name, json) in references {
            self.parse_type(
                json,
                NamespaceScope {
                    reference: Some(reference_name),
                    ..NamespaceScope::default()
                },
            )?;
        }
        self.parse_type(root, NamespaceScope::default())
    }

    pub(super) fn parse_type(
        &mut self,
        json: &'a Json<'a>,
        scope: NamespaceScope<'a>,
    ) -> Result<AvroType, SchemaCompileError> {
        match json {
            Json::String(name) => self.resolve_name(name, json, scope),
            Json::Array(branches) => self.parse_union(branches, scope),
            Json::Object(_) => self.parse_object(json, scope),
            _ => Err(scope.build_error(AvroSchemaError::InvalidType)),
        }
    }

    fn parse_object(
        &mut self,
        json: &'a Json<'a>,
        scope: NamespaceScope<'a>,
    ) -> Result<AvroType, SchemaCompileError> {
        let kind = scope.require_member(json, "type")?;
        match kind.as_str() {
            Some("array") => {
                let items = self.parse_type(scope.require_member(json, "items")?, scope);
                items.map(|items| AvroType::Array(Box::new(items)))
            }
            Some("map") => {
                let values = self.parse_type(scope.require_member(json, "values")?, scope);
                values.map(|values| AvroType::Map(Box::new(values)))
            }
            Some(kind @ ("record" | "error" | "enum" | "fixed")) => {
                self.parse_named_type(kind, json, scope)
            }
            Some(name) => self.resolve_name(name, json, scope),
            // Java rejects `{"type": {...}}`, but its meaning is unambiguous.
            None => self.parse_type(kind, scope),
        }
    }

    fn parse_union(
        &mut self,
        branches: &'a [Json<'a>],
        scope: NamespaceScope<'a>,
    ) -> Result<AvroType, SchemaCompileError> {
        let mut types = Vec::with_capacity(branches.len());
        for branch in branches {
            match self.parse_type(branch, scope)? {
                AvroType::Union(_) => {
                    return Err(scope.build_error(AvroSchemaError::NestedUnion));
                }
                ty => types.push(ty),
            }
        }
        Ok(AvroType::Union(types))
    }

    fn resolve_name(
        &mut self,
        type_name: &'a str,
        json: &Json,
        scope: NamespaceScope<'a>,
    ) -> Result<AvroType, SchemaCompileError> {
        if let Some(primitive) = Primitive::from_name(type_name) {
            return Ok(AvroType::Primitive(
                primitive,
                parse_logical_type(primitive, json),
            ));
        }
        scope.check_name_length(type_name.len())?;
        let id = [&self.type_ids, &self.forward_ids]
            .into_iter()
            .find_map(|type_ids| {
                FullName::list_candidates(type_name, scope.namespace)
                    .find_map(|name| type_ids.get(&name).copied())
            });
        if id.is_none() {
            self.unresolved.push((type_name, scope));
        }
        Ok(id.map_or(AvroType::NULL, AvroType::Named))
    }

    fn parse_named_type(
        &mut self,
        kind: &str,
        json: &'a Json<'a>,
        outer_scope: NamespaceScope<'a>,
    ) -> Result<AvroType, SchemaCompileError> {
        let Some(declared_name) = json.get("name").and_then(Json::as_str) else {
            return Err(
                outer_scope.build_error(AvroSchemaError::InvalidTypeName { kind: kind.into() })
            );
        };
        let namespace = json.get("namespace").and_then(Json::as_str);
        let name = FullName::new(declared_name, namespace.unwrap_or(outer_scope.namespace));
        let name_bytes = name.namespace.len() + name.short_name.len();
        outer_scope.check_name_length(name_bytes)?;
        self.total_name_bytes += name_bytes;
        check_total_name_size(self.total_name_bytes)?;
        let id = *self.type_ids.entry(name).or_insert_with(|| {
            self.definitions.push((name, None));
            self.definitions.len() - 1
        });

        let scope = NamespaceScope {
            namespace: name.namespace,
            enclosing_type: Some(name.short_name),
            field: None,
            ..outer_scope
        };
        let definition = match kind {
            "enum" => parse_enum(json, scope),
            "fixed" => parse_fixed(json, scope),
            _ => self.parse_record(json, scope),
        }?;
        match &mut self.definitions[id].1 {
            Some(existing) if existing.definition == definition => {}
            Some(_) => self.conflicting_name = self.conflicting_name.or(Some(name)),
            slot => *slot = Some(build_named_type(name, definition, json)),
        }
        Ok(AvroType::Named(id))
    }

    fn parse_record(
        &mut self,
        json: &'a Json<'a>,
        scope: NamespaceScope<'a>,
    ) -> Result<NamedTypeDefinition, SchemaCompileError> {
        let Some(field_list) = json.get("fields").and_then(Json::as_array) else {
            return Err(scope.build_error(AvroSchemaError::InvalidFields));
        };
        let mut fields = Vec::with_capacity(field_list.len());
        for field in field_list {
            let Some(name) = field.get("name").and_then(Json::as_str) else {
                return Err(scope.build_error(AvroSchemaError::InvalidFieldName));
            };
            scope.check_name_length(name.len())?;
            let scope = NamespaceScope {
                field: Some(name),
                ..scope
            };
            let ty = self.parse_type(scope.require_member(field, "type")?, scope)?;
            fields.push(build_field(name, ty, field));
        }
        Ok(NamedTypeDefinition::Record(fields))
    }
}

fn build_named_type(name: FullName, definition: NamedTypeDefinition, json: &Json) -> NamedType {
    let default = json.get("default").and_then(Json::as_str);
    NamedType {
        name: name.to_string(),
        aliases: json.get_strings("aliases"),
        has_default: matches!(&definition, NamedTypeDefinition::Enum(symbols)
            if symbols.iter().any(|symbol| Some(symbol.as_str()) == default)),
        definition,
    }
}

fn build_field(name: &str, ty: AvroType, json: &Json) -> RecordField {
    RecordField {
        name: name.to_owned(),
        ty,
        aliases: json.get_strings("aliases"),
        tags: json.get_strings(tags::INLINE_TAGS_KEY),
        default: json.get("default").map(|default| {
            let mut text = String::new();
            write_normalized_default(default, &mut text);
            text
        }),
    }
}

/// Writes a default value in a form for comparison. Numbers are normalized by value, because
/// serializers print `1.0` as `1` and the reverse.
fn write_normalized_default(json: &Json, output: &mut String) {
    match json {
        Json::Number(digits) => output.push_str(&match digits.parse::<i64>() {
            Ok(integer) => integer.to_string(),
            Err(_) => digits.parse().unwrap_or(f64::NAN).to_string(),
        }),
        Json::Array(items) => {
            output.push('[');
            items
                .iter()
                .for_each(|item| write_normalized_default(item, output));
            output.push(']');
        }
        Json::Object(members) => {
            output.push('{');
            for (key, value) in members {
                output.push_str(&format!("{key:?}"));
                write_normalized_default(value, output);
            }
            output.push('}');
        }
        Json::String(text) => output.push_str(&format!("{text:?}")),
        Json::Bool(value) => output.push_str(&value.to_string()),
        Json::Null => output.push_str("null"),
    }
    output.push(',');
}

fn parse_enum(
    json: &Json,
    scope: NamespaceScope,
) -> Result<NamedTypeDefinition, SchemaCompileError> {
    let symbol_list = json.get("symbols").and_then(Json::as_array);
    symbol_list
        .and_then(|symbols| {
            symbols
                .iter()
                .map(|symbol| symbol.as_str().map(str::to_owned))
                .collect()
        })
        .map(NamedTypeDefinition::Enum)
        .ok_or_else(|| scope.build_error(AvroSchemaError::InvalidSymbols))
}

fn parse_fixed(
    json: &Json,
    scope: NamespaceScope,
) -> Result<NamedTypeDefinition, SchemaCompileError> {
    let size = json.get("size").and_then(Json::as_i32);
    let Some(size) = size.and_then(|size| u32::try_from(size).ok()) else {
        return Err(scope.build_error(AvroSchemaError::InvalidFixedSize));
    };
    let logical = match (get_logical_type_name(json), size) {
        (Some("decimal"), _) => Some(parse_decimal_type(json)),
        (Some("duration"), 12) => Some(LogicalType::Duration),
        (Some("uuid"), 16) => Some(LogicalType::Uuid),
        _ => None,
    };
    Ok(NamedTypeDefinition::Fixed(size, logical))
}

fn parse_logical_type(base: Primitive, json: &Json) -> Option<LogicalType> {
    Some(match (base, get_logical_type_name(json)?) {
        (Primitive::Bytes, "decimal") => parse_decimal_type(json),
        (Primitive::Bytes, "big-decimal") => LogicalType::BigDecimal,
        (Primitive::String, "uuid") => LogicalType::Uuid,
        (Primitive::Int, "date") => LogicalType::Date,
        (Primitive::Int, "time-millis") => LogicalType::Time(TimeUnit::Millis),
        (Primitive::Long, "time-micros") => LogicalType::Time(TimeUnit::Micros),
        (Primitive::Long, "timestamp-millis") => LogicalType::Timestamp(TimeUnit::Millis),
        (Primitive::Long, "timestamp-micros") => LogicalType::Timestamp(TimeUnit::Micros),
        (Primitive::Long, "timestamp-nanos") => LogicalType::Timestamp(TimeUnit::Nanos),
        (Primitive::Long, "local-timestamp-millis") => {
            LogicalType::LocalTimestamp(TimeUnit::Millis)
        }
        (Primitive::Long, "local-timestamp-micros") => {
            LogicalType::LocalTimestamp(TimeUnit::Micros)
        }
        (Primitive::Long, "local-timestamp-nanos") => LogicalType::LocalTimestamp(TimeUnit::Nanos),
        _ => return None,
    })
}

fn get_logical_type_name<'a>(json: &'a Json) -> Option<&'a str> {
    json.get("logicalType")?.as_str()
}

/// Kafka Connect converts a decimal regardless of its parameters, so one with invalid parameters is
/// still a decimal.
fn parse_decimal_type(json: &Json) -> LogicalType {
    let scale = json
        .get("scale")
        .and_then(|scale| scale.as_i32().or_else(|| scale.as_str()?.parse().ok()));
    LogicalType::Decimal {
        scale: scale.unwrap_or(0),
    }
}

fn build_unknown_type_error(type_name: &str, namespace: &str) -> AvroSchemaError {
    if matches!(type_name, "record" | "enum" | "fixed" | "array" | "map") {
        return AvroSchemaError::BareComplexType {
            kind: type_name.into(),
        };
    }
    let candidates = FullName::list_candidates(type_name, namespace);
    AvroSchemaError::UnknownType {
        name: type_name.into(),
        candidates: candidates.map(|name| name.to_string()).collect(),
    }
}

/// The context of a type in the text: the namespace that it inherits, and the location for error
/// messages.
#[derive(Clone, Copy, Default)]
pub(super) struct NamespaceScope<'a> {
    pub(super) namespace: &'a str,
    reference: Option<&'a str>,
    enclosing_type: Option<&'a str>,
    field: Option<&'a str>,
}

impl NamespaceScope<'_> {
    fn require_member<'j>(
        &self,
        json: &'j Json<'j>,
        key: &'static str,
    ) -> Result<&'j Json<'j>, SchemaCompileError> {
        json.get(key)
            .ok_or_else(|| self.build_error(AvroSchemaError::MissingKey { key }))
    }

    fn check_name_length(&self, name_bytes: usize) -> Result<(), SchemaCompileError> {
        if name_bytes > MAX_NAME_BYTES {
            return Err(self.build_error(AvroSchemaError::NameTooLong));
        }
        Ok(())
    }

    fn build_error(&self, cause: AvroSchemaError) -> SchemaCompileError {
        let error = SchemaCompileError::Avro(match self.enclosing_type {
            Some(type_name) => AvroSchemaError::InType {
                path: self
                    .field
                    .map_or(type_name.into(), |field| format!("{type_name}.{field}")),
                cause: Box::new(cause),
            },
            None => cause,
        });
        match self.reference {
            Some(name) => error.in_reference(name),
            None => error,
        }
    }
}
