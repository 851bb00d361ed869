//! Merges the lookup results of servers that may lag behind each other.

use std::sync::Arc;

use crate::validation::{LookupResult, SubjectInfo};

/// If the results conflict, `first` wins.
pub(super) fn merge_results(first: LookupResult, second: LookupResult) -> LookupResult {
    match (first, second) {
        (LookupResult::NotFound, second) => second,
        (LookupResult::Schema(first), LookupResult::Schema(second))
            if first.source == second.source =>
        {
            let mut merged = Arc::unwrap_or_clone(first);
            merged.subject_versions = &merged.subject_versions | &second.subject_versions;
            merged.deleted_versions =
                &(&merged.deleted_versions | &second.deleted_versions) - &merged.subject_versions;
            LookupResult::Schema(merged.into())
        }
        (LookupResult::Subject(first), LookupResult::Subject(second)) => {
            LookupResult::Subject(merge_subject_info(first, second))
        }
        (first, _) => first,
    }
}

/// Whether `fetched` omits something that `merged` has. `merged` must include `fetched`.
pub(super) fn is_fetched_result_incomplete(fetched: &LookupResult, merged: &LookupResult) -> bool {
    match (fetched, merged) {
        (LookupResult::Schema(fetched), LookupResult::Schema(merged)) => {
            fetched.subject_versions != merged.subject_versions
        }
        _ => fetched != merged,
    }
}

fn merge_subject_info(first: Arc<SubjectInfo>, second: Arc<SubjectInfo>) -> Arc<SubjectInfo> {
    use SubjectInfo::{Association, HasFeature, Version, Versions};
    match (&*first, &*second) {
        (Versions(first), Versions(second)) => Versions(first | second).into(),
        (Association(None), Association(_)) | (HasFeature(false), HasFeature(_)) => second,
        (
            Version {
                subject_version: first_version,
                ..
            },
            Version {
                subject_version: second_version,
                ..
            },
        ) if first_version.subject == second_version.subject
            && first_version.version < second_version.version =>
        {
            second
        }
        _ => first,
    }
}
