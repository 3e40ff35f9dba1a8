//! The standings for a terminal.

use itertools::Itertools;

use super::standing::{Standing, State};
use super::tick::Tick;
use crate::cli::output::table_with_text;
use crate::model::{Code, Time, brief, timestamp};
use crate::review::words::or_dash;

/// JSON has them all.
const MOST_CHANGES: usize = 20;

const FIGURES: [&str; 5] = ["WAITING", "RUNNING", "AGE/PROMISE", "WORKERS", "WANTED"];

pub fn describe(standings: &[Standing], notes: &[String], region: &str) -> String {
    let mut parts = vec![overview(standings)];
    parts.extend(silence(standings, region));
    for Standing { name, unsafe_removals, .. } in standings.iter().filter(|it| it.unsafe_removals > 0.0) {
        parts.push(format!(
            "{name}: in the last hour, {unsafe_removals} workers were removed while jobs may have been on them."
        ));
    }
    parts.extend(standings.iter().flat_map(details));
    let wants_look = |it: &Standing| it.changes.is_none() && matches!(it.state, State::Trouble | State::Failed);
    if standings.iter().any(wants_look) {
        parts.push("Add --scaler NAME to see why, and what to do.".to_owned());
    }
    parts.extend(notes.iter().map(|note| format!("note: {note}")));
    // Names and errors come from outside, and must not drive the terminal.
    parts.join("\n\n").replace(|c: char| c.is_control() && c != '\n', " ")
}

/// What needs attention goes first.
fn overview(standings: &[Standing]) -> String {
    let rows = standings.iter().sorted_by_key(|standing| standing.state == State::Ok).map(|standing| {
        let ticked = or_dash(standing.seconds_ago.map(|ago| length(ago as f64) + " ago"));
        let state = match standing.state {
            State::Ok => "ok".to_owned(),
            state => format!("{state:?}").to_uppercase(),
        };
        let why = standing.last.map(|tick| reason(tick) + &spending(tick, standing.budget).unwrap_or_default());
        let figures = figures(standing.last.unwrap_or(&Tick::default()));
        [vec![standing.name.to_owned()], figures, vec![ticked, state, why.unwrap_or_default()]].concat()
    });
    table_with_text([&["NAME"][..], &FIGURES, &["TICKED", "STATE", "REASON"]].concat(), rows, 2)
}

fn silence(standings: &[Standing], region: &str) -> Option<String> {
    let stopped: Vec<_> = standings.iter().filter(|standing| standing.state == State::Stopped).collect();
    let first = stopped.first()?;
    let whose = if first.changes.is_some() { format!(" for {}", first.name) } else { String::new() };
    let what = match stopped.iter().filter_map(|standing| standing.seconds_ago).min() {
        _ if stopped.len() < standings.len() => format!("Ticks have stopped for {} of these.", stopped.len()),
        Some(ago) => format!("The function has stopped ticking{whose}: its last tick was {} ago.", length(ago as f64)),
        None => {
            format!("The function has stopped ticking{whose}, or never ran: {region} shows no tick in the last hour.")
        }
    };
    Some(if first.changes.is_some() { what } else { format!("{what} {}", first.next.join(" ")) })
}

fn details(standing: &Standing) -> Vec<String> {
    let Standing { last, changes: Some(changes), .. } = standing else { return Vec::new() };
    let shown = &changes[changes.len().saturating_sub(MOST_CHANGES)..];
    let rows = shown.iter().map(|tick| [vec![clock(tick.at)], figures(tick), vec![reason(tick)]].concat());
    let table = table_with_text([&["UTC"][..], &FIGURES, &["REASON"]].concat(), rows, 1);
    let changed = match changes.len() - shown.len() {
        0 => "Changes in the last hour".to_owned(),
        more => format!("Changes in the last hour (--json has {more} earlier ones)"),
    };
    let next = if standing.next.is_empty() { "Nothing needs doing.".to_owned() } else { standing.next.join("\n") };
    let sections = [
        ("What it believes", last.and_then(|tick| tick.beliefs.clone())),
        ("Why", last.and_then(|tick| tick.message.as_ref()).map(|message| message.replace(". ", ".\n"))),
        ("Draining", last.and_then(|tick| tick.draining.clone())),
        (changed.as_str(), (!shown.is_empty()).then_some(table)),
        ("What to do next", Some(next)),
    ];
    sections
        .into_iter()
        .filter_map(|(title, body)| Some(format!("{title}\n  {}", body?.replace('\n', "\n  "))))
        .collect()
}

fn figures(tick: &Tick) -> Vec<String> {
    let both = |first, fallback: Option<u64>| or_dash(first) + &fallback.map(|n| format!("+{n}")).unwrap_or_default();
    let age = match (tick.age.or(tick.oldest_seconds), tick.promise) {
        (Some(age), Some(promise)) => format!("{}/{}", length(age), length(promise)),
        (age, _) => or_dash(age.map(length)),
    };
    let (workers, wanted) = (both(tick.workers, tick.fallback_workers), both(tick.wanted, tick.fallback_wanted));
    vec![or_dash(tick.waiting), or_dash(tick.running), age, workers, wanted]
}

/// The code that decided the size, and then whatever else a reader must know.
fn reason(tick: &Tick) -> String {
    let first = match (&tick.bound_by, tick.value) {
        _ if !tick.is_logged => Some("?".to_owned()),
        (Some(code), _) => Some(code.clone()),
        (None, value) => value.map(|value| format!("published {}", brief(value))),
    };
    let mut words = Vec::from_iter(tick.has_failed.then(|| "failed".to_owned()).into_iter().chain(first));
    let matters = |code: &Code| {
        code.is_trouble()
            || matches!(
                code,
                Code::Hold
                    | Code::Shadow
                    | Code::Fallback
                    | Code::BudgetLow
                    | Code::PartialRead
                    | Code::Paused
                    | Code::CannotShrink
            )
    };
    words.extend(tick.known_codes().filter(matters).map(|code| match &tick.queue {
        Some(queue) if code == Code::Late && tick.age > tick.promise => format!("late ({queue})"),
        _ => code.name(),
    }));
    words.iter().unique().join(", ") + &tick.hold.as_ref().map(|hold| format!("; {hold}")).unwrap_or_default()
}

fn spending(tick: &Tick, budget: Option<f64>) -> Option<String> {
    Some(format!("; spent {} of {}", brief(tick.spent?), brief(budget?)))
}

pub fn clock(time: Time) -> String {
    timestamp(time).strftime("%H:%M:%S").to_string()
}

/// In its two largest units.
fn length(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, 0) => format!("{minutes}m"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, 0, _) => format!("{hours}h"),
        (hours, minutes, _) => format!("{hours}h{minutes}m"),
    }
}
