//! How long a message takes when nothing is wrong, and what is wrong if workers complete less than that allows.

use super::account::{Entry, current};
use super::baseline::Baseline;
use super::crowding::{self, Claim, LOOK_BACK, Rise};
use super::duration::{self, Timed};
use super::evidence::{self, ALIKE, AMPLE, FEW};
use super::failure;
use super::history::is_fresh;
use super::observed::Observed;
use super::progress::Progress;
use crate::control::beliefs::{LEEWAY, Losses, Pace, Trouble};
use crate::model::{Basis, Belief, DurationFrom, HOUR, Time};

/// A proven duration doubles in no fewer seconds than this. It sizes every later burst, so one bad minute must not
/// multiply it.
const DOUBLING: f64 = 300.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct LearnedPace {
    pub duration: Option<f64>,
    /// The duration may rise by as much as the time since then allows.
    pub rested_since: Time,
    /// With the time at which it was last seen. It stands for some minutes more where there is nothing to judge by.
    pub trouble: Option<(Trouble, Time)>,
    /// Of a bottleneck that another trouble has hidden since.
    hidden_ceiling: Option<f64>,
    baseline: Option<Baseline>,
}

impl LearnedPace {
    pub fn seeing(self, seen: &Observed, progress: &Progress, losses: Losses) -> (Pace, Self) {
        let (now, known) = (seen.now, self.known(seen));
        let earlier = self.trouble.filter(|&(_, at)| is_fresh(at, now));
        let ceiling = earlier.and_then(|(trouble, _)| match trouble {
            Trouble::Saturated(slots) => Some(slots),
            Trouble::Failing | Trouble::Stalled => self.hidden_ceiling,
        });
        let troubled = |trouble: (Trouble, Time), baseline| {
            let pace = Pace { trouble: Some(trouble.0), ..Pace::sound(known) };
            (pace, Self { trouble: Some(trouble), rested_since: now, hidden_ceiling: ceiling, baseline, ..self })
        };
        let was = |trouble| earlier.is_some_and(|(known, _)| known == trouble);
        // Jobs that the scaler's own cuts send back are not the workers' failures.
        match failure::is_failing(seen, known.seconds).filter(|_| losses != Losses::Seen) {
            Some(true) => return troubled((Trouble::Failing, now), None),
            None if was(Trouble::Failing) => return troubled(earlier.unwrap_or((Trouble::Failing, now)), None),
            _ if progress.is_stalled(seen, known.seconds, was(Trouble::Stalled)) => {
                return troubled((Trouble::Stalled, now), None);
            }
            _ => {}
        }

        let measured = self.measure(seen);
        let spread = evidence::spread(seen.group, measured.seconds);
        let claim = Claim { proven: known.seconds, measured: measured.seconds, spread };
        let latest = Baseline::latest(&seen.entries, claim);
        let rise = judge(seen, claim, ceiling);
        if let Rise::Crowding(slots) = rise {
            let trouble = earlier
                .filter(|it| seen.current().is_empty() && matches!(it.0, Trouble::Saturated(_)))
                .unwrap_or((Trouble::Saturated(slots), now));
            return troubled(trouble, latest.map(|latest| latest.uncrowded(known.seconds)).or(self.baseline));
        }

        let is_slow = measured.seconds >= ALIKE * known.seconds || measured.messages < FEW;
        let baseline = self
            .baseline
            .filter(|it| it.stands(known.seconds))
            .into_iter()
            .chain(latest)
            .reduce(|baseline, latest| baseline.then(latest, known.seconds))
            .filter(|_| is_slow);
        let pace = if known.basis == Basis::Pinned || (seen.is_untaken && measured.seconds > known.seconds) {
            Pace::sound(known)
        } else {
            let proven = self.believe(seen, known, measured, rise, latest);
            Pace { measured: measured.seconds, tried: baseline.map(|it| it.block.size), ..Pace::sound(proven) }
        };
        let Belief { seconds, messages, basis } = pace.proven;
        let is_convincing = match seconds < known.seconds {
            true => messages >= AMPLE,
            false => messages >= FEW || matches!(rise, Rise::Proven(_)),
        };
        let is_measured = matches!(basis, Basis::Queue | Basis::Workers | Basis::Wild);
        let duration = if is_measured && is_convincing { Some(seconds) } else { self.duration };
        let doublings = (duration.unwrap_or(0.0) / known.seconds).log2().max(0.0);
        let rested_since = (self.rested_since.max(now - DOUBLING) + DOUBLING * doublings).min(now);
        (pace, Self { duration, rested_since, trouble: None, hidden_ceiling: None, baseline })
    }

