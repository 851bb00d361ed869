//! Reads the PROXY protocol header, in which a load balancer reports the client's address.

use std::net::SocketAddr;
use std::time::Duration;

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const V1_SIGNATURE: &[u8] = b"PROXY ";
/// The limit in the protocol's specification.
const MAX_V1_BYTES: usize = 107;
/// The signature, command, address family and two bytes of length.
const V2_FIXED_BYTES: usize = 16;
/// Allows for the extensions that load balancers append.
const MAX_V2_BYTES: usize = 4096;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum ProxyHeaderError {
    #[error(
        "the connection does not start with a PROXY protocol header; enable the protocol on the \
         load balancer and connect through it, or remove listen.proxy_protocol"
    )]
    Missing,
    #[error(
        "the connection starts with a PROXY protocol header; \
         set listen.proxy_protocol = true, or disable the protocol on the load balancer"
    )]
    Unexpected,
    #[error(
        "no complete PROXY protocol header arrived within {} s, and listen.proxy_protocol requires one",
        HEADER_TIMEOUT.as_secs()
    )]
    Timeout,
    #[error("the connection ended inside its PROXY protocol header")]
    Truncated,
    #[error("the PROXY protocol header is longer than {limit_bytes} bytes")]
    TooLong { limit_bytes: usize },
    #[error("the PROXY protocol v1 header is invalid: {0}")]
    InvalidV1(#[from] v1::BinaryParseError),
    #[error("the PROXY protocol v2 header is invalid: {0}")]
    InvalidV2(#[from] v2::ParseError),
}

/// Consumes exactly the header, and returns the client's address. Returns `None` if the header has
/// none, as in a load balancer's health check, or if the connection ends before its first byte.
pub(crate) async fn read_proxy_header(
    source: &mut (impl AsyncRead + Unpin),
) -> Result<Option<SocketAddr>, ProxyHeaderError> {
    let read_header = async {
        let mut header = Vec::new();
        while let missing_bytes @ 1.. = count_missing_header_bytes(&header)? {
            let mut limited_source = (&mut *source).take(missing_bytes as u64);
            match limited_source.read_buf(&mut header).await {
                Ok(1..) => {}
                _ if header.is_empty() => return Ok(None),
                _ => return Err(ProxyHeaderError::Truncated),
            }
        }
        parse_proxy_header(&header)
    };
    (timeout(HEADER_TIMEOUT, read_header).await).unwrap_or(Err(ProxyHeaderError::Timeout))
}

/// Whether `first_bytes` are certain to begin a header.
pub(crate) fn starts_with_proxy_header(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(V1_SIGNATURE) || first_bytes.starts_with(v2::PROTOCOL_PREFIX)
}

/// Returns how many more bytes can be read without passing the end of the header, or 0 if `header`
/// is complete.
fn count_missing_header_bytes(header: &[u8]) -> Result<usize, ProxyHeaderError> {
    let may_start_with = |signature: &[u8]| header.iter().zip(signature).all(|(a, b)| a == b);
    if may_start_with(V1_SIGNATURE) {
        return match header {
            [.., b'\n'] => Ok(0),
            _ if header.len() == MAX_V1_BYTES => Err(ProxyHeaderError::TooLong {
                limit_bytes: MAX_V1_BYTES,
            }),
            _ => Ok(V1_SIGNATURE.len().saturating_sub(header.len()).max(1)),
        };
    }
    if !may_start_with(v2::PROTOCOL_PREFIX) {
        return Err(ProxyHeaderError::Missing);
    }
    let header_size = match header.first_chunk::<V2_FIXED_BYTES>() {
        Some(&[.., high, low]) => V2_FIXED_BYTES + usize::from(u16::from_be_bytes([high, low])),
        None => V2_FIXED_BYTES,
    };
    match header_size <= MAX_V2_BYTES {
        true => Ok(header_size - header.len()),
        false => Err(ProxyHeaderError::TooLong {
            limit_bytes: MAX_V2_BYTES,
        }),
    }
}

fn parse_proxy_header(header: &[u8]) -> Result<Option<SocketAddr>, ProxyHeaderError> {
    let from_ipv4 =
        |addresses: v1::IPv4| SocketAddr::from((addresses.source_address, addresses.source_port));
    let from_ipv6 = |addresses: v1::IPv6| {
        SocketAddr::new(
            addresses.source_address.to_canonical(),
            addresses.source_port,
        )
    };
    if header.starts_with(V1_SIGNATURE) {
        return Ok(match v1::Header::try_from(header)?.addresses {
            v1::Addresses::Tcp4(addresses) => Some(from_ipv4(addresses)),
            v1::Addresses::Tcp6(addresses) => Some(from_ipv6(addresses)),
            v1::Addresses::Unknown => None,
        });
    }
    let header = v2::Header::try_from(header)?;
    Ok(match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => Some(from_ipv4(addresses)),
        (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => Some(from_ipv6(addresses)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};
    use tokio::io::AsyncWriteExt;

    use super::*;

    const IPV4_ADDRESSES: &[u8] = &[192, 0, 2, 7, 192, 0, 2, 1, 0, 80, 0, 90];

    fn build_v2_header(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
        let len = (body.len() as u16).to_be_bytes();
        [v2::PROTOCOL_PREFIX, &[0x20 | command, family], &len, body].concat()
    }

    fn list_valid_headers() -> Vec<(Vec<u8>, Option<&'static str>)> {
        let with_extension = [IPV4_ADDRESSES, &[4, 0, 2, 0, 0]].concat();
        vec![
            (
                b"PROXY TCP4 192.0.2.7 192.0.2.1 80 90\r\n".into(),
                Some("192.0.2.7:80"),
            ),
            (
                b"PROXY TCP6 2001:db8::7 ::1 80 90\r\n".into(),
                Some("[2001:db8::7]:80"),
            ),
            (
                b"PROXY TCP6 ::ffff:192.0.2.7 ::1 80 90\r\n".into(),
                Some("192.0.2.7:80"),
            ),
            (b"PROXY UNKNOWN\r\n".into(), None),
            (
                build_v2_header(1, 0x11, IPV4_ADDRESSES),
                Some("192.0.2.7:80"),
            ),
            (
                build_v2_header(1, 0x11, &with_extension),
                Some("192.0.2.7:80"),
            ),
            (build_v2_header(1, 0x21, &[0; 36]), Some("[::]:0")),
            (build_v2_header(0, 0x11, IPV4_ADDRESSES), None),
            (build_v2_header(0, 0, &[]), None),
        ]
    }

    #[tokio::test]
    async fn header_is_consumed_exactly_however_it_is_split() {
        for (header, expected_address) in list_valid_headers() {
            let stream = [&header[..], b"next"].concat();
            for split_index in 0..stream.len() {
                let (first, second) = stream.split_at(split_index);
                let mut source = first.chain(second);
                let address = read_proxy_header(&mut source).await.unwrap();
                assert_eq!(
                    address.map(|address| address.to_string()).as_deref(),
                    expected_address
                );
                let mut remaining = String::new();
                source.read_to_string(&mut remaining).await.unwrap();
                assert_eq!(remaining, "next");
            }
        }
    }

    #[tokio::test]
    async fn invalid_header_is_rejected_with_its_cause() {
        let cases = [
            (vec![0, 0, 0, 20], "does not start with"),
            (b"POST / HTTP/1.1".into(), "does not start with"),
            (b"PROXY TCP4 192".into(), "ended inside"),
            (b"PROXY TCP4 a b c d\r\n".into(), "v1 header is invalid"),
            ([V1_SIGNATURE, &[b'1'; 200]].concat(), "longer than 107"),
            (build_v2_header(1, 0x11, &[0; 3]), "v2 header is invalid"),
            (build_v2_header(1, 0x11, &[0; 5000]), "longer than 4096"),
        ];
        for (header, expected_text) in cases {
            let error = read_proxy_header(&mut &header[..]).await.unwrap_err();
            assert!(error.to_string().contains(expected_text), "{error}");
        }
    }

    #[tokio::test]
    async fn mutated_header_is_rejected_or_read_without_passing_its_limit() {
        let rng = &mut StdRng::seed_from_u64(1);
        for (header, _) in list_valid_headers().iter().cycle().take(5000) {
            let mut stream = [&header[..], &[b'\r'; 2 * MAX_V2_BYTES]].concat();
            for _ in 0..2 {
                stream[rng.random_range(0..header.len())] = b"\0\r\n 1\xc3"[rng.random_range(0..6)];
            }
            let mut source = &stream[..];
            let _ = read_proxy_header(&mut source).await;
            assert!(stream.len() - source.len() <= MAX_V2_BYTES);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn incomplete_header_times_out() {
        let (mut sink, mut source) = tokio::io::duplex(64);
        sink.write_all(V1_SIGNATURE).await.unwrap();
        assert_eq!(
            read_proxy_header(&mut source).await,
            Err(ProxyHeaderError::Timeout)
        );
    }
}
