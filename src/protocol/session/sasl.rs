//! Passively tracks SASL authentication, to determine its framing and the principal.
//!
//! No response reports the principal, so it is inferred from the first token. It is unverified
//! until the broker has authenticated the connection. Tokens are never stored.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::messages::{
    ApiKey, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use kafka_protocol::protocol::{Decodable, HeaderVersion};

use super::error::ProtocolError;
use super::response::DecodedResponse;
use crate::protocol::wire::WireFormatError;
use crate::protocol::wire::frame::{LENGTH_PREFIX_SIZE, RequestHeaderPrefix};

const MAX_USERNAME_LEN: usize = 256;

#[derive(Debug, Default)]
pub(super) struct SaslTracker {
    /// Set from a handshake until the token that follows it.
    pending_mechanism: Option<SaslMechanism>,
    /// The number of raw tokens still expected. After a v0 handshake, tokens have no Kafka header.
    /// They are counted because relaying any further frame unparsed would let a Produce request
    /// bypass validation.
    remaining_raw_tokens: u8,
    claimed_username: Option<String>,
}

#[derive(Clone, Copy, Debug)]
enum SaslMechanism {
    Plain,
    Scram,
    OAuthBearer,
}

impl SaslTracker {
    pub(super) fn expects_raw_token(&self) -> bool {
        self.remaining_raw_tokens > 0
    }

    pub(super) fn format_principal(&self) -> Option<Arc<str>> {
        self.claimed_username
            .as_ref()
            .map(|name| format!("User:{name}").into())
    }

    pub(super) fn handle_request(
        &mut self,
        prefix: RequestHeaderPrefix,
        frame: &[u8],
    ) -> Result<(), ProtocolError> {
        if prefix.api_key == ApiKey::SaslAuthenticate as i16 {
            let request: SaslAuthenticateRequest = decode_request(prefix, frame)?;
            self.handle_token(&request.auth_bytes);
            return Ok(());
        }
        let request: SaslHandshakeRequest = decode_request(prefix, frame)?;
        self.claimed_username = None;
        self.pending_mechanism = match request.mechanism.as_str() {
            "PLAIN" => Some(SaslMechanism::Plain),
            "SCRAM-SHA-256" | "SCRAM-SHA-512" => Some(SaslMechanism::Scram),
            "OAUTHBEARER" => Some(SaslMechanism::OAuthBearer),
            _ => None,
        };
        self.remaining_raw_tokens = match (prefix.version, self.pending_mechanism) {
            (1.., _) => 0,
            (_, Some(SaslMechanism::Plain)) => 1,
            (_, Some(SaslMechanism::Scram)) => 2,
            _ => return Err(ProtocolError::UnsupportedSaslV0Mechanism),
        };
        Ok(())
    }

    /// Returns whether the broker accepted the authentication step.
    pub(super) fn handle_response(
        &mut self,
        prefix: RequestHeaderPrefix,
        frame: &[u8],
    ) -> Result<bool, WireFormatError> {
        let error_code = if prefix.api_key == ApiKey::SaslAuthenticate as i16 {
            DecodedResponse::<SaslAuthenticateResponse>::decode(frame, prefix.version)?
                .body
                .error_code
        } else {
            DecodedResponse::<SaslHandshakeResponse>::decode(frame, prefix.version)?
                .body
                .error_code
        };
        if error_code != 0 {
            *self = Self::default();
        }
        Ok(error_code == 0)
    }

    pub(super) fn handle_raw_token(&mut self, token: &[u8]) -> Result<(), WireFormatError> {
        // No valid token starts like a Produce request, regardless of the broker's state.
        if token.starts_with(&(ApiKey::Produce as i16).to_be_bytes()) {
            return Err(WireFormatError("a SASL token has no user name"));
        }
        self.remaining_raw_tokens -= 1;
        self.handle_token(token);
        Ok(())
    }

    fn handle_token(&mut self, token: &[u8]) {
        if let Some(mechanism) = self.pending_mechanism.take() {
            let name = str::from_utf8(token)
                .ok()
                .and_then(|token| mechanism.parse_username(token));
            self.claimed_username = name.filter(|name| name.len() <= MAX_USERNAME_LEN);
        }
    }
}

impl SaslMechanism {
    fn parse_username(self, token: &str) -> Option<String> {
        match self {
            // RFC 4616: authzid NUL user NUL password
            Self::Plain => match token.split('\0').collect::<Vec<_>>()[..] {
                [_, username, _] => Some(username.into()),
                _ => None,
            },
            // RFC 5802: flag,authzid,n=user,r=nonce[,extensions]
            Self::Scram => {
                let username = token.split(',').nth(2)?.strip_prefix("n=")?;
                // With a delegation token the name is the token's id, not its owner.
                let is_delegation_token = token.split(',').any(|field| field == "tokenauth=true");
                (!is_delegation_token).then(|| username.replace("=2C", ",").replace("=3D", "="))
            }
            // RFC 7628: header ^A auth=Bearer JWT ^A ...
            Self::OAuthBearer => {
                #[derive(serde::Deserialize)]
                struct JwtClaims {
                    sub: String,
                }
                let auth = token
                    .split('\x01')
                    .find_map(|pair| pair.strip_prefix("auth="))?;
                let claims = auth.split('.').nth(1)?.trim_end_matches('=');
                let claims = URL_SAFE_NO_PAD.decode(claims).ok()?;
                serde_json::from_slice(&claims)
                    .ok()
                    .map(|JwtClaims { sub }| sub)
            }
        }
    }
}

fn decode_request<T: Decodable + HeaderVersion>(
    prefix: RequestHeaderPrefix,
    frame: &[u8],
) -> Result<T, WireFormatError> {
    let mut remaining = &frame[LENGTH_PREFIX_SIZE..];
    RequestHeader::decode(&mut remaining, T::header_version(prefix.version))
        .and_then(|_| T::decode(&mut remaining, prefix.version))
        .map_err(|_| WireFormatError("a SASL request cannot be decoded"))
}
