//! Parses `.proto` text into a descriptor whose names and options are not yet resolved.
//!
//! The grammar is the union of protoc's and that of Square's Wire, which Confluent, Apicurio and
//! Glue use. A rule that does not affect the encoding is not enforced.

use std::collections::{HashMap, HashSet};

use prost::encoding::WireType;

use super::cursor::{ParseResult, TokenCursor};
use super::descriptor::{
    DescriptorOptions, EDITION_2023, EDITION_2024, EnumProto, EnumValueProto, FieldProto,
    FileProto, LABEL_OPTIONAL, LABEL_REPEATED, LABEL_REQUIRED, MAP_ENTRY_OPTION, MAX_FIELD_NUMBER,
    MessageProto, MethodProto, OneofProto, OptionStatement, OptionValue, RangeProto, ServiceProto,
    TYPE_GROUP,
};
use super::error::ProtobufSchemaError;
use super::literal;
use super::parse_options::{parse_option_list, parse_option_statement};
use super::size_budget::SchemaSizeBudget;
use super::types::SCALAR_TYPES;
use super::wire_value::WireValue;

/// Every field of an `extend` block has a copy of the name, which must not take quadratic memory.
const MAX_EXTENDEE_BYTES: usize = 256;

pub(super) fn parse_proto_file(
    text: &str,
    budget: &mut SchemaSizeBudget,
) -> ParseResult<FileProto> {
    let mut parser = ProtoFileParser {
        cursor: TokenCursor::new(text, budget)?,
        is_proto3: false,
        last_use_indexes: HashMap::new(),
    };
    let mut file = FileProto::default();
    while !parser.cursor.peek_token(0).is_empty() {
        parser.parse_file_statement(&mut file)?;
    }
    Ok(file)
}

struct ProtoFileParser<'a> {
    cursor: TokenCursor<'a>,
    is_proto3: bool,
    /// For the first segment of each field type, the token index of its last use.
    last_use_indexes: HashMap<String, usize>,
}

