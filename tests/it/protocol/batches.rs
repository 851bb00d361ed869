//! Tests the strict batch parser: the input it accepts, and each input that two parsers could
//! interpret differently.

use std::io::Write;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rdkafka::message::{Header, Headers, OwnedHeaders};
use schemagate::protocol::wire::batch;
use schemagate::protocol::wire::batch::BatchError;
use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::protocol::wire::produce::ParsedProduceRequest;

use crate::support::build_proptest_config;
use crate::support::kafka::{self, Batch, CODECS, Record, encode_records, encode_varint};

fn read_records(bytes: &[u8]) -> Result<Vec<Record>, BatchError> {
    kafka::read_batch(bytes, &mut vec![0; 1 << 20])
}

fn build_two_records() -> Vec<Record> {
    vec![
        Record::from_value("first"),
        Record::from_value("second ".repeat(20_000)),
    ]
}

/// Builds a batch of `build_two_records` with its compressed body replaced by `body`.
fn build_batch_with_body(codec: CompressionCodec, body: Vec<u8>) -> Vec<u8> {
    Batch {
        body,
        ..Batch::new(codec, &build_two_records())
    }
    .encode()
}

#[track_caller]
fn assert_rejected(bytes: &[u8], expected_message: &str) {
    let error = read_records(bytes).map(drop).unwrap_err().to_string();
    assert!(error.contains(expected_message), "{error}");
}

fn build_lz4_frame(
    configure: impl Fn(&mut lz4::EncoderBuilder) -> &mut lz4::EncoderBuilder,
) -> Vec<u8> {
    let mut builder = lz4::EncoderBuilder::new();
    let mut encoder = configure(builder.block_mode(lz4::BlockMode::Independent))
        .build(Vec::new())
        .unwrap();
    encoder
        .write_all(&encode_records(&build_two_records()))
        .unwrap();
    encoder.finish().0
}

fn arbitrary_records() -> impl Strategy<Value = Vec<Record>> {
    let bytes = || vec(any::<u8>(), 0..200);
    let key = "[^\\x00]{0,80}".prop_map(String::into_bytes);
    let headers = vec((key, option::of(bytes())), 0..3);
    let record = (option::of(bytes()), option::of(bytes()), headers);
    vec(
        record.prop_map(|(key, value, headers)| Record {
            key,
            value,
            headers,
        }),
        1..150,
    )
}

proptest! {
    #![proptest_config(build_proptest_config(40))]

    #[test]
    fn every_codec_round_trips_records(records in arbitrary_records(), codec in 0..5usize) {
        prop_assert_eq!(read_records(&Batch::new(CODECS[codec], &records).encode()).unwrap(), records);
    }

    #[test]
    fn removing_records_preserves_remaining_records(records in arbitrary_records(), codec in 0..5usize, interval in 1..4u32) {
        let bytes = Batch::new(CODECS[codec], &records).encode();
        let removed_indexes = (0..records.len() as u32).filter(|index| index % interval == 0);
        let mut scratch = vec![0; 1 << 20];
        let copy = batch::RecordBatch::parse(Some(&bytes)).unwrap().remove_records(removed_indexes, &mut scratch).unwrap();
        let (indexes, expected_records): (Vec<u32>, Vec<_>) = (0..).zip(records).filter(|(index, _)| index % interval != 0).unzip();
        prop_assert_eq!(copy.as_ref().map_or(Vec::new(), |copy| read_records(copy).unwrap()), expected_records);
        if let (Some(copy), Some(&last)) = (copy, indexes.last()) {
            prop_assert_eq!(copy[22], codec as u8);
            prop_assert_eq!(&copy[35..43], (Batch::BASE_TIMESTAMP + i64::from(last)).to_be_bytes());
        }
    }

    #[test]
    fn truncated_body_is_rejected(records in arbitrary_records(), codec in 0..5usize, cut_index: prop::sample::Index) {
        let mut batch = Batch::new(CODECS[codec], &records);
        batch.body.truncate(cut_index.index(batch.body.len()));
        prop_assert!(read_records(&batch.encode()).is_err());
    }
}

