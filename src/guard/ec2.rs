//! On EC2: where the instance is heading, its termination hook, and its protection during long jobs.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use aws_config::imds;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::sleep;

use super::ecs::BREAK_SHARE;
use super::group::Group;
use super::log::{failed, say, warn};
use super::state::{Closure, GLANCE, LINGER, State};
use super::watchdog::Watchdog;
use crate::io::aws::Aws;
use crate::io::clock;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The seconds after a failed call to the group before the next.
const RETRY_AFTER: f64 = 5.0;

/// The metadata may show a termination a moment before its hook begins, so completing it is tried this often.
const COMPLETIONS: usize = 3;

/// An instance is protected only for jobs of this many seconds or more. The group throttles fleets that toggle often,
/// and the hook sees short jobs through.
const LONG_JOB: f64 = 60.0;

pub struct Instance {
    state: Rc<State>,
    aws: Rc<Aws>,
    metadata: imds::Client,
    hook_name: Option<String>,
    /// Under ECS the host's group is not the guard's business, though a Spot notice is.
    is_own: bool,
    /// Absent inside if it is in none.
    group: OnceCell<Option<Group>>,
    has_served: Cell<bool>,
    /// A hook waits for the guard.
    is_awaited: Cell<bool>,
    /// Absent after a call that failed, and may have been carried out.
    is_protected: Cell<Option<bool>>,
    watchdog: Watchdog,
}

/// Absent where AWS's variables say that there is none.
pub fn metadata() -> Option<imds::Client> {
    let is = |name, value: &str| std::env::var(name).is_ok_and(|set| set.eq_ignore_ascii_case(value));
    let is_absent = is("AWS_EC2_METADATA_DISABLED", "true") || is("AWS_EXECUTION_ENV", "AWS_ECS_FARGATE");
    (!is_absent).then(|| imds::Client::builder().max_attempts(1).build())
}

pub async fn read(metadata: &imds::Client, path: &str) -> Option<String> {
    Some(metadata.get(format!("/latest/meta-data/{path}")).await.ok()?.as_ref().trim().to_owned())
}

impl Instance {
    /// It looks once before the worker starts, since an instance that is warming must take nothing.
    pub async fn find(state: &Rc<State>, aws: &Rc<Aws>, hook_name: Option<String>) -> Option<Self> {
        let (group, has_served, is_awaited, watchdog) = Default::default();
        let (state, aws, is_own) = (Rc::clone(state), Rc::clone(aws), std::env::var_os("ECS_AGENT_URI").is_none());
        let instance = Self {
            state,
            aws,
            metadata: metadata()?,
            hook_name,
            is_own,
            group,
            has_served,
            is_awaited,
            is_protected: Cell::new(Some(false)),
            watchdog,
        };
        if read(&instance.metadata, "instance-id").await.is_some() {
            instance.look().await;
        } else if is_own {
            warn(
                "The instance's metadata cannot be read, so only stop signals are guarded. In a container, its hop limit must be 2.",
            );
        }
        Some(instance)
    }

    pub async fn watch(&self) {
        loop {
            sleep(LOOK_EVERY).await;
            self.look().await;
        }
    }

    async fn look(&self) {
        if let Some(notice) = read(&self.metadata, "spot/instance-action").await {
            let time = serde_json::from_str::<Value>(&notice)
                .ok()
                .and_then(|it| it["time"].as_str()?.parse::<jiff::Timestamp>().ok());
            time.inspect(|time| self.state.leave("Spot is taking the instance back", Some(time.as_second() as f64)));
        }
        let heading = if self.is_own { read(&self.metadata, "autoscaling/target-lifecycle-state").await } else { None };
        match heading.as_deref() {
            Some("Terminated" | "Warmed:Terminated") => {
                self.is_awaited.set(true);
                self.state.leave("The group is ending the instance", None);
            }
            Some(warmed) if warmed.starts_with("Warmed:") => {
                // On its way back to the pool it passes the termination hook.
                self.is_awaited.update(|is_awaited| self.has_served.take() || is_awaited);
                self.state
                    .set(Closure::WarmPool, true)
                    .then(|| say("The instance is for the warm pool, so no messages are taken."));
            }
            Some(_) => {
                self.has_served.set(true);
                self.state.set(Closure::WarmPool, false).then(|| say("The instance has left the warm pool."));
            }
            None => {}
        }
    }

