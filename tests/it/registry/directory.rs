//! Tests the schema directory: its ids, `ids.toml`, and references between files.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use schemagate::registry::directory::SchemaDirectory;
use schemagate::schema::MAX_SCHEMA_BYTES;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::support::ORDER_SCHEMA;
use crate::support::process::write_file;

const MONEY_SCHEMA: &str = r#"{"type":"fixed","name":"Money","size":1}"#;
const BILL_SCHEMA: &str =
    r#"{"type":"record","name":"Bill","fields":[{"name":"sum","type":"Money"}]}"#;

pub(crate) fn create_directory_with_files(files: &[(&str, &str)]) -> TempDir {
    let dir = tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, text)| drop(write_file(dir.path(), name, text)));
    dir
}

fn load_schema_ids_by_version(dir: &Path) -> Result<Vec<(String, u32)>, String> {
    let directory = SchemaDirectory::load_and_record_ids(dir, &Default::default())
        .map_err(|error| error.to_string())?;
    Ok(directory
        .iter_versions()
        .map(|(subject_version, id)| (subject_version.to_string(), id.to_string().parse().unwrap()))
        .collect())
}

#[track_caller]
fn assert_load_fails(dir: &TempDir, expected_message: &str) {
    let error = load_schema_ids_by_version(dir.path()).unwrap_err();
    assert!(error.contains(expected_message), "{error}");
}

#[test]
fn unused_json_definition_may_reference_a_missing_file() {
    let text = r#"{"definitions": {"old": {"$ref": "missing.json"}}}"#;
    let dir = create_directory_with_files(&[("bills/1.json", text)]);
    assert_eq!(load_schema_ids_by_version(dir.path()).unwrap().len(), 1);
}

/// Records store these ids permanently. They were computed with `sha256sum`, as the docs describe.
#[test]
fn ids_and_lock_file_format_are_stable() {
    let dir = create_directory_with_files(&[
        ("money/1.avsc", MONEY_SCHEMA),
        ("bills-value/1.avsc", BILL_SCHEMA),
    ]);
    assert_eq!(
        load_schema_ids_by_version(dir.path()).unwrap(),
        [
            ("bills-value/1".into(), 607602258),
            ("money/1".into(), 1826243410)
        ]
    );
    let recorded = fs::read_to_string(dir.path().join("ids.toml")).unwrap();
    let expected = "[subjects.money]\n1 = { id = 1826243410, sha256 = \"d9b486a4690f312061133dad4691c02a0f4ea55f62a834c153091b016cc2926d\" }\n\n\
        [subjects.bills-value]\n1 = { id = 607602258, sha256 = \"486e8ca460d72b2a70e6cffea655ce0a6d1213030ffa3802af63517bfed1d86f\", references = [\"money/1\"] }\n";
    assert!(recorded.ends_with(expected), "{recorded}");
}

#[test]
fn whitespace_comments_and_key_order_do_not_change_an_id() {
    let reformatted_schema = "\u{feff}// cents\r\n{ \"size\": 1,\r\n  \"name\": \"Money\", /* c */ \"type\": \"fixed\" }\r\n";
    let dir = create_directory_with_files(&[
        ("a/1.avsc", MONEY_SCHEMA),
        ("b/1.avsc", reformatted_schema),
        ("b/README.md", ""),
        (".git/1.avsc", ""),
    ]);
    assert_eq!(
        load_schema_ids_by_version(dir.path()).unwrap(),
        [("a/1".into(), 1826243410), ("b/1".into(), 1826243410)]
    );
}

#[test]
fn a_recorded_version_can_be_neither_edited_nor_removed() {
    let dir = create_directory_with_files(&[("money/1.avsc", MONEY_SCHEMA)]);
    load_schema_ids_by_version(dir.path()).unwrap();
    let file = write_file(dir.path(), "money/1.avsc", &MONEY_SCHEMA.replace('1', "2"));
    assert_load_fails(&dir, "put the change in a new version");
    fs::remove_file(file).unwrap();
    assert_load_fails(&dir, "restore the file");
}

#[test]
fn manual_id_is_preserved_with_its_comment_and_must_be_unique() {
    let lock_file_text = "# from the old registry\n[subjects.money]\n1 = { id = 12 } # keep\n";
    let dir = create_directory_with_files(&[
        ("money/1.avsc", MONEY_SCHEMA),
        ("ids.toml", lock_file_text),
    ]);
    assert_eq!(
        load_schema_ids_by_version(dir.path()).unwrap(),
        [("money/1".into(), 12)]
    );
    let recorded = fs::read_to_string(dir.path().join("ids.toml")).unwrap();
    assert_eq!(
        recorded,
        lock_file_text.replace(
            "12",
            "12, sha256 = \"d9b486a4690f312061133dad4691c02a0f4ea55f62a834c153091b016cc2926d\""
        )
    );

    write_file(dir.path(), "orders-value/1.avsc", ORDER_SCHEMA);
    write_file(
        dir.path(),
        "ids.toml",
        &format!("{recorded}[subjects.orders-value]\n1 = {{ id = 12 }}"),
    );
    assert_load_fails(&dir, "its id, 12, is also that of money/1");
}

