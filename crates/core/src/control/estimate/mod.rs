//! Beliefs about each line of work, each with its grounds.

mod duration;
mod evidence;
mod flow;
mod margin;
mod progress;
mod saturation;
mod startup;

pub use self::duration::replayed;
use self::evidence::Capacity;
pub use self::flow::passage;
use self::margin::{Margin, Surge};
pub use self::progress::Progress;
pub use self::saturation::Saturation;
pub use self::startup::{Startup, lead};
use super::calendar::{Calendar, Repeat};
use super::history::{self, fresh};
use super::memory::Memory;
use crate::model::{Basis, Belief, Code, Counts, Due, Extra, Minute, Plan, QueueGroup, QueueState, Reason, ScaleIn};
use crate::model::{Scaler, Snapshot, Stage, Time, brief};

/// Arrivals count as steady at the lowest rate of this many minutes, so that one burst does not.
const STEADY_MINUTES: usize = 3;

/// Where the counts cannot say how many slots are busy, this much more than the load is taken to be.
const ALLOWANCE: f64 = 1.25;

/// A worker that is being removed gets two minutes at most, unless it is protected.
const SHORT_JOB: f64 = 120.0;

/// At most this many messages for each ready slot are taken to be prefetched.
const PREFETCH: f64 = 10.0;

/// What has been learned of one line.
#[derive(Debug, Clone, Default)]
pub struct Lore {
    pub duration: Option<f64>,
    pub saturation: Saturation,
    pub progress: Progress,
    pub calendar: Calendar,
    pub margin: Option<Margin>,
    pub surge: Surge,
}

impl Lore {
    pub fn unwatched(self) -> Self {
        Self { progress: Progress::default(), ..self }
    }
}

/// One line as it is believed to stand. Work is in messages or slots, and time in seconds.
#[derive(Debug, Clone)]
pub struct Outlook<'a> {
    pub line: &'a QueueGroup,
    pub history: Vec<Minute>,
    pub duration: Belief,
    pub waiting: f64,
    /// Slots that are at work.
    pub busy: f64,
    /// Those of them that have outlasted a scale-in, and so cannot be expected to finish soon.
    pub lingering: f64,
    /// In flight beyond the fleet's slots: prefetched, or parked.
    pub surplus: f64,
    /// Failed messages are waiting out their time in flight.
    pub is_parked: bool,
    /// Messages a second.
    pub steady: f64,
    /// The change in `waiting` each second, if work was waiting at the last tick too.
    pub slope: Option<f64>,
    pub age: Option<f64>,
    pub restraint: Option<Restraint>,
    /// Under `on_time`: the slots to keep ready, and what is known to be coming.
    pub reserve: Option<f64>,
    pub due: Due,
    pub repeats: Vec<Repeat>,
}

/// Why a line should get no more than so many slots, whatever its backlog.
#[derive(Debug, Clone, Copy)]
pub enum Restraint {
    Failing(f64),
    Saturated(f64),
    /// The framework itself allows no more.
    Limited(f64),
    /// The duration rose after growth. What it calls for beyond `proven` seconds is tried with these slots first.
    Unproven {
        slots: f64,
        proven: f64,
    },
}

impl Outlook<'_> {
    pub fn is_troubled(&self) -> bool {
        self.surplus > 0.0 || self.is_parked || !matches!(self.restraint, None | Some(Restraint::Limited(_)))
    }

    pub fn most_slots(&self) -> f64 {
        match self.restraint {
            Some(Restraint::Failing(slots) | Restraint::Saturated(slots) | Restraint::Limited(slots)) => slots,
            Some(Restraint::Unproven { .. }) | None => f64::MAX,
        }
    }
}