impl ProtoFileParser<'_> {
    fn parse_file_statement(&mut self, file: &mut FileProto) -> ParseResult<()> {
        if self.parse_type_or_extend(&mut file.messages, &mut file.enums, &mut file.extensions)? {
            return Ok(());
        }
        let cursor = &mut self.cursor;
        match cursor.peek_token(0) {
            ";" => {}
            "option" => return parse_option_statement(cursor, &mut file.options),
            "service" => return parse_service(cursor).map(|service| file.services.push(service)),
            "import" => parse_import(cursor, file)?,
            "package" => {
                cursor.take_token();
                file.package = cursor.read_name()?;
            }
            "syntax" | "edition" if cursor.index() == 0 => {
                let keyword = cursor.take_token();
                cursor.expect_token("=")?;
                let name = cursor.read_string()?;
                (file.syntax, file.edition) = match (keyword, name.as_str()) {
                    ("syntax", "proto2") => (String::new(), 0),
                    ("syntax", "proto3") => (name, 0),
                    ("edition", "2023") => ("editions".into(), EDITION_2023),
                    ("edition", "2024") => ("editions".into(), EDITION_2024),
                    _ => return Err(ProtobufSchemaError::UnsupportedSyntax { name }),
                };
                self.is_proto3 = file.syntax == "proto3";
            }
            _ => return Err(cursor.build_syntax_error("a declaration, such as `message`")),
        }
        cursor.expect_token(";")
    }

    /// Parses a message, an enum or an `extend` block if one is next, and returns whether it did.
    fn parse_type_or_extend(
        &mut self,
        messages: &mut Vec<MessageProto>,
        enums: &mut Vec<EnumProto>,
        extensions: &mut Vec<FieldProto>,
    ) -> ParseResult<bool> {
        let visibility = match [0, 1, 2].map(|distance| self.cursor.peek_token(distance)) {
            [_, _, "="] => 0,
            ["local", "message" | "enum", _] => 1,
            ["export", "message" | "enum", _] => 2,
            _ => 0,
        };
        if visibility != 0 {
            self.cursor.take_token();
        }
        match peek_keyword(&self.cursor) {
            "message" => {
                self.cursor.take_token();
                let name = self.cursor.read_name()?;
                let message = self.parse_message_body(name)?;
                messages.push(MessageProto {
                    visibility,
                    ..message
                });
            }
            "enum" => enums.push(EnumProto {
                visibility,
                ..parse_enum(&mut self.cursor)?
            }),
            _ if self.cursor.consume_token("extend") => {
                let extendee = self.cursor.read_name()?;
                if extendee.len() > MAX_EXTENDEE_BYTES {
                    let limit = MAX_EXTENDEE_BYTES;
                    return Err(self
                        .cursor
                        .add_error_position(ProtobufSchemaError::ExtendeeTooLong { limit }));
                }
                self.cursor.expect_token("{")?;
                while !self.cursor.consume_block_end()? {
                    let (field, implicit_message) = self.parse_field()?;
                    messages.extend(implicit_message);
                    extensions.push(FieldProto {
                        extendee: extendee.clone(),
                        ..field
                    });
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn parse_message_body(&mut self, name: String) -> ParseResult<MessageProto> {
        self.cursor.enter_nesting_level()?;
        self.cursor.expect_token("{")?;
        let start_index = self.cursor.index();
        let mut message = MessageProto {
            name,
            ..MessageProto::default()
        };
        // For each map, its index in `message.fields` and that of its entry in `message.messages`.
        let mut map_indexes = Vec::new();
        while !self.cursor.consume_block_end()? {
            let (messages, enums) = (&mut message.messages, &mut message.enums);
            if self.parse_type_or_extend(messages, enums, &mut message.extensions)? {
                continue;
            }
            let cursor = &mut self.cursor;
            match peek_keyword(cursor) {
                "option" => parse_option_statement(cursor, &mut message.options)?,
                "oneof" => self.parse_oneof(&mut message)?,
                "reserved" => {
                    let ranges =
                        parse_ranges(cursor, MAX_FIELD_NUMBER, &mut message.reserved_names)?;
                    message
                        .reserved_ranges
                        .extend(ranges.into_iter().map(make_end_exclusive));
                }
                "extensions" => {
                    let ranges = parse_ranges(cursor, MAX_FIELD_NUMBER, &mut Vec::new())?;
                    message
                        .extension_ranges
                        .extend(ranges.into_iter().map(make_end_exclusive));
                }
                _ => {
                    let (field, implicit_message) = self.parse_field()?;
                    if implicit_message.is_some() && field.type_number != TYPE_GROUP {
                        map_indexes.push((message.fields.len(), message.messages.len()));
                    }
                    message.messages.extend(implicit_message);
                    message.fields.push(field);
                }
            }
        }
        self.rename_conflicting_map_entries(&mut message, &map_indexes, start_index);
        add_synthetic_oneofs(&mut message);
        self.cursor.leave_nesting_level();
        Ok(message)
    }

    /// For the map `item`, protoc generates `ItemEntry` and Confluent `itemEntry`. So a schema that
    /// Confluent accepts can use protoc's name for another type, and the entry must not shadow it.
    fn rename_conflicting_map_entries(
        &self,
        message: &mut MessageProto,
        map_indexes: &[(usize, usize)],
        start_index: usize,
    ) {
        let mut name_counts = HashMap::<String, usize>::new();
        let message_names = message.messages.iter().map(|nested| &nested.name);
        for name in message_names.chain(message.enums.iter().map(|nested| &nested.name)) {
            *name_counts.entry(name.clone()).or_default() += 1;
        }
        for &(field_index, entry_index) in map_indexes {
            let field = &mut message.fields[field_index];
            let last_use_index = self.last_use_indexes.get(&field.type_name);
            if name_counts[&field.type_name] > 1 || last_use_index > Some(&start_index) {
                field.type_name = format!("{}_{}", field.type_name, field.number);
                message.messages[entry_index].name = field.type_name.clone();
            }
        }
    }

    fn parse_oneof(&mut self, message: &mut MessageProto) -> ParseResult<()> {
        self.cursor.take_token();
        let mut oneof = OneofProto {
            name: self.cursor.read_name()?,
            options: None,
        };
        self.cursor.expect_token("{")?;
        while !self.cursor.consume_block_end()? {
            if peek_keyword(&self.cursor) == "option" {
                parse_option_statement(&mut self.cursor, &mut oneof.options)?;
                continue;
            }
            if matches!(
                self.cursor.peek_token(0),
                "optional" | "required" | "repeated"
            ) || self.cursor.peek_token(1) == "<"
            {
                return Err(self
                    .cursor
                    .add_error_position(ProtobufSchemaError::InvalidOneofField));
            }
            let (field, group) = self.parse_field()?;
            let oneof_index = Some(message.oneofs.len() as i32);
            message.messages.extend(group);
            message.fields.push(FieldProto {
                oneof_index,
                ..field
            });
        }
        message.oneofs.push(oneof);
        Ok(())
    }

    /// Also returns the message that a map or a group declares.
    fn parse_field(&mut self) -> ParseResult<(FieldProto, Option<MessageProto>)> {
        let is_proto3_optional = self.is_proto3 && self.cursor.peek_token(0) == "optional";
        let label = match self.cursor.peek_token(0) {
            "required" if self.is_proto3 => {
                return Err(self
                    .cursor
                    .add_error_position(ProtobufSchemaError::RequiredInProto3));
            }
            "required" => LABEL_REQUIRED,
            "repeated" => LABEL_REPEATED,
            _ => LABEL_OPTIONAL,
        };
        if matches!(
            self.cursor.peek_token(0),
            "optional" | "required" | "repeated"
        ) {
            self.cursor.take_token();
        }
        if self.cursor.peek_token(0) == "map" && self.cursor.peek_token(1) == "<" {
            return self.parse_map();
        }
        let mut field = FieldProto {
            label,
            is_proto3_optional,
            ..self.parse_field_type()?
        };
        self.parse_field_declarator(&mut field)?;
        if field.type_name != "group" || self.cursor.peek_token(0) != "{" {
            self.cursor.expect_token(";")?;
            return Ok((field, None));
        }
        let mut group = self.parse_message_body(field.name.clone())?;
        group.options.get_or_insert_default().is_implicit_message = true;
        (field.type_number, field.type_name) = (TYPE_GROUP, group.name.clone());
        field.name.make_ascii_lowercase();
        Ok((field, Some(group)))
    }

    /// Returns a field that has only its type set.
    fn parse_field_type(&mut self) -> ParseResult<FieldProto> {
        let name = self.cursor.read_name()?;
        let mut field = FieldProto::default();
        match SCALAR_TYPES.iter().find(|(keyword, ..)| *keyword == name) {
            Some(&(_, type_number, _)) => field.type_number = type_number,
            None => {
                let first_segment = name.split('.').next().unwrap_or_default();
                (self.last_use_indexes).insert(first_segment.into(), self.cursor.index());
                field.type_name = name;
            }
        }
        Ok(field)
    }

    /// Parses `name = number [options]`.
    fn parse_field_declarator(&mut self, field: &mut FieldProto) -> ParseResult<()> {
        let scalar_type = SCALAR_TYPES
            .iter()
            .find(|scalar| scalar.1 == field.type_number);
        let keyword = scalar_type.map_or("", |scalar| scalar.0);
        field.name = self.cursor.read_name()?;
        self.cursor.expect_token("=")?;
        field.number = self.cursor.read_integer()?;
        for statement in parse_option_list(&mut self.cursor, keyword == "bytes")? {
            match (statement.name.as_str(), &statement.value) {
                ("default", OptionValue::Scalar(value)) if !statement.is_extension => {
                    field.default_text = Some(format_default_value(keyword, value));
                }
                ("json_name", OptionValue::Scalar(value)) if !statement.is_extension => {
                    field.json_name = Some(String::from_utf8_lossy(value).into_owned());
                }
                _ => field
                    .options
                    .get_or_insert_default()
                    .statements
                    .push(statement),
            }
        }
        Ok(())
    }

    fn parse_map(&mut self) -> ParseResult<(FieldProto, Option<MessageProto>)> {
        self.cursor.expect_token("map")?;
        self.cursor.expect_token("<")?;
        let key = self.parse_field_type()?;
        self.cursor.expect_token(",")?;
        let value = self.parse_field_type()?;
        self.cursor.expect_token(">")?;
        let mut field = FieldProto {
            label: LABEL_REPEATED,
            ..FieldProto::default()
        };
        self.parse_field_declarator(&mut field)?;
        self.cursor.expect_token(";")?;
        field.type_name = format_map_entry_name(&field.name);

        // The features of a map apply to its key and value.
        let statements = field.options.iter().flat_map(|options| &options.statements);
        let features = statements.filter(|statement| statement.name == "features");
        let build_entry_field = |name: &str, number, entry_field| FieldProto {
            name: name.into(),
            number,
            label: LABEL_OPTIONAL,
            options: build_options(features.clone().cloned().collect()),
            ..entry_field
        };
        let mut options = DescriptorOptions {
            is_implicit_message: true,
            ..DescriptorOptions::default()
        };
        WireValue::Bits(1).write_field(MAP_ENTRY_OPTION, WireType::Varint, &mut options.encoded);
        let entry = MessageProto {
            name: field.type_name.clone(),
            fields: vec![
                build_entry_field("key", 1, key),
                build_entry_field("value", 2, value),
            ],
            options: Some(options),
            ..MessageProto::default()
        };
        Ok((field, Some(entry)))
    }
}

/// Returns the next token, unless it is the first segment of a type name such as `option.Kind`.
fn peek_keyword<'a>(cursor: &TokenCursor<'a>) -> &'a str {
    match cursor.peek_token(1) {
        "." => "",
        _ => cursor.peek_token(0),
    }
}

fn build_options(statements: Vec<OptionStatement>) -> Option<DescriptorOptions> {
    (!statements.is_empty()).then(|| DescriptorOptions {
        statements,
        ..DescriptorOptions::default()
    })
}

/// Returns a default as descriptors store it. `keyword` is empty for an enum.
fn format_default_value(keyword: &str, value: &[u8]) -> Vec<u8> {
    match keyword {
        "bytes" => literal::escape_bytes(value),
        "string" | "float" | "double" => value.into(),
        _ => (str::from_utf8(value).ok().and_then(literal::parse_integer))
            .map_or_else(|| value.into(), |integer| integer.to_string().into()),
    }
}

/// Returns protoc's name for the entry of a map: `LineItemsEntry` for `line_items`.
fn format_map_entry_name(field_name: &str) -> String {
    let words = field_name.split('_').flat_map(|word| {
        let mut chars = word.chars();
        let initial = chars.next().map(|initial| initial.to_ascii_uppercase());
        initial.into_iter().chain(chars)
    });
    words.chain("Entry".chars()).collect()
}

/// A descriptor puts each proto3 `optional` field in a oneof of its own, after the declared ones.
fn add_synthetic_oneofs(message: &mut MessageProto) {
    let field_names = message.fields.iter().map(|field| field.name.clone());
    let oneof_names = message.oneofs.iter().map(|oneof| oneof.name.clone());
    let used_names: HashSet<_> = field_names.chain(oneof_names).collect();
    for field in message
        .fields
        .iter_mut()
        .filter(|field| field.is_proto3_optional)
    {
        let mut name = format!("_{}", field.name.strip_prefix('_').unwrap_or(&field.name));
        if used_names.contains(&name) {
            name.insert(0, 'X');
        }
        field.oneof_index = Some(message.oneofs.len() as i32);
        message.oneofs.push(OneofProto {
            name,
            options: None,
        });
    }
}

fn parse_import(cursor: &mut TokenCursor, file: &mut FileProto) -> ParseResult<()> {
    cursor.take_token();
    if cursor.consume_token("option") {
        file.option_imports.push(cursor.read_string()?);
        return Ok(());
    }
    if !cursor.consume_token("weak") && cursor.consume_token("public") {
        file.public_import_indexes.push(file.imports.len() as i32);
    }
    file.imports.push(cursor.read_string()?);
    Ok(())
}

/// Parses a `reserved` or `extensions` statement. Returns its inclusive ranges, and adds its names
/// to `names`.
fn parse_ranges(
    cursor: &mut TokenCursor,
    max_number: i32,
    names: &mut Vec<String>,
) -> ParseResult<Vec<RangeProto>> {
    cursor.take_token();
    let mut ranges = Vec::new();
    loop {
        if cursor.is_at_string() {
            names.push(cursor.read_string()?);
        } else if (cursor.peek_token(0)).starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            let start = cursor.read_integer()?;
            let end = match cursor.consume_token("to") {
                false => start,
                true if cursor.consume_token("max") => max_number,
                true => cursor.read_integer()?,
            };
            ranges.push(RangeProto { start, end });
        } else {
            names.push(cursor.read_name()?);
        }
        if !cursor.consume_token(",") {
            break;
        }
    }
    // The options of an extension range are only instructions for protoc.
    parse_option_list(cursor, false)?;
    cursor.expect_token(";")?;
    Ok(ranges)
}

