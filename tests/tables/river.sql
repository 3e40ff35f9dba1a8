-- The columns that are read, and the indexes, of River 0.43.
create type river_job_state as enum
    ('available', 'cancelled', 'completed', 'discarded', 'pending', 'retryable', 'running', 'scheduled');
create table river_job (
    id bigserial primary key, state river_job_state, queue text, priority smallint default 1,
    scheduled_at timestamptz, attempted_at timestamptz, finalized_at timestamptz, metadata jsonb default '{}'
);
create index on river_job using gin (metadata);
create index on river_job (state, queue, priority, scheduled_at, id);
create index on river_job (state, finalized_at) where finalized_at is not null;
create table river_queue (name text primary key, paused_at timestamptz);
