//! The grammar of character classes.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::escape::ClassAtom;
use super::parser::{PatternParser, RegexDialect};
use super::sets::build_char_range;
use crate::schema::pattern::error::{PatternError, PatternErrorKind};

/// The members of a class, or of one operand of `&&`.
#[derive(Default)]
struct ClassMembers {
    /// Characters and ranges, to which the flag `i` applies.
    literal_ranges: Vec<ClassUnicodeRange>,
    /// The ranges of nested and predefined classes.
    class_ranges: Vec<ClassUnicodeRange>,
}

impl PatternParser {
    /// Parses from `[` to `]`.
    pub(super) fn parse_character_class(&mut self) -> Result<ClassUnicode, PatternError> {
        let start_index = self.scanner.index;
        self.scanner.next_char();
        let is_negated = self.scanner.consume_prefix("^");
        let mut intersection: Option<ClassUnicode> = None;
        let mut is_bracket_literal = self.dialect != RegexDialect::Ecma;
        loop {
            if let Some(mut operand) = self.parse_class_operand(start_index, is_bracket_literal)? {
                if let Some(left_operand) = &intersection {
                    let result = self.sets.charge_ranges(left_operand.ranges().len());
                    result.map_err(|kind| self.scanner.build_error(kind, start_index))?;
                    operand.intersect(left_operand);
                }
                intersection = Some(operand);
                is_bracket_literal = false;
            }
            if !self.scanner.consume_prefix("&&") {
                break;
            }
        }
        self.scanner.next_char();
        let mut set = intersection.unwrap_or_else(ClassUnicode::empty);
        if is_negated {
            set.negate();
        }
        Ok(set)
    }

    /// Parses up to `]` or `&&`, and returns `None` if there is no member before that.
    /// `is_bracket_literal` says whether a leading `]` is a member.
    fn parse_class_operand(
        &mut self,
        class_index: usize,
        is_bracket_literal: bool,
    ) -> Result<Option<ClassUnicode>, PatternError> {
        let is_java = self.dialect == RegexDialect::Java;
        let mut members = ClassMembers::default();
        let mut is_empty = true;
        loop {
            self.skip_class_whitespace();
            let index = self.scanner.index;
            match self.scanner.peek_char() {
                None => {
                    let kind = PatternErrorKind::UnclosedClass;
                    return Err(self.scanner.build_error(kind, class_index));
                }
                Some(']') if !(is_empty && is_bracket_literal) => break,
                Some('&') if is_java && self.scanner.peek_at(1) == Some('&') => break,
                Some('[') if is_java => {
                    let nested_set =
                        self.parse_nested(index, PatternParser::parse_character_class)?;
                    members.class_ranges.extend(nested_set.iter());
                }
                Some(_) => (self.parse_class_member(&mut members))
                    .map_err(|kind| self.scanner.build_error(kind, index))?,
            }
            is_empty = false;
        }
        let set = self.build_union(members);
        let set = set.map_err(|kind| self.scanner.build_error(kind, class_index))?;
        Ok((!is_empty).then_some(set))
    }

    /// Parses a character, a range or a predefined class.
    fn parse_class_member(&mut self, members: &mut ClassMembers) -> Result<(), PatternErrorKind> {
        let first = match self.parse_class_atom(false)? {
            ClassAtom::CodePoint(first) => first,
            ClassAtom::Set(set) => {
                members.class_ranges.extend(set.iter());
                return Ok(());
            }
        };
        self.skip_class_whitespace();
        let is_range = self.scanner.peek_char() == Some('-')
            && match self.scanner.peek_at(1) {
                None | Some(']') => false,
                Some('[') => self.dialect != RegexDialect::Java,
                Some(_) => true,
            };
        let mut last = first;
        if is_range {
            self.scanner.next_char();
            self.skip_class_whitespace();
            match self.parse_class_atom(true)? {
                ClassAtom::CodePoint(code_point) if code_point >= first => last = code_point,
                ClassAtom::CodePoint(_) => return Err(PatternErrorKind::InvalidRange),
                // In ECMA 262, the hyphen of `[a-\d]` is a literal.
                ClassAtom::Set(set) => {
                    let hyphen = ClassUnicodeRange::new('-', '-');
                    members.class_ranges.extend(set.iter().chain([&hyphen]));
                }
            }
        }
        members.literal_ranges.extend(build_char_range(first, last));
        Ok(())
    }

    fn parse_class_atom(&mut self, is_range_end: bool) -> Result<ClassAtom, PatternErrorKind> {
        let c = (self.scanner.next_char()).ok_or(PatternErrorKind::UnclosedClass)?;
        if c != '\\' {
            return Ok(ClassAtom::CodePoint(c.into()));
        }
        let is_range_bound = is_range_end || self.scanner.peek_at(1) == Some('-');
        if self.scanner.consume_prefix("b") {
            Ok(ClassAtom::CodePoint(0x08))
        } else if is_range_bound && self.scanner.consume_prefix("v") {
            Ok(ClassAtom::CodePoint(0x0b))
        } else {
            self.parse_character_escape()
        }
    }

    fn build_union(&mut self, members: ClassMembers) -> Result<ClassUnicode, PatternErrorKind> {
        self.sets.charge_ranges(members.class_ranges.len())?;
        let literals = ClassUnicode::new(members.literal_ranges);
        let mut set = (self.sets).fold_case(literals, self.flags.get_case_folding())?;
        set.union(&ClassUnicode::new(members.class_ranges));
        Ok(set)
    }

    /// Only Java applies the flag `x` inside a class.
    fn skip_class_whitespace(&mut self) {
        if self.dialect == RegexDialect::Java {
            self.skip_whitespace();
        }
    }
}
