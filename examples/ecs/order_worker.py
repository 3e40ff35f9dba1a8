"""A plain SQS worker. It knows nothing of scale-in: task-definition.json runs it under `backlog-scaler guard`."""

import json
import os
import time

import boto3


def main() -> None:
    sqs, queue = boto3.client("sqs"), os.environ["QUEUE_URL"]
    while True:
        for message in sqs.receive_message(QueueUrl=queue, WaitTimeSeconds=20).get("Messages", []):
            time.sleep(json.loads(message["Body"])["duration"])
            sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])


if __name__ == "__main__":
    main()
