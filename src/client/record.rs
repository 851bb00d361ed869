//! An owned record, as read from a topic.

use crate::schema::framing::RecordHeaderIterator;

#[derive(Clone, Debug, Default)]
pub(crate) struct ConsumedRecord {
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: Vec<(String, Option<Vec<u8>>)>,
}

impl ConsumedRecord {
    pub(crate) fn iter_headers(&self) -> impl RecordHeaderIterator<'_> {
        (self.headers.iter()).map(|(name, value)| (name.as_bytes(), value.as_deref()))
    }

    /// Returns the approximate memory usage in bytes.
    pub(crate) fn estimate_size(&self) -> usize {
        let len = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers = (self.headers.iter())
            .map(|header| size_of_val(header) + header.0.len() + len(&header.1));
        size_of::<Self>() + len(&self.key) + len(&self.value) + headers.sum::<usize>()
    }
}
