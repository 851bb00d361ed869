//! The benchmark environment: the proxies under test, the schemas and the topics.

use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::time::ClockId;
use tempfile::TempDir;

use crate::client::BenchClient;
use crate::datasets::{self, Dataset};
use crate::process::{self, ChildProcess, ProxyProcess};

/// Each topic is named after its policy, and `unvalidated` has no policy.
const POLICIES: &str = "
[[policy]]
topics = ['validated', 'partitioned', 'stored']
value.subject = '*'
[[policy]]
topics = 'audited'
mode = 'audit'
value.subject = '*'
[[policy]]
topics = 'keyed'
key = { subject = '*', framing = 'header' }
value = { subject = '*', framing = 'header' }
[[policy]]
topics = 'unframed'
value = { subject = 'event', framing = 'none' }
[[policy]]
topics = 'with_rule'
value = { subject = '*', rules = [{ name = 'some', expr = 'message.quantity > 0' }] }
[[policy]]
topics = 'with_dead_letters'
dead_letter = 'dead_letters'
value.subject = '*'
";
const TOPICS: [&str; 8] = [
    "validated",
    "unvalidated",
    "audited",
    "keyed",
    "unframed",
    "with_rule",
    "with_dead_letters",
    "dead_letters",
];
pub(crate) const PARTITION_COUNT: i32 = 500;
/// The schema ids of the copies of the order schema.
pub(crate) const SCHEMA_COPY_IDS: std::ops::Range<u32> = 100..200;

pub(crate) struct BenchEnvironment {
    pub(crate) broker: SocketAddr,
    /// The order, event and wide shapes.
    pub(crate) shapes: Vec<Dataset>,
    pub(crate) extra_shapes: Vec<Dataset>,
    pub(crate) dir: TempDir,
}

/// A running proxy.
pub(crate) enum ProxyUnderTest {
    HaProxy(ChildProcess, SocketAddr),
    Schemagate(ProxyProcess),
}

/// The transport between clients and a proxy. The broker connection is always plaintext.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClientTransport {
    Plaintext,
    Tls,
}

impl BenchEnvironment {
    pub(crate) fn new(broker: SocketAddr) -> Self {
        let environment = Self {
            broker,
            shapes: datasets::build_standard_datasets(),
            extra_shapes: datasets::build_atypical_datasets(),
            dir: tempfile::tempdir().unwrap(),
        };
        let mut ids = String::new();
        let mut add_schema = |subject: &str, id, schema: &str| {
            process::write_file(
                environment.dir.path(),
                &format!("schemas/{subject}/1.avsc"),
                schema,
            );
            ids += &format!("subjects.{subject}.1.id = {id}\n");
        };
        for shape in environment.shapes.iter().chain(&environment.extra_shapes) {
            add_schema(shape.name, environment.get_schema_id(shape), &shape.schema);
        }
        for id in SCHEMA_COPY_IDS {
            add_schema(
                &format!("copy{id}"),
                id,
                &environment.shapes[0]
                    .schema
                    .replace("bench", &format!("copy{id}")),
            );
        }
        process::write_file(environment.dir.path(), "schemas/ids.toml", &ids);
        let mut admin = BenchClient::connect_plaintext(broker);
        TOPICS.iter().for_each(|topic| admin.create_topic(topic, 1));
        admin.create_topic("partitioned", PARTITION_COUNT);
        admin.create_topic("stored", 1);
        environment.make_certificate();
        environment
    }

    pub(crate) fn get_schema_id(&self, shape: &Dataset) -> u32 {
        self.shapes
            .iter()
            .chain(&self.extra_shapes)
            .position(|candidate| candidate.name == shape.name)
            .unwrap() as u32
            + 1
    }

    pub(crate) fn resolve_path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Starts HAProxy and schemagate, and returns them in that order.
    pub(crate) fn start_proxies(&self, transport: ClientTransport) -> [ProxyUnderTest; 2] {
        [
            self.start_haproxy(transport, self.broker),
            ProxyUnderTest::Schemagate(self.start_schemagate(transport)),
        ]
    }

