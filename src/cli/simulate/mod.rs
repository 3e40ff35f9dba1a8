mod flags;
mod html;
mod results;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use serde_json::json;

use self::flags::{SpotFlags, WorldFlags};
use self::results::Results;
use super::output::progress;
use super::{Account, ConfigFlag};
use crate::config::{Config, step_rule};
use crate::hindsight::replay;
use crate::io::clock;
use crate::model::{DAY, Mode, Scaler, Seconds, Steps, Time, minute_of};
use crate::review::{self, Review};
use crate::simulate::trace::{self, Trace};
use crate::simulate::{self, Conditions, Experiment, USUAL_STARTUP};

/// The settings of AWS's published tests, which also stand in for what a scaler leaves out.
const LATENCY: f64 = 300.0;
const DURATIONS: [f64; 2] = [25.0, 50.0];
const BURST: usize = 50;

/// Without a configuration: Spot's price, where On-Demand's is 1.
const SPOT_PRICE: f64 = 0.3;

/// Compare a scaler with the usual rules, in a model world
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler simulate
  backlog-scaler simulate --config scalers.yaml --burst 500 --real-startup 3m
  backlog-scaler simulate --config scalers.yaml --trace day.csv --html day.html
  backlog-scaler simulate --config scalers.yaml --trace day.csv --outage 30m..50m
  backlog-scaler simulate --trace day.csv --spot-short 20%
  backlog-scaler simulate --config scalers.yaml --from-cloudwatch 24h

Without --config or CONFIG: `control: direct`, a latency of 5m and a start-up of 90s.")]
pub struct Simulate {
    #[command(flatten)]
    config: ConfigFlag,
    /// A CSV file with the columns arrival and duration, in seconds; and optionally queue and enqueued
    #[arg(long, value_name = "FILE", group = "input")]
    trace: Option<String>,
    /// This many messages at once
    #[arg(long, value_name = "N", group = "input")]
    burst: Option<usize>,
    /// Replay this much of the scaler's own queues from their SQS metrics, up to 14 days
    #[arg(long, value_name = "TIME", group = "input")]
    from_cloudwatch: Option<Seconds>,
    /// KEDA's queue length, in place of a search for its best
    #[arg(long, value_name = "N")]
    queue_length: Option<f64>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page of charts
    #[arg(long, value_name = "FILE")]
    html: Option<String>,
    #[command(flatten)]
    world: WorldFlags,
    #[command(flatten)]
    spot: SpotFlags,
}

impl Simulate {
    pub async fn execute(mut self, account: &Account) -> Result<()> {
        self.config.is_offline = self.from_cloudwatch.is_none();
        ensure!(self.queue_length.is_none_or(|length| length >= 0.01), "--queue-length must be 0.01 or more");
        let scaler = if self.config.is_given() { Some(self.scaler(account).await?) } else { None };
        ensure!(scaler.is_some() || self.from_cloudwatch.is_none(), "--from-cloudwatch needs --config");
        let queues: Vec<_> =
            scaler.iter().flat_map(|s| &s.queues).map(|queue| (queue.source.name(), queue.duration)).collect();
        let burst = |duration| {
            let count = self.burst.unwrap_or(BURST);
            let name = format!("{count} messages of {} at once", Seconds(duration));
            self.compare(&name, scaler.as_ref(), &Trace { messages: trace::burst(count, duration)?, origin: None })
        };
        let results = match (&self.trace, self.from_cloudwatch.zip(scaler.as_ref())) {
            (Some(path), _) => {
                let trace = trace::read(path, if queues.is_empty() { &[("", None)] } else { &queues })?;
                vec![self.compare(path.rsplit('/').next().unwrap_or(path), scaler.as_ref(), &trace)?]
            }
            (_, Some((span, scaler))) => {
                let ((from, to), services) = (last_span(span)?, account.services().await?);
                let mut recording = review::read(&services, scaler, from, to).await?;
                Conditions::of(scaler)?;
                let trace = replay(scaler, &recording.traffic, (from, to), 0, 1.0)?;
                if let Some(history) = self.world.history {
                    recording = review::read(&services, scaler, from + history.0, to).await?;
                }
                let actual = Some(Review::of(scaler, recording));
                vec![Results {
                    actual,
                    ..self.compare(&format!("{} as CloudWatch saw it", scaler.name), Some(scaler), &trace)?
                }]
            }
            _ if self.is_aws_test() => DURATIONS.into_iter().map(burst).try_collect()?,
            _ if scaler.is_none() => vec![burst(DURATIONS[0])?],
            _ => vec![burst(queues[0].1.context("a burst needs the scaler's `duration`")?)?],
        };
        if let Some(path) = &self.html {
            std::fs::write(path, html::page(&results, results::NOTE))
                .with_context(|| format!("cannot write {path:?}"))?;
        }
        results::present(&results, self.json)
    }

