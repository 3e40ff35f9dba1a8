//! The EC2 hosts under an ECS cluster.

use derive_more::Display;

use super::fleet::EcsName;
use super::series::Series;

#[derive(Debug, Clone, PartialEq, Display)]
#[display("cluster {cluster}")]
pub struct Cluster {
    pub name: String,
    pub cluster: EcsName,
    /// The Auto Scaling group that the hosts belong to.
    pub asg: String,
    pub series: Series,
    pub scale_out_above: f64,
    pub scale_in_below: f64,
    /// In seconds, as is `drain_timeout`.
    pub low_for: f64,
    pub drain_timeout: f64,
    pub shadow: bool,
}
