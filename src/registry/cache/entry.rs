//! A cached lookup result, with when and from where it was requested.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::refresh_state::RefreshState;
use crate::validation::{LookupFreshness, LookupResult};

#[derive(Clone, Debug)]
pub(in crate::registry) struct LookupCacheEntry {
    pub(in crate::registry) result: LookupResult,
    pub(super) origin: LookupResultOrigin,
    /// Shared with the entries that replace this one, while `result` is unchanged.
    pub(super) refresh_state: Arc<Mutex<RefreshState>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum LookupResultOrigin {
    /// Restored from `state_dir`.
    StateDir,
    /// Requested from one server at this time. That server may be a lagging follower.
    SingleReplica(Instant),
    /// Requested from every server at this time, shortly after a single-replica lookup.
    AllReplicas(Instant),
}

impl LookupCacheEntry {
    /// The freshness for a request that arrived at `arrived_at`.
    pub(in crate::registry) fn get_freshness(&self, arrived_at: Instant) -> LookupFreshness {
        match self.origin {
            LookupResultOrigin::AllReplicas(requested_at) if requested_at >= arrived_at => {
                LookupFreshness::Authoritative
            }
            LookupResultOrigin::SingleReplica(requested_at) if requested_at >= arrived_at => {
                LookupFreshness::Fresh
            }
            _ => LookupFreshness::Stale,
        }
    }

    pub(in crate::registry) fn get_request_time(&self) -> Option<Instant> {
        match self.origin {
            LookupResultOrigin::SingleReplica(requested_at)
            | LookupResultOrigin::AllReplicas(requested_at) => Some(requested_at),
            LookupResultOrigin::StateDir => None,
        }
    }
}
