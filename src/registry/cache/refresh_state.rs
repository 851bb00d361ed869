//! Tracks when a cached result was last known to be current, and decides when it is refreshed.

use std::time::Duration;

use tokio::time::Instant;

/// A result that no bulk listing has confirmed is refreshed at this age.
const REFRESH_AFTER: Duration = Duration::from_secs(30);
/// Listings could be wrong, so even a result that they confirm is looked up at this interval.
const MAX_LOOKUP_INTERVAL: Duration = Duration::from_secs(30 * 60);
pub(super) const REFRESH_RETRY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct RefreshState {
    /// When a lookup or a listing last confirmed the result. `None` after a restore from
    /// `state_dir`.
    verified_at: Option<Instant>,
    /// When a lookup last confirmed the result, or else when it was cached.
    looked_up_at: Instant,
    attempted_at: Option<Instant>,
    listing_status: ListingStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ListingStatus {
    /// The last listing confirmed the result, or none has been compared with it.
    Consistent,
    /// The listing requested at this time did not confirm the result.
    Different(Instant),
    /// A lookup confirmed the result after a listing did not, so listings omit it.
    Omitted,
}

/// Why a result needs a refresh, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RefreshCause {
    ListingDiffers,
    Age,
}

impl RefreshState {
    pub(super) fn new() -> Self {
        Self {
            verified_at: None,
            looked_up_at: Instant::now(),
            attempted_at: None,
            listing_status: ListingStatus::Consistent,
        }
    }

    pub(super) fn get_age(&self, now: Instant) -> Duration {
        now - self.verified_at.unwrap_or(self.looked_up_at)
    }

    /// Returns `None` if no refresh is due. Refreshes run in the order of the returned values.
    pub(super) fn get_refresh_order(
        &self,
        now: Instant,
    ) -> Option<(RefreshCause, Option<Instant>)> {
        let is_old = self
            .verified_at
            .is_none_or(|time| now - time >= REFRESH_AFTER)
            || now - self.looked_up_at >= MAX_LOOKUP_INTERVAL;
        let cause = match self.listing_status {
            ListingStatus::Different(_) => RefreshCause::ListingDiffers,
            _ if is_old => RefreshCause::Age,
            _ => return None,
        };
        (self.attempted_at)
            .is_none_or(|time| now - time >= REFRESH_RETRY_INTERVAL)
            .then_some((cause, self.attempted_at.max(self.verified_at)))
    }

    pub(super) fn record_attempt(&mut self, now: Instant) {
        self.attempted_at = Some(now);
    }

    /// Records that a lookup requested at `requested_at` returned the cached result.
    pub(super) fn record_lookup(&mut self, requested_at: Instant) {
        self.verified_at = self.verified_at.max(Some(requested_at));
        self.looked_up_at = self.looked_up_at.max(requested_at);
        if matches!(self.listing_status, ListingStatus::Different(time) if time <= requested_at) {
            self.listing_status = ListingStatus::Omitted;
        }
    }

    pub(super) fn record_listing_match(&mut self, requested_at: Instant) {
        self.verified_at = self.verified_at.max(Some(requested_at));
        self.listing_status = ListingStatus::Consistent;
    }

    pub(super) fn record_listing_mismatch(&mut self, requested_at: Instant) {
        if self.listing_status == ListingStatus::Consistent && self.verified_at < Some(requested_at)
        {
            self.listing_status = ListingStatus::Different(requested_at);
        }
    }
}
