"""MiniStack, an AWS emulator that takes `sam deploy` and runs the function on its schedule."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

import boto3
from loopback import aws_variables, free_port, server, wait_for


@contextmanager
def running() -> Iterator[None]:
    """Points this process and its children at a new emulator, and at nothing else."""
    port = free_port()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(aws_variables(f"http://127.0.0.1:{port}"))
    settings = {"BIND_HOST": "127.0.0.1", "SFTP_ENABLED": "0", "IOT_MTLS_ENABLED": "0", "LAMBDA_EXECUTOR": "local"}
    with server([".tools/ministack/bin/ministack"], port, settings | {"GATEWAY_PORT": str(port)}):
        yield


def create_queue(name: str, messages: int) -> None:
    sqs = boto3.client("sqs")
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    for _ in range(messages):
        sqs.send_message(QueueUrl=url, MessageBody="job")


def create_group(name: str, instances: int) -> None:
    autoscaling = boto3.client("autoscaling")
    autoscaling.create_launch_configuration(LaunchConfigurationName=name, ImageId="ami-0", InstanceType="t3.micro")
    autoscaling.create_auto_scaling_group(
        AutoScalingGroupName=name,
        LaunchConfigurationName=name,
        MinSize=0,
        MaxSize=20,
        DesiredCapacity=instances,
        AvailabilityZones=["us-east-1a"],
    )


def deploy(stack: str, *arguments: str) -> None:
    options = ["--resolve-s3", "--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset", "--no-progressbar"]
    result = subprocess.run(["sam", "deploy", "--stack-name", stack, *options, *arguments], capture_output=True)
    if result.returncode != 0:
        raise SystemExit((result.stdout + result.stderr).decode())


def first_value(metric: str, scaler: str) -> float:
    """Waits for the schedule to publish it."""
    cloudwatch = boto3.client("cloudwatch")

    def look() -> float | None:
        now = datetime.now(timezone.utc)
        points = cloudwatch.get_metric_statistics(
            Namespace="BacklogScaler",
            MetricName=metric,
            Dimensions=[{"Name": "Scaler", "Value": scaler}],
            StartTime=now - timedelta(minutes=10),
            EndTime=now + timedelta(minutes=1),
            Period=60,
            Statistics=["Average"],
        )["Datapoints"]
        return float(min(points, key=lambda point: point["Timestamp"])["Average"]) if points else None

    return wait_for(f"{metric} of {scaler}", 200, look)
