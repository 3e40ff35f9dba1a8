//! The ECS agent, which protects the task, and the service that the task is in.

use std::rc::Rc;

use aws_sdk_ecs::types::HealthStatus::{Healthy, Unhealthy};
use aws_sdk_ecs::types::{self as api, Deployment, DeploymentStrategy};
use backlog_scaler_guard::{Service, Settings, Trouble};
use reqwest::Client;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::log::{failed, say};
use crate::io::aws::{Aws, Explain};
use crate::io::clock;
use crate::io::net::fetch;
use crate::model::{EcsName, Failure, Result};

/// A protection ends after this many minutes unless it is renewed, so none outlives a guard for good.
const LEASE_MINUTES: f64 = 60.0;

/// A newer deployment is judged by so many of its tasks. With this task they fit one call.
const SAMPLE: i32 = 99;

/// The seconds for which a task of unknown health must have run to count as ready. The first is ECS's own rule for a
/// task with no health check. The second outlasts a check's verdict, and ends a deployment that drops the check.
const READY_AFTER: f64 = 40.0;
const READY_DESPITE_CHECK: f64 = 600.0;

pub struct Task {
    aws: Rc<Aws>,
    client: Client,
    agent: String,
    settings: Settings,
    /// A failure is not kept: ECS may not know a new task for minutes.
    identity: OnceCell<Identity>,
}

struct Identity {
    cluster: EcsName,
    arn: String,
    /// Absent for a standalone task.
    service: Option<String>,
    task: api::Task,
}

impl Task {
    /// Absent outside ECS.
    pub fn find(aws: &Rc<Aws>, client: &Client, settings: Settings) -> Option<Self> {
        let agent = format!("{}/task-protection/v1/state", std::env::var("ECS_AGENT_URI").ok()?.trim_end_matches('/'));
        Some(Self { aws: Rc::clone(aws), client: client.clone(), agent, settings, identity: OnceCell::new() })
    }

    /// A refusal may come inside a successful reply.
    pub async fn protect(&self, protects: bool) -> Result<(), Trouble> {
        let mut body = json!({"ProtectionEnabled": protects});
        if protects {
            // ECS may refuse to renew it while the service has a surplus, so it must outlast the wait for the worker.
            let wait = if self.settings.has_queue { 0.0 } else { self.settings.max_wait / 60.0 };
            body["ExpiresInMinutes"] = json!((LEASE_MINUTES + wait) as u32);
        }
        let (status, reply) = fetch(|| self.client.put(&self.agent).json(&body)).await.map_err(Trouble::Failed)?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        match (reply["failure"]["Reason"].as_str(), reply["error"]["Code"].as_str()) {
            (Some(reason), _) => Err(Trouble::Refused(reason.into())),
            (_, Some(code)) if code.contains("AccessDenied") => {
                Err(Trouble::Refused(format!("{code}; allow ecs:UpdateTaskProtection")))
            }
            (_, None) if status.is_success() && reply["protection"].is_object() => Ok(()),
            (_, code) => Err(Trouble::Failed(code.map_or_else(|| format!("HTTP {status}"), str::to_owned))),
        }
    }

    pub async fn is_found_standalone(&self) -> bool {
        self.identity().await.inspect_err(report).is_ok_and(|own| own.service.is_none())
    }

    /// Only throttling is sure to pass, so any other failure counts as a refusal.
    pub async fn describe_service(&self, ranks: bool) -> Result<Service, Trouble> {
        self.read_service(ranks).await.inspect_err(report).map_err(|Failure { what, .. }| {
            if what.contains("Throttl") { Trouble::Failed(what) } else { Trouble::Refused(what) }
        })
    }

    async fn read_service(&self, ranks: bool) -> Result<Service> {
        let own = self.identity().await?;
        // A standalone task's machine is told so, and waits for no answer.
        let Some(name) = &own.service else { return std::future::pending().await };
        let reply = self.aws.ecs().describe_services().cluster(&own.cluster.0).services(name).send().await;
        let found = reply.explain("ecs:DescribeServices", name)?.services.unwrap_or_default().pop();
        let found = found.ok_or_else(|| Failure::nonsense("ecs:DescribeServices", name, "it names no service"))?;
        let (limits, deployments) = (found.deployment_configuration(), found.deployments());
        let deployment = deployments.iter().find(|it| it.id == own.task.started_by);
        let newer: Vec<_> = deployments.iter().filter(|other| is_newer(other, deployment, &own.task)).collect();
        let is_rolling = limits.and_then(|it| it.strategy()).is_none_or(|it| *it == DeploymentStrategy::Rolling);
        if found.task_sets().len() > 1 || !(is_rolling || newer.is_empty()) {
            return Err(Failure::new("following a deployment of", name, "it is not a rolling one", ""));
        }
        let mut service = Service {
            desired: found.desired_count as u32,
            minimum_percent: limits.and_then(|it| it.minimum_healthy_percent).unwrap_or(100) as u32,
            running: deployment.filter(|_| deployments.len() > 1).map_or(found.running_count, |it| it.running_count)
                as u32,
            replacements: None,
            younger: None,
        };
        for deployment in newer {
            let ready = if self.settings.has_queue { 0 } else { self.count_ready(own, deployment).await? };
            *service.replacements.get_or_insert(0) += ready as u32;
        }
        if ranks && service.needs_ranking() {
            service.younger = Some(self.count_younger(own).await?);
        }
        Ok(service)
    }

