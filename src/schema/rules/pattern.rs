//! Regular expressions for `matches`, compiled once with their rule.

use std::sync::Arc;

use cel::common::types::Type;
use regex::{Regex, RegexBuilder};

use super::error::RuleCompileErrorKind;
use super::meter::{self, CostLimitExceeded};
use super::value::cel_value;

/// The compiled size of a simple pattern, which costs one unit for each byte that it searches.
const BASE_SIZE_BYTES: usize = 4 << 10;
/// The limit on the compiled size of all the patterns of one rule together.
pub(super) const MAX_TOTAL_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct CelPattern {
    regex: Arc<Regex>,
    /// An upper bound on the compiled size, to which the worst-case search time is proportional.
    pub(super) size_bytes: usize,
}

cel_value!(CelPattern, Type::new_unspecified_type("pattern"));

impl CelPattern {
    pub(super) fn compile(
        source: &str,
        available_bytes: usize,
    ) -> Result<CelPattern, RuleCompileErrorKind> {
        let source = rewrite_classes_to_ascii(source);
        let mut size_bytes = BASE_SIZE_BYTES;
        while size_bytes <= available_bytes {
            let mut builder = RegexBuilder::new(&source);
            match builder
                .size_limit(size_bytes)
                .dfa_size_limit(MAX_TOTAL_BYTES.min(16 * size_bytes))
                .build()
            {
                Ok(regex) => {
                    let regex = Arc::new(regex);
                    return Ok(CelPattern { regex, size_bytes });
                }
                Err(regex::Error::CompiledTooBig(_)) => size_bytes *= 2,
                Err(error) => return Err(explain_syntax_error(&source, &error)),
            }
        }
        Err(RuleCompileErrorKind::PatternsTooLarge {
            limit: MAX_TOTAL_BYTES,
        })
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool, CostLimitExceeded> {
        meter::charge_cost_units(text.len().saturating_mul(self.size_bytes / BASE_SIZE_BYTES))?;
        Ok(self.regex.is_match(text))
    }
}

/// `error` has only a text of several lines, so `source` is parsed again for a typed cause.
fn explain_syntax_error(source: &str, error: &regex::Error) -> RuleCompileErrorKind {
    let description = match regex_syntax::parse(source) {
        Err(regex_syntax::Error::Parse(cause)) => cause.kind().to_string(),
        Err(regex_syntax::Error::Translate(cause)) => cause.kind().to_string(),
        _ => error.to_string(),
    };
    RuleCompileErrorKind::InvalidPattern { description }
}

/// CEL's patterns are RE2's, where `\d`, `\s`, `\w` and `\b` match only ASCII.
fn rewrite_classes_to_ascii(source: &str) -> String {
    let mut output = String::with_capacity(source.len());
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            output.push(c);
            continue;
        }
        match chars.next() {
            Some('d') => output.push_str("[0-9]"),
            Some('D') => output.push_str("[^0-9]"),
            Some('s') => output.push_str(r"[\t\n\f\r ]"),
            Some('S') => output.push_str(r"[^\t\n\f\r ]"),
            Some('w') => output.push_str("[0-9A-Za-z_]"),
            Some('W') => output.push_str("[^0-9A-Za-z_]"),
            Some('b') => output.push_str(r"(?-u:\b)"),
            Some('B') => output.push_str(r"(?-u:\B)"),
            // RE2 reads these as the characters, and the crate as word boundaries.
            Some(bracket @ ('<' | '>')) => output.push(bracket),
            escaped => output.extend([c].into_iter().chain(escaped)),
        }
    }
    output
}
