//! Where each framework keeps its jobs.
//!
//! In the SQL, `@name` is a table, `:queue` the queue's name, `:now` the server's time, and `:lost` the time before
//! which a worker's last sign of life makes it dead. `:chosen` selects the jobs of the queues that are read.

use crate::model::Framework;

pub struct Declaration {
    /// The first release with every column that is read, where it is known.
    pub least_version: Option<&'static str>,
    pub schema: Option<&'static str>,
    /// Times are Unix seconds. Otherwise they are timestamps, in UTC if they have no zone.
    pub is_unix: bool,
    /// In seconds.
    pub lost_after: u64,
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
    pub running: Rows,
    /// Jobs of dead workers that need another's clean-up. Those that any worker would simply take are `ready`.
    pub abandoned: Option<Rows>,
    /// Newest first, with the time at which each finished, and that at which it started.
    pub finished: Option<(Rows, &'static str)>,
    /// A condition on the queue.
    pub paused: Option<&'static str>,
    /// Each live process: its id, its host, and the jobs that it holds.
    pub workers: Option<&'static str>,
    /// A table, and the columns of an index that it lacks.
    pub missing_index: Option<(&'static str, &'static str)>,
}

/// Tables, a filter, a time, and the order of an index, without which the planner may choose a scan.
#[derive(Clone, Copy)]
pub struct Rows(pub &'static str, pub &'static str, pub &'static str, pub &'static str);

const USUAL: Declaration = Declaration {
    least_version: None,
    schema: None,
    is_unix: false,
    lost_after: 3600,
    queue: "j.queue = :queue",
    name: "j.queue",
    ready: &[],
    timed: &[],
    postponed: &[],
    queues: None,
    priorities: None,
    running: Rows("", "", "", ""),
    abandoned: None,
    finished: None,
    paused: None,
    workers: None,
    missing_index: None,
};

pub fn of(framework: Framework) -> &'static Declaration {
    match framework {
        Framework::SolidQueue => &SOLID_QUEUE,
        Framework::GoodJob => &GOOD_JOB,
        Framework::DelayedJob => &DELAYED_JOB,
        Framework::Oban => &OBAN,
        Framework::River => &RIVER,
        Framework::PgBoss => &PG_BOSS,
        Framework::GraphileWorker => &GRAPHILE_WORKER,
        Framework::Procrastinate => &PROCRASTINATE,
        Framework::Laravel => &LARAVEL,
    }
}

const CLAIMED: &str = "@solid_queue_claimed_executions c join @solid_queue_jobs j on j.id = c.job_id \
    left join @solid_queue_processes p on p.id = c.process_id";

/// Once a block has expired, a dispatcher releases one job of its key, unless the key's semaphore is still held.
const RELEASABLE: &str = "(select b.queue_name, min(b.expires_at) as expires_at from ( \
        select j.queue_name, j.concurrency_key, j.expires_at from @solid_queue_blocked_executions j \
        where :chosen and j.expires_at <= :now order by j.expires_at limit 10000) b \
    where not exists (select 1 from @solid_queue_semaphores s \
        where s.key = b.concurrency_key and s.value <= 0 and s.expires_at > :now) \
    group by b.queue_name, b.concurrency_key) j";

#[rustfmt::skip]
const SOLID_QUEUE: Declaration = Declaration {
    lost_after: 300,
    queue: "j.queue_name = :queue",
    name: "j.queue_name",
    ready: &[
        Rows("@solid_queue_ready_executions j", "true", "j.created_at", "j.priority, j.job_id"),
        Rows(RELEASABLE, "true", "j.expires_at", "j.expires_at"),
    ],
    timed: &[Rows("@solid_queue_scheduled_executions j", "true", "j.scheduled_at", "j.scheduled_at")],
    running: Rows(CLAIMED, "p.last_heartbeat_at > :lost", "", "c.job_id"),
    abandoned: Some(Rows(CLAIMED, "(p.id is null or p.last_heartbeat_at <= :lost)", "", "c.job_id")),
    finished: Some((Rows("@solid_queue_jobs j", "j.finished_at > :now - interval '1' hour", "j.finished_at", "j.finished_at desc"), "")),
    paused: Some("exists (select 1 from @solid_queue_pauses p where p.queue_name = :queue)"),
    workers: Some("select p.id, p.hostname, (select count(*) from @solid_queue_claimed_executions c where c.process_id = p.id) \
        from @solid_queue_processes p where p.kind = 'Worker' and p.last_heartbeat_at > :lost"),
    ..USUAL
};

const LOCKED: &str = "@good_jobs j left join @good_job_processes p on p.id = j.locked_by_id";

/// Workers obey a pause only with `enable_pauses`, which is in no table. So a pause is believed until one of the
/// running or latest jobs of its queue turns out to have begun after it.
const GOOD_JOB_PAUSED: &str = "coalesce(:queue = any (array(select n.name \
    from @good_job_settings s, jsonb_array_elements_text(s.value -> 'queues') n(name) \
    where s.key = 'pauses' and not exists (select 1 from ( \
        (select queue_name, performed_at from @good_jobs where locked_by_id is not null order by locked_by_id limit 500) \
        union all \
        (select queue_name, performed_at from @good_jobs where finished_at is not null order by finished_at desc limit 500)) b \
    where b.queue_name = n.name and b.performed_at > (to_jsonb(s) ->> 'updated_at')::timestamp + interval '10' second))), false)";

