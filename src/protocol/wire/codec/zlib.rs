//! zlib decompression, for the individual records that Glue's serializers compress.
//!
//! No broker decompresses these, so the decompressor must be as strict as those of consumers.
//! libdeflate is faster, but accepts a few codes that zlib rejects.

use std::cell::RefCell;

use flate2::{Decompress, FlushDecompress, Status};

use super::error::DecompressError;
use crate::protocol::wire::WireFormatError;

thread_local! {
    static DECOMPRESSOR: RefCell<Decompress> = RefCell::new(Decompress::new(true));
}

pub fn decompress_zlib(input: &[u8], output: &mut [u8]) -> Result<usize, DecompressError> {
    DECOMPRESSOR.with_borrow_mut(|decompressor| {
        decompressor.reset(true);
        let status = decompressor.decompress(input, output, FlushDecompress::Finish);
        let (bytes_read, bytes_written) = (
            decompressor.total_in() as usize,
            decompressor.total_out() as usize,
        );
        match status {
            Ok(Status::StreamEnd) if bytes_read == input.len() => Ok(bytes_written),
            Ok(Status::StreamEnd) => Err(WireFormatError("bytes follow the zlib data").into()),
            Ok(_) if bytes_written == output.len() => Err(DecompressError::BufferTooSmall),
            _ => Err(WireFormatError("the zlib data is corrupt").into()),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds one block with fixed Huffman codes: the literal `a`, then the length symbol `symbol`
    /// at distance 1.
    fn build_repeat_stream(symbol: u16) -> Vec<u8> {
        let bits = format!(
            "110{:08b}{:08b}000000000000",
            0x30 + b'a',
            0xc0 + symbol - 280
        );
        let bytes = bits.as_bytes().chunks(8);
        let bytes = bytes.map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | (bit & 1)));
        let checksum = libdeflater::adler32(&[b'a'; 259]).to_be_bytes();
        [0x78, 0x9c]
            .into_iter()
            .chain(bytes)
            .chain(checksum)
            .collect()
    }

    #[test]
    fn accepts_only_one_complete_stream_of_valid_codes() {
        let decompress = |input: &[u8], capacity| decompress_zlib(input, &mut vec![0; capacity]);
        let valid = build_repeat_stream(285);
        assert_eq!(decompress(&valid, 259), Ok(259));
        assert_eq!(
            decompress(&valid, 258),
            Err(DecompressError::BufferTooSmall)
        );
        for input in [
            &build_repeat_stream(286),
            &valid[..valid.len() - 1],
            &valid.repeat(2),
        ] {
            assert!(matches!(
                decompress(input, 1000),
                Err(DecompressError::Malformed(_))
            ));
        }
    }
}
