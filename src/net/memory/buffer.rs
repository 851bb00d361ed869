//! The buffer of a [`LeasedReader`](crate::net::reader::LeasedReader), and the lease that accounts for
//! its memory.

use std::cell::RefCell;
use std::pin::pin;

use bytes::BufMut;
use futures_util::future::poll_immediate;

use super::budget::{BufferPools, MemoryLease, MemoryPool};
use super::frame_pool::{FrameLease, FrameSourceClass, FrameSourceGroup};

/// The default buffer size: large enough to read several requests in one system call.
pub(crate) const CHUNK_BYTES: usize = 256 << 10;
/// The buffer size once half of the pool is leased. A slow peer retains its buffer, and at this
/// size many more slow peers are needed to exhaust the pool.
const SMALL_BUFFER_BYTES: usize = 16 << 10;
/// The buffer size once the pool is exhausted. It is part of each connection's fixed overhead, so a
/// frame of this size, or a streamed response, never waits for memory.
pub(crate) const UNLEASED_BUFFER_BYTES: usize = 2 << 10;
const MAX_FREE_CHUNKS: usize = 4;
/// Data starts at a multiple of this. The kernel copies from the start of a page, and malloc starts
/// a large block 16 bytes into a page, which makes the copy 25 times slower on AMD's Zen 3.
const ALIGNMENT: usize = 64;

thread_local! {
    static FREE_CHUNKS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug)]
pub(crate) struct LeasedBuffer {
    /// Alignment padding, then consumed bytes, then unread bytes from index `start`.
    bytes: Vec<u8>,
    start: usize,
    lease: BufferLease,
}

#[derive(Debug, Default)]
pub(crate) enum BufferLease {
    #[default]
    Unleased,
    Fixed(MemoryLease),
    /// The buffer grows with the lease, and ends with the frame.
    Frame(FrameLease),
}

impl BufferLease {
    /// Whether other connections need this memory.
    pub(crate) fn is_contended(&self) -> bool {
        match self {
            Self::Unleased => false,
            Self::Fixed(lease) => lease.is_pool_nearly_full(),
            Self::Frame(lease) => lease.has_waiters(),
        }
    }

    pub(crate) fn is_from(&self, pool: &MemoryPool) -> bool {
        matches!(self, Self::Fixed(lease) if lease.is_from(pool))
    }
}

impl LeasedBuffer {
    /// Allocates a buffer for a read of unknown size. It is smaller when memory is short.
    #[inline]
    pub(crate) fn allocate_initial(pools: &BufferPools, class: FrameSourceClass) -> Self {
        let (lease, capacity) = try_lease_read_buffer(0, &pools.read_buffers, class)
            .unwrap_or((BufferLease::Unleased, UNLEASED_BUFFER_BYTES));
        let bytes = allocate_aligned(capacity);
        let start = bytes.len();
        Self {
            bytes,
            start,
            lease,
        }
    }

    pub(crate) fn lease(&self) -> &BufferLease {
        &self.lease
    }

    /// Frees the bytes, and returns the lease that accounted for them.
    pub(crate) fn into_lease(mut self) -> BufferLease {
        std::mem::take(&mut self.lease)
    }

