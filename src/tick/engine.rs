//! One tick: every entry runs on its own, and what they have to publish goes out in waves.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use itertools::Itertools;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::context::{Allowance, Tick};
use super::holds::HoldCache;
use super::report::{Outcome, Report};
use super::scaler::State;
use super::{cluster, gauge};
use crate::config::Config;
use crate::fleet::Inspection;
use crate::io::Services;
use crate::io::clock::{self, Deadline};
use crate::io::publish::publish;
use crate::io::sharing::Once;
use crate::model::Scaler;
use crate::source::{Connections, Round};

/// The share of a tick's time in which reads must end, so that what was read can still be written.
const READ_SHARE: f64 = 0.6;

/// The share that is kept for publishing, after the last write to a fleet.
const PUBLISH_SHARE: f64 = 0.1;

/// The most time that a tick is given, in seconds.
pub const LONGEST: f64 = 25.0;

/// Each call is billed, so a finished entry waits this long for others to publish with.
const LINGER: Duration = Duration::from_secs(2);

pub struct Engine {
    pub services: Services,
    pub connections: Connections,
    /// In the configuration's order.
    scalers: Vec<(Scaler, State)>,
    holds: HoldCache,
}

impl Engine {
    pub fn new(services: Services) -> Self {
        Self { services, connections: Connections::default(), scalers: Vec::new(), holds: HoldCache::default() }
    }

    pub async fn tick(&mut self, config: &Config, seconds: f64, dry_run: bool) -> Report {
        self.follow(config);
        let Self { services, connections, scalers, holds } = self;
        let (now, read_by) = (clock::now(), Deadline::after(seconds * READ_SHARE));
        holds.open(config);
        let tick = &Tick {
            services,
            config,
            dry_run,
            now,
            read_by,
            write_by: Deadline::after(seconds * (1.0 - PUBLISH_SHARE)),
            queues: Round::new(services, connections, read_by),
            fleets: Inspection::new(services, &config.scalers, now, read_by),
            holds,
            parameters: Once::default(),
            allowance: Allowance::until(read_by),
        };

        let in_order = scalers.iter_mut().enumerate().sorted_by_key(|(_, (_, state))| state.order());
        let scalers = in_order.map(|(place, (scaler, state))| (place, state.run(tick, scaler).boxed_local()));
        let clusters = config.clusters.iter().map(|settings| cluster::run(tick, settings).boxed_local());
        let gauges = config.gauges.iter().map(|settings| gauge::run(tick, settings).boxed_local());
        let entries = scalers.chain((config.scalers.len()..).zip(clusters.chain(gauges)));
        let mut scalers = finish(tick, entries.collect(), Deadline::after(seconds)).await;

        let gauges = scalers.split_off(config.scalers.len() + config.clusters.len());
        let clusters = scalers.split_off(config.scalers.len());
        scalers.extend(config.rejected.iter().map(|(name, problem)| Outcome::failed(name, problem.clone().into())));
        scalers.extend(holds.failure().map(|failure| Outcome::failed("holds", failure)));
        Report { dry_run, namespace: config.namespace.clone(), scalers, clusters, gauges }
    }

    /// Keeps the state of each scaler whose settings are unchanged.
    fn follow(&mut self, config: &Config) {
        if self.scalers.iter().map(|(scaler, _)| scaler).eq(&config.scalers) {
            return;
        }
        let mut before: HashMap<_, _> = self.scalers.drain(..).map(|kept| (kept.0.name.clone(), kept)).collect();
        self.scalers.extend(config.scalers.iter().map(|scaler| {
            let kept = before.remove(&scaler.name).filter(|(settings, _)| settings == scaler);
            kept.unwrap_or_else(|| (scaler.clone(), State::default()))
        }));
    }
}

/// Runs the entries, and returns their outcomes in the order of their places.
async fn finish(
    tick: &Tick<'_>,
    entries: Vec<(usize, LocalBoxFuture<'_, Outcome>)>,
    deadline: Deadline,
) -> Vec<Outcome> {
    let (sender, mut finished) = mpsc::unbounded_channel();
    let work = join_all(entries.into_iter().map(|(place, entry)| {
        let sender = sender.clone();
        entry.map(move |outcome| _ = sender.send((place, outcome)))
    }));
    drop(sender);
    let waves = async {
        let mut all = Vec::new();
        while let Some(first) = finished.recv().await {
            let (mut wave, closes) = (vec![first], Instant::now() + LINGER);
            while let Ok(Some(next)) = timeout_at(closes, finished.recv()).await {
                wave.push(next);
            }
            wave.sort_by_key(|(place, _)| *place);
            if !tick.dry_run {
                let data = wave.iter().map(|(_, outcome)| &outcome.metrics[..]).collect_vec();
                let refused = publish(&tick.services.aws, tick.config, &data, tick.now, deadline).await;
                for (owner, failure) in refused {
                    wave[owner].1.errors.push(failure);
                }
            }
            all.append(&mut wave);
        }
        all.sort_by_key(|(place, _)| *place);
        all.into_iter().map(|(_, outcome)| outcome).collect()
    };
    tokio::join!(work, waves).1
}
