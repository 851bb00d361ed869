//! A fake broker that records the requests it receives and responds as Kafka would.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, MetadataResponse, ProduceRequest, ProduceResponse,
};
use schemagate::protocol::wire::frame::RequestHeaderPrefix;

use super::kafka::{decode_request, encode_response_frame, read_frame, to_str_bytes};
use super::server::spawn_server;

pub(crate) struct FakeBroker {
    pub(crate) address: SocketAddr,
    state: Arc<Mutex<FakeBrokerState>>,
}

#[derive(Default)]
pub(crate) struct FakeBrokerState {
    /// Every Produce frame, as received.
    pub(crate) frames: Vec<Vec<u8>>,
    /// The batches that were written, with their topics.
    pub(crate) log: Vec<(String, Vec<u8>)>,
    /// Makes Metadata responses list no brokers, as during SASL authentication.
    pub(crate) unauthenticated: bool,
    /// The size of every Fetch response's body.
    pub(crate) fetch_bytes: usize,
    /// The frame that answers every request with this correlation id, whatever its API.
    pub(crate) fixed_response: Option<(i32, Arc<[u8]>)>,
}

impl FakeBroker {
    /// Writes to topics whose names start with `forbidden` are rejected with error code 29.
    pub(crate) fn start() -> Self {
        let (address, state) = spawn_server(serve_connection);
        Self { address, state }
    }

    /// The broker does not respond while the returned guard is held.
    pub(crate) fn lock_state(&self) -> MutexGuard<'_, FakeBrokerState> {
        self.state.lock().unwrap()
    }

    pub(crate) fn get_received_batches(&self) -> Vec<Vec<u8>> {
        self.lock_state()
            .log
            .iter()
            .map(|(_, batch)| batch.clone())
            .collect()
    }
}

/// Returns `len` bytes for the body of a Fetch response. The proxy does not parse it, so it need
/// not be valid.
pub(crate) fn build_fetch_body(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8).collect()
}

fn serve_connection(mut stream: TcpStream, state: &Mutex<FakeBrokerState>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    loop {
        let frame = read_frame(&mut stream)?;
        let RequestHeaderPrefix {
            api_key,
            version,
            correlation_id,
        } = RequestHeaderPrefix::parse(&frame).ok()?;
        let mut state = state.lock().ok()?;
        if let Some((_, response)) = state
            .fixed_response
            .clone()
            .filter(|(id, _)| *id == correlation_id)
        {
            drop(state);
            stream.write_all(&response).ok()?;
            continue;
        }
        let response = match ApiKey::try_from(api_key).ok()? {
            ApiKey::ApiVersions => {
                encode_response_frame(&ApiVersionsResponse::default(), version, correlation_id)
            }
            ApiKey::Metadata => {
                let port = stream.local_addr().ok()?.port().into();
                let broker = MetadataResponseBroker::default().with_node_id(1.into());
                let broker = (!state.unauthenticated)
                    .then(|| broker.with_host(to_str_bytes("127.0.0.1")).with_port(port));
                let metadata =
                    MetadataResponse::default().with_brokers(broker.into_iter().collect());
                encode_response_frame(&metadata, version, correlation_id)
            }
            ApiKey::Produce => {
                let request: ProduceRequest = decode_request(&frame, version);
                state.frames.push(frame);
                let response = append_records(&request, &mut state);
                let mut partition_responses = response
                    .responses
                    .iter()
                    .flat_map(|topic| &topic.partition_responses);
                match request.acks {
                    0 if partition_responses
                        .any(|partition_response| partition_response.error_code != 0) =>
                    {
                        return None;
                    }
                    0 => continue,
                    _ => encode_response_frame(&response, version, correlation_id),
                }
            }
            ApiKey::Fetch => {
                let len = state.fetch_bytes as i32 + 4;
                [
                    &len.to_be_bytes()[..],
                    &correlation_id.to_be_bytes(),
                    &build_fetch_body(state.fetch_bytes),
                ]
                .concat()
            }
            _ => return None,
        };
        drop(state);
        stream.write_all(&response).ok()?;
    }
}

fn append_records(request: &ProduceRequest, state: &mut FakeBrokerState) -> ProduceResponse {
    let topics = request.topic_data.iter().map(|topic| {
        let partitions = topic.partition_data.iter().map(|partition| {
            let records = partition
                .records
                .as_ref()
                .expect("Kafka sends no response to null records");
            let partition_response =
                PartitionProduceResponse::default().with_index(partition.index);
            if topic.name.starts_with("forbidden") {
                partition_response.with_error_code(29)
            } else if records.is_empty() {
                partition_response.with_error_code(87)
            } else {
                state.log.push((topic.name.to_string(), records.to_vec()));
                partition_response.with_base_offset(state.log.len() as i64 - 1)
            }
        });
        let response = TopicProduceResponse::default().with_name(topic.name.clone());
        response.with_partition_responses(partitions.collect())
    });
    ProduceResponse::default().with_responses(topics.collect())
}
