//! `[listen]`: the address that clients connect to, and the address advertised for each broker.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values::{HostPort, deserialize_bind_address};
use crate::protocol::address::{HostPortError, split_host_port};

const NODE_ID_PLACEHOLDER: &str = "{id}";

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ListenTable")]
pub struct ListenConfig {
    pub bind: SocketAddr,
    pub routing: BrokerRouting,
    pub tls: Option<ListenTls>,
    /// Whether every connection must start with a PROXY protocol header.
    pub proxy_protocol: bool,
    /// Whether the configuration has an explicit `tls = false`.
    pub(super) is_explicit_plaintext: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BrokerRouting {
    /// A port for each broker.
    Port {
        advertise: AdvertisedAddress,
        ports: BTreeMap<i32, u16>,
    },
    /// One port, and a TLS server name for each broker.
    Sni { advertise: AdvertisedAddress },
    /// One broker, which itself advertises the proxy's address.
    Sidecar,
}

/// The bootstrap address that clients connect to. The host may contain `{id}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdvertisedAddress(HostPort);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "{ cert, key } or false")]
pub struct ListenTls {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// If set, every client must present a certificate that this CA signed.
    pub client_ca: Option<PathBuf>,
    /// The certificate revocation lists for the certificates of clients.
    pub crl: Option<PathBuf>,
}

/// The configuration assigns no usable port to a broker.
#[derive(Debug, thiserror::Error)]
pub enum BrokerPortError {
    #[error(
        "the default, bootstrap port + 1 + node id, is not a free port; \
         choose one with listen.ports = {{ {node_id} = PORT }}"
    )]
    NoDefaultPort { node_id: i32 },
    #[error("its advertised port would be {port}; choose another port in listen.ports")]
    AdvertisedPortOutOfRange { port: i32 },
}

/// A mistake in `[listen]`.
#[derive(Debug, thiserror::Error)]
pub enum ListenConfigError {
    #[error("ports applies to routing = \"port\" only; remove it")]
    PortsWithoutPortRouting,
    #[error("ports: {port} is not free for node {node_id}; choose another")]
    PortInUse { node_id: i32, port: u16 },
    #[error("ports: \"{key}\" is not a node id; write {{ 50001 = 19100 }}")]
    InvalidNodeId { key: String },
    #[error("sni routing reads the TLS server name; set listen.tls")]
    SniWithoutTls,
    #[error("tls.crl revokes client certificates, but none is requested; set tls.client_ca")]
    CrlWithoutClientCa,
    #[error(
        "sni routing needs a host name for each broker; put {{id}} once in advertise, \
         as in \"b{{id}}.kafka.example.com\""
    )]
    SniWithoutNodeId,
    #[error(
        "in sidecar routing the broker advertises the proxy's address; \
         remove advertise and set the broker's advertised.listeners"
    )]
    AdvertiseInSidecar,
    #[error("advertise: {0}")]
    InvalidAdvertise(#[from] HostPortError),
    #[error("clients cannot connect to {host}; set advertise to the proxy's host name")]
    WildcardAdvertise { host: String },
    #[error("the advertised host is \"{host}\", but the only placeholder in advertise is {{id}}")]
    UnknownPlaceholder { host: String },
}

impl ListenConfig {
    /// The port that the proxy binds for `node_id`, or `None` unless each broker has its own port.
    /// It depends only on the configuration, so a port maps to the same broker on every instance.
    pub fn get_bind_port(&self, node_id: i32) -> Result<Option<u16>, BrokerPortError> {
        let BrokerRouting::Port { ports, .. } = &self.routing else {
            return Ok(None);
        };
        let compute_default_port = || {
            let port = u16::try_from(i64::from(self.bind.port()) + 1 + i64::from(node_id)).ok()?;
            (node_id >= 0 && !ports.values().any(|&assigned_port| assigned_port == port))
                .then_some(port)
        };
        match ports.get(&node_id).copied().or_else(compute_default_port) {
            Some(port) => Ok(Some(port)),
            None => Err(BrokerPortError::NoDefaultPort { node_id }),
        }
    }

    /// The address advertised to clients for `node_id`, or `None` if the broker's address is not
    /// rewritten.
    pub fn get_advertised_address(
        &self,
        node_id: i32,
    ) -> Result<Option<HostPort>, BrokerPortError> {
        let (BrokerRouting::Port { advertise, .. } | BrokerRouting::Sni { advertise }) =
            &self.routing
        else {
            return Ok(None);
        };
        let AdvertisedAddress(HostPort { host, port }) = advertise;
        let bind_port = self.get_bind_port(node_id)?.unwrap_or(self.bind.port());
        let port = i32::from(*port) + i32::from(bind_port) - i32::from(self.bind.port());
        let Ok(port @ 1..) = u16::try_from(port) else {
            return Err(BrokerPortError::AdvertisedPortOutOfRange { port });
        };
        let host = host.replace(NODE_ID_PLACEHOLDER, &node_id.to_string());
        Ok(Some(HostPort { host, port }))
    }

    pub(super) fn iter_paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        (self.tls.iter_mut()).flat_map(|tls| {
            [&mut tls.cert, &mut tls.key]
                .into_iter()
                .chain(&mut tls.client_ca)
                .chain(&mut tls.crl)
        })
    }
}

