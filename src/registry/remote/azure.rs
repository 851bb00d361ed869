//! A client for Azure Event Hubs Schema Registry. A subject is `GROUP/NAME`, and schemas have no
//! references.

use reqwest::{Method, Request, StatusCode, Url};
use serde::Deserialize;
use uuid::Uuid;

use super::error::RegistryUnavailable;
use super::http::RegistryEndpoint;
use super::paged_api::{PagedRegistryApi, VersionPage};
use super::transport::HttpResponse;
use crate::schema::framing::{SchemaId, parse_azure_id};
use crate::schema::{SchemaFormat, SchemaSource};
use crate::validation::{RegisteredSchema, SubjectInfo, SubjectVersion};

const SCHEMA_GROUPS_SEGMENT: &str = "$schemaGroups";
const API_VERSION_PARAMS: [(&str, &str); 1] = [("api-version", "2022-10")];

pub(crate) struct AzureRegistryClient<'a>(pub(crate) &'a RegistryEndpoint<'a>);

type SchemaResponse = (SchemaId, SubjectVersion, SchemaSource);

impl PagedRegistryApi for AzureRegistryClient<'_> {
    type Cursor = Url;

    async fn fetch_schema(
        &self,
        id: Uuid,
    ) -> Result<Option<RegisteredSchema>, RegistryUnavailable> {
        let path = [SCHEMA_GROUPS_SEGMENT, "$schemas", &id.simple().to_string()];
        let response = self.get_schema(&path).await?;
        Ok(response
            .map(|(_, subject_version, source)| RegisteredSchema::new(source, [subject_version])))
    }

    async fn fetch_version(
        &self,
        subject: &str,
        version: i32,
    ) -> Result<Option<SubjectInfo>, RegistryUnavailable> {
        let Some((group, name)) = subject.split_once('/') else {
            return Ok(None);
        };
        let path = [
            SCHEMA_GROUPS_SEGMENT,
            group,
            "schemas",
            name,
            "versions",
            &version.to_string(),
        ];
        let response = self.get_schema(&path).await?;
        Ok(
            response.map(|(id, subject_version, _)| SubjectInfo::Version {
                subject_version,
                id,
            }),
        )
    }

    async fn fetch_page(
        &self,
        subject: &str,
        cursor: Option<Url>,
    ) -> Result<Option<VersionPage<Url>>, RegistryUnavailable> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct VersionPageResponse {
            #[serde(alias = "Value")]
            schema_versions: Vec<i32>,
            #[serde(alias = "NextLink")]
            next_link: Option<String>,
        }
        let request = match (cursor, subject.split_once('/')) {
            (Some(url), _) => Request::new(Method::GET, url),
            (None, Some((group, name))) => self.0.build_get_request(
                &[SCHEMA_GROUPS_SEGMENT, group, "schemas", name, "versions"],
                &API_VERSION_PARAMS,
            ),
            (None, None) => return Ok(None),
        };
        let current_url = request.url().clone();
        let page = self.0.send_and_parse(request, |response| {
            map_not_found_to_none(response)?
                .map(|response| response.parse_json::<VersionPageResponse>())
                .transpose()
        });
        let Some(page) = page.await? else {
            return Ok(None);
        };
        // Every request carries the bearer token, so a link to another origin is not followed.
        let resolve_link = |link: String| {
            let url = current_url.join(&link).ok();
            url.filter(|url| url.origin() == current_url.origin())
                .ok_or(RegistryUnavailable::CrossOriginPage)
        };
        let next_link = page.next_link.filter(|link| !link.is_empty());
        Ok(Some(VersionPage {
            versions: page.schema_versions,
            next_cursor: next_link.map(resolve_link).transpose()?,
        }))
    }
}

impl AzureRegistryClient<'_> {
    async fn get_schema(
        &self,
        path: &[&str],
    ) -> Result<Option<SchemaResponse>, RegistryUnavailable> {
        let request = self.0.build_get_request(path, &API_VERSION_PARAMS);
        let parse_response = |response| {
            map_not_found_to_none(response)?
                .map(parse_schema_response)
                .transpose()
        };
        self.0.send_and_parse(request, parse_response).await
    }
}

/// Returns `None` for not found, which requires a 404 with Azure's error code. Any other 404 is a
/// failed lookup.
fn map_not_found_to_none(
    response: HttpResponse,
) -> Result<Option<HttpResponse>, RegistryUnavailable> {
    let has_azure_error_code = || {
        response.get_header("x-ms-error-code").is_some()
            || response
                .parse_json::<serde_json::Value>()
                .is_ok_and(|body| body["error"]["code"].is_string())
    };
    match response.status {
        StatusCode::OK => Ok(Some(response)),
        StatusCode::NOT_FOUND if has_azure_error_code() => Ok(None),
        _ => Err(response.to_error()),
    }
}

fn parse_schema_response(response: HttpResponse) -> Result<SchemaResponse, RegistryUnavailable> {
    let parse_fields = || {
        let subject_version = SubjectVersion {
            subject: format!(
                "{}/{}",
                response.get_header("schema-group-name")?,
                response.get_header("schema-name")?
            ),
            version: response.get_header("schema-version")?.parse().ok()?,
        };
        let content_type = response
            .get_header("content-type")?
            .to_ascii_lowercase()
            .replace(' ', "");
        // A custom-format schema is arbitrary text. It fails to compile as Avro, and that error is
        // reported.
        let format = match content_type {
            _ if content_type.contains("serialization=json") => SchemaFormat::Json,
            _ if content_type.contains("protobuf") => SchemaFormat::Protobuf,
            _ => SchemaFormat::Avro,
        };
        let text = String::from_utf8(response.body.clone()).ok()?;
        let source = SchemaSource {
            format,
            text,
            references: Vec::new(),
        };
        Some((
            parse_azure_id(response.get_header("schema-id")?.as_bytes())?,
            subject_version,
            source,
        ))
    };
    parse_fields().ok_or_else(|| response.to_error())
}
