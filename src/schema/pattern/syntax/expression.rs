//! The grammar of alternations, quantifiers and groups.

use regex_syntax::hir::ClassUnicode;

use super::parser::{PatternParser, RegexDialect};
use crate::schema::pattern::ast::{
    MatchDirection, PatternAst, PatternNode, PositionAssertion, Quantifier, UNBOUNDED,
};
use crate::schema::pattern::error::{PatternError, PatternErrorKind};

/// Java's limit.
const MAX_REPETITION_BOUND: u32 = i32::MAX as u32;

/// What the opening of a group specifies.
enum GroupKind {
    NonCapturing,
    /// The group's number, and that of an earlier group with the same name.
    Capturing(u32, Option<u32>),
    Atomic,
    Lookaround(MatchDirection, bool),
    Conditional(u32),
    /// `(?i)`, which has no body.
    Flags,
    /// `(?P=name)`, which has no body.
    Backreference(PatternNode),
}

impl PatternParser {
    pub(super) fn parse_root(mut self) -> Result<PatternAst, PatternError> {
        let root = build_alternation(self.parse_branches()?);
        if self.scanner.peek_char().is_some() {
            let kind = PatternErrorKind::UnopenedGroup;
            return Err(self.scanner.build_error(kind, self.scanner.index));
        }
        let mut referenced_groups = self.referenced_groups;
        referenced_groups.sort_unstable();
        referenced_groups.dedup();
        Ok(PatternAst {
            root,
            sets: self.sets.into_sets(),
            referenced_groups,
        })
    }

    fn parse_branches(&mut self) -> Result<Vec<PatternNode>, PatternError> {
        let mut branches = vec![self.parse_sequence()?];
        while self.scanner.consume_prefix("|") {
            branches.push(self.parse_sequence()?);
        }
        Ok(branches)
    }

    fn parse_sequence(&mut self) -> Result<PatternNode, PatternError> {
        let mut items = Vec::new();
        loop {
            self.skip_comments();
            if matches!(self.scanner.peek_char(), None | Some('|' | ')')) {
                break;
            }
            if let Some(atom) = self.parse_atom()? {
                self.skip_comments();
                let start_index = self.scanner.index;
                let item = self.parse_quantifier(atom);
                items.push(item.map_err(|kind| self.scanner.build_error(kind, start_index))?);
            }
        }
        Ok(<[PatternNode; 1]>::try_from(items).map_or_else(PatternNode::Concat, |[item]| item))
    }

    /// Skips whitespace, and Python's `(?#...)`.
    fn skip_comments(&mut self) {
        loop {
            self.skip_whitespace();
            let start_index = self.scanner.index;
            if self.dialect != RegexDialect::Python || !self.scanner.consume_prefix("(?#") {
                return;
            }
            self.scanner.read_while(|c| c != ')');
            if !self.scanner.consume_prefix(")") {
                self.scanner.index = start_index;
                return;
            }
        }
    }

    /// Returns `None` for a construct that adds nothing to the sequence.
    fn parse_atom(&mut self) -> Result<Option<PatternNode>, PatternError> {
        let start_index = self.scanner.index;
        let node = match self.scanner.peek_char() {
            Some('(') => return self.parse_nested(start_index, PatternParser::parse_group),
            Some('[') => {
                let set = self.parse_character_class()?;
                self.build_set_node(set).map(Some)
            }
            _ => self.parse_simple_atom(),
        };
        node.map_err(|kind| self.scanner.build_error(kind, start_index))
    }

