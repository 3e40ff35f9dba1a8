//! The worker's process, and the signals that are meant for it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use futures_util::stream::{self, LocalBoxStream, StreamExt};
use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

use super::log::say;
use super::proxy::Proxy;

/// These mean: take no more, and finish. The worker gets them only then.
pub const STOPS: [Signal; 2] = [Signal::TERM, Signal::INT];

/// These are passed on at once.
const OTHERS: [Signal; 5] = [Signal::HUP, Signal::QUIT, Signal::USR1, Signal::USR2, Signal::WINCH];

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
    pub fn start(program: &OsStr, arguments: &[OsString], proxy: &Proxy) -> io::Result<Self> {
        let guarded = |text: &OsStr| {
            let text = text.to_str()?;
            let (flag, url) = text.split_at(text.find("https://").or(text.find("http://"))?);
            let is_alone = flag.is_empty() || (flag.starts_with('-') && flag.ends_with('='));
            let place = proxy.state.upstream.place_of(url).filter(|_| is_alone && url.matches("://").count() == 1)?;
            Some(OsString::from(format!("{flag}{}", proxy.url(place))))
        };
        let mut command = Command::new(program);
        command.args(arguments.iter().map(|argument| guarded(argument).unwrap_or_else(|| argument.clone())));
        for (name, url) in std::env::vars_os().filter_map(|(name, value)| Some((name, guarded(&value)?))) {
            say(format!("The worker's {} is {}.", name.display(), url.display()));
            command.env(name, url);
        }
        // In a group of its own, it does not get a terminal's Ctrl-C before the guard passes that on.
        let child =
            command.env("AWS_ENDPOINT_URL_SQS", format!("http://{}", proxy.address)).process_group(0).spawn()?;
        Ok(Self(Pid::from_child(&child)))
    }

    pub fn signal(&self, signal: Signal) {
        _ = process::kill_process(self.0, signal);
    }

    /// With all that it started.
    pub fn kill(&self) {
        _ = process::kill_process_group(self.0, Signal::KILL);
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
