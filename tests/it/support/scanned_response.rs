//! Drives a response scanner as the proxy does, and compares its output with kafka-protocol's decoder.

use std::fmt::Debug;

use kafka_protocol::messages::{MetadataRequest, MetadataResponse, ShareFetchResponse};
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request};
use schemagate::protocol::address::HostPort;
use schemagate::protocol::session::ProtocolSession;
use schemagate::protocol::wire::frame::{self, RequestHeaderPrefix};
use schemagate::protocol::wire::scanner::{ResponseScanStep, ResponseScanner};

use super::kafka::{to_str_bytes, try_decode_response};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct RelayedResponse {
    pub(crate) frame: Vec<u8>,
    pub(crate) confirmed_topics: Vec<String>,
}

/// Only brokers with odd ids have an advertised address.
pub(crate) fn get_advertised_address(node_id: i32) -> Option<HostPort> {
    (node_id % 2 == 1).then(|| HostPort {
        host: "proxy".into(),
        port: 1,
    })
}

/// Scans `response`, followed by the start of another frame, as it arrives in reads of
/// `read_sizes`, which repeat. Returns `None` if the proxy would close the connection.
pub(crate) fn scan_response<A>(
    session: &mut ProtocolSession<A>,
    mut scanner: ResponseScanner,
    response: &[u8],
    read_sizes: &[usize],
) -> Option<RelayedResponse> {
    let stream = [response, &[0xff; 16]].concat();
    let (mut start, mut end) = (0, 0);
    let mut read_sizes = read_sizes.iter().cycle();
    let mut output = RelayedResponse::default();
    loop {
        let confirm_topic = |topic: &str| output.confirmed_topics.push(topic.into());
        let required_end = match scanner
            .scan_bytes(&stream[start..end], confirm_topic)
            .ok()?
        {
            ResponseScanStep::NeedBytes(len) => {
                assert!(start + len > end);
                start + len
            }
            ResponseScanStep::Relay(len) => {
                output.frame.extend(&response[start..start + len]);
                start += len;
                start
            }
            ResponseScanStep::MetadataHead(len) => {
                let mut head = session
                    .handle_metadata_head(&stream[start..end][..len])
                    .ok()?;
                head.rewrite_addresses(get_advertised_address);
                output.frame.extend(head.encode().ok()?);
                start += len;
                start
            }
            ResponseScanStep::Overwrite(bytes) => {
                start += bytes.len();
                assert!(start <= end);
                output.frame.extend(bytes);
                start
            }
            ResponseScanStep::Finished => break,
        };
        assert!(required_end <= response.len());
        while end < required_end {
            end = stream.len().min(end + read_sizes.next()?);
        }
    }
    session.finish_streaming();
    assert_eq!(start, response.len());
    assert_eq!(
        frame::peek_frame_size(&output.frame),
        Some(output.frame.len())
    );
    Some(output)
}

/// If kafka-protocol decodes `response`, asserts that `output` differs only in broker addresses.
pub(crate) fn assert_matches_decoder(
    request: RequestHeaderPrefix,
    response: &[u8],
    output: &RelayedResponse,
) {
    if request.api_key != MetadataRequest::KEY {
        return assert_edited_response_matches(
            request,
            response,
            output,
            |expected: &mut ShareFetchResponse, actual| {
                if !std::mem::take(&mut expected.node_endpoints).is_empty() {
                    let padding = &actual.unknown_tagged_fields;
                    assert!(
                        padding
                            .iter()
                            .all(|(&tag, bytes)| tag >= 10_000
                                && bytes.iter().all(|&byte| byte == 0))
                    );
                    expected.unknown_tagged_fields = padding.clone();
                }
            },
        );
    }
    assert_edited_response_matches(
        request,
        response,
        output,
        |expected: &mut MetadataResponse, _| {
            expected.brokers.retain_mut(|broker| {
                if broker.node_id.0 < 0 || broker.host.is_empty() {
                    return true;
                }
                (broker.host, broker.port) = (to_str_bytes("proxy"), 1);
                get_advertised_address(broker.node_id.0).is_some()
            });
            let existing = expected.topics.iter().filter(|topic| topic.error_code == 0);
            let names: Vec<_> = existing
                .filter_map(|topic| Some(topic.name.as_ref()?.as_str()))
                .collect();
            assert_eq!(output.confirmed_topics, names);
        },
    );
}

fn assert_edited_response_matches<R: Decodable + HeaderVersion + Debug + PartialEq>(
    request: RequestHeaderPrefix,
    response: &[u8],
    output: &RelayedResponse,
    edit_expected: impl FnOnce(&mut R, &R),
) {
    if let Some(mut expected) = try_decode_response::<R>(response, request.version) {
        let actual = try_decode_response(&output.frame, request.version).unwrap();
        edit_expected(&mut expected, &actual);
        assert_eq!(actual, expected);
    }
}
