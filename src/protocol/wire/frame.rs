//! Frames: a four-byte length prefix, a header and a message. A "frame" always includes its length
//! prefix.

use kafka_protocol::protocol::Encodable;

use super::WireFormatError;
use super::cursor::ByteCursor;

/// Size of a frame's length prefix.
pub const LENGTH_PREFIX_SIZE: usize = 4;

/// A protocol other than Kafka's, detected from the first bytes of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NonKafkaProtocol {
    Tls,
    Http,
}

impl NonKafkaProtocol {
    /// Unambiguous: parsed as a length prefix, each of these signatures exceeds 300 MB.
    #[inline]
    pub fn from_first_bytes(bytes: &[u8]) -> Option<Self> {
        const HTTP_SIGNATURES: [&[u8]; 9] = [
            b"GET ", b"POST", b"PUT ", b"HEAD", b"DELE", b"OPTI", b"CONN", b"PRI ", b"HTTP",
        ];
        match bytes {
            [0, ..] => None,
            [0x15 | 0x16, 0x03, ..] => Some(Self::Tls),
            _ if HTTP_SIGNATURES
                .iter()
                .any(|signature| bytes.starts_with(signature)) =>
            {
                Some(Self::Http)
            }
            _ => None,
        }
    }
}

/// Returns the size of the frame at the start of `bytes`, or `None` if its length prefix is
/// incomplete. A negative length yields a size above 2 GiB, which exceeds every limit.
#[inline]
pub fn peek_frame_size(bytes: &[u8]) -> Option<usize> {
    let len = u32::from_be_bytes(*bytes.first_chunk()?);
    Some((len as usize).saturating_add(LENGTH_PREFIX_SIZE))
}

/// The fixed-size fields at the start of every request header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHeaderPrefix {
    pub api_key: i16,
    pub version: i16,
    pub correlation_id: i32,
}

impl RequestHeaderPrefix {
    /// The number of frame bytes that `parse` requires.
    pub const SIZE: usize = LENGTH_PREFIX_SIZE + 8;

    pub fn parse(frame: &[u8]) -> Result<Self, WireFormatError> {
        Self::read(&mut ByteCursor(frame))
    }

    pub(super) fn read(cursor: &mut ByteCursor<'_>) -> Result<Self, WireFormatError> {
        cursor.read_bytes(LENGTH_PREFIX_SIZE)?;
        Ok(Self {
            api_key: cursor.read_i16()?,
            version: cursor.read_i16()?,
            correlation_id: cursor.read_i32()?,
        })
    }
}

/// The number of response bytes that `read_correlation_id` requires.
pub const RESPONSE_PREFIX_SIZE: usize = LENGTH_PREFIX_SIZE + 4;

pub fn read_correlation_id(response: &[u8]) -> Result<i32, WireFormatError> {
    let mut cursor = ByteCursor(response);
    cursor.read_bytes(LENGTH_PREFIX_SIZE)?;
    cursor.read_i32()
}

/// A message has a field that its API version lacks, or exceeds the maximum frame size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message cannot be encoded as API version {version}")]
pub struct EncodeError {
    pub version: i16,
}

/// Builds a frame from an encoded header and a message.
pub fn encode_frame(
    header: &[u8],
    body: &impl Encodable,
    version: i16,
) -> Result<Vec<u8>, EncodeError> {
    let mut frame = [&[0; LENGTH_PREFIX_SIZE], header].concat();
    body.encode(&mut frame, version)
        .map_err(|_| EncodeError { version })?;
    // kafka-protocol includes a field with a tag of 2^31 or more in the computed size, but omits it
    // when encoding.
    if body.compute_size(version).ok() != Some(frame.len() - LENGTH_PREFIX_SIZE - header.len()) {
        return Err(EncodeError { version });
    }
    let frame_size = frame.len();
    set_frame_size(&mut frame, frame_size, version)?;
    Ok(frame)
}

/// Writes the length prefix of a frame of `frame_size` bytes at the start of `bytes`.
pub(in crate::protocol) fn set_frame_size(
    bytes: &mut [u8],
    frame_size: usize,
    version: i16,
) -> Result<(), EncodeError> {
    let len =
        i32::try_from(frame_size - LENGTH_PREFIX_SIZE).map_err(|_| EncodeError { version })?;
    bytes[..LENGTH_PREFIX_SIZE].copy_from_slice(&len.to_be_bytes());
    Ok(())
}
