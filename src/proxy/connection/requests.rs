//! The loop that forwards requests from the client to the broker, strictly in arrival order.

use std::future::{pending, poll_fn};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use kafka_protocol::messages::ApiKey;
use tokio::time::{Instant, sleep_until};

use super::error::ConnectionError;
use crate::net::memory::buffer::UNLEASED_BUFFER_BYTES;
use crate::net::memory::frame_pool::FrameSourceClass;
use crate::net::{StreamReadHalf, StreamWriteHalf, reader::LeasedReader};
use crate::protocol::session::{self, MAX_UNAUTHENTICATED_FRAME_BYTES, RequestOutcome};
use crate::protocol::wire::frame::{
    self, LENGTH_PREFIX_SIZE, NonKafkaProtocol, RequestHeaderPrefix,
};
use crate::protocol::wire::produce::ParsedProduceRequest;
use crate::proxy::connection_state::{ClientSession, ConnectionState};
use crate::proxy::produce::validator::{ProduceValidator, RequestValidationState};
use crate::proxy::server_state::ProxyServer;
use crate::registry::{LookupContext, PendingValidation};
use crate::telemetry::GaugeGuard;
use crate::validation::RegistryQuery;

/// The requests that a broker accepts before authentication.
const LOGIN_API_KEYS: [i16; 3] = [
    ApiKey::ApiVersions as i16,
    ApiKey::SaslHandshake as i16,
    ApiKey::SaslAuthenticate as i16,
];

pub(super) struct RequestLoop<'a> {
    server: &'a ProxyServer,
    connection: &'a ConnectionState,
    client_address: SocketAddr,
    client: LeasedReader<'a>,
    broker: &'a mut StreamWriteHalf,
    validator: ProduceValidator<'a>,
    /// The number of bytes at the front of the buffer that are forwarded unchanged, in one write.
    forwardable_bytes: usize,
    has_produced: bool,
}

/// A Produce request that is held at the front of the buffer until its lookups complete.
struct HeldProduceRequest<'r, 'a> {
    request_loop: &'r mut RequestLoop<'a>,
    frame_size: usize,
    is_acks_zero: bool,
    hold_timeout: Duration,
    validation: RequestValidationState,
}

impl<'a> RequestLoop<'a> {
    pub(super) fn new(
        server: &'a Arc<ProxyServer>,
        connection: &'a ConnectionState,
        client_address: SocketAddr,
        client: &'a mut StreamReadHalf,
        broker: &'a mut StreamWriteHalf,
    ) -> Self {
        let group = connection.build_source_group(FrameSourceClass::UnauthenticatedClient);
        Self {
            server,
            connection,
            client_address,
            client: LeasedReader::new(client, &server.budget.requests, group).with_arrival_times(),
            broker,
            validator: ProduceValidator::new(server, connection, client_address),
            forwardable_bytes: 0,
            has_produced: false,
        }
    }

    /// Returns when the client has nothing more to send.
    pub(super) async fn run_loop(mut self) -> Result<(), ConnectionError> {
        let result = self.forward_requests().await;
        let flush_result = Box::pin(self.flush()).await;
        result.and(flush_result.map_err(ConnectionError::from))
    }

