//! The command line.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Result, ensure};
use backlog_scaler_guard::Settings;
use clap::Args;
use rustix::process::Signal;

use super::worker::SIGNALS;
use crate::model::{DAY, Seconds, SqsAddress};

/// A sidecar's worker must know where to find it.
const SIDECAR_PORT: u16 = 8477;

/// Run a worker so that scale-in, deployments and stop signals cost it no job
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler guard -- celery -A shop worker       any worker that finishes its jobs on SIGTERM
  backlog-scaler guard --signal QUIT -- rake resque:work
  backlog-scaler guard --queue jobs -- python worker.py
  backlog-scaler guard --queue jobs --queue reports --publish jobs --latency 5m -- node worker.js
  backlog-scaler guard --queue jobs        as a sidecar; give the worker AWS_ENDPOINT_URL_SQS=http://127.0.0.1:8477

It exits with the worker's status.")]
pub struct Flags {
    /// An SQS queue that the worker receives from: its name, URL or ARN. With none, the worker must stop gracefully
    #[arg(long = "queue", value_name = "QUEUE", value_delimiter = ',')]
    pub queues: Vec<SqsAddress>,
    /// The signal on which the worker finishes its jobs and exits [default: TERM, or INT if the guard gets that]
    #[arg(long, value_name = "NAME", value_parser = signal, requires = "command")]
    pub signal: Option<Signal>,
    /// How long AWS is held off for a worker that has had that signal. It is then killed
    #[arg(long, value_name = "TIME", default_value = "2h")]
    max_wait: Seconds,
    /// A loopback address and port [default: 127.0.0.1:8477 for a sidecar, and any free port with a command]
    #[arg(long, value_name = "ADDRESS", value_parser = loopback, requires = "queues")]
    pub listen: Option<SocketAddr>,
    /// The group's termination hook, where it has several
    #[arg(long, value_name = "NAME")]
    pub hook: Option<String>,
    /// How long after a stop signal the guard is killed. Left out, 30s are assumed and nothing is killed
    #[arg(long, value_name = "TIME")]
    stop_timeout: Option<Seconds>,
    /// An SQS worker that is never idle lets AWS stop it this often, for a twelfth of that time
    #[arg(long, value_name = "TIME", default_value = "3m")]
    break_every: Seconds,
    /// Publish Finished, Late and JobSeconds each minute, for the scaler of this name
    #[arg(long, value_name = "SCALER", requires = "queues")]
    pub publish: Option<String>,
    /// The promise, from being sent to being deleted, by which a message is late
    #[arg(long, value_name = "TIME", requires = "publish")]
    pub latency: Option<Seconds>,
    /// Of the metrics
    #[arg(long, value_name = "NAME", default_value = "BacklogScaler", requires = "publish")]
    pub namespace: String,
    /// The worker
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

/// Whoever can reach the guard gets the use of its role on the guarded queues.
fn loopback(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    let address = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6)),
    };
    let why = "expected a loopback address and a port, such as 127.0.0.1:8477: the guard lends its role to its callers";
    address.filter(|address| address.ip().is_loopback()).ok_or_else(|| why.to_owned())
}

fn signal(text: &str) -> Result<Signal, String> {
    let found = SIGNALS.into_iter().find(|(name, _)| *name == text.to_uppercase().trim_start_matches("SIG"));
    Ok(found.ok_or("expected one of TERM, INT, HUP, QUIT, USR1, USR2 and WINCH")?.1)
}

impl Flags {
    pub fn settings(&self) -> Result<Settings> {
        ensure!(
            !self.command.is_empty() || !self.queues.is_empty(),
            "give the worker's command after `--`, or give --queue to run as a sidecar"
        );
        ensure!(self.break_every.0 >= 1.0, "--break-every must be 1s or more");
        // ECS protects a task for two days at most.
        ensure!((1.0..=DAY).contains(&self.max_wait.0), "--max-wait must be from 1s to 24h");
        Ok(Settings {
            is_sidecar: self.command.is_empty(),
            has_queue: !self.queues.is_empty(),
            stop_timeout: self.stop_timeout.map(|time| time.0),
            break_every: self.break_every.0,
            max_wait: self.max_wait.0,
            ..Settings::default()
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.listen.unwrap_or((Ipv4Addr::LOCALHOST, if self.command.is_empty() { SIDECAR_PORT } else { 0 }).into())
    }
}
