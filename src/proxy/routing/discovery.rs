//! Polls the cluster for its brokers, so that routes exist before a client needs them.
//!
//! The proxy obtains most routes from the responses to clients' Metadata requests. Discovery covers
//! the remaining cases: a first start with no `state_dir`, and a broker that clients discovered
//! through another proxy instance.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinError;
use tokio::time::{sleep, timeout};

use super::routes::BrokerRoutingTable;
use super::upstream::{self, UpstreamConnector};
use crate::client::KafkaClientError;
use crate::client::metadata::BrokerLister;
use crate::config::{BrokerRouting, Config, HostPort};
use crate::net::tls::{self, TlsPeerInfo};
use crate::protocol::session::{ProtocolError, ProtocolSession, ResponseOutcome};
use crate::telemetry::Telemetry;

const POLL_INTERVAL: Duration = Duration::from_secs(5);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Each rejected attempt is a failed authentication in the broker's log and metrics, so attempts
/// back off up to this interval.
const MAX_AUTH_BACKOFF: Duration = Duration::from_secs(3600);

pub(crate) enum BrokerDiscovery {
    /// Without credentials, over the same kind of connection that clients use.
    Anonymous,
    /// With the credentials in `kafka.client`.
    Client(Arc<BrokerLister>),
}

#[derive(Debug, thiserror::Error)]
enum DiscoveryError {
    #[error(
        "the broker responded to ApiVersions and closed the connection on Metadata, as it does when SASL is required"
    )]
    SaslRequired,
    #[error(
        "an address in kafka.bootstrap accepted the connection and closed it without a response; \
         check that a broker is running behind that address"
    )]
    ClosedWithoutResponse,
    #[error(transparent)]
    CertificateRequired(io::Error),
    #[error("the cluster lists no brokers yet")]
    NoBrokers,
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Client(#[from] KafkaClientError),
    #[error(transparent)]
    Task(#[from] JoinError),
}

impl From<io::Error> for DiscoveryError {
    fn from(error: io::Error) -> Self {
        match tls::is_client_certificate_error(&error) {
            true => Self::CertificateRequired(error),
            false => Self::Io(error),
        }
    }
}

impl BrokerDiscovery {
    /// Returns `None` for sidecar routing, which needs no discovery.
    pub(crate) fn new(config: &Config) -> Result<Option<Self>, KafkaClientError> {
        Ok(match config.listen.routing {
            BrokerRouting::Sidecar => None,
            _ if config.kafka.client.is_empty() => Some(Self::Anonymous),
            _ => Some(Self::Client(Arc::new(BrokerLister::new(&config.kafka)?))),
        })
    }

    pub(crate) async fn run_loop(
        self,
        routes: &BrokerRoutingTable,
        upstream: &UpstreamConnector,
        telemetry: &Telemetry,
    ) {
        let mut auth_backoff = POLL_INTERVAL;
        loop {
            let result = match &self {
                Self::Anonymous => fetch_brokers_anonymously(routes, upstream).await,
                Self::Client(client) => fetch_brokers_with_client(client.clone()).await,
            };
            let interval = match result {
                Ok(brokers) => {
                    auth_backoff = POLL_INTERVAL;
                    routes.update_brokers(brokers, true).await;
                    POLL_INTERVAL
                }
                Err(
                    cause @ (DiscoveryError::SaslRequired | DiscoveryError::CertificateRequired(_)),
                ) => {
                    if auth_backoff == POLL_INTERVAL {
                        tracing::info!(
                            "the proxy is not authorized to list the brokers ({cause}), so it learns \
                             them from clients and state_dir; to authenticate, set kafka.client"
                        );
                    }
                    sleep(auth_backoff).await;
                    auth_backoff = MAX_AUTH_BACKOFF.min(auth_backoff * 4);
                    continue;
                }
                Err(cause) => {
                    telemetry
                        .log_throttled_warning(None, format!("cannot list the brokers: {cause}"));
                    MIN_POLL_INTERVAL
                }
            };
            sleep(MIN_POLL_INTERVAL).await;
            let _ = timeout(interval, routes.refresh_requested.notified()).await;
        }
    }
}

async fn fetch_brokers_anonymously(
    routes: &BrokerRoutingTable,
    upstream: &UpstreamConnector,
) -> Result<Vec<(i32, HostPort)>, DiscoveryError> {
    let connection = upstream
        .connect_to_any_broker(routes, &TlsPeerInfo::default())
        .await;
    let mut stream = connection.map_err(|error| {
        map_connection_closed_error(error, DiscoveryError::ClosedWithoutResponse)
    })?;
    // A broker responds to ApiVersions before authentication. A load balancer without a backend
    // closes the connection too, but does not respond first.
    (upstream::send_api_versions(&mut stream).await).map_err(|error| {
        map_connection_closed_error(error, DiscoveryError::ClosedWithoutResponse)
    })?;
    let mut session = ProtocolSession::<()>::new(None);
    let request = session.start_authentication_probe()?;
    let response = (upstream::send_request(&mut stream, &request).await)
        .map_err(|error| map_connection_closed_error(error, DiscoveryError::SaslRequired))?;
    match session.handle_response(&response) {
        Ok(ResponseOutcome::UpdateBrokers(mut metadata)) => Ok(metadata.list_brokers()),
        _ => Err(DiscoveryError::NoBrokers),
    }
}

/// Returns `closed_error` if `error` means that the peer closed the connection.
fn map_connection_closed_error(error: io::Error, closed_error: DiscoveryError) -> DiscoveryError {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => closed_error,
        _ => error.into(),
    }
}

async fn fetch_brokers_with_client(
    client: Arc<BrokerLister>,
) -> Result<Vec<(i32, HostPort)>, DiscoveryError> {
    let brokers =
        tokio::task::spawn_blocking(move || client.fetch_brokers(POLL_INTERVAL / 2)).await??;
    match brokers.is_empty() {
        true => Err(DiscoveryError::NoBrokers),
        false => Ok(brokers),
    }
}
