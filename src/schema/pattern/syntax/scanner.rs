//! A cursor over the characters of a pattern, which resolves `\Q..\E`.

use crate::schema::pattern::error::{PatternError, PatternErrorKind};

pub(super) struct PatternScanner {
    /// Each character with its position in the source. Quoted characters are rewritten as escapes.
    chars: Vec<(char, u32)>,
    pub(super) index: usize,
}

impl PatternScanner {
    pub(super) fn new(source: &str) -> PatternScanner {
        let mut chars = Vec::with_capacity(source.len());
        let mut input = source.chars().zip(0..).peekable();
        let mut is_quoting = false;
        while let Some((c, position)) = input.next() {
            let delimiter = if is_quoting { 'E' } else { 'Q' };
            if c == '\\' && input.next_if(|(next, _)| *next == delimiter).is_some() {
                is_quoting = !is_quoting;
                continue;
            }
            let prefix = match c {
                _ if !is_quoting || c.is_ascii_alphabetic() => "",
                '0'..='9' => r"\x3",
                _ => r"\",
            };
            chars.extend(prefix.chars().chain([c]).map(|c| (c, position)));
            if c == '\\' && !is_quoting {
                chars.extend(input.next());
            }
        }
        PatternScanner { chars, index: 0 }
    }

    pub(super) fn peek_char(&self) -> Option<char> {
        self.peek_at(0)
    }

    pub(super) fn peek_at(&self, offset: usize) -> Option<char> {
        self.chars.get(self.index + offset).map(|(c, _)| *c)
    }

    pub(super) fn next_char(&mut self) -> Option<char> {
        self.next_if(|_| true)
    }

    pub(super) fn next_if(&mut self, predicate: impl Fn(char) -> bool) -> Option<char> {
        let c = self.peek_char().filter(|&c| predicate(c))?;
        self.index += 1;
        Some(c)
    }

    /// Consumes the ASCII text `prefix`, if it is next.
    pub(super) fn consume_prefix(&mut self, prefix: &str) -> bool {
        let mut expected_chars = prefix.chars().enumerate();
        let is_next = expected_chars.all(|(offset, c)| self.peek_at(offset) == Some(c));
        self.index += if is_next { prefix.len() } else { 0 };
        is_next
    }

    pub(super) fn read_while(&mut self, predicate: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.next_if(&predicate)).collect()
    }

    /// Reads from `min_digits` to `max_digits` digits, or consumes nothing. The value saturates.
    pub(super) fn read_number(
        &mut self,
        radix: u32,
        min_digits: usize,
        max_digits: usize,
    ) -> Option<u32> {
        let digits = (0..max_digits).map_while(|offset| self.peek_at(offset)?.to_digit(radix));
        let (digit_count, value) = digits.fold((0, 0_u32), |(count, value), digit| {
            (count + 1, value.saturating_mul(radix).saturating_add(digit))
        });
        (digit_count >= min_digits).then(|| {
            self.index += digit_count;
            value
        })
    }

    /// Builds the error for the construct that starts at `start_index`.
    pub(super) fn build_error(&self, kind: PatternErrorKind, start_index: usize) -> PatternError {
        let start = self.chars.get(start_index).or(self.chars.last());
        let position = start.map_or(0, |(_, position)| *position as usize);
        PatternError { kind, position }
    }
}
