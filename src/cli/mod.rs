//! The command line: one file for each command.

mod doctor;
mod guard;
mod hold;
mod init;
mod load;
mod output;
mod report;
mod run;
mod simulate;
mod stack;
mod target;

use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Result, ensure};
use aws_config::Region;
use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use clap::{Args, CommandFactory, Parser, Subcommand};

use self::output::{print, print_json};
use crate::config::Config;
use crate::io::Services;
use crate::io::aws::Aws;
use crate::io::clock;
use crate::model::Failure;
use crate::model::{DAY, Seconds, Time, minute_of};
use crate::tick::{Loader, Origin};

const EXAMPLES: &str = "Examples:
  backlog-scaler simulate                                  AWS's two published tests; needs no account
  backlog-scaler init > scalers.yaml                       a draft from your account, in shadow
  backlog-scaler run --config scalers.yaml --dry-run       what one tick would do
  backlog-scaler stack --config scalers.yaml > stack.yaml  a SAM template to deploy
  backlog-scaler doctor --config scalers.yaml              is the deployment wired correctly?
  backlog-scaler report --config scalers.yaml              was the promise kept yesterday?
  backlog-scaler guard --queue jobs -- python worker.py    scale-in that costs an SQS worker no job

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
    Run(run::Run),
    Simulate(simulate::Simulate),
    Stack(stack::Stack),
    Doctor(doctor::Doctor),
    Report(report::ReportCommand),
    Hold(hold::HoldCommand),
    Guard(guard::Guard),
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

#[derive(Args)]
#[command(next_help_heading = "AWS")]
struct Account {
    /// The region, in place of the environment's or the profile's
    #[arg(long, global = true)]
    region: Option<String>,
    /// A profile from your AWS configuration; it may use SSO
    #[arg(long, global = true)]
    profile: Option<String>,
}

impl Account {
    async fn connect(&self) -> Result<Rc<Aws>, Failure> {
        let mut loader = aws_config::from_env();
        let mut region = self.region.clone().map(Region::new);
        if let Some(profile) = &self.profile {
            region = region.or(DefaultRegionChain::builder().profile_name(profile).build().region().await);
            // As in AWS's own CLI, a named profile wins over keys in the environment, which may be another account's.
            let settings = ProviderConfig::without_region().with_region(region.clone());
            let credentials = ProfileFileCredentialsProvider::builder().configure(&settings).profile_name(profile);
            loader = loader.profile_name(profile).credentials_provider(credentials.build());
        }
        if let Some(region) = region {
            loader = loader.region(region);
        }
        Aws::connect(loader).await
    }

    async fn services(&self) -> Result<Services> {
        Ok(Services::new(self.connect().await?))
    }
}

#[derive(Args)]
struct ConfigFlag {
    /// A YAML or JSON file, ssm:/parameter or ssm:/path/
    #[arg(long, short, value_name = "FILE")]
    config: Option<String>,
    /// Only this one of its scalers
    #[arg(long, value_name = "NAME")]
    scaler: Option<String>,
}

impl ConfigFlag {
    /// Without the flag, reads the environment as the function does.
    async fn load(&self, account: &Account) -> Result<Config> {
        let named = |text: &str| Origin::reference(text).unwrap_or_else(|| Origin::File(text.to_owned()));
        let origin = self.config.as_deref().map_or_else(Origin::from_environment, named);
        let config = Loader::new(origin).load(async || account.connect().await).await?;
        Ok(match &self.scaler {
            Some(name) => config.only(name)?,
            None => config.strict()?,
        })
    }
}

/// The whole minutes that lead up to now.
fn last_span(span: Seconds) -> Result<(Time, Time)> {
    ensure!(span.0 <= 14.0 * DAY, "CloudWatch keeps single minutes for two weeks; ask for 14 days or less");
    ensure!(span.0 >= 60.0, "{span} is less than a minute; give it a unit, as in 24h");
    let end = minute_of(clock::now());
    Ok((minute_of(end - span.0), end))
}

/// Whether every scaler and check passed. An `Err` beside it is bad usage.
enum Verdict {
    Fine,
    Failed,
    /// Of a worker.
    Status(u8),
}

/// Runs the command in the process's arguments.
pub async fn command_line() -> ExitCode {
    let CommandLine { command, account } = CommandLine::parse();
    match execute(command, &account).await {
        Ok(Verdict::Fine) => ExitCode::SUCCESS,
        Ok(Verdict::Failed) => ExitCode::from(1),
        Ok(Verdict::Status(status)) => ExitCode::from(status),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

async fn execute(command: Command, account: &Account) -> Result<Verdict> {
    match command {
        Command::Run(run) => return run.execute(account).await,
        Command::Doctor(doctor) => return doctor.execute(account).await,
        Command::Report(report) => return report.execute(account).await,
        Command::Hold(hold) => return hold.execute(account).await,
        Command::Guard(guard) => return guard.execute(account).await,
        Command::Init(init) => return init.execute(account).await,
        Command::Load(load) => return load.execute(account).await,
        Command::Simulate(simulate) => simulate.execute(account).await?,
        Command::Stack(stack) => stack.execute(account).await?,
        Command::Target(target) => target.execute()?,
        Command::Schema => print_json(&Config::schema())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "backlog-scaler", &mut script);
            print(String::from_utf8(script)?)?;
        }
    }
    Ok(Verdict::Fine)
}
