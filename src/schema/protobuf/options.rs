//! Encodes the options of a text as a descriptor holds them, so that both forms are read alike.
//!
//! Registries store options without resolving them, so an unknown or invalid one is no error.

use std::mem;

use super::descriptor::{
    DescriptorOptions, EnumProto, FieldProto, FileProto, MessageProto, OptionStatement, OptionValue,
};
use super::link::LinkedTypes;
use super::literal;
use super::names::NameByteBudget;
use super::types::{MessageField, MessageType};
use super::wire_value::WireValue;
use crate::schema::SchemaCompileError;

type EncodeResult = Result<(), SchemaCompileError>;

/// Encodes the options of `file` that `types` declares, and leaves the others for another call.
pub(super) fn encode_options(
    file: &mut FileProto,
    types: &LinkedTypes,
    budget: &NameByteBudget,
) -> EncodeResult {
    let scope = file.package.clone();
    let mut encoder = OptionEncoder {
        types,
        budget,
        scope,
    };
    encoder.encode_pending_options("google.protobuf.FileOptions", &mut file.options)?;
    encoder.visit_declarations(&mut file.messages, &mut file.enums, &mut file.extensions)?;
    for service in &mut file.services {
        encoder.encode_pending_options("google.protobuf.ServiceOptions", &mut service.options)?;
        for method in &mut service.methods {
            encoder.encode_pending_options("google.protobuf.MethodOptions", &mut method.options)?;
        }
    }
    Ok(())
}

struct OptionEncoder<'a> {
    types: &'a LinkedTypes,
    budget: &'a NameByteBudget,
    /// The full name of the package or message being visited.
    scope: String,
}

impl OptionEncoder<'_> {
    fn visit_declarations<'f>(
        &mut self,
        messages: &mut [MessageProto],
        enums: &mut [EnumProto],
        fields: impl IntoIterator<Item = &'f mut FieldProto>,
    ) -> EncodeResult {
        for field in fields {
            self.encode_pending_options("google.protobuf.FieldOptions", &mut field.options)?;
        }
        for proto in enums {
            self.encode_pending_options("google.protobuf.EnumOptions", &mut proto.options)?;
            for value in &mut proto.values {
                self.encode_pending_options(
                    "google.protobuf.EnumValueOptions",
                    &mut value.options,
                )?;
            }
        }
        messages
            .iter_mut()
            .try_for_each(|message| self.visit_message(message))
    }

    fn visit_message(&mut self, message: &mut MessageProto) -> EncodeResult {
        self.encode_pending_options("google.protobuf.MessageOptions", &mut message.options)?;
        let parent_len = self.scope.len();
        self.scope
            .extend([if parent_len == 0 { "" } else { "." }, &message.name]);
        for oneof in &mut message.oneofs {
            self.encode_pending_options("google.protobuf.OneofOptions", &mut oneof.options)?;
        }
        let fields = message.fields.iter_mut().chain(&mut message.extensions);
        self.visit_declarations(&mut message.messages, &mut message.enums, fields)?;
        self.scope.truncate(parent_len);
        Ok(())
    }

    fn encode_pending_options(
        &self,
        options_type: &str,
        options: &mut Option<DescriptorOptions>,
    ) -> EncodeResult {
        if let Some(options) = options
            && let Some(message) = self.types.find_message(options_type)
        {
            for statement in mem::take(&mut options.statements) {
                let previous_len = options.encoded.len();
                self.encode_statement(message, &statement, &mut options.encoded)?;
                if options.encoded.len() == previous_len {
                    options.statements.push(statement);
                }
            }
        }
        Ok(())
    }

    /// Appends nothing to `output` unless `message` has the field that `statement` sets.
    fn encode_statement(
        &self,
        message: &MessageType,
        statement: &OptionStatement,
        output: &mut Vec<u8>,
    ) -> EncodeResult {
        let field = match statement.is_extension {
            true => self
                .budget
                .find_in_scope(&self.scope, &statement.name, |full_name| {
                    message.find_field_by_name(&format!("({full_name})"))
                })?,
            false => message.find_field_by_name(&statement.name),
        };
        field.map_or(Ok(()), |field| {
            self.encode_value(field, &statement.value, output)
        })
    }

    fn encode_value(
        &self,
        field: &MessageField,
        value: &OptionValue,
        output: &mut Vec<u8>,
    ) -> EncodeResult {
        let (pool, wire_type) = (&self.types.pool, field.get_wire_type());
        match (value, pool.get_message_type(field)) {
            (OptionValue::List(items), _) => {
                for item in items {
                    self.encode_value(field, item, output)?;
                }
            }
            (OptionValue::Message(statements), Some(message)) => {
                let mut body = Vec::new();
                for statement in statements {
                    self.encode_statement(message, statement, &mut body)?;
                }
                if statements.is_empty() || !body.is_empty() {
                    WireValue::Bytes(&body).write_field(field.number, wire_type, output);
                }
            }
            (OptionValue::Scalar(text), _)
                if let Some(scalar) = literal::parse_scalar_literal(pool, field.kind, text) =>
            {
                (scalar.as_borrowed()).write_field(field.number, wire_type, output);
            }
            _ => {}
        }
        Ok(())
    }
}
