//! Recognizes a regular expression that was written instead of a glob, and translates it.

use regex_syntax::hir::{Class, Hir, HirKind, Repetition};

/// Bounds the expansion of counted repetitions.
const MAX_GLOB_BYTES: usize = 1024;
/// The characters of topic names, as ranges. `-` is last, where a glob's class reads it literally.
const NAME_CHAR_RANGES: [(char, char); 6] = [
    ('a', 'z'),
    ('A', 'Z'),
    ('0', '9'),
    ('_', '_'),
    ('.', '.'),
    ('-', '-'),
];

/// Whether `text` is a valid glob only by accident. As a glob, `orders\..*` needs two consecutive
/// dots, `\d` is the letter `d`, and `{2}` is the digit 2.
pub(super) fn has_regex_syntax(text: &str) -> bool {
    let has_dot_star_without_name = text
        .match_indices(".*")
        .any(|(offset, _)| offset == 0 || text[..offset].ends_with(['.', '-', '_']));
    let has_class_escape =
        (text.split('\\').skip(1)).any(|tail| tail.starts_with(char::is_alphanumeric));
    let has_counted_repetition = (text.split('{').skip(1))
        .filter_map(|tail| tail.split_once('}'))
        .any(|(count, _)| count.parse::<u32>().is_ok());
    has_dot_star_without_name || has_class_escape || has_counted_repetition
}

/// Returns the closest glob to `regex`. A glob cannot repeat a class or a group, so the result can
/// match more names.
pub(super) fn translate_regex_to_glob(regex: &str) -> Option<String> {
    translate_hir_to_glob(&regex_syntax::parse(regex).ok()?)
}

fn translate_hir_to_glob(node: &Hir) -> Option<String> {
    let translate_all = |nodes: &[Hir]| {
        nodes
            .iter()
            .map(translate_hir_to_glob)
            .collect::<Option<Vec<_>>>()
    };
    let glob = match node.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => globset::escape(str::from_utf8(&literal.0).ok()?),
        // A single unescaped dot is nearly always meant literally.
        HirKind::Class(_) if is_dot_wildcard(node) => ".".into(),
        HirKind::Class(class) => translate_class_to_glob(class)?,
        HirKind::Capture(capture) => translate_hir_to_glob(&capture.sub)?,
        HirKind::Concat(nodes) => translate_all(nodes)?.concat(),
        HirKind::Alternation(nodes) => format!("{{{}}}", translate_all(nodes)?.join(",")),
        HirKind::Repetition(Repetition { min, max, sub, .. }) => {
            let (item, count) = match is_dot_wildcard(sub) {
                true if max.is_none() => return Some("*".into()),
                true => ("?".into(), *min as usize),
                false => (translate_hir_to_glob(sub)?, *min as usize),
            };
            match max {
                _ if count > MAX_GLOB_BYTES => return None,
                Some(1) if count == 0 => format!("{{{item},}}"),
                Some(max) if max == min => item.repeat(count),
                _ => item.repeat(count) + "*",
            }
        }
    };
    (glob.len() <= MAX_GLOB_BYTES).then_some(glob)
}

fn is_dot_wildcard(node: &Hir) -> bool {
    *node == Hir::dot(regex_syntax::hir::Dot::AnyCharExceptLF)
}

/// Keeps only the characters that a topic name can contain.
fn translate_class_to_glob(class: &Class) -> Option<String> {
    let Class::Unicode(class) = class else {
        return None;
    };
    let mut members = String::new();
    for (first, last) in NAME_CHAR_RANGES {
        for range in class.iter() {
            match (range.start().max(first), range.end().min(last)) {
                (start, end) if start < end => members.extend([start, '-', end]),
                (start, end) if start == end => members.push(start),
                _ => {}
            }
        }
    }
    (!members.is_empty()).then(|| format!("[{members}]"))
}
