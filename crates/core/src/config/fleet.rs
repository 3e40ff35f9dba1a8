//! The `fleet` key.

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, require};
use crate::model::{EcsName, EcsService, EcsTasks, Fleet, LaunchType, is_plain_name};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Fleet")]
pub enum FleetKeys {
    Asg(AsgKeys),
    EcsService(ServiceKeys),
    EcsTasks(TaskKeys),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Asg")]
pub struct AsgKeys {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "EcsService")]
pub struct ServiceKeys {
    cluster: EcsName,
    name: EcsName,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "EcsTasks")]
pub struct TaskKeys {
    cluster: EcsName,
    /// A family, for its newest revision; or family:revision.
    task_definition: EcsName,
    /// The cluster's default if left out.
    launch_type: Option<LaunchType>,
    /// For tasks in awsvpc mode, which all Fargate tasks are.
    #[serde(default)]
    subnets: Vec<String>,
    #[serde(default)]
    security_groups: Vec<String>,
    #[serde(default)]
    public_ip: bool,
    /// ARNs of the task's role and its execution role, for `stack` to allow passing them.
    #[serde(default)]
    roles: Vec<String>,
}

impl FleetKeys {
    pub fn resolve(self, scaler: &str) -> Result<Fleet, Problem> {
        Ok(match self {
            Self::Asg(AsgKeys { name }) => check_group_name("fleet.asg.name", &name).map(|()| Fleet::Asg(name))?,
            Self::EcsService(ServiceKeys { cluster, name }) => Fleet::EcsService(EcsService { cluster, name }),
            Self::EcsTasks(keys) => Fleet::EcsTasks(keys.resolve(scaler)?),
        })
    }
}

impl TaskKeys {
    fn resolve(self, scaler: &str) -> Result<EcsTasks, Problem> {
        let Self { cluster, task_definition, launch_type, subnets, security_groups, public_ip, roles } = self;
        let needs_subnet = launch_type.is_some_and(|kind| kind != LaunchType::Ec2) || !security_groups.is_empty();
        let why = "Fargate and security groups need at least one subnet";
        require(!needs_subnet || !subnets.is_empty(), "fleet.ecs_tasks.subnets", why)?;
        let why = "it marks the scaler's tasks, so use up to 100 letters, digits, - and _";
        require(is_plain_name(scaler) && scaler.len() <= 100, "name", why)?;
        let started_by = format!("backlog-scaler/{scaler}");
        Ok(EcsTasks { cluster, task_definition, started_by, launch_type, subnets, security_groups, public_ip, roles })
    }
}

pub fn check_group_name(key: &str, name: &str) -> Result<(), Problem> {
    let fits = (1..=255).contains(&name.chars().count()) && !name.chars().any(char::is_control);
    require(fits && !name.starts_with("arn:"), key, "expected the group's name (1 to 255 characters), not its ARN")
}