pub(super) fn lines<'a>(scaler: &'a Scaler, seen: &Snapshot, memory: &mut Memory, plan: &mut Plan) -> Vec<Outlook<'a>> {
    if scaler.groups().is_empty() {
        return Vec::new();
    }
    memory.startup = memory.startup.observing(scaler, seen);
    memory.startup.explain(scaler, plan);
    let outlooks = scaler.groups().iter().enumerate().map(|(index, line)| {
        let mut reasons = Vec::new();
        let (outlook, lore) = Subject::of(scaler, line, seen, memory).outlook(memory.lore[index].clone(), &mut reasons);
        let prefix = if scaler.groups().len() > 1 { format!("{}: ", line.label) } else { String::new() };
        plan.reasons.extend(reasons.into_iter().map(|reason| reason.code.because(format!("{prefix}{}", reason.text))));
        // A guess would overwrite what is still to be read back.
        if outlook.duration.basis != Basis::Guess || memory.has_recalled() || !scaler.recalls(Extra::Duration(index)) {
            plan.extras.push((Extra::Duration(index), outlook.duration.seconds));
        }
        plan.extras.extend(lore.saturation.ceiling().map(|slots| (Extra::Ceiling(index), slots)));
        memory.lore[index] = lore;
        outlook
    });
    let outlooks: Vec<_> = outlooks.collect();
    plan.duration = Some(outlooks[0].duration);
    for (&place, ledger) in &memory.ledgers {
        plan.extras.extend(ledger.minutes().last().and_then(|minute| Some((Extra::Arrivals(place), minute.arrived?))));
    }
    outlooks
}

/// One line with all that was seen of it.
struct Subject<'a, 'b> {
    scaler: &'a Scaler,
    line: &'a QueueGroup,
    seen: &'b Snapshot<'b>,
    queues: Vec<QueueState<'b>>,
    counts: Counts,
    history: Vec<Minute>,
    capacity: Capacity<'b>,
    now: Time,
}

impl<'a, 'b> Subject<'a, 'b> {
    fn of(scaler: &'a Scaler, line: &'a QueueGroup, seen: &'b Snapshot, memory: &'b Memory) -> Self {
        let queues: Vec<_> = seen.queues.iter().filter(|queue| line.places.contains(&queue.place)).copied().collect();
        let past = |queue: &QueueState<'b>| memory.ledgers.get(&queue.place).map_or(queue.history, |l| l.minutes());
        let fleet = seen.fleet.unwrap_or_default();
        Self {
            scaler,
            line,
            seen,
            counts: queues.iter().map(|queue| queue.reading.counts).sum(),
            history: history::sum(&queues.iter().map(past).collect::<Vec<_>>()),
            capacity: Capacity {
                sizes: &memory.sizes,
                slots: scaler.slots,
                startup: memory.startup.seconds(scaler),
                present: f64::from(fleet.desired.max(fleet.all)) * scaler.slots,
                is_shared: scaler.groups().len() > 1,
            },
            queues,
            now: seen.now,
        }
    }

