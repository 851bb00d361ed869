//! Resolves a `$ref` to a subschema, as leniently as Confluent's Java client.
//!
//! A document is only ever looked up among the references and the metaschemas. Nothing is fetched
//! or read from disk.

use std::collections::HashMap;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use referencing::meta;

use super::draft::{JsonSchemaDialect, JsonSchemaDraft};
use super::error::{JsonSchemaError, truncate_text};
use super::parse::{SchemaLocation, SchemaResourceTable};
use super::uri::{DEFAULT_BASE_URI, Uri, split_fragment};
use crate::schema::SchemaCompileError;
use crate::schema::json_text::Json;

static METASCHEMAS: LazyLock<Vec<Json<'static>>> = LazyLock::new(|| {
    let values = [
        &meta::DRAFT4,
        &meta::DRAFT6,
        &meta::DRAFT7,
        &meta::DRAFT201909,
        &meta::DRAFT201909_APPLICATOR,
        &meta::DRAFT201909_CONTENT,
        &meta::DRAFT201909_CORE,
        &meta::DRAFT201909_FORMAT,
        &meta::DRAFT201909_META_DATA,
        &meta::DRAFT201909_VALIDATION,
        &meta::DRAFT202012,
        &meta::DRAFT202012_APPLICATOR,
        &meta::DRAFT202012_CONTENT,
        &meta::DRAFT202012_CORE,
        &meta::DRAFT202012_FORMAT_ANNOTATION,
        &meta::DRAFT202012_FORMAT_ASSERTION,
        &meta::DRAFT202012_META_DATA,
        &meta::DRAFT202012_UNEVALUATED,
        &meta::DRAFT202012_VALIDATION,
    ];
    let texts = values.map(|value| value.to_string().leak());
    texts
        .into_iter()
        .filter_map(|text| Json::parse(text).ok())
        .collect()
});

/// A reference's name and its parsed text.
pub(super) type NamedDocument<'a> = (&'a str, Json<'a>);

pub(super) struct ReferenceResolver<'a> {
    pub(super) index: SchemaResourceTable<'a>,
    references: &'a [NamedDocument<'a>],
    references_by_name: HashMap<String, &'a Json<'a>>,
    /// The resource of each document that has been indexed.
    loaded_documents: HashMap<*const Json<'a>, usize>,
    has_loaded_all: bool,
}

impl<'a> ReferenceResolver<'a> {
    const ROOT_INDEX: usize = 0;