    fn known(self, seen: &Observed) -> Belief {
        match (&seen.group.duration_from, self.duration) {
            (DurationFrom::Config, _) => duration::pinned(seen.group),
            (_, Some(seconds)) => Belief { seconds, messages: 0.0, basis: Basis::Remembered },
            (_, None) => Belief { seconds: seen.group.guess, messages: 0.0, basis: Basis::Guess },
        }
    }

    /// Slots that share a worker may slow each other, which shows only while all are in use. A slow backlog stands
    /// until something else is measured.
    fn measure(self, seen: &Observed) -> Belief {
        let full: Vec<_> = seen.entries.iter().copied().filter(|it| seen.scaler.slots > 1.0 && it.is_full()).collect();
        let loaded = duration::measure(seen.group, self.duration, &Timed::default(), &full);
        let usual = duration::measure(seen.group, self.duration, &seen.timed(), &seen.entries);
        match self.baseline {
            _ if loaded.messages >= FEW && loaded.seconds > LEEWAY * usual.seconds => loaded,
            Some(baseline) if usual.messages == 0.0 => Belief { seconds: baseline.block.duration(), ..usual },
            _ => usual,
        }
    }

    /// A longer duration is believed as far as something shows that the fleet's own size did not cause it.
    fn believe(self, seen: &Observed, known: Belief, measured: Belief, rise: Rise, latest: Option<Baseline>) -> Belief {
        let allowed = known.seconds.max(seen.group.guess);
        if measured.seconds <= allowed || (seen.entries.is_empty() && may_trust_timings(seen, measured)) {
            return measured;
        }
        // A policy takes its own time.
        let elapsed = (seen.now - self.rested_since).clamp(0.0, DOUBLING);
        let most = if seen.scaler.sets_size() { known.seconds * (elapsed / DOUBLING).exp2() } else { f64::MAX };
        let up_to = |belief: Belief, most: f64| Belief { seconds: belief.seconds.min(most.max(allowed)), ..belief };
        let by_trial =
            self.baseline.zip(latest).filter(|_| seen.is_alone()).and_then(|(it, latest)| it.proven_by(latest));
        match (by_trial, self.calm(seen, measured), rise) {
            (Some(seconds), ..) => up_to(measured, seconds),
            // The first guess is no proof of anything, so a past in which no work waited replaces it at once.
            (_, Some(calm), _) if self.duration.is_none() && !seen.current().iter().any(Entry::is_full) => calm,
            (_, Some(calm), _) => up_to(calm, most),
            (.., Rise::Proven(seconds)) => up_to(measured, seconds.min(most)),
            // The scaler did not choose the size at which a policy's fleet was first slow.
            _ => match self.baseline.or(latest).filter(|_| !seen.scaler.sets_size()) {
                Some(baseline) => up_to(measured, baseline.block.duration()),
                None if measured.basis == Basis::Wild => Belief { seconds: known.seconds, ..measured },
                None => known,
            },
        }
    }

    /// What is measured, if every queue is calm. It may reach back into a trouble that is over, and then only the calm
    /// minutes count.
    fn calm(self, seen: &Observed, measured: Belief) -> Option<Belief> {
        let calm = crowding::calm(seen.current(), measured.seconds, seen.group.latency)?;
        seen.whole_fleet.map_or(Some(calm), |whole| crowding::calm(&whole.entries, measured.seconds, f64::MAX))?;
        let since = duration::measure(seen.group, self.duration, &seen.timed(), calm);
        Some(if LEEWAY * since.seconds < measured.seconds { since } else { measured })
    }
}

/// Queues that share a bottleneck take completions from each other, so a proof must hold for the whole fleet too.
fn judge(seen: &Observed, claim: Claim, ceiling: Option<f64>) -> Rise {
    match (claim.judge(seen.current(), ceiling), seen.whole_fleet) {
        (rise @ Rise::Proven(_), Some(whole)) => {
            let measured = whole.duration * claim.measured / claim.proven;
            match (Claim { proven: whole.duration, measured, ..claim }).judge(current(&whole.entries, seen.now), None) {
                Rise::Proven(_) => rise,
                _ => ceiling.map_or(Rise::Unproven, Rise::Crowding),
            }
        }
        (rise, _) => rise,
    }
}

/// With no account, there is nothing to weigh job times against but the fleet's own record.
fn may_trust_timings(seen: &Observed, measured: Belief) -> bool {
    let steady_for = if seen.queued() > 0.0 { HOUR } else { 60.0 * LOOK_BACK };
    measured.basis == Basis::Workers || seen.fleet.grown_for >= steady_for
}
