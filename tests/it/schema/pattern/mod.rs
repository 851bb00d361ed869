//! The regular expressions of JSON Schema.

mod limits;
mod syntax;

use schemagate::schema::pattern::{RegexPattern, StepBudget, StepLimitExceeded};

fn compile_pattern(source: &str) -> RegexPattern {
    RegexPattern::compile(source).unwrap_or_else(|error| panic!("{source}: {error}"))
}

fn search_text(pattern: &RegexPattern, text: &str) -> Result<bool, StepLimitExceeded> {
    pattern.is_match(text, &mut StepBudget::for_input(text.len()))
}
