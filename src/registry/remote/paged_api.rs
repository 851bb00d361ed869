//! Runs queries against a registry whose ids are GUIDs and whose versions are listed in pages: Azure
//! and Glue.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::error::RegistryUnavailable;
use super::http::MAX_PAGES;
use crate::schema::framing::SchemaId;
use crate::validation::{
    LATEST_VERSION, LookupResult, RegisteredSchema, RegistryQuery, SubjectInfo,
};

/// The calls of one vendor's API. Each returns `None` for not found.
pub(crate) trait PagedRegistryApi {
    /// Identifies a page after the first.
    type Cursor;

    async fn fetch_schema(&self, id: Uuid)
    -> Result<Option<RegisteredSchema>, RegistryUnavailable>;

    async fn fetch_version(
        &self,
        subject: &str,
        version: i32,
    ) -> Result<Option<SubjectInfo>, RegistryUnavailable>;

    async fn fetch_page(
        &self,
        subject: &str,
        cursor: Option<Self::Cursor>,
    ) -> Result<Option<VersionPage<Self::Cursor>>, RegistryUnavailable>;
}

pub(crate) struct VersionPage<C> {
    pub(super) versions: Vec<i32>,
    pub(super) next_cursor: Option<C>,
}

pub(crate) async fn fetch_lookup_result(
    api: &impl PagedRegistryApi,
    query: &RegistryQuery,
) -> Result<LookupResult, RegistryUnavailable> {
    Ok(match query {
        RegistryQuery::Schema {
            id: SchemaId::Guid(id),
            ..
        } => api.fetch_schema(*id).await?.into(),
        RegistryQuery::Version(subject_version) => {
            let subject = &subject_version.subject;
            // The latest version is the last one listed. Glue's own "latest" may be a version that
            // failed its compatibility check.
            let version = match subject_version.version {
                LATEST_VERSION => fetch_versions(api, subject).await?.pop_last(),
                version => Some(version),
            };
            match version {
                Some(version) => api.fetch_version(subject, version).await?.into(),
                None => LookupResult::NotFound,
            }
        }
        RegistryQuery::Versions { subject } => {
            let versions = fetch_versions(api, subject).await?;
            (!versions.is_empty())
                .then_some(SubjectInfo::Versions(versions))
                .into()
        }
        RegistryQuery::Schema { .. }
        | RegistryQuery::Association { .. }
        | RegistryQuery::SchemaContext { .. }
        | RegistryQuery::Feature(_) => LookupResult::NotFound,
    })
}

async fn fetch_versions(
    api: &impl PagedRegistryApi,
    subject: &str,
) -> Result<BTreeSet<i32>, RegistryUnavailable> {
    let (mut versions, mut cursor) = (BTreeSet::new(), None);
    for _ in 0..MAX_PAGES {
        let Some(page) = api.fetch_page(subject, cursor).await? else {
            return Ok(versions);
        };
        versions.extend(page.versions);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(versions);
        }
    }
    // A truncated list would reject records that use the omitted versions.
    Err(RegistryUnavailable::TooManyPages {
        subject: subject.into(),
        max_pages: MAX_PAGES,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lists the versions from 1 to `page_count`, one on each page.
    struct FakePagedApi {
        page_count: i32,
    }

    impl PagedRegistryApi for FakePagedApi {
        type Cursor = i32;

        async fn fetch_schema(
            &self,
            _: Uuid,
        ) -> Result<Option<RegisteredSchema>, RegistryUnavailable> {
            Ok(None)
        }

        async fn fetch_version(
            &self,
            _: &str,
            _: i32,
        ) -> Result<Option<SubjectInfo>, RegistryUnavailable> {
            Ok(None)
        }

        async fn fetch_page(
            &self,
            _: &str,
            cursor: Option<i32>,
        ) -> Result<Option<VersionPage<i32>>, RegistryUnavailable> {
            let version = cursor.unwrap_or(1);
            Ok(Some(VersionPage {
                versions: vec![version],
                next_cursor: (version < self.page_count).then_some(version + 1),
            }))
        }
    }

    #[tokio::test]
    async fn version_list_is_complete_or_the_lookup_fails() {
        let page_count = MAX_PAGES as i32;
        let versions = fetch_versions(&FakePagedApi { page_count }, "s")
            .await
            .unwrap();
        assert_eq!(versions, (1..=page_count).collect());
        let result = fetch_versions(
            &FakePagedApi {
                page_count: page_count + 1,
            },
            "s",
        )
        .await;
        assert!(matches!(
            result,
            Err(RegistryUnavailable::TooManyPages { .. })
        ));
    }
}
