//! The topics that Kafka and its tools write in formats of their own.

use std::sync::LazyLock;

use globset::{Glob, GlobSet};

/// A topic that matches is not validated, so each glob must be too specific for an application's
/// topic to match by chance. That rules out MirrorMaker's `heartbeats`, and `*.internal`.
pub const INTERNAL_TOPIC_GLOBS: [&str; 10] = [
    "_*",
    "*.dlq",
    // Kafka Streams. Each name starts with the application id. A foreign-key join's topics then
    // have a generated name, or the name that the application gave the join.
    "*-changelog",
    "*-repartition",
    "*-KTABLE-FK-JOIN-SUBSCRIPTION-{REGISTRATION,RESPONSE}-[0-9]*-topic",
    "*-*-subscription-{registration,response}-topic",
    // Kafka Connect, as named in Kafka's and in Strimzi's sample configurations.
    "connect-{configs,offsets,status}",
    "connect-cluster-{configs,offsets,status}",
    // MirrorMaker 2.
    "mm2-{configs,offsets,status,offset-syncs}.*.internal",
    "*.checkpoints.internal",
];

static INTERNAL_TOPICS: LazyLock<GlobSet> = LazyLock::new(|| {
    let globs = INTERNAL_TOPIC_GLOBS.map(|glob| Glob::new(glob).expect("the glob is valid"));
    GlobSet::new(globs).expect("the globs are within the size limit")
});

pub(crate) fn is_internal_topic(name: &str) -> bool {
    INTERNAL_TOPICS.is_match(name)
}
