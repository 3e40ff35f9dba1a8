//! Whether more workers finish more.
//!
//! A duration that rose may be slower jobs, or only crowding at a bottleneck. In the one case completions follow the
//! number of slots at work, and in the other they stay level. Until the minutes tell which, it buys little growth.

use super::Restraint;
use super::evidence::Clean;
use crate::control::history::is_fresh;
use crate::model::{Code, HOUR, Reason, Time};

/// A duration needs no proof until it is this many times the proven one.
const RISE: f64 = 1.3;

/// Beyond that, it buys this many times the load that it implies.
const TRIAL: f64 = 1.5;

/// The logarithms of the odds at which completions are taken to be level, and to follow. A false ceiling does more harm.
const LEVEL: f64 = 4.0;
const FOLLOWING: f64 = -3.0;

/// Fewer completions than this decide nothing.
const FEW: f64 = 20.0;

/// Minutes are weighed from so many seconds back, and ten jobs' lengths more.
const WINDOW: f64 = 900.0;

/// A ceiling is this much above what the bottleneck can feed, so that it is never starved.
const HEADROOM: f64 = 1.25;

/// The fleet is cut to a ceiling, and tried above it, by this factor at a time.
const STEP: f64 = 2.0;

/// How long a ceiling stands before more is tried, in seconds: at first, and at most. Each failed try doubles it.
const PATIENCE: (f64, f64) = (HOUR / 2.0, 2.0 * HOUR);

#[derive(Debug, Clone, Copy, Default)]
pub struct Saturation {
    /// The duration that is known to owe nothing to crowding.
    proven: Option<f64>,
    ceiling: Option<Ceiling>,
}

#[derive(Debug, Clone, Copy)]
struct Ceiling {
    slots: f64,
    /// The first of the minutes that showed it.
    shown_from: Time,
    /// Completions a minute; unknown after a cold start.
    pace: Option<f64>,
    /// When more is next tried, or was.
    retry_at: Time,
    patience: f64,
}

/// Some minutes, summed.
#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    /// Of the oldest.
    start: Time,
    minutes: f64,
    slots: f64,
    completed: f64,
    /// Of each completion, the logarithm of the slots then at work.
    log_slots: f64,
}

impl Tally {
    fn of<'a>(minutes: impl IntoIterator<Item = &'a Clean>) -> Self {
        minutes.into_iter().fold(Self::default(), Self::with)
    }

    fn with(self, minute: &Clean) -> Self {
        // Work that has been started is half done.
        let (slots, completed) = (minute.busy().max(0.5), minute.completed + (minute.after - minute.before) / 2.0);
        Self {
            start: minute.start,
            minutes: self.minutes + 1.0,
            slots: self.slots + slots,
            completed: self.completed + completed,
            log_slots: self.log_slots + completed * slots.ln(),
        }
    }

    fn busy(self) -> f64 {
        self.slots / self.minutes
    }

    fn pace(self) -> f64 {
        self.completed / self.minutes
    }

    /// The logarithm of the odds that completions are level, against their following the slots.
    ///
    /// Jobs that start together end together, so the longer they take, the less a minute's count says.
    fn odds_of_level(self) -> f64 {
        (self.completed * self.busy().ln() - self.log_slots) / (1.0 + self.slots / self.completed)
    }

    fn is_decisive(&self) -> bool {
        self.completed >= FEW && !(FOLLOWING..LEVEL).contains(&self.odds_of_level())
    }
}

/// Looks back from the newest minute until those seen are decisive.
fn weigh(minutes: &[&Clean]) -> Option<Tally> {
    (2..=minutes.len()).map(|count| Tally::of(minutes[..count].iter().copied())).find(Tally::is_decisive)
}

impl Saturation {
    pub fn next(self, clean: &[Clean], now: Time, prior: f64, measured: f64) -> Self {
        let proven = self.proven.unwrap_or(prior);
        let recent = clean.iter().take_while(|minute| now - minute.start <= WINDOW + 10.0 * measured);
        let sure: Vec<_> = recent.clone().filter(|minute| minute.is_sure()).collect();
        let is_pressed = clean.first().is_some_and(|newest| newest.is_sure() && is_fresh(newest.start, now));
        let real = Self { proven: Some(measured), ceiling: None };
        let kept = Self { proven: Some(proven), ..self };

        let Some(ceiling) = self.ceiling else {
            let has_grown = |newest: &Clean| recent.clone().any(|minute| RISE * minute.busy() <= newest.busy());
            if measured <= proven || clean.first().is_some_and(|newest| !newest.is_sure() || !has_grown(newest)) {
                return real;
            } else if !is_pressed || measured <= RISE * proven {
                return kept;
            }
            return match judge_rise(&sure, recent, proven) {
                Some((false, _)) => real,
                Some((true, slow)) => {
                    let found = Ceiling {
                        slots: slow.busy(),
                        shown_from: slow.start,
                        pace: None,
                        retry_at: now + PATIENCE.0,
                        patience: PATIENCE.0,
                    };
                    Self { ceiling: Some(found.lowered(slow.pace(), proven)), ..kept }
                }
                None => kept,
            };
        };

        let since: Vec<_> =
            sure.into_iter().filter(|minute| is_pressed && minute.start >= ceiling.shown_from).collect();
        match weigh(&since) {
            Some(tally) if tally.odds_of_level() < 0.0 => {
                Self { proven: Some(60.0 * tally.busy() / tally.pace()), ceiling: None }
            }
            None if now > ceiling.retry_at + PATIENCE.0 => Self { ceiling: None, ..kept },
            level => Self { ceiling: Some(ceiling.next(level, &since, now, proven)), ..kept },
        }
    }

