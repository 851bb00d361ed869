//! Whether a reader schema can read a writer schema's data. The end-to-end tests compare the
//! results with Java's.

use schemagate::schema::{Schema, SchemaFormat, SchemaSource};

use super::{
    build_array_schema, build_map_schema, build_record_chain_schema, build_record_schema,
    compile_schema,
};

fn describe_compatibility(reader: &str, writer: &str) -> String {
    match compile_schema(reader)
        .check_can_read(&compile_schema(writer))
        .unwrap()
    {
        Ok(()) => "reads".into(),
        Err(incompatibility) => incompatibility.to_string(),
    }
}

#[test]
fn path_leads_through_unions_arrays_and_maps_to_the_field() {
    let build_event = |ty| {
        let line = build_record_schema("Line", &[("prices", &build_map_schema(ty))]);
        format!(
            r#"["null",{}]"#,
            build_record_schema("Order", &[("lines", &build_array_schema(&line))])
        )
    };
    let (narrow, wide) = (build_event(r#""int""#), build_event(r#""long""#));
    assert_eq!(describe_compatibility(&wide, &narrow), "reads");
    assert_eq!(
        describe_compatibility(&narrow, &wide),
        "Order.lines[].prices{}: long cannot be read as int"
    );
}

#[test]
fn changed_decimal_scale_is_incompatible() {
    let build_decimal =
        |scale| format!(r#"{{"type":"bytes","logicalType":"decimal","scale":{scale}}}"#);
    assert_eq!(
        describe_compatibility(&build_decimal(3), &build_decimal(2)),
        "bytes: a decimal of scale 2 would be misread with scale 3"
    );
}

#[test]
fn failure_in_cycle_propagates_to_every_dependent_type() {
    // Inner is readable while a.Node is assumed to be. b.Node is then an alternative to a.Node in
    // the top-level union, but contains the same Inner.
    let inner = build_record_schema("a.Inner", &[("back", r#"["null","a.Node"]"#)]);
    let build_node = |ty| build_record_schema("a.Node", &[("inner", &inner), ("n", ty)]);
    let other_node = build_record_schema("b.Node", &[("inner", r#""a.Inner""#)]);
    let reader = format!("[{},{other_node}]", build_node(r#""int""#));
    assert_eq!(
        describe_compatibility(&reader, &build_node(r#""string""#)),
        "Node.inner.back.n: string cannot be read as int"
    );
}

#[test]
fn long_chain_that_doubles_at_each_level_takes_little_time_and_stack() {
    let (narrow, wide) = (
        build_record_chain_schema(9_999, 2, r#""int""#),
        build_record_chain_schema(9_999, 2, r#""long""#),
    );
    assert_eq!(describe_compatibility(&wide, &narrow), "reads");
    assert_eq!(
        describe_compatibility(&narrow, &wide),
        "R0.a: long cannot be read as int"
    );
}

#[test]
fn defaults_are_compared_by_value() {
    let compile_with_default = |default: &str| {
        compile_schema(&build_record_schema(
            "R",
            &[("a", &format!(r#""double"{default}"#))],
        ))
    };
    let schema = compile_with_default(r#","default":1"#);
    assert!(schema.has_same_types(&compile_with_default(r#","default":1.0"#)));
    assert!(!schema.has_same_types(&compile_with_default(r#","default":2"#)));
    assert!(!schema.has_same_types(&compile_with_default("")));
}

#[test]
fn other_formats_are_not_compared_but_a_change_of_format_is_incompatible() {
    let source = SchemaSource {
        format: SchemaFormat::Json,
        text: "{}".into(),
        references: Vec::new(),
    };
    let json = Schema::compile(&source).unwrap();
    assert_eq!(json.check_can_read(&json), None);
    let incompatibility = json
        .check_can_read(&compile_schema(r#""int""#))
        .unwrap()
        .unwrap_err();
    assert_eq!(incompatibility.cause, "Avro cannot be read as JSON Schema");
}
