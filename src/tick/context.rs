//! What a control mode reads beyond the counts and the fleet. `publish` reads none of it.

use futures_util::future::{OptionFuture, try_join_all};

use super::Tick;
use super::scaler::State;
use crate::config::{Control, DurationFrom, Extra, Fleet, Scaler, Source, Statistic, StepRule, Steps};
use crate::control::{Memory, duration};
use crate::fleet;
use crate::fleet::policy::{self, Policy};
use crate::io::aws::cloudwatch;
use crate::model::failure::{Failure, Result};
use crate::model::observation::{Minute, Time, Timing};
use crate::source::sqs;

/// Each part is absent where the mode does not need it at this tick.
#[derive(Default)]
pub struct Context {
    pub past: Option<Result<Past>>,
    pub recalled: Option<Result<Recalled>>,
    pub policy: Option<Result<Policy>>,
    pub steps: Option<Result<(StepRule, Option<Time>)>>,
}

#[derive(Default)]
pub struct Past {
    /// For each source, in order. Empty unless it is on SQS.
    pub minutes: Vec<Vec<Minute>>,
    pub timings: Vec<Timing>,
}

/// What the scaler itself published before its memory was lost.
pub struct Recalled {
    pub demand: Vec<(Time, u32)>,
    pub ordered: Option<u32>,
}

pub async fn read(tick: Tick<'_>, state: &State, follows_another: bool) -> Context {
    match &state.scaler.fleet {
        Some(fleet) if state.scaler.control != Control::Publish => {
            Box::pin(read_for_control(tick, state, fleet, follows_another)).await
        }
        _ => Context::default(),
    }
}

async fn read_for_control(tick: Tick<'_>, state: &State, fleet: &Fleet, follows_another: bool) -> Context {
    let (scaler, by) = (&state.scaler, tick.read_by);
    let needs_past = scaler.control.learns() && !(follows_another && state.past.is_some());
    let needs_recall = scaler.control.resizes() && state.memory.is_cold(tick.now);
    let series = scaler.series(&tick.config.namespace);
    let (retarget, steps) = match &scaler.control {
        Control::Retarget(retarget) => (Some(retarget), None),
        Control::Steps(steps) => (None, Some(steps)),
        Control::Publish | Control::Direct => (None, None),
    };
    let (past, recalled, policy, steps) = tokio::join!(
        OptionFuture::from(needs_past.then(|| by.limit(cloudwatch::READ, "the queue's metrics", past(tick, scaler)))),
        OptionFuture::from(needs_recall.then(|| by.limit(
            cloudwatch::READ,
            "the scaler's own metrics",
            recall(tick, scaler)
        ))),
        OptionFuture::from(retarget.map(|retarget| {
            by.limit(
                "reading the policy",
                fleet,
                policy::tracking(&tick.services.aws, fleet, &retarget.policy, &series),
            )
        })),
        OptionFuture::from(steps.map(|steps| by.limit(
            "reading the steps",
            fleet,
            step_rule(tick, scaler, fleet, steps)
        ))),
    );
    Context { past, recalled, policy, steps }
}

async fn past(tick: Tick<'_>, scaler: &Scaler) -> Result<Past> {
    let from = tick.now - duration::horizon(scaler);
    let minutes = try_join_all(scaler.sources.iter().map(async |source| match source {
        Source::Sqs(queue) if scaler.reads_queue_history() => sqs::history(tick.services, queue, from, tick.now).await,
        _ => Ok(Vec::new()),
    }));
    let timings = async {
        let DurationFrom::Metric(series) = &scaler.duration_from else { return Ok(Vec::new()) };
        tick.services.aws.timings(series, from, tick.now).await
    };
    let (minutes, timings) = tokio::try_join!(minutes, timings)?;
    Ok(Past { minutes, timings })
}

async fn recall(tick: Tick<'_>, scaler: &Scaler) -> Result<Recalled> {
    let read = async |extra, needed: bool| {
        if !needed {
            return Ok(Vec::new());
        }
        let series = scaler.extra_series(&tick.config.namespace, extra);
        let points =
            tick.services.aws.minutes(&series, Statistic::Maximum, tick.now - Memory::RECALL, tick.now).await?;
        Ok::<_, Failure>(points.into_iter().map(|(at, workers)| (at, workers as u32)).collect())
    };
    let (demand, wanted) = tokio::try_join!(
        read(Extra::Demand, scaler.control == Control::Direct),
        read(Extra::Wanted, scaler.runs_tasks() && scaler.writes_size()),
    )?;
    Ok(Recalled { demand, ordered: wanted.last().map(|&(_, size)| size) })
}

async fn step_rule(tick: Tick<'_>, scaler: &Scaler, fleet: &Fleet, steps: &Steps) -> Result<(StepRule, Option<Time>)> {
    let aws = &tick.services.aws;
    let rule = async {
        let Some(name) = steps.parameter() else { return Ok(steps.rule()?) };
        steps.rule_with(&aws.parameter(name).await?).map_err(|problem| {
            Failure::new(
                "reading the steps",
                format!("parameter {name:?}"),
                problem,
                "The fleet is held until it is mended",
            )
        })
    };
    tokio::try_join!(rule, fleet::last_resize(aws, &scaler.name, fleet))
}
