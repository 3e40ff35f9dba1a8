"""An ordinary Celery worker on SQS, which prefetches. Some tasks fail once."""

import os
import time
from pathlib import Path

from celery import Celery

app = Celery(broker="sqs://")
app.conf.update(
    task_acks_late=True,
    task_default_queue=os.environ["QUEUE_NAME"],
    task_acks_on_failure_or_timeout=False,
    broker_transport_options={"wait_time_seconds": 1, "polling_interval": 0.1},
)


# Celery captures what a task prints.
@app.task(name="work")
def work(name: str, seconds: float) -> None:
    os.write(1, f"began {name}\n".encode())
    time.sleep(seconds)
    if (mark := Path(os.environ["FAILING"], name)).exists():
        mark.unlink()
        os.write(1, f"failed {name}\n".encode())
        raise RuntimeError(name)
    os.write(1, f"ended {name}\n".encode())
