//! The memory budget, and the buffers that are leased from it.

pub mod budget;
pub(crate) mod buffer;
pub mod frame_pool;
