//! The memory budget, tested in process.

mod frame_pool;
