//! Loads the certificate revocation lists (CRLs) in `listen.tls.crl`, and reads their fields.

use std::path::Path;

use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use super::certificates::{format_certificate_subject, load_certificates};
use super::error::TlsError;

/// What `listen.tls.crl` has for one CA of `listen.tls.client_ca`.
#[derive(Debug)]
pub struct CrlCoverage {
    pub ca_subject: String,
    /// When the CA's CRL is due to be replaced, in Unix seconds. `None` if it has no CRL.
    pub next_update_seconds: Option<u64>,
}

pub(super) fn load_crls(
    path: &Path,
) -> Result<Vec<CertificateRevocationListDer<'static>>, TlsError> {
    let crls = CertificateRevocationListDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|cause| TlsError::UnreadableCertificates {
            path: path.into(),
            cause,
        })?;
    match crls.is_empty() {
        // An empty list would turn revocation off.
        true => Err(TlsError::NoCrls { path: path.into() }),
        false => Ok(crls),
    }
}

pub fn read_crl_coverage(client_ca: &Path, crl: &Path) -> Result<Vec<CrlCoverage>, TlsError> {
    let crls: Vec<_> = (load_crls(crl)?.iter())
        .filter_map(|der| Some(<CertificateList>::from_der(der).ok()?.tbs_cert_list))
        .collect();
    let find_coverage = |ca_subject: String| CrlCoverage {
        next_update_seconds: (crls.iter())
            .find(|crl| crl.issuer.to_string() == ca_subject)
            .and_then(|crl| Some(crl.next_update?.to_unix_duration().as_secs())),
        ca_subject,
    };
    Ok(load_certificates(client_ca)?
        .iter()
        .filter_map(format_certificate_subject)
        .map(find_coverage)
        .collect())
}
