//! Standalone ECS tasks, told from all others by their `startedBy` mark.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use aws_sdk_ecs::types::{self as api, AssignPublicIp, AwsVpcConfiguration, DesiredStatus, NetworkConfiguration, Task};

use crate::config::{EcsTasks, LaunchType, started_by};
use crate::io::aws::Aws;
use crate::io::aws::ecs::describe_failure;
use crate::io::clock::each;
use crate::model::failure::{Explain, Failure, Result};
use crate::model::observation::{FleetState, Time};

/// How long ECS may take to show a start or a stop, in seconds.
const CONSISTENT_AFTER: f64 = 300.0;

/// Starts or stops in one tick: ECS's burst limit. The rest follow at the next.
const MOST_PER_TICK: usize = 100;

/// What this scaler knows of its tasks that ECS may not show yet.
#[derive(Default)]
pub struct Roster {
    started: RefCell<HashMap<String, Time>>,
    stopped: RefCell<HashMap<String, Time>>,
    /// As of the last read, in the order in which they would be stopped.
    live: RefCell<Vec<String>>,
}

pub async fn read(aws: &Aws, scaler: &str, fleet: &EcsTasks, roster: &Roster, now: Time) -> Result<FleetState> {
    for recent in [&roster.started, &roster.stopped] {
        recent.borrow_mut().retain(|_, at| (0.0..CONSISTENT_AFTER).contains(&(now - *at)));
    }
    let mark = started_by(scaler);
    let mut arns: BTreeSet<_> =
        aws.list_tasks(&fleet.cluster, |list| list.started_by(&mark)).await?.into_iter().collect();
    arns.extend(roster.started.borrow().keys().cloned());
    arns.retain(|arn| !roster.stopped.borrow().contains_key(arn));
    let mut tasks = aws.describe_tasks(&fleet.cluster, &Vec::from_iter(arns.iter().cloned())).await?;

    // What remains in `arns` is too new for ECS to describe, and counts as pending.
    for arn in tasks.iter().filter_map(Task::task_arn) {
        arns.remove(arn);
    }
    tasks.retain(|task| task.started_by() == Some(&mark) && task.desired_status() != Some("STOPPED"));
    let is_running = |task: &Task| task.last_status() == Some("RUNNING");
    tasks.sort_by_key(|task| (revision(task, fleet), is_running(task), task.created_at));
    let serving = tasks.iter().filter(|task| is_running(task)).count() as u32;
    let live: Vec<_> = tasks.into_iter().filter_map(|task| task.task_arn).chain(arns).collect();
    let size = live.len() as u32;
    roster.live.replace(live);
    Ok(FleetState { desired: size, all: size, serving, ..FleetState::default() })
}

/// `None`, the oldest, for a task of some earlier family.
fn revision(task: &Task, fleet: &EcsTasks) -> Option<u32> {
    let (family, revision) = task.task_definition_arn()?.rsplit('/').next()?.split_once(':')?;
    revision.parse().ok().filter(|_| family == fleet.family())
}

pub async fn last_resize(aws: &Aws, scaler: &str, fleet: &EcsTasks) -> Result<Option<Time>> {
    let mark = started_by(scaler);
    // `startedBy` must be the only filter, so stopped tasks are found by family.
    let (live, stopped) = tokio::try_join!(
        aws.list_tasks(&fleet.cluster, |list| list.started_by(&mark)),
        aws.list_tasks(&fleet.cluster, |list| list.family(fleet.family()).desired_status(DesiredStatus::Stopped)),
    )?;
    let tasks = aws.describe_tasks(&fleet.cluster, &[live, stopped].concat()).await?;
    let ours = tasks.iter().filter(|task| task.started_by() == Some(&mark));
    let times = ours.flat_map(|task| [task.created_at, task.stopping_at]).flatten();
    Ok(times.map(|time| time.as_secs_f64()).reduce(f64::max))
}

pub async fn resize(aws: &Aws, scaler: &str, fleet: &EcsTasks, roster: &Roster, size: usize, now: Time) -> Result<()> {
    let live = roster.live.take();
    let (call, results) = if size < live.len() {
        let surplus = &live[..(live.len() - size).min(MOST_PER_TICK)];
        let results = aws.stop_tasks(&fleet.cluster, surplus, "scaling in").await;
        let stopped = surplus.iter().zip(&results).filter(|(_, result)| result.is_ok());
        roster.stopped.borrow_mut().extend(stopped.map(|(arn, _)| (arn.clone(), now)));
        ("stopping tasks", results)
    } else {
        let places = (live.len()..size).take(MOST_PER_TICK);
        ("starting tasks", each(places, |place| start(aws, scaler, fleet, roster, place, now)).await)
    };
    let failures: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    failures.first().map_or(Ok(()), |first| {
        let cause = format!("{} of {} failed, first {first}", failures.len(), results.len());
        Err(Failure::new(call, format!("cluster {}", fleet.cluster), cause, "The next tick tries the rest again"))
    })
}

/// Starts the task for one place in the fleet. A duplicate tick in the same minute sends the same
/// token for it, whatever size that tick wants, and ECS starts nothing more.
async fn start(aws: &Aws, scaler: &str, fleet: &EcsTasks, roster: &Roster, place: usize, now: Time) -> Result<()> {
    let mut settings = DefaultHasher::new();
    (scaler, fleet).hash(&mut settings);
    let token = format!("{:x}-{}-{place}", settings.finish(), (now / 60.0).floor());
    let network = AwsVpcConfiguration::builder()
        .set_subnets(Some(fleet.subnets.clone()).filter(|subnets| !subnets.is_empty()))
        .set_security_groups(Some(fleet.security_groups.clone()).filter(|groups| !groups.is_empty()))
        .assign_public_ip(if fleet.public_ip { AssignPublicIp::Enabled } else { AssignPublicIp::Disabled });
    // It builds only if there are subnets.
    let network = network.build().ok().map(|vpc| NetworkConfiguration::builder().awsvpc_configuration(vpc).build());
    let launch_type = fleet.launch_type.map(|kind| match kind {
        LaunchType::Ec2 => api::LaunchType::Ec2,
        LaunchType::Fargate => api::LaunchType::Fargate,
    });
    let request = aws.ecs().run_task().cluster(&fleet.cluster.0).task_definition(&fleet.task_definition.0).count(1);
    let request = request.started_by(started_by(scaler)).client_token(token);
    let reply = request.set_launch_type(launch_type).set_network_configuration(network).send().await;
    let reply = reply.explain("ecs:RunTask", &fleet.task_definition)?;
    let Some(arn) = reply.tasks().first().and_then(Task::task_arn) else {
        let cause = reply.failures().first().map_or_else(|| "no task was started".to_owned(), describe_failure);
        return Err(Failure::new("ecs:RunTask", &fleet.task_definition, cause, "Check the cluster's room and quotas"));
    };
    roster.started.borrow_mut().insert(arn.to_owned(), now);
    Ok(())
}
