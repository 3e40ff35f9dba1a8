//! Counts the workers that are removed while jobs may be on them, by the scaler or by anyone else.

use super::beliefs::Beliefs;
use crate::model::{Code, Plan, Reason, ScaleIn, Scaler};

/// The fleet as one tick left it.
#[derive(Debug, Clone, Copy)]
pub struct LastOrder {
    ordered: u32,
    is_deploying: bool,
    is_exposed: bool,
}

pub fn unsafe_removals(scaler: &Scaler, beliefs: &Beliefs, plan: &Plan, last: &mut Option<LastOrder>) -> u32 {
    let fleet = beliefs.fleet.members.fleet;
    let is_exposed = beliefs.busy > 0 && !beliefs.risk.may_busy_worker_go() && scaler.scale_in != ScaleIn::Never;
    let ordered = plan.size(fleet.desired);
    let by_scaler = if is_exposed { fleet.desired.min(fleet.serving).saturating_sub(ordered) } else { 0 };
    // A standalone task that is missing has ended by itself.
    let last = last.replace(LastOrder { ordered, is_deploying: fleet.deploying, is_exposed });
    let by_others = last.filter(|last| last.is_exposed && !scaler.runs_tasks()).map_or(0, |last| {
        if fleet.deploying && !last.is_deploying { last.ordered } else { last.ordered.saturating_sub(fleet.desired) }
    });
    by_scaler + by_others
}

pub fn reason(scaler: &Scaler, beliefs: &Beliefs, workers: u32) -> Reason {
    let (grounds, cure) = (beliefs.risk.grounds(), beliefs.risk.cure(scaler));
    Code::UnsafeRemoval.because(format!("{workers} workers are removed while jobs may be on them: {grounds}. {cure}"))
}
