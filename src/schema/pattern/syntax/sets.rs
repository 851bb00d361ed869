//! Builds and interns the character sets of one pattern, within limits on time and memory.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::properties::UnicodeProperty;
use crate::schema::pattern::ast::{CaseFolding, SetId, contains_char};
use crate::schema::pattern::error::PatternErrorKind;

/// Limits on the ranges that the parser processes, and on those that it keeps. `\p{L}` has 700.
const MAX_PROCESSED_RANGES: usize = 1 << 20;
const MAX_STORED_RANGES: usize = 1 << 16;
/// The cost of loading a property, in ranges.
const PROPERTY_LOAD_COST: usize = 4096;

/// A superset of the characters that case folding affects. `regex-syntax` folds a range character
/// by character, so only these are passed to it.
static CASED_CHARACTERS: LazyLock<ClassUnicode> = LazyLock::new(|| {
    let property = UnicodeProperty::Class(r"[\p{Cased}\p{Changes_When_Casemapped}]".into());
    property.load_set().unwrap_or_else(ClassUnicode::empty)
});

#[derive(Default)]
pub(super) struct CharSetTable {
    sets: Vec<ClassUnicode>,
    ids_by_ranges: HashMap<Vec<(char, char)>, SetId>,
    loaded_properties: HashMap<UnicodeProperty, Option<ClassUnicode>>,
    processed_range_count: usize,
    stored_range_count: usize,
}

impl CharSetTable {
    pub(super) fn intern_set(&mut self, set: ClassUnicode) -> Result<SetId, PatternErrorKind> {
        let ranges = set.iter().map(|range| (range.start(), range.end()));
        let set_id = *self
            .ids_by_ranges
            .entry(ranges.collect())
            .or_insert_with(|| {
                self.stored_range_count += set.ranges().len();
                self.sets.push(set);
                self.sets.len() as SetId - 1
            });
        (self.stored_range_count <= MAX_STORED_RANGES)
            .then_some(set_id)
            .ok_or(PatternErrorKind::ClassesTooLarge)
    }

    pub(super) fn into_sets(self) -> Vec<ClassUnicode> {
        self.sets
    }

    pub(super) fn charge_ranges(&mut self, range_count: usize) -> Result<(), PatternErrorKind> {
        self.processed_range_count += range_count;
        (self.processed_range_count <= MAX_PROCESSED_RANGES)
            .then_some(())
            .ok_or(PatternErrorKind::ClassesTooLarge)
    }

    pub(super) fn load_first_known_property(
        &mut self,
        candidates: impl IntoIterator<Item = UnicodeProperty>,
    ) -> Result<ClassUnicode, PatternErrorKind> {
        for property in candidates {
            let set = self
                .loaded_properties
                .entry(property)
                .or_insert_with_key(|property| {
                    self.processed_range_count += PROPERTY_LOAD_COST;
                    property.load_set()
                });
            if let Some(set) = set.clone() {
                self.charge_ranges(set.ranges().len())?;
                return Ok(set);
            }
        }
        Err(PatternErrorKind::UnknownProperty)
    }

    /// Adds the other cases of each letter in `set`.
    pub(super) fn fold_case(
        &mut self,
        mut set: ClassUnicode,
        case_folding: CaseFolding,
    ) -> Result<ClassUnicode, PatternErrorKind> {
        let ascii = ClassUnicode::new([ClassUnicodeRange::new('A', 'z')]);
        let affected_set = match case_folding {
            CaseFolding::None => return Ok(set),
            CaseFolding::Ascii => &ascii,
            CaseFolding::Unicode => &*CASED_CHARACTERS,
        };
        let mut letters = set.clone();
        letters.intersect(affected_set);
        self.charge_ranges(letters.iter().map(ClassUnicodeRange::len).sum())?;
        letters.case_fold_simple();
        // Unlike Unicode's simple folding, Java and Python equate the Turkish letters with `i`.
        let forms_of_i = ['I', 'i', 'İ', 'ı'];
        if forms_of_i
            .iter()
            .any(|&c| contains_char(letters.ranges(), c))
        {
            letters.union(&ClassUnicode::new(
                forms_of_i.map(|c| ClassUnicodeRange::new(c, c)),
            ));
        }
        letters.intersect(affected_set);
        set.union(&letters);
        Ok(set)
    }
}

/// Builds the range of the characters from `first` to `last`, either of which can be a surrogate.
pub(super) fn build_char_range(first: u32, last: u32) -> Option<ClassUnicodeRange> {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    (first <= last).then(|| ClassUnicodeRange::new(first, last))
}
