//! ECS tasks, for fleets and clusters alike. ECS reports partial failure inside a successful reply.

use aws_sdk_ecs::operation::list_tasks::builders::ListTasksFluentBuilder;
use aws_sdk_ecs::types::{self as api, Task};
use itertools::Itertools;

use super::{Aws, Explain, Quota};
use crate::io::clock::each;
use crate::model::{EcsName, Failure, Lifecycle, Member, Result};

pub fn describe_failure(failure: &api::Failure) -> String {
    [failure.arn(), failure.reason(), failure.detail()].into_iter().flatten().join(" ")
}

/// What a process in a task may give as its host.
pub fn member(task: &Task) -> Option<Member> {
    let details = task.attachments().iter().flat_map(|attachment| attachment.details());
    let details = details.filter(|detail| matches!(detail.name(), Some("privateDnsName" | "privateIPv4Address")));
    let addresses = task.containers().iter().flat_map(|container| container.network_interfaces());
    let names = (details.filter_map(|detail| detail.value()))
        .chain(addresses.filter_map(|interface| interface.private_ipv4_address()))
        .chain(task.containers().iter().filter_map(|container| container.runtime_id()));
    Some(Member {
        id: task.task_arn.clone()?,
        names: names.map(str::to_owned).collect(),
        zone: task.availability_zone.clone().unwrap_or_default(),
        weight: 1,
        lifecycle: if task.last_status() == Some("RUNNING") { Lifecycle::Serving } else { Lifecycle::Starting },
        started: task.started_at.map(|at| at.as_secs_f64()),
        ..Member::default()
    })
}

impl Aws {
    /// Every page of the tasks that `filter` selects.
    pub async fn list_tasks(
        &self,
        cluster: &EcsName,
        filter: impl FnOnce(ListTasksFluentBuilder) -> ListTasksFluentBuilder,
    ) -> Result<Vec<String>> {
        let (call, resource) = ("ecs:ListTasks", format!("cluster {cluster}"));
        let mut pages = filter(self.ecs().list_tasks().cluster(&cluster.0)).into_paginator().send();
        let mut arns = Vec::new();
        while let Some(page) = self.paced(Quota::TaskReads, || pages.try_next()).await.explain(call, &resource)? {
            arns.extend(page.task_arns.ok_or_else(|| Failure::nonsense(call, &resource, "the reply has no list"))?);
        }
        Ok(arns)
    }

    /// Tasks that ECS does not know, or not yet, are left out.
    pub async fn describe_tasks(&self, cluster: &EcsName, arns: &[String]) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for batch in arns.chunks(100) {
            let request = self.ecs().describe_tasks().cluster(&cluster.0).set_tasks(Some(batch.to_vec()));
            let reply = self
                .paced(Quota::TaskReads, || request.send())
                .await
                .explain("ecs:DescribeTasks", format!("cluster {cluster}"))?;
            tasks.extend(reply.tasks.unwrap_or_default());
        }
        Ok(tasks)
    }

    /// Asks each task to stop, and says of each whether ECS agreed.
    pub async fn stop_tasks(&self, cluster: &EcsName, arns: &[String], why: &str) -> Vec<Result<()>> {
        each(arns, async |arn| {
            let request = self.ecs().stop_task().cluster(&cluster.0).task(arn).reason(format!("backlog-scaler: {why}"));
            self.paced(Quota::TaskStops, || request.send()).await.explain("ecs:StopTask", arn).map(drop)
        })
        .await
    }
}
