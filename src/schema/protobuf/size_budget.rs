//! Counts the tokens and declarations of a schema before it is parsed.
//!
//! A declaration takes as little as two bytes of a descriptor, and several hundred once it is
//! linked, so the size of a schema does not bound the memory that compiling it takes.

use prost::encoding::{self, DecodeContext, WireType};

use super::error::{MAX_DECLARATIONS, MAX_TOKENS, ProtobufSchemaError};

/// prost rejects a descriptor that is nested deeper.
const MAX_DESCRIPTOR_DEPTH: usize = 100;

/// The totals of a schema and its imports.
#[derive(Default)]
pub(super) struct SchemaSizeBudget {
    token_count: usize,
    declaration_count: usize,
}

/// The messages of a descriptor that have repeated fields, or that lead to one.
#[derive(Clone, Copy)]
enum DescriptorPart {
    File,
    Message,
    Enum,
    Service,
    Field,
    FieldOptions,
    /// A message whose fields are counted but not entered.
    Leaf,
}

impl SchemaSizeBudget {
    pub(super) fn charge_tokens<'a>(
        &mut self,
        tokens: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), ProtobufSchemaError> {
        tokens.into_iter().try_for_each(|token| {
            self.charge_token(match token {
                ";" | "{" => 1,
                // A map also declares its entry, with a key and a value.
                "<" => 3,
                _ => 0,
            })
        })
    }

    /// Each field of the encoded `FileDescriptorProto` counts as a token.
    pub(super) fn charge_descriptor(&mut self, encoded: &[u8]) -> Result<(), ProtobufSchemaError> {
        self.charge_descriptor_part(DescriptorPart::File, encoded, 0)
    }

    fn charge_descriptor_part(
        &mut self,
        part: DescriptorPart,
        mut encoded: &[u8],
        depth: usize,
    ) -> Result<(), ProtobufSchemaError> {
        while !encoded.is_empty() {
            let (number, contents) = read_field(&mut encoded)
                .filter(|_| depth <= MAX_DESCRIPTOR_DEPTH)
                .ok_or(ProtobufSchemaError::InvalidEncoding)?;
            let child = part.find_child(number);
            let is_option = matches!(part, DescriptorPart::Field | DescriptorPart::FieldOptions);
            self.charge_token(usize::from(child.is_some() && !is_option))?;
            match child.map(|child| self.charge_descriptor_part(child, contents, depth + 1)) {
                // Options are opaque bytes to the decoder, and need not be messages.
                Some(Err(ProtobufSchemaError::InvalidEncoding)) if is_option => {}
                result => result.unwrap_or(Ok(()))?,
            }
        }
        Ok(())
    }

    fn charge_token(&mut self, declaration_count: usize) -> Result<(), ProtobufSchemaError> {
        self.token_count += 1;
        self.declaration_count += declaration_count;
        if self.declaration_count > MAX_DECLARATIONS {
            return Err(ProtobufSchemaError::TooManyDeclarations);
        }
        if self.token_count > MAX_TOKENS {
            return Err(ProtobufSchemaError::TooManyTokens);
        }
        Ok(())
    }
}

impl DescriptorPart {
    /// The numbers are those in `descriptor`, and that of `confluent.field_meta`.
    fn find_child(self, number: u32) -> Option<DescriptorPart> {
        use DescriptorPart::*;
        Some(match (self, number) {
            (File, 4) | (Message, 3) => Message,
            (File, 5) | (Message, 4) => Enum,
            (File, 6) => Service,
            (File, 7) | (Message, 2 | 6) => Field,
            (Field, 8) => FieldOptions,
            (Message, 8) | (Enum | Service, 2) | (FieldOptions, 1088) => Leaf,
            _ => return None,
        })
    }
}

/// Returns the number of the next field, and its contents if it is length-delimited.
fn read_field<'a>(encoded: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let (number, wire_type) = encoding::decode_key(encoded).ok()?;
    if wire_type != WireType::LengthDelimited {
        encoding::skip_field(wire_type, number, encoded, DecodeContext::default()).ok()?;
        return Some((number, &[]));
    }
    let len = encoding::decode_varint(encoded).ok()?.try_into().ok()?;
    Some((number, encoded.split_off(..len)?))
}