    fn outlook(self, mut lore: Lore, reasons: &mut Vec<Reason>) -> (Outlook<'a>, Lore) {
        let (in_flight, now) = (self.counts.running.floor(), self.now);
        let queued = self.counted(Stage::Waiting) + self.counted(Stage::Delayed);
        let prior = lore.duration.unwrap_or(self.line.guess);
        let retry_after = self.queues.iter().filter_map(|queue| queue.reading.retry_after).reduce(f64::max);
        let is_failing = flow::is_failing(&self.history, now, &self.capacity, queued, in_flight);
        let comes_back = retry_after.is_some_and(|after| flow::is_parked(&self.history, now, after));
        let is_parked = in_flight > 0.0 && (comes_back || flow::is_unworked(&self.history, now, &self.capacity, prior));

        let clean =
            if is_failing { Vec::new() } else { evidence::clean(&self.history, &self.capacity, prior, is_parked) };
        let (mut duration, is_convincing) = duration::believe(self.line, lore.duration, &self.timed(), &clean);
        // A bottleneck shows in what is measured, even where the duration is pinned.
        let measured =
            duration::measured(&clean).filter(|_| duration.basis == Basis::Pinned).unwrap_or(duration.seconds);
        lore.saturation = lore.saturation.next(&clean, now, prior, measured);
        match lore.saturation.uncrowded() {
            Some(seconds) if duration.basis != Basis::Pinned => {
                (lore.duration, duration) =
                    (Some(seconds), Belief { seconds, messages: 0.0, basis: Basis::Remembered });
            }
            _ if is_convincing => lore.duration = Some(duration.seconds),
            _ => {}
        }
        reasons.push(duration::explain(duration));

        let rates = |of: fn(&Minute) -> Option<f64>| fresh(&self.history, now).filter_map(of).take(STEADY_MINUTES);
        let steady =
            rates(|minute| minute.arrived).reduce(f64::min).filter(|_| self.history.len() > 1).unwrap_or(0.0) / 60.0;
        let recent = rates(|minute| minute.arrived.or(minute.completed)).sum::<f64>() / STEADY_MINUTES as f64 / 60.0;
        let load = (ALLOWANCE * recent * duration.seconds).max(1.0);
        let surplus = (self.counted(Stage::Running) - self.capacity.present).max(0.0);
        let mut busy = self.busy(queued);
        if is_parked || is_failing {
            busy = if queued > busy { busy } else { busy.min(load) };
        }
        if is_parked && !is_failing && in_flight > busy {
            let idle = (in_flight - busy).round();
            reasons.push(match retry_after {
                Some(_) => Code::Parked.because(format!("Some {idle} messages in flight are waiting for a retry.")),
                None => {
                    Code::Abandoned.because(format!("Some {idle} messages were taken, but are not being worked on."))
                }
            });
        }

        let last_busy = clean.first().map_or(0.0, |minute| minute.busy());
        let crowding = lore.saturation.restraint(now, duration.seconds, last_busy.max(recent * duration.seconds));
        let slope = lore.progress.slope(now, queued);
        let fleet = self.seen.fleet.unwrap_or_default();
        let ready =
            self.capacity.during(now - 60.0, 0.0).map_or(self.serving(), |(least, _)| least.min(self.serving()));
        lore.progress = lore.progress.next(now, queued, fleet, &self.history);
        let mut outlook = Outlook {
            line: self.line,
            duration,
            // Until there is evidence to the contrary, messages beyond the slots are prefetched, and still to be done.
            waiting: queued + if is_parked || is_failing { 0.0 } else { surplus.min((PREFETCH * ready).max(1.0)) },
            busy,
            lingering: busy.min(f64::from(fleet.serving.saturating_sub(fleet.desired)) * self.scaler.slots),
            surplus,
            is_parked,
            steady,
            slope,
            age: self.queues.iter().filter_map(|queue| queue.age).reduce(f64::max),
            restraint: self.restraint(is_failing.then_some(load), crowding, queued, duration.seconds, reasons),
            reserve: None,
            due: Due::default(),
            repeats: Vec::new(),
            history: Vec::new(),
        };
        if let Some(share) = self.scaler.on_time() {
            self.look_ahead(share, &mut outlook, &mut lore, reasons);
        }
        (Outlook { history: self.history, ..outlook }, lore)
    }

    fn counted(&self, stage: Stage) -> f64 {
        if self.scaler.counted.contains(&stage) { self.counts.of(stage).floor() } else { 0.0 }
    }

    fn serving(&self) -> f64 {
        f64::from(self.seen.fleet.unwrap_or_default().serving) * self.scaler.slots
    }

    fn busy(&self, queued: f64) -> f64 {
        // Where running jobs do not show, a worker that leaves work waiting must be busy.
        let is_unseen = self.queues.iter().any(|queue| queue.reading.counts.running.number().is_none());

        let presumed = if is_unseen && queued > 0.0 && !self.capacity.is_shared { self.serving() } else { 0.0 };
        self.counts.running.floor().max(presumed).min(self.capacity.present)
    }

