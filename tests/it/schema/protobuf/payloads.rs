//! Tests of which payloads are valid, of the error messages for invalid ones, and of the cost of
//! validation.

use schemagate::schema::{MAX_DEPTH, Schema, ValidationOptions};

use super::{
    build_varint, compile_proto2, compile_proto3, encode_delimited_field, encode_field,
    encode_group, encode_varint_field, try_compile,
};
use crate::support::schema::{
    build_options_with_leniency, build_options_with_max_depth, describe_validation,
    run_on_2_mib_stack,
};

fn compile_order_schema() -> Schema {
    compile_proto3(
        "package shop;
        message Order {
            int64 id = 1; string note = 2; int32 quantity = 3; uint32 size = 4; bool gift = 5;
            Status status = 6; repeated Item items = 7; map<string, Item> by_sku = 8;
            repeated sint32 deltas = 9; repeated double prices = 10; float weight = 11;
            oneof payment { string card = 12; Item voucher = 13; }
            bytes far = 536870911;
        }
        message Item { string sku = 1; }
        enum Status { NEW = 0; PAID = 1; }",
    )
}

fn compile_proto2_schema() -> Schema {
    compile_proto2(
        "message Old {
            required int32 id = 1; optional Color color = 2; repeated Color colors = 3;
            optional string name = 4; map<int32, Old> kin = 6;
            repeated group Line = 5 { required bool done = 1; }
            extensions 100 to 199;
        }
        enum Color { RED = 1; BLUE = -5; }
        extend Old { optional string label = 100; }",
    )
}

#[track_caller]
fn assert_results_with_options(
    schema: &Schema,
    options: &ValidationOptions,
    cases: &[(Vec<u8>, &str)],
) {
    for (body, expected) in cases {
        assert_eq!(
            describe_validation(schema, body, options),
            *expected,
            "{body:02x?}"
        );
    }
}

#[test]
fn every_encoding_that_parsers_agree_on_is_valid() {
    let bodies = [
        vec![],
        [
            encode_varint_field(3, -1),
            encode_varint_field(1, i64::MIN),
            encode_varint_field(4, u32::MAX.into()),
        ]
        .concat(),
        // An open enum preserves an unknown number.
        encode_varint_field(6, 77),
        [
            encode_varint_field(9, 3),
            encode_delimited_field(9, &[1, 0x80, 1]),
            encode_delimited_field(9, &[]),
        ]
        .concat(),
        [
            encode_field(10, 1, &[0; 8]),
            encode_delimited_field(10, &[0; 16]),
        ]
        .concat(),
        [
            encode_delimited_field(12, b"a"),
            encode_delimited_field(12, b"b"),
        ]
        .concat(),
        encode_delimited_field(8, &[]),
        encode_delimited_field(2, "żółć 🎉".repeat(9).as_bytes()),
        encode_delimited_field(536_870_911, &[0xff]),
        encode_field(5, 0, &[0x81, 0x80, 0]),
    ];
    assert_results_with_options(
        &compile_order_schema(),
        &ValidationOptions::default(),
        &bodies.map(|body| (body, "ok")),
    );
}

#[test]
fn error_names_the_field_and_the_expected_value() {
    let invalid_item = encode_delimited_field(1, b"\xff");
    let tag_error = "Order: a field's tag is malformed; this may not be Protobuf";
    let cases = [
        (
            encode_delimited_field(7, &invalid_item),
            "Order.items[].sku: a string is not valid UTF-8",
        ),
        (
            encode_delimited_field(8, &encode_delimited_field(2, &invalid_item)),
            "Order.by_sku{}.sku: a string is not valid UTF-8",
        ),
        (
            encode_delimited_field(8, &invalid_item),
            "Order.by_sku{}: a string is not valid UTF-8",
        ),
        (
            encode_varint_field(2, 1),
            "Order.note: expected a string, found a varint",
        ),
        (
            encode_delimited_field(1, &[1]),
            "Order.id: expected an int64, found a length-delimited value",
        ),
        (
            encode_group(7, &[]),
            "Order.items[]: expected a message, found a group",
        ),
        (
            encode_varint_field(3, 1 << 31),
            "Order.quantity: an int32 does not fit in 32 bits",
        ),
        (
            encode_varint_field(4, 1 << 32),
            "Order.size: a uint32 does not fit in 32 bits",
        ),
        (
            encode_varint_field(5, 2),
            "Order.gift: a bool must be 0 or 1",
        ),
        (
            encode_varint_field(6, 1 << 40),
            "Order.status: the number is not a value of Status",
        ),
        (
            encode_field(1, 0, &[[0xff; 9].as_slice(), &[2]].concat()),
            "Order.id: an int64 does not fit in 64 bits",
        ),
        (
            encode_field(1, 0, &[0x80]),
            "Order.id: an int64 runs past the end of its message",
        ),
        (
            encode_field(11, 5, &[0; 3]),
            "Order.weight: a float runs past the end of its message",
        ),
        (
            encode_field(2, 2, &build_varint(u32::MAX.into())),
            "Order.note: a string runs past the end of its message",
        ),
        (
            encode_field(2, 2, &[0x80, 0x80, 0x80, 0x80, 0x80, 0]),
            "Order.note: the length of a string is malformed",
        ),
        (
            [
                encode_delimited_field(7, &[0x0a, 2, b'a']),
                encode_varint_field(1, 1),
            ]
            .concat(),
            "Order.items[].sku: a string runs past the end of its message",
        ),
        (
            encode_delimited_field(10, &[0; 9]),
            "Order.prices[]: the packed values do not fill their stated length",
        ),
        (
            [
                encode_delimited_field(9, &[0x80]),
                encode_varint_field(1, 1),
            ]
            .concat(),
            "Order.deltas[]: the packed values do not fill their stated length",
        ),
        (
            [
                encode_delimited_field(12, b"a"),
                encode_delimited_field(13, &[]),
            ]
            .concat(),
            "Order.voucher: card is set too, but the oneof payment holds only one field",
        ),
        (
            encode_delimited_field(7, &encode_varint_field(9, 1)),
            "Order.items[]: Item has no field 9; the record may have been written with another schema",
        ),
        (vec![0], tag_error),
        (encode_field(1, 7, &[]), tag_error),
        (vec![0x88, 0x80, 0x80, 0x80, 0x80, 0, 1], tag_error),
        (
            encode_field(1, 4, &[]),
            "Order: a group ends that was not started",
        ),
    ];
    assert_results_with_options(
        &compile_order_schema(),
        &ValidationOptions::default(),
        &cases,
    );
}

