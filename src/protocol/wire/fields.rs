//! Reads the field types whose encoding changed with flexible versions (KIP-482).

use super::WireFormatError;
use super::cursor::ByteCursor;

pub(super) struct MessageFieldReader<'a> {
    pub(super) cursor: ByteCursor<'a>,
    pub(super) is_flexible: bool,
}

impl<'a> MessageFieldReader<'a> {
    #[inline]
    pub(super) fn read_length(&mut self) -> Result<i64, WireFormatError> {
        match self.is_flexible {
            true => Ok(self.cursor.read_unsigned_varint::<31>()? as i64 - 1),
            false => self.cursor.read_i32().map(i64::from),
        }
    }

    #[inline]
    pub(super) fn read_bytes(&mut self) -> Result<Option<&'a [u8]>, WireFormatError> {
        let len = self.read_length()?;
        self.cursor.read_nullable_bytes(len)
    }

    #[inline]
    pub(super) fn read_array_length(&mut self) -> Result<u64, WireFormatError> {
        u64::try_from(self.read_length()?)
            .map_err(|_| WireFormatError("an array count is negative"))
    }

    #[inline]
    pub(super) fn read_string(&mut self) -> Result<Option<&'a str>, WireFormatError> {
        let len = match self.is_flexible {
            true => self.read_length()?,
            false => self.cursor.read_i16()?.into(),
        };
        if len > i16::MAX.into() {
            return Err(WireFormatError("a name is longer than Kafka allows"));
        }
        let text = self
            .cursor
            .read_nullable_bytes(len)?
            .map(str::from_utf8)
            .transpose();
        text.map_err(|_| WireFormatError("a name is not UTF-8"))
    }

    #[inline]
    pub(super) fn skip_tagged_fields(&mut self) -> Result<(), WireFormatError> {
        if self.is_flexible {
            for _ in 0..self.cursor.read_unsigned_varint::<31>()? {
                self.cursor.read_unsigned_varint::<31>()?;
                let len = self.cursor.read_unsigned_varint::<31>()?;
                self.cursor.read_bytes(len as usize)?;
            }
        }
        Ok(())
    }
}
