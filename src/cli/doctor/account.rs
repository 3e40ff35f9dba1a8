//! The checks that read the account.

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use aws_sdk_sqs::types::QueueAttributeName;

use super::finding::{Finding, Findings};
use super::{settings, wiring};
use crate::config::{Config, EcsService, EcsTasks, Fleet, ScaleIn, Scaler, Seconds, Series, Source, Statistic};
use crate::fleet::{asg, policy};
use crate::io::aws::Aws;
use crate::io::clock::{self, Deadline, each};
use crate::model::failure::{Explain, Result};
use crate::model::reason::Code;
use crate::source::{redis, sqs};
use crate::tick::report::Outcome;
use crate::tick::services::Services;
use crate::tick::{self, Engine, Options};

/// A metric with no value for this long has gone quiet, in seconds.
const QUIET: f64 = 600.0;

/// A worker that is being removed gets two minutes at most, unless it is protected.
const LONG_JOB: f64 = 120.0;

pub async fn check(services: Services, config: &Config) -> Vec<Finding> {
    // A dry run makes every read that the function makes.
    let mut engine = Engine::new(services);
    let report = engine.tick(config, Options::once(true)).await;
    let services = &engine.services;

    let scalers = config.scalers.iter().map(|scaler| (Some(scaler), scaler.series(&config.namespace)));
    let clusters = config.clusters.iter().map(|cluster| (None, cluster.series(&config.namespace)));
    let gauges = config.gauges.iter().map(|gauge| (None, gauge.series(&config.namespace)));
    let entries = scalers.chain(clusters).chain(gauges).zip(report.outcomes());
    let found = each(entries, async |((scaler, series), outcome)| {
        let mut findings = Findings::about(&outcome.name);
        from_dry_run(outcome, &mut findings);
        check_published(&services.aws, &series, &mut findings).await;
        if let Some(scaler) = scaler {
            if outcome.counts.is_some() {
                check_sources(services, scaler, &mut findings).await;
            }
            if let Some(fleet) = scaler.fleet.as_ref().filter(|_| outcome.fleet.is_some()) {
                check_fleet(&services.aws, config, scaler, fleet, &mut findings).await;
            }
        }
        findings.found
    });
    found.await.into_iter().flatten().collect()
}

fn from_dry_run(outcome: &Outcome, findings: &mut Findings) {
    outcome.errors.iter().for_each(|failure| findings.unreadable(failure.clone()));
    for reason in outcome.reasons.iter().filter(|reason| reason.code == Code::Fallback) {
        findings.warning("on_fallback", &reason.text, "Mend the reading from New Relic.");
    }
}

async fn check_published(aws: &Aws, series: &Series, findings: &mut Findings<'_>) {
    let now = clock::now();
    if findings
        .keep(aws.minutes(series, Statistic::Maximum, now - QUIET, now).await)
        .is_some_and(|minutes| minutes.is_empty())
    {
        let text = format!("Nothing has been published to {series} for ten minutes.");
        findings.error("metric_quiet", text, "Deploy the function with this configuration, or read its log.");
    }
}

async fn check_sources(services: &Services, scaler: &Scaler, findings: &mut Findings<'_>) {
    for source in &scaler.sources {
        match (source, settings::slowest(scaler)) {
            (Source::Sqs(queue), Some(slowest)) => {
                let timeout =
                    findings.keep(sqs::numbers(services, queue, [QueueAttributeName::VisibilityTimeout]).await);
                if let Some((_, [timeout])) = timeout.filter(|(_, [timeout])| (*timeout as f64) < slowest) {
                    let slowest = Seconds(slowest);
                    let text = format!(
                        "The {source} hands a message out again after {timeout} s, but a job may take {slowest}."
                    );
                    findings.warning(
                        "short_visibility",
                        text,
                        "Raise its visibility timeout, unless workers extend it.",
                    );
                }
            }
            (Source::Redis(queue), _) => {
                let exists = redis::any_key_exists(services, queue, Deadline::after(tick::LONGEST)).await;
                if findings.keep(exists) == Some(false) {
                    let text =
                        format!("None of the keys {:?} exists, so the {source} reads as empty.", redis::keys(queue));
                    findings.warning(
                        "no_keys",
                        text,
                        "Unless it is empty, check `layout`, `queue`, `prefix` and the database.",
                    );
                }
            }
            _ => {}
        }
    }
}

