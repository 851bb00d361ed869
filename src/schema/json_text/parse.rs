//! Parses the JSON that schemas are written in.
//!
//! Registries serve any text that Java's parser accepted, which is more than serde_json accepts:
//! comments, lone surrogates, numbers such as `1e999`, and nesting beyond 128 levels.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::error::{JsonSyntaxError, JsonSyntaxErrorKind, MAX_NESTING_DEPTH, MAX_VALUES};
use crate::schema::compile::{SchemaCompileError, check_schema_size, find_line_and_column_after};

/// A JSON value that borrows from its text.
#[derive(Debug)]
pub(in crate::schema) enum Json<'a> {
    Null,
    Bool(bool),
    /// As written.
    Number(&'a str),
    String(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    /// Sorted by key, without duplicates.
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    pub(in crate::schema) fn parse(text: &'a str) -> Result<Self, SchemaCompileError> {
        check_schema_size(text.len())?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut parser = JsonTextParser {
            text,
            remaining: text,
            value_count: 0,
        };
        let value = parser.parse_value(0)?;
        parser.skip_whitespace_and_comments()?;
        if !parser.remaining.is_empty() {
            return Err(parser.build_syntax_error("the end of the text"));
        }
        Ok(value)
    }

    /// The member called `key`, if this is an object that has one.
    pub(in crate::schema) fn get(&self, key: &str) -> Option<&Json<'a>> {
        let members = self.as_object()?;
        let search_result = members.binary_search_by(|(name, _)| name.as_ref().cmp(key));
        search_result.ok().map(|index| &members[index].1)
    }

    pub(in crate::schema) fn as_str(&self) -> Option<&str> {
        match self {
            Json::String(text) => Some(text),
            _ => None,
        }
    }

    pub(in crate::schema) fn as_array(&self) -> Option<&[Json<'a>]> {
        match self {
            Json::Array(items) => Some(items),
            _ => None,
        }
    }

    pub(in crate::schema) fn as_object(&self) -> Option<&[(Cow<'a, str>, Json<'a>)]> {
        match self {
            Json::Object(members) => Some(members),
            _ => None,
        }
    }

    /// Returns the strings in the array member `key`, or an empty list if there is no such array.
    pub(in crate::schema) fn get_strings(&self, key: &str) -> Vec<String> {
        let items = self.get(key).and_then(Json::as_array).unwrap_or_default();
        let strings = items.iter().filter_map(Json::as_str);
        strings.map(str::to_owned).collect()
    }

    pub(in crate::schema) fn as_i32(&self) -> Option<i32> {
        match self {
            Json::Number(digits) => digits.parse().ok(),
            _ => None,
        }
    }
}

struct JsonTextParser<'a> {
    text: &'a str,
    /// The unparsed suffix of `text`.
    remaining: &'a str,
    value_count: usize,
}

