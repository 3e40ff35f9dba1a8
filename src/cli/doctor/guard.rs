//! Whether a fleet runs under `guard`, and whether that does its jobs any good.

use aws_sdk_ecs::types::ContainerDefinition;

use super::Reads;
use super::finding::Findings;
use crate::control::scale_in::measured;
use crate::fleet::{KnownMembers, asg, safeguards};
use crate::io::aws::{Aws, Explain, Quota};
use crate::io::clock;
use crate::model::{Fleet, GUARD_HOOK, HOUR, Result, SHORT_JOB, ScaleIn, Scaler, Seconds};
use crate::source::{ReadOptions, sqs};

pub const GUARDED: &str = "guarded";
pub const UNGUARDED: &str = "unguarded";
const NOT_WORKING: &str = "guard_not_working";

const READ_ITS_LOG: &str = "Unless a second look differs, `guard` is not running, is bypassed or is refused. Read its \
                            lines in a worker's log.";

/// The seconds that ECS gives a container which names no `stopTimeout`.
const USUAL_STOP_TIMEOUT: i32 = 30;

/// Returns whether the fleet is set up for `guard`. Where that keeps no job safe, a warning says so.
pub async fn check(reads: &Reads<'_>, scaler: &Scaler, fleet: &Fleet, findings: &mut Findings) -> bool {
    if !scaler.guard && !scaler.has_sqs() {
        return false;
    }
    let checked = match fleet {
        Fleet::EcsTasks(tasks) => check_tasks(reads.aws, scaler, &tasks.task_definition.0, findings).await,
        Fleet::Asg(_) | Fleet::EcsService(_) => check_protection(reads, scaler, fleet, findings).await,
    };
    checked.unwrap_or_else(|failure| {
        let text = format!("It is not known whether the workers run under `guard`. {}", failure.what);
        findings.warning("guard_unread", text, "Run `doctor` with credentials that may read that.");
        false
    })
}

/// Nothing protects a standalone task, so all that `guard` has is the time after the stop signal.
async fn check_tasks(aws: &Aws, scaler: &Scaler, definition: &str, findings: &mut Findings) -> Result<bool> {
    let containers = safeguards::containers(aws, definition).await?;
    let Some(guard) = containers.iter().find(|container| runs_guard(container)) else {
        findings.note(UNGUARDED, "The task definition does not run `guard`. An image's own entry point is not seen.");
        return Ok(false);
    };
    // A sidecar's worker is stopped first, within its own time.
    let is_guarded = |container: &&ContainerDefinition| {
        *container == guard || container.depends_on().iter().any(|other| Some(other.container_name()) == guard.name())
    };
    let timeouts = containers.iter().filter(is_guarded).map(|it| it.stop_timeout.unwrap_or(USUAL_STOP_TIMEOUT));
    let timeout = Seconds(timeouts.min().unwrap_or(USUAL_STOP_TIMEOUT).into());
    let text = format!("The task definition runs `guard`, and a stopped task has {timeout} to finish");
    match scaler.slowest().filter(|&job| job > timeout.0 && scaler.scale_in != ScaleIn::Never) {
        Some(job) => findings.warning(
            "short_stop_timeout",
            format!("{text}, but a job may take {}.", Seconds(job)),
            "Raise `stopTimeout`. Fargate allows 120 s; for longer jobs use a service, whose tasks `guard` protects.",
        ),
        None => findings.note(GUARDED, format!("{text}.")),
    }
    Ok(true)
}

