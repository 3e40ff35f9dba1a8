"""A Procrastinate worker. Given a count and seconds, it sends such jobs; given `schema`, it makes its tables."""

import os
import sys
import time

import procrastinate

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=os.environ["DATABASE_URL"], min_size=1))
QUEUE = os.environ["QUEUE_NAME"]


@app.task(name="work", queue=QUEUE)
def work(number, seconds):
    print(f"began {number}", flush=True)
    time.sleep(seconds)
    print(f"ended {number}", flush=True)


if len(sys.argv) == 1:
    app.run_worker(queues=[QUEUE])
else:
    with app.open():
        if sys.argv[1] == "schema":
            app.schema_manager.apply_schema()
        else:
            work.batch_defer(*({"number": n, "seconds": float(sys.argv[2])} for n in range(int(sys.argv[1]))))
