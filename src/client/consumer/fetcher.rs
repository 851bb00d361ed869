//! A safe wrapper of librdkafka's partition-level consumer.
//!
//! rdkafka binds only the group consumer, which has three problems: it looks up its group's
//! coordinator, which needs a permission and creates `__consumer_offsets`; its end-of-partition
//! event does not name the topic; and it panics on a header name that is not UTF-8.

#![allow(unsafe_code, reason = "rdkafka has no safe binding for these calls")]

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings::{self as c, rd_kafka_resp_err_t as Code};
use rdkafka::client::Client;

use super::error::TopicReadError;
use crate::client::record::ConsumedRecord;

/// Its handles are valid for as long as the client is borrowed.
pub(super) struct PartitionFetcher<'a> {
    client: *mut c::rd_kafka_t,
    queue: *mut c::rd_kafka_queue_t,
    /// Each started partition holds one reference to its topic.
    topic_handles: HashMap<(String, i32), NonNull<c::rd_kafka_topic_t>>,
    client_lifetime: PhantomData<&'a ()>,
}

pub(super) struct FetchEvent {
    pub(super) topic: String,
    pub(super) partition: i32,
    /// `Ok(None)` marks the end of the partition's committed records.
    pub(super) result: Result<Option<ConsumedRecord>, TopicReadError>,
}

impl<'a> PartitionFetcher<'a> {
    /// `client` must be a consumer without a `group.id`, or `start_partition` always fails.
    pub(super) fn new<C: ClientContext>(client: &'a Client<C>) -> Self {
        let client = client.native_ptr();
        Self {
            client,
            // SAFETY: the client is alive.
            queue: unsafe { c::rd_kafka_queue_new(client) },
            topic_handles: HashMap::new(),
            client_lifetime: PhantomData,
        }
    }

    pub(super) fn start_partition(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> Result<(), TopicReadError> {
        self.stop_partition(topic, partition);
        let name = CString::new(topic).map_err(|_| TopicReadError::InvalidTopicName)?;
        // SAFETY: the client and queue are alive, librdkafka copies the name, and the reference to
        // the topic is either stored in `topic_handles` or released.
        unsafe {
            let get_last_error = || build_fetch_error(c::rd_kafka_last_error());
            let handle = c::rd_kafka_topic_new(self.client, name.as_ptr(), ptr::null_mut());
            let handle = NonNull::new(handle).ok_or_else(get_last_error)?;
            if c::rd_kafka_consume_start_queue(handle.as_ptr(), partition, offset, self.queue) != 0
            {
                let error = get_last_error();
                c::rd_kafka_topic_destroy(handle.as_ptr());
                return Err(error);
            }
            self.topic_handles.insert((topic.into(), partition), handle);
        }
        Ok(())
    }

    pub(super) fn stop_partition(&mut self, topic: &str, partition: i32) {
        if let Some(handle) = self.topic_handles.remove(&(topic.into(), partition)) {
            // SAFETY: this is the reference that `start_partition` acquired, and it is not used
            // again.
            unsafe {
                c::rd_kafka_consume_stop(handle.as_ptr(), partition);
                c::rd_kafka_topic_destroy(handle.as_ptr());
            }
        }
    }

    pub(super) fn poll_event(&mut self, timeout: Duration) -> Option<FetchEvent> {
        // SAFETY: the queue is alive. All that the message points to is copied before it is freed.
        unsafe {
            let message_ptr = c::rd_kafka_consume_queue(self.queue, timeout.as_millis() as i32);
            let message = message_ptr.as_ref()?;
            let event = (!message.rkt.is_null()).then(|| FetchEvent {
                topic: copy_c_string(c::rd_kafka_topic_name(message.rkt)),
                partition: message.partition,
                result: match message.err {
                    Code::RD_KAFKA_RESP_ERR_NO_ERROR => copy_record(message_ptr).map(Some),
                    Code::RD_KAFKA_RESP_ERR__PARTITION_EOF => Ok(None),
                    code => Err(build_fetch_error(code)),
                },
            });
            c::rd_kafka_message_destroy(message_ptr);
            event
        }
    }
}

impl Drop for PartitionFetcher<'_> {
    fn drop(&mut self) {
        for (topic, partition) in self.topic_handles.keys().cloned().collect::<Vec<_>>() {
            self.stop_partition(&topic, partition);
        }
        // SAFETY: `new` created the queue, and no partition delivers to it any more.
        unsafe { c::rd_kafka_queue_destroy(self.queue) }
    }
}

fn build_fetch_error(code: Code) -> TopicReadError {
    // SAFETY: librdkafka returns a C string for every code.
    let cause = unsafe { copy_c_string(c::rd_kafka_err2str(code)) };
    TopicReadError::Fetch { cause }
}

/// # Safety
/// `message` must be a live message without an error.
unsafe fn copy_record(
    message: *const c::rd_kafka_message_t,
) -> Result<ConsumedRecord, TopicReadError> {
    // SAFETY: the message owns its key, value and headers, whose sizes librdkafka gives.
    unsafe {
        let mut header_list = ptr::null_mut();
        let mut headers = Vec::new();
        match c::rd_kafka_message_headers(message, &mut header_list) {
            Code::RD_KAFKA_RESP_ERR_NO_ERROR => {
                let (mut name, mut value, mut len) = (ptr::null(), ptr::null(), 0);
                while c::rd_kafka_header_get_all(
                    header_list,
                    headers.len(),
                    &mut name,
                    &mut value,
                    &mut len,
                ) == Code::RD_KAFKA_RESP_ERR_NO_ERROR
                {
                    headers.push((copy_c_string(name), copy_bytes(value, len)));
                }
            }
            Code::RD_KAFKA_RESP_ERR__NOENT => {}
            _ => {
                return Err(TopicReadError::MalformedHeaders {
                    offset: (*message).offset,
                });
            }
        }
        Ok(ConsumedRecord {
            partition: (*message).partition,
            offset: (*message).offset,
            timestamp: c::rd_kafka_message_timestamp(message, ptr::null_mut()),
            key: copy_bytes((*message).key, (*message).key_len),
            value: copy_bytes((*message).payload, (*message).len),
            headers,
        })
    }
}

/// # Safety
/// `pointer` must be null, or point to `len` bytes.
unsafe fn copy_bytes(pointer: *const c_void, len: usize) -> Option<Vec<u8>> {
    // SAFETY: guaranteed by the caller.
    (!pointer.is_null())
        .then(|| unsafe { std::slice::from_raw_parts(pointer.cast(), len) }.to_vec())
}

/// # Safety
/// `pointer` must point to a C string.
unsafe fn copy_c_string(pointer: *const c_char) -> String {
    // SAFETY: guaranteed by the caller.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
}
