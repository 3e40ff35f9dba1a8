//! How long a message takes when nothing is wrong, and what is wrong if workers complete less than that allows.

use super::crowding::{self, Rise};
use super::evidence::{ALIKE, AMPLE, FEW};
use super::history::is_fresh;
use super::observed::Observed;
use super::progress::Progress;
use super::{duration, failure};
use crate::control::beliefs::{LEEWAY, Losses, Pace, Trouble};
use crate::model::{Basis, Belief, DurationFrom, Time};

/// A proven duration doubles in no fewer seconds than this. It sizes every later burst, so one bad minute must not
/// multiply it; meanwhile arrivals earn workers at the measured pace.
const DOUBLING: f64 = 300.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct LearnedPace {
    pub duration: Option<f64>,
    /// What the last tick measured, proven or not.
    pub measured: Option<f64>,
    /// When the duration was last believed.
    pub believed_at: Time,
    /// With the time at which it was last seen. It stands for some minutes more where there is nothing to judge by.
    pub trouble: Option<(Trouble, Time)>,
}

impl LearnedPace {
    pub fn seeing(self, seen: &Observed, progress: &Progress, losses: Losses) -> (Pace, Self) {
        let (now, current) = (seen.now, seen.current());
        let earlier = self.trouble.filter(|&(_, at)| is_fresh(at, now));
        let was = |trouble| earlier.is_some_and(|(known, _)| known == trouble);
        let known = self.known(seen);
        let troubled = |trouble: (Trouble, Time)| {
            (
                Pace { trouble: Some(trouble.0), ..Pace::sound(known) },
                Self { trouble: Some(trouble), believed_at: now, ..self },
            )
        };
        // Jobs that the scaler's own cuts send back are not the workers' failures.
        match failure::is_failing(seen, known.seconds).filter(|_| losses != Losses::Seen) {
            Some(true) => return troubled((Trouble::Failing, now)),
            None if was(Trouble::Failing) => return troubled(earlier.unwrap_or((Trouble::Failing, now))),
            _ if progress.is_stalled(seen, known.seconds, was(Trouble::Stalled)) => {
                return troubled((Trouble::Stalled, now));
            }
            _ => {}
        }

        let measured = self.measure(seen);
        let ceiling = if let Some((Trouble::Saturated(slots), _)) = earlier { Some(slots) } else { None };
        let pace = match crowding::judge(current, known.seconds, measured.seconds, ceiling) {
            Rise::Crowding(slots) => {
                return troubled(earlier.filter(|_| current.is_empty()).unwrap_or((Trouble::Saturated(slots), now)));
            }
            _ if known.basis == Basis::Pinned || (seen.is_untaken && measured.seconds > known.seconds) => {
                Pace::sound(known)
            }
            rise => self.believe(seen, known, measured, rise),
        };
        let Belief { seconds, messages, basis } = pace.proven;
        let is_convincing = matches!(basis, Basis::Queue | Basis::Workers | Basis::Wild)
            && messages >= if seconds < known.seconds { AMPLE } else { FEW };
        (
            pace,
            Self {
                duration: if is_convincing { Some(seconds) } else { self.duration },
                measured: (measured.basis != Basis::Guess).then_some(measured.seconds),
                believed_at: now,
                trouble: None,
            },
        )
    }

    fn known(self, seen: &Observed) -> Belief {
        match (&seen.group.duration_from, self.duration) {
            (DurationFrom::Config, _) => duration::pinned(seen.group),
            (_, Some(seconds)) => Belief { seconds, messages: 0.0, basis: Basis::Remembered },
            (_, None) => Belief { seconds: seen.group.guess, messages: 0.0, basis: Basis::Guess },
        }
    }

    /// Slots that share a worker may slow each other, which shows only while all are in use.
    fn measure(self, seen: &Observed) -> Belief {
        let measure = |entries| duration::measure(seen.group, self.duration, &seen.timed(), entries);
        let full: Vec<_> = seen.entries.iter().copied().filter(|it| seen.scaler.slots > 1.0 && it.is_full()).collect();
        let (usual, loaded) = (measure(&seen.entries), measure(&full));
        if loaded.messages >= FEW && loaded.seconds > LEEWAY * usual.seconds { loaded } else { usual }
    }

    /// A longer duration is believed once something shows that the fleet's own size did not cause it.
    fn believe(self, seen: &Observed, known: Belief, measured: Belief, rise: Rise) -> Pace {
        // With no account there is nothing to weigh job times against, but for the fleet's own record.
        let may_be_crowded = seen.fleet.grown_for < 60.0 * crowding::LOOK_BACK;
        if seen.entries.is_empty() && (measured.basis == Basis::Workers || !may_be_crowded) {
            return Pace::sound(measured);
        }
        let may_be_own_doing = seen.scaler.sets_size() && rise != Rise::Real;
        let (rise, calm) = match may_be_own_doing && crowding::has_grown_in_vain(seen.current(), measured.seconds) {
            true => (Rise::Unproven(0.0), None),
            false => (rise, crowding::calm(seen.current(), measured.seconds, seen.group.latency)),
        };
        let needs_no_proof = measured.seconds <= known.seconds.max(seen.group.guess);
        let measured = match (rise, calm) {
            (Rise::Unproven(_), Some(calm)) if !needs_no_proof => {
                // What is measured may reach back into a trouble that is over.
                let calm = duration::measure(seen.group, self.duration, &seen.timed(), calm);
                if calm.seconds < measured.seconds / LEEWAY { calm } else { measured }
            }
            (Rise::Unproven(least), None)
                if !needs_no_proof && (seen.scaler.sets_size() || ALIKE * least < measured.seconds) =>
            {
                let uncrowded = least.clamp(known.seconds, measured.seconds);
                let proven =
                    if measured.basis == Basis::Wild { Belief { seconds: known.seconds, ..measured } } else { known };
                return Pace { proven, measured: measured.seconds, uncrowded, trouble: None };
            }
            _ => measured,
        };
        // The first guess is no proof of anything, so a quiet past replaces it at once; and a policy takes its own time.
        let is_quiet = self.duration.is_none() && calm.is_some_and(|calm| !calm.iter().any(|it| it.is_full()));
        let is_free = is_quiet || !seen.scaler.sets_size();
        let elapsed = (seen.now - self.believed_at).clamp(0.0, DOUBLING);
        let most = if is_free { f64::MAX } else { (known.seconds * (elapsed / DOUBLING).exp2()).max(seen.group.guess) };
        Pace { proven: Belief { seconds: measured.seconds.min(most), ..measured }, ..Pace::sound(measured) }
    }
}
