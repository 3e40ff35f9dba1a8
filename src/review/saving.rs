//! What the scaler saved against a baseline, or in shadow what it would have.

use serde::Serialize;

use crate::model::{HOUR, Scaler};

/// A fleet's mean size, and what it costs in an hour.
#[derive(Debug, Clone, Copy)]
pub struct Rate {
    pub workers: f64,
    pub money: Option<f64>,
}

impl Rate {
    /// `fallback` of the `workers` are the fallback's.
    pub fn of(scaler: &Scaler, workers: f64, fallback: f64) -> Self {
        let fallback = fallback.min(workers);
        let dear = if fallback > 0.0 { scaler.fallback.as_ref().and_then(|it| it.price) } else { Some(0.0) };
        Self { workers, money: scaler.price.zip(dear).map(|(own, dear)| own * (workers - fallback) + dear * fallback) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// `--baseline`.
    Fixed,
    /// The fleet over an equal span, just before.
    Before,
    /// In shadow: the fleet as it ran.
    Actual,
}

#[derive(Debug, Serialize)]
pub struct Saving {
    pub against: Baseline,
    /// In shadow.
    pub predicted: bool,
    /// Those in which the fleet's size is known. The rest count on neither side.
    pub minutes: usize,
    pub baseline_workers: f64,
    pub workers: f64,
    pub baseline_money: Option<f64>,
    pub workers_money: Option<f64>,
    /// Its part of what the function, its metrics and its alarms cost, in USD.
    pub scaler_money: f64,
    /// Net of that. Negative for a loss.
    pub money: Option<f64>,
}

impl Saving {
    /// `own_cost` is the scaler's, for an hour.
    pub fn of(
        scaler: &Scaler,
        (against, baseline): (Baseline, Rate),
        ours: Rate,
        minutes: usize,
        own_cost: f64,
    ) -> Self {
        let hours = minutes as f64 * 60.0 / HOUR;
        let [baseline_money, workers_money] = [baseline, ours].map(|rate| rate.money.map(|money| money * hours));
        Self {
            against,
            predicted: scaler.shadow,
            minutes,
            baseline_workers: baseline.workers,
            workers: ours.workers,
            baseline_money,
            workers_money,
            scaler_money: own_cost * hours,
            money: baseline_money.zip(workers_money).map(|(theirs, ours)| theirs - ours - own_cost * hours),
        }
    }
}
