//! Priorities, floods of unknown ids, and lagging followers.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::proxy::{SimulatedProxy, sleep_seconds};
use super::registry::{FIRST_ID, SimulatedRegistry};
use crate::registry::Requester;
use crate::registry::cache::scheduler::MAX_LOOKUPS;

const FIRST_UNKNOWN_ID: u32 = 10 * FIRST_ID;

/// Sends `records` to audited topics from one connection, at 200 batches per second.
async fn send_audited(proxy: &Arc<SimulatedProxy>, records: impl Iterator<Item = (String, u32)>) {
    let requester = Arc::new(Requester::for_audit());
    for (topic, id) in records {
        let (proxy, requester) = (proxy.clone(), requester.clone());
        tokio::spawn(async move { proxy.validate_record(&topic, id, &requester).await });
        sleep(Duration::from_millis(5)).await;
    }
}

async fn assert_accepted_quickly(
    proxy: &SimulatedProxy,
    (topic, id): &(String, u32),
    requester: Requester,
) {
    let start_time = Instant::now();
    assert_eq!(
        proxy.validate_record(topic, *id, &requester.into()).await,
        Ok(true)
    );
    assert!(
        start_time.elapsed() < Duration::from_millis(300),
        "{:?}",
        start_time.elapsed()
    );
}

#[tokio::test(start_paused = true)]
async fn audit_flood_delays_no_other_connection() {
    for (connection_count, batch_count) in [(1, 2000), (10, 400)] {
        let registry = SimulatedRegistry::new();
        let (records, proxy) = (
            registry.register_topics(2, 0),
            SimulatedProxy::start(&registry, ""),
        );
        for index in 0..connection_count {
            let ids = (FIRST_UNKNOWN_ID + index * batch_count..).take(batch_count as usize);
            send_audited(&proxy, ids.map(|id| ("audited".into(), id))).await;
        }
        assert_accepted_quickly(&proxy, &records[0], Requester::default()).await;
        assert_accepted_quickly(&proxy, &records[1], Requester::for_audit()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn enforced_flood_delays_neither_a_real_schema_nor_a_refresh() {
    for connection_count in [1, 20, 200] {
        let registry = SimulatedRegistry::new();
        let (records, proxy) = (
            registry.register_topics(2, 0),
            SimulatedProxy::start(&registry, ""),
        );
        assert_eq!(proxy.count_valid(&records[1..]).await, 1);
        registry.delete_schema(records[1].1);
        let mut connections = JoinSet::new();
        for index in 0..connection_count {
            let (proxy, requester) = (proxy.clone(), Arc::default());
            connections.spawn(async move {
                for id in (FIRST_UNKNOWN_ID + index * 1000..).take(1000) {
                    assert_ne!(
                        proxy.validate_record("flooded", id, &requester).await,
                        Ok(true)
                    );
                }
            });
        }
        sleep_seconds(10).await;
        assert_accepted_quickly(&proxy, &records[0], Requester::default()).await;
        sleep_seconds(25).await;
        assert_eq!(proxy.count_valid(&records[1..]).await, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn queued_audit_lookup_is_promoted_for_enforced_traffic() {
    let registry = SimulatedRegistry::new();
    let (records, proxy) = (
        registry.register_topics(300, 0),
        SimulatedProxy::start(&registry, ""),
    );
    for record in &records {
        send_audited(&proxy, std::iter::once(record.clone())).await;
    }
    assert_accepted_quickly(&proxy, &records[299], Requester::default()).await;
}

#[tokio::test(start_paused = true)]
async fn full_queue_of_abandoned_lookups_admits_an_enforced_one() {
    let registry = SimulatedRegistry::new();
    let (records, proxy) = (
        registry.register_topics(1, 0),
        SimulatedProxy::start(&registry, ""),
    );
    let mut connections = JoinSet::new();
    for id in (FIRST_UNKNOWN_ID..).take(MAX_LOOKUPS + 100) {
        let proxy = proxy.clone();
        connections.spawn(async move {
            timeout(
                Duration::from_millis(100),
                proxy.produce_record("flooded", id),
            )
            .await
        });
    }
    connections.join_all().await;
    assert_accepted_quickly(&proxy, &records[0], Requester::default()).await;
}

#[tokio::test(start_paused = true)]
async fn id_just_above_the_highest_waits_for_a_lagging_follower() {
    for lag_ms in [400, 1500, 2800] {
        let registry = SimulatedRegistry::new();
        let (records, proxy) = (
            registry.register_topics(1, 0),
            SimulatedProxy::start(&registry, ""),
        );
        assert_eq!(proxy.count_valid(&records).await, 1);
        let replicate = async {
            sleep(Duration::from_millis(lag_ms)).await;
            registry.register_schema("new", 0);
        };
        assert!(
            tokio::join!(proxy.produce_record("new", FIRST_ID + 1), replicate).0,
            "{lag_ms} ms"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_first_lookup_of_a_plausible_id_has_a_grace_period() {
    let registry = SimulatedRegistry::new();
    let (records, proxy) = (
        registry.register_topics(1, 0),
        SimulatedProxy::start(&registry, ""),
    );
    assert_eq!(proxy.count_valid(&records).await, 1);
    for (id, expected_seconds) in [
        (FIRST_UNKNOWN_ID, 0),
        (7, 0),
        (FIRST_ID + 1, 3),
        (FIRST_ID + 1, 0),
    ] {
        let start_time = Instant::now();
        assert!(!proxy.produce_record("topic0", id).await);
        assert_eq!(
            start_time.elapsed().as_secs(),
            expected_seconds,
            "schema {id}"
        );
    }
}
