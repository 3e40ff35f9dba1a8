//! One tick: observe everything concurrently, decide, act, report.

mod cluster;
mod context;
pub mod function;
mod gauge;
pub mod loader;
pub mod report;
mod scaler;
pub mod services;

use std::collections::{HashMap, HashSet};

pub use self::cluster::movable_scalers;
use self::scaler::State;
use crate::config::{Config, Source};
use crate::fleet;
use crate::io::clock::{self, Deadline, each};
use crate::io::publish::publish;
use crate::model::failure::Result;
use crate::model::observation::Time;
use crate::source::{self, Reading};
use crate::tick::report::{Outcome, Report};
use crate::tick::services::Services;

/// The share of a tick's time in which reads must end, so that what was read can still be written.
const READ_SHARE: f64 = 0.6;

/// The most time that a tick is given, in seconds.
pub const LONGEST: f64 = 25.0;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub seconds: f64,
    pub dry_run: bool,
    /// A later tick of one invocation: CloudWatch has no new minute to give.
    pub follows_another: bool,
}

impl Options {
    /// For a tick that no schedule or deadline constrains.
    pub fn once(dry_run: bool) -> Self {
        Self { seconds: LONGEST, dry_run, follows_another: false }
    }
}

/// What every part of one tick shares.
#[derive(Clone, Copy)]
struct Tick<'a> {
    services: &'a Services,
    config: &'a Config,
    now: Time,
    read_by: Deadline,
    write_by: Deadline,
}

type Readings<'a> = HashMap<&'a Source, Result<Reading>>;

pub struct Engine {
    pub services: Services,
    /// In the order of the configuration's scalers.
    states: Vec<State>,
    failing: HashSet<Source>,
}

impl Engine {
    pub fn new(services: Services) -> Self {
        Self { services, states: Vec::new(), failing: HashSet::new() }
    }

    pub async fn tick(&mut self, config: &Config, options: Options) -> Report {
        self.follow(config);
        let tick = Tick {
            services: &self.services,
            config,
            now: clock::now(),
            read_by: Deadline::after(options.seconds * READ_SHARE),
            write_by: Deadline::after(options.seconds),
        };
        let aws = &self.services.aws;

        let rosters: Vec<_> = self.states.iter().map(|state| (&state.scaler, &state.roster)).collect();
        let (readings, fleets, contexts, clusters, gauges) = tokio::join!(
            read_sources(tick, &self.failing),
            fleet::read_all(aws, &rosters, tick.now, tick.read_by),
            each(&self.states, |state| context::read(tick, state, options.follows_another)),
            each(&config.clusters, |settings| cluster::observe_and_decide(tick, settings)),
            each(&config.gauges, |settings| gauge::observe(tick, settings)),
        );
        self.failing = readings.iter().filter(|(_, read)| read.is_err()).map(|(&source, _)| source.clone()).collect();

        let observed = self.states.iter_mut().zip(fleets).zip(contexts);
        let scalers = observed.map(|((state, fleet), context)| state.decide(tick, &readings, fleet, context)).collect();
        let mut report =
            Report { dry_run: options.dry_run, namespace: config.namespace.clone(), scalers, clusters, gauges };

        if !options.dry_run {
            act(tick, &self.states, &mut report).await;
        }
        let rejected = config.rejected.iter().cloned();
        report.scalers.extend(rejected.map(|(name, problem)| Outcome {
            name,
            errors: vec![problem.into()],
            ..Outcome::default()
        }));
        report
    }

    /// Keeps the state of each scaler whose settings are unchanged.
    fn follow(&mut self, config: &Config) {
        if self.states.iter().map(|state| &state.scaler).eq(&config.scalers) {
            return;
        }
        let mut before: HashMap<_, _> = self.states.drain(..).map(|state| (state.scaler.name.clone(), state)).collect();
        let states = config.scalers.iter().map(|scaler| {
            before.remove(&scaler.name).filter(|state| state.scaler == *scaler).unwrap_or_else(|| State::new(scaler))
        });
        self.states = states.collect();
    }
}

/// Reads each source once, however many scalers list it.
async fn read_sources<'a>(tick: Tick<'a>, failing: &HashSet<Source>) -> Readings<'a> {
    let mut listed = HashSet::new();
    let sources = tick.config.scalers.iter().flat_map(|scaler| &scaler.sources);
    // Those that failed last time go last, so that however many hang, they crowd out no others.
    let (suspect, sound): (Vec<_>, Vec<_>) = sources.filter(|&s| listed.insert(s)).partition(|s| failing.contains(s));
    let read = async |source| (source, source::read(tick.services, source, tick.now, tick.read_by).await);
    each(sound.into_iter().chain(suspect), read).await.into_iter().collect()
}

async fn act(tick: Tick<'_>, states: &[State], report: &mut Report) {
    let data: Vec<_> = report.outcomes().map(|outcome| &outcome.metrics[..]).collect();
    let (unpublished, scalers, clusters) = tokio::join!(
        publish(&tick.services.aws, tick.config, &data, tick.now, tick.write_by),
        each(states.iter().zip(&report.scalers), |(state, outcome)| state.act(tick, outcome)),
        each(tick.config.clusters.iter().zip(&report.clusters), |(settings, outcome)| cluster::act(
            tick, settings, outcome
        )),
    );
    let mut outcomes: Vec<_> = report.outcomes_mut().collect();
    for (outcome, acted) in outcomes.iter_mut().zip(scalers.into_iter().chain(clusters)) {
        outcome.keep(acted);
    }
    for (owner, failure) in unpublished {
        outcomes[owner].errors.push(failure);
    }
}
