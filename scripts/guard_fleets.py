"""Takes real Celery, BullMQ and Procrastinate workers through scale-in and a rolling deployment, under `guard`.

The guard is given no queue. A job takes five times the stop timeout, and the workers are never idle. ECS and the group
are mocks; the guards, the workers, Redis and PostgreSQL are real. Needs Linux.
"""

import argparse
import asyncio
import itertools
import json
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import guard_host
from bench_endpoint import listen
from loopback import aws_variables, free_port, server

CLIENTS = "tests/clients"
# What sends jobs, and what works on them.
FRAMEWORKS = {
    "celery": (
        [sys.executable, f"{CLIENTS}/graceful_celery.py"],
        [sys.executable, "-m", "celery", "--quiet", "--app", "graceful_celery", "worker", "--concurrency", "1"],
    ),
    "bullmq": (["node", f"{CLIENTS}/graceful_bullmq.js"],) * 2,
    "procrastinate": ([sys.executable, f"{CLIENTS}/graceful_procrastinate.py"],) * 2,
}
# In seconds.
STOP_TIMEOUT, JOB, PATIENCE = 2, 10, 300
WORKERS, JOBS = 3, 200


class Member(guard_host.Host):
    """A task or an instance."""

    def __init__(self, fleet: "Fleet") -> None:
        super().__init__()
        self.fleet, self.deployment = fleet, fleet.deployments[0]
        self.arn, self.created = f"task/{len(fleet.members)}", time.time()
        self.running: set[str] = set()
        self.has_worked = self.is_gone = False

    def ecs(self, call: str, body: bytes) -> object:
        if call == "/task":
            return {"Cluster": "shop", "TaskARN": self.arn}
        request = json.loads(body)
        if call.startswith("Amazon"):
            return self.fleet.describe(call.split(".")[-1], request)
        others = sum(member.is_protected for member in self.fleet.present() if member is not self)
        if request["ProtectionEnabled"] and others >= self.fleet.desired:
            return {"failure": {"Reason": "DEPLOYMENT_BLOCKED"}}
        return super().ecs(call, body)

    async def live(self) -> None:
        fleet, listener = self.fleet, await listen(self.answer, 0)
        variables = fleet.variables | guard_host.variables(fleet.platform, listener.sockets[0].getsockname()[1])
        self.process = await asyncio.create_subprocess_exec(
            *fleet.command,
            env=variables,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        assert self.process.stdout
        async for line in self.process.stdout:
            fleet.log.append(f"{time.monotonic():.1f} {self.arn} {line.decode().rstrip()}")
            word, _, job = line.decode().rstrip().partition(" ")
            if word == "began":
                self.running.add(job)
                self.has_worked = True
                fleet.began[job] += 1
            elif word == "ended":
                self.running.remove(job)
        await self.process.wait()
        listener.close()
        self.is_gone = True

    async def stop(self) -> None:
        """As ECS or the group would."""
        self.is_stopping, self.heading = True, "Terminated"
        # A group without a guard has no hook.
        if self.fleet.platform == "ec2" and self.fleet.is_guarded:
            await until("the hook", lambda: self.is_hook_complete)
        if self.process.returncode is None:
            self.process.terminate()
        await asyncio.sleep(STOP_TIMEOUT)
        guard_host.kill_session(self.process.pid)


class Fleet:
    def __init__(self, framework: str, platform: str, guard: list[str], variables: dict[str, str]) -> None:
        self.name, self.platform, self.is_guarded = f"{framework}-{platform}", platform, bool(guard)
        self.sender, worker = FRAMEWORKS[framework]
        self.command, self.variables = [*guard, *worker], variables | {"QUEUE_NAME": self.name}
        # The newest first.
        self.deployments = ["ecs-svc/1"]
        self.desired = WORKERS
        self.members: list[Member] = []
        self.began: Counter[str] = Counter()
        self.log: list[str] = []
        self.chores: list[asyncio.Task[None]] = []

    def present(self, deployment: str | None = None) -> list[Member]:
        members = [member for member in self.members if not member.is_gone and not member.is_stopping]
        return [member for member in members if deployment in (None, member.deployment)]

    def describe(self, action: str, request: dict[str, Any]) -> object:
        if action == "ListTasks":
            return {"taskArns": [member.arn for member in self.present(request["startedBy"])]}
        if action == "DescribeTasks":
            tasks = [
                {"taskArn": it.arn, "startedBy": it.deployment, "createdAt": it.created, "startedAt": it.created}
                | {"group": "service:workers", "lastStatus": "RUNNING"}
                | {"healthStatus": "HEALTHY" if it.has_worked else "UNKNOWN"}
                for it in self.members
            ]
            return {"tasks": [task for task in tasks if task["taskArn"] in request["tasks"]]}
        deployments = [
            {"id": name, "status": status, "runningCount": len(self.present(name))}
            for name, status in zip(self.deployments, ["PRIMARY", "ACTIVE"], strict=False)
        ]
        service = {"desiredCount": self.desired, "runningCount": len(self.present()), "deployments": deployments}
        return {"services": [service]}

    def schedule(self) -> bool:
        """Keeps the desired count at work, within twice that. Returns whether the fleet is as it should be."""
        new, everyone = self.present(self.deployments[0]), self.present()
        if len(new) < self.desired and len(everyone) < 2 * self.desired:
            self.members.append(Member(self))
            self.chores.append(asyncio.create_task(self.members[-1].live()))
        ready = [member for member in everyone if member.has_worked]
        unwanted = [member for member in ready if member not in new or len(new) > self.desired]
        free = [member for member in unwanted if not member.is_protected]
        if free and len(ready) > self.desired:
            free[0].is_stopping = True
            self.chores.append(asyncio.create_task(free[0].stop()))
        alive = [member for member in self.members if not member.is_gone]
        return alive == new == ready and len(new) == self.desired

    async def play(self) -> bool:
        """Returns whether no job came to harm, and just the surplus and the old workers went."""
        await (await asyncio.create_subprocess_exec(*self.sender, str(JOBS), str(JOB), env=self.variables)).wait()
        try:
            await until("the workers", self.schedule)
            start = time.monotonic()
            self.desired -= 1
            await until("the scale-in", self.schedule)
            middle = time.monotonic()
            self.deployments.insert(0, "ecs-svc/2")
            await until("the deployment", self.schedule)
            gone = [member for member in self.members if member.is_gone]
            killed, repeated = sum(len(member.running) for member in gone), self.began.total() - len(self.began)
            print(
                f"{self.name:18} scale-in {middle - start:3.0f} s, deployment {time.monotonic() - middle:3.0f} s; "
                f"{len(gone)} of {WORKERS} workers went. "
                f"Of {len(self.began)} jobs {killed} were killed, {repeated} ran twice."
            )
            return (killed, repeated, len(gone)) == (0, 0, WORKERS)
        except TimeoutError as error:
            print(f"{self.name}: {error}", *self.log, sep="\n")
            return False
        finally:
            for member in self.members:
                guard_host.kill_session(member.process.pid)
            await asyncio.wait(self.chores, timeout=10)


async def until(what: str, is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        await asyncio.sleep(0.2)


async def play_all(guard: list[str], variables: dict[str, str]) -> bool:
    schema = [*FRAMEWORKS["procrastinate"][0], "schema"]
    await (await asyncio.create_subprocess_exec(*schema, env=variables | {"QUEUE_NAME": "any"})).wait()
    fleets = [Fleet(*kind, guard, variables) for kind in itertools.product(FRAMEWORKS, ["ecs", "ec2"])]
    return all(await asyncio.gather(*(fleet.play() for fleet in fleets)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cli")
    parser.add_argument("--unguarded", action="store_true", help="run the workers alone, to see what they lose")
    options, redis, postgres = parser.parse_args(), free_port(), free_port()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "ECS_"))}
    variables |= aws_variables("") | {"PYTHONPATH": CLIENTS, "NODE_PATH": ".tools/node/node_modules"}
    variables["REDIS_URL"] = f"redis://127.0.0.1:{redis}"
    variables["DATABASE_URL"] = f"postgres://root@127.0.0.1:{postgres}/shop"
    with (
        tempfile.TemporaryDirectory() as folder,
        server(["redis-server", "--bind", "127.0.0.1", "--port", str(redis), "--save", ""], redis),
        server(["scripts/run_database.sh", "postgres", folder, str(postgres)], postgres),
    ):
        is_sound = asyncio.run(play_all([] if options.unguarded else [options.cli, "guard", "--"], variables))
    sys.exit(0 if is_sound else "Jobs came to harm, or the wrong workers went.")


if __name__ == "__main__":
    main()
