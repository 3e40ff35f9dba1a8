"""Celery on Redis, as it comes. Run as a program, it sends so many jobs of so many seconds."""

import os
import sys
import time

from celery import Celery

app = Celery(broker=os.environ["REDIS_URL"])
app.conf.task_default_queue = os.environ["QUEUE_NAME"]


# Celery captures what a task prints.
@app.task(name="work")
def work(number, seconds):
    os.write(1, f"began {number}\n".encode())
    time.sleep(seconds)
    os.write(1, f"ended {number}\n".encode())


if __name__ == "__main__":
    for number in range(int(sys.argv[1])):
        work.delay(number, float(sys.argv[2]))
