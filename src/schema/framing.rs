//! Extracts the schema id from a key's or value's prefix, or from the record's headers.
//!
//! Consumers interpret conflicting or malformed ids differently, so such records are rejected. The
//! framing is never inferred from the payload: unframed Avro often starts like a prefix.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::SchemaFormat;

/// What precedes the schema id in the content type of an Azure Avro record.
const AZURE_AVRO_CONTENT_TYPE: &[u8] = b"avro/binary+";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SchemaId {
    Number(u32),
    /// Confluent's GUID, Azure's schema id, or Glue's version id.
    Guid(Uuid),
}

/// The part of a record that is being validated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RecordPart {
    Key,
    Value,
}

/// The registry vendor whose framing conventions the serializers follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FramingDialect {
    #[default]
    Confluent,
    Azure,
    Glue,
}

/// Where a record may carry its schema id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaIdLocation {
    Prefix,
    Header,
    /// The header if there is one, otherwise the prefix, as newer consumers do.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FramedPayload<'a> {
    pub id: SchemaId,
    pub layout: PayloadLayout<'a>,
    pub body: &'a [u8],
}

/// How the payload is encoded after the schema id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PayloadLayout<'a> {
    /// A Protobuf body starts with its message indexes.
    IndexesInBody,
    /// The message indexes that follow the id in the header.
    IndexesInHeader(&'a [u8]),
    /// The body is the payload, in the format that the header names.
    Bare(SchemaFormat),
    /// A Protobuf body starts with Glue's index, and all of the body may be compressed.
    Glue { zlib: bool },
}

/// A record's headers, in order and including duplicates.
pub trait RecordHeaderIterator<'a>: Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone {}
impl<'a, T: Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + Clone> RecordHeaderIterator<'a> for T {}

/// Why no schema id could be extracted from a key or value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FramingError {
    #[error("no schema id; it is empty, so use the registry's serializer, or send null")]
    Empty,
    #[error("no schema id; this looks like plain JSON, so use the registry's serializer")]
    PlainJson,
    #[error("no schema id; this is an Avro container file, so use the registry's serializer")]
    AvroContainer,
    #[error("no schema id; it does not start with {0}, so use the registry's serializer")]
    MissingPrefix(&'static str),
    #[error("no schema id; it has no {0} header, so set the serializer to put the id there")]
    MissingHeader(&'static str),
    #[error(
        "it has a schema-id header, which some consumers ignore and others prefer; \
         send the id as a prefix only"
    )]
    UnexpectedHeader,
    #[error("its schema-id header is malformed; let the registry's serializer write it")]
    MalformedHeader,
    #[error("its schema-id headers disagree; drop the old one when copying a record's headers")]
    ConflictingHeaders,
}

/// Splits the schema id from a key or value.
#[inline(always)]
pub fn split_schema_id<'a>(
    (dialect, id_location): (FramingDialect, SchemaIdLocation),
    part: RecordPart,
    bytes: &'a [u8],
    headers: impl RecordHeaderIterator<'a>,
) -> Result<FramedPayload<'a>, FramingError> {
    let header_result = match has_no_headers(&headers) {
        false => parse_id_headers(dialect, part, bytes, headers),
        true => Ok(None),
    };
    match (id_location, header_result) {
        (SchemaIdLocation::Prefix | SchemaIdLocation::Any, Ok(None)) => {
            parse_id_prefix(dialect, id_location, bytes)
        }
        (SchemaIdLocation::Prefix, _) => Err(FramingError::UnexpectedHeader),
        (_, header_result) => header_result?.ok_or(FramingError::MissingHeader(match dialect {
            FramingDialect::Azure => "content-type or schemaId",
            _ => part.id_header_name(),
        })),
    }
}

/// Returns the body that [`split_schema_id`] would return, if the record has Confluent's prefix
/// with `expected_id` and no schema-id header. This is the fast path: most records have the same id
/// as the previous one.
#[inline(always)]
pub fn strip_id_prefix<'a>(
    expected_id: u32,
    part: RecordPart,
    bytes: &'a [u8],
    headers: impl RecordHeaderIterator<'a>,
) -> Option<&'a [u8]> {
    let (SchemaId::Number(actual_id), body) = parse_confluent_id(bytes)? else {
        return None;
    };
    let has_no_id_header = has_no_headers(&headers) || !has_id_header(part, headers);
    (actual_id == expected_id && has_no_id_header).then_some(body)
}

#[inline(always)]
fn has_no_headers<'a>(headers: &impl RecordHeaderIterator<'a>) -> bool {
    headers.size_hint().1 == Some(0)
}

#[inline(never)]
fn has_id_header<'a>(part: RecordPart, mut headers: impl RecordHeaderIterator<'a>) -> bool {
    headers.any(|(key, _)| key == part.id_header_name().as_bytes())
}

