//! One connection's protocol state, without I/O.
//!
//! Pass each request to the [`ProtocolSession`] in the order it is forwarded, and each response in the
//! order it arrives. A broker responds in request order, so a queue matches responses to requests.

pub mod addresses;
mod error;
pub mod rejection;
pub mod rejection_planner;
mod response;
mod sasl;
mod topic_existence;
mod versions;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, MetadataRequest, ProduceResponse, RequestHeader};
use kafka_protocol::protocol::{Encodable, Request, StrBytes};

use super::wire::WireFormatError;
use super::wire::frame::{self, EncodeError, RequestHeaderPrefix};
use super::wire::produce::{self, ParsedProduceRequest};
use super::wire::scanner::ResponseScanner;
use addresses::{AddressResponseDecoder, BrokerAddressResponse};
pub use error::ProtocolError;
use rejection::PartitionRejection;
use response::DecodedResponse;
use sasl::SaslTracker;
pub use topic_existence::TopicExistenceTracker;
pub use versions::check_api_version;

/// The largest frame accepted before authentication. Equals Kafka's `sasl.server.max.receive.size`.
pub const MAX_UNAUTHENTICATED_FRAME_BYTES: usize = 512 << 10;

/// Forwarding pauses while a connection's pending rejections use this much memory.
const MAX_PENDING_REJECTION_BYTES: usize = 512 << 10;

/// A ShareFetch response up to this size is decoded, which preserves its node endpoints.
const MAX_DECODED_SHARE_FETCH_BYTES: usize = 16 << 10;

const MAX_IN_FLIGHT_REQUESTS: usize = 1024;

/// Every broker from 0.11 to 4.x supports this version, and it allows an empty topic list.
const AUTH_PROBE_METADATA_VERSION: i16 = 4;

/// `A` is the caller's attachment to a [`PartitionRejection`]. See [`ProtocolSession::take_authorized_attachments`].
#[derive(Debug)]
pub struct ProtocolSession<A> {
    pub topic_tracker: TopicExistenceTracker,
    in_flight: VecDeque<InFlightRequest<A>>,
    authorized: Vec<A>,
    /// The total estimated size of the rejections in `in_flight`.
    rejection_bytes: usize,
    sasl: SaslTracker,
    authenticated: bool,
    /// Whether the client has sent a request that a broker accepts only after authentication.
    has_privileged_request: bool,
    principal: Option<Arc<str>>,
}

/// A forwarded request whose response has not arrived.
#[derive(Debug)]
struct InFlightRequest<A> {
    /// `None` for a raw SASL token, which has no header.
    prefix: Option<RequestHeaderPrefix>,
    action: ResponseAction<A>,
}

#[derive(Debug)]
enum ResponseAction<A> {
    Stream,
    ClampVersions,
    TrackSasl,
    RewriteAddresses(AddressResponseDecoder),
    ApplyRejections(Vec<PartitionRejection<A>>),
    /// For the proxy's own Produce request, which only tests write authorization.
    CheckAuthorization(Vec<PartitionRejection<A>>),
    /// For the proxy's own Metadata request. The response is not relayed to the client.
    CheckAuthentication,
}

/// How to forward a request.
#[derive(Debug, PartialEq, Eq)]
pub enum RequestOutcome {
    Forward,
    /// Forward it and wait for the response, which determines how the next frame is parsed.
    ForwardAndWait,
    Replace(Vec<u8>),
}

/// What to do with a fully buffered response.
#[derive(Debug)]
pub enum ResponseOutcome {
    Relay,
    Replace(Vec<u8>),
    /// Relay it and close the connection: a broker can reject SASL authentication without closing.
    RelayAndClose,
    /// Record the brokers it lists, then relay it with their addresses replaced.
    Rewrite(Box<BrokerAddressResponse>),
    /// Record the brokers it lists, and relay nothing.
    UpdateBrokers(Box<BrokerAddressResponse>),
}

