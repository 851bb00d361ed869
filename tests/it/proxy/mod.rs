//! The running proxy between a fake broker and a fake registry.

mod connection_limit;
mod memory;
mod rejections;
mod relay;
mod reload;
mod streaming;
