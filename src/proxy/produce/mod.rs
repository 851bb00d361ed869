//! Validates the partitions of Produce requests, and decides what is forwarded.

mod audit;
pub(super) mod error;
mod inline;
pub(super) mod offload;
mod rewriter;
mod topic_cache;
mod topic_state;
pub(super) mod validator;
