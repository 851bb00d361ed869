//! Why a pattern cannot be compiled.

pub(super) const MAX_PATTERN_BYTES: usize = 128 << 10;
pub(super) const MAX_NESTING_DEPTH: usize = 100;

/// The message never quotes the pattern, which under `format: regex` is a record's contents.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} at position {position}")]
pub struct PatternError {
    pub kind: PatternErrorKind,
    /// The number of characters before the construct that has the error.
    pub position: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternErrorKind {
    #[error("a group has no closing `)`")]
    UnclosedGroup,
    #[error("a `)` has no opening `(`")]
    UnopenedGroup,
    #[error("a character class has no closing `]`")]
    UnclosedClass,
    #[error("a group has an unknown type or flag")]
    InvalidGroup,
    #[error("a group name is malformed")]
    InvalidGroupName,
    #[error("a reference names no preceding group")]
    UnknownGroup,
    #[error("a quantifier has nothing to repeat")]
    NothingToRepeat,
    #[error("a quantifier's minimum exceeds its maximum, or a bound exceeds 2147483647")]
    InvalidRepetition,
    #[error("a character range ends before its start")]
    InvalidRange,
    #[error("an escape sequence is unknown or incomplete")]
    InvalidEscape,
    #[error("a Unicode property is unknown")]
    UnknownProperty,
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    #[error("groups or classes are nested more than {MAX_NESTING_DEPTH} levels deep")]
    TooDeep,
    #[error("the pattern is longer than {MAX_PATTERN_BYTES} bytes")]
    TooLong,
    #[error("the pattern has too many large character classes")]
    ClassesTooLarge,
}

impl PatternErrorKind {
    /// Whether the pattern exceeds a limit of this implementation, rather than being malformed.
    pub fn is_limit_exceeded(self) -> bool {
        matches!(self, Self::TooDeep | Self::TooLong | Self::ClassesTooLarge)
    }
}
