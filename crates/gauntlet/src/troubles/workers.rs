//! Workers with awkward habits, and broken ones.

use super::jobs::retry_soon;
use super::{Draft, Trouble, minute, minutes, only_if};
use backlog_scaler_core::simulate::Incident;
use backlog_scaler_core::simulate::dice::Draws;

pub const ALL: &[Trouble] = &[
    Trouble::new("batch", batch),
    Trouble::new("batch-deleted-together", batch_deleted_together).weighing(2),
    Trouble::new("prefetch", prefetch),
    Trouble::new("few-cores", few_cores).weighing(3),
    Trouble::new("warm-up", warm_up),
    Trouble::new("pause", pause),
    Trouble::new("dead-worker", dead_worker),
    Trouble::new("rotten-worker", rotten_worker),
    Trouble::new("short-grace", short_grace),
    Trouble::new("outsiders", outsiders).weighing(2),
];

/// Nobody hoards jobs that take minutes.
fn can_hoard(draft: &Draft) -> Option<()> {
    let mishaps = &draft.truth.mishaps;
    only_if(
        draft.told.source.is_broker() && draft.jobs.mean <= 60.0 && mishaps.batch.is_none() && mishaps.prefetch == 0,
    )
}

fn batch(draft: &mut Draft) -> Option<String> {
    can_hoard(draft)?;
    let size = draft.luck.one_of(&[5, 10, 10]).max(draft.truth.concurrency);
    draft.mishaps().batch = Some(size);
    draft.unavoidable += draft.jobs.mean * (size.div_ceil(draft.truth.concurrency) - 1) as f64;
    Some(format!("of {size}"))
}

/// Half of the operators take the batch for the worker's concurrency.
fn batch_deleted_together(draft: &mut Draft) -> Option<String> {
    let detail = batch(draft)?;
    draft.mishaps().deletes_together = true;
    if draft.luck.bool() {
        draft.told.concurrency = draft.mishaps().batch?;
    }
    Some(format!("{detail}, {} slots", draft.truth.concurrency))
}

fn prefetch(draft: &mut Draft) -> Option<String> {
    can_hoard(draft)?;
    let each = draft.luck.one_of(&[1, 4, 10]);
    draft.mishaps().prefetch = each;
    draft.unavoidable += draft.jobs.mean * each as f64;
    Some(format!("{each} for each slot"))
}

fn few_cores(draft: &mut Draft) -> Option<String> {
    only_if(draft.truth.concurrency > 1 && draft.jobs.mean <= 300.0)?;
    let slots = draft.truth.concurrency as f64;
    let cores = (slots / draft.luck.one_of(&[2.0, 4.0])).max(1.0);
    draft.mishaps().cores = Some(cores);
    draft.unavoidable += draft.jobs.slowest() * (slots / cores - 1.0);
    Some(format!("{cores} for {slots} slots"))
}

fn warm_up(draft: &mut Draft) -> Option<String> {
    only_if(draft.jobs.mean <= 120.0)?;
    let (lasts, factor) = (draft.luck.between(60.0, 300.0).round(), draft.luck.between(1.5, 3.5));
    draft.mishaps().warm_up = Some((lasts, factor));
    draft.unavoidable += draft.jobs.mean * (factor - 1.0);
    Some(format!("{factor:.1} times as slow for {lasts} s"))
}

fn pause(draft: &mut Draft) -> Option<String> {
    let span = draft.span(5.0, 25.0);
    draft.mishaps().pause = Some(span);
    Some(minutes(span))
}

/// Half of the time it is the first worker of all, and so perhaps the only one.
fn dead_worker(draft: &mut Draft) -> Option<String> {
    let at = if draft.luck.bool() { draft.moment() } else { 0.0 };
    draft.mishaps().incidents.push((at, Incident::Death));
    Some(minute(at))
}

fn rotten_worker(draft: &mut Draft) -> Option<String> {
    let at = draft.moment();
    draft.mishaps().incidents.push((at, Incident::Rot));
    Some(format!("{}, {}", minute(at), retry_soon(draft, 60.0)))
}

fn short_grace(draft: &mut Draft) -> Option<String> {
    let grace = draft.luck.one_of(&[0.0, 30.0]);
    only_if(grace < draft.jobs.slowest())?;
    draft.truth.grace = Some(grace);
    Some(format!("{grace} s"))
}

/// They leave most of the work to the fleet, so that its cost still says something.
fn outsiders(draft: &mut Draft) -> Option<String> {
    only_if(draft.traffic.is_flow() && draft.workers() >= 4.0)?;
    let count = (draft.workers() * draft.luck.between(0.25, 0.7)) as usize;
    draft.mishaps().outsiders = count;
    Some(format!("{count} workers"))
}
