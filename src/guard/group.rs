//! The calls that an instance makes to its Auto Scaling group.

use std::rc::Rc;

use backlog_scaler_guard::{self as machine, Event};

use super::log::{failed, warn};
use crate::io::aws::{Aws, Explain};
use crate::model::{GUARD_HOOK, Result};

/// The most seconds between a hook's heartbeats.
const LONGEST_BEAT: f64 = 60.0;

pub struct Group {
    aws: Rc<Aws>,
    name: String,
    instance: String,
    was_protected: bool,
    hook: Option<Hook>,
}

struct Hook {
    name: String,
    /// The seconds between heartbeats. AWS allows a hundred timeouts in all, however often it hears one.
    beat: f64,
}

impl Group {
    /// Absent if the instance is in none.
    pub async fn of(aws: &Rc<Aws>, instance: &str) -> Result<Option<Self>> {
        let reply = aws.autoscaling().describe_auto_scaling_instances().instance_ids(instance).send().await;
        let reply = reply.explain("autoscaling:DescribeAutoScalingInstances", instance)?;
        Ok(reply.auto_scaling_instances().first().and_then(|found| {
            let (name, was_protected) =
                (found.auto_scaling_group_name.clone()?, found.protected_from_scale_in == Some(true));
            Some(Self { aws: Rc::clone(aws), name, instance: instance.to_owned(), was_protected, hook: None })
        }))
    }

    /// With the termination hook of that name; else the one that `stack` writes, or the only one. Others are other people's.
    pub async fn with_hook(aws: &Rc<Aws>, instance: &str, named: Option<&str>) -> Result<Option<Self>> {
        let Some(group) = Self::of(aws, instance).await? else { return Ok(None) };
        let reply = aws.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(&group.name).send().await;
        let mut hooks =
            reply.explain("autoscaling:DescribeLifecycleHooks", &group.name)?.lifecycle_hooks.unwrap_or_default();
        hooks.retain(|hook| hook.lifecycle_transition() == Some("autoscaling:EC2_INSTANCE_TERMINATING"));
        let is_ours = |name: &str| named.map_or(hooks.len() == 1 || name == GUARD_HOOK, |named| named == name);
        let hook = hooks.iter().find_map(|hook| {
            let beat =
                hook.heartbeat_timeout.map_or(LONGEST_BEAT, |timeout| (f64::from(timeout) / 3.0).min(LONGEST_BEAT));
            Some(Hook { name: hook.lifecycle_hook_name.clone().filter(|name| is_ours(name))?, beat })
        });
        if hook.is_none() {
            warn(format!(
                "The group {:?} has no termination hook named {:?}, so a job is NOT GUARDED once AWS has picked this \
                 instance. Add the hook that `stack --guard` writes, or name yours with --hook.",
                group.name,
                named.unwrap_or(GUARD_HOOK)
            ));
        }
        Ok(Some(Self { hook, ..group }))
    }

    pub fn describe(&self) -> Event {
        Event::Group(Some(machine::Group {
            beat: self.hook.as_ref().map(|hook| hook.beat),
            is_protected: self.was_protected,
        }))
    }

    pub async fn protect(&self, protects: bool) -> Result<()> {
        let request = self.aws.autoscaling().set_instance_protection().auto_scaling_group_name(&self.name);
        let reply = request.instance_ids(&self.instance).protected_from_scale_in(protects).send().await;
        reply.explain("autoscaling:SetInstanceProtection", &self.name).map(drop)
    }

    /// Completes the hook, or sends it a heartbeat. Returns whether that succeeded.
    pub async fn call_hook(&self, completes: bool) -> bool {
        let Self { aws, name, instance, hook: Some(hook), .. } = self else { return false };
        let reply = if completes {
            let request = aws.autoscaling().complete_lifecycle_action().auto_scaling_group_name(name);
            let request = request.lifecycle_hook_name(&hook.name).instance_id(instance);
            let reply = request.lifecycle_action_result("CONTINUE").send().await;
            reply.explain("autoscaling:CompleteLifecycleAction", name).map(drop)
        } else {
            let request = aws.autoscaling().record_lifecycle_action_heartbeat().auto_scaling_group_name(name);
            let reply = request.lifecycle_hook_name(&hook.name).instance_id(instance).send().await;
            reply.explain("autoscaling:RecordLifecycleActionHeartbeat", name).map(drop)
        };
        reply
            .inspect_err(|failure| {
                failed(failure, "Unless a later try works, the instance ends when the hook runs out.")
            })
            .is_ok()
    }
}
