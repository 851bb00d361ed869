//! The error for a rule that does not compile.

/// A rule that failed to compile, and the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("rule \"{rule}\": {cause}")]
pub struct RuleCompileError {
    pub rule: String,
    pub cause: RuleCompileErrorKind,
}

/// Why a rule does not compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleCompileErrorKind {
    #[error("it is longer than {limit} bytes")]
    SourceTooLong { limit: usize },
    /// `description` is the `cel` crate's.
    #[error("line {line}, column {column}: {description}")]
    Syntax {
        line: isize,
        column: isize,
        description: String,
    },
    #[error("the CEL parser failed without reporting a cause")]
    ParserFailed,
    #[error("it is nested more than {limit} levels deep")]
    NestingTooDeep { limit: usize },
    #[error("it cannot build a message")]
    MessageLiteral,
    #[error("`{name}` is not defined; the record is `message`")]
    UndefinedVariable { name: String },
    #[error("there is no function `{name}()`")]
    UndefinedFunction { name: String },
    #[error("the pattern of `matches` must be a string literal")]
    NonLiteralPattern,
    /// `description` is the `regex-syntax` crate's.
    #[error("invalid pattern: {description}")]
    InvalidPattern { description: String },
    #[error("its patterns compile to more than {limit} bytes")]
    PatternsTooLarge { limit: usize },
    #[error("it is one of more than {limit} conditions")]
    TooManyConditions { limit: usize },
    #[error("its rule set's patterns exceed {limit} bytes")]
    RuleSetPatternsTooLarge { limit: usize },
    #[error("the paths in metadata.tags are too many or too long")]
    TagPathsTooLarge,
}
