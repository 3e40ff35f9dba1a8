//! Whether scale-in can cost a job, and what that means where `scale_in` is left out.

use super::finding::{Finding, Findings};
use crate::control::safety::{self, Safety};
use crate::fleet::{Inspection, KnownMembers, safeguards};
use crate::io::{Services, clock};
use crate::model::{Fleet, HOUR, Queue, Result, SHORT_JOB, Safeguards, ScaleIn, Scaler, Seconds};
use crate::source::{Round, Wishes, sqs};

pub const ASSUMED: &str = "scale_in_assumed";

/// As far as the configured durations tell.
pub fn check_offline(scaler: &Scaler) -> Vec<Finding> {
    let mut findings = Findings::about(&scaler.name);
    let job = scaler.slowest().filter(|&job| job > SHORT_JOB || scaler.scale_in == ScaleIn::Gradual);
    if scaler.is_scale_in_assumed {
        say(Safety::of(job, Safeguards::default(), 0.0), scaler, &mut findings);
    }
    findings.found
}

/// `guard` sees no other jobs, and `drain` is for none of these.
fn is_on_sqs(scaler: &Scaler) -> bool {
    scaler.sources().all(|source| source.sqs().is_some())
}

fn say(safety: Safety, scaler: &Scaler, findings: &mut Findings) {
    let with_guard = "To shrink sooner, run the workers under `backlog-scaler guard`, or set `scale_in`.";
    match (safety, safety.advice().map(|usual| if is_on_sqs(scaler) { with_guard } else { usual })) {
        (Safety::Exposed(Some(_)), Some(fix)) => findings.warning(ASSUMED, safety.finding(), fix),
        (_, Some(advice)) => findings.note(ASSUMED, format!("{} {advice}", safety.finding())),
        (_, None) => findings.note(ASSUMED, safety.finding()),
    }
}

/// With `has_guard`, whatever is wrong with it has been said.
pub async fn check(
    (services, round, fleets): (&Services, &Round<'_>, &Inspection<'_>),
    scaler: &Scaler,
    fleet: &Fleet,
    has_guard: bool,
    findings: &mut Findings<'_>,
) -> Result<()> {
    let is_guarded = has_guard && is_on_sqs(scaler);
    let look = async || -> Result<Safeguards> {
        let reading = fleets.read(fleet, &mut KnownMembers::default()).await?;
        Ok(reading.with(safeguards::read(&services.aws, fleet).await?))
    };
    if scaler.is_scale_in_assumed {
        let mut job = Some(0.0_f64);
        for queue in &scaler.queues {
            job = job.zip(job_length(services, round, scaler, queue).await?).map(|(a, b)| a.max(b));
        }
        let seen = if job.is_some_and(|job| job <= SHORT_JOB) { Safeguards::default() } else { look().await? };
        match Safety::of(job, seen, 0.0) {
            exposed @ Safety::Exposed(_) if is_guarded && !scaler.runs_tasks() => {
                let then = "That changes whenever `guard` is seen to protect the busy workers.";
                findings.note(ASSUMED, format!("{} {then}", exposed.finding()));
            }
            exposed @ Safety::Exposed(_) if is_guarded => findings.note(ASSUMED, exposed.finding()),
            safety => say(safety, scaler, findings),
        }
    } else if let Some(job) = scaler.slowest().filter(|&job| job > SHORT_JOB && scaler.scale_in == ScaleIn::Gradual) {
        // Whoever chose `gradual` is trusted to keep a short hook alive.
        let seen = look().await?;
        let has_hook = matches!(fleet, Fleet::Asg(_)) && seen.time_to_finish > 0.0;
        if !is_guarded && !has_hook && matches!(Safety::of(Some(job), seen, 0.0), Safety::Exposed(_)) {
            let text = format!("A job may take {}, and nothing in sight keeps scale-in from killing it.", Seconds(job));
            let fix = if is_on_sqs(scaler) {
                "Run the workers under `backlog-scaler guard`, with what `stack --guard` writes; or use `scale_in: when-idle`."
            } else {
                "Have busy workers protect themselves, add a lifecycle hook or a stopTimeout, or use `scale_in: drain` or `when-idle`."
            };
            findings.warning("unprotected_jobs", text, fix);
        }
    }
    Ok(())
}

async fn job_length(services: &Services, round: &Round<'_>, scaler: &Scaler, queue: &Queue) -> Result<Option<f64>> {
    let now = clock::now();
    Ok(match (queue.slowest(), queue.source.sqs()) {
        (Some(stated), _) => Some(stated),
        (None, Some(queue)) => safety::measured(None, &sqs::history(&services.aws, queue, now - HOUR, now).await?),
        (None, None) => safety::measured(round.read(&queue.source, Wishes::of(scaler)).await?.timing, &[]),
    })
}