    fn parse_simple_atom(&mut self) -> Result<Option<PatternNode>, PatternErrorKind> {
        // Java applies a `{n}` that follows no atom to the empty string.
        if self.read_bounds()?.is_some() {
            self.scanner.next_if(|c| matches!(c, '?' | '+'));
            return Ok(None);
        }
        let Some(c) = self.scanner.next_char() else {
            return Ok(None);
        };
        let terminators = self.flags.get_line_terminators();
        Ok(Some(match c {
            '*' | '+' | '?' => return Err(PatternErrorKind::NothingToRepeat),
            '^' if self.flags.multiline && self.dialect == RegexDialect::Python => {
                PatternNode::Assertion(PositionAssertion::PythonLineStart)
            }
            '^' if self.flags.multiline => {
                PatternNode::Assertion(PositionAssertion::LineStart(terminators))
            }
            '^' => PatternNode::Assertion(PositionAssertion::TextStart),
            '$' if self.flags.multiline => {
                PatternNode::Assertion(PositionAssertion::LineEnd(terminators))
            }
            '$' => PatternNode::Assertion(PositionAssertion::LastLineEnd(terminators)),
            '.' => {
                let mut set = match self.flags.dot_all {
                    true => ClassUnicode::empty(),
                    false => terminators.to_set(),
                };
                set.negate();
                self.build_set_node(set)?
            }
            '\\' => self.parse_escape()?,
            _ => self.build_literal_node(c.into())?,
        }))
    }

    /// Applies the next quantifier, if there is one, to `atom`.
    fn parse_quantifier(&mut self, atom: PatternNode) -> Result<PatternNode, PatternErrorKind> {
        let (min, max) = match self.scanner.next_if(|c| matches!(c, '?' | '*' | '+')) {
            Some('?') => (0, 1),
            Some('*') => (0, UNBOUNDED),
            Some(_) => (1, UNBOUNDED),
            None => match self.read_bounds()? {
                Some(bounds) => bounds,
                None => return Ok(atom),
            },
        };
        self.skip_whitespace();
        let suffix = self.scanner.next_if(|c| matches!(c, '?' | '+'));
        let is_lazy = suffix == Some('?');
        let repeat_node =
            |node| PatternNode::Repetition(Box::new(node), Quantifier { min, max, is_lazy });
        Ok(match (suffix, atom) {
            (Some('+'), set @ PatternNode::Set(_)) => {
                PatternNode::Atomic(Box::new(repeat_node(set)))
            }
            // Java and Python do not backtrack into an iteration, even to reach `min`.
            (Some('+'), atom) => {
                PatternNode::Atomic(Box::new(repeat_node(PatternNode::Atomic(Box::new(atom)))))
            }
            (_, atom) => repeat_node(atom),
        })
    }

    /// Reads `{n}`, `{n,}`, `{n,m}` or `{,m}`. Any other `{` is a literal, and is not consumed.
    fn read_bounds(&mut self) -> Result<Option<(u32, u32)>, PatternErrorKind> {
        let start_index = self.scanner.index;
        if !self.scanner.consume_prefix("{") {
            return Ok(None);
        }
        let min = self.read_bound();
        let has_comma = self.scanner.consume_prefix(",");
        let max = if has_comma { self.read_bound() } else { min };
        if !(has_comma || min.is_some()) || !self.scanner.consume_prefix("}") {
            self.scanner.index = start_index;
            return Ok(None);
        }
        let bounds = (min.unwrap_or(0), max.unwrap_or(UNBOUNDED));
        let is_valid = (min.is_some() || self.dialect == RegexDialect::Python)
            && bounds.0 <= bounds.1
            && min.max(max) <= Some(MAX_REPETITION_BOUND);
        (is_valid.then_some(Some(bounds))).ok_or(PatternErrorKind::InvalidRepetition)
    }

    fn read_bound(&mut self) -> Option<u32> {
        let skip_spaces = |parser: &mut PatternParser| {
            while parser.flags.verbose && parser.scanner.consume_prefix(" ") {}
        };
        skip_spaces(self);
        let bound = self.scanner.read_number(10, 1, usize::MAX);
        skip_spaces(self);
        bound
    }

    fn parse_group(&mut self) -> Result<Option<PatternNode>, PatternError> {
        let start_index = self.scanner.index;
        let outer_flags = self.flags;
        let kind = self.read_group_opening();
        let kind = match kind.map_err(|kind| self.scanner.build_error(kind, start_index))? {
            GroupKind::Flags => return Ok(None),
            GroupKind::Backreference(node) => return Ok(Some(node)),
            kind => kind,
        };
        let branches = self.parse_branches()?;
        self.flags = outer_flags;
        let node = match self.scanner.consume_prefix(")") {
            true => build_group(kind, branches),
            false => Err(PatternErrorKind::UnclosedGroup),
        };
        (node.map(Some)).map_err(|kind| self.scanner.build_error(kind, start_index))
    }

