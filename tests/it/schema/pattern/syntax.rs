//! What each construct of the three dialects matches, and the errors of malformed patterns.

use schemagate::schema::pattern::{PatternError, PatternErrorKind, RegexPattern};

use super::{compile_pattern, search_text};

/// Each case is a pattern, a text that matches it and a text that does not. A first branch `(?!)`
/// never matches, and makes a pattern that has a DFA run on the backtracker too.
fn assert_match_and_mismatch(cases: &[(&str, &str, &str)]) {
    for (source, matching_text, other_text) in cases {
        for source in [source.to_string(), format!("(?!)|{source}")] {
            let pattern = compile_pattern(&source);
            let results = [matching_text, other_text].map(|text| search_text(&pattern, text));
            assert_eq!(results, [Ok(true), Ok(false)], "{source}");
        }
    }
}

#[test]
fn escaped_and_unpaired_punctuation_is_literal() {
    assert_match_and_mismatch(&[
        (r"^\<[a-z]+\>$", "<a>", "a"),
        (r"^[a-z\<\>=]+$", "a<b", "A"),
        (r#"^\_\'\"\ \/\é$"#, "_'\" /é", "_"),
        (r"^\{{2}.+}}$", "{{a}}", "a"),
        (r"^\[[a-z]+]$", "[a]", "a"),
        (r"^{[a-z]+}$", "{a}", "a"),
        (r"^a{1,x}b{}$", "a{1,x}b{}", "ab"),
        (r"^\Qa.1\\E+$", r"a.1\\", r"ab1\"),
        (r"^[\Q^]-\E]\Q(", "](", "a("),
    ]);
}

#[test]
fn character_escapes_denote_code_points() {
    assert_match_and_mismatch(&[
        (r"^\x41\u00e9\x{1F389}\u{61}$", "Aé🎉a", "Ae🎉a"),
        (r"^\uD83C\uDF89\U0001F389$", "🎉🎉", "🎉"),
        (r"^[\uD83C\uDF00-\uD83C\uDFFF]$", "🎉", "😀"),
        (r"^[^\uD800-\uDFFF][\u0000-\uFFFF]$", "🎉é", "🎉🎉"),
        (r"^\0\07\0101\101[\1\b]$", "\0\x07AA\x08", "\0\x07AAb"),
        (r"^\cJ\cj\a\e\f$", "\n\n\x07\x1b\x0c", "JjaeF"),
        (r"^\h\H\v\V\R\R$", "\u{a0}a\x0bb\r\n\u{85}", " a b\n\n"),
    ]);
}

#[test]
fn classes_follow_the_first_dialect_that_accepts_them() {
    assert_match_and_mismatch(&[
        (r"^[\w-.]+$", "a-b.c", "a b"),
        (r"^[\d-+]+$", "1-2", ","),
        (r"^[a-\d]+$", "a-1", "b"),
        (r"^[a-z&&[^aeiou]]+$", "xyz", "xaz"),
        (r"^[\w&&\D&&[^_]]$", "a", "_"),
        (r"^[^a[0-9]]$", "b", "5"),
        (r"^[]a]+$", "]a", "b"),
        (r"^[a||b~~c]+$", "a|~", "d"),
        (r"^[[(]$", "[", "]"),
        (r"^\[[^][]*\]$", "[a]", "[[]"),
        (r"^a[^]$", "a\n", "a"),
        (r"^a$|[]", "a", "[]"),
    ]);
}

#[test]
fn properties_have_unicode_and_java_names() {
    assert_match_and_mismatch(&[
        (r"^\p{Lu}\pL\P{L}$", "Éa1", "éa1"),
        (r"^\p{Letter}\p{gc=Nd}\p{Script=Greek}$", "é٣α", "é3a"),
        (r"^\p{Alnum}\p{Alpha}\p{Punct}$", "1a$", "1é$"),
        (r"^\p{Print}+$", "a 1", "\x01"),
        (r"^\p{IsAlpha}\p{IsLatin}\p{IsLu}$", "ééÉ", "éαÉ"),
        (
            r"^\p{InGreek}\p{InBasic_Latin}\p{blk=Cyrillic}$",
            "α~я",
            "αéя",
        ),
        (
            r"^\p{Inherited}\p{Zl}\P{Cs}$",
            "\u{301}\u{2028}a",
            "a\u{2028}a",
        ),
        (r"^\p{javaLowerCase}\p{javaWhitespace}$", "é\x1c", "é\u{a0}"),
        (r"(?i)^\p{Lu}\p{Lower}$", "éA", "1A"),
    ]);
}

#[test]
fn lookaround_and_backreferences_match() {
    assert_match_and_mismatch(&[
        (r"^(?![+-]?\.?$)[+-]?\d*\.?\d*$", "12.50", "-"),
        (r"^(?=.*\d)(?=.*[A-Z]).{4,}$", "aB3d", "ab3d"),
        (r"(?=.*\d)(?=\w*b)\w{3,}", "ab-a1b", "1aa-b"),
        (r"((?=.*\d)(?=.*b))a", "ba1b", "b1a"),
        (r"(\w+)-\1$", "ab-b", "ab-a"),
        (r"(?<=^|,)b(?<!,b)", "bc", "a,b"),
        (r"(?<=é\d+)x", "é123x", "e123x"),
        (r"^(.).*(?<=\1!)$", "éaé!", "éaa!"),
        (r"^\d{4}([-/])\d{2}\1\d{2}$", "2024/05/06", "2024/05-06"),
        (r"^(?=(a+))\1ab|^c", "c", "aaab"),
        (r"^(a)\11$", "aa1", "aa"),
        (r"^(a)?\1b$", "aab", "b"),
        (r"^(?:(a)|b)+\1$", "aba", "abb"),
        (r"(?i)^(?<first>a)\k<first>$", "aA", "ab"),
        (r"^(?P<first_1>.)(?P=first_1)$", "éé", "éa"),
        (r"^(?:(?<x>a)|(?<x>b))\k<x>$", "bb", "ba"),
        (r"^(<)?a(?(1)>|!)$", "<a>", "a>"),
    ]);
}

#[test]
fn quantifiers_are_greedy_lazy_or_possessive() {
    assert_match_and_mismatch(&[
        (r"^[a-z]++$", "ab", "1"),
        (r"^a*+[ab]$", "aab", "aa"),
        (r"^(?:a+b?){2}+$", "aba", "aa"),
        (r"^(?>a|ab)c$", "ac", "abc"),
        (r"^(?>a+?)b$", "ab", "aab"),
        (r"^a{,2}$", "aa", "aaa"),
        (r"^(?:a?){3}(?:b*)*c$", "abbc", "aaaac"),
        (r"^(?:ab){2,2000000000}$", "abab", "ab"),
    ]);
}

#[test]
fn flags_apply_to_the_end_of_their_group() {
    assert_match_and_mismatch(&[
        (r"(?i)^(yes|no)$", "YES", "maybe"),
        (r"^(a(?i)b|c)d$", "Cd", "CD"),
        (r"(?i)^a(?-i:b)[^c]$", "Abd", "AbC"),
        (r"^(?s:.).$", "\na", "a\n"),
        (r"(?m)^b$", "a\r\nb\nc", "ab\nc"),
        ("(?x)^ a + [b c] \\  # comment\n $", "aab ", "a  "),
        (r"^a(?#comment)+$", "aa", "b"),
        (r"(?iu)^é[я]$", "ÉЯ", "EЯ"),
        (r"(?iu)^i(?-u)i$", "İI", "Iİ"),
        (r"(?U)^\w\d\b", "é٣", "é٣é"),
        (r"(?a)^\w$", "a", "é"),
        (r"(?d)^.$", "\r", "\n"),
    ]);
}

#[test]
fn java_decides_where_the_dialects_disagree() {
    assert_match_and_mismatch(&[
        (r"^\d$", "3", "٣"),
        (r"^\w$", "_", "é"),
        (r"^\s$", "\x0b", "\u{a0}"),
        (r"a\b", "aé", "ab"),
        (r"^.$", "🎉", "\u{2028}"),
        (r"^a$", "a\n", "a\n\n"),
        (r"\Aa\Z", "a\r\n", "a\n\r"),
        (r"^a\r$", "a\r", "a\r\n"),
        (r"^a$\n", "a\n", "a\nb"),
        (r"^a\z", "a", "a\n"),
        (r"(?i)^ké$", "Ké", "KÉ"),
    ]);
}

#[test]
fn a_pattern_that_only_python_accepts_has_its_meaning() {
    assert_match_and_mismatch(&[
        (r"^(?P<word>\w\d\s.)$", "é٣\u{a0}\r", "é٣\u{a0}\n"),
        (r"(?i)^(?P<letter>é)\Z", "É", "É\n"),
        (r"(?m)(?P<empty>^)\z", "a\n", "a\r"),
    ]);
}

#[test]
fn a_pattern_can_distinguish_more_characters_than_a_dfa_has_symbols() {
    let branches: Vec<_> = ('一'..).take(300).map(|c| format!("{c}{c}")).collect();
    assert_match_and_mismatch(&[(
        &format!("^({})$", branches.join("|")),
        &branches[299],
        "一丁",
    )]);
}

#[test]
fn malformed_patterns_report_the_cause_and_the_position() {
    use PatternErrorKind::*;
    for (source, kind, position) in [
        ("é(a", UnclosedGroup, 1),
        (r"\Q..\Ea)", UnopenedGroup, 7),
        ("a[b", UnclosedClass, 1),
        ("a(?z)", InvalidGroup, 1),
        ("(?<1a>b)", InvalidGroupName, 0),
        (r"(?<a>b)\k<c>", UnknownGroup, 7),
        ("(?P<a>b)(?P=c)", UnknownGroup, 8),
        ("*.json", NothingToRepeat, 0),
        ("a**", NothingToRepeat, 2),
        ("a{3,2}", InvalidRepetition, 1),
        ("a{99999999999}", InvalidRepetition, 1),
        ("[az-a]", InvalidRange, 2),
        (r"a\", InvalidEscape, 1),
        (r"\y", InvalidEscape, 0),
        (r"[\x{110000}]", InvalidEscape, 1),
        (r"\u12", InvalidEscape, 0),
        (r"a\p{Unknown name}", UnknownProperty, 1),
        (r"\X", Unsupported(r"`\X`"), 0),
    ] {
        let expected = Some(PatternError { kind, position });
        assert_eq!(RegexPattern::compile(source).err(), expected, "{source}");
        assert_eq!(
            RegexPattern::check_syntax(source).err(),
            expected,
            "{source}"
        );
    }
    let error = RegexPattern::check_syntax("a[b").unwrap_err();
    assert_eq!(
        error.to_string(),
        "a character class has no closing `]` at position 1"
    );
}