impl<A> ProtocolSession<A> {
    /// `principal` is the one that TLS established, if any.
    pub fn new(principal: Option<Arc<str>>) -> Self {
        Self {
            topic_tracker: TopicExistenceTracker::default(),
            in_flight: VecDeque::new(),
            authorized: Vec::new(),
            rejection_bytes: 0,
            sasl: SaslTracker::default(),
            authenticated: false,
            has_privileged_request: false,
            principal,
        }
    }

    /// Whether the broker has shown that it serves this client. Only a Metadata response that lists
    /// a broker proves that: SASL responses report success for intermediate steps, and even for
    /// some failures.
    pub fn is_authenticated(&self) -> bool {
        self.authenticated
    }

    /// Whether the client has got past version negotiation and SASL. This needs no proof of
    /// authentication, which a consumer's connection may never give: the broker closes a connection
    /// that sends any other request too early.
    pub fn is_in_use(&self) -> bool {
        self.authenticated || self.has_privileged_request
    }

    pub fn principal(&self) -> Option<&Arc<str>> {
        self.principal.as_ref().filter(|_| self.authenticated)
    }

    /// The number of requests that await a response.
    pub fn count_in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// Whether forwarding must pause until responses arrive. Otherwise a client that never reads
    /// would grow `in_flight` for as long as the broker's socket accepts bytes.
    pub fn is_pipeline_full(&self) -> bool {
        self.in_flight.len() >= MAX_IN_FLIGHT_REQUESTS
            || self.rejection_bytes >= MAX_PENDING_REJECTION_BYTES
    }

    /// Whether the next frame is a SASL token without a Kafka header.
    pub fn expects_raw_token(&self) -> bool {
        self.sasl.expects_raw_token()
    }

    /// Registers a request other than Produce, and returns how to forward it.
    pub fn register_non_produce_request(
        &mut self,
        frame: &[u8],
    ) -> Result<RequestOutcome, ProtocolError> {
        if self.expects_raw_token() {
            self.sasl
                .handle_raw_token(&frame[frame::LENGTH_PREFIX_SIZE..])?;
            self.push_in_flight(None, ResponseAction::TrackSasl);
            return Ok(RequestOutcome::ForwardAndWait);
        }
        let prefix = RequestHeaderPrefix::parse(frame)?;
        let (action, outcome) = match versions::get_supported_api(prefix)? {
            ApiKey::Produce => return Err(ProtocolError::UnvalidatedProduce),
            ApiKey::ApiVersions => {
                let replacement = versions::rewrite_unsupported_version(prefix, frame);
                (
                    ResponseAction::ClampVersions,
                    replacement.map_or(RequestOutcome::Forward, RequestOutcome::Replace),
                )
            }
            ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => {
                self.sasl.handle_request(prefix, frame)?;
                (ResponseAction::TrackSasl, RequestOutcome::ForwardAndWait)
            }
            api => {
                self.has_privileged_request = true;
                let action = AddressResponseDecoder::for_api(api)
                    .map_or(ResponseAction::Stream, ResponseAction::RewriteAddresses);
                (action, RequestOutcome::Forward)
            }
        };
        self.push_in_flight(Some(prefix), action);
        Ok(outcome)
    }

    /// Registers a Produce request that expects a response, with the partitions that were emptied.
    pub fn register_produce(
        &mut self,
        prefix: RequestHeaderPrefix,
        rejections: Vec<PartitionRejection<A>>,
    ) {
        self.rejection_bytes += rejections
            .iter()
            .map(PartitionRejection::estimate_size)
            .sum::<usize>();
        self.push_in_flight(Some(prefix), ResponseAction::ApplyRejections(rejections));
    }

    /// Registers and returns a Produce request that tests write authorization, which the broker
    /// never reports for acks=0. It contains the partitions of `rejections`, all emptied, and its
    /// response is not relayed to the client.
    pub fn start_authorization_probe(
        &mut self,
        request: &ParsedProduceRequest<'_>,
        rejections: Vec<PartitionRejection<A>>,
    ) -> Result<Vec<u8>, EncodeError> {
        let probed_indexes: HashSet<_> = rejections
            .iter()
            .map(|rejection| rejection.partition_index)
            .collect();
        let emptied = (0..request.partitions.len())
            .map(|index| probed_indexes.contains(&index).then(Bytes::new));
        let frame = request.encode_with_records(1, emptied)?;
        if frame.is_some() {
            self.push_in_flight(
                Some(request.prefix),
                ResponseAction::CheckAuthorization(rejections),
            );
        }
        Ok(frame.unwrap_or_default())
    }

