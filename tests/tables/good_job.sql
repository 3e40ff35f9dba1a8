-- The columns that are read, and the indexes, of GoodJob 4.19.
create table good_jobs (
    id uuid primary key default gen_random_uuid(), queue_name text, priority int, created_at timestamp(6),
    scheduled_at timestamp(6), performed_at timestamp(6), finished_at timestamp(6), locked_by_id uuid, cron_key text
);
create index on good_jobs (cron_key, created_at) where cron_key is not null;
create index on good_jobs (scheduled_at) where finished_at is null;
create index on good_jobs (queue_name, scheduled_at) where finished_at is null;
create index on good_jobs (finished_at) where finished_at is not null;
create index on good_jobs (priority, scheduled_at) where finished_at is null and locked_by_id is null;
create index on good_jobs (locked_by_id) where locked_by_id is not null;
create table good_job_processes (id uuid primary key, updated_at timestamp(6), state jsonb);
create table good_job_settings (key text unique, value jsonb, updated_at timestamp(6) default now());
