//! Where each vendor's serializers put the schema id, and records with a malformed or conflicting
//! id.

use schemagate::schema::SchemaFormat;
use schemagate::schema::framing::{
    FramingDialect, FramingError, PayloadLayout, RecordPart, SchemaId, SchemaIdLocation,
    split_schema_id,
};
use uuid::Uuid;

const GUID_HEX: &str = "07070707070707070707070707070707";
const GUID: SchemaId = SchemaId::Guid(Uuid::from_bytes([7; 16]));
const NUMERIC_ID: SchemaId = SchemaId::Number(7);

type FramingResult<'a> = Result<(SchemaId, PayloadLayout<'a>, &'a [u8]), FramingError>;

fn split_schema_id_and_payload<'a>(
    dialect: FramingDialect,
    id_location: SchemaIdLocation,
    value: &'a [u8],
    headers: &'a [(&str, &[u8])],
) -> FramingResult<'a> {
    let headers = headers
        .iter()
        .map(|&(key, value)| (key.as_bytes(), Some(value)));
    split_schema_id((dialect, id_location), RecordPart::Value, value, headers)
        .map(|framed| (framed.id, framed.layout, framed.body))
}

#[test]
fn confluent_header_takes_precedence_and_keeps_prefix_in_body() {
    let (prefixed, guid) = ([0, 0, 0, 0, 7, 9], [&[1][..], &[7; 16], &[0]].concat());
    let header = [("__value_schema_id", &guid[..]); 2];
    let split_confluent = |id_location, value, headers| {
        split_schema_id_and_payload(FramingDialect::Confluent, id_location, value, headers)
    };
    for id_location in [SchemaIdLocation::Header, SchemaIdLocation::Any] {
        assert_eq!(
            split_confluent(id_location, &prefixed, &header),
            Ok((GUID, PayloadLayout::IndexesInHeader(&[0]), &prefixed[..]))
        );
    }
    assert_eq!(
        split_confluent(SchemaIdLocation::Prefix, &prefixed, &header),
        Err(FramingError::UnexpectedHeader)
    );
    assert_eq!(
        split_confluent(SchemaIdLocation::Any, &prefixed, &[]),
        Ok((NUMERIC_ID, PayloadLayout::IndexesInBody, &[9][..]))
    );
    assert_eq!(
        split_confluent(SchemaIdLocation::Any, &guid, &[]),
        Ok((GUID, PayloadLayout::IndexesInBody, &[0][..]))
    );
    assert!(matches!(
        split_confluent(SchemaIdLocation::Prefix, &guid, &[]),
        Err(FramingError::MissingPrefix(_))
    ));
    assert!(matches!(
        split_confluent(SchemaIdLocation::Header, &prefixed, &[]),
        Err(FramingError::MissingHeader(_))
    ));
}

#[test]
fn conflicting_or_malformed_headers_are_rejected() {
    let (name, prefixed) = ("__value_schema_id", [0, 0, 0, 0, 7]);
    let get_error = |headers: &[(&str, &[u8])]| {
        split_schema_id_and_payload(
            FramingDialect::Confluent,
            SchemaIdLocation::Any,
            &prefixed,
            headers,
        )
        .unwrap_err()
    };
    assert_eq!(
        get_error(&[(name, &prefixed), (name, &[0, 0, 0, 0, 8])]),
        FramingError::ConflictingHeaders
    );
    assert_eq!(
        get_error(&[(name, &[]), (name, &prefixed)]),
        FramingError::MalformedHeader
    );
    assert_eq!(
        get_error(&[(name, &[1, 7, 7])]),
        FramingError::MalformedHeader
    );
}

#[test]
fn azure_headers_specify_id_and_format() {
    let (avro, json) = (
        format!("avro/binary+{GUID_HEX}"),
        format!("application/json;serialization=Json+{GUID_HEX}"),
    );
    let get_format = |headers: &[(&str, &[u8])]| match split_schema_id_and_payload(
        FramingDialect::Azure,
        SchemaIdLocation::Header,
        b"x",
        headers,
    )? {
        (GUID, PayloadLayout::Bare(format), b"x") => Ok(format),
        unexpected => panic!("{unexpected:?}"),
    };
    let (avro, plain) = (
        ("content-type", avro.as_bytes()),
        ("content-type", &b"application/json"[..]),
    );
    assert_eq!(get_format(&[avro]), Ok(SchemaFormat::Avro));
    assert_eq!(
        get_format(&[("content-type", json.as_bytes())]),
        Ok(SchemaFormat::Json)
    );
    assert_eq!(
        get_format(&[plain, ("schemaId", GUID_HEX.as_bytes())]),
        Ok(SchemaFormat::Json)
    );
    assert_eq!(
        get_format(&[avro, plain]),
        Err(FramingError::ConflictingHeaders)
    );
    assert_eq!(
        get_format(&[avro, ("schemaId", GUID_HEX.as_bytes())]),
        Err(FramingError::ConflictingHeaders)
    );
    assert_eq!(
        get_format(&[("schemaId", b"../../other")]),
        Err(FramingError::MalformedHeader)
    );

    let legacy = [&[0; 4], GUID_HEX.as_bytes(), b"x"].concat();
    assert_eq!(
        split_schema_id_and_payload(FramingDialect::Azure, SchemaIdLocation::Any, &legacy, &[]),
        Ok((GUID, PayloadLayout::Bare(SchemaFormat::Avro), &b"x"[..]))
    );
}

#[test]
fn glue_prefix_specifies_compression() {
    let is_compressed = |compression| {
        let value = [&[3, compression][..], &[7; 16], b"x"].concat();
        split_schema_id_and_payload(FramingDialect::Glue, SchemaIdLocation::Prefix, &value, &[])
            .ok()
            .map(|framed| framed.1 == PayloadLayout::Glue { zlib: true })
    };
    assert_eq!(
        [0, 5, 1].map(is_compressed),
        [Some(false), Some(true), None]
    );
}

#[test]
fn azure_streams_prefix_is_read_only_with_any() {
    let build_value =
        |length: u8| [&[length], &b"avro/binary+"[..], GUID_HEX.as_bytes(), b"x"].concat();
    let value = build_value(44);
    assert_eq!(
        split_schema_id_and_payload(FramingDialect::Azure, SchemaIdLocation::Any, &value, &[]),
        Ok((GUID, PayloadLayout::Bare(SchemaFormat::Avro), &b"x"[..]))
    );
    for id_location in [SchemaIdLocation::Prefix, SchemaIdLocation::Header] {
        assert!(
            split_schema_id_and_payload(FramingDialect::Azure, id_location, &value, &[]).is_err()
        );
    }
    for malformed in [
        &build_value(43),
        &build_value(45),
        &build_value(200),
        &value[..44],
    ] {
        assert!(matches!(
            split_schema_id_and_payload(
                FramingDialect::Azure,
                SchemaIdLocation::Any,
                malformed,
                &[]
            ),
            Err(FramingError::MissingPrefix(_))
        ));
    }
}