#[test]
fn a_new_version_of_a_shared_type_changes_no_existing_schema() {
    let dir = create_directory_with_files(&[
        ("money/1.avsc", MONEY_SCHEMA),
        ("bills-value/1.avsc", BILL_SCHEMA),
    ]);
    load_schema_ids_by_version(dir.path()).unwrap();
    write_file(
        dir.path(),
        "money/2.avsc",
        &MONEY_SCHEMA.replace('}', r#","doc":"cents"}"#),
    );
    assert_eq!(
        load_schema_ids_by_version(dir.path()).unwrap()[0],
        ("bills-value/1".into(), 607602258)
    );

    write_file(dir.path(), "copies-value/1.avsc", BILL_SCHEMA);
    assert_load_fails(&dir, r#"as in: 1 = { references = ["money/2"] }"#);
    let recorded = fs::read_to_string(dir.path().join("ids.toml")).unwrap();
    write_file(
        dir.path(),
        "ids.toml",
        &format!("{recorded}[subjects.copies-value]\n1 = {{ references = ['money/2'] }}"),
    );
    assert_ne!(
        load_schema_ids_by_version(dir.path()).unwrap()[1].1,
        607602258,
        "references are part of the content"
    );
}

#[test]
fn each_misplaced_or_invalid_file_is_reported() {
    let build_referencing_schema = |record_name: &str, referenced_name: &str| {
        BILL_SCHEMA
            .replace("Bill", record_name)
            .replace("Money", referenced_name)
    };
    let (schema_a, schema_b) = (
        build_referencing_schema("A", "B"),
        build_referencing_schema("B", "A"),
    );
    let cases: [(&[_], _); 9] = [
        (
            &[("money.avsc", MONEY_SCHEMA)],
            "move it to SUBJECT/VERSION.avsc",
        ),
        (&[("money/1.proto", "// to do\n")], "the file is empty"),
        (
            &[("money/v1.avsc", MONEY_SCHEMA)],
            "name the file by its version",
        ),
        (
            &[
                ("money/1.avsc", MONEY_SCHEMA),
                ("money/01.avsc", MONEY_SCHEMA),
            ],
            "same version",
        ),
        (
            &[("money/1.avsc", "{\n,")],
            "1.avsc: invalid JSON at line 2",
        ),
        (
            &[("bills/1.json", r#"{"items": {"$ref": "money"}}"#)],
            "no file matches money; reference one as SUBJECT/VERSION.json",
        ),
        (
            &[("bills/1.avsc", BILL_SCHEMA)],
            "no file defines the type Money",
        ),
        (
            &[("a/1.avsc", &schema_a), ("b/1.avsc", &schema_b)],
            "refer to each other",
        ),
        (
            &[("ids.toml", "[subjects.a]\n1 = { id = 0 }")],
            "an id from 1 to",
        ),
    ];
    for (files, expected_message) in cases {
        assert_load_fails(&create_directory_with_files(files), expected_message);
    }
}

#[test]
fn repeated_references_to_a_large_file_use_bounded_memory() {
    let large_schema = format!("{MONEY_SCHEMA}{}", " ".repeat(1 << 20));
    let dir = create_directory_with_files(&[
        ("money/1.avsc", &large_schema),
        ("bills/1.avsc", BILL_SCHEMA),
    ]);
    let directory = SchemaDirectory::load_and_record_ids(dir.path(), &Default::default()).unwrap();
    let find_version = |reference_count| {
        let reference = json!({ "name": "Money", "subject": "money", "version": 1 });
        let document =
            json!({ "schema": BILL_SCHEMA, "references": vec![reference; reference_count] });
        directory.find_matching_version("bills", &serde_json::from_value(document).unwrap())
    };
    assert!(find_version(1).is_some());
    let allocations = allocation_counter::measure(|| assert_eq!(find_version(100), None));
    assert!(
        allocations.bytes_max < 2 * MAX_SCHEMA_BYTES as u64,
        "{allocations:?}"
    );
}

#[test]
fn reload_shares_the_schemas_that_did_not_change() {
    let dir = create_directory_with_files(&[
        ("money/1.avsc", MONEY_SCHEMA),
        ("bill/1.avsc", BILL_SCHEMA),
        ("text/1.avsc", r#""string""#),
    ]);
    let old_directory =
        SchemaDirectory::load_and_record_ids(dir.path(), &Default::default()).unwrap();
    write_file(dir.path(), "invoice/1.avsc", BILL_SCHEMA);
    write_file(dir.path(), "text/1.avsc", r#""string" // edited"#);

    let new_directory = old_directory
        .reload(dir.path(), &Default::default())
        .unwrap();

    let get_old_and_new = |subject| {
        [&old_directory, &new_directory].map(|directory| {
            let (_, id) = directory.find_version(subject, 1).unwrap();
            directory.get_schema(id).unwrap()
        })
    };
    let [old, new] = get_old_and_new("money");
    assert!(Arc::ptr_eq(old, new));
    let [old, new] = get_old_and_new("bill");
    assert!(Arc::ptr_eq(
        old.get_or_compile().unwrap(),
        new.get_or_compile().unwrap()
    ));
    assert_eq!(new.subject_versions.len(), 2);
    let [_, new] = get_old_and_new("text");
    assert!(new.source.text.ends_with("edited"));
}
