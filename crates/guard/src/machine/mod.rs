//! Takes each event in, and then looks at what is due.

mod protect;
mod receive;
mod stop;

use self::stop::Stop;
use crate::breaks::Breaks;
use crate::hook::Hook;
use crate::jobs::Jobs;
use crate::polls::{Polls, Stage};
use crate::protection::Protection;
use crate::surplus::Surplus;
use crate::*;

/// The seconds for which a new instance waits to learn whether it is for the warm pool; and if it seems to be in no
/// group, which may be an early answer too.
const STATE_WAIT: f64 = 60.0;
const STATE_WAIT_ALONE: f64 = 10.0;

#[derive(Default)]
pub struct Machine {
    settings: Settings,
    now: Time,
    out: Vec<Command>,
    polls: Polls,
    jobs: Jobs,
    /// Calls to SQS that are under way, other than polls.
    calls: usize,
    protection: Protection,
    breaks: Breaks,
    surplus: Surplus,
    hook: Hook,
    lifecycle: Option<Lifecycle>,
    /// No work is taken before then.
    closed_until: Time,
    /// An instance stays unprotected until then.
    exposed_until: Time,
    /// The guard has started the worker. A sidecar never does.
    has_child: bool,
    dies_of_signal: bool,
    has_explained_wait: bool,
    stop: Stop,
    /// When the worker ended, or a guard with no child stopped waiting.
    ended: Option<Time>,
}

impl Machine {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Command> {
        self.now = now;
        // A call that is under way may be extending a timeout.
        if self.calls == 0 {
            self.jobs.expire(now, &mut self.out);
        }
        self.take_in(event);
        self.jobs.note_draining(self.is_draining(), now);
        self.explain_wait();
        self.start_worker();
        self.stop_worker();
        self.protect();
        self.extend_visibility();
        self.answer_polls();
        self.let_go();
        std::mem::take(&mut self.out)
    }

    fn take_in(&mut self, event: Event) {
        let (now, out) = (self.now, &mut self.out);
        match event {
            Event::Tick => {}
            Event::Polled(id, wait) => self.begin_poll(id, wait),
            Event::Received(id, messages, visibility) => self.end_poll(id, messages, visibility),
            Event::HungUp(id) => self.polls.abandon(id),
            Event::CallBegan => self.calls += 1,
            Event::CallEnded => self.calls -= 1,
            Event::Hidden(receipt, seconds) => self.jobs.hide(&receipt, seconds, now),
            Event::Deleted(receipt, asked) => self.jobs.finish(&receipt, asked, self.polls.is_asking(), now, out),
            Event::DiesOfSignal(dies) => self.dies_of_signal = dies,
            Event::WorkerEnded => self.end(),
            Event::StopSignal => self.note_stop_signal(),
            Event::SpotNotice(end) => self.note_spot_notice(end),
            Event::Lifecycle(lifecycle) => self.note_lifecycle(lifecycle),
            Event::Group(None) => self.closed_until = self.closed_until.min(now + STATE_WAIT_ALONE),
            Event::Group(Some(group)) => {
                (self.settings.platform, self.hook.beat) = (Platform::Group, group.beat);
                // An earlier guard may have been killed with its watchdog.
                self.protection.is_set = group.is_protected;
            }
            Event::Standalone => self.settings.platform = Platform::Other,
            Event::Service(service) => self.note_service(service),
            Event::Protected(answer) => self.note_protection(answer),
            Event::HookCalled(is_ok) => self.hook.note_answer(is_ok, now, out),
        }
    }

    fn note_lifecycle(&mut self, lifecycle: Lifecycle) {
        let before = self.lifecycle.replace(lifecycle);
        if before == self.lifecycle {
            return;
        }
        self.closed_until = 0.0;
        // On its way back to the warm pool it passes the termination hook too.
        self.hook.is_waiting = lifecycle == Lifecycle::Terminated || before == Some(Lifecycle::InService);
        match lifecycle {
            Lifecycle::Unknown => {
                self.closed_until = self.now + STATE_WAIT;
                self.say("The instance's state is not known yet. Work waits until it is, for a minute at most.");
            }
            Lifecycle::InService => self.say("The instance is in service."),
            // Only its end keeps a worker from a queue that the guard does not see.
            Lifecycle::WarmPool if self.has_child && !self.settings.has_queue => {
                self.begin_stop("The instance is for the warm pool")
            }
            Lifecycle::WarmPool => self.say("The instance is for the warm pool, so no work is taken."),
            Lifecycle::Terminated => self.begin_stop("The group is ending the instance"),
        }
    }

    fn explain_wait(&mut self) {
        if self.is_draining()
            && self.jobs.is_in_doubt(self.now)
            && !std::mem::replace(&mut self.has_explained_wait, true)
        {
            let minutes = (self.jobs.patience() / 60.0).ceil();
            self.say(format!(
                "A job has either failed or is slow. The guard waits for it, for {minutes} minutes at most."
            ));
        }
    }

    /// With a queue, the guard can keep work from a worker that runs. Without, the worker must wait to start.
    fn start_worker(&mut self) {
        let may_start = if self.settings.has_queue { !self.stop.has_begun() } else { self.is_open() };
        if may_start && !self.has_child && !self.settings.is_sidecar {
            self.has_child = true;
            self.out.push(Command::Start);
        }
    }

    /// AWS wants the host gone.
    fn is_draining(&self) -> bool {
        self.stop.has_begun() || self.breaks.is_due || self.lifecycle == Some(Lifecycle::WarmPool)
    }

    /// Whether new work is taken.
    fn is_open(&self) -> bool {
        if self.ended.is_some() || self.stop.is_final() || self.now < self.closed_until {
            return false;
        }
        // A job that may have failed holds the host up, but must not idle it too.
        let aws_waits = self.breaks.is_due || self.hook.is_alive;
        !self.is_draining() || (aws_waits && self.jobs.is_in_doubt(self.now))
    }

    /// The worker is seen to have nothing to do, and nothing can come.
    fn is_at_rest(&self) -> bool {
        self.jobs.is_idle(self.now) && self.calls + self.polls.count(Stage::AtSqs) == 0
    }

    fn say(&mut self, text: impl Into<String>) {
        self.out.push(Command::Say(text.into()));
    }
}
