//! The items of `clusters`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::fleet::check_group_name;
use super::problem::{Problem, require};
use super::series::check_label;
use crate::model::{Cluster, EcsName, Seconds, Series, dimension};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Cluster")]
pub struct ClusterKeys {
    name: String,
    cluster: EcsName,
    /// The Auto Scaling group that the hosts belong to.
    asg: String,
    /// Reached when CPU or memory is above half of it, in percent. 100 if left out.
    scale_out_above: Option<f64>,
    /// Reached when CPU and memory are both below half of it, in percent. 60 if left out.
    scale_in_below: Option<f64>,
    /// How long the load must stay low before a host is drained. Ten minutes if left out.
    low_for: Option<Seconds>,
    /// A drain that takes longer is undone. Thirty minutes if left out.
    drain_timeout: Option<Seconds>,
    /// Publish, and change no host.
    #[serde(default)]
    shadow: bool,
}

impl ClusterKeys {
    pub fn resolve(self, namespace: &str) -> Result<Cluster, Problem> {
        let cluster = Cluster {
            series: Series::new(namespace, "CPUMemoryUtilizationNormalized", dimension("ClusterName", &self.cluster.0)),
            name: self.name,
            cluster: self.cluster,
            asg: self.asg,
            scale_out_above: self.scale_out_above.unwrap_or(100.0),
            scale_in_below: self.scale_in_below.unwrap_or(60.0),
            low_for: self.low_for.map_or(600.0, |time| time.0),
            drain_timeout: self.drain_timeout.map_or(1800.0, |time| time.0),
            shadow: self.shadow,
        };
        check_label("name", &cluster.name, 255)?;
        check_group_name("asg", &cluster.asg)?;
        require(cluster.scale_in_below < cluster.scale_out_above, "scale_in_below", "must be below `scale_out_above`")?;
        require((60.0..=43_200.0).contains(&cluster.low_for), "low_for", "must be from 1m to 12h")?;
        require(cluster.drain_timeout >= 120.0, "drain_timeout", "must be 2m or more")?;
        Ok(cluster)
    }
}
