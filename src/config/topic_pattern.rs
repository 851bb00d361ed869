//! Parses the patterns under `topics` and `except`. One that matches no topic name is an error,
//! because the records that it was meant for would not be validated.

use super::glob_pattern::GlobPattern;
use super::regex_hint::{has_regex_syntax, translate_regex_to_glob};
use crate::protocol::wire::produce::MAX_TOPIC_NAME_LEN;

#[derive(Debug, thiserror::Error)]
pub enum TopicPatternError {
    #[error(transparent)]
    Syntax(#[from] globset::Error),
    #[error("a topic's name cannot be empty")]
    Empty,
    #[error(
        "a topic's name has at most {MAX_TOPIC_NAME_LEN} characters, but this pattern needs {0}"
    )]
    TooLong(usize),
    #[error("no topic has {0:?} in its name; give names or globs, and several as a list")]
    IllegalCharacter(char),
    #[error(
        "'{text}' is a regular expression, but only names and globs are supported; write \"{glob}\""
    )]
    Regex { text: String, glob: String },
    #[error(
        "'{text}' is a regular expression, but only names and globs are supported; use *, ?, [a-z] or {{a,b}}"
    )]
    UntranslatableRegex { text: String },
}

impl TryFrom<String> for GlobPattern {
    type Error = TopicPatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        parse_topic_pattern(&text).map_err(|error| {
            match translate_regex_to_glob(&text).filter(|glob| parse_topic_pattern(glob).is_ok()) {
                Some(glob) => TopicPatternError::Regex { text, glob },
                None => error,
            }
        })
    }
}

/// Whether Kafka allows a topic to have this name.
pub(crate) fn is_valid_topic_name(name: &str) -> bool {
    (1..=MAX_TOPIC_NAME_LEN).contains(&name.len()) && name.chars().all(is_topic_name_char)
}

fn is_topic_name_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

fn parse_topic_pattern(text: &str) -> Result<GlobPattern, TopicPatternError> {
    let pattern = GlobPattern::new(text)?;
    if let Some(character) = find_illegal_topic_char(text) {
        return Err(TopicPatternError::IllegalCharacter(character));
    }
    match pattern.count_literal_chars() {
        _ if text.is_empty() => Err(TopicPatternError::Empty),
        _ if has_regex_syntax(text) => {
            Err(TopicPatternError::UntranslatableRegex { text: text.into() })
        }
        count if count > MAX_TOPIC_NAME_LEN => Err(TopicPatternError::TooLong(count)),
        _ => Ok(pattern),
    }
}

/// Returns a character that `glob`, or one of its alternatives, requires and no topic name has.
fn find_illegal_topic_char(glob: &str) -> Option<char> {
    let (mut characters, mut brace_depth) = (glob.chars(), 0usize);
    while let Some(character) = characters.next() {
        let literal = match character {
            '[' => {
                characters.find(|&member| member == ']');
                continue;
            }
            '{' => {
                brace_depth += 1;
                continue;
            }
            '}' => {
                brace_depth = brace_depth.saturating_sub(1);
                continue;
            }
            ',' if brace_depth > 0 => continue,
            '*' | '?' => continue,
            '\\' => characters.next()?,
            _ => character,
        };
        if !is_topic_name_char(literal) {
            return Some(literal);
        }
    }
    None
}
