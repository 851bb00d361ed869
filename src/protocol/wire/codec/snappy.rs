//! Snappy codec, in both of Kafka's forms: one raw block, or the xerial header followed by
//! length-prefixed blocks.

use std::io;

use super::error::DecompressError;
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::cursor::ByteCursor;

/// The magic bytes, the format version and the minimum compatible version.
const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_LEN: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;
const CORRUPT_DATA: WireFormatError = WireFormatError("the snappy data is corrupt");

pub(super) fn decompress(input: &[u8], output: &mut [u8]) -> Result<usize, DecompressError> {
    if !input.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_LEN]) {
        return decompress_block(input, output);
    }
    let mut blocks = ByteCursor(input.strip_prefix(XERIAL_HEADER).ok_or(CORRUPT_DATA)?);
    let mut output_len = 0;
    while !blocks.0.is_empty() {
        // A repeated header reads as a negative length.
        let len = usize::try_from(blocks.read_i32()?).map_err(|_| CORRUPT_DATA)?;
        output_len += decompress_block(blocks.read_bytes(len)?, &mut output[output_len..])?;
    }
    Ok(output_len)
}

fn decompress_block(block: &[u8], output: &mut [u8]) -> Result<usize, DecompressError> {
    match snap::raw::Decoder::new().decompress(block, output) {
        Ok(len) => Ok(len),
        Err(snap::Error::BufferTooSmall { .. }) => Err(DecompressError::BufferTooSmall),
        Err(_) => Err(CORRUPT_DATA.into()),
    }
}

pub(super) fn compress(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = snap::raw::Encoder::new();
    output.extend_from_slice(XERIAL_HEADER);
    for chunk in input.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        output.extend_from_slice(&(block.len() as u32).to_be_bytes());
        output.extend_from_slice(&block);
    }
    Ok(())
}
