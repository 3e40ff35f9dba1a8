//! One file for each kind of fleet: read it, resize it.

pub mod asg;
mod ecs_service;
mod ecs_tasks;
pub mod hosts;
pub mod policy;

pub use self::ecs_tasks::Roster;
use crate::config::{Fleet, Scaler};
use crate::io::aws::Aws;
use crate::io::clock::{Deadline, each};
use crate::model::failure::Result;
use crate::model::observation::{FleetState, Time};

/// Reads each scaler's fleet, in as few calls as the services allow.
pub async fn read_all(
    aws: &Aws,
    scalers: &[(&Scaler, &Roster)],
    now: Time,
    deadline: Deadline,
) -> Vec<Option<Result<FleetState>>> {
    let (mut groups, mut services, mut standalone) = (Vec::new(), Vec::new(), Vec::new());
    for &(scaler, roster) in scalers {
        match &scaler.fleet {
            Some(Fleet::Asg(asg)) => groups.push(asg.name.as_str()),
            Some(Fleet::EcsService(service)) => services.push(service),
            Some(fleet @ Fleet::EcsTasks(tasks)) => standalone.push((&scaler.name, fleet, tasks, roster)),
            None => {}
        }
    }
    let (groups, services, standalone) = tokio::join!(
        asg::read_all(aws, groups, deadline),
        ecs_service::read_all(aws, services, deadline),
        each(standalone, |(name, fleet, tasks, roster)| {
            deadline.limit("ecs:ListTasks", fleet, ecs_tasks::read(aws, name, tasks, roster, now))
        }),
    );
    let mut standalone = standalone.into_iter();
    let states = scalers.iter().map(|(scaler, _)| match scaler.fleet.as_ref()? {
        Fleet::Asg(asg) => groups.get(asg.name.as_str()).cloned(),
        Fleet::EcsService(service) => services.get(service).cloned(),
        Fleet::EcsTasks(_) => standalone.next(),
    });
    states.collect()
}

/// When the fleet last changed, by its own account.
pub async fn last_resize(aws: &Aws, scaler: &str, fleet: &Fleet) -> Result<Option<Time>> {
    match fleet {
        Fleet::Asg(asg) => asg::last_resize(aws, &asg.name).await,
        Fleet::EcsService(service) => ecs_service::last_resize(aws, service).await,
        Fleet::EcsTasks(tasks) => ecs_tasks::last_resize(aws, scaler, tasks).await,
    }
}

pub async fn resize(aws: &Aws, scaler: &str, fleet: &Fleet, roster: &Roster, size: u32, now: Time) -> Result<()> {
    let signed = i32::try_from(size).unwrap_or(i32::MAX);
    match fleet {
        Fleet::Asg(asg) => asg::resize(aws, &asg.name, signed).await,
        Fleet::EcsService(service) => ecs_service::resize(aws, service, signed).await,
        Fleet::EcsTasks(tasks) => ecs_tasks::resize(aws, scaler, tasks, roster, size as usize, now).await,
    }
}
