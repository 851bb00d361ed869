//! Resolves the names and features of parsed files, and builds their [`ProtobufTypePool`].
//!
//! Only messages and enums have names that can conflict here. The names of fields, oneofs, enum
//! values and services do not affect the encoding, so they are not checked.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::descriptor::{
    EnumProto, FieldProto, FileProto, LABEL_REPEATED, LABEL_REQUIRED, MAP_ENTRY_OPTION,
    MAX_FIELD_NUMBER, MessageProto, TYPE_ENUM, TYPE_GROUP, TYPE_MESSAGE, find_option_values,
    is_option_true,
};
use super::error::ProtobufSchemaError;
use super::features::{EditionFeatures, FeatureScope, FieldPresence};
use super::literal;
use super::names::{NameByteBudget, format_full_name};
use super::references::LoadedProtoFile;
use super::types::{
    Cardinality, DeclaredTypeIds, EnumType, FieldKind, MessageField, MessageType, ProtobufTypePool,
    SCALAR_TYPES,
};
use super::wire_value::find_field_values;
use crate::schema::SchemaCompileError;

/// The number of `confluent.field_meta` in `FieldOptions`, and that of its field `tags`.
const FIELD_META_OPTION: u32 = 1088;
const META_TAGS_FIELD: u32 = 3;

/// What visiting one import costs, in bytes of the [`NameByteBudget`].
const IMPORT_COST_BYTES: usize = 8;

#[derive(Default)]
pub(super) struct LinkedTypes {
    pub(super) pool: ProtobufTypePool,
    /// The kind of each message and enum, and the index of its file, by full name.
    symbols: HashMap<String, (FieldKind, usize)>,
    /// The top-level types of each file.
    pub(super) types_by_file: Vec<DeclaredTypeIds>,
}

impl LinkedTypes {
    pub(super) fn find_message(&self, full_name: &str) -> Option<&MessageType> {
        match self.symbols.get(full_name)? {
            (FieldKind::Message(id), _) => Some(&self.pool.messages[*id]),
            _ => None,
        }
    }
}

/// Also replaces each type name in `files` with its full name. Features must already be encoded.
pub(super) fn link_files(
    files: &mut [LoadedProtoFile],
    budget: &NameByteBudget,
) -> Result<LinkedTypes, SchemaCompileError> {
    let mut types = LinkedTypes::default();
    let main_index = files.len() - 1;
    for file_index in 0..files.len() {
        let visible_files = collect_visible_files(files, file_index, budget)?;
        let LoadedProtoFile {
            proto,
            missing_import,
            ..
        } = &mut files[file_index];
        let mut linker = FileLinker {
            types: &mut types,
            budget,
            file_index,
            visible_files,
            missing_import: missing_import.as_deref(),
            package: proto.package.as_str().into(),
            is_proto3: proto.syntax == "proto3",
        };
        linker
            .link_file(proto)
            .map_err(|error| match file_index == main_index {
                true => error,
                false => error.in_reference(&proto.name),
            })?;
    }
    types.pool.messages.iter_mut().for_each(index_fields);
    Ok(types)
}

/// A file sees its own types, those of its imports, and those that they import publicly.
fn collect_visible_files(
    files: &[LoadedProtoFile],
    file_index: usize,
    budget: &NameByteBudget,
) -> Result<HashSet<usize>, SchemaCompileError> {
    let mut visible_files = HashSet::from([file_index]);
    let mut pending = files[file_index].imports.clone();
    while let Some(index) = pending.pop() {
        budget.charge_bytes(IMPORT_COST_BYTES)?;
        if visible_files.insert(index) {
            pending.extend(&files[index].public_imports);
        }
    }
    Ok(visible_files)
}

/// Of extensions with the same number, the first one is kept, and a declared field precedes them.
fn index_fields(message: &mut MessageType) {
    (message.fields).sort_by_key(|field| (field.number, field.is_extension));
    message.fields.dedup_by_key(|field| field.number);
    message.fields.shrink_to_fit();
    let names = message.fields.iter().map(|field| field.name.clone());
    message.field_indexes_by_name = names.zip(0..).collect();
    message.has_required_field =
        (message.fields.iter()).any(|field| field.cardinality == Cardinality::Required);
}

