//! Takes each event in, and then looks at what is due: the stop, the protection, the hook and the waiting polls.

use crate::breaks::{self, Breaks};
use crate::hook::Hook;
use crate::jobs::{BLIND_PATIENCE, Jobs, SHORT_SILENCE};
use crate::polls::{Polls, SHORTEST_WAIT, Stage};
use crate::protection::Protection;
use crate::stop::{HELD_SHARE, Stop, USUAL_TIMEOUT};
use crate::{Command, Event, Lifecycle, Message, PollId, Settings, Time, Unchanged};

/// A message waits for the task's protection for this share of its visibility timeout, and this many seconds at most.
const WAIT_SHARE: f64 = 0.1;
const LONGEST_WAIT: f64 = 5.0;

/// The seconds that a worker is given to act on the signal.
const REACTION: f64 = 1.0;

/// The seconds for which nothing is taken after ECS says that it has tasks to stop.
const STEP_ASIDE: f64 = 15.0;

/// The seconds for which a new instance waits to learn whether it is for the warm pool; and if it seems to be in no
/// group, which may be an early answer too.
const STATE_WAIT: f64 = 60.0;
const STATE_WAIT_ALONE: f64 = 10.0;

/// An instance is protected only for jobs of this many seconds or more. The group throttles fleets that toggle often,
/// and the hook sees short jobs through.
const LONG_JOB: f64 = 60.0;

/// The seconds before a deadline at which the last calls are made, and after it until the guard gives up on them.
const LAST_MOMENT: f64 = 2.0;

/// The seconds by which a visibility timeout is extended. If the job then fails, its retry is at most this late.
const EXTENSION: f64 = 15.0;

/// The seconds after the worker's end in which its last call may still arrive.
const LAST_CALL: f64 = 0.1;

/// The seconds after the worker's end for which the guard tries to tidy up. They outlast a long poll.
const TIDYING: f64 = 30.0;

#[derive(Default)]
pub struct Machine {
    settings: Settings,
    now: Time,
    out: Vec<Command>,
    polls: Polls,
    jobs: Jobs,
    /// Calls to SQS that are under way, other than polls.
    calls: usize,
    /// Absent where there is none to be had.
    protection: Option<Protection>,
    breaks: Breaks,
    hook: Hook,
    is_group_known: bool,
    lifecycle: Option<Lifecycle>,
    /// No message is taken before then.
    closed_until: Time,
    /// An instance stays unprotected until then.
    exposed_until: Time,
    stop: Option<Stop>,
    /// When the worker ended, or a sidecar stopped waiting for it.
    ended: Option<Time>,
}

