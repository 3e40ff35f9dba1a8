"""Fills queues through Celery or RQ, and is the module that their workers load. Usage: jobs.py celery|rq"""

import os
import sys
import time
from datetime import timedelta

import rq
from celery import Celery
from redis import Redis

URL = os.environ["REDIS_URL"]
app = Celery("jobs", broker=URL)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1)


@app.task(name="hold")
def hold():
    time.sleep(600)


def fill_celery():
    for priority in [0, 3, 3, 3, 3, 9, 9]:
        hold.apply_async(priority=priority)
    hold.apply_async(queue="other")


def fill_rq():
    queue, other = (rq.Queue(name, connection=Redis.from_url(URL)) for name in ("jobs", "other"))
    for target in [queue, queue, queue, other]:
        target.enqueue("time.sleep", 600, job_timeout=900)
    for delay in [-5, 3600, 3600]:
        queue.enqueue_in(timedelta(seconds=delay), "time.sleep", 600)


if __name__ == "__main__":
    globals()[f"fill_{sys.argv[1]}"]()
