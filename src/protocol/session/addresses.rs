//! Rewrites the six response types that contain broker addresses. A client that received a broker's
//! real address would bypass the proxy, so each address is replaced, or removed if the proxy has no
//! advertised address for that broker.
//!
//! Fetch responses also contain addresses in later versions, so Fetch is capped below those.

use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::{
    ApiKey, BrokerId, DescribeClusterResponse, FindCoordinatorResponse, MetadataResponse,
    ProduceResponse, ShareAcknowledgeResponse, ShareFetchResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::response::DecodedResponse;
use crate::protocol::address::HostPort;
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::frame::{self, EncodeError};
use crate::protocol::wire::scanner::metadata::get_empty_metadata_tail;

#[derive(Debug)]
pub struct BrokerAddressResponse(BrokerAddressMessage);

#[derive(Debug)]
enum BrokerAddressMessage {
    Metadata(DecodedResponse<MetadataResponse>),
    FindCoordinator(DecodedResponse<FindCoordinatorResponse>),
    DescribeCluster(DecodedResponse<DescribeClusterResponse>),
    Produce(DecodedResponse<ProduceResponse>),
    ShareFetch(DecodedResponse<ShareFetchResponse>),
    ShareAcknowledge(DecodedResponse<ShareAcknowledgeResponse>),
}

/// Decodes the responses of one API that contains broker addresses.
#[derive(Clone, Copy, Debug)]
pub(super) struct AddressResponseDecoder(
    fn(&[u8], i16) -> Result<BrokerAddressMessage, WireFormatError>,
);

impl AddressResponseDecoder {
    pub(super) const METADATA: Self = Self(|frame, version| {
        DecodedResponse::decode(frame, version).map(BrokerAddressMessage::Metadata)
    });

    /// Returns `None` if responses to `api` contain no addresses, and for Produce, whose responses
    /// the session decodes itself.
    pub(super) fn for_api(api: ApiKey) -> Option<Self> {
        macro_rules! build_decoder {
            ($variant:path) => {
                Self(|frame, version| DecodedResponse::decode(frame, version).map($variant))
            };
        }
        Some(match api {
            ApiKey::Metadata => Self::METADATA,
            ApiKey::FindCoordinator => build_decoder!(BrokerAddressMessage::FindCoordinator),
            ApiKey::DescribeCluster => build_decoder!(BrokerAddressMessage::DescribeCluster),
            ApiKey::ShareFetch => build_decoder!(BrokerAddressMessage::ShareFetch),
            ApiKey::ShareAcknowledge => build_decoder!(BrokerAddressMessage::ShareAcknowledge),
            _ => return None,
        })
    }

    pub(super) fn decode_frame(
        self,
        frame: &[u8],
        version: i16,
    ) -> Result<Box<BrokerAddressResponse>, WireFormatError> {
        Ok(Box::new(BrokerAddressResponse(self.0(frame, version)?)))
    }
}

impl BrokerAddressResponse {
    pub(super) fn from_produce(response: DecodedResponse<ProduceResponse>) -> Box<Self> {
        Box::new(Self(BrokerAddressMessage::Produce(response)))
    }

    /// Decodes the part of a Metadata frame before its topics. [`Self::encode`] then returns only
    /// that part, with a length prefix that includes the rest of the frame.
    pub(super) fn from_metadata_head(
        head: &[u8],
        version: i16,
    ) -> Result<Box<Self>, WireFormatError> {
        let empty_tail = get_empty_metadata_tail(version);
        let mut response = DecodedResponse::decode(&[head, empty_tail].concat(), version)?;
        let frame_size = frame::peek_frame_size(head).unwrap_or_default();
        response.omit_tail(empty_tail.len(), frame_size.saturating_sub(head.len()));
        Ok(Box::new(Self(BrokerAddressMessage::Metadata(response))))
    }

    /// Whether this response lists every live broker. During authentication the list is empty.
    pub fn lists_all_brokers(&self) -> bool {
        matches!(&self.0, BrokerAddressMessage::Metadata(metadata) if !metadata.body.brokers.is_empty())
    }

    /// Returns the node id and real address of each listed broker.
    pub fn list_brokers(&mut self) -> Vec<(i32, HostPort)> {
        let mut brokers = Vec::new();
        self.retain_brokers(|node_id, host, port| {
            if let Ok(port) = u16::try_from(*port) {
                let host = host.to_string();
                brokers.push((node_id, HostPort { host, port }));
            }
            true
        });
        brokers
    }

    /// Replaces each broker's address with the result of `get_advertised`, and removes the brokers
    /// for which that is `None`.
    pub fn rewrite_addresses(&mut self, get_advertised: impl Fn(i32) -> Option<HostPort>) {
        self.retain_brokers(|node_id, host, port| {
            let address = get_advertised(node_id)
                .map(|advertised| (advertised.host.into(), advertised.port.into()));
            address.map(|address| (*host, *port) = address).is_some()
        });
    }

    pub fn encode(&self) -> Result<Vec<u8>, EncodeError> {
        match &self.0 {
            BrokerAddressMessage::Metadata(response) => response.encode(),
            BrokerAddressMessage::FindCoordinator(response) => response.encode(),
            BrokerAddressMessage::DescribeCluster(response) => response.encode(),
            BrokerAddressMessage::Produce(response) => response.encode(),
            BrokerAddressMessage::ShareFetch(response) => response.encode(),
            BrokerAddressMessage::ShareAcknowledge(response) => response.encode(),
        }
    }

    fn retain_brokers(
        &mut self,
        mut should_retain: impl FnMut(i32, &mut StrBytes, &mut i32) -> bool,
    ) {
        // A failed lookup has node -1 and no host.
        let mut should_retain = |node_id: BrokerId, host: &mut StrBytes, port: &mut i32| {
            node_id.0 < 0 || host.is_empty() || should_retain(node_id.0, host, port)
        };
        macro_rules! retain_in_list {
            ($list:expr, $id:ident) => {
                $list.retain_mut(|broker| {
                    should_retain(broker.$id, &mut broker.host, &mut broker.port)
                })
            };
        }
        macro_rules! retain_coordinator {
            ($entry:expr) => {
                if !should_retain($entry.node_id, &mut $entry.host, &mut $entry.port) {
                    $entry.error_code = ResponseError::CoordinatorNotAvailable.code();
                    ($entry.node_id, $entry.host, $entry.port) =
                        (BrokerId(-1), StrBytes::new(), -1);
                }
            };
        }
        match &mut self.0 {
            BrokerAddressMessage::Metadata(response) => {
                retain_in_list!(response.body.brokers, node_id)
            }
            BrokerAddressMessage::DescribeCluster(response) => {
                retain_in_list!(response.body.brokers, broker_id)
            }
            BrokerAddressMessage::Produce(response) => {
                retain_in_list!(response.body.node_endpoints, node_id)
            }
            BrokerAddressMessage::ShareFetch(response) => {
                retain_in_list!(response.body.node_endpoints, node_id)
            }
            BrokerAddressMessage::ShareAcknowledge(response) => {
                retain_in_list!(response.body.node_endpoints, node_id)
            }
            BrokerAddressMessage::FindCoordinator(response) => {
                retain_coordinator!(response.body);
                for entry in &mut response.body.coordinators {
                    retain_coordinator!(entry);
                }
            }
        }
    }
}
