//! A buffered reader that leases its memory from the budget, and only while it has data.
//!
//! Frames are validated and forwarded directly from this buffer. While a request waits for the
//! registry, the buffer also queues the requests that follow it.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BufMut;
use futures_util::future::poll_immediate;
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;
use tokio_util::either::Either;

use super::memory::budget::{BufferPools, MemoryPool};
use super::memory::buffer::{BufferLease, CHUNK_BYTES, LeasedBuffer};
use super::memory::frame_pool::{FrameSourceClass, FrameSourceGroup};
use super::{StreamReadHalf, StreamWriteHalf, stall};

const INITIAL_READ_BYTES_AFTER_LARGE_FRAME: usize = 4 << 10;
const MAX_ARRIVAL_TIMES: usize = 1024;

#[derive(Debug)]
pub struct LeasedReader<'a> {
    source: &'a mut StreamReadHalf,
    pools: &'a BufferPools,
    group: FrameSourceGroup,
    buffer: Option<LeasedBuffer>,
    /// Bytes consumed since the stream began.
    position: u64,
    /// The end position and time of each read. `None` unless enabled by `with_arrival_times`.
    arrival_times: Option<VecDeque<(u64, Instant)>>,
    is_eof: bool,
    /// The next frame may be large too, and bytes read before its size is known must be copied to a
    /// larger buffer.
    last_frame_large: bool,
}

impl<'a> LeasedReader<'a> {
    pub fn new(
        source: &'a mut StreamReadHalf,
        pools: &'a BufferPools,
        group: FrameSourceGroup,
    ) -> Self {
        Self {
            source,
            pools,
            group,
            buffer: None,
            position: 0,
            arrival_times: None,
            is_eof: false,
            last_frame_large: false,
        }
    }

    /// Enables recording of the times that [`LeasedReader::get_arrival_time`] returns.
    pub fn with_arrival_times(mut self) -> Self {
        self.arrival_times = Some(VecDeque::new());
        self
    }

    /// Sets the class under which later frames lease their memory.
    #[inline]
    pub fn set_source_class(&mut self, class: FrameSourceClass) {
        self.group.class = class;
    }

