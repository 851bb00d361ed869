//! Checks that certificates and revocation lists can be loaded and have not expired, and that the
//! certificates cover the advertised host names.

use std::path::Path;

use jiff::Timestamp;
use rustls::pki_types::ServerName;
use rustls::server::ParsedCertificate;

use super::diagnostics::{DiagnosticCheck, DiagnosticStatus, Diagnostics};
use crate::config::{Config, ListenTls};
use crate::net::tls::{self, ClientTlsAcceptor, CrlCoverage};

const EXPIRY_WARNING_SECONDS: i64 = 30 * 24 * 3600;

pub(super) fn check_certificate_files(config: &Config, diagnostics: &mut Diagnostics) {
    if let Some(Err(error)) = config.listen.tls.as_ref().map(ClientTlsAcceptor::new) {
        diagnostics.add_failure(DiagnosticCheck::Certificate, format!("listen.tls: {error}"));
    }
    if let Some(ListenTls {
        client_ca: Some(client_ca),
        crl: Some(crl),
        ..
    }) = &config.listen.tls
    {
        // The acceptor has reported a file that cannot be read.
        for coverage in tls::read_crl_coverage(client_ca, crl).unwrap_or_default() {
            check_crl_coverage(&coverage, diagnostics);
        }
    }
    for path in config.iter_certificate_paths() {
        if let Some(expiry_seconds) = tls::read_earliest_expiry(path) {
            check_expiry(&path.display().to_string(), expiry_seconds, diagnostics);
        }
    }
}

fn check_crl_coverage(coverage: &CrlCoverage, diagnostics: &mut Diagnostics) {
    let ca_subject = &coverage.ca_subject;
    let (status, message) = match coverage.next_update_seconds.map(convert_to_timestamp) {
        None => (
            DiagnosticStatus::Failed,
            format!("has no list from {ca_subject}, so all its clients are rejected; add one"),
        ),
        Some(next_update) if next_update < Timestamp::now() => (
            DiagnosticStatus::Warning,
            format!(
                "has a list from {ca_subject} that is outdated since {next_update}; replace it"
            ),
        ),
        Some(next_update) => (
            DiagnosticStatus::Ok,
            format!("has a list from {ca_subject} that is current until {next_update}"),
        ),
    };
    diagnostics.push(
        DiagnosticCheck::Certificate,
        status,
        format!("listen.tls.crl {message}"),
    );
}

fn convert_to_timestamp(unix_seconds: u64) -> Timestamp {
    (i64::try_from(unix_seconds).ok())
        .and_then(|seconds| Timestamp::from_second(seconds).ok())
        .unwrap_or(Timestamp::MAX)
}

pub(super) fn check_expiry(description: &str, expiry_seconds: u64, diagnostics: &mut Diagnostics) {
    let expires_at = convert_to_timestamp(expiry_seconds);
    let (status, message) = match expires_at.as_second() - Timestamp::now().as_second() {
        ..0 => (
            DiagnosticStatus::Failed,
            format!("expired at {expires_at}; renew it"),
        ),
        0..EXPIRY_WARNING_SECONDS => (
            DiagnosticStatus::Warning,
            format!("expires at {expires_at}; renew it"),
        ),
        _ => (DiagnosticStatus::Ok, format!("is valid until {expires_at}")),
    };
    diagnostics.push(
        DiagnosticCheck::Certificate,
        status,
        format!("{description} {message}"),
    );
}

/// Returns whether the certificate at `path` is valid for `host`, or `None` if the file cannot be
/// read, which is reported elsewhere.
pub(super) fn is_certificate_valid_for_host(path: &Path, host: &str) -> Option<bool> {
    let chain = tls::load_certificates(path).ok()?;
    let certificate = ParsedCertificate::try_from(chain.first()?).ok()?;
    let name = ServerName::try_from(host).ok()?;
    Some(rustls::client::verify_server_name(&certificate, &name).is_ok())
}
