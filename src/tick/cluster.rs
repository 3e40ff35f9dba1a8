//! One cluster's part in a tick.

use super::context::Tick;
use super::report::Outcome;
use crate::control::hosts::{self, ClusterState};
use crate::fleet;
use crate::io::aws::cloudwatch;
use crate::model::{Cluster, Code, Datum, Failure, Result, brief};

pub async fn run(tick: &Tick<'_>, cluster: &Cluster) -> Outcome {
    let (aws, now) = (&tick.services.aws, tick.now);
    let mut outcome = Outcome::new(&cluster.name);
    let (load, state) = tokio::join!(
        tick.read_by.limit(cloudwatch::READ, cluster, fleet::hosts::load(aws, cluster, now)),
        tick.read_by.limit("reading hosts", cluster, fleet::hosts::read(aws, cluster)),
    );
    let load = outcome.keep(load);
    let latest = load.as_deref().and_then(|load| hosts::latest(load, now));
    if let Some(latest) = latest {
        let value = hosts::normalized(cluster, latest);
        let [cpu, memory, shown] = [latest.cpu, latest.memory, value].map(brief);
        outcome.reasons.push(Code::Load.because(format!("CPU at {cpu} % and memory at {memory} % give {shown}.")));
        outcome.metrics.push(Datum::new(cluster.series.clone(), value, "None"));
    }
    let Some(mut state) = outcome.keep(state) else { return outcome };
    if load.is_some() && latest.is_none() && !state.hosts.is_empty() {
        let fix = "Check that the hosts' agents are connected";
        outcome.errors.push(Failure::new(cloudwatch::READ, cluster, "it has no recent utilisation", fix));
    }
    state.load = load.unwrap_or_default();
    outcome.keep(tick.read_by.limit("reading tasks", cluster, add_tasks(tick, cluster, &mut state)).await);

    let (step, reason) = hosts::decide(cluster, &state, now);
    outcome.reasons.push(reason);
    if cluster.shadow {
        outcome.reasons.push(Code::shadow());
    } else {
        outcome.step = step;
    }
    if let Some(step) = outcome.step.as_ref().filter(|_| !tick.dry_run) {
        let write = fleet::hosts::take(aws, cluster, step, now);
        outcome.keep(tick.write_by.limit("changing a host", cluster, write).await);
    }
    outcome
}

/// Tasks are many, so they are read only for a drain under way or in prospect.
async fn add_tasks(tick: &Tick<'_>, cluster: &Cluster, state: &mut ClusterState) -> Result<()> {
    let draining = state.hosts.iter().find(|host| host.drained_since().is_some()).map(|host| host.arn.clone());
    if draining.is_none() && !(state.desired > state.min && state.has_stayed_low(cluster, tick.now)) {
        return Ok(());
    }
    let ours = tick.config.movable_tasks(cluster);
    let mut tasks = fleet::hosts::tasks(&tick.services.aws, cluster, draining.as_deref(), &ours).await?;
    for host in state.hosts.iter_mut().filter(|host| draining.as_ref().is_none_or(|arn| *arn == host.arn)) {
        host.tasks = Some(tasks.remove(&host.arn).unwrap_or_default());
    }
    Ok(())
}
