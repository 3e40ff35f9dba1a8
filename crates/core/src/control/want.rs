//! One small function for each reason to want workers. The largest want wins.

use super::beliefs::{Beliefs, NEW_PACE, PACE, QueueEstimate};
use crate::model::{Code, SHORT_JOB, ScaleIn, Scaler, Seconds, Side, Snapshot, Term, brief, timestamp};

/// A boot is worth it only for this many seconds of work.
const WORTH_A_BOOT: f64 = 60.0;

/// In start-ups. A new worker loses its time as it begins, so a long promise needs no more margin than a short one.
const MOST_TIME_LOST: f64 = 0.75;

/// A job that outlasts Spot's notice is lost with its worker, and has to run again. So where there is a fallback, long
/// jobs use only these shares of the time that they may wait: less on the first fleet, where haste is cheap.
const WAIT_ON_FIRST: f64 = 0.4;
const WAIT_ON_FALLBACK: f64 = 0.7;

/// An old message is planned for as if it had this share of its time left, at least. It may be stuck, or past saving.
const LEAST_TIME_LEFT: f64 = 0.65;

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
        backlog(scaler, seen, beliefs, side),
        probe(seen, beliefs),
    ];
    wants.into_iter().flatten().collect()
}

/// A worker stays while there is a message for it, so those that were ordered for a backlog see it through.
fn present_work(beliefs: &Beliefs) -> Term {
    let (fleet, demand, workers) = (&beliefs.fleet, beliefs.demand.now, beliefs.fleet.active.desired);
    let is_too_late =
        |queue: &QueueEstimate| queue.waiting > 0.0 && fleet.startup + queue.pace.measured > queue.group.latency;
    if demand < workers {
        Term::new(demand, Code::Shrink, format!("There is work for only {demand} workers."))
    } else if beliefs.any(is_too_late) && !fleet.is_booting && !beliefs.has_trouble() {
        let text = format!("New workers would be too late for the waiting messages, so the fleet stays at {workers}.");
        Term::new(workers, Code::TooLate, text)
    } else {
        Term::new(workers, Code::Keep, format!("There is work for all {workers} workers."))
    }
}