#[test]
fn codec_framings_of_other_clients_are_accepted() {
    let size = encode_records(&build_two_records()).len() as u64;
    let zstd_halves = encode_records(&build_two_records())
        .chunks(70_001)
        .flat_map(|chunk| zstd::encode_all(chunk, 3).unwrap())
        .collect();
    let cases = [
        (
            CompressionCodec::Snappy,
            snap::raw::Encoder::new()
                .compress_vec(&encode_records(&build_two_records()))
                .unwrap(),
        ),
        (
            CompressionCodec::Lz4,
            build_lz4_frame(|builder| builder.block_size(lz4::BlockSize::Max4MB)),
        ),
        (
            CompressionCodec::Lz4,
            build_lz4_frame(|builder| builder.content_size(size)),
        ),
        (CompressionCodec::Zstd, zstd_halves),
    ];
    for (codec, body) in cases {
        assert_eq!(
            read_records(&build_batch_with_body(codec, body)),
            Ok(build_two_records()),
            "{codec:?}"
        );
    }
}

#[test]
fn bytes_after_compressed_stream_are_rejected() {
    for codec in CODECS {
        let body = Batch::new(codec, &build_two_records()).body;
        for extra in [&[0][..], &body, &body[body.len() - 8..]] {
            assert!(
                read_records(&build_batch_with_body(codec, [&body, extra].concat())).is_err(),
                "{codec:?}"
            );
        }
    }
}

#[test]
fn lz4_frames_that_any_consumer_rejects_are_rejected() {
    assert_rejected(
        &build_batch_with_body(
            CompressionCodec::Lz4,
            build_lz4_frame(|builder| builder.block_mode(lz4::BlockMode::Linked)),
        ),
        "linked",
    );
    let valid = build_lz4_frame(|builder| builder);
    // Offsets in the header checksum, the last block's checksum and the content checksum.
    for offset in [6, valid.len() - 9, valid.len() - 1] {
        let mut body = valid.clone();
        body[offset] ^= 1;
        assert_rejected(
            &build_batch_with_body(CompressionCodec::Lz4, body),
            "lz4 data is corrupt",
        );
    }
}

/// Builds a batch of one record, whose body is the result of `compress` on the encoded record.
fn build_compressed_batch(
    codec: CompressionCodec,
    value: &[u8],
    compress: impl Fn(&[u8]) -> Vec<u8>,
) -> Vec<u8> {
    let records = [Record::from_value(value)];
    let mut batch = Batch::new(codec, &records);
    batch.body = compress(&encode_records(&records));
    batch.encode()
}

/// Builds a zstd frame whose header declares a window of 2^`window_log` bytes, regardless of its
/// match offsets.
fn compress_zstd_with_window(uncompressed: &[u8], window_log: u8) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 3).unwrap();
    encoder.write_all(uncompressed).unwrap();
    // An encoder that knows the content size writes that instead of a window size.
    encoder.flush().unwrap();
    let mut frame = encoder.finish().unwrap();
    frame[5] = (window_log - 10) << 3;
    frame
}

#[test]
fn zstd_window_above_streaming_decoder_limit_is_rejected() {
    let build_batch = |window_log| {
        build_compressed_batch(CompressionCodec::Zstd, b"small", |uncompressed| {
            compress_zstd_with_window(uncompressed, window_log)
        })
    };
    assert_eq!(
        read_records(&build_batch(27)),
        Ok(vec![Record::from_value("small")])
    );
    assert_rejected(&build_batch(28), "window");
}

#[test]
fn zstd_content_may_exceed_window_but_match_offsets_may_not() {
    let mut random_bytes = vec![0; 400_000];
    StdRng::seed_from_u64(1).fill(&mut random_bytes[..]);
    let build_batch = |value: &[u8]| {
        build_compressed_batch(CompressionCodec::Zstd, value, |uncompressed| {
            compress_zstd_with_window(uncompressed, 17)
        })
    };
    let repeats_within_window = random_bytes[..50_000].repeat(16);
    assert_eq!(
        read_records(&build_batch(&repeats_within_window)),
        Ok(vec![Record::from_value(repeats_within_window)])
    );
    assert_rejected(&build_batch(&random_bytes.repeat(2)), "window");
}

