//! The conditions under which the proxy closes a connection that has no error of its own.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::error::ConnectionError;
use crate::net::tls::TlsPeerInfo;
use crate::proxy::server_state::ProxyServer;

/// How long a new connection has for its handshakes before it can be closed to admit another.
const HANDSHAKE_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// Returns `true` once the connection must be closed to admit others, or `false` as soon as
/// `is_in_use` returns `true`. Idle connections would otherwise fill `limits.connections` until the
/// broker's idle timeout.
pub(super) async fn wait_for_eviction(
    server: &ProxyServer,
    accepted_at: Instant,
    is_in_use: impl Fn() -> bool,
) -> bool {
    let mut shortage = pin!(async {
        sleep_until(accepted_at + HANDSHAKE_GRACE_PERIOD).await;
        server.connection_limiter.wait_for_shortage().await;
    });
    poll_fn(|context| match is_in_use() {
        true => Poll::Ready(false),
        false => shortage.as_mut().poll(context).map(|()| true),
    })
    .await
}

/// Fails if a reload has revoked the certificate of `peer`.
pub(super) fn check_certificate_revocation(
    server: &ProxyServer,
    peer: &mut TlsPeerInfo,
) -> Result<(), ConnectionError> {
    let settings = server.load_settings();
    let result = settings.tls.as_ref().map(|tls| tls.reverify_peer(peer));
    result.unwrap_or(Ok(())).map_err(ConnectionError::Revoked)
}

/// Returns a task that ends when a reload revokes the certificate of `peer`, if it has one. It is a
/// separate task because polling for a reload takes a lock that all connections share.
pub(super) fn spawn_revocation_watcher(
    server: &Arc<ProxyServer>,
    mut peer: TlsPeerInfo,
) -> Option<AbortOnDropHandle<ConnectionError>> {
    peer.certificate.as_ref()?;
    let server = server.clone();
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let superseded = server.load_settings().superseded.clone();
            if let Err(error) = check_certificate_revocation(&server, &mut peer) {
                return error;
            }
            superseded.cancelled().await;
        }
    })))
}
