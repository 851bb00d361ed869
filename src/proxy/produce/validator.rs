//! Validates the partitions of a Produce request, and collects those to reject.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::audit;
use super::error::ProduceError;
use super::inline::MAX_INLINE_DURATION;
use super::rewriter::{ProduceRewriter, RequestRejections};
use super::topic_cache::TopicStateCache;
use super::topic_state::{TopicValidationState, UnfinishedBatch};
use crate::config::PolicyMode;
use crate::protocol::wire::produce::{ParsedProduceRequest, ProducePartition};
use crate::proxy::connection_state::ConnectionState;
use crate::proxy::server_state::ProxyServer;
use crate::proxy::settings::ProxySettings;
use crate::registry::{LookupContext, Requester};
use crate::telemetry::{ClientIdentity, UncheckedCause, get_utc_date};
use crate::validation::{BatchValidationResult, RegistryQuery};

/// The time that each violation message is assumed to take after validation, when it is counted,
/// logged and encoded.
const VIOLATION_DURATION: Duration = Duration::from_micros(2);
/// The time that the slow path is assumed to take apart from validation.
const SLOW_PATH_DURATION: Duration = Duration::from_micros(20);

/// Validates one connection's Produce requests, and caches the state of its topics.
pub(crate) struct ProduceValidator<'a> {
    server: &'a Arc<ProxyServer>,
    connection: &'a ConnectionState,
    client_address: SocketAddr,
    topics: TopicStateCache<'a>,
    /// The generation of the settings that `topics` was built from.
    settings_generation: u64,
    rewriter: ProduceRewriter<'a>,
    enforced_requester: Arc<Requester>,
    audit_requester: Arc<Requester>,
    /// The time spent on batches since this task last yielded.
    duration_since_yield: Duration,
}

/// The validation state of one request. Partitions are identified by their index in the request.
pub(crate) struct RequestValidationState {
    pub(crate) settings: Arc<ProxySettings>,
    /// Indexes of the partitions still to be validated. `None`, before the first round, means all.
    pending_partitions: Option<Vec<usize>>,
    /// `None` until a batch is rejected or filtered.
    rejections: Option<Box<RequestRejections>>,
}

/// Why a batch did not pass the fast path.
enum SlowPathReason {
    NewTopic,
    Unfinished(UnfinishedBatch),
    NotPassed(Box<BatchValidationResult>),
}

impl RequestValidationState {
    pub(crate) fn new(settings: Arc<ProxySettings>) -> Self {
        Self {
            settings,
            pending_partitions: None,
            rejections: None,
        }
    }

    /// Switches to reloaded `settings`. A reload can end the wait for the registry, with new
    /// credentials or a change to audit mode.
    pub(crate) fn update_settings(
        &mut self,
        settings: Arc<ProxySettings>,
        lookups: &mut LookupContext,
    ) {
        if settings.generation != self.settings.generation {
            *lookups = LookupContext::new(settings.registry.clone(), lookups.arrived_at());
            self.settings = settings;
        }
    }
}

impl<'a> ProduceValidator<'a> {
    pub(in crate::proxy) fn new(
        server: &'a Arc<ProxyServer>,
        connection: &'a ConnectionState,
        client_address: SocketAddr,
    ) -> Self {
        Self {
            server,
            connection,
            client_address,
            topics: TopicStateCache::new(&server.budget.topic_states, connection),
            settings_generation: 0,
            enforced_requester: Arc::default(),
            audit_requester: Requester::for_audit().into(),
            rewriter: ProduceRewriter::new(server, connection),
            duration_since_yield: Duration::ZERO,
        }
    }

    /// Releases the state of idle topics. Call it whenever the task is polled between requests.
    #[inline]
    pub(crate) fn poll_sweep(&mut self, context: &mut Context<'_>) {
        self.topics.poll_sweep(context);
    }

    /// Validates the pending partitions that need no lookup, and returns the queries that the
    /// others wait for.
    pub(crate) async fn validate_partitions(
        &mut self,
        request: &ParsedProduceRequest<'_>,
        validation: &mut RequestValidationState,
        lookups: &LookupContext,
    ) -> Result<Vec<RegistryQuery>, ProduceError> {
        if self.settings_generation != validation.settings.generation {
            self.settings_generation = validation.settings.generation;
            self.topics.clear();
        }
        let previously_pending = validation.pending_partitions.take();
        let (mut pending_partitions, mut queries) = (Vec::new(), Vec::new());
        for position in 0..previously_pending
            .as_ref()
            .map_or(request.partitions.len(), Vec::len)
        {
            let partition_index = previously_pending
                .as_ref()
                .map_or(position, |indexes| indexes[position]);
            // This round has its maximum of queries, so the partition would be validated again in
            // the next.
            if !queries.is_empty() && queries.len() >= lookups.get_max_queries_per_round() {
                pending_partitions.push(partition_index);
                continue;
            }
            if let Err(reason) =
                self.try_validate_inline(&request.partitions[partition_index], lookups)
            {
                let partition_queries =
                    self.validate_partition(request, partition_index, validation, lookups, reason);
                let partition_queries = Box::pin(partition_queries).await?;
                self.topics
                    .update_lease(request.partitions[partition_index].topic);
                if !partition_queries.is_empty() {
                    pending_partitions.push(partition_index);
                }
                (partition_queries.into_iter()).for_each(|query| query.push_unique(&mut queries));
            }
            if self.duration_since_yield > MAX_INLINE_DURATION {
                self.duration_since_yield = Duration::ZERO;
                // A busy connection may never wait between requests.
                poll_fn(|context| {
                    self.poll_sweep(context);
                    Poll::Ready(())
                })
                .await;
                tokio::task::yield_now().await;
            }
        }
        validation.pending_partitions = Some(pending_partitions);
        Ok(queries)
    }

