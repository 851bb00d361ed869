//! The grammar of escape sequences. Each function starts after the backslash.

use regex_syntax::hir::ClassUnicode;

use super::parser::{PatternParser, RegexDialect};
use super::properties::{self, UnicodeProperty};
use super::sets::build_char_range;
use crate::schema::pattern::ast::{PatternNode, PositionAssertion};
use crate::schema::pattern::error::PatternErrorKind;

/// An escape that is valid both inside and outside a class.
pub(super) enum ClassAtom {
    /// Can be a surrogate, which matches nothing but can bound a range.
    CodePoint(u32),
    Set(ClassUnicode),
}

impl PatternParser {
    /// Parses an escape outside a class.
    pub(super) fn parse_escape(&mut self) -> Result<PatternNode, PatternErrorKind> {
        let start_index = self.scanner.index;
        let terminators = self.flags.get_line_terminators();
        Ok(match self.scanner.next_char() {
            Some('A' | 'G') => PatternNode::Assertion(PositionAssertion::TextStart),
            Some('Z') if self.dialect != RegexDialect::Python => {
                PatternNode::Assertion(PositionAssertion::LastLineEnd(terminators))
            }
            Some('Z' | 'z') => PatternNode::Assertion(PositionAssertion::TextEnd),
            Some('b') if self.scanner.consume_prefix("{g}") => {
                return Err(PatternErrorKind::Unsupported(r"`\b{g}`"));
            }
            Some('X') => return Err(PatternErrorKind::Unsupported(r"`\X`")),
            Some(letter @ ('b' | 'B')) => {
                let word_set = self.build_shorthand_set('w')?;
                PatternNode::Assertion(PositionAssertion::WordBoundary {
                    word_set: self.sets.intern_set(word_set)?,
                    is_negated: letter == 'B',
                })
            }
            Some('R') => {
                let crlf = vec![self.build_literal_node(13)?, self.build_literal_node(10)?];
                let vertical_space = self.build_shorthand_set('v')?;
                PatternNode::Alternation(vec![
                    PatternNode::Concat(crlf),
                    self.build_set_node(vertical_space)?,
                ])
            }
            Some('k') if self.scanner.consume_prefix("<") => self.parse_named_backreference(">")?,
            Some(digit @ '1'..='9') if !self.is_octal_escape(digit) => {
                self.parse_numbered_backreference(digit)
            }
            _ => {
                self.scanner.index = start_index;
                match self.parse_character_escape()? {
                    ClassAtom::CodePoint(code_point) => self.build_literal_node(code_point)?,
                    ClassAtom::Set(set) => self.build_set_node(set)?,
                }
            }
        })
    }

    pub(super) fn build_literal_node(
        &mut self,
        code_point: u32,
    ) -> Result<PatternNode, PatternErrorKind> {
        let set = ClassUnicode::new(build_char_range(code_point, code_point));
        let set = self.sets.fold_case(set, self.flags.get_case_folding())?;
        self.build_set_node(set)
    }

    /// Python and ECMA 262 read `\101` as octal. Java reads a reference to group 1, which can match
    /// only if that group exists.
    fn is_octal_escape(&self, first_digit: char) -> bool {
        let is_octal_digit = |offset| matches!(self.scanner.peek_at(offset), Some('0'..='7'));
        let is_group = first_digit.to_digit(10) <= Some(self.group_count);
        first_digit <= '3'
            && is_octal_digit(0)
            && is_octal_digit(1)
            && (!is_group || self.dialect == RegexDialect::Python)
    }

    /// A further digit belongs to the number only if the pattern has that many groups so far.
    fn parse_numbered_backreference(&mut self, first_digit: char) -> PatternNode {
        let mut group = u32::from(first_digit) - u32::from('0');
        while let Some(digit) = self.scanner.peek_char().and_then(|c| c.to_digit(10))
            && group * 10 + digit <= self.group_count
        {
            group = group * 10 + digit;
            self.scanner.next_char();
        }
        self.referenced_groups.push(group);
        PatternNode::Backreference(group, self.flags.get_case_folding())
    }

