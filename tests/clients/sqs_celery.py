"""An ordinary Celery worker on SQS."""

import os
import time

from celery import Celery

app = Celery(broker="sqs://")
app.conf.update(
    task_acks_late=True,
    task_default_queue=os.environ["QUEUE_NAME"],
    worker_prefetch_multiplier=2,
    broker_transport_options={"wait_time_seconds": 1, "polling_interval": 0.1},
)


# Celery captures what a task prints.
@app.task(name="work")
def work(name, seconds):
    os.write(1, f"began {name}\n".encode())
    time.sleep(seconds)
    os.write(1, f"ended {name}\n".encode())
