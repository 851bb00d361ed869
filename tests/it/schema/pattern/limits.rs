//! The bounds on the steps, the memory and the stack of a pattern.

use schemagate::schema::pattern::{PatternErrorKind, RegexPattern, StepBudget, StepLimitExceeded};

use super::{compile_pattern, search_text};
use crate::support::schema::run_on_2_mib_stack;

/// Patterns for the DFA, for the backtracker and for the NFA simulation, with a text that matches.
const ENGINE_SAMPLES: [(&str, &str); 5] = [
    (r"^\p{Lu}[\p{L} '-]{1,99}$", "Émile Zola"),
    (r"^\S.{0,253}\S$", "a é b"),
    (r"^\S.{0,4094}\S$", "a é b"),
    (r"^(?=.*\d)(\pL+)-(?:\1|\d){2}$", "é-é1"),
    (r"^(\w+\s?){1,100}$|!", "aaaaaaaaaaaaaaaaaaaaaaaa!"),
];

#[test]
fn catastrophic_backtracking_stops_at_a_limit_that_is_linear_in_the_text() {
    for (source, length) in [
        (r"^(a+)+\1$", 40),
        (r"^(?=(a|aa)+$)", 80),
        (r"(?<=b(a+)+)!", 40),
        (r"(?:(?=)){2000000000}", 0),
        (r"(?=.*x)a", 100_000),
        (r"a*+x", 100_000),
        (r"^(a*)\1*x", 100_000),
    ] {
        let budget = &mut StepBudget::new(u64::MAX);
        let result = compile_pattern(source).is_match(&("a".repeat(length) + "!"), budget);
        assert_eq!(result, Err(StepLimitExceeded), "{source}");
        let step_count = u64::MAX - budget.remaining();
        assert!(
            step_count <= 1_000_016 + 16 * length as u64,
            "{source}: {step_count}"
        );
    }
}

#[test]
fn a_pattern_that_needs_no_backtracking_takes_linear_time() {
    let text = "a".repeat(20_000) + "!";
    for source in [
        r"^(a+)+$",
        r"(?m)^(a|aa)+$",
        r"^(\w+(,|$)?)*$",
        r"(a|b)*a(a|b){14}c",
    ] {
        assert_eq!(
            search_text(&compile_pattern(source), &text),
            Ok(false),
            "{source}"
        );
    }
}

#[test]
fn ordinary_lookaround_gets_a_result_on_a_long_text() {
    let text = "Lorem ipsum é ".repeat(80_000) + "42";
    for (source, expected) in [
        (r"^(?=.*[A-Z])(?=.*\d)(?!.*\t).{8,}$", true),
        (r"^(?:(?!password|secret).)*$", true),
        (r"^(?!\s)(?:\w|\s|é)+(?<!\s)$", true),
        (r"(?<!\d)\d{3}(?!\d)", false),
        (r"(?=.*[A-Z])(?=.*[!?]).{8,}", false),
        (r"(.*)ipsum(?! é)", false),
        (r"\b(\w+) \1\b", false),
    ] {
        assert_eq!(
            search_text(&compile_pattern(source), &text),
            Ok(expected),
            "{source}"
        );
    }
}

#[test]
fn searches_share_one_budget() {
    for (source, text) in ENGINE_SAMPLES {
        let pattern = compile_pattern(source);
        let budget = &mut StepBudget::new(50_000);
        let mut results = (0..=50_000).map(|_| pattern.is_match(text, budget));
        assert_eq!(results.next(), Some(Ok(true)), "{source}");
        assert_eq!(
            results.find(|result| *result != Ok(true)),
            Some(Err(StepLimitExceeded))
        );
    }
}

#[test]
fn a_warm_search_does_not_allocate() {
    for (source, text) in ENGINE_SAMPLES {
        let pattern = compile_pattern(source);
        let run_search = || assert_eq!(search_text(&pattern, text), Ok(true));
        run_search();
        assert_eq!(
            allocation_counter::measure(run_search).count_total,
            0,
            "{source}"
        );
    }
}

#[test]
fn the_backtracking_stack_is_bounded_and_released() {
    let (pattern, text) = (compile_pattern(r"^(?=(?:a|.)*$)"), "a".repeat(2 << 20));
    let allocations = allocation_counter::measure(|| {
        assert_eq!(search_text(&pattern, &text), Err(StepLimitExceeded));
    });
    assert!(allocations.bytes_max < 16 << 20, "{allocations:?}");
    assert!(allocations.bytes_current < 128 << 10, "{allocations:?}");
}

#[test]
fn memory_bytes_counts_all_that_a_pattern_holds() {
    for (source, _) in ENGINE_SAMPLES {
        let mut pattern = None;
        let allocations = allocation_counter::measure(|| pattern = Some(compile_pattern(source)));
        let reported_bytes = pattern.unwrap().memory_bytes() as i64;
        let excess_bytes = reported_bytes - allocations.bytes_current;
        assert!((0..256).contains(&excess_bytes), "{source}: {excess_bytes}");
        assert!(reported_bytes < 200 << 10, "{source}: {reported_bytes}");
    }
}

#[test]
fn bounded_unicode_classes_take_kilobytes() {
    let mut patterns = Vec::new();
    let allocations = allocation_counter::measure(|| {
        for max in (1..=30).map(|index| 10 * index) {
            let pattern = compile_pattern(&format!(r"^[\p{{L}} '-]{{1,{max}}}$"));
            assert_eq!(search_text(&pattern, &"é".repeat(max)), Ok(true));
            assert_eq!(search_text(&pattern, &"é".repeat(max + 1)), Ok(false));
            patterns.push(pattern);
        }
    });
    assert!(
        allocations.bytes_current < 30 * (24 << 10),
        "{allocations:?}"
    );
}

#[test]
fn oversized_patterns_are_errors() {
    let distinct_classes = ('←'..).take(200).map(|c| format!(r"[\pL{c}]")).collect();
    for (source, expected) in [
        ("(".repeat(10_000), PatternErrorKind::TooDeep),
        ("[".repeat(10_000), PatternErrorKind::TooDeep),
        ("a".repeat(200_000), PatternErrorKind::TooLong),
        (r"\pL".repeat(10_000), PatternErrorKind::ClassesTooLarge),
        (distinct_classes, PatternErrorKind::ClassesTooLarge),
    ] {
        assert_eq!(RegexPattern::compile(&source).unwrap_err().kind, expected);
    }
}

#[test]
fn the_deepest_patterns_fit_the_stack_of_a_worker() {
    run_on_2_mib_stack(|| {
        for (opening, closing) in [("(b|c?", ")?"), ("(?=b|c?", ")"), ("(b|c?", ")++")] {
            let source = format!("^{}a{}", opening.repeat(100), closing.repeat(100));
            assert_eq!(search_text(&compile_pattern(&source), "a"), Ok(true));
        }
    });
}
