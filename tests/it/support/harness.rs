//! Runs the real proxy between a test client and the fake broker and registry.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::broker::FakeBroker;
use super::kafka::{self, add_confluent_prefix, build_batch};
use super::process::{ProxyProcess, TIMEOUT, wait_until};
use super::registry::FakeRegistry;

pub(crate) struct TestHarness {
    pub(crate) broker: FakeBroker,
    pub(crate) registry: FakeRegistry,
    pub(crate) proxy: ProxyProcess,
}

pub(crate) struct TestClient {
    pub(crate) stream: TcpStream,
    pub(crate) version: i16,
}

impl TestHarness {
    /// Every topic is enforced, and schema 1 is the order schema under `orders-value`.
    pub(crate) fn new() -> Self {
        Self::with_settings("", "")
    }

    /// Adds settings to `[registry]`, and to the one `[[policy]]`.
    pub(crate) fn with_settings(registry_settings: &str, policy_settings: &str) -> Self {
        let (broker, registry) = (FakeBroker::start(), FakeRegistry::start());
        registry.register_schema(1, super::ORDER_SCHEMA, &["orders-value"]);
        let settings = format!(
            "[registry]\nurl = '{}'\n{registry_settings}\n[[policy]]\ntopics = ['*']\n{policy_settings}",
            registry.url
        );
        let proxy = ProxyProcess::start(
            tempfile::tempdir().unwrap(),
            &broker.address.to_string(),
            &settings,
        );
        Self {
            broker,
            registry,
            proxy,
        }
    }

    pub(crate) fn connect_client(&self) -> TestClient {
        TestClient::connect(self.proxy.bootstrap)
    }

    pub(crate) fn wait_for_held_requests(&self, expected_count: f64) {
        wait_until("requests are held", || {
            self.proxy.get_metric("schemagate_requests_held") == expected_count
        });
    }

    /// Starts a registry outage, and returns a client whose valid order is held until the registry
    /// responds.
    pub(crate) fn connect_client_with_held_request(&self) -> TestClient {
        self.registry.start_outage();
        let mut client = self.connect_client();
        client.send_order(1, &build_valid_batch(1));
        self.wait_for_held_requests(1.0);
        client
    }
}

/// Builds a batch of one valid order with schema `id`.
pub(crate) fn build_valid_batch(id: u32) -> Vec<u8> {
    build_batch(&[&add_confluent_prefix(id, &[2])])
}

/// Builds a batch of one order with schema 1 and an enum index out of range.
pub(crate) fn build_invalid_batch() -> Vec<u8> {
    build_batch(&[&add_confluent_prefix(1, &[14])])
}

impl TestClient {
    pub(crate) fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self {
            stream,
            version: 12,
        }
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    pub(crate) fn send(&mut self, request: &ProduceRequest) {
        self.write(&kafka::encode_request_frame(request, self.version, 7));
    }

    /// Sends `batch` to `orders` without waiting.
    pub(crate) fn send_order(&mut self, acks: i16, batch: &[u8]) {
        self.send(&kafka::build_produce_request(acks, &[("orders", 0, batch)]));
    }

    /// Returns the partition results of the next response, or `None` if the proxy closes the
    /// connection instead.
    pub(crate) fn read_partition_responses(&mut self) -> Option<Vec<PartitionProduceResponse>> {
        let frame = kafka::read_frame(&mut self.stream)?;
        let response: ProduceResponse = kafka::decode_response(&frame, self.version);
        Some(
            response
                .responses
                .into_iter()
                .flat_map(|topic| topic.partition_responses)
                .collect(),
        )
    }

    pub(crate) fn read_error_codes(&mut self) -> Option<Vec<i16>> {
        Some(
            self.read_partition_responses()?
                .iter()
                .map(|response| response.error_code)
                .collect(),
        )
    }

    /// Sends one batch, and returns the error code and message if it is rejected.
    pub(crate) fn produce_batch(&mut self, topic: &str, batch: &[u8]) -> Result<(), String> {
        self.send(&kafka::build_produce_request(1, &[(topic, 0, batch)]));
        match self
            .read_partition_responses()
            .expect("the proxy closed the connection")
            .remove(0)
        {
            response if response.error_code == 0 => Ok(()),
            response => Err(format!(
                "{}: {}",
                response.error_code,
                response.error_message.unwrap_or_default()
            )),
        }
    }
}
