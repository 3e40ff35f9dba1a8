//! What can be seen in the configuration alone.

use super::finding::{Finding, Findings};
use crate::config::{Control, ScaleIn, Scaler, Seconds, Source};
use crate::control::lacks_startup;
use crate::metric::Promise;
use crate::model::reason::brief;

pub fn check(scaler: &Scaler, interval: f64) -> Vec<Finding> {
    let mut findings = Findings::about(&scaler.name);
    if let Some(promise) = Promise::of(scaler, interval).filter(|_| scaler.fleet.is_some()) {
        check_promise(scaler, promise, interval, &mut findings);
    }
    if lacks_startup(scaler) {
        let fix = "Set `startup` to the time from a worker's launch to its first message.";
        findings.warning("no_startup", "Boot time is not allowed for, so messages will be late.", fix);
    }
    let is_capped = scaler.max.is_some() || matches!(scaler.control, Control::Steps(_));
    for source in &scaler.sources {
        if matches!(source, Source::Sqs(sqs) if sqs.queue.is_fifo()) && scaler.fleet.is_some() && !is_capped {
            let text = format!("The {source} is FIFO: it feeds one worker for each message group, however deep it is.");
            findings.warning("fifo_without_max", text, "Set `max` to the number of groups that are active at once.");
        }
        if !source.shows_running() && scaler.scale_in == Some(ScaleIn::WhenIdle) {
            let text = format!("The {source} may not show running jobs, so `when-idle` may remove busy workers.");
            findings.warning(
                "running_unseen",
                text,
                "Have workers protect themselves while busy; in Celery, use acks_late.",
            );
        }
        if source.secrets().iter().any(|secret| secret.holds_password()) {
            let text = format!("The URL of the {source} holds a password.");
            findings.warning("password_in_config", text, "Write the URL, or `password`, as ssm:/path or env:NAME.");
        }
    }
    findings.found
}

fn check_promise(scaler: &Scaler, promise: Promise, interval: f64, findings: &mut Findings) {
    let slowest = slowest(scaler).unwrap_or(promise.duration);
    let [latency, longest] = [promise.latency, slowest].map(Seconds);
    let from_zero = Seconds(interval + promise.startup.unwrap_or(0.0) + slowest);
    let code = "promise_cannot_be_met";
    if slowest >= promise.latency {
        findings.error(
            code,
            format!("A message may take {longest}, and the promise is {latency}."),
            "Raise `latency`.",
        );
    } else if scaler.control == Control::Direct && from_zero > latency {
        let text = format!("A tick, a start-up and one message take {from_zero}, and the promise is {latency}.");
        let fix = "Raise `latency`, shorten `interval` or the start-up, or set `min` to the peak load.";
        if scaler.min.unwrap_or(0) == 0 { findings.error(code, text, fix) } else { findings.warning(code, text, fix) }
    } else if let Some(target) = scaler.target.filter(|&target| scaler.is_tracked() && target > promise.target()) {
        let text = format!("`target` is {target}, but {promise} allows {} at most.", brief(promise.target()));
        findings.error(code, text, "Lower `target`, raise `latency`, or use `control: direct`.");
    }
}

/// The longest that a job is said to take, in seconds.
pub fn slowest(scaler: &Scaler) -> Option<f64> {
    scaler.longest.or(scaler.duration).map(|time| time.0)
}