    pub(crate) fn start_schemagate(&self, transport: ClientTransport) -> ProxyProcess {
        self.start_schemagate_with_policies(transport, "")
    }

    pub(crate) fn start_schemagate_with_policies(
        &self,
        transport: ClientTransport,
        extra_policies: &str,
    ) -> ProxyProcess {
        let (pem, schemas) = (self.resolve_path("both.pem"), self.resolve_path("schemas"));
        let tls = match transport {
            ClientTransport::Plaintext => String::new(),
            ClientTransport::Tls => format!("tls = {{ cert = {pem:?}, key = {pem:?} }}"),
        };
        let settings = format!("{tls}\n[registry]\ndir = {schemas:?}\n{POLICIES}{extra_policies}");
        ProxyProcess::start(
            tempfile::tempdir().unwrap(),
            &self.broker.to_string(),
            &settings,
        )
    }

    /// Sets `tune.bufsize`, because with the default of 16 KiB HAProxy would use up to a third more
    /// CPU.
    pub(crate) fn start_haproxy(
        &self,
        transport: ClientTransport,
        broker: SocketAddr,
    ) -> ProxyUnderTest {
        let address = process::find_free_port_range();
        let tls = match transport {
            ClientTransport::Plaintext => String::new(),
            ClientTransport::Tls => format!("ssl crt {}", self.resolve_path("both.pem").display()),
        };
        let config = format!(
            "global\n maxconn 1100\n tune.bufsize 262144\n\
             defaults\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n\
             listen kafka\n bind {address} {tls}\n server broker {broker}\n"
        );
        let config = process::write_file(self.dir.path(), "haproxy.cfg", &config);
        let haproxy = Command::new("haproxy")
            .args(["-q", "-db", "-f"])
            .arg(config)
            .spawn();
        let haproxy = ChildProcess(haproxy.expect("haproxy must be on PATH"));
        process::wait_until("HAProxy listens", || TcpStream::connect(address).is_ok());
        ProxyUnderTest::HaProxy(haproxy, address)
    }

    fn make_certificate(&self) {
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout - -out -";
        let output = Command::new("openssl").args(arguments.split(' ')).output();
        std::fs::write(
            self.resolve_path("both.pem"),
            output.expect("openssl must be on PATH").stdout,
        )
        .unwrap();
    }

    pub(crate) fn connect_client(
        &self,
        proxy: &ProxyUnderTest,
        transport: ClientTransport,
    ) -> BenchClient {
        match transport {
            ClientTransport::Plaintext => BenchClient::connect_plaintext(proxy.get_address()),
            ClientTransport::Tls => BenchClient::connect_tls(
                proxy.get_address(),
                Path::new(&self.resolve_path("both.pem")),
            ),
        }
    }
}

impl ProxyUnderTest {
    pub(crate) fn get_address(&self) -> SocketAddr {
        match self {
            Self::HaProxy(_, address) => *address,
            Self::Schemagate(schemagate) => schemagate.bootstrap,
        }
    }

    pub(crate) fn as_schemagate(&self) -> Option<&ProxyProcess> {
        match self {
            Self::HaProxy(..) => None,
            Self::Schemagate(schemagate) => Some(schemagate),
        }
    }

    /// Returns the user and system CPU seconds that the proxy spends during `operation`, and its
    /// result.
    pub(crate) fn measure_cpu_seconds<T>(&self, operation: impl FnOnce() -> T) -> (f64, T) {
        let (Self::HaProxy(process, _) | Self::Schemagate(ProxyProcess { process, .. })) = self;
        let clock = ClockId::pid_cpu_clock_id(process.get_pid()).unwrap();
        let read_cpu_time = || Duration::from(clock.now().unwrap());
        let before = read_cpu_time();
        let result = operation();
        ((read_cpu_time() - before).as_secs_f64(), result)
    }
}
