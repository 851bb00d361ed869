//! A pool that leases memory to frames as their bytes arrive.
//!
//! A partial frame holds memory while it waits for more, which could deadlock. The pool therefore
//! applies the banker's algorithm: a lease grows only if some order remains in which every partial
//! frame can be completed. A frame that cannot grow waits, and its socket is not read.
//!
//! A complete frame can hold its memory for long, for example while its broker is stalled. So that
//! such frames cannot block all others, part of the pool is a reserve, which only one frame of each
//! [`FrameSourceGroup`] may use at a time.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Poll, Waker};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

/// While three quarters of the pool stay free, a frame up to this size is leased in one step, which
/// avoids reallocation.
const MAX_EAGER_FRAME_BYTES: usize = 4 << 20;
/// Once the pool is nearly full, a frame that has received this much is leased its whole remainder
/// or nothing. Otherwise the last free memory would be spread over all frames, and they would
/// complete one at a time.
const MIN_COMMITTED_BYTES: usize = 16 << 10;

/// The kind of peer that a frame is read from.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum FrameSourceClass {
    UnauthenticatedClient,
    Client,
    /// A client that has produced before and has no request in flight, so neither its broker nor
    /// the registry is known to delay it.
    IdleProducer,
    Broker,
}

/// Connections whose frames are likely to be blocked by the same cause.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct FrameSourceGroup {
    pub broker_address: SocketAddr,
    pub class: FrameSourceClass,
}

#[derive(Clone, Debug)]
pub struct FramePool(Arc<Mutex<FramePoolState>>);

/// The memory of one frame, which is returned to the pool when this is dropped.
#[derive(Debug)]
pub struct FrameLease {
    pool: FramePool,
    id: FrameId,
    frame_size: usize,
}

/// Increases with each frame, so it orders frames by age.
type FrameId = u64;

#[derive(Debug, Default)]
struct FramePoolState {
    capacity: usize,
    free_bytes: usize,
    next_id: FrameId,
    frames: HashMap<FrameId, FrameAllocation>,
    /// The leased bytes of each partial frame, ordered by [`FrameAllocation::compute_required_bytes`].
    partial_frames: BTreeMap<(usize, FrameId), usize>,
    /// The sum of the values of `partial_frames`.
    partial_bytes: usize,
    waiters: BTreeMap<FrameId, FrameGrowthWaiter>,
    groups_in_reserve: HashSet<FrameSourceGroup>,
}

#[derive(Clone, Copy, Debug)]
struct FrameAllocation {
    group: FrameSourceGroup,
    /// The frame's size, or the pool's capacity if that is smaller.
    max_bytes: usize,
    leased_bytes: usize,
    uses_reserve: bool,
}

#[derive(Debug)]
struct FrameGrowthWaiter {
    received_bytes: usize,
    waker: Waker,
}

impl FramePool {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(FramePoolState {
            capacity,
            free_bytes: capacity,
            ..FramePoolState::default()
        })))
    }

    /// Returns an empty lease for a frame of `frame_size` bytes. The caller must not hold another
    /// lease from this pool.
    pub fn open_lease(&self, frame_size: usize, group: FrameSourceGroup) -> FrameLease {
        let mut state = self.0.lock();
        let id = state.next_id;
        state.next_id += 1;
        let frame = FrameAllocation {
            group,
            max_bytes: frame_size.min(state.capacity),
            leased_bytes: 0,
            uses_reserve: false,
        };
        state.frames.insert(id, frame);
        FrameLease {
            pool: self.clone(),
            id,
            frame_size,
        }
    }
}

impl FrameLease {
    /// Waits until the lease covers more than `received_bytes`, which must be less than the frame's
    /// size, and returns how many bytes it covers. A frame that has leased the whole pool may
    /// exceed it, so that any frame within the other limits can proceed. Cancel-safe.
    pub async fn grow_beyond(&mut self, received_bytes: usize) -> usize {
        let mut waiter_guard = GrowthWaiterGuard(None);
        poll_fn(|context| {
            let mut state = self.pool.0.lock();
            let get_covered_bytes = |state: &FramePoolState| match state.frames[&self.id] {
                frame if frame.leased_bytes == frame.max_bytes => Some(self.frame_size),
                frame => Some(frame.leased_bytes).filter(|&bytes| bytes > received_bytes),
            };
            if let Some(waiter) = state.waiters.get_mut(&self.id) {
                waiter.waker.clone_from(context.waker());
            } else if get_covered_bytes(&state).is_none() {
                state.request_growth(self.id, received_bytes, context.waker());
            }
            let covered_bytes = get_covered_bytes(&state);
            waiter_guard.0 = covered_bytes.is_none().then_some(&*self);
            covered_bytes.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    pub fn frame_size(&self) -> usize {
        self.frame_size
    }

    /// Whether any frame waits for this lease's pool.
    pub fn has_waiters(&self) -> bool {
        !self.pool.0.lock().waiters.is_empty()
    }
}

impl Drop for FrameLease {
    fn drop(&mut self) {
        let mut state = self.pool.0.lock();
        state.remove_frame(self.id);
        state.serve_waiters();
    }
}

/// Removes the waiter of a cancelled [`FrameLease::grow_beyond`].
struct GrowthWaiterGuard<'a>(Option<&'a FrameLease>);

impl Drop for GrowthWaiterGuard<'_> {
    fn drop(&mut self) {
        if let Some(lease) = self.0 {
            let mut state = lease.pool.0.lock();
            state.waiters.remove(&lease.id);
            state.serve_waiters();
        }
    }
}

impl FrameAllocation {
    /// The part of the pool that must stay free when this frame grows.
    fn compute_reserve_bytes(&self, capacity: usize) -> usize {
        match self.uses_reserve {
            true => 0,
            false => (capacity / 8).min((capacity - self.max_bytes) / 2),
        }
    }

