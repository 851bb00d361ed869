//! The arguments of `schemagate replay`.

use crate::commands::arguments::parse_topic_name;

#[derive(Debug, clap::Args)]
pub(crate) struct ReplayArgs {
    /// The dead-letter topic
    #[arg(value_parser = parse_topic_name)]
    pub(super) topic: String,
    /// Report what would be written, and write nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Also write the valid records of rejected batches, which their producer may have sent again
    #[arg(long)]
    pub(super) include_valid: bool,
    /// Also write records from transactions, which were probably aborted
    #[arg(long)]
    pub(super) include_transactional: bool,
    /// Also write duplicates, which arise when a producer resends a rejected batch
    #[arg(long)]
    pub(super) include_duplicates: bool,
}
