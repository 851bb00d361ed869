//! The layout of a Metadata response, versions 0 to 13. Its head, which lists the brokers, is
//! everything before the array of topics.

use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::fields::MessageFieldReader;
use crate::protocol::wire::frame::RESPONSE_PREFIX_SIZE;

const FIRST_FLEXIBLE_VERSION: i16 = 9;

#[derive(Clone, Copy, Debug)]
pub(super) struct MetadataLayout {
    version: i16,
    /// `None` before the array of topics.
    remaining_topics: Option<u64>,
    /// `None` between topics.
    remaining_partitions: Option<u64>,
}

impl MetadataLayout {
    pub(super) fn new(version: i16) -> Self {
        Self {
            version,
            remaining_topics: None,
            remaining_partitions: None,
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.remaining_topics == Some(0) && self.remaining_partitions.is_none()
    }

    pub(super) fn skip_head(
        &self,
        fields: &mut MessageFieldReader<'_>,
    ) -> Result<(), WireFormatError> {
        fields.cursor.read_bytes(RESPONSE_PREFIX_SIZE)?;
        fields.skip_tagged_fields()?;
        let _throttle_time = fields
            .cursor
            .read_bytes(self.get_versioned_field_size(3, 4))?;
        for _ in 0..fields.read_array_length()? {
            let _node_id = fields.cursor.read_i32()?;
            let _host = fields.read_string()?;
            let _port = fields.cursor.read_i32()?;
            if self.version >= 1 {
                let _rack = fields.read_string()?;
            }
            fields.skip_tagged_fields()?;
        }
        if self.version >= 2 {
            let _cluster_id = fields.read_string()?;
        }
        let _controller_id = fields
            .cursor
            .read_bytes(self.get_versioned_field_size(1, 4))?;
        Ok(())
    }

    /// Reads the topic count, one partition, or the fields before or after a topic's partitions.
    #[inline(always)]
    pub(super) fn read_section(
        &mut self,
        fields: &mut MessageFieldReader<'_>,
        confirm_topic: &mut impl FnMut(&str),
    ) -> Result<Option<usize>, WireFormatError> {
        match (self.remaining_partitions, self.remaining_topics) {
            (Some(partition_count @ 1..), _) => {
                // The error code, index, leader and leader epoch.
                fields
                    .cursor
                    .read_bytes(10 + self.get_versioned_field_size(7, 4))?;
                // The replicas, in-sync replicas and offline replicas.
                skip_i32_array(fields)?;
                skip_i32_array(fields)?;
                if self.version >= 5 {
                    skip_i32_array(fields)?;
                }
                fields.skip_tagged_fields()?;
                self.remaining_partitions = Some(partition_count - 1);
            }
            (Some(0), _) => {
                let _authorized_operations = fields
                    .cursor
                    .read_bytes(self.get_versioned_field_size(8, 4))?;
                fields.skip_tagged_fields()?;
                self.remaining_partitions = None;
            }
            (None, Some(topic_count @ 1..)) => {
                let error_code = fields.cursor.read_i16()?;
                let name = fields.read_string()?;
                // The topic id and the internal flag.
                fields.cursor.read_bytes(
                    self.get_versioned_field_size(10, 16) + self.get_versioned_field_size(1, 1),
                )?;
                self.remaining_partitions = Some(fields.read_array_length()?);
                self.remaining_topics = Some(topic_count - 1);
                if let (0, Some(name)) = (error_code, name) {
                    confirm_topic(name);
                }
            }
            (None, Some(0)) => return Ok(None),
            (None, None) => self.remaining_topics = Some(fields.read_array_length()?),
        }
        Ok(Some(0))
    }

    #[inline(always)]
    pub(super) fn is_flexible(&self) -> bool {
        self.version >= FIRST_FLEXIBLE_VERSION
    }

    /// Returns the size of a field of `size` bytes that exists from `first_version`.
    #[inline(always)]
    fn get_versioned_field_size(&self, first_version: i16, size: usize) -> usize {
        if self.version >= first_version {
            size
        } else {
            0
        }
    }
}

#[inline(always)]
fn skip_i32_array(fields: &mut MessageFieldReader<'_>) -> Result<(), WireFormatError> {
    let count = fields.read_array_length()? as usize;
    fields.cursor.read_bytes(count.saturating_mul(4)).map(drop)
}

/// Returns the bytes that complete a head to a response without topics: the empty array, then the
/// authorized operations, error code and tagged fields of the versions that have them.
pub(in crate::protocol) fn get_empty_metadata_tail(version: i16) -> &'static [u8] {
    match version {
        ..8 => &[0; 4],
        8 => &[0; 8],
        9 | 10 => &[1, 0, 0, 0, 0, 0],
        11 | 12 => &[1, 0],
        13.. => &[1, 0, 0, 0],
    }
}
