//! Decides when a peer has stalled. Only time spent waiting for that peer counts, and any progress
//! restarts the timeout.

use std::io;
use std::time::Duration;

use socket2::SockRef;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::either::Either;

use super::StreamWriteHalf;
use super::memory::buffer::BufferLease;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// The timeouts below apply only while other connections need the memory of the buffer. This one
/// allows for several consecutive TCP retransmissions.
const CONTENDED_READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer, because a peer's reads become visible only when they reopen its TCP window.
const CONTENDED_WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// Longer again, because a TLS stream is writable only once a third of its send buffer is free.
const CONTENDED_TLS_WRITE_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum TransferStallError {
    #[error("the peer stalled for {} s in the middle of a frame", timeout.as_secs())]
    Read { timeout: Duration },
    #[error(
        "the client read nothing for {} s while other connections waited for memory; \
         fix the client, or raise limits.memory",
        timeout.as_secs()
    )]
    Write { timeout: Duration },
    #[error(
        "acks=0 requests were held for longer than registry.hold while other connections \
         waited for memory; restore the registry, or raise limits.memory"
    )]
    Hold,
}

impl From<TransferStallError> for io::Error {
    fn from(error: TransferStallError) -> Self {
        Self::new(io::ErrorKind::TimedOut, error)
    }
}

/// Whether a stall aborted the transfer, as opposed to a failure of the socket.
pub(crate) fn is_stall_error(error: &io::Error) -> bool {
    error
        .get_ref()
        .is_some_and(|inner| inner.is::<TransferStallError>())
}

/// Resolves when a read in the middle of a frame must be aborted. A TLS stream shows progress only
/// for each whole record, so it always gets `READ_TIMEOUT`.
pub(super) async fn wait_for_read_stall(lease: &BufferLease, is_tls: bool) -> io::Error {
    let start_time = Instant::now();
    sleep(CONTENDED_READ_TIMEOUT).await;
    while start_time.elapsed() < READ_TIMEOUT && (is_tls || !lease.is_contended()) {
        sleep(POLL_INTERVAL).await;
    }
    let timeout = start_time.elapsed();
    TransferStallError::Read { timeout }.into()
}

/// Resolves when held requests must be dropped to free `lease`, which is after `hold_deadline`.
pub(super) async fn wait_for_hold_stall(lease: &BufferLease, hold_deadline: Instant) -> io::Error {
    sleep_until(hold_deadline).await;
    // Sleeping first lets the caller close the connection gracefully at the deadline.
    loop {
        sleep(POLL_INTERVAL).await;
        if lease.is_contended() {
            return TransferStallError::Hold.into();
        }
    }
}

/// Writes some of `bytes`, which `lease` accounts for, and returns their count. Fails if `client`
/// has stalled while other connections need that memory.
pub(super) async fn write_unless_stalled(
    client: &mut StreamWriteHalf,
    bytes: &[u8],
    lease: &BufferLease,
) -> io::Result<usize> {
    let start_time = Instant::now();
    loop {
        if let Ok(result) = timeout(POLL_INTERVAL, client.write(bytes)).await {
            return result;
        }
        if !lease.is_contended() {
            continue;
        }
        let timeout = match &*client {
            // The kernel reports a socket as writable only once a third of its send buffer is free,
            // which can be megabytes. A direct send detects smaller progress.
            Either::Left(plaintext) => match SockRef::from(plaintext.as_ref()).send(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => CONTENDED_WRITE_TIMEOUT,
                result => return result,
            },
            Either::Right(_) => CONTENDED_TLS_WRITE_TIMEOUT,
        };
        if start_time.elapsed() >= timeout {
            return Err(TransferStallError::Write { timeout }.into());
        }
    }
}
