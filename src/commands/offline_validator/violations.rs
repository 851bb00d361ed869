//! The violation of a single record, and counts of the most frequent violations over many records.

use serde::Serialize;

use crate::client::ConsumedRecord;
use crate::schema::framing::RecordPart;
use crate::validation::{BoundedCounter, Violation};

const MAX_TRACKED_KINDS: usize = 100;
const MAX_REPORTED_KINDS: usize = 5;

/// A violation without the record's index in its batch, which a standalone record does not have.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct RecordViolation {
    pub(crate) part: &'static str,
    pub(crate) reason: &'static str,
    pub(crate) field: String,
    pub(crate) message: String,
}

/// Counts invalid records by part, reason and field. It serializes as `list_most_frequent`.
#[derive(Debug, Default)]
pub(crate) struct ViolationCounter(BoundedCounter<LocatedViolation, MAX_TRACKED_KINDS>);

#[derive(Debug, Serialize)]
pub(crate) struct LocatedViolation {
    #[serde(flatten)]
    pub(crate) violation: RecordViolation,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
}

#[derive(Serialize)]
pub(crate) struct CountedViolation<'a> {
    pub(crate) records: u64,
    #[serde(flatten)]
    pub(crate) first: &'a LocatedViolation,
}

impl RecordViolation {
    pub(super) fn from_violation(violation: &Violation) -> Self {
        Self {
            part: violation.part.unwrap_or(RecordPart::Value).name(),
            reason: violation.reason.as_str(),
            field: violation.field.clone(),
            message: violation.description().into(),
        }
    }

    fn get_kind(&self) -> (&str, &str, &str) {
        (self.part, self.reason, &self.field)
    }
}

impl ViolationCounter {
    pub(crate) fn add_violation(&mut self, violation: &RecordViolation, record: &ConsumedRecord) {
        self.0.add_count(
            1,
            |first| first.violation.get_kind() == violation.get_kind(),
            || LocatedViolation {
                violation: violation.clone(),
                partition: record.partition,
                offset: record.offset,
            },
        );
    }

    /// Returns up to `MAX_REPORTED_KINDS` violations, the most frequent first.
    pub(crate) fn list_most_frequent(&self) -> Vec<CountedViolation<'_>> {
        let mut entries: Vec<_> = (self.0.as_slice().iter())
            .map(|&(ref first, records)| CountedViolation { records, first })
            .collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.records));
        entries.truncate(MAX_REPORTED_KINDS);
        entries
    }
}

impl Serialize for ViolationCounter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.list_most_frequent().serialize(serializer)
    }
}
