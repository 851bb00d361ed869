//! The files under `google/protobuf/`, as of Protobuf 35.

use super::shorthand::{format_import, format_message_declaration};

const API_PROTO: &str = r#"
    import "google/protobuf/source_context.proto";
    import "google/protobuf/type.proto";
    message Api {
        string name = 1; repeated Method methods = 2; repeated Option options = 3;
        string version = 4; SourceContext source_context = 5; repeated Mixin mixins = 6;
        Syntax syntax = 7; string edition = 8;
    }
    message Method {
        string name = 1; string request_type_url = 2; bool request_streaming = 3;
        string response_type_url = 4; bool response_streaming = 5; repeated Option options = 6;
        Syntax syntax = 7; string edition = 8;
    }
    message Mixin { string name = 1; string root = 2; }"#;

const STRUCT_PROTO: &str = "
    message Struct { map<string, Value> fields = 1; }
    message Value {
        oneof kind {
            NullValue null_value = 1; double number_value = 2; string string_value = 3;
            bool bool_value = 4; Struct struct_value = 5; ListValue list_value = 6;
        }
    }
    enum NullValue { NULL_VALUE = 0; }
    message ListValue { repeated Value values = 1; }";

const TYPE_PROTO: &str = r#"
    import "google/protobuf/any.proto";
    import "google/protobuf/source_context.proto";
    message Type {
        string name = 1; repeated Field fields = 2; repeated string oneofs = 3;
        repeated Option options = 4; SourceContext source_context = 5; Syntax syntax = 6;
        string edition = 7;
    }
    message Field {
        enum Kind {
            TYPE_UNKNOWN = 0; TYPE_DOUBLE = 1; TYPE_FLOAT = 2; TYPE_INT64 = 3; TYPE_UINT64 = 4;
            TYPE_INT32 = 5; TYPE_FIXED64 = 6; TYPE_FIXED32 = 7; TYPE_BOOL = 8; TYPE_STRING = 9;
            TYPE_GROUP = 10; TYPE_MESSAGE = 11; TYPE_BYTES = 12; TYPE_UINT32 = 13; TYPE_ENUM = 14;
            TYPE_SFIXED32 = 15; TYPE_SFIXED64 = 16; TYPE_SINT32 = 17; TYPE_SINT64 = 18;
        }
        enum Cardinality {
            CARDINALITY_UNKNOWN = 0; CARDINALITY_OPTIONAL = 1; CARDINALITY_REQUIRED = 2;
            CARDINALITY_REPEATED = 3;
        }
        Kind kind = 1; Cardinality cardinality = 2; int32 number = 3; string name = 4;
        string type_url = 6; int32 oneof_index = 7; bool packed = 8; repeated Option options = 9;
        string json_name = 10; string default_value = 11;
    }
    message Enum {
        string name = 1; repeated EnumValue enumvalue = 2; repeated Option options = 3;
        SourceContext source_context = 4; Syntax syntax = 5; string edition = 6;
    }
    message EnumValue { string name = 1; int32 number = 2; repeated Option options = 3; }
    message Option { string name = 1; Any value = 2; }
    enum Syntax { SYNTAX_PROTO2 = 0; SYNTAX_PROTO3 = 1; SYNTAX_EDITIONS = 2; }"#;

const PLUGIN_PROTO: &str = "
    package google.protobuf.compiler;
    message Version { int32 major = 1; int32 minor = 2; int32 patch = 3; string suffix = 4; }
    message CodeGeneratorRequest {
        repeated string file_to_generate = 1; string parameter = 2; Version compiler_version = 3;
        repeated FileDescriptorProto proto_file = 15;
        repeated FileDescriptorProto source_file_descriptors = 17;
    }
    message CodeGeneratorResponse {
        enum Feature { FEATURE_NONE = 0; FEATURE_PROTO3_OPTIONAL = 1; FEATURE_SUPPORTS_EDITIONS = 2; }
        message File {
            string name = 1; string insertion_point = 2; string content = 15;
            GeneratedCodeInfo generated_code_info = 16;
        }
        string error = 1; uint64 supported_features = 2; int32 minimum_edition = 3;
        int32 maximum_edition = 4; repeated File file = 15;
    }";

