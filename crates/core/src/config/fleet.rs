//! The `fleet` key.

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, require};
use crate::model::{EcsService, EcsTasks, Fleet, LaunchType, is_plain_name};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Fleet")]
pub enum FleetKeys {
    Asg(AsgKeys),
    EcsService(EcsService),
    EcsTasks(EcsTasks),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Asg")]
pub struct AsgKeys {
    name: String,
}

impl FleetKeys {
    pub fn resolve(self, scaler: &str) -> Result<Fleet, Problem> {
        Ok(match self {
            Self::Asg(AsgKeys { name }) => check_group_name("fleet.asg.name", &name).map(|()| Fleet::Asg(name))?,
            Self::EcsService(service) => Fleet::EcsService(service),
            Self::EcsTasks(tasks) => {
                let is_fargate = tasks.launch_type.is_some_and(|kind| kind != LaunchType::Ec2);
                let needs_subnet = is_fargate || !tasks.security_groups.is_empty();
                let why = "Fargate and security groups need at least one subnet";
                require(!needs_subnet || !tasks.subnets.is_empty(), "fleet.ecs_tasks.subnets", why)?;
                let why = "the name marks the scaler's tasks, so use up to 100 letters, digits, - and _";
                require(is_plain_name(scaler) && scaler.len() <= 100, "name", why)?;
                Fleet::EcsTasks(EcsTasks { started_by: format!("backlog-scaler/{scaler}"), ..tasks })
            }
        })
    }
}

pub fn check_group_name(key: &str, name: &str) -> Result<(), Problem> {
    let fits = (1..=255).contains(&name.chars().count()) && !name.chars().any(char::is_control);
    require(fits && !name.starts_with("arn:"), key, "expected the group's name (1 to 255 characters), not its ARN")
}
