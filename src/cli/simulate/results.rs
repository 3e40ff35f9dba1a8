//! A simulation's results as a table, JSON or a page.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::cli::output::{print, print_json, table};
use crate::review::Review;
use crate::review::words::{cell, or_dash};
use crate::simulate::{Trial, percent};

pub const NOTE: &str = "AWS's policy is modelled from its documentation, not measured.";

pub struct Results {
    pub title: String,
    pub latency: f64,
    pub trials: Vec<Trial>,
    /// What the real fleet did.
    pub actual: Option<Review>,
}

pub fn present(all: &[Results], as_json: bool) -> Result<()> {
    if as_json {
        let mut rules = Vec::new();
        for results in all {
            for mut rule in results.rules() {
                if all.len() > 1 {
                    rule["test"] = json!(results.title);
                }
                rules.push(rule);
            }
        }
        return print_json(&json!({"rules": rules}));
    }
    all.iter().try_for_each(|results| print(results.describe()))?;
    print(NOTE)
}

impl Results {
    /// Each trial, and then the real fleet if its size was recorded.
    fn rules(&self) -> Vec<Value> {
        let actual = self.actual.iter().filter(|actual| actual.worker_minutes.is_some()).map(|actual| {
            let worst = actual.queues.iter().filter_map(|queue| queue.worst_seconds).reduce(f64::max);
            json!({
                "rule": "actual", "on_time": actual.on_time, "worst_seconds": worst, "instance_minutes": actual.worker_minutes,
                "peak": actual.peak, "money": actual.money, "unknown": actual.unknown,
            })
        });
        self.trials.iter().map(|trial| json!(trial)).chain(actual).collect()
    }

    fn describe(&self) -> String {
        let mut header = vec!["RULE", "ON TIME", "WORST", "INSTANCE-MINUTES", "PEAK", "LAUNCHES", "INTERRUPTED"];
        if self.trials.iter().any(|trial| trial.money.is_some()) {
            header.push("COST");
        }
        let labels = self.trials.iter().map(Trial::label).chain(["actual".to_owned()]);
        let rows = labels.zip(self.rules()).map(|(label, rule)| {
            let on_time = or_dash(rule["on_time"].as_f64().map(percent));
            let worst = or_dash(rule["worst_seconds"].as_f64().map(|worst| format!("{worst:.0} s")));
            let figures = [("instance_minutes", 1), ("peak", 0), ("launches", 0), ("interrupted", 0), ("money", 2)];
            let figures = figures.map(|(key, decimals)| cell(rule[key].as_f64(), decimals));
            Vec::from_iter([label, on_time, worst].into_iter().chain(figures).take(header.len()))
        });
        let notes: String = self.notes().iter().map(|note| format!("\n{note}\n")).collect();
        format!("{}\n\n{}\n{notes}", self.title, table(&header, rows))
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for Trial { rule, score, codes, .. } in &self.trials {
            if score.queues.len() > 1 {
                let mut queues = score.queues.iter().map(|queue| format!("{} {}", queue.queue, percent(queue.on_time)));
                notes.push(format!("{rule}, by queue: {}.", queues.join(", ")));
            }
            if score.fallback_minutes > 0.0 {
                notes.push(format!(
                    "{rule} bought {:.1} of its instance-minutes from the fallback.",
                    score.fallback_minutes
                ));
            }
            if score.stranded > 0 {
                notes.push(format!("{rule} never finished {} of the messages.", score.stranded));
            }
            if score.lost > 0 {
                notes.push(format!("{rule} lost {} running jobs, which started again.", score.lost));
            }
            if let Some(codes) = codes
                && !codes.is_empty()
            {
                notes.push(format!(
                    "{rule} raised {}. `backlog-scaler explain CODE` says what to do.",
                    codes.join(", ")
                ));
            }
        }
        let impossible = 100.0 * self.trials[0].score.impossible;
        if impossible > 0.0 {
            notes.push(format!("{impossible:.2} % of the messages take longer than their promise, so no fleet could finish them in time."));
        }
        notes.extend(self.actual.as_ref().map(|actual| match actual.worker_minutes {
            Some(_) => "actual is what AWS recorded. Its share on time counts minutes, not messages.".to_owned(),
            None => "AWS recorded no size of the real fleet; a group needs its group metrics turned on.".to_owned(),
        }));
        notes
    }
}