    fn read_group_opening(&mut self) -> Result<GroupKind, PatternErrorKind> {
        self.scanner.next_char();
        if !self.scanner.consume_prefix("?") {
            self.group_count += 1;
            return Ok(GroupKind::Capturing(self.group_count, None));
        }
        let fixed_openings = [
            (">", GroupKind::Atomic),
            ("=", GroupKind::Lookaround(MatchDirection::Forward, false)),
            ("!", GroupKind::Lookaround(MatchDirection::Forward, true)),
            ("<=", GroupKind::Lookaround(MatchDirection::Backward, false)),
            ("<!", GroupKind::Lookaround(MatchDirection::Backward, true)),
        ];
        for (opening, kind) in fixed_openings {
            if self.scanner.consume_prefix(opening) {
                return Ok(kind);
            }
        }
        let is_python = self.dialect == RegexDialect::Python;
        if self.scanner.consume_prefix("<") || is_python && self.scanner.consume_prefix("P<") {
            let name = self.read_group_name(">")?;
            if name.starts_with(|c: char| c.is_ascii_digit()) {
                return Err(PatternErrorKind::InvalidGroupName);
            }
            self.group_count += 1;
            // ECMA 262 lets groups in different branches share a name.
            let first_group = *self.groups_by_name.entry(name).or_insert(self.group_count);
            let alias = (first_group != self.group_count).then_some(first_group);
            Ok(GroupKind::Capturing(self.group_count, alias))
        } else if is_python && self.scanner.consume_prefix("P=") {
            (self.parse_named_backreference(")")).map(GroupKind::Backreference)
        } else if is_python && self.scanner.consume_prefix("(") {
            self.read_group_reference(")").map(GroupKind::Conditional)
        } else {
            self.read_flags()
        }
    }

    /// Reads and applies flags such as `i-s`, up to and including the `)` or `:` after them.
    fn read_flags(&mut self) -> Result<GroupKind, PatternErrorKind> {
        let is_python = self.dialect == RegexDialect::Python;
        let flags = &mut self.flags;
        let mut value = true;
        loop {
            match self.scanner.next_char() {
                Some(')') => return Ok(GroupKind::Flags),
                Some(':') => return Ok(GroupKind::NonCapturing),
                Some('-') if value => value = false,
                Some('i') => flags.ignore_case = value,
                Some('m') => flags.multiline = value,
                Some('s') => flags.dot_all = value,
                Some('x') => flags.verbose = value,
                Some('d') => flags.unix_lines = value,
                Some('u') if !is_python => flags.unicode_case = value,
                Some('u' | 'U') => (flags.unicode_case, flags.unicode_classes) = (value, value),
                Some('a') if is_python => {
                    (flags.unicode_case, flags.unicode_classes) = (!value, !value);
                }
                Some('c') => return Err(PatternErrorKind::Unsupported("the flag `c`")),
                _ => return Err(PatternErrorKind::InvalidGroup),
            }
        }
    }
}

fn build_alternation(branches: Vec<PatternNode>) -> PatternNode {
    <[PatternNode; 1]>::try_from(branches).map_or_else(PatternNode::Alternation, |[branch]| branch)
}

fn build_group(
    kind: GroupKind,
    mut branches: Vec<PatternNode>,
) -> Result<PatternNode, PatternErrorKind> {
    if let GroupKind::Conditional(group) = kind {
        if branches.len() == 1 {
            branches.push(PatternNode::EMPTY);
        }
        let branches = branches
            .try_into()
            .or(Err(PatternErrorKind::InvalidGroup))?;
        return Ok(PatternNode::Conditional(group, branches));
    }
    let body = Box::new(build_alternation(branches));
    Ok(match kind {
        GroupKind::Capturing(group, None) => PatternNode::Capture(body, group),
        GroupKind::Capturing(group, Some(alias)) => {
            PatternNode::Capture(Box::new(PatternNode::Capture(body, group)), alias)
        }
        GroupKind::Atomic => PatternNode::Atomic(body),
        GroupKind::Lookaround(direction, is_negated) => PatternNode::Lookaround {
            body,
            direction,
            is_negated,
        },
        _ => *body,
    })
}
