//! Sends Produce requests with empty partitions, which write nothing. The responses show whether
//! the broker rejects them as the proxy requires, and whether dead letters could be written.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, TopicName};

use super::brokers::{BrokerConnector, send_request};
use super::diagnostics::{DiagnosticCheck, DiagnosticStatus, Diagnostics, format_name_list};
use super::sasl::{SaslError, authenticate_connection};
use crate::client::metadata::ClusterMetadata;
use crate::config::policy_set::PolicySet;
use crate::config::{HostPort, KafkaConfig, PolicyMode};
use crate::net::Stream;

/// CORRUPT_MESSAGE and INVALID_RECORD, which a broker returns only after authorization succeeds.
const REJECTION_CODES: [i16; 2] = [2, 87];
const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
/// Some brokers log each empty partition, so few topics are probed.
const MAX_PROBED_TOPICS: usize = 5;
/// Keeps a response small.
const TOPICS_PER_REQUEST: usize = 500;

pub(super) async fn check_produce_access(
    connector: &BrokerConnector,
    kafka: &KafkaConfig,
    brokers: &[&HostPort],
    cluster: &ClusterMetadata,
    policies: &PolicySet,
    diagnostics: &mut Diagnostics,
) {
    let patterns = policies
        .as_slice()
        .iter()
        .flat_map(|policy| &policy.patterns);
    let source_topics = (cluster.topics.keys())
        .chain(patterns.filter(|pattern| crate::config::is_valid_topic_name(pattern)));
    let dead_letter_topics: BTreeSet<_> = source_topics
        .filter_map(|topic| {
            let policy = policies
                .find_policy(topic)
                .filter(|policy| policy.mode != PolicyMode::Off)?;
            Some(policy.dead_letter.as_ref()?.format_name(topic))
        })
        .collect();
    let (existing, missing): (Vec<_>, Vec<_>) = (dead_letter_topics.iter().map(String::as_str))
        .partition(|&topic| cluster.topics.contains_key(topic));
    if !missing.is_empty() {
        let fix = "create them, and give kafka.client Write on them";
        let message = format!(
            "missing, or kafka.client lacks Describe: {}; {fix}",
            format_name_list(&missing)
        );
        diagnostics.add_failure(DiagnosticCheck::DeadLetters, message);
    }

    // The proxy's account is most likely to have Write permission on dead-letter topics.
    let mut other_topics: Vec<_> = (cluster.topics.keys().map(String::as_str))
        .filter(|topic| !topic.starts_with('_') && !dead_letter_topics.contains(*topic))
        .collect();
    other_topics.sort_by_key(|topic| policies.find_policy(topic).is_none());
    let probed_topics: Vec<_> = (existing.iter().take(MAX_PROBED_TOPICS))
        .chain(other_topics.iter().take(MAX_PROBED_TOPICS))
        .copied()
        .collect();
    let mut working_stream = None;
    for broker in brokers {
        let connect = async {
            let mut stream = connector.connect_to_broker(broker).await?;
            authenticate_connection(&mut stream, kafka).await?;
            Ok::<_, SaslError>(stream)
        };
        let (status, message) = match connect.await {
            Err(error) => (
                DiagnosticStatus::Warning,
                format!("was not tested: {error}; use another account in kafka.client"),
            ),
            Ok(mut stream) => {
                let error_codes = send_empty_partitions(&mut stream, &probed_topics).await;
                working_stream = working_stream.or(error_codes.is_ok().then_some(stream));
                classify_produce_error_codes(error_codes)
            }
        };
        diagnostics.push(
            DiagnosticCheck::EmptyPartition,
            status,
            format!("{broker} {message}"),
        );
    }
    if !existing.is_empty() {
        let (status, message) = check_dead_letter_topics(working_stream, &existing).await;
        diagnostics.push(DiagnosticCheck::DeadLetters, status, message);
    }
}

fn classify_produce_error_codes(
    error_codes: std::io::Result<Vec<(String, i16)>>,
) -> (DiagnosticStatus, String) {
    const AUDIT_ADVICE: &str = "use audit mode with this broker";
    let error_codes: Vec<_> = match error_codes {
        Ok(error_codes) => error_codes.into_iter().map(|(_, code)| code).collect(),
        Err(error) => {
            return (
                DiagnosticStatus::Failed,
                format!(
                    "does not respond to an empty partition ({error}), so producers would not receive rejections; {AUDIT_ADVICE}"
                ),
            );
        }
    };
    if error_codes
        .iter()
        .any(|code| REJECTION_CODES.contains(code))
    {
        return (DiagnosticStatus::Ok, "rejects an empty partition".into());
    }
    match error_codes.into_iter().find(|&code| code != TOPIC_AUTHORIZATION_FAILED) {
        None => (DiagnosticStatus::Warning, "was not tested, because no topic is writable; give kafka.client Write on one".into()),
        Some(0) => (DiagnosticStatus::Warning, "acknowledges an empty partition; the proxy still reports an error, but reject one record on a test topic before enforcing".into()),
        Some(code) => (DiagnosticStatus::Failed, format!("responds to an empty partition with error {code}, which producers would get instead of a rejection; {AUDIT_ADVICE}")),
    }
}

async fn check_dead_letter_topics(
    stream: Option<Stream>,
    topics: &[&str],
) -> (DiagnosticStatus, String) {
    let error_codes = match stream {
        Some(mut stream) => send_empty_partitions(&mut stream, topics).await.ok(),
        None => None,
    };
    let Some(error_codes) = error_codes else {
        let fix = "watch schemagate_dead_letters_total instead";
        return (
            DiagnosticStatus::Warning,
            format!(
                "Write on {} was not tested; {fix}",
                format_name_list(topics)
            ),
        );
    };
    let denied_topics: Vec<_> = (error_codes.into_iter())
        .filter_map(|(topic, code)| {
            (code != 0 && !REJECTION_CODES.contains(&code)).then_some(topic)
        })
        .collect();
    match denied_topics.is_empty() {
        true => (
            DiagnosticStatus::Ok,
            format!("writable: {}", format_name_list(topics)),
        ),
        false => (
            DiagnosticStatus::Failed,
            format!(
                "not writable: {}; give kafka.client Write on them",
                format_name_list(&denied_topics)
            ),
        ),
    }
}

/// Sends an empty partition 0 to each of `topics`, and returns each topic's error code.
async fn send_empty_partitions(
    stream: &mut Stream,
    topics: &[&str],
) -> std::io::Result<Vec<(String, i16)>> {
    let mut error_codes = Vec::new();
    for topics in topics.chunks(TOPICS_PER_REQUEST) {
        let build_empty_topic_data = |&topic: &&str| {
            let partition = PartitionProduceData::default().with_records(Some(Bytes::new()));
            TopicProduceData::default()
                .with_name(TopicName(topic.to_owned().into()))
                .with_partition_data(vec![partition])
        };
        let request = (ProduceRequest::default().with_acks(1).with_timeout_ms(5000))
            .with_topic_data(topics.iter().map(build_empty_topic_data).collect());
        for topic in send_request(stream, &request, 7).await?.responses {
            let partition_responses = topic.partition_responses.iter();
            error_codes.extend(
                partition_responses.map(|partition| (topic.name.to_string(), partition.error_code)),
            );
        }
    }
    Ok(error_codes)
}
