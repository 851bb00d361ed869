//! Globs over topic and subject names, and their precedence.

use std::cmp::Reverse;

use globset::{Glob, GlobBuilder, GlobSet};
use serde::Deserialize;

/// A name or a glob. It is deserialized as a topic pattern.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct GlobPattern(pub Glob);

/// Maps patterns to values. Precedence: an exact name, then the glob with the most literal
/// characters, then the earlier one.
#[derive(Clone, Debug)]
pub(super) struct GlobMap<T> {
    /// Sorted by descending precedence.
    patterns: GlobSet,
    /// The value for each of `patterns`, at the same index.
    values: Vec<T>,
}

impl GlobPattern {
    pub fn new(text: &str) -> Result<Self, globset::Error> {
        GlobBuilder::new(text)
            .empty_alternates(true)
            .build()
            .map(Self)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob()
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.count_literal_chars() == self.as_str().chars().count()
    }

    /// Counts the characters that match only themselves. Those in a character class or in
    /// alternatives do not count.
    pub(super) fn count_literal_chars(&self) -> usize {
        let mut bracket_depth = 0usize;
        let is_literal = move |character: &char| {
            match character {
                '[' | '{' => bracket_depth += 1,
                ']' | '}' => bracket_depth = bracket_depth.saturating_sub(1),
                '*' | '?' | '\\' => {}
                _ => return bracket_depth == 0,
            }
            false
        };
        self.as_str().chars().filter(is_literal).count()
    }
}

impl<T> GlobMap<T> {
    /// `entries` must be in configuration order, which breaks ties.
    pub(super) fn new(mut entries: Vec<(&GlobPattern, T)>) -> Result<Self, globset::Error> {
        entries.sort_by_key(|(pattern, _)| {
            (!pattern.is_exact(), Reverse(pattern.count_literal_chars()))
        });
        Ok(Self {
            patterns: GlobSet::new(entries.iter().map(|(pattern, _)| &pattern.0))?,
            values: entries.into_iter().map(|(_, value)| value).collect(),
        })
    }

    /// Returns the values of the patterns that match `name`, by descending precedence.
    pub(super) fn iter_matches(&self, name: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        (self.patterns.matches(name).into_iter()).map(|index| &self.values[index])
    }
}

impl<T> Default for GlobMap<T> {
    fn default() -> Self {
        Self {
            patterns: GlobSet::empty(),
            values: Vec::new(),
        }
    }
}
