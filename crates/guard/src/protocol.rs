//! What goes into the machine, and what comes out. Every span of time is in seconds.

/// Seconds since 1970.
pub type Time = f64;

/// The caller's number for one of the worker's receives.
pub type PollId = u64;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// The worker is not the guard's child, so it cannot be signalled.
    pub is_sidecar: bool,
    /// The worker's calls to SQS pass through the guard. Otherwise it is trusted to finish its jobs on the signal.
    pub has_queue: bool,
    pub platform: Platform,
    /// From a stop signal to the kill, where it is known.
    pub stop_timeout: Option<f64>,
    pub break_every: f64,
    /// For a worker to exit, once the guard has signalled it for AWS.
    pub max_wait: f64,
}

/// What can protect the host.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Platform {
    #[default]
    Other,
    /// Any ECS task is taken to be in one, until [`Event::Standalone`].
    Service,
    /// From [`Event::Group`] on.
    Group,
}

/// An ECS service, as one of its tasks sees it.
#[derive(Debug, Clone, Copy)]
pub struct Service {
    pub desired: u32,
    /// Of those, how many a deployment must keep.
    pub minimum_percent: u32,
    /// In this task's deployment.
    pub running: u32,
    /// The ready tasks of newer deployments. Absent if there is no such deployment.
    pub replacements: Option<u32>,
    /// Those of `running` that are younger than this task, if they were ranked. An unhealthy task counts as the oldest.
    pub younger: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Message {
    pub receipt: String,
    /// Its index among the guarded queues.
    pub queue: usize,
    pub sent: Option<Time>,
    pub is_celerys: bool,
}

/// Where an instance is heading.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lifecycle {
    /// The metadata answers, but does not say yet. Only ever the first.
    Unknown,
    InService,
    WarmPool,
    Terminated,
}

#[derive(Debug)]
pub struct Group {
    /// The time between heartbeats, if it has a termination hook for the guard.
    pub beat: Option<f64>,
    pub is_protected: bool,
}

/// Why a call to AWS did not succeed, in AWS's words.
#[derive(Debug)]
pub enum Trouble {
    Refused(String),
    /// It was throttled or not answered, and may have been carried out.
    Failed(String),
}

#[derive(Debug)]
pub enum Event {
    /// Only time has passed. Ten events a second are enough.
    Tick,
    /// The worker asks for messages, and will wait so long.
    Polled(PollId, f64),
    /// SQS has answered a poll with these, and hides them for so long.
    Received(PollId, Vec<Message>, f64),
    HungUp(PollId),
    /// Any other call of the worker's goes to SQS.
    CallBegan,
    /// It has ended, or a [`Command::Hide`] has.
    CallEnded,
    /// Before that: SQS has hidden the message with this receipt for so long.
    Hidden(String, f64),
    /// Or has deleted it, as the worker asked at that time.
    Deleted(String, Time),
    /// Whether the worker lacks a handler for the stop signal, which would therefore end it at once.
    DiesOfSignal(bool),
    WorkerEnded,
    StopSignal,
    SpotNotice(Time),
    Lifecycle(Lifecycle),
    /// Absent if the instance is in none.
    Group(Option<Group>),
    /// The task is in no service, so it cannot be protected.
    Standalone,
    Service(Result<Service, Trouble>),
    Protected(Result<(), Trouble>),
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
    Start,
    Signal,
    /// The worker, with all that it started.
    Kill,
    /// Answered by [`Event::Protected`].
    Protect(bool),
    /// Answered by [`Event::Service`]. With `ranks`, a surplus is to be ranked too.
    DescribeService {
        ranks: bool,
    },
    /// Complete the hook, or else send it a heartbeat. Answered by [`Event::HookCalled`].
    CallHook {
        completes: bool,
    },
    Say(String),
    Warn(String),
    /// The last command.
    Exit {
        may_be_protected: bool,
    },
}
