//! A simulated Confluent registry, injected as the transport.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Request, StatusCode, Url};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::registry::RegistryUnavailable;
use crate::registry::remote::transport::{HttpResponse, Transport};

const LATENCY: Duration = Duration::from_millis(30);
/// The id of the first schema.
pub(super) const FIRST_ID: u32 = 100_000;

#[derive(Default)]
pub(super) struct SimulatedRegistry(pub(super) Mutex<RegistryState>);

#[derive(Default)]
pub(super) struct RegistryState {
    /// The subject, version and document of each schema, indexed by `id - FIRST_ID`.
    schemas: Vec<(String, usize, Value)>,
    /// The live ids of each subject, by version.
    subjects: BTreeMap<String, BTreeMap<usize, u32>>,
    pub(super) listing: ListingBehaviour,
    /// The status and `Retry-After` header of every response.
    pub(super) fault: Option<(u16, Option<&'static str>)>,
    /// Calls beyond this many in one second get HTTP 429.
    pub(super) rate_limit: Option<usize>,
    accepted_times: VecDeque<Instant>,
    pub(super) call_count: usize,
    pub(super) listing_count: usize,
    pub(super) throttled_count: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum ListingBehaviour {
    #[default]
    Complete,
    Forbidden,
    /// Omits every subject that contains the digit 7.
    Filtered,
    /// Returns the first 25 versions, whatever the parameters are.
    IgnoresParameters,
}

impl SimulatedRegistry {
    /// Registers the next version of `TOPIC-value`, and returns its id.
    pub(super) fn register_schema(&self, topic: &str, reference_count: usize) -> u32 {
        let mut state = self.0.lock();
        let (id, subject) = (
            FIRST_ID + state.schemas.len() as u32,
            format!("{topic}-value"),
        );
        let references: Vec<_> = (0..reference_count)
            .map(|index| json!({ "name": format!("shared{index}"), "subject": format!("shared{index}-value"), "version": 1 }))
            .collect();
        let schema = json!({ "type": "enum", "name": format!("Enum{id}"), "symbols": ["A"] });
        let versions = state.subjects.entry(subject.clone()).or_default();
        let version = versions.keys().max().map_or(1, |version| version + 1);
        versions.insert(version, id);
        let document = json!({
            "subject": subject, "version": version, "id": id, "schema": schema.to_string(), "references": references
        });
        state.schemas.push((subject, version, document));
        id
    }

    /// Registers one schema for each of `topic_count` topics.
    pub(super) fn register_topics(
        &self,
        topic_count: usize,
        reference_count: usize,
    ) -> Vec<(String, u32)> {
        for index in 0..reference_count {
            self.register_schema(&format!("shared{index}"), 0);
        }
        let topics = (0..topic_count).map(|index| format!("topic{index}"));
        topics
            .map(|topic| (topic.clone(), self.register_schema(&topic, reference_count)))
            .collect()
    }

    pub(super) fn delete_schema(&self, id: u32) {
        let state = &mut *self.0.lock();
        let (subject, version, _) = &state.schemas[(id - FIRST_ID) as usize];
        state.subjects.get_mut(subject).unwrap().remove(version);
    }

    pub(super) fn get_call_count(&self) -> usize {
        self.0.lock().call_count
    }

    pub(super) fn new() -> Arc<Self> {
        Arc::default()
    }
}

impl Transport for SimulatedRegistry {
    fn send_request(
        &self,
        request: Request,
    ) -> BoxFuture<'_, Result<HttpResponse, RegistryUnavailable>> {
        Box::pin(async move {
            let url = request.url().clone();
            let (status, retry_after, body) = self.0.lock().handle_request(&url);
            sleep(LATENCY).await;
            Ok(HttpResponse {
                url,
                status: StatusCode::from_u16(status).unwrap(),
                body: body.to_string().into(),
                headers: HeaderMap::from_iter(
                    retry_after.map(|value| (RETRY_AFTER, value.parse().unwrap())),
                ),
            })
        })
    }
}

impl RegistryState {
    fn handle_request(&mut self, url: &Url) -> (u16, Option<&'static str>, Value) {
        self.call_count += 1;
        if let Some((status, retry_after)) = self.fault {
            return (status, retry_after, Value::Null);
        }
        self.accepted_times
            .retain(|time| time.elapsed() < Duration::from_secs(1));
        if self
            .rate_limit
            .is_some_and(|limit| self.accepted_times.len() >= limit)
        {
            self.throttled_count += 1;
            return (429, Some("1"), Value::Null);
        }
        self.accepted_times.push_back(Instant::now());
        if url.path() == "/schemas" {
            self.listing_count += 1;
            if self.listing == ListingBehaviour::Forbidden {
                return (403, None, Value::Null);
            }
        }
        match self.build_body(url) {
            Some(body) => (200, None, body),
            None if url.path().starts_with("/associations") => {
                (404, None, json!({ "error_code": 404 }))
            }
            None => (404, None, json!({ "error_code": 40403 })),
        }
    }

    fn build_body(&self, url: &Url) -> Option<Value> {
        let params: HashMap<_, _> = url.query_pairs().collect();
        let get_number = |name: &str| {
            params
                .get(name)
                .map(|value| value.parse::<usize>().unwrap())
        };
        let get_schema = |id: u32| self.schemas.get(id.checked_sub(FIRST_ID)? as usize);
        let offset = get_number("offset").unwrap_or(0);
        Some(match url.path_segments()?.collect::<Vec<_>>()[..] {
            ["contexts"] => json!(["."]),
            ["schemas"] => {
                let (is_latest_only, offset, limit) = match self.listing {
                    ListingBehaviour::IgnoresParameters => (false, 0, 25),
                    _ => (
                        params.contains_key("latestOnly"),
                        offset,
                        get_number("limit")?.min(1000),
                    ),
                };
                let ids = (self.subjects.iter())
                    .filter(|(subject, _)| {
                        self.listing != ListingBehaviour::Filtered || !subject.contains('7')
                    })
                    .flat_map(|(_, ids)| {
                        ids.values().skip(if is_latest_only {
                            ids.len().saturating_sub(1)
                        } else {
                            0
                        })
                    });
                ids.skip(offset)
                    .take(limit)
                    .map(|&id| get_schema(id).unwrap().2.clone())
                    .collect()
            }
            ["schemas", "ids", id] => get_schema(id.parse().ok()?)?.2.clone(),
            ["schemas", "ids", id, "versions"] => {
                let (subject, version, _) = get_schema(id.parse().ok()?)?;
                let is_listed =
                    params.contains_key("deleted") || self.subjects[subject].contains_key(version);
                let row = json!({ "subject": subject, "version": version });
                (is_listed && offset == 0)
                    .then_some(row)
                    .into_iter()
                    .collect()
            }
            ["subjects", subject, "versions", version] => {
                let ids = self.subjects.get(subject)?;
                let id = version
                    .parse::<usize>()
                    .map_or(ids.values().next_back(), |version| ids.get(&version))?;
                get_schema(*id)?.2.clone()
            }
            _ => return None,
        })
    }
}
