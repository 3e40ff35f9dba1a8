//! In an ECS service: the task is protected while it holds a message, and now and then gives ECS a chance to stop it.

use std::cell::Cell;
use std::rc::Rc;

use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::log::{failed, say, warn};
use super::state::{Closure, GLANCE, LINGER, State};
use crate::io::aws::{Aws, Explain};
use crate::io::clock;
use crate::io::net::{Web, fetch};
use crate::model::{Failure, Result, Time};

/// A protection ends after this many minutes unless it is renewed, so none outlives a guard for good.
const LEASE_MINUTES: f64 = 60.0;

/// The seconds after which protection is renewed, and ECS is asked whether it wants the task gone.
const RENEW_AFTER: f64 = 60.0;

/// The seconds after a refusal before ECS is asked again. Meanwhile it may stop the task.
const RETRY_AFTER: f64 = 15.0;

/// A break lasts this share of the time between breaks.
pub const BREAK_SHARE: f64 = 1.0 / 12.0;

pub struct Task {
    state: Rc<State>,
    aws: Rc<Aws>,
    client: reqwest::Client,
    agent: String,
    /// Absent where the guard may not ask about it.
    service: Option<Service>,
    lease: Cell<Lease>,
    /// When protection was last asked for or given up. Calls take turns, so that none overtakes another.
    last_call: Mutex<Time>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lease {
    Absent,
    /// A call failed, and may have been carried out. It cannot be relied on, yet must be released.
    Unsure,
    Until(Time),
}

struct Service {
    cluster: String,
    name: String,
    /// The one that started this task.
    deployment: Option<String>,
}

impl Task {
    /// Absent outside ECS, and in a standalone task, which cannot be protected.
    pub async fn find(state: &Rc<State>, aws: &Rc<Aws>) -> Result<Option<Self>> {
        let Ok(agent) = std::env::var("ECS_AGENT_URI") else { return Ok(None) };
        let client = Web::default().client(None)?;
        let service = match Service::find(&client, aws).await {
            Ok(None) => {
                say(
                    "This task is in no service, so only its stop signal is guarded. Set its stopTimeout above a job's length.",
                );
                return Ok(None);
            }
            Ok(service) => service,
            Err(failure) => {
                failed(
                    &failure,
                    "It cannot tell when ECS wants this task gone, so a busy worker takes regular breaks.",
                );
                None
            }
        };
        let (state, aws, agent) =
            (Rc::clone(state), Rc::clone(aws), format!("{}/task-protection/v1/state", agent.trim_end_matches('/')));
        Ok(Some(Self {
            state,
            aws,
            client,
            agent,
            service,
            lease: Cell::new(Lease::Absent),
            last_call: Mutex::new(0.0),
        }))
    }

    /// Returns whether the task is protected.
    pub async fn protect(&self) -> bool {
        if !self.is_protected() {
            self.set(true, || !self.is_protected() && !self.state.is(Closure::Unprotected)).await;
        }
        self.is_protected()
    }

    fn is_protected(&self) -> bool {
        matches!(self.lease.get(), Lease::Until(end) if end > clock::now() + RENEW_AFTER)
    }

    pub async fn release(&self) {
        self.set(false, || self.lease.get() != Lease::Absent && self.state.idle_for().is_some()).await;
    }

    /// `is_needed` is asked once it is this call's turn.
    async fn set(&self, protects: bool, is_needed: impl Fn() -> bool) {
        let mut last_call = self.last_call.lock().await;
        if !is_needed() {
            return;
        }
        *last_call = clock::now();
        self.lease.update(|lease| if protects && lease != Lease::Absent { lease } else { Lease::Unsure });
        let outcome = self.call(protects).await;
        if outcome.is_ok() {
            self.lease.set(if protects { Lease::Until(*last_call + 60.0 * LEASE_MINUTES) } else { Lease::Absent });
        }
        match (protects, protects && self.state.set(Closure::Unprotected, outcome.is_err()), outcome) {
            (true, true, Ok(())) => say("ECS protects this task again, so messages are taken."),
            (true, true, Err(cause)) => warn(format!(
                "ECS does not protect this task ({cause}), so no messages are taken until it does. It needs \
                 ecs:UpdateTaskProtection; and outside a service, ecs:DescribeTasks."
            )),
            (false, _, Err(cause)) => self
                .state
                .suspicion
                .once("release", || warn(format!("The task's protection was not released ({cause})."))),
            _ => {}
        }
    }

    /// A refusal may come inside a successful reply.
    async fn call(&self, protects: bool) -> Result<(), String> {
        let body = if protects {
            json!({"ProtectionEnabled": true, "ExpiresInMinutes": LEASE_MINUTES as u32})
        } else {
            json!({"ProtectionEnabled": false})
        };
        let (status, reply) = fetch(|| self.client.put(&self.agent).json(&body)).await?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let refusal = reply["failure"]["Reason"].as_str().or(reply["error"]["Code"].as_str());
        let is_done = status.is_success() && refusal.is_none() && reply["protection"].is_object();
        is_done.then_some(()).ok_or_else(|| refusal.map_or_else(|| format!("HTTP {status}"), str::to_owned))
    }

