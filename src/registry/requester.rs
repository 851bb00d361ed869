//! The traffic of one connection in one mode, as the unit of fairness between lookups.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::remote::ticket::Priority;

/// How long a not-found result lowers the priority of its requester's lookups.
const NOT_FOUND_PENALTY: Duration = Duration::from_secs(10);
/// The lookups that one connection's audited batches can have queued or in progress.
const MAX_AUDIT_LOOKUPS: usize = 4;

/// The default is a requester for enforced traffic.
#[derive(Debug, Default)]
pub(crate) struct Requester {
    /// `None` for enforced traffic, whose lookups are bounded because a connection validates one
    /// request at a time.
    audit_slots: Option<Arc<Semaphore>>,
    last_not_found_at: Mutex<Option<Instant>>,
}

impl Requester {
    pub(crate) fn for_audit() -> Self {
        Self {
            audit_slots: Some(Semaphore::new(MAX_AUDIT_LOOKUPS).into()),
            ..Self::default()
        }
    }

    pub(super) fn get_priority(&self) -> Priority {
        let has_penalty =
            (self.last_not_found_at.lock()).is_some_and(|time| time.elapsed() < NOT_FOUND_PENALTY);
        match (&self.audit_slots, has_penalty) {
            (None, false) => Priority::Enforced,
            (None, true) => Priority::EnforcedAfterNotFound,
            (Some(_), false) => Priority::Audit,
            (Some(_), true) => Priority::Idle,
        }
    }

    pub(super) fn record_not_found(&self) {
        *self.last_not_found_at.lock() = Some(Instant::now());
    }

    /// Waits until this requester may queue another lookup, which then holds the returned slot.
    pub(super) async fn acquire_slot(&self) -> Option<OwnedSemaphorePermit> {
        self.audit_slots.clone()?.acquire_owned().await.ok()
    }
}