    #[inline]
    pub fn buffered_bytes(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], LeasedBuffer::unread_bytes)
    }

    /// Returns the time by which the first `len` buffered bytes had all arrived.
    pub fn get_arrival_time(&self, len: usize) -> Instant {
        let end = self.position + len as u64;
        let recorded = self.arrival_times.as_ref().and_then(|arrival_times| {
            arrival_times.get(arrival_times.partition_point(|&(read_end, _)| read_end < end))
        });
        recorded.map_or_else(Instant::now, |&(_, time)| time)
    }

    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.consume_and_take_buffer(len);
    }

    /// Returns the buffer if it has become empty.
    #[inline]
    fn consume_and_take_buffer(&mut self, len: usize) -> Option<LeasedBuffer> {
        self.position += len as u64;
        if let Some(arrival_times) = &mut self.arrival_times {
            let is_consumed = |(read_end, _): &mut (u64, Instant)| *read_end <= self.position;
            while arrival_times.pop_front_if(is_consumed).is_some() {}
        }
        if let Some(buffer) = &mut self.buffer {
            buffer.consume(len);
        }
        self.buffer
            .take_if(|buffer| buffer.unread_bytes().is_empty())
    }

    /// The common wait path: if nothing is buffered, reads once the source has data. It leases a
    /// buffer only while the source may have data, and never waits for memory.
    #[inline]
    pub fn poll_first_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.buffer.is_some() || self.is_eof {
            return Poll::Ready(Ok(()));
        }
        // A TLS session can have buffered data when its socket has none.
        if let Either::Left(plaintext) = &*self.source {
            ready!(plaintext.as_ref().poll_read_ready(context))?;
        }
        self.poll_read_into(
            LeasedBuffer::allocate_initial(self.pools, self.group.class),
            context,
        )
    }

    /// Reads until `len` bytes are buffered. Returns `false` if the stream ends first. While memory
    /// is short, the source is not read. Cancel-safe.
    ///
    /// Pass a frame's whole size at once where it is known. If `len` is raised in steps, the bytes
    /// of the earlier steps have no lease while the reader waits for memory.
    pub async fn fill_buffer(&mut self, len: usize) -> io::Result<bool> {
        let is_tls = matches!(self.source, Either::Right(_));
        while self.buffered_bytes().len() < len && !self.is_eof {
            let Some(buffer) = &mut self.buffer else {
                poll_fn(|context| self.poll_first_read(context)).await?;
                continue;
            };
            self.last_frame_large = len > CHUNK_BYTES;
            buffer.reserve_free_space(len, self.pools, self.group).await;
            let attempt = poll_immediate(self.source.read_buf(&mut buffer.free_space_mut())).await;
            let read_result = match attempt {
                Some(read_result) => read_result,
                None => {
                    buffer.shrink_towards(len);
                    let (mut free_space, lease) = buffer.free_space_and_lease();
                    tokio::select! { biased;
                        read_result = self.source.read_buf(&mut free_space) => read_result,
                        error = stall::wait_for_read_stall(lease, is_tls) => return Err(error),
                    }
                }
            };
            self.record_read(read_result)?;
        }
        Ok(self.buffered_bytes().len() >= len)
    }

    /// If nothing is buffered, splices up to `len` bytes to `sink` and returns their count. It may
    /// buffer further bytes. If the count is 0, the caller must fall back to a normal read.
    #[cfg(target_os = "linux")]
    pub async fn splice_to(&mut self, sink: &StreamWriteHalf, len: usize) -> io::Result<usize> {
        let (Either::Left(source), Either::Left(destination), None) =
            (&*self.source, sink, &self.buffer)
        else {
            return Ok(0);
        };
        loop {
            poll_fn(|context| source.as_ref().poll_read_ready(context)).await?;
            let mut overflow = LeasedBuffer::allocate_initial(self.pools, self.group.class);
            if let Some(bytes_written) = super::splice::splice_sockets(
                source.as_ref(),
                destination.as_ref(),
                len,
                &mut overflow,
            )? {
                self.position += bytes_written as u64;
                self.buffer = Some(overflow).filter(|overflow| !overflow.unread_bytes().is_empty());
                self.last_frame_large = true;
                return Ok(bytes_written);
            }
        }
    }

    /// Moves the buffer's lease to `pool`, if that has capacity, and reads once more. Returns
    /// `false` at the end of the stream. Fails if the buffer has been held for `hold_timeout` in a
    /// pool that other connections wait for. Cancel-safe.
    pub async fn move_lease_and_read(
        &mut self,
        pool: &MemoryPool,
        hold_timeout: Duration,
    ) -> io::Result<bool> {
        let hold_deadline = self.get_arrival_time(self.buffered_bytes().len()) + hold_timeout;
        let Some(buffer) = self.buffer.as_mut().filter(|_| !self.is_eof) else {
            return Ok(!self.is_eof);
        };
        if !buffer.try_grow_in(pool) {
            return match buffer.lease().is_from(pool) {
                true => pending().await,
                false => Err(stall::wait_for_hold_stall(buffer.lease(), hold_deadline).await),
            };
        }
        let read_result = self.source.read_buf(&mut buffer.free_space_mut()).await;
        Ok(self.record_read(read_result)? > 0)
    }

    /// Writes the first `len` buffered bytes to `sink`, and consumes them even if that fails.
    pub async fn forward_to(&mut self, sink: &mut StreamWriteHalf, len: usize) -> io::Result<()> {
        let mut bytes = &self.buffered_bytes()[..len];
        let attempt = poll_fn(|context| Poll::Ready(poll_write_all(sink, &mut bytes, context)));
        if let Poll::Ready(result) = attempt.await {
            self.consume(len);
            return result;
        }
        let unwritten_len = bytes.len();
        self.consume(len - unwritten_len);
        Box::pin(self.forward_to_blocked_sink(sink, unwritten_len)).await
    }

    /// Releases memory as `sink` accepts bytes.
    async fn forward_to_blocked_sink(
        &mut self,
        sink: &mut StreamWriteHalf,
        mut len: usize,
    ) -> io::Result<()> {
        while len > 0
            && let Some(buffer) = &mut self.buffer
        {
            buffer.shrink_towards(0);
            let bytes = &buffer.unread_bytes()[..len];
            let result = write_partial(sink, bytes, buffer.lease(), self.group.class).await;
            self.consume(*result.as_ref().unwrap_or(&len));
            len -= result?;
        }
        sink.flush().await
    }

    /// Consumes the first `len` buffered bytes, and writes `replacement` to `sink` instead. If that
    /// empties the buffer, it is freed and its lease accounts for `replacement`.
    pub async fn forward_replacement(
        &mut self,
        sink: &mut StreamWriteHalf,
        len: usize,
        mut replacement: &[u8],
    ) -> io::Result<()> {
        let mut retained_lease = (self
            .consume_and_take_buffer(len)
            .map(LeasedBuffer::into_lease))
        .unwrap_or_default();
        if let BufferLease::Fixed(lease) = &mut retained_lease {
            lease.shrink_to(replacement.len());
        }
        let lease = self
            .buffer
            .as_ref()
            .map_or(&retained_lease, LeasedBuffer::lease);
        while !replacement.is_empty() {
            let written_len = write_partial(sink, replacement, lease, self.group.class).await?;
            replacement = &replacement[written_len..];
        }
        drop(retained_lease);
        sink.flush().await
    }

    /// Releases unused memory. Call this before a wait that can be long.
    pub fn shrink_buffer(&mut self) {
        if let Some(buffer) = &mut self.buffer {
            buffer.shrink_towards(0);
        }
    }

    /// Reads into `buffer`, and retains it only if it received data.
    #[inline]
    fn poll_read_into(
        &mut self,
        mut buffer: LeasedBuffer,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        let mut free_space = buffer.free_space_mut().limit(if self.last_frame_large {
            INITIAL_READ_BYTES_AFTER_LARGE_FRAME
        } else {
            CHUNK_BYTES
        });
        let read_result = ready!(pin!(self.source.read_buf(&mut free_space)).poll(context));
        drop(free_space);
        self.last_frame_large = false;
        self.buffer = Some(buffer).filter(|buffer| !buffer.unread_bytes().is_empty());
        Poll::Ready(self.record_read(read_result).map(drop))
    }

    #[inline]
    fn record_read(&mut self, read_result: io::Result<usize>) -> io::Result<usize> {
        use io::ErrorKind::{ConnectionReset, UnexpectedEof};
        let len = match read_result {
            // Frames are length-prefixed, so truncation is detectable even without a TLS
            // close_notify.
            Err(error) if matches!(error.kind(), ConnectionReset | UnexpectedEof) => 0,
            read_result => read_result?,
        };
        self.is_eof = len == 0;
        let read_end = self.position + self.buffered_bytes().len() as u64;
        if let Some(arrival_times) = &mut self.arrival_times {
            if arrival_times.len() == MAX_ARRIVAL_TIMES {
                arrival_times.pop_back();
            }
            arrival_times.push_back((read_end, Instant::now()));
        }
        Ok(len)
    }
}

/// Writes as much as `sink` accepts now and leaves the remainder in `bytes`. Ready once everything
/// is flushed.
#[inline]
fn poll_write_all(
    sink: &mut StreamWriteHalf,
    bytes: &mut &[u8],
    context: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    while !bytes.is_empty() {
        match ready!(Pin::new(&mut *sink).poll_write(context, bytes))? {
            0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
            written => *bytes = &bytes[written..],
        }
    }
    Pin::new(sink).poll_flush(context)
}

/// Writes at least one byte that was read from a source of `class`. A write to a broker has no
/// timeout, because a broker enforces quotas by not reading.
async fn write_partial(
    sink: &mut StreamWriteHalf,
    bytes: &[u8],
    lease: &BufferLease,
    class: FrameSourceClass,
) -> io::Result<usize> {
    let written_len = match class {
        FrameSourceClass::Broker => stall::write_unless_stalled(sink, bytes, lease).await?,
        _ => sink.write(bytes).await?,
    };
    match written_len {
        0 => Err(io::ErrorKind::WriteZero.into()),
        _ => Ok(written_len),
    }
}
