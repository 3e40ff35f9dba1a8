//! How a fleet is sized today: its bounds, its policies and its scheduled actions.

use itertools::Itertools;

use super::actions;
use crate::fleet::policy::{self, Metrics, Policy};
use crate::fleet::{FleetReading, Inspection, KnownMembers, asg, safeguards};
use crate::io::Services;
use crate::io::clock::{self, Deadline};
use crate::model::{Bounds, Fleet, Result};
use crate::simulate::rivals::Signal;

#[derive(Clone)]
pub struct Today {
    pub fleet: Fleet,
    pub bounds: Bounds,
    pub size: u32,
    pub is_all_spot: bool,
    /// A removed worker's seconds to finish.
    pub grace: f64,
    pub policies: Vec<Policy>,
    /// Scheduled actions that were not carried over move the bounds, so `bounds` has the highest maximum of any.
    pub has_moving_bounds: bool,
    /// In seconds.
    pub warmup: Option<f64>,
    /// The keys of each, as they stand between braces.
    pub schedules: Vec<String>,
    pub notes: Vec<String>,
}

pub async fn read(services: &Services, fleet: &Fleet) -> Result<Today> {
    let aws = &services.aws;
    let fleets = Inspection::of(services, [(fleet, false)], clock::now(), Deadline::after(60.0));
    let FleetReading { state, is_all_spot, definition, .. } = fleets.read(fleet, &mut KnownMembers::default()).await?;
    let policies = policy::list(aws, fleet, None).await?;
    let mut bounds = Bounds { min: state.min, max: state.max };
    let mut warmup = policies.iter().filter_map(|policy| policy.warmup).max();
    match fleet {
        Fleet::Asg(name) if warmup.is_none() => warmup = asg::describe_one(aws, name).await?.default_instance_warmup,
        Fleet::EcsService(service) => {
            bounds = policy::scalable_target(aws, service).await?.map_or(bounds, |target| target.bounds);
        }
        _ => {}
    }
    let (mut schedules, mut notes, mut has_moving_bounds) = (Vec::new(), Vec::new(), false);
    match actions::read(aws, fleet).await {
        Ok(actions) if actions.is_empty() => {}
        Ok(actions) => {
            let listed = actions.iter().join("; ");
            notes.push(match actions::as_schedules(&actions, bounds) {
                Some(carried) => {
                    (bounds, schedules) = carried;
                    format!("These scheduled actions are carried over, so delete them when you cut over: {listed}.")
                }
                None => {
 bounds.max = actions.iter().map(|action| action.max).fold(bounds.max, Option::max);
 has_moving_bounds = true;
 format!(
                    "These scheduled actions are not carried over, since they do not set minimums at fixed times of the \
                     same days. Write them as `schedules`, and delete them when you cut over: {listed}."
                )}
            });
        }
        Err(failure) => notes.push(format!("Any scheduled actions are not carried over: {}", failure.what)),
    }
    Ok(Today {
        fleet: fleet.clone(),
        bounds,
        size: state.desired,
        is_all_spot,
        grace: safeguards::stop_timeout(aws, fleet, definition.as_deref()).await.unwrap_or(fleet.usual_grace()),
        policies,
        has_moving_bounds,
        warmup: warmup.filter(|&seconds| seconds > 0).map(f64::from),
        schedules,
        notes,
    })
}

/// What metrics show of a queue, going by their names. `None` for CPU and the like.
pub fn signal(metrics: &Metrics) -> Option<Signal> {
    let names: Vec<_> = metrics.series.iter().map(|series| series.name.to_lowercase()).collect();
    let has = |words: &[&str]| names.iter().any(|name| words.iter().any(|word| name.contains(word)));
    if has(&["ageof", "latency"]) {
        return Some(Signal::default());
    }
    let signal = Signal {
        waiting: has(&["messagesvisible", "backlog", "queue", "depth", "waiting"]),
        running: has(&["notvisible", "inflight"]),
        per_worker: has(&["per"]) || metrics.expressions.contains('/'),
    };
    (signal.waiting || signal.running).then_some(signal)
}
