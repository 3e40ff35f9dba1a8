//! The `control` key: who turns a backlog into a fleet size, and what each choice requires.

use schemars::JsonSchema;
use serde::Deserialize;

use super::document::Node;
use super::problem::{Problem, Under, missing, require};
use crate::model::{
    Direct, DurationFrom, Fleet, Mode, Promise, Queue, QueueGroup, Retarget, Seconds, StepKeys, StepRule, Steps,
    policy_period,
};

const NEEDED: &str = "this `control` needs it";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Control")]
pub enum ControlKeys {
    /// Publish the metric; a target-tracking policy sizes the fleet.
    #[default]
    Publish,
    /// Size the fleet so that messages finish within `latency`.
    Direct,
    /// As publish, and keep the policy's target in step with the measured duration.
    Retarget(RetargetKeys),
    /// Add and remove a fixed number of workers at two thresholds.
    Steps(StepKeys),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Retarget")]
pub struct RetargetKeys {
    /// The name of the fleet's target-tracking policy.
    policy: String,
    /// How often the target is worked out again. Thirty minutes if left out.
    every: Option<Seconds>,
    min_target: Option<f64>,
    max_target: Option<f64>,
}

/// The scaler's other settings, as far as a mode draws on them.
pub struct ModeInputs<'a> {
    pub queues: &'a [Queue],
    pub interval: f64,
    pub startup: Option<f64>,
    pub target: Option<f64>,
    pub max: Option<u32>,
    pub on_time: Option<f64>,
    pub duration_from: DurationFrom,
}

impl ControlKeys {
    pub fn resolve(self, fleet: Option<Fleet>, inputs: &ModeInputs) -> Result<Mode, Problem> {
        let only_direct = "it needs spare workers, which only `control: direct` can keep";
        require(inputs.on_time.is_none() || matches!(self, Self::Direct), "on_time", only_direct)?;
        let Some(fleet) = fleet else {
            return if matches!(self, Self::Publish) { Ok(Mode::Count) } else { Err(missing("fleet", NEEDED)) };
        };
        Ok(match self {
            Self::Publish => {
                let promise = inputs.pooled().ok().map(|group| inputs.promise(&group, &fleet));
                if let (Some(promise), None) = (promise, inputs.target) {
                    check_time(promise, &fleet)?;
                }
                Mode::Publish { fleet, target: inputs.target, promise }
            }
            Self::Direct => {
                let groups = inputs.groups()?;
                let has_max = fleet.abilities().has_maximum || inputs.max.is_some();
                require(has_max, "max", "missing; ECS has no maximum of its own")?;
                Mode::Direct { fleet, direct: Direct { groups, on_time: inputs.on_time } }
            }
            Self::Retarget(keys) => {
                let group = inputs.pooled()?;
                require(
                    fleet.abilities().keeps_size,
                    "control",
                    "standalone tasks have no policy; use direct or steps",
                )?;
                let promise = inputs.promise(&group, &fleet);
                let first_target = inputs.target.unwrap_or(promise.target());
                let retarget = keys.resolve(group, promise, first_target).under("control.retarget")?;
                check_time(promise, &fleet)?;
                Mode::Retarget { fleet, retarget }
            }
            Self::Steps(keys) => Mode::Steps { fleet, steps: steps(keys).under("control.steps")? },
        })
    }
}

