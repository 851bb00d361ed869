//! Stores lookup results and broker addresses in `state_dir`, so that the proxy can restart while
//! the registry or the cluster is unavailable.
//!
//! Each file has one line with the SHA-256 of the remainder, followed by JSON. Files are replaced
//! atomically, so processes can share a directory, and a corrupt file is treated as missing. All
//! the data can be fetched again, so a failed write only logs a warning.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

/// A change to any stored format requires a new version directory and a migration from this one.
const FORMAT_VERSION: &str = "v1";

/// The state files of one cluster or one registry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StateFileStore {
    dir: PathBuf,
}

impl StateFileStore {
    /// `identity` holds the strings that identify the cluster or registry. Their order does not
    /// matter.
    pub(crate) fn new(
        state_dir: &Path,
        kind: &str,
        identity: impl Iterator<Item = String>,
    ) -> Self {
        let mut identity: Vec<_> = identity.collect();
        identity.sort();
        let directory_name = format!("{kind}-{}", &compute_sha256_hex(identity.join("\n"))[..16]);
        Self {
            dir: state_dir.join(FORMAT_VERSION).join(directory_name),
        }
    }

    pub(crate) async fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let path = self.dir.join(name);
        let bytes = tokio::fs::read(&path).await.ok()?;
        let value = (str::from_utf8(&bytes).ok())
            .and_then(|text| text.split_once('\n'))
            .filter(|(checksum, json)| *checksum == compute_sha256_hex(json))
            .and_then(|(_, json)| serde_json::from_str(json).ok());
        if value.is_none() {
            tracing::warn!(
                "{} is corrupt; its contents will be fetched again",
                path.display()
            );
        }
        value
    }

    /// Replaces the file `name`, or removes it if `value` is `None`.
    pub(crate) async fn write(&self, name: &str, value: Option<&impl Serialize>) {
        let (dir, path) = (self.dir.clone(), self.dir.join(name));
        let json = value.map(serde_json::to_string).transpose();
        let write_task = tokio::task::spawn_blocking(move || match json? {
            Some(json) => {
                std::fs::create_dir_all(dir)?;
                write_atomically(
                    &path,
                    format!("{}\n{json}", compute_sha256_hex(&json)).as_bytes(),
                )
            }
            None if path.exists() => std::fs::remove_file(path),
            None => Ok(()),
        });
        if let Ok(Err(error)) = write_task.await {
            let dir = self.dir.display();
            tracing::warn!(
                "cannot write {name} in {dir}: {error}; set state_dir to a writable directory"
            );
        }
    }
}

/// Writes a file atomically: a concurrent reader, or a reader after a crash, sees either the old
/// contents or the new.
pub(crate) fn write_atomically(path: &Path, contents: &[u8]) -> io::Result<()> {
    // `File::create_new` applies the default permissions, unlike tempfile's 0600.
    let mut file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(path), |temp_path| {
            std::fs::File::create_new(temp_path)
        })?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// SHA-256 in lower-case hex.
pub(crate) fn compute_sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
