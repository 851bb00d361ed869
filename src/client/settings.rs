//! Translates `[kafka]` into librdkafka's settings.

use rdkafka::ClientConfig;

use super::error::KafkaClientError;
use crate::config::KafkaConfig;
use crate::protocol::address::HostPort;

/// Builds the librdkafka configuration: `kafka.client` overrides `defaults`, which override the
/// settings derived from the rest of `[kafka]`.
pub(super) fn build_client_config(
    kafka: &KafkaConfig,
    defaults: &[(&str, &str)],
) -> Result<ClientConfig, KafkaClientError> {
    let mut config = ClientConfig::new();
    let bootstrap: Vec<_> = kafka.bootstrap.iter().map(HostPort::to_string).collect();
    let uses_sasl = kafka.client.keys().any(|name| name.starts_with("sasl."));
    let protocol = match (uses_sasl, &kafka.tls) {
        (false, None) => "plaintext",
        (false, Some(_)) => "ssl",
        (true, None) => "sasl_plaintext",
        (true, Some(_)) => "sasl_ssl",
    };
    config.set("bootstrap.servers", bootstrap.join(","));
    config.set("security.protocol", protocol);
    config.set("client.id", "schemagate");
    // Topic names come from clients and command lines, so a wrong name must not create a topic.
    config.set("allow.auto.create.topics", "false");
    if let Some(ca) = kafka.tls.as_ref().and_then(|tls| tls.ca.as_ref()) {
        config.set("ssl.ca.location", ca.to_string_lossy());
    }
    for &(name, value) in defaults {
        config.set(name, value);
    }
    for (name, value) in &kafka.client {
        config.set(name, value.read_value()?);
    }
    config
        .create_native_config()
        .map_err(KafkaClientError::from_creation_error)?;
    Ok(config)
}