/// One low reading may be wrong. But where a share may be late and jobs are short, half of the spare workers go on it.
fn recent_demand(scaler: &Scaler, beliefs: &Beliefs) -> Term {
    let workers = beliefs.fleet.active.desired;
    match beliefs.demand.recent.map(|peak| peak.min(workers)) {
        None => Term::new(workers, Code::FirstReading, "It takes two sound readings in a row to shrink."),
        Some(peak) if scaler.cooldown > 0.0 => {
            let text = format!("{peak} workers were needed within the `cooldown` of {}.", Seconds(scaler.cooldown));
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
    (beliefs.fleet.is_booting && has_work).then(|| Term::new(beliefs.fleet.active.desired, Code::RecentDemand, text))
}

/// Steady arrivals keep workers busy, though their messages may be too short to be seen running. While the backlog
/// grows, short jobs get those workers at once: the work costs the same later, and the promise's slack is kept for
/// mishaps. Long jobs are too few for their rate to be known.
fn steady(beliefs: &Beliefs) -> Option<Term> {
    let busy = beliefs.workers_for(beliefs.total(|queue| queue.load()));
    let rate = brief(60.0 * beliefs.total(|queue| queue.arrivals));
    let is_behind = are_jobs_short(beliefs) && beliefs.any(|queue| queue.is_growing);
    let workers = if is_behind { busy } else { busy.min(beliefs.fleet.active.desired) };
    Some(Term::new(workers, Code::SteadyArrivals, format!("{rate} messages a minute keep {busy} workers busy.")))
}

/// An idle worker costs less than a boot, if the next message comes before the boot would end.
fn last_worker(beliefs: &Beliefs) -> Option<Term> {
    let text = "Messages keep coming, so the last worker stays for the next.";
    beliefs.demand.is_frequent.then(|| Term::new(beliefs.fleet.active.desired.min(1), Code::SteadyArrivals, text))
}

/// The fewest workers with which every waiting message still starts in time. Workers that are booting or idle are among
/// the new ones, so they are not ordered twice.
fn backlog(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, side: Side) -> Option<Term> {
    let needs = beliefs.queues.iter().enumerate().flat_map(|(rank, queue)| {
        let (duration, whole) = (queue.pace.measured, time_to_start(scaler, beliefs, queue, side));
        let (ahead, serving) = competition(beliefs, rank, whole);
        // The oldest messages have less time left.
        let older = older_messages(queue, seen).into_iter().filter(|_| !beliefs.fleet.is_booting);
        [(queue.waiting, 0.0)].into_iter().chain(older).filter(|it| it.0 > 0.0).map(move |(messages, waited)| {
            let time = (whole - waited).max(LEAST_TIME_LEFT * whole).max(whole.min(beliefs.fleet.startup));
            let line = Line { messages: messages + ahead, duration, serving, arrivals: queue.arrivals, time };
            (line.new_slots(scaler, beliefs), queue, messages, time)
        })
    });
    let (more, queue, messages, time) = needs.filter(|it| it.0 > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let workers = beliefs.workers_for(beliefs.total(|queue| queue.working) + more);
    let (messages, within, each) =
        (messages.round(), Seconds(time.max(beliefs.fleet.startup)), Seconds(queue.pace.measured));
    let text = format!("Starting {messages} waiting messages of {each} each within {within} takes {workers} workers.");
    Some(Term { workers, reason: beliefs.about(queue, Code::Grow, text) })
}

/// For each past minute: the messages that were waiting then and still are, and the seconds since.
fn older_messages(queue: &QueueEstimate, seen: &Snapshot) -> Vec<(f64, f64)> {
    let (mut left, now) = (queue.waiting, seen.now);
    let unrecorded = queue.history.last().map_or(0.0, |newest| now - newest.start - 60.0);
    left -= queue.arrivals * unrecorded;
    queue
        .history
        .iter()
        .rev()
        .map_while(move |minute| {
            let messages = left.min(minute.waiting?);
            left = messages - minute.arrived?;
            (messages > 0.0).then_some((messages, now - minute.start - 60.0))
        })
        .collect()
}

/// The messages' worth of work that goes before a queue's own, and the busy slots that will serve it within `time`.
fn competition(beliefs: &Beliefs, rank: usize, time: f64) -> (f64, f64) {
    let queue = &beliefs.queues[rank];
    let (mut ahead, mut serving) = (0.0, queue.share * (queue.working - beliefs.fleet.lingering()).max(0.0));
    // Tighter queues go first, with their backlog and their steady arrivals.
    for tighter in beliefs.queues[..rank].iter().filter(|it| it.pace.ceiling.or(it.limit).is_none()) {
        ahead += tighter.waiting * tighter.pace.measured / queue.pace.measured;
        serving += tighter.completions.map_or(0.0, |_| (tighter.working - tighter.load()).max(0.0));
    }
    // Looser ones give way as their jobs end, unless this queue's age shows that they do not.
    for looser in beliefs.queues[rank + 1..].iter().filter(|_| queue.age < Some(queue.group.latency / 2.0)) {
        serving += looser.working * (1.0 - looser.pace.measured / time).max(0.0);
    }
    (ahead, serving)
}

/// A fleet that shrinks only when idle, on a queue that never is, cannot undo its growth. So it allows no margins.
fn is_growth_for_good(scaler: &Scaler, beliefs: &Beliefs) -> bool {
    let is_exposed = scaler.scale_in == ScaleIn::WhenSafe && !beliefs.risk.at_usual_pace().may_busy_worker_go();
    is_exposed && beliefs.total(|queue| queue.load()) >= 1.0
}

/// How long a message that comes now may wait in the queue.
pub fn time_to_start(scaler: &Scaler, beliefs: &Beliefs, queue: &QueueEstimate, side: Side) -> f64 {
    let (fleet, latency, duration) = (&beliefs.fleet, queue.group.latency, queue.pace.measured);
    let slowest = if is_growth_for_good(scaler, beliefs) { duration } else { queue.group.slowest(duration) };
    // It may be slow, or may have just missed the previous tick; it is rarely both.
    let time = (latency - slowest.max(duration + scaler.interval)).max((latency - slowest) / 2.0).max(0.0);
    let share = match side {
        _ if scaler.fallback.is_none() || duration <= SHORT_JOB => 1.0,
        Side::First => WAIT_ON_FIRST,
        Side::Fallback => WAIT_ON_FALLBACK,
    };
    (share * time).max(time.min(fleet.startup))
}

/// Messages of one `duration` that must all start within `time`. So many slots are `serving` them already.
pub struct Line {
    pub messages: f64,
    pub duration: f64,
    pub time: f64,
    pub serving: f64,
    /// Messages a second.
    pub arrivals: f64,
}

impl Line {
    /// The slots to add. What the warm pool cannot cover is left to cold launches, which start fewer messages each.
    pub fn new_slots(&self, scaler: &Scaler, beliefs: &Beliefs) -> f64 {
        let (fleet, is_wary) = (&beliefs.fleet, is_growth_for_good(scaler, beliefs));
        let [cold, warm] = [fleet.startup, fleet.warm_startup].map(|it| self.slots_after(it, scaler.interval, is_wary));
        let from_pool = warm.min(f64::from(fleet.found.warm) * fleet.slots);
        if from_pool > 0.0 { from_pool + (1.0 - from_pool / warm) * cold } else { cold }
    }

    fn slots_after(&self, startup: f64, interval: f64, is_wary: bool) -> f64 {
        let Self { messages, duration, time, serving, arrivals } = *self;
        if startup > time {
            // New workers are too late for the promise, so they are ordered only for what will be left when they come.
            let left = messages + (arrivals - serving / duration) * startup;
            return if duration > WORTH_A_BOOT { left.min(messages) } else { left * duration / WORTH_A_BOOT };
        }
        let [pace, new_pace] = if is_wary { [1.0; 2] } else { [PACE, NEW_PACE] };
        let rounds = (time - startup).max(interval / 2.0) / duration;
        let counted_on = (new_pace * rounds).max(rounds - MOST_TIME_LOST * startup / duration).min(rounds.floor());
        (messages - serving * pace * time / duration) / (1.0 + counted_on)
    }
}

/// Spare workers, for promises that are shorter than a boot.
fn reserve(scaler: &Scaler, beliefs: &Beliefs) -> Option<Term> {
    let tightest = beliefs.queues.iter().find(|queue| queue.ahead.reserve.is_some())?;
    let (workers, share) = (beliefs.workers_for(reserved(beliefs)), brief(100.0 * scaler.on_time()?));
    let text = format!("New workers would be too late, so {workers} are kept ready for {share} % to be on time.");
    Some(Term { workers, reason: beliefs.about(tightest, Code::Reserve, text) })
}

fn reserved(beliefs: &Beliefs) -> f64 {
    beliefs.total(|queue| queue.ahead.reserve.unwrap_or(0.0))
}

/// Workers for jobs that are scheduled, or spikes that repeat, in time to be ready.
fn expected(beliefs: &Beliefs) -> Option<Term> {
    let waves = beliefs.queues.iter().filter_map(|queue| Some((queue.ahead.wave.as_ref()?, queue)));
    let usual = reserved(beliefs).max(beliefs.total(|queue| queue.load()));
    let workers = beliefs.workers_for(usual + waves.clone().map(|(wave, _)| wave.slots).sum::<f64>());
    let (wave, queue) = waves.max_by(|a, b| a.0.slots.total_cmp(&b.0.slots))?;
    let (messages, from, why) = (wave.messages.round(), timestamp(wave.from), wave.grounds);
    let text = format!("{messages} messages are expected from {from}, {why}. They take {workers} workers.");
    Some(Term { workers, reason: beliefs.about(queue, Code::Expected, text) })
}

/// One more worker for work that does not move, in case those that are up are dead. The longer that lasts, the longer
/// each new worker is given.
pub fn probe(seen: &Snapshot, beliefs: &Beliefs) -> Option<Term> {
    let (fleet, counts) = (&beliefs.fleet, seen.counts());
    let is_idle = counts.running.number() == Some(0);
    let is_stuck = |queue: &QueueEstimate| {
        let quiet =
            SHORTEST_QUIET.max(if is_idle { 0.0 } else { 2.0 * queue.group.slowest(queue.pace.proven.seconds) });
        let has_had_time = fleet.grown_for >= (fleet.startup + quiet).max(queue.unmoved_for / 2.0);
        queue.limit.is_none() && has_had_time && (queue.unmoved_for >= quiet || is_idle)
    };
    let text = "The waiting work does not move, so one more worker is tried.";
    let is_waiting = counts.waiting.floor() > 0.0 && fleet.active.serving >= fleet.active.desired;
    (is_waiting && beliefs.any(is_stuck)).then(|| Term::new(fleet.active.desired + 1, Code::Probe, text))
}

/// One worker for what only a worker does. It holds under `steps` too.
pub fn housekeeping(seen: &Snapshot) -> Option<Term> {
    let text = "Recurring jobs need one worker for their scheduler. If that runs outside this fleet, set \
                `scheduler: elsewhere` on the source.";
    let cleans_up = Term::new(1, Code::Grow, "Only a worker's clean-up hands abandoned jobs out again.");
    seen.needs_scheduler().then(|| Term::new(1, Code::Scheduler, text)).or((seen.abandoned() > 0).then_some(cleans_up))
}
