//! Spaces registry calls evenly, and grants each permit to the most urgent lookup.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use super::adaptive_rate::AdaptiveRate;
use super::ticket::{Priority, Ticket};

/// Bounds the lookups in progress if the registry is slow. Half is reserved for
/// `Priority::Enforced`.
const MAX_LOOKUPS_IN_PROGRESS: usize = 512;
/// A waiting priority, except `Priority::Idle`, gets a permit after this many went to others.
const MAX_SKIPPED_PERMITS: u32 = 9;
/// Bounds `Retry-After`, so that a lookup and its retry fit in the default `registry.hold`.
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// Timers have a resolution of 1 ms. Making up for that delay allows rates above 1,000 per second.
const TIMER_SLACK: Duration = Duration::from_millis(2);

pub(crate) struct RateLimiter {
    state: Mutex<LimiterState>,
    /// Wakes the dispatcher when it may be able to grant a permit earlier than it planned.
    state_changed: Notify,
}

struct LimiterState {
    waiters: Vec<PermitWaiter>,
    rate: AdaptiveRate,
    next_permit_at: Instant,
    paused_until: Instant,
    in_progress_count: usize,
    /// Indexed by `Priority`: the permits that went to others while that priority was waiting.
    skipped_counts: [u32; Priority::ALL.len()],
    is_dispatching: bool,
}

struct PermitWaiter {
    ticket: Arc<Ticket>,
    sender: oneshot::Sender<()>,
}

/// Counts a lookup as in progress until it is dropped.
pub(crate) struct Admission<'a> {
    limiter: &'a RateLimiter,
    ticket: &'a Ticket,
}

impl RateLimiter {
    pub(super) fn new(max_rate: u32) -> Arc<Self> {
        let state = LimiterState {
            waiters: Vec::new(),
            rate: AdaptiveRate::new(max_rate),
            next_permit_at: Instant::now(),
            paused_until: Instant::now(),
            in_progress_count: 0,
            skipped_counts: Default::default(),
            is_dispatching: false,
        };
        Arc::new(Self {
            state: state.into(),
            state_changed: Notify::new(),
        })
    }

    /// Waits until the lookup can make its first call. Must precede `acquire_permit`.
    pub(crate) async fn admit_lookup<'a>(
        self: &'a Arc<Self>,
        ticket: &'a Arc<Ticket>,
    ) -> Admission<'a> {
        let admission = Admission {
            limiter: self,
            ticket,
        };
        self.acquire_permit(ticket).await;
        ticket.has_permit.store(true, Relaxed);
        admission
    }

    /// Waits for the permit for one call. A call that is cancelled while it waits uses none.
    pub(super) async fn acquire_permit(self: &Arc<Self>, ticket: &Arc<Ticket>) {
        if ticket.has_permit.swap(false, Relaxed) {
            return;
        }
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.state.lock();
            let ticket = ticket.clone();
            state.waiters.push(PermitWaiter { ticket, sender });
            if !std::mem::replace(&mut state.is_dispatching, true) {
                tokio::spawn(self.clone().dispatch_permits());
            }
        }
        self.state_changed.notify_one();
        // A waiter's sender is dropped unused only after its receiver.
        let _ = receiver.await;
    }

    /// Reduces the rate, and grants no permit for `retry_after`, up to `MAX_PAUSE`.
    pub(super) fn record_throttling(&self, retry_after: Duration) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        state.rate.decrease_rate(now);
        state.paused_until = state.paused_until.max(now + retry_after.min(MAX_PAUSE));
    }

    /// Runs until no call is waiting.
    async fn dispatch_permits(self: Arc<Self>) {
        loop {
            let wake_at = {
                let (mut state, now) = (self.state.lock(), Instant::now());
                while state.get_next_permit_time() <= now && state.grant_permit(now) {}
                if state.waiters.is_empty() {
                    state.is_dispatching = false;
                    return;
                }
                match state.get_next_permit_time() {
                    time if time > now => time,
                    // Too many lookups are in progress. A promotion can end that without a wakeup.
                    _ => now + state.rate.get_interval(now).max(TIMER_SLACK),
                }
            };
            let _ = timeout_at(wake_at, self.state_changed.notified()).await;
        }
    }
}

impl LimiterState {
    fn get_next_permit_time(&self) -> Instant {
        self.next_permit_at.max(self.paused_until)
    }

    /// Returns `false` if no waiter can take a permit.
    fn grant_permit(&mut self, now: Instant) -> bool {
        self.waiters.retain(|waiter| !waiter.sender.is_closed());
        let Some(index) = self.select_waiter() else {
            return false;
        };
        let PermitWaiter { ticket, sender } = self.waiters.swap_remove(index);
        // `Admission::drop` takes the lock after the receiver is dropped, so it sees this update.
        if sender.send(()).is_ok() {
            self.in_progress_count += usize::from(!ticket.is_in_progress.swap(true, Relaxed));
            let earliest = now.checked_sub(TIMER_SLACK).unwrap_or(now);
            self.next_permit_at = self.next_permit_at.max(earliest) + self.rate.get_interval(now);
        }
        true
    }

    /// Scans `waiters` instead of keeping a heap, because a ticket's priority changes as requests
    /// join and leave its lookup.
    fn select_waiter(&mut self) -> Option<usize> {
        let mut oldest_by_priority = [None::<(u64, usize)>; Priority::ALL.len()];
        for (index, PermitWaiter { ticket, .. }) in self.waiters.iter().enumerate() {
            let (priority, sequence) = ticket.get_sort_key();
            let max_in_progress = match priority {
                Priority::Enforced => MAX_LOOKUPS_IN_PROGRESS,
                _ => MAX_LOOKUPS_IN_PROGRESS / 2,
            };
            let oldest = &mut oldest_by_priority[priority as usize];
            if (self.in_progress_count < max_in_progress || ticket.is_in_progress.load(Relaxed))
                && oldest.is_none_or(|(oldest_sequence, _)| sequence < oldest_sequence)
            {
                *oldest = Some((sequence, index));
            }
        }
        let waiting = (0..Priority::ALL.len()).filter(|&rank| oldest_by_priority[rank].is_some());
        let starved = waiting.clone().find(|&rank| {
            rank != Priority::Idle as usize && self.skipped_counts[rank] >= MAX_SKIPPED_PERMITS
        });
        let selected = starved.or(waiting.clone().next())?;
        for rank in waiting {
            self.skipped_counts[rank] = self.skipped_counts[rank].saturating_add(1);
        }
        self.skipped_counts[selected] = 0;
        oldest_by_priority[selected].map(|(_, index)| index)
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        state.in_progress_count -= usize::from(self.ticket.is_in_progress.swap(false, Relaxed));
        // A lookup that needed no call returns its permit.
        if self.ticket.has_permit.swap(false, Relaxed) {
            state.next_permit_at = state.next_permit_at.min(Instant::now());
        }
        self.limiter.state_changed.notify_one();
    }
}
