//! One file for each kind of queue. Each has a `read` that gives a [`Reading`].

mod cloudwatch;
pub mod database;
mod msk;
pub mod new_relic;
mod rabbitmq;
pub mod redis;
pub mod sqs;

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use crate::io::clock::{self, Deadline};
use crate::io::sharing::{Gate, Once};
use crate::io::{Services, aws};
use crate::model::{Departures, Fleet, HOUR, Reading, Result, ScaleIn, Scaler, Source, Stage, Time};

/// What is kept from tick to tick.
#[derive(Default)]
pub struct Connections {
    queue_urls: sqs::Urls,
    redis: redis::Links,
    databases: database::Sessions,
}

/// What a scaler wants read beyond the usual.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Wishes {
    /// Jobs that are not yet due.
    pub ahead: bool,
    pub workers: bool,
    /// Where nothing shows whether a job's worker is alive: the seconds after which it is taken for dead.
    pub abandoned_after: u64,
}

impl Wishes {
    pub fn of(scaler: &Scaler) -> Self {
        Self {
            ahead: scaler.on_time().is_some() || scaler.counted.contains(&Stage::Delayed),
            workers: scaler.scale_in == ScaleIn::Drain,
            abandoned_after: scaler.slowest().map_or(HOUR, |slowest| (10.0 * slowest).max(600.0)) as u64,
        }
    }
}

/// One look at the queues, in which whatever several share is read once.
pub struct Round<'a> {
    services: &'a Services,
    connections: &'a Connections,
    now: Time,
    deadline: Deadline,
    gate: Gate,
    readings: Once<(Source, Wishes), Result<Rc<Reading>>>,
    redis: redis::Commons,
}

impl<'a> Round<'a> {
    pub fn new(services: &'a Services, connections: &'a Connections, deadline: Deadline) -> Self {
        let (gate, readings, redis) = Default::default();
        Self { services, connections, now: clock::now(), deadline, gate, readings, redis }
    }

    pub async fn read(&self, source: &Source, wishes: Wishes) -> Result<Rc<Reading>> {
        let call = match source {
            Source::Sqs(_) => sqs::READ,
            Source::Redis(_) => redis::READ,
            Source::Rabbitmq(_) => rabbitmq::READ,
            Source::Cloudwatch(_) | Source::Msk(_) => aws::cloudwatch::READ,
            Source::Database(_) => database::READ,
        };
        // Boxed, so that a tick pays only for the kinds that it reads.
        let work = || -> LocalBoxFuture<Result<Reading>> {
            match source {
                Source::Sqs(sqs) => Box::pin(sqs::read(self, sqs)),
                Source::Redis(redis) => Box::pin(redis::read(self, redis, wishes)),
                Source::Rabbitmq(rabbitmq) => Box::pin(rabbitmq::read(self, rabbitmq)),
                Source::Database(database) => Box::pin(database::read(self, database, wishes)),
                Source::Msk(msk) => Box::pin(msk::read(self, msk)),
                Source::Cloudwatch(metric) => Box::pin(cloudwatch::read(self, metric)),
            }
        };
        let wishes = if source.server().is_some() {
            wishes
        } else {
            Wishes { ahead: false, workers: false, abandoned_after: 0 }
        };
        let read = async || {
            self.deadline
                .limit(call, source, self.gate.pass(work))
                .await
                .map(|reading| Rc::new(reading.unless_paused()))
        };
        self.readings.get((source.clone(), wishes), read).await
    }

    /// Tells and notes processes of `fleet`. Nothing else is ever written to a broker.
    pub async fn tell(&self, source: &Source, fleet: &Fleet, departures: &Departures) -> Result<()> {
        match source {
            Source::Redis(redis) if *departures != Departures::default() => {
                self.deadline.limit(redis::TELL, source, Box::pin(redis::tell(self, redis, fleet, departures))).await
            }
            _ => Ok(()),
        }
    }
}
