//! Creates and registers Prometheus series in the `schemagate` namespace.

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    Result,
};

#[derive(Default)]
pub(super) struct MetricRegistry(Registry);

impl MetricRegistry {
    pub(super) fn register_counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.register_metric(IntCounter::with_opts(build_metric_options(name, help))?)
    }

    pub(super) fn register_gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.register_metric(IntGauge::with_opts(build_metric_options(name, help))?)
    }

    pub(super) fn register_counter_vec(
        &self,
        name: &str,
        help: &str,
        label_names: &[&str],
    ) -> Result<IntCounterVec> {
        self.register_metric(IntCounterVec::new(
            build_metric_options(name, help),
            label_names,
        )?)
    }

    pub(super) fn register_gauge_vec(
        &self,
        name: &str,
        help: &str,
        label_names: &[&str],
    ) -> Result<IntGaugeVec> {
        self.register_metric(IntGaugeVec::new(
            build_metric_options(name, help),
            label_names,
        )?)
    }

    pub(super) fn register_histogram(
        &self,
        name: &str,
        help: &str,
        buckets: Vec<f64>,
    ) -> Result<Histogram> {
        let opts = HistogramOpts::from(build_metric_options(name, help)).buckets(buckets);
        self.register_metric(Histogram::with_opts(opts)?)
    }

    /// Registers the standard `process_*` series.
    #[cfg(target_os = "linux")]
    pub(super) fn register_process_metrics(&self) -> Result<()> {
        let collector = prometheus::process_collector::ProcessCollector::for_self();
        self.0.register(Box::new(collector))
    }

    pub(super) fn gather_metrics(&self) -> Vec<MetricFamily> {
        self.0.gather()
    }

    fn register_metric<T: Collector + Clone + 'static>(&self, metric: T) -> Result<T> {
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }
}

fn build_metric_options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("schemagate")
}
