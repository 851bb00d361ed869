//! Recent record and violation rates, computed from periodic samples of the counters.

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
/// Covers ten minutes.
pub(crate) const MAX_SAMPLES: usize = 120;
/// A reported rate is the mean over the last minute.
const SAMPLES_PER_RATE: usize = 12;

/// Records and violations per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub(crate) struct TrafficRate {
    pub(crate) records: f32,
    pub(crate) violations: f32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RateHistory {
    /// Newest first. There was no traffic before the oldest sample.
    samples: VecDeque<TrafficRate>,
    previous_totals: (u64, u64),
}

impl RateHistory {
    /// Adds a sample from the totals `records` and `violations`, read `elapsed` after the previous
    /// sample.
    pub(super) fn record_sample(&mut self, records: u64, violations: u64, elapsed: Duration) {
        let per_second = |current: u64, previous: u64| {
            current.saturating_sub(previous) as f32 / elapsed.as_secs_f32().max(f32::EPSILON)
        };
        self.samples.truncate(MAX_SAMPLES - 1);
        self.samples.push_front(TrafficRate {
            records: per_second(records, self.previous_totals.0),
            violations: per_second(violations, self.previous_totals.1),
        });
        self.previous_totals = (records, violations);
    }

    /// Returns `count` samples, newest first, padded with zero rates.
    pub(crate) fn iter_latest(&self, count: usize) -> impl Iterator<Item = TrafficRate> {
        let zero_rates = std::iter::repeat(TrafficRate::default());
        self.samples.iter().copied().chain(zero_rates).take(count)
    }

    /// Returns the mean rate over the last minute. `sample_count` is the number of samples taken
    /// since the proxy started.
    pub(super) fn compute_mean_rate(&self, sample_count: usize) -> TrafficRate {
        let window_size = sample_count.clamp(1, SAMPLES_PER_RATE);
        let sum: TrafficRate = self.iter_latest(window_size).sum();
        TrafficRate {
            records: sum.records / window_size as f32,
            violations: sum.violations / window_size as f32,
        }
    }
}

impl std::iter::Sum for TrafficRate {
    fn sum<I: Iterator<Item = Self>>(rates: I) -> Self {
        rates.fold(Self::default(), |sum, rate| Self {
            records: sum.records + rate.records,
            violations: sum.violations + rate.violations,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rate_averages_last_minute_and_old_samples_are_dropped() {
        let mut history = RateHistory::default();
        history.record_sample(600, 60, SAMPLE_INTERVAL);
        assert_eq!(history.compute_mean_rate(1).records, 120.0);
        assert_eq!(history.compute_mean_rate(500).violations, 1.0);
        (0..200).for_each(|_| history.record_sample(600, 60, SAMPLE_INTERVAL));
        assert_eq!(history.compute_mean_rate(500), TrafficRate::default());
        assert_eq!(history.samples.len(), MAX_SAMPLES);
    }
}
