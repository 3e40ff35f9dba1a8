"""Deploys template.yaml to an emulator, and lets it scale real workers through a burst and a deployment.

It fails if a job is lost, or if `report` disagrees with what the workers counted.
"""

import argparse
import asyncio
import io
import json
import os
import random
import shlex
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path
from typing import IO

import boto3
import emulator
from demo_fleet import BOOT, Group, Jobs

STACK, QUEUE, GROUP = "demo", "jobs", "workers"
# In seconds: the promise, and the shortest and longest job.
LATENCY, JOB = 60, (2, 6)
BURST = 60
# Seconds into the demo. After the burst, one job comes every few seconds.
DEPLOYMENT_AT, TRICKLE, GIVE_UP_AT = 25, range(5, 60, 4), 200
PARAMETERS = {
    "QueueName": QUEUE,
    "AutoScalingGroupName": GROUP,
    "Control": "direct",
    "LatencySeconds": LATENCY,
    "SecondsPerMessage": sum(JOB) / 2,
    "WorkerStartupSeconds": BOOT + 1,
    "MaxInstances": 10,
    "ScaleIn": "gradual",
    "IntervalSeconds": 10,
}


def say(text: str) -> None:
    print(f"==> {text}", flush=True)


def deploy(function: Path, log: Path) -> None:
    """As `sam deploy` would. The emulator shows a function's log only as each minute ends, so it goes to a file."""
    code, s3, stacks = io.BytesIO(), boto3.client("s3"), boto3.client("cloudformation")
    with zipfile.ZipFile(code, "w") as archive:
        archive.write(function, "function")
        archive.writestr("bootstrap", f"#!/bin/sh\nchmod +x function\nexec ./function >> {shlex.quote(str(log))}\n")
    s3.create_bucket(Bucket="code")
    s3.put_object(Bucket="code", Key="function.zip", Body=code.getvalue())
    stacks.create_stack(
        StackName=STACK,
        TemplateBody=Path("template.yaml").read_text().replace("CodeUri: .", "CodeUri: s3://code/function.zip"),
        Parameters=[{"ParameterKey": name, "ParameterValue": str(value)} for name, value in PARAMETERS.items()],
        Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
    )
    stacks.get_waiter("stack_create_complete").wait(StackName=STACK, WaiterConfig={"Delay": 1})


def invoke() -> None:
    """The schedule first fires a minute after the deployment."""
    resource = boto3.client("cloudformation").describe_stack_resource(StackName=STACK, LogicalResourceId="Function")
    name = resource["StackResourceDetail"]["PhysicalResourceId"]
    boto3.client("lambda").invoke(FunctionName=name, InvocationType="Event")


def show_tick(second: int, line: str, jobs: Jobs) -> None:
    tick = json.loads(line)
    numbers = [tick.get("waiting"), tick.get("running"), len(jobs.took), tick.get("workers"), tick.get("wanted")]
    cells = "".join(f"{'-' if number is None else number:>9}" for number in numbers)
    reason = tick["message"] if tick["level"] == "ERROR" else tick.get("bound_by", "")
    print(f"{second:>5} s{cells}  {reason}", flush=True)


async def play(guard: list[str], jobs: Jobs, log: IO[str]) -> None:
    draw, group = random.Random(0), Group(GROUP, guard, jobs)
    say(
        f"{BURST} jobs of {JOB[0]} to {JOB[1]} s arrive at once, and a few more later. Each is promised in {LATENCY} s."
    )
    for _ in range(BURST):
        jobs.send(draw.uniform(*JOB))
    invoke()
    print("   TIME  WAITING  RUNNING     DONE  WORKERS   WANTED  REASON")
    start, deployment, recorded_minute = time.monotonic(), None, 0.0
    for second in range(GIVE_UP_AT):
        for line in log.readlines():
            show_tick(second, line, jobs)
        if second in TRICKLE:
            jobs.send(draw.uniform(*JOB))
        if second >= DEPLOYMENT_AT and group.serving and not deployment:
            say(f"A deployment replaces all {len(group.serving)} instances, though their workers are busy.")
            deployment = asyncio.create_task(group.replace_all())
        group.follow()
        minute, into_it = divmod(time.time(), 60)
        if minute > recorded_minute and into_it > 50:
            recorded_minute = minute
            jobs.record_metrics()
            # `report` reads whole minutes, so the demo ends with one.
            if second > TRICKLE.stop + 20 and len(jobs.took) == len(jobs.sent):
                break
        await asyncio.sleep(start + second + 1 - time.monotonic())
    await group.shut_down()
    say(f"{len(group.launched)} workers came and went.")


def judge(jobs: Jobs, cli: Path, page: Path) -> None:
    sent, on_time = len(jobs.sent), sum(seconds <= LATENCY for seconds in jobs.took.values())
    lost, repeated = sent - len(jobs.took), jobs.began.total() - len(jobs.began)
    print(f"\nThe workers counted {sent} jobs: {on_time / sent:.1%} on time, {lost} lost, {repeated} run twice.")
    if lost or repeated:
        raise SystemExit("No job should be lost or run twice.")
    time.sleep(60 - time.time() % 60)
    command = [str(cli), "report", "--stack", STACK, "--since", "5m", "--json", "--html", str(page)]
    seen = json.loads(subprocess.check_output(command))["scalers"][0]["messages"]
    print(f"`report` counted {seen['total']:g} jobs: {seen['on_time']:.1%} on time, {seen['method']}. Its page: {page}")
    # A job that ends at the very limit is deleted just after it.
    close = sum(abs(seconds - LATENCY) < 0.5 for seconds in jobs.took.values())
    if seen["total"] != sent or abs(round(seen["on_time"] * sent) - on_time) > close:
        raise SystemExit("`report` should agree with the workers.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("built", type=Path, help="the folder with both programs, which also gets the page")
    parser.add_argument("--unguarded", action="store_true", help="run the workers alone, to see what they lose")
    options = parser.parse_args()
    cli = options.built / "backlog-scaler"
    guard = [str(cli), "guard", "--queue", QUEUE, "--publish", STACK, "--latency", f"{LATENCY}s", "--"]
    for name in [name for name in os.environ if name.startswith("ECS_")]:
        del os.environ[name]

    say("Starting an AWS emulator on loopback, with an empty queue and an empty group.")
    with emulator.running(), tempfile.NamedTemporaryFile("r") as log:
        jobs = Jobs(QUEUE)
        emulator.create_group(GROUP, 0)
        say("Deploying template.yaml.")
        deploy(options.built / "backlog-scaler-lambda", Path(log.name))
        asyncio.run(play([] if options.unguarded else guard, jobs, log))
        judge(jobs, cli, options.built / "demo.html")


if __name__ == "__main__":
    main()