    /// The rarer paths are boxed, which keeps this loop's code and state small.
    async fn forward_requests(&mut self) -> Result<(), ConnectionError> {
        loop {
            if self.unprocessed_bytes().len() < LENGTH_PREFIX_SIZE {
                self.flush().await?;
                let mut next_frame =
                    std::pin::pin!(self.connection.wait_for_frame(&mut self.client));
                poll_fn(|context| {
                    self.validator.poll_sweep(context);
                    next_frame.as_mut().poll(context)
                })
                .await?;
            }
            if !self.has_bytes(LENGTH_PREFIX_SIZE)
                && !Box::pin(self.fill_buffer(LENGTH_PREFIX_SIZE)).await?
            {
                return Ok(());
            }
            let frame_size = self.check_frame_size()?;
            let prefix_size = frame_size.min(RequestHeaderPrefix::SIZE);
            if !self.has_bytes(prefix_size) && !Box::pin(self.fill_buffer(prefix_size)).await? {
                return Ok(());
            }
            let (expects_raw_token, is_authenticated, is_pipeline_full) = {
                let session = &self.connection.lock().session;
                self.client.set_source_class(self.classify_client(session));
                (
                    session.expects_raw_token(),
                    session.is_authenticated(),
                    session.is_pipeline_full(),
                )
            };
            let (mut is_produce, mut is_login_step) = (false, true);
            if !expects_raw_token {
                let prefix = RequestHeaderPrefix::parse(&self.unprocessed_bytes()[..prefix_size])?;
                session::check_api_version(prefix)?;
                is_produce = prefix.api_key == ApiKey::Produce as i16;
                is_login_step = LOGIN_API_KEYS.contains(&prefix.api_key);
            }
            // Authenticate the connection before starting a lookup or leasing memory for a frame.
            // Only the login itself uses the small pool for unauthenticated clients.
            if !is_authenticated
                && (is_produce
                    || frame_size > MAX_UNAUTHENTICATED_FRAME_BYTES
                    || (!is_login_step
                        && frame_size > UNLEASED_BUFFER_BYTES
                        && !self.has_bytes(frame_size)))
            {
                Box::pin(self.verify_authentication()).await?;
                self.client.set_source_class(FrameSourceClass::Client);
            }
            if is_pipeline_full {
                Box::pin(self.wait_for_session_condition(|session| !session.is_pipeline_full()))
                    .await?;
            }
            if !self.has_bytes(frame_size) && !Box::pin(self.fill_buffer(frame_size)).await? {
                return Ok(());
            }
            match is_produce {
                true => {
                    self.forward_produce(frame_size).await?;
                    self.has_produced = true;
                }
                false => Box::pin(self.forward_non_produce(frame_size)).await?,
            }
        }
    }

    fn classify_client(&self, session: &ClientSession) -> FrameSourceClass {
        if !session.is_authenticated() {
            FrameSourceClass::UnauthenticatedClient
        } else if self.has_produced && session.count_in_flight() == 0 {
            FrameSourceClass::IdleProducer
        } else {
            FrameSourceClass::Client
        }
    }

    fn check_frame_size(&self) -> Result<usize, ConnectionError> {
        let (frame_size, limit) = (
            frame::peek_frame_size(self.unprocessed_bytes()).unwrap_or_default(),
            self.server.settings.load().limits.request,
        );
        match NonKafkaProtocol::from_first_bytes(self.unprocessed_bytes()) {
            Some(NonKafkaProtocol::Tls) => Err(ConnectionError::TlsOnPlaintextPort),
            Some(NonKafkaProtocol::Http) => Err(ConnectionError::HttpOnKafkaPort),
            None if frame_size - LENGTH_PREFIX_SIZE <= limit => Ok(frame_size),
            None => Err(ConnectionError::RequestTooLarge {
                size: ByteSize((frame_size - LENGTH_PREFIX_SIZE) as u64),
                limit: ByteSize(limit as u64),
            }),
        }
    }

    async fn verify_authentication(&mut self) -> Result<(), ConnectionError> {
        let request = self
            .connection
            .lock()
            .session
            .start_authentication_probe()?;
        self.replace_frame(0, &request).await?;
        self.wait_for_session_condition(ClientSession::is_authenticated)
            .await
    }

