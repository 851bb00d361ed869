//! Reads and writes single fields without a schema, for options and rules. Validation uses the
//! faster `reader`.

use prost::encoding::{
    DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field,
};

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub(in crate::schema) enum WireValue<'b> {
    Bits(u64),
    Bytes(&'b [u8]),
}

/// An owned [`WireValue`].
#[derive(Debug)]
pub(in crate::schema) enum OwnedWireValue {
    Bits(u64),
    Bytes(Vec<u8>),
}

impl<'b> WireValue<'b> {
    /// Reads the value that follows a tag. A group's bytes include the tag that ends it.
    pub(in crate::schema) fn read_from(
        remaining_bytes: &mut &'b [u8],
        number: u32,
        wire_type: WireType,
    ) -> Option<WireValue<'b>> {
        let length = match wire_type {
            WireType::Varint => return decode_varint(remaining_bytes).ok().map(WireValue::Bits),
            WireType::ThirtyTwoBit => {
                let bits = u32::from_le_bytes(remaining_bytes.split_off(..4)?.try_into().ok()?);
                return Some(WireValue::Bits(bits.into()));
            }
            WireType::SixtyFourBit => {
                let bits = u64::from_le_bytes(remaining_bytes.split_off(..8)?.try_into().ok()?);
                return Some(WireValue::Bits(bits));
            }
            WireType::LengthDelimited => {
                usize::try_from(decode_varint(remaining_bytes).ok()?).ok()?
            }
            WireType::StartGroup | WireType::EndGroup => {
                let mut after_group = *remaining_bytes;
                let context = DecodeContext::default();
                skip_field(wire_type, number, &mut after_group, context).ok()?;
                remaining_bytes.len() - after_group.len()
            }
        };
        remaining_bytes.split_off(..length).map(WireValue::Bytes)
    }

    /// Appends this value with its tag, and for a group also the tag that ends it.
    pub(super) fn write_field(self, number: u32, wire_type: WireType, output: &mut Vec<u8>) {
        encode_key(number, wire_type, output);
        match wire_type {
            WireType::Varint => encode_varint(self.as_bits(), output),
            WireType::ThirtyTwoBit => output.extend((self.as_bits() as u32).to_le_bytes()),
            WireType::SixtyFourBit => output.extend(self.as_bits().to_le_bytes()),
            WireType::LengthDelimited => {
                encode_varint(self.as_bytes().len() as u64, output);
                output.extend(self.as_bytes());
            }
            WireType::StartGroup | WireType::EndGroup => {
                output.extend(self.as_bytes());
                encode_key(number, WireType::EndGroup, output);
            }
        }
    }

    pub(in crate::schema) fn as_bits(self) -> u64 {
        match self {
            WireValue::Bits(bits) => bits,
            WireValue::Bytes(_) => 0,
        }
    }

    pub(in crate::schema) fn as_bytes(self) -> &'b [u8] {
        match self {
            WireValue::Bytes(bytes) => bytes,
            WireValue::Bits(_) => &[],
        }
    }
}

impl OwnedWireValue {
    pub(in crate::schema) fn as_borrowed(&self) -> WireValue<'_> {
        match self {
            OwnedWireValue::Bits(bits) => WireValue::Bits(*bits),
            OwnedWireValue::Bytes(bytes) => WireValue::Bytes(bytes),
        }
    }
}

/// Returns the number and the value of each field of `message`, up to the first malformed one.
pub(super) fn iter_fields(mut message: &[u8]) -> impl Iterator<Item = (u32, WireValue<'_>)> {
    std::iter::from_fn(move || {
        let (number, wire_type) = decode_key(&mut message).ok()?;
        let value = WireValue::read_from(&mut message, number, wire_type)?;
        Some((number, value))
    })
}

/// Returns each value of the field `number` of `message`.
pub(super) fn find_field_values(
    message: &[u8],
    number: u32,
) -> impl Iterator<Item = WireValue<'_>> {
    iter_fields(message).filter_map(move |(actual, value)| (actual == number).then_some(value))
}
