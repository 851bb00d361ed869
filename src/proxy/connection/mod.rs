//! Serves one client connection over a dedicated broker connection, so that the broker still
//! enforces SASL, ACLs, quotas and ordering.
//!
//! Requests and responses are relayed by two loops in one task. A single loop would deadlock when
//! both sockets are full, and two tasks would wake each other for every request.

mod error;
mod eviction;
mod requests;
mod responses;

use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::connection_state::{ClientSession, ConnectionState, DRAIN_TIMEOUT, LINGER_TIMEOUT};
use super::server_state::ProxyServer;
use crate::config::HostPort;
use crate::net::connection_limiter::ConnectionPermit;
use crate::net::proxy_protocol::{self, ProxyHeaderError};
use crate::net::tls::TlsPeerInfo;
use crate::net::{self, Stream};
use crate::telemetry::GaugeGuard;
use error::ConnectionError;
use eviction::{check_certificate_revocation, spawn_revocation_watcher, wait_for_eviction};
use requests::RequestLoop;
use responses::ResponseLoop;

/// Equals Kafka's `connections.max.idle.ms`, which applies once there is a broker connection.
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(600);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// `node_id` is the broker whose port the client connected to, or `None` for the bootstrap port.
pub(super) async fn serve_connection(
    server: Arc<ProxyServer>,
    socket: TcpStream,
    mut client_address: SocketAddr,
    node_id: Option<i32>,
    _permit: ConnectionPermit,
) {
    let accepted_at = Instant::now();
    let metrics = &server.telemetry.metrics;
    metrics.connections.inc();
    let _open_connection = GaugeGuard::new(&metrics.connections_open);
    // Boxed, so that an established connection's future does not include the state of two
    // handshakes.
    let establishing = Box::pin(async {
        tokio::select! { biased;
            result = establish_streams(&server, socket, &mut client_address, node_id) => result,
            _ = wait_for_eviction(&server, accepted_at, || false) => Err(ConnectionError::Evicted),
        }
    });
    match establishing.await {
        Ok(Some((client_stream, broker_stream, peer))) => {
            relay_traffic(
                &server,
                client_address,
                client_stream,
                broker_stream,
                peer,
                accepted_at,
            )
            .await
        }
        Ok(None) => {}
        Err(error) => report_connection_error(&server, client_address, Err(error)),
    }
}

/// Replaces `client_address` with the one in the PROXY protocol header, if there is one.
async fn establish_streams(
    server: &ProxyServer,
    mut socket: TcpStream,
    client_address: &mut SocketAddr,
    node_id: Option<i32>,
) -> Result<Option<(Stream, Stream, TlsPeerInfo)>, ConnectionError> {
    let expects_header = server.load_settings().proxy_protocol;
    if expects_header {
        let reported_address = proxy_protocol::read_proxy_header(&mut socket).await?;
        *client_address = reported_address.unwrap_or(*client_address);
    }
    // A health check connects and closes without sending data, and needs no broker connection.
    let mut first_bytes = [0; 16];
    let peek_first_bytes = net::run_with_timeout(FIRST_BYTE_TIMEOUT, socket.peek(&mut first_bytes));
    let Some(Ok(len @ 1..)) = server.draining.run_until_cancelled(peek_first_bytes).await else {
        return Ok(None);
    };
    if !expects_header && proxy_protocol::starts_with_proxy_header(&first_bytes[..len]) {
        return Err(ProxyHeaderError::Unexpected.into());
    }
    net::configure_socket(&socket)?;
    let (client_stream, mut peer) = match &server.load_settings().tls {
        Some(tls) => net::run_with_timeout(HANDSHAKE_TIMEOUT, tls.accept_tls(socket)).await?,
        None => (Stream::Left(socket), TlsPeerInfo::default()),
    };
    // A reload during the handshake must not let `sign_clients` vouch for a revoked certificate.
    check_certificate_revocation(server, &mut peer)?;
    let node_id = node_id.or_else(|| {
        server
            .routes
            .find_node_by_server_name(peer.server_name.as_deref()?)
    });
    let broker_stream = match node_id {
        Some(node_id) => {
            server
                .upstream
                .connect_to_broker(&wait_for_broker_address(server, node_id).await?, &peer)
                .await
        }
        None => {
            server
                .upstream
                .connect_to_any_broker(&server.routes, &peer)
                .await
        }
    };
    let broker_stream =
        broker_stream.inspect_err(|_| server.routes.refresh_requested.notify_one())?;
    Ok(Some((client_stream, broker_stream, peer)))
}