    /// The free memory with which this frame can be completed.
    fn compute_required_bytes(&self, capacity: usize) -> usize {
        self.max_bytes - self.leased_bytes + self.compute_reserve_bytes(capacity)
    }

    fn is_partial(&self) -> bool {
        (1..self.max_bytes).contains(&self.leased_bytes)
    }
}

impl FramePoolState {
    /// Grows the frame now, or queues it behind older frames.
    fn request_growth(&mut self, id: FrameId, received_bytes: usize, waker: &Waker) {
        if !(self.waiters.is_empty() && self.try_grow(id, received_bytes, false)) {
            let waiter = FrameGrowthWaiter {
                received_bytes,
                waker: waker.clone(),
            };
            self.waiters.insert(id, waiter);
            self.serve_waiters();
        }
    }

    /// Grows the waiting frames that can grow, oldest first.
    fn serve_waiters(&mut self) {
        if self.waiters.is_empty() {
            return;
        }
        let mut waiters = std::mem::take(&mut self.waiters);
        let mut is_queue_blocked = false;
        waiters.retain(|&id, waiter| {
            let frame = self.frames[&id];
            let can_use_reserve =
                frame.uses_reserve || !self.groups_in_reserve.contains(&frame.group);
            if (!is_queue_blocked && self.try_grow(id, waiter.received_bytes, false))
                || (can_use_reserve && self.try_grow(id, waiter.received_bytes, true))
            {
                waiter.waker.wake_by_ref();
                return false;
            }
            // Newer frames may overtake this one only if it depends on partial frames, which may be
            // among them.
            is_queue_blocked |=
                frame.compute_required_bytes(self.capacity) <= self.capacity - self.partial_bytes;
            true
        });
        self.waiters = waiters;
    }

    fn try_grow(&mut self, id: FrameId, received_bytes: usize, should_use_reserve: bool) -> bool {
        let frame = self.frames[&id];
        let grown = FrameAllocation {
            leased_bytes: self.choose_lease_size(&frame, received_bytes),
            uses_reserve: frame.uses_reserve || should_use_reserve,
            ..frame
        };
        let increment = grown.leased_bytes - frame.leased_bytes;
        if increment + grown.compute_reserve_bytes(self.capacity) > self.free_bytes {
            return false;
        }
        self.replace_frame(id, grown);
        // A frame with its whole lease never waits again, so it cannot cause a deadlock.
        let is_safe = !grown.is_partial() || self.can_complete_all_frames();
        if !is_safe {
            self.replace_frame(id, frame);
        }
        is_safe
    }

    fn choose_lease_size(&self, frame: &FrameAllocation, received_bytes: usize) -> usize {
        let increment = received_bytes
            .clamp(1 << 10, 64 << 10)
            .max(received_bytes / 4);
        let next_size = (received_bytes + increment).min(frame.max_bytes);
        let available_bytes = self.free_bytes + frame.leased_bytes;
        let is_pool_idle = available_bytes >= frame.max_bytes + self.capacity / 4 * 3;
        let is_pool_nearly_full = available_bytes < next_size + self.capacity / 4;
        if (is_pool_idle && frame.max_bytes <= MAX_EAGER_FRAME_BYTES)
            || (is_pool_nearly_full && received_bytes >= MIN_COMMITTED_BYTES)
        {
            frame.max_bytes
        } else {
            next_size
        }
    }

    /// The banker's safety test. It assumes that complete frames are eventually released.
    fn can_complete_all_frames(&self) -> bool {
        let max_required_bytes = (self.partial_frames.keys().next_back()).map_or(0, |key| key.0);
        let mut available_bytes = self.capacity - self.partial_bytes;
        for (&(required_bytes, _), leased_bytes) in &self.partial_frames {
            if available_bytes >= max_required_bytes || available_bytes < required_bytes {
                break;
            }
            available_bytes += leased_bytes;
        }
        available_bytes >= max_required_bytes
    }

    fn replace_frame(&mut self, id: FrameId, frame: FrameAllocation) {
        self.remove_frame(id);
        self.free_bytes -= frame.leased_bytes;
        if frame.is_partial() {
            let key = (frame.compute_required_bytes(self.capacity), id);
            self.partial_frames.insert(key, frame.leased_bytes);
            self.partial_bytes += frame.leased_bytes;
        }
        if frame.uses_reserve {
            self.groups_in_reserve.insert(frame.group);
        }
        self.frames.insert(id, frame);
    }

    fn remove_frame(&mut self, id: FrameId) {
        let Some(frame) = self.frames.remove(&id) else {
            return;
        };
        self.free_bytes += frame.leased_bytes;
        if frame.is_partial() {
            let key = (frame.compute_required_bytes(self.capacity), id);
            self.partial_frames.remove(&key);
            self.partial_bytes -= frame.leased_bytes;
        }
        if frame.uses_reserve {
            self.groups_in_reserve.remove(&frame.group);
        }
    }
}
