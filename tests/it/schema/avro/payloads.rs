//! The error messages for invalid payloads, and the payloads that each `Leniency` flag allows.

use schemagate::schema::{Leniency, ValidationOptions};

use super::{
    build_array_schema, build_map_schema, build_record_schema, compile_schema, encode_varint,
};

const UUID: &str = r#"{"type":"string","logicalType":"uuid"}"#;
const DECIMAL: &str = r#"{"type":"bytes","logicalType":"decimal","precision":4}"#;
const BIG_DECIMAL: &str = r#"{"type":"bytes","logicalType":"big-decimal"}"#;
const TIME: &str = r#"{"type":"int","logicalType":"time-millis"}"#;
const STATUS: &str = r#"{"type":"enum","name":"Status","symbols":["A","B","C","D"]}"#;

fn get_validation_error(schema: &str, body: &[u8]) -> String {
    compile_schema(schema)
        .validate(body, &ValidationOptions::default())
        .unwrap_err()
        .to_string()
}

fn is_valid(schema: &str, body: &[u8], leniency: Leniency) -> bool {
    compile_schema(schema)
        .validate(
            body,
            &ValidationOptions {
                leniency,
                ..ValidationOptions::default()
            },
        )
        .is_ok()
}

#[test]
fn each_error_kind_has_its_message() {
    let ints = build_array_schema(r#""int""#);
    let cases: [(&str, &[u8], &str); 16] = [
        (STATUS, &[14], "enum index 7, but Status has 4 symbols"),
        (
            r#"["null","int"]"#,
            &[1],
            "union index -1, but the union has 2 branches",
        ),
        (r#""boolean""#, &[2], "a boolean must be 0 or 1"),
        (
            r#""int""#,
            &[0x80, 0x80, 0x80, 0x80, 0x10],
            "an int does not fit in 32 bits",
        ),
        (r#""long""#, &[0xff; 10], "a long does not fit in 64 bits"),
        (r#""long""#, &[], "the payload ends where a long should be"),
        (r#""string""#, &[1], "a string has a negative length"),
        (
            r#""string""#,
            b"\x0ahi",
            "a string runs past the end of the payload",
        ),
        (
            r#""string""#,
            b"\x0esecret\xff",
            "a string is not valid UTF-8",
        ),
        (
            r#""string""#,
            &[0xff; 10],
            "the length of a string does not fit in 64 bits",
        ),
        (
            &ints,
            &[40, 0],
            "more items are declared than the payload can hold",
        ),
        (
            &ints,
            &[1, 4, 0, 0, 0],
            "a block's stated size does not match its items",
        ),
        (UUID, b"\x0csecret", "a uuid must be 8-4-4-4-12 hex digits"),
        (DECIMAL, &[0], "a decimal needs at least one byte"),
        (
            BIG_DECIMAL,
            &[4, 0, 0],
            "a big-decimal must hold an unscaled value and a scale",
        ),
        (
            TIME,
            &[1],
            "a time of day must be from 00:00 to just before 24:00",
        ),
    ];
    for (ty, body, expected) in cases {
        let schema = build_record_schema("shop.Order", &[("status", ty)]);
        assert_eq!(
            get_validation_error(&schema, body),
            format!("Order.status: {expected}")
        );
    }
}

#[test]
fn paths_contain_field_names_but_not_indexes_or_keys() {
    let item = build_record_schema(
        "Item",
        &[("sku", r#""string""#), ("gift", r#"["null","boolean"]"#)],
    );
    let tags = build_map_schema(&build_array_schema(r#""boolean""#));
    let order = build_record_schema(
        "Order",
        &[
            ("items", &build_array_schema(&item)),
            ("tags", &tags),
            ("last", r#""Item""#),
        ],
    );
    let cases: [(&[u8], &str); 8] = [
        (b"\x04\x00\x00\x02\xff\x00", "Order.items[].sku"),
        (b"\x02\x00\x02\x07", "Order.items[].gift"),
        (b"\x02\x00\x00", "Order.items"),
        (b"\x00\x02\x02\xff\x00\x00", "Order.tags{}"),
        (b"\x00\x02\x02k\x02\x07", "Order.tags{}[]"),
        (b"\x00\x00\x01", "Order.last.sku"),
        (b"\x00\x00\x00\x00\x00", "Order"),
        (b"", "Order.items"),
    ];
    for (body, path) in cases {
        assert_eq!(
            compile_schema(&order)
                .validate(body, &ValidationOptions::default())
                .unwrap_err()
                .path,
            path
        );
    }
}

#[test]
fn path_in_a_top_level_union_starts_at_the_branch() {
    let (paid, sent) = (
        build_record_schema("Paid", &[]),
        build_record_schema("Sent", &[("late", r#""boolean""#)]),
    );
    let events = format!("[{paid},{sent}]");
    assert_eq!(
        get_validation_error(&events, &[2, 9]),
        "Sent.late: a boolean must be 0 or 1"
    );
    assert_eq!(
        get_validation_error(&events, &[4]),
        "union: union index 2, but the union has 2 branches"
    );
}

#[test]
fn truncation_in_fixed_width_fields_reports_correct_field() {
    let point = build_record_schema(
        "Point",
        &[
            ("x", r#""double""#),
            ("y", r#""double""#),
            ("z", r#""float""#),
        ],
    );
    assert!(get_validation_error(&point, &[0; 12]).starts_with("Point.y: "));
    assert!(get_validation_error(&point, &[0; 19]).starts_with("Point.z: "));
}

#[test]
fn top_level_bytes_accept_anything() {
    for schema in [r#""bytes""#, r#"{"type":"bytes"}"#, DECIMAL] {
        for body in [&b""[..], b"\x01", b"not length-prefixed"] {
            assert!(is_valid(schema, body, Leniency::default()));
        }
    }
}

#[test]
fn top_level_bytes_from_glue_have_a_length() {
    use schemagate::schema::rules::{Rule, evaluate_rules};
    let (schema, options) = (compile_schema(r#""bytes""#), ValidationOptions::default());
    let (root, body) = schema.read_sorted_message_index(b"\x06abc").unwrap();
    assert_eq!(root, schema.get_standard_root_type());
    schema.validate_as(root, body, &options).unwrap();
    let rule = Rule::compile("r", "message == b'abc'").unwrap();
    evaluate_rules(&schema, root, body, &options, [&rule].into_iter()).unwrap();
    for invalid_body in [&b""[..], b"abc", b"\x08abc", b"\x04abc"] {
        assert!(schema.validate_as(root, invalid_body, &options).is_err());
    }
    let decimal = compile_schema(DECIMAL);
    assert!(
        decimal
            .validate_as(decimal.get_standard_root_type(), b"\x00", &options)
            .is_err()
    );
}

#[test]
fn each_leniency_flag_allows_only_its_own_violation() {
    let strict = Leniency::default();
    let leniencies = [
        Leniency {
            trailing_bytes: true,
            ..strict
        },
        Leniency {
            invalid_utf8: true,
            ..strict
        },
        Leniency {
            logical_values: true,
            ..strict
        },
    ];
    let (trailing, utf8, logical, never) = (Some(0), Some(1), Some(2), None);
    let cases: [(&str, &[u8], Option<usize>); 12] = [
        (r#""int""#, &[2, 0], trailing),
        (r#""string""#, b"\x06\xed\xa0\xbd", utf8),
        (r#"["null","string"]"#, b"\x02\x02\xff", utf8),
        (&build_map_schema(r#""null""#), b"\x02\x02\xff\x00", utf8),
        (UUID, b"\x04hi", logical),
        (DECIMAL, &[0], logical),
        (BIG_DECIMAL, &[2, 0x7f], logical),
        (TIME, &encode_varint(86_400_000), logical),
        (UUID, b"\x02\xff", never),
        (TIME, &encode_varint(1 << 40), never),
        (r#""string""#, b"\x06hi", never),
        (STATUS, &[8], never),
    ];
    for (ty, body, allowed_by) in cases {
        let schema = build_record_schema("R", &[("a", ty)]);
        assert!(!is_valid(&schema, body, strict), "{ty}");
        for (index, leniency) in leniencies.into_iter().enumerate() {
            assert_eq!(
                is_valid(&schema, body, leniency),
                allowed_by == Some(index),
                "{ty} with {leniency:?}"
            );
        }
    }
}

/// The window that tests a string depends on its length and on the number of bytes around it.
#[test]
fn invalid_utf8_byte_is_detected_at_every_offset() {
    let build_padding = |name, size| format!(r#"{{"type":"fixed","name":"{name}","size":{size}}}"#);
    for (ty, index) in [(r#""string""#, &[][..]), (r#"["null","string"]"#, &[2])] {
        for (leading_bytes, trailing_bytes) in [
            (0, 0),
            (0, 9),
            (0, 20),
            (0, 70),
            (9, 0),
            (20, 3),
            (70, 0),
            (70, 20),
        ] {
            let fields = [
                ("a", &*build_padding("A", leading_bytes)),
                ("text", ty),
                ("b", &build_padding("B", trailing_bytes)),
            ];
            let schema = compile_schema(&build_record_schema("R", &fields));
            for length in 0..100 {
                let head = [
                    &vec![0; leading_bytes],
                    index,
                    &encode_varint(length as i64),
                ]
                .concat();
                let body = [head.clone(), vec![b'x'; length], vec![0; trailing_bytes]].concat();
                assert!(
                    schema
                        .validate(&body, &ValidationOptions::default())
                        .is_ok()
                );
                for offset in 0..length {
                    let mut body = body.clone();
                    body[head.len() + offset] = 0x80;
                    assert!(
                        schema
                            .validate(&body, &ValidationOptions::default())
                            .is_err(),
                        "{offset} of {length}"
                    );
                }
            }
        }
    }
}

/// apache-avro is more lenient here, so the comparison with it cannot detect an error.
#[test]
fn varints_end_exactly_at_their_last_bit() {
    for (name, continuation_count, max_last_byte) in [("int", 4, 0x0f), ("long", 9, 0x01)] {
        for (ty, index) in [
            (format!(r#""{name}""#), &[][..]),
            (format!(r#"["{name}","null"]"#), &[0]),
        ] {
            for trailing_bytes in [0, 12] {
                let padding = format!(r#"{{"type":"fixed","name":"F","size":{trailing_bytes}}}"#);
                let schema =
                    compile_schema(&build_record_schema("R", &[("n", &ty), ("pad", &padding)]));
                for (filler, last_byte) in
                    (0..=0xff).flat_map(|last_byte| [(0x80, last_byte), (0xff, last_byte)])
                {
                    let end = if last_byte < 0x80 {
                        vec![last_byte]
                    } else {
                        vec![last_byte, 0]
                    };
                    let body = [
                        index,
                        &vec![filler; continuation_count],
                        &end,
                        &vec![0; trailing_bytes],
                    ]
                    .concat();
                    let result = schema.validate(&body, &ValidationOptions::default());
                    assert_eq!(
                        result.is_ok(),
                        last_byte <= max_last_byte,
                        "{ty}: {body:x?}"
                    );
                }
            }
        }
    }
}

#[test]
fn only_in_range_indexes_pass_for_any_choice_count() {
    for count in [1, 63, 64, 65, 200] {
        let symbols: Vec<_> = (0..count).map(|index| format!("S{index}")).collect();
        let symbols = format!(r#"{{"type":"enum","name":"E","symbols":{symbols:?}}}"#);
        let branches: Vec<_> = (0..count)
            .map(|index| build_record_schema(&format!("R{index}"), &[]))
            .collect();
        let schemas = [
            (compile_schema(&symbols), &[][..]),
            (compile_schema(&format!(r#"["null",{symbols}]"#)), &[2]),
            (compile_schema(&format!("[{}]", branches.join(","))), &[]),
        ];
        for (schema, prefix) in schemas {
            for index in -300..300 {
                let body = [prefix, &encode_varint(index)].concat();
                let result = schema.validate(&body, &ValidationOptions::default());
                assert_eq!(
                    result.is_ok(),
                    (0..count).contains(&index),
                    "{index} of {count}"
                );
            }
        }
    }
}

#[test]
fn uuid_requires_hex_digits_and_hyphens_at_fixed_offsets() {
    let schema = compile_schema(UUID);
    let valid_body = *b"\x48123e4567-e89b-42d3-a456-426614174000";
    for (offset, byte) in
        (1..valid_body.len()).flat_map(|offset| (0..=0xffu8).map(move |byte| (offset, byte)))
    {
        let mut body = valid_body;
        body[offset] = byte;
        let expected_valid = if valid_body[offset] == b'-' {
            byte == b'-'
        } else {
            byte.is_ascii_hexdigit()
        };
        assert_eq!(
            schema
                .validate(&body, &ValidationOptions::default())
                .is_ok(),
            expected_valid,
            "{byte:#x} at {offset}"
        );
    }
}
