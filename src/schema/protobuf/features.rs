//! Resolves the features that affect a payload, which each declaration inherits from its parent.
//!
//! proto2 and proto3 are treated as editions with their own defaults. `repeated_field_encoding` is
//! not needed, since parsers accept both encodings whatever it says.

use super::descriptor::{
    DescriptorOptions, EDITION_2023, EDITION_2024, FileProto, find_option_values, is_option_true,
};
use super::error::ProtobufSchemaError;
use super::wire_value::iter_fields;

/// The number of `java_string_check_utf8` in `FileOptions`.
const JAVA_STRING_CHECK_UTF8_OPTION: u32 = 27;

/// The kinds of declaration, each with the number of `features` in its options.
#[derive(Clone, Copy)]
pub(super) enum FeatureScope {
    File = 50,
    Message = 12,
    Field = 21,
    Oneof = 1,
    Enum = 7,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum FieldPresence {
    Explicit,
    Implicit,
    Required,
}

#[derive(Clone, Copy)]
pub(super) struct EditionFeatures {
    pub(super) presence: FieldPresence,
    pub(super) declares_closed_enums: bool,
    pub(super) is_delimited: bool,
    verifies_utf8: bool,
    java_verifies_utf8: bool,
    java_closes_enums: bool,
    cpp_closes_enums: bool,
}

impl EditionFeatures {
    pub(super) fn from_file(file: &FileProto) -> Result<EditionFeatures, ProtobufSchemaError> {
        let (presence, is_proto2) = match (file.syntax.as_str(), file.edition) {
            ("" | "proto2", _) => (FieldPresence::Explicit, true),
            ("proto3", _) => (FieldPresence::Implicit, false),
            ("editions", EDITION_2023 | EDITION_2024) => (FieldPresence::Explicit, false),
            ("editions", number) => {
                let name = format!("number {number}");
                return Err(ProtobufSchemaError::UnsupportedSyntax { name });
            }
            (name, _) => return Err(ProtobufSchemaError::UnsupportedSyntax { name: name.into() }),
        };
        let defaults = EditionFeatures {
            presence,
            declares_closed_enums: is_proto2,
            is_delimited: false,
            verifies_utf8: !is_proto2,
            java_verifies_utf8: is_option_true(&file.options, JAVA_STRING_CHECK_UTF8_OPTION),
            java_closes_enums: is_proto2,
            cpp_closes_enums: is_proto2,
        };
        Ok(defaults.merge_options(FeatureScope::File, &file.options))
    }

    /// Returns the features of a child declaration that has `options`.
    pub(super) fn merge_options(
        mut self,
        scope: FeatureScope,
        options: &Option<DescriptorOptions>,
    ) -> Self {
        let feature_sets = find_option_values(options, scope as u32);
        // The numbers are those of `FeatureSet` in `built_in/descriptor.proto`.
        for (number, value) in feature_sets.flat_map(|set| iter_fields(set.as_bytes())) {
            match (number, value.as_bits()) {
                (1, 1) => self.presence = FieldPresence::Explicit,
                (1, 2) => self.presence = FieldPresence::Implicit,
                (1, 3) => self.presence = FieldPresence::Required,
                (2, enum_type @ (1 | 2)) => self.declares_closed_enums = enum_type == 2,
                (4, validation @ (2 | 3)) => self.verifies_utf8 = validation == 2,
                (5, encoding @ (1 | 2)) => self.is_delimited = encoding == 2,
                _ => self.merge_language_features(number, value.as_bytes()),
            }
        }
        self
    }

    fn merge_language_features(&mut self, extension_number: u32, encoded_features: &[u8]) {
        const CPP: u32 = 1000;
        const JAVA: u32 = 1001;
        for (number, value) in iter_fields(encoded_features) {
            match (extension_number, number) {
                (CPP, 1) => self.cpp_closes_enums = value.as_bits() != 0,
                (JAVA, 1) => self.java_closes_enums = value.as_bits() != 0,
                (JAVA, 2) => self.java_verifies_utf8 = value.as_bits() == 2,
                _ => {}
            }
        }
    }

    pub(super) fn requires_utf8(self) -> bool {
        self.verifies_utf8 || self.java_verifies_utf8
    }

    /// Whether Java or C++ treats even an open enum as closed in this field, as they do in proto2.
    pub(super) fn treats_open_enums_as_closed(self) -> bool {
        self.java_closes_enums || self.cpp_closes_enums
    }
}
