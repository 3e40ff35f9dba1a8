//! One group of queues, from what was seen of it to an estimate.

use super::account::{self, Entry, total};
use super::forecast::Forecast;
use super::history::{self, LASTING, is_fresh, latest, least};
use super::throughput::{Doubts, Throughput};
use super::timeline::Timeline;
use super::workers::Workers;
use super::{losses, symptoms};
use crate::control::beliefs::{FleetEstimate, LEEWAY, QueueEstimate, Trouble};
use crate::model::{Minute, QueueGroup, QueueState, Scaler, Snapshot, Stage};

/// A count that has not gone below some number for this many minutes may never do so.
const RESIDUE_MINUTES: usize = 10;

/// The queues of a group are compared by their arrivals in the last so many minutes.
const SHARE_MINUTES: usize = 10;

#[derive(Debug, Clone, Default)]
pub struct QueueMemory {
    pub throughput: Throughput,
    pub forecast: Forecast,
    /// The messages that waited or were in flight, over the last minute.
    backlog: Timeline,
    pub was_failing: bool,
    /// A ceiling that the present backlog has met. While it lasts, the fleet grows only by trials.
    pub bottleneck: Option<f64>,
}

impl QueueMemory {
    /// `seen` has only this group's queues. `is_crowded` if any of the scaler's groups has met a bottleneck.
    pub fn estimate<'a>(
        &mut self,
        scaler: &Scaler,
        group: &'a QueueGroup,
        seen: &Snapshot,
        (fleet, workers): (&FleetEstimate, &mut Workers),
        is_crowded: bool,
    ) -> QueueEstimate<'a> {
        // The account of the past, and what it teaches.
        let (now, counts) = (seen.now, seen.counts());
        let history = seen.queues.iter().map(|queue| queue.history.to_vec()).reduce(history::sum).unwrap_or_default();
        // A broker's minute is counted by the ticks that follow it, which are not on the clock.
        let delay = if scaler.is_on_sqs() { 0.0 } else { now % scaler.interval - (60.0 - scaler.interval) / 2.0 };
        let slots_at = |at| Some(workers.up(at + delay, fleet.quickest_startup)? * scaler.slots);
        let entries = account::entries(&history, group.guess, slots_at);
        let current = if entries.last().is_some_and(|it| is_fresh(it.start, now)) { &entries[..] } else { &[] };
        workers.prove_slots(scaler, group, current, delay);
        let has_parked = entries.iter().any(Entry::is_overfull) || total(&entries, Entry::came_back) >= 2.0;
        let is_bystander = is_crowded && self.bottleneck.is_none();
        self.throughput.learn(group, &entries, Doubts { has_parked, is_crowded, is_bystander });

        // A ceiling belongs to a backlog, and to workers that meet it.
        let (lately, newest) = (latest(&history, now, LASTING), history.last().filter(|it| is_fresh(it.start, now)));
        let was_empty =
            |minute: &Minute| minute.waiting == Some(0.0) && minute.completed >= minute.running.map(|it| it / 2.0);
        let is_new_backlog = fleet.ready == 0.0 || (!self.was_failing && newest.is_none_or(was_empty));
        let mut pace = self.throughput.pace(group, seen, is_new_backlog);
        let met = pace.ceiling.filter(|_| least(lately, |it| it.completed) > 0.0);
        self.bottleneck = met.or(self.bottleneck).filter(|_| !is_new_backlog);
        pace.likely_ceiling = pace.likely_ceiling.or(self.bottleneck);

        // Arrivals count as steady at their lowest, so that one burst does not.
        let arrivals = least(lately, |it| it.arrived) / 60.0;
        let completed = lately.iter().filter_map(|minute| minute.completed).reduce(|a, b| a + b);
        let completions = completed.map(|messages| messages / 60.0 / LASTING as f64);
        let duration = pace.proven.seconds;
        if is_bystander {
            // It may share that bottleneck, so it too grows only by trials.
            pace.likely_ceiling = pace.likely_ceiling.or(Some((completions.unwrap_or(0.0) * duration).max(1.0)));
        }
        let (slow_job, most_running) =
            (group.slowest(duration), LEEWAY * arrivals.max(completions.unwrap_or(0.0)) * duration);

        // What has stayed in flight for a slow job's length, beyond what the flow explains, is with no worker.
        // But behind a bottleneck, jobs do run for that long.
        let (in_flight, slots) = (counts.running.floor(), fleet.ready * fleet.slots);
        let one_job = latest(&history, now, LASTING.max((slow_job / 60.0).ceil() as usize));
        let may_be_parked = has_parked && (pace.likely_ceiling.is_none() || completions == Some(0.0));
        let staying = if may_be_parked { least(one_job, |it| it.running).min(in_flight) } else { 0.0 };
        let parked = (staying - most_running).max(0.0);
        let queued = scaler.counted.iter().filter(|&&stage| stage != Stage::Running);
        let queued: f64 = queued.map(|&stage| counts.of(stage).floor()).sum();
        let waiting = (queued - residue(group, &history, seen, duration / fleet.slots)).max(0.0);
        let running = match counts.running.number() {
            // Where running jobs do not show, a worker that leaves work waiting must be busy.
            None if waiting > 0.0 => slots / scaler.groups().len() as f64,
            _ if parked > slots => in_flight.min(most_running + waiting),
            _ if waiting > 0.0 => in_flight,
            _ => in_flight - parked,
        };

        let backlog = waiting + in_flight.max(running);
        self.backlog.set(now, backlog, 60.0);
        let growth = backlog - self.backlog.0[0].1;
        let unmoved_for = symptoms::unmoved_for(latest(&history, now, history.len()), counts);
        self.was_failing = symptoms::are_jobs_failing(scaler, group, current, self.was_failing, slow_job);
        if pace.likely_ceiling == Some(0.0) && !self.was_failing {
            // Slow jobs get their time. And history comes late, so a backlog that has just fallen overrules it.
            pace.ceiling.take_if(|_| growth < 0.0 || (unmoved_for < slow_job && completions.is_some()));
            pace.likely_ceiling = if growth < 0.0 { self.bottleneck } else { pace.likely_ceiling };
        }
        let limits = seen.queues.iter().map(|queue| {
            let limit = queue.reading.limit?;
            limit.at_once.into_iter().chain(limit.per_second.map(|rate| (rate * duration).max(1.0))).reduce(f64::min)
        });
        let mut estimate = QueueEstimate {
            group,
            pace,
            trouble: self
                .was_failing
                .then_some(Trouble::Failing)
                .or(pace.ceiling.filter(|_| waiting > 0.0).map(Trouble::of)),
            waiting,
            // While work waits, every slot that is up is busy. Any more in flight are not with those slots.
            working: if waiting > 0.0 { running.min(slots) } else { running },
            parked,
            has_work: queued + in_flight > 0.0,
            arrivals,
            completions,
            is_growing: growth > 0.0 && self.backlog.since(now - 60.0).all(|backlog| backlog > slots),
            unmoved_for,
            is_measured: !current.is_empty(),
            share: share_of_time(&seen.queues),
            age: seen.queues.iter().filter_map(|queue| queue.age).reduce(f64::max),
            limit: limits.sum::<Option<f64>>().filter(|&most| waiting + running > most),
            losses: losses::judge(scaler, seen, &entries, (fleet, &workers.launched[0]), duration),
            ahead: Default::default(),
            history,
        };
        estimate.ahead = self.forecast.look_ahead(scaler, seen, fleet, &estimate, growth);
        estimate
    }
}

