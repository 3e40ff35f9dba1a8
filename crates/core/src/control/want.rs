//! One small function for each reason to want workers. The largest want wins.

use super::backlog;
use super::beliefs::{Beliefs, QueueEstimate};
use crate::model::{Code, SHORT_JOB, Scaler, Seconds, Side, Snapshot, Term, brief, timestamp};

/// An empty minute or two is ordinary, however short the messages. In seconds.
const SHORTEST_QUIET: f64 = 180.0;

/// Among equals, the first is the one that is named.
pub fn all(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, side: Side) -> Vec<Term> {
    // Workers that are kept only in case are not worth the fallback's price.
    let in_case = |want: Option<Term>| want.filter(|_| side == Side::First);
    let wants = [
        Some(present_work(beliefs)),
        reserve(scaler, beliefs),
        in_case(expected(beliefs)),
        in_case(Some(recent_demand(scaler, beliefs))),
        booting(beliefs),
        in_case(steady(beliefs)),
        in_case(last_worker(beliefs)),
        backlog::want(scaler, seen, beliefs, side),
        probe(seen, beliefs),
    ];
    wants.into_iter().flatten().collect()
}

/// A worker stays while there is a message for it, so those that were ordered for a backlog see it through.
fn present_work(beliefs: &Beliefs) -> Term {
    let (fleet, demand, workers) = (&beliefs.fleet, beliefs.demand.now, beliefs.size());
    let is_too_late =
        |queue: &QueueEstimate| queue.waiting > 0.0 && fleet.startup + queue.pace.measured > queue.group.latency;
    if demand < workers {
        Term::new(demand, Code::Shrink, format!("There is work for only {demand} workers."))
    } else if beliefs.any(is_too_late) && !fleet.is_booting && !beliefs.has_trouble() {
        let text = format!("New workers would be too late for the waiting messages, so the fleet stays at {workers}.");
        Term::new(workers, Code::TooLate, text)
    } else {
        Term::new(workers, Code::Keep, format!("There is work for {workers} workers."))
    }
}

/// One low reading may be wrong. But where a share may be late and jobs are short, half of the spare workers go on it.
fn recent_demand(scaler: &Scaler, beliefs: &Beliefs) -> Term {
    let workers = beliefs.size();
    match beliefs.demand.recent.map(|peak| peak.min(workers)) {
        None => Term::new(workers, Code::FirstReading, "It takes two sound readings in a row to shrink."),
        Some(peak) if scaler.cooldown > 0.0 => {
            let text =
                format!("There was work for {peak} workers within the `cooldown` of {}.", Seconds(scaler.cooldown));
            Term::new(peak, Code::Cooldown, text)
        }
        Some(peak) => {
            let early =
                if may_shrink_early(scaler, beliefs) { peak.saturating_sub(beliefs.demand.now).div_ceil(2) } else { 0 };
            Term::new(peak - early, Code::RecentDemand, format!("There was work for {peak} workers a moment ago."))
        }
    }
}

fn may_shrink_early(scaler: &Scaler, beliefs: &Beliefs) -> bool {
    scaler.on_time().is_some_and(|share| share <= 0.99) && are_jobs_short(beliefs)
}

fn are_jobs_short(beliefs: &Beliefs) -> bool {
    !beliefs.any(|queue| queue.pace.measured > SHORT_JOB)
}

/// AWS removes the oldest workers first, so shrinking now would leave only those that cannot work yet.
fn booting(beliefs: &Beliefs) -> Option<Term> {
    let has_work = beliefs.demand.now > 0 || beliefs.any(|queue| queue.ahead.reserve.is_some());
    let text = "Workers that were ordered a moment ago are still starting.";
    (beliefs.fleet.is_booting && has_work).then(|| Term::new(beliefs.size(), Code::RecentDemand, text))
}