    async fn forward_non_produce(&mut self, frame_size: usize) -> Result<(), ConnectionError> {
        if self.connection.is_draining() {
            return Ok(self.replace_frame(frame_size, &[]).await?);
        }
        let outcome = self
            .connection
            .lock()
            .session
            .register_non_produce_request(&self.unprocessed_bytes()[..frame_size])?;
        match outcome {
            RequestOutcome::Forward => self.forwardable_bytes += frame_size,
            RequestOutcome::Replace(frame) => self.replace_frame(frame_size, &frame).await?,
            RequestOutcome::ForwardAndWait => {
                self.forwardable_bytes += frame_size;
                self.wait_for_session_condition(|session| session.count_in_flight() == 0)
                    .await?;
            }
        }
        Ok(())
    }

    async fn forward_produce(&mut self, frame_size: usize) -> Result<(), ConnectionError> {
        let arrival_time = self
            .client
            .get_arrival_time(self.forwardable_bytes + frame_size);
        let settings = self.server.load_settings();
        let mut lookups = LookupContext::new(settings.registry.clone(), arrival_time);
        let mut validation = RequestValidationState::new(settings);
        let Some((queries, is_acks_zero)) = self
            .try_forward_produce(frame_size, &mut validation, &lookups)
            .await?
        else {
            return Ok(());
        };
        let mut held_request = HeldProduceRequest {
            request_loop: self,
            frame_size,
            is_acks_zero,
            hold_timeout: lookups.get_hold_timeout(),
            validation,
        };
        Box::pin(lookups.complete_validation(&mut held_request, queries)).await
    }

    /// Validates and forwards the request. If it needs lookups first, leaves it in the buffer, and
    /// returns their queries and whether it has acks=0.
    async fn try_forward_produce(
        &mut self,
        frame_size: usize,
        validation: &mut RequestValidationState,
        lookups: &LookupContext,
    ) -> Result<Option<(Vec<RegistryQuery>, bool)>, ConnectionError> {
        let request = ParsedProduceRequest::parse(
            &self.client.buffered_bytes()[self.forwardable_bytes..][..frame_size],
        )?;
        // The client will retry this request, so forwarding it would write it twice.
        if request.acks != 0 && self.connection.is_draining() {
            drop(request);
            Box::pin(self.replace_frame(frame_size, &[])).await?;
            return Ok(None);
        }
        let queries = self
            .validator
            .validate_partitions(&request, validation, lookups)
            .await?;
        if !queries.is_empty() {
            return Ok(Some((queries, request.acks == 0)));
        }
        let replacement = self.validator.finish_request(&request, validation)?;
        drop(request);
        match replacement {
            None => self.forwardable_bytes += frame_size,
            Some(frame) => Box::pin(self.replace_frame(frame_size, &frame)).await?,
        }
        Ok(None)
    }

    fn unprocessed_bytes(&self) -> &[u8] {
        &self.client.buffered_bytes()[self.forwardable_bytes..]
    }

    fn has_bytes(&self, len: usize) -> bool {
        self.unprocessed_bytes().len() >= len
    }

    /// Buffers `len` bytes. Returns `false` if the stream ends or the linger timeout expires first.
    async fn fill_buffer(&mut self, len: usize) -> io::Result<bool> {
        self.flush().await?;
        tokio::select! { biased;
            filled = self.client.fill_buffer(len) => filled,
            () = self.connection.wait_for_linger_timeout() => Ok(false),
        }
    }

    async fn wait_for_session_condition(
        &mut self,
        condition: impl Fn(&ClientSession) -> bool,
    ) -> Result<(), ConnectionError> {
        self.flush().await?;
        self.client.shrink_buffer();
        tokio::select! { biased;
            () = self.connection.wait_for_session_condition(condition) => Ok(()),
            () = self.connection.wait_for_linger_timeout() => Err(ConnectionError::ResponseTimeout),
        }
    }

