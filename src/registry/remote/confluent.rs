//! A client for Confluent's REST API, which Karapace, Redpanda and Apicurio also implement.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::error::RegistryUnavailable;
use super::http::{MAX_PAGES, RegistryEndpoint};
use super::transport::HttpResponse;
use crate::config::get_subject_context;
use crate::registry::document::SchemaDocument;

use crate::schema::framing::SchemaId;
use crate::schema::{ReferencedSchema, SchemaSource};
use crate::validation::{
    LATEST_VERSION, LookupResult, RegisteredSchema, RegistryFeature, RegistryQuery,
    SchemaReference, SubjectInfo, SubjectVersion,
};

const MAX_REFERENCES: usize = 1000;
const DEFAULT_CONTEXT: &str = ":.:";
/// Servers cannot parse an id outside this range, and return a generic error instead of "schema not
/// found".
const VALID_IDS: RangeInclusive<u32> = 1..=0x7fff_ffff;
/// The topic whose associations are requested to find out whether the server provides any.
const PROBE_TOPIC: &str = "schemagate";

type QueryParams<'a> = &'a [(&'a str, &'a str)];

/// The response of an endpoint that a server may lack or forbid.
enum OptionalEndpointResponse<T> {
    Found(T),
    /// The registry's own error code for not found.
    NotFound,
    Unsupported,
    Forbidden(RegistryUnavailable),
}

pub(crate) struct ConfluentClient<'a> {
    pub(crate) server: &'a RegistryEndpoint<'a>,
    /// Whether to fetch every page and the soft-deleted versions. Set if the result may reject a
    /// record.
    pub(crate) is_exhaustive: bool,
}

