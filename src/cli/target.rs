use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::output::print;
use crate::config::Config;
use crate::model::Seconds;

/// Work out a tracking policy's target from a latency and a duration
#[derive(Args)]
#[command(after_help = "Example:\n  backlog-scaler target --latency 15m --duration 25s --startup 90s")]
pub struct Target {
    /// The promise: from a message's arrival until it is finished
    #[arg(long)]
    latency: Seconds,
    /// The time to process one message
    #[arg(long)]
    duration: Seconds,
    /// From a worker's launch until it takes its first message
    #[arg(long)]
    startup: Option<Seconds>,
    /// The time between ticks: 60s, 30s or 10s
    #[arg(long, default_value = "60s")]
    interval: Seconds,
}

impl Target {
    pub fn execute(self) -> Result<()> {
        // Through a configuration, so that the function's own rules judge the numbers.
        let document = json!({"interval": self.interval.0, "scalers": {
            "name": "target", "sources": {"sqs": {"queue": "any"}}, "fleet": {"asg": {"name": "any"}},
            "latency": self.latency.0, "duration": self.duration.0, "startup": self.startup.map(|startup| startup.0),
        }});
        let config = Config::parse("", &document.to_string()).and_then(Config::strict).map_err(|p| p.unplaced())?;
        if self.startup.is_none() {
            eprintln!("warning: this target leaves out boot time; pass --startup");
        }
        print(config.scalers[0].metric.target.context("there is no target")?)
    }
}
