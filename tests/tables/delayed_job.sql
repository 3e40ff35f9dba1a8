-- The columns that are read, and the index, of Delayed Job on MySQL.
create table delayed_jobs (
    id serial primary key, priority int default 0, queue varchar(255), run_at datetime, locked_at datetime, failed_at datetime
);
create index delayed_jobs_priority on delayed_jobs (priority, run_at);
