//! The messages of `descriptor.proto`: what text is parsed into, and what a Base64 schema encodes.
//!
//! `prost-types` has neither editions nor custom options, so they are declared here.

use prost::bytes::{Buf, BufMut};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

use super::wire_value::{WireValue, find_field_values};

pub(super) const LABEL_OPTIONAL: i32 = 1;
pub(super) const LABEL_REQUIRED: i32 = 2;
pub(super) const LABEL_REPEATED: i32 = 3;

pub(super) const TYPE_GROUP: i32 = 10;
pub(super) const TYPE_MESSAGE: i32 = 11;
pub(super) const TYPE_ENUM: i32 = 14;

pub(super) const EDITION_2023: i32 = 1000;
pub(super) const EDITION_2024: i32 = 1001;

pub(super) const MAX_FIELD_NUMBER: i32 = (1 << 29) - 1;

/// The number of `map_entry` in `MessageOptions`.
pub(super) const MAP_ENTRY_OPTION: u32 = 7;

#[derive(Message)]
pub(super) struct FileSetProto {
    #[prost(bytes, repeated, tag = 1)]
    pub(super) encoded_files: Vec<Vec<u8>>,
}

#[derive(Message)]
pub(super) struct FileProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(string, tag = 2)]
    pub(super) package: String,
    #[prost(string, repeated, tag = 3)]
    pub(super) imports: Vec<String>,
    #[prost(message, repeated, tag = 4)]
    pub(super) messages: Vec<MessageProto>,
    #[prost(message, repeated, tag = 5)]
    pub(super) enums: Vec<EnumProto>,
    #[prost(message, repeated, tag = 6)]
    pub(super) services: Vec<ServiceProto>,
    #[prost(message, repeated, tag = 7)]
    pub(super) extensions: Vec<FieldProto>,
    #[prost(message, optional, tag = 8)]
    pub(super) options: Option<DescriptorOptions>,
    #[prost(int32, repeated, packed = false, tag = 10)]
    pub(super) public_import_indexes: Vec<i32>,
    #[prost(string, tag = 12)]
    pub(super) syntax: String,
    #[prost(int32, tag = 14)]
    pub(super) edition: i32,
    #[prost(string, repeated, tag = 15)]
    pub(super) option_imports: Vec<String>,
}

#[derive(Message)]
pub(super) struct MessageProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(message, repeated, tag = 2)]
    pub(super) fields: Vec<FieldProto>,
    #[prost(message, repeated, tag = 3)]
    pub(super) messages: Vec<MessageProto>,
    #[prost(message, repeated, tag = 4)]
    pub(super) enums: Vec<EnumProto>,
    #[prost(message, repeated, tag = 5)]
    pub(super) extension_ranges: Vec<RangeProto>,
    #[prost(message, repeated, tag = 6)]
    pub(super) extensions: Vec<FieldProto>,
    #[prost(message, optional, tag = 7)]
    pub(super) options: Option<DescriptorOptions>,
    #[prost(message, repeated, tag = 8)]
    pub(super) oneofs: Vec<OneofProto>,
    #[prost(message, repeated, tag = 9)]
    pub(super) reserved_ranges: Vec<RangeProto>,
    #[prost(string, repeated, tag = 10)]
    pub(super) reserved_names: Vec<String>,
    #[prost(int32, tag = 11)]
    pub(super) visibility: i32,
}

/// `end` is exclusive in a message, and inclusive in an enum.
#[derive(Message)]
pub(super) struct RangeProto {
    #[prost(int32, required, tag = 1)]
    pub(super) start: i32,
    #[prost(int32, required, tag = 2)]
    pub(super) end: i32,
}

#[derive(Message)]
pub(super) struct FieldProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(string, tag = 2)]
    pub(super) extendee: String,
    #[prost(int32, tag = 3)]
    pub(super) number: i32,
    #[prost(int32, tag = 4)]
    pub(super) label: i32,
    /// May be 0 until `type_name` is resolved.
    #[prost(int32, tag = 5)]
    pub(super) type_number: i32,
    #[prost(string, tag = 6)]
    pub(super) type_name: String,
    /// Text, which has C's escapes only if the field's type is `bytes`.
    #[prost(bytes, optional, tag = 7)]
    pub(super) default_text: Option<Vec<u8>>,
    #[prost(message, optional, tag = 8)]
    pub(super) options: Option<DescriptorOptions>,
    #[prost(int32, optional, tag = 9)]
    pub(super) oneof_index: Option<i32>,
    #[prost(string, optional, tag = 10)]
    pub(super) json_name: Option<String>,
    #[prost(bool, tag = 17)]
    pub(super) is_proto3_optional: bool,
}

