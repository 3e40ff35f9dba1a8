//! How long a job takes, and how many can run at once before more finish no more.
//!
//! A fleet completes `pace × min(busy slots, ceiling)`. Slower jobs and retries lower the pace. A bottleneck is a
//! ceiling, and an outage or a hang is a ceiling of 0.

use super::account::{Entry, total};
use super::curve::{Curve, HALF_STEP, SURE, fit};
use crate::control::beliefs::{LEEWAY, Pace};
use crate::model::{Basis, Belief, DurationFrom, QueueGroup, Snapshot, Time, Timing};

/// The chance that the pace changes from one block of minutes to the next, and the same behind a bottleneck. There a
/// fleet that grows little by little would pass for jobs that keep getting slower.
const PACE_CHANGES: f64 = 0.015;
const CROWDED_PACE_CHANGES: f64 = 0.001;

/// Jobs that begin together end together, so a block of minutes lasts this many jobs' lengths.
const BLOCK_IN_JOBS: f64 = 1.5;

/// Behind a bottleneck it lasts up to this many times as long.
const MOST_CROWDING: f64 = 10.0;

/// Short jobs are seen running only by chance. With no backlog, a block lasts until so many have been.
const SIGHTINGS: f64 = 5.0;

/// The variance of a count of completions, as a share of the count. It would be 1 if they fell wholly by chance.
const COUNT_NOISE: f64 = 0.5;

/// Of a change in the number of jobs at work, the share that may be wrongly timed.
const TIMING_NOISE: f64 = 0.3;

/// The slots by which a count may be off, since a job may always be stuck.
const STUCK_SLOTS: f64 = 0.5;

/// Jobs end in waves, so a count of completions may be off by this much for each slot.
const WAVES: f64 = 0.1;

/// The chance that a fleet behind a bottleneck happens to complete just as many messages as arrive.
const COINCIDENCE: f64 = 0.2;

/// The chance that a job is completed during an outage.
const SURVIVOR: f64 = 0.05;

/// The chance that jobs which outlast a block of minutes all began too lately to end in it.
const STILL_RUNNING: f64 = 0.05;

/// A ceiling that has this chance holds growth back.
const SUSPECTED: f64 = 0.35;

/// One that has this chance keeps a longer duration from being believed.
const POSSIBLE: f64 = 0.1;

/// A count of this many messages is as good as one of any more.
const ENOUGH_MESSAGES: f64 = 20.0;

/// A duration that is this many times above or below `duration` is taken for a fault.
const WILD: f64 = 20.0;

/// The workers' own timings are averaged over the last so many messages.
const TIMED_MESSAGES: f64 = 100.0;

/// What makes the counts harder to read.
#[derive(Clone, Copy)]
pub struct Doubts {
    /// Some messages in flight may be with no worker.
    pub has_parked: bool,
    /// This queue or another of the fleet's has met a bottleneck.
    pub is_crowded: bool,
    /// Only another has. These jobs may be slowed by that one's, so their slowness proves nothing.
    pub is_bystander: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Throughput {
    /// Completions against busy slots.
    pub curve: Curve,
    /// The duration that was read back, in seconds.
    recalled: Option<f64>,
    /// The duration when no ceiling was last possible, in seconds.
    settled: Option<f64>,
    learned_until: Time,
    /// The completed messages that it has learned from.
    messages: f64,
    /// Busy slots over completions in all of history, in seconds.
    mean: f64,
}

impl Throughput {
    pub fn recalled(group: &QueueGroup, duration: f64) -> Self {
        Self { curve: Curve::recalled(group.guess / duration), recalled: Some(duration), ..Self::default() }
    }

    /// In seconds. It is this or more, with a chance of `share`.
    fn duration(&self, group: &QueueGroup, share: f64) -> f64 {
        group.guess / self.curve.rate(share)
    }

