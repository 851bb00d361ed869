//! Sends requests to a registry over the network, with its TLS settings, headers and credentials.

use futures_util::future::BoxFuture;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity, Request, StatusCode};

use super::credentials::RegistryCredentials;
use super::error::RegistryUnavailable;
use super::transport::{
    HttpResponse, Transport, build_sensitive_header, create_http_client_builder, execute_request,
};
use crate::config::RemoteRegistryConfig;
use crate::net::tls;
use crate::registry::error::RegistrySetupError;

pub(crate) struct NetworkTransport {
    client: Client,
    credentials: RegistryCredentials,
}

impl NetworkTransport {
    pub(crate) fn new(settings: &RemoteRegistryConfig) -> Result<Self, RegistrySetupError> {
        // Without this header, Confluent Cloud omits newer fields from its responses.
        let unknown_fields = HeaderName::from_static("confluent-accept-unknown-properties");
        let mut headers =
            HeaderMap::from_iter([(unknown_fields, HeaderValue::from_static("true"))]);
        for (name, value) in &settings.headers {
            let build_header_error = || RegistrySetupError::InvalidHeader { name: name.clone() };
            let value =
                build_sensitive_header(value.read_value()?).ok_or_else(build_header_error)?;
            headers.insert(
                HeaderName::try_from(name).map_err(|_| build_header_error())?,
                value,
            );
        }
        let mut root_certificates = Vec::new();
        let (mut registry_builder, mut identity_provider_builder) = (
            create_http_client_builder().default_headers(headers),
            create_http_client_builder(),
        );
        if let Some(ca) = &settings.tls.ca {
            for certificate in tls::load_certificates(ca)? {
                root_certificates.push(Certificate::from_der(&certificate)?);
            }
            registry_builder = registry_builder.tls_certs_only(root_certificates.clone());
            identity_provider_builder =
                identity_provider_builder.tls_certs_merge(root_certificates);
        }
        if let Some((cert, key)) = settings.tls.cert.as_ref().zip(settings.tls.key.as_ref()) {
            tls::load_key_pair(cert, key)?;
            let read_file = |path: &std::path::Path| {
                std::fs::read(path).map_err(|error| RegistrySetupError::UnreadableFile {
                    path: path.into(),
                    error,
                })
            };
            let pem = [read_file(cert)?, read_file(key)?].join(&b'\n');
            registry_builder = registry_builder.identity(Identity::from_pem(&pem)?);
        }
        Ok(Self {
            client: registry_builder.build()?,
            credentials: RegistryCredentials::new(settings, identity_provider_builder)?,
        })
    }
}

impl Transport for NetworkTransport {
    fn send_request(
        &self,
        request: Request,
    ) -> BoxFuture<'_, Result<HttpResponse, RegistryUnavailable>> {
        Box::pin(async move {
            let request = self.credentials.authorize_request(request).await?;
            let response = execute_request(&self.client, request).await?;
            if response.status == StatusCode::UNAUTHORIZED {
                self.credentials.invalidate_token().await;
            }
            Ok(response)
        })
    }
}