    pub(super) fn parse_character_escape(&mut self) -> Result<ClassAtom, PatternErrorKind> {
        let is_python = self.dialect == RegexDialect::Python;
        let letter = (self.scanner.next_char()).ok_or(PatternErrorKind::InvalidEscape)?;
        let code_point = match letter {
            'v' if is_python => Some(0x0b),
            'd' | 'D' | 's' | 'S' | 'w' | 'W' | 'h' | 'H' | 'v' | 'V' | 'p' | 'P' => {
                let mut set = match letter.to_ascii_lowercase() {
                    'p' => self.parse_unicode_property()?,
                    shorthand => self.build_shorthand_set(shorthand)?,
                };
                if letter.is_ascii_uppercase() {
                    set.negate();
                }
                return Ok(ClassAtom::Set(set));
            }
            'a' => Some(0x07),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'e' => Some(0x1b),
            'c' => (self.scanner.next_char()).map(|c| u32::from(c.to_ascii_uppercase()) ^ 0x40),
            '0'..='7' => {
                // Java allows three digits after `\0`, up to `\0377`.
                let is_long = letter == '0' && !is_python && self.scanner.peek_char() <= Some('3');
                self.scanner.index -= 1;
                self.scanner.read_number(8, 1, 3 + usize::from(is_long))
            }
            'x' | 'u' if self.scanner.consume_prefix("{") => {
                let code_point = self.scanner.read_number(16, 1, usize::MAX);
                code_point.filter(|_| self.scanner.consume_prefix("}"))
            }
            'x' => self.scanner.read_number(16, 2, 2),
            'u' => self.read_utf16_escape(),
            'U' if is_python => self.scanner.read_number(16, 8, 8),
            'N' => return Err(PatternErrorKind::Unsupported(r"`\N{name}`")),
            _ => (!letter.is_ascii_alphanumeric()).then_some(letter.into()),
        };
        (code_point.filter(|&code_point| code_point <= char::MAX.into()))
            .map(ClassAtom::CodePoint)
            .ok_or(PatternErrorKind::InvalidEscape)
    }

    /// Reads the digits of `\uXXXX`, and a second such escape if the two are a surrogate pair.
    fn read_utf16_escape(&mut self) -> Option<u32> {
        let first_unit = self.scanner.read_number(16, 4, 4)?;
        let end_index = self.scanner.index;
        if (0xd800..0xdc00).contains(&first_unit)
            && self.scanner.consume_prefix(r"\u")
            && let Some(second_unit @ 0xdc00..0xe000) = self.scanner.read_number(16, 4, 4)
        {
            return Some(0x10000 + ((first_unit - 0xd800) << 10) + (second_unit - 0xdc00));
        }
        self.scanner.index = end_index;
        Some(first_unit)
    }

    /// Parses the `{Name}` or the single letter after `\p`.
    fn parse_unicode_property(&mut self) -> Result<ClassUnicode, PatternErrorKind> {
        let name = if self.scanner.consume_prefix("{") {
            let name = self.scanner.read_while(|c| c != '}');
            self.scanner.consume_prefix("}").then_some(name)
        } else {
            self.scanner.next_char().map(String::from)
        };
        let name = name.ok_or(PatternErrorKind::InvalidEscape)?;
        let candidates = properties::resolve_property_name(&name, self.flags);
        self.sets.load_first_known_property(candidates)
    }

    /// Builds the set of a lowercase escape such as `\d`.
    fn build_shorthand_set(&mut self, letter: char) -> Result<ClassUnicode, PatternErrorKind> {
        let is_python = self.dialect == RegexDialect::Python;
        let class = match (letter, self.flags.unicode_classes) {
            ('d', false) => "[0-9]",
            ('d', true) => r"\d",
            ('s', false) => "[[:space:]]",
            ('s', true) if is_python => r"[\s\x1c-\x1f]",
            ('s', true) => r"\s",
            ('w', false) => "[[:word:]]",
            ('w', true) if is_python => r"[\pL\pN_]",
            ('w', true) => r"\w",
            ('h', _) => r"[\t\p{Zs}\u180e]",
            _ => r"[\n-\r\x85\u2028\u2029]",
        };
        self.sets
            .load_first_known_property([UnicodeProperty::Class(class.into())])
    }
}
