//! Tests that a frame pool never deadlocks, stays within its capacity, and is fair.

use std::cell::Cell;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use schemagate::net::memory::frame_pool::{
    FrameLease, FramePool, FrameSourceClass, FrameSourceGroup,
};
use tokio::time::{Instant, sleep, timeout};

const MIB: usize = 1 << 20;
const CAPACITY: usize = 16 * MIB;
/// The clock is paused, so this elapses only if every task is blocked or one is starved.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(3600);

fn build_source_group(broker_port: u16) -> FrameSourceGroup {
    FrameSourceGroup {
        broker_address: SocketAddr::from((Ipv4Addr::LOCALHOST, broker_port)),
        class: FrameSourceClass::Client,
    }
}

/// Leases a whole frame, as a reader does whose peer takes `step_delay` to fill each increment.
async fn lease_frame_incrementally(
    pool: &FramePool,
    frame_size: usize,
    broker_port: u16,
    step_delay: Duration,
) -> FrameLease {
    let mut lease = pool.open_lease(frame_size, build_source_group(broker_port));
    let mut received_bytes = 0;
    while received_bytes < frame_size {
        received_bytes = lease.grow_beyond(received_bytes).await;
        sleep(step_delay).await;
    }
    lease
}

#[tokio::test(start_paused = true)]
async fn random_frames_complete_within_the_capacity() {
    for seed in 0..20 {
        let (pool, total_bytes) = (&FramePool::new(CAPACITY), &Cell::new(0));
        let connections = (0..40).map(|connection_index| async move {
            let mut rng = StdRng::seed_from_u64(seed * 100 + connection_index);
            for _ in 0..5 {
                let max_size = CAPACITY >> rng.random_range(0..8u32);
                let frame_size = rng.random_range(1..=max_size);
                let disconnect_offset = rng.random_range(0..frame_size * 8);
                let mut lease =
                    pool.open_lease(frame_size, build_source_group(rng.random_range(1..4)));
                let mut received_bytes = 0;
                while received_bytes < frame_size.min(disconnect_offset) {
                    // The timeout cancels some waits.
                    let wait_timeout = Duration::from_millis(rng.random_range(1..5000));
                    let growth = timeout(wait_timeout, lease.grow_beyond(received_bytes));
                    if let Ok(covered_bytes) = growth.await {
                        assert!((received_bytes + 1..=frame_size).contains(&covered_bytes));
                        total_bytes.update(|total| total + covered_bytes - received_bytes);
                        assert!(total_bytes.get() <= CAPACITY, "seed {seed}");
                        received_bytes = covered_bytes;
                    }
                    sleep(Duration::from_millis(rng.random_range(0..20))).await;
                }
                total_bytes.update(|total| total - received_bytes);
            }
        });
        let result = timeout(DEADLOCK_TIMEOUT, join_all(connections)).await;
        assert!(result.is_ok(), "deadlock with seed {seed}");

        let whole_pool = lease_frame_incrementally(pool, CAPACITY, 1, Duration::ZERO);
        let result = timeout(DEADLOCK_TIMEOUT, whole_pool).await;
        assert!(result.is_ok(), "leak with seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn frames_larger_than_the_pool_complete_one_at_a_time() {
    let (pool, complete_count) = (&FramePool::new(CAPACITY), &Cell::new(0));
    let connections = (0..4).map(|broker_port| async move {
        let _lease =
            lease_frame_incrementally(pool, 3 * CAPACITY, broker_port, Duration::from_millis(1))
                .await;
        assert_eq!(complete_count.replace(1), 0);
        sleep(Duration::from_secs(1)).await;
        complete_count.set(0);
    });
    timeout(DEADLOCK_TIMEOUT, join_all(connections))
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn announced_frames_lease_almost_nothing() {
    let pool = FramePool::new(CAPACITY);
    let mut leases: Vec<_> = (0..500)
        .map(|_| pool.open_lease(CAPACITY / 2, build_source_group(1)))
        .collect();
    for lease in &mut leases {
        assert!(lease.grow_beyond(20).now_or_never().unwrap() < 2048);
    }
    let frame = lease_frame_incrementally(&pool, CAPACITY / 2, 1, Duration::ZERO);
    timeout(DEADLOCK_TIMEOUT, frame).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn frames_for_a_stalled_broker_do_not_block_another_broker() {
    let pool = &FramePool::new(CAPACITY);
    let stalled = join_all((0..100).map(|_| async {
        let _lease = lease_frame_incrementally(pool, MIB, 1, Duration::from_millis(1)).await;
        sleep(DEADLOCK_TIMEOUT).await;
    }));
    let healthy = async {
        sleep(Duration::from_secs(1)).await;
        for _ in 0..10 {
            let lease = lease_frame_incrementally(pool, MIB, 2, Duration::ZERO).await;
            assert!(lease.has_waiters());
        }
    };
    tokio::select! {
        _ = stalled => unreachable!("the stalled frames were released"),
        result = timeout(Duration::from_secs(2), healthy) => result.unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn overloaded_pool_serves_all_connections_and_frame_sizes() {
    let pool = &FramePool::new(CAPACITY);
    let end_time = Instant::now() + Duration::from_secs(30);
    let count_frames = |frame_size| async move {
        let mut frame_count = 0;
        while Instant::now() < end_time {
            let _lease =
                lease_frame_incrementally(pool, frame_size, 1, Duration::from_millis(1)).await;
            sleep(Duration::from_millis(100)).await;
            frame_count += 1;
        }
        frame_count
    };
    let frame_sizes = [MIB; 60].into_iter().chain([10 * MIB]);
    let frame_counts: Vec<u32> = join_all(frame_sizes.map(count_frames)).await;
    let (large_frame_count, small_frame_counts) = frame_counts.split_last().unwrap();
    let max_count = small_frame_counts.iter().max().unwrap();
    let is_near_max = |count: &u32| count * 5 >= max_count * 4;
    assert!(
        small_frame_counts.iter().all(is_near_max),
        "{frame_counts:?}"
    );
    assert!(large_frame_count * 4 >= *max_count, "{frame_counts:?}");
}