const CPP_FEATURES_PROTO: &str = "
    package pb;
    extend google.protobuf.FeatureSet { CppFeatures cpp = 1000; }
    message CppFeatures {
        enum StringType { STRING_TYPE_UNKNOWN = 0; VIEW = 1; CORD = 2; STRING = 3; }
        enum RepeatedType { REPEATED_TYPE_UNKNOWN = 0; LEGACY = 1; PROXY = 2; }
        bool legacy_closed_enum = 1; StringType string_type = 2;
        bool enum_name_uses_string_view = 3; RepeatedType repeated_type = 4;
    }";

const JAVA_FEATURES_PROTO: &str = "
    package pb;
    extend google.protobuf.FeatureSet { JavaFeatures java = 1001; }
    message JavaFeatures {
        enum Utf8Validation { UTF8_VALIDATION_UNKNOWN = 0; DEFAULT = 1; VERIFY = 2; }
        message NestInFileClassFeature {
            enum NestInFileClass { NEST_IN_FILE_CLASS_UNKNOWN = 0; NO = 1; YES = 2; LEGACY = 3; }
        }
        bool legacy_closed_enum = 1; Utf8Validation utf8_validation = 2; bool large_enum = 3;
        bool use_old_outer_classname_default = 4;
        NestInFileClassFeature.NestInFileClass nest_in_file_class = 5;
    }";

const GO_FEATURES_PROTO: &str = "
    package pb;
    extend google.protobuf.FeatureSet { GoFeatures go = 1002; }
    message GoFeatures {
        enum APILevel { API_LEVEL_UNSPECIFIED = 0; API_OPEN = 1; API_HYBRID = 2; API_OPAQUE = 3; }
        enum StripEnumPrefix {
            STRIP_ENUM_PREFIX_UNSPECIFIED = 0; STRIP_ENUM_PREFIX_KEEP = 1;
            STRIP_ENUM_PREFIX_GENERATE_BOTH = 2; STRIP_ENUM_PREFIX_STRIP = 3;
        }
        message OptimizeModeFeature {
            enum OptimizeMode { OPTIMIZE_MODE_UNSPECIFIED = 0; SPEED = 1; CODE_SIZE = 2; }
        }
        bool legacy_unmarshal_json_enum = 1; APILevel api_level = 2;
        StripEnumPrefix strip_enum_prefix = 3; OptimizeModeFeature.OptimizeMode optimize_mode = 4;
    }";

const WRAPPERS: [(&str, &str); 9] = [
    ("DoubleValue", "double value"),
    ("FloatValue", "float value"),
    ("Int64Value", "int64 value"),
    ("UInt64Value", "uint64 value"),
    ("Int32Value", "int32 value"),
    ("UInt32Value", "uint32 value"),
    ("BoolValue", "bool value"),
    ("StringValue", "string value"),
    ("BytesValue", "bytes value"),
];

pub(super) fn get_well_known_source(name: &str) -> Option<String> {
    let format_proto2_file = |body: &str| Some(format_import("descriptor") + body);
    let declarations = match name {
        "descriptor" => {
            return Some(
                concat!("package google.protobuf;", include_str!("descriptor.proto")).into(),
            );
        }
        "compiler/plugin" => return format_proto2_file(PLUGIN_PROTO),
        "cpp_features" => return format_proto2_file(CPP_FEATURES_PROTO),
        "go_features" => return format_proto2_file(GO_FEATURES_PROTO),
        "java_features" => return format_proto2_file(JAVA_FEATURES_PROTO),
        "any" => format_message_declaration("Any", "string type_url, bytes value"),
        "api" => API_PROTO.into(),
        "duration" => format_message_declaration("Duration", "int64 seconds, int32 nanos"),
        "empty" => "message Empty {}".into(),
        "field_mask" => format_message_declaration("FieldMask", "repeated string paths"),
        "source_context" => format_message_declaration("SourceContext", "string file_name"),
        "struct" => STRUCT_PROTO.into(),
        "timestamp" => format_message_declaration("Timestamp", "int64 seconds, int32 nanos"),
        "type" => TYPE_PROTO.into(),
        "wrappers" => WRAPPERS
            .map(|(name, field)| format_message_declaration(name, field))
            .concat(),
        _ => return None,
    };
    Some(format!(
        r#"syntax = "proto3"; package google.protobuf; {declarations}"#
    ))
}
