//! Dead letters: their stored format, and the writer that copies rejected batches.

pub(crate) mod format;
mod memory;
pub(crate) mod writer;
