//! A minimal Kafka client that sends prebuilt frames and reads the responses.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{CreateTopicsRequest, FetchRequest, ProduceResponse};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::kafka;
use crate::load::{PRODUCE_VERSION, ProduceWorkload};
use crate::process;

pub(crate) const INVALID_RECORD: i16 = 87;
const MAX_IN_FLIGHT: usize = 5;

/// Eight costly producers share the validation threads, so one of their batches can take a minute.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(300);

trait ReadWriteStream: Read + Write + Send {}
impl<T: Read + Write + Send> ReadWriteStream for T {}

pub(crate) struct BenchClient(Box<dyn ReadWriteStream>);

/// The totals that `send_load` sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct SentTotals {
    pub(crate) bytes: usize,
    pub(crate) record_count: usize,
}

impl BenchClient {
    pub(crate) fn connect_plaintext(address: SocketAddr) -> Self {
        Self(Box::new(connect_socket(address)))
    }

    pub(crate) fn connect_tls(address: SocketAddr, certificate: &Path) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            schemagate::net::tls::load_certificates(certificate).unwrap(),
        );
        let config = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
        let session = ClientConnection::new(config, address.ip().into()).unwrap();
        Self(Box::new(StreamOwned::new(session, connect_socket(address))))
    }

    /// The topics `stored` and `dead_letters` retain their records. The broker soon deletes those of
    /// other topics.
    pub(crate) fn create_topic(&mut self, name: &str, partition_count: i32) {
        let unlimited_retention = CreatableTopicConfig::default()
            .with_name(kafka::to_str_bytes("retention.bytes"))
            .with_value(Some(kafka::to_str_bytes("-1")));
        let topic = CreatableTopic::default()
            .with_name(kafka::to_str_bytes(name).into())
            .with_num_partitions(partition_count)
            .with_replication_factor(1)
            .with_configs(
                matches!(name, "stored" | "dead_letters")
                    .then_some(unlimited_retention)
                    .into_iter()
                    .collect(),
            );
        self.send_and_receive(&kafka::encode_request_frame(
            &CreateTopicsRequest::default().with_topics(vec![topic]),
            5,
            0,
        ));
        let tombstone = kafka::Batch::new(
            schemagate::protocol::wire::codec::CompressionCodec::None,
            &[Default::default()],
        )
        .encode();
        let partition_batches: Vec<_> = (0..partition_count)
            .map(|index| (name, index, &tombstone[..]))
            .collect();
        let first_request = kafka::encode_request_frame(
            &kafka::build_produce_request(1, &partition_batches),
            PRODUCE_VERSION,
            0,
        );
        process::wait_until("each partition has a leader", || {
            self.send_produce(&first_request) == 0
        });
    }

    pub(crate) fn send_frame(&mut self, frame: &[u8]) {
        self.0.write_all(frame).unwrap();
    }

    pub(crate) fn send_and_receive(&mut self, frame: &[u8]) -> Vec<u8> {
        self.send_frame(frame);
        self.receive_frame()
    }

    pub(crate) fn send_produce(&mut self, frame: &[u8]) -> i16 {
        self.send_frame(frame);
        self.read_error_code()
    }

    /// Returns the highest error code in the next Produce response.
    pub(crate) fn read_error_code(&mut self) -> i16 {
        let response: ProduceResponse =
            kafka::decode_response(&self.receive_frame(), PRODUCE_VERSION);
        response.responses[0]
            .partition_responses
            .iter()
            .map(|partition| partition.error_code)
            .max()
            .unwrap()
    }

    /// Sends at least `min_bytes` of record values, and asserts that every response has
    /// `expected_code`.
    pub(crate) fn send_load(
        &mut self,
        load: &ProduceWorkload,
        min_bytes: usize,
        expected_code: i16,
    ) -> SentTotals {
        let (mut sent, mut in_flight) = (SentTotals::default(), 0);
        let mut requests = load.requests.iter().cycle();
        while sent.bytes < min_bytes || in_flight > 0 {
            if sent.bytes < min_bytes && in_flight < MAX_IN_FLIGHT {
                let request = requests.next().unwrap();
                self.send_frame(&request.frame);
                sent.bytes += request.value_bytes;
                sent.record_count += request.record_count;
                in_flight += 1;
            } else {
                assert_eq!(self.read_error_code(), expected_code);
                in_flight -= 1;
            }
        }
        sent
    }

    /// Repeatedly fetches the first 1 MiB of `stored`, a consumer's default fetch size, until
    /// `min_bytes` are received.
    pub(crate) fn fetch_until_byte_count(&mut self, min_bytes: usize) -> usize {
        let partition = FetchPartition::default().with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default()
            .with_topic(kafka::to_str_bytes("stored").into())
            .with_partitions(vec![partition]);
        let request =
            kafka::encode_request_frame(&FetchRequest::default().with_topics(vec![topic]), 12, 0);
        let mut received_bytes = 0;
        while received_bytes < min_bytes {
            let len = self.send_and_receive(&request).len();
            assert!(len > 1 << 19, "the topic must have been filled");
            received_bytes += len;
        }
        received_bytes
    }

    pub(crate) fn receive_frame(&mut self) -> Vec<u8> {
        kafka::read_frame(&mut self.0).expect("the connection closed")
    }
}

fn connect_socket(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(RESPONSE_TIMEOUT)).unwrap();
    stream
}
