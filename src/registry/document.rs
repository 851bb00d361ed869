//! The JSON form of a schema in Confluent's REST API, which the client reads in responses and the
//! directory server reads in requests.

use serde::Deserialize;

use crate::schema::SchemaFormat;
use crate::schema::rules::RuleSet;
use crate::validation::SchemaReference;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchemaDocument {
    pub(super) schema: String,
    /// The real, qualified name of the subject, in the response for a version.
    pub(super) subject: Option<String>,
    schema_type: Option<SchemaFormat>,
    references: Option<Vec<SchemaReference>>,
    #[serde(flatten)]
    pub(super) rules: RuleSet,
}

impl SchemaDocument {
    /// Skips the rules and unknown members. `#[serde(flatten)]` would buffer them, in up to 16
    /// times the size of `json`.
    pub(super) fn parse_without_rules(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct SchemaDocumentMembers {
            schema: String,
            schema_type: Option<SchemaFormat>,
            references: Option<Vec<SchemaReference>>,
        }
        let members: SchemaDocumentMembers = serde_json::from_slice(json)?;
        Ok(Self {
            schema: members.schema,
            schema_type: members.schema_type,
            references: members.references,
            subject: None,
            rules: RuleSet::default(),
        })
    }

    pub(super) fn get_format(&self) -> SchemaFormat {
        self.schema_type.unwrap_or(SchemaFormat::Avro)
    }

    pub(super) fn get_references(&self) -> &[SchemaReference] {
        self.references.as_deref().unwrap_or_default()
    }
}