#[test]
fn zstd_formats_before_1_0_are_rejected() {
    // Version 0.2: the magic, one stored block, and the block that ends a frame.
    let batch = build_compressed_batch(CompressionCodec::Zstd, b"old", |uncompressed| {
        let frame_header = [0x22, 0xb5, 0x2f, 0xfd, 0x40, 0, uncompressed.len() as u8];
        [&frame_header, uncompressed, &[0xc0, 0, 0]].concat()
    });
    assert_rejected(&batch, "zstd data is corrupt");
}

#[test]
fn gzip_header_checksum_is_verified() {
    let build_batch = |checksum_xor: u16| {
        let member = Batch::new(CompressionCodec::Gzip, &build_two_records()).body;
        let header = [&member[..3], b"\x1e", &member[4..10], b"\x01\0\0name\0\0"].concat();
        let checksum = crc_fast::crc32_iso_hdlc(&header) as u16 ^ checksum_xor;
        let body = [&header, &checksum.to_le_bytes()[..], &member[10..]].concat();
        build_batch_with_body(CompressionCodec::Gzip, body)
    };
    assert_eq!(read_records(&build_batch(0)), Ok(build_two_records()));
    assert_rejected(&build_batch(1), "gzip data is corrupt");
}

#[test]
fn header_key_must_be_utf8_without_nul() {
    let build_batch = |key: &[u8]| {
        let mut record = Record::from_value("value");
        record.headers.push((key.into(), Some(vec![0xff])));
        Batch::new(CompressionCodec::None, &[record]).encode()
    };
    assert!(read_records(&build_batch("clé".as_bytes())).is_ok());
    assert_rejected(&build_batch(b"cl\xe9"), "header key is not UTF-8");

    let header_with_nul = Header {
        key: "__value_schema_id\0x",
        value: Some(""),
    };
    assert_rejected(&build_batch(header_with_nul.key.as_bytes()), "holds a NUL");
    assert_eq!(
        OwnedHeaders::new().insert(header_with_nul).get(0).key,
        "__value_schema_id"
    );
}

#[test]
fn decompression_stops_at_buffer_capacity() {
    for codec in &CODECS[1..] {
        let batch = Batch::new(*codec, &[Record::from_value(vec![0; 1 << 20])]);
        assert_eq!(
            read_records(&batch.encode()),
            Err(BatchError::BufferTooSmall),
            "{codec:?}"
        );
    }
}

#[test]
fn checksum_is_verified_before_decompression() {
    let mut bytes = Batch::new(CompressionCodec::Gzip, &build_two_records()).encode();
    bytes[70] ^= 1;
    assert_eq!(read_records(&bytes), Err(BatchError::ChecksumMismatch));
}

#[test]
fn partition_must_contain_exactly_one_data_batch() {
    let valid = Batch::new(CompressionCodec::None, &build_two_records());
    let bytes = valid.encode();
    assert_rejected(&[], "no batch");
    assert_rejected(&bytes.repeat(2), "exactly one batch");
    assert_rejected(&[&bytes, &bytes[..5]].concat(), "exactly one batch");
    assert_rejected(&bytes[..bytes.len() - 1], "exactly one batch");
    assert_rejected(&[&bytes[..16], &[1], &bytes[17..]].concat(), "magic 2");
    assert_rejected(
        &Batch {
            attributes: 0x20,
            ..valid.clone()
        }
        .encode(),
        "control",
    );
    assert_rejected(
        &Batch {
            attributes: 5,
            ..valid
        }
        .encode(),
        "codec is unknown",
    );
}

#[test]
fn record_count_must_be_exact() {
    let build_batch = |count, last_offset_delta| {
        Batch {
            count,
            last_offset_delta,
            ..Batch::new(CompressionCodec::None, &build_two_records())
        }
        .encode()
    };
    assert_rejected(&build_batch(1, 0), "bytes follow the last record");
    assert_rejected(&build_batch(3, 2), "ends inside a field");
    assert_rejected(&build_batch(i32::MAX, i32::MAX - 1), "ends inside a field");
    assert_rejected(&build_batch(2, 5), "offset range");
    assert_rejected(&build_batch(0, -1), "offset range");
}

