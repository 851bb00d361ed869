//! The imports that serializers do not register as references: Google's, Confluent's and Glue's.
//!
//! Each has only the declarations that affect how a payload or an option is decoded.

mod google_protobuf;
mod google_type;
mod shorthand;

use shorthand::format_message_declaration;

const META_PROTO: &str = r#"
    import "google/protobuf/descriptor.proto";
    message Meta {
        string doc = 1; map<string, string> params = 2;
        repeated string tags = 3; repeated Rule rules = 4;
    }
    message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
    extend google.protobuf.FileOptions { Meta file_meta = 1088; }
    extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
    extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
    extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#;

const GLUE_METADATA_PROTO: &str = r#"
    import "google/protobuf/descriptor.proto";
    extend google.protobuf.FieldOptions {
        string metadata_key = 50001; string metadata_value = 50002;
    }"#;

const WIRE_EXTENSIONS_PROTO: &str = r#"
    import "google/protobuf/descriptor.proto";
    extend google.protobuf.FileOptions { string wire_package = 1087; }
    extend google.protobuf.FieldOptions {
        string since = 1076; string until = 1077; bool use_array = 1185;
    }
    extend google.protobuf.EnumOptions { string enum_mode = 1190; }
    extend google.protobuf.EnumValueOptions {
        string constant_since = 1076; string constant_until = 1077;
    }"#;

/// The built-in files that a schema directory can replace with its own. A reference is part of a
/// schema's id, so a new built-in file must be listed here, or the ids of its importers change.
const REPLACEABLE_PATHS: [&str; 7] = [
    "additionalTypes/decimal.proto",
    "google/protobuf/cpp_features.proto",
    "google/protobuf/go_features.proto",
    "google/protobuf/java_features.proto",
    "google/type/localized_text.proto",
    "metadata/metadata.proto",
    "wire/extensions.proto",
];

/// Whether a schema directory always uses the built-in file for `path`.
pub(super) fn is_always_built_in(path: &str) -> bool {
    !REPLACEABLE_PATHS.contains(&path) && get_built_in_source(path).is_some()
}

pub(super) fn get_built_in_source(path: &str) -> Option<String> {
    let (package, declarations) = match path.strip_suffix(".proto")? {
        "confluent/meta" => ("confluent", META_PROTO.into()),
        "confluent/type/decimal" => (
            "confluent.type",
            format_message_declaration("Decimal", "bytes value, uint32 precision, int32 scale"),
        ),
        "confluent/type/variant" => (
            "confluent.type",
            format_message_declaration("Variant", "bytes metadata, bytes value"),
        ),
        // The path that Python's client originally used.
        "confluent/types/decimal" => (
            "confluent.type",
            r#"import public "confluent/type/decimal.proto";"#.into(),
        ),
        "additionalTypes/decimal" => (
            "additionalTypes",
            format_message_declaration(
                "Decimal",
                "int64 units, int32 fraction, uint32 precision, int32 scale",
            ),
        ),
        "metadata/metadata" => ("metadata", GLUE_METADATA_PROTO.into()),
        "wire/extensions" => ("wire", WIRE_EXTENSIONS_PROTO.into()),
        stem => match stem.strip_prefix("google/")?.split_once('/')? {
            ("protobuf", name) => return google_protobuf::get_well_known_source(name),
            ("type", name) => (
                "google.type",
                google_type::get_google_type_declarations(name)?,
            ),
            _ => return None,
        },
    };
    Some(format!(
        r#"syntax = "proto3"; package {package}; {declarations}"#
    ))
}
