//! Rate-limits log lines, both per key and in total, and counts the lines that it suppresses.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A line with a given key is logged at most once per period.
const PERIOD: Duration = Duration::from_secs(10);
/// The maximum number of lines per `PERIOD`, over all keys.
const MAX_LINES_PER_PERIOD: usize = 500;

/// A key stays throttled until [`LogThrottle::take_suppressed_lines`] finds that its period has ended.
#[derive(Debug)]
pub(super) struct LogThrottle<L> {
    hasher: foldhash::fast::RandomState,
    state: Mutex<ThrottleState<L>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LogFlushScope {
    EndedPeriods,
    All,
}

#[derive(Debug, PartialEq)]
pub(super) struct SuppressedLines<L> {
    /// For each key: one of its suppressed lines, and their number.
    pub(super) repeats: Vec<(L, u64)>,
    /// The number of lines whose keys exceeded `MAX_LINES_PER_PERIOD`.
    pub(super) overflow_count: u64,
}

#[derive(Debug)]
struct ThrottleState<L> {
    periods_by_key_hash: HashMap<u64, LogThrottlePeriod<L>>,
    /// When the first line exceeded `MAX_LINES_PER_PERIOD`, and how many have since.
    overflow: Option<(Instant, u64)>,
}

#[derive(Debug)]
struct LogThrottlePeriod<L> {
    started_at: Instant,
    /// The first suppressed line, and the number of suppressed lines.
    repeats: Option<(L, u64)>,
}

impl<L> LogThrottle<L> {
    /// Returns the line if it may be logged now, and otherwise counts it.
    pub(super) fn admit_line(&self, key: impl Hash, build_line: impl FnOnce() -> L) -> Option<L> {
        let key_hash = self.hasher.hash_one(key);
        let state = &mut *self.state.lock();
        if let Some(period) = state.periods_by_key_hash.get_mut(&key_hash) {
            period.repeats.get_or_insert_with(|| (build_line(), 0)).1 += 1;
            return None;
        }
        let started_at = Instant::now();
        if state.periods_by_key_hash.len() == MAX_LINES_PER_PERIOD {
            state.overflow.get_or_insert((started_at, 0)).1 += 1;
            return None;
        }
        let period = LogThrottlePeriod {
            started_at,
            repeats: None,
        };
        state.periods_by_key_hash.insert(key_hash, period);
        Some(build_line())
    }

    /// The caller logs the result, so each returned line starts a new period for its key.
    pub(super) fn take_suppressed_lines(&self, scope: LogFlushScope) -> SuppressedLines<L> {
        let now = Instant::now();
        let is_due = |started_at| scope == LogFlushScope::All || now >= started_at + PERIOD;
        let mut state = self.state.lock();
        let mut repeats = Vec::new();
        state.periods_by_key_hash.retain(|_, period| {
            if !is_due(period.started_at) {
                return true;
            }
            let has_repeats = period.repeats.is_some();
            repeats.extend(period.repeats.take());
            period.started_at = now;
            has_repeats
        });
        let overflow = state
            .overflow
            .take_if(|(started_at, _)| is_due(*started_at));
        SuppressedLines {
            repeats,
            overflow_count: overflow.map_or(0, |(_, count)| count),
        }
    }
}

impl<L> Default for LogThrottle<L> {
    fn default() -> Self {
        Self {
            hasher: Default::default(),
            state: Mutex::new(ThrottleState {
                periods_by_key_hash: HashMap::new(),
                overflow: None,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LogFlushScope::{All, EndedPeriods};
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn repeats_are_counted_and_logged_once_per_period() {
        let throttle = LogThrottle::default();
        let is_admitted = |key| throttle.admit_line(key, || key).is_some();
        assert_eq!(
            ["a", "a", "a", "b"].map(is_admitted),
            [true, false, false, true]
        );
        assert_eq!(throttle.take_suppressed_lines(EndedPeriods).repeats, []);

        tokio::time::advance(PERIOD).await;
        assert_eq!(
            throttle.take_suppressed_lines(EndedPeriods).repeats,
            [("a", 2)]
        );
        assert_eq!(["a", "b"].map(is_admitted), [false, true]);
        assert_eq!(throttle.take_suppressed_lines(All).repeats, [("a", 1)]);
        assert_eq!(throttle.take_suppressed_lines(All).repeats, []);
    }

    #[tokio::test(start_paused = true)]
    async fn distinct_keys_are_bounded_and_expire() {
        let throttle = LogThrottle::default();
        let admitted = (0..10_000).filter_map(|key| throttle.admit_line(key, || key));
        assert_eq!(admitted.count(), MAX_LINES_PER_PERIOD);
        assert_eq!(
            throttle.take_suppressed_lines(EndedPeriods).overflow_count,
            0
        );

        tokio::time::advance(PERIOD).await;
        assert_eq!(
            throttle.take_suppressed_lines(EndedPeriods).overflow_count,
            9_500
        );
        assert_eq!(throttle.admit_line(-1, || -1), Some(-1));
    }
}
