//! gzip codec. Accepts exactly one member: Java reads further members, while other clients stop or
//! fail.

use std::cell::RefCell;
use std::io;

use libdeflater::{CompressionLvl, Compressor, DecompressionError, Decompressor};

use super::error::DecompressError;
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::cursor::ByteCursor;

const CORRUPT_DATA: WireFormatError = WireFormatError("the gzip data is corrupt");
const HEADER_CHECKSUM_FLAG: u8 = 0x02;
const EXTRA_FLAG: u8 = 0x04;
const NAME_FLAG: u8 = 0x08;
const COMMENT_FLAG: u8 = 0x10;

thread_local! {
    static DECOMPRESSOR: RefCell<Decompressor> = RefCell::new(Decompressor::new());
}

pub(super) fn decompress(input: &[u8], output: &mut [u8]) -> Result<usize, DecompressError> {
    let result =
        DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.gzip_decompress(input, output));
    let len = result.map_err(|error| match error {
        DecompressionError::InsufficientSpace => DecompressError::BufferTooSmall,
        DecompressionError::BadData => CORRUPT_DATA.into(),
    })?;
    verify_header_checksum(input)?;
    // libdeflater does not report how many bytes it consumed. The member ended with `trailer`, so
    // if `trailer` first occurs at the end of `input`, nothing follows the member.
    let trailer = u64::from(crc_fast::crc32_iso_hdlc(&output[..len])) | (len as u64) << 32;
    match memchr::memmem::find(input, &trailer.to_le_bytes()) {
        Some(offset) if offset + size_of_val(&trailer) == input.len() => Ok(len),
        _ => Err(WireFormatError("bytes follow the first gzip member").into()),
    }
}

/// Verifies the optional header checksum, which libdeflate skips but Java and zlib verify.
fn verify_header_checksum(member: &[u8]) -> Result<(), WireFormatError> {
    let mut cursor = ByteCursor(member);
    let [_, _, _, flags, ..] = cursor.read_array::<10>()?;
    if flags & HEADER_CHECKSUM_FLAG == 0 {
        return Ok(());
    }
    if flags & EXTRA_FLAG != 0 {
        let len = u16::from_le_bytes(cursor.read_array()?);
        cursor.read_bytes(len.into())?;
    }
    for _ in 0..(flags & (NAME_FLAG | COMMENT_FLAG)).count_ones() {
        while cursor.read_u8()? != 0 {}
    }
    let checksum = crc_fast::crc32_iso_hdlc(&member[..member.len() - cursor.0.len()]);
    match u16::from_le_bytes(cursor.read_array()?) == checksum as u16 {
        true => Ok(()),
        false => Err(CORRUPT_DATA),
    }
}

pub(super) fn compress(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let mut compressor = Compressor::new(CompressionLvl::default());
    let start = output.len();
    output.resize(start + compressor.gzip_compress_bound(input.len()), 0);
    let len = compressor.gzip_compress(input, &mut output[start..]);
    output.truncate(start + len.map_err(io::Error::other)?);
    Ok(())
}
