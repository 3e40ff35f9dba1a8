//! When the worker is signalled or killed, and when the guard lets the host go.

use super::*;
use crate::jobs::{MARGIN, SHORT_SILENCE};

/// The seconds from a stop signal to the kill, where they are not given: ECS's default, and less than systemd's.
const USUAL_TIMEOUT: f64 = 30.0;

/// The seconds before a deadline at which the last calls are made, and after it until the guard gives up on them.
/// The time of a stop is no more exact than that.
pub const LAST_MOMENT: f64 = 2.0;

/// The seconds after the worker's end in which its last call may still arrive.
const LAST_CALL: f64 = 0.1;

/// The seconds after the worker's end for which the guard tries to tidy up. They outlast a long poll.
const TIDYING: f64 = 30.0;

/// The times of a stop, whatever began it.
pub struct Stop {
    began: Time,
    /// When the guard got its own stop signal.
    asked: Time,
    /// When a worker that handles the signal gets it at the latest, and when it did.
    signal_by: Time,
    signalled: Time,
    /// When everything is killed, if that is known.
    pub deadline: Time,
    is_handed_back: bool,
}

impl Default for Stop {
    fn default() -> Self {
        Self { began: NEVER, asked: NEVER, signal_by: NEVER, signalled: NEVER, deadline: NEVER, is_handed_back: false }
    }
}

impl Stop {
    pub fn has_begun(&self) -> bool {
        self.began < NEVER
    }

    /// The guard has had a stop signal.
    pub fn is_asked(&self) -> bool {
        self.asked < NEVER
    }

    /// The worker has been told, or its time is limited. Otherwise a hook may give it as long as it needs.
    pub fn is_final(&self) -> bool {
        self.signalled.min(self.signal_by) < NEVER
    }
}

impl Machine {
    pub(super) fn stop_timeout(&self) -> f64 {
        self.settings.stop_timeout.unwrap_or(USUAL_TIMEOUT)
    }

    /// It holds more messages than it has threads that poll, so some may not have begun.
    pub(super) fn may_have_buffer(&self) -> bool {
        self.jobs.running(self.now) > self.polls.pollers.max(1)
    }

    pub(super) fn begin_stop(&mut self, why: &str) {
        if !self.stop.has_begun() {
            self.stop.began = self.now;
            let held = self.jobs.running(self.now);
            self.say(match self.settings.has_queue {
                true => format!("{why}, so no more messages are taken. The worker holds {held}."),
                false => format!("{why}, so the worker is to finish its jobs and exit."),
            });
        }
    }

    fn limit_stop(&mut self, signal_by: Time, deadline: Time) {
        self.stop.signal_by = self.stop.signal_by.min(signal_by);
        self.stop.deadline = self.stop.deadline.min(deadline);
    }

    /// The worker keeps as long as any stop would leave it, or else half of the notice.
    pub(super) fn note_spot_notice(&mut self, end: Time) {
        self.begin_stop("Spot is taking the instance back");
        self.limit_stop(end - self.stop_timeout().min((end - self.now) / 2.0), end);
    }

    /// The worker keeps half of the time. A second signal is passed on at once.
    pub(super) fn note_stop_signal(&mut self) {
        if self.stop.is_asked() {
            self.stop.signalled = self.stop.signalled.min(self.now);
            return self.out.push(if self.has_child {
                Command::Signal
            } else {
                Command::Exit { may_be_protected: true }
            });
        }
        self.begin_stop("A stop signal came");
        self.stop.asked = self.now;
        // Until it is told, it would begin more jobs. Celery may have some that do not show.
        let held_for = if self.may_have_buffer() || self.jobs.is_celery { 0.0 } else { self.stop_timeout() / 2.0 };
        self.limit_stop(self.now + held_for, self.now + self.settings.stop_timeout.unwrap_or(NEVER));
    }

    /// Returns whether the signal went out. Many workers take a second one as an order to drop their jobs.
    pub(super) fn signal_once(&mut self) -> bool {
        let is_first = self.has_child && self.stop.signalled == NEVER;
        if is_first {
            self.stop.signalled = self.now;
            self.out.push(Command::Signal);
        }
        is_first
    }

