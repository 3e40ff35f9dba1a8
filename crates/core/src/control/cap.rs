//! One small function for each reason why more workers would not help. The smallest cap wins.

use super::beliefs::{Beliefs, LEEWAY, NEW_PACE, QueueEstimate, Trouble, WORTH_A_BOOT};
use super::learn::LASTING;
use crate::model::{Code, DAY, HOUR, Reason, SHORT_JOB, ScaleIn, Scaler, Snapshot, Term, brief};

/// A fleet this many times as large is tried, to see whether it completes more.
const TRIAL: f64 = 2.0;

/// No cap but a framework's own goes below this many workers, so that one dead worker never holds up a queue.
const FEWEST: f64 = 2.0;

/// So many slots at most, and why.
type Cap = (f64, Reason);

/// Each queue's caps, as caps on the fleet: the other queues keep what their own caps allow.
pub fn all(scaler: &Scaler, beliefs: &Beliefs) -> Vec<Term> {
    let caps: Vec<_> = beliefs.queues.iter().map(|queue| of_queue(scaler, beliefs, queue)).collect();
    let least = |caps: &Vec<Cap>| caps.iter().map(|&(slots, _)| slots).fold(f64::MAX, f64::min);
    let total: f64 = caps.iter().map(least).sum();
    let mut terms: Vec<_> = crashes(beliefs).into_iter().chain(untaken(beliefs)).collect();
    for (queue, caps) in beliefs.queues.iter().zip(&caps) {
        terms.extend(caps.iter().map(|(slots, reason)| Term {
            workers: beliefs.workers_for(total - least(caps) + slots),
            reason: beliefs.about(queue, reason.clone()),
        }));
    }
    // A diagnosis says more than "unearned", so among equals it is the one that is named.
    terms.sort_by_key(|term| term.reason.code == Code::Unearned);
    terms
}

fn of_queue(scaler: &Scaler, beliefs: &Beliefs, queue: &QueueEstimate) -> Vec<Cap> {
    // No guard may leave work waiting for good, so there is always room for a probe.
    let probe = if queue.is_stuck { f64::from(beliefs.fleet.active.desired) + 1.0 } else { 0.0 };
    let least = probe.max(FEWEST) * beliefs.fleet.slots;
    let guards = trouble(beliefs, queue).into_iter().chain([unearned(scaler, beliefs, queue)]);
    // Lingering workers count toward the size, but can do nothing for the queue.
    let lingering = beliefs.fleet.lingering().min(queue.working);
    guards.map(|(slots, reason)| (slots.max(least + lingering), reason)).chain(limit(queue)).collect()
}

/// Growth must earn its keep, before any diagnosis. The plain rule is always allowed. Beyond it, a fleet may be half
/// as large again as its completions or its arrivals would keep busy if nothing crowded them. A fleet that is slow for
/// no known cause may be doubled once, to find the cause.
fn unearned(scaler: &Scaler, beliefs: &Beliefs, queue: &QueueEstimate) -> Cap {
    let (fleet, pace, duration) = (&beliefs.fleet, queue.pace, queue.pace.proven.seconds);
    let plain = plain_rule(scaler, beliefs, queue);
    let earned = LEEWAY * queue.completions.max(queue.arrivals) * duration;
    // After a cold start, the smallest slow fleet that is known may itself have been a trial.
    let trial = pace.tried.map_or(0.0, |slots| lifted(beliefs, TRIAL * slots.min(plain.max(earned))));
    let foreseen = queue.ahead.reserve.unwrap_or(0.0).max(queue.arrivals * duration)
        + queue.ahead.wave.as_ref().map_or(0.0, |wave| wave.slots);
    // Workers that are already there go only once they have had time to earn their keep, and have not.
    let has_failed = pace.is_doubtful() && fleet.is_settled;
    let present = if has_failed { 0.0 } else { f64::from(fleet.active.desired) * fleet.slots };

    let slots = plain.max(earned).max(trial).max(foreseen).max(present / beliefs.queues.len() as f64);
    let text = format!("Until more are seen to finish more, at most {} jobs run at once.", slots.ceil());
    (slots, Code::Unearned.because(text))
}

/// The slots that KEDA's rule would give. Until the pace is in doubt, it allows for new workers being slow.
fn plain_rule(scaler: &Scaler, beliefs: &Beliefs, queue: &QueueEstimate) -> f64 {
    let (fleet, duration) = (&beliefs.fleet, queue.pace.proven.seconds);
    let rounds = (queue.group.latency - fleet.startup - scaler.interval) / duration;
    // Each worker must be worth its boot, but for a first order that can keep the promise.
    let worthwhile = if rounds >= 1.0 && fleet.is_settled { 1.0 } else { WORTH_A_BOOT / duration };
    let rounds = if queue.pace.is_doubtful() { rounds } else { NEW_PACE * rounds.floor() };
    let workers = (queue.waiting + queue.working) / (rounds.max(worthwhile).max(1.0) * fleet.proven_slots) + 1.0;
    workers * fleet.slots + fleet.lingering().min(queue.working)
}

