"""An ordinary boto3 worker. A job is its name and its length in seconds. Some fail once."""

import os
import time
from pathlib import Path

import boto3

sqs = boto3.client("sqs")
url = sqs.get_queue_url(QueueName=os.environ["QUEUE_NAME"])["QueueUrl"]
while True:
    for message in sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=2, WaitTimeSeconds=1).get("Messages", []):
        name, seconds = message["Body"].split()
        os.write(1, f"began {name}\n".encode())
        time.sleep(float(seconds))
        if (mark := Path(os.environ["FAILING"], name)).exists():
            mark.unlink()
            os.write(1, f"failed {name}\n".encode())
            continue
        os.write(1, f"ended {name}\n".encode())
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
