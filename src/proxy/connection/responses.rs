//! The loop that relays responses from the broker to the client.

use std::io;

use tokio::io::AsyncWriteExt;
use tokio::time::{timeout, timeout_at};

use super::error::ConnectionError;
use crate::net::memory::frame_pool::FrameSourceClass;
use crate::net::reader::LeasedReader;
use crate::net::stall::is_stall_error;
use crate::net::{StreamReadHalf, StreamWriteHalf, tls};
use crate::protocol::session::ResponseOutcome;
use crate::protocol::session::addresses::BrokerAddressResponse;
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::frame::{
    self, LENGTH_PREFIX_SIZE, NonKafkaProtocol, RESPONSE_PREFIX_SIZE,
};
use crate::protocol::wire::scanner::{MAX_SCAN_BYTES, ResponseScanStep, ResponseScanner};
use crate::proxy::connection_state::{ConnectionState, DRAIN_TIMEOUT, LINGER_TIMEOUT};
use crate::proxy::routing::upstream::NonKafkaResponse;
use crate::proxy::server_state::ProxyServer;

pub(super) struct ResponseLoop<'a> {
    server: &'a ProxyServer,
    connection: &'a ConnectionState,
    broker: LeasedReader<'a>,
    /// `None` once either side has closed the client connection. Responses are still read, because
    /// the broker processes no further acks=0 request until it has sent them.
    client: Option<&'a mut StreamWriteHalf>,
    /// The number of bytes at the front of the buffer that are relayed unchanged, in one write.
    forwardable_bytes: usize,
}

impl<'a> ResponseLoop<'a> {
    pub(super) fn new(
        server: &'a ProxyServer,
        connection: &'a ConnectionState,
        broker: &'a mut StreamReadHalf,
        client: &'a mut StreamWriteHalf,
    ) -> Self {
        Self {
            server,
            connection,
            broker: LeasedReader::new(
                broker,
                &server.budget.responses,
                connection.build_source_group(FrameSourceClass::Broker),
            ),
            client: Some(client),
            forwardable_bytes: 0,
        }
    }

    /// Returns when the broker closes the connection.
    pub(super) async fn run_loop(mut self) -> Result<(), ConnectionError> {
        let result = self.relay_responses().await;
        Box::pin(self.flush()).await?;
        result
    }

    /// The rarer paths are boxed, which keeps this loop's code and state small.
    async fn relay_responses(&mut self) -> Result<(), ConnectionError> {
        loop {
            if !self.has_bytes(LENGTH_PREFIX_SIZE) {
                self.flush().await?;
                let wait_result = self.connection.wait_for_frame(&mut self.broker).await;
                wait_result.map_err(tls::add_broker_tls_hint)?;
            }
            if !self.has_bytes(LENGTH_PREFIX_SIZE) && !Box::pin(self.wait_for_response()).await? {
                return Ok(());
            }
            let frame_size = frame::peek_frame_size(self.unprocessed_bytes()).unwrap_or_default();
            if NonKafkaProtocol::from_first_bytes(self.unprocessed_bytes()).is_some()
                && !self.connection.lock().session.is_authenticated()
            {
                return Err(NonKafkaResponse::from_first_bytes(self.unprocessed_bytes()).into());
            }
            let prefix_size = frame_size.min(RESPONSE_PREFIX_SIZE);
            if !self.has_bytes(prefix_size) {
                Box::pin(self.fill_buffer(prefix_size)).await?;
            }
            if (self.connection.lock().session)
                .can_stream(&self.unprocessed_bytes()[..prefix_size])?
            {
                Box::pin(self.stream_bytes(frame_size)).await?;
                self.connection.lock().session.finish_streaming();
                continue;
            }
            if frame_size > i32::MAX as usize {
                return Err(
                    WireFormatError("a response from the broker has a negative length").into(),
                );
            }
            let scanner = self
                .connection
                .lock()
                .session
                .create_response_scanner(frame_size);
            if let Some(scanner) = scanner {
                Box::pin(self.stream_scanned_response(scanner)).await?;
                continue;
            }
            if !self.has_bytes(frame_size) {
                Box::pin(self.fill_buffer(frame_size)).await?;
            }
            match self.handle_response(frame_size)? {
                ResponseOutcome::Relay => self.forwardable_bytes += frame_size,
                ResponseOutcome::RelayAndClose => {
                    self.connection.start_draining();
                    self.forwardable_bytes += frame_size;
                    return Ok(());
                }
                ResponseOutcome::Replace(frame) => {
                    Box::pin(self.replace_frame(frame_size, &frame)).await?
                }
                ResponseOutcome::Rewrite(response) => {
                    Box::pin(self.rewrite_addresses(frame_size, response, true)).await?
                }
                ResponseOutcome::UpdateBrokers(response) => {
                    Box::pin(self.rewrite_addresses(frame_size, response, false)).await?
                }
            }
        }
    }

