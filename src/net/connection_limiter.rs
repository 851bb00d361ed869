//! Enforces `limits.connections`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::Notify;

#[derive(Debug, Default)]
pub(crate) struct ConnectionLimiter {
    open_count: Arc<AtomicUsize>,
    shortage: Notify,
}

/// Counts as one open connection until it is dropped.
#[derive(Debug)]
pub(crate) struct ConnectionPermit(Arc<AtomicUsize>);

impl ConnectionLimiter {
    /// Returns `None` if `limit` connections are open.
    pub(crate) fn try_acquire_permit(&self, limit: usize) -> Option<ConnectionPermit> {
        let increment = |open_count| (open_count < limit).then_some(open_count + 1);
        let result = self.open_count.try_update(Relaxed, Relaxed, increment);
        result
            .ok()
            .map(|_| ConnectionPermit(self.open_count.clone()))
    }

    /// Reports that a new connection could not be served, so that idle ones are closed.
    pub(crate) fn notify_shortage(&self) {
        self.shortage.notify_waiters();
    }

    pub(crate) async fn wait_for_shortage(&self) {
        self.shortage.notified().await;
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