    /// Registers each reference under its name, under that name resolved against `root`, and with
    /// the lowest priority under its `$id`.
    pub(super) fn new(
        root: &'a Json<'a>,
        references: &'a [NamedDocument<'a>],
    ) -> Result<ReferenceResolver<'a>, SchemaCompileError> {
        let mut index = SchemaResourceTable::default();
        index.add_document(root, &DEFAULT_BASE_URI, JsonSchemaDialect::DEFAULT)?;
        let ids = references.iter().filter_map(|(_, json)| {
            Some((
                ["$id", "id"]
                    .iter()
                    .find_map(|key| json.get(key)?.as_str())?,
                json,
            ))
        });
        let names = references.iter().map(|(name, json)| (*name, json));
        let mut references_by_name = HashMap::new();
        for (name, json) in ids.chain(names.clone()) {
            let uri = index.resolve_uri(Self::ROOT_INDEX, split_fragment(name).0)?;
            references_by_name.insert(uri.into_string(), json);
        }
        references_by_name.extend(names.map(|(name, json)| (split_fragment(name).0.into(), json)));
        Ok(ReferenceResolver {
            index,
            references,
            references_by_name,
            loaded_documents: HashMap::new(),
            has_loaded_all: false,
        })
    }

    pub(super) fn locate_root(&self) -> SchemaLocation<'a> {
        self.index.locate_root(Self::ROOT_INDEX)
    }

    /// Resolves `reference`, which is written in the subschema at `location`.
    pub(super) fn resolve_reference(
        &mut self,
        location: SchemaLocation<'a>,
        reference: &str,
    ) -> Result<SchemaLocation<'a>, SchemaCompileError> {
        let (literal, fragment) = split_fragment(reference);
        let bases = self.index.list_base_resources(location);
        let mut document_index = None;
        for &base_index in &bases {
            self.index.charge_uri_bytes(1 + fragment.len())?;
            if let Some(found_index) = self.find_document(base_index, literal)? {
                if let Some(target) = self.find_fragment(found_index, fragment) {
                    return Ok(target);
                }
                document_index = Some(found_index);
            }
        }
        if let Some(document_index) = document_index {
            let error = || JsonSchemaError::SubschemaNotFound {
                reference: truncate_text(reference),
            };
            return Ok(self
                .find_malformed_fragment(document_index, fragment)
                .ok_or_else(error)?);
        }
        if self.has_loaded_all {
            let uri = literal.into();
            return Err(JsonSchemaError::DocumentNotFound { uri }.into());
        }
        // The document may be embedded in a reference that nothing has reached yet.
        self.has_loaded_all = true;
        for (name, json) in self.references {
            let uri = self
                .index
                .resolve_uri(Self::ROOT_INDEX, split_fragment(name).0)?;
            self.load_document(json, &uri, Self::ROOT_INDEX)?;
        }
        self.resolve_reference(location, reference)
    }

    fn find_document(
        &mut self,
        base_index: usize,
        literal: &str,
    ) -> Result<Option<usize>, SchemaCompileError> {
        if literal.is_empty() {
            return Ok(Some(base_index));
        }
        let uri = self.index.resolve_uri(base_index, literal)?;
        let embedded_index = self.index.find_resource(&uri);
        if embedded_index.is_some_and(|index| !self.index.is_id_disabled(index)) {
            return Ok(embedded_index);
        }
        let reference = [literal, uri.as_str()]
            .iter()
            .find_map(|name| self.references_by_name.get(*name).copied());
        match reference.or_else(|| find_metaschema(uri.as_str())) {
            Some(json) => self.load_document(json, &uri, base_index).map(Some),
            None => Ok(embedded_index),
        }
    }

    /// Indexes a document once, under the first `uri` that reaches it.
    fn load_document(
        &mut self,
        json: &'a Json<'a>,
        uri: &Uri,
        referrer_index: usize,
    ) -> Result<usize, SchemaCompileError> {
        if let Some(&index) = self.loaded_documents.get(&std::ptr::from_ref(json)) {
            return Ok(index);
        }
        let dialect = self.index.resources[referrer_index].dialect;
        let index = self.index.add_document(json, uri, dialect)?;
        self.loaded_documents.insert(json, index);
        Ok(index)
    }

    fn find_fragment(&self, resource_index: usize, fragment: &str) -> Option<SchemaLocation<'a>> {
        let root = self.index.locate_root(resource_index);
        let is_pointer = fragment.is_empty() || fragment.starts_with('/');
        let pointer_target = is_pointer.then(|| self.follow_pointer(root, fragment));
        pointer_target.flatten().or_else(|| {
            let json = self.index.resources[resource_index].anchors.get(fragment)?;
            Some(SchemaLocation {
                json,
                resource_index,
            })
        })
    }

    /// Java ignores a pointer's trailing slashes. Up to draft 7, it also ignores all text before the
    /// first slash, so an unknown anchor names the document's root.
    fn find_malformed_fragment(
        &self,
        resource_index: usize,
        fragment: &str,
    ) -> Option<SchemaLocation<'a>> {
        let is_legacy = self.index.resources[resource_index].dialect.draft <= JsonSchemaDraft::V7;
        let root = self.index.locate_root(resource_index);
        is_legacy.then(|| self.follow_pointer(root, fragment.trim_end_matches('/')))?
    }

    fn follow_pointer(
        &self,
        root: SchemaLocation<'a>,
        pointer: &str,
    ) -> Option<SchemaLocation<'a>> {
        let mut segments = pointer.split('/').skip(1);
        if segments.clone().next() == Some("$defs")
            && let Some(target) = self.follow_segments(root, segments.clone())
        {
            return Some(target);
        }
        // Java copies the entries of `definitions` into `$defs`.
        let first_segment = segments.next().map(|segment| {
            if segment == "$defs" {
                "definitions"
            } else {
                segment
            }
        });
        self.follow_segments(root, first_segment.into_iter().chain(segments))
    }

    fn follow_segments<'s>(
        &self,
        root: SchemaLocation<'a>,
        mut segments: impl Iterator<Item = &'s str>,
    ) -> Option<SchemaLocation<'a>> {
        segments.try_fold(root, |parent, segment| {
            Some(
                self.index
                    .locate_child(parent, find_child_by_pointer_segment(parent.json, segment)?),
            )
        })
    }

    /// Returns the JSON Pointer of `location` within its document.
    pub(super) fn format_pointer(&self, location: SchemaLocation<'a>) -> String {
        find_json_pointer_to(self.get_document(location), location.json).unwrap_or_default()
    }

    /// Wraps `error` with the name of the reference that contains `location`, if there is one.
    pub(super) fn attribute_error_to_reference(
        &self,
        location: SchemaLocation<'a>,
        error: SchemaCompileError,
    ) -> SchemaCompileError {
        let document = self.get_document(location);
        match self
            .references
            .iter()
            .find(|(_, json)| std::ptr::eq(json, document))
        {
            Some((name, _)) => error.in_reference(name),
            None => error,
        }
    }

    fn get_document(&self, location: SchemaLocation<'a>) -> &'a Json<'a> {
        let document_index = self.index.iter_ancestors(location.resource_index).last();
        self.index.resources[document_index.unwrap_or(location.resource_index)].root
    }
}

