//! Adds the likely cause and its fix to the error of a failed TLS handshake.

use std::io;

use rustls::{AlertDescription, CertificateError};

#[derive(Debug, thiserror::Error)]
#[error("TLS handshake failed: {cause}; {hint}")]
struct HandshakeError {
    cause: rustls::Error,
    hint: &'static str,
}

pub(super) fn add_client_tls_hint(error: io::Error) -> io::Error {
    add_tls_hint(error, |cause| match cause {
        rustls::Error::NoCertificatesPresented => {
            "the client needs a certificate signed by listen.tls.client_ca"
        }
        rustls::Error::InvalidCertificate(CertificateError::Revoked) => {
            "listen.tls.crl revokes the client's certificate or its CA's; issue a new one"
        }
        rustls::Error::InvalidCertificate(CertificateError::UnknownRevocationStatus) => {
            "listen.tls.crl must have a revocation list from each CA in the client's chain"
        }
        rustls::Error::InvalidCertRevocationList(_) => {
            "each list in listen.tls.crl must be signed by the CA that it names"
        }
        rustls::Error::InvalidCertificate(_) => {
            "the client's certificate must be unexpired, X.509 v3 and signed by listen.tls.client_ca"
        }
        rustls::Error::AlertReceived(_) => {
            "the client must trust the CA of listen.tls.cert, \
             and that certificate must cover every advertised name"
        }
        _ => "the client must support TLS 1.2 or 1.3 and trust the CA of listen.tls.cert",
    })
}

/// Adds a hint to a TLS error from a broker. Under TLS 1.3 a broker rejects a client certificate
/// only after the handshake, so apply this to read errors too.
pub fn add_broker_tls_hint(error: io::Error) -> io::Error {
    use AlertDescription::ProtocolVersion;
    use CertificateError::{NotValidForName, NotValidForNameContext};
    add_tls_hint(error, |cause| match cause {
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "connect to the broker by a name that its certificate covers"
        }
        rustls::Error::InvalidCertificate(_) => {
            "set kafka.tls.ca to the CA that signed the brokers' certificates"
        }
        rustls::Error::AlertReceived(alert) if *alert != ProtocolVersion => {
            "if the broker requires client certificates, \
             set kafka.tls.sign_clients to a CA that it trusts"
        }
        _ => {
            "the broker must support TLS 1.2 or 1.3; if its listener is plaintext, remove kafka.tls"
        }
    })
}

/// Whether the broker rejected the connection because of an invalid or missing client certificate.
/// `error` may wrap the result of [`add_broker_tls_hint`] as its source.
pub fn is_client_certificate_error(error: &io::Error) -> bool {
    error
        .get_ref()
        .is_some_and(|inner| match inner.downcast_ref() {
            Some(HandshakeError { cause, .. }) => matches!(cause, rustls::Error::AlertReceived(_)),
            None => (inner.source().and_then(|source| source.downcast_ref()))
                .is_some_and(is_client_certificate_error),
        })
}

fn add_tls_hint(error: io::Error, get_hint: impl Fn(&rustls::Error) -> &'static str) -> io::Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(cause) => io::Error::other(HandshakeError {
            hint: get_hint(cause),
            cause: cause.clone(),
        }),
        None => error,
    }
}
