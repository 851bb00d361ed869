//! Parses the command line and dispatches to the commands.

mod arguments;
mod check;
mod chunk_buffer;
mod doctor;
mod error;
mod explain;
mod missing_policy;
mod offline_validator;
mod output;
mod replay;
mod run;
mod scan;
mod validate;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use tracing_subscriber::EnvFilter;

use arguments::parse_topic_name;
use error::CommandError;
use output::CommandReport;

/// A Kafka proxy that rejects records that violate their schema, before they are written.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "\
Examples:
  schemagate scan       What would be rejected today?
  schemagate doctor     Will this configuration work?
  schemagate run        Start the proxy

Exit codes: 0 success, 1 the command found a problem or failed, 2 usage error"
)]
struct Cli {
    /// The configuration file
    #[arg(long, global = true, value_name = "FILE", default_value = "proxy.toml")]
    config: PathBuf,
    /// The format of the log on standard error; RUST_LOG sets its level
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Debug, Subcommand)]
enum CliCommand {
    /// Run the proxy until SIGTERM or Ctrl-C
    #[command(after_help = "\
Examples:
  schemagate run
  schemagate run --config /etc/schemagate/proxy.toml --log-format json")]
    Run,
    /// Check the configuration and the schema directory, offline, and record new schema ids
    #[command(after_help = "\
Examples:
  schemagate check
  schemagate check --config staging.toml --json")]
    Check(OutputArgs),
    /// Test the brokers, advertised addresses, TLS, registry and dead-letter topics
    #[command(after_help = "\
Examples:
  schemagate doctor
  schemagate doctor --json")]
    Doctor(OutputArgs),
    /// Show the policy for a topic, and the subjects and versions that it accepts
    #[command(after_help = "\
Examples:
  schemagate explain orders.raw")]
    Explain {
        /// The topic, which need not exist
        #[arg(value_parser = parse_topic_name)]
        topic: String,
        #[command(flatten)]
        output_args: OutputArgs,
    },
    /// Validate raw record values or keys as the proxy would
    #[command(after_help = "\
Examples:
  schemagate validate --topic orders.raw order.bin
  schemagate validate --topic orders.raw --key - < key.bin
  schemagate validate --topic orders.raw --header-hex __value_schema_id=000000000c body.bin")]
    Validate {
        #[command(flatten)]
        args: validate::ValidateArgs,
        #[command(flatten)]
        output_args: OutputArgs,
    },
    /// Validate the records already in topics, read-only, and draft policies
    #[command(after_help = "\
Examples:
  schemagate scan
  schemagate scan --sample 1000 'orders.*'
  schemagate scan --all --emit-policy 'payments.*' > payments.toml")]
    Scan {
        #[command(flatten)]
        args: scan::command::ScanArgs,
        #[command(flatten)]
        output_args: OutputArgs,
    },
    /// Write the dead letters that are now valid back to their topics
    #[command(after_help = "\
Examples:
  schemagate replay orders.raw.dlq --dry-run
  schemagate replay orders.raw.dlq --include-valid")]
    Replay {
        #[command(flatten)]
        args: replay::ReplayArgs,
        #[command(flatten)]
        output_args: OutputArgs,
    },
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(schemagate completions bash)
  schemagate completions fish > ~/.config/fish/completions/schemagate.fish")]
    Completions { shell: Shell },
}

#[derive(Debug, Args)]
struct OutputArgs {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Exits with 0 on success, 1 if the command found a problem or failed, and 2 for a usage error.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    init_logging(&cli);
    let config_path = &cli.config;
    let (result, output_args): (Result<_, CommandError>, _) = match cli.command {
        CliCommand::Run => {
            return run::run_proxy(config_path).unwrap_or_else(|error| match cli.log_format {
                LogFormat::Text => output::print_error(error),
                LogFormat::Json => {
                    tracing::error!("{error}");
                    ExitCode::FAILURE
                }
            });
        }
        CliCommand::Check(output_args) => (check::run_check(config_path), output_args),
        CliCommand::Doctor(output_args) => (
            doctor::run_doctor(config_path).map_err(Into::into),
            output_args,
        ),
        CliCommand::Explain { topic, output_args } => {
            (explain::run_explain(config_path, &topic), output_args)
        }
        CliCommand::Validate { args, output_args } => (
            validate::run_validate(config_path, &args).map_err(Into::into),
            output_args,
        ),
        CliCommand::Scan { args, output_args } => (
            scan::command::run_scan(config_path, &args).map_err(Into::into),
            output_args,
        ),
        CliCommand::Replay { args, output_args } => (
            replay::command::run_replay(config_path, &args).map_err(Into::into),
            output_args,
        ),
        CliCommand::Completions { shell } => (
            Ok(generate_shell_completions(shell)),
            OutputArgs { json: false },
        ),
    };
    output::print_report(result, output_args.json)
}

fn init_logging(cli: &Cli) {
    let default_filter = match cli.command {
        CliCommand::Run => "warn,schemagate=info",
        // The other commands' reports already include the errors that the registry client would
        // log.
        _ => "warn,schemagate=info,schemagate::telemetry=off",
    };
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::try_from_default_env().unwrap_or_else(|_| default_filter.into()),
        )
        .with_writer(std::io::stderr)
        // Its error about a closed standard error would be written there too, and panic.
        .log_internal_errors(false)
        .with_target(false);
    match cli.log_format {
        LogFormat::Text => subscriber.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => subscriber.json().flatten_event(true).init(),
    }
}

fn generate_shell_completions(shell: Shell) -> CommandReport {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "schemagate", &mut script);
    let mut report = CommandReport::new(true, ());
    report.add_verbatim(&String::from_utf8_lossy(&script));
    report
}
