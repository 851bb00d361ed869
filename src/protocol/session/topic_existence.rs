//! Tracks which topics exist according to the broker's Produce responses. A topic name in a
//! request is no evidence, because a client can send any name.

use std::collections::HashSet;

use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::protocol::StrBytes;

use super::rejection::is_write_authorized;

const MAX_WATCHED_TOPICS: usize = 4096;

#[derive(Debug, Default)]
pub struct TopicExistenceTracker {
    /// Topics not yet confirmed. Empty once all of a connection's topics are, so that later Produce
    /// responses need not be decoded.
    watched: HashSet<Box<str>>,
    confirmed: Vec<StrBytes>,
}

impl TopicExistenceTracker {
    /// Starts searching Produce responses for `topic`. The client may have fetched its Metadata
    /// through another proxy instance.
    pub fn watch_topic(&mut self, topic: &str) {
        if self.watched.len() == MAX_WATCHED_TOPICS {
            self.watched.clear();
        }
        self.watched.insert(topic.into());
    }

    pub fn unwatch_topic(&mut self, topic: &str) {
        self.watched.remove(topic);
        if self.watched.len() < self.watched.capacity() / 4 {
            self.watched.shrink_to_fit();
        }
    }

    /// Returns the topics confirmed since the last call.
    pub fn take_confirmed_topics(&mut self) -> Vec<StrBytes> {
        std::mem::take(&mut self.confirmed)
    }

    pub(super) fn is_watching(&self) -> bool {
        !self.watched.is_empty()
    }

    pub(super) fn observe_produce_response(&mut self, response: &ProduceResponse) {
        for topic in &response.responses {
            let mut partitions = topic.partition_responses.iter();
            if partitions.any(is_write_authorized) && self.watched.remove(topic.name.as_str()) {
                self.confirmed.push(topic.name.0.clone());
            }
        }
    }
}
