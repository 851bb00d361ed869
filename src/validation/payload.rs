//! Extracts the payload from a key or value whose schema id has been read.

use crate::protocol::wire::batch::BatchError;
use crate::protocol::wire::codec::{self, DecompressError};
use crate::schema::framing::{FramedPayload, PayloadLayout};
use crate::schema::{RootType, Schema, SchemaFormat, ValidationError};

const MISSING_INDEXES_MESSAGE: &str = "no message indexes follow the id, so Java and Python cannot read it; \
    if only KafkaJS uses this topic, its policy can allow \"no-indexes\"";

/// The buffer for individually compressed payloads. Their total size has the same limit as a
/// decompressed batch.
pub(super) struct ScratchBuffer<'a> {
    pub(super) bytes: &'a mut [u8],
    pub(super) used_bytes: usize,
}

/// The decompression buffer is too small for the batch, and `limits.decompressed_batch` allows a
/// larger one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferTooSmall;

impl From<BufferTooSmall> for BatchError {
    fn from(BufferTooSmall: BufferTooSmall) -> Self {
        Self::BufferTooSmall
    }
}

/// Whether a Protobuf `body` appears to have no message indexes. A message starts with a tag, which
/// is at least 8. Read as an index count, that would mean a message nested four levels deep.
fn lacks_message_indexes(schema: &Schema, body: &[u8]) -> bool {
    schema.format() == SchemaFormat::Protobuf
        && body.first().is_none_or(|&first_byte| first_byte >= 8)
}

type PayloadResult<'a> = Result<(RootType, &'a [u8]), Box<ValidationError>>;

/// Strips the framing between the schema id and the payload, and decompresses the payload if
/// necessary.
#[inline(always)]
pub(super) fn extract_payload<'a>(
    schema: &Schema,
    framed: FramedPayload<'a>,
    allow_missing_indexes: bool,
    scratch: &'a mut ScratchBuffer<'_>,
) -> Result<PayloadResult<'a>, BufferTooSmall> {
    let build_framing_error = |message: String| {
        let path = "framing".into();
        Box::new(ValidationError {
            path,
            message,
            exceeds_limit: false,
        })
    };
    Ok(match framed.layout {
        PayloadLayout::IndexesInBody
            if allow_missing_indexes && lacks_message_indexes(schema, framed.body) =>
        {
            Ok((RootType::default(), framed.body))
        }
        PayloadLayout::IndexesInBody => schema.read_message_indexes(framed.body).map_err(|error| {
            match lacks_message_indexes(schema, framed.body) {
                true => build_framing_error(MISSING_INDEXES_MESSAGE.into()),
                false => error,
            }
        }),
        PayloadLayout::IndexesInHeader(indexes) => schema
            .read_header_message_indexes(indexes, framed.body)
            .and_then(|parsed| match parsed {
                (root, []) => Ok((root, framed.body)),
                _ => Err(build_framing_error(
                    "bytes follow the id in the schema-id header".into(),
                )),
            }),
        PayloadLayout::Bare(format) if format == schema.format() => {
            Ok((schema.get_standard_root_type(), framed.body))
        }
        PayloadLayout::Bare(format) => Err(build_framing_error(format!(
            "it declares {format}, but the schema is {}",
            schema.format()
        ))),
        PayloadLayout::Glue { zlib: false } => schema.read_sorted_message_index(framed.body),
        PayloadLayout::Glue { zlib: true } => {
            let capacity = scratch.bytes.len() - scratch.used_bytes;
            match codec::decompress_zlib(framed.body, &mut scratch.bytes[..capacity]) {
                Ok(len) => {
                    scratch.used_bytes += len;
                    schema.read_sorted_message_index(&scratch.bytes[..len])
                }
                Err(DecompressError::BufferTooSmall) => return Err(BufferTooSmall),
                Err(DecompressError::Malformed(error)) => {
                    // A corrupt stream may have filled the whole buffer before the error was
                    // detected.
                    scratch.used_bytes += capacity.min(framed.body.len().saturating_mul(4));
                    Err(build_framing_error(error.to_string()))
                }
            }
        }
    })
}
