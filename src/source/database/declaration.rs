//! What a layout says of its framework's tables.
//!
//! In the SQL, `@name` is a table, `:queue` the queue's name, `:now` the server's time, and `:lost` the time before
//! which a worker's last sign of life makes it dead. Before `:overlooked`, another has had time to clean up after it.
//! `:chosen` selects the jobs of the queues that are read.

pub struct Declaration {
    /// The first release with every column that is read, where it is known.
    pub least_version: Option<&'static str>,
    pub schema: Option<&'static str>,
    /// Times are Unix seconds. Otherwise they are timestamps, in UTC if they have no zone.
    pub is_unix: bool,
    /// In seconds.
    pub lost_after: u64,
    /// Without one, only its age shows that a job's worker is dead.
    pub has_heartbeat: bool,
    /// Selects one queue's jobs, which are always called `j`.
    pub queue: &'static str,
    /// The name of a job's queue.
    pub name: &'static str,
    /// Jobs that a worker would take now, with the time from which each has waited.
    pub ready: &'static [Rows],
    /// Jobs that wait once their time has come, and are delayed until then.
    pub timed: &'static [Rows],
    /// Delayed jobs that `ready` has once their time has come.
    pub postponed: &'static [Rows],
    /// A table of the queues, called `q`, and what selects the jobs of `q.name`, where every index starts with the queue.
    pub queues: Option<(&'static str, &'static str)>,
    /// The first and the last, where the index has `queue` and `priority` before the time.
    pub priorities: Option<(u8, u8)>,
    /// Where the first kind of `ready` is in order of priority: its tables, and an order that has the oldest first.
    pub oldest_first: Option<(&'static str, &'static str)>,
    /// The columns that tell a later job's queue and time, where the index has the jobs of all queues mixed.
    pub mixed: Option<&'static str>,
    pub detour: Option<Detour>,
    pub running: Rows,
    /// Jobs of dead workers. Those that any worker would simply take are `ready`.
    pub orphans: Option<Rows>,
    /// Selects the orphans that a worker has had its chance to clean up, where it may not.
    pub overlooked: Option<&'static str>,
    /// Newest first, with the time at which each finished, and that at which it started.
    pub finished: Option<(Rows, &'static str)>,
    /// A condition on the queue.
    pub paused: Option<&'static str>,
    /// True if the store shows recurring jobs.
    pub recurring: Option<&'static str>,
    /// True if the store has a trace of the queue, or too little of others for that to mean anything.
    pub known: Option<&'static str>,
    /// Each live process: its id, its host, and the jobs that it holds.
    pub workers: Option<&'static str>,
    /// A table, and the columns of an index that it lacks.
    pub missing_index: Option<(&'static str, &'static str)>,
}

/// Tables, a filter, a time, and the order of an index, without which the planner may choose a scan.
#[derive(Clone, Copy)]
pub struct Rows(pub &'static str, pub &'static str, pub &'static str, pub &'static str);

/// A way to a few jobs of one queue that does not pass a great many of another.
#[derive(Clone, Copy)]
pub struct Detour {
    /// The unfinished jobs, by an index that starts with the queue.
    pub own: Rows,
    /// Each table whose indexes lack the queue, and the columns that are looked up in it by `job_id`.
    pub tables: &'static [(&'static str, &'static [&'static str])],
}

pub const USUAL: Declaration = Declaration {
    least_version: None,
    schema: None,
    is_unix: false,
    lost_after: 3600,
    has_heartbeat: false,
    queue: "j.queue = :queue",
    name: "j.queue",
    ready: &[],
    timed: &[],
    postponed: &[],
    queues: None,
    priorities: None,
    oldest_first: None,
    mixed: None,
    detour: None,
    running: Rows("", "", "", ""),
    orphans: None,
    overlooked: None,
    finished: None,
    paused: None,
    recurring: None,
    known: None,
    workers: None,
    missing_index: None,
};