    /// Alone, the worker would have begun no job after the signal. It may now, but only one that should end in time.
    pub(super) fn is_too_late_to_begin(&self) -> bool {
        let left = self.stop.asked + self.stop_timeout() - self.now;
        match (self.jobs.longest, self.dies_of_signal) {
            (Some(longest), false) => MARGIN * longest > left,
            (None, false) => self.stop.is_asked() && self.now > self.stop.began + LAST_MOMENT,
            // It gains nothing by the signal, so it needs no margin.
            (longest, true) => longest.is_some_and(|longest| longest > left),
        }
    }

    pub(super) fn stop_worker(&mut self) {
        if !self.stop.has_begun() || self.ended.is_some() {
            return;
        }
        let is_done = self.is_at_rest() && !self.may_cut_off_unseen_job();
        let is_out_of_time = self.now >= self.stop.deadline.min(self.stop.signalled + self.wait_for_exit());
        // Spot would not have signalled a worker at all, so it is told only to save a job that shows.
        let has_reason = self.stop.is_asked() || self.jobs.running(self.now) > 0;
        let needs_time = self.now >= self.stop.signal_by && has_reason && !self.dies_of_signal;
        if !self.has_child && (is_done || is_out_of_time) {
            self.end();
        } else if is_out_of_time {
            self.out.push(Command::Warn("The worker's time to finish is over, so it is killed.".into()));
            self.out.push(Command::Kill);
        } else if is_done || needs_time {
            self.signal_once();
        }
        // The worker keeps its last seconds: what it has not deleted by then comes back once it is dead.
        if self.now >= self.stop.deadline - LAST_MOMENT {
            let then = self.stop.deadline.max(self.polls.all_over(self.stop.began));
            self.hand_back_unfinished(then, "the time is running out");
        }
    }

    /// Spot would have left such a job alone until the end. Nor is one cut off that only the guard let begin.
    fn may_cut_off_unseen_job(&self) -> bool {
        let Self { jobs, stop, .. } = self;
        let may_be_working = if self.settings.has_queue { jobs.deletes_early } else { self.dies_of_signal };
        let is_spot = stop.deadline < stop.asked;
        let has_just_begun = jobs.last_taken > stop.began && self.now < jobs.last_taken + SHORT_SILENCE;
        may_be_working && (is_spot || has_just_begun)
    }

    /// The seconds from the signal until a worker that has not exited is killed, so that it holds AWS up no longer.
    fn wait_for_exit(&self) -> f64 {
        if self.stop.is_asked() && !self.hook.is_waiting {
            // Whoever asked has a limit of its own.
            NEVER
        } else if self.is_at_rest() && self.polls.is_asking() {
            USUAL_TIMEOUT
        } else {
            self.settings.max_wait
        }
    }

    fn hand_back_unfinished(&mut self, then: Time, why: &str) {
        if !std::mem::replace(&mut self.stop.is_handed_back, true) {
            self.hand_back(self.jobs.unfinished(then), then, why);
        }
    }

    pub(super) fn end(&mut self) {
        self.ended.get_or_insert(self.now);
        // Nothing that the worker started may go on with a message that another is about to get.
        self.out.push(Command::Kill);
    }

    /// Serves the hook. After the worker's end it hands back what is left, and exits.
    pub(super) fn let_go(&mut self) {
        let (now, ended) = (self.now, self.ended.unwrap_or(NEVER));
        // The worker's last call may delete a message, which must not then be handed back.
        let is_gone = now >= ended + LAST_CALL && self.calls == 0;
        if is_gone && self.has_child {
            self.hand_back_unfinished(self.polls.all_over(now), "the worker has ended");
        }
        // A worker on its way to the warm pool is not stopped.
        let is_parked = !self.stop.has_begun() && self.ended.is_none() && self.is_at_rest();
        let is_done = (is_gone || is_parked)
            && self.calls + self.polls.count(Stage::Abandoned) + self.polls.count(Stage::AtSqs) == 0;
        self.hook.advance(is_done, now, &mut self.out);

        let has_no_hook = self.settings.platform == Platform::Group && self.hook.beat.is_none();
        let is_tidy = is_done && !self.protection.is_calling && (has_no_hook || !self.hook.is_waiting);
        let is_out_of_time = now >= (ended + TIDYING).min(self.stop.deadline + LAST_MOMENT);
        if self.ended.is_some() && (is_tidy || is_out_of_time) {
            self.out.push(Command::Exit { may_be_protected: self.protection.may_be_on() });
        }
    }
}
