//! The EC2 hosts under an ECS cluster.

use schemars::JsonSchema;
use serde::Deserialize;

use super::fleet::check_group_name;
use super::problem::{Problem, require};
use super::series::check_label;
use super::{EcsName, Seconds, Series, dimension};

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    pub name: String,
    pub cluster: EcsName,
    /// The Auto Scaling group that the hosts belong to.
    pub asg: String,
    /// Reached when CPU or memory is above half of it, in percent. 100 if left out.
    pub scale_out_above: Option<f64>,
    /// Reached when CPU and memory are both below half of it, in percent. 60 if left out.
    pub scale_in_below: Option<f64>,
    /// How long the load must stay low before a host is drained. Ten minutes if left out.
    pub low_for: Option<Seconds>,
    /// A drain that takes longer is undone. Thirty minutes if left out.
    pub drain_timeout: Option<Seconds>,
    /// Publish, and change no host.
    #[serde(default)]
    pub shadow: bool,
}

impl Cluster {
    pub fn scale_out_above(&self) -> f64 {
        self.scale_out_above.unwrap_or(100.0)
    }

    pub fn scale_in_below(&self) -> f64 {
        self.scale_in_below.unwrap_or(60.0)
    }

    pub fn low_for(&self) -> f64 {
        self.low_for.map_or(600.0, |time| time.0)
    }

    pub fn drain_timeout(&self) -> f64 {
        self.drain_timeout.map_or(1800.0, |time| time.0)
    }

    pub fn series(&self, namespace: &str) -> Series {
        Series::new(namespace, "CPUMemoryUtilizationNormalized", dimension("ClusterName", &self.cluster.0))
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        check_label("name", &self.name, 255)?;
        check_group_name("asg", &self.asg)?;
        require(self.scale_in_below() < self.scale_out_above(), "scale_in_below", "must be below `scale_out_above`")?;
        require((60.0..=43_200.0).contains(&self.low_for()), "low_for", "must be from 1m to 12h")?;
        require(self.drain_timeout() >= 120.0, "drain_timeout", "must be 2m or more")
    }
}
