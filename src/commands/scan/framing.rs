//! Detects the framing and the schema id of a value, regardless of the policy.

use serde::Serialize;

use crate::client::ConsumedRecord;
use crate::schema::framing::{
    self, FramingDialect, FramingError, RecordPart, SchemaId, SchemaIdLocation,
};

pub(super) struct DetectedFraming(pub(super) FramingKind, pub(super) Option<SchemaId>);

/// The report lists the kinds in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&'static str")]
pub(super) enum FramingKind {
    AvroContainer,
    Empty,
    Header,
    Null,
    Other,
    PlainJson,
    Prefix,
}

impl DetectedFraming {
    pub(super) fn from_record(record: &ConsumedRecord, dialect: FramingDialect) -> Self {
        let Some(value) = &record.value else {
            return Self(FramingKind::Null, None);
        };
        let split_framing = |id_location| {
            framing::split_schema_id(
                (dialect, id_location),
                RecordPart::Value,
                value,
                record.iter_headers(),
            )
        };
        match (
            split_framing(SchemaIdLocation::Header),
            split_framing(SchemaIdLocation::Any),
        ) {
            (Ok(framed), _) => Self(FramingKind::Header, Some(framed.id)),
            (_, Ok(framed)) => Self(FramingKind::Prefix, Some(framed.id)),
            (_, Err(FramingError::PlainJson)) => Self(FramingKind::PlainJson, None),
            (_, Err(FramingError::AvroContainer)) => Self(FramingKind::AvroContainer, None),
            (_, Err(FramingError::Empty)) => Self(FramingKind::Empty, None),
            _ => Self(FramingKind::Other, None),
        }
    }
}

impl From<FramingKind> for &'static str {
    fn from(kind: FramingKind) -> Self {
        match kind {
            FramingKind::AvroContainer => "avro_container",
            FramingKind::Empty => "empty",
            FramingKind::Header => "header",
            FramingKind::Null => "null",
            FramingKind::Other => "other",
            FramingKind::PlainJson => "plain_json",
            FramingKind::Prefix => "prefix",
        }
    }
}
