//! A client for AWS Glue Schema Registry. A subject is `REGISTRY/NAME`, and schemas have no
//! references.

use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

use super::error::RegistryUnavailable;
use super::http::RegistryEndpoint;
use super::paged_api::{PagedRegistryApi, VersionPage};
use super::transport::HttpResponse;
use crate::schema::framing::SchemaId;
use crate::schema::{SchemaFormat, SchemaSource};
use crate::validation::{RegisteredSchema, SubjectInfo, SubjectVersion};

const GET_VERSION_TARGET: &str = "AWSGlue.GetSchemaVersion";
const STATUS_AVAILABLE: &str = "AVAILABLE";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SchemaVersionResponse {
    schema_version_id: Uuid,
    schema_definition: String,
    data_format: SchemaFormat,
    schema_arn: String,
    version_number: i32,
    status: String,
}

pub(crate) struct GlueClient<'a>(pub(crate) &'a RegistryEndpoint<'a>);

impl PagedRegistryApi for GlueClient<'_> {
    type Cursor = String;

    async fn fetch_schema(
        &self,
        id: Uuid,
    ) -> Result<Option<RegisteredSchema>, RegistryUnavailable> {
        let response =
            call_glue_api(self.0, GET_VERSION_TARGET, json!({ "SchemaVersionId": id })).await?;
        response.map_or(Ok(None), build_registered_schema)
    }

    async fn fetch_version(
        &self,
        subject: &str,
        version: i32,
    ) -> Result<Option<SubjectInfo>, RegistryUnavailable> {
        let body = json!({
            "SchemaId": build_glue_schema_id(subject),
            "SchemaVersionNumber": { "VersionNumber": version },
        });
        let response: Option<SchemaVersionResponse> =
            call_glue_api(self.0, GET_VERSION_TARGET, body).await?;
        Ok(response.map(|response| SubjectInfo::Version {
            subject_version: response.to_subject_version(),
            id: SchemaId::Guid(response.schema_version_id),
        }))
    }

    async fn fetch_page(
        &self,
        subject: &str,
        cursor: Option<String>,
    ) -> Result<Option<VersionPage<String>>, RegistryUnavailable> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct VersionPageResponse {
            schemas: Vec<VersionItem>,
            next_token: Option<String>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct VersionItem {
            version_number: i32,
            status: String,
        }
        let mut body = json!({ "SchemaId": build_glue_schema_id(subject), "MaxResults": 100 });
        if let Some(token) = cursor {
            body["NextToken"] = token.into();
        }
        let page: Option<VersionPageResponse> =
            call_glue_api(self.0, "AWSGlue.ListSchemaVersions", body).await?;
        Ok(page.map(|page| VersionPage {
            versions: page
                .schemas
                .iter()
                .filter(|item| item.status == STATUS_AVAILABLE)
                .map(|item| item.version_number)
                .collect(),
            next_cursor: page.next_token,
        }))
    }
}

impl SchemaVersionResponse {
    /// The ARN ends `:schema/REGISTRY/NAME`.
    fn to_subject_version(&self) -> SubjectVersion {
        SubjectVersion {
            subject: self
                .schema_arn
                .split_once(":schema/")
                .unwrap_or_default()
                .1
                .into(),
            version: self.version_number,
        }
    }
}

fn build_registered_schema(
    response: SchemaVersionResponse,
) -> Result<Option<RegisteredSchema>, RegistryUnavailable> {
    let subject_version = response.to_subject_version();
    let source = SchemaSource {
        format: response.data_format,
        text: response.schema_definition,
        references: Vec::new(),
    };
    let mut registered = RegisteredSchema::new(source, [subject_version]);
    match response.status.as_str() {
        STATUS_AVAILABLE => {}
        "DELETING" => {
            registered.deleted_versions = std::mem::take(&mut registered.subject_versions)
        }
        "FAILURE" => return Ok(None),
        _ => {
            return Err(RegistryUnavailable::GlueVersionPending {
                status: response.status,
            });
        }
    }
    Ok(Some(registered))
}

fn build_glue_schema_id(subject: &str) -> Value {
    let (registry, name) = subject
        .split_once('/')
        .unwrap_or(("default-registry", subject));
    json!({ "RegistryName": registry, "SchemaName": name })
}

async fn call_glue_api<T: DeserializeOwned>(
    server: &RegistryEndpoint<'_>,
    target: &'static str,
    body: Value,
) -> Result<Option<T>, RegistryUnavailable> {
    let mut request = reqwest::Request::new(reqwest::Method::POST, server.base_url.clone());
    let headers = request.headers_mut();
    headers.insert(
        CONTENT_TYPE,
        HeaderValue::from_static("application/x-amz-json-1.1"),
    );
    headers.insert("x-amz-target", HeaderValue::from_static(target));
    *request.body_mut() = Some(body.to_string().into());
    server.send_and_parse(request, parse_response).await
}

/// Glue returns status 400 for every client error, with the error type in the body.
fn parse_response<T: DeserializeOwned>(
    response: HttpResponse,
) -> Result<Option<T>, RegistryUnavailable> {
    if response.status == StatusCode::OK {
        return response.parse_json().map(Some);
    }
    let body: Value = response.parse_json()?;
    match body["__type"]
        .as_str()
        .map(|error_type| error_type.rsplit('#').next().unwrap_or(error_type))
    {
        Some("EntityNotFoundException") => Ok(None),
        Some(error_type) => Err(RegistryUnavailable::GlueException {
            error_type: error_type.into(),
        }),
        None => Err(response.to_error()),
    }
}