    /// Learns from the minutes that are new, in blocks that are long enough to tell something.
    pub fn learn(&mut self, group: &QueueGroup, entries: &[Entry], doubts: Doubts) {
        self.mean = 60.0 * total(entries, Entry::busy) / total(entries, |it| it.completed);
        let mut first = entries.partition_point(|entry| entry.start < self.learned_until);
        for (last, entry) in entries.iter().enumerate().skip(first) {
            let (block, next, duration) = (&entries[first..=last], entries.get(last + 1), self.duration(group, 0.5));
            let (seconds, sightings) = (60.0 * block.len() as f64, total(block, Entry::busy));
            let is_exact = |entry: &Entry| duration > 60.0 || entry.had_backlog() || entry.is_failing();
            let is_telling = is_exact(entry) || sightings >= SIGHTINGS || next.is_some_and(is_exact);
            // Behind a bottleneck, each job takes as much longer as there are too many.
            let ceiling = self.curve.ceiling(SURE).filter(|&slots| slots > 0.0).unwrap_or(f64::MAX);
            let crowding = (60.0 * sightings / seconds / ceiling).clamp(1.0, MOST_CROWDING);
            if is_telling && seconds >= BLOCK_IN_JOBS * duration * crowding {
                let passed = if self.learned_until > 0.0 { entry.start + 60.0 - self.learned_until } else { seconds };
                self.curve.age(passed / duration.max(60.0), entry.had_backlog() || entry.is_failing());
                self.observe(group, block, is_exact(entry), doubts);
                if self.curve.ceiling(POSSIBLE).is_none() {
                    self.settled = Some(self.duration(group, 0.5));
                }
                (first, self.learned_until) = (last + 1, entry.start + 60.0);
            }
        }
    }

    /// `is_exact` if the two counts of jobs at work stand for each whole minute.
    fn observe(&mut self, group: &QueueGroup, block: &[Entry], is_exact: bool, doubts: Doubts) {
        let Doubts { has_parked, is_crowded, is_bystander } = doubts;
        let (minutes, duration) = (block.len() as f64, self.duration(group, 0.5));
        let [arrived, completed] = [total(block, |it| it.arrived), total(block, |it| it.completed)];
        let (busy, begun) = (total(block, Entry::busy) / minutes, total(block, Entry::begun));
        // What has been begun is taken to be half done.
        let done = (completed + begun / 2.0).max(0.0);
        let has_waited = block.iter().any(|entry| entry.had_backlog() || entry.is_failing());

        // Slots may have been idle between the counts, or their messages parked. Jobs are then at least this quick.
        let may_have_idled = has_parked || (!is_exact && block[0].waiting[0] > 0.0);
        let is_lower_bound = is_bystander || (may_have_idled && !has_waited);
        let each_slot = 60.0 * minutes / duration;
        let is_news = !is_lower_bound || done > each_slot * busy.min(self.curve.ceiling(0.5).unwrap_or(busy));
        if busy == 0.0 || !is_news {
            return;
        }
        // In slots. Short jobs are counted by chance.
        let unsure = STUCK_SLOTS.powi(2)
            + (TIMING_NOISE * begun / minutes).powi(2)
            + if is_exact { 0.0 } else { busy / minutes };
        let noise = unsure * each_slot.powi(2) + (TIMING_NOISE * begun).powi(2) + (WAVES * busy).powi(2);
        // Chance already allows for a slow job of four times the mean.
        let spread = COUNT_NOISE * (group.slowest(duration) / duration / 4.0).max(1.0);
        let has_kept_up = !has_waited && !is_crowded && (arrived - completed).abs() < completed.sqrt();
        // While the pace is only a guess, a rare completion shows long jobs and no outage.
        let is_guess = self.recalled.is_none() && self.messages < ENOUGH_MESSAGES;
        let has_worked = is_guess && completed > 0.0 && !block.iter().any(Entry::is_failing);
        let at_first_guess = 60.0 * minutes / group.guess;
        self.curve.reach(busy);
        self.curve.weigh(if is_crowded { CROWDED_PACE_CHANGES } else { PACE_CHANGES }, |rate, ceiling| {
            let expected = at_first_guess * rate * busy.min(ceiling);
            // Behind a bottleneck, to begin more jobs gets no more done.
            let is_held_up = ceiling < busy;
            let seen = if is_held_up { completed } else { done }.max(if is_lower_bound { expected } else { 0.0 });
            let plausible = match is_held_up {
                true if ceiling == 0.0 && has_worked => SURVIVOR,
                true if has_kept_up => COINCIDENCE,
                _ => 1.0,
            };
            let may_still_run = seen < expected && at_first_guess * rate < 1.0;
            let fit = fit(expected, seen, noise + spread * (1.0 + (expected + seen) / 2.0));
            plausible * if may_still_run { fit.max(STILL_RUNNING) } else { fit }
        });
        self.messages += completed;
    }

