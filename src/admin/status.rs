//! A snapshot of the proxy's state, filtered by a `StatusQuery`. The API serializes it as JSON, and
//! the status page renders it as HTML.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::search::{SearchTerms, StatusQuery, TopicFilter};
use crate::config::policy_set::PolicySet;
use crate::config::{PolicyMode, ProducerExemption};
use crate::proxy::ProxyServer;
use crate::registry::SchemaRegistry;
use crate::telemetry::{
    CompileFailure, DeadLetterStatus, FailureEvent, MAX_SAMPLES, OTHER_TOPICS, OperationHealth,
    RateHistory, TopicStatsSnapshot, TrafficRate, UncheckedCause, ViolationCount, ViolationGroup,
    get_utc_date,
};

/// An exemption is reported as expiring from this many days before its last day.
pub(super) const EXPIRY_WARNING_DAYS: i64 = 30;
/// An event older than this is no longer treated as ongoing.
const RECENT_WINDOW: SignedDuration = SignedDuration::from_mins(10);

#[derive(Serialize)]
pub(super) struct ProxyStatus {
    pub(super) version: &'static str,
    pub(super) started: Timestamp,
    pub(super) now: Timestamp,
    pub(super) draining: bool,
    pub(super) config: ConfigStatus,
    pub(super) registry: RegistryStatus,
    pub(super) totals: ProxyTotals,
    /// The number of groups that match the query. `violations` may hold only one page of them.
    pub(super) violations_found: usize,
    pub(super) violations: Vec<ViolationStatus>,
    pub(super) topics: Vec<TopicStatus>,
    pub(super) exemptions: Vec<ExemptionStatus>,
    /// The number of topics that each filter would match for this query.
    #[serde(skip)]
    pub(super) filter_counts: [(TopicFilter, usize); TopicFilter::ALL.len()],
    /// The number of samples that the charts cover.
    #[serde(skip)]
    pub(super) sample_count: usize,
}

#[derive(Serialize)]
pub(super) struct ConfigStatus {
    pub(super) hash: String,
    pub(super) policies: usize,
    pub(super) reloads: OperationHealth,
}

#[derive(Serialize)]
pub(super) struct RegistryStatus {
    /// Whether schemas come from a directory, in which case no lookup can fail.
    pub(super) directory: bool,
    pub(super) schemas: i64,
    pub(super) requests_held: i64,
    pub(super) uncompilable: Vec<CompileFailure>,
    #[serde(flatten)]
    pub(super) lookups: OperationHealth,
}

/// Totals for the whole proxy, unaffected by the query.
#[derive(Default, Serialize)]
pub(super) struct ProxyTotals {
    pub(super) topics: usize,
    pub(super) audited_topics: usize,
    pub(super) clean_topics: usize,
    #[serde(rename = "checked")]
    pub(super) validated_records: u64,
    pub(super) violations: u64,
    pub(super) unchecked_batches: u64,
    pub(super) dead_letters_lost: u64,
    pub(super) dead_letter_failure: Option<FailureEvent>,
    pub(super) expired_exemptions: usize,
    pub(super) expiring_exemptions: usize,
    pub(super) per_second: TrafficRate,
    /// Newest first.
    #[serde(skip)]
    pub(super) history: Vec<TrafficRate>,
}

#[derive(Serialize)]
pub(super) struct TopicStatus {
    pub(super) name: Arc<str>,
    pub(super) confirmed: bool,
    /// `None` if no policy covers the topic any more, or if this row aggregates the unlisted
    /// topics.
    pub(super) mode: Option<PolicyMode>,
    pub(super) owner: Option<String>,
    /// Audited, with traffic, and with no violation or unchecked batch.
    pub(super) clean: bool,
    #[serde(rename = "checked")]
    pub(super) validated_records: u64,
    pub(super) violations: u64,
    pub(super) ungrouped: Option<ViolationCount>,
    pub(super) rejected_batches: u64,
    pub(super) unchecked_batches: BTreeMap<UncheckedCause, u64>,
    pub(super) dead_letters: BTreeMap<DeadLetterStatus, u64>,
    pub(super) dead_letter_failure: Option<FailureEvent>,
    pub(super) per_second: TrafficRate,
    #[serde(skip)]
    pub(super) history: RateHistory,
}

#[derive(Serialize)]
pub(super) struct ViolationStatus {
    pub(super) topic: Arc<str>,
    pub(super) confirmed: bool,
    pub(super) owner: Option<String>,
    #[serde(flatten)]
    pub(super) group: ViolationGroup,
}

#[derive(Serialize)]
pub(super) struct ExemptionStatus {
    pub(super) topics: Vec<String>,
    pub(super) owner: Option<String>,
    #[serde(flatten)]
    pub(super) exemption: ProducerExemption,
    /// 0 on its last day, and negative once it has expired.
    pub(super) days_left: i64,
}

