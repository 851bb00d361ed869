//! Fuzzes the pattern parser, and compares the three engines. The input is a pattern, a NUL byte
//! and a text.

use schemagate::schema::pattern::{RegexPattern, StepBudget};

/// First branches that never match. The first forces backtracking. The second has no DFA and is too
/// slow to backtrack, which forces the NFA simulation if the rest of the pattern allows it.
pub(crate) const ENGINE_PREFIXES: [&str; 2] = ["(?!)|", r"(?:|){30}(?m:^)\b\B|"];

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    let seeds = [
        (r"^\p{Lu}[\p{L} '-]{1,99}$", "Émile Zola\n"),
        (r"^(?![+-]?\.?$)[+-]?\d*\.?\d*$", "-12.50"),
        (r"^\d{4}(?<s>[-/])\d\d\k<s>\d{2}\1?\Z", "2024/05/06"),
        (r"(?P<a>x)?(?(a)y|z){,3}(?#c)(?P=a)\U0001F389", "xyx🎉"),
        (r"(?ixU) \b [a-z&&[^k]]++ (?>\h|\R)*? \Q+\E # c", "Ab\r\n+"),
        (r"(?m)(?<!é|\0101)[\w-.]\cJ\x{e9}\uD83C\uDF89$", "a\né🎉"),
        (r"(?s:a.|\p{InGreek}\P{javaDigit}){2,}?[^]\z", "a\nαβ!"),
        (r"^(\w+\s?){1,100}(,|$)\<}]", "ab cd,<}]"),
    ];
    (seeds.map(|(pattern, text)| format!("{pattern}\0{text}").into_bytes())).into()
}

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    let (source, text) = str::from_utf8(input).ok()?.split_once('\0')?;
    let pattern = RegexPattern::compile(source);
    assert_eq!(
        RegexPattern::check_syntax(source).err().as_ref(),
        pattern.as_ref().err()
    );
    let search_text =
        |pattern: RegexPattern| pattern.is_match(text, &mut StepBudget::new(50_000)).ok();
    let expected = search_text(pattern.ok()?)?;
    for prefix in ENGINE_PREFIXES {
        match RegexPattern::compile(&format!("{prefix}{source}")) {
            Ok(pattern) => assert_ne!(search_text(pattern), Some(!expected), "after {prefix}"),
            Err(error) => assert!(error.kind.is_limit_exceeded(), "after {prefix}: {error}"),
        }
    }
    Some(())
}