#[test]
fn malformed_record_fields_are_rejected() {
    let build_batch = |fields: &[u8]| {
        let body = [&encode_varint(fields.len() as i64), fields].concat();
        Batch {
            body,
            ..Batch::new(CompressionCodec::None, &[Record::default()])
        }
        .encode()
    };
    // Attributes, timestamp, offset, key length, value length, header count.
    assert_eq!(
        read_records(&build_batch(&[0, 0, 0, 1, 1, 0])),
        Ok(vec![Record::default()])
    );
    assert_rejected(
        &build_batch(&[0, 0, 0, 1, 1, 0, 0]),
        "longer than its fields",
    );
    assert_rejected(&build_batch(&[0, 0, 2, 1, 1, 0]), "count up from 0");
    assert_rejected(&build_batch(&[0, 0, 0, 3, 1, 0]), "length is negative");
    assert_rejected(&build_batch(&[0, 0, 0, 1, 3, 0]), "length is negative");
    assert_rejected(
        &build_batch(&[0, 0, 0, 1, 0x81, 0, 0]),
        "padded or overflows",
    );
    assert_rejected(
        &build_batch(&[0, 0, 0, 1, 0x81, 0x80, 0x80, 0x80, 0x10, 0]),
        "padded or overflows",
    );
    assert_rejected(
        &build_batch(&[0, 0, 0, 1, 1, 1]),
        "header count is negative",
    );
    assert_rejected(
        &build_batch(&[0, 0, 0, 1, 1, 2, 1, 1]),
        "header key is null",
    );
}

#[test]
fn produce_request_is_parsed_and_rewritten_in_every_version() {
    let partitions = [("a", 0, &b"one"[..]), ("a", 1, b"two"), ("b", 0, b"three")];
    let build_transactional_request = |partitions| {
        kafka::build_produce_request(-1, partitions)
            .with_transactional_id(Some(kafka::to_str_bytes("t").into()))
    };
    for version in 3..=12 {
        let frame =
            kafka::encode_request_frame(&build_transactional_request(&partitions), version, 9);
        let request = ParsedProduceRequest::parse(&frame).unwrap();
        let parsed: Vec<_> = request
            .partitions
            .iter()
            .map(|partition| (partition.topic, partition.index, partition.records.unwrap()))
            .collect();
        assert_eq!(
            (request.acks, request.client_id, &parsed[..]),
            (-1, &b"test"[..], &partitions[..])
        );

        let rewritten = request
            .encode_with_records(-1, [Some("".into()), Some("two".into()), None].into_iter());
        let expected = build_transactional_request(&[("a", 0, b""), ("a", 1, b"two")]);
        assert_eq!(
            rewritten,
            Ok(Some(kafka::encode_request_frame(&expected, version, 9)))
        );
        for len in 0..frame.len() {
            assert!(ParsedProduceRequest::parse(&frame[..len]).is_err());
        }
    }
}

#[test]
fn ambiguous_produce_requests_are_rejected() {
    let get_parse_error =
        |frame: &[u8]| ParsedProduceRequest::parse(frame).unwrap_err().to_string();
    let duplicate_partition =
        kafka::build_produce_request(1, &[("a", 0, b"x"), ("b", 0, b"y"), ("a", 0, b"z")]);
    assert!(
        get_parse_error(&kafka::encode_request_frame(&duplicate_partition, 9, 0)).contains("twice")
    );
    let single_partition = kafka::build_produce_request(1, &[("a", 0, b"x")]);
    assert!(
        get_parse_error(
            &[
                kafka::encode_request_frame(&single_partition, 9, 0),
                vec![0]
            ]
            .concat()
        )
        .contains("bytes follow")
    );
    assert!(
        get_parse_error(&kafka::encode_request_frame(&single_partition, 13, 0)).contains("version")
    );
}
