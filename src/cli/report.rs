use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::json;

use super::output::{print, print_json, table};
use super::{Account, ConfigFlag, Verdict};
use crate::deploy::cost;
use crate::io::Services;
use crate::io::aws::cloudwatch::KEPT;
use crate::io::clock::{self, each};
use crate::model::{self, DAY, Scaler, Seconds, Time, minute_of, timestamp};
use crate::review::{self, Review, words};
use crate::simulate::percent;

/// The text lists this many late spells of each scaler. JSON has all.
const MOST_SPELLS: usize = 10;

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
    /// Compare with this many workers, always on, instead of with the span before
    #[arg(long, value_name = "WORKERS")]
    baseline: Option<u32>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write it as a page, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<String>,
}

impl ReportCommand {
    pub async fn execute(self, account: &Account) -> Result<Verdict> {
        let (from, to) = self.span()?;
        let (config, services) = (self.config.load(account).await?, account.services().await?);
        let own_cost = cost::monthly(&config).usd / cost::HOURS / config.entries.len() as f64;
        let results = each(&config.scalers, |scaler| self.review(&services, scaler, (from, to), own_cost)).await;
        let (mut reviews, mut unread) = (Vec::new(), Vec::new());
        for (scaler, result) in config.scalers.iter().zip(results) {
            match result {
                Ok(review) => reviews.push(review),
                Err(failure) => {
                    eprintln!("error: {}: {failure}", scaler.name);
                    unread.push(scaler.name.as_str());
                }
            }
        }
        if let Some(path) = &self.html {
            let page = review::html::page(&reviews, &unread, from, to);
            std::fs::write(path, page).with_context(|| format!("cannot write {path:?}"))?;
        }
        if self.json {
            print_json(&json!({"from": timestamp(from), "to": timestamp(to), "scalers": reviews}))?;
        } else {
            print(format!("From {} to {} UTC\n\n{}", words::clock(from), words::clock(to), describe(&reviews)))?;
        }
        Ok(if unread.is_empty() { Verdict::Fine } else { Verdict::Failed })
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

    async fn review(
        &self,
        services: &Services,
        scaler: &Scaler,
        (from, to): (Time, Time),
        own_cost: f64,
    ) -> model::Result<Review> {
        let recording = review::read(services, scaler, from, to).await?;
        let messages = review::read_messages(services, scaler, &recording).await?;
        let before = match self.baseline {
            None if !scaler.shadow => review::read_before(services, scaler, from, to).await?,
            _ => None,
        };
        let review = Review::of(scaler, recording).with_verdict(scaler, &messages);
        Ok(review.with_saving(scaler, &messages, self.baseline, before, own_cost))
    }
}

fn moment(text: &str) -> Result<Time, &'static str> {
    let text = text.trim();
    let in_utc = || TimeZone::UTC.to_timestamp(text.trim_end_matches("UTC").trim_end().parse::<DateTime>().ok()?).ok();
    let dated = text.parse::<Timestamp>().ok().or_else(in_utc).map(|time| time.as_second() as f64);
    let ago = || text.parse::<Seconds>().ok().map(|ago| clock::now() - ago.0);
    let in_epoch = || text.parse::<u32>().ok().map(f64::from);
    dated.or_else(ago).or_else(in_epoch).ok_or("expected a time such as 2026-03-01T09:30, or how long ago, such as 2h")
}

fn describe(reviews: &[Review]) -> String {
    let cell = |number: Option<f64>, decimals| number.map_or("-".to_owned(), |number| format!("{number:.decimals$}"));
    let rows = reviews.iter().map(|review| {
        [
            if review.is_shadow { format!("{} (shadow)", review.name) } else { review.name.clone() },
            words::verdict(review.messages).to_owned(),
            review.messages.map_or("-".to_owned(), |outcome| percent(outcome.tally.on_time)),
            cell(review.worker_minutes, 0),
            cell(review.peak, 0),
            cell(review.money, 2),
            cell(review.saving.as_ref().and_then(|saving| saving.money), 2),
        ]
    });
    let mut text = table(["NAME", "PROMISE", "ON TIME", "WORKER-MINUTES", "PEAK", "COST", "SAVING"], rows);
    // What holds for every scaler is said once.
    let is_general = |caveat: &String| reviews.len() > 1 && reviews.iter().all(|it| it.unknown.contains(caveat));
    for review in reviews {
        let own = review.unknown.iter().filter(|caveat| !is_general(caveat)).cloned();
        let lines: Vec<_> = findings(review).into_iter().chain(own).collect();
        if !lines.is_empty() {
            text += &format!("\n\n{}\n  {}", review.name, lines.join("\n  "));
        }
    }
    let general: Vec<_> = reviews.iter().take(1).flat_map(|it| it.unknown.clone()).filter(is_general).collect();
    if general.is_empty() { text } else { format!("{text}\n\n{}", general.join("\n")) }
}

fn findings(review: &Review) -> Vec<String> {
    let mut lines: Vec<_> = review.messages.map(words::share).into_iter().collect();
    lines.extend(review.saving.as_ref().map(|saving| {
        let gain = saving.money.map(|money| format!("{}. ", words::gain(money, saving.predicted)));
        gain.unwrap_or_default() + &words::saving(saving)
    }));
    lines.extend(words::details(review));
    let (spells, shorter) = review.longest_spells(MOST_SPELLS);
    lines.extend(spells.iter().map(|spell| {
        let (from, worst) = (words::clock(spell.from.as_second() as f64), Seconds(spell.worst_seconds));
        format!("Late from {from} for {} min: {}, up to {worst}.", spell.minutes, spell.queue)
    }));
    lines.extend((shorter > 0).then(|| format!("And {shorter} shorter spells.")));
    lines
}
