//! The checks that read the account.

use indicatif::ProgressBar;
use itertools::Itertools;

use super::finding::{Finding, Findings};
use super::{Reads, alarms, deployed, guard, meanings, queues, scale_in, unlisted, wiring};
use crate::cli::status::tick::Subject;
use crate::config::Config;
use crate::fleet::{Inspection, asg, policy};
use crate::io::aws::Aws;
use crate::io::clock::{self, Deadline, each};
use crate::model::{Bounds, Code, EcsService, Fleet, Mode, Result, Scaler, Series};
use crate::source::Round;

use crate::io::Services;
use crate::tick::{self, Engine, Outcome};

/// `is_deployed` if the configuration came from the function itself.
pub async fn check(services: Services, config: &Config, is_deployed: bool, bar: ProgressBar) -> Vec<Finding> {
    bar.tick();
    // A dry run makes every read that the function makes.
    let mut engine = Engine::new(services);
    let report = engine.tick(config, tick::LONGEST, true).await;
    let (services, deadline) = (&engine.services, Deadline::after(4.0 * tick::LONGEST));
    let round = Round::new(services, &engine.connections, deadline);
    let fleets = Inspection::new(services, &config.scalers, clock::now(), deadline);

    let reads = &Reads { aws: &services.aws, round, fleets };
    let outcomes = report.scalers.iter().take(config.scalers.len()).chain(&report.clusters).chain(&report.gauges);
    let entries = Subject::all_in(config).into_iter().zip(outcomes);
    let found = each(entries, async |(Subject { scaler, series, .. }, outcome)| {
        let mut findings = Findings::about(&outcome.name);
        from_dry_run(outcome, &mut findings);
        check_published(reads.aws, series, &mut findings).await;
        if let Some(scaler) = scaler {
            // Even if the read failed: it may have timed out for want of an index.
            queues::check_indexes(reads, scaler, &mut findings).await;
            if outcome.counts.is_some() {
                queues::check(reads, scaler, &mut findings).await;
            }

            if outcome.fleet.is_some() {
                check_fleet(reads, config, scaler, &mut findings).await;
            }
            if let Some(fallback) = of_fallback_alone(scaler).filter(|_| outcome.fallback_fleet.is_some()) {
                let mut own = Findings::about(&outcome.name);
                check_fleet(reads, config, &fallback, &mut own).await;
                let labelled = |it: Finding| Finding { text: format!("In the fallback: {}", it.text), ..it };
                findings.found.extend(own.found.into_iter().map(labelled));
            }
        }
        bar.inc(1);
        findings.found
    });
    let mut found = found.await.into_iter().concat();
    found.extend(unlisted::check(&reads.round, services, config).await);
    found.extend(alarms::check(reads.aws, config).await);
    if !is_deployed {
        found.extend(deployed::check(services, config).await);
    }
    // After the scalers' own outcomes comes that of the holds, if they could not be read.
    let mut holds = Findings::about("holds");
    for outcome in &report.scalers[config.scalers.len()..] {
        from_dry_run(outcome, &mut holds);
    }
    found.extend(holds.found);
    bar.finish_and_clear();
    found
}

fn from_dry_run(outcome: &Outcome, findings: &mut Findings) {
    for failure in &outcome.errors {
        findings.unreadable(failure.clone());
    }
    if let Some(min) = outcome.fallback_fleet.map(|fleet| fleet.min).filter(|&min| min > 0) {
        let text =
            format!("The fallback's own minimum is {min}, which is paid for even while the first fleet delivers.");
        findings.warning("fallback_minimum", text, "Set it to 0, and use the scaler's `min`.");
    }
    for reason in &outcome.reasons {
        match reason.code {
            Code::Fallback if outcome.fallback_fleet.is_some() => findings.note("fallback_in_use", &reason.text),
            Code::Fallback => findings.warning("on_fallback", &reason.text, "Mend the reading from New Relic."),
            Code::Refused | Code::BudgetLow | Code::OverBudget | Code::Hold | Code::HoldsUnread => {
                meanings::find(&reason.code.name())
                    .inspect(|(code, _, fix)| findings.warning(code, &reason.text, *fix));
            }
            _ => {}
        }
    }
}

