//! Tests `registry.compatibility`, and how the schema directory enforces it.

use std::path::Path;

use schemagate::config::{CompatibilityConfig, CompatibilityLevel, Config, RegistryConfig};
use schemagate::registry::directory::SchemaDirectory;

use super::directory::create_directory_with_files;
use crate::support::process::write_file;

fn parse_compatibility(value: &str) -> Result<CompatibilityConfig, String> {
    let text = format!("kafka.bootstrap = ['k:1']\n[registry]\ncompatibility = {value}");
    let config = Config::parse(&text, Path::new("")).map_err(|error| error.to_string())?;
    match config.registry {
        RegistryConfig::Directory(directory) => Ok(directory.compatibility),
        _ => panic!("no url was given"),
    }
}

fn build_order_schema(fields: &str) -> String {
    format!(r#"{{"type":"record","name":"Order","fields":[{fields}]}}"#)
}

const REQUIRED_FIELD: &str = r#"{"name":"qty","type":"int"}"#;
const OPTIONAL_FIELD: &str = r#"{"name":"qty","type":"int","default":1}"#;

/// Returns the levels that accept a subject whose versions have the fields in `fields_by_version`.
fn list_satisfied_compatibility_levels(fields_by_version: &[&str]) -> String {
    let levels =
        "BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE NONE";
    let is_accepted = |level: &&str| {
        let dir = create_directory_with_files(&[]);
        for (version, fields) in (1..).zip(fields_by_version) {
            write_file(
                dir.path(),
                &format!("s/{version}.avsc"),
                &build_order_schema(fields),
            );
        }
        SchemaDirectory::load_and_record_ids(
            dir.path(),
            &parse_compatibility(&format!("'{level}'")).unwrap(),
        )
        .is_ok()
    };
    let accepted: Vec<_> = levels.split(' ').filter(is_accepted).collect();
    accepted.join(" ")
}

#[test]
fn each_level_compares_the_expected_versions() {
    assert_eq!(
        list_satisfied_compatibility_levels(&["", REQUIRED_FIELD]),
        "FORWARD FORWARD_TRANSITIVE NONE"
    );
    assert_eq!(
        list_satisfied_compatibility_levels(&[REQUIRED_FIELD, ""]),
        "BACKWARD BACKWARD_TRANSITIVE NONE"
    );
    assert_eq!(
        list_satisfied_compatibility_levels(&["", OPTIONAL_FIELD, REQUIRED_FIELD]),
        "BACKWARD FORWARD FORWARD_TRANSITIVE FULL NONE"
    );
    assert_eq!(
        list_satisfied_compatibility_levels(&[REQUIRED_FIELD, OPTIONAL_FIELD, ""]),
        "BACKWARD BACKWARD_TRANSITIVE FORWARD FULL NONE"
    );
}

#[test]
fn incompatibility_error_names_file_field_and_fix_and_records_no_id() {
    let dir = create_directory_with_files(&[
        ("s/1.avsc", &build_order_schema("")),
        ("s/2.avsc", &build_order_schema(REQUIRED_FIELD)),
    ]);
    let load_directory =
        || SchemaDirectory::load_and_record_ids(dir.path(), &CompatibilityConfig::default());
    let expected = "s/2.avsc: version 2 (the reader) cannot read version 1 (the writer), as \
        BACKWARD requires: Order.qty: the writer lacks this field, and the reader has no default \
        for it; give the field a \"default\"";
    let error = load_directory().unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");

    write_file(dir.path(), "s/2.avsc", &build_order_schema(OPTIONAL_FIELD));
    assert_eq!(load_directory().unwrap().iter_versions().count(), 2);
}

#[test]
fn level_precedence_is_exact_name_then_most_literal_glob_then_file_order() {
    let table = "{ 'or*' = 'FULL', '*rs' = 'FORWARD', 'order?*' = 'NONE', \
        'order1*' = 'NONE', order1 = 'FULL_TRANSITIVE' }";
    let levels = parse_compatibility(table).unwrap();
    assert_eq!(
        levels.get_level("order1"),
        CompatibilityLevel::FullTransitive
    );
    assert_eq!(levels.get_level("orders"), CompatibilityLevel::None);
    assert_eq!(levels.get_level("organizers"), CompatibilityLevel::Full);
    assert_eq!(levels.get_level("users"), CompatibilityLevel::Forward);
    assert_eq!(levels.get_level("other"), CompatibilityLevel::Backward);
}

#[test]
fn unknown_level_error_shows_line_and_valid_levels() {
    for value in ["'SIDEWAYS'", "{ a = 'SIDEWAYS' }"] {
        let error = parse_compatibility(value).unwrap_err();
        assert!(
            error.contains("line 3") && error.contains("FULL_TRANSITIVE"),
            "{error}"
        );
    }
}

#[test]
fn subjects_that_are_not_compared_are_listed() {
    let dir = create_directory_with_files(&[
        ("a/1.avsc", &build_order_schema("")),
        ("b/1.avsc", &build_order_schema("")),
    ]);
    let directory = SchemaDirectory::load_and_record_ids(
        dir.path(),
        &parse_compatibility("{ b = 'NONE' }").unwrap(),
    )
    .unwrap();
    let expected = [("b".into(), "its level is NONE".into())];
    assert_eq!(directory.list_unchecked_subjects(), expected.into());
}

#[test]
fn subject_can_change_format_only_at_level_none() {
    let dir =
        create_directory_with_files(&[("s/1.avsc", &build_order_schema("")), ("s/2.json", "{}")]);
    let load_directory = |level| {
        SchemaDirectory::load_and_record_ids(dir.path(), &parse_compatibility(level).unwrap())
    };
    let error = load_directory("'BACKWARD'").unwrap_err().to_string();
    assert!(error.contains("keep one format in a subject"), "{error}");
    assert!(load_directory("'NONE'").is_ok());
}
