//! Turns a schema's source into linked types and serialized descriptors.

use std::sync::LazyLock;

use prost::Message;

use super::link::{self, LinkedTypes};
use super::names::NameByteBudget;
use super::options::encode_options;
use super::references::{self, LoadedProtoFile};
use super::types::{DeclaredTypeIds, ProtobufTypePool};
use crate::schema::{SchemaCompileError, SchemaSource};

/// Declares the options that take effect whether or not a schema imports their files, as in
/// Confluent's client.
static STANDARD_OPTION_TYPES: LazyLock<LinkedTypes> = LazyLock::new(|| {
    let text = r#"import "confluent/meta.proto";
        import "google/protobuf/cpp_features.proto";
        import "google/protobuf/java_features.proto";"#;
    references::load_file_with_imports(text, &[])
        .and_then(|mut files| link::link_files(&mut files, &NameByteBudget::default()))
        .expect("the built-in files are valid")
});

pub(super) struct LinkedSchema {
    pub(super) pool: ProtobufTypePool,
    /// The top-level types of the file that message indexes refer to.
    pub(super) indexed_types: DeclaredTypeIds,
    pub(super) indexed_package: String,
    /// The `FileDescriptorProto` of each file, after those of its imports.
    pub(super) encoded_files: Vec<Vec<u8>>,
}

pub(super) fn link_schema(source: &SchemaSource) -> Result<LinkedSchema, SchemaCompileError> {
    let budget = NameByteBudget::default();
    let mut files = references::load_file_with_imports(&source.text, &source.references)?;
    // Linking needs the standard options, and custom options need the linked types.
    for file in &mut files {
        encode_options(&mut file.proto, &STANDARD_OPTION_TYPES, &budget)?;
    }
    let mut types = link::link_files(&mut files, &budget)?;
    for file in &mut files {
        encode_options(&mut file.proto, &types, &budget)?;
    }
    let file_index = find_root_message_file(&files);
    Ok(LinkedSchema {
        pool: types.pool,
        indexed_types: types.types_by_file.swap_remove(file_index),
        indexed_package: files[file_index].proto.package.clone(),
        encoded_files: files
            .iter()
            .map(|file| file.proto.encode_to_vec())
            .collect(),
    })
}

/// A file that only re-exports another is indexed through that one, as in Confluent's Java client.
fn find_root_message_file(files: &[LoadedProtoFile]) -> usize {
    let mut index = files.len() - 1;
    while let LoadedProtoFile {
        proto,
        public_imports,
        ..
    } = &files[index]
        && proto.messages.is_empty()
        && proto.enums.is_empty()
        && let [only_import] = public_imports[..]
    {
        index = only_import;
    }
    index
}
