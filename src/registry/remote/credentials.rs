//! Authenticates the proxy's requests to a registry.

use std::error::Error;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, PayloadHash, RequestSigner};
use reqsign_core::{Context, OsEnv, Signer};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{ClientBuilder, Request};

use super::azure_identity::read_azure_grant;
use super::error::RegistryUnavailable;
use super::grant::OAuthGrant;
use super::tokens::BearerTokenProvider;
use super::transport::build_sensitive_header;
use crate::config::{RegistryAuth, RemoteRegistryConfig};
use crate::registry::error::RegistrySetupError;
use crate::schema::framing::FramingDialect;
use crate::storage::compute_sha256_hex;

pub(super) enum RegistryCredentials {
    None,
    StaticHeader(HeaderValue),
    BearerToken(Box<BearerTokenProvider>),
    Aws(Signer<Credential>),
}

impl RegistryCredentials {
    /// `client_builder` is for requests to the credential issuer.
    pub(super) fn new(
        settings: &RemoteRegistryConfig,
        client_builder: ClientBuilder,
    ) -> Result<Self, RegistrySetupError> {
        let build_static_header = |value| {
            build_sensitive_header(value)
                .map(Self::StaticHeader)
                .ok_or(RegistrySetupError::InvalidCredentials)
        };
        match (&settings.auth, settings.kind) {
            (Some(RegistryAuth::Basic { username, password }), _) => {
                let user_and_password =
                    format!("{}:{}", username.read_value()?, password.read_value()?);
                build_static_header(format!("Basic {}", STANDARD.encode(user_and_password)))
            }
            (Some(RegistryAuth::Bearer { token }), _) => {
                build_static_header(format!("Bearer {}", token.read_value()?))
            }
            (Some(RegistryAuth::OAuth(oauth)), dialect) => Ok(Self::BearerToken(
                BearerTokenProvider::new(client_builder, OAuthGrant::from_oauth(oauth, dialect)?)?
                    .into(),
            )),
            (None, FramingDialect::Azure) => Ok(Self::BearerToken(
                BearerTokenProvider::new(client_builder, read_azure_grant()?)?.into(),
            )),
            (None, FramingDialect::Glue) => {
                let context = Context::new()
                    .with_env(OsEnv)
                    .with_crypto(reqsign_crypto_rustcrypto::RustCryptoProvider::new())
                    .with_file_read(reqsign_file_read_tokio::TokioFileRead)
                    .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
                    .with_http_send(reqsign_http_send_reqwest::ReqwestHttpSend::new(
                        client_builder.build()?,
                    ));
                let signer =
                    RequestSigner::new("glue", settings.region.as_deref().unwrap_or_default());
                Ok(Self::Aws(Signer::new(
                    context,
                    DefaultCredentialProvider::new(),
                    signer,
                )))
            }
            (None, FramingDialect::Confluent) => Ok(Self::None),
        }
    }

    pub(super) async fn authorize_request(
        &self,
        mut request: Request,
    ) -> Result<Request, RegistryUnavailable> {
        let authorization = match self {
            Self::None => return Ok(request),
            Self::Aws(signer) => {
                return sign_aws_request(signer, request)
                    .await
                    .map_err(|error| RegistryUnavailable::AwsSigning(Arc::from(error)));
            }
            Self::StaticHeader(value) => value.clone(),
            Self::BearerToken(provider) => provider.get_token().await?,
        };
        request.headers_mut().insert(AUTHORIZATION, authorization);
        Ok(request)
    }

    /// Called when the registry rejects the credentials. Discards the cached bearer token, if there
    /// is one.
    pub(super) async fn invalidate_token(&self) {
        if let Self::BearerToken(provider) = self {
            provider.invalidate_token().await;
        }
    }
}

async fn sign_aws_request(
    signer: &Signer<Credential>,
    request: Request,
) -> Result<Request, Box<dyn Error + Send + Sync>> {
    let hash = compute_sha256_hex(
        request
            .body()
            .and_then(reqwest::Body::as_bytes)
            .unwrap_or_default(),
    );
    let (mut parts, body) = http::Request::try_from(request)?.into_parts();
    parts.extensions.insert(PayloadHash::new(hash)?);
    signer.sign(&mut parts, None).await?;
    Ok(Request::try_from(http::Request::from_parts(parts, body))?)
}
