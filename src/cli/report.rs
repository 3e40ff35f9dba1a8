//! `report`, and what `estimate` shares with it.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::tz::TimeZone;
use serde_json::json;
use tokio::sync::Semaphore;

use super::output::{print, print_json, progress, table};
use super::{Account, ConfigFlag, success_if};
use crate::config;
use crate::deploy::cost;
use crate::io::Services;
use crate::io::aws::cloudwatch::KEPT;
use crate::io::clock::{self, each};
use crate::model::{DAY, Scaler, Seconds, Time, minute_of, timestamp};
use crate::review::{self, BaselineInputs, Recording, Review, Total, words};

const LONGEST_SPAN: f64 = 31.0 * DAY;

/// Say whether the promise was kept, and what the scaler saved
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler report --config scalers.yaml
  backlog-scaler report --config scalers.yaml --scaler jobs --since 30d --baseline 20 --html month.html")]
pub struct ReportCommand {
    #[command(flatten)]
    config: ConfigFlag,
    /// How far to look back from the end, up to 31 days
    #[arg(long, value_name = "TIME", default_value = "24h")]
    since: Seconds,
    /// The end, if not now: 2026-03-01 or 2026-03-01T09:30 in UTC, a time with an offset, or 2h for so long ago
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Time>,
    /// Compare with this many workers, always on, and on On-Demand if there is a fallback
    #[arg(long, value_name = "WORKERS")]
    baseline: Option<u32>,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    /// Also write it as a page, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<String>,
}

impl ReportCommand {
    pub async fn execute(self, account: &Account) -> Result<ExitCode> {
        let compare = async |services: &Services, scaler: &mut Scaler, recording: &Recording| {
            let before = match scaler.shadow || self.baseline.is_some() {
                false => review::read_before(services, scaler, recording.from, recording.to).await?,
                true => None,
            };
            Ok(BaselineInputs { before, ..BaselineInputs::default() })
        };
        self.review(account, false, compare).await
    }

    /// `compare` says what to set a scaler beside, and may add to its settings. An estimate takes each to be in shadow.
    pub async fn review(
        &self,
        account: &Account,
        is_estimate: bool,
        compare: impl AsyncFn(&Services, &mut Scaler, &Recording) -> Result<BaselineInputs>,
    ) -> Result<ExitCode> {
        let (from, to) = self.span()?;
        let (config, services) = (self.config.load(account).await?, account.services().await?);
        let own_cost = cost::monthly(&config).usd / cost::HOURS / config.entries.len() as f64;
        let (bar, cores) = (progress("Scalers", config.scalers.len() as u64), std::thread::available_parallelism());
        let cores = Semaphore::new(cores.map_or(1, usize::from));
        bar.tick();
        let results = each(&config.scalers, async |scaler| {
            let mut scaler = Scaler { shadow: scaler.shadow || is_estimate, ..scaler.clone() };
            let recording = review::read(&services, &scaler, from, to).await?;
            let inputs = compare(&services, &mut scaler, &recording).await?;
            let inputs = BaselineInputs { fixed: self.baseline, replays: scaler.shadow, own_cost, ..inputs };
            // On this thread, a replay would make the other scalers' calls time out.
            let (_core, bar) = (cores.acquire().await?, bar.clone());
            let review = move || (Review::of(&scaler, recording).with_saving(&scaler, inputs), bar.inc(1)).0;
            anyhow::Ok(tokio::task::spawn_blocking(review).await?)
        });
        let results = results.await;
        bar.finish_and_clear();
        let (mut reviews, mut unread) = (Vec::new(), Vec::new());
        for (Scaler { name, .. }, result) in config.scalers.iter().zip(results) {
            match result {
                Ok(review) => reviews.push(review),
                Err(error) => {
                    eprintln!("error: {name}: {error}");
                    unread.push(name.as_str());
                }
            }
        }

        let span = format!("From {} to {} UTC", words::clock(from), words::clock(to));
        if let Some(path) = &self.html {
            let page = review::html::page(&reviews, &unread, &span, is_estimate);
            std::fs::write(path, page).with_context(|| format!("cannot write {path:?}"))?;
        }
        if self.json {
            let totals = Total::of(&reviews);
            print_json(&json!({"from": timestamp(from), "to": timestamp(to), "totals": totals, "scalers": reviews}))?;
        } else {
            print(format!("{span}\n\n{}", describe(&reviews, is_estimate)))?;
        }
        Ok(success_if(unread.is_empty()))
    }

    fn span(&self) -> Result<(Time, Time)> {
        let (now, span) = (clock::now(), self.since);
        let to = minute_of(self.until.unwrap_or(now));
        ensure!(span.0 <= LONGEST_SPAN, "--since is too long; ask for 31 days or less");
        ensure!(span.0 >= 60.0, "{span} is less than a minute; give it a unit, as in 24h");
        ensure!(to <= now, "--until {} is in the future; a time with no offset is in UTC", timestamp(to));
        ensure!(now - (to - span.0) <= KEPT, "the span starts over 63 days ago, and CloudWatch has only hours of that");
        Ok((minute_of(to - span.0), to))
    }
}

fn moment(text: &str) -> Result<Time, &'static str> {
    let text = text.trim();
    let dated = config::moment(text.trim_end_matches("UTC"), Some(TimeZone::UTC)).ok();
    let ago = || text.parse::<Seconds>().ok().map(|ago| clock::now() - ago.0);
    let in_epoch = || text.parse::<u32>().ok().map(f64::from);
    dated.or_else(ago).or_else(in_epoch).ok_or("expected a time such as 2026-03-01T09:30, or how long ago, such as 2h")
}

fn describe(reviews: &[Review], is_estimate: bool) -> String {
    let mut rows = words::table(reviews, is_estimate);
    let mut text = table(rows.remove(0), rows);
    for (headline, scope) in words::totals(reviews) {
        text += &format!("\n\n{headline}. {scope}");
    }
    let findings = reviews.iter().filter(|_| !is_estimate).map(|review| {
        let summary = review.messages.map(words::share).into_iter().chain(review.saving.as_ref().map(words::saving));
        (review.name.as_str(), summary.chain(words::details(review)).collect())
    });
    for (title, lines) in findings.chain(words::notes(reviews)).filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n\n{title}\n  {}", lines.join("\n  "));
    }
    text
}
