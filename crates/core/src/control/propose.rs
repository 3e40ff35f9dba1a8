//! One small function for each reason to want workers. Lines are sized in slots, tightest first.

use super::estimate::{Outlook, Restraint, lead};
use super::history::fresh;
use crate::model::{Code, Reason, Scaler, Seconds, Time, brief, timestamp, whole_workers};

/// Busy workers are counted on for this share of their expected pace. The duration is an
/// estimate, and once they fall behind, help is a whole start-up away.
const PACE: f64 = 0.75;

/// The same, where `on_time` lets one message in a hundred be late.
const SLACK_PACE: f64 = 0.92;

/// The same for a batch that is expected: by the time that it is seen to be slow, no help can come.
const BATCH_PACE: f64 = 0.85;

/// A worker that comes too late for the promise is worth its boot only with this many seconds of work left for it.
const WORTH_A_BOOT: f64 = 60.0;

/// So many workers, and why.
pub struct Want {
    pub workers: u32,
    pub reason: Reason,
}

/// What all lines have in common.
pub struct Setting<'a> {
    pub scaler: &'a Scaler,
    pub now: Time,
    pub startup: f64,
}

impl Setting<'_> {
    /// From 0, where every message is promised, to 1, where one in a hundred or more may be late.
    pub fn slack(&self) -> f64 {
        self.scaler.on_time().map_or(0.0, |share| ((0.999 - share) / 0.009).clamp(0.0, 1.0))
    }

    /// The end of a batch that comes alone is far more than one in a hundred, so only a flow has slack.
    fn slack_of(&self, outlook: &Outlook) -> f64 {
        if fresh(&outlook.history, self.now).any(|minute| minute.arrived > Some(0.0)) { self.slack() } else { 0.0 }
    }

    /// How long the last message in line may wait from now.
    fn time_to_start(&self, outlook: &Outlook, duration: f64) -> f64 {
        let (latency, slowest) = (outlook.line.latency, outlook.line.slowest(duration));
        // It may be slow, or may have just missed the previous tick; it is rarely both.
        let missed = self.scaler.interval * (1.0 - self.slack_of(outlook) / 2.0);
        let time = (latency - slowest.max(duration + missed)).max((latency - slowest) / 2.0);
        // A fleet of its own remembers a deadline in its size. A shared one does not, so the age must.
        let waited = outlook.age.filter(|_| self.scaler.groups().len() > 1).unwrap_or(0.0);
        (time - waited).max(time / 4.0).max(0.0)
    }

    /// The slots to add to `serving` so that `waiting` messages start in time.
    fn new_slots(&self, outlook: &Outlook, duration: f64, waiting: f64, serving: f64) -> f64 {
        let time = self.time_to_start(outlook, duration);
        if self.startup <= time {
            let slack = self.slack_of(outlook);
            let pace = PACE + slack * (SLACK_PACE - PACE);
            let rounds = (time - self.startup).max(self.scaler.interval / 2.0) / duration;
            // Busy workers that are not seen to finish anything may be stuck, so new ones get some time in hand.
            let is_finishing = fresh(&outlook.history, self.now).any(|minute| minute.completed > Some(0.0));
            let in_hand = if serving > 0.0 && !is_finishing { self.scaler.interval / 4.0 } else { 0.0 };
            let cautious = (rounds - in_hand / duration).floor();
            let starts_each = 1.0 + cautious + slack * (rounds - cautious);
            return (waiting - serving * pace * time / duration).max(0.0) / starts_each;
        }
        // New workers are too late for the promise, so they are ordered only for what will be left when they come.
        let growth = outlook.slope.unwrap_or(outlook.steady - serving / duration).max(-serving / duration);
        let left = waiting + growth * self.startup;
        left.max(0.0) / (WORTH_A_BOOT / duration).max(1.0)
    }

    fn want(&self, slots: f64, reason: impl FnOnce(u32) -> Reason) -> Want {
        let workers = whole_workers(slots / self.scaler.slots);
        Want { workers, reason: reason(workers) }
    }

    fn of(&self, outlook: &Outlook) -> String {
        if self.scaler.groups().len() > 1 { format!(" of {}", outlook.line.label) } else { String::new() }
    }

    /// The fewest workers with which the last message of each line still starts in time.
    /// Workers that are booting or idle are among the new ones, so they are not ordered twice.
    pub fn backlog(&self, outlooks: &[Outlook]) -> Option<Want> {
        let busy = |lines: &[Outlook]| lines.iter().map(|line| line.busy.min(line.most_slots())).sum::<f64>();
        let needs = outlooks.iter().enumerate().filter(|(_, outlook)| outlook.waiting > 0.0).map(|(rank, outlook)| {
            let (tighter, looser) = (&outlooks[..rank], &outlooks[rank + 1..]);
            let duration = outlook.duration.seconds;
            let time = self.time_to_start(outlook, duration);
            // Tighter lines go first, with their backlog and their steady arrivals. Looser ones give way as their
            // jobs end, unless this line's age shows that they do not.
            let work_ahead: f64 =
                tighter.iter().map(|line| line.waiting.min(line.most_slots()) * line.duration.seconds).sum();
            let load_ahead: f64 = tighter.iter().map(|line| line.steady * line.duration.seconds).sum();
            let is_served_first = outlook.age.is_none_or(|age| age < outlook.line.latency / 2.0);
            let given_way = |line: &Outlook| line.busy * (1.0 - line.duration.seconds / time.max(1.0)).max(0.0);
            let lent = looser.iter().filter(|_| is_served_first).map(given_way).sum::<f64>();
            let serving = (outlook.busy - outlook.lingering).max(0.0) + (busy(tighter) - load_ahead).max(0.0) + lent;

            let own = |duration| {
                outlook.busy + self.new_slots(outlook, duration, outlook.waiting + work_ahead / duration, serving)
            };
            let mut own = match outlook.restraint {
                Some(Restraint::Unproven { slots, proven }) => own(duration).min(slots).max(own(proven)),
                _ => own(duration).min(outlook.most_slots()),
            };
            // A sliver of a loose line's work can wait for a slot to come free.
            if rank > 0 && is_served_first && busy(outlooks) > 0.0 && own - outlook.busy < 0.5 {
                own = own.min(outlook.busy);
            }
            (busy(tighter) + own + busy(looser), outlook, time)
        });
        let (slots, outlook, time) = needs.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let (waiting, of, within) = (outlook.waiting, self.of(outlook), Seconds(time.max(self.startup)));
        Some(self.want(slots, |need| {
            Code::Grow.because(format!("Starting {waiting} waiting messages{of} within {within} takes {need} workers."))
        }))
    }

    /// The workers that steady arrivals keep busy, though their messages may be too short to be seen running.
    pub fn steady(&self, outlooks: &[Outlook]) -> Want {
        let slots = outlooks.iter().map(|line| (line.steady * line.duration.seconds).min(line.most_slots())).sum();
        let rate = brief(60.0 * outlooks.iter().map(|line| line.steady).sum::<f64>());
        self.want(slots, |busy| {
            Code::SteadyArrivals.because(format!("{rate} messages a minute keep {busy} workers busy."))
        })
    }

    /// Spare workers for promises that are shorter than a boot.
    pub fn reserve(&self, outlooks: &[Outlook]) -> Option<Want> {
        let tightest = outlooks.iter().find(|outlook| outlook.reserve.is_some())?;
        let (of, share) = (self.of(tightest), brief(100.0 * self.scaler.on_time()?));
        Some(self.want(reserved(outlooks), |ready| {
            Code::Reserve.because(format!(
                "New workers would be too late, so {ready} are kept ready for {share} % of the messages{of} to be on time."
            ))
        }))
    }

    /// Workers for jobs that are scheduled, or spikes that repeat, in time to be ready.
    pub fn expected(&self, outlooks: &[Outlook]) -> Option<Want> {
        let usual = reserved(outlooks).max(outlooks.iter().map(|line| line.steady * line.duration.seconds).sum());
        let batches = outlooks.iter().filter_map(|outlook| {
            let spikes: Vec<_> = outlook.repeats.iter().map(|repeat| (repeat.at, repeat.messages)).collect();
            let spike = self
                .batch(outlook, &spikes)
                .zip(outlook.repeats.first())
                .map(|(batch, repeat)| (batch, format!("as in {} of the last three {}", repeat.seen, repeat.periods)));
            let due = self.batch(outlook, &outlook.due.0).map(|batch| (batch, "since they are scheduled".to_owned()));
            let (batch, why) = spike.into_iter().chain(due).max_by(|a, b| a.0.slots.total_cmp(&b.0.slots))?;
            Some((batch, why, outlook))
        });
        let batches: Vec<_> = batches.collect();
        let slots: f64 = batches.iter().map(|(batch, _, outlook)| batch.slots.min(outlook.most_slots())).sum();
        let (Wave { from, messages, .. }, why, outlook) =
            batches.iter().max_by(|a, b| a.0.slots.total_cmp(&b.0.slots))?;
        let (messages, of, from) = (messages.round(), self.of(outlook), timestamp(*from));
        Some(self.want(usual + slots, |need| {
            Code::Expected
                .because(format!("{messages} messages{of} are expected from {from}, {why}; they take {need} workers."))
        }))
    }

    /// The run of coming messages that takes the most slots, among those for which workers must be ordered now.
    fn batch(&self, outlook: &Outlook, coming: &[(Time, f64)]) -> Option<Wave> {
        let duration = outlook.duration.seconds;
        let patience = (outlook.line.latency - outlook.line.slowest(duration)).max(0.0);
        let horizon = self.now + lead(self.startup, self.scaler);
        let soon = coming.iter().enumerate().take_while(|(_, (at, _))| *at <= horizon);
        let runs = soon.flat_map(|(first, &(from, _))| {
            // What comes later can still be ordered for.
            coming[first..].iter().take_while(move |(at, _)| *at <= horizon + patience).scan(
                0.0,
                move |messages, &(at, more)| {
                    *messages += more;
                    let starts_each = 1.0 + (BATCH_PACE * (at - from + patience) / duration).floor();
                    Some(Wave { from, messages: *messages, slots: *messages / starts_each })
                },
            )
        });
        runs.max_by(|a, b| a.slots.total_cmp(&b.slots))
    }
}

struct Wave {
    from: Time,
    messages: f64,
    slots: f64,
}

fn reserved(outlooks: &[Outlook]) -> f64 {
    outlooks.iter().filter_map(|line| Some(line.reserve?.min(line.most_slots()))).sum()
}
