//! Selects the Azure credential from the platform's environment variables, as Azure's SDKs do.

use super::grant::{AZURE_SCOPE, OAuthGrant};
use crate::config::Secret;
use crate::registry::error::RegistrySetupError;

pub(super) fn read_azure_grant() -> Result<OAuthGrant, RegistrySetupError> {
    let get_env = |name| {
        std::env::var(name)
            .ok()
            .filter(|value: &String| !value.is_empty())
    };
    let get_host_from_env = |name, default: &str| {
        get_env(name)
            .unwrap_or(default.into())
            .trim_end_matches('/')
            .to_owned()
    };
    let secret = get_env("AZURE_CLIENT_SECRET").map(|text| ("client_secret", Secret::Text(text)));
    let federated_token = get_env("AZURE_FEDERATED_TOKEN_FILE")
        .map(|file| ("client_assertion", Secret::File { file: file.into() }));
    let client_id = get_env("AZURE_CLIENT_ID");
    if let Some((credential_field, credential)) = secret.or(federated_token) {
        let Some((tenant, client_id)) = get_env("AZURE_TENANT_ID").zip(client_id) else {
            return Err(RegistrySetupError::IncompleteAzureEnvironment);
        };
        let authority =
            get_host_from_env("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com");
        let url = format!("{authority}/{tenant}/oauth2/v2.0/token");
        return Ok(OAuthGrant::Entra {
            url,
            client_id,
            credential_field,
            credential,
            scope: AZURE_SCOPE.into(),
        });
    }
    let (url, api_version, header) =
        match get_env("IDENTITY_ENDPOINT").zip(get_env("IDENTITY_HEADER")) {
            Some((url, credential)) => (url, "2019-08-01", ("x-identity-header", credential)),
            None => {
                let host = get_host_from_env(
                    "AZURE_POD_IDENTITY_AUTHORITY_HOST",
                    "http://169.254.169.254",
                );
                (
                    format!("{host}/metadata/identity/oauth2/token"),
                    "2018-02-01",
                    ("metadata", "true".into()),
                )
            }
        };
    Ok(OAuthGrant::ManagedIdentity {
        url,
        client_id,
        api_version,
        header,
    })
}