fn make_end_exclusive(range: RangeProto) -> RangeProto {
    RangeProto {
        end: range.end.saturating_add(1),
        ..range
    }
}

fn parse_enum(cursor: &mut TokenCursor) -> ParseResult<EnumProto> {
    cursor.take_token();
    let mut proto = EnumProto {
        name: cursor.read_name()?,
        ..EnumProto::default()
    };
    cursor.expect_token("{")?;
    while !cursor.consume_block_end()? {
        let is_value = cursor.peek_token(1) == "=";
        match cursor.peek_token(0) {
            "option" if !is_value => parse_option_statement(cursor, &mut proto.options)?,
            "reserved" if !is_value => {
                let ranges = parse_ranges(cursor, i32::MAX, &mut proto.reserved_names)?;
                proto.reserved_ranges.extend(ranges);
            }
            _ => {
                let name = cursor.read_name()?;
                cursor.expect_token("=")?;
                let number = cursor.read_integer()?;
                let options = build_options(parse_option_list(cursor, false)?);
                cursor.expect_token(";")?;
                proto.values.push(EnumValueProto {
                    name,
                    number,
                    options,
                });
            }
        }
    }
    Ok(proto)
}

fn parse_service(cursor: &mut TokenCursor) -> ParseResult<ServiceProto> {
    cursor.take_token();
    let mut service = ServiceProto {
        name: cursor.read_name()?,
        ..ServiceProto::default()
    };
    cursor.expect_token("{")?;
    while !cursor.consume_block_end()? {
        match cursor.peek_token(0) {
            "option" => parse_option_statement(cursor, &mut service.options)?,
            _ => service.methods.push(parse_method(cursor)?),
        }
    }
    Ok(service)
}

fn parse_method(cursor: &mut TokenCursor) -> ParseResult<MethodProto> {
    let parse_parameter = |cursor: &mut TokenCursor| -> ParseResult<_> {
        cursor.expect_token("(")?;
        let is_stream = cursor.peek_token(1) != ")" && cursor.consume_token("stream");
        let type_name = cursor.read_name()?;
        cursor.expect_token(")")?;
        Ok((type_name, is_stream))
    };
    cursor.expect_token("rpc")?;
    let mut method = MethodProto {
        name: cursor.read_name()?,
        ..MethodProto::default()
    };
    (method.input_type, method.streams_input) = parse_parameter(cursor)?;
    cursor.expect_token("returns")?;
    (method.output_type, method.streams_output) = parse_parameter(cursor)?;
    if !cursor.consume_token(";") {
        cursor.expect_token("{")?;
        while !cursor.consume_block_end()? {
            parse_option_statement(cursor, &mut method.options)?;
        }
    }
    Ok(method)
}
