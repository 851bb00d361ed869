//! Reads names, numbers and strings from the tokens of `.proto` text.
//!
//! The parsers see only tokens and never the whitespace between them, so two texts with the same
//! canonical form, and therefore the same id, always have the same meaning.

use std::ops::Range;

use super::error::ProtobufSchemaError;
use super::lexer::{self, StringNewlineMode};
use super::literal;
use super::size_budget::SchemaSizeBudget;
use crate::schema::compile::find_line_and_column_after;

/// Bounds the recursion of the parsers, and of everything that visits their result.
const MAX_NESTING: usize = 100;

/// How much of an unexpected token an error quotes.
const MAX_QUOTED_BYTES: usize = 40;

pub(super) type ParseResult<T> = Result<T, ProtobufSchemaError>;

pub(super) struct TokenCursor<'a> {
    text: &'a str,
    tokens: Vec<Range<usize>>,
    index: usize,
    depth: usize,
}

impl<'a> TokenCursor<'a> {
    pub(super) fn new(text: &'a str, budget: &mut SchemaSizeBudget) -> ParseResult<Self> {
        let tokens = lexer::split_tokens(text, StringNewlineMode::MultiLine)?;
        budget.charge_tokens(tokens.iter().map(|range| &text[range.clone()]))?;
        Ok(TokenCursor {
            text,
            tokens,
            index: 0,
            depth: 0,
        })
    }

    /// The index of the next token.
    pub(super) fn index(&self) -> usize {
        self.index
    }

    /// Returns the token `distance` after the next one, or an empty string past the end.
    pub(super) fn peek_token(&self, distance: usize) -> &'a str {
        let range = self.tokens.get(self.index + distance);
        range.map_or("", |range| &self.text[range.clone()])
    }

    pub(super) fn take_token(&mut self) -> &'a str {
        let token = self.peek_token(0);
        self.index += 1;
        token
    }

    /// Advances if the next token is `expected`, and returns whether it did.
    pub(super) fn consume_token(&mut self, expected: &str) -> bool {
        let is_match = self.peek_token(0) == expected;
        self.index += usize::from(is_match);
        is_match
    }

    pub(super) fn expect_token(&mut self, expected: &str) -> ParseResult<()> {
        match self.consume_token(expected) {
            true => Ok(()),
            false => Err(self.build_syntax_error(&format!("`{expected}`"))),
        }
    }

    /// Skips empty statements, then advances and returns true if the next token is `}`.
    pub(super) fn consume_block_end(&mut self) -> ParseResult<bool> {
        while self.consume_token(";") {}
        match self.peek_token(0) {
            "" => Err(self.build_syntax_error("`}`")),
            _ => Ok(self.consume_token("}")),
        }
    }

    /// Reads a qualified name or a signed number. As in Confluent's parser, a name can contain
    /// hyphens and its segments can start with a digit.
    pub(super) fn read_name(&mut self) -> ParseResult<String> {
        let mut name = String::new();
        let mut follows_separator = true;
        while let token = self.peek_token(0)
            && is_name_token(token)
            && (follows_separator || token.starts_with(['.', '-']))
        {
            follows_separator = matches!(token, "." | "-" | "+");
            name.push_str(self.take_token());
        }
        match name.is_empty() {
            true => Err(self.build_syntax_error("a name")),
            false => Ok(name),
        }
    }

    /// Reads a name that has no dots.
    pub(super) fn read_identifier(&mut self) -> ParseResult<&'a str> {
        match is_name_token(self.peek_token(0)) {
            true => Ok(self.take_token()),
            false => Err(self.build_syntax_error("a name")),
        }
    }

    pub(super) fn read_integer(&mut self) -> ParseResult<i32> {
        let sign = if self.consume_token("-") { -1 } else { 1 };
        let value = literal::parse_integer(self.peek_token(0))
            .and_then(|magnitude| i32::try_from(sign * magnitude).ok())
            .ok_or_else(|| self.build_syntax_error("a 32-bit integer"))?;
        self.index += 1;
        Ok(value)
    }

    pub(super) fn is_at_string(&self) -> bool {
        self.peek_token(0).starts_with(['"', '\''])
    }

    /// Reads and concatenates adjacent strings.
    pub(super) fn read_bytes(&mut self) -> ParseResult<Vec<u8>> {
        if !self.is_at_string() {
            return Err(self.build_syntax_error("a string"));
        }
        let mut contents = Vec::new();
        while self.is_at_string() {
            let token = self.take_token().as_bytes();
            contents.extend(literal::unescape_string(&token[1..token.len() - 1]));
        }
        Ok(contents)
    }

    pub(super) fn read_string(&mut self) -> ParseResult<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes()?).into_owned())
    }

    /// Concatenates the tokens before the next `,`, `]` or `;`.
    pub(super) fn read_until_delimiter(&mut self) -> String {
        let mut text = String::new();
        while !matches!(self.peek_token(0), "," | "]" | ";" | "") {
            text.push_str(self.take_token());
        }
        text
    }

    /// Every recursive call is between this and [`TokenCursor::leave_nesting_level`].
    pub(super) fn enter_nesting_level(&mut self) -> ParseResult<()> {
        self.depth += 1;
        match self.depth > MAX_NESTING {
            true => {
                Err(self
                    .add_error_position(ProtobufSchemaError::NestingTooDeep { limit: MAX_NESTING }))
            }
            false => Ok(()),
        }
    }

    pub(super) fn leave_nesting_level(&mut self) {
        self.depth -= 1;
    }

    pub(super) fn build_syntax_error(&self, expected: &str) -> ProtobufSchemaError {
        let (expected, token) = (expected.into(), self.peek_token(0));
        self.add_error_position(match token {
            "" => ProtobufSchemaError::UnexpectedEnd { expected },
            "#" => ProtobufSchemaError::HashComment,
            _ => ProtobufSchemaError::UnexpectedToken {
                expected,
                actual: token[..token.floor_char_boundary(MAX_QUOTED_BYTES)].into(),
            },
        })
    }

    /// Adds the position of the next token to `cause`.
    pub(super) fn add_error_position(&self, cause: ProtobufSchemaError) -> ProtobufSchemaError {
        let range = self.tokens.get(self.index);
        let offset = range.map_or(self.text.len(), |range| range.start);
        cause.with_position(find_line_and_column_after(&self.text[..offset]))
    }
}

fn is_name_token(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphanumeric() || "_.-+".contains(c))
}
