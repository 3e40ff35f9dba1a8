//! How one scaler, cluster or gauge stands, judged by its ticks.

use serde::Serialize;

use super::advice;
use super::tick::{Subject, Tick};
use crate::model::Time;

/// The function runs each minute, and its record takes a while to show. After this many seconds it has missed a tick.
pub const SILENCE: f64 = 180.0;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    Trouble,
    Failed,
    Stopped,
    /// Neither the log nor the metrics can be read.
    Unknown,
}

#[derive(Serialize)]
pub struct Standing<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub state: State,
    pub seconds_ago: Option<u64>,
    #[serde(flatten)]
    pub last: Option<&'a Tick>,
    /// For a day.
    pub budget: Option<f64>,
    /// The first tick known, and each that differs from the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<&'a Tick>>,
    /// In the last hour, the workers that were removed while jobs may have been on them.
    pub unsafe_removals: f64,
    pub next: Vec<&'static str>,
}

impl<'a> Standing<'a> {
    pub fn of(subject: &'a Subject, now: Time, is_blind: bool, with_changes: bool) -> Self {
        let last = subject.ticks.last();
        let state = match last.filter(|_| subject.has_ticked_since(now - SILENCE)) {
            Some(tick) if tick.has_failed => State::Failed,
            Some(tick) if tick.is_unhealthy => State::Trouble,
            Some(_) => State::Ok,
            None if is_blind => State::Unknown,
            None => State::Stopped,
        };
        let mut next = match (state, last) {
            (State::Stopped, _) => vec![advice::STOPPED],
            (_, Some(tick)) => advice::after(tick),
            (_, None) => vec![advice::UNSEEN],
        };
        if subject.unsafe_removals > 0.0 {
            next.push(advice::UNSAFE_REMOVALS);
        }
        let changed = subject.ticks.windows(2).filter(|pair| pair[1].differs_from(&pair[0])).map(|pair| &pair[1]);
        Self {
            kind: subject.kind,
            name: subject.name,
            state,
            seconds_ago: last.map(|tick| (now - tick.at) as u64),
            last,
            budget: subject.scaler.and_then(|scaler| Some(scaler.budget.as_ref()?.per_day)),
            changes: with_changes.then(|| subject.ticks.first().into_iter().chain(changed).collect()),
            unsafe_removals: subject.unsafe_removals,
            next,
        }
    }
}