    /// Registers and returns the proxy's own Metadata request, whose response shows whether the
    /// connection is authenticated.
    pub fn start_authentication_probe(&mut self) -> Result<Vec<u8>, ProtocolError> {
        let metadata = MetadataRequest::default()
            .with_topics(Some(Vec::new()))
            .with_allow_auto_topic_creation(false);
        let frame = encode_proxy_request(&metadata, AUTH_PROBE_METADATA_VERSION)?;
        self.push_in_flight(
            Some(RequestHeaderPrefix::parse(&frame)?),
            ResponseAction::CheckAuthentication,
        );
        Ok(frame)
    }

    /// Whether the response that begins with `response_prefix` can be streamed without decoding. If
    /// so, call [`ProtocolSession::finish_streaming`] afterwards; otherwise call
    /// [`ProtocolSession::create_response_scanner`].
    pub fn can_stream(&self, response_prefix: &[u8]) -> Result<bool, ProtocolError> {
        let oldest = self
            .in_flight
            .front()
            .ok_or(ProtocolError::UnexpectedResponse)?;
        if let Some(prefix) = oldest.prefix
            && frame::read_correlation_id(response_prefix)? != prefix.correlation_id
        {
            return Err(ProtocolError::UnexpectedResponse);
        }
        Ok(matches!(oldest.action, ResponseAction::Stream))
    }

    /// Returns a scanner if the next response, of `frame_size` bytes, can be rewritten as it
    /// arrives; call [`ProtocolSession::finish_streaming`] afterwards. Otherwise pass the whole frame to
    /// [`ProtocolSession::handle_response`].
    #[inline]
    pub fn create_response_scanner(&self, frame_size: usize) -> Option<ResponseScanner> {
        let InFlightRequest {
            prefix: Some(prefix),
            action: ResponseAction::RewriteAddresses(_),
        } = self.in_flight.front()?
        else {
            return None;
        };
        match ApiKey::try_from(prefix.api_key).ok()? {
            ApiKey::Metadata => Some(ResponseScanner::for_metadata(prefix.version, frame_size)),
            ApiKey::ShareFetch if frame_size > MAX_DECODED_SHARE_FETCH_BYTES => {
                Some(ResponseScanner::for_share_fetch(frame_size))
            }
            _ => None,
        }
    }

    /// Decodes the `head` that the scanner found in a Metadata response. Treat the result like
    /// [`ResponseOutcome::Rewrite`].
    pub fn handle_metadata_head(
        &mut self,
        head: &[u8],
    ) -> Result<Box<BrokerAddressResponse>, ProtocolError> {
        let prefix = self.in_flight.front().and_then(|oldest| oldest.prefix);
        let version = prefix.ok_or(ProtocolError::UnexpectedResponse)?.version;
        let response = BrokerAddressResponse::from_metadata_head(head, version)?;
        self.update_authentication(&response);
        Ok(response)
    }

    pub fn finish_streaming(&mut self) {
        self.in_flight.pop_front();
    }