impl ProxyStatus {
    pub(super) fn from_proxy(proxy: &ProxyServer, search: &StatusQuery) -> Self {
        let (settings, snapshot) = (proxy.load_settings(), proxy.telemetry.take_snapshot());
        let (policies, metrics) = (&settings.policies, &proxy.telemetry.metrics);
        let sample_count = snapshot.sample_count.min(MAX_SAMPLES);
        let mut status = Self {
            version: env!("CARGO_PKG_VERSION"),
            started: snapshot.started_at,
            now: Timestamp::now(),
            draining: proxy.is_draining(),
            config: ConfigStatus {
                hash: settings.hash.clone(),
                policies: policies.as_slice().len(),
                reloads: snapshot.reload_health,
            },
            registry: RegistryStatus {
                directory: matches!(settings.registry, SchemaRegistry::Directory(_)),
                schemas: metrics.schemas_cached.get(),
                requests_held: metrics.requests_held.get(),
                uncompilable: proxy.telemetry.list_compile_failures(),
                lookups: snapshot.registry_health,
            },
            totals: ProxyTotals {
                history: vec![TrafficRate::default(); sample_count],
                ..ProxyTotals::default()
            },
            violations_found: 0,
            violations: Vec::new(),
            topics: Vec::new(),
            exemptions: Vec::new(),
            filter_counts: TopicFilter::ALL.map(|filter| (filter, 0)),
            sample_count,
        };
        let terms = search.parse_terms();
        for topic_snapshot in snapshot.topics {
            let (topic, groups) = TopicStatus::new(topic_snapshot, policies);
            status.totals.add_topic(&topic);
            if search
                .topic
                .as_deref()
                .is_none_or(|name| name == &*topic.name)
            {
                status.add_topic(topic, groups, &terms, search.show);
            }
        }
        status.add_exemptions(policies, search, &terms);
        status.violations_found = status.violations.len();
        status.sort_rows();
        status
    }

    pub(super) fn paginate_violations(&mut self, offset: usize, limit: usize) {
        self.violations.drain(..offset.min(self.violations.len()));
        self.violations.truncate(limit);
    }

    pub(super) fn is_recent(&self, timestamp: &Timestamp) -> bool {
        self.now.duration_since(*timestamp) < RECENT_WINDOW
    }

    /// Adds `topic` if `terms` match its name and owner, or one of its violation groups.
    fn add_topic(
        &mut self,
        topic: TopicStatus,
        mut groups: Vec<ViolationGroup>,
        terms: &SearchTerms,
        selected_filter: TopicFilter,
    ) {
        let topic_texts = [&*topic.name, topic.owner.as_deref().unwrap_or_default()];
        groups.retain(|group| {
            let principal = group.principal.as_deref().unwrap_or_default();
            let texts = [
                &*group.client_id,
                principal,
                group.reason,
                &group.field,
                &group.message,
            ];
            terms.matches_texts(topic_texts.into_iter().chain(texts))
        });
        if groups.is_empty() && !terms.matches_texts(topic_texts) {
            return;
        }
        for (filter, count) in &mut self.filter_counts {
            *count += usize::from(topic.matches_filter(*filter));
        }
        if topic.matches_filter(selected_filter) {
            self.violations
                .extend(groups.into_iter().map(|group| ViolationStatus {
                    topic: topic.name.clone(),
                    confirmed: topic.confirmed,
                    owner: topic.owner.clone(),
                    group,
                }));
            self.topics.push(topic);
        }
    }

    fn add_exemptions(&mut self, policies: &PolicySet, search: &StatusQuery, terms: &SearchTerms) {
        let today = get_utc_date();
        let selected_policy = search
            .topic
            .as_deref()
            .map(|name| policies.find_policy(name));
        for policy in policies.as_slice() {
            let is_selected = selected_policy.is_none_or(|selected| {
                selected.is_some_and(|selected| Arc::ptr_eq(selected, policy))
            });
            for exemption in &policy.exempt {
                let days_left = exemption.until.duration_since(today).as_hours() / 24;
                self.totals.expired_exemptions += usize::from(days_left < 0);
                self.totals.expiring_exemptions +=
                    usize::from((0..=EXPIRY_WARNING_DAYS).contains(&days_left));
                let texts = [
                    &policy.owner,
                    &exemption.principal,
                    &exemption.client_id,
                    &exemption.reason,
                ];
                let texts = texts.into_iter().flatten().chain(&policy.patterns);
                if is_selected && terms.matches_texts(texts.map(String::as_str)) {
                    self.exemptions.push(ExemptionStatus {
                        topics: policy.patterns.clone(),
                        owner: policy.owner.clone(),
                        exemption: exemption.clone(),
                        days_left,
                    });
                }
            }
        }
    }

