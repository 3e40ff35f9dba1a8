"""What the emulator lacks: instances that run a worker, and the metrics that SQS keeps of a queue."""

import asyncio
import json
import os
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import boto3
import guard_host
from bench_endpoint import listen

# In seconds: from an instance's launch until its worker is started, and the longest wait for a termination hook.
BOOT, HOOK_TIMEOUT = 4, 60


class Jobs:
    """A queue, and what its workers say of each job."""

    def __init__(self, queue: str) -> None:
        self.queue, self.sqs, self.cloudwatch = queue, boto3.client("sqs"), boto3.client("cloudwatch")
        self.url = self.sqs.create_queue(QueueName=queue, Attributes={"VisibilityTimeout": "600"})["QueueUrl"]
        self.sent: list[float] = []
        self.began: Counter[int] = Counter()
        # By job, the seconds from being sent until it was done.
        self.took: dict[int, float] = {}
        self.recorded: Counter[str] = Counter()

    def send(self, seconds: float) -> None:
        job = {"id": len(self.sent), "sent": time.time(), "seconds": seconds}
        self.sent.append(job["sent"])
        self.sqs.send_message(QueueUrl=self.url, MessageBody=json.dumps(job))

    def hear(self, line: str) -> None:
        match line.split():
            case ["began", job, _]:
                self.began[int(job)] += 1
            case ["ended", job, seconds]:
                self.took[int(job)] = float(seconds)
            case _ if "warning" in line or "error" in line.lower():
                print(line, end="")

    def record_metrics(self) -> None:
        """For once a minute."""
        totals = Counter(Sent=len(self.sent), Received=self.began.total(), Deleted=len(self.took))
        values: dict[str, float] = {f"NumberOfMessages{name}": totals[name] - self.recorded[name] for name in totals}
        self.recorded = totals
        ages = [time.time() - sent for job, sent in enumerate(self.sent) if job not in self.took]
        values["ApproximateAgeOfOldestMessage"] = max(ages, default=0)
        values["ApproximateNumberOfMessagesVisible"] = len(self.sent) - len(self.began)
        values["ApproximateNumberOfMessagesNotVisible"] = len(self.began) - len(self.took)
        queue = [{"Name": "QueueName", "Value": self.queue}]
        data = [{"MetricName": name, "Dimensions": queue, "Value": value} for name, value in values.items()]
        self.cloudwatch.put_metric_data(Namespace="AWS/SQS", MetricData=data)


class Instance:
    """A worker's process, with metadata and a termination hook of its own on loopback."""

    def __init__(self, guard: list[str], jobs: Jobs) -> None:
        self.guard, self.jobs, self.host = guard, jobs, guard_host.Host()
        self.life = asyncio.create_task(self.live())

    def terminate(self) -> None:
        self.host.heading = "Terminated"

    async def live(self) -> None:
        await asyncio.sleep(BOOT)
        if self.host.heading != "InService":
            return
        async with await listen(self.host.answer, 0) as server:
            variables = guard_host.variables("ec2", server.sockets[0].getsockname()[1]) | {"QUEUE_URL": self.jobs.url}
            variables |= {f"AWS_ENDPOINT_URL_{name}": os.environ["AWS_ENDPOINT_URL"] for name in ["SQS", "CLOUDWATCH"]}
            process = await asyncio.create_subprocess_exec(
                *self.guard,
                sys.executable,
                "scripts/demo_worker.py",
                env=os.environ | variables,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                start_new_session=True,
            )
            assert process.stdout
            listening = asyncio.create_task(self.listen_to(process.stdout))
            try:
                await self.await_shutdown(process)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            await listening

    async def await_shutdown(self, process: asyncio.subprocess.Process) -> None:
        while self.host.heading == "InService":
            await asyncio.sleep(0.1)
        # A group without a guard has no hook.
        deadline = time.monotonic() + (HOOK_TIMEOUT if self.guard else 0)
        while not self.host.is_hook_complete and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        with suppress(ProcessLookupError, asyncio.TimeoutError):
            os.kill(process.pid, signal.SIGTERM)
            await asyncio.wait_for(process.wait(), 2)

    async def listen_to(self, output: asyncio.StreamReader) -> None:
        async for line in output:
            self.jobs.hear(line.decode())


class Group:
    """Follows the emulator's desired size. Like AWS, it ends the oldest instance, busy or not."""

    def __init__(self, name: str, guard: list[str], jobs: Jobs) -> None:
        self.name, self.guard, self.jobs, self.autoscaling = name, guard, jobs, boto3.client("autoscaling")
        self.serving: list[Instance] = []
        self.launched: list[Instance] = []

    def follow(self) -> None:
        groups = self.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[self.name])["AutoScalingGroups"]
        self.resize(groups[0]["DesiredCapacity"])

    def resize(self, size: int) -> None:
        while len(self.serving) > size:
            self.serving.pop(0).terminate()
        while len(self.serving) < size:
            self.serving.append(Instance(self.guard, self.jobs))
            self.launched.append(self.serving[-1])

    async def replace_all(self) -> None:
        old, self.serving = self.serving, []
        self.follow()
        await asyncio.sleep(BOOT)
        for instance in old:
            instance.terminate()

    async def shut_down(self) -> None:
        self.resize(0)
        await asyncio.gather(*(instance.life for instance in self.launched))
