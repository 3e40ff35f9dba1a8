//! A group's termination hook, which keeps an instance alive until its worker is done.

use crate::{Command, Time};

/// The seconds after a failed call before the next.
const RETRY_AFTER: f64 = 2.0;

/// A completion is tried this often. The metadata may show a termination before its hook begins.
const COMPLETIONS: u32 = 90;

#[derive(Default)]
pub struct Hook {
    /// The seconds between heartbeats. Absent where there is no hook, or none is known yet.
    pub beat: Option<f64>,
    /// The group has begun to remove the instance, and the hook is not complete.
    pub is_waiting: bool,
    /// The last heartbeat was taken, so the instance will stay.
    pub is_alive: bool,
    is_calling: bool,
    next_call: Time,
    completions: u32,
}

impl Hook {
    pub fn advance(&mut self, is_done: bool, now: Time, out: &mut Vec<Command>) {
        let completes = is_done || self.completions > 0;
        let is_due = now >= self.next_call || (is_done && self.completions == 0);
        if self.is_waiting && self.beat.is_some() && !self.is_calling && is_due {
            self.is_calling = true;
            self.completions += u32::from(completes);
            out.push(Command::CallHook { completes });
        }
    }

    pub fn note_answer(&mut self, is_ok: bool, now: Time, out: &mut Vec<Command>) {
        (self.is_calling, self.is_alive) = (false, is_ok);
        self.next_call = now + self.beat.filter(|_| is_ok).unwrap_or(RETRY_AFTER);
        if self.completions >= if is_ok { 1 } else { COMPLETIONS } {
            *self = Self { beat: self.beat, ..Self::default() };
            out.extend(is_ok.then(|| Command::Say("The termination hook is complete.".into())));
        }
    }
}
