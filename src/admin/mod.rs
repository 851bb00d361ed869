//! The proxy's HTTP endpoints: health, metrics, the status page and the schema directory.

mod access;
mod chart;
mod format;
mod page;
mod search;
mod status;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::config::StatusAccess;
use crate::proxy::ProxyServer;
use search::StatusQuery;
use status::ProxyStatus;

/// Maximum number of violation groups in an API response, unless the request sets `limit`.
const DEFAULT_VIOLATION_LIMIT: usize = 1000;

#[derive(Clone)]
struct AdminState {
    proxy: Arc<ProxyServer>,
    /// Responses are rendered one at a time, so that admin requests cannot starve Kafka traffic of
    /// CPU.
    render_semaphore: Arc<Semaphore>,
}

pub(crate) async fn serve_admin_http(
    listener: TcpListener,
    proxy: Arc<ProxyServer>,
    status_access: StatusAccess,
) -> io::Result<()> {
    let build_state = || AdminState {
        proxy: proxy.clone(),
        render_semaphore: Semaphore::new(1).into(),
    };
    let serve_asset = |content_type: &'static str, body: &'static str| {
        get(([(CONTENT_TYPE, content_type)], body))
    };
    let status_router = Router::new()
        .route("/", get(get_status_page))
        .route("/api/violations", get(get_status_json))
        .route(
            "/status.css",
            serve_asset("text/css", include_str!("assets/status.css")),
        )
        .route(
            "/status.js",
            serve_asset("text/javascript", include_str!("assets/status.js")),
        )
        .route(
            "/icon.svg",
            serve_asset("image/svg+xml", include_str!("assets/icon.svg")),
        )
        .route_layer(from_fn_with_state(
            status_access,
            access::enforce_status_access,
        ))
        .with_state(build_state());
    // A separate state has its own semaphore, so a scrape never queues behind status page requests.
    let router = Router::new()
        .route("/metrics", get(get_metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(get_readiness))
        .with_state(build_state())
        .merge(status_router);
    let service = router.into_make_service_with_connect_info::<SocketAddr>();
    axum::serve(listener, service).await
}

impl AdminState {
    /// Runs `render` on a blocking thread: with thousands of topics it takes too long for the thread
    /// that serves health checks.
    async fn render_blocking<T: IntoResponse, E: ToString>(
        self,
        render: impl FnOnce(&ProxyServer) -> Result<T, E> + Send + 'static,
    ) -> Response {
        let to_error_response =
            |message: String| (StatusCode::INTERNAL_SERVER_ERROR, message).into_response();
        let permit = self.render_semaphore.acquire_owned().await;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            render(&self.proxy).map_or_else(
                |error| to_error_response(error.to_string()),
                T::into_response,
            )
        });
        task.await
            .unwrap_or_else(|error| to_error_response(error.to_string()))
    }
}

async fn get_status_page(
    State(state): State<AdminState>,
    Query(search): Query<StatusQuery>,
) -> Response {
    let render = move |proxy: &ProxyServer| {
        page::render_status_page(&ProxyStatus::from_proxy(proxy, &search), &search).map(Html)
    };
    state.render_blocking(render).await
}

async fn get_status_json(
    State(state): State<AdminState>,
    Query(search): Query<StatusQuery>,
) -> Response {
    let render = move |proxy: &ProxyServer| {
        let mut status = ProxyStatus::from_proxy(proxy, &search);
        status.paginate_violations(
            search.offset,
            search.limit.unwrap_or(DEFAULT_VIOLATION_LIMIT),
        );
        Ok::<_, Infallible>(Json(status))
    };
    state.render_blocking(render).await
}

async fn get_metrics(State(state): State<AdminState>) -> Response {
    let render = |proxy: &ProxyServer| {
        let text = proxy
            .telemetry
            .render_metrics(&proxy.load_settings().policies);
        text.map(|text| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
    };
    state.render_blocking(render).await
}

/// Ignores the health of the brokers and the registry: their outage would take every proxy instance
/// out of service at once, including for the traffic that does not need them.
async fn get_readiness(State(state): State<AdminState>) -> (StatusCode, &'static str) {
    match state.proxy.is_draining() {
        false => (StatusCode::OK, "ready\n"),
        true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
    }
}
