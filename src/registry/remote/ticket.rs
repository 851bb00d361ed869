//! The position of a lookup in the queue for registry calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// Who waits for a lookup, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    Enforced,
    /// Enforced traffic of a connection that recently had a not-found result.
    EnforcedAfterNotFound,
    Refresh,
    Audit,
    /// Nobody, or audited traffic of a connection that recently had a not-found result.
    Idle,
}

impl Priority {
    pub(super) const ALL: [Self; 5] = [
        Self::Enforced,
        Self::EnforcedAfterNotFound,
        Self::Refresh,
        Self::Audit,
        Self::Idle,
    ];
}

/// Orders all the calls of one lookup: by the priority of its most urgent waiter, and then by
/// `sequence`. A lookup therefore finishes before later ones of the same priority start.
#[derive(Debug, Default)]
pub(crate) struct Ticket {
    sequence: u64,
    /// Indexed by `Priority`.
    waiter_counts: [AtomicUsize; Priority::ALL.len()],
    pub(super) is_in_progress: AtomicBool,
    /// Whether the permit that admitted the lookup is still unused.
    pub(super) has_permit: AtomicBool,
}

/// Gives a ticket at least `priority` until it is dropped.
pub(crate) struct WaiterGuard {
    ticket: Arc<Ticket>,
    priority: Priority,
}

impl Ticket {
    pub(crate) fn new(sequence: u64) -> Arc<Self> {
        Arc::new(Self {
            sequence,
            ..Self::default()
        })
    }

    pub(crate) fn add_waiter(self: &Arc<Self>, priority: Priority) -> WaiterGuard {
        self.waiter_counts[priority as usize].fetch_add(1, Relaxed);
        WaiterGuard {
            ticket: self.clone(),
            priority,
        }
    }

    pub(crate) fn get_sort_key(&self) -> (Priority, u64) {
        let priority = (Priority::ALL.into_iter())
            .find(|&priority| self.waiter_counts[priority as usize].load(Relaxed) > 0)
            .unwrap_or(Priority::Idle);
        // Other lookups can wait for a reference that this one is fetching, so a lookup in progress
        // never has `Priority::Idle`, which can starve.
        match self.is_in_progress.load(Relaxed) {
            true => (priority.min(Priority::Audit), self.sequence),
            false => (priority, self.sequence),
        }
    }
}

impl Drop for WaiterGuard {
    fn drop(&mut self) {
        self.ticket.waiter_counts[self.priority as usize].fetch_sub(1, Relaxed);
    }
}
