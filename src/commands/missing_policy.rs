//! Explains why a topic has no policy, and how to give it one.

use crate::config::ConfigLocation;
use crate::config::policy_set::{PolicySet, TopicExclusion};

#[derive(Debug, thiserror::Error)]
pub(super) enum MissingPolicyError {
    #[error("{0} is a dead-letter topic, so its records are not validated")]
    DeadLetter(String),
    #[error(
        "no policy applies to {0}, so its records are not validated; \
         to validate them, list it under a policy's topics"
    )]
    Unmatched(String),
    #[error(
        "no policy applies to {0}, because globs skip internal topics; to validate its records, \
         list its exact name under a policy's topics, or set include_internal = true"
    )]
    Internal(String),
    #[error(
        "no policy applies to {topic}, because the policy at {location} has \"{pattern}\" under \
         except; to validate its records, list its exact name under a policy's topics"
    )]
    Excepted {
        topic: String,
        pattern: String,
        location: ConfigLocation,
    },
}

impl MissingPolicyError {
    pub(super) fn new(policies: &PolicySet, topic: &str) -> Self {
        let topic = topic.to_owned();
        match policies.find_exclusion(&topic).cloned() {
            Some(TopicExclusion::DeadLetterTopic) => Self::DeadLetter(topic),
            Some(TopicExclusion::InternalTopic) => Self::Internal(topic),
            Some(TopicExclusion::Except { pattern, location }) => Self::Excepted {
                topic,
                pattern,
                location,
            },
            None => Self::Unmatched(topic),
        }
    }
}
