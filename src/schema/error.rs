//! The error for a payload that violates its schema: a field path and a message.

/// A longer [`ValidationError::path`] is truncated in the middle.
const MAX_PATH_BYTES: usize = 200;

/// Why a payload does not match its schema. Never quotes the payload's contents.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{path}: {message}")]
pub struct ValidationError {
    /// Such as `Order.items[].sku`, with `[]` for any array item and `{}` for any map entry, so
    /// that similar errors are grouped. At most [`MAX_PATH_BYTES`] long.
    pub path: String,
    pub message: String,
    /// The payload may be well formed, but exceeds a limit that protects its readers.
    pub exceeds_limit: bool,
}

impl ValidationError {
    pub(super) fn new(
        mut path: String,
        message: String,
        exceeds_limit: bool,
    ) -> Box<ValidationError> {
        if path.len() > MAX_PATH_BYTES {
            path = join_path_segments(&[&path]);
        }
        Box::new(ValidationError {
            path,
            message,
            exceeds_limit,
        })
    }
}

/// Joins `segments` into a path, replacing the middle with `...` if it exceeds [`MAX_PATH_BYTES`].
pub(super) fn join_path_segments(segments: &[&str]) -> String {
    if segments.iter().map(|segment| segment.len()).sum::<usize>() <= MAX_PATH_BYTES {
        return segments.concat();
    }
    // Only the ends are joined, since the whole could be megabytes of repeated names.
    let half_length = MAX_PATH_BYTES / 2 - 2;
    let head = segments[..half_length.min(segments.len())].concat();
    let tail = segments[segments.len().saturating_sub(half_length)..].concat();
    let head = &head[..head.floor_char_boundary(half_length)];
    let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(half_length))..];
    format!("{head}...{tail}")
}