    #[inline]
    pub(crate) fn unread_bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub(crate) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// The destination of the next read.
    #[inline]
    pub(crate) fn free_space_mut(&mut self) -> impl BufMut {
        self.free_space_and_lease().0
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn append_zeros(&mut self, len: usize) -> &mut [u8] {
        let end = self.bytes.len();
        self.bytes.resize(end + len, 0);
        &mut self.bytes[end..]
    }

    /// Returns [`LeasedBuffer::free_space_mut`] and the lease.
    #[inline]
    pub(crate) fn free_space_and_lease(&mut self) -> (impl BufMut, &BufferLease) {
        let free_len = self.free_len();
        ((&mut self.bytes).limit(free_len), &self.lease)
    }

    /// Waits until there is free space for more of a frame of `frame_size` bytes, which starts at
    /// the first unread byte and is incomplete. Cancel-safe.
    pub(crate) async fn reserve_free_space(
        &mut self,
        frame_size: usize,
        pools: &BufferPools,
        group: FrameSourceGroup,
    ) {
        let (received_bytes, free_len) = (self.unread_bytes().len(), self.free_len());
        if frame_size <= self.capacity() {
            if frame_size > received_bytes + free_len {
                self.compact_bytes();
            }
        } else if let BufferLease::Frame(lease) = &mut self.lease
            && lease.frame_size() == frame_size
        {
            if free_len == 0 {
                let capacity = lease.grow_beyond(received_bytes).await;
                self.grow_capacity(capacity);
            }
        } else if let Some((lease, capacity)) =
            try_lease_read_buffer(frame_size, &pools.read_buffers, group.class)
        {
            self.reallocate_buffer(capacity);
            self.lease = lease;
        } else {
            // Waiting while holding a frame lease could deadlock.
            if matches!(self.lease, BufferLease::Frame(_)) {
                self.lease = BufferLease::Unleased;
            }
            let pool = pools.select_frame_pool(frame_size, group.class);
            let mut lease = pool.open_lease(frame_size, group);
            let capacity = {
                let mut growth = pin!(lease.grow_beyond(received_bytes));
                match poll_immediate(&mut growth).await {
                    Some(capacity) => capacity,
                    None => {
                        self.shrink_towards(0);
                        growth.await
                    }
                }
            };
            self.reallocate_buffer(capacity);
            self.lease = BufferLease::Frame(lease);
        }
    }

    /// Shrinks the buffer if it is much larger than `len` and its unread bytes, so that a blocked
    /// connection does not hold a whole chunk.
    pub(crate) fn shrink_towards(&mut self, len: usize) {
        let len = len
            .max(self.unread_bytes().len())
            .max(UNLEASED_BUFFER_BYTES);
        let is_oversized = len < self.capacity() / 4;
        if is_oversized && let BufferLease::Fixed(lease) = &mut self.lease {
            match len {
                UNLEASED_BUFFER_BYTES => self.lease = BufferLease::Unleased,
                _ => lease.shrink_to(len),
            }
            self.reallocate_buffer(len);
        }
    }

    /// Moves the whole lease to `pool`, and grows the buffer if it is full. Returns whether there
    /// is free space to read into.
    pub(crate) fn try_grow_in(&mut self, pool: &MemoryPool) -> bool {
        let increment = (self.unread_bytes().len() / 4)
            .next_multiple_of(16 << 10)
            .max(16 << 10);
        if !self.lease.is_from(pool) {
            let capacity = self.unread_bytes().len() + increment;
            let Some(lease) = pool.try_lease(capacity) else {
                self.shrink_towards(0);
                return false;
            };
            self.reallocate_buffer(capacity);
            self.lease = BufferLease::Fixed(lease);
        } else if self.free_len() == 0 {
            if self.start >= increment {
                self.compact_bytes();
            } else if let BufferLease::Fixed(lease) = &mut self.lease
                && lease.try_grow(increment)
            {
                self.grow_capacity(self.capacity() + increment);
            }
        }
        self.free_len() > 0
    }

    /// Excludes the unused part of the alignment allowance. A buffer allocated for one large frame
    /// must end with that frame, or the start of the next would prevent its release.
    #[inline]
    pub(crate) fn free_len(&self) -> usize {
        (compute_padding(&self.bytes) + self.capacity()).saturating_sub(self.bytes.len())
    }

    fn capacity(&self) -> usize {
        self.bytes.capacity() - ALIGNMENT
    }

    /// Moves the unread bytes to the first aligned index.
    fn compact_bytes(&mut self) {
        let (padding, end) = (compute_padding(&self.bytes), self.bytes.len());
        if padding != self.start {
            let new_end = padding + end - self.start;
            self.bytes.resize(end.max(new_end), 0);
            self.bytes.copy_within(self.start..end, padding);
            self.bytes.truncate(new_end);
            self.start = padding;
        }
    }

    /// Unlike `reallocate_buffer`, this lets the allocator extend a large block without a copy.
    fn grow_capacity(&mut self, capacity: usize) {
        self.bytes
            .reserve_exact(capacity + ALIGNMENT - self.bytes.len());
        self.compact_bytes();
    }

    fn reallocate_buffer(&mut self, capacity: usize) {
        let mut bytes = allocate_aligned(capacity);
        let start = bytes.len();
        bytes.extend_from_slice(self.unread_bytes());
        recycle_buffer_chunk(std::mem::replace(&mut self.bytes, bytes));
        self.start = start;
    }
}

impl Drop for LeasedBuffer {
    #[inline]
    fn drop(&mut self) {
        recycle_buffer_chunk(std::mem::take(&mut self.bytes));
    }
}

/// Returns a lease of at least `len` bytes and its size, if `pool` has the capacity now.
#[inline]
fn try_lease_read_buffer(
    len: usize,
    pool: &MemoryPool,
    class: FrameSourceClass,
) -> Option<(BufferLease, usize)> {
    let is_authenticated = class != FrameSourceClass::UnauthenticatedClient;
    if is_authenticated
        && len <= CHUNK_BYTES
        && let Some(lease) = pool.try_lease_low_priority(CHUNK_BYTES)
    {
        return Some((BufferLease::Fixed(lease), CHUNK_BYTES));
    }
    let lease = match is_authenticated {
        _ if len > SMALL_BUFFER_BYTES => None,
        true => pool.try_lease(SMALL_BUFFER_BYTES),
        false => pool.try_lease_low_priority(SMALL_BUFFER_BYTES),
    };
    Some((BufferLease::Fixed(lease?), SMALL_BUFFER_BYTES))
}

/// Returns a vector that contains only padding, with capacity for `capacity` more bytes.
#[inline]
fn allocate_aligned(capacity: usize) -> Vec<u8> {
    let recycled = (capacity == CHUNK_BYTES).then(|| FREE_CHUNKS.with_borrow_mut(Vec::pop));
    let mut bytes =
        (recycled.flatten()).unwrap_or_else(|| Vec::with_capacity(capacity + ALIGNMENT));
    bytes.resize(compute_padding(&bytes), 0);
    bytes
}

#[inline]
fn compute_padding(bytes: &[u8]) -> usize {
    bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT
}

#[inline]
fn recycle_buffer_chunk(bytes: Vec<u8>) {
    if bytes.capacity() == CHUNK_BYTES + ALIGNMENT {
        // If the thread is exiting, `FREE_CHUNKS` is already destroyed and the chunk is
        // deallocated.
        let _ = FREE_CHUNKS.try_with(|free_chunks| {
            let mut free_chunks = free_chunks.borrow_mut();
            if free_chunks.len() < MAX_FREE_CHUNKS {
                free_chunks.push(bytes);
            }
        });
    }
}
