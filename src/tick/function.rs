//! The Lambda function, and `run --loop`: one invocation is a minute's ticks.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::FutureExt;
use itertools::Itertools;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::engine::{Engine, LONGEST};
use super::loader::{Loader, Origin};
use super::report::Report;
use crate::config::Config;
use crate::io::aws::Aws;
use crate::io::clock::{self, Deadline};
use crate::io::{REFRESH, Services};
use crate::model::{Failure, Time};

/// The share of the time left that a tick may use; the rest is for the reply or the next tick.
const USABLE: f64 = 0.9;

/// A later tick is skipped if it would get less time than this, in seconds.
const SHORTEST_TICK: f64 = 1.0;

/// The error names every failure, but spells out only this many. The log has them all.
const MOST_DETAILS: usize = 50;

/// The timeout that the templates give the function, in seconds.
const TIMEOUT: f64 = 59.0;

/// Held during a tick, so that a stop can wait for its end.
static TICKING: Mutex<()> = Mutex::const_new(());

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Serves invocations until Lambda ends the process.
pub async fn serve() -> Result<(), lambda_runtime::Error> {
    let services = Services::new(Aws::connect(aws_config::from_env()).await?);
    let function = Mutex::new(Function::start(services, Origin::from_environment(), None, false));
    let handler = async |event: LambdaEvent<IgnoredAny>| {
        let mut function = function.lock().await;
        function.engine.services.aws.note_own_arn(&event.context.invoked_function_arn);
        function.invoke(event.context.deadline as f64 / 1000.0).await
    };
    lambda_runtime::run(service_fn(&handler)).await
}

fn start_logging() {
    let level = match std::env::var("AWS_LAMBDA_LOG_LEVEL").as_deref() {
        Ok("FATAL") => Level::ERROR,
        name => name.ok().and_then(|name| name.parse().ok()).unwrap_or(Level::INFO),
    };
    // Only our own lines: at finer levels the libraries log requests, secrets and all.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    tracing_subscriber::registry().with(ours).with(lines).init();
}

pub struct Function {
    engine: Engine,
    loader: Loader,
    loaded: Option<(Time, Rc<Config>)>,
    /// The one scaler to run, if not all.
    only: Option<String>,
    dry_run: bool,
}

impl Function {
    pub fn start(services: Services, origin: Origin, only: Option<String>, dry_run: bool) -> Self {
        start_logging();
        Self { engine: Engine::new(services), loader: Loader::new(origin), loaded: None, only, dry_run }
    }

    /// Invokes itself each minute, as the schedule would. After `stop`, it ends once no tick is under way.
    pub async fn repeat(mut self, stop: impl Future) {
        let minutes = async {
            loop {
                // Each failure is in the log already.
                _ = tokio::join!(self.invoke(clock::now() + TIMEOUT), clock::pause(60.0));
            }
        };
        tokio::select! {
            () = minutes => {}
            _ = stop.then(|_| TICKING.lock()) => {}
        }
    }

    async fn invoke(&mut self, deadline: Time) -> Result<Report, Diagnostic> {
        // The system clock is read once. It may step, so all that follows goes by the monotonic one.
        let (start, started) = (clock::now(), Instant::now());
        // `cargo lambda watch` sends a length of time here, which reads as a moment in 1970.
        let time_left = if deadline > start { deadline - start } else { 60.0 };
        let elapsed = || started.elapsed().as_secs_f64();
        let mut failures = BTreeMap::new();
        let refreshed = self.refresh(start, time_left).await;
        for failure in refreshed.err().into_iter().chain(self.loader.ignored_edits()) {
            tracing::error!(kind = "configuration", "{failure}");
            failures.entry("the configuration".to_owned()).or_insert_with(Vec::new).push(failure);
        }
        let Some((_, config)) = self.loaded.clone() else { return Err(diagnose("InvalidConfiguration", &failures)) };

        let mut report = Report::default();
        for index in 0..(60.0 / config.interval) as u32 {
            let due = f64::from(index) * config.interval;
            let end = time_left.min(due + config.interval);
            if index > 0 {
                if end - due.max(elapsed()) < SHORTEST_TICK {
                    continue;
                }
                tokio::time::sleep_until(started + clock::span(due)).await;
            }
            let _ticking = TICKING.lock().await;
            let seconds = ((end - elapsed()) * USABLE).min(LONGEST);
            report = self.engine.tick(&config, seconds, self.dry_run).await;
            report.log();
            for outcome in report.outcomes().filter(|outcome| !outcome.errors.is_empty()) {
                failures.insert(format!("{:?}", outcome.name), outcome.errors.clone());
            }
        }
        if failures.is_empty() { Ok(report) } else { Err(diagnose("ScalerFailed", &failures)) }
    }

    /// If this fails, the last configuration that could be read stays in use.
    async fn refresh(&mut self, now: Time, time_left: f64) -> Result<(), Failure> {
        let can_change = self.loader.can_change();
        if self.loaded.as_ref().is_some_and(|(at, _)| !can_change || (0.0..REFRESH).contains(&(now - at))) {
            return Ok(());
        }
        // With a configuration in hand, most of the first tick's time is kept for the tick.
        let patience = self.loaded.as_ref().map_or(time_left / 2.0, |(_, config)| time_left.min(config.interval) / 3.0);
        let aws = &self.engine.services.aws;
        let load = self.loader.load(async || Ok(Rc::clone(aws)));
        let config =
            Deadline::after(patience).limit("reading the configuration", "CONFIG", load).await?.filled(&variable);
        let config = self.only.iter().try_fold(config, |config, name| config.only(name))?;
        self.loaded = Some((now, Rc::new(config)));
        Ok(())
    }
}

fn diagnose(kind: &str, failures: &BTreeMap<String, Vec<Failure>>) -> Diagnostic {
    let mut lines = failures.iter().enumerate().map(|(index, (name, failures))| {
        let details = failures.iter().join(" ");
        format!("{name} failed: {}", if index < MOST_DETAILS { &details } else { "see the log." })
    });
    Diagnostic { error_type: kind.to_owned(), error_message: lines.join("\n") }
}