impl ModeInputs<'_> {
    fn group(&self, places: Vec<usize>) -> Result<QueueGroup, Problem> {
        let queues = || places.iter().map(|&place| &self.queues[place]);
        let latency = queues().filter_map(|queue| queue.latency).reduce(f64::min);
        let guess = queues().filter_map(|queue| queue.duration).reduce(f64::max);
        Ok(QueueGroup {
            label: self.queues[places[0]].label.clone(),
            latency: latency.ok_or_else(|| missing("latency", NEEDED))?,
            guess: guess.ok_or_else(|| missing("duration", "this `control` needs a first guess"))?,
            longest: queues().filter_map(|queue| queue.longest).reduce(f64::max),
            duration_from: self.duration_from.clone(),
            places,
        })
    }

    /// A policy has one target, so it is given the tightest latency and the longest duration.
    fn pooled(&self) -> Result<QueueGroup, Problem> {
        self.group((0..self.queues.len()).collect())
    }

    fn groups(&self) -> Result<Vec<QueueGroup>, Problem> {
        let times = |place: &usize| (self.queues[*place].latency, self.queues[*place].duration);
        let mut places: Vec<_> = (0..self.queues.len()).collect();
        places.sort_by(|a, b| times(a).partial_cmp(&times(b)).unwrap_or(a.cmp(b)));
        let groups = places.chunk_by(|a, b| times(a) == times(b)).map(|places| {
            let group = self.group(places.to_vec())?;
            let whose = if places.len() < self.queues.len() { format!(" for {}", group.label) } else { String::new() };
            require(group.latency > group.guess, "latency", format!("must be longer than `duration`{whose}"))?;
            Ok(group)
        });
        let groups = groups.collect::<Result<Vec<_>, Problem>>()?;
        let is_one_metric = groups.len() > 1 && self.duration_from.is_metric();
        require(!is_one_metric, "duration_from", "one metric cannot time queues that differ; use `queue` or `config`")?;
        Ok(groups)
    }

    fn promise(&self, group: &QueueGroup, fleet: &Fleet) -> Promise {
        let period = policy_period(Some(fleet), self.interval);
        Promise { latency: group.latency, duration: group.guess, startup: self.startup, period }
    }
}

fn check_time(promise: Promise, fleet: &Fleet) -> Result<(), Problem> {
    let faster = if policy_period(Some(fleet), 10.0) < promise.period { "`interval: 10s`, " } else { "" };
    let ways_out = format!("Use `control: direct`, {faster}or a longer latency");
    require(promise.time_to_wait() > 0.0, "latency", format!("{promise} leaves no time. {ways_out}"))
}

impl RetargetKeys {
    fn resolve(self, group: QueueGroup, promise: Promise, first_target: f64) -> Result<Retarget, Problem> {
        let (min_target, max_target) = (self.min_target.unwrap_or(0.0), self.max_target.unwrap_or(f64::MAX));
        let every = self.every.map_or(1800.0, |every| every.0);
        require(!self.policy.trim().is_empty(), "policy", "cannot be empty")?;
        require(every >= 60.0, "every", "must be 1m or more")?;
        let ordered = max_target > 0.0 && max_target >= min_target;
        require(ordered, "max_target", "must be above 0 and no less than `min_target`")?;
        Ok(Retarget { policy: self.policy, every, first_target, min_target, max_target, promise, group })
    }
}

fn steps(mut base: StepKeys) -> Result<Steps, Problem> {
    Ok(match base.parameter.take() {
        Some(name) => Steps::Live { parameter: name.trim_start_matches("ssm:").to_owned(), base },
        None => Steps::Fixed(complete(&base, &StepKeys::default())?),
    })
}

/// The rule with the keys in a parameter's text laid over `base`.
pub fn step_rule(base: &StepKeys, live: &str) -> Result<StepRule, Problem> {
    let node = Node::parse(live)?;
    let rule = StepKeys::deserialize(&node).and_then(|live| complete(&live, base));
    rule.map_err(|problem| problem.located("its value", &node))
}

/// What `given` leaves out is taken from `base`.
fn complete(given: &StepKeys, base: &StepKeys) -> Result<StepRule, Problem> {
    let min = given.min.or(base.min).unwrap_or(0);
    let rule = StepRule {
        desired: given.desired.or(base.desired).unwrap_or(min),
        min,
        max: given.max.or(base.max).ok_or_else(|| missing("max", "add it"))?,
        scale_out_above: given
            .scale_out_above
            .or(base.scale_out_above)
            .ok_or_else(|| missing("scale_out_above", "add it"))?,
        scale_in_below: given
            .scale_in_below
            .or(base.scale_in_below)
            .ok_or_else(|| missing("scale_in_below", "add it"))?,
        increment: given.increment.or(base.increment).unwrap_or(1),
        cooldown: given.cooldown.or(base.cooldown).map_or(300.0, |cooldown| cooldown.0),
    };
    require(rule.min <= rule.max, "min", "cannot be above `max`")?;
    require((rule.min..=rule.max).contains(&rule.desired), "desired", "must be from `min` to `max`")?;
    require(rule.scale_in_below <= rule.scale_out_above, "scale_in_below", "cannot be above `scale_out_above`")?;
    require(rule.increment > 0, "increment", "must be 1 or more")?;
    require(rule.cooldown >= 10.0, "cooldown", "must be 10s or more, or a repeated tick would step twice")?;
    Ok(rule)
}
