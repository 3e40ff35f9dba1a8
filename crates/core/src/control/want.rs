//! One small function for each reason to want workers. The largest want wins.

use super::beliefs::{Beliefs, NEW_PACE, PACE, QueueEstimate, WORTH_A_BOOT};
use crate::model::{Code, SHORT_JOB, ScaleIn, Scaler, Seconds, Side, Snapshot, Term, brief, timestamp};

/// In start-ups. A new worker loses its time as it begins, so a long promise needs no more margin than a short one.
const MOST_TIME_LOST: f64 = 0.75;

/// A job that outlasts Spot's notice is lost with its worker, and has to run again. So where there is a fallback, long
/// jobs use only these shares of the time that they may wait: less on the first fleet, where haste is cheap.
const WAIT_ON_FIRST: f64 = 0.4;
const WAIT_ON_FALLBACK: f64 = 0.7;

/// Among equals, the first is the one that is named.
pub fn all(scaler: &Scaler, beliefs: &Beliefs, side: Side) -> Vec<Term> {
    // Workers that are kept only in case are not worth the fallback's price.
    let in_case = |want: Option<Term>| want.filter(|_| side == Side::First);
    let wants = [
        Some(present_work(beliefs)),
        reserve(scaler, beliefs),
        in_case(expected(beliefs)),
        in_case(Some(recent_demand(scaler, beliefs))),
        booting(beliefs),
        in_case(Some(steady(beliefs))),
        backlog(scaler, beliefs, side),
        probe(beliefs),
        spare(beliefs),
        abandoned(beliefs),
    ];
    wants.into_iter().flatten().collect()
}

/// A worker stays while there is a message for it. So those that were ordered for a backlog see it through, and the
/// fleet's size stands for every earlier deadline.
fn present_work(beliefs: &Beliefs) -> Term {
    let (fleet, demand, workers) = (&beliefs.fleet, beliefs.demand, beliefs.fleet.active.desired);
    let is_too_late = |queue: &QueueEstimate| {
        queue.waiting > 0.0 && fleet.startup + queue.pace.measured > queue.group.latency && !fleet.is_booting
    };
    if demand < workers {
        Term::new(demand, Code::Shrink, format!("There is work for only {demand} workers."))
    } else if beliefs.any(is_too_late) && !beliefs.has_trouble() {
        let text = format!("New workers would be too late for the waiting messages, so the fleet stays at {workers}.");
        Term::new(workers, Code::TooLate, text)
    } else {
        Term::new(workers, Code::Keep, format!("There is work for all {workers} workers."))
    }
}

/// One low reading may be wrong. But where a share may be late and jobs are short, half of the spare workers go on it.
fn recent_demand(scaler: &Scaler, beliefs: &Beliefs) -> Term {
    let workers = beliefs.fleet.active.desired;
    let Some(peak) = beliefs.recent_demand else {
        return Term::new(workers, Code::FirstReading, "It takes two sound readings in a row to shrink.");
    };
    let has_slack = scaler.on_time().is_some_and(|share| share <= 0.99);
    let is_bold = has_slack && !beliefs.any(|queue| queue.pace.measured > SHORT_JOB);
    let early = if is_bold { peak.min(workers).saturating_sub(beliefs.demand).div_ceil(2) } else { 0 };
    Term::new(peak.min(workers) - early, Code::RecentDemand, format!("There was work for {peak} workers a moment ago."))
}

/// AWS removes the oldest workers first, so shrinking now would leave only those that cannot work yet.
fn booting(beliefs: &Beliefs) -> Option<Term> {
    let has_work = beliefs.demand > 0 || beliefs.any(|queue| queue.ahead.reserve.is_some());
    let text = "Workers that were ordered a moment ago are still starting.";
    (beliefs.fleet.is_booting && has_work).then(|| Term::new(beliefs.fleet.active.desired, Code::RecentDemand, text))
}

/// Steady arrivals keep workers busy, though their messages may be too short to be seen running. While the backlog
/// grows short jobs get those workers at once: the work costs the same later, and the promise's slack is kept for
/// mishaps. Long jobs are too few for their rate to be known.
fn steady(beliefs: &Beliefs) -> Term {
    let busy = beliefs.workers_for(beliefs.total(|queue| queue.load));
    let rate = brief(60.0 * beliefs.total(|queue| queue.arrivals));
    let text = format!("{rate} messages a minute keep {busy} workers busy.");
    let are_short = !beliefs.any(|queue| queue.pace.measured > SHORT_JOB);
    let is_behind = are_short && !beliefs.has_trouble() && beliefs.any(|queue| queue.is_growing);
    Term::new(if is_behind { busy } else { busy.min(beliefs.fleet.active.desired) }, Code::SteadyArrivals, text)
}

