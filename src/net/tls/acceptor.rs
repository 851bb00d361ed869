//! The server side of TLS: accepts connections from clients.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::certificates::{format_certificate_subject, load_key_pair, load_root_certificates};
use super::error::TlsError;
use super::hints::add_client_tls_hint;
use super::provider::{create_crypto_provider, set_tls_versions};
use super::revocation::load_crls;
use crate::config::ListenTls;
use crate::net::{HTTP_ON_KAFKA_PORT_MESSAGE, Stream};
use crate::protocol::wire::frame::NonKafkaProtocol;

/// The first byte of a TLS ClientHello.
const HANDSHAKE_RECORD_TYPE: u8 = 0x16;

/// Accepts TLS connections from clients. A resumed session is not verified again, so each acceptor
/// has its own session store, and a reload ends the sessions of certificates that it revokes.
#[derive(Clone)]
pub struct ClientTlsAcceptor {
    acceptor: TlsAcceptor,
    verifier: Arc<dyn ClientCertVerifier>,
    /// `None` without `listen.tls.crl`.
    crl_digest: Option<CrlDigest>,
}

type CrlDigest = [u8; 32];

/// What a client's handshake established.
#[derive(Debug, Default)]
pub struct TlsPeerInfo {
    pub server_name: Option<String>,
    /// Present only if `client_ca` verified it.
    pub certificate: Option<CertificateDer<'static>>,
    pub intermediates: Vec<CertificateDer<'static>>,
    /// Identifies the revocation lists that `certificate` was last verified against.
    pub crl_digest: Option<CrlDigest>,
}

impl ClientTlsAcceptor {
    pub fn new(settings: &ListenTls) -> Result<Self, TlsError> {
        let crls = settings.crl.as_deref().map(load_crls).transpose()?;
        let crl_digest = crls.as_ref().map(|crls| {
            let hasher = crls
                .iter()
                .fold(Sha256::new(), |hasher, crl| hasher.chain_update(crl));
            hasher.finalize().into()
        });
        let verifier = match &settings.client_ca {
            Some(ca) => WebPkiClientVerifier::builder_with_provider(
                load_root_certificates(ca)?.into(),
                create_crypto_provider(),
            )
            .with_crls(crls.unwrap_or_default())
            .build()
            .map_err(|cause| match (&cause, &settings.crl) {
                (VerifierBuilderError::InvalidCrl(_), Some(path)) => TlsError::InvalidCrl {
                    path: path.clone(),
                    cause,
                },
                _ => TlsError::InvalidClientCa {
                    path: ca.clone(),
                    cause,
                },
            })?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let identity = SingleCertAndKey::from(load_key_pair(&settings.cert, &settings.key)?);
        let config =
            set_tls_versions(ServerConfig::builder_with_provider(create_crypto_provider()))
                .with_client_cert_verifier(verifier.clone())
                .with_cert_resolver(Arc::new(identity));
        Ok(Self {
            acceptor: Arc::new(config).into(),
            verifier,
            crl_digest,
        })
    }

    /// Verifies the certificate of an open connection again, if this acceptor has revocation lists
    /// that it was not verified against.
    pub fn reverify_peer(&self, peer: &mut TlsPeerInfo) -> io::Result<()> {
        if let (Some(certificate), Some(_)) = (&peer.certificate, self.crl_digest)
            && peer.crl_digest != self.crl_digest
        {
            (self
                .verifier
                .verify_client_cert(certificate, &peer.intermediates, UnixTime::now()))
            .map_err(|cause| add_client_tls_hint(io::Error::other(cause)))?;
            peer.crl_digest = self.crl_digest;
        }
        Ok(())
    }

    pub async fn accept_tls(&self, socket: TcpStream) -> io::Result<(Stream, TlsPeerInfo)> {
        let mut first_bytes = [0; 4];
        let len = socket.peek(&mut first_bytes).await?;
        match (
            &first_bytes[..len],
            NonKafkaProtocol::from_first_bytes(&first_bytes[..len]),
        ) {
            ([HANDSHAKE_RECORD_TYPE, ..], _) => {}
            (_, Some(NonKafkaProtocol::Http)) => {
                return Err(io::Error::other(HTTP_ON_KAFKA_PORT_MESSAGE));
            }
            _ => {
                return Err(io::Error::other(
                    "the client sent plaintext to a TLS port; \
                     set its security.protocol to SSL or SASL_SSL",
                ));
            }
        }
        let stream = self
            .acceptor
            .accept(socket)
            .await
            .map_err(add_client_tls_hint)?;
        let session = stream.get_ref().1;
        let mut chain = session.peer_certificates().into_iter().flatten().cloned();
        let peer = TlsPeerInfo {
            server_name: session.server_name().map(str::to_owned),
            certificate: chain.next(),
            intermediates: chain.collect(),
            crl_digest: self.crl_digest,
        };
        Ok((Stream::Right(Box::new(stream.into())), peer))
    }
}

impl TlsPeerInfo {
    /// Returns the principal that a broker derives from this certificate by default.
    pub fn format_principal(&self) -> Option<Arc<str>> {
        Some(
            format!(
                "User:{}",
                format_certificate_subject(self.certificate.as_ref()?)?
            )
            .into(),
        )
    }
}
