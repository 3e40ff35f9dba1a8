//! What goes into the machine, and what comes out. Every span of time is in seconds.

/// Seconds since 1970.
pub type Time = f64;

/// The caller's number for one of the worker's receives.
pub type PollId = u64;

#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The worker is not the guard's child, so it cannot be signalled.
    pub is_sidecar: bool,
    pub is_on_ecs: bool,
    /// So each receive of a message counts.
    pub has_dead_letter_queue: bool,
    /// From a stop signal to the kill, where it is known.
    pub stop_timeout: Option<f64>,
    pub break_every: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub receipt: String,
    /// Its index among the guarded queues.
    pub queue: usize,
    pub sent: Option<Time>,
    pub is_celerys: bool,
}

/// What the system shows of the worker's process.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Process {
    /// It has no handler for the stop signal, which would therefore end it at once.
    pub dies_of_signal: bool,
    /// It has one thread, no child and no event loop, so it runs nothing while it waits for a poll.
    pub is_single_tasked: bool,
}

/// Where an instance is heading.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lifecycle {
    /// The metadata answers, but does not say yet.
    Unknown,
    InService,
    WarmPool,
    Terminated,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Group {
    /// The time between heartbeats, if it has a termination hook for the guard.
    pub beat: Option<f64>,
    pub is_protected: bool,
}

/// Why a protection was not changed, in AWS's words.
#[derive(Debug, Clone, PartialEq)]
pub enum Unchanged {
    Refused(String),
    /// It was throttled or not answered, and may have been carried out.
    Failed(String),
}

#[derive(Debug, Clone)]
pub enum Event {
    /// Ten a second are enough.
    Tick,
    /// The worker asks for messages, and will wait so long.
    Polled(PollId, f64),
    /// SQS has answered a poll with these, and hides them for so long.
    Received(PollId, Vec<Message>, f64),
    HungUp(PollId),
    /// Any other call of the worker's goes to SQS. It asks to hide these receipts for so long.
    CallBegan(Vec<(String, f64)>),
    /// It has ended, or a [`Command::Hide`] has. SQS has carried out these changes; one with no time is a deletion.
    CallEnded {
        began: Time,
        changes: Vec<(String, Option<f64>)>,
    },
    Process(Process),
    WorkerEnded,
    StopSignal,
    SpotNotice(Time),
    Lifecycle(Lifecycle),
    /// Absent if the instance is in none.
    Group(Option<Group>),
    /// The task is in no service, so it cannot be protected.
    Standalone,
    /// Whether ECS has an old or surplus task to stop. Absent if that could not be read.
    Service(Option<bool>),
    Protected(Result<(), Unchanged>),
    /// Whether the heartbeat or the completion succeeded.
    HookCalled(bool),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Command {
    /// Send the poll to SQS; or, once SQS has answered, give the worker that answer.
    Proceed(PollId),
    AnswerEmpty(PollId),
    /// Make these visible in so long. Answered by [`Event::CallEnded`].
    Hide(Vec<Message>, f64),
    /// For the metrics: the worker deleted a message that it had held for so long.
    Count(Message, f64),
    Signal,
    /// The worker, with all that it started.
    Kill,
    /// Answered by [`Event::Protected`].
    Protect(bool),
    /// Answered by [`Event::Service`].
    DescribeService,
    /// Answered by [`Event::HookCalled`], as is `CompleteHook`.
    Heartbeat,
    CompleteHook,
    Say(String),
    Warn(String),
    /// The last command.
    Exit {
        may_be_protected: bool,
    },
}