/// Steady arrivals keep workers busy, though their messages may be too short to be seen running. While the backlog
/// grows, short jobs get those workers at once: the work costs the same later, and the promise's slack is kept for
/// mishaps. Long jobs are too few for their rate to be known.
fn steady(beliefs: &Beliefs) -> Option<Term> {
    let busy = beliefs.workers_for(beliefs.load());
    let rate = brief(60.0 * beliefs.total(|queue| queue.arrivals));
    let is_behind = are_jobs_short(beliefs) && beliefs.any(|queue| queue.is_growing);
    let workers = if is_behind { busy } else { busy.min(beliefs.size()) };
    Some(Term::new(workers, Code::SteadyArrivals, format!("{rate} messages a minute keep {busy} workers busy.")))
}

/// An idle worker costs less than a boot, if the next message comes before the boot would end.
fn last_worker(beliefs: &Beliefs) -> Option<Term> {
    let text = "Messages keep coming, so the last worker stays for the next.";
    beliefs.demand.is_frequent.then(|| Term::new(beliefs.size().min(1), Code::SteadyArrivals, text))
}

/// Spare workers, for promises that are shorter than a boot.
fn reserve(scaler: &Scaler, beliefs: &Beliefs) -> Option<Term> {
    let tightest = beliefs.queues.iter().find(|queue| queue.ahead.reserve.is_some())?;
    let (workers, share) = (beliefs.workers_for(reserved(beliefs)), brief(100.0 * scaler.on_time()?));
    let text =
        format!("New workers would be too late, so {workers} workers are kept ready for {share} % to be on time.");
    Some(beliefs.term(tightest, workers, Code::Reserve, text))
}

fn reserved(beliefs: &Beliefs) -> f64 {
    beliefs.total(|queue| queue.ahead.reserve.unwrap_or(0.0))
}

/// Workers for jobs that are scheduled, or spikes that repeat, in time to be ready.
fn expected(beliefs: &Beliefs) -> Option<Term> {
    let waves = beliefs.queues.iter().filter_map(|queue| Some((queue.ahead.wave.as_ref()?, queue)));
    let usual = reserved(beliefs).max(beliefs.load());
    let workers = beliefs.workers_for(usual + waves.clone().map(|(wave, _)| wave.slots).sum::<f64>());
    let (wave, queue) = waves.max_by(|a, b| a.0.slots.total_cmp(&b.0.slots))?;
    let (messages, from, why) = (wave.messages.round(), timestamp(wave.from), wave.grounds);
    let text = format!("{messages} messages are expected from {from}, {why}. They take {workers} workers.");
    Some(beliefs.term(queue, workers, Code::Expected, text))
}

/// One more worker for work that does not move, in case those that are up are dead. The longer that lasts, the longer
/// each new worker is given.
pub fn probe(seen: &Snapshot, beliefs: &Beliefs) -> Option<Term> {
    let (fleet, is_idle) = (&beliefs.fleet, seen.counts().running.number() == Some(0));
    let is_stuck = |queue: &QueueEstimate| {
        let quiet =
            SHORTEST_QUIET.max(if is_idle { 0.0 } else { 2.0 * queue.group.slowest(queue.pace.proven.seconds) });
        let has_had_time = fleet.grown_for >= (fleet.startup + quiet).max(queue.unmoved_for / 2.0);
        queue.limit.is_none() && has_had_time && (queue.unmoved_for >= quiet || is_idle)
    };
    let text = "The waiting work does not move, so one more worker is tried.";
    let is_waiting = seen.waiting() > 0.0 && fleet.active.serving >= fleet.active.desired;
    (is_waiting && beliefs.any(is_stuck)).then(|| Term::new(fleet.active.desired + 1, Code::Probe, text))
}

/// One worker for what only a worker does. It holds under `steps` too.
pub fn housekeeping(seen: &Snapshot) -> Option<Term> {
    let text = "Recurring jobs need one worker for their scheduler. If that runs outside this fleet, set \
                `scheduler: elsewhere` on the source.";
    let cleans_up = Term::new(1, Code::Grow, "Only a worker's clean-up hands abandoned jobs out again.");
    seen.needs_scheduler().then(|| Term::new(1, Code::Scheduler, text)).or((seen.abandoned() > 0).then_some(cleans_up))
}
