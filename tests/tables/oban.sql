-- The columns that are read, and the indexes, of Oban 2.23.
create type oban_job_state as enum
    ('available', 'suspended', 'scheduled', 'executing', 'retryable', 'completed', 'discarded', 'cancelled');
create table oban_jobs (
    id bigserial primary key, state oban_job_state, queue text, priority int default 0,
    scheduled_at timestamp(6), attempted_at timestamp(6), completed_at timestamp(6), meta jsonb default '{}'
);
create index on oban_jobs using gin (meta);
create index on oban_jobs (state, queue, priority, scheduled_at, id);
