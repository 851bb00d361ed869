//! Connects to the brokers in the same way as the proxy does for its clients.

use std::io;

use futures_util::future::join_all;
use kafka_protocol::messages::ApiVersionsRequest;
use kafka_protocol::protocol::{Decodable, Request};

use super::certificates;
use super::diagnostics::{DiagnosticCheck, Diagnostics};
use super::error::DoctorError;
use crate::client::metadata::ClusterMetadata;
use crate::config::{Config, HostPort};
use crate::net::Stream;
use crate::net::tls::{self, BrokerTlsConnector, TlsPeerInfo};
use crate::protocol::session::encode_proxy_request;
use crate::protocol::wire::frame::RESPONSE_PREFIX_SIZE;
use crate::proxy::routing::upstream;
use crate::proxy::routing::upstream::UpstreamConnector;

pub(super) struct BrokerConnector {
    upstream: UpstreamConnector,
    /// Holds the certificate in `kafka.client`, whose identity `sign_clients` forwards like any
    /// client's.
    peer: TlsPeerInfo,
    /// `sign_clients` is set, but `kafka.client` has no certificate to test it with.
    lacks_client_certificate: bool,
}

impl BrokerConnector {
    pub(super) fn new(config: &Config) -> Result<Self, DoctorError> {
        let kafka = &config.kafka;
        let upstream = UpstreamConnector::new(kafka);
        upstream.set_tls_connector(
            kafka
                .tls
                .as_ref()
                .map(BrokerTlsConnector::new)
                .transpose()?,
        );
        let mut peer = TlsPeerInfo::default();
        if let Some(path) = kafka.client.get("ssl.certificate.location") {
            peer.certificate = tls::load_certificates(path.read_value()?.as_ref())?
                .into_iter()
                .next();
        }
        let signs_clients = kafka
            .tls
            .as_ref()
            .is_some_and(|tls_settings| tls_settings.sign_clients.is_some());
        Ok(Self {
            upstream,
            lacks_client_certificate: signs_clients && peer.certificate.is_none(),
            peer,
        })
    }

    pub(super) async fn connect_to_broker(&self, broker: &HostPort) -> io::Result<Stream> {
        self.upstream.connect_to_broker(broker, &self.peer).await
    }

    /// Returns whether any bootstrap address responded.
    pub(super) async fn check_bootstrap_addresses(
        &self,
        config: &Config,
        diagnostics: &mut Diagnostics,
    ) -> bool {
        let addresses = &config.kafka.bootstrap;
        let mut any_reachable = false;
        for (address, result) in addresses
            .iter()
            .zip(join_all(addresses.iter().map(|address| self.probe_broker(address))).await)
        {
            any_reachable |= result.is_ok();
            match result {
                Ok(_) => diagnostics
                    .add_success(DiagnosticCheck::Bootstrap, format!("{address} responds")),
                Err(error) => diagnostics.add_failure(
                    DiagnosticCheck::Bootstrap,
                    format!("{error}; start that broker, or correct [kafka]"),
                ),
            }
        }
        any_reachable
    }

    /// Returns the brokers that respond at their advertised address.
    pub(super) async fn check_brokers<'a>(
        &self,
        cluster: &'a ClusterMetadata,
        diagnostics: &mut Diagnostics,
    ) -> Vec<&'a HostPort> {
        let results = join_all(
            cluster
                .brokers
                .values()
                .map(|address| self.probe_broker(address)),
        )
        .await;
        let mut reachable_brokers = Vec::new();
        for ((node_id, address), result) in cluster.brokers.iter().zip(results) {
            match result {
                Ok(expiry) => {
                    diagnostics.add_success(
                        DiagnosticCheck::Brokers,
                        format!("broker {node_id} responds at {address}"),
                    );
                    if let Some(expiry_seconds) = expiry {
                        certificates::check_expiry(
                            &format!("the certificate of broker {node_id}"),
                            expiry_seconds,
                            diagnostics,
                        );
                    }
                    reachable_brokers.push(address);
                }
                Err(error) => diagnostics.add_failure(
                    DiagnosticCheck::Brokers,
                    format!(
                        "broker {node_id}: {error}; the proxy must be able to reach \
                         the address in that broker's advertised.listeners"
                    ),
                ),
            }
        }
        reachable_brokers
    }

    /// Sends an ApiVersions request to `broker`. Returns the expiry of its certificate, if it has
    /// one.
    async fn probe_broker(&self, broker: &HostPort) -> io::Result<Option<u64>> {
        let probe = async {
            let mut stream = self.connect_to_broker(broker).await?;
            send_api_versions(&mut stream).await.map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("{broker} did not respond to ApiVersions: {error}"),
                )
            })?;
            Ok(tls::get_peer_certificate_expiry(&stream))
        };
        match probe.await {
            Err(error)
                if self.lacks_client_certificate && tls::is_client_certificate_error(&error) =>
            {
                Ok(None)
            }
            result => result,
        }
    }
}

pub(super) async fn send_api_versions(stream: &mut Stream) -> io::Result<()> {
    send_request(stream, &ApiVersionsRequest::default(), 0)
        .await
        .map(drop)
}

/// Sends `request` and decodes the response. `version` must predate flexible headers.
pub(super) async fn send_request<R: Request>(
    stream: &mut Stream,
    request: &R,
    version: i16,
) -> io::Result<R::Response> {
    let request = encode_proxy_request(request, version).map_err(io::Error::other)?;
    let response = upstream::send_request(stream, &request).await?;
    let mut body = response.get(RESPONSE_PREFIX_SIZE..).unwrap_or_default();
    R::Response::decode(&mut body, version)
        .map_err(|_| io::Error::other("the response is malformed"))
}
