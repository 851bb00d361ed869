//! Loads certificates and keys from PEM files, and reads the fields of a certificate.

use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::error::TlsError;
use super::provider::create_crypto_provider;
use crate::net::Stream;

/// Loads every certificate in a PEM file.
pub fn load_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => {
            Err(TlsError::NoCertificates { path: path.into() })
        }
        Ok(certificates) => Ok(certificates),
        Err(cause) => Err(TlsError::UnreadableCertificates {
            path: path.into(),
            cause,
        }),
    }
}

/// Returns the earliest expiry of the certificates in the file at `path`, in Unix seconds.
pub fn read_earliest_expiry(path: &Path) -> Option<u64> {
    load_certificates(path)
        .ok()?
        .iter()
        .filter_map(get_certificate_expiry)
        .min()
}

/// Returns the earliest expiry of the certificates that the peer of `stream` presented, in Unix
/// seconds.
pub fn get_peer_certificate_expiry(stream: &Stream) -> Option<u64> {
    let Stream::Right(stream) = stream else {
        return None;
    };
    let chain = stream.get_ref().1.peer_certificates()?;
    chain.iter().filter_map(get_certificate_expiry).min()
}

pub fn load_key_pair(cert: &Path, key: &Path) -> Result<CertifiedKey, TlsError> {
    let chain = load_certificates(cert)?;
    let private_key =
        PrivateKeyDer::from_pem_file(key).map_err(|cause| TlsError::UnreadableKey {
            path: key.into(),
            cause,
        })?;
    CertifiedKey::from_der(chain, private_key, &create_crypto_provider()).map_err(|cause| {
        TlsError::InvalidKeyPair {
            cert: cert.into(),
            key: key.into(),
            cause,
        }
    })
}

pub(super) fn load_root_certificates(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in load_certificates(path)? {
        roots
            .add(certificate)
            .map_err(|cause| TlsError::InvalidRoot {
                path: path.into(),
                cause,
            })?;
    }
    Ok(roots)
}

pub(super) fn load_system_roots() -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs) {
        (0, _) => Err(TlsError::NoSystemRoots),
        _ => Ok(roots),
    }
}

/// Returns the subject in RFC 4514 format.
pub(super) fn format_certificate_subject(certificate: &CertificateDer<'_>) -> Option<String> {
    Some(
        Certificate::from_der(certificate)
            .ok()?
            .tbs_certificate()
            .subject()
            .to_string(),
    )
}

/// Returns the expiry time in Unix seconds.
fn get_certificate_expiry(certificate: &CertificateDer<'_>) -> Option<u64> {
    let certificate = Certificate::from_der(certificate).ok()?;
    Some(
        certificate
            .tbs_certificate()
            .validity()
            .not_after
            .to_unix_duration()
            .as_secs(),
    )
}
