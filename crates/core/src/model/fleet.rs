//! The workers that a scaler counts, and may resize.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::is_plain_name;
use super::series::{Series, Statistic, dimension};
use super::time::Time;

/// The termination hook that `stack` writes, and `guard` serves.
pub const GUARD_HOOK: &str = "backlog-scaler-guard";

#[derive(Debug, Clone, PartialEq, Eq, Hash, Display, strum::EnumIs)]
pub enum Fleet {
    /// An Auto Scaling group, by name.
    #[display("group {_0:?}")]
    Asg(String),
    EcsService(EcsService),
    EcsTasks(EcsTasks),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, JsonSchema, Display)]
#[serde(deny_unknown_fields)]
#[display("service {cluster}/{name}")]
pub struct EcsService {
    pub cluster: EcsName,
    pub name: EcsName,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema, Display)]
#[serde(deny_unknown_fields)]
#[display("tasks of {task_definition} in {cluster}")]
pub struct EcsTasks {
    pub cluster: EcsName,
    /// A family, for its newest revision; or family:revision.
    pub task_definition: EcsName,
    /// The mark that tells this scaler's tasks from all others.
    #[serde(skip)]
    pub started_by: String,
    /// The cluster's default if left out.
    pub launch_type: Option<LaunchType>,
    /// For tasks in awsvpc mode, which all Fargate tasks are.
    #[serde(default)]
    pub subnets: Vec<String>,
    #[serde(default)]
    pub security_groups: Vec<String>,
    #[serde(default)]
    pub public_ip: bool,
    /// ARNs of the task's role and its execution role, for `stack` to allow passing them.
    #[serde(default)]
    pub roles: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LaunchType {
    Ec2,
    Fargate,
    FargateSpot,
}

/// The name of an ECS cluster, service or task definition, taken from its ARN if given as one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, JsonSchema, Display)]
#[serde(try_from = "String")]
pub struct EcsName(pub String);

impl TryFrom<String> for EcsName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = if text.starts_with("arn:") { text.rsplit('/').next().unwrap_or_default() } else { &text };
        if name.len() <= 255 && name.splitn(2, ':').all(is_plain_name) {
            Ok(Self(name.to_owned()))
        } else {
            Err("expected an ECS name (letters, digits, - and _) or its ARN")
        }
    }
}

impl EcsService {
    /// The service's name in Application Auto Scaling.
    pub fn resource_id(&self) -> String {
        format!("service/{}/{}", self.cluster, self.name)
    }
}

impl EcsTasks {
    pub fn family(&self) -> &str {
        self.task_definition.0.split(':').next().unwrap_or_default()
    }
}

/// What a kind of fleet can do. Only the code that calls AWS, or writes its templates, asks for the kind itself.
#[derive(Clone, Copy, Default)]
pub struct Abilities {
    /// AWS holds a desired size for it, which a policy can set. Otherwise the scaler starts and stops each worker.
    pub keeps_size: bool,
    /// It cannot be made to give up a member by name: it replaces one that is stopped or that ends by itself.
    pub replaces_tasks: bool,
    /// AWS enforces a maximum of the fleet's own.
    pub has_maximum: bool,
    pub has_warm_pool: bool,
    /// Its policies can read a metric more often than once a minute.
    pub reads_seconds: bool,
    /// Seconds from a worker's launch to its first message.
    pub usual_startup: f64,
    /// A removed worker's seconds to finish: systemd's `TimeoutStopSec`, or ECS's `stopTimeout`.
    pub usual_grace: f64,
    /// The most that those seconds can be raised to, if AWS limits them.
    pub longest_grace: Option<f64>,
}

