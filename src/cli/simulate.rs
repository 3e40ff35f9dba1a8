use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;

use super::output::{print, print_json, progress, table};
use super::{Account, ConfigFlag};
use crate::config::{Asg, Control, DurationFrom, Fleet, ScaleIn, Scaler, Seconds, Source};
use crate::control::{duration, history};
use crate::io::clock;
use crate::model::observation::{Minute, Observation};
use crate::simulate::html::{self, Chapter};
use crate::simulate::trace::{self, Message};
use crate::simulate::{Conditions, Experiment, Trial};
use crate::source::sqs;

const NOTE: &str = "AWS's policy is modelled from its documentation, not measured.";

/// The settings of AWS's published tests, which also stand in for what a scaler leaves out.
const LATENCY: Seconds = Seconds(300.0);
const STARTUP: Seconds = Seconds(90.0);
const DURATIONS: [f64; 2] = [25.0, 50.0];
const BURST: usize = 50;
const MAX: u32 = 1000;

/// Compare a scaler with the usual rules, in a model world
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler simulate
  backlog-scaler simulate --config scalers.yaml --burst 500 --real-startup 3m
  backlog-scaler simulate --config scalers.yaml --trace day.csv --html day.html
  backlog-scaler simulate --config scalers.yaml --from-cloudwatch 24h

Without --config: `control: direct`, a latency of 5m and a start-up of 90s.")]
pub struct Simulate {
    #[command(flatten)]
    config: ConfigFlag,
    /// Which scaler, if the configuration has several
    #[arg(long, value_name = "NAME", requires = "config")]
    scaler: Option<String>,
    /// A CSV file with the columns arrival and duration, in seconds
    #[arg(long, value_name = "FILE", group = "input")]
    trace: Option<String>,
    /// This many messages at once
    #[arg(long, value_name = "N", group = "input")]
    burst: Option<usize>,
    /// Replay this much of the scaler's own queues from their SQS metrics, up to 14 days
    #[arg(long, value_name = "TIME", group = "input", requires = "config")]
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
    /// How long workers really take to start, whatever the scaler believes
    #[arg(long, value_name = "TIME", help_heading = "A worse world")]
    real_startup: Option<Seconds>,
    /// A removed worker drops the messages that it holds
    #[arg(long, help_heading = "A worse world")]
    kill: bool,
    /// Lose the function's memory this often; 1m is at every invocation
    #[arg(long, value_name = "TIME", help_heading = "A worse world")]
    forget_every: Option<Seconds>,
}

struct Comparison {
    title: String,
    latency: f64,
    runs: [Trial; 3],
}

impl Simulate {
    pub async fn execute(self, account: &Account) -> Result<()> {
        ensure!(self.queue_length.is_none_or(|length| length >= 0.01), "--queue-length must be 0.01 or more");
        let (scaler, interval) = self.scaler(account).await?;
        let guess = scaler.duration.map(|duration| duration.0);
        let burst = |count, duration| {
            Ok((format!("{count} messages of {} at once", Seconds(duration)), trace::burst(count, duration)?))
        };
        let inputs: Vec<Result<_>> = match (&self.trace, self.from_cloudwatch) {
            (Some(path), _) => {
                vec![Ok((path.rsplit('/').next().unwrap_or(path).to_owned(), trace::read(path, guess)?))]
            }
            (_, Some(span)) => {
                vec![Ok((format!("{} as CloudWatch saw it", scaler.name), replay(account, &scaler, span).await?))]
            }
            _ if self.is_aws_test() => DURATIONS.map(|duration| burst(BURST, duration)).into(),
            _ if self.config.config.is_none() => vec![burst(self.burst.unwrap_or(BURST), DURATIONS[0])],
            _ => vec![burst(self.burst.unwrap_or(BURST), guess.context("a burst needs the scaler's `duration`")?)],
        };
        let comparisons = inputs.into_iter().map(|input| {
            let (name, messages) = input?;
            self.compare(&name, scaler.clone(), interval, &messages)
        });
        self.report(&comparisons.collect::<Result<Vec<_>>>()?)
    }

    fn is_aws_test(&self) -> bool {
        self.config.config.is_none() && self.trace.is_none() && self.burst.is_none()
    }

    async fn scaler(&self, account: &Account) -> Result<(Scaler, f64)> {
        if self.config.config.is_none() {
            let scaler = Scaler {
                control: Control::Direct,
                latency: Some(LATENCY),
                startup: Some(STARTUP),
                scale_in: Some(ScaleIn::Gradual),
                min: self.is_aws_test().then_some(1),
                ..Scaler::default()
            };
            return Ok((scaler, 60.0));
        }
        let config = self.config.load(account).await?;
        let named = |scaler: &&Scaler| self.scaler.as_ref().is_none_or(|name| *name == scaler.name);
        let [scaler] = config.scalers.iter().filter(named).collect::<Vec<_>>()[..] else {
            let names: Vec<_> = config.scalers.iter().map(|scaler| scaler.name.as_str()).collect();
            bail!("choose one scaler with --scaler; the configuration has: {}", names.join(", "));
        };
        if let Control::Steps(steps) = &scaler.control {
            steps.rule().context("simulate reads no live parameter, so give the steps inline")?;
        }
        Ok((scaler.clone(), config.interval))
    }