    /// Waits for a response to start. Meanwhile, closes the client connection once draining has
    /// completed or timed out.
    async fn wait_for_response(&mut self) -> io::Result<bool> {
        while !self.has_bytes(LENGTH_PREFIX_SIZE) {
            self.flush().await?;
            let connection = self.connection;
            let drain_finished = async {
                let draining_since = connection.wait_for_draining().await;
                let all_responded =
                    connection.wait_for_session_condition(|session| session.count_in_flight() == 0);
                let _ = timeout_at(draining_since + DRAIN_TIMEOUT, all_responded).await;
            };
            tokio::select! { biased;
                filled = self.broker.fill_buffer(LENGTH_PREFIX_SIZE) => return filled.map_err(tls::add_broker_tls_hint),
                () = drain_finished, if !connection.is_client_closed() => {}
            }
            if let Some(client) = self.client.take() {
                let _ = timeout(LINGER_TIMEOUT, client.shutdown()).await;
            }
            connection.mark_client_closed();
        }
        Ok(true)
    }

    fn handle_response(&self, frame_size: usize) -> Result<ResponseOutcome, ConnectionError> {
        let mut state = self.connection.lock();
        let outcome = state
            .session
            .handle_response(&self.unprocessed_bytes()[..frame_size]);
        let authorized = state.session.take_authorized_attachments();
        let confirmed_topics = state.session.topic_tracker.take_confirmed_topics();
        drop(state);
        for attachment in authorized {
            if let Some(rejected_batch) = attachment.dead_letters {
                self.server.dead_letters.enqueue_batch(rejected_batch);
            }
        }
        let outcome = outcome?;
        if !confirmed_topics.is_empty() {
            (self.server.telemetry)
                .confirm_topics(confirmed_topics.iter().map(|topic| topic.as_str()));
        }
        Ok(outcome)
    }

    /// Records the brokers in `response` and, if `should_relay`, relays it with the proxy's
    /// addresses.
    async fn rewrite_addresses(
        &mut self,
        frame_size: usize,
        mut response: Box<BrokerAddressResponse>,
        should_relay: bool,
    ) -> Result<(), ConnectionError> {
        self.server.routes.rewrite_addresses(&mut response).await;
        let frame = should_relay.then(|| response.encode()).transpose()?;
        // It shares no memory with `frame`, and a slow client can block the write for long.
        drop(response);
        Ok(self
            .replace_frame(frame_size, &frame.unwrap_or_default())
            .await?)
    }

