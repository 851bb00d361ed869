//! Bulk listings of schema versions, from Confluent's `GET /schemas`.
//!
//! A server can cap or filter a listing without indicating it. A listing therefore only confirms
//! cached results. It never changes one.

use std::collections::{BTreeMap, HashMap};

use reqwest::StatusCode;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::error::RegistryUnavailable;
use super::http::RegistryEndpoint;
use super::transport::HttpResponse;
use crate::registry::document::SchemaDocument;
use crate::schema::framing::SchemaId;
use crate::schema::rules::RuleSet;
use crate::validation::{
    LATEST_VERSION, LookupResult, RegistryQuery, SchemaReference, SubjectInfo,
};

/// Confluent's default maximum of `limit`.
pub(crate) const MAX_PAGE_SIZE: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ListingOptions {
    pub(crate) is_latest_only: bool,
    pub(crate) includes_contexts: bool,
    pub(crate) page_size: usize,
    pub(crate) max_pages: usize,
}

/// Live versions, by subject and version number.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    subjects: HashMap<String, BTreeMap<i32, ListedVersion>>,
    /// Whether the highest listed version of each subject is known to be its latest.
    has_latest_versions: bool,
}

#[derive(Debug)]
struct ListedVersion {
    id: u32,
    fingerprint: Fingerprint,
}

/// Identifies the contents of a schema without holding its text.
#[derive(Debug, PartialEq, Eq)]
struct Fingerprint([u8; 32]);

#[derive(Deserialize)]
struct ListingRow {
    subject: String,
    version: i32,
    id: u32,
    #[serde(default)]
    deleted: Option<bool>,
    #[serde(flatten)]
    document: SchemaDocument,
}

impl Listing {
    /// Returns `None` if the server has no bulk listings or forbids them.
    pub(crate) async fn fetch(
        server: &RegistryEndpoint<'_>,
        options: ListingOptions,
    ) -> Result<Option<Self>, RegistryUnavailable> {
        let (mut listing, mut row_count, mut is_complete) = (Self::default(), 0, false);
        for _ in 0..options.max_pages {
            let Some(page) = fetch_page(server, options, row_count).await? else {
                return Ok(None);
            };
            is_complete = page.is_empty();
            row_count += page.len();
            let mut has_new_rows = false;
            for (subject, version, listed) in page {
                let versions = listing.subjects.entry(subject).or_default();
                has_new_rows |= versions.insert(version, listed).is_none();
            }
            // This also ends the loop if the server ignores `offset`.
            if !has_new_rows {
                break;
            }
        }
        // If the server ignores `latestOnly`, a truncated listing can end within a subject.
        listing.has_latest_versions = options.is_latest_only
            && (is_complete
                || listing
                    .subjects
                    .values()
                    .all(|versions| versions.len() == 1));
        Ok(Some(listing))
    }

    /// Whether a listing could confirm `result`.
    pub(crate) fn can_confirm(result: &LookupResult) -> bool {
        match result {
            LookupResult::Schema(registered) => !registered.subject_versions.is_empty(),
            _ => matches!(
                result.as_subject_info(),
                Some(SubjectInfo::Version { .. } | SubjectInfo::Versions(_))
            ),
        }
    }

    /// Whether every version in `result` is listed unchanged. Versions that `result` lacks do not
    /// matter, because the lookup is repeated before a record is rejected.
    pub(crate) fn confirms_result(&self, query: &RegistryQuery, result: &LookupResult) -> bool {
        match (query, result, result.as_subject_info()) {
            (RegistryQuery::Schema { id, .. }, LookupResult::Schema(registered), _) => {
                let fingerprint = Fingerprint::new(
                    &registered.source.text,
                    &registered.direct_references,
                    &registered.rules,
                );
                let mut versions = registered.subject_versions.iter();
                versions.len() > 0
                    && versions.all(|cached| {
                        self.get_version(&cached.subject, cached.version)
                            .is_some_and(|listed| {
                                listed.fingerprint == fingerprint
                                    && (matches!(id, SchemaId::Guid(_))
                                        || *id == SchemaId::Number(listed.id))
                            })
                    })
            }
            (
                RegistryQuery::Version(requested),
                _,
                Some(SubjectInfo::Version {
                    subject_version,
                    id,
                }),
            ) => {
                let (subject, version) = (&subject_version.subject, subject_version.version);
                let highest_version = self
                    .subjects
                    .get(subject)
                    .and_then(|versions| versions.keys().max());
                // A listing does not show which subject an alias refers to.
                requested.subject == *subject
                    && (self.get_version(subject, version))
                        .is_some_and(|listed| *id == SchemaId::Number(listed.id))
                    && (requested.version != LATEST_VERSION
                        || self.has_latest_versions && highest_version == Some(&version))
            }
            (RegistryQuery::Versions { subject }, _, Some(SubjectInfo::Versions(versions))) => {
                (versions.iter()).all(|&version| self.get_version(subject, version).is_some())
            }
            _ => false,
        }
    }

    pub(crate) fn get_highest_id(&self) -> Option<u32> {
        let versions = self.subjects.values().flat_map(BTreeMap::values);
        versions.map(|listed| listed.id).max()
    }

    fn get_version(&self, subject: &str, version: i32) -> Option<&ListedVersion> {
        self.subjects.get(subject)?.get(&version)
    }
}

impl Fingerprint {
    fn new(text: &str, references: &[SchemaReference], rules: &RuleSet) -> Self {
        let metadata = serde_json::json!([references, (!rules.is_empty()).then_some(rules)]);
        let hasher = Sha256::new().chain_update(metadata.to_string());
        Self(hasher.chain_update(text).finalize().into())
    }
}

async fn fetch_page(
    server: &RegistryEndpoint<'_>,
    options: ListingOptions,
    offset: usize,
) -> Result<Option<Vec<(String, i32, ListedVersion)>>, RegistryUnavailable> {
    let (offset, limit) = (offset.to_string(), options.page_size.to_string());
    let mut params = vec![("offset", offset.as_str()), ("limit", limit.as_str())];
    params.extend(options.is_latest_only.then_some(("latestOnly", "true")));
    params.extend(
        options
            .includes_contexts
            .then_some(("subjectPrefix", ":*:")),
    );
    let extract_body = |response: HttpResponse| match response.status {
        StatusCode::OK => Ok(Some(response.body)),
        _ if matches!(response.status.as_u16(), 400 | 403..=406 | 422 | 501) => Ok(None),
        _ => Err(response.to_error()),
    };
    let request = server.build_get_request(&["schemas"], &params);
    let Some(body) = server.send_and_parse(request, extract_body).await? else {
        return Ok(None);
    };
    // A page can be tens of megabytes.
    let parse_task = tokio::task::spawn_blocking(move || parse_page(&body));
    Ok(parse_task.await.ok().flatten())
}

fn parse_page(body: &[u8]) -> Option<Vec<(String, i32, ListedVersion)>> {
    let rows: Vec<ListingRow> = serde_json::from_slice(body).ok()?;
    let live_rows = rows.into_iter().filter(|row| row.deleted != Some(true));
    let versions = live_rows.map(|row| {
        let document = &row.document;
        let fingerprint =
            Fingerprint::new(&document.schema, document.get_references(), &document.rules);
        (
            row.subject,
            row.version,
            ListedVersion {
                id: row.id,
                fingerprint,
            },
        )
    });
    Some(versions.collect())
}
