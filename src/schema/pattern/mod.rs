//! The regular expressions of JSON Schema, in the dialects of Java, Python and ECMA 262.
//!
//! `syntax` parses a pattern. If it has a small DFA, `dfa` runs that. Any other pattern runs on
//! `vm`, which charges a [`StepBudget`] for all of its work. No library offers that: the limit of
//! `fancy-regex` counts only backtracks, and not the text that it scans between them.

mod ast;
mod budget;
mod dfa;
mod error;
mod syntax;
mod vm;

pub use budget::{StepBudget, StepLimitExceeded};
pub use error::{PatternError, PatternErrorKind};

use dfa::Dfa;
use vm::RegexVm;

/// A compiled pattern. It is immutable, and has no search cache.
#[derive(Debug)]
pub struct RegexPattern {
    source: Box<str>,
    engine: RegexEngine,
}

#[derive(Debug)]
enum RegexEngine {
    Dfa(Box<Dfa>),
    Vm(Box<RegexVm>),
}

impl RegexPattern {
    pub fn compile(source: &str) -> Result<RegexPattern, PatternError> {
        let ast = syntax::parse_pattern(source)?;
        let engine = match Dfa::build(&ast, source.len()) {
            Some(dfa) => RegexEngine::Dfa(Box::new(dfa)),
            None => RegexEngine::Vm(Box::new(RegexVm::new(&ast))),
        };
        let source = source.into();
        Ok(RegexPattern { source, engine })
    }

    /// Returns the error that [`RegexPattern::compile`] would, in time linear in the length of `source`.
    pub fn check_syntax(source: &str) -> Result<(), PatternError> {
        syntax::parse_pattern(source).map(drop)
    }

    /// Whether the pattern matches anywhere in `text`. Deducts the work from `budget`.
    #[inline]
    pub fn is_match(&self, text: &str, budget: &mut StepBudget) -> Result<bool, StepLimitExceeded> {
        match &self.engine {
            RegexEngine::Dfa(dfa) => dfa.is_match(text, budget),
            RegexEngine::Vm(vm) => vm.is_match(text, budget),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// All the memory that the pattern holds. Searches add only one scratch buffer per thread,
    /// which all patterns share.
    pub fn memory_bytes(&self) -> usize {
        let engine_bytes = match &self.engine {
            RegexEngine::Dfa(dfa) => dfa.memory_bytes(),
            RegexEngine::Vm(vm) => vm.memory_bytes(),
        };
        size_of::<RegexPattern>() + self.source.len() + engine_bytes
    }
}
