//! An error in a TOML file, with its location and without any secret from the file.

/// The message appears in the log and on the status page.
#[derive(Debug, thiserror::Error)]
pub enum TomlError {
    #[error("{message}")]
    Unlocated { message: String },
    #[error("line {line_number}: {message}\n    {line}")]
    Quoted {
        line_number: usize,
        line: String,
        message: String,
    },
    /// The line is not quoted, because it could contain a secret.
    #[error("line {line_number}, column {column}: {message}")]
    Redacted {
        line_number: usize,
        column: usize,
        message: String,
    },
}

impl TomlError {
    /// Locates `error` in `text`, the document that caused it.
    pub(super) fn new(text: &str, error: &toml::de::Error) -> Self {
        let message = error.message().trim_end().to_owned();
        let Some(preceding_text) = error.span().and_then(|span| text.get(..span.start)) else {
            return Self::Unlocated { message };
        };
        let line_start = preceding_text.rfind('\n').map_or(0, |offset| offset + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let line_number = preceding_text.matches('\n').count() + 1;
        match may_contain_secret(&text[..line_start], line) {
            true => Self::Redacted {
                line_number,
                column: preceding_text[line_start..].chars().count() + 1,
                message: redact_unexpected_value(message),
            },
            false => Self::Quoted {
                line_number,
                line: line.trim().into(),
                message,
            },
        }
    }
}

/// Removes the value from serde's "invalid type: VALUE, expected TYPE". The `toml` crate provides
/// that error only as text.
fn redact_unexpected_value(message: String) -> String {
    match message.rsplit_once(", expected ") {
        Some((unexpected, expected)) if unexpected.starts_with("invalid ") => {
            format!("expected {expected}")
        }
        _ => message,
    }
}

/// Whether `line` could contain a secret, based on its text and the names of its table and setting.
fn may_contain_secret(preceding_text: &str, line: &str) -> bool {
    const SENSITIVE_KEYWORDS: [&str; 11] = [
        "auth",
        "client",
        "credential",
        "headers",
        "key",
        "pass",
        "sasl",
        "secret",
        "ssl",
        "token",
        "@",
    ];
    const MAX_SETTING_LINES: usize = 100;
    // A setting can span lines. It starts at the last line whose preceding text is valid TOML.
    let line_starts = preceding_text
        .rmatch_indices('\n')
        .map(|(offset, _)| offset + 1);
    let setting_start = line_starts
        .take(MAX_SETTING_LINES)
        .find(|&offset| preceding_text[..offset].parse::<toml::Table>().is_ok());
    let (valid_prefix, setting) = preceding_text.split_at(setting_start.unwrap_or(0));
    let table_header = valid_prefix
        .lines()
        .rfind(|candidate_line| candidate_line.trim_start().starts_with('['));
    let context = [table_header.unwrap_or_default(), setting, line]
        .concat()
        .to_lowercase();
    SENSITIVE_KEYWORDS
        .iter()
        .any(|keyword| context.contains(keyword))
}