impl AdvertisedAddress {
    /// Extracts the broker's node id from a TLS server name.
    pub fn parse_node_id(&self, server_name: &str) -> Option<i32> {
        let pattern = self.0.host.to_ascii_lowercase();
        let (prefix, suffix) = pattern.split_once(NODE_ID_PLACEHOLDER)?;
        let name = server_name.trim_end_matches('.').to_ascii_lowercase();
        let id_text = name
            .strip_prefix(prefix)?
            .strip_suffix(suffix.trim_end_matches('.'))?;
        id_text
            .parse()
            .ok()
            .filter(|node_id: &i32| *node_id >= 0 && node_id.to_string() == id_text)
    }
}

impl Default for ListenConfig {
    fn default() -> Self {
        Self::try_from(ListenTable::default()).expect("the defaults are consistent")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ListenTable {
    #[serde(deserialize_with = "deserialize_bind_address")]
    bind: SocketAddr,
    advertise: Option<String>,
    routing: RoutingSetting,
    ports: BTreeMap<String, u16>,
    proxy_protocol: bool,
    /// The inner `None` is `false`.
    #[serde(deserialize_with = "deserialize_tls_or_false")]
    tls: Option<Option<ListenTls>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RoutingSetting {
    Port,
    Sni,
    Sidecar,
}

impl Default for ListenTable {
    fn default() -> Self {
        Self {
            bind: (Ipv4Addr::LOCALHOST, 19092).into(),
            advertise: None,
            routing: RoutingSetting::Port,
            ports: BTreeMap::new(),
            proxy_protocol: false,
            tls: None,
        }
    }
}

impl TryFrom<ListenTable> for ListenConfig {
    type Error = ListenConfigError;

    fn try_from(table: ListenTable) -> Result<Self, ListenConfigError> {
        if table.routing != RoutingSetting::Port && !table.ports.is_empty() {
            return Err(ListenConfigError::PortsWithoutPortRouting);
        }
        if let Some(Some(ListenTls {
            crl: Some(_),
            client_ca: None,
            ..
        })) = table.tls
        {
            return Err(ListenConfigError::CrlWithoutClientCa);
        }
        let routing = match table.routing {
            RoutingSetting::Port => BrokerRouting::Port {
                advertise: table.parse_advertised_address()?,
                ports: table.parse_broker_ports()?,
            },
            RoutingSetting::Sni if !matches!(table.tls, Some(Some(_))) => {
                return Err(ListenConfigError::SniWithoutTls);
            }
            RoutingSetting::Sni => match table.parse_advertised_address()? {
                advertise if advertise.0.host.matches(NODE_ID_PLACEHOLDER).count() == 1 => {
                    BrokerRouting::Sni { advertise }
                }
                _ => return Err(ListenConfigError::SniWithoutNodeId),
            },
            RoutingSetting::Sidecar if table.advertise.is_some() => {
                return Err(ListenConfigError::AdvertiseInSidecar);
            }
            RoutingSetting::Sidecar => BrokerRouting::Sidecar,
        };
        Ok(Self {
            bind: table.bind,
            routing,
            proxy_protocol: table.proxy_protocol,
            is_explicit_plaintext: matches!(table.tls, Some(None)),
            tls: table.tls.flatten(),
        })
    }
}

impl ListenTable {
    fn parse_advertised_address(&self) -> Result<AdvertisedAddress, ListenConfigError> {
        let (host, port) = match &self.advertise {
            Some(text) => split_host_port(text)?,
            None => (self.bind.ip().to_string(), None),
        };
        if host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified()) {
            return Err(ListenConfigError::WildcardAdvertise { host });
        }
        if host.replace(NODE_ID_PLACEHOLDER, "").contains(['{', '}']) {
            return Err(ListenConfigError::UnknownPlaceholder { host });
        }
        let port = port.unwrap_or(self.bind.port());
        Ok(AdvertisedAddress(HostPort { host, port }))
    }

    fn parse_broker_ports(&self) -> Result<BTreeMap<i32, u16>, ListenConfigError> {
        let mut used_ports = BTreeSet::from([0, self.bind.port()]);
        let parse_entry = |(key, &port): (&String, &u16)| match key.parse() {
            Ok(node_id) if *key != i32::to_string(&node_id) => {
                Err(ListenConfigError::InvalidNodeId { key: key.clone() })
            }
            Ok(node_id @ 0..) if used_ports.insert(port) => Ok((node_id, port)),
            Ok(node_id @ 0..) => Err(ListenConfigError::PortInUse { node_id, port }),
            _ => Err(ListenConfigError::InvalidNodeId { key: key.clone() }),
        };
        self.ports.iter().map(parse_entry).collect()
    }
}

fn deserialize_tls_or_false<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Option<ListenTls>>, D::Error> {
    let tls = match toml::Value::deserialize(deserializer)? {
        toml::Value::Boolean(false) => None,
        table => {
            Some(ListenTls::deserialize(table).map_err(|error| D::Error::custom(error.message()))?)
        }
    };
    Ok(Some(tls))
}
