//! The APIs and versions that the proxy relays.
//!
//! Maximum versions are lowered only for messages that the proxy parses. Minimum versions are never
//! raised: librdkafka disables compression unless Produce v0 is listed, although Kafka 4 itself
//! rejects that version.

use std::ops::RangeInclusive;

use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};

use super::addresses::AddressResponseDecoder;
use super::error::ProtocolError;
use super::response::DecodedResponse;
use crate::protocol::wire::frame::{LENGTH_PREFIX_SIZE, RESPONSE_PREFIX_SIZE, RequestHeaderPrefix};
use crate::protocol::wire::produce;

/// Version 16 puts broker addresses after the records, which would prevent streaming. Consumers
/// lose only the hint about a leader change.
const MAX_FETCH_VERSION: i16 = 15;

/// `None` hides the API from clients: an unknown API might carry records or addresses, and Envelope
/// wraps other requests.
fn get_relayed_versions(api_key: i16) -> Option<(ApiKey, RangeInclusive<i16>)> {
    let api = ApiKey::try_from(api_key).ok()?;
    let decodable_versions = || api.valid_versions().min..=api.valid_versions().max;
    let versions = match api {
        ApiKey::Envelope => return None,
        ApiKey::Produce => produce::SUPPORTED_VERSIONS,
        ApiKey::Fetch => 0..=MAX_FETCH_VERSION,
        ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => {
            decodable_versions()
        }
        _ if AddressResponseDecoder::for_api(api).is_some() => decodable_versions(),
        _ => 0..=i16::MAX,
    };
    Some((api, versions))
}

/// Rejects a request whose API key or version the proxy did not advertise. Clients can skip version
/// negotiation, so the advertised versions are also enforced.
#[inline]
pub fn check_api_version(prefix: RequestHeaderPrefix) -> Result<(), ProtocolError> {
    match prefix.api_key == ApiKey::Produce as i16
        && produce::SUPPORTED_VERSIONS.contains(&prefix.version)
    {
        true => Ok(()),
        false => get_supported_api(prefix).map(drop),
    }
}

pub(super) fn get_supported_api(prefix: RequestHeaderPrefix) -> Result<ApiKey, ProtocolError> {
    let (api, versions) =
        get_relayed_versions(prefix.api_key).ok_or(ProtocolError::UnknownApi(prefix.api_key))?;
    match api == ApiKey::ApiVersions || versions.contains(&prefix.version) {
        true => Ok(api),
        false => Err(ProtocolError::UnsupportedVersion(api, prefix.version)),
    }
}

/// If an ApiVersions request is newer than the proxy supports, returns a copy with a version that
/// no broker supports. The broker's error then makes the client downgrade, and arrives in response
/// order.
pub(super) fn rewrite_unsupported_version(
    prefix: RequestHeaderPrefix,
    frame: &[u8],
) -> Option<Vec<u8>> {
    (prefix.version > ApiKey::ApiVersions.valid_versions().max).then(|| {
        let mut frame = frame.to_vec();
        frame[LENGTH_PREFIX_SIZE + 2..LENGTH_PREFIX_SIZE + 4]
            .copy_from_slice(&i16::MAX.to_be_bytes());
        frame
    })
}

/// Re-encodes the broker's ApiVersions response with only the APIs and versions that the proxy
/// relays.
pub(super) fn clamp_api_versions(
    prefix: RequestHeaderPrefix,
    frame: &[u8],
) -> Result<Vec<u8>, ProtocolError> {
    // A broker reports an unsupported version in a v0 body, regardless of the requested version.
    let unsupported_code = ResponseError::UnsupportedVersion.code().to_be_bytes();
    let is_unsupported = frame
        .get(RESPONSE_PREFIX_SIZE..)
        .is_some_and(|body| body.starts_with(&unsupported_code));
    let version = if is_unsupported { 0 } else { prefix.version };
    let mut response = DecodedResponse::<ApiVersionsResponse>::decode(frame, version)?;
    response.body.api_keys.retain_mut(|api_range| {
        get_relayed_versions(api_range.api_key).is_some_and(|(_, versions)| {
            api_range.max_version = api_range.max_version.min(*versions.end());
            api_range.max_version >= api_range.min_version.max(*versions.start())
        })
    });
    Ok(response.encode()?)
}
