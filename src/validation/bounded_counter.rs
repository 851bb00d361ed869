//! Counts violations by kind, in bounded memory.

/// Holds the first violation of each kind as a `T`, with the number of violations of that kind.
/// Kinds after the first `MAX_KINDS` are not counted.
#[derive(Clone, Debug)]
pub struct BoundedCounter<T, const MAX_KINDS: usize>(Vec<(T, u64)>);

impl<T, const MAX_KINDS: usize> Default for BoundedCounter<T, MAX_KINDS> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const MAX_KINDS: usize> BoundedCounter<T, MAX_KINDS> {
    /// Adds `count` to the entry that matches `is_same_kind`. Calls `build_first` only to create
    /// that entry.
    pub(crate) fn add_count(
        &mut self,
        count: u64,
        is_same_kind: impl Fn(&T) -> bool,
        build_first: impl FnOnce() -> T,
    ) {
        if let Some((_, total)) = self.0.iter_mut().find(|(first, _)| is_same_kind(first)) {
            *total += count;
        } else if self.0.len() < MAX_KINDS {
            self.0.push((build_first(), count));
        }
    }

    /// Returns the entries in order of first occurrence.
    pub(crate) fn as_slice(&self) -> &[(T, u64)] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_counter_ignores_new_kinds_and_keeps_counting_existing_ones() {
        let mut counter = BoundedCounter::<_, 2>::default();
        for (index, kind) in "abcab".chars().enumerate() {
            counter.add_count(3, |&(first_kind, _)| first_kind == kind, || (kind, index));
        }
        assert_eq!(counter.as_slice(), [(('a', 0), 6), (('b', 1), 6)]);
    }
}