async fn check_published(aws: &Aws, series: &Series, findings: &mut Findings) {
    if findings.keep(aws.is_quiet(series).await) == Some(true) {
        let text = format!("Nothing has been published to {series} for ten minutes.");
        let fix = "Deploy the function with this configuration, and give it two minutes. Or read its log.";
        findings.error("metric_quiet", text, fix);
    }
}

/// The scaler as it would be if the fallback were its only fleet.
fn of_fallback_alone(scaler: &Scaler) -> Option<Scaler> {
    let (Mode::Direct { direct, .. }, Some(fallback)) = (&scaler.mode, &scaler.fallback) else { return None };
    Some(Scaler {
        mode: Mode::Direct { fleet: fallback.fleet.clone(), direct: direct.clone() },
        bounds: Bounds { min: 0, max: fallback.max.into_iter().chain(scaler.bounds.max).min() },
        schedules: Vec::new(),
        fallback: None,
        ..scaler.clone()
    })
}

async fn check_fleet(reads: &Reads<'_>, config: &Config, scaler: &Scaler, findings: &mut Findings) {
    let (aws, Some(fleet)) = (reads.aws, scaler.fleet()) else { return };
    let policies = findings.keep(policy::list(aws, fleet, None).await);
    let are_suspended = match fleet {
        Fleet::Asg(group) => check_group(aws, scaler, group, findings).await,
        Fleet::EcsService(service) => check_service(aws, scaler, service, findings).await,
        Fleet::EcsTasks(_) => Ok(false),
    };
    let are_suspended = findings.keep(are_suspended).unwrap_or(false);
    policies.inspect(|policies| wiring::check_policies(config, scaler, policies, are_suspended, findings));
    let has_guard = guard::check(reads, scaler, fleet, findings).await;
    let checked = scale_in::check(reads, scaler, fleet, has_guard, findings).await;
    findings.keep(checked);
}

/// Returns whether its policies are suspended.
async fn check_group(aws: &Aws, scaler: &Scaler, name: &str, findings: &mut Findings) -> Result<bool> {
    let group = asg::describe_one(aws, name).await?;
    let state = asg::state(name, &group)?;
    wiring::check_bounds(scaler, state.min, state.max, findings);
    wiring::check_passed_bounds(scaler, Bounds { min: 0, max: state.max }, findings);
    let suspended: Vec<_> = group.suspended_processes().iter().filter_map(|process| process.process_name()).collect();
    wiring::check_suspended(scaler, &suspended, findings);
    Ok(suspended.contains(&"AlarmNotification"))
}

/// Returns whether its policies are suspended.
async fn check_service(aws: &Aws, scaler: &Scaler, service: &EcsService, findings: &mut Findings) -> Result<bool> {
    let target = policy::scalable_target(aws, service).await?;
    let (bounds, suspended) = target.map(|target| (target.bounds, target.suspended)).unwrap_or_default();
    if scaler.is_tracked() && !scaler.shadow && suspended.contains(&true) {
        findings.error(
            "suspended",
            "Scaling is suspended on the service's scalable target.",
            "Resume it with `register-scalable-target`.",
        );
    }
    if scaler.shadow && suspended == [true, false] {
        let text = "Scale-out is suspended and the scaler is still in shadow, so nobody is growing the service.";
        findings.error(wiring::NOBODY_SCALES, text, wiring::CUT_OVER);
    }
    // The target's bounds hold for policies, but not for a size that is set outright.
    let binding = if scaler.is_tracked() { bounds } else { Bounds::default() };
    wiring::check_bounds(scaler, binding.min, binding.max, findings);
    wiring::check_passed_bounds(scaler, bounds, findings);
    Ok(suspended == [true; 2])
}
