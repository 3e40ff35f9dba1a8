//! The ECS agent, which protects the task, and the service that the task is in.

use std::rc::Rc;

use backlog_scaler_guard::{Event, Unchanged};
use reqwest::Client;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::log::{failed, say};
use crate::io::aws::{Aws, Explain};
use crate::io::net::fetch;
use crate::model::{Failure, Result};

/// A protection ends after this many minutes unless it is renewed, so none outlives a guard for good.
const LEASE_MINUTES: u32 = 60;

pub struct Task {
    aws: Rc<Aws>,
    client: Client,
    agent: String,
    /// Absent inside for a standalone task. A failure is not kept: ECS may not know a new task for minutes.
    service: OnceCell<Option<Service>>,
}

struct Service {
    cluster: String,
    name: String,
    /// The one that started this task.
    deployment: Option<String>,
}

impl Task {
    /// Absent outside ECS.
    pub fn find(aws: &Rc<Aws>, client: &Client) -> Option<Self> {
        let agent = format!("{}/task-protection/v1/state", std::env::var("ECS_AGENT_URI").ok()?.trim_end_matches('/'));
        Some(Self { aws: Rc::clone(aws), client: client.clone(), agent, service: OnceCell::new() })
    }

    /// A refusal may come inside a successful reply.
    pub async fn protect(&self, protects: bool) -> Result<(), Unchanged> {
        let body = match protects {
            true => json!({"ProtectionEnabled": true, "ExpiresInMinutes": LEASE_MINUTES}),
            false => json!({"ProtectionEnabled": false}),
        };
        let (status, reply) = fetch(|| self.client.put(&self.agent).json(&body)).await.map_err(Unchanged::Failed)?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        match (reply["failure"]["Reason"].as_str(), reply["error"]["Code"].as_str()) {
            (Some(reason), _) => Err(Unchanged::Refused(reason.into())),
            (_, Some(code)) if code.contains("AccessDenied") => {
                Err(Unchanged::Refused(format!("{code}; allow ecs:UpdateTaskProtection")))
            }
            (_, None) if status.is_success() && reply["protection"].is_object() => Ok(()),
            (_, code) => Err(Unchanged::Failed(code.map_or_else(|| format!("HTTP {status}"), str::to_owned))),
        }
    }

    /// The answer, once it is known that the task is in no service.
    pub async fn check_service(&self) -> Option<Event> {
        let service = self.service().await.inspect_err(report).ok()?;
        service.is_none().then(|| {
            say("This task is in no service, so only its stop signal is guarded. Set its stopTimeout above a job's length.");
            Event::Standalone
        })
    }

    /// In a deployment ECS stops the older tasks; otherwise any, if it has too many.
    pub async fn may_be_wanted_gone(&self) -> Option<bool> {
        let Service { cluster, name, deployment } = self.service().await.inspect_err(report).ok()??;
        let reply = self.aws.ecs().describe_services().cluster(cluster).services(name).send().await;
        let reply = reply.explain("ecs:DescribeServices", name).inspect_err(report).ok()?;
        reply.services().first().map(|service| match service.deployments() {
            [] | [_] => service.running_count > service.desired_count,
            several => !several.iter().any(|it| it.status() == Some("PRIMARY") && it.id == *deployment),
        })
    }

    async fn service(&self) -> Result<Option<&Service>> {
        let unknown = |cause: &str| Failure::new("reading the metadata", "this task", cause, "Check the ECS agent");
        let find = async || {
            let url = std::env::var("ECS_CONTAINER_METADATA_URI_V4").map_err(|_| unknown("it has no endpoint"))?;
            let (_, reply) = fetch(|| self.client.get(format!("{url}/task"))).await.map_err(|cause| unknown(&cause))?;
            let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
            let (cluster, arn) =
                reply["Cluster"].as_str().zip(reply["TaskARN"].as_str()).ok_or_else(|| unknown("it names no task"))?;
            let reply = self.aws.ecs().describe_tasks().cluster(cluster).tasks(arn).send().await;
            let task = reply.explain("ecs:DescribeTasks", arn)?.tasks.unwrap_or_default().pop();
            let task = task.filter(|task| task.group.is_some()).ok_or_else(|| unknown("ECS does not know it"))?;
            let name = task.group().and_then(|group| group.strip_prefix("service:"));
            Ok(name.map(|name| Service {
                cluster: cluster.into(),
                name: name.into(),
                deployment: task.started_by.clone(),
            }))
        };
        self.service.get_or_try_init(find).await.map(Option::as_ref)
    }
}

fn report(failure: &Failure) {
    failed(failure, "Until that works, a busy worker takes regular breaks, in case ECS wants this task gone.");
}
