"""A worker for an ECS service that protects its task from scale-in and deployments while it has a job.

The task role needs ecs:UpdateTaskProtection, and on the queue ReceiveMessage, DeleteMessage and
ChangeMessageVisibility.
"""

import json
import os
import time
import urllib.request

import boto3

# Longer than the longest job; protection lapses by itself if the worker hangs.
PROTECTION_MINUTES = 60
RETRY_SECONDS = 5


def protect(enabled: bool) -> bool:
    """Returns whether ECS agreed. It refuses a task that it is already stopping."""
    state = {"ProtectionEnabled": enabled} | ({"ExpiresInMinutes": PROTECTION_MINUTES} if enabled else {})
    url = os.environ["ECS_AGENT_URI"] + "/task-protection/v1/state"
    request = urllib.request.Request(
        url, json.dumps(state).encode(), {"Content-Type": "application/json"}, method="PUT"
    )
    try:
        with urllib.request.urlopen(request, timeout=10) as reply:
            return "protection" in json.load(reply)
    except OSError:
        return False


def main() -> None:
    sqs, queue = boto3.client("sqs"), os.environ["QUEUE_URL"]
    while True:
        for message in sqs.receive_message(QueueUrl=queue, WaitTimeSeconds=20).get("Messages", []):
            receipt = {"QueueUrl": queue, "ReceiptHandle": message["ReceiptHandle"]}
            if not protect(True):
                sqs.change_message_visibility(**receipt, VisibilityTimeout=0)
                time.sleep(RETRY_SECONDS)
                continue
            time.sleep(json.loads(message["Body"])["duration"])
            sqs.delete_message(**receipt)
            protect(False)


if __name__ == "__main__":
    main()
