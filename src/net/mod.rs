//! Plaintext and TLS streams, and the memory budget for their buffers.

pub(crate) mod connection_limiter;
pub mod memory;
pub(crate) mod proxy_protocol;
pub mod reader;
#[cfg(target_os = "linux")]
mod splice;
pub(crate) mod stall;
pub mod tls;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpStream, lookup_host};
use tokio_util::either::Either;

use crate::config::HostPort;

type BoxedTlsStream = Box<tokio_rustls::TlsStream<TcpStream>>;
pub type Stream = Either<TcpStream, BoxedTlsStream>;
pub type StreamReadHalf = Either<OwnedReadHalf, ReadHalf<BoxedTlsStream>>;
pub type StreamWriteHalf = Either<OwnedWriteHalf, WriteHalf<BoxedTlsStream>>;

/// The error message for an HTTP request received on a Kafka port.
pub const HTTP_ON_KAFKA_PORT_MESSAGE: &str = "a Kafka port received an HTTP request; \
    /metrics and the health checks are on admin.bind, and schemas on registry.serve";

/// The delay before the next connection attempt starts concurrently (RFC 8305).
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

pub async fn connect_tcp(address: &HostPort) -> io::Result<TcpStream> {
    let resolved = lookup_host((address.host.as_str(), address.port)).await?;
    let socket = race_connection_attempts(resolved.map(TcpStream::connect)).await?;
    configure_socket(&socket)?;
    // Limits the backlog for a broker that is not reading, but not the bytes in flight. It is only
    // tuning, so a kernel without the option is not an error.
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(&socket).set_tcp_notsent_lowat(1 << 20);
    Ok(socket)
}

pub fn get_peer_address(stream: &Stream) -> io::Result<SocketAddr> {
    match stream {
        Either::Left(plaintext) => plaintext.peer_addr(),
        Either::Right(tls_stream) => tls_stream.get_ref().0.peer_addr(),
    }
}

pub fn split_stream(stream: Stream) -> (StreamReadHalf, StreamWriteHalf) {
    match stream {
        Either::Left(plaintext) => {
            let (source, sink) = plaintext.into_split();
            (Either::Left(source), Either::Left(sink))
        }
        Either::Right(tls_stream) => {
            let (source, sink) = tokio::io::split(tls_stream);
            (Either::Right(source), Either::Right(sink))
        }
    }
}

/// Disables Nagle's algorithm, and enables keepalive to detect a peer that disappeared without
/// closing.
pub fn configure_socket(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(Duration::from_secs(60)))
}

/// Starts `attempts` in order, each after the previous one has failed or run for
/// `CONNECTION_ATTEMPT_DELAY`. Returns the first success, or the first error if all fail.
pub async fn race_connection_attempts<T>(
    attempts: impl Iterator<Item = impl Future<Output = io::Result<T>>>,
) -> io::Result<T> {
    let mut running = FuturesUnordered::new();
    let mut unstarted = attempts.fuse();
    let mut first_error = None;
    loop {
        running.extend(unstarted.next());
        match tokio::time::timeout(CONNECTION_ATTEMPT_DELAY, running.next()).await {
            Ok(Some(Ok(success))) => return Ok(success),
            Ok(Some(Err(error))) => drop(first_error.get_or_insert(error)),
            Ok(None) => return Err(first_error.unwrap_or(io::ErrorKind::NotFound.into())),
            Err(_still_running) => {}
        }
    }
}

pub async fn run_with_timeout<T>(
    timeout: Duration,
    future: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::time::timeout(timeout, future)
        .await
        .unwrap_or_else(|_| {
            let message = format!("no response within {} s", timeout.as_secs());
            Err(io::Error::new(io::ErrorKind::TimedOut, message))
        })
}
