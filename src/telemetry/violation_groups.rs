//! One topic's violations, grouped by client id, principal, reason and field.
//!
//! Clients choose their ids, so the number of groups is bounded. An evicted group's count is added
//! to the topic's `ungrouped` count, so the total stays exact.

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::client_identity::ClientIdentity;
use super::sanitize::{MAX_NAME_BYTES, MAX_TEXT_BYTES, truncate_utf8};
use crate::config::PolicyMode;
use crate::validation::Violation;

const MAX_GROUPS_PER_TOPIC: usize = 100;
/// A group that has been idle for this long is evicted first.
const STALE_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub(super) struct ViolationGroups {
    /// Ordered by the time of each group's first violation.
    entries: Vec<(ViolationGroup, Option<OwnedSemaphorePermit>)>,
    ungrouped: Option<ViolationCount>,
}

/// Limits the number of groups that a topic may have.
pub(super) struct ViolationGroupQuota<'a> {
    /// The number of groups guaranteed to the topic, however many `shared` permits other topics
    /// hold.
    pub(super) reserved: usize,
    pub(super) shared: &'a Arc<Semaphore>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ViolationGroup {
    pub(crate) client_id: Arc<str>,
    pub(crate) principal: Option<Arc<str>>,
    /// The address that sent the latest batch.
    pub(crate) client_address: SocketAddr,
    pub(crate) reason: &'static str,
    /// Empty if the violation is not in a specific field.
    pub(crate) field: Arc<str>,
    /// The mode last applied to this producer. An exemption makes it `audit`.
    pub(crate) mode: PolicyMode,
    /// The error message from the latest batch.
    pub(crate) message: Arc<str>,
    #[serde(flatten)]
    pub(crate) occurrences: ViolationCount,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct ViolationCount {
    /// A batch that cannot be read counts as one.
    pub(crate) count: u64,
    #[serde(rename = "first")]
    pub(crate) first_seen: Timestamp,
    #[serde(rename = "last")]
    pub(crate) last_seen: Timestamp,
}

impl ViolationGroups {
    /// Adds the violations of a batch. Those of its `invalid_record_count` records that
    /// `kind_counts` omits, because the batch had too many kinds, are counted as ungrouped.
    pub(super) fn add_violations(
        &mut self,
        kind_counts: &[(&Violation, u64)],
        invalid_record_count: usize,
        client: &ClientIdentity,
        mode: PolicyMode,
        quota: &ViolationGroupQuota<'_>,
        now: Timestamp,
    ) {
        let client_id = truncate_utf8(&client.client_id, MAX_NAME_BYTES);
        let principal = client
            .principal
            .as_deref()
            .map(|principal| truncate_utf8(principal, MAX_NAME_BYTES));
        for &(violation, count) in kind_counts {
            let (reason, field) = (
                violation.reason.as_str(),
                truncate_utf8(&violation.field, MAX_TEXT_BYTES),
            );
            let (message, occurrences) = (
                truncate_utf8(&violation.message, MAX_TEXT_BYTES),
                ViolationCount::new(count, now),
            );
            let existing = self.entries.iter_mut().find(|(group, _)| {
                (
                    &*group.client_id,
                    group.principal.as_deref(),
                    group.reason,
                    &*group.field,
                ) == (client_id, principal, reason, field)
            });
            if let Some((group, _)) = existing {
                (group.mode, group.message) = (mode, message.into());
                group.client_address = client.address;
                group.occurrences = group.occurrences.merge_with(occurrences);
                continue;
            }
            let group = ViolationGroup {
                client_id: client_id.into(),
                principal: principal.map(Arc::from),
                client_address: client.address,
                reason,
                field: field.into(),
                mode,
                message: message.into(),
                occurrences,
            };
            self.insert(group, quota);
        }
        let classified_count = kind_counts.iter().map(|(_, count)| count).sum();
        let unclassified_count = (invalid_record_count as u64).saturating_sub(classified_count);
        if unclassified_count > 0 {
            self.add_ungrouped(ViolationCount::new(unclassified_count, now));
        }
    }

    pub(super) fn to_vec(&self) -> Vec<ViolationGroup> {
        self.entries
            .iter()
            .map(|(group, _)| group.clone())
            .collect()
    }

    pub(super) fn ungrouped(&self) -> Option<ViolationCount> {
        self.ungrouped
    }

    pub(super) fn compute_total(&self) -> Option<ViolationCount> {
        let counts = self.entries.iter().map(|(group, _)| group.occurrences);
        counts
            .chain(self.ungrouped)
            .reduce(ViolationCount::merge_with)
    }

    pub(super) fn add_ungrouped(&mut self, occurrences: ViolationCount) {
        self.ungrouped = Some(
            self.ungrouped
                .map_or(occurrences, |ungrouped| ungrouped.merge_with(occurrences)),
        );
    }

    fn insert(&mut self, group: ViolationGroup, quota: &ViolationGroupQuota<'_>) {
        if self.entries.len() < quota.reserved {
            return self.entries.push((group, None));
        }
        if self.entries.len() < MAX_GROUPS_PER_TOPIC
            && let Ok(permit) = quota.shared.clone().try_acquire_owned()
        {
            return self.entries.push((group, Some(permit)));
        }
        let Some(index) = self.find_eviction_index(group.occurrences.last_seen) else {
            return self.add_ungrouped(group.occurrences);
        };
        let (evicted, permit) = self.entries.remove(index);
        self.add_ungrouped(evicted.occurrences);
        self.entries.push((group, permit));
    }

