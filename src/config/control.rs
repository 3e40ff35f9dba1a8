//! Who turns a backlog into a fleet size.

use schemars::JsonSchema;
use serde::Deserialize;

use super::document::Node;
use super::problem::{Problem, require};
use super::seconds::Seconds;

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// Publish the metric; a target-tracking policy sizes the fleet.
    #[default]
    Publish,
    /// Size the fleet so that messages finish within `latency`.
    Direct,
    /// As publish, and keep the policy's target in step with the measured duration.
    Retarget(Retarget),
    /// Add and remove a fixed number of workers at two thresholds.
    Steps(Steps),
}

impl Control {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Publish => "publish",
            Self::Direct => "direct",
            Self::Retarget(_) => "retarget",
            Self::Steps(_) => "steps",
        }
    }

    pub fn resizes(&self) -> bool {
        matches!(self, Self::Direct | Self::Steps(_))
    }

    pub fn learns(&self) -> bool {
        matches!(self, Self::Direct | Self::Retarget(_))
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retarget {
    /// The name of the fleet's target-tracking policy.
    pub policy: String,
    /// How often the target is worked out again. Thirty minutes if left out.
    pub every: Option<Seconds>,
    pub min_target: Option<f64>,
    pub max_target: Option<f64>,
}

impl Retarget {
    pub fn every(&self) -> f64 {
        self.every.map_or(1800.0, |every| every.0)
    }

    pub fn bound(&self, target: f64) -> f64 {
        target.max(self.min_target.unwrap_or(0.0)).min(self.max_target.unwrap_or(f64::MAX))
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        require(!self.policy.trim().is_empty(), "policy", "cannot be empty")?;
        require(self.every() >= 60.0, "every", "must be 1m or more")?;
        let lowest = self.min_target.unwrap_or(f64::MIN_POSITIVE);
        let ordered = self.max_target.is_none_or(|highest| highest > 0.0 && highest >= lowest);
        require(ordered, "max_target", "must be above 0 and no less than `min_target`")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Steps {
    /// A Parameter Store parameter holding any of the other keys, as YAML or JSON. Read at each tick.
    pub parameter: Option<String>,
    /// The least size while the backlog is not below `scale_in_below`.
    pub desired: Option<u32>,
    pub min: Option<u32>,
    pub max: Option<u32>,
    /// In messages.
    pub scale_out_above: Option<f64>,
    /// In messages.
    pub scale_in_below: Option<f64>,
    /// One if left out.
    pub increment: Option<u32>,
    /// Five minutes if left out.
    pub cooldown: Option<Seconds>,
}

/// [`Steps`] with nothing missing and nothing contradictory.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct StepRule {
    pub desired: u32,
    pub min: u32,
    pub max: u32,
    pub scale_out_above: f64,
    pub scale_in_below: f64,
    pub increment: u32,
    pub cooldown: f64,
}

impl Steps {
    pub fn parameter(&self) -> Option<&str> {
        self.parameter.as_deref().map(|name| name.strip_prefix("ssm:").unwrap_or(name))
    }

    pub fn rule(&self) -> Result<StepRule, Problem> {
        self.over(&Self::default())
    }

    /// The rule with the settings in the text of `parameter` laid over these.
    pub fn rule_with(&self, live: &str) -> Result<StepRule, Problem> {
        let node = Node::parse(live)?;
        Self::deserialize(&node).and_then(|live| live.over(self)).map_err(|p| p.located("its value", &node))
    }

    fn over(&self, base: &Self) -> Result<StepRule, Problem> {
        let missing = <Problem as serde::de::Error>::missing_field;
        let min = self.min.or(base.min).unwrap_or(0);
        let rule = StepRule {
            desired: self.desired.or(base.desired).unwrap_or(min),
            min,
            max: self.max.or(base.max).ok_or_else(|| missing("max"))?,
            scale_out_above: self.scale_out_above.or(base.scale_out_above).ok_or_else(|| missing("scale_out_above"))?,
            scale_in_below: self.scale_in_below.or(base.scale_in_below).ok_or_else(|| missing("scale_in_below"))?,
            increment: self.increment.or(base.increment).unwrap_or(1),
            cooldown: self.cooldown.or(base.cooldown).map_or(300.0, |cooldown| cooldown.0),
        };
        require(rule.min <= rule.max, "min", "cannot be above `max`")?;
        require((rule.min..=rule.max).contains(&rule.desired), "desired", "must be from `min` to `max`")?;
        require(rule.scale_in_below <= rule.scale_out_above, "scale_in_below", "cannot be above `scale_out_above`")?;
        require(rule.increment > 0, "increment", "must be 1 or more")?;
        require(rule.cooldown >= 10.0, "cooldown", "must be 10s or more, or a repeated tick would step twice")?;
        Ok(rule)
    }
}