impl ConfluentClient<'_> {
    /// Runs `query`. If the schema is unchanged from `cached`, its references are not fetched
    /// again.
    pub(crate) async fn fetch_result(
        &self,
        query: &RegistryQuery,
        cached: &LookupResult,
    ) -> Result<LookupResult, RegistryUnavailable> {
        let subject_info = match query {
            RegistryQuery::Schema { id, context } => {
                let cached = match cached {
                    LookupResult::Schema(registered) => Some(&**registered),
                    _ => None,
                };
                return Ok(self
                    .fetch_schema(*id, context.as_deref(), cached)
                    .await?
                    .into());
            }
            RegistryQuery::Version(subject_version) => {
                #[derive(Deserialize)]
                struct VersionResponse {
                    id: u32,
                    #[serde(flatten)]
                    subject_version: SubjectVersion,
                }
                let response = self
                    .fetch_version(&subject_version.subject, subject_version.version, &[])
                    .await?;
                response.map(
                    |VersionResponse {
                         id,
                         subject_version,
                     }| SubjectInfo::Version {
                        subject_version: self.strip_base_context(subject_version),
                        id: SchemaId::Number(id),
                    },
                )
            }
            RegistryQuery::Versions { subject } => {
                let versions = self.fetch_subject_versions(subject).await?;
                (!versions.is_empty()).then_some(SubjectInfo::Versions(versions))
            }
            RegistryQuery::Association { topic, part } => Some(SubjectInfo::Association(
                self.fetch_associated_subject(topic, part).await?,
            )),
            RegistryQuery::SchemaContext { id, subject } => {
                self.fetch_schema_context(*id, subject).await?
            }
            RegistryQuery::Feature(feature) => Some(SubjectInfo::HasFeature(
                self.fetch_feature_support(*feature).await?,
            )),
        };
        Ok(subject_info.into())
    }

    async fn fetch_feature_support(
        &self,
        feature: RegistryFeature,
    ) -> Result<bool, RegistryUnavailable> {
        Ok(match feature {
            RegistryFeature::Associations => {
                let path = ["associations", "resources", "-", PROBE_TOPIC];
                let response = self.fetch_optional_endpoint::<Vec<IgnoredAny>>(
                    &path,
                    &[("resourceType", "topic")],
                );
                matches!(response.await?, OptionalEndpointResponse::Found(_))
            }
            // The server searches no other context for the clients of such a URL.
            RegistryFeature::Contexts if self.get_base_context() != DEFAULT_CONTEXT => false,
            RegistryFeature::Contexts => {
                match self
                    .fetch_optional_endpoint::<Vec<String>>(&["contexts"], &[])
                    .await?
                {
                    OptionalEndpointResponse::Found(contexts) => contexts
                        .iter()
                        .any(|context| !matches!(context.as_str(), "." | DEFAULT_CONTEXT)),
                    OptionalEndpointResponse::Forbidden(_) => true,
                    OptionalEndpointResponse::NotFound | OptionalEndpointResponse::Unsupported => {
                        false
                    }
                }
            }
        })
    }

    /// See [`RegistryQuery::SchemaContext`]. Every listed subject is in the context that the server selected.
    async fn fetch_schema_context(
        &self,
        id: u32,
        subject: &str,
    ) -> Result<Option<SubjectInfo>, RegistryUnavailable> {
        if !VALID_IDS.contains(&id) {
            return Ok(None);
        }
        let path = ["schemas", "ids", &id.to_string(), "versions"];
        let params = [("subject", subject), ("deleted", "true")];
        let versions: BTreeSet<SubjectVersion> =
            self.fetch_paged_list(&path, &params, false).await?;
        Ok(versions.into_iter().find_map(|version| {
            let listed_subject = self.strip_base_context(version).subject;
            let context = get_subject_context(&listed_subject);
            (context != get_subject_context(subject) || listed_subject == subject)
                .then(|| SubjectInfo::Context(context.map(str::to_owned)))
        }))
    }

    /// Confluent searches the other contexts for one version of a subject, but not for its list.
    async fn fetch_subject_versions(
        &self,
        subject: &str,
    ) -> Result<BTreeSet<i32>, RegistryUnavailable> {
        let versions = self.fetch_version_list(subject).await?;
        if versions.is_empty()
            && let Some(latest) = self
                .fetch_version::<SubjectVersion>(subject, LATEST_VERSION, &[])
                .await?
        {
            return self.fetch_version_list(&latest.subject).await;
        }
        Ok(versions)
    }

    async fn fetch_version_list(
        &self,
        subject: &str,
    ) -> Result<BTreeSet<i32>, RegistryUnavailable> {
        let path = ["subjects", &self.to_path_segment(subject), "versions"];
        self.fetch_paged_list(&path, &[], true).await
    }

    /// Qualifies the subjects `.` and `..`, which URL normalization removes even if they are
    /// percent-encoded.
    fn to_path_segment(&self, subject: &str) -> String {
        match subject {
            "." | ".." => self.get_base_context() + subject,
            _ => subject.into(),
        }
    }

    async fn fetch_schema(
        &self,
        id: SchemaId,
        context: Option<&str>,
        cached: Option<&RegisteredSchema>,
    ) -> Result<Option<RegisteredSchema>, RegistryUnavailable> {
        let Some((document, context_ids)) = self.fetch_document(id, context).await? else {
            return Ok(None);
        };
        let (mut subject_versions, mut deleted_versions) = (BTreeSet::new(), BTreeSet::new());
        // `GET /schemas/ids/ID?subject=` is not a membership test: it falls back to any schema with
        // that id.
        for (numeric_id, context) in &context_ids {
            let path = ["schemas", "ids", &numeric_id.to_string(), "versions"];
            let mut params = Vec::from_iter(context.as_deref().map(|context| ("subject", context)));
            let live_versions = self
                .fetch_paged_list(&path, &params, self.is_exhaustive)
                .await?;
            subject_versions.extend(
                live_versions
                    .into_iter()
                    .map(|subject_version| self.strip_base_context(subject_version)),
            );
            if self.is_exhaustive {
                params.push(("deleted", "true"));
                deleted_versions.extend(
                    self.fetch_paged_list(&path, &params, false)
                        .await?
                        .into_iter()
                        .map(|subject_version| self.strip_base_context(subject_version)),
                );
            }
        }
        let direct_references = document.get_references().to_vec();
        let unchanged = cached.filter(|cached| {
            cached.source.text == document.schema && cached.direct_references == direct_references
        });
        let references = match unchanged {
            Some(cached) => cached.source.references.clone(),
            None => {
                self.fetch_references(
                    &direct_references,
                    context_ids
                        .first()
                        .and_then(|context_id| context_id.1.as_deref()),
                )
                .await?
            }
        };
        let source = SchemaSource {
            format: document.get_format(),
            text: document.schema,
            references,
        };
        let mut registered = RegisteredSchema::new(source, subject_versions);
        registered.direct_references = direct_references;
        registered.deleted_versions = &deleted_versions - &registered.subject_versions;
        if !document.rules.is_empty() {
            registered.rules = document.rules;
        }
        Ok(Some(registered))
    }

    /// Fetches the schema, and its numeric id in each context.
    async fn fetch_document(
        &self,
        id: SchemaId,
        context: Option<&str>,
    ) -> Result<Option<(SchemaDocument, Vec<(u32, Option<String>)>)>, RegistryUnavailable> {
        #[derive(Deserialize)]
        struct ContextSchemaId {
            context: String,
            id: u32,
        }
        let id_text = id.to_string();
        match id {
            SchemaId::Number(numeric_id) if VALID_IDS.contains(&numeric_id) => {
                let params = Vec::from_iter(context.map(|context| ("subject", context)));
                let document = self.fetch_document_by_numeric_id(&id_text, &params).await?;
                Ok(document.zip(Some(vec![(numeric_id, context.map(str::to_owned))])))
            }
            SchemaId::Number(_) => Ok(None),
            SchemaId::Guid(_) => {
                let path = ["schemas", "guids", &id_text];
                let document = match self.fetch_optional_endpoint(&path, &[]).await? {
                    OptionalEndpointResponse::Found(document) => document,
                    OptionalEndpointResponse::Forbidden(error) => return Err(error),
                    OptionalEndpointResponse::NotFound | OptionalEndpointResponse::Unsupported => {
                        return Ok(None);
                    }
                };
                let context_ids: Option<Vec<ContextSchemaId>> = self
                    .fetch_json(&["schemas", "guids", &id_text, "ids"], &[])
                    .await?;
                let context_ids = context_ids
                    .into_iter()
                    .flatten()
                    .map(|context_id| (context_id.id, format!(":{}:", context_id.context)));
                let base_context = self.get_base_context();
                let context_ids = context_ids.filter(|(_, context)| {
                    base_context == DEFAULT_CONTEXT || *context == base_context
                });
                Ok(Some((
                    document,
                    context_ids
                        .map(|(id, context)| (id, (context != base_context).then_some(context)))
                        .collect(),
                )))
            }
        }
    }

    /// Redpanda with ACLs returns 403 for an id that does not exist. It authorizes the id's version
    /// list separately, so "not found" for that list proves that the id is absent.
    async fn fetch_document_by_numeric_id(
        &self,
        id: &str,
        params: QueryParams<'_>,
    ) -> Result<Option<SchemaDocument>, RegistryUnavailable> {
        let mut forbidden_error = None;
        let request = self
            .server
            .build_get_request(&["schemas", "ids", id], params);
        let parse_document = |response: HttpResponse| {
            if response.status != StatusCode::FORBIDDEN {
                return parse_response(response);
            }
            forbidden_error = Some(response.to_error());
            Ok(None)
        };
        let document = self.server.send_and_parse(request, parse_document).await?;
        let Some(error) = forbidden_error else {
            return Ok(document);
        };
        let params = [params, &[("deleted", "true")]].concat();
        let request = self
            .server
            .build_get_request(&["schemas", "ids", id, "versions"], &params);
        let require_not_found = |response| match parse_response::<IgnoredAny>(response) {
            Ok(None) => Ok(None),
            _ => Err(error),
        };
        self.server.send_and_parse(request, require_not_found).await
    }

    /// Fetches the transitive closure of `direct_references`, each name once, dependencies first.
    async fn fetch_references(
        &self,
        direct_references: &[SchemaReference],
        context: Option<&str>,
    ) -> Result<Vec<ReferencedSchema>, RegistryUnavailable> {
        enum ReferenceTraversalStep {
            Fetch(SchemaReference),
            Emit(ReferencedSchema),
        }
        // An unqualified subject belongs to the context of the schema that references it.
        let build_fetch_steps = |direct_references: &[SchemaReference],
                                 context: Option<&str>|
         -> Vec<ReferenceTraversalStep> {
            let qualify_reference = |mut reference: SchemaReference| {
                if get_subject_context(&reference.subject).is_none() {
                    reference.subject.insert_str(0, context.unwrap_or_default());
                }
                ReferenceTraversalStep::Fetch(reference)
            };
            direct_references
                .iter()
                .rev()
                .cloned()
                .map(qualify_reference)
                .collect()
        };
        let mut steps = build_fetch_steps(direct_references, context);
        let (mut seen_names, mut references) = (HashSet::new(), Vec::new());
        while let Some(step) = steps.pop() {
            let SchemaReference {
                name,
                subject,
                version,
            } = match step {
                ReferenceTraversalStep::Emit(reference) => {
                    references.push(reference);
                    continue;
                }
                ReferenceTraversalStep::Fetch(reference)
                    if seen_names.insert(reference.name.clone()) =>
                {
                    reference
                }
                ReferenceTraversalStep::Fetch(_) => continue,
            };
            if seen_names.len() > MAX_REFERENCES {
                // The schema compiler then reports the first unresolved name.
                break;
            }
            let fetch = self.fetch_version(&subject, version, &[("deleted", "true")]);
            let Some(document) = (self.server.http.references)
                .get_or_fetch(&subject, version, fetch)
                .await?
            else {
                return Err(RegistryUnavailable::MissingReference {
                    url: self.server.base_url.clone().into(),
                    reference: SubjectVersion { subject, version },
                });
            };
            // The server may have found the subject through an alias, or in another context.
            let nested_context = get_subject_context(document.subject.as_ref().unwrap_or(&subject));
            let nested_steps = build_fetch_steps(document.get_references(), nested_context);
            steps.push(ReferenceTraversalStep::Emit(ReferencedSchema {
                name,
                text: document.schema.clone(),
            }));
            steps.extend(nested_steps);
        }
        Ok(references)
    }

    async fn fetch_version<T: DeserializeOwned>(
        &self,
        subject: &str,
        version: i32,
        params: QueryParams<'_>,
    ) -> Result<Option<T>, RegistryUnavailable> {
        let version = if version < 0 {
            "latest".into()
        } else {
            version.to_string()
        };
        self.fetch_json(
            &[
                "subjects",
                &self.to_path_segment(subject),
                "versions",
                &version,
            ],
            params,
        )
        .await
    }

    /// Fetches the subject associated with `topic`. If there is none, serializers fall back to the
    /// topic name strategy.
    async fn fetch_associated_subject(
        &self,
        topic: &str,
        part: &str,
    ) -> Result<Option<String>, RegistryUnavailable> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct SubjectAssociation {
            subject: String,
            association_type: Option<String>,
        }
        let params = [("resourceType", "topic"), ("associationType", part)];
        let path = ["associations", "resources", "-", topic];
        // These are not valid topic names, and cannot be path segments.
        if matches!(topic, "" | "." | "..") {
            return Ok(None);
        }
        let OptionalEndpointResponse::<Vec<SubjectAssociation>>::Found(associations) =
            self.fetch_optional_endpoint(&path, &params).await?
        else {
            return Ok(None);
        };
        let base_context = self.get_base_context();
        let associations = associations.into_iter().filter(|association| {
            association
                .association_type
                .as_ref()
                .is_none_or(|kind| kind == part)
        });
        let mut subjects: BTreeSet<_> = associations
            .map(|SubjectAssociation { subject, .. }| {
                subject
                    .strip_prefix(&base_context)
                    .unwrap_or(&subject)
                    .to_owned()
            })
            .collect();
        match subjects.len() {
            0 | 1 => Ok(subjects.pop_first()),
            _ => Err(RegistryUnavailable::AmbiguousAssociation {
                topic: topic.into(),
            }),
        }
    }

    /// Fetches a list. Operators can limit the page size, and a truncated list is not marked. With
    /// `fetch_all_pages`, fetches until a page adds no item, which also terminates if the server
    /// ignores `offset`.
    async fn fetch_paged_list<T: DeserializeOwned + Ord>(
        &self,
        path: &[&str],
        params: QueryParams<'_>,
        fetch_all_pages: bool,
    ) -> Result<BTreeSet<T>, RegistryUnavailable> {
        let mut items: BTreeSet<T> = self.fetch_json(path, params).await?.unwrap_or_default();
        let mut previous_count = 0;
        for _ in 0..MAX_PAGES {
            if !fetch_all_pages || items.len() == previous_count {
                return Ok(items);
            }
            previous_count = items.len();
            let offset = previous_count.to_string();
            let page: Option<Vec<T>> = self
                .fetch_json(path, &[params, &[("offset", &offset)]].concat())
                .await?;
            items.extend(page.into_iter().flatten());
        }
        // A truncated list would reject records that use the omitted items.
        Err(RegistryUnavailable::TooManyPages {
            subject: path.join("/"),
            max_pages: MAX_PAGES,
        })
    }

    /// The context that the base URL selects.
    fn get_base_context(&self) -> String {
        match self
            .server
            .base_url
            .path()
            .trim_end_matches('/')
            .rsplit_once("/contexts/")
        {
            Some((_, name)) => format!(":.{}:", name.trim_start_matches('.')),
            None => DEFAULT_CONTEXT.into(),
        }
    }

    /// Strips the base URL's context from the subject, giving the name that clients of that URL
    /// use.
    fn strip_base_context(&self, mut subject_version: SubjectVersion) -> SubjectVersion {
        if let Some(subject) = subject_version
            .subject
            .strip_prefix(&self.get_base_context())
        {
            subject_version.subject = subject.into();
        }
        subject_version
    }

    async fn fetch_json<T: DeserializeOwned>(
        &self,
        path: &[&str],
        params: QueryParams<'_>,
    ) -> Result<Option<T>, RegistryUnavailable> {
        self.server
            .send_and_parse(self.server.build_get_request(path, params), parse_response)
            .await
    }

    /// Like `fetch_json`, for endpoints that only newer servers have or that need another permission.
    /// A wrong URL, a load balancer or expired credentials cause the same statuses, so those count
    /// only if the server responds as a registry on another path.
    async fn fetch_optional_endpoint<T: DeserializeOwned>(
        &self,
        path: &[&str],
        params: QueryParams<'_>,
    ) -> Result<OptionalEndpointResponse<T>, RegistryUnavailable> {
        let mut outcome = OptionalEndpointResponse::NotFound;
        let parse_optional = |response: HttpResponse| {
            let status = response.status;
            parse_response(response).or_else(|error| {
                outcome = match status {
                    StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                        OptionalEndpointResponse::Forbidden(error)
                    }
                    StatusCode::NOT_FOUND
                    | StatusCode::METHOD_NOT_ALLOWED
                    | StatusCode::NOT_IMPLEMENTED => OptionalEndpointResponse::Unsupported,
                    _ => return Err(error),
                };
                Ok(None)
            })
        };
        let request = self.server.build_get_request(path, params);
        if let Some(body) = self.server.send_and_parse(request, parse_optional).await? {
            return Ok(OptionalEndpointResponse::Found(body));
        }
        if !matches!(outcome, OptionalEndpointResponse::NotFound) {
            self.verify_registry_responds().await?;
        }
        Ok(outcome)
    }

    /// The proxy's account may be forbidden to read schema 1, but every account can list the types.
    async fn verify_registry_responds(&self) -> Result<(), RegistryUnavailable> {
        match self.fetch_document_by_numeric_id("1", &[]).await {
            Err(RegistryUnavailable::UnexpectedResponse {
                status: StatusCode::FORBIDDEN,
                ..
            }) => self
                .fetch_json::<Vec<String>>(&["schemas", "types"], &[])
                .await
                .map(drop),
            result => result.map(drop),
        }
    }
}

/// Only the registry's error codes for an unknown subject, version or schema mean not found. Any
/// other 404, as from a load balancer or a wrong path, is a failed lookup.
fn parse_response<T: DeserializeOwned>(
    response: HttpResponse,
) -> Result<Option<T>, RegistryUnavailable> {
    #[derive(Deserialize)]
    struct ErrorBody {
        error_code: u32,
    }
    match response.status {
        StatusCode::OK => response.parse_json().map(Some),
        StatusCode::NOT_FOUND => match response.parse_json()? {
            ErrorBody {
                error_code: 40401..=40403 | 40406 | 40407,
            } => Ok(None),
            _ => Err(response.to_error()),
        },
        _ => Err(response.to_error()),
    }
}
