//! One file for each kind of queue. Each has a `read` that gives a [`Reading`].

mod cloudwatch;
pub mod new_relic;
mod rabbitmq;
pub mod redis;
pub mod sqs;

use crate::config::Source;
use crate::control::history::Totals;
use crate::io::clock::Deadline;
use crate::model::failure::{Failure, Result};
use crate::model::observation::{Counts, Time};
use crate::tick::services::Services;

#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// The same for every spelling of one queue, so that it counts once.
    pub identity: String,
    pub counts: Counts,
    pub totals: Option<Totals>,
    /// Its waiting jobs are left out of `counts`: no worker would take them.
    pub paused: bool,
    /// Why the true counts may be higher.
    pub doubt: Option<Failure>,
}

pub async fn read(services: &Services, source: &Source, now: Time, deadline: Deadline) -> Result<Reading> {
    // Boxed, so that a tick pays only for the kinds that it reads.
    let (call, work): (_, futures_util::future::LocalBoxFuture<_>) = match source {
        Source::Sqs(sqs) => (sqs::READ, Box::pin(sqs::read(services, sqs))),
        Source::Redis(redis) => (redis::READ, Box::pin(redis::read(services, redis, now, deadline))),
        Source::Rabbitmq(rabbitmq) => (rabbitmq::READ, Box::pin(rabbitmq::read(services, rabbitmq))),
        Source::Cloudwatch(metric) => {
            (crate::io::aws::cloudwatch::READ, Box::pin(cloudwatch::read(services, metric, now)))
        }
    };
    deadline.limit(call, source, work).await
}