    /// Processes the next response, given its whole `frame`.
    pub fn handle_response(&mut self, frame: &[u8]) -> Result<ResponseOutcome, ProtocolError> {
        let oldest = self
            .in_flight
            .pop_front()
            .ok_or(ProtocolError::UnexpectedResponse)?;
        let Some(prefix) = oldest.prefix else {
            return Ok(ResponseOutcome::Relay);
        };
        Ok(match oldest.action {
            ResponseAction::Stream => ResponseOutcome::Relay,
            ResponseAction::ClampVersions => {
                ResponseOutcome::Replace(versions::clamp_api_versions(prefix, frame)?)
            }
            ResponseAction::TrackSasl if self.sasl.handle_response(prefix, frame)? => {
                ResponseOutcome::Relay
            }
            ResponseAction::TrackSasl => ResponseOutcome::RelayAndClose,
            ResponseAction::ApplyRejections(rejections)
                if rejections.is_empty()
                    && !self.topic_tracker.is_watching()
                    && produce::has_no_broker_endpoints(frame, prefix.version) =>
            {
                ResponseOutcome::Relay
            }
            ResponseAction::ApplyRejections(rejections) => {
                self.rejection_bytes -= rejections
                    .iter()
                    .map(PartitionRejection::estimate_size)
                    .sum::<usize>();
                let is_unchanged = rejections.is_empty();
                let response = self.decode_produce_response(prefix, frame, rejections)?;
                match is_unchanged && response.body.node_endpoints.is_empty() {
                    true => ResponseOutcome::Relay,
                    false => {
                        ResponseOutcome::Rewrite(BrokerAddressResponse::from_produce(response))
                    }
                }
            }
            ResponseAction::CheckAuthorization(rejections) => {
                self.decode_produce_response(prefix, frame, rejections)?;
                ResponseOutcome::Replace(Vec::new())
            }
            ResponseAction::RewriteAddresses(decoder) => {
                let mut response = self.decode_address_response(decoder, prefix, frame)?;
                match response.list_brokers().is_empty() {
                    true => ResponseOutcome::Relay,
                    false => ResponseOutcome::Rewrite(response),
                }
            }
            ResponseAction::CheckAuthentication => {
                match self.decode_address_response(
                    AddressResponseDecoder::METADATA,
                    prefix,
                    frame,
                )? {
                    metadata if self.authenticated => ResponseOutcome::UpdateBrokers(metadata),
                    _ => return Err(ProtocolError::NotAuthenticated),
                }
            }
        })
    }

    /// Returns the attachments of the rejected partitions that the client may write to, according
    /// to the responses handled since the last call.
    pub fn take_authorized_attachments(&mut self) -> Vec<A> {
        std::mem::take(&mut self.authorized)
    }

    /// Decodes a Produce response and writes `rejections` into it.
    fn decode_produce_response(
        &mut self,
        prefix: RequestHeaderPrefix,
        frame: &[u8],
        rejections: Vec<PartitionRejection<A>>,
    ) -> Result<DecodedResponse<ProduceResponse>, ProtocolError> {
        let mut response = DecodedResponse::decode(frame, prefix.version)?;
        self.topic_tracker.observe_produce_response(&response.body);
        if !rejections.is_empty() {
            rejection::apply_rejections(&mut response.body, rejections, &mut self.authorized)?;
        }
        Ok(response)
    }

    fn decode_address_response(
        &mut self,
        decoder: AddressResponseDecoder,
        prefix: RequestHeaderPrefix,
        frame: &[u8],
    ) -> Result<Box<BrokerAddressResponse>, WireFormatError> {
        let response = decoder.decode_frame(frame, prefix.version)?;
        self.update_authentication(&response);
        Ok(response)
    }

    fn update_authentication(&mut self, response: &BrokerAddressResponse) {
        if !self.authenticated && response.lists_all_brokers() {
            self.authenticated = true;
            self.principal = self.sasl.format_principal().or(self.principal.take());
        }
    }

    fn push_in_flight(&mut self, prefix: Option<RequestHeaderPrefix>, action: ResponseAction<A>) {
        self.in_flight.push_back(InFlightRequest { prefix, action });
    }
}

/// Encodes the frame of a request that the proxy itself originates.
pub fn encode_proxy_request<R: Request>(request: &R, version: i16) -> Result<Vec<u8>, EncodeError> {
    let mut header = Vec::new();
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_client_id(Some(StrBytes::from_static_str("schemagate")))
        .encode(&mut header, R::header_version(version))
        .map_err(|_| EncodeError { version })?;
    frame::encode_frame(&header, request, version)
}
