//! The worker's process, and the signals that are meant for it.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};
use futures_util::stream::{LocalBoxStream, SelectAll, StreamExt, poll_fn};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::signal;

use super::log::say;
use super::upstream::Upstream;

/// Those that are passed on.
pub const SIGNALS: [(&str, Signal); 7] = [
    ("TERM", Signal::TERM),
    ("INT", Signal::INT),
    ("HUP", Signal::HUP),
    ("QUIT", Signal::QUIT),
    ("USR1", Signal::USR1),
    ("USR2", Signal::USR2),
    ("WINCH", Signal::WINCH),
];

/// The hosts that a client calls directly, whatever proxy is set.
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

pub type Signals = LocalBoxStream<'static, Signal>;

pub fn signals() -> io::Result<Signals> {
    let mut all = SelectAll::new();
    for (_, kind) in SIGNALS {
        let mut listener = signal(kind.as_raw().into())?;
        all.push(poll_fn(move |context| listener.poll_recv(context)).map(move |()| kind));
    }
    Ok(all.boxed_local())
}

/// This process becomes the worker, and returns only if it cannot.
pub fn become_worker(words: &[OsString]) -> Result<u8> {
    Err(Command::new(&words[0]).args(&words[1..]).exec()).context(format!("starting {}", words[0].display()))
}

/// The guard's own URL for a guarded queue's, where that is a whole value or follows `--flag=`.
fn own_url(text: &OsStr, upstream: &Upstream) -> Option<OsString> {
    let text = text.to_str()?;
    let (flag, url) = text.split_at(text.find("https://").or(text.find("http://"))?);
    let is_alone = flag.is_empty() || (flag.starts_with('-') && flag.ends_with('='));
    let queue = upstream.guarded(url, upstream.aws.region())?;
    (is_alone && url.matches("://").count() == 1).then(|| format!("{flag}{}", queue.own_url).into())
}

fn point_at(upstream: &Upstream, command: &mut Command) {
    for (name, url) in env::vars_os().filter_map(|(name, value)| Some((name, own_url(&value, upstream)?))) {
        say(format!("The worker's {} is {}.", name.display(), url.display()));
        command.env(name, url);
    }
    // Clients differ in which spelling they read first, so both get all that either had.
    let mut direct: Vec<_> = NO_PROXY.iter().flat_map(env::var).filter(|it| !it.is_empty()).collect();
    direct.push(upstream.address.ip().to_string());
    let direct = if direct.iter().any(|it| it == "*") { "*".into() } else { direct.join(",") };
    command.envs(NO_PROXY.map(|name| (name, &direct)));
    command.env("AWS_ENDPOINT_URL_SQS", format!("http://{}", upstream.address));
}

pub struct Worker {
    pid: Pid,
    status: Cell<Option<u8>>,
}

impl Worker {
    pub fn start(words: &[OsString], upstream: Option<&Upstream>) -> Result<Self> {
        let mut command = Command::new(&words[0]);
        command.args(words[1..].iter().map(|word| upstream.and_then(|it| own_url(word, it)).unwrap_or(word.clone())));
        upstream.inspect(|upstream| point_at(upstream, &mut command));
        // In a group of its own, it does not get a terminal's Ctrl-C before the guard passes that on.
        let child = command.process_group(0).spawn().with_context(|| format!("starting {}", words[0].display()))?;
        Ok(Self { pid: Pid::from_child(&child), status: None.into() })
    }

    pub fn signal(&self, signal: Signal) {
        // Once it is reaped, its id may be another's.
        if self.status.get().is_none() {
            _ = process::kill_process(self.pid, signal);
        }
    }

    /// With all that it started.
    pub fn kill(&self) {
        _ = process::kill_process_group(self.pid, Signal::KILL);
    }

    /// As a shell gives it, once the worker has ended.
    pub fn status(&self) -> Option<u8> {
        self.status.update(|known| known.or_else(|| self.reap()));
        self.status.get()
    }

    /// Absent where there is no `/proc`.
    pub fn dies_of(&self, signal: Signal) -> Option<bool> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid.as_raw_nonzero())).ok()?;
        let mask = |name| u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix(name))?.trim(), 16).ok();
        // A signal that is blocked may be waited for.
        Some((mask("SigCgt:")? | mask("SigBlk:")?) & 1 << (signal.as_raw() - 1) == 0)
    }

    /// Whether a process in its group has the connection between these two addresses.
    pub fn owns(&self, from: SocketAddr, to: SocketAddr) -> bool {
        let tables =
            ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")).unwrap_or_default()).concat();
        let has_port = |address: &str, of: SocketAddr| address.ends_with(&format!(":{:04X}", of.port()));
        let rows = tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let rows = rows.filter(|row| row.len() > 9 && has_port(row[1], from) && has_port(row[2], to));
        let sockets: Vec<_> = rows.map(|row| format!("socket:[{}]", row[9]).into()).collect();
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let members = processes.map(|entry| entry.path()).filter(|path| group_of(path) == Some(self.pid));
        let files = members.flat_map(|path| fs::read_dir(path.join("fd"))).flatten().flatten();
        let files: Vec<_> = files.flat_map(|file| fs::read_link(file.path())).collect();
        !sockets.is_empty() && sockets.iter().all(|socket| files.contains(socket))
    }

    /// A container's first process must also reap every orphan.
    fn reap(&self) -> Option<u8> {
        let mut ended = std::iter::from_fn(|| match process::getpid().is_init() {
            true => process::wait(WaitOptions::NOHANG).ok()?,
            false => process::waitpid(Some(self.pid), WaitOptions::NOHANG).ok()?,
        });
        let (_, status) = ended.find(|&(pid, _)| pid == self.pid)?;
        Some(status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))? as u8)
    }
}

/// `getpgid` has no answer for the kernel's own threads.
fn group_of(process: &Path) -> Option<Pid> {
    let stat = fs::read_to_string(process.join("stat")).ok()?;
    Pid::from_raw(stat.rsplit_once(") ")?.1.split(' ').nth(2)?.parse().ok()?)
}
