//! Deferred validation for audit mode, which never delays a request. A batch whose schema is not
//! cached is forwarded, and a copy is validated once the registry lookup completes.

use std::sync::Arc;

use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout_at};

use super::topic_state::TopicValidationState;
use crate::config::PolicyMode;
use crate::proxy::server_state::ProxyServer;
use crate::proxy::settings::ProxySettings;
use crate::registry::{LookupContext, PendingValidation, Requester};
use crate::telemetry::{ClientIdentity, UncheckedCause};
use crate::validation::{BatchValidationResult, RegistryQuery};

/// The memory that a deferred audit uses in addition to the batch's bytes.
const TASK_OVERHEAD_BYTES: usize = 8 << 10;

struct DeferredAudit {
    server: Arc<ProxyServer>,
    topic: Box<TopicValidationState>,
    records: Vec<u8>,
    /// When `registry.hold` expires.
    deadline: Instant,
    /// The result of the latest attempt.
    result: BatchValidationResult,
}

pub(super) fn spawn_deferred_audit(
    server: &Arc<ProxyServer>,
    settings: &ProxySettings,
    topic: &TopicValidationState,
    records: Option<&[u8]>,
    arrival_time: Instant,
    requester: &Arc<Requester>,
    client: ClientIdentity,
) {
    let records = records.unwrap_or_default();
    let lease = server
        .budget
        .deferred
        .try_lease_low_priority(records.len() + TASK_OVERHEAD_BYTES);
    let Some((lease, mut task_topic)) = lease.zip(TopicValidationState::new(
        server,
        settings,
        topic.validator.topic().clone(),
    )) else {
        return server
            .telemetry
            .record_unchecked_batch(&topic.telemetry, UncheckedCause::Overflow);
    };
    task_topic.rejection_cache = topic.rejection_cache.clone();
    let lookups = LookupContext::new(settings.registry.clone(), arrival_time);
    lookups.set_requester(requester);
    let audit = DeferredAudit {
        server: server.clone(),
        topic: task_topic,
        records: records.to_vec(),
        deadline: arrival_time + lookups.get_hold_timeout(),
        result: BatchValidationResult::default(),
    };
    tokio::spawn(async move {
        let _lease = lease;
        audit.run_audit(lookups, client).await;
    });
}

impl DeferredAudit {
    async fn run_audit(mut self, mut lookups: LookupContext, client: ClientIdentity) {
        let queries = self.validate_batch(&lookups).await;
        let outcome = lookups.complete_validation(&mut self, queries).await;
        let (telemetry, topic) = (&self.server.telemetry, &self.topic.telemetry);
        match outcome {
            Ok(()) => topic.record_validated_batch(&self.result),
            Err(_) => telemetry.record_unchecked_batch(topic, UncheckedCause::RegistryDown),
        }
        telemetry.record_violations(topic, PolicyMode::Audit, &self.result, &client);
    }

    async fn validate_batch(&mut self, lookups: &LookupContext) -> Vec<RegistryQuery> {
        self.result = self
            .topic
            .validate_batch(&self.server, Some(&self.records), lookups)
            .await;
        self.result.pending_queries.clone()
    }
}

impl PendingValidation for DeferredAudit {
    type Error = Elapsed;

    async fn validate(
        &mut self,
        lookups: &mut LookupContext,
    ) -> Result<Vec<RegistryQuery>, Elapsed> {
        Ok(self.validate_batch(lookups).await)
    }

    async fn wait_for_fetch(&mut self, fetch: impl Future<Output = ()>) -> Result<(), Elapsed> {
        timeout_at(self.deadline, fetch).await
    }
}
