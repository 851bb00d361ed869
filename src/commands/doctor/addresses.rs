//! Checks the addresses that the proxy advertises to clients.

use std::time::Duration;

use futures_util::future::join_all;

use super::brokers::send_api_versions;
use super::certificates;
use super::diagnostics::{DiagnosticCheck, DiagnosticStatus, Diagnostics};
use crate::client::metadata::ClusterMetadata;
use crate::config::{Config, HostPort};
use crate::net::{self, Stream};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Connects to the address that is advertised to clients for each broker.
pub(super) async fn check_advertised_addresses(
    config: &Config,
    cluster: &ClusterMetadata,
    is_proxy_running: bool,
    diagnostics: &mut Diagnostics,
) {
    let mut advertised = Vec::new();
    for &node_id in cluster.brokers.keys() {
        match config.listen.get_advertised_address(node_id) {
            Ok(address) => advertised.extend(address.map(|address| (node_id, address))),
            Err(error) => diagnostics.add_failure(
                DiagnosticCheck::AdvertisedAddresses,
                format!("broker {node_id}: {error}"),
            ),
        }
    }
    let tls = config.listen.tls.as_ref();
    let results = join_all(
        advertised
            .iter()
            .map(|(_, address)| probe_address(address, tls.is_none())),
    )
    .await;
    for ((node_id, address), result) in advertised.iter().zip(results) {
        let host = &address.host;
        let (status, message) = match result {
            _ if tls
                .and_then(|tls| certificates::is_certificate_valid_for_host(&tls.cert, host))
                == Some(false) =>
            {
                (
                    DiagnosticStatus::Failed,
                    format!("listen.tls.cert does not cover {host}; add that name to it"),
                )
            }
            Ok(()) => (DiagnosticStatus::Ok, "the address responds".into()),
            Err(error) if is_proxy_running => (
                DiagnosticStatus::Failed,
                format!(
                    "{error}; route that name and port to the proxy, or correct listen.advertise"
                ),
            ),
            Err(error) => (
                DiagnosticStatus::Warning,
                format!("{error}; start the proxy, and run this again"),
            ),
        };
        diagnostics.push(
            DiagnosticCheck::AdvertisedAddresses,
            status,
            format!("clients get {address} for broker {node_id}: {message}"),
        );
    }
}

/// With TLS only the TCP connection is tested, since the clients' trusted CAs and certificates are
/// unknown.
async fn probe_address(address: &HostPort, is_plaintext: bool) -> std::io::Result<()> {
    let socket = net::run_with_timeout(CONNECT_TIMEOUT, net::connect_tcp(address)).await?;
    match is_plaintext {
        true => send_api_versions(&mut Stream::Left(socket)).await,
        false => Ok(()),
    }
}