#[derive(Message)]
pub(super) struct OneofProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(message, optional, tag = 2)]
    pub(super) options: Option<DescriptorOptions>,
}

#[derive(Message)]
pub(super) struct EnumProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(message, repeated, tag = 2)]
    pub(super) values: Vec<EnumValueProto>,
    #[prost(message, optional, tag = 3)]
    pub(super) options: Option<DescriptorOptions>,
    #[prost(message, repeated, tag = 4)]
    pub(super) reserved_ranges: Vec<RangeProto>,
    #[prost(string, repeated, tag = 5)]
    pub(super) reserved_names: Vec<String>,
    #[prost(int32, tag = 6)]
    pub(super) visibility: i32,
}

#[derive(Message)]
pub(super) struct EnumValueProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(int32, required, tag = 2)]
    pub(super) number: i32,
    #[prost(message, optional, tag = 3)]
    pub(super) options: Option<DescriptorOptions>,
}

#[derive(Message)]
pub(super) struct ServiceProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(message, repeated, tag = 2)]
    pub(super) methods: Vec<MethodProto>,
    #[prost(message, optional, tag = 3)]
    pub(super) options: Option<DescriptorOptions>,
}

#[derive(Message)]
pub(super) struct MethodProto {
    #[prost(string, tag = 1)]
    pub(super) name: String,
    #[prost(string, tag = 2)]
    pub(super) input_type: String,
    #[prost(string, tag = 3)]
    pub(super) output_type: String,
    #[prost(message, optional, tag = 4)]
    pub(super) options: Option<DescriptorOptions>,
    #[prost(bool, tag = 5)]
    pub(super) streams_input: bool,
    #[prost(bool, tag = 6)]
    pub(super) streams_output: bool,
}

/// `FileOptions`, `FieldOptions` or any of their siblings. Only `encoded` is serialized.
#[derive(Debug, Default)]
pub(super) struct DescriptorOptions {
    pub(super) encoded: Vec<u8>,
    /// The options of a text that are not yet in `encoded`.
    pub(super) statements: Vec<OptionStatement>,
    /// Marks a map entry or a group that a text declares without `message`.
    pub(super) is_implicit_message: bool,
}

/// `a.b = 1` is stored as its equivalent, `a = { b: 1 }`.
#[derive(Clone, Debug)]
pub(super) struct OptionStatement {
    pub(super) name: String,
    pub(super) is_extension: bool,
    pub(super) value: OptionValue,
}

#[derive(Clone, Debug)]
pub(super) enum OptionValue {
    /// A number or an identifier as written, or the contents of a string. Confluent does not
    /// distinguish them either.
    Scalar(Vec<u8>),
    Message(Vec<OptionStatement>),
    List(Vec<OptionValue>),
}

/// Returns each encoded value of the option `number`.
pub(super) fn find_option_values(
    options: &Option<DescriptorOptions>,
    number: u32,
) -> impl Iterator<Item = WireValue<'_>> {
    let encoded = options.as_ref().map_or(&[][..], |options| &options.encoded);
    find_field_values(encoded, number)
}

pub(super) fn is_option_true(options: &Option<DescriptorOptions>, number: u32) -> bool {
    let last_value = find_option_values(options, number).last();
    last_value.is_some_and(|value| value.as_bits() != 0)
}

impl Message for DescriptorOptions {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        buffer.put_slice(&self.encoded);
    }

    /// Copies the field to `encoded`. No option that the proxy reads is a group, so those are
    /// dropped.
    fn merge_field(
        &mut self,
        number: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        macro_rules! copy_field {
            ($codec:ident, $ty:ty) => {{
                let mut value = <$ty>::default();
                encoding::$codec::merge(wire_type, &mut value, buffer, context)?;
                encoding::$codec::encode(number, &value, &mut self.encoded);
                Ok(())
            }};
        }
        match wire_type {
            WireType::Varint => copy_field!(uint64, u64),
            WireType::ThirtyTwoBit => copy_field!(fixed32, u32),
            WireType::SixtyFourBit => copy_field!(fixed64, u64),
            WireType::LengthDelimited => copy_field!(bytes, Vec<u8>),
            _ => encoding::skip_field(wire_type, number, buffer, context),
        }
    }

    fn encoded_len(&self) -> usize {
        self.encoded.len()
    }

    fn clear(&mut self) {
        *self = DescriptorOptions::default();
    }
}
