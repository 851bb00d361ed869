//! Tests of Protobuf files in a schema directory: their imports, and matching a registration.

use schemagate::registry::directory::SchemaDirectory;
use serde_json::json;

use crate::registry::directory::create_directory_with_files;

fn load_schema_directory(files: &[(&str, &str)]) -> Result<SchemaDirectory, String> {
    let root = create_directory_with_files(files);
    SchemaDirectory::load_and_record_ids(root.path(), &Default::default())
        .map_err(|error| error.to_string())
}

#[test]
fn missing_import_is_an_error_only_if_a_field_needs_it() {
    let imports = "import 'gogo.proto'; import 'additionalTypes/decimal.proto';";
    let load_with_field = |field_type| {
        let text = format!("{imports} message M {{ optional {field_type} f = 1; }}");
        load_schema_directory(&[("orders-value/1.proto", &text)]).map(drop)
    };
    assert_eq!(load_with_field("additionalTypes.Decimal"), Ok(()));
    let error = load_with_field("gogo.Id").unwrap_err();
    assert!(
        error.contains("the import gogo.proto is neither a reference nor built in"),
        "{error}"
    );
}

#[test]
fn registration_of_a_map_that_java_built_from_text_is_recognized() {
    let text = "syntax = 'proto3'; package p; message M { map<string, int32> m = 1; }";
    let directory = load_schema_directory(&[("orders-value/1.proto", text)]).unwrap();
    let find_version = |value_type| {
        let schema = format!(
            "syntax = \"proto3\";\npackage p;\n\nmessage M {{\n  repeated mEntry m = 1;\n\n  \
             message mEntry {{\n    option map_entry = true;\n  \n    string key = 1;\n    \
             {value_type} value = 2;\n  }}\n}}\n"
        );
        let document = json!({ "schemaType": "PROTOBUF", "schema": schema });
        let document = serde_json::from_value(document).unwrap();
        directory
            .find_matching_version("orders-value", &document)
            .map(|(version, _)| version)
    };
    assert_eq!(find_version("int32"), Some(1));
    assert_eq!(find_version("int64"), None);
}
