//! Protocol errors. Each closes the connection.

use kafka_protocol::messages::ApiKey;

use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::frame::EncodeError;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("the client sent API key {0}, which the proxy does not know or does not relay")]
    UnknownApi(i16),
    #[error(
        "the client sent {0:?} v{1}, which the proxy did not advertise; \
         let it negotiate versions, or pin it to a Kafka release from 0.11 to 3.6"
    )]
    UnsupportedVersion(ApiKey, i16),
    #[error("SASL handshake v0 is relayed for PLAIN and SCRAM only; upgrade the client")]
    UnsupportedSaslV0Mechanism,
    #[error("the broker has not authenticated the connection; check the client's SASL settings")]
    NotAuthenticated,
    #[error("a Produce request must be validated before it is forwarded")]
    UnvalidatedProduce,
    #[error("the broker sent a response that matches no request")]
    UnexpectedResponse,
    #[error("the broker's Produce response omits the rejected partition {partition} of {topic:?}")]
    MissingPartition { topic: Box<str>, partition: i32 },
    #[error(transparent)]
    Malformed(#[from] WireFormatError),
    #[error(transparent)]
    Encode(#[from] EncodeError),
}
