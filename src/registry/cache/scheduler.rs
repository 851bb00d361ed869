//! Runs each lookup as a task that requests share, and that continues after they are gone.
//!
//! A client whose request times out therefore finds the result, or the lookup at the same position
//! in the queue, when it retries. The rate limiter orders the lookups by their tickets.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::CancellationToken;

use super::replicas::{LookupOutcome, RegistryReplicaFetcher, ReplicaSelection};
use crate::registry::remote::ticket::{Priority, Ticket, WaiterGuard};
use crate::validation::RegistryQuery;

/// The maximum number of lookups that are queued or in progress.
pub(super) const MAX_LOOKUPS: usize = 10_000;

type LookupKey = (RegistryQuery, ReplicaSelection);

pub(super) struct LookupScheduler {
    pub(super) fetcher: RegistryReplicaFetcher,
    state: Mutex<SchedulerState>,
    /// Cancels every lookup.
    shutdown: CancellationToken,
}

#[derive(Default)]
struct SchedulerState {
    lookups: HashMap<LookupKey, Lookup>,
    last_sequence: u64,
}

struct Lookup {
    ticket: Arc<Ticket>,
    outcome: watch::Receiver<Option<LookupOutcome>>,
    cancellation: CancellationToken,
}

/// Gives a lookup the priority of one waiter. Dropping it does not cancel the lookup.
pub(super) struct LookupHandle {
    outcome: watch::Receiver<Option<LookupOutcome>>,
    _waiter: WaiterGuard,
}

impl LookupScheduler {
    pub(super) fn new(fetcher: RegistryReplicaFetcher, shutdown: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            fetcher,
            state: Mutex::default(),
            shutdown,
        })
    }

    /// Joins the lookup for `query`, or queues one that holds `slot` until it ends. If the queue is
    /// full, the new lookup replaces the last one of a lower priority, or else this returns `None`.
    pub(super) fn schedule_lookup(
        self: &Arc<Self>,
        query: &RegistryQuery,
        selection: ReplicaSelection,
        priority: Priority,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Option<LookupHandle> {
        let key = (query.clone(), selection);
        let mut state = self.state.lock();
        if let Some(lookup) = state.lookups.get(&key) {
            return Some(lookup.add_waiter(priority));
        }
        if state.lookups.len() >= MAX_LOOKUPS {
            state.evict_lookup_below(priority)?;
        }
        state.last_sequence += 1;
        let (sender, outcome) = watch::channel(None);
        let lookup = Lookup {
            ticket: Ticket::new(state.last_sequence),
            outcome,
            cancellation: self.shutdown.child_token(),
        };
        let handle = lookup.add_waiter(priority);
        let (scheduler, ticket, cancellation) = (
            self.clone(),
            lookup.ticket.clone(),
            lookup.cancellation.clone(),
        );
        state.lookups.insert(key.clone(), lookup);
        tokio::spawn(async move {
            let _slot = slot;
            let fetch = scheduler.fetcher.fetch_result(&key.0, selection, &ticket);
            let outcome = cancellation.run_until_cancelled(fetch).await;
            let mut state = scheduler.state.lock();
            // After an eviction, `key` can belong to a newer lookup.
            if !cancellation.is_cancelled() {
                state.lookups.remove(&key);
            }
            sender.send_replace(outcome);
        });
        Some(handle)
    }
}

impl SchedulerState {
    /// Cancels the least urgent lookup. Returns `None` if its priority is not below `priority`.
    fn evict_lookup_below(&mut self, priority: Priority) -> Option<()> {
        let lookups = self.lookups.iter();
        let ((lowest_priority, _), key) = lookups
            .map(|(key, lookup)| (lookup.ticket.get_sort_key(), key))
            .max_by_key(|(sort_key, _)| *sort_key)?;
        let key = (lowest_priority > priority).then(|| key.clone())?;
        self.lookups.remove(&key)?.cancellation.cancel();
        Some(())
    }
}

impl Lookup {
    fn add_waiter(&self, priority: Priority) -> LookupHandle {
        LookupHandle {
            outcome: self.outcome.clone(),
            _waiter: self.ticket.add_waiter(priority),
        }
    }
}

impl LookupHandle {
    /// Returns `None` if the lookup was evicted from the queue.
    pub(super) async fn wait_for_outcome(mut self) -> Option<LookupOutcome> {
        self.outcome.wait_for(Option::is_some).await.ok()?.clone()
    }
}
