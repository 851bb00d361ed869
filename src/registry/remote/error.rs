//! The error of a failed registry lookup.

use std::error::Error;
use std::sync::Arc;

use bytesize::ByteSize;
use reqwest::{StatusCode, Url};

use crate::validation::SubjectVersion;

/// A lookup failed. This never makes a record invalid.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum RegistryUnavailable {
    /// The request could not be built or sent, or its response could not be read.
    #[error("{}", format_error_chain(&**.0))]
    Transport(Arc<reqwest::Error>),
    #[error("{url} returned {status}{}", get_http_status_hint(*status))]
    UnexpectedResponse { url: Box<Url>, status: StatusCode },
    #[error("{url} returned a body larger than {limit}")]
    ResponseTooLarge { url: Box<Url>, limit: ByteSize },

    #[error("cannot get a token: {0}")]
    TokenRequest(Box<Self>),
    /// `error_code` is the OAuth error in the response, or empty.
    #[error("{url} returned {status} {error_code}; check registry.auth")]
    TokenDenied {
        url: Box<Url>,
        status: StatusCode,
        error_code: String,
    },
    #[error(transparent)]
    UnreadableSecret(Arc<dyn Error + Send + Sync>),
    #[error("cannot sign the request: {}; give the proxy AWS credentials", format_error_chain(&**.0))]
    AwsSigning(Arc<dyn Error + Send + Sync>),

    #[error("{url} lacks version {} of {}, which another schema references", reference.version, reference.subject)]
    MissingReference {
        url: Box<Url>,
        reference: SubjectVersion,
    },
    #[error(
        "several clusters associate {topic} with different subjects; set subject in its policy"
    )]
    AmbiguousAssociation { topic: String },
    #[error("the next page of versions is at another origin; set registry.url to that origin")]
    CrossOriginPage,
    #[error("{subject} has over {max_pages} pages of versions")]
    TooManyPages { subject: String, max_pages: usize },
    #[error("Glue has not finished its compatibility check: the version's status is {status}")]
    GlueVersionPending { status: String },
    #[error("Glue returned {error_type}{}", get_glue_hint(error_type))]
    GlueException { error_type: String },
}

impl From<reqwest::Error> for RegistryUnavailable {
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(error.into())
    }
}

/// The likely fix for a response with `status`, as a suffix of the message.
fn get_http_status_hint(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "; redirects are not followed, so set registry.url to the target",
        401 => "; check registry.auth",
        403 => "; give the proxy's account read access to schemas and subjects",
        429 => "; lower registry.max_rate",
        200..=299 | 404 => ", but not a registry response; check registry.url and its path",
        _ => "",
    }
}

fn get_glue_hint(error_type: &str) -> &'static str {
    match error_type {
        "AccessDeniedException" => "; allow glue:GetSchemaVersion and glue:ListSchemaVersions",
        _ => "",
    }
}

/// Formats `error` with all its sources. reqwest puts the root cause, such as `ECONNREFUSED`, at
/// the end of the chain.
pub(in crate::registry) fn format_error_chain(error: &dyn Error) -> String {
    match error.source() {
        Some(source) => format!("{error}: {}", format_error_chain(source)),
        None => error.to_string(),
    }
}
