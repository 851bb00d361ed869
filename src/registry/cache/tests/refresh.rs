//! Refreshes, bulk listings and staleness.

use std::sync::Arc;

use super::proxy::{SimulatedProxy, sleep_seconds};
use super::registry::{ListingBehaviour, SimulatedRegistry};

const LATEST_POLICY: &str = "value.versions = 'latest'";

type Records = Vec<(String, u32)>;

async fn start_warm_proxy(
    topic_count: usize,
    policy: &str,
    listing: ListingBehaviour,
) -> (Arc<SimulatedRegistry>, Arc<SimulatedProxy>, Records) {
    let registry = SimulatedRegistry::new();
    registry.0.lock().listing = listing;
    let (records, proxy) = (
        registry.register_topics(topic_count, 0),
        SimulatedProxy::start(&registry, policy),
    );
    assert_eq!(proxy.count_valid(&records).await, topic_count);
    (registry, proxy, records)
}

/// Deletes the schemas of the even `records`, and supersedes those of the odd ones.
fn invalidate_schemas(registry: &SimulatedRegistry, records: &[(String, u32)]) {
    for (index, (topic, id)) in records.iter().enumerate() {
        match index % 2 {
            0 => registry.delete_schema(*id),
            _ => drop(registry.register_schema(topic, 0)),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn deleted_and_superseded_versions_stop_passing_within_45_seconds() {
    for topic_count in [12, 300, 2000] {
        let (registry, proxy, records) =
            start_warm_proxy(topic_count, LATEST_POLICY, ListingBehaviour::Complete).await;
        // Each change happens at a different offset within the listing interval. The proxy adds up
        // to 1 s, until a connection revalidates its schemas.
        for changed_records in records.rchunks(topic_count.min(80) / 4).take(4) {
            invalidate_schemas(&registry, changed_records);
            sleep_seconds(34).await;
            assert_eq!(
                proxy.count_valid(changed_records).await,
                0,
                "{topic_count} topics"
            );
        }
        let (initial_count, unchanged_records) = (
            registry.get_call_count(),
            &records[..topic_count.saturating_sub(80)],
        );
        sleep_seconds(100).await;
        assert!(
            registry.get_call_count() - initial_count < 500,
            "{} calls",
            registry.get_call_count() - initial_count
        );
        assert!(proxy.get_staleness_seconds() <= 35);
        assert_eq!(
            proxy.count_valid(unchanged_records).await,
            unchanged_records.len()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn superseding_300_topics_at_once_applies_within_45_seconds() {
    let (registry, proxy, records) =
        start_warm_proxy(300, LATEST_POLICY, ListingBehaviour::Complete).await;
    // The first listing has just been fetched.
    while registry.0.lock().listing_count == 0 {
        sleep_seconds(1).await;
    }
    sleep_seconds(1).await;
    for (topic, _) in &records {
        registry.register_schema(topic, 0);
    }
    sleep_seconds(34).await;
    assert_eq!(proxy.count_valid(&records).await, 0);
}

#[tokio::test(start_paused = true)]
async fn deletion_applies_to_an_idle_topic() {
    for topic_count in [1, 300] {
        let (registry, proxy, records) =
            start_warm_proxy(topic_count, "", ListingBehaviour::Complete).await;
        sleep_seconds(200).await;
        registry.delete_schema(records[0].1);
        sleep_seconds(34).await;
        assert_eq!(proxy.count_valid(&records).await, topic_count - 1);
    }
}

#[tokio::test(start_paused = true)]
async fn incomplete_listings_neither_hide_a_change_nor_reject_a_record() {
    use ListingBehaviour::{Filtered, Forbidden, IgnoresParameters};
    for listing in [Forbidden, Filtered, IgnoresParameters] {
        let (registry, proxy, records) = start_warm_proxy(100, LATEST_POLICY, listing).await;
        sleep_seconds(100).await;
        let (changed_records, unchanged_records) = records.split_at(30);
        invalidate_schemas(&registry, changed_records);
        // The documented bound for 200 results: 35 s + 4 * 200 / max_rate.
        sleep_seconds(35 + 16).await;
        assert_eq!(proxy.count_valid(changed_records).await, 0, "{listing:?}");
        if listing == Forbidden {
            assert_eq!(registry.0.lock().listing_count, 1);
        }
        registry.0.lock().fault = Some((503, None));
        assert_eq!(
            proxy.count_valid(unchanged_records).await,
            70,
            "{listing:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn results_from_state_dir_serve_an_outage_and_are_then_refreshed() {
    let (registry, proxy, records) = start_warm_proxy(1000, "", ListingBehaviour::Complete).await;
    let state_dir = proxy.state_dir.clone();
    drop(proxy);
    registry.delete_schema(records[999].1);
    registry.0.lock().fault = Some((503, None));
    let proxy = SimulatedProxy::start_in(&registry, "", state_dir);
    assert_eq!(proxy.count_valid(&records).await, 1000);
    let initial_count = registry.get_call_count();
    sleep_seconds(300).await;
    assert!((299..=300).contains(&proxy.get_staleness_seconds()));
    assert!(registry.get_call_count() - initial_count < 700);

    registry.0.lock().fault = None;
    sleep_seconds(34).await;
    assert!(proxy.get_staleness_seconds() <= 30);
    assert_eq!(proxy.count_valid(&records).await, 999);
}

#[tokio::test(start_paused = true)]
async fn registry_health_recovers_without_traffic() {
    let registry = SimulatedRegistry::new();
    let ((topic, id), proxy) = (
        registry.register_topics(1, 0).remove(0),
        SimulatedProxy::start(&registry, ""),
    );
    registry.0.lock().fault = Some((503, None));
    assert!(
        proxy
            .validate_record(&topic, id, &Arc::default())
            .await
            .is_err()
    );
    sleep_seconds(60).await;
    assert!(proxy.is_registry_failing());
    registry.0.lock().fault = None;
    sleep_seconds(7).await;
    assert!(!proxy.is_registry_failing());
}