impl Machine {
    pub fn new(settings: Settings) -> Self {
        Self { protection: settings.is_on_ecs.then(|| Protection::new(false, true)), settings, ..Self::default() }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Command> {
        self.now = now;
        self.jobs.expire(now, &mut self.out);
        self.take_in(event);
        self.jobs.draining_since = self.jobs.draining_since.or(Some(now)).filter(|_| self.is_draining());
        self.advance_stop();
        self.advance_protection();
        self.extend_visibility();
        self.answer_polls();
        self.advance_end();
        std::mem::take(&mut self.out)
    }

    fn take_in(&mut self, event: Event) {
        let (now, timeout, out) = (self.now, self.settings.stop_timeout, &mut self.out);
        match event {
            Event::Tick => {}
            Event::Polled(id, wait) => self.begin_poll(id, wait),
            Event::Received(id, messages, visibility) => self.end_poll(id, messages, visibility),
            Event::HungUp(id) => self.polls.abandon(|open| open == id, out),
            Event::CallBegan(changes) => {
                self.calls += 1;
                changes.iter().for_each(|(receipt, seconds)| self.jobs.expect_change(receipt, *seconds, now));
            }
            Event::CallEnded { began, changes } => {
                self.calls -= 1;
                for (receipt, seconds) in changes {
                    match seconds {
                        Some(seconds) => self.jobs.hide(&receipt, seconds, now),
                        None => self.jobs.finish(&receipt, began, self.polls.is_asking(), now, out),
                    }
                }
            }
            Event::Process(process) => self.jobs.process = process,
            Event::WorkerEnded => self.end(),
            Event::StopSignal => self.note_stop_signal(),
            Event::SpotNotice(end) => {
                self.leave("Spot is taking the instance back").note_spot_notice(end, timeout, now)
            }
            Event::Lifecycle(lifecycle) => self.note_lifecycle(lifecycle),
            Event::Group(None) => self.closed_until = self.closed_until.min(now + STATE_WAIT_ALONE),
            Event::Group(Some(group)) => {
                (self.hook.beat, self.is_group_known) = (group.beat, true);
                // An earlier guard may have been killed with its watchdog.
                self.protection = Some(Protection::new(group.is_protected, false));
            }
            Event::Standalone => self.protection = None,
            Event::Service(answer) => self.breaks.note_answer(answer, self.settings.break_every, now, out),
            Event::Protected(answer) => {
                let Some(protection) = &mut self.protection else { return };
                if let Err(Unchanged::Refused(cause)) = &answer
                    && (cause.contains("TASK_STOPPING") || (cause.contains("BLOCKED") && protection.failures == 0))
                {
                    self.closed_until = now + STEP_ASIDE;
                }
                protection.note_answer(answer, now, out);
            }
            Event::HookCalled(is_ok) => self.hook.note_answer(is_ok, now, out),
        }
    }

    fn say(&mut self, text: impl Into<String>) {
        self.out.push(Command::Say(text.into()));
    }

    /// AWS wants the host gone.
    fn is_draining(&self) -> bool {
        self.stop.is_some() || self.breaks.is_due || self.lifecycle == Some(Lifecycle::WarmPool)
    }

    /// Whether new polls go to SQS.
    fn is_open(&self) -> bool {
        let is_doomed = self.ended.is_some() || self.stop.as_ref().is_some_and(Stop::is_final);

        // A job that may have failed holds the host up, but must not idle it too.
        let works_on = (self.breaks.is_due || self.hook.is_alive) && self.jobs.is_in_doubt(self.now);
        !is_doomed && self.now >= self.closed_until && (!self.is_draining() || works_on)
    }

    /// The worker has nothing to do, and nothing can come.
    fn is_at_rest(&self) -> bool {
        let is_idle = self.jobs.running(self.now) == 0 && self.jobs.has_moved_on(self.now);
        is_idle && self.calls == 0 && self.polls.count(Stage::AtSqs) == 0
    }

    fn begin_poll(&mut self, id: PollId, wait: f64) {
        let is_open = self.is_open();
        self.polls.begin(id, if is_open { Stage::AtSqs } else { Stage::Parked }, wait, self.now);
        if self.polls.is_asking() {
            self.jobs.note_asking(self.now);
        }
        if is_open {
            self.out.push(Command::Proceed(id));
        } else if self.stop.is_some() {
            // A worker that is to be stopped must get back to its own loop.
            self.polls.set(id, Stage::Parked, self.now + SHORTEST_WAIT);
        }
    }

    fn end_poll(&mut self, id: PollId, messages: Vec<Message>, visibility: f64) {
        let (now, dies) = (self.now, self.jobs.process.dies_of_signal);
        if messages.is_empty() && self.jobs.oldest(now).is_none() {
            self.polls.pollers = self.polls.waiting();
        }
        let is_too_late = |stop: &&mut Stop| stop.is_too_late_to_begin(self.jobs.longest, dies, now);
        let stop = self.stop.as_mut().filter(|_| !messages.is_empty()).filter(is_too_late);
        if !self.polls.end(id) || (dies && stop.is_some()) {
            self.out.push(Command::AnswerEmpty(id));
            let then = self.polls.all_over(now).min(now + visibility);
            return self.hand_back(messages, then, "the worker takes no more");
        }
        let (stage, wait) = match stop {
            // Told first, the worker does with them what it would have done alone.
            Some(stop) if now < stop.signalled && !self.settings.is_sidecar => {
                stop.signalled = now;
                self.out.push(Command::Signal);
                (Stage::AwaitsReaction, REACTION)
            }
            _ if self.settings.is_on_ecs && !messages.is_empty() => {
                (Stage::AwaitsProtection, LONGEST_WAIT.min(WAIT_SHARE * visibility))
            }
            _ => (Stage::AwaitsProtection, 0.0),
        };
        self.polls.set(id, stage, now + wait);
        self.jobs.take(messages, visibility, now);
    }

    fn answer_polls(&mut self) {
        let by = |is_now| if is_now { Time::INFINITY } else { self.now };
        let parked_by = by(self.is_open());
        let protected_by =
            by(self.protection.as_ref().is_none_or(|it| it.is_on() || !it.is_calling || it.failures > 0));
        self.out.extend(self.polls.due(Stage::Parked, parked_by).map(Command::AnswerEmpty));
        self.out.extend(self.polls.due(Stage::AwaitsReaction, self.now).map(Command::Proceed));
        for id in self.polls.due(Stage::AwaitsProtection, protected_by) {
            self.jobs.note_delivery(self.now);
            self.out.push(Command::Proceed(id));
        }
    }

    /// When a message may come back, if its worker stopped polling at `since`. An open poll would spend one of its
    /// receives, or bring it to another host that is being stopped.
    fn safe_to_return(&self, since: Time) -> Time {
        if self.settings.has_dead_letter_queue || self.stop.is_some() { self.polls.all_over(since) } else { since }
    }

    fn hand_back(&mut self, messages: Vec<Message>, then: Time, why: &str) {
        if !messages.is_empty() {
            self.say(format!("Handing back {} of the queue's messages: {why}.", messages.len()));
        }
        self.hide(messages, then);
    }

    fn hide(&mut self, messages: Vec<Message>, until: Time) {
        if !messages.is_empty() {
            self.calls += 1;
            self.out.push(Command::Hide(messages, (until - self.now).max(0.0).ceil()));
        }
    }

    fn note_lifecycle(&mut self, lifecycle: Lifecycle) {
        let before = self.lifecycle;
        if before == Some(lifecycle) || (lifecycle == Lifecycle::Unknown && before.is_some()) {
            return;
        }
        (self.lifecycle, self.closed_until) = (Some(lifecycle), 0.0);
        // On its way back to the warm pool it passes the termination hook too.
        self.hook.is_waiting = lifecycle == Lifecycle::Terminated || before == Some(Lifecycle::InService);
        match lifecycle {
            Lifecycle::Unknown => {
                self.closed_until = self.now + STATE_WAIT;
                self.say("The instance's state is not known yet. Messages wait until it is, for a minute at most.");
            }
            Lifecycle::InService if before == Some(Lifecycle::WarmPool) => {
                self.say("The instance has left the warm pool.")
            }
            Lifecycle::InService => {}
            Lifecycle::WarmPool => {
                self.say("The instance is for the warm pool, so no messages are taken.");
            }
            Lifecycle::Terminated => _ = self.leave("The group is ending the instance"),
        }
    }

    fn leave(&mut self, why: &str) -> &mut Stop {
        if self.stop.is_none() {
            self.say(format!(
                "{why}, so no more messages are taken. The worker holds {}.",
                self.jobs.running(self.now)
            ));
        }
        self.stop.get_or_insert(Stop::new(self.now))
    }

    /// It holds more messages than it has threads that poll, so some may not have begun.
    fn may_have_buffer(&self) -> bool {
        self.jobs.running(self.now) > self.polls.pollers.max(1)
    }

    fn note_stop_signal(&mut self) {
        if let Some(stop) = self.stop.as_mut().filter(|stop| stop.signals_deadline.is_finite()) {
            stop.signalled = stop.signalled.min(self.now);
            return if self.settings.is_sidecar { self.exit() } else { self.out.push(Command::Signal) };
        }
        let (now, timeout) = (self.now, self.settings.stop_timeout);
        // Celery finishes its jobs on the signal, and may have some that do not show.
        let is_urgent = self.may_have_buffer() || self.jobs.is_celery;
        self.leave("A stop signal came").note_signal(timeout, is_urgent, now);
    }

    fn advance_stop(&mut self) {
        let Some(mut stop) = self.stop.clone().filter(|_| self.ended.is_none()) else { return };
        let (now, dies) = (self.now, self.jobs.process.dies_of_signal);
        let is_too_late_to_begin = stop.is_too_late_to_begin(self.jobs.longest, dies, now);
        let is_spot = stop.deadline < stop.signals_deadline;
        let is_due = now >= stop.signal_by && (!is_spot || self.jobs.running(now) > 0);
        let must_know = !dies && (is_due || (is_too_late_to_begin && self.may_have_buffer()));
        // Spot would have left it alone until the end. Nor is a job cut off that only the guard let begin.
        let may_be_working = self.jobs.may_work_unseen()
            && (is_spot || (self.jobs.last_taken > stop.began && now < self.jobs.last_taken + SHORT_SILENCE));
        let is_done = self.is_at_rest() && !may_be_working;
        // A worker that ignores the signal must not keep its instance for days. If it still polls, it has no job.
        let time = if is_done && self.polls.is_asking() { USUAL_TIMEOUT } else { BLIND_PATIENCE };
        let is_over = now >= stop.deadline || (self.hook.is_waiting && now >= stop.signalled + time);
        if self.settings.is_sidecar && (is_done || is_over) {
            self.end();
        } else if is_over {
            self.out.push(Command::Kill);
        } else if !self.settings.is_sidecar && now < stop.signalled && (is_done || must_know) {
            stop.signalled = now;
            self.out.push(Command::Signal);
        }
        // The worker keeps its last seconds: what it has not deleted by then comes back once it is dead.
        if now >= stop.deadline - LAST_MOMENT && !stop.is_handed_back {
            stop.is_handed_back = true;
            let then = stop.deadline.max(self.safe_to_return(stop.began));
            self.hand_back(self.jobs.unfinished(then), then, "the time is running out");
        }
        self.stop = Some(stop);
    }

    /// A job that runs on only thanks to the guard must not start a second time elsewhere.
    fn extend_visibility(&mut self) {
        let deadline = self.stop.as_ref().map_or(Time::INFINITY, |stop| stop.deadline);
        let (soon, until) = (self.now + LAST_MOMENT, deadline.min(self.now + EXTENSION));
        if self.is_draining() && self.ended.is_none() && soon < until {
            let messages = self.jobs.extend(soon, until);
            self.hide(messages, until);
        }
    }

    /// Whether a stop signal would leave the jobs time to end, were the task not protected.
    fn jobs_fit_stop_timeout(&self, oldest: f64) -> bool {
        let (jobs, time) = (&self.jobs, HELD_SHARE * self.settings.stop_timeout.unwrap_or(USUAL_TIMEOUT));
        let gets_time =
            !self.settings.is_sidecar && (jobs.process.dies_of_signal || jobs.is_celery || !self.may_have_buffer());
        // A job that has run for much longer than any before it may go on for any time.
        gets_time && jobs.longest.is_some_and(|longest| longest.max(oldest) <= time && oldest < 2.0 * (longest + 1.0))
    }

    fn advance_protection(&mut self) {
        let Some(protection) = &self.protection else { return };
        let (now, every, is_on) = (self.now, self.settings.break_every, protection.is_on());
        let oldest = self.jobs.oldest(now).filter(|_| self.ended.is_none());
        let (is_needed, may_linger) = if self.settings.is_on_ecs {
            self.breaks.advance(is_on, every, now, &mut self.out);
            let is_needed = match self.breaks.is_due {
                true => self.ended.is_none() && !self.is_at_rest(),
                false => oldest.is_some_and(|oldest| !self.jobs_fit_stop_timeout(oldest)),
            };
            // Once a task is being stopped, no protection is given.
            (is_needed && (is_on || self.stop.is_none()), self.is_open())
        } else {
            // A worker that is never idle must not keep its instance for good. If the group picks it, the hook takes over.
            let has_had_shift = self.hook.beat.is_some() && self.jobs.last_taken > protection.since + every;
            if is_on && has_had_shift {
                self.exposed_until = now + breaks::SHARE * every;
            }
            let is_long = |oldest: f64| self.jobs.longest.is_none_or(|longest| longest.max(oldest) >= LONG_JOB);
            let may_protect = now >= self.exposed_until && !self.hook.is_waiting && self.ended.is_none();
            (may_protect && oldest.is_some_and(is_long) && self.jobs.running(now) > 0, may_protect)
        };
        self.protection.iter_mut().for_each(|it| it.pursue(is_needed, may_linger, now, &mut self.out));
    }

    fn end(&mut self) {
        self.ended.get_or_insert(self.now);
        self.polls.abandon(|_| true, &mut self.out);
        // Nothing that the worker started may go on with a message that another is about to get.
        self.out.push(Command::Kill);
    }

    /// Completes the hook, and after the worker's end hands back what it left, and exits.
    fn advance_end(&mut self) {
        let now = self.now;
        // The worker's last call may delete a message, which must not then be handed back.
        let is_settled = self.calls == 0 && self.ended.is_some_and(|ended| now >= ended + LAST_CALL);
        if is_settled {
            let then = self.safe_to_return(now);
            let unfinished = std::mem::take(&mut self.jobs).unfinished(then);
            if !self.settings.is_sidecar && self.stop.as_ref().is_none_or(|stop| !stop.is_handed_back) {
                self.hand_back(unfinished, then, "the worker has ended");
            }
        }
        let is_done = (is_settled || (self.stop.is_none() && self.is_at_rest()))
            && self.calls + self.polls.count(Stage::Abandoned) == 0;
        self.hook.advance(is_done, now, &mut self.out);

        let Some(ended) = self.ended else { return };
        let is_hook_served = !self.hook.is_waiting || (self.is_group_known && self.hook.beat.is_none());
        let is_released = self.protection.as_ref().is_none_or(|it| !it.is_calling);
        let deadline = self.stop.as_ref().map_or(Time::INFINITY, |stop| stop.deadline + LAST_MOMENT);
        if (is_settled && is_done && is_hook_served && is_released) || now >= deadline.min(ended + TIDYING) {
            self.exit();
        }
    }

    fn exit(&mut self) {
        let is_terminated = self.lifecycle == Some(Lifecycle::Terminated);
        let may_be_protected = self.protection.as_ref().is_some_and(|it| it.state != Some(false) || it.is_calling);
        self.out.push(Command::Exit { may_be_protected: may_be_protected && !is_terminated });
    }
}
