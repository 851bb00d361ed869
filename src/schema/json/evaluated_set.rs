//! Tracks the members or items of one value that subschemas have evaluated, for the `unevaluated`
//! keywords.

use smallvec::SmallVec;

/// A bit set of child indexes. It allocates only beyond 128 children.
#[derive(Default)]
pub(super) struct EvaluatedChildSet(SmallVec<u64, 2>);

impl EvaluatedChildSet {
    /// Returns whether `index` is new.
    pub(super) fn insert(&mut self, index: usize) -> bool {
        let (word_index, bit) = (index / 64, 1 << (index % 64));
        if self.0.len() <= word_index {
            self.0.resize(word_index + 1, 0);
        }
        let is_new = self.0[word_index] & bit == 0;
        self.0[word_index] |= bit;
        is_new
    }

    pub(super) fn insert_all(&mut self, other: &EvaluatedChildSet) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(word, bits)| *word |= bits);
    }

    pub(super) fn get_word_count(&self) -> usize {
        self.0.len()
    }
}
