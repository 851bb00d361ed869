//! The state that a connection's request loop and response loop share.
//!
//! A connection closes in two phases, so that every forwarded request gets its response and no
//! acks=0 record is left in a socket. It first *drains*: only acks=0 requests are forwarded, since
//! the client will retry the others. Once all forwarded requests have their responses, the proxy
//! *closes* its side of the client connection, and briefly keeps reading acks=0 requests that are
//! already in transit.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep_until};

use crate::dead_letter::writer::RejectedBatch;
use crate::net::memory::budget::MemoryLease;
use crate::net::memory::frame_pool::{FrameSourceClass, FrameSourceGroup};
use crate::net::reader::LeasedReader;
use crate::protocol::session::ProtocolSession;

/// How long the broker has to respond to forwarded requests once a connection is draining.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the proxy keeps reading after it has closed its side of the client connection.
pub(super) const LINGER_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) type ClientSession = ProtocolSession<RejectionAttachment>;

/// What the proxy holds for a rejected partition until the broker responds.
#[derive(Default)]
pub(super) struct RejectionAttachment {
    /// Enqueued only if the client may write to the source topic. Otherwise any client could write
    /// to the dead-letter topic through the proxy.
    pub(super) dead_letters: Option<Box<RejectedBatch>>,
    /// On a request's first rejection: the memory of all its rejections.
    pub(super) lease: Option<MemoryLease>,
}

/// Both loops run in one task, so the lock is never contended and one waker serves both.
pub(super) struct ConnectionState(Mutex<LockedConnectionState>);

pub(super) struct LockedConnectionState {
    pub(super) session: ClientSession,
    broker_address: SocketAddr,
    draining_since: Option<Instant>,
    client_closed_at: Option<Instant>,
    /// The connection's task, once a loop waits for `draining_since` or `client_closed_at`.
    shutdown_waker: Option<Waker>,
    /// The same task, only while a loop waits for responses. A task that wakes itself for every
    /// response also wakes a second thread, which costs as much CPU as the relaying itself.
    response_waker: Option<Waker>,
}

impl ConnectionState {
    pub(super) fn new(session: ClientSession, broker_address: SocketAddr) -> Self {
        Self(Mutex::new(LockedConnectionState {
            session,
            broker_address,
            draining_since: None,
            client_closed_at: None,
            shutdown_waker: None,
            response_waker: None,
        }))
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, LockedConnectionState> {
        self.0.lock()
    }

    pub(super) fn build_source_group(&self, class: FrameSourceClass) -> FrameSourceGroup {
        FrameSourceGroup {
            broker_address: self.lock().broker_address,
            class,
        }
    }

    /// Wakes the loop that waits for the session to process responses.
    #[inline]
    pub(super) fn notify_response(&self) {
        take_and_wake(&mut self.lock().response_waker);
    }

    pub(super) fn start_draining(&self) {
        let mut state = self.lock();
        state.draining_since.get_or_insert_with(Instant::now);
        take_and_wake(&mut state.shutdown_waker);
    }

    pub(super) fn mark_client_closed(&self) {
        let mut state = self.lock();
        state.client_closed_at = Some(Instant::now());
        take_and_wake(&mut state.shutdown_waker);
    }

    #[inline]
    pub(super) fn is_draining(&self) -> bool {
        self.lock().draining_since.is_some()
    }

    pub(super) fn is_client_closed(&self) -> bool {
        self.lock().client_closed_at.is_some()
    }

    /// Waits until `condition` holds for the session, re-evaluating it after responses.
    pub(super) async fn wait_for_session_condition(
        &self,
        condition: impl Fn(&ClientSession) -> bool,
    ) {
        poll_fn(|context| {
            let mut state = self.lock();
            let satisfied = condition(&state.session).then_some(());
            poll_or_register_waker(satisfied, &mut state.response_waker, context)
        })
        .await;
    }

    /// Ready, with the start time, once the connection is draining.
    #[inline]
    pub(super) fn poll_draining(&self, context: &Context<'_>) -> Poll<Instant> {
        let mut state = self.lock();
        poll_or_register_waker(state.draining_since, &mut state.shutdown_waker, context)
    }

    pub(super) async fn wait_for_draining(&self) -> Instant {
        poll_fn(|context| self.poll_draining(context)).await
    }

    /// Waits until `LINGER_TIMEOUT` after the proxy has closed its side of the client connection.
    pub(super) async fn wait_for_linger_timeout(&self) {
        let closed_at = poll_fn(|context| {
            let mut state = self.lock();
            poll_or_register_waker(state.client_closed_at, &mut state.shutdown_waker, context)
        })
        .await;
        sleep_until(closed_at + LINGER_TIMEOUT).await;
    }

    /// Waits for the next frame to start, or for a condition that needs the slow path: the end of
    /// the stream, or the start of draining.
    ///
    /// Both loops are polled whenever either socket is ready, and they usually wait here, so this
    /// does minimal work.
    #[inline]
    pub(super) fn wait_for_frame(
        &self,
        reader: &mut LeasedReader<'_>,
    ) -> impl Future<Output = io::Result<()>> {
        poll_fn(|context| match reader.poll_first_read(context) {
            Poll::Pending => self.poll_draining(context).map(|_| Ok(())),
            ready => ready,
        })
    }
}

#[inline]
fn poll_or_register_waker<T>(
    value: Option<T>,
    waker: &mut Option<Waker>,
    context: &Context<'_>,
) -> Poll<T> {
    if value.is_none() && waker.is_none() {
        *waker = Some(context.waker().clone());
    }
    value.map_or(Poll::Pending, Poll::Ready)
}

#[inline]
fn take_and_wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
