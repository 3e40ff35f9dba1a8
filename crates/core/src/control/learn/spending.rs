//! What the workers have cost today.

use crate::control::beliefs::Purse;
use crate::model::{HOUR, Scaler, Snapshot, Time};

/// So much had been spent by then, since the midnight before.
#[derive(Debug, Clone, Copy)]
pub struct Spent {
    pub at: Time,
    pub money: f64,
}

/// The workers that are there now are taken to have run since the last tick, which is when they were ordered.
pub fn seeing(scaler: &Scaler, seen: &Snapshot, last: Option<Spent>) -> Option<(Purse, Spent)> {
    let (budget, now) = (scaler.budget.as_ref()?, seen.now);
    let of_fallback = scaler
        .fallback
        .as_ref()
        .and_then(|it| it.price)
        .zip(seen.fallback)
        .map(|(price, it)| price * f64::from(it.state.all));
    let per_hour = scaler.price? * f64::from(seen.fleet?.all) + of_fallback.unwrap_or(0.0);
    let (midnight, next) = budget.day(now);
    let last = last.map_or(Spent { at: now, money: 0.0 }, |last| {
        if last.at < midnight { Spent { at: midnight, money: 0.0 } } else { last }
    });
    let money = last.money + per_hour * (now - last.at).max(0.0) / HOUR;
    Some((
        Purse { spent: money, left: (budget.per_day - money).max(0.0), per_hour, hours_left: (next - now) / HOUR },
        Spent { at: now, money },
    ))
}
