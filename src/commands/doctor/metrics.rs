//! Checks the failure counters in the metrics of the running proxy.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use super::diagnostics::{DiagnosticCheck, Diagnostics, format_name_list};
use crate::config::Config;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// For each counter: the metric name, a required label, a description and the suggested fix.
const FAILURE_COUNTERS: [(&str, &str, &str, &str); 5] = [
    (
        "dead_letters_total",
        "outcome=\"failed\"",
        "dead letters that could not be written",
        "create the dead-letter topic, and give kafka.client Write on it",
    ),
    (
        "dead_letters_total",
        "outcome=\"dropped\"",
        "dead letters dropped because their queue was full",
        "fix the producer, or raise limits.memory",
    ),
    (
        "batches_unchecked_total",
        "cause=\"registry_down\"",
        "batches forwarded unchecked while the registry was down",
        "scan those topics",
    ),
    (
        "batches_unchecked_total",
        "cause=\"overflow\"",
        "batches that audit mode could not reserve memory to validate",
        "raise limits.memory",
    ),
    (
        "hold_timeouts_total",
        "",
        "connections closed while waiting for the registry",
        "see the proxy's log for why the registry failed",
    ),
];

/// Reports the non-zero failure counters. Returns whether a proxy responds at `admin.bind`.
pub(super) async fn check_failure_counters(config: &Config, diagnostics: &mut Diagnostics) -> bool {
    let mut admin_address = config.admin.bind;
    if admin_address.ip().is_unspecified() {
        admin_address.set_ip(match admin_address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    let metrics = fetch_metrics(admin_address).await.unwrap_or_default();
    if parse_metric_series(&metrics, "build_info").next().is_none() {
        let message = format!(
            "no proxy responds at {admin_address}; to check a proxy's metrics, run doctor on its host or in its container"
        );
        diagnostics.add_warning(DiagnosticCheck::Proxy, message);
        return false;
    }
    diagnostics.add_success(
        DiagnosticCheck::Proxy,
        format!("a proxy responds at {admin_address}"),
    );
    if parse_metric_series(&metrics, "config_current").any(|(_, value)| value == 0.0) {
        let message = "the proxy could not reload its configuration; see its log for the error";
        diagnostics.add_failure(DiagnosticCheck::Proxy, message);
    }
    for (name, label, description, fix) in FAILURE_COUNTERS {
        let samples: Vec<_> = parse_metric_series(&metrics, name)
            .filter(|(labels, value)| labels.contains(label) && *value > 0.0)
            .collect();
        let count: f64 = samples.iter().map(|(_, value)| value).sum();
        let topics: Vec<_> = (samples.iter())
            .filter_map(|(labels, _)| labels.split_once("topic=\"")?.1.split('"').next())
            .collect();
        let topics = match topics.is_empty() {
            true => String::new(),
            false => format!(" ({})", format_name_list(&topics)),
        };
        if count > 0.0 {
            diagnostics.add_failure(
                DiagnosticCheck::Proxy,
                format!("{description} since the proxy started: {count}{topics}; {fix}"),
            );
        }
    }
    true
}

async fn fetch_metrics(admin_address: SocketAddr) -> reqwest::Result<String> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .timeout(REQUEST_TIMEOUT);
    let response = client
        .build()?
        .get(format!("http://{admin_address}/metrics"))
        .send();
    response.await?.text().await
}

/// Returns the labels and value of each series called `name` in `metrics`.
fn parse_metric_series<'a>(
    metrics: &'a str,
    name: &'a str,
) -> impl Iterator<Item = (&'a str, f64)> {
    metrics.lines().filter_map(move |line| {
        let (labels, value) = line
            .strip_prefix("schemagate_")?
            .strip_prefix(name)?
            .rsplit_once(' ')?;
        Some((labels, value.parse().ok()?))
    })
}
