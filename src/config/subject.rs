//! A policy's subject patterns, before their placeholders are expanded for a topic.

use serde::Deserialize;

use super::glob_pattern::GlobPattern;
use crate::schema::framing::FramingDialect;

/// A subject's name or a glob, with placeholders.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SubjectPattern(Vec<SubjectPatternSegment>);

#[derive(Clone, Debug, PartialEq)]
enum SubjectPatternSegment {
    Glob(String),
    Topic,
    /// `key` or `value`.
    Part,
    Record,
    Namespace,
    Name,
}

#[derive(Debug, thiserror::Error)]
pub enum SubjectPatternError {
    #[error("a subject cannot be empty")]
    Empty,
    #[error(
        "\"{text}\": the placeholders are {{topic}}, {{record}}, {{namespace}} and {{name}}; \
         for alternatives, give a list"
    )]
    UnknownPlaceholder { text: String },
    #[error("\"{text}\": {}", cause.kind())]
    InvalidGlob { text: String, cause: globset::Error },
}

impl SubjectPattern {
    /// Expands the placeholders, passing each value through `escape`. Returns `None` if the pattern
    /// needs a record name and `record_name` is `None`.
    pub fn expand_placeholders(
        &self,
        topic: &str,
        part: &str,
        record_name: Option<&str>,
        escape: fn(&str) -> String,
    ) -> Option<String> {
        let namespace_and_name = record_name
            .map(|record_name| record_name.rsplit_once('.').unwrap_or(("", record_name)));
        let expand_segment = |segment: &SubjectPatternSegment| {
            Some(match segment {
                SubjectPatternSegment::Glob(glob) => glob.clone(),
                SubjectPatternSegment::Topic => escape(topic),
                SubjectPatternSegment::Part => escape(part),
                SubjectPatternSegment::Record => escape(record_name?),
                SubjectPatternSegment::Namespace => escape(namespace_and_name?.0),
                SubjectPatternSegment::Name => escape(namespace_and_name?.1),
            })
        };
        self.0.iter().map(expand_segment).collect()
    }

    pub(crate) fn needs_record_name(&self) -> bool {
        self.0.iter().any(|segment| {
            matches!(
                segment,
                SubjectPatternSegment::Record
                    | SubjectPatternSegment::Namespace
                    | SubjectPatternSegment::Name
            )
        })
    }

    /// The Confluent context that the pattern starts with.
    pub(super) fn get_context(&self) -> Option<String> {
        let expanded = self.expand_placeholders("{topic}", "", Some("{record}"), str::to_owned)?;
        get_subject_context(&expanded).map(str::to_owned)
    }

    pub(super) fn for_topic_strategy(dialect: FramingDialect) -> Self {
        Self(match dialect {
            FramingDialect::Glue => vec![SubjectPatternSegment::Topic],
            _ => vec![
                SubjectPatternSegment::Topic,
                SubjectPatternSegment::Glob("-".into()),
                SubjectPatternSegment::Part,
            ],
        })
    }

    pub(super) fn for_record_strategy() -> Self {
        Self(vec![SubjectPatternSegment::Record])
    }

    pub(super) fn for_topic_record_strategy() -> Self {
        Self(vec![
            SubjectPatternSegment::Topic,
            SubjectPatternSegment::Glob("-".into()),
            SubjectPatternSegment::Record,
        ])
    }

    pub(crate) fn is_glob(&self) -> bool {
        (self.0.iter())
            .any(|segment| matches!(segment, SubjectPatternSegment::Glob(text) if text.contains(['*', '?', '['])))
    }
}

impl TryFrom<String> for SubjectPattern {
    type Error = SubjectPatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() {
            return Err(SubjectPatternError::Empty);
        }
        let mut segments = Vec::new();
        let mut remaining_text = text.as_str();
        while let Some((glob, tail)) = remaining_text.split_once('{') {
            let (placeholder, tail) = tail.split_once('}').unwrap_or_default();
            let placeholder = match placeholder {
                "topic" => SubjectPatternSegment::Topic,
                "record" => SubjectPatternSegment::Record,
                "namespace" => SubjectPatternSegment::Namespace,
                "name" => SubjectPatternSegment::Name,
                _ => return Err(SubjectPatternError::UnknownPlaceholder { text }),
            };
            segments.extend([SubjectPatternSegment::Glob(glob.into()), placeholder]);
            remaining_text = tail;
        }
        segments.push(SubjectPatternSegment::Glob(remaining_text.into()));
        let pattern = Self(segments);
        let sample = pattern.expand_placeholders("t", "value", Some("n.R"), globset::escape);
        GlobPattern::new(&sample.unwrap_or_default())
            .map_err(|cause| SubjectPatternError::InvalidGlob { text, cause })?;
        Ok(pattern)
    }
}

/// Returns the `:.context:` prefix of a qualified subject.
pub(crate) fn get_subject_context(subject: &str) -> Option<&str> {
    let name_len = subject.strip_prefix(":.")?.find(':')?;
    Some(&subject[..name_len + 3])
}