/// The fewest workers with which the last message of each queue still starts in time. Workers that are booting or
/// idle are among the new ones, so they are not ordered twice.
fn backlog(scaler: &Scaler, beliefs: &Beliefs, side: Side) -> Option<Term> {
    let (fleet, working) = (&beliefs.fleet, beliefs.total(|queue| queue.working));
    let needs = beliefs.queues.iter().enumerate().filter(|(_, queue)| queue.waiting > 0.0).map(|(rank, queue)| {
        let time = time_to_start(scaler, beliefs, queue, side);
        let is_wary = is_growth_for_good(scaler, beliefs);
        // Tighter queues go first, with their backlog and their steady arrivals.
        let tighter = beliefs.queues[..rank].iter().filter(|it| it.pace.trouble.is_none() && it.limit.is_none());
        let ahead: f64 = tighter.clone().map(|it| it.waiting * it.pace.measured / queue.pace.measured).sum();
        let spare: f64 = tighter.map(|it| (it.working - it.load).max(0.0)).sum();
        // Looser ones give way as their jobs end, unless this queue's age shows that they do not.
        let is_served_first = queue.age.is_none_or(|age| age < queue.group.latency / 2.0);
        let looser = beliefs.queues[rank + 1..].iter().filter(|_| is_served_first);
        let lent: f64 = looser.map(|it| it.working * (1.0 - it.pace.measured / time.max(1.0)).max(0.0)).sum();

        let serving = queue.share * (queue.working - fleet.lingering()).max(0.0) + spare + lent;
        let slots_for = |startup| match is_wary && startup <= time {
            true => {
                let rounds = |seconds: f64| seconds / queue.pace.measured;
                (queue.waiting + ahead - serving * rounds(time)).max(0.0) / (1.0 + rounds(time - startup))
            }
            false => new_slots(queue, queue.waiting + ahead, serving, time, startup, scaler.interval),
        };
        // What the warm pool cannot cover is left to cold launches, which start fewer messages each.
        let (warm, all_warm) = (f64::from(fleet.found.warm) * fleet.slots, slots_for(fleet.warm_startup));
        let more = if warm == 0.0 {
            slots_for(fleet.startup)
        } else {
            warm.min(all_warm) + (1.0 - warm / all_warm).max(0.0) * slots_for(fleet.startup)
        };
        // A sliver of a loose queue's work can wait for a slot to come free.
        let can_wait = rank > 0 && is_served_first && working > 0.0 && more < 0.5;
        (if can_wait { 0.0 } else { more }, queue, time)
    });
    let (more, queue, time) = needs.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let (need, within) = (beliefs.workers_for(working + more), Seconds(time.max(fleet.startup)));
    let (waiting, of) = (queue.waiting.round(), beliefs.of(queue));
    let is_slow = queue.pace.measured > queue.pace.proven.seconds;
    let pace =
        if is_slow { format!(", at the {} that each now takes", Seconds(queue.pace.measured)) } else { String::new() };
    let text = format!("Starting {waiting} waiting messages{of} within {within} takes {need} workers{pace}.");
    Some(Term::new(need, Code::Grow, text))
}

/// A fleet that shrinks only when idle, on a queue that never is, cannot undo its growth. So it allows no margins.
fn is_growth_for_good(scaler: &Scaler, beliefs: &Beliefs) -> bool {
    let is_exposed = scaler.scale_in == ScaleIn::WhenSafe && !beliefs.risk.at_usual_pace().may_busy_worker_go();
    is_exposed && beliefs.total(|queue| queue.load) >= 1.0
}

/// How long the last message in the queue may wait from now.
fn time_to_start(scaler: &Scaler, beliefs: &Beliefs, queue: &QueueEstimate, side: Side) -> f64 {
    let (latency, duration) = (queue.group.latency, queue.pace.measured);
    let slowest = if is_growth_for_good(scaler, beliefs) { duration } else { queue.group.slowest(duration) };
    // It may be slow, or may have just missed the previous tick; it is rarely both.
    let time = (latency - slowest.max(duration + scaler.interval)).max((latency - slowest) / 2.0).max(0.0);
    // A fleet of its own remembers a deadline in its size. A shared one does not, so the age must.
    let waited = queue.age.filter(|_| beliefs.queues.len() > 1).unwrap_or(0.0);
    let left = time.min(latency - queue.in_flight_for - scaler.interval) - waited;
    // Both may be owed to a few stuck messages, so they take no more than half.
    let left = left.max(time / 2.0);
    let share = match side {
        _ if scaler.fallback.is_none() || duration <= SHORT_JOB => 1.0,
        Side::First => WAIT_ON_FIRST,
        Side::Fallback => WAIT_ON_FALLBACK,
    };
    (share * left).max(time.min(beliefs.fleet.startup))
}