    pub fn pace(&self, group: &QueueGroup, seen: &Snapshot, is_new_backlog: bool) -> Pace {
        let (timed, has_backlog) = (timed(group, seen), seen.waiting() > 0.0);
        // A ceiling belongs to a backlog, so a new backlog gets its first order whatever the last one met.
        let ceiling_at = |share| self.curve.ceiling(share).filter(|_| !is_new_backlog);
        let (ceiling, likely_ceiling) = (ceiling_at(SURE), ceiling_at(SUSPECTED));
        // While a ceiling may explain slow completions as well as long jobs do, the duration lies between two ends.
        let is_ambiguous = ceiling.is_none() && self.curve.ceiling(POSSIBLE).is_some();
        let ends = if is_ambiguous { [1.0 - POSSIBLE, 1.0 - SURE] } else { [0.5; 2] };
        let [mut quick, mut slow] = ends.map(|share| self.duration(group, share));
        // A ceiling that is only possible is no reason to believe in quicker jobs than before.
        quick = quick.max(self.duration(group, 0.5).min(self.settled.or(self.recalled).unwrap_or(group.guess)));
        // Ends that are alike differ only by chance.
        if slow < LEEWAY * quick {
            [quick, slow] = [self.duration(group, 0.5); 2];
        }
        let (mut messages, mut basis) = (self.messages, Basis::Queue);

        // A bottleneck makes the jobs' own times longer too. So a queue's count only until completions say more, and
        // beside a backlog they replace only a guess.
        let by_workers = matches!(group.duration_from, DurationFrom::Metric(_));
        let is_unslowed = !has_backlog || (self.recalled.is_none() && likely_ceiling.is_none());
        let mean = timed.total_seconds / timed.messages;
        if group.duration_from == DurationFrom::Config {
            (quick, slow, messages, basis) = (group.guess, group.guess, 0.0, Basis::Pinned);
        } else if mean > 0.0 && (by_workers || (messages < ENOUGH_MESSAGES && (is_unslowed || mean < quick))) {
            slow = quick + (mean - quick) * (timed.messages / ENOUGH_MESSAGES).min(1.0);
            (quick, messages) = (if likely_ceiling.is_some() { quick.min(slow) } else { slow }, timed.messages);
            basis = if by_workers { Basis::Workers } else { basis };
        } else if messages == 0.0 {
            quick = self.recalled.unwrap_or(group.guess);
            basis = if quick == group.guess { Basis::Guess } else { Basis::Remembered };
        } else if quick != group.guess && (self.mean / quick - 1.0).abs() < HALF_STEP {
            // The table is coarse. Where the plain mean agrees with it, that is more exact.
            [quick, slow] = [quick, slow].map(|it| if it == quick { self.mean } else { it });
        }
        let [seconds, slow] = [quick, slow].map(|it| it.clamp(group.guess / WILD, group.guess * WILD));
        Pace {
            proven: Belief { seconds, messages, basis: if seconds == quick { basis } else { Basis::Wild } },
            measured: if ceiling.is_some() { seconds } else { slow.max(seconds) },
            ceiling,
            likely_ceiling,
        }
    }
}

/// The newest finished jobs, as the workers' metric or else the queues timed them.
fn timed(group: &QueueGroup, seen: &Snapshot) -> Timing {
    let timings: Vec<_> = match group.duration_from {
        DurationFrom::Metric(_) => seen.timings.iter().rev().copied().collect(),
        _ => seen.queues.iter().filter_map(|queue| queue.reading.timing).collect(),
    };
    let mut sum = Timing::default();
    for timing in timings {
        if sum.messages < TIMED_MESSAGES {
            sum.messages += timing.messages;
            sum.total_seconds += timing.total_seconds;
        }
    }
    sum
}