    /// Asks until it is known.
    async fn group(&self) -> Option<&Group> {
        let find = async || {
            let id = read(&self.metadata, "instance-id").await.ok_or(None)?;
            let Some(group) = Group::of(&self.aws, &id).await? else { return Ok(None) };
            // An earlier guard may have been killed with its watchdog.
            self.is_protected.set(Some(group.was_protected));
            Ok(Some(group.with_hook(self.hook_name.as_deref()).await?))
        };
        loop {
            match self.group.get_or_try_init(find).await {
                Ok(group) => return group.as_ref(),
                Err(Some(failure)) => self
                    .state
                    .suspicion
                    .once("group", || failed(&failure, "Until that works, jobs are NOT GUARDED from scale-in.")),
                Err(None) => {}
            }
            sleep(clock::span(RETRY_AFTER)).await;
        }
    }

    /// `break_every` is in seconds.
    pub async fn tend(&self, break_every: f64) {
        if self.is_own
            && let Some(group) = self.group().await
        {
            tokio::join!(self.serve_hook(group), self.protect_long_jobs(group, break_every));
        }
    }

    async fn serve_hook(&self, group: &Group) {
        let Some(hook) = &group.hook else { return };
        let mut next_beat = 0.0;
        loop {
            sleep(GLANCE).await;
            if self.is_awaited.get() && !self.state.is(Closure::Leaving) && self.state.is_at_rest() {
                self.complete_hook(group).await;
            } else if self.is_awaited.get() && clock::now() >= next_beat {
                let beat = group.beat(hook).await;
                next_beat = clock::now() + if beat.is_ok() { hook.beat } else { RETRY_AFTER };
                _ = beat.inspect_err(|failure| {
                    self.state.suspicion.once("beat", || failed(failure, "The hook may run out before the job ends."))
                });
            }
        }
    }

    async fn complete_hook(&self, group: &Group) {
        let Some(hook) = group.hook.as_ref().filter(|_| self.is_awaited.take()) else { return };
        for left in (0..COMPLETIONS).rev() {
            match group.complete(hook).await {
                Ok(()) => return say("The termination hook is complete."),
                Err(failure) if left == 0 => failed(&failure, "The instance stays until the hook runs out."),
                Err(_) => sleep(LOOK_EVERY).await,
            }
        }
    }

    async fn protect_long_jobs(&self, group: &Group, break_every: f64) {
        let mut since = clock::now();
        loop {
            sleep(GLANCE).await;
            let (now, is_protected) = (clock::now(), self.is_protected.get() == Some(true));
            let is_long = self.state.held.borrow().longest(now).is_none_or(|seconds| seconds >= LONG_JOB);
            let is_busy = self.state.idle_for().is_none_or(|idle| is_protected && idle < LINGER);
            // A worker that is never idle must not keep its instance for good. If the group picks it, the hook takes over.
            let is_break =
                is_protected && group.hook.is_some() && self.state.held.borrow().last_taken > since + break_every;
            let protects = is_busy && is_long && !is_break && !self.is_awaited.get();
            if (protects && !self.watchdog.is_posted()) || self.is_protected.get() == Some(protects) {
                continue;
            }
            since = now;
            self.is_protected.set(None);
            let pause = match group.protect(protects).await {
                Ok(()) => {
                    self.is_protected.set(Some(protects));
                    if is_break { BREAK_SHARE * break_every } else { 0.0 }
                }
                Err(failure) => {
                    self.state.suspicion.once("protection", || {
                        failed(&failure, "The group may pick busy instances, or keep idle ones.")
                    });
                    RETRY_AFTER
                }
            };
            sleep(clock::span(pause)).await;
        }
    }

    /// The guard's last act. What `tend` was doing may have been broken off.
    pub async fn let_go(&self) {
        let group = if self.is_awaited.get() {
            tokio::time::timeout(clock::span(RETRY_AFTER), self.group()).await.ok().flatten()
        } else {
            self.group.get().and_then(Option::as_ref)
        };
        let Some(group) = group else { return };
        // If this fails, the watchdog is left to it.
        if self.is_protected.get() != Some(false) && !self.is_awaited.get() && group.protect(false).await.is_err() {
            return;
        }
        self.watchdog.dismiss();
        self.complete_hook(group).await;
    }
}
