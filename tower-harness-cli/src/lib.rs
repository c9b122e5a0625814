//! The `tower-harness` program, as a function that its executable and the Python package both call.

mod approvals;
mod check;
mod doubts;
mod gateway;
mod init;
mod json_file;
mod ledger;
mod listener;
mod login;
mod operator;
mod pages;
mod policy_file;
mod replay;
mod review;
mod runs;
mod terminal;
mod tools;
mod traces;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::PathBuf,
    time::Duration,
};

use clap::Parser;
use tracing_subscriber::{
    EnvFilter,
    filter::{FilterExt, LevelFilter, Targets},
    prelude::*,
};

pub use self::policy_file::DEFAULT_STORE;
use self::traces::Traces;

/// Reliable tool calls for AI agents.
#[derive(Parser)]
#[command(name = "tower-harness", version)]
enum Command {
    Init(init::Init),
    Gateway(gateway::Gateway),
    Login(login::Login),
    Approvals(approvals::Approvals),
    Ledger(ledger::Ledger),
    Runs(runs::Runs),
    Review(review::Review),
    Tools(tools::Tools),
    Check(check::Check),
    Replay(replay::Replay),
}

/// Runs a command line, which starts with the program's name, and gives the exit code.
///
/// `executable` is the file that starts the program, which `init` writes into a client's
/// configuration. Call this once in a process: it sets the log, handles signals, and exits by itself
/// after `--help` or a bad argument.
pub fn main(executable: io::Result<PathBuf>, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    match run(Command::parse_from(arguments), executable) {
        Ok(()) => 0,
        // Whoever reads the output, such as `head`, has seen enough.
        Err(error) if error.is::<terminal::Closed>() => 0,
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            1
        }
    }
}

fn run(command: Command, executable: io::Result<PathBuf>) -> anyhow::Result<()> {
    let traces = match command {
        Command::Gateway(_) => Traces::from_env(),
        _ => Ok(None),
    };
    let levels = match command {
        // Its doubts and open circuits are not real, but the faults of a schema or a rule are.
        Command::Replay(_) => "error,tower_harness::tool=warn,tower_harness::rules=warn",
        _ => "warn",
    };
    log_to_stderr(levels, traces.as_ref().ok().and_then(Option::as_ref))?;
    if let Err(error) = &traces {
        tracing::warn!("no traces are sent: {error:#}");
    }
    match command {
        Command::Gateway(command) => block_on(command.run()),
        Command::Login(command) => block_on(command.run()),
        Command::Init(command) => block_on(command.run(&executable?)),
        Command::Approvals(command) => block_on(command.run()),
        Command::Ledger(command) => block_on(command.run()),
        Command::Runs(command) => block_on(command.run()),
        Command::Review(command) => block_on(command.run()),
        Command::Tools(command) => block_on(command.run()),
        Command::Check(command) => block_on(command.run()),
        Command::Replay(command) => command.run(),
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A read of standard input cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome
}

/// `RUST_LOG` sets the levels, up to a limit for libraries that quote what they carry: rmcp's log has
/// messages and URLs, and the PostgreSQL client's has whole records.
fn log_to_stderr(default_levels: &str, traces: Option<&Traces>) -> anyhow::Result<()> {
    let levels = std::env::var("RUST_LOG").unwrap_or_else(|_| default_levels.into());
    let limits = Targets::new()
        .with_target("tower_", LevelFilter::TRACE)
        .with_target("rmcp", LevelFilter::OFF)
        .with_default(LevelFilter::WARN);
    let log = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        // Reporting a closed standard error would panic, perhaps in the middle of a write.
        .log_internal_errors(false)
        .with_ansi(io::stderr().is_terminal())
        .with_filter(limits.and(EnvFilter::new(levels)));
    tracing_subscriber::registry()
        .with(log)
        .with(traces.map(Traces::layer))
        .try_init()?;
    Ok(())
}
