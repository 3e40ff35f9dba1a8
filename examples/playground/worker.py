"""Sleeps for the duration named in each message, with its instance protected from scale-in meanwhile."""

import json
import os
import signal
import threading
import time

import boto3
from botocore.exceptions import ClientError

QUEUE, GROUP, INSTANCE = (os.environ[name] for name in ("QUEUE_URL", "GROUP_NAME", "INSTANCE_ID"))
# Time to delete a message before it is handed out again, in seconds.
SLACK = 30

sqs, autoscaling, cloudwatch = (boto3.client(name) for name in ("sqs", "autoscaling", "cloudwatch"))
interrupted = threading.Event()


def protect(enabled: bool) -> bool:
    """Returns whether the group agreed. It refuses an instance that is not in service."""
    try:
        autoscaling.set_instance_protection(
            AutoScalingGroupName=GROUP, InstanceIds=[INSTANCE], ProtectedFromScaleIn=enabled
        )
    except ClientError as error:
        print(error, flush=True)
        return False
    return True


def process(body: str, handle: str) -> None:
    receipt = {"QueueUrl": QUEUE, "ReceiptHandle": handle}
    try:
        duration = float(json.loads(body)["duration"])
    except (ValueError, KeyError, TypeError):
        print("A message names no duration; it is left for the dead-letter queue.", flush=True)
        return
    sqs.change_message_visibility(**receipt, VisibilityTimeout=int(duration) + SLACK)
    started = time.monotonic()
    if not protect(True) or interrupted.wait(duration):
        sqs.change_message_visibility(**receipt, VisibilityTimeout=0)
        # So that another worker takes it, not this one again.
        interrupted.wait(SLACK)
        return
    sqs.delete_message(**receipt)
    datum = {"MetricName": "MessageDuration", "Dimensions": [{"Name": "Group", "Value": GROUP}], "Unit": "Seconds"}
    cloudwatch.put_metric_data(Namespace="Playground", MetricData=[{**datum, "Value": time.monotonic() - started}])


def main() -> None:
    # Shutdown sends SIGTERM, whether for scale-in or because Spot takes the instance back.
    signal.signal(signal.SIGTERM, lambda *_: interrupted.set())
    while not interrupted.is_set():
        for message in sqs.receive_message(QueueUrl=QUEUE, WaitTimeSeconds=5).get("Messages", []):
            try:
                process(message["Body"], message["ReceiptHandle"])
            finally:
                protect(False)


if __name__ == "__main__":
    main()
