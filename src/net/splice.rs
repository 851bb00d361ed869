//! Moves bytes between two plaintext sockets inside the kernel, which saves two copies.
//!
//! The bytes pass through a thread-local pipe, which is always left empty: bytes that the
//! destination does not accept immediately are read into an ordinary buffer.

use std::cell::RefCell;
use std::io::{self, PipeReader, PipeWriter, Read};

use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::memory::buffer::{CHUNK_BYTES, LeasedBuffer};

thread_local! {
    static PIPE: RefCell<Option<(PipeReader, PipeWriter)>> = const { RefCell::new(None) };
}

/// Reads up to `len` bytes from `source`, and returns how many of them were written to `sink`. The
/// remainder is stored in `overflow`, which must be empty. If the result is 0 and `overflow` is
/// still empty, the caller must fall back to a normal read, which also surfaces any error on either
/// socket. `None` means that `source` has no data yet.
pub(super) fn splice_sockets(
    source: &TcpStream,
    sink: &TcpStream,
    len: usize,
    overflow: &mut LeasedBuffer,
) -> io::Result<Option<usize>> {
    // Creating the pipe fails if file descriptors are exhausted.
    let Some((pipe_reader, pipe_writer)) = PIPE.take().or_else(|| create_pipe().ok()) else {
        return Ok(Some(0));
    };
    let (flags, len) = (SpliceFlags::NONBLOCK, len.min(overflow.free_len()));
    let fill_pipe = || Ok(splice(source, None, &pipe_writer, None, len, flags)?);
    let bytes_written = match source.try_io(Interest::READABLE, fill_pipe) {
        Ok(bytes_read @ 1..) => {
            let bytes_written =
                splice(&pipe_reader, None, sink, None, bytes_read, flags).unwrap_or(0);
            (&pipe_reader).read_exact(overflow.append_zeros(bytes_read - bytes_written))?;
            Some(bytes_written)
        }
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
        Ok(0) | Err(_) => Some(0),
    };
    PIPE.set(Some((pipe_reader, pipe_writer)));
    Ok(bytes_written)
}

fn create_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (pipe_reader, pipe_writer) = io::pipe()?;
    // If resizing fails, the default size only costs more system calls.
    let _ = fcntl_setpipe_size(&pipe_writer, CHUNK_BYTES);
    Ok((pipe_reader, pipe_writer))
}
