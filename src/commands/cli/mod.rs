//! The commands. Results go to standard output and everything else to standard error.

mod check;
mod inspect;
mod pages;
mod run;
pub mod table;
mod top;
mod translate;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};

use crate::config::{ConfigFile, Flags};
use crate::pipeline::mapping::MappingFile;
use crate::support::log;
use crate::support::otlp::names;
use crate::support::yaml::schema_for;

/// Turns the Prometheus metrics of LLM inference servers into OpenTelemetry GenAI instruments
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Log only warnings and errors
    #[arg(long, short, global = true)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run simulated servers through the real pipeline, and show what arrives
    Demo(top::DemoArguments),
    /// Scrape, translate and export, until stopped
    Run(Flags),
    /// Watch tokens, latency tails and queues live, with no backend
    Top(top::Arguments),
    /// Translate pages, as successive scrapes of one target
    Translate(translate::Arguments),
    /// Show what a page gives, what it lacks, and why
    Inspect(inspect::Arguments),
    /// Check the configuration and the mappings offline, and run the mappings' examples
    Check(Flags),
    /// Print the JSON Schema of a kind of file, for editors
    Schema { file: FileKind },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, ValueEnum)]
enum FileKind {
    Config,
    Mapping,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Output {
    #[default]
    Table,
    Json,
}

pub fn main() -> ExitCode {
    let Arguments { command, quiet } = Arguments::parse();
    let quiet = quiet || matches!(command, Command::Demo(_));
    log::init(if quiet { tracing::Level::WARN } else { tracing::Level::INFO });
    let _flush = log::FlushOnDrop;
    match execute_to_the_end(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            log::write(format!("error: {error:#}\n").as_bytes());
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

fn execute_to_the_end(command: Command) -> anyhow::Result<()> {
    // The other commands are read by a person, perhaps through a pager, and should wait rather than drop a line.
    if matches!(command, Command::Run(_)) {
        log::write_in_background()?;
    }
    // One thread: a scrape is some microseconds of work between two waits.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(execute(command, &mut std::io::stdout()));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn execute(command: Command, out: &mut impl Write) -> anyhow::Result<()> {
    match command {
        Command::Demo(arguments) if arguments.top => top::demo(arguments, out).await,
        Command::Demo(_) => crate::commands::demo::run(out).await,
        Command::Run(flags) => run::run(flags).await,
        Command::Top(arguments) => top::run(arguments, out).await,
        Command::Translate(arguments) => translate::run(arguments, out).await,
        Command::Inspect(arguments) => inspect::run(arguments, out).await,
        Command::Check(flags) => check::run(&flags, out),
        Command::Schema { file: FileKind::Config } => Ok(writeln!(out, "{:#}", schema_for::<ConfigFile>())?),
        Command::Schema { file: FileKind::Mapping } => Ok(writeln!(out, "{:#}", schema_for::<MappingFile>())?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), names::PRODUCT, &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}

/// Every target that hangs holds a socket, and the usual soft limit is 1,024.
fn raise_open_file_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files ({error}); raise it with `ulimit -n` for a large fleet");
    }
}
