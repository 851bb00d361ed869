//! Determines the draft of a document, from its `$schema` or else from its keywords.

use super::keywords::{KeywordValueKind, classify_keyword, list_subschemas};
use crate::schema::json_text::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum JsonSchemaDraft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

#[derive(Clone, Copy)]
pub(super) struct JsonSchemaDialect {
    pub(super) draft: JsonSchemaDraft,
    /// No `$schema` applies. Java then uses draft 7, so a later inferred `draft` keeps the formats
    /// and the `dependencies` of draft 7.
    pub(super) is_inferred: bool,
}

impl JsonSchemaDialect {
    pub(super) const DEFAULT: JsonSchemaDialect = JsonSchemaDialect {
        draft: JsonSchemaDraft::V7,
        is_inferred: true,
    };

    /// `inherited` is the dialect of the document that references `root`.
    pub(super) fn from_document(root: &Json, inherited: JsonSchemaDialect) -> JsonSchemaDialect {
        match root.get("$schema").and_then(Json::as_str) {
            Some(uri) => JsonSchemaDialect {
                draft: parse_draft_uri(uri),
                is_inferred: false,
            },
            None if inherited.is_inferred => {
                let draft = infer_draft(root).unwrap_or(inherited.draft);
                JsonSchemaDialect { draft, ..inherited }
            }
            None => inherited,
        }
    }

    /// Returns the draft whose formats and `dependencies` apply. Later drafts have neither.
    pub(super) fn get_legacy_draft(self) -> Option<JsonSchemaDraft> {
        (self.is_inferred || self.draft <= JsonSchemaDraft::V7)
            .then_some(self.draft.min(JsonSchemaDraft::V7))
    }

    pub(super) fn get_id<'a>(self, schema: &'a Json) -> Option<&'a str> {
        let keyword = if self.draft == JsonSchemaDraft::V4 {
            "id"
        } else {
            "$id"
        };
        schema.get(keyword)?.as_str()
    }

    /// Whether `schema` has a `$ref` that disables the keywords beside it.
    pub(super) fn has_exclusive_ref(self, schema: &Json) -> bool {
        self.draft <= JsonSchemaDraft::V7 && schema.get("$ref").and_then(Json::as_str).is_some()
    }
}

/// Returns the draft that Confluent's Java client selects for the `$schema` value `uri`.
fn parse_draft_uri(uri: &str) -> JsonSchemaDraft {
    let address = uri.strip_prefix("https://").or(uri.strip_prefix("http://"));
    let path = address.and_then(|address| address.strip_prefix("json-schema.org/"));
    match path.unwrap_or("").trim_end_matches('#') {
        "draft/2019-09/schema" => JsonSchemaDraft::V2019,
        "draft/2020-12/schema" => JsonSchemaDraft::V2020,
        path if path.starts_with("draft-04/schema") || path.starts_with("schema") => {
            JsonSchemaDraft::V4
        }
        path if path.starts_with("draft-06/schema") => JsonSchemaDraft::V6,
        _ => JsonSchemaDraft::V7,
    }
}

/// Returns `None` unless a keyword rules out draft 7. `$defs` does not, since it asserts nothing.
fn infer_draft(root: &Json) -> Option<JsonSchemaDraft> {
    let (mut needs_draft_4, mut needs_draft_6, mut later_draft) = (false, false, None);
    let mut pending = vec![root];
    while let Some(schema) = pending.pop() {
        for (keyword, value) in schema.as_object().unwrap_or_default() {
            match (keyword.as_ref(), value) {
                ("exclusiveMinimum" | "exclusiveMaximum", Json::Bool(_)) => needs_draft_4 = true,
                ("$id" | "const" | "contains" | "propertyNames" | "if", _) => needs_draft_6 = true,
                ("prefixItems" | "$dynamicRef", _) => later_draft = Some(JsonSchemaDraft::V2020),
                (
                    "unevaluatedProperties"
                    | "unevaluatedItems"
                    | "dependentRequired"
                    | "dependentSchemas"
                    | "minContains"
                    | "maxContains"
                    | "$recursiveRef",
                    _,
                ) => later_draft = later_draft.or(Some(JsonSchemaDraft::V2019)),
                _ => {}
            }
            let content = classify_keyword(keyword);
            if content != KeywordValueKind::Unknown {
                pending.extend(list_subschemas(content, value));
            }
        }
    }
    later_draft.or((needs_draft_4 && !needs_draft_6).then_some(JsonSchemaDraft::V4))
}
