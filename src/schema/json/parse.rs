//! Indexes the documents of a schema: their `$id`s, anchors and references.

use std::collections::HashMap;
use std::ptr;

use super::draft::JsonSchemaDialect;
use super::keywords::{classify_keyword, list_subschemas};
use super::uri::{Uri, resolve_uri, split_fragment};
use crate::schema::SchemaCompileError;
use crate::schema::compile::check_total_name_size;
use crate::schema::json_text::Json;

/// A value in a document.
#[derive(Clone, Copy)]
pub(super) struct SchemaLocation<'a> {
    pub(super) json: &'a Json<'a>,
    /// The innermost resource that contains `json`, or whose root it is.
    pub(super) resource_index: usize,
}

/// A document, or a subschema with a URI of its own.
pub(super) struct SchemaResource<'a> {
    pub(super) root: &'a Json<'a>,
    pub(super) uri: Uri,
    pub(super) parent_index: Option<usize>,
    pub(super) dialect: JsonSchemaDialect,
    pub(super) anchors: HashMap<&'a str, &'a Json<'a>>,
    /// `$recursiveAnchor` is the one with an empty name.
    pub(super) dynamic_anchors: Vec<&'a str>,
}

#[derive(Default)]
pub(super) struct SchemaResourceTable<'a> {
    pub(super) resources: Vec<SchemaResource<'a>>,
    /// The first resource with each URI.
    by_uri: HashMap<Uri, usize>,
    by_root: HashMap<*const Json<'a>, usize>,
    /// Each reference that is more than a fragment, without its fragment, and its subschema.
    pub(super) document_refs: Vec<(&'a str, SchemaLocation<'a>)>,
    total_uri_bytes: usize,
}

impl<'a> SchemaResourceTable<'a> {
    /// Adds the document that was found under `uri`, and returns the index of its resource.
    pub(super) fn add_document(
        &mut self,
        root: &'a Json<'a>,
        uri: &Uri,
        inherited_dialect: JsonSchemaDialect,
    ) -> Result<usize, SchemaCompileError> {
        let dialect = JsonSchemaDialect::from_document(root, inherited_dialect);
        let (id, _) = split_fragment(dialect.get_id(root).unwrap_or(""));
        let resource_index = self.add_resource(root, resolve_uri(uri, id), None, dialect);
        self.by_uri.entry(uri.clone()).or_insert(resource_index);
        let mut pending = vec![SchemaLocation {
            json: root,
            resource_index,
        }];
        while let Some(mut location) = pending.pop() {
            if !ptr::eq(location.json, root) {
                location.resource_index = self.register_id(location)?;
            }
            self.register_anchors(location);
            let first_child_index = pending.len();
            for (keyword, value) in location.json.as_object().unwrap_or_default() {
                if let ("$ref" | "$dynamicRef", Json::String(reference)) = (keyword.as_ref(), value)
                {
                    let (literal, _) = split_fragment(reference);
                    self.document_refs
                        .extend((!literal.is_empty()).then_some((literal, location)));
                }
                let subschemas = list_subschemas(classify_keyword(keyword), value);
                pending.extend(
                    subschemas
                        .into_iter()
                        .map(|json| SchemaLocation { json, ..location }),
                );
            }
            pending[first_child_index..].reverse();
        }
        Ok(resource_index)
    }

    fn add_resource(
        &mut self,
        root: &'a Json<'a>,
        uri: Uri,
        parent_index: Option<usize>,
        dialect: JsonSchemaDialect,
    ) -> usize {
        let index = self.resources.len();
        self.by_uri.entry(uri.clone()).or_insert(index);
        self.by_root.insert(root, index);
        self.resources.push(SchemaResource {
            root,
            uri,
            parent_index,
            dialect,
            anchors: HashMap::new(),
            dynamic_anchors: Vec::new(),
        });
        index
    }

