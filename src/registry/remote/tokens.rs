//! Fetches and caches bearer tokens.

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Client, ClientBuilder};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::error::RegistryUnavailable;
use super::grant::OAuthGrant;
use super::transport::{build_sensitive_header, execute_request};
use crate::registry::error::RegistrySetupError;

const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// Used if the token response has no `expires_in`.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(600);
const MAX_LIFETIME: Duration = Duration::from_secs(86_400);
/// A token younger than this is not invalidated, so a registry that rejects every token does not
/// cause a token request per call.
const MIN_LIFETIME: Duration = Duration::from_secs(2);

pub(super) struct BearerTokenProvider {
    client: Client,
    grant: OAuthGrant,
    cached_token: Mutex<Option<CachedBearerToken>>,
}

struct CachedBearerToken {
    value: HeaderValue,
    fetched_at: Instant,
    renew_at: Instant,
    expires_at: Instant,
}

impl BearerTokenProvider {
    pub(super) fn new(
        mut client_builder: ClientBuilder,
        grant: OAuthGrant,
    ) -> Result<Self, RegistrySetupError> {
        if matches!(grant, OAuthGrant::ManagedIdentity { .. }) {
            // The endpoint is local to the machine. An HTTP proxy would query its own machine's
            // endpoint.
            client_builder = client_builder.no_proxy();
        }
        Ok(Self {
            client: client_builder.build()?,
            grant,
            cached_token: Mutex::default(),
        })
    }

    /// Returns the `Authorization` value, renewing the token if it is due. If renewal fails, the
    /// cached token is used until it expires.
    pub(super) async fn get_token(&self) -> Result<HeaderValue, RegistryUnavailable> {
        let mut cached_token = self.cached_token.lock().await;
        if let Some(token) = cached_token
            .as_ref()
            .filter(|token| Instant::now() < token.renew_at)
        {
            return Ok(token.value.clone());
        }
        match (self.fetch_token().await, cached_token.as_mut()) {
            (Ok(token), _) => Ok(cached_token.insert(token).value.clone()),
            (Err(_), Some(old_token)) if Instant::now() < old_token.expires_at => {
                old_token.renew_at = old_token
                    .expires_at
                    .min(Instant::now() + RENEWAL_MARGIN / 10);
                Ok(old_token.value.clone())
            }
            (Err(error), _) => Err(RegistryUnavailable::TokenRequest(error.into())),
        }
    }

    pub(super) async fn invalidate_token(&self) {
        self.cached_token
            .lock()
            .await
            .take_if(|token| token.fetched_at.elapsed() > MIN_LIFETIME);
    }

    async fn fetch_token(&self) -> Result<CachedBearerToken, RegistryUnavailable> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct TokenResponse {
            access_token: Option<String>,
            /// A number of seconds. Azure's metadata service sends it as a string.
            expires_in: serde_json::Value,
            error: String,
        }
        let request = self.grant.build_token_request(&self.client)?.build()?;
        let response = execute_request(&self.client, request).await?;
        let token_response: TokenResponse = response.parse_json().unwrap_or_default();
        let Some(value) = token_response
            .access_token
            .and_then(|token| build_sensitive_header(format!("Bearer {token}")))
        else {
            return Err(RegistryUnavailable::TokenDenied {
                url: response.url.into(),
                status: response.status,
                error_code: token_response.error,
            });
        };
        let lifetime_seconds = token_response
            .expires_in
            .as_u64()
            .or_else(|| token_response.expires_in.as_str()?.parse().ok());
        let lifetime = lifetime_seconds
            .map_or(DEFAULT_LIFETIME, Duration::from_secs)
            .min(MAX_LIFETIME);
        let fetched_at = Instant::now();
        Ok(CachedBearerToken {
            value,
            fetched_at,
            renew_at: fetched_at + lifetime - RENEWAL_MARGIN.min(lifetime / 2),
            expires_at: fetched_at + lifetime,
        })
    }
}
