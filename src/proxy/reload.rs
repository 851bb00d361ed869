//! Applies changes to the configuration, on SIGHUP or when one of its files changes.
//!
//! Files are polled, following symlinks. That detects a Kubernetes directory swap, a file replaced
//! by an editor and a change on a network mount, none of which file notifications report reliably.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use super::error::ServerError;
use super::server_state::ProxyServer;
use crate::config::{Config, ConfigError};

const POLL_INTERVAL: Duration = Duration::from_millis(700);
/// Files must be unchanged for this long before a reload, so that a partially written file is not
/// read.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(200);
/// A failed reload is retried after this many polls, since the fix may be in a file that only the
/// new configuration references.
const POLLS_PER_RETRY: u32 = 2;
const MAX_DIRECTORY_DEPTH: usize = 20;

/// A hash of the path, inode, size and change time of every configuration file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ConfigFingerprint(u64);

impl ConfigFingerprint {
    fn from_config(path: &Path, config: &Config) -> Self {
        let mut hasher = DefaultHasher::new();
        let included_files = config
            .includes
            .iter()
            .flat_map(|include| include.find_files().unwrap_or_default());
        for path in included_files
            .chain(config.referenced_paths.iter().cloned())
            .chain([path.to_owned()])
        {
            hash_file_metadata(&path, MAX_DIRECTORY_DEPTH, &mut hasher);
        }
        Self(hasher.finish())
    }
}

fn hash_file_metadata(path: &Path, remaining_depth: usize, hasher: &mut DefaultHasher) {
    let Ok(metadata) = std::fs::metadata(path) else {
        return;
    };
    if !metadata.is_dir() {
        return (
            path,
            metadata.ino(),
            metadata.len(),
            metadata.ctime(),
            metadata.ctime_nsec(),
        )
            .hash(hasher);
    }
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let visible_entries = entries.filter(|entry| {
        remaining_depth > 0 && !entry.file_name().as_encoded_bytes().starts_with(b".")
    });
    let mut paths: Vec<_> = visible_entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
        .iter()
        .for_each(|path| hash_file_metadata(path, remaining_depth - 1, hasher));
}

/// `last_fingerprint` must be computed before `config`'s files were read, so that no change is
/// missed.
pub(crate) async fn watch_config(
    proxy: Arc<ProxyServer>,
    config_path: PathBuf,
    mut config: Config,
    mut last_fingerprint: ConfigFingerprint,
    mut sighup: Signal,
) {
    let mut last_error: Option<String> = None;
    for poll_index in (0..POLLS_PER_RETRY).cycle() {
        let received_sighup = timeout(POLL_INTERVAL, sighup.recv()).await.is_ok();
        let compute_fingerprint =
            || block_in_place(|| ConfigFingerprint::from_config(&config_path, &config));
        let mut current_fingerprint = compute_fingerprint();
        let has_changed = current_fingerprint != last_fingerprint;
        if !(received_sighup || has_changed || last_error.is_some() && poll_index == 0) {
            continue;
        }
        while current_fingerprint != last_fingerprint && !received_sighup {
            last_fingerprint = current_fingerprint;
            sleep(DEBOUNCE_DELAY).await;
            current_fingerprint = compute_fingerprint();
        }
        match block_in_place(|| reload_config(&proxy, &config_path, &config)) {
            Ok((new_config, fingerprint)) => {
                tracing::info!(
                    "reloaded the configuration; its hash is {}",
                    new_config.hash
                );
                proxy.telemetry.record_reload(None);
                (config, last_fingerprint, last_error) = (new_config, fingerprint, None);
            }
            Err(error) => {
                let error = error.to_string();
                if received_sighup || has_changed || last_error.as_ref() != Some(&error) {
                    tracing::error!("keeping the old configuration: {error}");
                    proxy.telemetry.record_reload(Some(&error));
                }
                (last_fingerprint, last_error) = (current_fingerprint, Some(error));
            }
        }
    }
}

fn reload_config(
    proxy: &Arc<ProxyServer>,
    config_path: &Path,
    running_config: &Config,
) -> Result<(Config, ConfigFingerprint), ServerError> {
    let (config, fingerprint) = load_config_with_fingerprint(config_path)?;
    if let Some(setting) = running_config.find_restart_required_setting(&config) {
        return Err(ServerError::RestartRequired { setting });
    }
    proxy.reload_config(&config)?;
    Ok((config, fingerprint))
}

/// Loads the configuration twice: the first load lists the files to fingerprint, and the returned
/// one is read after the fingerprint is computed.
pub(crate) fn load_config_with_fingerprint(
    config_path: &Path,
) -> Result<(Config, ConfigFingerprint), ConfigError> {
    let fingerprint = ConfigFingerprint::from_config(config_path, &Config::load(config_path)?);
    Ok((Config::load(config_path)?, fingerprint))
}
