//! Builds the token request of each supported grant: OAuth client credentials, and Azure's managed
//! identity.

use std::sync::Arc;

use reqwest::{Client, RequestBuilder};

use super::error::RegistryUnavailable;
use crate::config::{OAuthConfig, Secret};
use crate::registry::error::RegistrySetupError;
use crate::schema::framing::FramingDialect;

const AZURE_RESOURCE: &str = "https://eventhubs.azure.net";
pub(super) const AZURE_SCOPE: &str = "https://eventhubs.azure.net/.default";

pub(super) enum OAuthGrant {
    /// RFC 6749's preferred form, with the secret in a Basic header.
    Basic {
        url: String,
        client_id: String,
        secret: Secret,
        scope: Option<String>,
    },
    /// Microsoft Entra's form. `credential_field` is the form field for `credential`, which is a
    /// client secret or a federated token.
    Entra {
        url: String,
        client_id: String,
        credential_field: &'static str,
        credential: Secret,
        scope: String,
    },
    ManagedIdentity {
        url: String,
        client_id: Option<String>,
        api_version: &'static str,
        header: (&'static str, String),
    },
}

impl OAuthGrant {
    pub(super) fn from_oauth(
        oauth: &OAuthConfig,
        dialect: FramingDialect,
    ) -> Result<Self, RegistrySetupError> {
        oauth.client_secret.read_value()?;
        let (url, client_id) = (oauth.token_url.clone(), oauth.client_id.read_value()?);
        let (secret, scope) = (oauth.client_secret.clone(), oauth.scope.clone());
        Ok(match dialect {
            FramingDialect::Azure => {
                let scope = scope.unwrap_or(AZURE_SCOPE.into());
                Self::Entra {
                    url,
                    client_id,
                    credential_field: "client_secret",
                    credential: secret,
                    scope,
                }
            }
            _ => Self::Basic {
                url,
                client_id,
                secret,
                scope,
            },
        })
    }

    /// Builds the token request. Secrets are read on every call, because platforms rotate the files
    /// that hold them.
    pub(super) fn build_token_request(
        &self,
        client: &Client,
    ) -> Result<RequestBuilder, RegistryUnavailable> {
        const GRANT_TYPE_PARAM: (&str, &str) = ("grant_type", "client_credentials");
        const JWT_ASSERTION_PARAM: (&str, &str) = (
            "client_assertion_type",
            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        );
        let read_secret = |secret: &Secret| {
            secret
                .read_value()
                .map_err(|error| RegistryUnavailable::UnreadableSecret(Arc::new(error)))
        };
        Ok(match self {
            Self::Basic {
                url,
                client_id,
                secret,
                scope,
            } => {
                let form: Vec<_> = [GRANT_TYPE_PARAM]
                    .into_iter()
                    .chain(scope.as_deref().map(|scope| ("scope", scope)))
                    .collect();
                client
                    .post(url)
                    .basic_auth(client_id, Some(read_secret(secret)?))
                    .form(&form)
            }
            Self::Entra {
                url,
                client_id,
                credential_field,
                credential,
                scope,
            } => {
                let credential = read_secret(credential)?;
                let mut form = vec![
                    GRANT_TYPE_PARAM,
                    ("client_id", client_id),
                    ("scope", scope),
                    (credential_field, &credential),
                ];
                form.extend(
                    (*credential_field == "client_assertion").then_some(JWT_ASSERTION_PARAM),
                );
                client.post(url).form(&form)
            }
            Self::ManagedIdentity {
                url,
                client_id,
                api_version,
                header,
            } => {
                let mut params = vec![("api-version", *api_version), ("resource", AZURE_RESOURCE)];
                params.extend(
                    client_id
                        .as_deref()
                        .map(|client_id| ("client_id", client_id)),
                );
                client.get(url).query(&params).header(header.0, &header.1)
            }
        })
    }
}
