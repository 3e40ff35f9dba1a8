//! What a scaler in shadow would have run. What it wanted is no guide: that was for the backlog another rule left.

use std::f64::consts::TAU;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::jobs::Jobs;
use super::traffic::Traffic;
use crate::model::{Mode, Scaler, Steps, Time};
use crate::simulate::trace::{MOST_MESSAGES, Message, Trace};
use crate::simulate::{Conditions, Experiment, Mishaps, Platform, Span, adapted};

/// For a scaler that does not say: a worker's start-up, SQS's visibility timeout, and the largest fleet.
const STARTUP: f64 = 90.0;
const VISIBILITY: f64 = 30.0;
const MOST_WORKERS: u32 = 1000;

/// With few messages the cost is much a matter of luck, so replays are averaged until they hold this many in all.
const ENOUGH_MESSAGES: usize = 10_000;
const MOST_REPLAYS: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Prediction {
    /// The fleet's mean size.
    pub workers: f64,
    /// The share of messages, in the worst queue.
    pub on_time: f64,
}

/// Replays the arrivals between two times through the scaler, in the simulator. `traffic` has each of its queues.
pub fn predict(scaler: &Scaler, traffic: &[Option<Traffic>], from: Time, to: Time) -> Result<Prediction> {
    ensure!(!matches!(scaler.mode, Mode::Steps { steps: Steps::Live { .. }, .. }), "its steps are in a parameter");
    let promises = scaler.queues.iter().map(|queue| Some((queue.label.clone(), queue.latency?)));
    let queues = promises.collect::<Option<_>>().context("a queue has no `latency`")?;
    let first = messages(scaler, traffic, (from, to), 0)?;
    let duration = first.iter().map(|message| message.duration).sum::<f64>() / first.len().max(1) as f64;
    let scheduled = scaler.schedules.iter().filter_map(|schedule| schedule.max);
    let conditions = Conditions {
        queues,
        startup: scaler.startup.unwrap_or(STARTUP),
        concurrency: scaler.slots as usize,
        min: scaler.bounds.min,
        max: scheduled.fold(scaler.bounds.max.unwrap_or(MOST_WORKERS.max(scaler.bounds.min)), u32::max),
        end: Some(to - from),
        platform: Platform::of(scaler),
        mishaps: Mishaps { visibility: VISIBILITY, ..Mishaps::default() },
        ..Conditions::default()
    };
    let duration = duration.max(0.001);
    // Nothing recorded says when the first fleet would have fallen short.
    let scaler = &Scaler { fallback: None, ..adapted(scaler, conditions.tightest(), duration, true) };
    let experiment = Experiment { scaler, conditions, duration, queue_length: Some(1.0), forget_every: None };
    let replays = ENOUGH_MESSAGES.div_ceil(first.len().max(1)).min(MOST_REPLAYS);
    let others = (1..replays).map(|seed| messages(scaler, traffic, (from, to), seed as u64));
    let mut mean = Prediction { workers: 0.0, on_time: 0.0 };
    for messages in std::iter::once(Ok(first)).chain(others) {
        let [ours, ..] = experiment.run(&Trace { messages: messages?, origin: Some(from) }, |_| {});
        mean.workers += ours.score.instance_minutes * 60.0 / (to - from) / replays as f64;
        mean.on_time += ours.score.on_time / replays as f64;
    }
    Ok(mean)
}

/// Each at a random moment of its minute, since even traffic is cheaper to serve than real traffic.
fn messages(scaler: &Scaler, traffic: &[Option<Traffic>], (from, to): Span, seed: u64) -> Result<Vec<Message>> {
    let (mut messages, mut luck) = (Vec::new(), Rng::with_seed(seed));
    for (place, (queue, traffic)) in scaler.queues.iter().zip(traffic).enumerate() {
        if scaler.sources().take(place).any(|earlier| *earlier == queue.source) {
            continue;
        }
        let traffic = traffic.as_ref().with_context(|| format!("no arrivals at the {} were recorded", queue.source))?;
        let (Jobs { means, spread }, mut owed) = (Jobs::of(traffic, &traffic.waits()), 0.0);
        for (minute, (arrived, mean)) in traffic.arrived.iter().zip(means).enumerate() {
            let start = traffic.start + minute as f64 * 60.0;
            if !(from..to).contains(&start) {
                continue;
            }
            // A minute's share of a longer period is a fraction.
            let count = f64::round(owed + arrived);
            owed += arrived - count;
            let is_few_enough = messages.len() as f64 + count <= MOST_MESSAGES as f64;
            ensure!(is_few_enough, "it has over {MOST_MESSAGES} messages; ask for less time");
            ensure!(mean > 0.0 || count <= 0.0, "the {} has no `duration`", queue.source);
            messages.extend((0..count as u32).map(|_| {
                let normal = (-2.0 * (1.0 - luck.f64()).ln()).sqrt() * (TAU * luck.f64()).cos();
                let duration = mean * (spread * normal - spread * spread / 2.0).exp();
                let arrival = start - from + 60.0 * luck.f64();
                Message { arrival, duration, queue: place as u16, ..Message::default() }
            }));
        }
    }
    messages.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    Ok(messages)
}
