//! Whether scale-in can cost a job, and what it costs to keep that from happening.

use super::Reads;
use super::finding::{Finding, Findings};
use crate::control::scale_in::{Risk, cost_of_spare, measured};
use crate::fleet::{KnownMembers, safeguards};
use crate::io::clock;
use crate::model::{Fleet, HOUR, Queue, Result, Safeguards, ScaleIn, Scaler, whole_workers};
use crate::source::{ReadOptions, sqs};

pub const ASSUMED: &str = "scale_in_assumed";

/// As far as the configuration tells.
pub fn check_offline(scaler: &Scaler) -> Vec<Finding> {
    let mut findings = Findings::about(&scaler.name);
    if scaler.scale_in == ScaleIn::WhenSafe {
        say(Risk::of(scaler, Safeguards::default(), scaler.slow_job(), 0.0), scaler, scaler.guard, 0, &mut findings);
    }
    findings.found
}

/// `spare` workers have no message to work on.
fn say(risk: Risk, scaler: &Scaler, is_guarded: bool, spare: u32, findings: &mut Findings) {
    let (text, cure) = (risk.assumption().text, risk.cure(scaler));
    if risk.may_busy_worker_go() {
        findings.note(ASSUMED, text);
    } else if is_guarded && scaler.is_on_sqs() && !scaler.runs_tasks() {
        findings.note(ASSUMED, format!("{text} That changes whenever `guard` is seen to protect the busy workers."));
    } else if risk.slow_job.is_none() {
        findings.note(ASSUMED, format!("{text} {cure}"));
    } else {
        let cost = if spare > 0 { cost_of_spare(scaler, spare) } else { "A busy queue keeps it at its peak.".into() };
        let paced = scaler.budget.as_ref().map_or("", |_| " Its budget pays for only a 24th of `per_day` in any hour.");
        findings.warning(ASSUMED, format!("{text} {cost}{paced}"), cure);
    }
}

/// With `has_guard`, whatever is wrong with it has been said.
pub async fn check(
    reads: &Reads<'_>,
    scaler: &Scaler,
    fleet: &Fleet,
    has_guard: bool,
    findings: &mut Findings,
) -> Result<()> {
    let is_gradual = scaler.scale_in == ScaleIn::Gradual && scaler.can_keep_workers() && scaler.slow_job().is_some();
    if scaler.scale_in != ScaleIn::WhenSafe && !is_gradual {
        return Ok(());
    }
    let (mut job, mut messages, mut running) = (Some(0.0_f64), 0.0, 0.0);
    for queue in &scaler.queues {
        job = job.zip(slow_job(reads, scaler, queue).await?).map(|(a, b)| a.max(b));
        // A queue that cannot be read is a finding of its own.
        let counts =
            reads.round.read(&queue.source, ReadOptions::of(scaler)).await.map(|it| it.counts).unwrap_or_default();
        (messages, running) = (messages + counts.total(&scaler.counted), running + counts.running.floor());
    }
    let reading = reads.fleets.read(fleet, &mut KnownMembers::default()).await?;
    let protected = safeguards::protected_tasks(reads.aws, fleet).await?.max(reading.protected);
    let stop_timeout = Some(safeguards::stop_timeout(reads.aws, fleet, reading.definition.as_deref()).await?);
    let risk = Risk::of(scaler, Safeguards { protected, stop_timeout }, job, running / scaler.slots);
    if !is_gradual {
        let spare = reading.state.serving.saturating_sub(whole_workers(messages / scaler.slots).max(scaler.bounds.min));
        say(risk, scaler, has_guard || scaler.guard, if running > 0.0 { spare } else { 0 }, findings);
    } else if !(risk.may_busy_worker_go() || has_guard && scaler.is_on_sqs()) {
        let text = format!("`scale_in: gradual` can kill jobs, since {}.", risk.grounds());
        findings.warning("unprotected_jobs", text, risk.cure(scaler));
    }
    Ok(())
}

async fn slow_job(reads: &Reads<'_>, scaler: &Scaler, queue: &Queue) -> Result<Option<f64>> {
    let now = clock::now();
    Ok(queue.slow_job(match queue.source.sqs() {
        _ if queue.slowest().is_some() => None,
        Some(queue) => measured(None, &sqs::history(reads.aws, queue, now - HOUR, now).await?),
        None => measured(reads.round.read(&queue.source, ReadOptions::of(scaler)).await?.timing, &[]),
    }))
}
