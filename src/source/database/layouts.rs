//! Where each framework keeps its jobs.

use super::declaration::{Declaration, Detour, Rows, USUAL};
use crate::model::Framework;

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

/// The first 2,000 of all queues. Only their ids are ordered, since for whole rows MariaDB would sort the table.
const FIRST_READY: &str = "(select o.job_id, \
    (select r.queue_name from @solid_queue_ready_executions r where r.job_id = o.job_id) as queue_name, \
    (select r.created_at from @solid_queue_ready_executions r where r.job_id = o.job_id) as created_at \
    from (select job_id from @solid_queue_ready_executions order by job_id limit 2000) o) j";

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
    has_heartbeat: true,
    queue: "j.queue_name = :queue",
    name: "j.queue_name",
    ready: &[
        Rows("@solid_queue_ready_executions j", "true", "j.created_at", "j.queue_name, j.priority, j.job_id"),
        Rows(RELEASABLE, "true", "j.expires_at", "j.expires_at"),
    ],
    timed: &[Rows("@solid_queue_scheduled_executions j", "true", "j.scheduled_at", "j.scheduled_at")],
    oldest_first: Some((FIRST_READY, "j.job_id")),
    mixed: Some("j.queue_name, j.scheduled_at"),
    detour: Some(Detour {
        own: Rows("@solid_queue_jobs j", "j.finished_at is null", "", "j.queue_name, j.finished_at"),
        tables: &[
            ("@solid_queue_scheduled_executions", &["scheduled_at"]),
            ("@solid_queue_blocked_executions", &["concurrency_key", "expires_at"]),
        ],
    }),
    running: Rows(CLAIMED, "p.last_heartbeat_at > :lost", "", "c.job_id"),
    orphans: Some(Rows(CLAIMED, "(p.id is null or p.last_heartbeat_at <= :lost)", "", "c.job_id")),
    // A supervisor clears claims that have lost their process only as it starts.
    overlooked: Some("p.id is null and exists (select 1 from @solid_queue_processes s where s.kind like 'Supervisor%' and s.last_heartbeat_at > :lost)"),
    finished: Some((Rows("@solid_queue_jobs j", "j.finished_at > :now - interval '1' hour", "j.finished_at", "j.finished_at desc"), "")),
    // With `exists`, Postgres expects a table of pauses that it has never analyzed to leave no job, and sorts them all.
    paused: Some("(:queue in (select p.queue_name from @solid_queue_pauses p))"),
    recurring: Some("exists (select 1 from @solid_queue_recurring_tasks t)"),
    known: Some("(select min(j.queue_name) from @solid_queue_jobs j where j.queue_name >= :queue) = :queue \
        or not exists (select 1 from @solid_queue_jobs j) \
        or exists (select 1 from @solid_queue_pauses p where p.queue_name = :queue) \
        or exists (select 1 from @solid_queue_processes p where position(concat(',', :queue, ',') in replace(p.metadata, '\"', ',')) > 0)"),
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
    has_heartbeat: true,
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
    recurring: Some("exists (select 1 from @good_job_processes p where p.state ->> 'cron_enabled' = 'true' and p.updated_at > :lost) \
        or (select min(j.cron_key) from @good_jobs j) is not null"),
    // No index leads to a queue's finished jobs, so it is unknown only if all of them can be read.
    known: Some("(select min(j.queue_name) from @good_jobs j where j.finished_at is null and j.queue_name >= :queue) = :queue \
        or (select count(*) in (0, 10000) or bool_or(f.queue_name = :queue) \
            from (select queue_name from @good_jobs where finished_at is not null order by finished_at desc limit 10000) f) \
        or exists (select 1 from @good_job_processes p where position(concat(',', :queue, ',') in translate(p.state::text, '\":;+', ',,,,')) > 0)"),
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
    mixed: Some("j.queue, j.run_at"),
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
    orphans: Some(Rows("@oban_jobs j", "j.state = 'executing' and j.attempted_at <= :lost", "", BY_PRIORITY)),
    // Only the Lifeline plugin rescues them.
    overlooked: Some("j.attempted_at <= :overlooked"),
    // Materialized, so that the planner takes the index and does not hope for an early match in a scan.
    recurring: Some("exists (with c as materialized (select 1 from @oban_jobs j where j.meta ? 'cron') table c)"),
    known: Some("(select min(j.queue) from @oban_jobs j where j.state = 'completed') is null \
        or exists (select 1 from unnest(enum_range((select j.state from @oban_jobs j limit 1))) s(state) \
            where (select min(j.queue) from @oban_jobs j where j.state = s.state and j.queue >= :queue) = :queue)"),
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
    orphans: Some(Rows("@river_job j", "j.state = 'running' and j.attempted_at <= :lost", "", BY_PRIORITY)),
    finished: Some((Rows("@river_job j", "j.state = 'completed' and j.finalized_at > :now - interval '1' hour", "j.finalized_at", "j.finalized_at desc"), "j.attempted_at")),
    paused: Some("exists (select 1 from @river_queue r where r.name = :queue and r.paused_at is not null)"),
    recurring: Some("exists (with c as materialized (select 1 from @river_job j where j.metadata ? 'periodic') table c)"),
    known: Some("exists (select 1 from @river_queue r where r.name = :queue) \
        or not exists (select 1 from @river_queue r) and (select min(j.queue) from @river_job j where j.state = 'completed') is null \
        or exists (select 1 from unnest(enum_range((select j.state from @river_job j limit 1))) s(state) \
            where (select min(j.queue) from @river_job j where j.state = s.state and j.queue >= :queue) = :queue)"),
    ..USUAL
};

