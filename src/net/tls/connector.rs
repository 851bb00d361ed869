//! The client side of TLS: connects to brokers.

use std::io;
use std::sync::Arc;

use rustls::pki_types::{CertificateDer, ServerName};
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::acceptor::TlsPeerInfo;
use super::certificates::{load_key_pair, load_root_certificates, load_system_roots};
use super::error::TlsError;
use super::hints::add_broker_tls_hint;
use super::identity::{CERTIFICATE_CACHE_TTL, CertificateIssuanceError, CertificateIssuer};
use super::provider::{create_crypto_provider, set_tls_versions};
use crate::config::{HostPort, KafkaTls};
use crate::net::Stream;

/// Opens TLS connections to brokers. The proxy has no client certificate of its own.
pub struct BrokerTlsConnector {
    roots: Arc<RootCertStore>,
    anonymous_config: Arc<ClientConfig>,
    issuer: Option<CertificateIssuer>,
    /// One configuration per client certificate. Each has its own session store, so no client can
    /// resume a session that the broker associates with another principal.
    client_configs: moka::sync::Cache<CertificateDer<'static>, Arc<ClientConfig>>,
}

impl BrokerTlsConnector {
    pub fn new(settings: &KafkaTls) -> Result<Self, TlsError> {
        let roots = Arc::new(match &settings.ca {
            Some(ca) => load_root_certificates(ca)?,
            None => load_system_roots()?,
        });
        let issuer = settings.sign_clients.as_ref().map(|pair| {
            CertificateIssuer::new(load_key_pair(&pair.cert, &pair.key)?).map_err(|cause| {
                TlsError::InvalidSigningCa {
                    path: pair.cert.clone(),
                    cause,
                }
            })
        });
        let anonymous_config =
            set_tls_versions(ClientConfig::builder_with_provider(create_crypto_provider()))
                .with_root_certificates(roots.clone());
        Ok(Self {
            roots,
            anonymous_config: Arc::new(anonymous_config.with_no_client_auth()),
            issuer: issuer.transpose()?,
            client_configs: (moka::sync::Cache::builder().max_capacity(10_000))
                .time_to_live(CERTIFICATE_CACHE_TTL)
                .build(),
        })
    }

    pub async fn connect_tls(
        &self,
        socket: TcpStream,
        address: &HostPort,
        peer: &TlsPeerInfo,
    ) -> io::Result<Stream> {
        let config = match (&self.issuer, &peer.certificate) {
            (Some(issuer), Some(client)) => (self.client_configs)
                .try_get_with_by_ref(client, || self.build_client_config(issuer, client))
                .map_err(|error| io::Error::other(format!("sign_clients failed: {error}")))?,
            _ => self.anonymous_config.clone(),
        };
        let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
        let stream = TlsConnector::from(config).connect(name, socket).await;
        let stream = stream.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => io::Error::other(
                "the broker closed during the TLS handshake; \
                 if its listener is plaintext, remove kafka.tls",
            ),
            _ => add_broker_tls_hint(error),
        })?;
        Ok(Stream::Right(Box::new(stream.into())))
    }

    fn build_client_config(
        &self,
        issuer: &CertificateIssuer,
        client: &CertificateDer<'_>,
    ) -> Result<Arc<ClientConfig>, CertificateIssuanceError> {
        let identity = Arc::new(SingleCertAndKey::from(issuer.issue_certificate(client)?));
        let config =
            set_tls_versions(ClientConfig::builder_with_provider(create_crypto_provider()))
                .with_root_certificates(self.roots.clone());
        Ok(Arc::new(config.with_client_cert_resolver(identity)))
    }
}
