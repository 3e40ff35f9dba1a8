//! The flags that shape the model world.

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::model::{Scaler, Seconds};
use crate::simulate::{Conditions, Incident, Mishaps, Platform};

const USUAL_MAX: u32 = 1000;

#[derive(Args)]
#[command(next_help_heading = "A worse world")]
pub struct WorldFlags {
    /// How long workers really take to start, whatever the scaler believes
    #[arg(long, value_name = "TIME")]
    real_startup: Option<Seconds>,
    /// Boots vary by a fifth either way, and any idle worker may get the next message
    #[arg(long)]
    rough: bool,
    /// A removed worker loses what it has not finished after this long
    #[arg(long, value_name = "TIME", conflicts_with = "kill")]
    grace: Option<Seconds>,
    /// The same as --grace 0
    #[arg(long)]
    kill: bool,
    /// Workers run under `guard`, so AWS removes only idle ones
    #[arg(long)]
    guard: bool,
    /// Lose the function's memory this often; 1m is at every invocation
    #[arg(long, value_name = "TIME")]
    pub forget_every: Option<Seconds>,
    /// This much of the start is only history; each rule takes over from KEDA's two hours before it ends
    #[arg(long, value_name = "TIME")]
    pub history: Option<Seconds>,
    /// Every job fails after 1 s between these times, as in 30m..50m
    #[arg(long, value_name = "FROM..TO", value_parser = span)]
    outage: Option<(f64, f64)>,
    /// This percentage of messages fails after 2 s, five times, and is then given up on
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    poison: Option<f64>,
    /// How long after it was taken a failed message comes back
    #[arg(long, value_name = "TIME", default_value = "120s")]
    visibility: Seconds,
    /// Busy slots share the work of this many, as behind a saturated database
    #[arg(long, value_name = "SLOTS", value_parser = clap::value_parser!(u32).range(1..))]
    ceiling: Option<u32>,
    /// From this time on the oldest worker does nothing, yet stays in service
    #[arg(long, value_name = "TIME")]
    dead_worker: Option<Seconds>,
    /// Each slot holds this many messages beyond the one that it is working on
    #[arg(long, value_name = "N", default_value_t = 0)]
    prefetch: u16,
    /// At this time half of the fleet is taken away, and replaced
    #[arg(long, value_name = "TIME")]
    spot_loss: Option<Seconds>,
}

impl WorldFlags {
    pub fn conditions(&self, scaler: &Scaler, usual_startup: f64) -> Result<Conditions> {
        let seconds = |time: Option<Seconds>| time.map(|time| time.0);
        let queues = scaler.queues.iter().map(|queue| Some((queue.label.clone(), queue.latency?)));
        let min = scaler.bounds.min;
        let scheduled = scaler.schedules.iter().filter_map(|schedule| schedule.max);
        let max = scheduled.fold(scaler.bounds.max.unwrap_or(USUAL_MAX.max(min)), u32::max);
        ensure!(max <= 100_000, "simulate takes a `max` up to 100000");
        ensure!(self.visibility.0 >= 1.0, "--visibility must be 1s or more");
        let incidents = [(self.dead_worker, Incident::Death), (self.spot_loss, Incident::HalfReclaimed)];
        Ok(Conditions {
            queues: queues
                .collect::<Option<_>>()
                .context("set the scaler's `latency`: it says which messages are on time")?,
            startup: seconds(self.real_startup)
                .or(scaler.startup.filter(|_| !scaler.assumes_startup))
                .unwrap_or(usual_startup),
            concurrency: scaler.slots as usize,
            min,
            max,
            grace: seconds(self.grace).or(self.kill.then_some(0.0)),
            is_rough: self.rough,
            scored_from: seconds(self.history).unwrap_or(0.0),
            platform: Platform { is_guarded: self.guard, ..Platform::of(scaler) },
            mishaps: Mishaps {
                outage: self.outage,
                poison: self.poison.unwrap_or(0.0),
                visibility: self.visibility.0,
                ceiling: self.ceiling.map(f64::from),
                prefetch: self.prefetch.into(),
                incidents: incidents.into_iter().filter_map(|(at, incident)| Some((seconds(at)?, incident))).collect(),
                ..Mishaps::default()
            },
            ..Conditions::default()
        })
    }
}

fn span(text: &str) -> Result<(f64, f64), String> {
    let (from, to) = text.split_once("..").or(text.split_once('-')).ok_or("expected two times, as in 30m..50m")?;
    let (from, to) = (from.parse::<Seconds>()?.0, to.parse::<Seconds>()?.0);
    if from < to { Ok((from, to)) } else { Err("it must end after it starts".to_owned()) }
}

/// As a share.
fn percentage(text: &str) -> Result<f64, String> {
    let percent = text.trim_end_matches(['%', ' ']).replace(',', ".").parse::<f64>().ok();
    let share = percent.map(|percent| percent / 100.0).filter(|share| (0.0..1.0).contains(share));
    share.ok_or_else(|| "expected a percentage below 100, such as 5%".to_owned())
}
