//! The process-wide Prometheus series: those without a `topic` label.

use prometheus::proto::MetricFamily;
use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, exponential_buckets,
};

use super::metric_registry::MetricRegistry;

pub(crate) struct Metrics {
    pub(super) reloads: IntCounterVec,
    pub(super) config_current: IntGauge,
    pub(crate) certificate_expiry: IntGaugeVec,
    pub(crate) connections: IntCounter,
    pub(crate) connections_open: IntGauge,
    pub(crate) connections_rejected: IntCounter,
    pub(crate) connection_errors: IntCounter,
    pub(crate) request_bytes: IntCounter,
    pub(crate) response_bytes: IntCounter,
    pub(crate) check_seconds: Histogram,
    pub(crate) requests_held: IntGauge,
    pub(crate) hold_timeouts: IntCounter,
    pub(crate) registry_calls: IntCounterVec,
    pub(crate) registry_staleness_seconds: IntGauge,
    pub(crate) schemas_cached: IntGauge,
    pub(super) schemas_uncompilable: IntGauge,
    registry: MetricRegistry,
}

/// Increments a gauge when created, and decrements it when dropped.
#[derive(Debug)]
pub(crate) struct GaugeGuard(IntGauge);

impl Metrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let registry = MetricRegistry::default();
        #[cfg(target_os = "linux")]
        registry.register_process_metrics()?;
        let build_info = registry.register_gauge_vec(
            "build_info",
            "The version of the running proxy.",
            &["version"],
        )?;
        build_info
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let config_current = registry.register_gauge(
            "config_current",
            "0 if the latest reload of the configuration failed.",
        )?;
        config_current.set(1);
        let bytes_total =
            registry.register_counter_vec("bytes_total", "Bytes forwarded.", &["direction"])?;
        Ok(Self {
            reloads: registry.register_counter_vec(
                "reloads_total",
                "Attempts to reload the configuration.",
                &["outcome"],
            )?,
            config_current,
            certificate_expiry: registry.register_gauge_vec(
                "certificate_expiry_timestamp_seconds",
                "When each of the proxy's certificates expires.",
                &["file"],
            )?,
            connections: registry.register_counter("connections_total", "Client connections accepted.")?,
            connections_open: registry.register_gauge("connections_open", "Client connections open now.")?,
            connections_rejected: registry.register_counter(
                "connections_rejected_total",
                "New connections closed because of limits.connections.",
            )?,
            connection_errors: registry.register_counter(
                "connection_errors_total",
                "Connections closed because of an error.",
            )?,
            request_bytes: bytes_total.with_label_values(&["to_broker"]),
            response_bytes: bytes_total.with_label_values(&["to_client"]),
            check_seconds: registry.register_histogram("check_seconds", "Time to validate one batch.", exponential_buckets(4e-6, 4.0, 10)?)?,
            requests_held: registry.register_gauge(
                "requests_held",
                "Requests currently held for a registry lookup.",
            )?,
            hold_timeouts: registry.register_counter(
                "hold_timeouts_total",
                "Connections closed because a registry lookup did not complete within registry.hold.",
            )?,
            registry_calls: registry.register_counter_vec(
                "registry_calls_total",
                "Calls to the registry.",
                &["outcome"],
            )?,
            registry_staleness_seconds: registry.register_gauge(
                "registry_staleness_seconds",
                "Time since the registry last confirmed the oldest cached lookup result.",
            )?,
            schemas_cached: registry.register_gauge(
                "schemas_cached",
                "Schemas and subjects in the registry cache.",
            )?,
            schemas_uncompilable: registry.register_gauge(
                "schemas_uncompilable",
                "Schemas in use that the proxy cannot compile.",
            )?,
            registry,
        })
    }

    pub(super) fn gather_metrics(&self) -> Vec<MetricFamily> {
        self.registry.gather_metrics()
    }
}

impl GaugeGuard {
    pub(crate) fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}
