//! The calls that an instance makes to its Auto Scaling group.

use std::rc::Rc;

use backlog_scaler_guard::{self as machine, Trouble};

use super::log::{failed, warn};
use crate::io::aws::{Aws, Explain};
use crate::model::{GUARD_HOOK, Result};

/// The most seconds between a hook's heartbeats. AWS allows a hundred timeouts in all, however often it hears one.
const LONGEST_BEAT: f64 = 60.0;

pub struct Group {
    pub aws: Rc<Aws>,
    pub name: String,
    pub instance: String,
    pub hook: Option<String>,
}

impl Group {
    /// Absent if the instance is in none. Its hook is the `named` one; else the one that `stack` writes, or the only
    /// one. Others are other people's.
    pub async fn find(aws: &Rc<Aws>, instance: String, named: Option<&str>) -> Result<Option<(Self, machine::Group)>> {
        let reply = aws.autoscaling().describe_auto_scaling_instances().instance_ids(&instance).send().await;
        let reply = reply.explain("autoscaling:DescribeAutoScalingInstances", &instance)?;
        let Some(member) = reply.auto_scaling_instances().first() else { return Ok(None) };
        let name = member.auto_scaling_group_name.clone().unwrap_or_default();
        let reply = aws.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(&name).send().await;
        let mut hooks = reply.explain("autoscaling:DescribeLifecycleHooks", &name)?.lifecycle_hooks.unwrap_or_default();
        hooks.retain(|hook| hook.lifecycle_transition() == Some("autoscaling:EC2_INSTANCE_TERMINATING"));
        if named.is_some() || hooks.len() > 1 {
            hooks.retain(|hook| hook.lifecycle_hook_name() == named.or(Some(GUARD_HOOK)));
        }
        if hooks.is_empty() {
            warn(format!(
                "The group {name:?} has no termination hook named {:?}, so a job is NOT GUARDED once AWS has picked \
                 this instance. Add the hook that `stack --guard` writes, or name yours with --hook.",
                named.unwrap_or(GUARD_HOOK)
            ));
        }
        let (hook, timeout) =
            hooks.pop().map(|hook| (hook.lifecycle_hook_name, hook.heartbeat_timeout)).unwrap_or_default();
        let beat = timeout.map_or(LONGEST_BEAT, |timeout| LONGEST_BEAT.min(f64::from(timeout) / 3.0));
        let found = machine::Group {
            beat: hook.is_some().then_some(beat),
            is_protected: member.protected_from_scale_in == Some(true),
        };
        Ok(Some((Self { aws: Rc::clone(aws), name, instance, hook }, found)))
    }

    pub async fn protect(&self, protects: bool) -> Result<(), Trouble> {
        let request = self.aws.autoscaling().set_instance_protection().auto_scaling_group_name(&self.name);
        let reply = request.instance_ids(&self.instance).protected_from_scale_in(protects).send().await;
        match reply.explain("autoscaling:SetInstanceProtection", &self.name) {
            Ok(_) => Ok(()),
            Err(failure) if failure.denied => Err(Trouble::Refused(failure.to_string())),
            Err(failure) => Err(Trouble::Failed(failure.what)),
        }
    }

    /// Completes the hook, or sends it a heartbeat. Returns whether that succeeded.
    pub async fn call_hook(&self, completes: bool) -> bool {
        let Self { aws, name, instance, hook: Some(hook) } = self else { return false };
        let failure = if completes {
            let request = aws.autoscaling().complete_lifecycle_action().auto_scaling_group_name(name);
            let request = request.lifecycle_hook_name(hook).instance_id(instance).lifecycle_action_result("CONTINUE");
            request.send().await.explain("autoscaling:CompleteLifecycleAction", name).err()
        } else {
            let request = aws.autoscaling().record_lifecycle_action_heartbeat().auto_scaling_group_name(name);
            let request = request.lifecycle_hook_name(hook).instance_id(instance);
            request.send().await.explain("autoscaling:RecordLifecycleActionHeartbeat", name).err()
        };
        failure
            .inspect(|it| failed(it, "Unless a later try works, the instance ends when the hook runs out."))
            .is_none()
    }
}
