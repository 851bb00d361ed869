//! Kafka's five compression codecs. Decompression writes into a caller-allocated buffer, so no size
//! declared in the input is ever allocated. Every input byte must belong to the compressed stream.

mod error;
mod gzip;
mod lz4;
mod snappy;
mod zlib;
mod zstd;

use std::io::{self, Write};

pub use error::DecompressError;
pub use zlib::decompress_zlib;

use super::WireFormatError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompressionCodec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl CompressionCodec {
    pub fn from_id(id: i16) -> Result<Self, WireFormatError> {
        match id {
            0 => Ok(Self::None),
            1 => Ok(Self::Gzip),
            2 => Ok(Self::Snappy),
            3 => Ok(Self::Lz4),
            4 => Ok(Self::Zstd),
            _ => Err(WireFormatError("the compression codec is unknown")),
        }
    }

    /// Returns the decompressed bytes and the unused remainder of `output`. The decompressed bytes
    /// are `input` itself for `CompressionCodec::None`, and otherwise a prefix of `output`.
    pub fn decompress<'a>(
        self,
        input: &'a [u8],
        output: &'a mut [u8],
    ) -> Result<(&'a [u8], &'a mut [u8]), DecompressError> {
        let len = match self {
            Self::None => return Ok((input, output)),
            Self::Gzip => gzip::decompress(input, output),
            Self::Snappy => snappy::decompress(input, output),
            Self::Lz4 => lz4::decompress(input, output),
            Self::Zstd => zstd::decompress(input, output),
        }?;
        let (decompressed, unused) = output.split_at_mut(len);
        Ok((decompressed, unused))
    }

    /// Appends the compressed form of `input` to `output`, with the Java client's framing.
    pub fn compress(self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => output.write_all(input),
            Self::Gzip => gzip::compress(input, output),
            Self::Snappy => snappy::compress(input, output),
            Self::Lz4 => lz4::compress(input, output),
            Self::Zstd => zstd::compress(input, output),
        }
    }
}
