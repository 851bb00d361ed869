//! The parser's state, which the grammar in `expression`, `class` and `escape` shares.

use std::collections::HashMap;

use regex_syntax::hir::ClassUnicode;

use super::flags::PatternFlags;
use super::scanner::PatternScanner;
use super::sets::CharSetTable;
use crate::schema::pattern::ast::PatternNode;
use crate::schema::pattern::error::{MAX_NESTING_DEPTH, PatternError, PatternErrorKind};

/// Every dialect accepts the syntax of the others wherever that is unambiguous.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RegexDialect {
    /// Classes can be nested and intersected.
    Java,
    /// As in Python and ECMA 262, `[` and `&&` in a class are literal.
    FlatClasses,
    /// Flat classes, with the syntax that only Python has, and with Python's meanings.
    Python,
    /// Flat classes, where `]` always ends the class, as in `[]` and `[^]`.
    Ecma,
}

pub(super) struct PatternParser {
    pub(super) scanner: PatternScanner,
    pub(super) dialect: RegexDialect,
    pub(super) flags: PatternFlags,
    pub(super) sets: CharSetTable,
    /// The number of capturing groups opened so far.
    pub(super) group_count: u32,
    pub(super) groups_by_name: HashMap<String, u32>,
    pub(super) referenced_groups: Vec<u32>,
    depth: usize,
}

impl PatternParser {
    pub(super) fn new(source: &str, dialect: RegexDialect) -> PatternParser {
        let is_python = dialect == RegexDialect::Python;
        PatternParser {
            scanner: PatternScanner::new(source),
            dialect,
            flags: PatternFlags {
                unix_lines: is_python,
                unicode_case: is_python,
                unicode_classes: is_python,
                ..PatternFlags::default()
            },
            sets: CharSetTable::default(),
            group_count: 0,
            groups_by_name: HashMap::new(),
            referenced_groups: Vec::new(),
            depth: 0,
        }
    }

    /// Runs `parse` one level deeper.
    pub(super) fn parse_nested<T>(
        &mut self,
        start_index: usize,
        parse: impl FnOnce(&mut PatternParser) -> Result<T, PatternError>,
    ) -> Result<T, PatternError> {
        if self.depth == MAX_NESTING_DEPTH {
            return Err((self.scanner).build_error(PatternErrorKind::TooDeep, start_index));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// Skips whitespace and comments, under the flag `x`.
    pub(super) fn skip_whitespace(&mut self) {
        while self.flags.verbose {
            match (self.scanner).next_if(|c| matches!(c, ' ' | '\t'..='\r' | '#')) {
                Some('#') => {
                    let terminators = self.flags.get_line_terminators().as_chars();
                    self.scanner.read_while(|c| !terminators.contains(&c));
                }
                Some(_) => {}
                None => break,
            }
        }
    }

    pub(super) fn build_set_node(
        &mut self,
        set: ClassUnicode,
    ) -> Result<PatternNode, PatternErrorKind> {
        self.sets.intern_set(set).map(PatternNode::Set)
    }

    /// Reads a group name and the `terminator` after it.
    pub(super) fn read_group_name(&mut self, terminator: &str) -> Result<String, PatternErrorKind> {
        let name = (self.scanner).read_while(|c| c.is_alphanumeric() || matches!(c, '_' | '$'));
        let is_valid = !name.is_empty() && self.scanner.consume_prefix(terminator);
        (is_valid.then_some(name)).ok_or(PatternErrorKind::InvalidGroupName)
    }

    /// Reads the name or the number of a preceding group, and the `terminator` after it.
    pub(super) fn read_group_reference(
        &mut self,
        terminator: &str,
    ) -> Result<u32, PatternErrorKind> {
        let name = self.read_group_name(terminator)?;
        let group = (self.groups_by_name.get(&name).copied())
            .or_else(|| name.parse().ok())
            .filter(|group| (1..=self.group_count).contains(group))
            .ok_or(PatternErrorKind::UnknownGroup)?;
        self.referenced_groups.push(group);
        Ok(group)
    }

    pub(super) fn parse_named_backreference(
        &mut self,
        terminator: &str,
    ) -> Result<PatternNode, PatternErrorKind> {
        let group = self.read_group_reference(terminator)?;
        Ok(PatternNode::Backreference(
            group,
            self.flags.get_case_folding(),
        ))
    }
}
