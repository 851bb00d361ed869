//! Zstandard codec. Accepts any number of frames, as every client does. Single-call decompression
//! uses the output buffer as the window, so the window size that a frame declares is never
//! allocated.
//!
//! Java decompresses as a stream and retains only the declared window, so a frame must also decode
//! correctly within that window.

use std::cell::RefCell;
use std::io::{self, Read};

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, DCtx, ErrorCode};

use super::error::DecompressError;
use crate::protocol::wire::WireFormatError;

/// Streaming decoders reject a larger window by default, and Kafka's decoder uses the default.
const MAX_WINDOW_BYTES: u64 = 128 << 20;
const SINGLE_SEGMENT_FLAG: u8 = 0x20;
const CORRUPT_DATA: WireFormatError = WireFormatError("the zstd data is corrupt");

thread_local! {
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

pub(super) fn decompress(mut input: &[u8], output: &mut [u8]) -> Result<usize, DecompressError> {
    let mut output_len = 0;
    while !input.is_empty() {
        let frame;
        (frame, input) = input.split_at(find_zstd_frame_size(input)?);
        let free_space = &mut output[output_len..];
        let len = CONTEXT.with_borrow_mut(|context| context.decompress(free_space, frame));
        let decompressed = &free_space[..len.map_err(map_error_code)?];
        verify_zstd_window(frame, decompressed)?;
        output_len += decompressed.len();
    }
    Ok(output_len)
}

/// libzstd also reads the formats from before 1.0, which decoders in Go and JavaScript do not.
fn find_zstd_frame_size(input: &[u8]) -> Result<usize, DecompressError> {
    match input {
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            zstd_safe::find_frame_compressed_size(input).map_err(map_error_code)
        }
        _ => Err(CORRUPT_DATA.into()),
    }
}

fn map_error_code(code: ErrorCode) -> DecompressError {
    match zstd_safe::is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) {
        true => DecompressError::BufferTooSmall,
        false => CORRUPT_DATA.into(),
    }
}

fn verify_zstd_window(frame: &[u8], decompressed: &[u8]) -> Result<(), WireFormatError> {
    let len = decompressed.len() as u64;
    // RFC 8878, 3.1.1.1.2. A single segment is its own window, and a skippable frame has none.
    let window_bytes = match *frame {
        [0x28, _, _, _, flags, descriptor, ..] if flags & SINGLE_SEGMENT_FLAG == 0 => {
            u64::from(8 + (descriptor & 7)) << (7 + (descriptor >> 3))
        }
        _ => len,
    };
    if window_bytes > MAX_WINDOW_BYTES {
        return Err(WireFormatError(
            "the zstd window is over 128 MiB, which Java rejects",
        ));
    }
    if len > window_bytes && !matches_streaming_output(frame, decompressed).unwrap_or(false) {
        return Err(WireFormatError("the zstd data reaches beyond its window"));
    }
    Ok(())
}

/// Whether a streaming decoder also decompresses `frame` to `decompressed`. A match offset beyond
/// the window can make it produce different bytes without an error. The decoder is not reused,
/// because a used one may have retained a larger buffer.
fn matches_streaming_output(frame: &[u8], decompressed: &[u8]) -> io::Result<bool> {
    let mut stream = zstd::Decoder::with_buffer(frame)?;
    let mut buffer = [0; 16 << 10];
    for expected in decompressed.chunks(buffer.len()) {
        let actual = &mut buffer[..expected.len()];
        stream.read_exact(actual)?;
        if actual != expected {
            return Ok(false);
        }
    }
    Ok(true)
}

pub(super) fn compress(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.append(&mut zstd::bulk::compress(
        input,
        zstd::DEFAULT_COMPRESSION_LEVEL,
    )?);
    Ok(())
}
