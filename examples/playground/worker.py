"""Sleeps for the duration named in each message. It knows nothing of scale-in, which `guard` sees to."""

import json
import os
import time

import boto3

QUEUE = os.environ["QUEUE_URL"]
# Time to delete a message before it is handed out again, in seconds.
SLACK = 30

sqs = boto3.client("sqs")


def process(body: str, handle: str) -> None:
    receipt = {"QueueUrl": QUEUE, "ReceiptHandle": handle}
    try:
        duration = float(json.loads(body)["duration"])
    except (ValueError, KeyError, TypeError):
        print("A message names no duration; it is left for the dead-letter queue.", flush=True)
        return
    sqs.change_message_visibility(**receipt, VisibilityTimeout=int(duration) + SLACK)
    time.sleep(duration)
    sqs.delete_message(**receipt)


def main() -> None:
    while True:
        for message in sqs.receive_message(QueueUrl=QUEUE, WaitTimeSeconds=5).get("Messages", []):
            process(message["Body"], message["ReceiptHandle"])


if __name__ == "__main__":
    main()
