//! Builds a command's report and prints it as text or JSON.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use super::offline_validator::ViolationCounter;
use crate::telemetry::is_unsafe_char;

/// A command's result, in both human-readable and JSON form.
pub(super) struct CommandReport {
    ok: bool,
    text: String,
    json: Value,
}

impl CommandReport {
    /// `fields` must serialize as an object.
    pub(super) fn new(ok: bool, fields: impl Serialize) -> Self {
        let mut json = json!(fields);
        json["ok"] = ok.into();
        Self {
            ok,
            text: String::new(),
            json,
        }
    }

    pub(super) fn add_line(&mut self, line: impl Display) {
        self.text += &escape_control_chars(&line.to_string());
        self.text.push('\n');
    }

    /// Appends `text` without escaping. It must already be escaped for its own format.
    pub(super) fn add_verbatim(&mut self, text: &str) {
        self.text += text;
    }

    pub(super) fn add_violations(&mut self, violations: &ViolationCounter) {
        for counted in violations.list_most_frequent() {
            let violation = &counted.first.violation;
            self.add_line(format_args!(
                "  {} {} in the {}, first at partition {}, offset {}: {}",
                counted.records,
                violation.reason,
                violation.part,
                counted.first.partition,
                counted.first.offset,
                violation.message
            ));
        }
    }
}

/// Prints the report or the error in `result`, and returns the exit code.
pub(super) fn print_report(result: Result<CommandReport, impl Display>, as_json: bool) -> ExitCode {
    let report = match result {
        Ok(report) => report,
        Err(error) if as_json => CommandReport::new(false, json!({ "error": error.to_string() })),
        Err(error) => return print_error(error),
    };
    let text = match as_json {
        true => format!("{:#}\n", report.json),
        false => report.text,
    };
    let mut stdout = io::stdout();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        // A reader such as `head` may close the pipe early.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            print_error(format_args!("cannot write the report: {error}"))
        }
        _ if report.ok => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

pub(super) fn print_error(error: impl Display) -> ExitCode {
    let lines: Vec<_> = error
        .to_string()
        .lines()
        .map(escape_control_chars)
        .collect();
    // A failure to write to standard error cannot be reported.
    let _ = writeln!(io::stderr(), "error: {}", lines.join("\n"));
    ExitCode::FAILURE
}

/// Escapes unsafe characters, so that names from schemas, brokers and files cannot control a
/// terminal, or forge or reorder a line.
fn escape_control_chars(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match is_unsafe_char(c) {
            true => escaped.extend(c.escape_default()),
            false => escaped.push(c),
        }
    }
    escaped
}
