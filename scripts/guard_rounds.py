"""Runs unchanged workers through `guard` against the emulator, in seeded rounds of scale-in, deployments and stops.

Each round sends jobs, strikes the host at a drawn moment, and lets a replacement empty the queue. Some first jobs fail
once, and some calls to AWS are throttled. Every job must end once, with no run cut off, before its second receive is
spent. The seed fixes the events, jobs and moments, but not how processes interleave. Needs Linux.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import boto3
import emulator
import guard_host
from bench_endpoint import listen
from botocore.client import BaseClient
from celery import Celery
from guard_host import Host

WORKERS = {
    "boto3": [sys.executable, "tests/clients/sqs_worker.py"],
    "celery": [sys.executable, "-m", "celery", "--quiet", "--app", "sqs_celery", "worker", "--concurrency", "2"],
    "sqs-consumer": ["node", "tests/clients/sqs_consumer.js"],
}
EVENTS = {
    "ecs-tight": ["scale-in", "deployment", "scale-in called off"],
    "ecs": ["scale-in", "deployment", "stop signal"],
    "ec2": ["scale-in", "stop signal", "warm pool"],
}
# In seconds. On "ecs-tight" jobs outlast the time between ECS's two signals, so only protection can save them.
TIGHT_TIMEOUT, USUAL_TIMEOUT, JOB, VISIBILITY, PATIENCE = 0.1, 30, (0.15, 0.9), 15, 90
# The workers' polls wait for a second.
LONGEST_POLL = 1.5
FAILING_SHARE, THROTTLED_SHARE = 0.25, 0.3


async def until(what: str, is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        await asyncio.sleep(0.03)


@dataclass
class Tally:
    rounds: Counter[str] = field(default_factory=Counter)
    jobs: int = 0
    failed: int = 0
    throttled: int = 0
    repeated_by_celery: int = 0
    struck_busy: int = 0
    spoiled: int = 0
    faults: Counter[str] = field(default_factory=Counter)


class Lane:
    """One queue, and the one host at a time that works on it."""

    def __init__(self, name: str, worker: str, platform: str, guard: list[str], sqs: BaseClient) -> None:
        self.name, self.worker, self.platform, self.guard, self.sqs = name, worker, platform, guard, sqs
        self.dead_url = sqs.create_queue(QueueName=f"{name}-dead")["QueueUrl"]
        arn = sqs.get_queue_attributes(QueueUrl=self.dead_url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        redrive = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 2})
        attributes = {"VisibilityTimeout": str(VISIBILITY), "RedrivePolicy": redrive}
        self.url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        # A job fails if a file in here has its name.
        self.failing = tempfile.TemporaryDirectory()
        self.celery = Celery(broker="sqs://", set_as_current=False)
        self.sent: list[str] = []
        self.began: Counter[str] = Counter()
        self.ended: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        # Celery gives a message back as it shuts down, even one whose job it is just beginning. It does so alone too.
        self.begun_in_shutdown: set[str] = set()
        self.log: deque[str] = deque(maxlen=100)

    async def launch(self) -> None:
        self.host = Host()
        self.server = await listen(self.host.answer, 0)
        variables = guard_host.variables(self.platform, self.server.sockets[0].getsockname()[1])
        variables |= {"QUEUE_NAME": self.name, "QUEUE_URL": self.url, "PYTHONPATH": "tests/clients"}
        variables |= {"AWS_ENDPOINT_URL_SQS": os.environ["AWS_ENDPOINT_URL"], "NODE_PATH": ".tools/node/node_modules"}
        variables["FAILING"] = self.failing.name
        flags = ["--break-every", "2s"] + ["--stop-timeout", f"{TIGHT_TIMEOUT}s"] * (self.platform == "ecs-tight")
        guard = [*self.guard, "guard", "--queue", self.name, *flags, "--"] if self.guard else []
        self.process = await asyncio.create_subprocess_exec(
            *guard,
            *WORKERS[self.worker],
            env=os.environ | variables,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        self.reading = asyncio.create_task(self.read())

    async def read(self) -> None:
        assert self.process.stdout
        is_shutting_down = False
        async for line in self.process.stdout:
            self.log.append(f"{time.monotonic():.2f} {line.decode().rstrip()}")
            word, _, job = line.decode().rstrip().partition(" ")
            {"began": self.began, "ended": self.ended, "failed": self.failed}.get(word, Counter())[job] += 1
            is_shutting_down |= b"Warm shutdown" in line
            if is_shutting_down and word == "began":
                self.begun_in_shutdown.add(job)

    def is_busy(self) -> bool:
        return self.began != self.ended + self.failed

    async def power_off(self) -> None:
        while not self.reading.done():
            guard_host.kill_session(self.process.pid)
            await asyncio.wait([self.reading], timeout=0.2)
        await self.process.wait()
        self.server.close()

    async def send(self, draw: random.Random) -> None:
        job, seconds = f"job-{len(self.sent)}", round(draw.uniform(*JOB), 2)
        self.sent.append(job)
        if self.worker == "celery":
            await asyncio.to_thread(self.celery.send_task, "work", (job, seconds), queue=self.name)
        else:
            await asyncio.to_thread(self.sqs.send_message, QueueUrl=self.url, MessageBody=f"{job} {seconds}")

    async def trickle(self, draw: random.Random) -> None:
        for _ in range(draw.randint(1, 4)):
            await self.send(draw)
            await asyncio.sleep(draw.uniform(0, 0.4))

    async def stop_task(self) -> None:
        self.host.is_stopping = True
        self.process.terminate()
        with suppress(TimeoutError):
            await asyncio.wait_for(
                self.process.wait(), TIGHT_TIMEOUT if self.platform == "ecs-tight" else USUAL_TIMEOUT
            )

    async def strike(self, event: str, draw: random.Random) -> bool:
        """Does what AWS would, up to the moment when the host goes. Returns whether it does."""
        host = self.host
        if event == "stop signal":
            await self.stop_task()
        elif self.platform == "ec2":
            host.heading, host.is_hook_complete = "Terminated" if event == "scale-in" else "Warmed:Hibernated", False
            # A group without a guard has no hook.
            await until("the hook", lambda: host.is_hook_complete or not self.guard)
            if event == "warm pool":
                await asyncio.sleep(TIGHT_TIMEOUT)
                # An instance that sleeps with a job in hand has lost it.
                if not self.is_busy():
                    host.heading = "InService"
                    return False
        else:
            if self.platform == "ecs-tight":
                # Nothing could save a job from a stop that comes while its protection is being throttled.
                await until(
                    "the protection", lambda: not host.is_owed_protection or len(self.ended) == len(self.sent) > 1
                )
            host.is_outdated, host.is_surplus = event == "deployment", event != "deployment"
            give_up = time.monotonic() + (0.5 if event == "scale-in called off" else PATIENCE)
            while host.is_protected and time.monotonic() < give_up:
                # In a deployment the worker is never idle of its own accord.
                if host.is_outdated and len(self.sent) - len(self.began) < 2:
                    await self.send(draw)
                await asyncio.sleep(0.03)
            if host.is_protected and event == "scale-in called off":
                host.is_surplus = False
                return False
            if host.is_protected:
                raise TimeoutError("gave up waiting for the protection to end")
            await self.stop_task()
        return True

    async def drain(self) -> None:
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            reply = await asyncio.to_thread(self.sqs.get_queue_attributes, QueueUrl=self.url, AttributeNames=names)
            if not any(int(reply["Attributes"][name]) for name in names):
                # What the worker printed may not have been read yet.
                return await asyncio.sleep(0.1)
            await asyncio.sleep(0.4)
        raise TimeoutError("gave up waiting for the queue to empty")

    async def play(self, seed: int, tally: Tally) -> None:
        draw = random.Random(seed)
        event, moment = draw.choice(EVENTS[self.platform]), draw.uniform(0, 0.9)
        self.sent, self.began, self.ended, self.failed = [], Counter(), Counter(), Counter()
        self.begun_in_shutdown.clear()
        if draw.random() < FAILING_SHARE:
            Path(self.failing.name, "job-0").touch()
        host = self.host
        host.throttles, host.throttled = draw.randint(1, 2) * (draw.random() < THROTTLED_SHARE), 0
        self.log.append(f"{time.monotonic():.2f} The round begins.")
        await self.send(draw)
        await until("the first job", lambda: self.began)
        trickle = asyncio.create_task(self.trickle(random.Random(draw.random())))
        await asyncio.sleep(moment)
        tally.struck_busy += self.is_busy()
        if await self.strike(event, draw):
            await self.power_off()
            await self.launch()
            # A killed host's poll stays open, and would spend a receive that the next round's failing job needs.
            await asyncio.sleep(LONGEST_POLL)
        await trickle
        await self.drain()

        dead = await asyncio.to_thread(
            self.sqs.receive_message, QueueUrl=self.dead_url, MaxNumberOfMessages=10, VisibilityTimeout=43200
        )
        faults = Counter({"dead-lettered": len(dead.get("Messages", []))})
        for job in self.sent:
            faults["lost"] += self.ended[job] == 0
            faults["killed"] += self.began[job] > self.ended[job] + self.failed[job]
            repeats = self.began[job] - 1 - self.failed[job]
            faults["run twice"] += repeats > (job in self.begun_in_shutdown)
            tally.repeated_by_celery += repeats > 0 and job in self.begun_in_shutdown
        tally.rounds[f"{self.platform} {event}"] += 1
        tally.jobs += len(self.sent)
        tally.failed += self.failed.total()
        tally.throttled += host.throttled
        tally.faults.update(faults)
        if faults.total():
            tally.spoiled += 1
            print(f"Seed {seed}, {self.worker} on {self.platform}, {event}: {dict(+faults)}")
            if self.guard:
                print(*self.log, sep="\n")

    async def run(self, seeds: range, tally: Tally) -> None:
        await self.launch()
        try:
            for seed in seeds:
                await self.play(seed, tally)
        except Exception:
            print(f"Seed {seed}, {self.worker} on {self.platform}:", *self.log, sep="\n")
            raise
        finally:
            await self.power_off()


async def play_all(guard: list[str], seeds: range, lanes: int) -> Tally:
    kinds, tally, sqs = list(itertools.product(WORKERS, EVENTS)), Tally(), boto3.client("sqs")

    async def run(first: int) -> None:
        # A seed has the same worker and platform in any run.
        worker, platform = kinds[first % len(kinds)]
        await Lane(f"jobs-{first}", worker, platform, guard, sqs).run(range(first, seeds.stop, step), tally)

    step = lanes * len(kinds)
    await asyncio.gather(*(run(first) for first in seeds[:step]))
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cli")
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--lanes", type=int, default=1, help="rounds at once, for each worker on each platform")
    parser.add_argument("--unguarded", action="store_true", help="run the workers alone, to see what they lose")
    options, start = parser.parse_args(), time.monotonic()
    os.environ.pop("ECS_AGENT_URI", None)
    seeds = range(options.seed, options.seed + options.rounds)
    with emulator.running():
        tally = asyncio.run(play_all([] if options.unguarded else [options.cli], seeds, options.lanes))
    print(", ".join(f"{count} {event}" for event, count in sorted(tally.rounds.items())))
    print(
        f"{tally.rounds.total()} rounds in {time.monotonic() - start:.0f} s; {tally.struck_busy} struck during a job."
    )
    print(f"{tally.failed} jobs failed once, and {tally.throttled} calls were throttled.")
    print(f"Celery itself gave back {tally.repeated_by_celery} that it began as it shut down.")
    print(f"Of {tally.jobs} jobs:", ", ".join(f"{count} {fault}" for fault, count in tally.faults.items()))
    sys.exit(f"Jobs came to harm in {tally.spoiled} rounds." if tally.spoiled else 0)


if __name__ == "__main__":
    main()