/// The slots to add to those that are `serving`, so that `waiting` messages start within `time`.
fn new_slots(queue: &QueueEstimate, waiting: f64, serving: f64, time: f64, startup: f64, interval: f64) -> f64 {
    let duration = queue.pace.measured;
    if startup <= time {
        let rounds = (time - startup).max(interval / 2.0) / duration;
        let counted_on = (NEW_PACE * rounds).max(rounds - MOST_TIME_LOST * startup / duration);
        let starts_each = 1.0 + counted_on.min(rounds.floor());
        return (waiting - serving * PACE * time / duration).max(0.0) / starts_each;
    }
    // New workers are too late for the promise, so they are ordered only for what will be left when they come.
    let growth = queue.slope.unwrap_or(queue.arrivals - serving / duration).max(-serving / duration);
    let left = (waiting + growth * startup).max(0.0);
    if duration > WORTH_A_BOOT { left.min(waiting) } else { left * duration / WORTH_A_BOOT }
}

/// Spare workers, for promises that are shorter than a boot.
fn reserve(scaler: &Scaler, beliefs: &Beliefs) -> Option<Term> {
    let tightest = beliefs.queues.iter().find(|queue| queue.ahead.reserve.is_some())?;
    let (ready, of, share) = (beliefs.workers_for(reserved(beliefs)), beliefs.of(tightest), scaler.on_time()?);
    let text = format!(
        "New workers would be too late, so {ready} are kept ready for {} % of the messages{of} to be on time.",
        brief(100.0 * share)
    );
    Some(Term::new(ready, Code::Reserve, text))
}

fn reserved(beliefs: &Beliefs) -> f64 {
    beliefs.total(|queue| queue.ahead.reserve.unwrap_or(0.0))
}

/// Workers for jobs that are scheduled, or spikes that repeat, in time to be ready.
fn expected(beliefs: &Beliefs) -> Option<Term> {
    let waves = beliefs.queues.iter().filter_map(|queue| Some((queue.ahead.wave.as_ref()?, queue)));
    let usual = reserved(beliefs).max(beliefs.total(|queue| queue.load));
    let need = beliefs.workers_for(usual + waves.clone().map(|(wave, _)| wave.slots).sum::<f64>());
    let (wave, queue) = waves.max_by(|a, b| a.0.slots.total_cmp(&b.0.slots))?;
    let (messages, of, from, why) = (wave.messages.round(), beliefs.of(queue), timestamp(wave.from), &wave.grounds);
    let text = format!("{messages} messages{of} are expected from {from}, {why}; they take {need} workers.");
    Some(Term::new(need, Code::Expected, text))
}

/// One more worker for work that does not move, in case those that are up are dead.
fn probe(beliefs: &Beliefs) -> Option<Term> {
    let queue = beliefs.queues.iter().find(|queue| queue.is_stuck)?;
    let text = format!("The waiting work{} does not move, so one more worker is tried.", beliefs.of(queue));
    Some(Term::new(beliefs.fleet.active.desired.saturating_add(1), Code::Probe, text))
}

/// Workers may have fewer slots than is thought, which only another worker can show.
fn spare(beliefs: &Beliefs) -> Option<Term> {
    let workers = beliefs.workers_for(beliefs.untaken? + beliefs.fleet.slots);
    Some(Term::new(workers, Code::Probe, "Work waits beside idle slots, so one more worker is tried."))
}

fn abandoned(beliefs: &Beliefs) -> Option<Term> {
    let text = "Only a worker's clean-up hands abandoned jobs out again.";
    (beliefs.abandoned > 0).then(|| Term::new(1, Code::Grow, text))
}

/// It holds under `steps` too.
pub fn scheduler(seen: &Snapshot) -> Option<Term> {
    let text = "Recurring jobs need one worker for their scheduler. If that runs outside this fleet, set \
                `scheduler: elsewhere` on the source.";
    seen.needs_scheduler().then(|| Term::new(1, Code::Scheduler, text))
}
