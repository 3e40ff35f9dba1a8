//! A simulation's results as a table, JSON or a page.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::html::{self, Chapter};
use crate::cli::output::{print, print_json, table};
use crate::review::Review;
use crate::simulate::{Trial, percent};

const NOTE: &str = "AWS's policy is modelled from its documentation, not measured.";

pub struct Results {
    pub title: String,
    pub latency: f64,
    pub trials: Vec<Trial>,
    /// What the real fleet did.
    pub actual: Option<Review>,
}

pub fn present(all: &[Results], as_json: bool, page: Option<&str>) -> Result<()> {
    if let Some(path) = page {
        let chapters: Vec<_> =
            all.iter().map(|r| Chapter { title: &r.title, latency: r.latency, trials: &r.trials }).collect();
        std::fs::write(path, html::page(&chapters, NOTE)).with_context(|| format!("cannot write {path:?}"))?;
    }
    if as_json {
        let rules = all.iter().flat_map(|results| {
            results.trials.iter().map(|trial| json!(trial)).chain(results.actual_json()).map(|mut rule| {
                if all.len() > 1 {
                    rule["test"] = json!(results.title);
                }
                rule
            })
        });
        return print_json(&json!({"rules": rules.collect::<Vec<_>>()}));
    }
    all.iter().try_for_each(|results| print(results.describe()))?;
    print(NOTE)
}

impl Results {
    fn recorded(&self) -> Option<&Review> {
        self.actual.as_ref().filter(|actual| actual.worker_minutes.is_some())
    }

    fn actual_json(&self) -> Option<Value> {
        let actual = self.recorded()?;
        Some(json!({
            "rule": "actual", "on_time": actual.on_time, "worst_seconds": worst(actual), "instance_minutes": actual.worker_minutes,
            "peak": actual.peak, "money": actual.money, "unknown": actual.unknown,
        }))
    }

    fn describe(&self) -> String {
        let cell = |number: Option<f64>, decimals, unit| {
            number.map_or("-".to_owned(), |number| format!("{number:.decimals$}{unit}"))
        };
        let mut header = vec!["RULE", "ON TIME", "WORST", "INSTANCE-MINUTES", "PEAK", "LAUNCHES", "INTERRUPTED"];
        let is_priced = self.trials.iter().any(|trial| trial.money.is_some());
        header.extend(is_priced.then_some("COST"));
        let simulated = self.trials.iter().map(|trial| {
            let score = &trial.score;
            let counts = [score.peak.into(), score.launches, score.interrupted].map(|count| Some(count as f64));
            (
                trial.label(),
                Some(score.on_time),
                Some(score.worst_seconds),
                Some(score.instance_minutes),
                counts,
                trial.money,
            )
        });
        let actual = self.recorded().map(|actual| {
            (
                "actual".to_owned(),
                actual.on_time,
                worst(actual),
                actual.worker_minutes,
                [actual.peak, None, None],
                actual.money,
            )
        });
        let rows = simulated.chain(actual).map(|(label, on_time, worst, minutes, counts, money)| {
            let first = [label, on_time.map_or("-".to_owned(), percent), cell(worst, 0, " s"), cell(minutes, 1, "")];
            let money = is_priced.then(|| cell(money, 2, ""));
            first.into_iter().chain(counts.map(|count| cell(count, 0, ""))).chain(money).collect::<Vec<_>>()
        });
        let notes: String = self.notes().iter().map(|note| format!("\n{note}\n")).collect();
        format!("{}\n\n{}\n{notes}", self.title, table(header, rows))
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for Trial { rule, score, codes, .. } in &self.trials {
            if score.queues.len() > 1 {
                let queues: Vec<_> =
                    score.queues.iter().map(|queue| format!("{} {}", queue.queue, percent(queue.on_time))).collect();
                notes.push(format!("{rule}, by queue: {}.", queues.join(", ")));
            }
            notes.extend((score.fallback_minutes > 0.0).then(|| {
                format!("{rule} bought {:.1} of its instance-minutes from the fallback.", score.fallback_minutes)
            }));
            notes.extend(
                (score.stranded > 0).then(|| format!("{rule} never finished {} of the messages.", score.stranded)),
            );
            notes.extend(
                (score.lost > 0).then(|| format!("{rule} lost {} running jobs, which started again.", score.lost)),
            );
            notes.extend(
                codes
                    .iter()
                    .filter(|codes| !codes.is_empty())
                    .map(|codes| format!("{rule} raised {}.", codes.join(", "))),
            );
        }
        let impossible = 100.0 * self.trials[0].score.impossible;
        notes.extend((impossible > 0.0).then(|| {
            format!("{impossible:.2} % of the messages take longer than their promise, so no fleet could finish them in time.")
        }));
        notes.extend(self.actual.as_ref().map(|actual| match actual.worker_minutes {
            Some(_) => format!("actual is what AWS recorded. {}", actual.unknown.join(" ")),
            None => "AWS recorded no size of the real fleet; a group needs its group metrics turned on.".to_owned(),
        }));
        notes
    }
}

fn worst(actual: &Review) -> Option<f64> {
    actual.queues.iter().filter_map(|queue| queue.worst_seconds).reduce(f64::max)
}
