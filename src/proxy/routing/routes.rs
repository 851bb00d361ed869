//! The routing table: the known brokers, and the address that the proxy advertises for each.
//!
//! A broker's port is opened and the broker is persisted before it is advertised to any client,
//! because after a restart clients reconnect to that port without bootstrapping again.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::listener::{BindError, BrokerListener, bind_listener};
use crate::config::{BrokerPortError, BrokerRouting, Config, ConfigError, HostPort, ListenConfig};
use crate::protocol::session::addresses::BrokerAddressResponse;
use crate::storage::StateFileStore;
use crate::telemetry::Telemetry;

const BROKERS_FILE: &str = "brokers";
/// Metadata omits a broker that is only restarting, so a route is removed only after its broker has
/// been missing for this long.
const MISSING_BROKER_TTL: Duration = Duration::from_secs(600);

pub(crate) struct BrokerRoutingTable {
    listen: ListenConfig,
    table: ArcSwap<BTreeMap<i32, BrokerRoute>>,
    /// Locked while `table` and its persisted copy are updated.
    update_lock: Mutex<()>,
    store: StateFileStore,
    listener_sender: mpsc::UnboundedSender<BrokerListener>,
    draining: CancellationToken,
    /// Triggers an immediate discovery poll.
    pub(crate) refresh_requested: Notify,
    telemetry: Arc<Telemetry>,
}

#[derive(Clone)]
struct BrokerRoute {
    broker: HostPort,
    /// `None` while the proxy has no address to advertise for this broker.
    advertised: Option<HostPort>,
    listener_cancellation: CancellationToken,
    missing_since: Option<Instant>,
}

