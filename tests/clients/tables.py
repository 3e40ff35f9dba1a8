"""Procrastinate, with the jobs of tables.js. Usage: tables.py fill|work"""

import os
import sys
import time

import procrastinate

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=os.environ["DATABASE_URL"]))


@app.task(name="nap", queue="jobs")
def nap(seconds):
    time.sleep(seconds)


if sys.argv[1] == "work":
    app.run_worker(queues=["jobs"])
else:
    with app.open():
        app.schema_manager.apply_schema()
        for seconds in (0.5, 3600, 3600, 3600):
            nap.defer(seconds=seconds)
        for options in [{"schedule_in": {"hours": 1}}] * 2 + [{"queue": "other"}]:
            nap.configure(**options).defer(seconds=0)
