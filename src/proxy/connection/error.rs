//! Errors that close a connection.

use std::io;

use bytesize::ByteSize;

use crate::net::HTTP_ON_KAFKA_PORT_MESSAGE;
use crate::net::proxy_protocol::ProxyHeaderError;
use crate::protocol::session::ProtocolError;
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::frame::EncodeError;
use crate::proxy::produce::error::ProduceError;
use crate::proxy::routing::upstream::NonKafkaResponse;

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectionError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Malformed(#[from] WireFormatError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
    #[error(transparent)]
    Produce(#[from] ProduceError),
    #[error(transparent)]
    NonKafkaResponse(#[from] NonKafkaResponse),
    #[error(transparent)]
    ProxyHeader(#[from] ProxyHeaderError),
    #[error("it has sent no request beyond its handshakes, and new connections are being rejected")]
    Evicted,
    #[error("its certificate is rejected since listen.tls.crl changed: {0}")]
    Revoked(io::Error),
    #[error(
        "the client sent TLS to a plaintext port; \
         set listen.tls, or the client's security.protocol to PLAINTEXT or SASL_PLAINTEXT"
    )]
    TlsOnPlaintextPort,
    #[error("{HTTP_ON_KAFKA_PORT_MESSAGE}")]
    HttpOnKafkaPort,
    #[error(
        "a request of {size} is larger than {limit}; send smaller ones, or raise limits.request"
    )]
    RequestTooLarge { size: ByteSize, limit: ByteSize },
    #[error(
        "broker {node_id} is not known; if the cluster requires authentication, set kafka.client"
    )]
    UnknownBroker { node_id: i32 },
    #[error("the broker did not respond before the connection had drained")]
    ResponseTimeout,
    #[error("the broker closed the connection in the middle of a response")]
    TruncatedResponse,
}
