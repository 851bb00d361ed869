//! Opens connections to brokers.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use kafka_protocol::messages::ApiVersionsRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::routes::BrokerRoutingTable;
use crate::config::{HostPort, KafkaConfig};
use crate::net::tls::{self, BrokerTlsConnector, TlsPeerInfo};
use crate::net::{self, Stream};
use crate::protocol::session::{self, MAX_UNAUTHENTICATED_FRAME_BYTES};
use crate::protocol::wire::frame::{self, LENGTH_PREFIX_SIZE, NonKafkaProtocol};

const BROKER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a bootstrap address that responded to a probe is used without another probe.
const PROBE_RESULT_TTL: Duration = Duration::from_secs(2);

pub(crate) struct UpstreamConnector {
    bootstrap: Vec<HostPort>,
    tls: ArcSwapOption<BrokerTlsConnector>,
    last_responsive: ArcSwapOption<(HostPort, Instant)>,
}

/// The broker's address does not serve Kafka's protocol on this kind of connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NonKafkaResponse {
    #[error("the broker expects TLS; set kafka.tls")]
    Tls,
    #[error("the response is not Kafka's protocol; check the ports in kafka.bootstrap")]
    Other,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the broker at {broker}: {source}")]
struct UnreachableBroker {
    broker: HostPort,
    source: io::Error,
}

impl UpstreamConnector {
    pub(crate) fn new(kafka: &KafkaConfig) -> Self {
        Self {
            bootstrap: kafka.bootstrap.clone(),
            tls: ArcSwapOption::empty(),
            last_responsive: ArcSwapOption::empty(),
        }
    }

    /// Applies to connections opened from now on.
    pub(crate) fn set_tls_connector(&self, connector: Option<BrokerTlsConnector>) {
        self.tls.store(connector.map(Arc::new));
    }

    /// Connects to one broker on behalf of `peer`.
    pub(crate) async fn connect_to_broker(
        &self,
        broker: &HostPort,
        peer: &TlsPeerInfo,
    ) -> io::Result<Stream> {
        let connect = async {
            let socket = net::connect_tcp(broker).await?;
            match self.tls.load_full() {
                Some(tls) => tls.connect_tls(socket, broker, peer).await,
                None => Ok(Stream::Left(socket)),
            }
        };
        net::run_with_timeout(BROKER_TIMEOUT, connect)
            .await
            .map_err(|error| add_broker_address_to_error(broker, error))
    }

    /// Connects to any live broker: a bootstrap address, or else a discovered one.
    pub(crate) async fn connect_to_any_broker(
        &self,
        routes: &BrokerRoutingTable,
        peer: &TlsPeerInfo,
    ) -> io::Result<Stream> {
        let mut candidates = self.bootstrap.clone();
        candidates.extend(
            routes
                .list_live_brokers()
                .into_iter()
                .filter(|broker| !self.bootstrap.contains(broker)),
        );
        if let [only_broker] = candidates.as_slice() {
            return self.connect_to_broker(only_broker, peer).await;
        }
        if let Some((broker, probe_time)) = self.last_responsive.load_full().as_deref() {
            if probe_time.elapsed() < PROBE_RESULT_TTL
                && let Ok(stream) = self.connect_to_broker(broker, peer).await
            {
                return Ok(stream);
            }
            candidates.sort_by_key(|candidate| candidate != broker);
        }
        let probes: Vec<_> = candidates
            .iter()
            .map(|broker| self.probe_broker(broker, peer))
            .collect();
        let broker = net::race_connection_attempts(probes.into_iter()).await?;
        self.last_responsive
            .store(Some(Arc::new((broker.clone(), Instant::now()))));
        self.connect_to_broker(broker, peer).await
    }

    /// Tests that `broker` responds, since an address can accept connections and never send data.
    /// This needs a separate connection, because a broker allows only one ApiVersions request
    /// before SASL.
    async fn probe_broker<'a>(
        &self,
        broker: &'a HostPort,
        peer: &TlsPeerInfo,
    ) -> io::Result<&'a HostPort> {
        let mut stream = self.connect_to_broker(broker, peer).await?;
        send_api_versions(&mut stream)
            .await
            .map_err(|error| add_broker_address_to_error(broker, error))?;
        Ok(broker)
    }
}

/// Succeeds if the peer responds to ApiVersions, which needs no authentication.
pub(super) async fn send_api_versions(stream: &mut Stream) -> io::Result<()> {
    let request = session::encode_proxy_request(&ApiVersionsRequest::default(), 0)
        .map_err(io::Error::other)?;
    send_request(stream, &request).await.map(drop)
}

/// Sends a request that the proxy originates, and reads its small response.
pub(crate) async fn send_request(stream: &mut Stream, request: &[u8]) -> io::Result<Vec<u8>> {
    let round_trip = async {
        stream.write_all(request).await?;
        stream.flush().await?;
        let mut response = vec![0; LENGTH_PREFIX_SIZE];
        stream.read_exact(&mut response).await?;
        let size = frame::peek_frame_size(&response)
            .filter(|&size| size <= MAX_UNAUTHENTICATED_FRAME_BYTES);
        response.resize(
            size.ok_or_else(|| io::Error::other(NonKafkaResponse::from_first_bytes(&response)))?,
            0,
        );
        stream
            .read_exact(&mut response[LENGTH_PREFIX_SIZE..])
            .await?;
        Ok(response)
    };
    net::run_with_timeout(BROKER_TIMEOUT, round_trip)
        .await
        .map_err(tls::add_broker_tls_hint)
}

impl NonKafkaResponse {
    pub(crate) fn from_first_bytes(bytes: &[u8]) -> Self {
        match NonKafkaProtocol::from_first_bytes(bytes) {
            Some(NonKafkaProtocol::Tls) => Self::Tls,
            _ => Self::Other,
        }
    }
}

fn add_broker_address_to_error(broker: &HostPort, source: io::Error) -> io::Error {
    let broker = broker.clone();
    io::Error::new(source.kind(), UnreachableBroker { broker, source })
}