/// While jobs fail or hang, the fleet is sized for new arrivals alone; behind a bottleneck, for what that can feed.
fn trouble(beliefs: &Beliefs, queue: &QueueEstimate) -> Option<Cap> {
    let trouble = queue.pace.trouble?;
    let slots = match trouble {
        Trouble::Saturated(slots) => slots,
        // After a cold start, a broker takes some minutes to show them.
        _ if queue.arrivals == 0.0 && queue.history.len() <= LASTING => {
            f64::from(beliefs.fleet.active.desired) * beliefs.fleet.slots
        }
        Trouble::Failing | Trouble::Stalled => LEEWAY * queue.arrivals * queue.pace.proven.seconds,
    };
    Some((lifted(beliefs, slots.max(FEWEST * beliefs.fleet.slots)), trouble.reason()))
}

/// While the back-off has run out.
fn lifted(beliefs: &Beliefs, slots: f64) -> f64 {
    if beliefs.is_trying { TRIAL * slots } else { slots }
}

fn limit(queue: &QueueEstimate) -> Option<Cap> {
    let slots = queue.limit?;
    Some((slots, Code::Limited.because(format!("The queue itself lets {} jobs run at once.", brief(slots)))))
}

/// Workers that take nothing are let go, half of the fleet at a time. One spare shows when more could be taken.
pub fn untaken(beliefs: &Beliefs) -> Option<Term> {
    let (fleet, taken) = (&beliefs.fleet, beliefs.untaken?);
    let is_spare_taken = taken >= fleet.ready * fleet.slots;
    let useful = beliefs.workers_for(if is_spare_taken { TRIAL * taken } else { taken + fleet.slots });
    let gradual = if fleet.is_booting { fleet.active.desired } else { fleet.active.desired / 2 };
    let text = format!(
        "Work waits beside idle workers, which take only {taken} messages at once. Look for a FIFO group or a lock."
    );
    Some(Term::new(useful.max(gradual), Code::Untaken, text))
}

/// The workers that what is left of today's budget can pay for, for as long as one that is there now must stay. That is
/// until its job ends; or for good, where busy workers may not go. A protected one takes job after job while any wait.
pub fn budget(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs) -> Option<Term> {
    let (purse, price, fleet) = (beliefs.purse?, scaler.price?, &beliefs.fleet);
    // Jobs that are slow for a moment are no reason to pace the whole day.
    let risk = if beliefs.has_trouble() { beliefs.risk } else { beliefs.risk.at_usual_pace() };
    let is_accepted = scaler.scale_in == ScaleIn::Gradual && beliefs.longest_job(scaler) <= SHORT_JOB;
    let may_go = !risk.keeps_whole_fleet(scaler) && (risk.may_busy_worker_go() || is_accepted);
    let can_shrink = may_go && (seen.safeguards.protected == 0 || scaler.scale_in == ScaleIn::Drain);
    let one_job = (fleet.startup + 2.0 * (beliefs.longest_job(scaler) + scaler.interval)) / HOUR;
    let per_hour = match can_shrink {
        true => purse.left / one_job.min(purse.hours_left),
        false => (purse.left / purse.hours_left).min(scaler.budget.as_ref()?.per_day * HOUR / DAY),
    };
    let cheap = fleet.supply.delivers.map_or(f64::MAX, f64::from).min(per_hour / price);
    let dear = scaler.fallback.as_ref().and_then(|it| it.price).map_or(0.0, |dear| (per_hour - cheap * price) / dear);
    let (workers, spent, left) = ((cheap + dear) as u32, brief(purse.spent), brief(purse.left));
    let why = if can_shrink { "" } else { " A busy worker cannot be taken away, so each must be affordable all day." };
    let text = format!("{spent} is spent today, and the {left} left pay for {workers} workers.{why}");
    Some(Term::new(workers, Code::OverBudget, text))
}

/// Tasks that die as they start are not replaced, but for one at each trial.
pub fn crashes(beliefs: &Beliefs) -> Option<Term> {
    let text = "Tasks die as they start, so one is tried ever more rarely. Check their logs and why they stopped.";
    let live = beliefs.fleet.members.fleet.desired;
    beliefs.fleet.is_crashing.then(|| Term::new(live + u32::from(beliefs.is_trying), Code::Crashing, text))
}
