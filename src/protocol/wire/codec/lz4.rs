//! LZ4 codec. Accepts exactly one frame of independent blocks, the only form that Java reads. Every
//! checksum and size in the frame is verified, because consumers built on liblz4 verify them.

use std::io::{self, Write};

use lz4::liblz4::BlockChecksum;
use lz4::{BlockMode, BlockSize, ContentChecksum, EncoderBuilder};
use twox_hash::XxHash32;

use super::error::DecompressError;
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::cursor::ByteCursor;

const MAGIC: &[u8] = b"\x04\x22\x4d\x18";
/// Version 1 with independent blocks and no dictionary.
const REQUIRED_FLAGS: u8 = 0x60;
const BLOCK_CHECKSUMS_FLAG: u8 = 0x10;
const CONTENT_SIZE_FLAG: u8 = 0x08;
const CONTENT_CHECKSUM_FLAG: u8 = 0x04;
const UNCOMPRESSED_BLOCK_BIT: u32 = 1 << 31;
const CORRUPT_DATA: WireFormatError = WireFormatError("the lz4 data is corrupt");

pub(super) fn decompress(input: &[u8], output: &mut [u8]) -> Result<usize, DecompressError> {
    let descriptor = input.strip_prefix(MAGIC).ok_or(CORRUPT_DATA)?;
    let mut frame = ByteCursor(descriptor);
    let [flags, block_size_code] = frame.read_array()?;
    if flags & !(BLOCK_CHECKSUMS_FLAG | CONTENT_SIZE_FLAG | CONTENT_CHECKSUM_FLAG) != REQUIRED_FLAGS
    {
        return Err(
            WireFormatError("the lz4 frame has linked blocks or flags that Kafka rejects").into(),
        );
    }
    let max_block_bytes = match block_size_code {
        0x40 | 0x50 | 0x60 | 0x70 => 1 << (8 + (block_size_code >> 3)),
        _ => return Err(CORRUPT_DATA.into()),
    };
    let content_size =
        (flags & CONTENT_SIZE_FLAG != 0).then(|| frame.read_array().map(u64::from_le_bytes));
    let content_size = content_size.transpose()?;
    let descriptor = &descriptor[..descriptor.len() - frame.0.len()];
    ensure_valid_lz4_frame(frame.read_u8()? == (XxHash32::oneshot(0, descriptor) >> 8) as u8)?;

    let mut output_len = 0;
    while let block_header @ 1.. = u32::from_le_bytes(frame.read_array()?) {
        let block = frame.read_bytes((block_header & !UNCOMPRESSED_BLOCK_BIT) as usize)?;
        ensure_valid_lz4_frame((1..=max_block_bytes).contains(&block.len()))?;
        if flags & BLOCK_CHECKSUMS_FLAG != 0 {
            verify_checksum(&mut frame, block)?;
        }
        let free_space = &mut output[output_len..];
        output_len += if block_header & UNCOMPRESSED_BLOCK_BIT != 0 {
            let destination = free_space
                .get_mut(..block.len())
                .ok_or(DecompressError::BufferTooSmall)?;
            destination.copy_from_slice(block);
            block.len()
        } else {
            decompress_block(block, free_space, max_block_bytes)?
        };
    }
    if flags & CONTENT_CHECKSUM_FLAG != 0 {
        verify_checksum(&mut frame, &output[..output_len])?;
    }
    // liblz4 treats a content size of zero as unspecified.
    ensure_valid_lz4_frame(
        content_size
            .is_none_or(|content_size| content_size == 0 || content_size == output_len as u64),
    )?;
    frame.expect_end("bytes follow the first lz4 frame")?;
    Ok(output_len)
}

fn decompress_block(
    block: &[u8],
    output: &mut [u8],
    max_block_bytes: usize,
) -> Result<usize, DecompressError> {
    let capacity = output.len().min(max_block_bytes);
    match lz4::block::decompress_to_buffer(block, Some(capacity as i32), output) {
        Ok(len @ 1..) => Ok(len),
        // liblz4 returns the same error for corrupt input and for a full buffer. An input byte
        // expands to at most 255 bytes.
        Err(_) if capacity < max_block_bytes.min(block.len() * 255) => {
            Err(DecompressError::BufferTooSmall)
        }
        _ => Err(CORRUPT_DATA.into()),
    }
}

fn verify_checksum(frame: &mut ByteCursor<'_>, data: &[u8]) -> Result<(), WireFormatError> {
    ensure_valid_lz4_frame(u32::from_le_bytes(frame.read_array()?) == XxHash32::oneshot(0, data))
}

fn ensure_valid_lz4_frame(is_valid: bool) -> Result<(), WireFormatError> {
    is_valid.then_some(()).ok_or(CORRUPT_DATA)
}

pub(super) fn compress(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = EncoderBuilder::new()
        .block_size(BlockSize::Max64KB)
        .block_mode(BlockMode::Independent)
        .block_checksum(BlockChecksum::NoBlockChecksum)
        .checksum(ContentChecksum::NoChecksum)
        .build(output)?;
    encoder.write_all(input)?;
    encoder.finish().1
}