/// Why a broker has no advertised address.
#[derive(Debug, thiserror::Error)]
enum RouteError {
    #[error(transparent)]
    Port(#[from] BrokerPortError),
    #[error(transparent)]
    Bind(#[from] BindError),
}

impl BrokerRoutingTable {
    pub(crate) fn new(
        config: &Config,
        listener_sender: mpsc::UnboundedSender<BrokerListener>,
        draining: CancellationToken,
        telemetry: Arc<Telemetry>,
    ) -> Result<Self, ConfigError> {
        let bootstrap_addresses = config.kafka.bootstrap.iter().map(HostPort::to_string);
        Ok(Self {
            listen: config.listen.clone(),
            table: ArcSwap::default(),
            update_lock: Mutex::default(),
            store: StateFileStore::new(
                &config.resolve_state_dir()?,
                "cluster",
                bootstrap_addresses,
            ),
            listener_sender,
            draining,
            refresh_requested: Notify::new(),
            telemetry,
        })
    }

    pub(crate) async fn restore_from_store(&self) {
        if self.listen.routing != BrokerRouting::Sidecar {
            let stored: Option<BTreeMap<i32, HostPort>> = self.store.read(BROKERS_FILE).await;
            self.update_brokers(stored.into_iter().flatten().collect(), false)
                .await;
        }
    }

    /// Returns the node id for a TLS `server_name`, if routing is by SNI.
    pub(crate) fn find_node_by_server_name(&self, server_name: &str) -> Option<i32> {
        match &self.listen.routing {
            BrokerRouting::Sni { advertise } => advertise.parse_node_id(server_name),
            _ => None,
        }
    }

    pub(crate) fn get_broker_address(&self, node_id: i32) -> Option<HostPort> {
        self.table
            .load()
            .get(&node_id)
            .map(|route| route.broker.clone())
    }

    pub(super) fn list_live_brokers(&self) -> Vec<HostPort> {
        let table = self.table.load();
        let live = table.values().filter(|route| route.missing_since.is_none());
        live.map(|route| route.broker.clone()).collect()
    }

    /// Records the brokers that `response` lists, and replaces their addresses with the proxy's.
    pub(crate) async fn rewrite_addresses(&self, response: &mut BrokerAddressResponse) {
        if self.listen.routing != BrokerRouting::Sidecar {
            self.update_brokers(response.list_brokers(), response.lists_all_brokers())
                .await;
            let table = self.table.load();
            response.rewrite_addresses(|node_id| table.get(&node_id)?.advertised.clone());
        }
    }

    /// `is_complete` means that `brokers` contains every live broker.
    pub(super) async fn update_brokers(&self, brokers: Vec<(i32, HostPort)>, is_complete: bool) {
        if self.is_current(&brokers, is_complete) {
            return;
        }
        let _update_guard = self.update_lock.lock().await;
        let old_table = self.table.load_full();
        let mut table = BTreeMap::clone(&old_table);
        if is_complete {
            table.retain(|node_id, route| {
                let missing_since = *route.missing_since.get_or_insert_with(Instant::now);
                let should_retain = missing_since.elapsed() < MISSING_BROKER_TTL
                    || brokers.iter().any(|(id, _)| id == node_id);
                if !should_retain {
                    tracing::info!("broker {node_id} has left the cluster");
                    route.listener_cancellation.cancel();
                }
                should_retain
            });
        }
        for (node_id, broker) in brokers {
            let old_route = table.remove(&node_id);
            let address_changed = old_route
                .as_ref()
                .is_none_or(|old_route| old_route.broker != broker);
            let (advertised, listener_cancellation) = match old_route {
                Some(BrokerRoute {
                    advertised: Some(address),
                    listener_cancellation,
                    ..
                }) => (Some(address), listener_cancellation),
                _ => self.open_listener(node_id),
            };
            if let Some(advertised) = advertised.as_ref().filter(|_| address_changed) {
                tracing::info!(
                    "broker {node_id} is at {broker}, and clients reach it at {advertised}"
                );
            }
            table.insert(
                node_id,
                BrokerRoute {
                    broker,
                    advertised,
                    listener_cancellation,
                    missing_since: None,
                },
            );
        }
        if collect_broker_addresses(&table) != collect_broker_addresses(&old_table) {
            self.store
                .write(BROKERS_FILE, Some(&collect_broker_addresses(&table)))
                .await;
        }
        self.table.store(Arc::new(table));
    }

    fn is_current(&self, brokers: &[(i32, HostPort)], is_complete: bool) -> bool {
        let table = self.table.load();
        let is_routed = |(node_id, broker): &(i32, HostPort)| {
            table.get(node_id).is_some_and(|route| {
                route.broker == *broker
                    && route.advertised.is_some()
                    && route.missing_since.is_none()
            })
        };
        brokers.iter().all(is_routed) && (!is_complete || brokers.len() == table.len())
    }

    /// Opens the listener for `node_id`, and returns its advertised address and cancellation token.
    /// A broker that cannot be given an address is hidden from clients: its real address would let
    /// them bypass the proxy, and a port that another process has bound would send them to that
    /// process.
    fn open_listener(&self, node_id: i32) -> (Option<HostPort>, CancellationToken) {
        let cancellation = self.draining.child_token();
        let try_open = || {
            let advertised = self.listen.get_advertised_address(node_id)?;
            if let Some(port) = self.listen.get_bind_port(node_id)? {
                let address = SocketAddr::new(self.listen.bind.ip(), port);
                let listener = bind_listener("listen.ports", address)?;
                let (node_id, cancellation) = (Some(node_id), cancellation.clone());
                // The receiver is dropped only while draining, when no port should open.
                drop(self.listener_sender.send(BrokerListener {
                    listener,
                    node_id,
                    cancellation,
                }));
            }
            Ok::<_, RouteError>(advertised)
        };
        let advertised = try_open().unwrap_or_else(|cause| {
            self.telemetry.log_throttled_warning(
                None,
                format!("broker {node_id} is hidden from clients: {cause}"),
            );
            None
        });
        (advertised, cancellation)
    }
}

fn collect_broker_addresses(table: &BTreeMap<i32, BrokerRoute>) -> BTreeMap<i32, &HostPort> {
    table
        .iter()
        .map(|(node_id, route)| (*node_id, &route.broker))
        .collect()
}
