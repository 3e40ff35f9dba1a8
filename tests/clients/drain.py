"""Long jobs that note their starts and ends. Usage: drain.py fill SECONDS... | work"""

import os
import socket
import sys
import time

import rq
from redis import Redis

REDIS = Redis.from_url(os.environ["REDIS_URL"])


def nap(number, seconds):
    REDIS.lpush("started", number)
    time.sleep(seconds)
    REDIS.sadd("finished", number)


if __name__ == "__main__":
    queue = rq.Queue("jobs", connection=REDIS)
    if sys.argv[1] == "fill":
        for number, seconds in enumerate(sys.argv[2:]):
            queue.enqueue("drain.nap", number, int(seconds))
    else:
        socket.gethostname = lambda: os.environ["HOST_NAME"]
        rq.Worker([queue], connection=REDIS).work()