    /// From the `Ceiling` metric, if it was being published until the memory was lost.
    pub fn recalled(now: Time, published: Time, slots: f64) -> Self {
        let ceiling =
            Ceiling { slots, shown_from: now, pace: None, retry_at: now + PATIENCE.0 / 2.0, patience: PATIENCE.0 };
        Self { proven: None, ceiling: (is_fresh(published, now) && slots > 0.0).then_some(ceiling) }
    }

    pub fn ceiling(self) -> Option<f64> {
        self.ceiling.map(|ceiling| ceiling.slots)
    }

    /// What a job takes without the crowding, where that has been found.
    pub fn uncrowded(self) -> Option<f64> {
        self.ceiling.and(self.proven)
    }

    /// `load` is the slots that arrivals, or the work last seen, take at this duration.
    pub fn restraint(self, now: Time, duration: f64, load: f64) -> Option<(Restraint, Reason)> {
        if let Some(slots) = self.ceiling.map(|ceiling| ceiling.allowed(now)) {
            let text = format!(
                "More workers finished no more, so {} jobs run at once. Check what the jobs wait for, such as a database.",
                slots.ceil()
            );
            return Some((Restraint::Saturated(slots), Code::Saturated.because(text)));
        }
        let (slots, proven) =
            (TRIAL * load, self.proven.map(|proven| RISE * proven).filter(|&proven| duration > proven)?);
        let text =
            format!("Jobs have got slower, which buys {} at once until more are seen to finish more.", slots.ceil());
        Some((Restraint::Unproven { slots, proven }, Code::Probe.because(text)))
    }
}

impl Ceiling {
    /// `level` has the minutes that show completions to be level still, if any do.
    fn next(self, level: Option<Tally>, minutes: &[&Clean], now: Time, proven: f64) -> Self {
        let (is_trying, allowed) = (now >= self.retry_at, self.allowed(now));
        let is_at_size = |minute: &&&Clean| (minute.busy() / allowed.ceil()).ln().abs() < RISE.ln();
        let at_size = Tally::of(minutes.iter().take_while(is_at_size).copied());
        let has_moved = |pace: f64| {
            (at_size.pace() - pace).abs() > ((HEADROOM - 1.0) / 2.0 * pace).max(2.5 * (pace / at_size.minutes).sqrt())
        };
        match level {
            _ if at_size.minutes < 2.0 => self,
            Some(level) if is_trying => {
                let patience = (2.0 * self.patience).min(PATIENCE.1);
                Self { slots: allowed, retry_at: now + patience, patience, ..self }.lowered(level.pace(), proven)
            }
            _ if !is_trying && self.pace.is_some_and(has_moved) => Self { retry_at: now, ..self },
            Some(level) => self.lowered(level.pace(), proven),
            None => self,
        }
    }

    /// One step towards what the bottleneck can feed.
    fn lowered(self, pace: f64, proven: f64) -> Self {
        let slots = (HEADROOM * pace * proven / 60.0).clamp(self.slots / STEP, self.slots);
        Self { slots: slots.max(1.0), pace: Some(pace), ..self }
    }

    fn allowed(self, now: Time) -> f64 {
        self.slots * if now >= self.retry_at { STEP } else { 1.0 }
    }
}

/// Whether completions are level, with the minutes since the duration rose.
///
/// Earlier minutes may be of faster jobs, so they count only in plain cases: the fleet has not grown and its pace has
/// halved, or it has doubled and lost no pace.
fn judge_rise<'a>(sure: &[&Clean], recent: impl Iterator<Item = &'a Clean>, proven: f64) -> Option<(bool, Tally)> {
    let is_slow = |minute: &&&Clean| 60.0 * minute.busy() > RISE.sqrt() * proven * minute.completed;
    let slow = &sure[..sure.iter().take_while(is_slow).count()];
    let newest = Tally::of(slow.iter().copied().take(2));
    if let Some(tally) = weigh(slow) {
        return Some((tally.odds_of_level() > 0.0, Tally { slots: newest.busy() * tally.minutes, ..tally }));
    }
    let (since, after) = (slow.last()?.start, Tally::of(slow.iter().copied()));
    let earlier: Vec<_> = recent.skip_while(|minute| minute.start >= since).take(5).collect();
    let (before, both) = (Tally::of(earlier.iter().copied()), earlier.into_iter().fold(after, Tally::with));
    if after.busy() <= RISE * before.busy() && after.completed >= after.busy() && STEP * after.pace() <= before.pace() {
        return Some((false, after));
    }
    let is_fair =
        after.busy() >= STEP * before.busy() && RISE * after.pace() >= before.pace() && after.completed >= FEW;
    (is_fair && both.odds_of_level() >= LEVEL).then_some((true, after))
}
