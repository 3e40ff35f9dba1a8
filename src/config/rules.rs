//! The rules across a scaler's fields.

use super::problem::{Problem, require};
use super::queue::is_plain_name;
use super::series::{check_label, check_metric};
use super::{Control, DurationFrom, Fleet, Scaler};
use crate::metric::Promise;

const MOST_SOURCES: usize = 100;

const CHOOSE_SCALE_IN: &str = "missing. AWS picks the worker to remove, busy or not, so choose: `gradual` for \
    workers that finish or protect what they hold, or jobs that are cheap to repeat; `when-idle` to shrink only \
    while nothing runs; or `never`";

impl Scaler {
    pub fn check(&self, interval: f64) -> Result<(), Problem> {
        check_label("name", &self.name, 255)?;
        let sources = self.sources.len();
        require((1..=MOST_SOURCES).contains(&sources), "sources", format!("list 1 to {MOST_SOURCES}"))?;
        for (index, source) in self.sources.iter().enumerate() {
            source.check().map_err(|problem| problem.under(index).under("sources"))?;
        }
        self.fleet.iter().try_for_each(Fleet::check).map_err(|problem| problem.under("fleet"))?;
        let series = self.series("");
        check_metric(&series.name, &series.dimensions).map_err(|problem| problem.under("metric"))?;
        let clashes = self.extras().any(|extra| self.extra_series("", extra) == series);
        require(!clashes, "metric.name", "this scaler publishes another metric by that name; pick a different one")?;
        if let DurationFrom::Metric(series) = &self.duration_from {
            check_metric(&series.name, &series.dimensions).map_err(|problem| problem.under("duration_from.metric"))?;
        }
        self.check_numbers()?;
        self.check_control()?;
        self.check_promise(interval)
    }

    fn check_numbers(&self) -> Result<(), Problem> {
        require(self.count.as_ref().is_none_or(|c| !c.is_empty()), "count", "list waiting, running or delayed")?;
        require(self.concurrency != Some(0), "concurrency", "must be 1 or more")?;
        require(self.target.is_none_or(|target| target >= 1e-6), "target", "must be above 0")?;
        for (key, time) in [("latency", self.latency), ("duration", self.duration), ("longest", self.longest)] {
            require(time.is_none_or(|time| time.0 >= 1e-6), key, "must be above 0")?;
        }
        require(self.longest.is_none() || self.longest >= self.duration, "longest", "cannot be below `duration`")?;
        require(self.max.is_none() || self.min <= self.max, "min", "cannot be above `max`")
    }

    fn check_control(&self) -> Result<(), Problem> {
        let needed = "missing; this `control` needs it";
        require(self.control == Control::Publish || self.fleet.is_some(), "fleet", needed)?;
        if self.control.learns() {
            require(self.latency.is_some(), "latency", needed)?;
            require(self.duration.is_some(), "duration", "missing; this `control` needs a first guess")?;
        }
        require(!self.control.resizes() || self.scale_in.is_some(), "scale_in", CHOOSE_SCALE_IN)?;
        let can_mark_tasks = is_plain_name(&self.name) && self.name.len() <= 100;
        let marks = "it marks the scaler's tasks, so use up to 100 letters, digits, - and _";
        require(!self.runs_tasks() || can_mark_tasks, "name", marks)?;
        match &self.control {
            Control::Publish => Ok(()),
            Control::Direct => {
                require(!self.is_on_ecs() || self.max.is_some(), "max", "missing; ECS has no maximum of its own")
            }
            Control::Retarget(retarget) => {
                require(!self.runs_tasks(), "control", "standalone tasks have no policy; use direct or steps")?;
                retarget.check().map_err(|problem| problem.under("control.retarget"))
            }
            Control::Steps(steps) if steps.parameter.is_some() => Ok(()),
            Control::Steps(steps) => steps.rule().map(drop).map_err(|problem| problem.under("control.steps")),
        }
    }

    fn check_promise(&self, interval: f64) -> Result<(), Problem> {
        let Some(promise) = Promise::of(self, interval) else { return Ok(()) };
        match self.control {
            Control::Direct => require(self.latency > self.duration, "latency", "must be longer than `duration`"),
            Control::Steps(_) => Ok(()),
            Control::Publish if self.target.is_some() || self.fleet.is_none() => Ok(()),
            Control::Publish | Control::Retarget(_) => {
                let faster = if self.is_on_ecs() || interval <= 10.0 { "" } else { "`interval: 10s`, " };
                let ways_out = format!("Use `control: direct`, {faster}or a longer latency");
                require(promise.time_to_wait() > 0.0, "latency", format!("{promise} leaves no time. {ways_out}"))
            }
        }
    }
}