impl<'a> JsonTextParser<'a> {
    fn parse_value(&mut self, depth: usize) -> Result<Json<'a>, SchemaCompileError> {
        self.skip_whitespace_and_comments()?;
        self.value_count += 1;
        match self.remaining.as_bytes().first() {
            _ if self.value_count > MAX_VALUES => {
                Err(self.build_error(JsonSyntaxErrorKind::TooManyValues))
            }
            Some(b'[' | b'{') if depth == MAX_NESTING_DEPTH => {
                Err(self.build_error(JsonSyntaxErrorKind::TooDeep))
            }
            Some(b'[') => self.parse_array(depth + 1),
            Some(b'{') => self.parse_object(depth + 1),
            Some(b'"') => self.parse_string().map(Json::String),
            Some(b'-' | b'0'..=b'9') => self.parse_number(),
            _ if self.consume_prefix("null") => Ok(Json::Null),
            _ if self.consume_prefix("true") => Ok(Json::Bool(true)),
            _ if self.consume_prefix("false") => Ok(Json::Bool(false)),
            _ => Err(self.build_syntax_error("a value")),
        }
    }

    fn parse_array(&mut self, depth: usize) -> Result<Json<'a>, SchemaCompileError> {
        self.consume_prefix("[");
        let mut items = Vec::new();
        while !self.consume_token("]")? {
            if !items.is_empty() && !self.consume_prefix(",") {
                return Err(self.build_syntax_error("`,` or `]`"));
            }
            items.push(self.parse_value(depth)?);
        }
        Ok(Json::Array(items))
    }

    fn parse_object(&mut self, depth: usize) -> Result<Json<'a>, SchemaCompileError> {
        self.consume_prefix("{");
        let mut members = BTreeMap::new();
        while !self.consume_token("}")? {
            if !members.is_empty() && !self.consume_prefix(",") {
                return Err(self.build_syntax_error("`,` or `}`"));
            }
            members.insert(self.parse_key()?, self.parse_value(depth)?);
        }
        Ok(Json::Object(members.into_iter().collect()))
    }

    fn parse_key(&mut self) -> Result<Cow<'a, str>, SchemaCompileError> {
        self.skip_whitespace_and_comments()?;
        let key = self.parse_string()?;
        if !self.consume_token(":")? {
            return Err(self.build_syntax_error("`:`"));
        }
        Ok(key)
    }

    fn parse_string(&mut self) -> Result<Cow<'a, str>, SchemaCompileError> {
        if !self.consume_prefix("\"") {
            return Err(self.build_syntax_error("a key in double quotes"));
        }
        let is_unescaped = |c| c >= ' ' && c != '"' && c != '\\';
        let mut text = Cow::Borrowed(self.take_while(is_unescaped));
        while self.consume_prefix("\\") {
            text.to_mut().push(self.parse_escape()?);
            text.to_mut().push_str(self.take_while(is_unescaped));
        }
        if !self.consume_prefix("\"") {
            return Err(self.build_syntax_error("the string's closing quote"));
        }
        Ok(text)
    }

    fn parse_escape(&mut self) -> Result<char, SchemaCompileError> {
        if let Some((code_unit, rest)) = parse_utf16_escape(self.remaining) {
            self.remaining = rest;
            if let Some(c) = char::from_u32(code_unit.into()) {
                return Ok(c);
            }
            if let Some((low_surrogate, rest)) =
                rest.strip_prefix('\\').and_then(parse_utf16_escape)
                && let Some(Ok(c)) = char::decode_utf16([code_unit, low_surrogate]).next()
            {
                self.remaining = rest;
                return Ok(c);
            }
            return Ok(char::REPLACEMENT_CHARACTER);
        }
        let mut chars = self.remaining.chars();
        let c = match chars.next() {
            Some(c @ ('"' | '\\' | '/')) => c,
            Some('b') => '\u{8}',
            Some('f') => '\u{c}',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            _ => return Err(self.build_syntax_error("an escape such as `\\n` or `\\u00e9`")),
        };
        self.remaining = chars.as_str();
        Ok(c)
    }

    fn parse_number(&mut self) -> Result<Json<'a>, SchemaCompileError> {
        let start = self.remaining;
        self.consume_prefix("-");
        if !self.consume_prefix("0") {
            self.skip_digits()?;
        }
        if self.consume_prefix(".") {
            self.skip_digits()?;
        }
        if self.consume_prefix("e") || self.consume_prefix("E") {
            if !self.consume_prefix("+") {
                self.consume_prefix("-");
            }
            self.skip_digits()?;
        }
        Ok(Json::Number(&start[..start.len() - self.remaining.len()]))
    }

    fn skip_digits(&mut self) -> Result<(), SchemaCompileError> {
        if self.take_while(|c| c.is_ascii_digit()).is_empty() {
            return Err(self.build_syntax_error("a digit"));
        }
        Ok(())
    }

    fn skip_whitespace_and_comments(&mut self) -> Result<(), SchemaCompileError> {
        loop {
            self.take_while(|c| matches!(c, ' ' | '\t' | '\r' | '\n'));
            if self.consume_prefix("//") {
                self.take_while(|c| c != '\n' && c != '\r');
            } else if let Some(comment) = self.remaining.strip_prefix("/*") {
                let Some((_, rest)) = comment.split_once("*/") else {
                    return Err(self.build_error(JsonSyntaxErrorKind::UnclosedComment));
                };
                self.remaining = rest;
            } else {
                return Ok(());
            }
        }
    }

    fn consume_token(&mut self, token: &str) -> Result<bool, SchemaCompileError> {
        self.skip_whitespace_and_comments()?;
        Ok(self.consume_prefix(token))
    }

    fn consume_prefix(&mut self, prefix: &str) -> bool {
        let rest = self.remaining.strip_prefix(prefix);
        self.remaining = rest.unwrap_or(self.remaining);
        rest.is_some()
    }

    fn take_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let end = self
            .remaining
            .find(|c| !predicate(c))
            .unwrap_or(self.remaining.len());
        let (matched, rest) = self.remaining.split_at(end);
        self.remaining = rest;
        matched
    }

    fn build_syntax_error(&self, expected: &'static str) -> SchemaCompileError {
        self.build_error(match self.remaining.chars().next() {
            Some(actual) => JsonSyntaxErrorKind::UnexpectedCharacter { expected, actual },
            None => JsonSyntaxErrorKind::UnexpectedEnd { expected },
        })
    }

    fn build_error(&self, kind: JsonSyntaxErrorKind) -> SchemaCompileError {
        let (line, column) =
            find_line_and_column_after(&self.text[..self.text.len() - self.remaining.len()]);
        JsonSyntaxError { line, column, kind }.into()
    }
}

/// Reads the `uXXXX` of an escape.
fn parse_utf16_escape(text: &str) -> Option<(u16, &str)> {
    let (hex, rest) = text.strip_prefix('u')?.split_at_checked(4)?;
    let code_unit = hex.chars().try_fold(0, |code_unit, c| {
        Some(code_unit << 4 | c.to_digit(16)? as u16)
    })?;
    Some((code_unit, rest))
}
