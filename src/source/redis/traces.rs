//! What a framework's keys show beside its jobs: recurring schedules, and the queues that it has known.

use redis::RedisResult;

use super::QueueRead;
use crate::model::{Layout, Scheduler};

pub async fn needs_scheduler(visit: &QueueRead<'_>) -> RedisResult<bool> {
    let names: &[&str] = match visit.source.layout {
        _ if !visit.options.recurring || visit.source.scheduler == Scheduler::Elsewhere => &[],
        // sidekiq-cron from version 2 and before it, sidekiq-scheduler, and Sidekiq Enterprise.
        Layout::Sidekiq => &["cron_jobs:default", "cron_jobs", "schedules", "periodic-version"],
        // resque-scheduler from version 4, and before it.
        Layout::Resque => &["persistent_schedules", "schedules"],
        // `rq cron`, and rq-scheduler.
        Layout::Rq => &["cron_schedulers", "scheduler:scheduled_jobs"],
        // BullMQ keeps each schedule's next run as a delayed job, which wakes a fleet. The others keep no schedule.
        Layout::Bullmq | Layout::Celery { .. } | Layout::Laravel | Layout::List | Layout::Stream { .. } => &[],
    };
    visit.link.any_exists(names.iter().map(|name| visit.key(name))).await
}

/// True if the framework would have noted the queue at its first job, and has not.
pub async fn is_unknown(visit: &QueueRead<'_>) -> RedisResult<bool> {
    let (link, queue, queues) = (visit.link, &visit.source.queue, visit.key("queues"));
    let member = match visit.source.layout {
        Layout::Sidekiq | Layout::Resque => queue.clone(),
        Layout::Rq => visit.key(format!("queue:{queue}")),
        Layout::Bullmq => {
            return Ok(!link.any_exists(["meta", "id"].map(|name| visit.key(format!("{queue}:{name}")))).await?);
        }
        Layout::Celery { .. } | Layout::Laravel | Layout::List | Layout::Stream { .. } => return Ok(false),
    };
    Ok(!link.get::<bool>("SISMEMBER", (queues, member)).await?)
}