    /// The fast path, which passes the common case: a cheap, valid batch for a cached topic.
    #[inline]
    fn try_validate_inline(
        &mut self,
        partition: &ProducePartition<'_>,
        lookups: &LookupContext,
    ) -> Result<(), SlowPathReason> {
        let Some(topic) = self
            .topics
            .get_state(partition.topic)
            .ok_or(SlowPathReason::NewTopic)?
        else {
            return Ok(());
        };
        let (result, duration) = topic
            .try_validate_inline(self.server, partition.records, lookups)
            .map_err(SlowPathReason::Unfinished)?;
        self.duration_since_yield += duration;
        if !result.is_valid() {
            return Err(SlowPathReason::NotPassed(result.into()));
        }
        topic.telemetry.record_validated_batch(&result);
        Ok(())
    }

    async fn validate_partition(
        &mut self,
        request: &ParsedProduceRequest<'_>,
        partition_index: usize,
        validation: &mut RequestValidationState,
        lookups: &LookupContext,
        reason: SlowPathReason,
    ) -> Result<Vec<RegistryQuery>, ProduceError> {
        let (server, partition) = (self.server, &request.partitions[partition_index]);
        self.duration_since_yield += SLOW_PATH_DURATION;
        if let SlowPathReason::NewTopic = reason {
            let name: Arc<str> = partition.topic.into();
            let state = TopicValidationState::new(server, &validation.settings, name.clone());
            self.topics.insert_state(name, state);
        }
        let Some(topic) = self.topics.get_state(partition.topic).flatten() else {
            return Ok(Vec::new());
        };
        let inline_outcome = match reason {
            SlowPathReason::NewTopic => {
                topic.try_validate_inline(server, partition.records, lookups)
            }
            SlowPathReason::Unfinished(batch) => Err(batch),
            SlowPathReason::NotPassed(result) => Ok((*result, Duration::ZERO)),
        };
        let (result, inline_duration) = match inline_outcome {
            Ok(outcome) => outcome,
            Err(batch) => {
                let inline_duration = batch.inline_duration;
                let result = topic.finish_batch(server, partition.records, lookups, batch);
                (result.await, inline_duration)
            }
        };
        self.duration_since_yield +=
            inline_duration + VIOLATION_DURATION * result.violations.len() as u32;
        if result.is_valid() {
            topic.telemetry.record_validated_batch(&result);
            return Ok(Vec::new());
        }

        let principal = self.connection.lock().session.principal().cloned();
        let mode = topic.validator.policy().get_effective_mode(
            request.client_id,
            principal.as_deref(),
            get_utc_date(),
        );
        let client = ClientIdentity::new(self.client_address, request.client_id, principal);
        if !result.pending_queries.is_empty() {
            if mode == PolicyMode::Audit {
                let arrival_time = lookups.arrived_at();
                audit::spawn_deferred_audit(
                    server,
                    &validation.settings,
                    topic,
                    partition.records,
                    arrival_time,
                    &self.audit_requester,
                    client,
                );
                return Ok(Vec::new());
            }
            // If the batch already has a violation, fetch its other schemas, for a complete report,
            // only while no lookup has failed or rejected a record.
            let skip_lookups = !result.rejection_queries.is_empty() || lookups.has_failures();
            if !(request.acks != 0 && result.has_violations() && skip_lookups) {
                if !lookups.should_fail_open(&result.pending_queries) {
                    lookups.set_requester(&self.enforced_requester);
                    return Ok(result.pending_queries);
                }
                server
                    .telemetry
                    .record_unchecked_batch(&topic.telemetry, UncheckedCause::RegistryDown);
            }
        }
        if result.pending_queries.is_empty()
            || result.has_violations() && mode == PolicyMode::Enforce
        {
            topic.telemetry.record_validated_batch(&result);
        }
        server
            .telemetry
            .record_violations(&topic.telemetry, mode, &result, &client);
        if result.has_violations() && mode == PolicyMode::Enforce {
            let rejections = validation.rejections.get_or_insert_default();
            if let Some(copy) =
                topic.copy_rejected_batch(server, partition, &result, client, request.acks)
            {
                rejections.add_dead_letters(partition_index, copy);
            }
            if request.acks == 0 {
                self.duration_since_yield += MAX_INLINE_DURATION / 4;
                let filtered = topic
                    .remove_invalid_records(server, partition, &result)
                    .await?;
                rejections.replace_batch(partition_index, filtered);
            } else {
                rejections.reject_batch(partition_index, result);
            }
        }
        Ok(Vec::new())
    }

    /// Registers the request with the session. Returns the bytes to forward instead of the request,
    /// which may be empty, or `None` to forward it unchanged.
    #[inline]
    pub(crate) fn finish_request(
        &mut self,
        request: &ParsedProduceRequest<'_>,
        validation: &mut RequestValidationState,
    ) -> Result<Option<Vec<u8>>, ProduceError> {
        if validation.rejections.is_some() || self.rewriter.may_rewrite(request) {
            let rejections = validation.rejections.take().unwrap_or_default();
            return self.rewriter.rewrite_request(request, *rejections);
        }
        if request.acks != 0 {
            self.connection
                .lock()
                .session
                .register_produce(request.prefix, Vec::new());
        }
        Ok(None)
    }
}