/// Where finished work does not show, a count that never goes below some number may hold messages that no worker
/// takes. If one worker would start them all in time anyway, they call for no more. Each takes it so many `seconds`.
fn residue(group: &QueueGroup, history: &[Minute], seen: &Snapshot, seconds: f64) -> f64 {
    let minutes = latest(history, seen.now, RESIDUE_MINUTES);
    let residue = least(minutes, |minute| minute.waiting.filter(|_| minute.completed.is_none()));
    if residue * seconds <= group.patience(group.guess) { residue } else { 0.0 }
}

/// Each queue is served at the rate at which it fills, so one with little of the traffic and all of the backlog is slow.
fn share_of_time(queues: &[QueueState]) -> f64 {
    let waiting = |queue: &QueueState| queue.reading.counts.waiting.floor();
    let arrived =
        |queue: &QueueState| queue.history.iter().rev().take(SHARE_MINUTES).filter_map(|it| it.arrived).sum::<f64>();
    let (all_waiting, all_arrived) = (queues.iter().map(waiting).sum::<f64>(), queues.iter().map(arrived).sum::<f64>());
    let shares = queues.iter().map(|queue| (waiting(queue) / all_waiting).min(arrived(queue) / all_arrived));
    if all_waiting > 0.0 && all_arrived > 0.0 { shares.sum() } else { 1.0 }
}