const BY_START: &str = "j.name, j.state, j.blocked, j.start_after";

/// Under these policies one job of a key runs at a time. The first of each is found as a lock's is for Procrastinate.
macro_rules! pg_boss_free {
    ($state:literal) => {
        concat!(
            "j.state = '", $state, "' and not j.blocked and (j.start_after > :now \
            or coalesce(j.policy, '') not in ('singleton', 'stately', 'key_strict_fifo') \
            or j.id::text = (select jsonb_object_agg(f.key, f.id) from (select distinct on (1) \
                jsonb_build_array(j.name, coalesce(j.singleton_key, ''))::text as key, j.id from @job j \
                where :chosen and j.policy in ('singleton', 'stately', 'key_strict_fifo') and (j.state = 'active' \
                    or j.state < 'active' and not j.blocked and j.start_after <= :now \
                    or j.state = 'failed' and j.policy = 'key_strict_fifo') \
                order by 1, j.state desc, j.start_after) f) ->> jsonb_build_array(j.name, coalesce(j.singleton_key, ''))::text)"
        )
    };
}

/// A job has missed its heartbeat if it has one, or has outlasted both its expiry and the longest job.
macro_rules! pg_boss_dead {
    () => {
        "(coalesce(j.heartbeat_on + j.heartbeat_seconds * interval '1' second < :now, false) \
        or j.started_on + j.expire_seconds * interval '1' second <= :now and j.started_on <= :lost)"
    };
}

#[rustfmt::skip]
const PG_BOSS: Declaration = Declaration {
    least_version: Some("pg-boss 12.19"),
    schema: Some("pgboss"),
    lost_after: 0,
    queue: "j.name = :queue",
    name: "j.name",
    queues: Some(("@queue q", "j.name = q.name")),
    timed: &[
        Rows("@job j", pg_boss_free!("created"), "j.start_after", BY_START),
        Rows("@job j", pg_boss_free!("retry"), "j.start_after", BY_START),
    ],
    running: Rows("@job j", concat!("j.state = 'active' and not ", pg_boss_dead!()), "", BY_START),
    orphans: Some(Rows("@job j", concat!("j.state = 'active' and ", pg_boss_dead!()), "", BY_START)),
    finished: Some((Rows("@job j", "j.state = 'completed' and j.completed_on > :now - interval '1' hour", "j.completed_on", "j.completed_on desc"), "j.started_on")),
    paused: Some("exists (select 1 from @queue r where r.name = :queue and to_jsonb(r) ->> 'paused_on' is not null)"),
    recurring: Some("exists (select 1 from @schedule s)"),
    known: Some("exists (select 1 from @queue r where r.name = :queue)"),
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
    oldest_first: Some(("@_private_jobs j", "j.locked_at, j.run_at")),
    mixed: Some("j.task_id, j.run_at"),
    running: Rows("@_private_jobs j", "j.locked_at > :lost", "", "j.locked_at"),
    orphans: Some(Rows("@_private_jobs j", "j.locked_at <= :lost", "", "j.locked_at")),
    recurring: Some("exists (select 1 from @_private_known_crontabs c)"),
    known: Some("exists (select 1 from @_private_tasks t where t.identifier = :queue)"),
    missing_index: Some(("_private_jobs", "locked_at, run_at")),
    ..USUAL
};

const DOING: &str = "@procrastinate_jobs j left join @procrastinate_workers w on w.id = j.worker_id";

#[rustfmt::skip]
const PROCRASTINATE: Declaration = Declaration {
    least_version: Some("Procrastinate 3.1"),
    lost_after: 60,
    has_heartbeat: true,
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
    oldest_first: Some(("@procrastinate_jobs j", "j.id")),
    mixed: Some("j.queue_name, j.scheduled_at"),
    running: Rows(DOING, "j.status = 'doing' and w.last_heartbeat > :lost", "", "j.lock"),
    orphans: Some(Rows(DOING, "j.status = 'doing' and (w.id is null or w.last_heartbeat <= :lost)", "", "j.lock")),
    finished: Some((
        Rows(
            "(select * from @procrastinate_events order by id desc limit 3000) e join @procrastinate_jobs j on j.id = e.job_id",
            "e.type = 'succeeded'", "e.at", "e.id desc",
        ),
        "(select max(s.at) from @procrastinate_events s where s.job_id = j.id and s.type = 'started')",
    )),
    recurring: Some("exists (select 1 from @procrastinate_periodic_defers d)"),
    known: Some("(select min(j.queue_name) from @procrastinate_jobs j where j.queue_name >= :queue) = :queue \
        or not exists (select 1 from @procrastinate_jobs j)"),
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
    mixed: Some("j.queue, j.available_at"),
    running: Rows("@jobs j", "j.reserved_at > :lost", "", "j.reserved_at"),
    missing_index: Some(("jobs", "reserved_at, available_at, queue")),
    ..USUAL
};
