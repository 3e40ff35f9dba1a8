//! Recorded traffic, played again in the simulator. What a shadow wanted is no guide to what it would have run: that
//! was for the backlog which another rule left.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::jobs::Jobs;
use super::traffic::Traffic;
use crate::model::{Bounds, DAY, Mode, Points, Scaler, Schedule, Steps, Time, sum};
use crate::simulate::dice::Draws;
use crate::simulate::rivals::{Policies, Policy, Signal};
use crate::simulate::trace::{MOST_MESSAGES, Message, Trace};
use crate::simulate::{Conditions, Experiment, Span, adapted};

/// With few messages the cost is much a matter of luck, so replays are averaged until they hold this many in
/// all, or have played so many days.
const ENOUGH_MESSAGES: f64 = 10_000.0;
const MOST_DAYS: f64 = 8.0;

/// Beyond so many messages, short ones are replayed in bundles, each of which takes at most this share of the promise.
const QUICK_MESSAGES: f64 = 1e6;
const BUNDLE_SHARE: f64 = 0.03;

/// How a fleet is sized today. With no policy it keeps its minimum.
pub struct Rival {
    pub policies: Vec<(Signal, Policy)>,
    pub min: u32,
    pub max: u32,
    pub schedules: Vec<Schedule>,
}

impl Rival {
    fn bounds_at(&self, at: Time) -> Bounds {
        let schedule = self.schedules.iter().find(|schedule| schedule.spell(at, 0.0).is_some());
        let (min, max) = schedule.map(|it| (it.min, it.max)).unwrap_or_default();
        Bounds { min: min.unwrap_or(self.min), max: max.or(Some(self.max)) }
    }
}

#[derive(Default)]
pub struct Prediction {
    /// The fleet's mean size.
    pub workers: f64,
    /// The share of messages, in the worst queue.
    pub on_time: f64,
    /// The fleet at each tick of one replay, by seconds from its start.
    pub sizes: Points,
}

/// Replays the arrivals between two times through the scaler, or through a rival. `traffic` has each of its queues.
pub fn predict(scaler: &Scaler, traffic: &[Option<Traffic>], span: Span, rival: Option<&Rival>) -> Result<Prediction> {
    ensure!(!matches!(scaler.mode, Mode::Steps { steps: Steps::Live { .. }, .. }), "its steps are in a parameter");
    let (mut conditions, seconds) = (Conditions::of(scaler)?, span.1 - span.0);
    let count = traffic.iter().flatten().flat_map(|it| &it.arrived).sum::<f64>().max(1.0);
    let slowest = traffic.iter().flatten().map(Traffic::mean_job).fold(0.0, f64::max);
    let most = if scaler.mode.is_direct() { BUNDLE_SHARE * conditions.tightest() / slowest } else { 1.0 };
    let bundle = (count / QUICK_MESSAGES).ceil().min(most.floor()).max(1.0);
    let scaler = bundled(scaler, bundle, (bundle - 1.0) * slowest);
    // The last messages get their whole promise, and that time is not billed.
    conditions.end = Some(seconds + conditions.queues.iter().map(|queue| queue.1).fold(0.0, f64::max));
    conditions.grace = None;
    let policies = rival.map(|rival| {
        (conditions.min, conditions.max) =
            (rival.min, rival.schedules.iter().filter_map(|it| it.max).fold(rival.max, u32::max));
        let minutes = (span.0 as i64..span.1 as i64).step_by(60);
        Policies { all: rival.policies.clone(), bundle, bounds: minutes.map(|at| rival.bounds_at(at as f64)).collect() }
    });

    let (replays, mut mean) = (
        (ENOUGH_MESSAGES / count).ceil().min(MOST_DAYS / (seconds / DAY).max(1.0)).floor().max(1.0),
        Prediction::default(),
    );
    for seed in 0..replays as u64 {
        let trace = replay(&scaler, traffic, span, seed, bundle)?;
        let duration = trace.mean_duration();
        // Nothing recorded says when the first fleet would have fallen short.
        let scaler = &Scaler { fallback: None, ..adapted(&scaler, conditions.tightest(), duration, true) };
        let experiment =
            Experiment { scaler, conditions: conditions.clone(), duration, queue_length: None, forget_every: None };
        let trial = experiment.run_one(&trace, policies.clone());
        let total = |sizes: &Points| sum(sizes).max(1.0);
        mean.sizes = trial.samples.iter().map(|sample| (sample.at, sample.capacity)).collect();
        let minutes = trial.score.instance_minutes / total(&mean.sizes);
        mean.sizes.retain(|size| size.0 < seconds);
        mean.workers += minutes * total(&mean.sizes) * 60.0 / seconds / replays;
        mean.on_time += trial.score.on_time / replays;
    }
    Ok(mean)
}

/// The scaler for bundles, which are up to `extra` seconds longer than jobs. A busy worker may go when it could before.
fn bundled(scaler: &Scaler, bundle: f64, extra: f64) -> Scaler {
    let mut scaler =
        Scaler { grace: Some(scaler.grace.unwrap_or(scaler.usual_grace()) + 2.0 * extra), ..scaler.clone() };
    for queue in &mut scaler.queues {
        (queue.duration, queue.longest) = (queue.duration.map(|it| it * bundle), queue.longest.map(|it| it + extra));
    }
    if let Mode::Direct { direct, .. } = &mut scaler.mode {
        for group in &mut direct.groups {
            (group.guess, group.longest) = (group.guess * bundle, group.longest.map(|it| it + extra));
        }
    }
    scaler
}

/// The recorded messages, each standing for `bundle` real ones. Each is at a random moment of its minute, since even
/// traffic is cheaper to serve than real traffic.
pub fn replay(scaler: &Scaler, traffic: &[Option<Traffic>], (from, to): Span, seed: u64, bundle: f64) -> Result<Trace> {
    let (mut messages, mut luck) = (Vec::new(), Rng::with_seed(seed));
    for (place, (queue, traffic)) in scaler.queues.iter().zip(traffic).enumerate() {
        // SQS records nothing of a queue that is idle.
        let (source, is_repeat) = (&queue.source, scaler.sources().take(place).any(|it| *it == queue.source));
        ensure!(traffic.is_some() || source.is_sqs(), "no arrivals at the {source} were recorded");
        let Some(traffic) = traffic.as_ref().filter(|_| !is_repeat) else { continue };
        let (Jobs { means, spread }, mut owed) = (Jobs::of(traffic, &traffic.waits()), 0.0);
        for (minute, (arrived, mean)) in traffic.arrived.iter().zip(means).enumerate() {
            let start = traffic.start + minute as f64 * 60.0;
            if !(from..to).contains(&start) {
                continue;
            }
            // A minute's share of a longer period is a fraction.
            let count = f64::round(owed + arrived / bundle);
            owed += arrived / bundle - count;
            let is_few_enough = messages.len() as f64 + count <= MOST_MESSAGES as f64;
            ensure!(is_few_enough, "it has over {MOST_MESSAGES} messages; ask for less time");
            ensure!(mean > 0.0 || count <= 0.0, "the {source} has no `duration`");
            messages.extend((0..count as u32).map(|_| {
                let duration = mean * (bundle - 1.0 + luck.lognormal(spread));
                let arrival = start - from + 60.0 * luck.f64();
                Message { arrival, duration, queue: place as u16, ..Message::default() }
            }));
        }
    }
    ensure!(traffic.iter().any(Option::is_some), "CloudWatch shows no messages sent in that time");
    messages.sort_unstable_by(|a, b| a.arrival.total_cmp(&b.arrival));
    Ok(Trace { messages, origin: Some(from) })
}
