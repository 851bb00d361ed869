//! Parses a schema and the files that it imports. Nothing is read from disk.

use std::collections::{HashMap, HashSet};
use std::mem;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use prost::Message;

use super::descriptor::FileProto;
use super::error::ProtobufSchemaError;
use super::lexer::SchemaEncoding;
use super::size_budget::SchemaSizeBudget;
use super::{built_in, parse};
use crate::schema::{ReferencedSchema, SchemaCompileError, SchemaOutline};

/// Confluent's file name for the schema itself.
const MAIN_FILE_NAME: &str = "default";

const MAX_IMPORT_DEPTH: usize = 100;

/// A parsed file. Its imports are indexes into the list that [`load_file_with_imports`] returns.
pub(super) struct LoadedProtoFile {
    /// Lists only the imports that were found.
    pub(super) proto: FileProto,
    pub(super) imports: Vec<usize>,
    pub(super) public_imports: Vec<usize>,
    /// The first import that was not found. It is an error only if a type is undefined.
    pub(super) missing_import: Option<String>,
}

/// Returns each file after its imports, so the file of `text` is the last.
pub(super) fn load_file_with_imports(
    text: &str,
    references: &[ReferencedSchema],
) -> Result<Vec<LoadedProtoFile>, SchemaCompileError> {
    let normalized_references =
        (references.iter()).map(|reference| (normalize_import_path(&reference.name), reference));
    let exact_references = (references.iter()).map(|reference| (reference.name.clone(), reference));
    let mut loader = ProtoFileLoader {
        references: normalized_references.chain(exact_references).collect(),
        files: Vec::new(),
        indexes_by_name: HashMap::new(),
        budget: SchemaSizeBudget::default(),
    };
    loader.add_file(MAIN_FILE_NAME, text, 0)?;
    Ok(loader.files)
}

pub(in crate::schema) fn parse_outline(text: &str) -> Result<SchemaOutline, SchemaCompileError> {
    let file = parse_text_or_base64(text, &mut SchemaSizeBudget::default())?;
    let imports = file.imports.into_iter().chain(file.option_imports);
    let external_imports = imports.filter(|path| !built_in::is_always_built_in(path));
    Ok(SchemaOutline {
        defined_names: Vec::new(),
        unresolved_names: external_imports.map(|path| vec![path]).collect(),
    })
}

struct ProtoFileLoader<'a> {
    references: HashMap<String, &'a ReferencedSchema>,
    files: Vec<LoadedProtoFile>,
    /// `None` while the imports of the file are being loaded.
    indexes_by_name: HashMap<String, Option<usize>>,
    budget: SchemaSizeBudget,
}

impl ProtoFileLoader<'_> {
    fn add_file(
        &mut self,
        name: &str,
        text: &str,
        depth: usize,
    ) -> Result<usize, SchemaCompileError> {
        self.indexes_by_name.insert(name.into(), None);
        let mut proto = parse_text_or_base64(text, &mut self.budget)?;
        proto.name = name.into();
        let paths = mem::take(&mut proto.imports);
        let public_indexes: HashSet<_> = proto.public_import_indexes.drain(..).collect();
        for path in &proto.option_imports {
            self.import_file(path, depth + 1)?;
        }
        let mut file = LoadedProtoFile {
            proto,
            imports: Vec::new(),
            public_imports: Vec::new(),
            missing_import: None,
        };
        // A file can be imported twice, but a descriptor must list it once.
        let mut import_indexes = HashMap::new();
        for (path_index, path) in (0..).zip(paths) {
            let Some(file_index) = self.import_file(&path, depth + 1)? else {
                file.missing_import.get_or_insert(path);
                continue;
            };
            let import_index = *import_indexes.entry(file_index).or_insert_with(|| {
                file.imports.push(file_index);
                file.proto.imports.push(path);
                file.imports.len() as i32 - 1
            });
            if public_indexes.contains(&path_index) {
                file.public_imports.push(file_index);
                file.proto.public_import_indexes.push(import_index);
            }
        }
        self.indexes_by_name
            .insert(name.into(), Some(self.files.len()));
        self.files.push(file);
        Ok(self.files.len() - 1)
    }

    /// Returns the index of the file at `path`, or `None` if it is neither a reference nor built in.
    fn import_file(
        &mut self,
        path: &str,
        depth: usize,
    ) -> Result<Option<usize>, SchemaCompileError> {
        let normalized_path = normalize_import_path(path);
        let reference = self
            .references
            .get(path)
            .or_else(|| self.references.get(&normalized_path));
        let reference = reference.copied();
        match self.indexes_by_name.get(&normalized_path) {
            Some(None) => return Err(ProtobufSchemaError::ImportCycle { path: path.into() }.into()),
            Some(index) => return Ok(*index),
            None if depth > MAX_IMPORT_DEPTH => {
                return Err(ProtobufSchemaError::ImportsTooDeep {
                    limit: MAX_IMPORT_DEPTH,
                }
                .into());
            }
            None => {}
        }
        let result = if let Some(reference) = reference {
            self.add_file(&normalized_path, &reference.text, depth)
        } else if let Some(text) = built_in::get_built_in_source(&normalized_path) {
            self.add_file(&normalized_path, &text, depth)
        } else {
            return Ok(None);
        };
        result.map(Some).map_err(|error| match error {
            SchemaCompileError::InReference { .. } => error,
            _ => error.in_reference(path),
        })
    }
}

/// Confluent's parser removes `./` and repeated or backward slashes from an import's path, but
/// leaves the reference's name as it was registered.
fn normalize_import_path(path: &str) -> String {
    let segments = path.split(['/', '\\']);
    let segments: Vec<_> = segments
        .filter(|segment| !matches!(*segment, "" | "."))
        .collect();
    segments.join("/")
}

fn parse_text_or_base64(
    text: &str,
    budget: &mut SchemaSizeBudget,
) -> Result<FileProto, ProtobufSchemaError> {
    match SchemaEncoding::from_text(text) {
        SchemaEncoding::Text(text) => parse::parse_proto_file(text, budget),
        SchemaEncoding::Base64(text) => {
            let encoded = (STANDARD_PAD_INDIFFERENT.decode(text))
                .or(Err(ProtobufSchemaError::InvalidEncoding))?;
            budget.charge_descriptor(&encoded)?;
            FileProto::decode(&*encoded).or(Err(ProtobufSchemaError::InvalidEncoding))
        }
    }
}
