//! Cold starts and throttling.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::proxy::{SimulatedProxy, sleep_seconds};
use super::registry::SimulatedRegistry;

/// Each schema needs one call for its text and one for its subjects, and each reference needs one.
async fn assert_cold_start(producer_count: usize, reference_count: usize) {
    let registry = SimulatedRegistry::new();
    let records = registry.register_topics(producer_count, reference_count);
    let (proxy, start_time) = (SimulatedProxy::start(&registry, ""), Instant::now());
    assert_eq!(proxy.count_valid(&records).await, producer_count);
    let (call_count, needed_count) = (
        registry.get_call_count(),
        2 * producer_count + reference_count,
    );
    let elapsed = start_time.elapsed();
    assert!(
        call_count as f64 <= 1.2 * needed_count as f64,
        "{call_count} calls for {needed_count}"
    );
    assert!(
        elapsed.as_secs_f64() <= 1.2 * needed_count as f64 / 50.0 + 1.0,
        "{elapsed:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn cold_start_fetches_shared_references_once() {
    for (producer_count, reference_count) in [(20, 30), (200, 6), (700, 6)] {
        assert_cold_start(producer_count, reference_count).await;
    }
}

#[tokio::test(start_paused = true)]
async fn cold_start_serves_every_producer_despite_hold_timeouts() {
    for producer_count in [1500, 2000] {
        assert_cold_start(producer_count, 0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn lookups_finish_in_order_of_admission() {
    let registry = SimulatedRegistry::new();
    let first_records = registry.register_topics(1, 20);
    let later_records = &registry.register_topics(300, 0)[1..];
    let proxy = SimulatedProxy::start(&registry, "");
    // This looks up the registry's features, so that each schema's lookup is admitted on arrival.
    let warm_up_id = registry.register_schema("warm", 0);
    assert!(proxy.produce_record("warm", warm_up_id).await);
    let measure_first = async {
        let start_time = Instant::now();
        assert_eq!(proxy.count_valid(&first_records).await, 1);
        start_time.elapsed()
    };
    let produce_later = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        proxy.count_valid(later_records).await
    };
    let (elapsed, valid_count) = tokio::join!(measure_first, produce_later);
    assert!(elapsed < Duration::from_millis(1500), "{elapsed:?}");
    assert_eq!(valid_count, later_records.len());
}

#[tokio::test(start_paused = true)]
async fn replicas_share_a_rate_limit() {
    for (replica_count, rate_limit, topic_count) in [(3, 75, 600), (2, 30, 300)] {
        let registry = SimulatedRegistry::new();
        registry.0.lock().rate_limit = Some(rate_limit);
        let (records, start_time) = (registry.register_topics(topic_count, 0), Instant::now());
        let cold_starts = (0..replica_count).map(|_| async {
            assert_eq!(
                SimulatedProxy::start(&registry, "")
                    .count_valid(&records)
                    .await,
                topic_count
            );
            start_time.elapsed().as_secs_f64()
        });
        let durations = join_all(cold_starts).await;
        let ideal_seconds = (2 * topic_count * replica_count) as f64 / rate_limit as f64;
        assert!(
            durations
                .iter()
                .all(|&seconds| seconds < 1.5 * ideal_seconds),
            "{durations:?}"
        );
        let state = registry.0.lock();
        assert!(
            (1..state.call_count / 20).contains(&state.throttled_count),
            "{} of {}",
            state.throttled_count,
            state.call_count
        );
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_up_to_ten_seconds() {
    for (retry_after, expected_seconds) in [
        ("4", 4),
        ("86400", 10),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 10),
        ("soon", 0),
    ] {
        let registry = SimulatedRegistry::new();
        let records = registry.register_topics(1, 0);
        registry.0.lock().fault = Some((429, Some(retry_after)));
        let (proxy, start_time) = (SimulatedProxy::start(&registry, ""), Instant::now());
        let end_throttling = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            registry.0.lock().fault = None;
        };
        assert_eq!(
            tokio::join!(proxy.count_valid(&records), end_throttling).0,
            1
        );
        assert_eq!(
            start_time.elapsed().as_secs(),
            expected_seconds,
            "{retry_after}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn lookup_continues_after_its_request_is_dropped() {
    let registry = SimulatedRegistry::new();
    let (topic, id) = registry.register_topics(1, 20).remove(0);
    let proxy = SimulatedProxy::start(&registry, "");
    let request = proxy.produce_record(&topic, id);
    assert!(
        tokio::time::timeout(Duration::from_millis(200), request)
            .await
            .is_err()
    );
    sleep_seconds(2).await;
    registry.0.lock().fault = Some((503, None));
    assert!(proxy.produce_record(&topic, id).await);
}
