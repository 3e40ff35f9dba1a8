"""A worker's host as `guard` sees it: the ECS agent, the instance's metadata, and what ECS and Auto Scaling say."""

import json
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qs

from bench_endpoint import Headers, Throttled

GROUP = (
    "<AutoScalingInstances><member><AutoScalingGroupName>workers</AutoScalingGroupName></member></AutoScalingInstances>"
)
HOOK = (
    "<LifecycleHooks><member><LifecycleHookName>backlog-scaler-guard</LifecycleHookName>"
    "<LifecycleTransition>autoscaling:EC2_INSTANCE_TERMINATING</LifecycleTransition></member></LifecycleHooks>"
)


def variables(platform: str, port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    if platform.startswith("ecs"):
        own = {"ECS_AGENT_URI": url, "ECS_CONTAINER_METADATA_URI_V4": url, "AWS_EC2_METADATA_DISABLED": "true"}
    else:
        own = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": url, "AWS_EC2_METADATA_DISABLED": "false"}
    return own | {"AWS_ENDPOINT_URL": url}


def kill_session(leader: int) -> None:
    """As a host's end does. The worker is in a process group of its own."""
    for pid in [int(name) for name in os.listdir("/proc") if name.isdigit()]:
        with suppress(ProcessLookupError):
            if os.getsid(pid) == leader:
                os.kill(pid, signal.SIGKILL)


@dataclass(eq=False)
class Host:
    is_protected: bool = False
    is_stopping: bool = False
    is_surplus: bool = False
    is_outdated: bool = False
    heading: str = "InService"
    is_hook_complete: bool = False
    # So many of the next calls to the agent, ECS or Auto Scaling are throttled.
    throttles: int = 0
    throttled: int = 0
    is_owed_protection: bool = False

    async def answer(self, path: str, headers: Headers, body: bytes) -> tuple[Headers, bytes]:
        if path.startswith("/latest/"):
            known = {"token": "made-up", "instance-id": "i-1", "target-lifecycle-state": self.heading}
            return {"x-aws-ec2-metadata-token-ttl-seconds": "21600"}, known.get(path.split("/")[-1], "").encode()
        if self.throttles and path != "/task":
            self.throttles, self.throttled = self.throttles - 1, self.throttled + 1
            if path == "/":
                raise Throttled
            self.is_owed_protection |= json.loads(body)["ProtectionEnabled"]
            return {}, b'{"error": {"Code": "ThrottlingException"}}'
        if path == "/" and "x-amz-target" not in headers:
            return {}, self.auto_scaling(parse_qs(body.decode())["Action"][0]).encode()
        return {}, json.dumps(self.ecs(headers.get("x-amz-target", path), body)).encode()

    def auto_scaling(self, action: str) -> str:
        self.is_hook_complete |= action == "CompleteLifecycleAction" and self.heading != "InService"
        result = {"DescribeAutoScalingInstances": GROUP, "DescribeLifecycleHooks": HOOK}.get(action, "")
        return f"<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"

    def ecs(self, call: str, body: bytes) -> object:
        if call == "/task":
            return {"Cluster": "shop", "TaskARN": "arn:aws:ecs:us-east-1:123456789012:task/1"}
        if call.endswith("DescribeTasks"):
            return {"tasks": [{"group": "service:workers", "startedBy": "old"}]}
        if call.endswith("DescribeServices"):
            deployments = [{"id": "new", "status": "PRIMARY"}] * self.is_outdated + [{"id": "old"}]
            return {"services": [{"desiredCount": 1, "runningCount": 1 + self.is_surplus, "deployments": deployments}]}
        if self.is_stopping:
            return {"failure": {"Reason": "TASK_STOPPING_OR_STOPPED"}}
        self.is_protected = json.loads(body)["ProtectionEnabled"]
        self.is_owed_protection &= not self.is_protected
        return {"protection": {"ProtectionEnabled": self.is_protected}}
