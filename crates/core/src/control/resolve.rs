//! From wants and caps to one size, in one fixed order.

use super::beliefs::{Beliefs, Losses, QueueEstimate, Trouble};
use super::members::{State, weight};
use crate::metric::EffectiveBounds;
use crate::model::{Code, Context, Reason, ScaleIn, Scaler, Side, Snapshot, Term};

#[derive(Clone)]
pub struct Resolution {
    pub size: u32,
    /// What it would be, but for a deployment or a doubt.
    pub needed: u32,
    /// Of the workers that both fleets have, those that may not go, though others would do their work.
    pub staying: u32,
    /// The most that may be ordered, and whether that is a hold's, which overrides busy workers.
    pub max: u32,
    pub sheds: bool,
    /// The code of the last term that moved the size.
    pub bound_by: Code,
    /// Of each term that moved it, in order.
    pub reasons: Vec<Reason>,
}

impl Resolution {
    fn at_most(self, term: Option<Term>) -> Self {
        let size = self.size;
        self.moved_to(term.filter(|term| term.workers < size))
    }

    fn at_least(self, term: Option<Term>) -> Self {
        let size = self.size;
        self.moved_to(term.filter(|term| term.workers > size))
    }

    fn moved_to(mut self, term: Option<Term>) -> Self {
        let Some(Term { workers, reason }) = term else { return self };
        let bound_by = reason.code;
        self.reasons.retain(|said| *said != reason);
        self.reasons.push(reason);
        Self { size: workers, bound_by, ..self }
    }
}

pub fn resolve(
    scaler: &Scaler,
    seen: &Snapshot,
    beliefs: &Beliefs,
    limits: EffectiveBounds,
    (wants, caps): (&[Term], &[Term]),
    side: Side,
) -> Resolution {
    let fleet = beliefs.fleet.active;
    let max = limits.bounds.max.into_iter().chain(fleet.max).min();
    let min = limits.bounds.min.max(fleet.min).min(max.unwrap_or(u32::MAX));
    let held = max.filter(|_| limits.sheds).map(|max| match seen.hold {
        Some(_) => Term::new(max, Code::Hold, format!("The hold allows {max} workers.")),
        None => Term::new(max, Code::HoldsUnread, format!("The fleet stays at {max} workers until its hold is read.")),
    });
    let useful = limits
        .useful
        .map(|most| Term::new(most, Code::Limited, format!("The queue itself can feed only {most} workers.")));
    // Workers that someone else has quietened are on their way back.
    let paused = weight(beliefs.fleet.members.in_state(State::Paused).filter(|_| !fleet.deploying));
    let minimum = |min: u32| {
        let is_held = seen.hold.is_some() && min > scaler.bounds.min.max(fleet.min);
        let code = if is_held { Code::Hold } else { Code::Minimum };
        let asked = limits.bounds.min;
        let text = match asked > min && max == Some(min) {
            true => format!("At least {asked} workers are asked for, but the maximum is {min}."),
            false => format!("The minimum of {min} workers applies."),
        };
        Some(Term::new(min.saturating_sub(paused), code, text))
    };

    let nothing = Resolution {
        size: 0,
        needed: 0,
        staying: 0,
        max: max.unwrap_or(u32::MAX),
        sheds: limits.sheds,
        bound_by: Code::Keep,
        reasons: Vec::new(),
    };
    let wanted = nothing.moved_to(wants.iter().rev().max_by_key(|want| want.workers).cloned());
    let capped = wanted.clone().at_most(caps.iter().min_by_key(|cap| cap.workers).cloned());
    let is_capped = capped.size < wanted.size || (!beliefs.queues.is_empty() && beliefs.demand.now < beliefs.busy);
    let capped = capped.at_most(useful).at_most(held.clone());
    let need = capped.size;
    let maximum = |max| Term::new(max, Code::Capped, format!("{need} workers are needed, but the maximum is {max}."));
    let bounded = capped.at_most(max.map(maximum)).at_least(minimum(min));
    let (doubt, both) = (doubt(scaler, seen, beliefs, side), beliefs.fleet.found.all);
    let keeps_all = beliefs.risk.keeps_whole_fleet(scaler);
    let staying = if doubt.is_some() { both } else { busy(scaler, beliefs, both, true).workers };
    let busy = busy(scaler, beliefs, fleet.desired, is_capped);
    let is_by_choice = !keeps_all || scaler.scale_in != ScaleIn::WhenSafe;
    Resolution { needed: if is_by_choice { bounded.size.max(busy.workers) } else { bounded.size }, staying, ..bounded }
        .at_least(doubt.map(|reason| Term { workers: fleet.desired, reason }))
        .at_least(Some(busy))
        .at_most(held)
        // A group refuses any size outside its own bounds.
        .at_least(minimum(fleet.min))
        .at_most(fleet.max.map(maximum))
}

/// Why the fleet may not shrink at this tick.
fn doubt(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, side: Side) -> Option<Reason> {
    let own = beliefs.fleet.fallback.as_ref().filter(|_| side == Side::Fallback).unwrap_or(&beliefs.fleet.members);
    let (code, why) = if seen.is_blind() {
        (Code::PartialRead, "A read failed")
    } else if seen.is_partial(&scaler.counted) {
        (Code::PartialRead, "There may be more work than was counted")
    } else if beliefs.demand.was_blind && beliefs.size() <= scaler.bounds.max.unwrap_or(u32::MAX) {
        (Code::FirstReading, "The last tick could not see")
    } else if seen.context == Context::Deferred {
        (Code::Deferred, "Its history waits its turn within CloudWatch's quota")
    } else if own.fleet.deploying {
        (Code::Deploying, "A deployment is under way")
    } else {
        return None;
    };
    Some(code.because(format!("{why}, so the fleet does not shrink.")))
}

/// Of the `present` workers, those that may not be removed. `are_useless` if their jobs would go as fast without them.
fn busy(scaler: &Scaler, beliefs: &Beliefs, present: u32, are_useless: bool) -> Term {
    let risk = beliefs.risk;
    // `gradual` goes by the usual job, so its cut behind a bottleneck can kill some.
    let outlasts = |it: &QueueEstimate| it.pace.proven.seconds > risk.grace || it.trouble == Some(Trouble::Stalled);
    let is_accepted = scaler.scale_in == ScaleIn::Gradual && !beliefs.any(outlasts);
    let may_go = are_useless && !risk.keeps_whole_fleet(scaler) && (risk.may_busy_worker_go() || is_accepted);
    if beliefs.any(|queue| queue.losses == Losses::Awaited) {
        Term::new(present, Code::Busy, "Long jobs run, and it is not yet known whether the last scale-in lost any.")
    } else {
        risk.kept(scaler, if may_go { 0 } else { beliefs.busy }, present)
    }
}
