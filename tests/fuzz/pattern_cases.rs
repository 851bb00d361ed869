//! Generates patterns and texts, and prints the proxy's results for comparison with other engines.

use std::io::{self, Write};

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use schemagate::schema::pattern::{RegexPattern, StepBudget};

use crate::targets::patterns::ENGINE_PREFIXES;

const TEXTS_PER_PATTERN: usize = 12;

// The entries of each list are separated by spaces.
const ATOMS: &str = r"a a a a b b b c A 1 - _ , é É 🎉 . . \d \D \w \W \s \S \. \< \> \- \x20 \n \r \t
    \x61 \u00e9 \07 \v ] } \] \{ \\";
const ASSERTIONS: &str = r"^ ^ $ $ \b \B \A \Z \z";
const CLASS_MEMBERS: &str = r"a b c A 1 _ . é 🎉 a-c A-Z 0-9 à-ÿ \d \w \W \s \S \n \r \] \- \< ^ $
    \x41-\x62";
const QUANTIFIERS: &str = "? ? * * + + {2} {0} {1} {0,2} {1,3} {2,} {2,3}";
const GROUP_OPENINGS: &str = "( ( ( (?: (?: (?= (?! (?> (?i: (?s: (?m: (?-i: (?x:";
const GLOBAL_FLAGS: &str = "(?i) (?s) (?m) (?x) (?iu) (?ms)";
const JAVA_ATOMS: &str = r"\h \H \V \R \e \cJ \0141 \x{e9} \uD83C\uDF89 \Qa.\E \Q1]\E \pL \p{Lu} \P{Ll}
    \p{Alpha} \p{Punct} \p{Lower} \p{IsAlphabetic} \p{IsLatin} \p{InLatin1Supplement} \p{sc=Latin}
    \p{javaLowerCase} \p{javaWhitespace} [\w-.] [a-c&&[^b]] [a[1\s]] [^a[b]] [\w&&\D&&[^_]] [a-[b]]
    [[:alpha:]] (?i) (?U) (?d) (?-i) \G (?<=a|bc) (?<!a{1,2}) (?<=^|,) (?:(?<n>a|b)\k<n>)";
const PYTHON_ATOMS: &str = r"(?:(?P<n>\w)(?P=n)) (?:(?P<m>a)?(?(m)b|c)) (?:a{,2}) (?:a(?#x)+) \U0001F389
    (?a:\w)";
const TEXT_CHARS: [char; 28] = [
    'a', 'a', 'a', 'a', 'a', 'a', 'b', 'b', 'b', 'b', 'c', 'A', 'B', '1', '-', '_', ',', '.', '<',
    ']', ' ', '\n', '\n', '\r', 'é', 'É', '\u{2028}', '🎉',
];

/// Writes one line: the pattern, the texts, and each engine's results. Texts are in hexadecimal.
/// A result is `1` or `0` for a match or none, `L` for the step limit, or `E` for a syntax error.
/// Returns the number of texts.
pub(crate) fn write_pattern_case(rng: &mut StdRng, output: &mut impl Write) -> io::Result<usize> {
    let mut generator = PatternGenerator {
        extra_atoms: [ATOMS, ATOMS, JAVA_ATOMS, PYTHON_ATOMS]
            .choose(rng)
            .unwrap(),
        rng,
        group_count: 0,
        closed_groups: Vec::new(),
    };
    let source = generator.generate_pattern();
    let texts: Vec<_> = (0..TEXTS_PER_PATTERN)
        .map(|_| generator.generate_text())
        .collect();
    let hex_texts: Vec<_> = texts.iter().map(hex::encode).collect();
    write!(output, "{}\t{}", hex::encode(&source), hex_texts.join(","))?;
    for prefix in [""].iter().chain(&ENGINE_PREFIXES) {
        let pattern = RegexPattern::compile(&format!("{prefix}{source}"));
        let results = texts.iter().map(|text| {
            let budget = &mut StepBudget::new(if prefix.is_empty() { 1_000_000 } else { 5_000 });
            match pattern
                .as_ref()
                .map(|pattern| pattern.is_match(text, budget))
            {
                Ok(Ok(true)) => '1',
                Ok(Ok(false)) => '0',
                Ok(Err(_)) => 'L',
                Err(_) => 'E',
            }
        });
        write!(output, "\t{}", results.collect::<String>())?;
    }
    writeln!(output)?;
    Ok(texts.len())
}

struct PatternGenerator<'a> {
    rng: &'a mut StdRng,
    /// The atoms that only this pattern's dialect has.
    extra_atoms: &'static str,
    group_count: u32,
    /// The groups that a backreference can name.
    closed_groups: Vec<u32>,
}