#[test]
fn proto2_has_required_fields_closed_enums_groups_and_extensions() {
    let with_id = |other_fields: Vec<u8>| [encode_varint_field(1, 1), other_fields].concat();
    let cases = [
        (
            with_id(
                [
                    encode_varint_field(2, -5),
                    encode_group(5, &encode_varint_field(1, 1)),
                    encode_delimited_field(100, b"x"),
                ]
                .concat(),
            ),
            "ok",
        ),
        (vec![], "Old.id: a required field is missing"),
        (
            with_id(encode_group(5, &[])),
            "Old.line[].done: a required field is missing",
        ),
        (
            with_id(encode_delimited_field(6, &encode_varint_field(1, 1))),
            "Old.kin{}: a required field is missing",
        ),
        (
            with_id(encode_varint_field(2, 0)),
            "Old.color: the number is not a value of Color",
        ),
        (
            with_id(encode_delimited_field(3, &[1, 2])),
            "Old.colors[]: the number is not a value of Color",
        ),
        (
            with_id(encode_field(5, 3, &encode_varint_field(1, 1))),
            "Old.line[]: a group is never ended",
        ),
        (
            with_id(encode_field(5, 3, &encode_field(6, 4, &[]))),
            "Old.line[]: a group ends that was not started",
        ),
        (
            with_id(encode_delimited_field(100, b"\xff")),
            "Old.(label): a string is not valid UTF-8",
        ),
    ];
    assert_results_with_options(
        &compile_proto2_schema(),
        &ValidationOptions::default(),
        &cases,
    );
}

