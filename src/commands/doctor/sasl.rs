//! Authenticates with the SASL credentials in `kafka.client` on a raw connection, for the one
//! request that librdkafka cannot send: a Produce without records.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::brokers::send_request;
use crate::config::{ConfigError, KafkaConfig};
use crate::net::Stream;

/// Kafka's maximum. Without a limit, a peer could make key derivation take arbitrarily long.
const MAX_SCRAM_ITERATIONS: u32 = 16_384;

#[derive(Debug, thiserror::Error)]
pub(super) enum SaslError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("this check authenticates with PLAIN or SCRAM only, not {0}")]
    UnsupportedMechanism(String),
    #[error("the broker has not enabled {0}, which is the sasl.mechanism in kafka.client")]
    MechanismNotEnabled(String),
    #[error("cannot generate a random SCRAM nonce")]
    NonceGeneration,
    #[error("the broker's SCRAM challenge is malformed")]
    MalformedChallenge,
    #[error("the broker rejected the credentials in kafka.client with error {error_code}")]
    Rejected { error_code: i16 },
}

pub(super) async fn authenticate_connection(
    stream: &mut Stream,
    kafka: &KafkaConfig,
) -> Result<(), SaslError> {
    let get_setting = |name: &str| {
        let secret = kafka.client.get(name);
        secret.map(|secret| secret.read_value()).transpose()
    };
    let Some(mechanism) = get_setting("sasl.mechanism")?.or(get_setting("sasl.mechanisms")?) else {
        return Ok(());
    };
    let scram_algorithms = match mechanism.as_str() {
        "PLAIN" => None,
        "SCRAM-SHA-256" => Some((hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256)),
        "SCRAM-SHA-512" => Some((hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512)),
        _ => return Err(SaslError::UnsupportedMechanism(mechanism)),
    };
    let username = get_setting("sasl.username")?.unwrap_or_default();
    let password = get_setting("sasl.password")?.unwrap_or_default();
    let handshake = SaslHandshakeRequest::default().with_mechanism(mechanism.clone().into());
    let response = send_request(stream, &handshake, 1).await?;
    if response.error_code != 0 {
        return Err(SaslError::MechanismNotEnabled(mechanism));
    }
    let Some((hmac_algorithm, pbkdf2_algorithm)) = scram_algorithms else {
        return exchange_sasl_token(stream, format!("\0{username}\0{password}"))
            .await
            .map(drop);
    };

    // RFC 5802.
    let mut nonce = [0; 24];
    rand::fill(&mut nonce).map_err(|_| SaslError::NonceGeneration)?;
    let (username, nonce) = (
        username.replace('=', "=3D").replace(',', "=2C"),
        hex::encode(nonce),
    );
    let client_first_bare = format!("n={username},r={nonce}");
    let server_first = exchange_sasl_token(stream, format!("n,,{client_first_bare}")).await?;
    let get_attribute = |name| {
        server_first
            .split(',')
            .find_map(|attribute| attribute.strip_prefix(name))
    };
    let iterations = get_attribute("i=").and_then(|digits| digits.parse::<NonZeroU32>().ok());
    let (Some(nonce), Some(salt), Some(iterations)) = (
        get_attribute("r=").filter(|server_nonce| server_nonce.starts_with(&nonce)),
        get_attribute("s=").and_then(|encoded| BASE64.decode(encoded).ok()),
        iterations.filter(|count| count.get() <= MAX_SCRAM_ITERATIONS),
    ) else {
        return Err(SaslError::MalformedChallenge);
    };
    let mut salted_password = vec![0; hmac_algorithm.digest_algorithm().output_len()];
    pbkdf2::derive(
        pbkdf2_algorithm,
        iterations,
        &salt,
        password.as_bytes(),
        &mut salted_password,
    );
    let compute_hmac = |key: &[u8], message: &str| {
        hmac::sign(&hmac::Key::new(hmac_algorithm, key), message.as_bytes())
    };
    let client_key = compute_hmac(&salted_password, "Client Key");
    let stored_key = digest::digest(hmac_algorithm.digest_algorithm(), client_key.as_ref());
    let client_final_without_proof = format!("c=biws,r={nonce}");
    let signature = compute_hmac(
        stored_key.as_ref(),
        &format!("{client_first_bare},{server_first},{client_final_without_proof}"),
    );
    let proof: Vec<_> = client_key
        .as_ref()
        .iter()
        .zip(signature.as_ref())
        .map(|(key_byte, signature_byte)| key_byte ^ signature_byte)
        .collect();
    exchange_sasl_token(
        stream,
        format!("{client_final_without_proof},p={}", BASE64.encode(proof)),
    )
    .await
    .map(drop)
}

async fn exchange_sasl_token(stream: &mut Stream, token: String) -> Result<String, SaslError> {
    let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
    let response = send_request(stream, &request, 0).await?;
    match response.error_code {
        0 => Ok(String::from_utf8_lossy(&response.auth_bytes).into()),
        error_code => Err(SaslError::Rejected { error_code }),
    }
}
