//! The command line: one file for each command.

mod account;
mod config_flag;
mod doctor;
mod estimate;
mod explain;

mod hold;
mod init;
mod load;
mod output;
mod report;
mod run;
mod simulate;
mod stack;
mod status;
mod target;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::account::Account;
use self::config_flag::ConfigFlag;
use self::output::{print, print_json};
use crate::config::Config;
use crate::guard;

const EXAMPLES: &str = "Examples:
  backlog-scaler simulate                                  AWS's two published tests; needs no account
  backlog-scaler init > scalers.yaml                       a draft from your account, in shadow
  backlog-scaler run --config scalers.yaml --dry-run       what one tick would do
  backlog-scaler stack --config scalers.yaml > stack.yaml  a SAM template to deploy
  backlog-scaler doctor --config scalers.yaml              is the deployment wired correctly?
  backlog-scaler status --config scalers.yaml              what is the function doing now, and why?
  backlog-scaler explain late                              what a code means, and what to do
  backlog-scaler report --config scalers.yaml              was the promise kept yesterday?
  backlog-scaler guard -- celery -A shop worker            scale-in that costs a worker no job

Exit codes: 0 fine; 1 a scaler or a check failed; 2 bad usage, configuration or trace.";

/// Scales queue workers on AWS.
#[derive(Parser)]
#[command(name = "backlog-scaler", version, after_help = EXAMPLES)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    account: Account,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Estimate(estimate::Estimate),
    Run(run::Run),
    Simulate(Box<simulate::Simulate>),
    Stack(stack::Stack),
    Doctor(doctor::Doctor),
    Status(status::Status),
    Explain(explain::Explain),
    Report(report::ReportCommand),
    Hold(hold::HoldCommand),
    Guard(guard::Flags),
    Target(target::Target),
    Load(load::Load),
    /// Print the configuration's JSON Schema, for editors
    Schema,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(backlog-scaler completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Whether every scaler and check passed. An `Err` in its place is bad usage.
fn success_if(is_fine: bool) -> ExitCode {
    u8::from(!is_fine).into()
}

/// Runs the command in the process's arguments.
pub async fn command_line() -> ExitCode {
    execute().await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

/// Clap wraps all but a template's own text, and a wrapped example cannot be pasted.
fn with_whole_examples(command: clap::Command) -> clap::Command {
    let examples = command.get_after_help().cloned().unwrap_or_default();
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{{all-args}}\n\n{examples}"))
}

async fn execute() -> Result<ExitCode> {
    let parser = with_whole_examples(CommandLine::command()).mut_subcommands(with_whole_examples);
    let CommandLine { command, ref account } = CommandLine::from_arg_matches(&parser.get_matches())?;
    match command {
        Command::Run(run) => return run.execute(account).await,
        Command::Doctor(doctor) => return doctor.execute(account).await,
        Command::Status(status) => return status.execute(account).await,
        Command::Report(report) => return report.execute(account).await,
        Command::Estimate(estimate) => return estimate.execute(account).await,
        Command::Hold(hold) => return hold.execute(account).await,
        Command::Guard(flags) => return guard::run(account.connect().await, flags).await.map(ExitCode::from),
        Command::Init(init) => return init.execute(account).await,
        Command::Load(load) => return load.execute(account).await,
        Command::Simulate(simulate) => simulate.execute(account).await?,
        Command::Stack(stack) => stack.execute(account).await?,
        Command::Explain(explain) => explain.execute()?,
        Command::Target(target) => target.execute()?,
        Command::Schema => print_json(&Config::schema())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "backlog-scaler", &mut script);
            print(String::from_utf8(script)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