#[rustfmt::skip]
const GOOD_JOB: Declaration = Declaration {
    lost_after: 300,
    queue: "j.queue_name = :queue",
    name: "j.queue_name",
    ready: &[
        Rows("@good_jobs j", "j.finished_at is null and j.performed_at is null and j.scheduled_at is null", "j.created_at", "j.scheduled_at"),
        Rows(LOCKED, "j.finished_at is null and j.locked_by_id is not null and (p.id is null or p.updated_at <= :lost)", "j.scheduled_at", "j.locked_by_id"),
    ],
    timed: &[Rows("@good_jobs j", "j.finished_at is null and j.locked_by_id is null", "j.scheduled_at", "j.scheduled_at")],
    running: Rows(LOCKED, "j.finished_at is null and j.locked_by_id is not null and p.updated_at > :lost", "", "j.locked_by_id"),
    finished: Some((Rows("@good_jobs j", "j.finished_at > :now - interval '1' hour", "j.finished_at", "j.finished_at desc"), "j.performed_at")),
    paused: Some(GOOD_JOB_PAUSED),
    workers: Some("select p.id, p.state ->> 'hostname', (select count(*) from @good_jobs j where j.locked_by_id = p.id and j.finished_at is null) \
        from @good_job_processes p where p.updated_at > :lost"),
    ..USUAL
};

#[rustfmt::skip]
const DELAYED_JOB: Declaration = Declaration {
    lost_after: 4 * 3600,
    ready: &[Rows("@delayed_jobs j", "j.locked_at <= :lost and j.failed_at is null", "j.run_at", "j.locked_at")],
    // `< null` matches nothing. It makes MariaDB read a range of the index, where it would sort every free job.
    timed: &[Rows("@delayed_jobs j", "(j.locked_at is null or j.locked_at < null) and j.failed_at is null", "j.run_at", "j.locked_at, j.run_at")],
    running: Rows("@delayed_jobs j", "j.locked_at > :lost and j.failed_at is null", "", "j.locked_at"),
    missing_index: Some(("delayed_jobs", "locked_at, run_at, queue, failed_at")),
    ..USUAL
};

const BY_PRIORITY: &str = "j.queue, j.priority, j.scheduled_at";

#[rustfmt::skip]
const OBAN: Declaration = Declaration {
    ready: &[Rows("@oban_jobs j", "j.state = 'available'", "j.scheduled_at", BY_PRIORITY)],
    timed: &[
        Rows("@oban_jobs j", "j.state = 'scheduled'", "j.scheduled_at", BY_PRIORITY),
        Rows("@oban_jobs j", "j.state = 'retryable'", "j.scheduled_at", BY_PRIORITY),
    ],
    priorities: Some((0, 9)),
    running: Rows("@oban_jobs j", "j.state = 'executing' and j.attempted_at > :lost", "", BY_PRIORITY),
    abandoned: Some(Rows("@oban_jobs j", "j.state = 'executing' and j.attempted_at <= :lost", "", BY_PRIORITY)),
    finished: Some((Rows("@oban_jobs j", "j.state = 'completed'", "j.completed_at", "j.queue desc, j.priority desc, j.scheduled_at desc"), "j.attempted_at")),
    ..USUAL
};

#[rustfmt::skip]
const RIVER: Declaration = Declaration {
    ready: &[Rows("@river_job j", "j.state = 'available'", "j.scheduled_at", BY_PRIORITY)],
    timed: &[
        Rows("@river_job j", "j.state = 'scheduled'", "j.scheduled_at", BY_PRIORITY),
        Rows("@river_job j", "j.state = 'retryable'", "j.scheduled_at", BY_PRIORITY),
    ],
    priorities: Some((1, 4)),
    running: Rows("@river_job j", "j.state = 'running' and j.attempted_at > :lost", "", BY_PRIORITY),
    abandoned: Some(Rows("@river_job j", "j.state = 'running' and j.attempted_at <= :lost", "", BY_PRIORITY)),
    finished: Some((Rows("@river_job j", "j.state = 'completed' and j.finalized_at > :now - interval '1' hour", "j.finalized_at", "j.finalized_at desc"), "j.attempted_at")),
    paused: Some("exists (select 1 from @river_queue r where r.name = :queue and r.paused_at is not null)"),
    ..USUAL
};

const BY_START: &str = "j.name, j.state, j.blocked, j.start_after";