    fn timed(&self) -> duration::Timed<'_> {
        let totals = || self.queues.iter().filter_map(|queue| queue.reading.totals);
        duration::Timed {
            by_workers: self.seen.timings,
            by_queue: self.queues.iter().filter_map(|queue| queue.reading.timing).collect(),
            is_shared: totals().any(|totals| totals.shared_with.is_some()),
        }
    }

    /// `failing` is the load, if most messages come back.
    fn restraint(
        &self,
        failing: Option<f64>,
        crowding: Option<(Restraint, Reason)>,
        queued: f64,
        duration: f64,
        reasons: &mut Vec<Reason>,
    ) -> Option<Restraint> {
        if let Some(load) = failing {
            let text =
                "Most messages that are taken come back, so more workers would not help. Check the workers' logs.";
            reasons.push(Code::Failing.because(text));
            return Some(Restraint::Failing(load));
        }
        let most = |queue: &QueueState| {
            let limit = queue.reading.limit?;
            limit.at_once.into_iter().chain(limit.per_second.map(|rate| (rate * duration).max(1.0))).reduce(f64::min)
        };
        let limit = self.queues.iter().map(most).sum::<Option<f64>>().filter(|&most| queued + self.busy(queued) > most);
        if let Some(slots) = limit {
            reasons.push(Code::Limited.because(format!("The queue itself lets {} jobs run at once.", brief(slots))));
            return Some(Restraint::Limited(slots));
        }
        let (restraint, reason) = crowding?;
        let busy = self.busy(queued);
        match restraint {
            Restraint::Saturated(slots) => {
                reasons.extend((queued + busy > slots).then_some(reason));
                Some(Restraint::Saturated(if self.may_shed(duration) { slots } else { slots.max(busy) }))
            }
            _ => (queued > 0.0).then_some(restraint).inspect(|_| reasons.push(reason)),
        }
    }

    /// Taking busy workers away is safe only where they finish what they hold.
    fn may_shed(&self, duration: f64) -> bool {
        self.scaler.scale_in == ScaleIn::Drain || (self.scaler.scale_in == ScaleIn::Gradual && duration <= SHORT_JOB)
    }

    fn look_ahead(&self, share: f64, outlook: &mut Outlook, lore: &mut Lore, reasons: &mut Vec<Reason>) {
        for minute in &self.history {
            minute.arrived.inspect(|&arrived| lore.calendar.add(minute.start, arrived));
        }
        let (startup, duration) = (self.capacity.startup, outlook.duration.seconds);
        let terms = margin::Terms {
            share,
            duration,
            slots: self.scaler.slots,
            patience: self.line.latency - self.line.slowest(duration),
            help_after: startup + self.scaler.interval,
        };
        if terms.is_tight() {
            let margin = lore.margin.filter(|margin| margin.is_current(self.now));
            let margin = *lore.margin.insert(margin.unwrap_or_else(|| Margin::choose(&lore.calendar, terms, self.now)));
            let usual = margin.reserve(lore.calendar.counts(), duration);
            let is_due = |queue: &QueueState| queue.reading.due.0.first().is_some_and(|&(at, _)| at < self.now + 60.0);
            let is_foreseen =
                self.queues.iter().any(is_due) || lore.calendar.repeats(self.now - 60.0, self.now).next().is_some();
            lore.surge = lore.surge.next(self.now, terms, usual, (outlook.waiting, outlook.busy), is_foreseen);
            outlook.reserve = Some(usual.max(lore.surge.reserve()));
            reasons.extend(margin.explain(share));
        }
        for &(at, jobs) in self.queues.iter().flat_map(|queue| &queue.reading.due.0) {
            outlook.due.add(self.now, at, jobs);
        }
        // A broker's minutes are not on the clock's, so its spike may come a minute later than it is noted.
        let is_on_the_clock = self.queues.iter().all(|queue| self.scaler.queues[queue.place].source.sqs().is_some());
        let since = self.now - if is_on_the_clock { 59.0 } else { 119.0 };
        outlook.repeats = lore.calendar.repeats(since, self.now + lead(startup, self.scaler)).collect();
    }
}