/// Tries `segment` percent-decoded, then with `+` as a space like Java, then as written.
fn find_child_by_pointer_segment<'a>(parent: &'a Json<'a>, segment: &str) -> Option<&'a Json<'a>> {
    if let Json::Array(items) = parent {
        return items.get(segment.parse::<usize>().ok()?);
    }
    let find_member = |name: &str| parent.get(&name.replace("~1", "/").replace("~0", "~"));
    let find_decoded = |name: &str| find_member(&percent_decode_str(name).decode_utf8_lossy());
    find_decoded(segment)
        .or_else(|| find_decoded(&segment.replace('+', " ")))
        .or_else(|| find_member(segment))
        .or_else(|| parent.get(segment))
}

fn find_json_pointer_to(json: &Json, target: &Json) -> Option<String> {
    match json {
        _ if std::ptr::addr_eq(json, target) => Some(String::new()),
        Json::Array(items) => (0_usize..).zip(items).find_map(|(index, item)| {
            let suffix = find_json_pointer_to(item, target)?;
            Some(format!("/{index}{suffix}"))
        }),
        Json::Object(members) => members.iter().find_map(|(key, member)| {
            let suffix = find_json_pointer_to(member, target)?;
            let segment = truncate_text(key).replace('~', "~0").replace('/', "~1");
            Some(format!("/{segment}{suffix}"))
        }),
        _ => None,
    }
}

fn find_metaschema(uri: &str) -> Option<&'static Json<'static>> {
    let suffix = strip_metaschema_prefix(uri)?;
    METASCHEMAS.iter().find(|json| {
        let id = JsonSchemaDialect::from_document(json, JsonSchemaDialect::DEFAULT).get_id(json);
        id.and_then(|id| strip_metaschema_prefix(split_fragment(id).0)) == Some(suffix)
    })
}

/// Returns what distinguishes `uri` from the other metaschemas' URIs, or `None` if it is not one.
pub(super) fn strip_metaschema_prefix(uri: &str) -> Option<&str> {
    match uri
        .strip_prefix("https://")
        .or(uri.strip_prefix("http://"))?
    {
        "json-schema.org/schema" => Some("-04/schema"),
        address => address.strip_prefix("json-schema.org/draft"),
    }
}
