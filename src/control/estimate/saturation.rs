//! Whether more workers finish more. If the duration rose after growth, another size is tried; if completions do not
//! follow it, something else is the bottleneck, and the fleet is cut to what that can feed.

use super::Restraint;
use super::evidence::Clean;
use crate::control::history::is_fresh;
use crate::model::{Code, HOUR, Reason, Time};

/// A trial is this many times more, or fewer, slots. Two levels are compared once they are most of that apart.
const TRIAL: f64 = 1.5;
const APART: f64 = 1.3;

/// Minutes belong to one level while their slots differ by no more than this share.
const ALIKE: f64 = 0.15;

/// A ceiling is this much above what the bottleneck can feed, so that it is never starved.
const HEADROOM: f64 = 1.25;

/// Completions that make a level a rough measure, and a good one.
const FEW: f64 = 20.0;
const AMPLE: f64 = 100.0;

/// Standard errors by which the duration must have risen to be suspect, and to be plain.
const SUSPECT: f64 = 2.0;
const PLAIN: f64 = 4.0;

/// How long a ceiling first stands, in seconds. Each time that it is confirmed, it stands twice as long.
const PATIENCE: f64 = HOUR / 2.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct Saturation {
    judgement: Judgement,
    /// Earlier minutes are from before a change that was found to be real.
    evidence_from: Time,
}