    /// Sends `frame` instead of the next `frame_size` buffered bytes.
    async fn replace_frame(&mut self, frame_size: usize, frame: &[u8]) -> io::Result<()> {
        self.flush().await?;
        (self
            .client
            .forward_replacement(self.broker, frame_size, frame))
        .await?;
        self.record_forwarded_bytes(frame.len());
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        let forwardable_bytes = std::mem::take(&mut self.forwardable_bytes);
        if forwardable_bytes > 0 {
            self.client
                .forward_to(self.broker, forwardable_bytes)
                .await?;
            self.record_forwarded_bytes(forwardable_bytes);
        }
        Ok(())
    }

    fn record_forwarded_bytes(&self, written_bytes: usize) {
        (self.server.telemetry.metrics.request_bytes).inc_by(written_bytes as u64);
    }
}

impl PendingValidation for HeldProduceRequest<'_, '_> {
    type Error = ConnectionError;

    async fn validate(
        &mut self,
        lookups: &mut LookupContext,
    ) -> Result<Vec<RegistryQuery>, ConnectionError> {
        self.validation
            .update_settings(self.request_loop.server.load_settings(), lookups);
        self.hold_timeout = lookups.get_hold_timeout();
        let pending = self
            .request_loop
            .try_forward_produce(self.frame_size, &mut self.validation, lookups)
            .await?;
        Ok(pending.map(|(queries, _)| queries).unwrap_or_default())
    }

    /// A retriable error would be faster, but makes clients reorder, duplicate or lose records.
    /// Reading ahead meanwhile records when later requests arrive and detects a client disconnect.
    async fn wait_for_fetch(
        &mut self,
        fetch: impl Future<Output = ()>,
    ) -> Result<(), ConnectionError> {
        self.request_loop.flush().await?;
        let RequestLoop {
            server,
            connection,
            client_address,
            client,
            ..
        } = self.request_loop;
        let _held_request = GaugeGuard::new(&server.telemetry.metrics.requests_held);
        let mut fetch = std::pin::pin!(
            self.validation
                .settings
                .superseded
                .run_until_cancelled(fetch)
        );
        let (mut is_reading, mut scanned_bytes) = (true, 0);
        loop {
            let is_serving = !connection.is_draining();
            if !is_serving && !self.is_acks_zero {
                return Ok(());
            }
            let deadline = find_first_acked_request_arrival_time(client, &mut scanned_bytes)
                .map(|arrival_time| arrival_time + self.hold_timeout);
            let expired = async {
                match deadline {
                    Some(deadline) => sleep_until(deadline).await,
                    None => pending().await,
                }
            };
            tokio::select! { biased;
                has_more = client.move_lease_and_read(&server.budget.deferred, self.hold_timeout), if is_reading => if !has_more? {
                    is_reading = false;
                    connection.start_draining();
                },
                () = expired, if is_serving => {
                    server.telemetry.metrics.hold_timeouts.inc();
                    let message = "closing a connection, so that its client retries: \
                        the registry did not respond within registry.hold";
                    server.telemetry.log_throttled_warning(Some(*client_address), message);
                    connection.start_draining();
                }
                _ = connection.wait_for_draining(), if is_serving => {}
                _ = &mut fetch => return Ok(()),
            }
        }
    }
}

/// Returns the arrival time of the first buffered request that expects a response. `scanned_bytes`
/// is the offset past the acks=0 requests that earlier calls skipped.
fn find_first_acked_request_arrival_time(
    client: &LeasedReader<'_>,
    scanned_bytes: &mut usize,
) -> Option<Instant> {
    loop {
        let remaining = &client.buffered_bytes()[*scanned_bytes..];
        let frame = remaining.get(..frame::peek_frame_size(remaining)?)?;
        let is_produce = RequestHeaderPrefix::parse(frame)
            .is_ok_and(|prefix| prefix.api_key == ApiKey::Produce as i16);
        if !(is_produce
            && ParsedProduceRequest::parse(frame).is_ok_and(|request| request.acks == 0))
        {
            return Some(client.get_arrival_time(*scanned_bytes + frame.len()));
        }
        *scanned_bytes += frame.len();
    }
}
