//! One small function for each reason why more workers would not help. The smallest cap wins.

use super::backlog::{Line, time_to_start};
use super::beliefs::{Beliefs, QueueEstimate, Trouble};
use super::want::probe;
use crate::model::{Code, DAY, HOUR, Reason, SHORT_JOB, ScaleIn, Scaler, Side, Snapshot, Term, brief};

/// The fleet may be this many times as large as a ceiling, and one worker more. So a ceiling that has lifted shows.
const HEADROOM: f64 = 1.5;

/// It may grow to this many times the slots that are seen to complete work, to see whether more complete more.
const TRIAL: f64 = 3.0;

/// The seconds after which a protected worker that is never idle lets AWS remove it, under `guard`'s defaults.
const GUARDS_BREAK: f64 = 180.0;

pub fn all(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs) -> Vec<Term> {
    let (fleet, present) = (&beliefs.fleet, beliefs.size());
    // No cap leaves work waiting for good. And a cut now would take the oldest workers, which are those that work.
    let least = probe(seen, beliefs).map_or(if fleet.is_booting { present } else { 0 }, |probe| probe.workers);
    let starved = starved(beliefs).map(|cap| if fleet.is_booting { unproven(cap.workers.max(least)) } else { cap });
    let learned = [starved, ceiling(scaler, beliefs), unearned(scaler, beliefs)].into_iter().flatten();
    let learned = learned.map(|cap| Term { workers: cap.workers.max(least), ..cap });
    crashes(beliefs).into_iter().chain(learned).chain(limit(scaler, beliefs)).collect()
}

/// A little more than so many useful slots, and never less than steady arrivals need: a ceiling may lift at any time.
fn with_headroom(beliefs: &Beliefs, useful: f64, arrivals: f64) -> f64 {
    let fleet = &beliefs.fleet;
    HEADROOM * useful.max(arrivals).max(fleet.slots / 2.0) + fleet.slots + fleet.lingering()
}

fn for_arrivals(queue: &QueueEstimate) -> f64 {
    queue.arrivals * queue.pace.proven.seconds
}

/// Beyond a ceiling, more workers complete no more.
fn ceiling(scaler: &Scaler, beliefs: &Beliefs) -> Option<Term> {
    let (queue, useful) = beliefs.queues.iter().find_map(|queue| Some((queue, queue.pace.ceiling?)))?;
    let slots = beliefs.total(|queue| match queue.pace.ceiling {
        // After a cold start, a broker takes some minutes to show the arrivals.
        Some(_) if queue.completions.is_none() => f64::from(beliefs.size()) * beliefs.fleet.slots,
        Some(useful) => with_headroom(beliefs, useful, for_arrivals(queue)),
        None => earned(scaler, beliefs, queue),
    });
    let name = Trouble::of(useful);
    Some(Term { workers: beliefs.workers_for(slots), reason: trouble(beliefs, queue, queue.trouble.unwrap_or(name)) })
}

pub fn trouble(beliefs: &Beliefs, queue: &QueueEstimate, trouble: Trouble) -> Reason {
    let (code, text) = match trouble {
        _ if beliefs.fleet.is_restarting => return Code::Crashing.because(CRASHING),
        Trouble::Failing => (Code::Failing, "Most messages that are taken come back. Check the workers' logs.".into()),
        Trouble::Stalled => (Code::Stalled, STALLED.into()),
        Trouble::Saturated(slots) => {
            let slots = slots.round();
            (Code::Saturated, format!("More than {slots} jobs at once finished no more. Check what the jobs wait for."))
        }
    };
    beliefs.about(queue, code, text)
}

const STALLED: &str = "Workers are up and work waits, yet nothing completes, so more would not help. Check them.";
const PACED: &str =
    " Busy workers cannot be removed, so each must be affordable all day. `guard: true` or `drain` ends that.";
const CRASHING: &str = "Tasks die as they start. Check their logs, and why they stopped.";

/// Workers that get no messages are let go.
pub fn starved(beliefs: &Beliefs) -> Option<Term> {
    let (fleet, fed) = (&beliefs.fleet, beliefs.untaken()?);
    let workers = beliefs.workers_for(with_headroom(beliefs, fed * fleet.slots, beliefs.total(for_arrivals)));
    let text = format!(
        "Work waits beside idle workers, which take only {} messages at once. Look for a FIFO group or a lock.",
        (fed * fleet.slots).round()
    );
    Some(match fed {
        _ if fleet.is_restarting => Term::new(workers, Code::Crashing, CRASHING),
        0.0 => Term::new(workers, Code::Stalled, STALLED),
        _ => Term::new(workers, Code::Untaken, text),
    })
}

