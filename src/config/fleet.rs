//! The workers that a scaler counts, and may resize.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, require};
use super::queue::is_plain_name;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fleet {
    Asg(Asg),
    EcsService(EcsService),
    EcsTasks(EcsTasks),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Asg {
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EcsService {
    pub cluster: EcsName,
    pub name: EcsName,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EcsTasks {
    pub cluster: EcsName,
    /// A family, for its newest revision; or family:revision.
    pub task_definition: EcsName,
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
}

/// The name of an ECS cluster, service or task definition, taken from its ARN if given as one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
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

impl fmt::Display for EcsName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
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

/// The `startedBy` mark on the standalone tasks of the named scaler.
pub fn started_by(scaler: &str) -> String {
    format!("backlog-scaler/{scaler}")
}

pub(super) fn check_group_name(key: &str, name: &str) -> Result<(), Problem> {
    let fits = (1..=255).contains(&name.chars().count()) && !name.chars().any(char::is_control);
    require(fits && !name.starts_with("arn:"), key, "expected the group's name (1 to 255 characters), not its ARN")
}

impl Fleet {
    pub(super) fn check(&self) -> Result<(), Problem> {
        match self {
            Self::Asg(asg) => check_group_name("asg.name", &asg.name),
            Self::EcsService(_) => Ok(()),
            Self::EcsTasks(tasks) => require(
                !tasks.subnets.is_empty()
                    || (tasks.launch_type != Some(LaunchType::Fargate) && tasks.security_groups.is_empty()),
                "ecs_tasks.subnets",
                "Fargate and security groups need at least one subnet",
            ),
        }
    }
}

impl fmt::Display for Fleet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Asg(asg) => write!(out, "group {:?}", asg.name),
            Self::EcsService(service) => write!(out, "service {}/{}", service.cluster, service.name),
            Self::EcsTasks(tasks) => write!(out, "tasks of {} in {}", tasks.task_definition, tasks.cluster),
        }
    }
}
