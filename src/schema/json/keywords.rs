//! Finds the subschemas in a document, without regard to its draft.

use crate::schema::json_text::Json;

/// What the value of a keyword contains.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeywordValueKind {
    /// A subschema, or an array of them.
    Subschemas,
    SubschemasByName,
    /// Payload values, which may look like subschemas.
    Data,
    /// No subschema, unless a `$ref` points into it.
    Unknown,
}

pub(super) fn classify_keyword(keyword: &str) -> KeywordValueKind {
    match keyword {
        "allOf"
        | "anyOf"
        | "oneOf"
        | "not"
        | "if"
        | "then"
        | "else"
        | "propertyNames"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "items"
        | "prefixItems"
        | "additionalItems"
        | "unevaluatedItems"
        | "contains" => KeywordValueKind::Subschemas,
        "properties" | "patternProperties" | "dependencies" | "dependentSchemas"
        | "definitions" | "$defs" => KeywordValueKind::SubschemasByName,
        "const" | "enum" | "default" | "examples" => KeywordValueKind::Data,
        _ => KeywordValueKind::Unknown,
    }
}

/// Lists the candidate subschemas in `value`, the value of a keyword with this `content`.
pub(super) fn list_subschemas<'a>(
    content: KeywordValueKind,
    value: &'a Json<'a>,
) -> Vec<&'a Json<'a>> {
    match (content, value) {
        (KeywordValueKind::Data, _) => Vec::new(),
        (KeywordValueKind::SubschemasByName, Json::Object(members)) => {
            members.iter().map(|(_, member)| member).collect()
        }
        (_, Json::Array(items)) => items.iter().collect(),
        _ => vec![value],
    }
}