    async fn count_ready(&self, own: &Identity, deployment: &Deployment) -> Result<i32> {
        let request = self.aws.ecs().list_tasks().cluster(&own.cluster.0).set_started_by(deployment.id.clone());
        let reply = request.max_results(SAMPLE).send().await.explain("ecs:ListTasks", &own.cluster)?;
        let arns = [reply.task_arns(), std::slice::from_ref(&own.arn)].concat();
        let tasks = self.aws.describe_tasks(&own.cluster, &arns).await?;
        let has_check = tasks.iter().any(|task| task.health_status == Some(Healthy));
        let since = clock::now() - if has_check { READY_DESPITE_CHECK } else { READY_AFTER };
        let is_ready = |task: &&api::Task| match task.health_status {
            Some(Healthy) => true,
            Some(Unhealthy) => false,
            _ => task.started_at.is_none_or(|at| at.as_secs_f64() <= since),
        };
        let ready = running(&tasks, &deployment.id).filter(is_ready).count() as i32;
        Ok(ready * deployment.running_count.max(SAMPLE) / SAMPLE)
    }

    async fn count_younger(&self, own: &Identity) -> Result<u32> {
        let deployment = &own.task.started_by;
        let arns = self.aws.list_tasks(&own.cluster, |list| list.set_started_by(deployment.clone())).await?;
        let tasks = self.aws.describe_tasks(&own.cluster, &arns).await?;
        let mut ranked: Vec<_> = running(&tasks, deployment).collect();
        ranked.sort_by_key(|task| (task.health_status != Some(Unhealthy), task.created_at, task.task_arn()));
        Ok(ranked.iter().rev().position(|task| task.task_arn() == Some(&own.arn)).unwrap_or(0) as u32)
    }

    async fn identity(&self) -> Result<&Identity> {
        let unknown = |cause: &str| Failure::new("reading the metadata", "this task", cause, "Check the ECS agent");
        let find = async || {
            let url = std::env::var("ECS_CONTAINER_METADATA_URI_V4").map_err(|_| unknown("it has no endpoint"))?;
            let (_, reply) = fetch(|| self.client.get(format!("{url}/task"))).await.map_err(|cause| unknown(&cause))?;
            let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
            let [cluster, arn] = ["Cluster", "TaskARN"].map(|key| reply[key].as_str().map(str::to_owned));
            let (cluster, arn) = cluster.map(EcsName).zip(arn).ok_or_else(|| unknown("it names no task"))?;
            let task = self.aws.describe_tasks(&cluster, std::slice::from_ref(&arn)).await?.pop();
            let task = task.filter(|task| task.group.is_some()).ok_or_else(|| unknown("ECS does not know it"))?;
            let service = task.group().and_then(|group| group.strip_prefix("service:")).map(str::to_owned);
            if service.is_none() {
                say(
                    "This task is in no service, so only its stop signal is guarded. Set its stopTimeout above a job's length.",
                );
            }
            Ok(Identity { cluster, arn, service, task })
        };
        self.identity.get_or_try_init(find).await
    }
}

/// A stale reply may lack the task's own deployment, and a rollback makes an older one the primary.
fn is_newer(other: &Deployment, own: Option<&Deployment>, task: &api::Task) -> bool {
    let is_primary = |deployment: &Deployment| deployment.status() == Some("PRIMARY");
    match own {
        Some(own) => !is_primary(own) && (is_primary(other) || other.created_at > own.created_at),
        None => other.created_at > task.created_at,
    }
}

fn running<'a>(tasks: &'a [api::Task], deployment: &Option<String>) -> impl Iterator<Item = &'a api::Task> {
    tasks.iter().filter(move |task| task.started_by == *deployment && task.last_status() == Some("RUNNING"))
}

fn report(failure: &Failure) {
    failed(failure, "Until that works, the guard cannot tell whether ECS wants this task gone.");
}