async fn check_fleet(aws: &Aws, config: &Config, scaler: &Scaler, fleet: &Fleet, findings: &mut Findings<'_>) {
    if let Some(policies) = findings.keep(policy::list(aws, fleet, None).await) {
        wiring::check_policies(config, scaler, &policies, findings);
    }
    let shrinks_while_busy = matches!(scaler.scale_in, None | Some(ScaleIn::Gradual));
    let long_job = settings::slowest(scaler).filter(|&slowest| slowest > LONG_JOB && shrinks_while_busy);
    let is_protected = match fleet {
        Fleet::Asg(group) => check_group(aws, scaler, &group.name, long_job, findings).await,
        Fleet::EcsService(service) => check_service(aws, scaler, service, long_job, findings).await,
        Fleet::EcsTasks(tasks) => has_time_to_stop(aws, tasks, long_job).await,
    };
    if let Some((slowest, false)) = long_job.zip(findings.keep(is_protected)) {
        let text = format!("A job may take {}, and nothing in sight keeps scale-in from killing it.", Seconds(slowest));
        let fix = "Have busy workers protect themselves, add a lifecycle hook or a stopTimeout, or use `scale_in: when-idle`.";
        findings.warning("unprotected_jobs", text, fix);
    }
}

/// Returns whether a long job, if there is one, would survive scale-in.
async fn check_group(
    aws: &Aws,
    scaler: &Scaler,
    name: &str,
    long_job: Option<f64>,
    findings: &mut Findings<'_>,
) -> Result<bool> {
    let group = asg::describe_one(aws, name).await?;
    let state = asg::state(name, &group)?;
    wiring::check_bounds(scaler, state.min, state.max, findings);
    let suspended: Vec<_> = group.suspended_processes().iter().filter_map(|process| process.process_name()).collect();
    wiring::check_suspended(scaler, &suspended, findings);

    let mut protections = group.instances().iter().map(|instance| instance.protected_from_scale_in);
    if long_job.is_none()
        || group.new_instances_protected_from_scale_in == Some(true)
        || protections.any(|is| is == Some(true))
    {
        return Ok(true);
    }
    let reply = aws.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(name).send().await;
    let reply = reply.explain("autoscaling:DescribeLifecycleHooks", asg::label(&[name]))?;
    Ok(reply
        .lifecycle_hooks()
        .iter()
        .any(|hook| hook.lifecycle_transition() == Some("autoscaling:EC2_INSTANCE_TERMINATING")))
}

/// Returns whether a long job, if there is one, would survive scale-in.
async fn check_service(
    aws: &Aws,
    scaler: &Scaler,
    service: &EcsService,
    long_job: Option<f64>,
    findings: &mut Findings<'_>,
) -> Result<bool> {
    let id = service.resource_id();
    let (mut min, mut max) = (0, None);
    if scaler.is_tracked() {
        let request =
            aws.application_autoscaling().describe_scalable_targets().service_namespace(ServiceNamespace::Ecs);
        let reply =
            request.resource_ids(&id).send().await.explain("application-autoscaling:DescribeScalableTargets", &id)?;
        if let Some(target) = reply.scalable_targets().first() {
            (min, max) = (target.min_capacity.unsigned_abs(), Some(target.max_capacity.unsigned_abs()));
        }
    }
    wiring::check_bounds(scaler, min, max, findings);
    if long_job.is_none() {
        return Ok(true);
    }
    for batch in aws.list_tasks(&service.cluster, |list| list.service_name(&service.name.0)).await?.chunks(10) {
        let request = aws.ecs().get_task_protection().cluster(&service.cluster.0).set_tasks(Some(batch.to_vec()));
        if request
            .send()
            .await
            .explain("ecs:GetTaskProtection", &id)?
            .protected_tasks()
            .iter()
            .any(|task| task.protection_enabled)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn has_time_to_stop(aws: &Aws, tasks: &EcsTasks, long_job: Option<f64>) -> Result<bool> {
    let Some(slowest) = long_job else { return Ok(true) };
    let reply = aws.ecs().describe_task_definition().task_definition(&tasks.task_definition.0).send().await;
    let definition = reply.explain("ecs:DescribeTaskDefinition", &tasks.task_definition)?.task_definition;
    let containers = definition.and_then(|definition| definition.container_definitions).unwrap_or_default();
    Ok(containers.iter().any(|container| container.stop_timeout.is_some_and(|seconds| f64::from(seconds) >= slowest)))
}