    /// Sorts rows that need attention first, and unconfirmed topics last.
    fn sort_rows(&mut self) {
        let mut violations = std::mem::take(&mut self.violations);
        violations.sort_by_cached_key(|violation| {
            let ViolationCount {
                count,
                first_seen,
                last_seen,
            } = violation.group.occurrences;
            let priority = Reverse((violation.confirmed, self.is_recent(&last_seen), count));
            (priority, first_seen, violation.topic.clone())
        });
        self.violations = violations;
        self.topics.sort_by_cached_key(|topic| {
            let has_failures = topic.matches_filter(TopicFilter::Unchecked)
                || topic.matches_filter(TopicFilter::Undelivered);
            let has_current_violations = topic.per_second.violations > 0.0;
            let priority = (
                topic.confirmed,
                has_current_violations,
                topic.violations,
                has_failures,
            );
            (Reverse(priority), topic.name.clone())
        });
        self.exemptions.sort_by_key(|exemption| exemption.days_left);
    }
}

impl ProxyTotals {
    fn add_topic(&mut self, topic: &TopicStatus) {
        self.topics += usize::from(!topic.is_overflow());
        self.audited_topics += usize::from(topic.matches_filter(TopicFilter::Audit));
        self.clean_topics += usize::from(topic.clean);
        self.validated_records += topic.validated_records;
        self.violations += topic.violations;
        self.unchecked_batches += topic.count_unchecked_batches();
        self.dead_letters_lost += topic.count_lost_dead_letters();
        let get_timestamp =
            |failure: &Option<FailureEvent>| failure.as_ref().map(|failure| failure.timestamp);
        if get_timestamp(&topic.dead_letter_failure) > get_timestamp(&self.dead_letter_failure) {
            self.dead_letter_failure = topic.dead_letter_failure.clone();
        }
        self.per_second = [self.per_second, topic.per_second].into_iter().sum();
        for (sum, rate) in (self.history.iter_mut()).zip(topic.history.iter_latest(MAX_SAMPLES)) {
            *sum = [*sum, rate].into_iter().sum();
        }
    }
}

impl TopicStatus {
    fn new(
        topic_snapshot: TopicStatsSnapshot,
        policies: &PolicySet,
    ) -> (Self, Vec<ViolationGroup>) {
        let name = Some(&*topic_snapshot.name).filter(|name| *name != OTHER_TOPICS);
        let policy = name.and_then(|name| policies.find_policy(name));
        let is_audited = policy
            .is_some_and(|policy| policy.mode == PolicyMode::Audit && policy.validates_records());
        let topic = Self {
            mode: policy.map(|policy| policy.mode),
            owner: policy.and_then(|policy| policy.owner.clone()),
            name: topic_snapshot.name,
            confirmed: topic_snapshot.is_confirmed,
            clean: is_audited && topic_snapshot.is_clean,
            validated_records: topic_snapshot.validated_records,
            violations: topic_snapshot.violation_count,
            ungrouped: topic_snapshot.ungrouped,
            rejected_batches: topic_snapshot.rejected_batches,
            unchecked_batches: topic_snapshot.unchecked_batches,
            dead_letters: topic_snapshot.dead_letters,
            dead_letter_failure: topic_snapshot.dead_letter_failure,
            per_second: topic_snapshot.rate,
            history: topic_snapshot.history,
        };
        (topic, topic_snapshot.groups)
    }

    pub(super) fn is_overflow(&self) -> bool {
        &*self.name == OTHER_TOPICS
    }

    pub(super) fn count_unchecked_batches(&self) -> u64 {
        self.unchecked_batches.values().sum()
    }

    pub(super) fn count_lost_dead_letters(&self) -> u64 {
        let lost = self
            .dead_letters
            .iter()
            .filter(|(status, _)| **status != DeadLetterStatus::Written);
        lost.map(|(_, records)| records).sum()
    }

    fn matches_filter(&self, filter: TopicFilter) -> bool {
        match filter {
            TopicFilter::All => true,
            TopicFilter::Violating => self.violations > 0,
            TopicFilter::Clean => self.clean,
            TopicFilter::Unchecked => self.count_unchecked_batches() > 0,
            TopicFilter::Undelivered => self.count_lost_dead_letters() > 0,
            TopicFilter::Enforce => self.mode == Some(PolicyMode::Enforce),
            TopicFilter::Audit => self.mode == Some(PolicyMode::Audit),
            TopicFilter::Off => self.mode == Some(PolicyMode::Off),
        }
    }
}
