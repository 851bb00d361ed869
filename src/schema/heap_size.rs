//! Estimates the heap memory that a value owns, which is a schema's weight in the cache.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

/// Allocators round each allocation up to a multiple of about this size.
const ALIGNMENT_BYTES: usize = 16;
/// The capacity of one node of a `BTreeMap`.
const NODE_ENTRY_COUNT: usize = 11;

pub(crate) trait HeapSize {
    /// Excludes `size_of::<Self>()`.
    fn estimate_heap_bytes(&self) -> usize;
}

/// Implements [`HeapSize`] for each struct as the sum of the listed fields.
macro_rules! impl_heap_size {
    ($($ty:ty { $($field:tt),* })*) => {$(
        impl $crate::schema::heap_size::HeapSize for $ty {
            fn estimate_heap_bytes(&self) -> usize {
                0 $(+ $crate::schema::heap_size::HeapSize::estimate_heap_bytes(&self.$field))*
            }
        }
    )*};
}
pub(crate) use impl_heap_size;

impl_heap_size! { u8 {} i32 {} u32 {} usize {} }

/// Returns the size of an allocation for `capacity` values of `T`, and of all that `items` own.
fn estimate_allocation_bytes<T>(capacity: usize, items: impl Iterator<Item = usize>) -> usize {
    (capacity * size_of::<T>()).next_multiple_of(ALIGNMENT_BYTES) + items.sum::<usize>()
}

/// Splitting leaves a node about half full.
fn estimate_btree_capacity(len: usize) -> usize {
    (2 * len).next_multiple_of(NODE_ENTRY_COUNT)
}

impl HeapSize for String {
    fn estimate_heap_bytes(&self) -> usize {
        self.capacity().next_multiple_of(ALIGNMENT_BYTES)
    }
}

impl HeapSize for Box<str> {
    fn estimate_heap_bytes(&self) -> usize {
        self.len().next_multiple_of(ALIGNMENT_BYTES)
    }
}

/// Counts the text for each of its owners.
impl HeapSize for Arc<str> {
    fn estimate_heap_bytes(&self) -> usize {
        (2 * size_of::<usize>() + self.len()).next_multiple_of(ALIGNMENT_BYTES)
    }
}

impl<T: HeapSize> HeapSize for Option<T> {
    fn estimate_heap_bytes(&self) -> usize {
        self.as_ref().map_or(0, T::estimate_heap_bytes)
    }
}

impl<A: HeapSize, B: HeapSize> HeapSize for (A, B) {
    fn estimate_heap_bytes(&self) -> usize {
        self.0.estimate_heap_bytes() + self.1.estimate_heap_bytes()
    }
}

impl<T: HeapSize> HeapSize for Box<T> {
    fn estimate_heap_bytes(&self) -> usize {
        estimate_allocation_bytes::<T>(1, [T::estimate_heap_bytes(self)].into_iter())
    }
}

impl<T: HeapSize> HeapSize for Box<[T]> {
    fn estimate_heap_bytes(&self) -> usize {
        estimate_allocation_bytes::<T>(self.len(), self.iter().map(T::estimate_heap_bytes))
    }
}

impl<T: HeapSize> HeapSize for Vec<T> {
    fn estimate_heap_bytes(&self) -> usize {
        estimate_allocation_bytes::<T>(self.capacity(), self.iter().map(T::estimate_heap_bytes))
    }
}

impl<T: HeapSize> HeapSize for BTreeSet<T> {
    fn estimate_heap_bytes(&self) -> usize {
        let capacity = estimate_btree_capacity(self.len());
        estimate_allocation_bytes::<T>(capacity, self.iter().map(T::estimate_heap_bytes))
    }
}

impl<K: HeapSize, V: HeapSize> HeapSize for BTreeMap<K, V> {
    fn estimate_heap_bytes(&self) -> usize {
        let capacity = estimate_btree_capacity(self.len());
        estimate_allocation_bytes::<(K, V)>(capacity, self.iter().map(estimate_entry_bytes))
    }
}

impl<K: HeapSize, V: HeapSize, S> HeapSize for HashMap<K, V, S> {
    fn estimate_heap_bytes(&self) -> usize {
        estimate_hash_table_bytes::<(K, V)>(self.capacity(), self.iter().map(estimate_entry_bytes))
    }
}

impl<T: HeapSize, S> HeapSize for HashSet<T, S> {
    fn estimate_heap_bytes(&self) -> usize {
        estimate_hash_table_bytes::<T>(self.capacity(), self.iter().map(T::estimate_heap_bytes))
    }
}

/// A hash table is at most 7/8 full. It has a control byte for each bucket, and 16 more.
fn estimate_hash_table_bytes<T>(capacity: usize, items: impl Iterator<Item = usize>) -> usize {
    let bucket_count = (capacity * 8).div_ceil(7);
    bucket_count + bucket_count.min(1) * 16 + estimate_allocation_bytes::<T>(bucket_count, items)
}

fn estimate_entry_bytes((key, value): (&impl HeapSize, &impl HeapSize)) -> usize {
    key.estimate_heap_bytes() + value.estimate_heap_bytes()
}