    /// Renews the protection while the worker is busy, releases it when idle, and asks again after a refusal.
    pub async fn tend(&self) {
        loop {
            sleep(GLANCE).await;
            let since_call = clock::now() - *self.last_call.lock().await;
            let (is_refused, lease) = (self.state.is(Closure::Unprotected), self.lease.get());
            let linger = if self.state.closures.borrow().is_empty() { LINGER } else { 0.0 };
            match (self.state.idle_for(), lease) {
                (Some(idle), Lease::Until(_)) if idle >= linger && since_call >= linger => self.release().await,
                (Some(_), _) if is_refused && since_call > RETRY_AFTER && !self.state.is(Closure::Leaving) => {
                    self.set(true, || true).await;
                    // Calls that are carried out but never answered would renew it for good.
                    self.release().await;
                }
                (Some(_), Lease::Unsure) if !is_refused && since_call > LINGER => self.release().await,
                (None, _) if since_call > if is_refused { RETRY_AFTER } else { RENEW_AFTER } => {
                    self.set(true, || true).await
                }
                _ => {}
            }
        }
    }

    /// A worker that is never idle would hold up a deployment or a scale-in for good. `every` is in seconds.
    pub async fn take_breaks(&self, every: f64) {
        let (rest, shift) = (BREAK_SHARE * every, if self.service.is_some() { every.min(RENEW_AFTER) } else { every });
        let (mut shift_began, mut last_protected) = (clock::now(), 0.0);
        loop {
            sleep(GLANCE).await;
            let now = clock::now();
            // What a poll under way brings would cut a break short.
            if self.is_protected() || (self.state.is(Closure::Break) && self.state.polls.get() > 0) {
                last_protected = now;
            }
            if now - last_protected > rest {
                // ECS has had its chance, whether in a break or because the worker was idle.
                self.state.set(Closure::Break, false);
                shift_began = now;
            } else if now - shift_began >= shift && self.is_protected() {
                // It is asked again while the jobs run out, since ECS may have stopped another task instead.
                let is_wanted = self.may_be_wanted_gone().await;
                if self.state.set(Closure::Break, is_wanted) && is_wanted && self.service.is_some() {
                    say("ECS may be waiting to stop this task, so it takes a break once it is idle.");
                }
                (shift_began, last_protected) = (clock::now(), clock::now());
            }
        }
    }

    async fn may_be_wanted_gone(&self) -> bool {
        let Some(service) = &self.service else { return true };
        match service.wants_a_task_gone(&self.aws).await {
            Ok(is_so) => is_so,
            Err(failure) => {
                self.state
                    .suspicion
                    .once("service", || failed(&failure, "A busy worker takes regular breaks meanwhile."));
                true
            }
        }
    }
}

impl Service {
    async fn find(client: &reqwest::Client, aws: &Aws) -> Result<Option<Self>> {
        let unknown = |cause: &str| Failure::new("reading the metadata", "this task", cause, "Check the ECS agent");
        let url = std::env::var("ECS_CONTAINER_METADATA_URI_V4").map_err(|_| unknown("it has no endpoint"))?;
        let (_, reply) = fetch(|| client.get(format!("{url}/task"))).await.map_err(|cause| unknown(&cause))?;
        let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
        let (cluster, arn) =
            reply["Cluster"].as_str().zip(reply["TaskARN"].as_str()).ok_or_else(|| unknown("it names no task"))?;
        let reply =
            aws.ecs().describe_tasks().cluster(cluster).tasks(arn).send().await.explain("ecs:DescribeTasks", arn)?;
        let task =
            reply.tasks().first().filter(|task| task.group.is_some()).ok_or_else(|| unknown("ECS does not know it"))?;
        let name = task.group().and_then(|group| group.strip_prefix("service:"));
        Ok(name.map(|name| Self {
            cluster: cluster.to_owned(),
            name: name.to_owned(),
            deployment: task.started_by.clone(),
        }))
    }

    /// In a deployment ECS stops the older tasks; otherwise any, if it has too many.
    async fn wants_a_task_gone(&self, aws: &Aws) -> Result<bool> {
        let request = aws.ecs().describe_services().cluster(&self.cluster).services(&self.name);
        let reply = request.send().await.explain("ecs:DescribeServices", &self.name)?;
        Ok(reply.services().first().is_none_or(|service| match service.deployments() {
            [] | [_] => service.running_count > service.desired_count,
            several => !several.iter().any(|it| it.status() == Some("PRIMARY") && it.id == self.deployment),
        }))
    }
}
