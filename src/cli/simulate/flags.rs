//! The flags that shape the model world.

use anyhow::{Result, ensure};
use clap::Args;

use crate::model::{Scaler, Seconds};
use crate::simulate::spot::Supply;
use crate::simulate::trace::Trace;
use crate::simulate::{Conditions, Fallback, Incident, Mishaps, Platform, USUAL_STARTUP, WarmPool};

/// Stands in for `warm_startup`, in seconds.
const WARM_STARTUP: f64 = 45.0;

#[derive(Args)]
#[command(next_help_heading = "Spot, with a fallback")]
pub struct SpotFlags {
    /// A CSV file of what Spot has to give, with the columns time and either workers or share
    #[arg(long, value_name = "FILE", conflicts_with_all = ["spot_short", "seed"])]
    spot: Option<String>,
    /// Spot runs short for this percentage of the time, an hour at a time on average
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    spot_short: Option<f64>,
    /// Draws other shortages
    #[arg(long, value_name = "N", requires = "spot_short")]
    seed: Option<u64>,
}

impl SpotFlags {
    pub fn is_given(&self) -> bool {
        self.spot.is_some() || self.spot_short.is_some()
    }

    pub fn supply(&self, trace: &Trace) -> Result<Option<Supply>> {
        let drawn = self.spot_short.map(|short| Supply::draw(self.seed.unwrap_or(1), short));
        Ok(self.spot.as_ref().map(|path| Supply::read(path, trace)).transpose()?.or(drawn))
    }
}

#[derive(Args)]
#[command(next_help_heading = "A worse world")]
pub struct WorldFlags {
    /// How long workers really take to start, whatever the scaler believes
    #[arg(long, value_name = "TIME")]
    real_startup: Option<Seconds>,
    /// Boots vary by a fifth either way, and any idle worker may get the next message
    #[arg(long)]
    rough: bool,
    /// A removed worker loses what it has not finished after this long, and the scaler is told so
    #[arg(long, value_name = "TIME", conflicts_with = "kill")]
    grace: Option<Seconds>,
    /// The same as --grace 0
    #[arg(long)]
    kill: bool,
    /// Workers run under `guard`. On SQS, AWS then removes only idle ones; elsewhere a removed one has 2 hours
    #[arg(long)]
    guard: bool,
    /// The group has a warm pool of this many instances, which start in the scaler's `warm_startup`
    #[arg(long, value_name = "N", conflicts_with_all = ["spot", "spot_short"])]
    warm_pool: Option<u16>,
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
    pub fn conditions(&self, scaler: &Scaler) -> Result<Conditions> {
        let seconds = |time: Option<Seconds>| time.map(|time| time.0);
        let plain = Conditions::of(scaler)?;
        ensure!(self.visibility.0 >= 1.0, "--visibility must be 1s or more");
        let incidents = [(self.dead_worker, Incident::Death), (self.spot_loss, Incident::HalfReclaimed)];
        let believed = scaler.startup.filter(|_| !scaler.assumes_startup).unwrap_or(USUAL_STARTUP);
        let startup = seconds(self.real_startup).unwrap_or(believed);
        let warm_startup = scaler.warm_startup.unwrap_or(WARM_STARTUP).min(startup);
        let is_guarded = self.guard || scaler.guard;
        let wait = scaler
            .guards_wait()
            .filter(|_| is_guarded)
            .map(|wait| scaler.grace.filter(|_| scaler.guard).unwrap_or(wait));
        Ok(Conditions {
            startup,
            grace: wait.or(seconds(self.grace)).or(self.kill.then_some(0.0)).or(scaler.grace),
            is_rough: self.rough,
            scored_from: seconds(self.history).unwrap_or(0.0),
            platform: Platform { is_guarded: is_guarded && wait.is_none(), ..plain.platform.clone() },
            fallback: scaler
                .fallback
                .as_ref()
                .map(|it| Fallback { startup: it.startup.unwrap_or(startup), max: it.max.unwrap_or(plain.max) }),
            warm_pool: self.warm_pool.map(|size| WarmPool { size: size.into(), startup: warm_startup }),
            mishaps: Mishaps {
                outage: self.outage,
                poison: self.poison.unwrap_or(0.0),
                visibility: self.visibility.0,
                ceiling: self.ceiling.map(f64::from),
                prefetch: self.prefetch.into(),
                incidents: incidents.into_iter().filter_map(|(at, incident)| Some((seconds(at)?, incident))).collect(),
                ..Mishaps::default()
            },
            ..plain
        })
    }
}

fn span(text: &str) -> Result<(f64, f64), String> {
    let (from, to) = text.split_once("..").or(text.split_once('-')).ok_or("expected two times, as in 30m..50m")?;
    let (from, to) = (from.parse::<Seconds>()?.0, to.parse::<Seconds>()?.0);
    if from < to { Ok((from, to)) } else { Err("it must end after it starts".to_owned()) }
}

/// As a share.
fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches(['%', ' ']).replace(',', ".").parse::<f64>().ok();
    let share = percent.map(|percent| percent / 100.0).filter(|share| (0.0..1.0).contains(share));
    share.ok_or("expected a percentage below 100, such as 5%")
}
