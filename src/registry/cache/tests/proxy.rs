//! Validates records as the proxy does, without sockets.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, sleep, timeout_at};

use super::registry::SimulatedRegistry;
use crate::config::policy_set::PolicySet;
use crate::config::{Config, RegistryConfig};
use crate::registry::cache::RegistryCache;
use crate::registry::{
    LookupContext, PendingValidation, RejectionLookupCache, Requester, SchemaRegistry,
};
use crate::telemetry::Telemetry;
use crate::validation::{RegistryQuery, TopicValidator};

pub(super) struct SimulatedProxy {
    pub(super) telemetry: Arc<Telemetry>,
    config: Config,
    policies: PolicySet,
    registry: SchemaRegistry,
    pub(super) state_dir: Arc<TempDir>,
}

struct RecordValidation {
    validator: TopicValidator,
    value: Vec<u8>,
    deadline: Instant,
    is_valid: bool,
}

impl SimulatedProxy {
    /// Has an empty `state_dir`, the default registry settings, and `policy` for every topic.
    pub(super) fn start(registry: &Arc<SimulatedRegistry>, policy: &str) -> Arc<Self> {
        Self::start_in(registry, policy, tempfile::tempdir().unwrap().into())
    }

    pub(super) fn start_in(
        registry: &Arc<SimulatedRegistry>,
        policy: &str,
        state_dir: Arc<TempDir>,
    ) -> Arc<Self> {
        let text = format!(
            "[kafka]\nbootstrap = ['127.0.0.1:1']\n[registry]\nurl = 'http://127.0.0.1:1'\n[[policy]]\ntopics = ['*']\n{policy}"
        );
        let config = Config::parse(&text, Path::new(".")).unwrap();
        let RegistryConfig::Remote(settings) = &config.registry else {
            unreachable!("the configuration has registry.url");
        };
        let telemetry = Arc::<Telemetry>::default();
        let cache = RegistryCache::new(
            settings,
            registry.clone(),
            state_dir.path(),
            telemetry.clone(),
            None,
        );
        Arc::new(Self {
            telemetry,
            policies: PolicySet::new(&config).unwrap(),
            config,
            registry: SchemaRegistry::Remote(cache.unwrap().into()),
            state_dir,
        })
    }

    /// Returns whether a record with schema `id` is valid, or an error after `registry.hold`.
    pub(super) async fn validate_record(
        &self,
        topic: &str,
        id: u32,
        requester: &Arc<Requester>,
    ) -> Result<bool, Elapsed> {
        let mut lookups = LookupContext::new(self.registry.clone(), Instant::now());
        lookups.set_requester(requester);
        let policy = self.policies.find_policy(topic).unwrap().clone();
        let mut validation = RecordValidation {
            validator: TopicValidator::new(topic.into(), policy, self.config.limits),
            value: [&[0], &id.to_be_bytes()[..], &[0]].concat(),
            deadline: Instant::now() + lookups.get_hold_timeout(),
            is_valid: false,
        };
        let queries = validation.validate(&mut lookups).await?;
        lookups
            .complete_validation(&mut validation, queries)
            .await?;
        Ok(validation.is_valid)
    }

    /// Sends an enforced record, and reconnects after each timeout. Returns whether it is valid.
    pub(super) async fn produce_record(&self, topic: &str, id: u32) -> bool {
        for _ in 0..20 {
            if let Ok(is_valid) = self.validate_record(topic, id, &Arc::default()).await {
                return is_valid;
            }
            sleep(Duration::from_millis(100)).await;
        }
        panic!("schema {id} for {topic} timed out 20 times");
    }

    /// Sends each record from its own connection at once, and returns how many are valid.
    pub(super) async fn count_valid(self: &Arc<Self>, records: &[(String, u32)]) -> usize {
        let tasks = records.iter().cloned().map(|(topic, id)| {
            let proxy = self.clone();
            tokio::spawn(async move { proxy.produce_record(&topic, id).await })
        });
        let results = join_all(tasks).await;
        results
            .into_iter()
            .map(|result| usize::from(result.unwrap()))
            .sum()
    }

    pub(super) fn get_staleness_seconds(&self) -> i64 {
        self.telemetry.metrics.registry_staleness_seconds.get()
    }

    pub(super) fn is_registry_failing(&self) -> bool {
        matches!(&self.registry, SchemaRegistry::Remote(cache) if cache.scheduler.fetcher.get_last_failure().is_some())
    }
}

impl PendingValidation for RecordValidation {
    type Error = Elapsed;

    async fn validate(
        &mut self,
        lookups: &mut LookupContext,
    ) -> Result<Vec<RegistryQuery>, Elapsed> {
        let rejections = RejectionLookupCache::default();
        let view = lookups.as_view(&rejections);
        let result = (self.validator).validate_unbatched_record(
            (None, Some(&self.value)),
            std::iter::empty(),
            &mut [],
            &view,
        );
        self.is_valid = result.is_valid();
        Ok(result.pending_queries)
    }

    async fn wait_for_fetch(&mut self, fetch: impl Future<Output = ()>) -> Result<(), Elapsed> {
        timeout_at(self.deadline, fetch).await
    }
}

pub(super) async fn sleep_seconds(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}
