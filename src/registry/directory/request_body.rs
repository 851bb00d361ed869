//! Reads the bodies of `registry.serve` requests, within a limit on their total size.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::schema::MAX_SCHEMA_BYTES;

/// Escaping a schema as a JSON string can double its size.
pub(super) const MAX_BODY_BYTES: usize = 2 * MAX_SCHEMA_BYTES;
/// A body up to this size never waits for other requests, which may be slow to send theirs.
const MAX_UNCOUNTED_BYTES: u64 = 64 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// One permit for each byte.
static BODY_MEMORY: Semaphore = Semaphore::const_new(MAX_BODY_BYTES);

pub(super) struct RequestBody {
    pub(super) bytes: Bytes,
    _permit: Option<SemaphorePermit<'static>>,
}

impl<S: Send + Sync> FromRequest<S> for RequestBody {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let max_bytes = request.body().size_hint().upper().unwrap_or(u64::MAX);
        let permit = match max_bytes.min(MAX_BODY_BYTES as u64) {
            ..=MAX_UNCOUNTED_BYTES => None,
            size_bytes => BODY_MEMORY.acquire_many(size_bytes as u32).await.ok(),
        };
        let result = tokio::time::timeout(READ_TIMEOUT, Bytes::from_request(request, state))
            .await
            .map_err(|_| StatusCode::REQUEST_TIMEOUT.into_response())?;
        Ok(Self {
            bytes: result.map_err(IntoResponse::into_response)?,
            _permit: permit,
        })
    }
}