impl Fleet {
    pub fn abilities(&self) -> Abilities {
        let on_ecs =
            Abilities { usual_startup: 90.0, usual_grace: 30.0, longest_grace: Some(120.0), ..Abilities::default() };
        match self {
            Self::Asg(_) => Abilities {
                keeps_size: true,
                has_maximum: true,
                has_warm_pool: true,
                reads_seconds: true,
                usual_startup: 120.0,
                usual_grace: 90.0,
                ..Abilities::default()
            },
            Self::EcsService(_) => Abilities { keeps_size: true, replaces_tasks: true, ..on_ecs },
            Self::EcsTasks(_) => on_ecs,
        }
    }

    pub fn picks_whom_to_stop(&self) -> bool {
        self.abilities().replaces_tasks
    }

    pub fn usual_grace(&self) -> f64 {
        self.abilities().usual_grace
    }

    /// AWS's own record of its size. A group has one only with group metrics on.
    pub fn size_metric(&self) -> Option<(Series, Statistic)> {
        match self {
            Self::Asg(name) => {
                let group = dimension("AutoScalingGroupName", name);
                Some((Series::new("AWS/AutoScaling", "GroupInServiceInstances", group), Statistic::Average))
            }
            // Each task reports once a minute, so this counts them without Container Insights.
            Self::EcsService(service) => {
                let mut names = dimension("ClusterName", &service.cluster.0);
                names.extend(dimension("ServiceName", &service.name.0));
                Some((Series::new("AWS/ECS", "CPUUtilization", names), Statistic::SampleCount))
            }
            Self::EcsTasks(_) => None,
        }
    }
}

/// Sizes are in instances or tasks, or in units of weight where a group has weights.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct FleetState {
    /// What has been ordered, booting or not.
    pub desired: u32,
    /// InService instances or running tasks. Protected ones can outnumber `desired`.
    pub serving: u32,
    pub all: u32,
    pub min: u32,
    pub max: Option<u32>,
    pub deploying: bool,
    #[serde(skip)]
    pub deploying_since: Option<Time>,
    /// When a service last started tasks, if it has done so again and again without reaching a steady state.
    #[serde(skip)]
    pub restarted_at: Option<Time>,
    /// The workers that a deployment may stop before any new one is up.
    #[serde(skip)]
    pub may_stop: u32,
    /// How far weights may carry `serving` past `desired`.
    #[serde(skip)]
    pub overshoot: u32,
    /// Launched, and not yet serving.
    #[serde(skip)]
    pub starting: u32,
    /// In a group's warm pool.
    #[serde(skip)]
    pub warm: u32,
}

impl FleetState {
    /// Without those that are on their way out.
    pub fn launched(self) -> u32 {
        self.serving + self.starting
    }
}

/// An instance or a task.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    /// An instance's id, or a task's ARN.
    pub id: String,
    /// What a process on it may give as its host: private names and addresses, and container ids.
    pub names: Vec<String>,
    /// Empty where AWS does not even out zones.
    pub zone: String,
    pub weight: u32,
    pub lifecycle: Lifecycle,
    pub started: Option<Time>,
    /// From scale-in. An instance's protection has no end.
    pub protected_until: Option<Time>,
    /// The deployment that is under way will replace it.
    pub is_outdated: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Lifecycle {
    #[default]
    Starting,
    Serving,
    /// No longer part of the fleet's size, but kept running by a lifecycle hook.
    Departing,
}

impl Member {
    /// Without the rest of its ARN.
    pub fn name(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }
}

/// What is seen to stand between a fleet's scale-in and its running jobs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Safeguards {
    /// Workers that AWS will not pick.
    pub protected: u32,
    /// The seconds that a removed worker gets. Absent until the task definition has been read.
    pub stop_timeout: Option<f64>,
}

impl Safeguards {
    /// Of two fleets together.
    pub fn and(self, other: Self) -> Self {
        Self {
            protected: self.protected + other.protected,
            stop_timeout: self.stop_timeout.zip(other.stop_timeout).map(|(ours, theirs)| ours.min(theirs)),
        }
    }
}

/// Rounds a number of workers up, ignoring the last bits of floating-point error.
pub fn whole_workers(workers: f64) -> u32 {
    (workers * (1.0 - 1e-12)).ceil() as u32
}
