//! Fuzzes decompression. The input is a byte that selects the codec, then compressed data.

use std::cell::RefCell;
use std::io::Write;

use lz4::liblz4::BlockChecksum;
use schemagate::protocol::wire::codec::{CompressionCodec, DecompressError, decompress_zlib};

use crate::support::kafka::CODECS;

const SCRATCH_BYTES: usize = 256 << 10;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; SCRATCH_BYTES]);
}

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    let (&selector, data) = input.split_first()?;
    let codec = *super::select_item(&CODECS, selector);
    // `CompressionCodec::None` has nothing to decompress, so it selects Glue's zlib instead.
    let decompress = |data: &[u8], output: &mut [u8]| match codec {
        CompressionCodec::None => decompress_zlib(data, output).map(|len| output[..len].to_vec()),
        _ => codec
            .decompress(data, output)
            .map(|(uncompressed, _)| uncompressed.to_vec()),
    };
    let uncompressed = SCRATCH
        .with_borrow_mut(|output| decompress(data, output))
        .ok()?;

    // Bytes that an earlier batch left in the scratch buffer must not affect the output.
    let mut dirty_buffer = vec![0xa5; uncompressed.len() + 64];
    match decompress(data, &mut dirty_buffer) {
        Ok(second_output) => assert_eq!(second_output, uncompressed),
        Err(error) => assert_eq!(error, DecompressError::BufferTooSmall),
    }
    // The proxy starts with a small buffer, and retries with a larger one only after this error.
    if let Some(short_len) = uncompressed.len().checked_sub(1) {
        assert_eq!(
            decompress(data, &mut dirty_buffer[..short_len]),
            Err(DecompressError::BufferTooSmall)
        );
    }
    match codec {
        CompressionCodec::Zstd if !data.is_empty() => {
            assert_eq!(zstd::decode_all(data).unwrap(), uncompressed)
        }
        CompressionCodec::Lz4 => {
            let mut expected = Vec::new();
            std::io::copy(&mut lz4::Decoder::new(data).unwrap(), &mut expected).unwrap();
            assert_eq!(expected, uncompressed);
        }
        _ => {}
    }
    Some(())
}

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    let numbers: String = (0..90).map(|n| format!("{},", n * n)).collect();
    let texts = ["a".into(), numbers, "again and ".repeat(7000)];
    let seeds = texts.iter().flat_map(|text| {
        let mut variants = compress_variants(text.as_bytes());
        variants[0].1 = compress_zlib(text.as_bytes());
        variants
    });
    seeds.map(|(id, data)| [vec![id], data].concat()).collect()
}

/// Compresses `uncompressed` in each way that a client does, and returns each result with its codec
/// id.
pub(crate) fn compress_variants(uncompressed: &[u8]) -> Vec<(u8, Vec<u8>)> {
    let compress = |codec: CompressionCodec, uncompressed| {
        let mut output = Vec::new();
        codec.compress(uncompressed, &mut output).unwrap();
        output
    };
    let mut variants: Vec<_> = (0..)
        .zip(CODECS.map(|codec| compress(codec, uncompressed)))
        .collect();
    let (front, back) = uncompressed.split_at(uncompressed.len() / 2);
    let frames = [front, back].map(|half| compress(CompressionCodec::Zstd, half));
    variants.extend([
        (1, add_gzip_header_fields(&variants[1].1)),
        (
            2,
            snap::raw::Encoder::new()
                .compress_vec(uncompressed)
                .unwrap(),
        ),
        (3, compress_lz4_with_checksums(uncompressed)),
        (4, frames.concat()),
        (4, zstd::encode_all(uncompressed, 3).unwrap()),
    ]);
    variants
}

/// Adds every optional header field to a gzip `member`: extra data, a name, a comment and a
/// checksum.
fn add_gzip_header_fields(member: &[u8]) -> Vec<u8> {
    let (fixed_header, rest) = member.split_at(10);
    let header = [
        &fixed_header[..3],
        b"\x1e",
        &fixed_header[4..],
        b"\x02\0xxname\0note\0",
    ]
    .concat();
    let checksum = crc_fast::crc32_iso_hdlc(&header) as u16;
    [&header, &checksum.to_le_bytes()[..], rest].concat()
}

fn compress_lz4_with_checksums(uncompressed: &[u8]) -> Vec<u8> {
    let mut encoder = lz4::EncoderBuilder::new()
        .block_mode(lz4::BlockMode::Independent)
        .block_checksum(BlockChecksum::BlockChecksumEnabled)
        .content_size(uncompressed.len() as u64)
        .build(Vec::new())
        .unwrap();
    encoder.write_all(uncompressed).unwrap();
    encoder.finish().0
}

pub(super) fn compress_zlib(uncompressed: &[u8]) -> Vec<u8> {
    let mut compressor = libdeflater::Compressor::default();
    let mut output = vec![0; compressor.zlib_compress_bound(uncompressed.len())];
    let len = compressor.zlib_compress(uncompressed, &mut output).unwrap();
    output.truncate(len);
    output
}
