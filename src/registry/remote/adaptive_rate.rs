//! The call rate: `registry.max_rate`, reduced while the registry throttles calls.
//!
//! The rate decreases multiplicatively and increases linearly, so proxies that share a quota
//! converge on equal shares without coordination.

use std::time::Duration;

use tokio::time::Instant;

const DECREASE_FACTOR: f64 = 0.7;
/// Calls that were in flight together are throttled together, and cause only one decrease.
const MIN_DECREASE_INTERVAL: Duration = Duration::from_secs(1);
/// The time in which the rate would increase from zero to `max_rate`.
const RECOVERY_TIME: Duration = Duration::from_secs(60);
const MIN_RATE_FRACTION: f64 = 0.05;

#[derive(Debug)]
pub(super) struct AdaptiveRate {
    max_rate: f64,
    /// The time of the last decrease, and the rate after it.
    last_decrease: Option<(Instant, f64)>,
}

impl AdaptiveRate {
    pub(super) fn new(max_rate: u32) -> Self {
        Self {
            max_rate: max_rate.into(),
            last_decrease: None,
        }
    }

    /// The time between two calls.
    pub(super) fn get_interval(&self, now: Instant) -> Duration {
        Duration::from_secs_f64(self.get_rate(now).recip())
    }

    pub(super) fn decrease_rate(&mut self, now: Instant) {
        if (self.last_decrease).is_none_or(|(time, _)| now - time >= MIN_DECREASE_INTERVAL) {
            let rate = self.get_rate(now) * DECREASE_FACTOR;
            self.last_decrease = Some((now, rate.max(self.max_rate * MIN_RATE_FRACTION)));
        }
    }

    fn get_rate(&self, now: Instant) -> f64 {
        self.last_decrease.map_or(self.max_rate, |(time, rate)| {
            let increase = self.max_rate * (now - time).div_duration_f64(RECOVERY_TIME);
            (rate + increase).min(self.max_rate)
        })
    }
}
