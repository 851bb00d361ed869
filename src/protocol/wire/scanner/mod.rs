//! Scans a Metadata or ShareFetch response as it arrives, so that it is relayed without being
//! buffered or decoded whole. Only the fields that contain broker addresses are changed.

pub(in crate::protocol) mod metadata;
mod share_fetch;

use super::WireFormatError;
use super::cursor::{ByteCursor, TRUNCATED};
use super::fields::MessageFieldReader;
use metadata::MetadataLayout;
use share_fetch::ShareFetchLayout;

/// One call scans about this many bytes at most, so that the caller can yield between calls.
pub const MAX_SCAN_BYTES: usize = 64 << 10;

const INVALID_RESPONSE: WireFormatError =
    WireFormatError("a response from the broker cannot be parsed");
const EMPTY_COMPACT_ARRAY: u8 = 1;

/// The position in one response frame.
#[derive(Debug)]
pub struct ResponseScanner {
    layout: ResponseLayout,
    /// The bytes of the frame that no step has covered yet.
    remaining_bytes: usize,
}

#[derive(Debug)]
enum ResponseLayout {
    /// The fields before the topics of a Metadata response.
    MetadataHead(MetadataLayout),
    MetadataTopics(MetadataLayout),
    ShareFetchTopics(ShareFetchLayout),
    ShareFetchEndpoints,
    /// The rest of the frame contains nothing to read.
    Opaque,
}

/// What to do with the next bytes of the frame. Every step but `NeedBytes` consumes them.
#[derive(Debug, PartialEq, Eq)]
pub enum ResponseScanStep {
    /// Buffer this many bytes, and scan again.
    NeedBytes(usize),
    /// Relay this many bytes unchanged. They may not all have arrived yet.
    Relay(usize),
    /// Pass this many bytes to `Session::handle_metadata_head`.
    MetadataHead(usize),
    /// Relay these bytes instead of as many buffered ones.
    Overwrite(Vec<u8>),
    Finished,
}

impl ResponseScanner {
    pub fn for_metadata(version: i16, frame_size: usize) -> Self {
        Self {
            layout: ResponseLayout::MetadataHead(MetadataLayout::new(version)),
            remaining_bytes: frame_size,
        }
    }

    pub fn for_share_fetch(frame_size: usize) -> Self {
        Self {
            layout: ResponseLayout::ShareFetchTopics(ShareFetchLayout::default()),
            remaining_bytes: frame_size,
        }
    }

    /// `buffered` starts at the first unconsumed byte, and may extend past the frame. Calls
    /// `confirm_topic` for each topic that a Metadata response lists without an error.
    pub fn scan_bytes(
        &mut self,
        buffered: &[u8],
        confirm_topic: impl FnMut(&str),
    ) -> Result<ResponseScanStep, WireFormatError> {
        let available = &buffered[..buffered.len().min(self.remaining_bytes)];
        let step = match self.find_next_step(available, confirm_topic) {
            // Doubling keeps the total cost of rescanning a long field linear.
            Err(TRUNCATED) if available.len() < self.remaining_bytes => {
                ResponseScanStep::NeedBytes((available.len() * 2).clamp(1, self.remaining_bytes))
            }
            result => result.map_err(|_| INVALID_RESPONSE)?,
        };
        let consumed_bytes = match &step {
            ResponseScanStep::Relay(len) | ResponseScanStep::MetadataHead(len) => *len,
            ResponseScanStep::Overwrite(bytes) => bytes.len(),
            ResponseScanStep::NeedBytes(_) | ResponseScanStep::Finished => 0,
        };
        self.remaining_bytes =
            (self.remaining_bytes.checked_sub(consumed_bytes)).ok_or(INVALID_RESPONSE)?;
        Ok(step)
    }

    fn find_next_step(
        &mut self,
        available: &[u8],
        mut confirm_topic: impl FnMut(&str),
    ) -> Result<ResponseScanStep, WireFormatError> {
        match &mut self.layout {
            ResponseLayout::MetadataHead(layout) => {
                let mut fields = MessageFieldReader {
                    cursor: ByteCursor(available),
                    is_flexible: layout.is_flexible(),
                };
                layout.skip_head(&mut fields)?;
                self.layout = ResponseLayout::MetadataTopics(*layout);
                Ok(ResponseScanStep::MetadataHead(
                    available.len() - fields.cursor.0.len(),
                ))
            }
            ResponseLayout::MetadataTopics(layout) => {
                let len = scan_sections(available, layout.is_flexible(), |fields| {
                    layout.read_section(fields, &mut confirm_topic)
                })?;
                if layout.is_finished() {
                    self.layout = ResponseLayout::Opaque;
                }
                Ok(ResponseScanStep::Relay(len))
            }
            ResponseLayout::ShareFetchTopics(layout) => {
                let len = scan_sections(available, true, |fields| layout.read_section(fields))?;
                if layout.is_finished() {
                    self.layout = ResponseLayout::ShareFetchEndpoints;
                }
                Ok(ResponseScanStep::Relay(len))
            }
            ResponseLayout::ShareFetchEndpoints => {
                let step = match ByteCursor(available).read_u8()? {
                    EMPTY_COMPACT_ARRAY => ResponseScanStep::Relay(self.remaining_bytes),
                    _ if available.len() < self.remaining_bytes => return Err(TRUNCATED),
                    _ => ResponseScanStep::Overwrite(share_fetch::build_padded_tail(
                        available.len(),
                    )?),
                };
                self.layout = ResponseLayout::Opaque;
                Ok(step)
            }
            ResponseLayout::Opaque if self.remaining_bytes > 0 => {
                Ok(ResponseScanStep::Relay(self.remaining_bytes))
            }
            ResponseLayout::Opaque => Ok(ResponseScanStep::Finished),
        }
    }
}

/// Returns the total size of the complete sections at the start of `available`. `read_section`
/// reads one, and returns the number of opaque bytes that follow it, or `None` if no section is
/// left. It must not change its state when it fails.
#[inline]
fn scan_sections(
    available: &[u8],
    is_flexible: bool,
    mut read_section: impl FnMut(&mut MessageFieldReader<'_>) -> Result<Option<usize>, WireFormatError>,
) -> Result<usize, WireFormatError> {
    let mut offset = 0;
    while let Some(unread) = available.get(offset..).filter(|_| offset < MAX_SCAN_BYTES) {
        let mut fields = MessageFieldReader {
            cursor: ByteCursor(unread),
            is_flexible,
        };
        match read_section(&mut fields) {
            Ok(Some(opaque_bytes)) => {
                offset = (available.len() - fields.cursor.0.len()).saturating_add(opaque_bytes);
            }
            Err(error) if offset == 0 => return Err(error),
            Ok(None) | Err(_) => break,
        }
    }
    Ok(offset)
}
