//! One group of queues, from what was seen of it to an estimate.

use super::account::{self, Entry, total};
use super::forecast::Forecast;
use super::history::{self, LASTING, is_fresh, latest, least};
use super::throughput::{Doubts, Throughput};
use super::timeline::Timeline;
use super::workers::Workers;
use super::{losses, messages, symptoms};
use crate::control::beliefs::{FleetEstimate, Pace, QueueEstimate, Trouble};
use crate::model::{Minute, QueueGroup, QueueState, Scaler, Snapshot};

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
        let history = seen.queues.iter().map(|queue| queue.history.to_vec()).reduce(history::sum).unwrap_or_default();
        // A broker's minute is counted by the ticks that follow it, which are not on the clock.
        let now = seen.now;
        let delay = if scaler.is_on_sqs() { 0.0 } else { now % scaler.interval - (60.0 - scaler.interval) / 2.0 };
        let slots_at = |at| Some(workers.up(at + delay, fleet.quickest_startup)? * scaler.slots);
        let entries = account::entries(&history, group.guess, slots_at);
        let current = if entries.last().is_some_and(|it| is_fresh(it.start, now)) { &entries[..] } else { &[] };

        let has_parked = entries.iter().any(Entry::is_overfull) || total(&entries, Entry::came_back) >= 2.0;
        let is_bystander = is_crowded && self.bottleneck.is_none();
        self.throughput.learn(group, &entries, Doubts { has_parked, is_crowded, is_bystander });
        workers.prove_slots(scaler, group, current, delay);

        let lately = latest(&history, now, LASTING);
        let completed = lately.iter().filter_map(|minute| minute.completed).reduce(|a, b| a + b);
        let completions = completed.map(|messages| messages / 60.0 / LASTING as f64);
        let mut pace = self.pace(group, seen, &history, fleet);
        let duration = pace.proven.seconds;
        if is_bystander {
            // It may share that bottleneck, so it too grows only by trials, from what it is seen to complete.
            pace.likely_ceiling = Some((completions.unwrap_or(0.0) * duration).max(1.0));
        }
        if is_crowded {
            // Behind a bottleneck, slow jobs are no sign that more workers would help.
            pace.measured = duration;
        }
        self.was_failing =
            symptoms::are_jobs_failing(scaler, group, current, self.was_failing, group.slowest(duration));

        let mut queue = QueueEstimate {
            group,
            pace,
            // Arrivals count as steady at their lowest, so that one burst does not.
            arrivals: least(lately, |it| it.arrived) / 60.0,
            completions,
            unmoved_for: symptoms::unmoved_for(latest(&history, now, history.len()), seen.waiting()),
            is_measured: !current.is_empty(),
            share: share_of_time(&seen.queues),
            age: seen.queues.iter().filter_map(|queue| queue.age).reduce(f64::max),
            losses: losses::judge(scaler, seen, &entries, (fleet, &workers.launched[0]), duration),
            history,
            // The steps below fill these in.
            waiting: 0.0,
            working: 0.0,
            parked: 0.0,
            has_work: false,
            is_growing: false,
            limit: None,
            trouble: None,
            ahead: Default::default(),
        };
        let backlog = messages::sort(&mut queue, scaler, seen, fleet, has_parked);
        self.backlog.set(now, backlog, 60.0);
        let growth = backlog - self.backlog.0[0].1;
        queue.is_growing = growth > 0.0 && self.backlog.since(now - 60.0).all(|it| it > fleet.ready * fleet.slots);
        self.name_trouble(&mut queue, growth);
        queue.ahead = self.forecast.look_ahead(scaler, seen, fleet, &queue, growth);
        queue
    }

    /// A ceiling belongs to a backlog, and to workers that meet it.
    fn pace(&mut self, group: &QueueGroup, seen: &Snapshot, history: &[Minute], fleet: &FleetEstimate) -> Pace {
        let was_empty =
            |minute: &Minute| minute.waiting == Some(0.0) && minute.completed >= minute.running.map(|it| it / 2.0);
        let is_new_backlog =
            fleet.ready == 0.0 || (!self.was_failing && latest(history, seen.now, 1).iter().all(was_empty));
        let pace = self.throughput.pace(group, seen, is_new_backlog);
        let met = pace.ceiling.filter(|_| least(latest(history, seen.now, LASTING), |it| it.completed) > 0.0);
        self.bottleneck = met.or(self.bottleneck).filter(|_| !is_new_backlog);
        Pace { likely_ceiling: pace.likely_ceiling.or(self.bottleneck), ..pace }
    }

    /// `growth` is how many more messages there are than a minute ago.
    fn name_trouble(&self, queue: &mut QueueEstimate, growth: f64) {
        let pace = &mut queue.pace;
        if pace.likely_ceiling == Some(0.0) && !self.was_failing {
            // Slow jobs get their time. And history comes late, so a backlog that has just fallen overrules it.
            let may_be_slow =
                queue.unmoved_for < queue.group.slowest(pace.proven.seconds) && queue.completions.is_some();
            pace.ceiling.take_if(|_| growth < 0.0 || may_be_slow);
            pace.likely_ceiling = if growth < 0.0 { self.bottleneck } else { pace.likely_ceiling };
        }
        let of_ceiling = pace.ceiling.filter(|_| queue.waiting > 0.0).map(Trouble::of);
        queue.trouble = self.was_failing.then_some(Trouble::Failing).or(of_ceiling);
    }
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
