"""An ordinary boto3 worker, which knows nothing of scaling. It prints when it takes a job and when it has done it."""

import json
import os
import time

import boto3

sqs, url = boto3.client("sqs"), os.environ["QUEUE_URL"]
while True:
    for message in sqs.receive_message(QueueUrl=url, WaitTimeSeconds=2).get("Messages", []):
        job = json.loads(message["Body"])
        print("began", job["id"], time.time() - job["sent"], flush=True)
        time.sleep(job["seconds"])
        print("ended", job["id"], time.time() - job["sent"], flush=True)
        sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
