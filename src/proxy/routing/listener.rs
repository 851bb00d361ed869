//! Listening sockets.

use std::io;
use std::net::SocketAddr;

use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

/// Ten times a broker's default. Left to the kernel, the buffer grows to tens of megabytes, and the
/// requests of a throttled producer wait in it until they time out and are sent again.
const RECEIVE_BUFFER_BYTES: u32 = 1 << 20;

/// A listening socket, and the broker that its connections are routed to.
pub(crate) struct BrokerListener {
    pub(crate) listener: TcpListener,
    pub(crate) node_id: Option<i32>,
    pub(crate) cancellation: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; free it, or change {config_key}")]
pub(crate) struct BindError {
    address: SocketAddr,
    config_key: &'static str,
    cause: io::Error,
}

/// Listens on `address`. `config_key` names the setting to change in the error message.
pub(crate) fn bind_listener(
    config_key: &'static str,
    address: SocketAddr,
) -> Result<TcpListener, BindError> {
    let listen = || -> io::Result<_> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
        socket.bind(address)?;
        // A large backlog: all clients reconnect simultaneously when another proxy instance stops.
        socket.listen(4096)
    };
    listen().map_err(|cause| BindError {
        address,
        config_key,
        cause,
    })
}
