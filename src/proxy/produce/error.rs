//! Errors in rewriting a Produce request. An invalid record is a result, not one of these errors.

use crate::protocol::wire::batch::BatchError;
use crate::protocol::wire::frame::EncodeError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProduceError {
    #[error("cannot remove the invalid records from a batch: {0}")]
    RemoveRecords(#[from] BatchError),
    #[error(
        "cannot reserve {size_bytes} bytes for the error codes of {partition_count} rejected \
        partitions in one request; raise limits.memory"
    )]
    OutOfMemory {
        size_bytes: usize,
        partition_count: usize,
    },
    #[error(transparent)]
    Encode(#[from] EncodeError),
}
