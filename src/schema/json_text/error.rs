//! The error for a schema text that is not JSON.

/// Bounds the recursion of everything that walks a parsed text. Public schemas reach 54 levels.
pub(super) const MAX_NESTING_DEPTH: usize = 512;
/// Bounds the memory of a parsed text and of what is compiled from it.
pub(super) const MAX_VALUES: usize = 250_000;

/// Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid JSON at line {line}, column {column}: {kind}")]
pub struct JsonSyntaxError {
    pub(super) line: usize,
    pub(super) column: usize,
    pub(super) kind: JsonSyntaxErrorKind,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum JsonSyntaxErrorKind {
    #[error("expected {expected}, found {actual:?}")]
    UnexpectedCharacter {
        expected: &'static str,
        actual: char,
    },
    #[error("expected {expected}, but the text ends")]
    UnexpectedEnd { expected: &'static str },
    #[error("this comment is never closed")]
    UnclosedComment,
    #[error("nested more than {MAX_NESTING_DEPTH} levels deep")]
    TooDeep,
    #[error("the text has more than {MAX_VALUES} JSON values; remove the unused definitions")]
    TooManyValues,
}
