//! The names that `\p{..}` accepts, and their Unicode data.

use std::borrow::Cow;

use icu_properties::props::Block;
use icu_properties::{CodePointMapData, PropertyParser};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::flags::PatternFlags;

/// Java's POSIX classes: the name, the ASCII definition and the Unicode definition.
const POSIX_CLASSES: [(&str, &str, &str); 12] = [
    ("Alnum", "[[:alnum:]]", r"[\p{Alphabetic}\d]"),
    ("Alpha", "[[:alpha:]]", r"\p{Alphabetic}"),
    ("Blank", "[[:blank:]]", r"[\p{Zs}\t]"),
    ("Cntrl", "[[:cntrl:]]", r"\p{Cc}"),
    ("Digit", "[[:digit:]]", r"\d"),
    ("Graph", "[[:graph:]]", r"[^\pZ\p{Cc}\p{Cn}]"),
    ("Lower", "[[:lower:]]", r"\p{Lowercase}"),
    ("Print", "[[:print:]]", r"[^\p{Zl}\p{Zp}\p{Cc}\p{Cn}]"),
    ("Punct", "[[:punct:]]", r"\pP"),
    ("Space", "[[:space:]]", r"\s"),
    ("Upper", "[[:upper:]]", r"\p{Uppercase}"),
    ("XDigit", "[[:xdigit:]]", r"[\d\p{Hex_Digit}]"),
];

/// One meaning of a property name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum UnicodeProperty {
    /// A class in the syntax of `regex-syntax`.
    Class(Cow<'static, str>),
    Block(Block),
}

impl UnicodeProperty {
    /// `None` if Unicode has no such property.
    pub(super) fn load_set(&self) -> Option<ClassUnicode> {
        match self {
            UnicodeProperty::Class(class) => match regex_syntax::parse(class).ok()?.into_kind() {
                HirKind::Class(Class::Unicode(set)) => Some(set),
                // `regex-syntax` simplifies a class of one character, and an empty class.
                HirKind::Literal(literal) => {
                    let chars = str::from_utf8(&literal.0).ok()?.chars();
                    Some(ClassUnicode::new(
                        chars.map(|c| ClassUnicodeRange::new(c, c)),
                    ))
                }
                _ => Some(ClassUnicode::empty()),
            },
            UnicodeProperty::Block(block) => {
                let ranges = CodePointMapData::<Block>::new().iter_ranges_for_value(*block);
                Some(ClassUnicode::new(ranges.filter_map(|range| {
                    let (start, end) = range.into_inner();
                    Some(ClassUnicodeRange::new(
                        char::from_u32(start)?,
                        char::from_u32(end)?,
                    ))
                })))
            }
        }
    }
}

/// Lists the possible meanings of `name`, in order of precedence.
pub(super) fn resolve_property_name(
    name: &str,
    flags: PatternFlags,
) -> impl Iterator<Item = UnicodeProperty> {
    let find_block = |name| {
        PropertyParser::<Block>::new()
            .get_loose(name)
            .map(UnicodeProperty::Block)
    };
    let (key, value) = name.split_once('=').unwrap_or(("", name));
    let candidates = match key.to_ascii_lowercase().as_str() {
        "blk" | "block" => [find_block(value), None],
        "gc" | "general_category" => [find_named_class(value, flags), None],
        "" => match name.split_at_checked(2) {
            Some(("In", block_name)) => [find_block(block_name), find_named_class(name, flags)],
            Some(("Is", short_name)) => {
                let mut unicode_flags = flags;
                unicode_flags.unicode_classes = true;
                [
                    find_named_class(short_name, unicode_flags),
                    find_block(short_name),
                ]
            }
            _ => [find_named_class(name, flags), None],
        },
        _ => [find_named_class(name, flags), None],
    };
    candidates.into_iter().flatten()
}

fn find_named_class(name: &str, flags: PatternFlags) -> Option<UnicodeProperty> {
    let posix_class = POSIX_CLASSES
        .iter()
        .find_map(
            |&(posix_name, ascii, unicode)| match flags.unicode_classes {
                true => name.eq_ignore_ascii_case(posix_name).then_some(unicode),
                false => (name == posix_name).then_some(ascii),
            },
        );
    let is_plain_name = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || " _-=.".contains(c));
    let class: Cow<str> = match posix_class.or_else(|| find_java_class(name)) {
        Some(class) => class.into(),
        None if is_plain_name => format!(r"\p{{{name}}}").into(),
        None => return None,
    };
    // Under the flag `i`, Java extends a class of one letter case to all cases.
    Some(UnicodeProperty::Class(match class.as_ref() {
        _ if !flags.ignore_case => class,
        "[[:lower:]]" | "[[:upper:]]" => "[[:alpha:]]".into(),
        r"\p{Lu}" | r"\p{Ll}" | r"\p{Lt}" => r"\p{LC}".into(),
        r"\p{Lowercase}" | r"\p{Uppercase}" | r"\p{Titlecase_Letter}" => r"\p{Cased}".into(),
        _ => class,
    }))
}

/// The names that Unicode does not define, or that `regex-syntax` lacks.
fn find_java_class(name: &str) -> Option<&'static str> {
    Some(match name.to_ascii_lowercase().as_str() {
        "all" => r"\p{Any}",
        "cs" | "surrogate" => r"\P{Any}",
        "l1" => r"[\x00-\xff]",
        "ld" | "javaletterordigit" => r"[\pL\d]",
        "word" => r"\w",
        "hexdigit" | "hex_digit" => r"[\d\p{Hex_Digit}]",
        "titlecase" | "javatitlecase" => r"\p{Titlecase_Letter}",
        "lowercase" | "javalowercase" => r"\p{Lowercase}",
        "uppercase" | "javauppercase" => r"\p{Uppercase}",
        "javaalphabetic" => r"\p{Alphabetic}",
        "javaideographic" => r"\p{Ideographic}",
        "javadigit" => r"\d",
        "javadefined" => r"\p{Assigned}",
        "javaletter" => r"\pL",
        "javaspacechar" => r"\pZ",
        "javawhitespace" => r"[\pZ\t-\r\x1c-\x1f--\xa0\u2007\u202f]",
        "javaisocontrol" => r"\p{Cc}",
        "javamirrored" => r"\p{Bidi_Mirrored}",
        "javaidentifierignorable" => r"[\p{Cc}\p{Cf}--\t-\r\x1c-\x1f]",
        "javajavaidentifierstart" => r"[\pL\p{Nl}\p{gc=Sc}\p{Pc}]",
        "javajavaidentifierpart" => {
            r"[\pL\p{Nl}\p{gc=Sc}\p{Pc}\d\p{Mc}\p{Mn}\p{Cc}\p{Cf}--\t-\r\x1c-\x1f]"
        }
        "javaunicodeidentifierstart" => r"[\p{ID_Start}\u2e2f]",
        "javaunicodeidentifierpart" => r"[\p{ID_Continue}\u2e2f\p{Cc}\p{Cf}--\t-\r\x1c-\x1f]",
        _ => return None,
    })
}
