//! Sanitizes and truncates untrusted text from clients, schemas and brokers for storage and
//! display.

/// Length at which a client-supplied name is truncated.
pub(super) const MAX_NAME_BYTES: usize = 256;
/// Length at which a field path or a message is truncated.
pub(super) const MAX_TEXT_BYTES: usize = 768;

/// Whether `c` is a control, zero-width, line separator or bidirectional character. These can hide
/// text, control a terminal, forge a log line or reverse the surrounding text.
pub(crate) fn is_unsafe_char(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces each character that matches `is_unsafe_char` with U+FFFD.
pub(crate) fn sanitize_text(text: &str) -> String {
    text.replace(is_unsafe_char, "\u{fffd}")
}

pub(super) fn truncate_utf8(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_and_invisible_chars_are_replaced_and_letters_are_preserved() {
        let sanitized = sanitize_text("é\n\u{1b}\u{200b}\u{2028}\u{202e}\u{2066}日");
        assert_eq!(sanitized, format!("é{}日", "\u{fffd}".repeat(6)));
    }
}
