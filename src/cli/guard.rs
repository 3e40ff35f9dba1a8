use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Result, ensure};
use clap::Args;

use super::{Account, Verdict};
use crate::guard::{self, Settings, Tally};
use crate::model::{Seconds, SqsAddress};

/// A sidecar's worker must know where to find it.
const SIDECAR_PORT: u16 = 8477;

/// Run an SQS worker so that scale-in, deployments and stop signals cost it no job
#[derive(Args)]
#[command(after_help = "Examples:
  backlog-scaler guard --queue jobs -- python worker.py
  backlog-scaler guard --queue jobs --queue reports --publish jobs --latency 5m -- node worker.js
  backlog-scaler guard --queue jobs        as a sidecar; give the worker AWS_ENDPOINT_URL_SQS=http://127.0.0.1:8477

It exits with the worker's status.")]
pub struct Guard {
    /// A queue that the worker receives from: its name, URL or ARN
    #[arg(long = "queue", value_name = "QUEUE", required = true, value_delimiter = ',')]
    queues: Vec<SqsAddress>,
    /// A loopback address and port [default: 127.0.0.1:8477 for a sidecar, and any free port with a command]
    #[arg(long, value_name = "ADDRESS", value_parser = loopback)]
    listen: Option<SocketAddr>,
    /// The group's termination hook, where it has several
    #[arg(long, value_name = "NAME")]
    hook: Option<String>,
    /// How long after a stop signal the guard is killed. Left out, 30s are assumed and nothing is killed
    #[arg(long, value_name = "TIME")]
    stop_timeout: Option<Seconds>,
    /// A worker that is never idle lets AWS stop it this often, for a twelfth of that time
    #[arg(long, value_name = "TIME", default_value = "3m")]
    break_every: Seconds,
    /// Publish Finished, Late and JobSeconds each minute, for the scaler of this name
    #[arg(long, value_name = "SCALER")]
    publish: Option<String>,
    /// The promise, from being sent to being deleted, by which a message is late
    #[arg(long, value_name = "TIME", requires = "publish")]
    latency: Option<Seconds>,
    /// Of the metrics
    #[arg(long, value_name = "NAME", default_value = "BacklogScaler", requires = "publish")]
    namespace: String,
    /// The worker
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// Whoever can reach the guard gets the use of its role.
fn loopback(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    let address = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6)),
    };
    let why = "expected a loopback address and a port, such as 127.0.0.1:8477: the guard lends its role to its callers";
    address.filter(|address| address.ip().is_loopback()).ok_or_else(|| why.to_owned())
}

impl Guard {
    pub async fn execute(self, account: &Account) -> Result<Verdict> {
        let Self { queues, listen, hook, stop_timeout, break_every, publish, latency, namespace, command } = self;
        ensure!(break_every.0 >= 1.0, "--break-every must be 1s or more");
        let settings = Settings {
            queues,
            listen: listen.unwrap_or((Ipv4Addr::LOCALHOST, if command.is_empty() { SIDECAR_PORT } else { 0 }).into()),
            command,
            hook,
            stop_timeout: stop_timeout.map(|time| time.0),
            break_every: break_every.0,
            tally: publish.map(|scaler| Tally::new(scaler, namespace, latency.map(|time| time.0))),
        };
        guard::run(account.connect().await?, settings).await.map(Verdict::Status)
    }
}
