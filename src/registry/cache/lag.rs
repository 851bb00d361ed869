//! Decides how long an unknown schema id is retried, in case a follower behind one URL lags.
//!
//! Registries assign ids in increasing order, so a schema that was just registered has an id
//! slightly above the highest known one. Any other unknown id is rejected without a grace period.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::store::build_ttl_cache;
use crate::schema::framing::SchemaId;
use crate::validation::RegistryQuery;

const MAX_ID_DISTANCE: u32 = 100;
const MAX_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// For this long, an id that stayed unknown gets no second grace period, which would delay each
/// batch of a misconfigured producer.
const EXPIRED_GRACE_TTL: Duration = Duration::from_secs(60);

pub(super) struct LagTolerance {
    /// Zero while no id is known.
    highest_id: AtomicU32,
    grace_period: Duration,
    expired_queries: moka::sync::Cache<RegistryQuery, ()>,
}

impl LagTolerance {
    pub(super) fn new(hold_timeout: Duration) -> Self {
        Self {
            highest_id: AtomicU32::new(0),
            grace_period: MAX_GRACE_PERIOD.min(hold_timeout / 2),
            expired_queries: build_ttl_cache(EXPIRED_GRACE_TTL),
        }
    }

    pub(super) fn record_id(&self, id: u32) {
        self.highest_id.fetch_max(id, Relaxed);
    }

    pub(super) fn record_found(&self, query: &RegistryQuery) {
        if let Some(id) = get_numeric_id(query) {
            self.record_id(id);
        }
    }

    /// How long a not-found result for `query` is retried.
    pub(super) fn get_grace_period(&self, query: &RegistryQuery) -> Duration {
        let distance =
            get_numeric_id(query).and_then(|id| id.checked_sub(self.highest_id.load(Relaxed)));
        match distance {
            Some(1..=MAX_ID_DISTANCE) if !self.expired_queries.contains_key(query) => {
                self.grace_period
            }
            _ => Duration::ZERO,
        }
    }

    pub(super) fn record_expiry(&self, query: &RegistryQuery) {
        self.expired_queries.insert(query.clone(), ());
    }
}

fn get_numeric_id(query: &RegistryQuery) -> Option<u32> {
    match query {
        RegistryQuery::Schema {
            id: SchemaId::Number(id),
            ..
        } => Some(*id),
        _ => None,
    }
}