    /// Adds a resource if the subschema's id changes the base URI. Returns the subschema's resource.
    fn register_id(
        &mut self,
        SchemaLocation {
            json,
            resource_index,
        }: SchemaLocation<'a>,
    ) -> Result<usize, SchemaCompileError> {
        let dialect = self.resources[resource_index].dialect;
        let (id, _) = split_fragment(dialect.get_id(json).unwrap_or(""));
        if id.is_empty() {
            return Ok(resource_index);
        }
        let uri = self.resolve_uri(resource_index, id)?;
        if uri == self.resources[resource_index].uri {
            return Ok(resource_index);
        }
        Ok(self.add_resource(json, uri, Some(resource_index), dialect))
    }

    fn register_anchors(
        &mut self,
        SchemaLocation {
            json,
            resource_index,
        }: SchemaLocation<'a>,
    ) {
        let resource = &mut self.resources[resource_index];
        let [anchor, dynamic_anchor] =
            ["$anchor", "$dynamicAnchor"].map(|keyword| json.get(keyword)?.as_str());
        let id_fragment = resource.dialect.get_id(json).map(|id| split_fragment(id).1);
        for name in [anchor, dynamic_anchor, id_fragment].into_iter().flatten() {
            resource.anchors.entry(name).or_insert(json);
        }
        resource.dynamic_anchors.extend(dynamic_anchor);
        if ptr::eq(json, resource.root)
            && matches!(json.get("$recursiveAnchor"), Some(Json::Bool(true)))
        {
            resource.dynamic_anchors.push("");
        }
    }

    pub(super) fn resolve_uri(
        &mut self,
        resource_index: usize,
        reference: &str,
    ) -> Result<Uri, SchemaCompileError> {
        self.charge_uri_bytes(self.resources[resource_index].uri.as_str().len() + reference.len())?;
        Ok(resolve_uri(&self.resources[resource_index].uri, reference))
    }

    /// Limits the total work on URIs. A long base is copied into every result, and a long fragment
    /// may be tried against many bases.
    pub(super) fn charge_uri_bytes(&mut self, byte_count: usize) -> Result<(), SchemaCompileError> {
        self.total_uri_bytes += byte_count;
        check_total_name_size(self.total_uri_bytes)
    }

    pub(super) fn find_resource(&self, uri: &Uri) -> Option<usize> {
        self.by_uri.get(uri).copied()
    }

    /// Whether a `$ref` beside the resource's id disables that id. Java still uses it, so it is a
    /// fallback.
    pub(super) fn is_id_disabled(&self, resource_index: usize) -> bool {
        let resource = &self.resources[resource_index];
        resource.parent_index.is_some() && resource.dialect.has_exclusive_ref(resource.root)
    }

    /// Lists the resources that a reference in the subschema at `location` may be relative to. The
    /// specification's comes first. Java resolves a bare fragment against the document instead,
    /// whatever ids lie between, so the enclosing resources follow.
    pub(super) fn list_base_resources(&self, location: SchemaLocation) -> Vec<usize> {
        let index = location.resource_index;
        let mut bases: Vec<_> = self.iter_ancestors(index).collect();
        if self.is_id_disabled(index) && ptr::eq(location.json, self.resources[index].root) {
            bases.swap(0, 1);
        }
        bases
    }

    /// Yields `resource_index`, then each resource that encloses it. The last is a document.
    pub(super) fn iter_ancestors(&self, resource_index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(resource_index), |&index| {
            self.resources[index].parent_index
        })
    }

    pub(super) fn locate_root(&self, resource_index: usize) -> SchemaLocation<'a> {
        SchemaLocation {
            json: self.resources[resource_index].root,
            resource_index,
        }
    }

    /// Locates `json`, which is a value inside `parent` with no other subschema in between.
    pub(super) fn locate_child(
        &self,
        parent: SchemaLocation<'a>,
        json: &'a Json<'a>,
    ) -> SchemaLocation<'a> {
        let own_index = self.by_root.get(&ptr::from_ref(json)).copied();
        SchemaLocation {
            json,
            resource_index: own_index.unwrap_or(parent.resource_index),
        }
    }
}
