//! The part of the configuration that can be reloaded while the proxy runs.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::error::ServerError;
use crate::config::policy_set::PolicySet;
use crate::config::{Config, LimitsConfig};
use crate::net::tls::ClientTlsAcceptor;
use crate::registry::SchemaRegistry;
use crate::telemetry::Telemetry;

/// A snapshot of the configuration. A request uses one snapshot throughout, unless it waits for the
/// registry.
pub(crate) struct ProxySettings {
    pub(crate) policies: PolicySet,
    pub(crate) registry: SchemaRegistry,
    /// The hash of the configuration files.
    pub(crate) hash: String,
    /// Incremented on each reload, so that a connection knows when to clear its topic cache.
    pub(super) generation: u64,
    pub(super) limits: LimitsConfig,
    pub(super) tls: Option<ClientTlsAcceptor>,
    pub(super) proxy_protocol: bool,
    pub(super) superseded: CancellationToken,
}

impl ProxySettings {
    pub(super) fn new(
        config: &Config,
        telemetry: &Arc<Telemetry>,
        previous: Option<&Self>,
    ) -> Result<Self, ServerError> {
        Ok(Self {
            policies: PolicySet::new(config)?,
            tls: config
                .listen
                .tls
                .as_ref()
                .map(ClientTlsAcceptor::new)
                .transpose()?,
            registry: SchemaRegistry::new(
                config,
                telemetry,
                previous.map(|settings| &settings.registry),
            )?,
            hash: config.hash.clone(),
            generation: previous.map_or(1, |settings| settings.generation + 1),
            limits: config.limits,
            proxy_protocol: config.listen.proxy_protocol,
            superseded: CancellationToken::new(),
        })
    }
}
