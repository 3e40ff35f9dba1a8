//! Whether a fleet and its policies fit their scaler. Nothing here reads.

use std::fmt::Debug;

use super::finding::Findings;
use super::meanings::MATCH_BOUNDS;
use crate::config::Config;
use crate::fleet::policy::{Policy, Watch};
use crate::model::{Bounds, Mode, Scaler, Steps, policy_period};

pub const NOBODY_SCALES: &str = "nobody_scales";

/// Two scalers on one fleet would fight, and only AWS's own policies can be seen from here.
pub const CUT_OVER: &str = "Does anything else size this fleet, such as KEDA, a script or a pipeline? If so, stay in \
                            shadow until that is stopped. If not, delete the `shadow` line and deploy.";

pub fn check_policies(
    config: &Config,
    scaler: &Scaler,
    policies: &[Policy],
    are_suspended: bool,
    findings: &mut Findings,
) {
    if scaler.writes_size() && !are_suspended {
        for Policy { name, .. } in policies.iter().filter(|policy| policy.enabled) {
            let text = format!("The policy {name:?} also sizes this fleet, and will undo `{}`.", scaler.mode);
            findings.error("rival_policy", text, "Suspend, disable or delete the policy, or set `shadow: true`.");
        }
    }
    if scaler.shadow {
        check_someone_scales(config, scaler, policies, are_suspended, findings);
    }
    if !scaler.is_tracked() || scaler.shadow {
        return;
    }
    // A policy on another scaler's metric is that scaler's, not a mistyped one of ours.
    let others: Vec<_> =
        config.scalers.iter().filter(|other| *other != scaler).map(|other| &other.metric.series).collect();
    let watching = policies.iter().filter_map(|policy| Some((policy, policy.watches.as_ref()?)));
    let compared = watching.filter(|(_, watch)| !others.contains(&&watch.series));
    let compared = compared.map(|(policy, watch)| (policy, differences(scaler, policy, watch)));
    let Some((policy, differences)) = compared.min_by_key(|(_, differences)| differences.len()) else {
        let text = format!("No target-tracking policy watches {}.", scaler.metric.series);
        return findings.error("no_policy", text, "Deploy the output of `backlog-scaler stack`, which has one.");
    };
    for (field, theirs, ours) in differences {
        let text = format!("The {field} of the policy {:?} is {theirs}, but the scaler's is {ours}.", policy.name);
        findings.error("policy_mismatch", text, "Change one to match the other.");
    }
    if !policy.enabled {
        findings.error("policy_disabled", format!("The policy {:?} is disabled.", policy.name), "Enable it.");
    }
}

/// Half a cut-over leaves a fleet to nobody.
fn check_someone_scales(
    config: &Config,
    scaler: &Scaler,
    policies: &[Policy],
    are_suspended: bool,
    findings: &mut Findings,
) {
    let sizes_it = |other: &Scaler| other.writes_size() && other.fleets().any(|fleet| Some(fleet) == scaler.fleet());
    if config.every_scaler().any(sizes_it) || (!are_suspended && policies.iter().any(|policy| policy.enabled)) {
        return;
    }
    if policies.is_empty() {
        let text = "The scaler is in shadow, and the fleet has no policy.";
        return findings.warning(NOBODY_SCALES, text, CUT_OVER);
    }
    let state = if are_suspended { "suspended" } else { "disabled" };
    let text = format!("The fleet's policies are {state} and the scaler is still in shadow, so nobody is scaling it.");
    findings.error(NOBODY_SCALES, text, CUT_OVER);
}

/// Each field that differs, with the policy's value and the scaler's.
fn differences(scaler: &Scaler, policy: &Policy, watch: &Watch) -> Vec<(&'static str, String, String)> {
    let (theirs, ours) = (&watch.series, &scaler.metric.series);
    let mut found = Vec::new();
    let mut compare = |field, theirs: &dyn Debug, ours: &dyn Debug| {
        found.push((field, format!("{theirs:?}"), format!("{ours:?}")));
    };
    compare("namespace", &theirs.namespace, &ours.namespace);
    compare("metric name", &theirs.name, &ours.name);
    compare("set of dimensions", &theirs.dimensions, &ours.dimensions);
    compare("unit", &watch.unit.as_deref().unwrap_or("Count"), &"Count");
    compare("period", &(watch.period as u32), &(policy_period(scaler.fleet(), scaler.interval) as u32));
    // The others survive a duplicate tick, and several ticks in one period.
    if matches!(watch.statistic.as_str(), "Sum" | "SampleCount") {
        compare("statistic", &watch.statistic, &"Average");
    }
    match (&scaler.mode, policy.target.zip(scaler.metric.target)) {
        (Mode::Retarget { retarget, .. }, _) => compare("name", &policy.name, &retarget.policy),
        // Half a percent allows for a target that was typed in rounded.
        (_, Some((theirs, ours))) if (theirs / ours - 1.0).abs() > 0.005 => {
            found.push(("target", theirs.to_string(), ours.to_string()));
        }
        _ => {}
    }
    found.retain(|(_, theirs, ours)| theirs != ours);
    found
}

/// `min` and `max` are the fleet's own.
pub fn check_bounds(scaler: &Scaler, min: u32, max: Option<u32>, findings: &mut Findings) {
    let lowest = min.max(scaler.bounds.min);
    if let Some(highest) = max.into_iter().chain(scaler.bounds.max).min()
        && highest <= lowest
    {
        let text = format!("The minimum is {lowest} and the maximum is {highest}, so the fleet cannot scale.");
        findings.error("no_room", text, "Raise the maximum, or lower the minimum.");
    }
    if let Some((theirs, ours)) = max.zip(scaler.bounds.max)
        && theirs > ours
        && scaler.is_tracked()
    {
        let text = format!(
            "The fleet's own maximum is {theirs}. `max: {ours}` only lowers the metric, so the policy can exceed it."
        );
        findings.warning("soft_max", text, format!("Set the fleet's own maximum to {ours}."));
    }
}

/// `theirs` are the bounds that the fleet has had so far.
pub fn check_passed_bounds(scaler: &Scaler, theirs: Bounds, findings: &mut Findings) {
    let ours = match scaler.mode {
        Mode::Steps { steps: Steps::Fixed(rule), .. } => Bounds {
            min: rule.min.max(scaler.bounds.min),
            max: Some(rule.max.min(scaler.bounds.max.unwrap_or(u32::MAX))),
        },
        Mode::Direct { .. } => scaler.bounds,
        _ => return,
    };
    let highest = ours.max.into_iter().chain(scaler.schedules.iter().filter_map(|schedule| schedule.max)).max();
    if let Some((ours, theirs)) = highest.zip(theirs.max)
        && ours > theirs
    {
        let text = format!("It may ask for {ours} workers, but the fleet's own maximum is {theirs}.");
        findings.warning("passes_bounds", text, MATCH_BOUNDS);
    }
    if ours.min < theirs.min {
        let text = format!("It may go down to {}, but the fleet's own minimum is {}.", ours.min, theirs.min);
        findings.warning("passes_bounds", text, MATCH_BOUNDS);
    }
}

pub fn check_suspended(scaler: &Scaler, suspended: &[&str], findings: &mut Findings) {
    let matters = |process: &str| {
        matches!(process, "Launch" | "Terminate") || (process == "AlarmNotification" && scaler.is_tracked())
    };
    for process in suspended.iter().filter(|process| matters(process)) {
        let fix = "Resume it with `aws autoscaling resume-processes`.";
        findings.error("suspended", format!("The group's {process} process is suspended."), fix);
    }
}
