//! What takes too long to try on the real binary, one story at a time.

use backlog_scaler_guard::*;

const HALF_A_DAY: f64 = 43_200.0;

/// A machine whose every call to AWS succeeds at once.
struct Story {
    machine: Machine,
    now: Time,
    polls: PollId,
    /// With the time of each.
    commands: Vec<(Time, Command)>,
    has_task_to_stop: bool,
}

impl Story {
    fn new(is_on_ecs: bool, is_sidecar: bool) -> Self {
        Self::of(is_on_ecs, Settings { is_sidecar, has_queue: true, ..Settings::default() })
    }

    fn of(is_on_ecs: bool, settings: Settings) -> Self {
        let platform = if is_on_ecs { Platform::Service } else { Platform::Other };
        let machine = Machine::new(Settings { platform, break_every: 180.0, max_wait: 7200.0, ..settings });
        let mut story = Self { machine, now: 1000.0, polls: 0, commands: Vec::new(), has_task_to_stop: false };
        if !is_on_ecs {
            story.tell(Event::Lifecycle(Lifecycle::InService));
            story.tell(Event::Group(Some(Group { beat: Some(60.0), is_protected: false })));
        }
        story
    }

    fn task() -> Self {
        Self::new(true, false)
    }

    fn instance() -> Self {
        Self::new(false, false)
    }

    fn tell(&mut self, event: Event) {
        for command in self.machine.handle(event, self.now) {
            self.commands.push((self.now, command.clone()));
            match command {
                Command::Protect(_) => self.tell(Event::Protected(Ok(()))),
                Command::DescribeService { .. } => self.tell(Event::Service(Ok(Service {
                    desired: u32::from(!self.has_task_to_stop),
                    minimum_percent: 100,
                    running: 1,
                    replacements: None,
                    younger: None,
                }))),
                Command::CallHook { .. } => self.tell(Event::HookCalled(true)),
                Command::Hide(..) => self.tell(Event::CallEnded),
                _ => {}
            }
        }
    }

    fn wait(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.now += 1.0;
            self.tell(Event::Tick);
        }
    }

    /// Returns whether the poll goes to SQS.
    fn poll(&mut self) -> bool {
        self.polls += 1;
        self.tell(Event::Polled(self.polls, 20.0));
        self.first(&Command::Proceed(self.polls)).is_some()
    }

    fn answer(&mut self, receipts: &[&str], visibility: f64) {
        let message = |receipt: &&str| Message { receipt: (*receipt).into(), queue: 0, sent: None, is_celerys: false };
        self.tell(Event::Received(self.polls, receipts.iter().map(message).collect(), visibility));
    }

    fn take(&mut self, receipt: &str) {
        assert!(self.poll());
        self.answer(&[receipt], HALF_A_DAY);
    }

    fn change(&mut self, receipt: &str, seconds: Option<f64>) {
        self.tell(Event::CallBegan);
        self.tell(seconds.map_or(Event::Deleted(receipt.into(), self.now), |it| Event::Hidden(receipt.into(), it)));
        self.tell(Event::CallEnded);
    }

    fn run(&mut self, seconds: u32) {
        self.take("job");
        self.wait(seconds);
        self.change("job", None);
    }

    /// The worker polls an empty queue. Returns how many of its polls went to SQS.
    fn idle(&mut self, polls: u32) -> usize {
        let poll = |_: &u32| {
            let is_open = self.poll();
            self.wait(20);
            is_open.then(|| self.answer(&[], HALF_A_DAY)).is_some()
        };
        (0..polls).filter(poll).count()
    }

    fn first(&self, wanted: &Command) -> Option<Time> {
        self.commands.iter().find(|(_, command)| command == wanted).map(|(at, _)| *at)
    }

    fn count(&self, is_wanted: impl Fn(&Command) -> bool) -> usize {
        self.commands.iter().filter(|(_, command)| is_wanted(command)).count()
    }

    /// For how long each of the guard's own changes hid its messages.
    fn hidden(&self) -> Vec<f64> {
        let seconds = |(_, command): &(_, Command)| if let Command::Hide(_, it) = command { Some(*it) } else { None };
        self.commands.iter().filter_map(seconds).collect()
    }
}

#[test]
fn a_message_that_comes_just_after_a_stop_signal_is_run() {
    let mut story = Story::task();
    story.poll();
    story.tell(Event::StopSignal);
    story.wait(1);
    story.answer(&["job"], 30.0);
    story.wait(5);
    story.change("job", None);
    assert!(!story.poll());
    assert_eq!(story.count(|command| *command == Command::Proceed(1)), 2);
    assert_eq!((story.first(&Command::Signal), story.hidden()), (Some(1006.0), vec![]));
}

#[test]
fn a_worker_is_signalled_before_it_sees_a_message_that_may_not_fit() {
    let mut story = Story::task();
    story.run(20);
    story.poll();
    story.tell(Event::StopSignal);
    story.wait(10);
    story.answer(&["late"], 900.0);
    story.wait(1);
    assert_eq!(story.commands[story.commands.len() - 2..], [(1030.0, Command::Signal), (1031.0, Command::Proceed(2))]);
}

#[test]
fn a_message_that_nobody_waits_for_comes_back_after_every_open_poll() {
    let mut story = Story::task();
    story.poll();
    story.tell(Event::WorkerEnded);
    story.answer(&["job"], 900.0);
    assert_eq!(story.hidden(), [21.0]);
}

