//! What workers under `guard` need: their permissions, and in a group the termination hook.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::json;

use super::function::POLICY_CHARACTERS;
use super::iam::{self, Scope};
use super::template::{Template, deployed_size, logical_id};
use crate::config::Config;
use crate::model::{Fleet, GUARD_HOOK, Scaler};

/// AWS lets a hook wait for this many of its timeouts in all, however many heartbeats it hears.
const TIMEOUTS: f64 = 100.0;

/// A configured length is a guess, so the hook can wait for this many times as long.
const MARGIN: f64 = 10.0;

/// In seconds. An instance whose guard has died is paid for this long. Less would only mean more heartbeats.
const SHORTEST_TIMEOUT: f64 = 180.0;

/// A hundred of these outlast the 12 hours for which SQS lets a message be held, and are within AWS's 48.
const LONGEST_TIMEOUT: f64 = 450.0;

/// As if each scaler with an SQS source and a fleet had `guard: true`. Other workers must stop gracefully, which only
/// the key can vouch for.
pub fn mark_all(config: &mut Config) -> Result<()> {
    for scaler in &mut config.scalers {
        scaler.guard |= scaler.can_be_guarded() && scaler.has_sqs();
    }
    ensure!(
        !scalers(config).is_empty(),
        "--guard needs a scaler that has both an SQS source and a fleet, or one with `guard: true`"
    );
    Ok(())
}

pub fn scalers(config: &Config) -> Vec<&Scaler> {
    config.scalers.iter().filter(|scaler| scaler.guard).collect()
}

pub fn add(template: &mut Template, config: &Config) -> Result<()> {
    let mut timeouts = BTreeMap::new();
    for scaler in scalers(config) {
        let statements = iam::of_guard(config, &[scaler], Scope::Stack);
        ensure!(
            statements.iter().map(deployed_size).sum::<usize>() <= POLICY_CHARACTERS,
            "the queues of {:?} do not fit one IAM policy; leave --guard out, and grant its workers a wildcard",
            scaler.name
        );
        let (id, policy) =
            (logical_id("GuardPolicy", &scaler.name), json!({"PolicyDocument": iam::policy(statements)}));
        let arn = template.resource(&id, "AWS::IAM::ManagedPolicy", policy);
        template.outputs.insert(id, json!({"Description": "Attach this to the workers' role", "Value": arn}));
        for fleet in scaler.fleets() {
            let Fleet::Asg(group) = fleet else { continue };
            let longest = timeouts.entry(group).or_insert(0);
            *longest = heartbeat_timeout(scaler).max(*longest);
        }
    }
    for (group, timeout) in timeouts {
        let hook = json!({
            "AutoScalingGroupName": group,
            "LifecycleHookName": GUARD_HOOK,
            "LifecycleTransition": "autoscaling:EC2_INSTANCE_TERMINATING",
            "HeartbeatTimeout": timeout,
            "DefaultResult": "CONTINUE",
        });
        template.resource(&logical_id("GuardHook", group), "AWS::AutoScaling::LifecycleHook", hook);
    }
    Ok(())
}

fn heartbeat_timeout(scaler: &Scaler) -> u32 {
    let each = scaler.queues.iter().map(|queue| queue.slowest().map_or(LONGEST_TIMEOUT, |job| MARGIN * job / TIMEOUTS));
    each.fold(SHORTEST_TIMEOUT, f64::max).min(LONGEST_TIMEOUT).ceil() as u32
}
