//! The workers that waiting messages need, if each is to start in time.

use super::beliefs::{Beliefs, NEW_PACE, PACE, QueueEstimate};
use crate::model::{Code, SHORT_JOB, ScaleIn, Scaler, Seconds, Side, Snapshot, Term, Time};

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

/// Jobs of over this many times the mean are too rare for every message to leave time for one.
const RARE_JOB: f64 = 15.0;

/// The fewest workers with which every waiting message still starts in time. Workers that are booting or idle are among
/// the new ones, so they are not ordered twice.
pub fn want(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, side: Side) -> Option<Term> {
    let needs = beliefs.queues.iter().enumerate().flat_map(|(rank, queue)| {
        let (duration, whole) = (queue.pace.measured, time_to_start(scaler, beliefs, queue, side));
        let (ahead, serving) = competition(beliefs, rank, whole);
        // The oldest messages have less time left.
        let older = older_messages(queue, seen.now).into_iter().filter(|_| !beliefs.fleet.is_booting);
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
    let text = format!(
        "Starting {messages} waiting messages of {each} each within {within} takes {workers} workers, allowing for their boot."
    );
    Some(beliefs.term(queue, workers, Code::Grow, text))
}

/// For each past minute: the messages that were waiting then and still are, and the seconds since.
fn older_messages(queue: &QueueEstimate, now: Time) -> Vec<(f64, f64)> {
    let unrecorded = queue.history.last().map_or(0.0, |newest| now - newest.start - 60.0);
    let mut left = queue.waiting - queue.arrivals * unrecorded;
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
    // Jobs that began together end together. So where none has ended lately, none is counted on to end before a boot.
    if queue.completions == Some(0.0) && time < beliefs.fleet.startup {
        serving = 0.0;
    }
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
    is_exposed && beliefs.load() >= 1.0
}

/// How long a message that comes now may wait in the queue.
pub fn time_to_start(scaler: &Scaler, beliefs: &Beliefs, queue: &QueueEstimate, side: Side) -> f64 {
    let (fleet, latency, duration) = (&beliefs.fleet, queue.group.latency, queue.pace.measured);
    let slowest = if is_growth_for_good(scaler, beliefs) { duration } else { queue.group.slowest(duration) };
    let slowest = slowest.min(RARE_JOB * duration);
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
