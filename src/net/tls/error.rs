//! Errors in the certificates and keys that the configuration names.

use std::path::PathBuf;

use rustls::pki_types::pem;
use rustls::server::VerifierBuilderError;

use super::identity::CertificateIssuanceError;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{}: {cause}", path.display())]
    UnreadableCertificates { path: PathBuf, cause: pem::Error },
    #[error("{}: the file contains no PEM certificate", path.display())]
    NoCertificates { path: PathBuf },
    #[error("{}: the file contains no PEM revocation list; convert a DER one with `openssl crl -inform DER`", path.display())]
    NoCrls { path: PathBuf },
    #[error("{}: {cause}; give version 2 revocation lists that have a next update time", path.display())]
    InvalidCrl {
        path: PathBuf,
        cause: VerifierBuilderError,
    },
    #[error("{}: {cause}; give an unencrypted PEM private key", path.display())]
    UnreadableKey { path: PathBuf, cause: pem::Error },
    #[error(
        "{}: {cause}; give the key of the first certificate in {}",
        key.display(),
        cert.display()
    )]
    InvalidKeyPair {
        cert: PathBuf,
        key: PathBuf,
        cause: rustls::Error,
    },
    #[error("{}: {cause}", path.display())]
    InvalidRoot { path: PathBuf, cause: rustls::Error },
    #[error("{}: {cause}", path.display())]
    InvalidClientCa {
        path: PathBuf,
        cause: VerifierBuilderError,
    },
    #[error("{}: {cause}", path.display())]
    InvalidSigningCa {
        path: PathBuf,
        cause: CertificateIssuanceError,
    },
    #[error("this system has no root certificates; set kafka.tls.ca")]
    NoSystemRoots,
}