/// Growth must earn its keep. This never cuts the fleet.
fn unearned(scaler: &Scaler, beliefs: &Beliefs) -> Option<Term> {
    let slots = beliefs.total(|queue| earned(scaler, beliefs, queue)) + beliefs.fleet.lingering();
    Some(unproven((beliefs.workers_for(slots) + 1).max(beliefs.size())))
}

fn unproven(workers: u32) -> Term {
    let text = format!("Limited to {workers} workers until a larger fleet is seen to finish more messages.");
    Term::new(workers, Code::Unearned, text)
}

/// What an empty fleet would order for the same messages, unless a ceiling is likely; or a trial; or what is foreseen.
fn earned(scaler: &Scaler, beliefs: &Beliefs, queue: &QueueEstimate) -> f64 {
    let (pace, time) = (queue.pace, time_to_start(scaler, beliefs, queue, Side::First));
    let (messages, arrivals) = (queue.waiting + queue.working, queue.arrivals);
    let from_zero = Line { messages, duration: pace.proven.seconds, time, serving: 0.0, arrivals };
    // A trial that will probably fail, and cannot be undone, is kept small.
    let is_risky = pace.likely_ceiling.is_some() && beliefs.risk.keeps_whole_fleet(scaler);
    let factor = if is_risky { HEADROOM } else { TRIAL };
    let first_order = pace.likely_ceiling.map_or(from_zero.new_slots(scaler, beliefs), |slots| factor * slots);
    let trial = factor * queue.completions.unwrap_or(0.0) * pace.measured;
    let usual = queue.ahead.reserve.unwrap_or(0.0).max(HEADROOM * for_arrivals(queue));
    first_order.max(trial).max(usual + queue.ahead.wave.as_ref().map_or(0.0, |wave| wave.slots))
}

fn limit(scaler: &Scaler, beliefs: &Beliefs) -> Option<Term> {
    let (queue, most) = beliefs.queues.iter().find_map(|queue| Some((queue, queue.limit?)))?;
    let slots = beliefs.total(|queue| queue.limit.unwrap_or_else(|| earned(scaler, beliefs, queue)));
    let text = format!("The queue itself lets {} jobs run at once.", brief(most));
    Some(beliefs.term(queue, beliefs.workers_for(slots), Code::Limited, text))
}

/// Standalone tasks that die as they start are not replaced, but for one now and then.
pub fn crashes(beliefs: &Beliefs) -> Option<Term> {
    let fleet = &beliefs.fleet;
    let workers = fleet.members.fleet.desired + u32::from(fleet.may_relaunch);
    fleet.is_crashing.then(|| Term::new(workers, Code::Crashing, CRASHING))
}

/// The workers that what is left of today's budget can pay for, for as long as one that is there now must stay. That is
/// until its job ends; or for good, where busy workers may not go.
pub fn budget(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, is_sum_known: bool) -> Option<Term> {
    let (money, price, fleet) = (beliefs.spending?, scaler.price?, &beliefs.fleet);
    // Jobs that are slow for a moment are no reason to pace the whole day.
    let risk = if beliefs.has_trouble() { beliefs.risk } else { beliefs.risk.at_usual_pace() };
    let is_accepted = scaler.scale_in == ScaleIn::Gradual && beliefs.longest_job(scaler) <= SHORT_JOB;
    let may_go = !risk.keeps_whole_fleet(scaler) && (risk.may_busy_worker_go() || is_accepted);
    // A worker that protects itself takes job after job while any wait.
    let can_shrink = match scaler.guard {
        true => !matches!(scaler.scale_in, ScaleIn::Never | ScaleIn::WhenIdle),
        false => may_go && (seen.safeguards.protected == 0 || scaler.scale_in == ScaleIn::Drain),
    };
    let waits = if scaler.guard { GUARDS_BREAK } else { 0.0 };
    let one_job = (fleet.startup + waits + 2.0 * (beliefs.longest_job(scaler) + scaler.interval)) / HOUR;
    let per_hour = match can_shrink {
        true => money.left / one_job.min(money.hours_left),
        false => (money.left / money.hours_left).min(scaler.budget.as_ref()?.per_day * HOUR / DAY),
    };
    let cheap = fleet.supply.delivers.map_or(f64::MAX, f64::from).min(per_hour / price);
    let dear = scaler.fallback.as_ref().and_then(|it| it.price).map_or(0.0, |dear| (per_hour - cheap * price) / dear);
    let (workers, spent, left) = ((cheap + dear) as u32, brief(money.spent), brief(money.left));
    if !is_sum_known {
        let text = "Today's spending has not been read back yet, so the fleet does not grow.";
        return Some(Term::new(workers.min(fleet.active.desired), Code::OverBudget, text));
    }
    let why = if can_shrink { "" } else { PACED };
    let text = format!("{spent} is spent today, and the {left} left pay for {workers} workers.{why}");
    Some(Term::new(workers, Code::OverBudget, text))
}
