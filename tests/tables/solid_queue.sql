-- The columns that are read, and the indexes, of Solid Queue 1.5. Valid in Postgres and MySQL.
create table solid_queue_jobs (id bigint primary key, queue_name varchar(255), scheduled_at timestamp(6) null, finished_at timestamp(6) null);
create index jobs_finished on solid_queue_jobs (finished_at);
create index jobs_filtering on solid_queue_jobs (queue_name, finished_at);
create index jobs_alerting on solid_queue_jobs (scheduled_at, finished_at);
create table solid_queue_ready_executions (job_id bigint unique, queue_name varchar(255), priority int default 0, created_at timestamp(6) null);
create index poll_all on solid_queue_ready_executions (priority, job_id);
create index poll_by_queue on solid_queue_ready_executions (queue_name, priority, job_id);
create table solid_queue_scheduled_executions (job_id bigint unique, queue_name varchar(255), priority int default 0, scheduled_at timestamp(6) null);
create index dispatch_all on solid_queue_scheduled_executions (scheduled_at, priority, job_id);
create table solid_queue_claimed_executions (job_id bigint unique, process_id bigint);
create index claimed_by_process on solid_queue_claimed_executions (process_id, job_id);
create table solid_queue_processes (id bigint primary key, kind varchar(255), hostname varchar(255), last_heartbeat_at timestamp(6) null, metadata text);
create table solid_queue_recurring_tasks (schedule varchar(255));
create table solid_queue_pauses (queue_name varchar(255) unique);
create table solid_queue_blocked_executions (job_id bigint unique, queue_name varchar(255), concurrency_key varchar(255), expires_at timestamp(6) null);
create index blocked_for_maintenance on solid_queue_blocked_executions (expires_at, concurrency_key);
/*!40101 set sql_mode = concat(@@sql_mode, ',ANSI_QUOTES') */;
create table solid_queue_semaphores ("key" varchar(255) unique, value int, expires_at timestamp(6) null);
