//! Collects the records that a command reads into chunks of bounded size.

/// Large enough for the registry lookups of many topics to overlap.
const CHUNK_BYTES: usize = 16 << 20;

pub(super) struct ChunkBuffer<T> {
    items: Vec<T>,
    size_bytes: usize,
}

impl<T> ChunkBuffer<T> {
    pub(super) fn new() -> Self {
        Self {
            items: Vec::new(),
            size_bytes: 0,
        }
    }

    /// Appends `item`. If the buffer then exceeds `CHUNK_BYTES`, removes and returns all items.
    pub(super) fn push_item(&mut self, size_bytes: usize, item: T) -> Option<Vec<T>> {
        self.items.push(item);
        self.size_bytes += size_bytes;
        (self.size_bytes > CHUNK_BYTES).then(|| self.take_items())
    }

    pub(super) fn take_items(&mut self) -> Vec<T> {
        std::mem::replace(self, Self::new()).items
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunk_is_returned_when_limit_is_exceeded_and_next_chunk_starts_empty() {
        let mut buffer = ChunkBuffer::new();
        assert_eq!(buffer.push_item(CHUNK_BYTES, 'a'), None);
        assert_eq!(buffer.push_item(1, 'b'), Some(vec!['a', 'b']));
        assert_eq!(buffer.push_item(1, 'c'), None);
        assert_eq!(buffer.take_items(), ['c']);
    }
}
