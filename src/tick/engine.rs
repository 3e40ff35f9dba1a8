//! One tick: every entry runs on its own, and what they have to publish goes out in waves.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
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
    /// In the order of the configuration's scalers.
    states: Vec<State>,
    holds: HoldCache,
}

impl Engine {
    pub fn new(services: Services) -> Self {
        Self { services, connections: Connections::default(), states: Vec::new(), holds: HoldCache::default() }
    }

    pub async fn tick(&mut self, config: &Config, seconds: f64, dry_run: bool) -> Report {
        self.follow(config);
        let Self { services, connections, states, holds } = self;
        let (now, read_by) = (clock::now(), Deadline::after(seconds * READ_SHARE));
        holds.open(config);
        let tick = &Tick {
            services,
            connections,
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

        let mut scalers: Vec<_> = states.iter_mut().zip(&config.scalers).enumerate().collect();
        scalers.sort_by_key(|(_, (state, _))| state.turn());
        let scalers =
            scalers.into_iter().map(|(place, (state, scaler))| (place, state.run(tick, scaler).boxed_local()));
        let clusters = config.clusters.iter().map(|settings| cluster::run(tick, settings).boxed_local());
        let gauges = config.gauges.iter().map(|settings| gauge::run(tick, settings).boxed_local());
        let entries = scalers.chain((config.scalers.len()..).zip(clusters.chain(gauges)));
        let mut scalers = finish(tick, entries.collect(), Deadline::after(seconds)).await;

        let gauges = scalers.split_off(config.scalers.len() + config.clusters.len());
        let clusters = scalers.split_off(config.scalers.len());
        scalers.iter_mut().for_each(|outcome| outcome.reasons.extend(holds.warning(&outcome.name)));
        scalers.extend(config.rejected.iter().map(|(name, problem)| Outcome::failed(name, problem.clone().into())));
        scalers.extend(holds.failure().map(|failure| Outcome::failed("holds", failure)));
        Report { dry_run, namespace: config.namespace.clone(), scalers, clusters, gauges }
    }

    /// Keeps the state of each scaler whose settings are unchanged.
    fn follow(&mut self, config: &Config) {
        if self.states.iter().map(|state| &state.settings).eq(&config.scalers) {
            return;
        }
        let mut before: HashMap<_, _> =
            self.states.drain(..).map(|state| (state.settings.name.clone(), state)).collect();
        let states = config.scalers.iter().map(|scaler| {
            before.remove(&scaler.name).filter(|state| state.settings == *scaler).unwrap_or_else(|| State::new(scaler))
        });
        self.states = states.collect();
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
        entry.map(move |mut outcome| {
            outcome.metrics.extend(tick.holds.reminder(&outcome.name));
            _ = sender.send((place, outcome));
        })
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
                let (data, config): (Vec<_>, _) =
                    (wave.iter().map(|(_, outcome)| &outcome.metrics[..]).collect(), tick.config);
                let refused =
                    publish(&tick.services.aws, &config.namespace, config.interval, &data, tick.now, deadline).await;
                refused.into_iter().for_each(|(owner, failure)| wave[owner].1.errors.push(failure));
            }
            all.append(&mut wave);
        }
        all.sort_by_key(|(place, _)| *place);
        all.into_iter().map(|(_, outcome)| outcome).collect()
    };
    tokio::join!(work, waves).1
}