#[test]
fn proto2_field_closes_an_imported_proto3_enum() {
    let open_enum_file = ("e.proto", r#"syntax = "proto3"; enum E { A = 0; }"#);
    let schema = try_compile(
        r#"import "e.proto"; message M { optional E e = 1; }"#,
        &[open_enum_file],
    );
    let cases = [
        (encode_varint_field(1, 0), "ok"),
        (
            encode_varint_field(1, 1),
            "M.e: the number is not a value of E",
        ),
    ];
    assert_results_with_options(&schema.unwrap(), &ValidationOptions::default(), &cases);
}

#[test]
fn allowed_unknown_fields_must_still_be_well_formed() {
    let every_type = [
        encode_varint_field(20, -1),
        encode_field(21, 1, &[0; 8]),
        encode_delimited_field(22, b"\xff"),
        encode_field(23, 5, &[0; 4]),
    ]
    .concat();
    let cases = [
        (
            [encode_group(30, &encode_group(31, &every_type)), every_type].concat(),
            "ok",
        ),
        (
            encode_field(21, 1, &[0; 7]),
            "Order: an unknown field runs past the end of its message",
        ),
        (
            encode_field(30, 3, &encode_field(31, 4, &[])),
            "Order: a group ends that was not started",
        ),
        (encode_field(30, 3, &[]), "Order: a group is never ended"),
        (
            encode_varint_field(2, 1),
            "Order.note: expected a string, found a varint",
        ),
    ];
    assert_results_with_options(
        &compile_order_schema(),
        &build_options_with_leniency(|leniency| leniency.unknown_fields = true),
        &cases,
    );
}

#[test]
fn invalid_utf8_can_be_allowed_only_in_proto2() {
    let options = build_options_with_leniency(|leniency| leniency.invalid_utf8 = true);
    assert_results_with_options(
        &compile_proto2_schema(),
        &options,
        &[(
            [
                encode_varint_field(1, 1),
                encode_delimited_field(4, b"\xff"),
            ]
            .concat(),
            "ok",
        )],
    );
    assert_results_with_options(
        &compile_order_schema(),
        &options,
        &[(
            encode_delimited_field(2, b"\xff"),
            "Order.note: a string is not valid UTF-8",
        )],
    );
}

#[test]
fn invalid_utf8_is_found_anywhere_in_a_string_and_ignored_after_it() {
    let (schema, options) = (compile_order_schema(), ValidationOptions::default());
    for len in 0..80 {
        for suffix in [vec![], encode_delimited_field(536_870_911, &[0xff; 70])] {
            let is_valid = |text: &[u8]| {
                schema
                    .validate(
                        &[encode_delimited_field(2, text), suffix.clone()].concat(),
                        &options,
                    )
                    .is_ok()
            };
            assert!(is_valid(&vec![b'a'; len]));
            for offset in 0..len {
                let mut text = vec![b'a'; len];
                text[offset] = 0x80;
                assert!(!is_valid(&text), "byte {offset} of {len}");
            }
        }
    }
}

#[test]
fn each_of_many_required_fields_is_reported_when_missing() {
    let build_fields = |count: u32| {
        (1..=count)
            .map(|n| format!("required bool f{n} = {n};"))
            .collect::<Vec<_>>()
            .concat()
    };
    let schema = compile_proto2(&format!("message M {{ {} }}", build_fields(100)));
    for missing_number in 0..=100 {
        let body: Vec<_> = (1..=100)
            .filter(|n| *n != missing_number)
            .flat_map(|n| encode_varint_field(n, 1))
            .collect();
        let expected_error = format!("M.f{missing_number}: a required field is missing");
        assert_results_with_options(
            &schema,
            &ValidationOptions::default(),
            &[(
                body,
                if missing_number == 0 {
                    "ok"
                } else {
                    &expected_error
                },
            )],
        );
    }
    let error = try_compile(&format!("message M {{ {} }}", build_fields(1025)), &[]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "M has more than 1024 required fields and oneofs"
    );
}

#[test]
fn depth_is_limited_by_option_and_parser_limit() {
    run_on_2_mib_stack(|| {
        // This many oneofs select the largest stack frames.
        let oneofs: Vec<_> = (2..20)
            .map(|n| format!("oneof o{n} {{ bool b{n} = {n}; }}"))
            .collect();
        let schema = compile_proto3(&format!(
            "message Node {{ Node next = 1; {} }}",
            oneofs.concat()
        ));
        for (depth, levels) in [(1, 1), (7, 7), (256, 101), (MAX_DEPTH, 101)] {
            let mut options = build_options_with_max_depth(depth);
            options.leniency.unknown_fields = true;
            let wrappers: [fn(&[u8]) -> _; 2] = [
                |inner| encode_delimited_field(1, inner),
                |inner| encode_group(50, inner),
            ];
            for wrap in wrappers {
                let deepest = (1..levels).fold(vec![], |inner, _| wrap(&inner));
                assert_eq!(describe_validation(&schema, &deepest, &options), "ok");
                let error = schema.validate(&wrap(&deepest), &options).unwrap_err();
                assert_eq!(
                    error.message,
                    format!("nested more than {levels} levels deep")
                );
                assert!(error.exceeds_limit && error.path.len() <= 200);
            }
        }
    });
}

#[test]
fn valid_record_does_not_allocate() {
    let (order_schema, proto2_schema) = (compile_order_schema(), compile_proto2_schema());
    let item = encode_delimited_field(1, "é".as_bytes());
    let framed = [
        vec![2, 0],
        encode_delimited_field(7, &item),
        encode_delimited_field(13, &item),
        encode_delimited_field(9, &[1, 2]),
        encode_varint_field(99, 1),
    ]
    .concat();
    let proto2_body = [
        encode_varint_field(1, 1),
        encode_varint_field(2, 1),
        encode_group(5, &encode_varint_field(1, 0)),
    ]
    .concat();
    let options = build_options_with_leniency(|leniency| leniency.unknown_fields = true);
    let allocations = allocation_counter::measure(|| {
        let (root, body) = order_schema.read_message_indexes(&framed).unwrap();
        assert!(order_schema.validate_as(root, body, &options).is_ok());
        assert!(order_schema.read_sorted_message_index(&[0]).is_ok());
        assert!(proto2_schema.validate(&proto2_body, &options).is_ok());
    });
    assert_eq!(allocations.count_total, 0);
}