#[rustfmt::skip]
const PG_BOSS: Declaration = Declaration {
    least_version: Some("pg-boss 12.19"),
    schema: Some("pgboss"),
    queue: "j.name = :queue",
    name: "j.name",
    queues: Some(("@queue q", "j.name = q.name")),
    timed: &[
        Rows("@job j", "j.state = 'created' and not j.blocked", "j.start_after", BY_START),
        Rows("@job j", "j.state = 'retry' and not j.blocked", "j.start_after", BY_START),
    ],
    running: Rows("@job j", "j.state = 'active' and j.started_on + j.expire_seconds * interval '1' second > :now", "", BY_START),
    abandoned: Some(Rows("@job j", "j.state = 'active' and j.started_on + j.expire_seconds * interval '1' second <= :now", "", BY_START)),
    finished: Some((Rows("@job j", "j.state = 'completed' and j.completed_on > :now - interval '1' hour", "j.completed_on", "j.completed_on desc"), "j.started_on")),
    paused: Some("exists (select 1 from @queue r where r.name = :queue and to_jsonb(r) ->> 'paused_on' is not null)"),
    ..USUAL
};

#[rustfmt::skip]
const GRAPHILE_WORKER: Declaration = Declaration {
    schema: Some("graphile_worker"),
    lost_after: 4 * 3600,
    queue: "j.task_id = (select t.id from @_private_tasks t where t.identifier = :queue)",
    name: "(select t.identifier from @_private_tasks t where t.id = j.task_id)",
    ready: &[Rows(
        "@_private_jobs j",
        // A named queue runs one job at a time. Its oldest is found as a lock's first is for Procrastinate.
        "j.is_available and j.locked_at is null and j.run_at <= :now and (j.job_queue_id is null \
            or not exists (select 1 from @_private_job_queues q where q.id = j.job_queue_id and q.locked_at is not null) \
            and j.id::text = (select jsonb_object_agg(f.job_queue_id, f.id) from (select distinct on (j.job_queue_id) j.job_queue_id, j.id \
                from @_private_jobs j where :chosen and j.is_available and j.run_at <= :now and j.job_queue_id is not null \
                order by j.job_queue_id, j.run_at) f) ->> j.job_queue_id::text)",
        "j.run_at",
        "j.priority, j.run_at",
    )],
    postponed: &[Rows("@_private_jobs j", "j.is_available and j.locked_at is null", "j.run_at", "j.locked_at, j.run_at")],
    running: Rows("@_private_jobs j", "j.locked_at > :lost", "", "j.locked_at"),
    abandoned: Some(Rows("@_private_jobs j", "j.locked_at <= :lost", "", "j.locked_at")),
    missing_index: Some(("_private_jobs", "locked_at, run_at")),
    ..USUAL
};

const DOING: &str = "@procrastinate_jobs j left join @procrastinate_workers w on w.id = j.worker_id";

#[rustfmt::skip]
const PROCRASTINATE: Declaration = Declaration {
    least_version: Some("Procrastinate 3.1"),
    lost_after: 60,
    queue: "j.queue_name = :queue",
    name: "j.queue_name",
    ready: &[Rows(
        "@procrastinate_jobs j",
        // Only the first job of a lock may run, due or not, in whichever queue. No index leads to it, so all are found
        // in one pass, which Postgres makes only on meeting a lock. A join could take a pass for each job.
        "j.status = 'todo' and (j.scheduled_at is null or j.scheduled_at <= :now) and (j.lock is null \
            or not exists (select 1 from @procrastinate_jobs d where d.lock = j.lock and d.status = 'doing') \
            and j.id::text = (select jsonb_object_agg(f.lock, f.id) from (select distinct on (lock) lock, id \
                from @procrastinate_jobs where status = 'todo' and lock is not null order by lock, priority desc, id) f) ->> j.lock)",
        "coalesce(j.scheduled_at, (select min(e.at) from @procrastinate_events e where e.job_id = j.id))",
        "j.priority desc, j.id",
    )],
    postponed: &[Rows("@procrastinate_jobs j", "j.status = 'todo'", "j.scheduled_at", "j.scheduled_at")],
    running: Rows(DOING, "j.status = 'doing' and w.last_heartbeat > :lost", "", "j.lock"),
    abandoned: Some(Rows(DOING, "j.status = 'doing' and (w.id is null or w.last_heartbeat <= :lost)", "", "j.lock")),
    finished: Some((
        Rows(
            "(select * from @procrastinate_events order by id desc limit 3000) e join @procrastinate_jobs j on j.id = e.job_id",
            "e.type = 'succeeded'", "e.at", "e.id desc",
        ),
        "(select max(s.at) from @procrastinate_events s where s.job_id = j.id and s.type = 'started')",
    )),
    missing_index: Some(("procrastinate_jobs", "scheduled_at")),
    ..USUAL
};

#[rustfmt::skip]
const LARAVEL: Declaration = Declaration {
    is_unix: true,
    lost_after: 90,
    ready: &[Rows("@jobs j", "j.reserved_at <= :lost", "j.available_at", "j.reserved_at")],
    // `< null` is as for Delayed Job.
    timed: &[Rows("@jobs j", "(j.reserved_at is null or j.reserved_at < null)", "j.available_at", "j.reserved_at, j.available_at")],
    running: Rows("@jobs j", "j.reserved_at > :lost", "", "j.reserved_at"),
    missing_index: Some(("jobs", "reserved_at, available_at, queue")),
    ..USUAL
};
