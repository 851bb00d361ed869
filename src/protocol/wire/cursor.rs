//! Bounds-checked reader for Kafka's primitive types. All of `wire` reads through it.

use super::WireFormatError;

pub(super) const TRUNCATED: WireFormatError = WireFormatError("the data ends inside a field");
const NEGATIVE_LENGTH: WireFormatError = WireFormatError("a length is negative");

/// The unread part of a byte string.
#[derive(Clone, Copy, Debug)]
pub(super) struct ByteCursor<'a>(pub(super) &'a [u8]);

impl<'a> ByteCursor<'a> {
    #[inline]
    pub(super) fn read_bytes(&mut self, len: usize) -> Result<&'a [u8], WireFormatError> {
        let (bytes, remaining) = self.0.split_at_checked(len).ok_or(TRUNCATED)?;
        self.0 = remaining;
        Ok(bytes)
    }

    #[inline]
    pub(super) fn read_array<const N: usize>(&mut self) -> Result<[u8; N], WireFormatError> {
        let (bytes, remaining) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = remaining;
        Ok(*bytes)
    }

    #[inline]
    pub(super) fn read_u8(&mut self) -> Result<u8, WireFormatError> {
        self.read_array().map(u8::from_be_bytes)
    }

    pub(super) fn read_i16(&mut self) -> Result<i16, WireFormatError> {
        self.read_array().map(i16::from_be_bytes)
    }

    pub(super) fn read_i32(&mut self) -> Result<i32, WireFormatError> {
        self.read_array().map(i32::from_be_bytes)
    }

    pub(super) fn read_i64(&mut self) -> Result<i64, WireFormatError> {
        self.read_array().map(i64::from_be_bytes)
    }

    /// Reads an unsigned varint of at most `BITS` bits, which must be in its shortest encoding.
    #[inline(always)]
    pub(super) fn read_unsigned_varint<const BITS: u32>(&mut self) -> Result<u64, WireFormatError> {
        let (value, remaining) = match *self.0 {
            [low @ ..0x80, ref remaining @ ..] => (low.into(), remaining),
            [low, high @ 1..0x80, ref remaining @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, remaining)
            }
            _ => read_multibyte_varint(self.0, BITS)?,
        };
        self.0 = remaining;
        Ok(value)
    }

    /// Reads a zigzag varint of at most `BITS` bits.
    #[inline(always)]
    pub(super) fn read_signed_varint<const BITS: u32>(&mut self) -> Result<i64, WireFormatError> {
        let value = self.read_unsigned_varint::<BITS>()?;
        Ok((value >> 1) as i64 ^ -((value & 1) as i64))
    }

    /// Reads `len` bytes. A `len` of -1 means null, and a lower value is an error.
    #[inline(always)]
    pub(super) fn read_nullable_bytes(
        &mut self,
        len: i64,
    ) -> Result<Option<&'a [u8]>, WireFormatError> {
        match usize::try_from(len) {
            Ok(len) => self.read_bytes(len).map(Some),
            Err(_) if len == -1 => Ok(None),
            Err(_) => Err(NEGATIVE_LENGTH),
        }
    }

    /// Reads nullable bytes with a zigzag varint length prefix, as used in records.
    #[inline(always)]
    pub(super) fn read_varint_bytes(&mut self) -> Result<Option<&'a [u8]>, WireFormatError> {
        match self.read_unsigned_varint::<32>()? {
            zigzag if zigzag % 2 == 0 => self.read_bytes(zigzag as usize / 2).map(Some),
            1 => Ok(None),
            _ => Err(NEGATIVE_LENGTH),
        }
    }

    #[inline]
    pub(super) fn expect_end(self, error_message: &'static str) -> Result<(), WireFormatError> {
        match self.0 {
            [] => Ok(()),
            _ => Err(WireFormatError(error_message)),
        }
    }
}

#[cold]
#[inline(never)]
fn read_multibyte_varint(bytes: &[u8], bits: u32) -> Result<(u64, &[u8]), WireFormatError> {
    const OVERLONG: WireFormatError = WireFormatError("a varint is padded or overflows");
    let mut cursor = ByteCursor(bytes);
    let mut value = 0u128;
    for shift in (0..bits).step_by(7) {
        let byte = cursor.read_u8()?;
        value |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            let is_padded = byte == 0 && shift > 0;
            if is_padded || value >> bits != 0 {
                break;
            }
            return Ok((value as u64, cursor.0));
        }
    }
    Err(OVERLONG)
}

/// Appends `value` as a zigzag varint.
pub(super) fn write_signed_varint(output: &mut Vec<u8>, value: i64) {
    write_unsigned_varint(output, ((value << 1) ^ (value >> 63)) as u64);
}

pub(super) fn write_unsigned_varint(output: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_round_trip_at_every_width() {
        for bit in 0..64 {
            for value in [1i64 << bit, (1i64 << bit).wrapping_sub(1), !(1 << bit)] {
                let mut bytes = Vec::new();
                write_signed_varint(&mut bytes, value);
                assert_eq!(ByteCursor(&bytes).read_signed_varint::<64>(), Ok(value));
                let decoded_32_bit = ByteCursor(&bytes).read_signed_varint::<32>().ok();
                assert_eq!(decoded_32_bit, i32::try_from(value).ok().map(i64::from));
            }
        }
    }

    #[test]
    fn padded_and_truncated_varints_are_rejected() {
        for bytes in [&[0x82, 0][..], &[0x82, 0x80, 0], &[0x80], &[], &[0xff; 11]] {
            assert!(
                ByteCursor(bytes).read_unsigned_varint::<64>().is_err(),
                "{bytes:?}"
            );
        }
    }
}
