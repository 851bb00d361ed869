//! `registry.serve`: the schema directory over Confluent's REST API, read-only.
//!
//! Standard serializers register their schema before they use it. That succeeds if the directory
//! already has the schema; otherwise the error names the file to add.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRef, Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use uuid::Uuid;

use super::SchemaDirectory;
use super::request_body::{MAX_BODY_BYTES, RequestBody};
use crate::registry::document::SchemaDocument;
use crate::schema::framing::SchemaId;
use crate::schema::{SchemaFormat, canonicalize_json};
use crate::validation::{LATEST_VERSION, RegisteredSchema};

type DirectoryProvider = Arc<dyn Fn() -> Arc<SchemaDirectory> + Send + Sync>;
struct CurrentSchemaDirectory(Arc<SchemaDirectory>);
type DirectoryState = State<CurrentSchemaDirectory>;
type JsonResult = Result<Json<Value>, ConfluentApiError>;

/// A Confluent error code, whose first three digits are the HTTP status, and a message.
struct ConfluentApiError(u32, String);

impl FromRef<DirectoryProvider> for CurrentSchemaDirectory {
    fn from_ref(get_directory: &DirectoryProvider) -> Self {
        Self(get_directory())
    }
}

/// Each request calls `get_directory`, so it sees the directory as it was last loaded.
pub(crate) fn build_registry_router(
    get_directory: impl Fn() -> Arc<SchemaDirectory> + Send + Sync + 'static,
) -> Router {
    Router::new()
        .route("/", get(Json(json!({}))))
        .route("/config", get(get_default_compatibility))
        .route("/config/{subject}", get(get_subject_compatibility))
        .route("/schemas/types", get(Json(json!(SchemaFormat::ALL))))
        .route("/schemas/guids/{guid}", get(get_schema_by_guid))
        .route("/schemas/guids/{guid}/ids", get(list_ids_by_guid))
        .route("/schemas/ids/{id}", get(get_schema_by_id))
        .route("/schemas/ids/{id}/schema", get(get_schema_text_by_id))
        .route("/schemas/ids/{id}/subjects", get(list_subjects_by_id))
        .route("/schemas/ids/{id}/versions", get(list_versions_by_id))
        .route("/subjects", get(list_subjects))
        .route("/subjects/{subject}", axum::routing::post(look_up_schema))
        .route(
            "/subjects/{subject}/versions",
            get(list_versions).post(register_schema),
        )
        .route(
            "/subjects/{subject}/versions/{version}",
            get(get_schema_by_version),
        )
        .route(
            "/subjects/{subject}/versions/{version}/schema",
            get(get_schema_text_by_version),
        )
        .fallback(async || ConfluentApiError(404, "this registry has no such path".into()))
        .method_not_allowed_fallback(async || {
            ConfluentApiError(
                405,
                "this registry is read-only; change the schema directory instead".into(),
            )
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(get_directory) as DirectoryProvider)
}

async fn get_default_compatibility(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
) -> Json<Value> {
    Json(json!({ "compatibilityLevel": directory.compatibility().default_level() }))
}

async fn get_subject_compatibility(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(subject): Path<String>,
) -> Json<Value> {
    Json(json!({ "compatibilityLevel": directory.compatibility().get_level(&subject) }))
}

async fn get_schema_by_id(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(id): Path<u32>,
    query: RawQuery,
) -> JsonResult {
    build_schema_response(&directory, SchemaId::Number(id), &query)
}

async fn get_schema_by_guid(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(guid): Path<Uuid>,
    query: RawQuery,
) -> JsonResult {
    build_schema_response(&directory, SchemaId::Guid(guid), &query)
}

async fn list_ids_by_guid(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(guid): Path<Uuid>,
) -> JsonResult {
    let subject_versions = find_schema(&directory, SchemaId::Guid(guid))?
        .subject_versions
        .iter();
    let ids: BTreeSet<_> = subject_versions
        .filter_map(|subject_version| {
            Some(
                directory
                    .find_version(&subject_version.subject, subject_version.version)?
                    .1,
            )
        })
        .collect();
    Ok(Json(
        ids.into_iter()
            .map(|id| json!({ "context": ".", "id": id }))
            .collect(),
    ))
}

async fn get_schema_text_by_id(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(id): Path<u32>,
) -> Result<String, ConfluentApiError> {
    find_schema(&directory, SchemaId::Number(id)).map(normalize_schema_text)
}

async fn list_subjects_by_id(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(id): Path<u32>,
) -> JsonResult {
    let subject_versions = find_schema(&directory, SchemaId::Number(id))?
        .subject_versions
        .iter();
    Ok(Json(json!(
        subject_versions
            .map(|subject_version| &subject_version.subject)
            .collect::<BTreeSet<_>>()
    )))
}

async fn list_versions_by_id(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(id): Path<u32>,
) -> JsonResult {
    Ok(Json(json!(
        find_schema(&directory, SchemaId::Number(id))?.subject_versions
    )))
}

async fn list_subjects(State(CurrentSchemaDirectory(directory)): DirectoryState) -> Json<Value> {
    Json(json!(
        directory
            .iter_versions()
            .map(|(subject_version, _)| &subject_version.subject)
            .collect::<BTreeSet<_>>()
    ))
}

async fn list_versions(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(subject): Path<String>,
) -> JsonResult {
    require_subject(&directory, &subject)?;
    Ok(Json(
        directory
            .iter_subject_versions(&subject)
            .map(|(version, _)| version)
            .collect(),
    ))
}

async fn get_schema_by_version(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path((subject, requested_version)): Path<(String, String)>,
    query: RawQuery,
) -> JsonResult {
    build_version_response(
        &directory,
        &subject,
        find_version(&directory, &subject, &requested_version)?,
        &query,
    )
}

async fn get_schema_text_by_version(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path((subject, requested_version)): Path<(String, String)>,
) -> Result<String, ConfluentApiError> {
    find_schema(
        &directory,
        find_version(&directory, &subject, &requested_version)?.1,
    )
    .map(normalize_schema_text)
}

async fn look_up_schema(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(subject): Path<String>,
    body: RequestBody,
) -> JsonResult {
    let not_found_code = require_subject(&directory, &subject).map_or(40401, |()| 40403);
    find_matching_version(&directory, &subject, &body.bytes, not_found_code).await
}

async fn register_schema(
    State(CurrentSchemaDirectory(directory)): DirectoryState,
    Path(subject): Path<String>,
    body: RequestBody,
) -> JsonResult {
    find_matching_version(&directory, &subject, &body.bytes, 42205).await
}

/// Finds the version of `subject` that matches the schema in `body`. Clients send several content
/// types, so `body` is parsed as JSON regardless of its declared type.
async fn find_matching_version(
    directory: &SchemaDirectory,
    subject: &str,
    body: &[u8],
    not_found_code: u32,
) -> JsonResult {
    /// Schemas are compiled one at a time, so that these requests cannot starve Kafka traffic of
    /// CPU.
    static COMPILE_LOCK: Mutex<()> = Mutex::const_new(());
    let _guard = COMPILE_LOCK.lock().await;
    let document = SchemaDocument::parse_without_rules(body).map_err(|error| {
        ConfluentApiError(
            42201,
            format!("the request body is not a schema document: {error}"),
        )
    })?;
    match tokio::task::block_in_place(|| directory.find_matching_version(subject, &document)) {
        Some(version_and_id) => {
            build_version_response(directory, subject, version_and_id, &RawQuery(None))
        }
        None => {
            let latest_version = directory
                .iter_subject_versions(subject)
                .next_back()
                .map_or(0, |(version, _)| version);
            let file_name = format!(
                "{subject}/{}.{}",
                latest_version.saturating_add(1),
                document.get_format().file_extension()
            );
            let message = format!(
                "this schema is not in the proxy's schema directory; add it as {file_name}"
            );
            Err(ConfluentApiError(not_found_code, message))
        }
    }
}

fn find_schema(
    directory: &SchemaDirectory,
    id: SchemaId,
) -> Result<&RegisteredSchema, ConfluentApiError> {
    let registered = directory.get_schema(id).map(Arc::as_ref);
    registered.ok_or_else(|| ConfluentApiError(40403, format!("there is no schema {id}")))
}

fn require_subject(directory: &SchemaDirectory, subject: &str) -> Result<(), ConfluentApiError> {
    directory
        .iter_subject_versions(subject)
        .next()
        .map(drop)
        .ok_or_else(|| {
            ConfluentApiError(
                40401,
                format!("there is no subject {subject}; add it to the schema directory"),
            )
        })
}

fn find_version(
    directory: &SchemaDirectory,
    subject: &str,
    requested_version: &str,
) -> Result<(i32, SchemaId), ConfluentApiError> {
    require_subject(directory, subject)?;
    let version = if requested_version == "latest" {
        Some(LATEST_VERSION)
    } else {
        requested_version.parse().ok()
    };
    version
        .and_then(|version| directory.find_version(subject, version))
        .ok_or_else(|| {
            ConfluentApiError(
                40402,
                format!("{subject} has no version {requested_version}"),
            )
        })
}

fn build_version_response(
    directory: &SchemaDirectory,
    subject: &str,
    (version, id): (i32, SchemaId),
    query: &RawQuery,
) -> JsonResult {
    let mut description = build_schema_response(directory, id, query)?;
    description["subject"] = subject.into();
    description["version"] = version.into();
    description["id"] = json!(id);
    Ok(description)
}

fn build_schema_response(
    directory: &SchemaDirectory,
    id: SchemaId,
    RawQuery(query): &RawQuery,
) -> JsonResult {
    let registered = find_schema(directory, id)?;
    // Python's and Go's Protobuf deserializers cannot read the text form.
    let serialized = (directory.get_schema(id))
        .filter(|_| {
            query
                .iter()
                .flat_map(|query_string| query_string.split('&'))
                .any(|parameter| parameter == "format=serialized")
        })
        .and_then(|registered| registered.get_or_compile().ok()?.to_base64_descriptor());
    let mut description = json!({
        "schema": serialized.unwrap_or_else(|| normalize_schema_text(registered)),
        "schemaType": registered.source.format,
        "guid": directory.get_guid(id),
    });
    if !registered.direct_references.is_empty() {
        description["references"] = json!(registered.direct_references);
    }
    Ok(Json(description))
}

/// Removes what a schema file may have but most clients' parsers reject: the byte-order mark and,
/// in JSON, comments.
fn normalize_schema_text(RegisteredSchema { source, .. }: &RegisteredSchema) -> String {
    let json =
        (source.format != SchemaFormat::Protobuf).then(|| canonicalize_json(&source.text).ok());
    json.flatten()
        .unwrap_or_else(|| source.text.trim_start_matches('\u{feff}').into())
}

impl IntoResponse for ConfluentApiError {
    fn into_response(self) -> Response {
        let Self(code, message) = self;
        let status = if code > 999 { code / 100 } else { code };
        let status = StatusCode::from_u16(status as u16).unwrap_or(StatusCode::BAD_REQUEST);
        (
            status,
            Json(json!({ "error_code": code, "message": message })),
        )
            .into_response()
    }
}