struct FileLinker<'a> {
    types: &'a mut LinkedTypes,
    budget: &'a NameByteBudget,
    file_index: usize,
    visible_files: HashSet<usize>,
    missing_import: Option<&'a str>,
    package: Arc<str>,
    is_proto3: bool,
}

/// The file or message that contains a declaration.
#[derive(Clone, Copy)]
struct DeclarationScope<'a> {
    full_name: &'a str,
    features: EditionFeatures,
    is_map_entry: bool,
}

impl FileLinker<'_> {
    fn link_file(&mut self, file: &mut FileProto) -> Result<(), SchemaCompileError> {
        let package = self.package.clone();
        // Consumers store the name of each level of the package.
        (self.budget).charge_bytes(package.len().saturating_mul(package.split('.').count()))?;
        let scope = DeclarationScope {
            full_name: &package,
            features: EditionFeatures::from_file(file)?,
            is_map_entry: false,
        };
        let type_ids = self.declare_types(scope, &file.messages, &file.enums)?;
        for (message, &id) in file.messages.iter_mut().zip(&type_ids.messages) {
            self.link_message(scope, message, id)?;
        }
        self.types.types_by_file.push(type_ids);
        self.link_extensions(scope, &mut file.extensions)?;
        for method in file
            .services
            .iter_mut()
            .flat_map(|service| &mut service.methods)
        {
            self.resolve_type_name(scope, &mut method.input_type)?;
            self.resolve_type_name(scope, &mut method.output_type)?;
        }
        Ok(())
    }

    /// Adds the types, without their fields, so that a field can use a type that follows it.
    fn declare_types(
        &mut self,
        scope: DeclarationScope,
        messages: &[MessageProto],
        enums: &[EnumProto],
    ) -> Result<DeclaredTypeIds, SchemaCompileError> {
        let mut type_ids = DeclaredTypeIds::default();
        for message in messages {
            type_ids
                .messages
                .push(self.declare_message(scope, message)?);
        }
        for proto in enums {
            type_ids.enums.push(self.declare_enum(scope, proto)?);
        }
        Ok(type_ids)
    }

    fn declare_message(
        &mut self,
        parent: DeclarationScope,
        proto: &MessageProto,
    ) -> Result<usize, SchemaCompileError> {
        let full_name = self.budget.join_name(parent.full_name, &proto.name)?;
        let scope = DeclarationScope {
            full_name: &full_name,
            features: (parent.features).merge_options(FeatureScope::Message, &proto.options),
            is_map_entry: false,
        };
        let nested_types = self.declare_types(scope, &proto.messages, &proto.enums)?;
        let id = self.types.pool.messages.len();
        self.add_symbol(&full_name, FieldKind::Message(id))?;
        let has_key_and_value = matches!(&proto.fields[..], [first, second]
            if matches!((first.number, second.number), (1, 2) | (2, 1))
                && first.label != LABEL_REPEATED
                && second.label != LABEL_REPEATED);
        self.types.pool.messages.push(MessageType {
            full_name,
            name: proto.name.clone(),
            package: self.package.clone(),
            is_map_entry: has_key_and_value && is_option_true(&proto.options, MAP_ENTRY_OPTION),
            is_implicit: (proto.options.as_ref())
                .is_some_and(|options| options.is_implicit_message),
            has_required_field: false,
            fields: Vec::new(),
            field_indexes_by_name: HashMap::new(),
            oneof_names: proto
                .oneofs
                .iter()
                .map(|oneof| oneof.name.clone())
                .collect(),
            nested_types,
        });
        Ok(id)
    }

    fn declare_enum(
        &mut self,
        parent: DeclarationScope,
        proto: &EnumProto,
    ) -> Result<usize, SchemaCompileError> {
        let full_name = self.budget.join_name(parent.full_name, &proto.name)?;
        let id = self.types.pool.enums.len();
        self.add_symbol(&full_name, FieldKind::Enum(id))?;
        let features = (parent.features).merge_options(FeatureScope::Enum, &proto.options);
        let mut values: Vec<_> = (proto
            .values
            .iter()
            .map(|value| (value.number, value.name.clone())))
        .collect();
        values.sort_by_key(|(number, _)| *number);
        self.types.pool.enums.push(EnumType {
            full_name,
            name: proto.name.clone(),
            is_closed: features.declares_closed_enums,
            default_number: proto.values.first().map_or(0, |value| value.number),
            numbers_by_name: (values.iter().map(|(number, name)| (name.clone(), *number)))
                .collect(),
            values,
        });
        Ok(id)
    }

    fn add_symbol(&mut self, full_name: &str, kind: FieldKind) -> Result<(), ProtobufSchemaError> {
        match self
            .types
            .symbols
            .insert(full_name.into(), (kind, self.file_index))
        {
            Some(_) => Err(ProtobufSchemaError::DuplicateType {
                name: full_name.into(),
            }),
            None => Ok(()),
        }
    }

    fn link_message(
        &mut self,
        parent: DeclarationScope,
        proto: &mut MessageProto,
        id: usize,
    ) -> Result<(), SchemaCompileError> {
        let message = &self.types.pool.messages[id];
        let (full_name, nested_ids) = (
            message.full_name.clone(),
            message.nested_types.messages.clone(),
        );
        let scope = DeclarationScope {
            full_name: &full_name,
            features: (parent.features).merge_options(FeatureScope::Message, &proto.options),
            is_map_entry: message.is_map_entry,
        };
        let oneof_features: Vec<_> = (proto.oneofs.iter())
            .map(|oneof| (scope.features).merge_options(FeatureScope::Oneof, &oneof.options))
            .collect();
        let mut numbers = HashSet::new();
        for field_proto in &mut proto.fields {
            let mut field_scope = scope;
            if let Some(index) = field_proto.oneof_index {
                field_scope.features = *oneof_features.get(index as usize).ok_or_else(|| {
                    let field = format_full_name(&full_name, &field_proto.name);
                    ProtobufSchemaError::InvalidFieldDescriptor { field }
                })?;
                self.budget
                    .charge_bytes(proto.oneofs[index as usize].name.len())?;
            }
            let field = self.link_field(field_scope, field_proto, false)?;
            if !numbers.insert(field.number) {
                let (message, number) = (full_name, field.number);
                return Err(ProtobufSchemaError::DuplicateFieldNumber { message, number }.into());
            }
            self.types.pool.messages[id].fields.push(field);
        }
        for (nested_proto, nested_id) in proto.messages.iter_mut().zip(nested_ids) {
            self.link_message(scope, nested_proto, nested_id)?;
        }
        self.link_extensions(scope, &mut proto.extensions)
    }

    /// An extension of an undefined message cannot occur in a payload, so it is ignored.
    fn link_extensions(
        &mut self,
        scope: DeclarationScope,
        protos: &mut [FieldProto],
    ) -> Result<(), SchemaCompileError> {
        for proto in protos {
            if let Some(FieldKind::Message(id)) =
                self.resolve_type_name(scope, &mut proto.extendee)?
                && !self.types.pool.messages[id].is_map_entry
            {
                let field = self.link_field(scope, proto, true)?;
                self.types.pool.messages[id].fields.push(field);
            }
        }
        Ok(())
    }

    fn link_field(
        &self,
        scope: DeclarationScope,
        proto: &mut FieldProto,
        is_extension: bool,
    ) -> Result<MessageField, SchemaCompileError> {
        let full_name = self.budget.join_name(scope.full_name, &proto.name)?;
        if !(1..=MAX_FIELD_NUMBER).contains(&proto.number) {
            let (field, number) = (full_name, proto.number);
            return Err(ProtobufSchemaError::InvalidFieldNumber { field, number }.into());
        }
        let kind = self.resolve_field_type(scope, proto, &full_name)?;
        let features = (scope.features).merge_options(FeatureScope::Field, &proto.options);
        let pool = &self.types.pool;
        let always_has_presence =
            is_extension || proto.oneof_index.is_some() || proto.is_proto3_optional;
        let cardinality = match proto.label {
            LABEL_REPEATED => Cardinality::Repeated,
            _ if always_has_presence || scope.is_map_entry => Cardinality::Optional,
            LABEL_REQUIRED if !self.is_proto3 => Cardinality::Required,
            _ if features.presence == FieldPresence::Required => Cardinality::Required,
            _ => Cardinality::Optional,
        };
        // A map and the values in it always have a length.
        let is_group = matches!(kind, FieldKind::Message(id)
            if (proto.type_number == TYPE_GROUP || features.is_delimited)
                && !scope.is_map_entry
                && !pool.messages[id].is_map_entry);
        let is_singular = cardinality != Cardinality::Repeated;
        let is_in_oneof = is_singular && !is_extension && !proto.is_proto3_optional;
        Ok(MessageField {
            name: match is_extension {
                true => format!("({full_name})"),
                false => proto.name.clone(),
            },
            number: proto.number as u32,
            kind,
            cardinality,
            is_extension,
            is_group,
            has_presence: is_singular
                && (always_has_presence
                    || matches!(kind, FieldKind::Message(_))
                    || features.presence != FieldPresence::Implicit),
            is_closed_enum: matches!(kind, FieldKind::Enum(id)
                if pool.enums[id].is_closed || features.treats_open_enums_as_closed()),
            requires_utf8: kind == FieldKind::String && features.requires_utf8(),
            oneof_index: (proto.oneof_index.filter(|_| is_in_oneof)).map(|index| index as usize),
            declared_default: proto.default_text.as_deref().and_then(|text| match kind {
                FieldKind::Bytes => {
                    literal::parse_scalar_literal(pool, kind, &literal::unescape_string(text))
                }
                _ => literal::parse_scalar_literal(pool, kind, text),
            }),
            tags: find_option_values(&proto.options, FIELD_META_OPTION)
                .flat_map(|meta| find_field_values(meta.as_bytes(), META_TAGS_FIELD))
                .map(|tag| String::from_utf8_lossy(tag.as_bytes()).into_owned())
                .collect(),
        })
    }

    fn resolve_field_type(
        &self,
        scope: DeclarationScope,
        proto: &mut FieldProto,
        field_name: &str,
    ) -> Result<FieldKind, SchemaCompileError> {
        if proto.type_name.is_empty() {
            let scalar_type = SCALAR_TYPES
                .iter()
                .find(|scalar| scalar.1 == proto.type_number);
            let build_error = || ProtobufSchemaError::InvalidFieldDescriptor {
                field: field_name.into(),
            };
            return Ok(scalar_type.ok_or_else(build_error)?.2);
        }
        let Some(kind) = self.resolve_type_name(scope, &mut proto.type_name)? else {
            let (field, name) = (field_name.into(), proto.type_name.clone());
            return Err(SchemaCompileError::Protobuf(match self.missing_import {
                Some(path) => ProtobufSchemaError::ImportNotFound {
                    field,
                    name,
                    path: path.into(),
                },
                None => ProtobufSchemaError::UndefinedType { field, name },
            }));
        };
        proto.type_number = match kind {
            FieldKind::Enum(_) => TYPE_ENUM,
            _ if proto.type_number == TYPE_GROUP => TYPE_GROUP,
            _ => TYPE_MESSAGE,
        };
        Ok(kind)
    }

    /// If `name` denotes a visible type, replaces it with `.` and the type's full name.
    fn resolve_type_name(
        &self,
        scope: DeclarationScope,
        name: &mut String,
    ) -> Result<Option<FieldKind>, SchemaCompileError> {
        let symbol = self
            .budget
            .find_in_scope(scope.full_name, name, |candidate| {
                let (full_name, (kind, file_index)) =
                    self.types.symbols.get_key_value(candidate)?;
                self.visible_files
                    .contains(file_index)
                    .then_some((full_name, *kind))
            })?;
        let Some((full_name, kind)) = symbol else {
            return Ok(None);
        };
        self.budget.charge_bytes(full_name.len())?;
        *name = format!(".{full_name}");
        Ok(Some(kind))
    }
}