#[test]
fn without_a_stop_timeout_a_worker_that_handles_the_signal_has_half_of_ecss_default() {
    for (dies_of_signal, signalled) in [(false, Some(1015.0)), (true, None)] {
        let mut story = Story::task();
        story.tell(Event::DiesOfSignal(dies_of_signal));
        story.take("long");
        story.tell(Event::StopSignal);
        story.wait(600);
        assert_eq!((story.first(&Command::Signal), story.first(&Command::Kill)), (signalled, None));
    }
}

#[test]
fn a_job_that_would_time_out_while_its_host_drains_stays_hidden() {
    let mut story = Story::instance();
    story.poll();
    story.answer(&["job"], 5.0);
    story.tell(Event::Lifecycle(Lifecycle::Terminated));
    story.wait(20);
    assert_eq!((story.hidden(), story.first(&Command::Signal)), (vec![15.0, 15.0], None));
}

#[test]
fn a_job_that_failed_in_a_worker_that_does_one_at_a_time_is_not_waited_for() {
    for retry_delay in [None, Some(3600.0)] {
        let mut story = Story::instance();
        story.run(3);
        story.take("failed");
        retry_delay.inspect(|_| story.change("failed", retry_delay));
        story.idle(2);
        story.tell(Event::Lifecycle(Lifecycle::Terminated));
        assert_eq!(story.first(&Command::Signal), Some(story.now));
        story.tell(Event::WorkerEnded);
        story.wait(1);
        assert_eq!((story.first(&Command::CallHook { completes: true }), story.hidden()), (Some(story.now), vec![]));
    }
}

#[test]
fn a_worker_that_polls_beside_a_job_in_doubt_works_on_and_goes_within_the_hour() {
    let mut story = Story::instance();
    story.take("failed or long");
    story.tell(Event::Lifecycle(Lifecycle::Terminated));
    assert_eq!(story.idle(170), 169);
    assert_eq!(story.first(&Command::Signal), None);
    story.idle(12);
    assert!(story.first(&Command::Signal).is_some());
}

#[test]
fn a_long_job_stays_protected_through_a_deployment() {
    let works: [fn(&mut Story); 2] = [
        |story| story.wait(120),
        |story| {
            story.idle(6);
            story.change("long", Some(600.0));
        },
    ];
    for work in works {
        let mut story = Story::task();
        story.take("first");
        work(&mut story);
        story.change("first", None);
        story.take("long");
        story.has_task_to_stop = true;
        (0..150).for_each(|_| work(&mut story));
        assert_eq!(story.first(&Command::Protect(false)), None);
        story.change("long", None);
        story.idle(2);
        assert!(story.first(&Command::Protect(false)).is_some());
    }
}

#[test]
fn short_jobs_cost_next_to_no_protection_calls() {
    // A sidecar cannot hold the signal back, so it keeps the protection through the gaps.
    for is_sidecar in [false, true] {
        let mut story = Story::new(true, is_sidecar);
        for _ in 0..40 {
            story.run(3);
            story.wait(3);
        }
        assert!(story.count(|command| matches!(command, Command::Protect(_))) <= 3);
    }
}

#[test]
fn a_job_that_outruns_the_short_ones_is_protected() {
    let mut story = Story::task();
    story.run(3);
    story.wait(60);
    story.commands.clear();
    story.run(60);
    assert_eq!(story.first(&Command::Protect(true)), Some(1063.0 + 8.0));
}

#[test]
fn another_threads_empty_polls_do_not_make_a_job_look_young() {
    let mut story = Story::task();
    story.run(3);
    story.wait(60);
    story.poll();
    story.take("long");
    story.commands.clear();
    story.polls -= 1;
    story.wait(6);
    story.answer(&[], HALF_A_DAY);
    story.wait(2);
    assert!(story.first(&Command::Protect(true)).is_some());
}

#[test]
fn a_worker_that_ignores_the_signal_does_not_keep_its_instance() {
    let mut story = Story::instance();
    story.tell(Event::Lifecycle(Lifecycle::Terminated));
    story.idle(3);
    assert_eq!(story.first(&Command::Kill), Some(1040.0));
}

#[test]
fn with_no_queue_a_worker_that_never_exits_is_killed_after_the_longest_wait() {
    for is_on_ecs in [true, false] {
        let mut story = Story::of(is_on_ecs, Settings::default());
        story.wait(5);
        story.has_task_to_stop = true;
        story.tell(if is_on_ecs { Event::Tick } else { Event::Lifecycle(Lifecycle::Terminated) });
        story.wait(8000);
        assert_eq!(story.first(&Command::Kill), story.first(&Command::Signal).map(|at| at + 7200.0));
        assert_eq!(story.count(|command| [Command::Signal, Command::Protect(false)].contains(command)), 1);
    }
}

#[test]
fn with_no_queue_a_worker_that_is_finishing_is_not_signalled_again_by_awss_own_stop() {
    let mut story = Story::of(false, Settings::default());
    story.tell(Event::SpotNotice(story.now + 120.0));
    assert_eq!(story.first(&Command::Signal), Some(story.now));
    story.tell(Event::Lifecycle(Lifecycle::Terminated));
    story.tell(Event::StopSignal);
    story.wait(100);
    assert_eq!(story.count(|command| *command == Command::Signal), 1);
}
