"""Times a tick on a million waiting jobs among three million rows, beside one on ten among thirty.

Usage: bench_databases.py FUNCTION CLI [LAYOUT...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from bench_speed import endpoint
from lambda_driver import drive
from loopback import free_port, server, wait_for

GOAL = 20
ROUNDS, TICKS = 3, 10

# `n` numbers the rows. A third wait, a third are for tomorrow, and a third are finished or else another queue's.
WAITS, IS_DONE, IS_LATER = (f"n % 3 = {kind}" for kind in range(3))
QUEUE = f"case when {IS_DONE} then 'other' else 'jobs' end"
TIME = f"case when {IS_LATER} then now() + interval '1' day else now() - interval '1' day end"
DONE = f"case when {IS_DONE} then now() - interval '1' second * n / 100 end"


def state(waiting: str, later: str, done: str, kind: str) -> str:
    return f"(case when {WAITS} then '{waiting}' when {IS_LATER} then '{later}' else '{done}' end)::{kind}"


ROWS = {
    "solid_queue": f"""
        insert into solid_queue_jobs select n, 'jobs', {TIME}, case when {IS_DONE} then now() end from numbers;
        insert into solid_queue_ready_executions select n, 'jobs', 0, {TIME} from numbers where {WAITS};
        insert into solid_queue_scheduled_executions select n, 'jobs', 0, {TIME} from numbers where {IS_LATER}""",
    "good_job": f"""insert into good_jobs (queue_name, priority, scheduled_at, performed_at, finished_at)
        select 'jobs', 0, {TIME}, {DONE}, {DONE} from numbers""",
    "oban": f"""insert into oban_jobs (queue, state, scheduled_at, attempted_at, completed_at)
        select 'jobs', {state("available", "scheduled", "completed", "oban_job_state")}, {TIME}, {DONE}, {DONE}
        from numbers""",
    "river": f"""insert into river_job (queue, state, scheduled_at, attempted_at, finalized_at)
        select 'jobs', {state("available", "scheduled", "completed", "river_job_state")}, {TIME}, {DONE}, {DONE}
        from numbers""",
    "pg_boss": f"""insert into pgboss.job (name, state, start_after, started_on, completed_on, policy)
        select 'jobs', {state("created", "created", "completed", "pgboss.job_state")}, {TIME}, {DONE}, {DONE},
            'standard' from numbers""",
    "graphile_worker": f"""insert into graphile_worker._private_jobs (task_id, run_at)
        select t.id, {TIME} from numbers join graphile_worker._private_tasks t on t.identifier = {QUEUE}""",
    "procrastinate": f"""set session_replication_role = replica;
        insert into procrastinate_jobs (queue_name, task_name, status, scheduled_at)
        select 'jobs', 'nap', {state("todo", "todo", "succeeded", "procrastinate_job_status")},
            case when {IS_LATER} then {TIME} end from numbers;
        insert into procrastinate_events (job_id, type) select id, 'deferred' from procrastinate_jobs""",
    "delayed_job": f"insert into delayed_jobs (queue, run_at) select {QUEUE}, {TIME} from numbers",
    "laravel": f"""insert into jobs (queue, available_at)
        select {QUEUE}, case when {IS_LATER} then 2100000000 else 1 end from numbers""",
}
# Counting delayed jobs also reads when they fall due, as `on_time` does.
PLAIN, AHEAD = ["waiting", "running"], ["waiting", "running", "delayed"]
READS = {"one queue": ("jobs", PLAIN), "and ahead": ("jobs", AHEAD), "all queues": (None, PLAIN)}
CLIENTS = {
    "pg_boss": ["node", "tests/clients/tables.js", "pg_boss"],
    "graphile_worker": ["node", "tests/clients/tables.js", "graphile_worker"],
    "procrastinate": [sys.executable, "tests/clients/tables.py"],
}
LAYOUTS = {"postgres": list(ROWS), "mariadb": ["solid_queue", "delayed_job", "laravel"]}


class Database:
    def __init__(self, kind: str, port: int, name: str) -> None:
        self.is_mysql, self.port, self.name = kind == "mariadb", port, name
        self.url = f"{'mysql' if self.is_mysql else 'postgres'}://root@127.0.0.1:{port}/{name}"

    def sql(self, text: str, check: bool = True) -> bool:
        mariadb = ["mariadb", "--no-defaults", "-h127.0.0.1", "-uroot", f"-P{self.port}", self.name, "-e"]
        command = mariadb if self.is_mysql else ["psql", self.url, "-Xqc"]
        if not self.is_mysql:
            text = text.replace("id serial", "id bigserial").replace("datetime", "timestamp").replace(" unsigned", "")
        quiet = subprocess.DEVNULL
        return not subprocess.run(
            [*command, text], check=check, stdout=quiet, stderr=None if check else quiet
        ).returncode

    def fill(self, layout: str, rows: int) -> None:
        if layout in CLIENTS:
            variables = {"DATABASE_URL": self.url, "NODE_PATH": os.path.abspath(".tools/node/node_modules")}
            subprocess.run([*CLIENTS[layout], "fill"], env=os.environ | variables, check=True, capture_output=True)
        else:
            self.sql(Path(f"tests/tables/{layout}.sql").read_text())
        numbers = f"seq as n from seq_1_to_{rows}" if self.is_mysql else f"n from generate_series(1, {rows}) n"
        self.sql(f"create view numbers as select {numbers}; {ROWS[layout]}")
        self.analyze(layout)

    def analyze(self, layout: str) -> None:
        tables = [line.split()[2] for line in self.definition(layout) if line.startswith("create table")]
        self.sql(f"analyze table {', '.join(tables)}" if self.is_mysql else "vacuum analyze")

    def definition(self, layout: str) -> list[str]:
        return Path(f"tests/tables/{layout}.sql").read_text().splitlines() if self.is_mysql else []

    def variables(self, layout: str, aws: dict[str, str], read: str = "one queue") -> dict[str, str]:
        queue, count = READS[read]
        source = {self.url.split(":")[0]: {"url": self.url, "sslmode": "require", "layout": layout, "queue": queue}}
        return aws | {"CONFIG": json.dumps({"scalers": [{"name": "jobs", "sources": [source], "count": count}]})}


def add_missing_indexes(cli: str, database: Database, layout: str, aws: dict[str, str]) -> bool:
    output = subprocess.run([cli, "doctor", "--json"], env=database.variables(layout, aws), capture_output=True).stdout
    fixes = [finding["fix"] for finding in json.loads(output)["findings"] if finding["code"] == "missing_index"]
    for statement in (statement for fix in fixes for statement in fix.removeprefix("Run: ").split(";")[:-1]):
        database.sql(statement)
        database.analyze(layout)
    return bool(fixes)


def compare(function: str, cli: str, first: Database, kind: str, layout: str, aws: dict[str, str]) -> bool:
    pair = {Database(kind, first.port, f"{layout}_{rows}"): rows for rows in (3_000_000, 30)}
    for database, rows in pair.items():
        first.sql(f"create database {database.name}")
        database.fill(layout, rows)
        is_indexed = add_missing_indexes(cli, database, layout, aws)
    line, ratios = f"{kind:9} {layout:16}", []
    for read in READS:
        rounds = [[drive([function], d.variables(layout, aws, read), TICKS) for d in pair] for _ in range(ROUNDS)]
        million, ten = (median(both[side].warm_total for both in rounds) / TICKS * 1e3 for side in (0, 1))
        line += f" {million:11.1f} {ten:5.1f} {million / ten:5.1f}x"
        ratios.append(million / ten)
    print(line + "  with the index that doctor asks for" * is_indexed, flush=True)
    for database in pair:
        first.sql(f"drop database {database.name}")
    return max(ratios) <= GOAL


def main(function: str, cli: str, *chosen: str) -> None:
    print(f"{'A warm tick, in ms':26}" + "".join(f" {read:>11} {'ten':>5} {'':6}" for read in READS))
    met = []
    for kind, layouts in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as folder:
            first = Database(kind, free_port(), "shop")
            with (
                server(["scripts/run_database.sh", kind, folder, str(first.port)], first.port),
                endpoint(folder, 0) as aws,
            ):
                wait_for(kind, 60, lambda database=first: database.sql("select 1", check=False) or None)  # type: ignore[misc]
                met += [
                    compare(function, cli, first, kind, name, aws) for name in layouts if name in (chosen or layouts)
                ]
    if not all(met):
        sys.exit(f"Missed: at most {GOAL} times as long.")


if __name__ == "__main__":
    main(*sys.argv[1:])
