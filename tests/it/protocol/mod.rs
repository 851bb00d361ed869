//! The wire format and the protocol session, without sockets.

mod batches;
mod scanner;
mod session;
