//! Access control and browser security headers for the status page.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::config::StatusAccess;

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
         img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];
/// A reverse proxy on this machine is a loopback peer, but its clients are not.
const FORWARDING_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", "x-real-ip"];
const FORBIDDEN_MESSAGE: &str = "The status page accepts only local requests whose Host is localhost or a \
    loopback address. Forward the port, or set admin.status = \"public\" and restart.\n";

pub(super) async fn enforce_status_access(
    State(status_access): State<StatusAccess>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match status_access {
        StatusAccess::Local if !is_local_request(peer.ip(), request.headers()) => {
            (StatusCode::FORBIDDEN, FORBIDDEN_MESSAGE).into_response()
        }
        _ => next.run(request).await,
    };
    for (name, value) in SECURITY_HEADERS {
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Also checks the `Host` header, to block DNS rebinding: a web site can point its own name at
/// 127.0.0.1 and have a local browser read from there. Such a request comes from loopback, but has
/// that name as its host.
fn is_local_request(peer: IpAddr, headers: &HeaderMap) -> bool {
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    let is_loopback_host = |authority: Authority| {
        let host = authority.host();
        host.eq_ignore_ascii_case("localhost")
            || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
    };
    let host = headers.get(header::HOST);
    is_loopback(peer)
        && host
            .is_some_and(|value| Authority::try_from(value.as_bytes()).is_ok_and(is_loopback_host))
        && !FORWARDING_HEADERS
            .iter()
            .any(|name| headers.contains_key(*name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_peers_are_local_regardless_of_host_header() {
        let headers = HeaderMap::from_iter([(header::HOST, HeaderValue::from_static("localhost"))]);
        let is_local_peer = |peer: &str| is_local_request(peer.parse().unwrap(), &headers);
        assert!(
            is_local_peer("127.0.0.1") && is_local_peer("::1") && is_local_peer("::ffff:127.0.0.1")
        );
        assert!(
            !is_local_peer("192.0.2.1")
                && !is_local_peer("2001:db8::1")
                && !is_local_peer("::ffff:192.0.2.1")
        );
    }
}
