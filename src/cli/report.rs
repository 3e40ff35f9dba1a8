use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::output::{print, print_json, table};
use super::{Account, ConfigFlag, Verdict, last_span};
use crate::io::clock::each;
use crate::model::{Seconds, timestamp};
use crate::review::{self, Review};
use crate::simulate::percent;

/// The table lists this many late spells of each scaler, the longest. JSON and the page have all.
const MOST_SPELLS: usize = 10;

/// Say whether the promise was kept, when not, and what it cost
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler report --config scalers.yaml
  backlog-scaler report --config scalers.yaml --scaler jobs --since 7d --html week.html")]
pub struct ReportCommand {
    #[command(flatten)]
    config: ConfigFlag,
    /// How far to look back, up to 14 days
    #[arg(long, value_name = "TIME", default_value = "24h")]
    since: Seconds,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page of charts
    #[arg(long, value_name = "FILE")]
    html: Option<String>,
}

impl ReportCommand {
    pub async fn execute(self, account: &Account) -> Result<Verdict> {
        let (from, to) = last_span(self.since)?;
        let (config, services) = (self.config.load(account).await?, account.services().await?);
        let recordings = each(&config.scalers, |scaler| review::read(&services, scaler, from, to)).await;
        let (mut reviews, mut verdict) = (Vec::new(), Verdict::Fine);
        for (scaler, recording) in config.scalers.iter().zip(recordings) {
            match recording {
                Ok(recording) => reviews.push(Review::of(scaler, recording)),
                Err(failure) => {
                    eprintln!("error: {}: {failure}", scaler.name);
                    verdict = Verdict::Failed;
                }
            }
        }
        if let Some(path) = &self.html {
            std::fs::write(path, review::html::page(&reviews)).with_context(|| format!("cannot write {path:?}"))?;
        }
        if self.json {
            print_json(&json!({"from": timestamp(from), "to": timestamp(to), "scalers": reviews}))?;
        } else {
            print(format!("From {} to {}\n\n{}", timestamp(from), timestamp(to), describe(&reviews)))?;
        }
        Ok(verdict)
    }
}

fn describe(reviews: &[Review]) -> String {
    let cell = |number: Option<f64>, decimals| number.map_or("-".to_owned(), |number| format!("{number:.decimals$}"));
    let rows = reviews.iter().map(|review| {
        [
            review.name.clone(),
            review.on_time.map_or("-".to_owned(), percent),
            cell(review.on_time.map(|_| review.late_spells.len() as f64), 0),
            cell(review.worker_minutes, 0),
            cell(review.shadow.as_ref().map(|shadow| shadow.wanted_minutes), 0),
            cell(review.peak, 0),
            cell(review.money, 2),
        ]
    });
    let mut text = table(["NAME", "MINUTES IN TIME", "LATE SPELLS", "WORKER-MINUTES", "WANTED", "PEAK", "COST"], rows);
    // What holds for several scalers is said once.
    let is_general = |caveat: &String| reviews.iter().filter(|review| review.unknown.contains(caveat)).count() > 1;
    let mut general = Vec::new();
    for review in reviews {
        let (shared, own): (Vec<_>, Vec<_>) = review.unknown.iter().cloned().partition(is_general);
        general.extend(shared.into_iter().filter(|caveat| !general.contains(caveat)).collect::<Vec<_>>());
        let lines = [details(review), own].concat();
        if !lines.is_empty() {
            text += &format!("\n\n{}\n  {}", review.name, lines.join("\n  "));
        }
    }
    text + &general
        .iter()
        .fold(String::new(), |all, caveat| format!("{}\n{caveat}", if all.is_empty() { "\n" } else { &all }))
}

fn details(review: &Review) -> Vec<String> {
    let several = review.queues.iter().filter(|_| review.queues.len() > 1);
    let mut lines: Vec<_> =
        several.filter_map(|queue| Some(format!("{}: {} in time.", queue.queue, percent(queue.on_time?)))).collect();
    let mut spells: Vec<_> = review.late_spells.iter().collect();
    spells.sort_by_key(|spell| std::cmp::Reverse(spell.minutes));
    let shorter = spells.split_off(spells.len().min(MOST_SPELLS)).len();
    spells.sort_by_key(|spell| spell.from);
    lines.extend(spells.iter().map(|spell| {
        format!(
            "Late from {} for {} min: {}, up to {}.",
            spell.from,
            spell.minutes,
            spell.queue,
            Seconds(spell.worst_seconds)
        )
    }));
    lines.extend((shorter > 0).then(|| format!("And {shorter} shorter spells.")));
    lines.extend(review.shadow.as_ref().map(|shadow| {
        let money = shadow.wanted_money.zip(shadow.actual_money).map(|(ours, real)| format!(" ({ours:.2} against {real:.2})"));
        let (minutes, wanted, actual, money) = (shadow.minutes, shadow.wanted_minutes, shadow.actual_minutes, money.unwrap_or_default());
        format!("Over {minutes} minutes in shadow it wanted {wanted:.0} worker-minutes, and the fleet ran {actual:.0}{money}.")
    }));
    lines
        .extend(review.fallback_minutes.map(|minutes| format!("The fallback ran {minutes:.0} of the worker-minutes.")));
    lines.extend((review.held_minutes > 0).then(|| format!("Under a hold for {} minutes.", review.held_minutes)));
    lines.extend(
        review
            .unhealthy_minutes
            .filter(|&minutes| minutes > 0)
            .map(|minutes| format!("Unhealthy for {minutes} minutes.")),
    );
    lines
}