impl PatternGenerator<'_> {
    fn generate_pattern(&mut self) -> String {
        let flags = self.choose_optional(GLOBAL_FLAGS, 0.25);
        let body = self.generate_alternation(3);
        match self.rng.random_ratio(1, 3) {
            true => format!("{flags}^(?:{body})$"),
            false => format!("{flags}{body}"),
        }
    }

    fn generate_alternation(&mut self, depth: u32) -> String {
        let branch_count = *[1, 1, 1, 2, 2, 3].choose(self.rng).unwrap();
        let branches = (0..branch_count).map(|_| {
            let item_count = *[0, 1, 1, 1, 2, 2, 2, 3, 3, 4].choose(self.rng).unwrap();
            (0..item_count).map(|_| self.generate_item(depth)).collect()
        });
        branches.collect::<Vec<String>>().join("|")
    }

    fn generate_item(&mut self, depth: u32) -> String {
        let outer_group_count = self.closed_groups.len();
        let atom = match self.rng.random_range(0..20) {
            0..2 => return self.choose_entry(ASSERTIONS),
            2 => {
                let opening = self.choose_entry("(?<= (?<!");
                let assertion = self.choose_optional(ASSERTIONS, 0.2);
                let first = self.choose_optional(ATOMS, 0.3);
                return format!("{opening}{assertion}{first}{})", self.choose_entry(ATOMS));
            }
            3..8 if depth > 0 => self.generate_group(depth - 1),
            8..10 => self.generate_character_class(),
            10..12 => self.choose_entry(self.extra_atoms),
            12..15 if !self.closed_groups.is_empty() => {
                format!(r"(?:\{})", self.closed_groups.choose(self.rng).unwrap())
            }
            _ => self.choose_entry(ATOMS),
        };
        let quantifier = self.choose_optional(QUANTIFIERS, 0.4);
        let suffix = self.choose_optional("? ? +", if quantifier.is_empty() { 0.0 } else { 0.3 });
        // Java keeps what a repeated or atomic construct captured on a path that failed.
        if !quantifier.is_empty()
            || ["(?=", "(?!", "(?>"]
                .iter()
                .any(|opening| atom.starts_with(opening))
        {
            self.closed_groups.truncate(outer_group_count);
        }
        atom + &quantifier + &suffix
    }

    fn generate_group(&mut self, depth: u32) -> String {
        let opening = self.choose_entry(GROUP_OPENINGS);
        self.group_count += u32::from(opening == "(");
        let group = (opening == "(").then_some(self.group_count);
        let body = self.generate_alternation(depth);
        self.closed_groups.extend(group);
        format!("{opening}{body})")
    }

    fn generate_character_class(&mut self) -> String {
        let negation = self.choose_optional("^", 0.3);
        let first = self.choose_optional("] -", 0.1);
        let member_count = self.rng.random_range(1..4);
        let members: String = (0..member_count)
            .map(|_| self.choose_entry(CLASS_MEMBERS))
            .collect();
        format!(
            "[{negation}{first}{members}{}]",
            self.choose_optional("-", 0.1)
        )
    }

    /// A small alphabet makes repetitions and backreferences match more often.
    fn generate_text(&mut self) -> String {
        let chars = &TEXT_CHARS[..*[10, TEXT_CHARS.len()].choose(self.rng).unwrap()];
        let length = self.rng.random_range(0..7);
        (0..length)
            .map(|_| chars.choose(self.rng).unwrap())
            .collect()
    }

    fn choose_entry(&mut self, list: &str) -> String {
        let entries: Vec<_> = list.split_whitespace().collect();
        entries.choose(self.rng).unwrap().to_string()
    }

    fn choose_optional(&mut self, list: &str, probability: f64) -> String {
        match self.rng.random_bool(probability) {
            true => self.choose_entry(list),
            false => String::new(),
        }
    }
}