#[derive(Debug, Clone, Copy, Default)]
enum Judgement {
    #[default]
    Clear,
    /// `proven` is the duration from before the growth.
    Trying {
        level: Level,
        proven: f64,
        since: Time,
        test: Test,
    },
    Found {
        slots: f64,
        proven: Option<f64>,
        per_minute: f64,
        since: Time,
        patience: f64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Test {
    /// The evidence is weak, or busy workers must not be removed.
    More {
        is_plain: bool,
    },
    Fewer,
    /// A little above a ceiling that has stood for so long.
    Again(f64),
}

/// Some minutes with about the same number of slots at work.
#[derive(Debug, Clone, Copy)]
struct Level {
    start: Time,
    minutes: f64,
    slots: f64,
    completed: f64,
}

impl Level {
    /// Of as many of these minutes as it takes to hold `enough` completions, and to span a job.
    fn of<'a>(minutes: impl Iterator<Item = &'a Clean>, enough: f64) -> Option<Self> {
        let mut level = Self { start: 0.0, minutes: 0.0, slots: 0.0, completed: 0.0 };
        for minute in minutes {
            level = Self {
                start: minute.start,
                minutes: level.minutes + 1.0,
                slots: level.slots + minute.busy(),
                // Work that has been started is half done.
                completed: level.completed + minute.completed + (minute.after - minute.before) / 2.0,
            };
            if level.completed >= enough.max(2.0 * minute.busy()) && level.minutes >= 2.0 {
                break;
            }
        }
        (level.completed > 0.0 && level.slots > 0.0).then(|| Self { slots: level.slots / level.minutes, ..level })
    }

    /// The newest run of minutes with about so many slots at work.
    fn at(slots: f64, clean: &[Clean]) -> Option<Self> {
        let is_alike = |minute: &&Clean| minute.is_sure() && (minute.busy() / slots - 1.0).abs() <= ALIKE;
        Self::of(clean.iter().skip_while(|minute| !is_alike(minute)).take_while(is_alike), AMPLE)
    }

    fn per_minute(self) -> f64 {
        self.completed / self.minutes
    }

    fn duration(self) -> f64 {
        60.0 * self.slots / self.per_minute()
    }

    /// How far completions moved with slots, from 0 for not at all to 1 for in proportion; and its standard error.
    fn response_to(self, other: Self) -> (f64, f64) {
        let spread = (self.slots / other.slots).ln();
        let error = (1.0 / self.completed + 1.0 / other.completed).sqrt();
        ((self.per_minute() / other.per_minute()).ln() / spread, error / spread.abs())
    }
}

impl Saturation {
    /// `may_shed` says whether busy workers may be removed.
    pub fn next(self, clean: &[Clean], now: Time, prior: f64, may_shed: bool) -> Self {
        let newest = clean.first().filter(|newest| newest.is_sure() && is_fresh(newest.start, now));
        let present = newest.and_then(|newest| Level::at(newest.busy(), clean));
        let judgement = match self.judgement {
            Judgement::Clear => return present.map_or(self, |level| self.suspect(level, clean, now, prior, may_shed)),
            Judgement::Trying { level, proven, since, test } => {
                // More of the first level has come to light since it was suspected.
                let level = Level { start: level.start, ..Level::at(level.slots, clean).unwrap_or(level) };
                let is_apart = |tried: &Level| (tried.slots / level.slots).ln().abs() >= APART.ln();
                let has_passed = !matches!(test, Test::Again(_))
                    && Level::of(clean.iter(), AMPLE).is_some_and(|last| last.duration() <= proven * APART.sqrt());
                let tried = present.filter(|tried| is_apart(tried) && tried.minutes >= 2.0);
                match tried.map(|tried| (tried, tried.response_to(level))) {
                    Some((_, (response, error))) if response > (SUSPECT * error).max(0.5) => {
                        return Self::cleared(level.start);
                    }
                    Some((tried, (response, error))) if response < (1.0 - SUSPECT * error).min(0.5) => {
                        let per_minute = (tried.completed + level.completed) / (tried.minutes + level.minutes);
                        let patience = if let Test::Again(stood) = test { 2.0 * stood } else { PATIENCE };
                        let slots = (HEADROOM * per_minute * proven / 60.0).max(1.0);
                        Judgement::Found { slots, proven: Some(proven), per_minute, since: now, patience }
                    }
                    _ if has_passed || now - since > PATIENCE => Judgement::Clear,
                    _ => self.judgement,
                }
            }
            Judgement::Found { slots, proven, per_minute, since, patience } => {
                let is_good = |level: &Level| level.completed >= 2.0 * FEW && per_minute > 0.0;
                if let Some(level) = present.filter(|level| is_good(level) && level.per_minute() > TRIAL * per_minute) {
                    return Self::cleared(level.start);
                }
                let has_fallen = |level: Level| is_good(&level) && APART * level.per_minute() < per_minute;
                match present
                    .filter(|&level| level.slots <= APART * slots && (now - since > patience || has_fallen(level)))
                {
                    Some(level) => Judgement::Trying {
                        level,
                        proven: proven.unwrap_or(prior),
                        since: now,
                        test: Test::Again(patience),
                    },
                    None if now - since > patience + PATIENCE => Judgement::Clear,
                    None => self.judgement,
                }
            }
        };
        Self { judgement, ..self }
    }

    /// Clear, with earlier minutes set aside.
    fn cleared(evidence_from: Time) -> Self {
        Self { judgement: Judgement::Clear, evidence_from }
    }

