//! The error that all decompressors share.

use crate::protocol::wire::WireFormatError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecompressError {
    #[error("the output buffer is too small")]
    BufferTooSmall,
    #[error(transparent)]
    Malformed(#[from] WireFormatError),
}
