//! The Prometheus series that have a `topic` label, built from `TopicStats` on each scrape.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use prometheus::proto::MetricFamily;

use super::metric_registry::MetricRegistry;
use super::topic_stats::{TopicCounterKey, TopicStats};
use super::topic_table::OTHER_TOPICS;
use crate::config::is_valid_topic_name;
use crate::config::policy_set::PolicySet;

pub(super) fn gather_topic_metrics(
    topic_stats: &[Arc<TopicStats>],
    policies: &PolicySet,
) -> prometheus::Result<Vec<MetricFamily>> {
    let registry = MetricRegistry::default();
    let validated =
        registry.register_counter_vec("records_checked_total", "Records validated.", &["topic"])?;
    let invalid = registry.register_counter_vec(
        "records_invalid_total",
        "Records that violate their topic's policy.",
        &["topic", "reason", "mode"],
    )?;
    let rejected = registry.register_counter_vec(
        "batches_rejected_total",
        "Batches rejected, by the reason of the first invalid record.",
        &["topic", "reason"],
    )?;
    let unchecked = registry.register_counter_vec(
        "batches_unchecked_total",
        "Batches forwarded without the validation that their policy requires.",
        &["topic", "cause"],
    )?;
    let dead_letters = registry.register_counter_vec(
        "dead_letters_total",
        "Dead letters, by their original topic.",
        &["topic", "outcome"],
    )?;
    let topic_info = registry.register_gauge_vec(
        "topic_info",
        "The policy of each topic that has received a batch.",
        &["topic", "mode", "owner"],
    )?;

    for stats in topic_stats {
        let valid_name = Some(&*stats.name).filter(|name| is_valid_topic_name(name));
        let topic = valid_name.unwrap_or(OTHER_TOPICS);
        if let Some(policy) = valid_name.and_then(|name| policies.find_policy(name)) {
            let owner = policy.owner.as_deref().unwrap_or_default();
            topic_info
                .with_label_values(&[topic, policy.mode.as_str(), owner])
                .set(1);
        }
        (validated.with_label_values(&[topic])).inc_by(stats.validated_records.load(Relaxed));
        for (&key, &amount) in &stats.lock_counters().counts {
            let series = match key {
                TopicCounterKey::Invalid { reason, mode } => {
                    invalid.with_label_values(&[topic, reason, mode])
                }
                TopicCounterKey::Rejected(reason) => rejected.with_label_values(&[topic, reason]),
                TopicCounterKey::Unchecked(cause) => {
                    unchecked.with_label_values(&[topic, cause.as_str()])
                }
                TopicCounterKey::DeadLetters(status) => {
                    dead_letters.with_label_values(&[topic, status.as_str()])
                }
            };
            series.inc_by(amount);
        }
    }
    Ok(registry.gather_metrics())
}
