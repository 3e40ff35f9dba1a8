//! An instance's protection never expires, so a second process lifts it if the guard is killed.

use std::cell::RefCell;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use tokio::time::sleep;

use super::ec2::Metadata;
use super::group::Group;
use super::log::{failed, say};
use super::worker;
use crate::io::aws::Aws;
use crate::io::clock;
use crate::model::{Failure, Result};

/// The most seconds between the watchdog's tries.
const LONGEST_PAUSE: f64 = 60.0;

/// Set for the second process, which is started with the guard's own arguments.
const ROLE: &str = "BACKLOG_SCALER_WATCHDOG";

/// Absent until it is first needed.
#[derive(Default)]
pub struct Watchdog(RefCell<Option<Child>>);

impl Watchdog {
    /// Starts it if need be.
    pub fn post(&self) -> std::io::Result<()> {
        if self.0.borrow().is_none() {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(std::env::args_os().skip(1)).env(ROLE, "1").stdin(Stdio::piped()).stdout(Stdio::null());
            self.0.replace(Some(command.process_group(0).spawn()?));
        }
        Ok(())
    }

    pub fn dismiss(&self) {
        self.0.take().map(|mut child| child.kill());
    }
}

pub fn is_this_process() -> bool {
    std::env::var_os(ROLE).is_some()
}

/// The second process's whole life. Nobody else would lift the protection, so it gives up only if it is not allowed to.
pub async fn keep_watch(aws: &Rc<Aws>, metadata: Option<Metadata>) -> anyhow::Result<()> {
    let Some(metadata) = metadata else { return Ok(()) };
    // A service manager signals every process of a service, and this one must outlast the guard.
    let _ignored = worker::signals()?;
    // The guard's end closes the pipe.
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    let mut pause = 1.0;
    while let Err(failure) = lift_protection(aws, &metadata).await {
        anyhow::ensure!(!failure.denied, "{failure}");
        failed(&failure, "The instance may still be protected, so this is tried again.");
        sleep(clock::span(pause)).await;
        pause = LONGEST_PAUSE.min(2.0 * pause);
    }
    Ok(())
}

async fn lift_protection(aws: &Rc<Aws>, metadata: &Metadata) -> Result<()> {
    let unknown = |_| Failure::new("reading the metadata", "this instance", "it gives no id", "Check its hop limit");
    let id = metadata.read("instance-id").await.map_err(unknown)?;
    if let Some(group) = Group::of(aws, &id).await? {
        group.protect(false).await?;
        say("The guard has gone, so the instance's protection is lifted.");
    }
    Ok(())
}
