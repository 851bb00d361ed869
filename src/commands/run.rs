//! `schemagate run`: starts the proxy and its HTTP endpoints, and handles signals.

use std::path::Path;
use std::process::ExitCode;

use tokio::runtime::{self, Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use crate::admin;
use crate::config::{Config, ConfigError};
use crate::proxy::reload;
use crate::proxy::reload::ConfigFingerprint;
use crate::proxy::{BindError, ProxyServer, ServerError, bind_listener};
use crate::registry::directory;

#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Server(#[from] ServerError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error("cannot start the async runtime: {0}")]
    StartRuntime(std::io::Error),
    #[error("cannot install a signal handler: {0}")]
    InstallSignalHandler(std::io::Error),
}

pub(super) fn run_proxy(config_path: &Path) -> Result<ExitCode, RunError> {
    let (config, fingerprint) = reload::load_config_with_fingerprint(config_path)?;
    // Each client needs two descriptors, and many systems start a process with only 1,024.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let runtime = Runtime::new().map_err(RunError::StartRuntime)?;
    // The admin endpoints have a thread of their own, so that no Kafka traffic delays `/healthz`.
    let admin_runtime = runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("admin")
        .enable_all()
        .build()
        .map_err(RunError::StartRuntime)?;
    let serving = serve_until_shutdown(config_path, config, fingerprint, admin_runtime.handle());
    let result = runtime.block_on(serving);
    admin_runtime.shutdown_background();
    // A name lookup or a call into librdkafka may still be blocked, and nothing needs its result.
    runtime.shutdown_background();
    result.map(|()| ExitCode::SUCCESS)
}

async fn serve_until_shutdown(
    config_path: &Path,
    config: Config,
    fingerprint: ConfigFingerprint,
    admin_runtime: &Handle,
) -> Result<(), RunError> {
    let mut sigterm = signal(SignalKind::terminate()).map_err(RunError::InstallSignalHandler)?;
    let mut sigint = signal(SignalKind::interrupt()).map_err(RunError::InstallSignalHandler)?;
    let sighup = signal(SignalKind::hangup()).map_err(RunError::InstallSignalHandler)?;
    let mut wait_for_shutdown_signal = async || {
        tokio::select! {
            _ = sigterm.recv() => {}
            _ = sigint.recv() => {}
        }
    };

    let admin_listener = {
        let _context = admin_runtime.enter();
        bind_listener("admin.bind", config.admin.bind)?
    };
    let proxy = ProxyServer::start(&config).await?;
    if let Some(address) = config.registry.get_serve_address() {
        let proxy = proxy.clone();
        let schema_router = directory::server::build_registry_router(move || {
            proxy
                .load_settings()
                .registry
                .get_directory()
                .unwrap_or_default()
        });
        tokio::spawn(
            axum::serve(bind_listener("registry.serve", address)?, schema_router).into_future(),
        );
        tracing::info!("schemas are served at http://{address}");
    }
    admin_runtime.spawn(admin::serve_admin_http(
        admin_listener,
        proxy.clone(),
        config.admin.status,
    ));
    tracing::info!(
        "listening on {}; the status page is at http://{}/, and metrics at /metrics",
        config.listen.bind,
        config.admin.bind
    );
    if config.policies.is_empty() {
        tracing::warn!("there is no [[policy]], so all records are forwarded without validation");
    }

    tokio::spawn(reload::watch_config(
        proxy.clone(),
        config_path.into(),
        config,
        fingerprint,
        sighup,
    ));

    tokio::spawn(proxy.telemetry.clone().flush_log_periodically());

    wait_for_shutdown_signal().await;
    tracing::info!("draining; a second signal stops the proxy immediately");
    tokio::select! {
        () = proxy.drain_connections() => {}
        () = wait_for_shutdown_signal() => {}
    }
    proxy.telemetry.flush_log();
    Ok(())
}
