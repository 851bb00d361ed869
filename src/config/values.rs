//! Value types and deserializers that several configuration tables share.

use std::net::SocketAddr;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

pub use crate::protocol::address::HostPort;

pub(super) fn deserialize_bind_address<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<SocketAddr, D::Error> {
    let HostPort { host, port } = HostPort::deserialize(deserializer)?;
    let ip = if host == "localhost" {
        "127.0.0.1"
    } else {
        &host
    };
    let ip = ip.parse().map_err(|_| {
        D::Error::custom(format!("bind to an IP address, such as \"0.0.0.0:{port}\""))
    })?;
    Ok(SocketAddr::new(ip, port))
}

/// Deserializes a single value, or a non-empty list.
pub(super) fn deserialize_one_or_more<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let items = match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(items) if items.is_empty() => {
            return Err(D::Error::custom("give at least one"));
        }
        toml::Value::Array(items) => items,
        single_item => vec![single_item],
    };
    let parsed: Result<_, _> = items.into_iter().map(T::deserialize).collect();
    parsed.map_err(|error| D::Error::custom(error.message()))
}

pub(super) fn deserialize_in_range<
    'de,
    const MIN: u32,
    const MAX: u32,
    T: TryFrom<i64>,
    D: Deserializer<'de>,
>(
    deserializer: D,
) -> Result<T, D::Error> {
    let number = Some(i64::deserialize(deserializer)?)
        .filter(|value| (MIN.into()..=MAX.into()).contains(value));
    (number.and_then(|number| number.try_into().ok()))
        .ok_or_else(|| D::Error::custom(format!("give a number from {MIN} to {MAX}")))
}
