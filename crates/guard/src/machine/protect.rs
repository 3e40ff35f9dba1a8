//! When a task or an instance is protected from scale-in.

use super::*;

/// An instance is protected only for jobs of this many seconds or more. The group throttles fleets that toggle often,
/// and the hook sees short jobs through.
const LONG_JOB: f64 = 60.0;

/// The seconds for which nothing is taken after ECS says that it is stopping the task. Its signal comes sooner.
const SIGNAL_WAIT: f64 = 15.0;

impl Machine {
    pub(super) fn protect(&mut self) {
        let (is_needed, may_linger) = match (self.settings.platform, self.settings.has_queue) {
            (Platform::Service, true) => (self.task_has_job_at_risk(), self.is_open()),
            (Platform::Service, false) => (self.watch_for_surplus(), false),
            (Platform::Group, true) => self.instance_has_long_job(),
            _ => return,
        };
        // AWS gives no new protection to what it is stopping.
        let is_of_use = self.ended.is_none() && (self.protection.is_on() || !self.stop.is_asked());
        self.protection.pursue(is_of_use && is_needed, is_of_use && may_linger, self.now, &mut self.out);
    }

    fn task_has_job_at_risk(&mut self) -> bool {
        self.breaks.advance(self.protection.is_on(), self.settings.break_every, self.now, &mut self.out);
        if self.breaks.is_due {
            return !self.is_at_rest();
        }
        self.jobs.oldest(self.now).is_some_and(|oldest| !self.stop_would_leave_time(oldest))
    }

    /// Whether the jobs would end in the half of the stop timeout for which the signal can be held back.
    fn stop_would_leave_time(&self, oldest: f64) -> bool {
        let Some(longest) = self.jobs.longest.filter(|_| self.has_child) else { return false };
        // A worker with a buffer gets the signal at once, and only Celery is known to finish its jobs then.
        let may_drop_jobs = self.may_have_buffer() && !self.dies_of_signal && !self.jobs.is_celery;
        // A job that has run for much longer than any before it may go on for any time.
        let is_outlier = oldest >= 2.0 * (longest + 1.0);
        !may_drop_jobs && !is_outlier && longest.max(oldest) <= self.stop_timeout() / 2.0
    }

    /// Returns whether the task stays protected, which it may only while the guard can tell when it should go.
    fn watch_for_surplus(&mut self) -> bool {
        if !self.stop.has_begun() {
            self.surplus.advance(self.now, &mut self.out);
        }
        self.surplus.can_see()
    }

    /// And whether the protection may linger after it.
    fn instance_has_long_job(&mut self) -> (bool, bool) {
        let (now, every) = (self.now, self.settings.break_every);
        // A worker that is never idle must not keep its instance for good. If the group picks it, the hook takes over.
        let has_had_shift = self.protection.is_on() && self.jobs.last_taken > self.protection.since + every;
        if has_had_shift && self.hook.beat.is_some() {
            self.exposed_until = now + breaks::SHARE * every;
        }
        let is_long = |oldest: f64| self.jobs.longest.is_none_or(|longest| longest.max(oldest) >= LONG_JOB);
        let has_long_job = self.jobs.running(now) > 0 && self.jobs.oldest(now).is_some_and(is_long);
        let may_protect = now >= self.exposed_until && !self.hook.is_waiting;
        (may_protect && has_long_job, may_protect)
    }

    pub(super) fn note_service(&mut self, service: Result<Service, Trouble>) {
        if self.settings.has_queue {
            let has_task_to_stop = service.ok().map(|it| it.replacements.is_some() || it.has_surplus());
            return self.breaks.note_answer(has_task_to_stop, self.settings.break_every, self.now, &mut self.out);
        }
        // ECS stops a task that is not protected by itself.
        if self.surplus.must_leave(service, self.now, &mut self.out) && self.protection.is_on() {
            self.begin_stop("The service no longer needs this task");
        }
    }

    pub(super) fn note_protection(&mut self, answer: Result<(), Trouble>) {
        if matches!(&answer, Err(Trouble::Refused(cause)) if cause.contains("TASK_STOPPING")) {
            self.closed_until = self.now + SIGNAL_WAIT;
        }
        self.protection.note_answer(answer, self.now, &mut self.out);
    }
}
