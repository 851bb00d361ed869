//! Errors from reading a partition.

/// Each `cause` is librdkafka's description, which is available only as text.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum TopicReadError {
    #[error("partition {partition} has no leader; restart its broker")]
    NoLeader { partition: i32 },
    #[error(
        "partition {partition} returned no offsets{}; try again",
        cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
    )]
    NoOffsets {
        partition: i32,
        cause: Option<String>,
    },
    #[error("the topic name contains a NUL")]
    InvalidTopicName,
    #[error("{cause}")]
    Fetch { cause: String },
    #[error("the brokers sent nothing for {timeout_seconds} s")]
    Stalled { timeout_seconds: u64 },
    #[error("the headers of the record at offset {offset} are malformed")]
    MalformedHeaders { offset: i64 },
}
