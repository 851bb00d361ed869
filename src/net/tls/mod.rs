//! TLS for client and broker connections, with hints for the likely cause of a failed handshake.

mod acceptor;
mod certificates;
mod connector;
mod error;
mod hints;
mod identity;
mod provider;
mod revocation;

pub use acceptor::{ClientTlsAcceptor, TlsPeerInfo};
pub use certificates::{
    get_peer_certificate_expiry, load_certificates, load_key_pair, read_earliest_expiry,
};
pub use connector::BrokerTlsConnector;
pub use error::TlsError;
pub use hints::{add_broker_tls_hint, is_client_certificate_error};
pub use revocation::{CrlCoverage, read_crl_coverage};
