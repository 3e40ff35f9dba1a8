//! An instance's protection never expires, so a second process lifts it if the guard is killed.

use std::cell::Cell;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::{env, io};

use backlog_scaler_guard::Trouble;

use super::RETRY_AFTER;
use super::group::Group;
use super::log::{say, warn};
use crate::io::aws::Aws;
use crate::io::clock::pause;

/// The instance's id and its group's name. It is set for the second process, which has the guard's own arguments.
const ASSIGNMENT: &str = "BACKLOG_SCALER_WATCHDOG";

/// Absent until it is first needed.
#[derive(Default)]
pub struct Watchdog(Cell<Option<Child>>);

impl Watchdog {
    /// Starts it if need be.
    pub fn post(&self, Group { instance, name, .. }: &Group) -> io::Result<()> {
        let start = || {
            let mut command = Command::new(env::current_exe()?);
            command.args(env::args_os().skip(1)).env(ASSIGNMENT, format!("{instance} {name}"));
            command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn()
        };
        self.0.set(Some(self.0.take().map_or_else(start, Ok)?));
        Ok(())
    }

    pub fn dismiss(&self) {
        self.0.take().map(|mut child| child.kill());
    }
}

/// Absent unless this is the second process.
pub fn assignment(aws: &Rc<Aws>) -> Option<Group> {
    let text = env::var(ASSIGNMENT).ok()?;
    let (instance, name) = text.split_once(' ')?;
    Some(Group { aws: Rc::clone(aws), name: name.into(), instance: instance.into(), hook: None })
}

/// The second process's whole life. Nobody else would lift the protection, so it gives up only if it is not allowed to.
/// It has caught the stop signals by now, since a service manager sends them to every process of a service.
pub async fn keep_watch(group: Group) -> anyhow::Result<()> {
    // The guard's end closes the pipe.
    io::copy(&mut io::stdin(), &mut io::sink())?;
    loop {
        match group.protect(false).await {
            Ok(()) => break say("The guard has gone, so the instance's protection is lifted."),
            Err(Trouble::Refused(cause)) => anyhow::bail!(cause),
            Err(Trouble::Failed(cause)) => warn(format!("{cause} The instance may still be protected.")),
        }
        pause(RETRY_AFTER).await;
    }
    Ok(())
}
