//! Parses the argument types that several commands share.

use crate::config::is_valid_topic_name;

pub(super) fn parse_topic_name(text: &str) -> Result<String, &'static str> {
    match is_valid_topic_name(text) {
        true => Ok(text.into()),
        false => {
            Err("expected a topic name of up to 249 letters, digits, dots, dashes and underscores")
        }
    }
}
