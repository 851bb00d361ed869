//! The diagnostics that the checks of `doctor` produce.

use std::fmt::Display;

use serde::Serialize;

/// A diagnostic lists at most this many names, followed by the number omitted.
const MAX_LISTED_NAMES: usize = 10;

#[derive(Default, Serialize)]
pub(super) struct Diagnostics(Vec<Diagnostic>);

#[derive(Serialize)]
pub(super) struct Diagnostic {
    pub(super) check: DiagnosticCheck,
    pub(super) status: DiagnosticStatus,
    /// Ends with the suggested fix, unless `status` is `Ok`.
    pub(super) message: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(into = "&'static str")]
pub(super) enum DiagnosticCheck {
    Certificate,
    Proxy,
    Bootstrap,
    Brokers,
    AdvertisedAddresses,
    EmptyPartition,
    DeadLetters,
    Registry,
    Subjects,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum DiagnosticStatus {
    Ok,
    /// The condition may be intentional, or the check could not be run.
    Warning,
    Failed,
}

impl Diagnostics {
    pub(super) fn push(
        &mut self,
        check: DiagnosticCheck,
        status: DiagnosticStatus,
        message: impl Display,
    ) {
        let message = message.to_string();
        self.0.push(Diagnostic {
            check,
            status,
            message,
        });
    }

    pub(super) fn add_success(&mut self, check: DiagnosticCheck, message: impl Display) {
        self.push(check, DiagnosticStatus::Ok, message);
    }

    pub(super) fn add_warning(&mut self, check: DiagnosticCheck, message: impl Display) {
        self.push(check, DiagnosticStatus::Warning, message);
    }

    pub(super) fn add_failure(&mut self, check: DiagnosticCheck, message: impl Display) {
        self.push(check, DiagnosticStatus::Failed, message);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }
}

/// Returns the name of the check in the report. These names are released.
impl From<DiagnosticCheck> for &'static str {
    fn from(check: DiagnosticCheck) -> Self {
        match check {
            DiagnosticCheck::Certificate => "certificate",
            DiagnosticCheck::Proxy => "gate",
            DiagnosticCheck::Bootstrap => "bootstrap",
            DiagnosticCheck::Brokers => "brokers",
            DiagnosticCheck::AdvertisedAddresses => "advertised",
            DiagnosticCheck::EmptyPartition => "emptied_partition",
            DiagnosticCheck::DeadLetters => "dead_letters",
            DiagnosticCheck::Registry => "registry",
            DiagnosticCheck::Subjects => "subjects",
        }
    }
}

pub(super) fn format_name_list(names: &[impl AsRef<str>]) -> String {
    let listed_names: Vec<_> = names
        .iter()
        .take(MAX_LISTED_NAMES)
        .map(AsRef::as_ref)
        .collect();
    match names.len() - listed_names.len() {
        0 => listed_names.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed_names.join(", ")),
    }
}
