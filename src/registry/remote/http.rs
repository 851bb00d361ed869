//! The HTTP client for a registry: builds requests, and sends them within the rate limit.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Request, StatusCode, Url};

use super::error::RegistryUnavailable;
use super::rate_limiter::RateLimiter;
use super::references::ReferenceCache;
use super::ticket::Ticket;
use super::transport::{HttpResponse, Transport};
use crate::telemetry::Telemetry;

/// The pause after a throttled call whose response has no `Retry-After`.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_millis(250);
/// Bounds pagination if a server always returns another page.
pub(crate) const MAX_PAGES: usize = 200;
/// `Url` alone leaves `[`, `]` and `|` unencoded, which servers reject, and `;` and `+`, to which
/// they give a meaning.
const ENCODED_CHARS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':')
    .remove(b'$');

pub(crate) struct RegistryHttpClient {
    transport: Arc<dyn Transport>,
    pub(crate) limiter: Arc<RateLimiter>,
    pub(super) references: ReferenceCache,
    telemetry: Arc<Telemetry>,
}

/// One of a registry's URLs, with the ticket of the lookup that uses it.
pub(crate) struct RegistryEndpoint<'a> {
    pub(crate) http: &'a RegistryHttpClient,
    pub(crate) base_url: &'a Url,
    pub(crate) ticket: &'a Arc<Ticket>,
}

impl RegistryHttpClient {
    pub(crate) fn new(
        transport: Arc<dyn Transport>,
        max_rate: u32,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        Self {
            transport,
            limiter: RateLimiter::new(max_rate),
            references: ReferenceCache::new(),
            telemetry,
        }
    }

    fn record_call(&self, outcome: &str) {
        (self.telemetry.metrics.registry_calls)
            .with_label_values(&[outcome])
            .inc();
    }
}

impl RegistryEndpoint<'_> {
    /// Builds a GET request. Each element of `path` is percent-encoded as one segment.
    pub(super) fn build_get_request(&self, path: &[&str], params: &[(&str, &str)]) -> Request {
        let mut url = self.base_url.clone();
        let encode_text = |text: &str| utf8_percent_encode(text, ENCODED_CHARS).to_string();
        let segments: Vec<_> = path.iter().copied().map(encode_text).collect();
        let base_path = self.base_url.path().trim_end_matches('/');
        url.set_path(&format!("{base_path}/{}", segments.join("/")));
        let pairs = params
            .iter()
            .map(|(name, value)| format!("{name}={}", encode_text(value)));
        let pairs: Vec<_> = self
            .base_url
            .query()
            .map(str::to_owned)
            .into_iter()
            .chain(pairs)
            .collect();
        url.set_query((!pairs.is_empty()).then(|| pairs.join("&")).as_deref());
        Request::new(Method::GET, url)
    }

    /// Sends `request` within the rate limits, and passes the response to `parse_response`. `None`
    /// means that the registry itself reported not found.
    pub(super) async fn send_and_parse<T>(
        &self,
        request: Request,
        parse_response: impl FnOnce(HttpResponse) -> Result<Option<T>, RegistryUnavailable>,
    ) -> Result<Option<T>, RegistryUnavailable> {
        let retry = request.try_clone();
        let mut response = self.send_request(request).await;
        // One retry keeps the lookup's earlier calls from being wasted by a brief throttling.
        if let Some(retry) = retry
            && response.as_ref().is_ok_and(is_throttled)
        {
            self.http.record_call("error");
            response = self.send_request(retry).await;
        }
        let result = response.and_then(parse_response);
        if matches!(&result, Err(RegistryUnavailable::GlueException { error_type }) if error_type == "ThrottlingException")
        {
            self.http.limiter.record_throttling(DEFAULT_RETRY_AFTER);
        }
        self.http.record_call(match &result {
            Ok(Some(_)) => "ok",
            Ok(None) => "not_found",
            Err(_) => "error",
        });
        result
    }

    async fn send_request(&self, request: Request) -> Result<HttpResponse, RegistryUnavailable> {
        let limiter = &self.http.limiter;
        limiter.acquire_permit(self.ticket).await;
        let response = self.http.transport.send_request(request).await?;
        if is_throttled(&response) {
            limiter.record_throttling(response.get_retry_after().unwrap_or(DEFAULT_RETRY_AFTER));
        }
        Ok(response)
    }
}

fn is_throttled(response: &HttpResponse) -> bool {
    response.status == StatusCode::TOO_MANY_REQUESTS
}
