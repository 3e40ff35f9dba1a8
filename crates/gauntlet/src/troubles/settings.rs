//! Settings that are not true. The yardstick is told the same.

use super::{Draft, Trouble, only_if};
use backlog_scaler_core::simulate::dice::Draws;

pub const ALL: &[Trouble] = &[
    Trouble::new("duration-too-low", |draft| duration(draft, 0.2, 0.6)),
    Trouble::new("duration-too-high", |draft| duration(draft, 1.7, 4.0)),
    Trouble::new("concurrency-too-low", concurrency_too_low).weighing(4),
    Trouble::new("concurrency-too-high", concurrency_too_high),
    Trouble::new("startup-too-low", |draft| startup(draft, 0.25, 0.6)),
    Trouble::new("startup-too-high", |draft| startup(draft, 1.7, 3.0)),
];

/// Between these multiples of the truth.
fn duration(draft: &mut Draft, low: f64, high: f64) -> Option<String> {
    draft.told.duration = (draft.jobs.mean * draft.luck.scale(low, high) * 100.0).round() / 100.0;
    Some(format!("really {} s", draft.jobs.mean))
}

fn startup(draft: &mut Draft, low: f64, high: f64) -> Option<String> {
    draft.told.startup = (draft.truth.startup * draft.luck.scale(low, high)).round();
    Some(format!("really {} s", draft.truth.startup))
}

fn concurrency_too_low(draft: &mut Draft) -> Option<String> {
    let slots = draft.truth.concurrency;
    only_if(slots > 1)?;
    draft.told.concurrency = draft.luck.one_of(&[1, slots / 2]);
    Some(format!("really {slots}"))
}

fn concurrency_too_high(draft: &mut Draft) -> Option<String> {
    let slots = draft.truth.concurrency;
    draft.told.concurrency = slots * draft.luck.one_of(&[2, 2, 4]);
    Some(format!("really {slots}"))
}