async fn check_protection(reads: &Reads<'_>, scaler: &Scaler, fleet: &Fleet, findings: &mut Findings) -> Result<bool> {
    let Reads { aws, round, fleets } = reads;
    let reading = fleets.read(fleet, &mut KnownMembers::default()).await?;
    let (is_set_up, protected) = match fleet {
        Fleet::Asg(group) => (has_hook(aws, group).await?, reading.protected),
        _ => {
            let runs_guard = match &reading.definition {
                Some(definition) => safeguards::containers(aws, definition).await?.iter().any(runs_guard),
                None => false,
            };
            (runs_guard, safeguards::protected_tasks(aws, fleet).await?)
        }
    };
    let sign = match (fleet, is_set_up) {
        (Fleet::Asg(_), true) => format!("The group has the hook {GUARD_HOOK:?}"),
        (Fleet::Asg(_), false) => format!("The group lacks the hook {GUARD_HOOK:?}, which `stack --guard` writes"),
        (_, true) => "The task definition runs `guard`".to_owned(),
        (_, false) => "The task definition does not run `guard`".to_owned(),
    };

    // With no queue, `guard` keeps every task protected, busy or not.
    if let (Fleet::EcsService(_), false, 1..) = (fleet, scaler.has_sqs(), reading.state.serving) {
        match protected {
            0 => findings.warning(NOT_WORKING, format!("{sign}, and no task is protected."), READ_ITS_LOG),
            _ => findings.note(GUARDED, format!("{protected} of {} tasks are protected.", reading.state.serving)),
        }
        return Ok(true);
    }

    let mut busy = Vec::new();
    for queue in &scaler.queues {
        // A queue that cannot be read is a finding of its own.
        if let Some(source) = queue.source.sqs()
            && round.read(&queue.source, ReadOptions::of(scaler)).await.is_ok_and(|it| it.counts.running.floor() > 0.0)
        {
            busy.push((source, queue.duration));
        }
    }
    if is_set_up && protected == 0 && reading.state.serving > 0 {
        for (source, stated) in &busy {
            // The usual length, not the longest: a short job may be over before its protection is read, or get none.
            let history = sqs::history(aws, source, clock::now() - HOUR, clock::now()).await?;
            if let Some(job) = measured(None, &history).or(*stated).filter(|&job| job > SHORT_JOB) {
                let text = format!("{sign}, but jobs of {} are running and no worker is protected.", Seconds(job));
                findings.warning(NOT_WORKING, text, READ_ITS_LOG);
                return Ok(true);
            }
        }
    }
    let is_seen = protected > 0 && !busy.is_empty();
    match (fleet, is_set_up, is_seen) {
        (_, true, true) => findings.note(GUARDED, format!("{sign}, and workers are protected while messages run.")),
        (_, true, false) => findings.note(GUARDED, format!("{sign}. No long job is running to show that it works.")),
        (Fleet::EcsService(_), false, true) => findings
            .note(GUARDED, "Tasks are protected while messages run, by `guard` in the image or by their own code."),
        (_, false, _) if scaler.guard => findings.warning(
            UNGUARDED,
            format!("{sign}, but `guard: true` counts on it."),
            "Deploy that, or remove `guard: true`. An image's own entry point is not seen, and may run `guard`.",
        ),
        (Fleet::EcsService(_), false, false) => {
            findings.note(UNGUARDED, format!("{sign}, and no busy task is seen to be protected."))
        }
        (_, false, _) => findings.note(UNGUARDED, format!("{sign}.")),
    }
    Ok(is_set_up)
}

async fn has_hook(aws: &Aws, group: &str) -> Result<bool> {
    let request = aws.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(group);
    let reply = aws.paced(Quota::Scaling, || request.send()).await;
    let reply = reply.explain("autoscaling:DescribeLifecycleHooks", asg::label(&[group]))?;
    Ok(reply.lifecycle_hooks().iter().any(|hook| hook.lifecycle_hook_name() == Some(GUARD_HOOK)))
}

/// The program may be the image's entry point, or have another name, or stand in a shell's line.
fn runs_guard(container: &ContainerDefinition) -> bool {
    let words = container.entry_point().iter().chain(container.command()).flat_map(|part| part.split_whitespace());
    words.skip_while(|&word| word != "guard").any(|word| word == "--" || word.starts_with("--queue"))
}
