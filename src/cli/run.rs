use std::pin::pin;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use futures_util::future::select;
use tokio::signal::unix::{SignalKind, signal};

use super::output::{print, print_json, table};
use super::{Account, ConfigFlag, success_if};

use crate::control::hosts::Step;
use crate::model::{Action, brief};
use crate::review::words::or_dash;
use crate::tick::function::Function;
use crate::tick::{Engine, LONGEST, Outcome, Report};

/// Run one tick as the function would, or tick until stopped
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler run --config scalers.yaml --dry-run
  QUEUE_NAME=jobs ASG_NAME=workers backlog-scaler run --json
  backlog-scaler run --config scalers.yaml --loop")]
pub struct Run {
    #[command(flatten)]
    config: ConfigFlag,
    /// Make every read, and no write
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Tick at the configuration's `interval`, and log as the function does. SIGTERM or Ctrl-C ends it after the tick
    /// in hand
    #[arg(long = "loop", conflicts_with_all = ["stack", "function"])]
    repeats: bool,
}

impl Run {
    pub async fn execute(self, account: &Account) -> Result<ExitCode> {
        let (config, _) = self.config.load_whole(account).await?;
        if self.repeats {
            // As in the function, a mistake in one scaler does not keep the others from running.
            if self.config.scaler.is_some() {
                self.config.chosen(config)?;
            }
            let mut terminate = signal(SignalKind::terminate())?;
            let (services, origin) = (account.services().await?, self.config.origin(&None)?);
            let function = Function::start(services, origin, self.config.scaler, self.dry_run);
            Box::pin(function.repeat(select(pin!(terminate.recv()), pin!(tokio::signal::ctrl_c())))).await;
            return Ok(ExitCode::SUCCESS);
        }
        let config = self.config.chosen(config)?;
        let report = Engine::new(account.services().await?).tick(&config, LONGEST, self.dry_run).await;
        if self.json { print_json(&report) } else { print(describe(&report)) }?;
        for (name, failure) in report.failures() {
            eprintln!("error: {name}: {failure}");
        }
        Ok(success_if(report.failures().next().is_none()))
    }
}

fn describe(report: &Report) -> String {
    let header = ["NAME", "WAITING", "RUNNING", "WORKERS", "VALUE", "TARGET", "WANTED", "ACTION"];
    let mut text = table(header, report.outcomes().map(row));
    for outcome in report.outcomes().filter(|outcome| !outcome.reasons.is_empty()) {
        text += &format!("\n\n{}", outcome.name);
        text.extend(outcome.reasons.iter().map(|reason| format!("\n  {}: {}", reason.code.name(), reason.text)));
    }
    if report.dry_run {
        text += "\n\nDry run: nothing was published or changed.";
    }
    text
}

fn row(outcome: &Outcome) -> [String; 8] {
    let cell = |number: Option<f64>| or_dash(number.map(brief));
    let plan = outcome.plan.as_ref();
    let fallback = plan.and_then(|plan| plan.fallback.as_ref()).filter(|order| order.action.is_some());
    let otherwise = match outcome.step {
        Some(Step::Drain(_)) => "drain",
        Some(Step::StopTasks(_)) => "stop tasks",
        Some(Step::Undo(_)) => "undo drain",
        Some(Step::Terminate(_)) => "terminate",
        None if plan.is_some_and(|plan| plan.departs()) => "drain",
        None => "publish",
    };
    let action = match plan.and_then(|plan| plan.action) {
        Some(Action::Resize(size)) => format!("resize to {size}"),
        Some(Action::Retarget(target)) => format!("retarget to {}", brief(target)),
        None => otherwise.to_owned(),
    };
    let action = match fallback {
        _ if !outcome.errors.is_empty() => "FAILED".to_owned(),
        Some(order) => format!("{action}, fallback to {}", order.wanted),
        None => action,
    };
    [
        outcome.name.clone(),
        cell(outcome.counts.map(|counts| counts.waiting.floor())),
        or_dash(outcome.counts.and_then(|counts| counts.running.number())),
        or_dash(outcome.fleet.map(|fleet| fleet.serving + outcome.fallback_fleet.map_or(0, |it| it.serving))),
        cell(outcome.value()),
        cell(plan.and_then(|plan| plan.target)),
        or_dash(plan.and_then(|plan| plan.wanted)),
        action,
    ]
}