    /// Selects a group idle for over `STALE_AFTER`, or else the least recently updated one in the
    /// newer half of `entries`. New groups thus evict only each other, and a flood of client ids
    /// leaves the older half intact.
    fn find_eviction_index(&self, now: Timestamp) -> Option<usize> {
        let get_last_seen = |index: &usize| self.entries[*index].0.occurrences.last_seen;
        let find_least_recent =
            |start_index: usize| (start_index..self.entries.len()).min_by_key(get_last_seen);
        find_least_recent(0)
            .filter(|index| now.duration_since(get_last_seen(index)) > STALE_AFTER)
            .or_else(|| find_least_recent(self.entries.len() / 2))
    }
}

impl ViolationCount {
    fn new(count: u64, now: Timestamp) -> Self {
        Self {
            count,
            first_seen: now,
            last_seen: now,
        }
    }

    fn merge_with(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            first_seen: self.first_seen.min(other.first_seen),
            last_seen: self.last_seen.max(other.last_seen),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::wire::batch::BatchError;
    use crate::validation::BatchValidationResult;

    fn add_violation(
        groups: &mut ViolationGroups,
        quota: &ViolationGroupQuota<'_>,
        client_id: &str,
        unix_seconds: i64,
    ) {
        let batch_result =
            BatchValidationResult::from_batch_error("t", BatchError::ChecksumMismatch, 0);
        let client = ClientIdentity::new(([127, 0, 0, 1], 1).into(), client_id.as_bytes(), None);
        let now = Timestamp::from_second(unix_seconds).unwrap();
        groups.add_violations(
            batch_result.count_by_kind().as_slice(),
            0,
            &client,
            PolicyMode::Audit,
            quota,
            now,
        );
    }

    fn list_client_ids(groups: &ViolationGroups) -> Vec<String> {
        (groups.to_vec().iter())
            .map(|group| group.client_id.to_string())
            .collect()
    }

    #[test]
    fn topic_keeps_reserved_groups_when_shared_quota_is_exhausted() {
        let shared = &Arc::new(Semaphore::new(0));
        let (mut groups, quota) = (
            ViolationGroups::default(),
            ViolationGroupQuota {
                reserved: 2,
                shared,
            },
        );
        for (unix_seconds, client_id) in (0..).zip(["a", "b", "c", "d"]) {
            add_violation(&mut groups, &quota, client_id, unix_seconds);
        }
        assert_eq!(list_client_ids(&groups), ["a", "d"]);
        assert_eq!(groups.ungrouped().unwrap().count, 2);
        assert_eq!(groups.compute_total().unwrap().count, 4);
    }

    #[test]
    fn group_idle_for_an_hour_is_evicted_first() {
        let shared = &Arc::new(Semaphore::new(2));
        let (mut groups, quota) = (
            ViolationGroups::default(),
            ViolationGroupQuota {
                reserved: 0,
                shared,
            },
        );
        for (client_id, unix_seconds) in [("a", 0), ("b", 3000), ("c", 3700)] {
            add_violation(&mut groups, &quota, client_id, unix_seconds);
        }
        assert_eq!(list_client_ids(&groups), ["b", "c"]);
    }

    #[test]
    fn principals_with_same_client_id_have_separate_groups() {
        let shared = &Arc::new(Semaphore::new(9));
        let (mut groups, quota) = (
            ViolationGroups::default(),
            ViolationGroupQuota {
                reserved: 0,
                shared,
            },
        );
        let batch_result =
            BatchValidationResult::from_batch_error("t", BatchError::ChecksumMismatch, 0);
        for principal in ["User:a", "User:b", "User:a"] {
            let client =
                ClientIdentity::new(([127, 0, 0, 1], 1).into(), b"app", Some(principal.into()));
            groups.add_violations(
                batch_result.count_by_kind().as_slice(),
                0,
                &client,
                PolicyMode::Audit,
                &quota,
                Timestamp::UNIX_EPOCH,
            );
        }
        let group_list = groups.to_vec();
        let counts: Vec<_> = (group_list
            .iter()
            .map(|group| (group.principal.as_deref(), group.occurrences.count)))
        .collect();
        assert_eq!(counts, [(Some("User:a"), 2), (Some("User:b"), 1)]);
    }

    #[test]
    fn records_of_unknown_kind_are_counted_as_ungrouped() {
        let shared = &Arc::new(Semaphore::new(1));
        let (mut groups, quota) = (
            ViolationGroups::default(),
            ViolationGroupQuota {
                reserved: 0,
                shared,
            },
        );
        let batch_result =
            BatchValidationResult::from_batch_error("t", BatchError::ChecksumMismatch, 0);
        let client = ClientIdentity::new(([127, 0, 0, 1], 1).into(), b"app", None);
        groups.add_violations(
            batch_result.count_by_kind().as_slice(),
            5,
            &client,
            PolicyMode::Audit,
            &quota,
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!(groups.to_vec()[0].occurrences.count, 1);
        assert_eq!(groups.ungrouped().unwrap().count, 4);
    }
}
