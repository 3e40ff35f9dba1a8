-- The columns that are read, and the index, of Laravel's queue on MySQL.
create table jobs (id serial primary key, queue varchar(255), reserved_at int unsigned, available_at int unsigned);
create index jobs_queue_index on jobs (queue);
