//! Parses the union of three dialects. A pattern that Java accepts has Java's meaning, because
//! that is the engine of Confluent's registry and of its Java consumer.

mod class;
mod escape;
mod expression;
mod flags;
mod parser;
mod properties;
mod scanner;
mod sets;

use super::ast::PatternAst;
use super::error::{MAX_PATTERN_BYTES, PatternError, PatternErrorKind};
use parser::{PatternParser, RegexDialect};

/// Parses `source` in the first dialect that accepts it. If none does, the error is that of the
/// dialect that parsed the most.
pub(super) fn parse_pattern(source: &str) -> Result<PatternAst, PatternError> {
    if source.len() > MAX_PATTERN_BYTES {
        return Err(PatternError {
            kind: PatternErrorKind::TooLong,
            position: 0,
        });
    }
    let mut furthest_error = match PatternParser::new(source, RegexDialect::Java).parse_root() {
        Ok(ast) => return Ok(ast),
        // Another dialect could avoid the limit only by changing the meaning.
        Err(error) if error.kind.is_limit_exceeded() => return Err(error),
        Err(error) => error,
    };
    for dialect in [
        RegexDialect::FlatClasses,
        RegexDialect::Python,
        RegexDialect::Ecma,
    ] {
        match PatternParser::new(source, dialect).parse_root() {
            Ok(ast) => return Ok(ast),
            Err(error) if error.position > furthest_error.position => furthest_error = error,
            Err(_) => {}
        }
    }
    Err(furthest_error)
}
