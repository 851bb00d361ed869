//! A decoded response that can be re-encoded with its original header.

use bytes::Bytes;
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::frame::{self, EncodeError, LENGTH_PREFIX_SIZE};

#[derive(Debug)]
pub(super) struct DecodedResponse<T> {
    pub(super) body: T,
    header: Bytes,
    version: i16,
    /// The size of the placeholder at the end of `body`, and of the bytes that are relayed for it.
    omitted_tail: Option<(usize, usize)>,
}

impl<T: Decodable + Encodable + HeaderVersion> DecodedResponse<T> {
    pub(super) fn decode(frame: &[u8], version: i16) -> Result<Self, WireFormatError> {
        const DECODE_FAILED: WireFormatError =
            WireFormatError("a response from the broker cannot be decoded");
        let bytes = Bytes::copy_from_slice(frame.get(LENGTH_PREFIX_SIZE..).ok_or(DECODE_FAILED)?);
        let mut remaining = bytes.clone();
        ResponseHeader::decode(&mut remaining, T::header_version(version))
            .map_err(|_| DECODE_FAILED)?;
        Ok(Self {
            header: bytes.slice(..bytes.len() - remaining.len()),
            body: T::decode(&mut remaining, version).map_err(|_| DECODE_FAILED)?,
            version,
            omitted_tail: None,
        })
    }

    /// Makes [`Self::encode`] leave out the last `placeholder_bytes`, and count `relayed_bytes` in
    /// the length prefix instead.
    pub(super) fn omit_tail(&mut self, placeholder_bytes: usize, relayed_bytes: usize) {
        self.omitted_tail = Some((placeholder_bytes, relayed_bytes));
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>, EncodeError> {
        let mut bytes = frame::encode_frame(&self.header, &self.body, self.version)?;
        if let Some((placeholder_bytes, relayed_bytes)) = self.omitted_tail {
            bytes.truncate(bytes.len() - placeholder_bytes);
            let frame_size = bytes.len() + relayed_bytes;
            frame::set_frame_size(&mut bytes, frame_size, self.version)?;
        }
        Ok(bytes)
    }
}
