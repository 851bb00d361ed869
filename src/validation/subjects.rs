//! Expands a policy's subject patterns for one topic.

use crate::config::{GlobPattern, SubjectPattern, get_subject_context};
use crate::schema::framing::{FramingDialect, RecordPart};

/// A subject pattern with its placeholders expanded.
#[derive(Debug)]
pub(super) struct ExpectedSubject {
    pub(super) text: String,
    /// Whether `text` was expanded from a record name placeholder.
    pub(super) has_record_name: bool,
    glob: Option<globset::GlobMatcher>,
}

impl ExpectedSubject {
    pub(super) fn from_name(subject: String) -> Self {
        Self {
            text: subject,
            has_record_name: false,
            glob: None,
        }
    }

    /// Expands each of `patterns`, once for each of `record_names` if it has a record name
    /// placeholder.
    pub(super) fn from_patterns(
        patterns: &[SubjectPattern],
        topic: &str,
        part: RecordPart,
        record_names: &[&str],
    ) -> Vec<Self> {
        let expand_pattern = |pattern: &SubjectPattern, record_name: Option<&str>| {
            let expand_text =
                |escape| pattern.expand_placeholders(topic, part.name(), record_name, escape);
            let glob = match pattern.is_glob() {
                true => Some(
                    GlobPattern::new(&expand_text(globset::escape)?)
                        .ok()?
                        .0
                        .compile_matcher(),
                ),
                false => None,
            };
            let text = expand_text(str::to_owned)?;
            Some(Self {
                text,
                has_record_name: record_name.is_some(),
                glob,
            })
        };
        let expanded = patterns
            .iter()
            .flat_map(|pattern| match pattern.needs_record_name() {
                true => record_names
                    .iter()
                    .map(|&record_name| expand_pattern(pattern, Some(record_name)))
                    .collect(),
                false => vec![expand_pattern(pattern, None)],
            });
        expanded.flatten().collect()
    }

    pub(super) fn is_exact(&self) -> bool {
        self.glob.is_none()
    }

    pub(super) fn matches_subject(&self, subject: &str, dialect: FramingDialect) -> bool {
        // A Glue subject is `REGISTRY/NAME`. A pattern without `/` matches that name in any
        // registry of the account.
        let subject = match subject.split_once('/') {
            Some((_, name)) if dialect == FramingDialect::Glue && !self.text.contains('/') => name,
            _ => subject,
        };
        // The registry searches every context for an unqualified subject.
        let name = get_subject_context(subject)
            .filter(|_| {
                dialect == FramingDialect::Confluent && get_subject_context(&self.text).is_none()
            })
            .and_then(|context| subject.strip_prefix(context));
        self.matches_name(name.unwrap_or(subject))
    }

    fn matches_name(&self, subject: &str) -> bool {
        match &self.glob {
            Some(glob) => glob.is_match(subject),
            None => self.text == subject,
        }
    }
}
