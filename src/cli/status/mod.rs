//! What the deployed function last saw and decided, from what it left in CloudWatch.

mod advice;
mod log;
mod metrics;
mod standing;
mod text;
pub mod tick;

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use self::log::Log;
use self::standing::{SILENCE, Standing, State};
use self::tick::Subject;
use super::output::{print, print_json};
use super::{Account, ConfigFlag, success_if};
use crate::io::clock;
use crate::model::HOUR;

/// Show what the deployed function last saw, what it decided and why
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler status --config scalers.yaml
  backlog-scaler status --stack backlog-scaler --scaler jobs

With --scaler it adds the last hour's changes, who is draining, and what to do next.
Exits with 1 if a scaler has stopped ticking, failed at its last tick, or cannot be seen.")]
pub struct Status {
    #[command(flatten)]
    config: ConfigFlag,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn execute(self, account: &Account) -> Result<ExitCode> {
        let (config, function) = self.config.load_whole(account).await?;
        let chosen = self.config.scaler.as_deref();
        let config = if let Some(name) = chosen { config.only(name)? } else { config };
        let (services, now) = (account.services().await?, clock::now());
        let mut subjects = Subject::all_in(&config);
        let mut log = Log::find(&services, &config, function, chosen).await;
        log.read(&mut subjects, now - if chosen.is_some() { HOUR } else { SILENCE }..now + SILENCE).await;

        // The metrics show when the others last ticked, and stand in for a log that cannot be read.
        let unlogged = subjects.iter_mut().filter(|subject| !subject.has_ticked_since(now - SILENCE));
        let unread = metrics::read(&services.aws, unlogged.collect(), now - HOUR, now).await.err();
        let unread = unread
            .or(metrics::count_unsafe_removals(&services.aws, &mut subjects, now - HOUR, now + SILENCE).await.err());
        let unexplained = subjects.iter().filter_map(|subject| subject.ticks.last()).filter(|tick| !tick.is_logged);
        let stopped = unexplained.map(|tick| tick.at).filter(|&at| at < now - SILENCE).reduce(f64::max);
        if let Some(at) = stopped.filter(|_| chosen.is_none()) {
            log.read(&mut subjects, at - SILENCE..at + SILENCE).await;
        }

        let is_blind = unread.is_some() && !log.is_readable();
        let standings: Vec<_> = subjects.iter().map(|it| Standing::of(it, now, is_blind, chosen.is_some())).collect();
        let mut notes = log.notes();
        notes.extend(unread.map(|failure| format!("The metrics cannot be read. {failure}")));
        notes.extend(config.rejected.iter().map(|(name, problem)| format!("{name} is left out: {problem}")));
        if standings.iter().any(|standing| standing.last.is_some_and(|tick| !tick.is_logged)) {
            notes.push(metrics::CAVEAT.to_owned());
        }
        let version = standings.iter().find_map(|standing| standing.last?.version.as_ref());
        let own = env!("CARGO_PKG_VERSION");
        notes.extend(version.map(|version| format!("The function is version {version}. This command is {own}.")));
        if self.json {
            print_json(&json!({"scalers": standings, "notes": notes}))?;
        } else {
            print(text::describe(&standings, &notes, services.aws.region()))?;
        }
        let works = |standing: &Standing| matches!(standing.state, State::Ok | State::Trouble);
        Ok(success_if(standings.iter().all(works) && config.rejected.is_empty()))
    }
}
