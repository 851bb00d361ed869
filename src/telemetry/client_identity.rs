//! The identity of a client, as it appears in the log, on the status page and in dead letters.

use std::net::SocketAddr;
use std::sync::Arc;

use super::sanitize::MAX_NAME_BYTES;

/// Identifies the client that sent a request.
#[derive(Clone, Debug)]
pub struct ClientIdentity {
    pub(crate) address: SocketAddr,
    pub(crate) client_id: String,
    pub(crate) principal: Option<Arc<str>>,
}

impl ClientIdentity {
    pub(crate) fn new(address: SocketAddr, client_id: &[u8], principal: Option<Arc<str>>) -> Self {
        let client_id = String::from_utf8_lossy(&client_id[..client_id.len().min(MAX_NAME_BYTES)]);
        Self {
            address,
            client_id: client_id.into_owned(),
            principal,
        }
    }
}
