//! `[admin]`: the address of the HTTP endpoints, and who may read the status page.

use std::net::{Ipv4Addr, SocketAddr};

use serde::Deserialize;

use super::values::deserialize_bind_address;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct AdminConfig {
    #[serde(deserialize_with = "deserialize_bind_address")]
    pub bind: SocketAddr,
    pub status: StatusAccess,
}

/// Who may see the status page, which names clients and principals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StatusAccess {
    Local,
    Public,
}

impl Default for AdminConfig {
    fn default() -> Self {
        Self {
            bind: (Ipv4Addr::LOCALHOST, 9464).into(),
            status: StatusAccess::Local,
        }
    }
}
