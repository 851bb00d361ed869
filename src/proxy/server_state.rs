//! The state that all connections share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::produce::offload::OffloadScheduler;
use super::routing::routes::BrokerRoutingTable;
use super::routing::upstream::UpstreamConnector;
use super::settings::ProxySettings;
use crate::dead_letter::writer::DeadLetterQueue;
use crate::net::connection_limiter::ConnectionLimiter;
use crate::net::memory::budget::MemoryBudget;
use crate::telemetry::Telemetry;

/// A running proxy. `server.rs` starts, reloads and stops it.
pub(crate) struct ProxyServer {
    pub(crate) telemetry: Arc<Telemetry>,
    pub(super) settings: ArcSwap<ProxySettings>,
    pub(super) budget: MemoryBudget,
    pub(super) offload: OffloadScheduler,
    pub(super) dead_letters: DeadLetterQueue,
    pub(super) routes: BrokerRoutingTable,
    pub(super) upstream: UpstreamConnector,
    pub(super) draining: CancellationToken,
    /// Set before `draining` is cancelled, and read without a lock.
    pub(super) is_draining: AtomicBool,
    pub(super) connections: TaskTracker,
    pub(super) connection_limiter: ConnectionLimiter,
}

impl ProxyServer {
    pub(crate) fn load_settings(&self) -> Arc<ProxySettings> {
        self.settings.load_full()
    }

    #[inline]
    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }
}
