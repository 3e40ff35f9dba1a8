use anyhow::Result;
use clap::Args;

use super::output::{print, print_json, table};
use super::{Account, ConfigFlag, Verdict};

use crate::control::hosts::Step;
use crate::model::{Action, brief};
use crate::tick::{Engine, Options, Outcome, Report};

/// Run one tick, as the function would
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler run --config scalers.yaml --dry-run
  QUEUE_NAME=jobs ASG_NAME=workers backlog-scaler run --json")]
pub struct Run {
    #[command(flatten)]
    config: ConfigFlag,
    /// Make every read, and no write
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Run {
    pub async fn execute(self, account: &Account) -> Result<Verdict> {
        let config = self.config.load(account).await?;
        let report = Engine::new(account.services().await?).tick(&config, Options::once(self.dry_run)).await;
        if self.json { print_json(&report) } else { print(describe(&report)) }?;
        for (name, failure) in report.failures() {
            eprintln!("error: {name}: {failure}");
        }
        Ok(if report.failures().next().is_none() { Verdict::Fine } else { Verdict::Failed })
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
    let cell = |number: Option<f64>| number.map_or_else(|| "-".to_owned(), |number| brief(number).to_string());
    let plan = outcome.plan.as_ref();
    let fallback = plan.and_then(|plan| plan.fallback.as_ref()).filter(|order| order.action.is_some());
    let action = match (plan.and_then(|plan| plan.action), &outcome.step) {
        _ if !outcome.errors.is_empty() => "FAILED".to_owned(),
        (Some(Action::Resize(size)), _) => format!("resize to {size}"),
        (Some(Action::Retarget(target)), _) => format!("retarget to {}", brief(target)),
        (None, Some(Step::Drain(_))) => "drain".to_owned(),
        (None, Some(Step::StopTasks(_))) => "stop tasks".to_owned(),
        (None, Some(Step::Undo(_))) => "undo drain".to_owned(),
        (None, Some(Step::Terminate(_))) => "terminate".to_owned(),
        (None, None) if plan.is_some_and(|plan| plan.departs()) => "drain".to_owned(),
        (None, None) => "publish".to_owned(),
    };
    let action = match fallback.filter(|_| outcome.errors.is_empty()) {
        Some(order) => format!("{action}, fallback to {}", order.wanted),
        None => action,
    };
    [
        outcome.name.clone(),
        cell(outcome.counts.map(|counts| counts.waiting.floor())),
        cell(outcome.counts.and_then(|counts| counts.running.number()).map(|running| running as f64)),
        cell(outcome.fleet.map(|fleet| (fleet.serving + outcome.fallback_fleet.map_or(0, |it| it.serving)).into())),
        cell(outcome.value()),
        cell(plan.and_then(|plan| plan.target)),
        cell(plan.and_then(|plan| plan.wanted).map(f64::from)),
        action,
    ]
}
