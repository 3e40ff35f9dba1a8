//! The worker's process, and the signals that are meant for it.

use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs, io};

use backlog_scaler_guard::Process;
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

use super::log::say;
use super::upstream::Upstream;

/// These mean: take no more, and finish. The machine says when the worker gets them.
pub const STOPS: [Signal; 2] = [Signal::TERM, Signal::INT];

/// These are passed on at once.
const OTHERS: [Signal; 5] = [Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::WINCH];

/// The hosts that a client calls directly, whatever proxy is set.
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

pub fn signals() -> io::Result<LocalBoxStream<'static, Signal>> {
    let each = STOPS.into_iter().chain(OTHERS).map(|kind| {
        let mut listener = signal(SignalKind::from_raw(kind.as_raw()))?;
        Ok(stream::poll_fn(move |context| listener.poll_recv(context)).map(move |()| kind))
    });
    Ok(stream::select_all(each.collect::<io::Result<Vec<_>>>()?).boxed_local())
}

pub struct Worker(Pid);

impl Worker {
    /// A guarded queue's URL, in an argument or a variable, becomes the guard's own for it.
    pub fn start(program: &OsStr, arguments: &[OsString], upstream: &Upstream) -> io::Result<Self> {
        let guarded = |text: &OsStr| {
            let text = text.to_str()?;
            let (flag, url) = text.split_at(text.find("https://").or(text.find("http://"))?);
            let is_alone = flag.is_empty() || (flag.starts_with('-') && flag.ends_with('='));
            let queue =
                upstream.guarded(url, upstream.aws.region()).filter(|_| is_alone && url.matches("://").count() == 1)?;
            Some(OsString::from(format!("{flag}{}", queue.own_url)))
        };
        let mut command = Command::new(program);
        command.args(arguments.iter().map(|argument| guarded(argument).unwrap_or_else(|| argument.clone())));
        for (name, url) in env::vars_os().filter_map(|(name, value)| Some((name, guarded(&value)?))) {
            say(format!("The worker's {} is {}.", name.display(), url.display()));
            command.env(name, url);
        }
        // Clients differ in which spelling they read first, so both get all that either had.
        let mut direct: Vec<_> =
            NO_PROXY.iter().filter_map(|name| env::var(name).ok()).filter(|it| !it.is_empty()).collect();
        direct.dedup();
        direct.push(upstream.address.ip().to_string());
        let direct = if direct.iter().any(|it| it == "*") { "*".into() } else { direct.join(",") };
        command.envs(NO_PROXY.map(|name| (name, &direct)));
        // In a group of its own, it does not get a terminal's Ctrl-C before the guard passes that on.
        let child =
            command.env("AWS_ENDPOINT_URL_SQS", format!("http://{}", upstream.address)).process_group(0).spawn()?;
        Ok(Self(Pid::from_child(&child)))
    }

    pub fn signal(&self, signal: Signal) {
        _ = process::kill_process(self.0, signal);
    }

    /// With all that it started.
    pub fn kill(&self) {
        _ = process::kill_process_group(self.0, Signal::KILL);
    }

    /// Absent where there is no `/proc`.
    pub fn describe(&self, stop: Signal) -> Option<Process> {
        let pid = self.0.as_raw_nonzero();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let lacks = |set| u64::from_str_radix(field(set)?, 16).ok().map(|mask| mask >> (stop.as_raw() - 1) & 1 == 0);
        let is_single_tasked = field("Threads:")? == "1"
            && fs::read(format!("/proc/{pid}/task/{pid}/children")).is_ok_and(|children| children.is_empty())
            && !open_files(self.0).any(|file| file.contains("[eventpoll]") || file.contains("[io_uring]"));
        // A signal that is blocked may be waited for.
        Some(Process { dies_of_signal: lacks("SigCgt:")? && lacks("SigBlk:")?, is_single_tasked })
    }

    /// Whether a process in its group has the connection between these two addresses.
    pub fn owns(&self, from: SocketAddr, to: SocketAddr) -> bool {
        let tables =
            ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")).unwrap_or_default()).concat();
        let has_port = |address: &str, of: SocketAddr| address.ends_with(&format!(":{:04X}", of.port()));
        let rows = tables.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let rows = rows.filter(|row| row.len() > 9 && has_port(row[1], from) && has_port(row[2], to));
        let sockets: Vec<_> = rows.map(|row| format!("socket:[{}]", row[9])).collect();
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = processes.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        let files: Vec<_> = pids.filter(|&pid| group_of(pid) == Some(self.0)).flat_map(open_files).collect();
        !sockets.is_empty() && sockets.iter().all(|socket| files.contains(socket))
    }

    /// Its status as a shell gives it, once it has ended. A container's first process must also reap every orphan.
    pub fn status(&self) -> Option<u8> {
        let reap = || match process::getpid().is_init() {
            true => process::wait(WaitOptions::NOHANG),
            false => process::waitpid(Some(self.0), WaitOptions::NOHANG),
        };
        let (_, status) = std::iter::from_fn(|| reap().ok().flatten()).find(|&(pid, _)| pid == self.0)?;
        Some(status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))? as u8)
    }
}

fn open_files(pid: Pid) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero())).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some(fs::read_link(entry.path()).ok()?.to_str()?.to_owned()))
}

/// `getpgid` has no answer for the kernel's own threads.
fn group_of(pid: Pid) -> Option<Pid> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    Pid::from_raw(stat.rsplit_once(") ")?.1.split(' ').nth(2)?.parse().ok()?)
}