/// Waits for the address of `node_id`. A client can request a broker that only another proxy
/// instance has discovered so far.
async fn wait_for_broker_address(
    server: &ProxyServer,
    node_id: i32,
) -> Result<HostPort, ConnectionError> {
    for _ in 0..30 {
        if let Some(broker) = server.routes.get_broker_address(node_id) {
            return Ok(broker);
        }
        server.routes.refresh_requested.notify_one();
        sleep(Duration::from_millis(100)).await;
    }
    Err(ConnectionError::UnknownBroker { node_id })
}

async fn relay_traffic(
    server: &Arc<ProxyServer>,
    client_address: SocketAddr,
    client_stream: Stream,
    broker_stream: Stream,
    peer: TlsPeerInfo,
    accepted_at: Instant,
) {
    let session = ClientSession::new(peer.format_principal());
    let mut revocation = spawn_revocation_watcher(server, peer);
    let broker_address = match net::get_peer_address(&broker_stream) {
        Ok(broker_address) => broker_address,
        Err(error) => return report_connection_error(server, client_address, Err(error.into())),
    };
    let (mut from_client, mut to_client) = net::split_stream(client_stream);
    let (mut from_broker, mut to_broker) = net::split_stream(broker_stream);
    let state = ConnectionState::new(session, broker_address);

    {
        let mut requests = pin!(async {
            let requests = RequestLoop::new(
                server,
                &state,
                client_address,
                &mut from_client,
                &mut to_broker,
            );
            report_connection_error(server, client_address, requests.run_loop().await);
            state.start_draining();
            // The broker reads to EOF, responds and closes, which ends the response loop.
            let _ = timeout(DRAIN_TIMEOUT, async {
                let _ = to_broker.shutdown().await;
                std::future::pending::<()>().await
            })
            .await;
        });
        let mut responses =
            pin!(ResponseLoop::new(server, &state, &mut from_broker, &mut to_client).run_loop());
        let mut draining = pin!(server.draining.cancelled());
        // Polling the token takes a lock that all connections share, so it is polled only once, to
        // register the waker.
        let _ = poll_fn(|context| Poll::Ready(draining.as_mut().poll(context))).await;
        let is_in_use = || state.lock().session.is_in_use();
        // Dropped once the connection is in use, so that it costs nothing from then on.
        let mut eviction = Some(Box::pin(wait_for_eviction(server, accepted_at, is_in_use)));
        let mut is_serving = true;
        let result = poll_fn(|context| {
            if is_serving && server.is_draining() {
                is_serving = false;
                state.start_draining();
            }
            if let Some(Poll::Ready(is_evicted)) = eviction
                .as_mut()
                .map(|eviction| eviction.as_mut().poll(context))
            {
                eviction = None;
                if is_evicted {
                    return Poll::Ready(Err(ConnectionError::Evicted));
                }
            }
            if let Some(Poll::Ready(result)) =
                revocation.as_mut().map(|task| Pin::new(task).poll(context))
            {
                return Poll::Ready(result.map_or(Ok(()), Err));
            }
            match responses.as_mut().poll(context) {
                Poll::Pending => requests.as_mut().poll(context).map(Ok),
                result => result,
            }
        })
        .await;
        let is_evicted = matches!(result, Err(ConnectionError::Evicted));
        report_connection_error(server, client_address, result);
        if is_evicted {
            return;
        }
    }

    // Closing a socket with unread data resets the connection, which can discard the last response.
    let _ = timeout(
        LINGER_TIMEOUT,
        Box::pin(async {
            to_client.shutdown().await?;
            tokio::io::copy(&mut from_client, &mut tokio::io::sink()).await
        }),
    )
    .await;
}

fn report_connection_error(
    server: &ProxyServer,
    client_address: SocketAddr,
    result: Result<(), ConnectionError>,
) {
    if let Err(error) = result {
        server.telemetry.metrics.connection_errors.inc();
        server.telemetry.log_throttled_warning(
            Some(client_address),
            format!("closing a connection: {error}"),
        );
    }
}
