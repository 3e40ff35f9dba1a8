//! What the person on call can do next.

use std::sync::LazyLock;

use itertools::Itertools;

use super::tick::Tick;
use crate::model::{Code, Explanation};

pub const STOPPED: &str = "Give a new deployment two minutes. Then check that the function is deployed with this \
                           scaler, that its schedule is enabled, and that its reserved concurrency is not 0. Until \
                           it ticks, size the fleet by hand.";
pub const UNSEEN: &str = "Use credentials that can read the function's log or its metrics.";
pub const UNSAFE_REMOVALS: &str = "Check for jobs that were cut short. `doctor` names the way to keep them safe.";
const FAILED: &str = "Mend the call that failed. Until then the fleet may keep its size.";
const UNEXPLAINED: &str = "It is unhealthy, and only the function's log says why.";

pub fn after(tick: &Tick) -> Vec<&'static str> {
    static EXPLANATIONS: LazyLock<Vec<Explanation>> = LazyLock::new(Explanation::all);
    // Any other trouble is the likelier cause of lateness. Unsafe removals are told of by the hour.
    let is_explained = tick.troubles().any(|code| code != Code::Late);
    let codes = tick.known_codes().filter(|code| match code {
        Code::Late => !is_explained,
        // Where work does not move, a higher maximum is no cure.
        Code::Capped => !tick.known_codes().contains(&Code::Probe),
        Code::UnsafeRemoval => false,
        _ => true,
    });
    let advice = codes.filter_map(|code| EXPLANATIONS.iter().find(|it| it.code == code.name()));
    let mut steps = Vec::from_iter(tick.has_failed.then_some(FAILED));
    if tick.is_unhealthy && !tick.is_logged {
        steps.push(UNEXPLAINED);
    }
    steps.extend(advice.map(|it| it.advice.as_str()).filter(|step| !step.is_empty()).unique());
    steps
}
