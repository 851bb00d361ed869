//! Refreshes the cached results that are due, whether or not their topics have traffic.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::refresh_state::{REFRESH_RETRY_INTERVAL, RefreshCause};
use super::replicas::ReplicaSelection;
use super::scheduler::LookupScheduler;
use crate::registry::remote::ticket::Priority;
use crate::validation::RegistryQuery;

const ROUND_INTERVAL: Duration = Duration::from_secs(1);
/// Each round starts at most `max_rate` divided by this many refreshes for `RefreshCause::Age`. A
/// lookup usually takes two calls, so they leave half of the rate to the registry's other clients.
const RATE_DIVISOR: usize = 4;
/// The same limit while lookups are failing.
const MAX_REFRESHES_WHILE_FAILING: usize = 2;
const MAX_CONCURRENT_REFRESHES: usize = 256;

pub(super) struct Refresher {
    scheduler: Arc<LookupScheduler>,
    max_rate: usize,
    /// Each task returns its query.
    tasks: JoinSet<RegistryQuery>,
    active_queries: HashSet<RegistryQuery>,
}

impl Refresher {
    pub(super) fn new(scheduler: Arc<LookupScheduler>, max_rate: u32) -> Self {
        Self {
            scheduler,
            max_rate: max_rate as usize,
            tasks: JoinSet::new(),
            active_queries: HashSet::new(),
        }
    }

    pub(super) async fn run_loop(mut self) {
        loop {
            sleep(ROUND_INTERVAL).await;
            while let Some(Ok(query)) = self.tasks.try_join_next() {
                self.active_queries.remove(&query);
            }
            self.start_due_refreshes();
        }
    }

    fn start_due_refreshes(&mut self) {
        let (fetcher, now) = (&self.scheduler.fetcher, Instant::now());
        let (mut due_entries, mut max_age) = (Vec::new(), Duration::ZERO);
        for (query, entry) in fetcher.store.iter_found() {
            let state = entry.refresh_state.lock();
            max_age = max_age.max(state.get_age(now));
            if let Some(order) = state.get_refresh_order(now)
                && !self.active_queries.contains(&*query)
            {
                due_entries.push((order, query, entry.refresh_state.clone()));
            }
        }
        (fetcher.telemetry.metrics.registry_staleness_seconds).set(max_age.as_secs() as i64);

        let last_failure = fetcher.get_last_failure();
        let max_routine_count = match last_failure {
            Some(_) => MAX_REFRESHES_WHILE_FAILING,
            None => self.max_rate.div_ceil(RATE_DIVISOR),
        };
        // Without traffic or due results, only this retry notices that the registry has recovered.
        if let Some((query, failed_at)) = last_failure
            && now - failed_at >= REFRESH_RETRY_INTERVAL
        {
            self.start_refresh(query);
        }
        due_entries.sort_unstable_by_key(|(order, ..)| *order);
        let max_active_count = (2 * self.max_rate).min(MAX_CONCURRENT_REFRESHES);
        for (index, ((cause, _), query, state)) in due_entries.into_iter().enumerate() {
            if self.active_queries.len() >= max_active_count
                || cause == RefreshCause::Age && index >= max_routine_count
            {
                break;
            }
            state.lock().record_attempt(now);
            self.start_refresh(Arc::unwrap_or_clone(query));
        }
    }

    fn start_refresh(&mut self, query: RegistryQuery) {
        if self.active_queries.insert(query.clone()) {
            let refresh = refresh_result(self.scheduler.clone(), query.clone());
            self.tasks.spawn(refresh.map(|_| query));
        }
    }
}

/// Returns `None` if the refresh did not complete. A failure has already been logged, and the
/// previous result stays cached.
async fn refresh_result(scheduler: Arc<LookupScheduler>, query: RegistryQuery) -> Option<()> {
    let schedule =
        |selection| scheduler.schedule_lookup(&query, selection, Priority::Refresh, None);
    let fetched = schedule(ReplicaSelection::One)?
        .wait_for_outcome()
        .await?
        .ok()?;
    if fetched.is_incomplete {
        schedule(ReplicaSelection::All)?
            .wait_for_outcome()
            .await?
            .ok()?;
    }
    Some(())
}