    /// Relays a response as it arrives, and changes only the fields that `scanner` finds.
    async fn stream_scanned_response(
        &mut self,
        mut scanner: ResponseScanner,
    ) -> Result<(), ConnectionError> {
        let telemetry = &self.server.telemetry;
        let confirm_topic = |topic: &str| telemetry.confirm_topics([topic].into_iter());
        loop {
            match scanner.scan_bytes(self.unprocessed_bytes(), confirm_topic)? {
                ResponseScanStep::NeedBytes(len) => self.fill_buffer(len).await?,
                ResponseScanStep::Relay(len) => {
                    self.stream_bytes(len).await?;
                    if len >= MAX_SCAN_BYTES {
                        tokio::task::yield_now().await;
                    }
                }
                ResponseScanStep::MetadataHead(len) => {
                    let head = &self.unprocessed_bytes()[..len];
                    let response = self.connection.lock().session.handle_metadata_head(head)?;
                    self.rewrite_addresses(len, response, true).await?;
                }
                ResponseScanStep::Overwrite(bytes) => {
                    self.replace_frame(bytes.len(), &bytes).await?
                }
                ResponseScanStep::Finished => break,
            }
        }
        self.connection.lock().session.finish_streaming();
        Ok(())
    }

    /// Relays `len` bytes as they arrive, buffering at most one buffer of them.
    async fn stream_bytes(&mut self, mut len: usize) -> Result<(), ConnectionError> {
        while len > 0 {
            #[cfg(target_os = "linux")]
            if let spliced_bytes @ 1.. = self.try_splice(len).await? {
                len -= spliced_bytes;
                continue;
            }
            self.fill_buffer(1).await?;
            let chunk_len = len.min(self.unprocessed_bytes().len());
            self.forwardable_bytes += chunk_len;
            len -= chunk_len;
        }
        Ok(())
    }

    /// Splices as many of the next `len` bytes as possible, and returns their count.
    #[cfg(target_os = "linux")]
    async fn try_splice(&mut self, len: usize) -> io::Result<usize> {
        /// Fewer bytes are cheaper to copy than to splice.
        const MIN_SPLICE_BYTES: usize = 32 << 10;
        if len < MIN_SPLICE_BYTES || self.has_bytes(1) {
            return Ok(0);
        }
        self.flush().await?;
        let Some(client) = &self.client else {
            return Ok(0);
        };
        let spliced_bytes = self.broker.splice_to(client, len).await?;
        (self.server.telemetry.metrics.response_bytes).inc_by(spliced_bytes as u64);
        Ok(spliced_bytes)
    }

    fn unprocessed_bytes(&self) -> &[u8] {
        &self.broker.buffered_bytes()[self.forwardable_bytes..]
    }

    fn has_bytes(&self, len: usize) -> bool {
        self.unprocessed_bytes().len() >= len
    }

    async fn fill_buffer(&mut self, len: usize) -> Result<(), ConnectionError> {
        if !self.has_bytes(len) {
            self.flush().await?;
            if !self.broker.fill_buffer(len).await? {
                return Err(ConnectionError::TruncatedResponse);
            }
        }
        Ok(())
    }

    async fn replace_frame(&mut self, frame_size: usize, frame: &[u8]) -> io::Result<()> {
        self.flush().await?;
        self.send_to_client(frame_size, Some(frame)).await
    }

    fn flush(&mut self) -> impl Future<Output = io::Result<()>> {
        let forwardable_bytes = std::mem::take(&mut self.forwardable_bytes);
        self.send_to_client(forwardable_bytes, None)
    }

    /// Sends the first `len` buffered bytes, or `replacement` instead of them. A client disconnect
    /// is not an error, because its acks=0 requests must still be forwarded.
    async fn send_to_client(&mut self, len: usize, replacement: Option<&[u8]>) -> io::Result<()> {
        let sent_len = replacement.map_or(len, <[u8]>::len);
        if let Some(sink) = self.client.as_mut().filter(|_| sent_len > 0) {
            let result = match replacement {
                None => self.broker.forward_to(sink, len).await,
                Some(frame) => Box::pin(self.broker.forward_replacement(sink, len, frame)).await,
            };
            match result {
                Ok(()) => (self.server.telemetry.metrics.response_bytes).inc_by(sent_len as u64),
                Err(error) if is_stall_error(&error) => return Err(error),
                Err(_) => {
                    self.client = None;
                    self.connection.start_draining();
                }
            }
        } else {
            self.broker.consume(len);
        }
        self.connection.notify_response();
        Ok(())
    }
}
