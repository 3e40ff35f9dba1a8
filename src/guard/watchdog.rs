//! An instance's protection never expires, so a second process lifts it if the guard is killed.

use std::cell::RefCell;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::log::warn;

/// Set for the second process, which is started with the guard's own arguments.
const ROLE: &str = "BACKLOG_SCALER_WATCHDOG";

/// Absent until it is first needed; and absent inside if it could not be started.
#[derive(Default)]
pub struct Watchdog(RefCell<Option<Option<Child>>>);

impl Watchdog {
    /// Starts it if need be.
    pub fn is_posted(&self) -> bool {
        let start = || {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(std::env::args_os().skip(1)).env(ROLE, "1").stdin(Stdio::piped()).stdout(Stdio::null());
            command.process_group(0).spawn()
        };
        let complain = |error: &std::io::Error| {
            warn(format!("No watchdog can be started ({error}), so the instance is never protected."))
        };
        self.0.borrow_mut().get_or_insert_with(|| start().inspect_err(complain).ok()).is_some()
    }

    pub fn was_posted(&self) -> bool {
        matches!(*self.0.borrow(), Some(Some(_)))
    }

    pub fn dismiss(&self) {
        self.0.take().flatten().map(|mut child| child.kill());
    }
}

/// In the second process, this returns true once the guard has gone: its end closes the pipe.
pub fn has_lost_its_guard() -> bool {
    std::env::var_os(ROLE).is_some() && std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).is_ok()
}
