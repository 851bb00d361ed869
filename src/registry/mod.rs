//! The source of schemas: a local directory, or a registry server behind a cache.

mod cache;
pub mod directory;
mod document;
mod error;
mod lookup_context;
mod lookup_loop;
mod remote;
mod requester;

use std::sync::Arc;

pub use document::SchemaDocument;
pub(crate) use error::RegistrySetupError;
pub(crate) use lookup_context::{LookupContext, RejectionLookupCache};
pub(crate) use lookup_loop::PendingValidation;
pub(crate) use remote::error::RegistryUnavailable;
pub(crate) use requester::Requester;

use crate::config::{self, Config};
use crate::telemetry::Telemetry;
use cache::RegistryCache;
use directory::SchemaDirectory;
use remote::network_transport::NetworkTransport;

#[derive(Clone)]
pub enum SchemaRegistry {
    Directory(Arc<SchemaDirectory>),
    Remote(Arc<RegistryCache>),
}

impl SchemaRegistry {
    /// Must be called in a Tokio runtime, on which it spawns the background refresh. Reuses the
    /// cached results of `previous` if that is the same registry.
    pub(crate) fn new(
        config: &Config,
        telemetry: &Arc<Telemetry>,
        previous: Option<&Self>,
    ) -> Result<Self, RegistrySetupError> {
        Ok(match &config.registry {
            config::RegistryConfig::Directory(settings) => {
                let directory = (previous.and_then(Self::get_directory).unwrap_or_default())
                    .reload(&settings.dir, &settings.compatibility)?;
                telemetry
                    .metrics
                    .schemas_cached
                    .set(directory.iter_versions().count() as i64);
                telemetry.metrics.registry_staleness_seconds.set(0);
                Self::Directory(Arc::new(directory))
            }
            config::RegistryConfig::Remote(settings) => {
                let previous = previous.and_then(|previous| match previous {
                    Self::Remote(cache) => Some(&**cache),
                    Self::Directory(_) => None,
                });
                Self::Remote(Arc::new(RegistryCache::new(
                    settings,
                    Arc::new(NetworkTransport::new(settings)?),
                    &config.resolve_state_dir()?,
                    telemetry.clone(),
                    previous,
                )?))
            }
        })
    }

    /// Returns `None` for a registry server.
    pub(crate) fn get_directory(&self) -> Option<Arc<SchemaDirectory>> {
        match self {
            Self::Directory(directory) => Some(directory.clone()),
            Self::Remote(_) => None,
        }
    }
}