    fn suspect(self, level: Level, clean: &[Clean], now: Time, prior: f64, may_shed: bool) -> Self {
        let since = self.evidence_from.max(now - PATIENCE - 10.0 * prior);
        let relevant = &clean[..clean.partition_point(|minute| minute.start >= since)];
        let lower = || relevant.iter().filter(|minute| APART * minute.busy() <= level.slots);
        if lower().next().is_none() {
            return self;
        }
        let measured = |level: Option<Level>| level.filter(|level| level.completed >= FEW);
        let last = measured(Level::of(lower(), FEW));
        // Crowding holds completions level. If they have fallen, the jobs themselves are slower.
        let usual = 2.0 * level.per_minute();
        let mut pairs = relevant.windows(2).take_while(|pair| last.is_none_or(|last| pair[1].start >= last.start));
        if let Some(pair) =
            pairs.find(|pair| pair[0].completed + pair[1].completed > APART * usual + 3.0 * usual.sqrt())
        {
            return Self::cleared(pair[0].start + 60.0);
        }
        // So they are if this many slots used to do well.
        let as_many = relevant.iter().rev().filter(|minute| minute.busy() >= (1.0 - ALIKE) * level.slots);
        let at_first = Level::of(as_many.filter(|minute| last.is_none_or(|last| minute.start >= last.start)), FEW);
        if measured(at_first).is_some_and(|at_first| {
            APART * APART * at_first.duration() < Level::of(relevant.iter(), FEW).unwrap_or(level).duration()
                && at_first.slots * APART > level.slots
        }) {
            return Self::cleared(level.start + 60.0 * (level.minutes - 2.0));
        }
        // Crowding may creep up, so the level is held against the earliest minutes as well as the latest.
        let references = [Level::of(lower(), AMPLE), Level::of(lower().rev(), AMPLE)].into_iter().filter_map(measured);
        let best = references.min_by(|a, b| a.duration().total_cmp(&b.duration()));
        let proven = best.map_or(prior, Level::duration);
        let error = (1.0 / level.completed + 1.0 / best.map_or(AMPLE, |best| best.completed)).sqrt();
        let errors = (level.duration() / proven).ln() / error;
        let is_in_step = last.into_iter().chain(best).any(|lower| level.response_to(lower).0 > 0.5);
        if is_in_step || errors < SUSPECT || level.duration() < APART * proven {
            return self;
        }
        let is_plain = best.is_some() && errors >= PLAIN;
        // Fewer is cheaper to try, if that still leaves more than a bottleneck could feed.
        let has_room = level.duration() > TRIAL * HEADROOM * proven;
        let test = if is_plain && may_shed && has_room { Test::Fewer } else { Test::More { is_plain } };
        Self { judgement: Judgement::Trying { level, proven, since: now, test }, ..self }
    }

    /// From the `Ceiling` metric, if it was being published until the memory was lost.
    pub fn recalled(now: Time, published: Time, slots: f64) -> Self {
        let found = Judgement::Found { slots, proven: None, per_minute: 0.0, since: now, patience: PATIENCE / 2.0 };
        Self {
            judgement: if is_fresh(published, now) && slots > 0.0 { found } else { Judgement::Clear },
            evidence_from: 0.0,
        }
    }

    pub fn ceiling(self) -> Option<f64> {
        if let Judgement::Found { slots, .. } = self.judgement { Some(slots) } else { None }
    }

    /// The duration from before the growth, while what is measured may be only crowding.
    pub fn proven_duration(self) -> Option<f64> {
        match self.judgement {
            Judgement::Clear => None,
            Judgement::Trying { proven, .. } => Some(proven),
            Judgement::Found { proven, .. } => proven,
        }
    }

    pub fn restraint(self) -> Option<Restraint> {
        Some(match self.judgement {
            Judgement::Clear => return None,
            Judgement::Trying { level, proven, test: Test::More { .. }, .. } => {
                Restraint::Unproven { slots: TRIAL * level.slots, proven }
            }
            Judgement::Trying { level, test: Test::Fewer, .. } => {
                Restraint::Saturated((level.slots / TRIAL).floor().max(1.0))
            }
            Judgement::Trying { level, test: Test::Again(_), .. } => Restraint::Saturated(TRIAL * level.slots),
            Judgement::Found { slots, .. } => Restraint::Saturated(slots),
        })
    }

    pub fn explain(self) -> Option<Reason> {
        let (Restraint::Unproven { slots, .. } | Restraint::Saturated(slots)) = self.restraint()? else { return None };
        let slots = slots.ceil();
        let trial = format!("Jobs got slower as the fleet grew, so {slots} at once are tried.");
        let finding = match self.judgement {
            Judgement::Trying { test: Test::More { is_plain: false }, .. } => return Some(Code::Probe.because(trial)),
            Judgement::Found { .. } => format!("More workers finished no more, so {slots} jobs run at once."),
            _ => trial,
        };
        Some(Code::Saturated.because(format!("{finding} Check what the jobs wait for, such as a database.")))
    }
}