    fn is_aws_test(&self) -> bool {
        !self.config.is_given() && self.trace.is_none() && self.burst.is_none()
    }

    async fn scaler(&self, account: &Account) -> Result<Scaler> {
        let mut scalers = self.config.load(account).await?.scalers;
        let names = scalers.iter().map(|scaler| &scaler.name).join(", ");
        ensure!(scalers.len() == 1, "choose one scaler with --scaler; the configuration has: {names}");
        let mut scaler = scalers.remove(0);
        if let Mode::Steps { steps, .. } = &mut scaler.mode
            && let Steps::Live { base, .. } = steps
        {
            let rule = step_rule(base, "{}").map_err(|problem| problem.unplaced());
            *steps = Steps::Fixed(rule.context("simulate reads no live parameter, so give the steps inline")?);
        }
        Ok(scaler)
    }

    fn usual_scaler(&self, duration: f64) -> Result<Scaler> {
        let mut document = json!({"scalers": {
            "name": "jobs", "sources": {"sqs": {"queue": "jobs"}}, "fleet": {"asg": {"name": "any"}}, "control": "direct",
            "scale_in": "gradual", "latency": LATENCY, "startup": USUAL_STARTUP, "duration": duration.min(LATENCY - 1.0),
            "min": u32::from(self.is_aws_test()),
        }});
        if self.spot.is_given() {
            document["scalers"]["price"] = json!(SPOT_PRICE);
            document["scalers"]["fallback"] = json!({"fleet": {"asg": {"name": "dear"}}, "price": 1});
        }
        Ok(Config::parse("", &document.to_string())?.strict()?.scalers.remove(0))
    }

    fn compare(&self, name: &str, scaler: Option<&Scaler>, trace: &Trace) -> Result<Results> {
        let mean = trace.mean_duration();
        let given = scaler.cloned().map_or_else(|| self.usual_scaler(mean), Ok)?;
        let conditions = self.world.conditions(&given)?;
        let supply = self.spot.supply(trace)?;
        ensure!(
            supply.is_none() || given.fallback.is_some(),
            "a Spot supply needs a second fleet to compare with; give the scaler a `fallback`, and both a `price`"
        );
        if let Some(supply) = &supply {
            let [short, all] = [supply.short_until(trace.last_arrival()), trace.last_arrival()].map(|it| it / 60.0);
            let advice = if short == 0.0 { "; try a longer trace, or another --seed" } else { "" };
            eprintln!("note: Spot is limited for {short:.0} of the {all:.0} minutes in which messages arrive{advice}");
        }
        ensure!(conditions.scored_from <= trace.last_arrival(), "--history leaves no message to score");
        let duration = given.queues.iter().filter_map(|queue| queue.duration).reduce(f64::max).unwrap_or(mean);
        let scaler = simulate::adapted(&given, conditions.tightest(), duration, trace.origin.is_some());
        let scaler = Scaler { grace: conditions.grace, guard: conditions.platform.is_guarded, ..scaler };
        if scaler.schedules.len() < given.schedules.len() {
            eprintln!("note: schedules are left out, since the arrivals have no dates");
        }
        let (latency, startup) = (Seconds(conditions.tightest()), Seconds(conditions.startup));
        let (mode, interval, min, max) = (&scaler.mode, scaler.interval, conditions.min, conditions.max);
        let title =
            format!("{name}: {mode} every {interval} s, promise {latency}, start-up {startup}, {min} to {max} workers");

        let forget_every = self.world.forget_every.map(|every| every.0);
        let experiment =
            Experiment { scaler: &scaler, conditions, duration, queue_length: self.queue_length, forget_every };
        let bar = progress("Simulating", 0);
        let advance = |total: usize| {
            bar.update(|state| {
                state.set_len(total as u64);
                state.set_pos(state.pos() + 1);
            })
        };
        let trials = match &supply {
            Some(supply) => experiment.run_on_spot(trace, supply, advance).into(),
            None => experiment.run(trace, advance).into(),
        };
        bar.finish_and_clear();
        Ok(Results { title, latency: latency.0, trials, actual: None })
    }
}

/// The whole minutes that lead up to now.
fn last_span(span: Seconds) -> Result<(Time, Time)> {
    ensure!(span.0 <= 14.0 * DAY, "CloudWatch keeps single minutes for two weeks; ask for 14 days or less");
    ensure!(span.0 >= 60.0, "{span} is less than a minute; give it a unit, as in 24h");
    let end = minute_of(clock::now());
    Ok((minute_of(end - span.0), end))
}