#[inline(always)]
fn parse_id_prefix(
    dialect: FramingDialect,
    id_location: SchemaIdLocation,
    bytes: &[u8],
) -> Result<FramedPayload<'_>, FramingError> {
    let build_framed = |id, layout, body| FramedPayload { id, layout, body };
    let framed = match (dialect, bytes) {
        // Only consumers that read headers also read a GUID as a prefix.
        (FramingDialect::Confluent, [1, ..]) if id_location == SchemaIdLocation::Prefix => None,
        (FramingDialect::Confluent, _) => parse_confluent_id(bytes)
            .map(|(id, body)| build_framed(id, PayloadLayout::IndexesInBody, body)),
        (FramingDialect::Azure, [0, 0, 0, 0, rest @ ..]) => {
            (rest.split_at_checked(32)).and_then(|(id, body)| {
                Some(build_framed(
                    parse_azure_id(id)?,
                    PayloadLayout::Bare(SchemaFormat::Avro),
                    body,
                ))
            })
        }
        // Azure's Kafka Streams serializers write the content type, after its length, if they cannot
        // add a header. Their consumers also read headers, which those of the older prefix do not.
        (FramingDialect::Azure, [length, rest @ ..]) if id_location == SchemaIdLocation::Any => {
            (rest.split_at_checked(usize::from(*length))).and_then(|(content_type, body)| {
                let id = parse_azure_id(content_type.strip_prefix(AZURE_AVRO_CONTENT_TYPE)?)?;
                Some(build_framed(
                    id,
                    PayloadLayout::Bare(SchemaFormat::Avro),
                    body,
                ))
            })
        }
        (FramingDialect::Glue, [3, compression @ (0 | 5), rest @ ..]) => {
            let zlib = *compression == 5;
            parse_guid(rest).map(|(id, body)| build_framed(id, PayloadLayout::Glue { zlib }, body))
        }
        _ => None,
    };
    framed.ok_or_else(|| diagnose_missing_prefix(dialect, bytes))
}

/// Parses the record's schema-id headers, which must all have the same id and layout.
fn parse_id_headers<'a>(
    dialect: FramingDialect,
    part: RecordPart,
    body: &'a [u8],
    headers: impl RecordHeaderIterator<'a>,
) -> Result<Option<FramedPayload<'a>>, FramingError> {
    let mut first_parsed = None;
    for (key, value) in headers {
        let value = value.unwrap_or_default();
        let parsed = match (dialect, key) {
            (FramingDialect::Confluent, _) if key == part.id_header_name().as_bytes() => {
                parse_confluent_id(value)
                    .map(|(id, indexes)| (id, PayloadLayout::IndexesInHeader(indexes)))
            }
            // Azure's headers apply only to the value.
            (FramingDialect::Azure, _) if part == RecordPart::Key => continue,
            (FramingDialect::Azure, b"schemaId") => {
                parse_azure_id(value).map(|id| (id, PayloadLayout::Bare(SchemaFormat::Json)))
            }
            (FramingDialect::Azure, b"content-type") => {
                let avro = value
                    .strip_prefix(AZURE_AVRO_CONTENT_TYPE)
                    .zip(Some(SchemaFormat::Avro));
                let json = value.strip_prefix(b"application/json;serialization=Json+");
                let Some((id, format)) = avro.or(json.zip(Some(SchemaFormat::Json))) else {
                    // Avro consumers read the last `content-type` header, and would fail on this
                    // one.
                    if matches!(
                        first_parsed,
                        Some((_, PayloadLayout::Bare(SchemaFormat::Avro)))
                    ) {
                        return Err(FramingError::ConflictingHeaders);
                    }
                    continue;
                };
                parse_azure_id(id).map(|id| (id, PayloadLayout::Bare(format)))
            }
            _ => continue,
        };
        let parsed = parsed.ok_or(FramingError::MalformedHeader)?;
        if *first_parsed.get_or_insert(parsed) != parsed {
            return Err(FramingError::ConflictingHeaders);
        }
    }
    Ok(first_parsed.map(|(id, layout)| FramedPayload { id, layout, body }))
}

#[inline(always)]
fn parse_confluent_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match *bytes {
        [0, a, b, c, d, ref rest @ ..] => {
            Some((SchemaId::Number(u32::from_be_bytes([a, b, c, d])), rest))
        }
        [1, ref rest @ ..] => parse_guid(rest),
        _ => None,
    }
}

fn parse_guid(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    let (id, rest) = bytes.split_first_chunk()?;
    Some((SchemaId::Guid(Uuid::from_bytes(*id)), rest))
}

/// Azure's ids are 32 hex digits.
pub fn parse_azure_id(text: &[u8]) -> Option<SchemaId> {
    Uuid::try_parse_ascii(text)
        .ok()
        .filter(|_| text.len() == 32)
        .map(SchemaId::Guid)
}

#[cold]
fn diagnose_missing_prefix(dialect: FramingDialect, bytes: &[u8]) -> FramingError {
    match bytes.trim_ascii() {
        _ if bytes.is_empty() => FramingError::Empty,
        [b'{', .., b'}'] | [b'[', .., b']'] => FramingError::PlainJson,
        [b'O', b'b', b'j', 1, ..] => FramingError::AvroContainer,
        _ => FramingError::MissingPrefix(match dialect {
            FramingDialect::Confluent => "a zero byte and a four-byte id",
            FramingDialect::Azure => "four zero bytes and a 32-digit id",
            FramingDialect::Glue => "Glue's two header bytes and a version id",
        }),
    }
}

impl RecordPart {
    pub fn name(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Value => "value",
        }
    }

    fn id_header_name(self) -> &'static str {
        match self {
            Self::Key => "__key_schema_id",
            Self::Value => "__value_schema_id",
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}
