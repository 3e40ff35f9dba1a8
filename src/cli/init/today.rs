//! How a fleet is sized today: its bounds, its policies and its scheduled actions.

use super::actions;
use crate::fleet::{FleetReading, Inspection, KnownMembers, asg, policy, safeguards};
use crate::io::Services;
use crate::io::clock::{self, Deadline};
use crate::model::{Bounds, Fleet, Result};

#[derive(Clone)]
pub struct Today {
    pub fleet: Fleet,
    pub bounds: Bounds,
    pub size: u32,
    pub is_all_spot: bool,
    /// A removed worker's seconds to finish.
    pub grace: f64,
    pub policies: Vec<String>,
    /// Of each tracking policy.
    pub targets: Vec<(String, f64)>,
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
    let mut warmup = policies.iter().filter_map(policy::Policy::warmup).max();
    match fleet {
        Fleet::Asg(name) if warmup.is_none() => warmup = asg::describe_one(aws, name).await?.default_instance_warmup,
        Fleet::EcsService(service) => {
            bounds = policy::scalable_target(aws, service).await?.map_or(bounds, |target| target.bounds);
        }
        _ => {}
    }
    let (mut schedules, mut notes) = (Vec::new(), Vec::new());
    match actions::read(aws, fleet).await {
        Ok(actions) if actions.is_empty() => {}
        Ok(actions) => {
            let listed = actions.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
            notes.push(match actions::as_schedules(&actions, bounds) {
                Some(carried) => {
                    (bounds, schedules) = carried;
                    format!("These scheduled actions are carried over, so delete them when you cut over: {listed}.")
                }
                None => format!(
                    "These scheduled actions are not carried over, since they do not set minimums at fixed times of the \
                     same days. Write them as `schedules`, and delete them when you cut over: {listed}."
                ),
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
        targets: policies.iter().filter_map(|policy| Some((policy.name.clone(), policy.target?))).collect(),
        policies: policies.into_iter().map(|policy| policy.name).collect(),
        warmup: warmup.filter(|&seconds| seconds > 0).map(f64::from),
        schedules,
        notes,
    })
}
