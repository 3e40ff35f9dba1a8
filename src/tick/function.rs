//! The Lambda function: one invocation is a minute's ticks.

use std::collections::BTreeMap;
use std::rc::Rc;

use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use tokio::sync::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Config;
use crate::io::aws::{Aws, ssm};
use crate::io::clock::{self, Deadline};
use crate::model::failure::Failure;
use crate::model::observation::Time;
use crate::tick::loader::Origin;
use crate::tick::report::Report;
use crate::tick::services::Services;
use crate::tick::{self, Engine, Options};

/// The share of the time left that a tick may use; the rest is for the reply or the next tick.
const USABLE: f64 = 0.9;

/// A later tick is skipped if it would get less time than this, in seconds.
const SHORTEST_TICK: f64 = 1.0;

/// The error names every failure, but spells out only this many. The log has them all.
const MOST_DETAILS: usize = 50;

/// Serves invocations until Lambda ends the process.
pub async fn serve() -> Result<(), lambda_runtime::Error> {
    start_logging();
    let engine = Engine::new(Services::new(Aws::connect(aws_config::from_env()).await?));
    let function = Mutex::new(Function { engine, origin: Origin::from_environment(), loaded: None });
    let handler = async |event: LambdaEvent<IgnoredAny>| {
        function.lock().await.invoke(event.context.deadline as f64 / 1000.0).await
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

struct Function {
    engine: Engine,
    origin: Origin,
    loaded: Option<(Time, Rc<Config>)>,
}

impl Function {
    async fn invoke(&mut self, deadline: Time) -> Result<Report, Diagnostic> {
        let start = clock::now();
        // `cargo lambda watch` sends a length of time here, which reads as a moment in 1970.
        let deadline = if deadline > start { deadline } else { start + 60.0 };
        let mut failures = BTreeMap::new();
        if let Err(failure) = self.refresh(start, deadline).await {
            tracing::error!(kind = "configuration", "{failure}");
            failures.insert("the configuration".to_owned(), vec![failure]);
        }
        let Some((_, config)) = self.loaded.clone() else { return Err(diagnose("InvalidConfiguration", &failures)) };

        let mut report = Report::default();
        for index in 0..(60.0 / config.interval) as u32 {
            let due = start + f64::from(index) * config.interval;
            let end = deadline.min(due + config.interval);
            let follows_another = index > 0;
            if follows_another {
                if end - due.max(clock::now()) < SHORTEST_TICK {
                    continue;
                }
                tokio::time::sleep(clock::span(due - clock::now())).await;
            }
            let seconds = ((end - clock::now()) * USABLE).min(tick::LONGEST);
            report = self.engine.tick(&config, Options { seconds, dry_run: false, follows_another }).await;
            report.log();
            for outcome in report.outcomes().filter(|outcome| !outcome.errors.is_empty()) {
                failures.insert(format!("{:?}", outcome.name), outcome.errors.clone());
            }
        }
        if failures.is_empty() { Ok(report) } else { Err(diagnose("ScalerFailed", &failures)) }
    }

    /// If this fails, the last configuration that could be read stays in use.
    async fn refresh(&mut self, now: Time, deadline: Time) -> Result<(), Failure> {
        let can_change = matches!(self.origin, Origin::Parameters(_));
        if self.loaded.as_ref().is_some_and(|(at, _)| !can_change || (0.0..ssm::REFRESH).contains(&(now - at))) {
            return Ok(());
        }
        // With a configuration in hand, most of the first tick's time is kept for the tick.
        let time_left = deadline - now;
        let patience = self.loaded.as_ref().map_or(time_left / 2.0, |(_, config)| time_left.min(config.interval) / 3.0);
        let aws = &self.engine.services.aws;
        let load = Box::pin(self.origin.load(async || Ok(Rc::clone(aws))));
        let config = Deadline::after(patience).limit("reading the configuration", "CONFIG", load).await?;
        self.loaded = Some((now, Rc::new(config)));
        Ok(())
    }
}

fn diagnose(kind: &str, failures: &BTreeMap<String, Vec<Failure>>) -> Diagnostic {
    let lines = failures.iter().enumerate().map(|(index, (name, failures))| {
        let details = failures.iter().map(Failure::to_string).collect::<Vec<_>>().join(" ");
        format!("{name} failed: {}", if index < MOST_DETAILS { &details } else { "see the log." })
    });
    Diagnostic { error_type: kind.to_owned(), error_message: lines.collect::<Vec<_>>().join("\n") }
}
