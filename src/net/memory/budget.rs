//! The memory budget: `limits.memory`, split into pools so that no kind of buffer can starve
//! another.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::frame_pool::{FramePool, FrameSourceClass};

/// The number of bytes per semaphore permit.
const UNIT_BYTES: usize = 1024;
const MAX_SMALL_FRAME_BYTES: usize = 64 << 10;
/// Covers the default request size limits of clients.
const MAX_MEDIUM_FRAME_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub struct MemoryBudget {
    pub requests: BufferPools,
    pub responses: BufferPools,
    /// For requests that wait for the registry, and for copies made by deferred audits.
    pub deferred: MemoryPool,
    /// For the errors of rejected batches, until the broker has responded.
    pub rejections: MemoryPool,
    /// For the decompression buffers and working memory of batches that are validated off the event
    /// loop, in each of the two queues.
    pub short_jobs: MemoryPool,
    pub long_jobs: MemoryPool,
    /// For the state that each connection caches for its topics.
    pub topic_states: MemoryPool,
}

/// The pools for one direction. Nothing waits for `read_buffers`, and a reader holds at most one
/// frame lease, so readers cannot deadlock across pools.
#[derive(Clone, Debug)]
pub struct BufferPools {
    pub(super) read_buffers: MemoryPool,
    unauthenticated_frames: FramePool,
    small_frames: FramePool,
    medium_frames: FramePool,
    large_frames: FramePool,
}

/// A pool for allocations whose whole size is leased at once.
#[derive(Clone, Debug)]
pub struct MemoryPool(Arc<MemoryPoolState>);

#[derive(Debug)]
struct MemoryPoolState {
    semaphore: Semaphore,
    total_units: usize,
}

/// Memory reserved from a pool until this is dropped.
#[derive(Debug)]
pub struct MemoryLease {
    units: usize,
    pool: MemoryPool,
}

impl MemoryBudget {
    pub fn new(total_bytes: usize) -> Self {
        let create_pool = |share| MemoryPool::new(total_bytes / 64 * share);
        let create_frame_pool = |share| FramePool::new(total_bytes / 64 * share);
        let (small_responses, large_responses) = (create_frame_pool(1), create_frame_pool(2));
        Self {
            requests: BufferPools {
                read_buffers: create_pool(4),
                unauthenticated_frames: create_frame_pool(1),
                small_frames: create_frame_pool(2),
                medium_frames: create_frame_pool(16),
                large_frames: create_frame_pool(13),
            },
            responses: BufferPools {
                read_buffers: create_pool(6),
                unauthenticated_frames: small_responses.clone(),
                small_frames: small_responses,
                medium_frames: large_responses.clone(),
                large_frames: large_responses,
            },
            deferred: create_pool(7),
            rejections: create_pool(2),
            short_jobs: create_pool(2),
            long_jobs: create_pool(6),
            topic_states: create_pool(2),
        }
    }
}

impl BufferPools {
    pub(super) fn select_frame_pool(
        &self,
        frame_size: usize,
        class: FrameSourceClass,
    ) -> &FramePool {
        match frame_size {
            _ if class == FrameSourceClass::UnauthenticatedClient => &self.unauthenticated_frames,
            _ if frame_size <= MAX_SMALL_FRAME_BYTES => &self.small_frames,
            _ if frame_size <= MAX_MEDIUM_FRAME_BYTES => &self.medium_frames,
            _ => &self.large_frames,
        }
    }
}

impl MemoryPool {
    fn new(bytes: usize) -> Self {
        let total_units = (bytes / UNIT_BYTES).min(u32::MAX as usize);
        Self(Arc::new(MemoryPoolState {
            semaphore: Semaphore::new(total_units),
            total_units,
        }))
    }

    pub(crate) fn get_total_bytes(&self) -> usize {
        self.0.total_units * UNIT_BYTES
    }

    /// Waits in FIFO order for a lease of `bytes`. A request above the pool's size is granted the
    /// whole pool, so that anything within the other limits can proceed, one at a time.
    pub async fn acquire_lease(&self, bytes: usize) -> MemoryLease {
        let bytes = bytes.min(self.get_total_bytes());
        let permit = self
            .0
            .semaphore
            .acquire_many(bytes.div_ceil(UNIT_BYTES) as u32);
        self.wrap_permit(permit.await.expect("pools are never closed"))
    }

    #[inline]
    pub fn try_lease(&self, bytes: usize) -> Option<MemoryLease> {
        let units = bytes.div_ceil(UNIT_BYTES).try_into().ok()?;
        Some(self.wrap_permit(self.0.semaphore.try_acquire_many(units).ok()?))
    }

    /// For optional allocations: fails if less than half of the pool would remain free.
    #[inline]
    pub fn try_lease_low_priority(&self, bytes: usize) -> Option<MemoryLease> {
        self.try_lease(bytes)
            .filter(|_| self.0.semaphore.available_permits() >= self.0.total_units / 2)
    }

    #[inline]
    fn wrap_permit(&self, permit: SemaphorePermit<'_>) -> MemoryLease {
        let (units, pool) = (permit.num_permits(), self.clone());
        permit.forget();
        MemoryLease { units, pool }
    }
}

impl MemoryLease {
    /// Returns all but `bytes` to the pool.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        let surplus = self.units.saturating_sub(bytes.div_ceil(UNIT_BYTES));
        self.units -= surplus;
        self.pool.0.semaphore.add_permits(surplus);
    }

    /// Whether less than an eighth of this lease's pool is free.
    pub(super) fn is_pool_nearly_full(&self) -> bool {
        self.pool.0.semaphore.available_permits() < self.pool.0.total_units / 8
    }

    pub(super) fn is_from(&self, pool: &MemoryPool) -> bool {
        Arc::ptr_eq(&self.pool.0, &pool.0)
    }

    /// Adds `bytes` from the same pool, if they are free now.
    pub(super) fn try_grow(&mut self, bytes: usize) -> bool {
        self.pool
            .try_lease(bytes)
            .map(|mut extra_lease| self.units += std::mem::take(&mut extra_lease.units))
            .is_some()
    }
}

impl Drop for MemoryLease {
    #[inline]
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
