//! The flags that `(?i)` and the like set.

use crate::schema::pattern::ast::{CaseFolding, LineTerminators};

#[derive(Clone, Copy, Default)]
pub(super) struct PatternFlags {
    pub(super) ignore_case: bool,
    pub(super) multiline: bool,
    pub(super) dot_all: bool,
    pub(super) verbose: bool,
    pub(super) unix_lines: bool,
    pub(super) unicode_case: bool,
    pub(super) unicode_classes: bool,
}

impl PatternFlags {
    pub(super) fn get_case_folding(self) -> CaseFolding {
        match (self.ignore_case, self.unicode_case) {
            (false, _) => CaseFolding::None,
            (true, false) => CaseFolding::Ascii,
            (true, true) => CaseFolding::Unicode,
        }
    }

    pub(super) fn get_line_terminators(self) -> LineTerminators {
        match self.unix_lines {
            true => LineTerminators::LineFeed,
            false => LineTerminators::Unicode,
        }
    }
}
