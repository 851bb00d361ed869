//! Sends one HTTP request, to a registry or a token issuer, within the time and size limits.

use std::time::Duration;

use bytesize::ByteSize;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, ClientBuilder, Request, StatusCode, Url};

use super::error::RegistryUnavailable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 32 << 20;

/// Sends requests to a registry. Tests substitute a registry that runs in process.
pub(crate) trait Transport: Send + Sync {
    fn send_request(
        &self,
        request: Request,
    ) -> BoxFuture<'_, Result<HttpResponse, RegistryUnavailable>>;
}

pub(crate) struct HttpResponse {
    pub(crate) url: Url,
    pub(crate) status: StatusCode,
    pub(crate) body: Vec<u8>,
    pub(crate) headers: HeaderMap,
}

pub(super) async fn execute_request(
    client: &Client,
    request: Request,
) -> Result<HttpResponse, RegistryUnavailable> {
    let mut response = client.execute(request).await?;
    let mut buffered = HttpResponse {
        url: response.url().clone(),
        status: response.status(),
        body: Vec::new(),
        headers: std::mem::take(response.headers_mut()),
    };
    while let Some(chunk) = response.chunk().await? {
        buffered.body.extend_from_slice(&chunk);
        if buffered.body.len() > MAX_BODY_BYTES {
            return Err(RegistryUnavailable::ResponseTooLarge {
                url: buffered.url.into(),
                limit: ByteSize(MAX_BODY_BYTES as u64),
            });
        }
    }
    Ok(buffered)
}

impl HttpResponse {
    pub(super) fn get_header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The delay in the `Retry-After` header, which holds either seconds or a date.
    pub(super) fn get_retry_after(&self) -> Option<Duration> {
        let text = self.get_header("retry-after")?.trim();
        if let Ok(seconds) = text.parse() {
            return Some(Duration::from_secs(seconds));
        }
        let retry_at = DateTimeParser::new().parse_timestamp(text).ok()?;
        retry_at.duration_since(Timestamp::now()).try_into().ok()
    }

    pub(super) fn parse_json<T: serde::de::DeserializeOwned>(
        &self,
    ) -> Result<T, RegistryUnavailable> {
        serde_json::from_slice(&self.body).map_err(|_| self.to_error())
    }

    /// The error for a response that the caller did not expect.
    pub(super) fn to_error(&self) -> RegistryUnavailable {
        RegistryUnavailable::UnexpectedResponse {
            url: self.url.clone().into(),
            status: self.status,
        }
    }
}

/// Redirects are disabled, because one could send `registry.headers` or a client secret to another
/// host.
pub(super) fn create_http_client_builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("schemagate/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
}

pub(super) fn build_sensitive_header(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