    fn compare(&self, name: &str, mut scaler: Scaler, interval: f64, messages: &[Message]) -> Result<Comparison> {
        let latency = scaler.latency.context("set the scaler's `latency`: it says which messages are on time")?;
        let mean = messages.iter().map(|message| message.duration).sum::<f64>() / messages.len() as f64;
        let duration = scaler.duration.get_or_insert(Seconds(mean.max(0.001))).0;
        // The model has a fleet to act on, and no workers' metric.
        scaler.shadow = false;
        scaler.fleet.get_or_insert(Fleet::Asg(Asg { name: String::new() }));
        if matches!(scaler.duration_from, DurationFrom::Metric(_)) {
            scaler.duration_from = DurationFrom::Queue;
        }
        let startup = self.real_startup.or(scaler.startup).unwrap_or(STARTUP);
        let min = scaler.min.unwrap_or(0);
        let max = scaler.max.unwrap_or(MAX.max(min));
        ensure!(max <= 100_000, "simulate takes a `max` up to 100000");
        let concurrency = scaler.concurrency.unwrap_or(1);
        let experiment = Experiment {
            scaler: &scaler,
            interval,
            conditions: Conditions { latency: latency.0, startup: startup.0, concurrency, min, max, kill: self.kill },
            duration,
            queue_length: self.queue_length,
            forget_every: self.forget_every.map(|every| every.0),
        };
        let bar = progress("Simulating", 0)?;
        let runs = experiment.run(messages, |total| {
            bar.update(|state| {
                state.set_len(total as u64);
                state.set_pos(state.pos() + 1);
            })
        });
        bar.finish_and_clear();
        let mode = scaler.control.name();
        let title =
            format!("{name}: {mode} every {interval} s, promise {latency}, start-up {startup}, {min} to {max} workers");
        Ok(Comparison { title, latency: latency.0, runs })
    }

    fn report(&self, comparisons: &[Comparison]) -> Result<()> {
        if let Some(path) = &self.html {
            let chapters: Vec<_> =
                comparisons.iter().map(|c| Chapter { title: &c.title, latency: c.latency, runs: &c.runs }).collect();
            std::fs::write(path, html::page(&chapters, NOTE)).with_context(|| format!("cannot write {path:?}"))?;
        }
        if self.json {
            let rules = comparisons.iter().flat_map(|comparison| {
                comparison.runs.iter().map(|run| {
                    let mut rule = json!(run);
                    if comparisons.len() > 1 {
                        rule["test"] = json!(comparison.title);
                    }
                    rule
                })
            });
            return print_json(&json!({"rules": rules.collect::<Vec<_>>()}));
        }
        for Comparison { title, runs, .. } in comparisons {
            let header = ["RULE", "ON TIME", "WORST", "INSTANCE-MINUTES", "PEAK", "LAUNCHES", "INTERRUPTED"];
            print(format!("{title}\n\n{}\n", table(header, runs.iter().map(row))))?;
            for run in runs.iter().filter(|run| run.outcome.stranded > 0) {
                print(format!("{} never finished {} of the messages.\n", run.rule, run.outcome.stranded))?;
            }
        }
        print(NOTE)
    }
}

fn row(run: &Trial) -> [String; 7] {
    let outcome = &run.outcome;
    [
        run.label(),
        run.percent_on_time(),
        format!("{:.0} s", outcome.worst_seconds),
        format!("{:.1}", outcome.instance_minutes),
        outcome.peak.to_string(),
        outcome.launches.to_string(),
        outcome.interrupted.to_string(),
    ]
}

/// The scaler's queues as CloudWatch recorded them, with the duration that it would have learned at each minute.
async fn replay(account: &Account, scaler: &Scaler, span: Seconds) -> Result<Vec<Message>> {
    const ONE_CALL: f64 = 12.0 * 3600.0;
    ensure!(span.0 <= 14.0 * 86_400.0, "CloudWatch keeps single minutes for two weeks; ask for 14 days or less");
    let guess = scaler.duration.context("--from-cloudwatch needs the scaler's `duration` as a first guess")?.0;
    let (services, end) = (account.services().await?, clock::minute_of(clock::now()));
    let mut histories = Vec::new();
    for (place, source) in scaler.sources.iter().enumerate() {
        let Source::Sqs(queue) = source else { bail!("--from-cloudwatch replays SQS only, not the {source}") };
        let (mut minutes, mut from) = (Vec::<Minute>::new(), clock::minute_of(end - span.0));
        while from < end - 60.0 && !scaler.sources[..place].contains(source) {
            minutes.extend(sqs::history(&services, queue, from, end.min(from + ONE_CALL + 60.0)).await?);
            from += ONE_CALL;
        }
        histories.push(minutes);
    }
    // A queue that sleeps reports nothing, and nothing arrived.
    let history = history::sum_of_known(&histories);
    trace::replay(&history, |place| {
        let seen = Observation { history: &history[place.saturating_sub(60)..=place], ..Observation::default() };
        duration::believe(scaler, guess, &seen, &mut Vec::new()).seconds
    })
}
