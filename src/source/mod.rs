//! One file for each kind of queue. Each has a `read` that gives a [`Reading`].

mod cloudwatch;
pub mod database;
mod http;
mod msk;
pub mod new_relic;
mod options;
pub mod rabbitmq;
pub mod redis;
pub mod sqs;

use std::rc::Rc;

use futures_util::future::{LocalBoxFuture, join_all};

pub use self::options::ReadOptions;
use crate::io::clock::{self, Deadline};
use crate::io::sharing::{Gate, Once};
use crate::io::{Services, aws};
use crate::model::{Departures, Fleet, Reading, Result, Scaler, Source, Time};

/// What is kept from tick to tick.
#[derive(Default)]
pub struct Connections {
    queue_urls: sqs::Urls,
    redis: redis::Links,
    databases: database::Sessions,
}

/// One look at the queues, in which whatever several share is read once.
pub struct Round<'a> {
    services: &'a Services,
    connections: &'a Connections,
    now: Time,
    deadline: Deadline,
    gate: Gate,
    readings: Once<(Source, ReadOptions), Result<Rc<Reading>>>,
    redis: redis::RoundCache,
}

impl<'a> Round<'a> {
    pub fn new(services: &'a Services, connections: &'a Connections, deadline: Deadline) -> Self {
        let (gate, readings, redis) = Default::default();
        Self { services, connections, now: clock::now(), deadline, gate, readings, redis }
    }

    /// A fresh look, which shares nothing that this one has read.
    pub fn again(&self, deadline: Deadline) -> Self {
        Self::new(self.services, self.connections, deadline)
    }

    /// Each of the scaler's queues in turn.
    pub async fn read_all(&self, scaler: &Scaler) -> Vec<Result<Rc<Reading>>> {
        let options = ReadOptions::of(scaler);
        join_all(scaler.sources().map(|source| Box::pin(self.read(source, options)))).await
    }

    pub async fn read(&self, source: &Source, options: ReadOptions) -> Result<Rc<Reading>> {
        let call = match source {
            Source::Sqs(_) => sqs::READ,
            Source::Redis(_) => redis::READ,
            Source::Rabbitmq(_) => rabbitmq::READ,
            Source::Cloudwatch(_) | Source::Msk(_) => aws::cloudwatch::READ,
            Source::Database(_) => database::READ,
            Source::Http(_) => http::READ,
        };
        // Boxed, so that a tick pays only for the kinds that it reads.
        let work = || -> LocalBoxFuture<Result<Reading>> {
            match source {
                Source::Sqs(sqs) => Box::pin(sqs::read(self, sqs)),
                Source::Redis(redis) => Box::pin(redis::read(self, redis, options)),
                Source::Rabbitmq(rabbitmq) => Box::pin(rabbitmq::read(self, rabbitmq)),
                Source::Database(database) => Box::pin(database::read(self, database, options)),
                Source::Http(http) => Box::pin(http::read(self, http)),
                Source::Msk(msk) => Box::pin(msk::read(self, msk)),
                Source::Cloudwatch(metric) => Box::pin(cloudwatch::read(self, metric)),
            }
        };
        let options = if source.server().is_some() { options } else { ReadOptions::default() };
        let read = async || {
            self.deadline
                .limit(call, source, self.gate.pass(work))
                .await
                .map(|reading| Rc::new(reading.rescued_by(source.offers().rescue).unless_paused()))
        };
        self.readings.get((source.clone(), options), read).await
    }

    /// Tells and notes processes of `fleet`. Nothing else is ever written to a broker.
    pub async fn tell(&self, source: &Source, fleet: &Fleet, departures: &Departures) -> Result<()> {
        match source {
            Source::Redis(redis) if *departures != Departures::default() => {
                self.deadline.limit(redis::TELL, source, redis::tell(self, redis, fleet, departures)).await
            }
            _ => Ok(()),
        }
    }
}
