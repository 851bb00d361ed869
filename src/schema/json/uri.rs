//! Resolves the URIs of `$id` and `$ref`, including malformed ones.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

pub(super) type Uri = referencing::Uri<String>;

/// The base URI of a schema that has no `$id`.
pub(super) static DEFAULT_BASE_URI: LazyLock<Uri> = LazyLock::new(|| {
    referencing::uri::from_str("json-schema:///").expect("the constant is a valid URI")
});

const ILLEGAL_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// Resolves `reference`, which has no fragment. A base such as `urn:a` cannot resolve a relative
/// reference, so Java leaves it relative, which here means relative to [`DEFAULT_BASE_URI`].
pub(super) fn resolve_uri(base: &Uri, reference: &str) -> Uri {
    let encode = |set| Cow::from(utf8_percent_encode(reference, set));
    let encoded = [ILLEGAL_IN_PATH, NON_ALPHANUMERIC].into_iter().map(encode);
    let resolved = [reference.into()]
        .into_iter()
        .chain(encoded)
        .find_map(|spelling| {
            let resolve =
                |base: &Uri| referencing::uri::resolve_against(&base.borrow(), &spelling).ok();
            resolve(base).or_else(|| resolve(&DEFAULT_BASE_URI))
        });
    resolved.unwrap_or_else(|| base.clone())
}

/// Returns `uri` as a schema without an `$id` would write it.
pub(super) fn format_uri(uri: &Uri) -> &str {
    uri.as_str().trim_start_matches(DEFAULT_BASE_URI.as_str())
}

/// Returns the parts before and after the `#`.
pub(super) fn split_fragment(uri: &str) -> (&str, &str) {
    uri.split_once('#').unwrap_or((uri, ""))
}
