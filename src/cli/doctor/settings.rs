//! What can be seen in the configuration alone.

use super::finding::{Finding, Findings};
use crate::model::{DAY, HOUR, Mode, Promise, QueueGroup, Retarget, Scaler, Seconds, brief};

const CANNOT_BE_MET: &str = "promise_cannot_be_met";

pub fn check(scaler: &Scaler) -> Vec<Finding> {
    let mut findings = Findings::about(&scaler.name);
    check_promises(scaler, &mut findings);
    check_budget(scaler, &mut findings);
    if scaler.lacks_startup() {
        let fix = "Set `startup` to the time from a worker's launch to its first message.";
        let text = match scaler.startup.map(Seconds) {
            Some(assumed) => format!("A start-up of {assumed} is assumed until the scaler has measured one."),
            None => "The target leaves no time for workers to boot, so messages will be late.".to_owned(),
        };
        findings.warning("no_startup", text, fix);
    }
    if scaler.runs_tasks() && !scaler.sets_size() {
        let text = "No policy can size standalone tasks, so nothing will act on this metric.";
        findings.warning("no_policy_possible", text, "Use `control: direct` or `steps`.");
    }
    let is_capped = scaler.bounds.max.is_some() || scaler.mode.is_steps();
    for source in scaler.sources() {
        if source.sqs().is_some_and(|sqs| sqs.queue.is_fifo()) && scaler.fleet().is_some() && !is_capped {
            let text = format!("The {source} is FIFO: it feeds one worker for each message group, however deep it is.");
            findings.warning("fifo_without_max", text, "Set `max` to the number of groups that are active at once.");
        }
        if !source.offers().running && scaler.remembers_unseen_jobs() {
            let text =
                format!("The {source} may not show running jobs, so one that starts between two ticks is not seen.");
            let fix = "Have workers protect themselves while busy; in Celery, use acks_late.";
            findings.warning("running_unseen", text, fix);
        }
        if source.holds_password() {
            let text = format!("The URL of the {source} holds a password.");
            findings.warning("password_in_config", text, "Write the URL, or `password`, as ssm:/path or env:NAME.");
        }
    }
    findings.found
}

fn check_budget(scaler: &Scaler, findings: &mut Findings) {
    let Some((budget, price)) = scaler.budget.as_ref().zip(scaler.price) else { return };
    let (min, per_day) = (scaler.bounds.min, budget.per_day);
    let least = f64::from(min) * price * DAY / HOUR;
    if least > per_day {
        let text = format!(
            "`min: {min}` costs {} a day, which is over the budget of {per_day}. The minimum is kept anyway.",
            brief(least)
        );
        findings.warning("budget_below_minimum", text, "Raise `budget.per_day`, or lower `min`.");
    }
}

fn check_promises(scaler: &Scaler, findings: &mut Findings) {
    let mut times = scaler.queues.iter().filter_map(|queue| queue.latency.zip(queue.slowest()));
    if scaler.fleet().is_some()
        && let Some((latency, slowest)) = times.find(|(latency, slowest)| slowest >= latency)
    {
        let text = format!("A message may take {}, and the promise is {}.", Seconds(slowest), Seconds(latency));
        return findings.error(CANNOT_BE_MET, text, "Raise `latency`.");
    }
    match &scaler.mode {
        Mode::Direct { direct, .. } if direct.on_time.is_none() => {
            for group in &direct.groups {
                check_time_to_boot(scaler, group, findings);
            }
        }
        Mode::Publish { target: Some(target), promise: Some(promise), .. }
        | Mode::Retarget { retarget: Retarget { first_target: target, promise, .. }, .. } => {
            check_target(*target, *promise, findings)
        }
        _ => {}
    }
}

fn check_time_to_boot(scaler: &Scaler, group: &QueueGroup, findings: &mut Findings) {
    let without_boot = scaler.interval + group.longest.unwrap_or(group.guess);
    let (from_zero, is_met_without_boot) =
        (without_boot + scaler.startup.unwrap_or(0.0), without_boot <= group.latency);
    if from_zero <= group.latency {
        return;
    }
    let (from_zero, latency, queue) = (Seconds(from_zero), Seconds(group.latency), &group.label);
    let text = format!("A tick, a start-up and one message take {from_zero}, and the promise of {queue} is {latency}.");
    let fix = "Set `on_time: 99%` to keep spare workers; or raise `latency`, or shorten `interval` or the start-up.";
    if scaler.bounds.min == 0 && !(scaler.assumes_startup && is_met_without_boot) {
        findings.error(CANNOT_BE_MET, text, fix)
    } else {
        findings.warning(CANNOT_BE_MET, text, fix)
    }
}

fn check_target(target: f64, promise: Promise, findings: &mut Findings) {
    if target > promise.target() {
        let text = format!("`target` is {target}, but {promise} allows {} at most.", brief(promise.target()));
        findings.error(CANNOT_BE_MET, text, "Lower `target`, raise `latency`, or use `control: direct`.");
    }
}
