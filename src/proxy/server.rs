//! Starts the proxy, applies a new configuration to it, and shuts it down.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection;
use super::error::ServerError;
use super::produce::offload::OffloadScheduler;
use super::routing::discovery::BrokerDiscovery;
use super::routing::listener::{BrokerListener, bind_listener};
use super::routing::routes::BrokerRoutingTable;
use super::routing::upstream::UpstreamConnector;
use super::server_state::ProxyServer;
use super::settings::ProxySettings;
use crate::config::Config;
use crate::dead_letter::writer::DeadLetterQueue;
use crate::net::memory::budget::MemoryBudget;
use crate::net::tls::{self, BrokerTlsConnector};
use crate::telemetry::Telemetry;

/// Together with the dead-letter flush, this fits in Kubernetes' default grace period of 30 s.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(22);

impl ProxyServer {
    /// Returns once the bootstrap port and the port of every stored broker are open.
    pub(crate) async fn start(config: &Config) -> Result<Arc<Self>, ServerError> {
        let telemetry = Arc::new(Telemetry::default());
        let draining = CancellationToken::new();
        let (listener_sender, mut listener_receiver) = mpsc::unbounded_channel();
        let pool_bytes = config.limits.compute_pool_bytes();
        let budget = MemoryBudget::new(pool_bytes);
        let server = Arc::new(Self {
            settings: ArcSwap::from_pointee(ProxySettings::new(config, &telemetry, None)?),
            dead_letters: DeadLetterQueue::spawn_writer(telemetry.clone(), &budget, pool_bytes)
                .map_err(ServerError::SpawnThread)?,
            offload: OffloadScheduler::new(&budget),
            budget,
            routes: BrokerRoutingTable::new(
                config,
                listener_sender,
                draining.clone(),
                telemetry.clone(),
            )?,
            upstream: UpstreamConnector::new(&config.kafka),
            telemetry,
            draining,
            is_draining: AtomicBool::new(false),
            connections: TaskTracker::new(),
            connection_limiter: Default::default(),
        });
        let bootstrap = BrokerListener {
            listener: bind_listener("listen.bind", config.listen.bind)?,
            node_id: None,
            cancellation: server.draining.clone(),
        };
        server.routes.restore_from_store().await;
        server.apply_config(config, server.load_settings())?;
        tokio::spawn(server.clone().accept_connections(bootstrap));
        tokio::spawn(server.telemetry.clone().sample_rates());
        let task_server = server.clone();
        tokio::spawn(
            server
                .draining
                .clone()
                .run_until_cancelled_owned(async move {
                    while let Some(broker_listener) = listener_receiver.recv().await {
                        tokio::spawn(task_server.clone().accept_connections(broker_listener));
                    }
                }),
        );
        Ok(server)
    }

    /// Applies `config` atomically. Open connections stay open, and use the new policies from their
    /// next request.
    pub(super) fn reload_config(self: &Arc<Self>, config: &Config) -> Result<(), ServerError> {
        let old_settings = self.load_settings();
        self.apply_config(
            config,
            ProxySettings::new(config, &self.telemetry, Some(&old_settings))?.into(),
        )?;
        old_settings.superseded.cancel();
        Ok(())
    }

    fn apply_config(
        self: &Arc<Self>,
        config: &Config,
        settings: Arc<ProxySettings>,
    ) -> Result<(), ServerError> {
        let connector = config
            .kafka
            .tls
            .as_ref()
            .map(BrokerTlsConnector::new)
            .transpose()?;
        let producer_config = DeadLetterQueue::build_producer_config(&config.kafka)?;
        let discovery = BrokerDiscovery::new(config)?;
        // Nothing fails from here on.
        self.upstream.set_tls_connector(connector);
        self.dead_letters.set_producer_config(producer_config);
        self.settings.store(settings.clone());
        let expiry_gauge = &self.telemetry.metrics.certificate_expiry;
        expiry_gauge.reset();
        for (path, expiry_seconds) in config
            .iter_certificate_paths()
            .filter_map(|path| Some((path, tls::read_earliest_expiry(path)?)))
        {
            expiry_gauge
                .with_label_values(&[path.to_string_lossy()])
                .set(expiry_seconds as i64);
        }
        if let Some(discovery) = discovery {
            let server = self.clone();
            tokio::spawn(async move {
                let polling =
                    discovery.run_loop(&server.routes, &server.upstream, &server.telemetry);
                let polling = settings.superseded.run_until_cancelled(polling);
                server.draining.run_until_cancelled(polling).await;
            });
        }
        Ok(())
    }

    /// Stops accepting connections, lets forwarded requests complete, and waits for connections to
    /// close.
    pub(crate) async fn drain_connections(&self) {
        self.is_draining.store(true, Relaxed);
        self.draining.cancel();
        self.connections.close();
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, self.connections.wait())
            .await
            .is_err()
        {
            let (open_count, held_request_count) = (
                self.connections.len(),
                self.telemetry.metrics.requests_held.get(),
            );
            tracing::warn!(
                "closing {open_count} busy connections; {held_request_count} wait for the registry"
            );
        }
        self.dead_letters.flush().await;
    }

    /// Serves a new connection, or closes it if `limits.connections` are open.
    fn admit_connection(
        self: &Arc<Self>,
        socket: TcpStream,
        peer_address: SocketAddr,
        node_id: Option<i32>,
    ) {
        let limit = self.settings.load().limits.connections;
        if let Some(permit) = self.connection_limiter.try_acquire_permit(limit) {
            self.connections.spawn(connection::serve_connection(
                self.clone(),
                socket,
                peer_address,
                node_id,
                permit,
            ));
            return;
        }
        self.connection_limiter.notify_shortage();
        self.telemetry.metrics.connections_rejected.inc();
        self.telemetry.log_throttled_warning(
            Some(peer_address),
            format!("rejecting a new connection: limits.connections allows {limit}; raise it, or add a proxy"),
        );
    }

    async fn accept_connections(self: Arc<Self>, broker_listener: BrokerListener) {
        while let Some(accepted) = broker_listener
            .cancellation
            .run_until_cancelled(broker_listener.listener.accept())
            .await
        {
            match accepted {
                Ok((socket, peer_address)) => {
                    self.admit_connection(socket, peer_address, broker_listener.node_id)
                }
                Err(error) => {
                    self.connection_limiter.notify_shortage();
                    let hint =
                        "if file descriptors ran out, raise the limit: each client needs two";
                    self.telemetry.log_throttled_warning(
                        None,
                        format!("cannot accept a connection: {error}; {hint}"),
                    );
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}
