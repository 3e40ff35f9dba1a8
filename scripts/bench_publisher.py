"""The benchmark's rival: a boto3 publisher at its best, with its clients and the queue's URL kept between invocations.

It speaks the Runtime API itself, which spares it the start-up of Lambda's Python runtime client.
"""

import http.client
import os

import boto3

QUEUE, GROUP = os.environ["QUEUE_NAME"], os.environ["ASG_NAME"]
sqs, autoscaling, cloudwatch = (boto3.client(name) for name in ("sqs", "autoscaling", "cloudwatch"))
queue_url = sqs.get_queue_url(QueueName=QUEUE)["QueueUrl"]


def publish() -> float:
    attributes = sqs.get_queue_attributes(QueueUrl=queue_url, AttributeNames=["ApproximateNumberOfMessages"])
    group = autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[GROUP])["AutoScalingGroups"][0]
    serving = sum(instance["LifecycleState"] == "InService" for instance in group["Instances"])
    value = int(attributes["Attributes"]["ApproximateNumberOfMessages"]) / max(serving, 1)
    dimensions = [{"Name": "QueueName", "Value": QUEUE}, {"Name": "AutoScalingGroupName", "Value": GROUP}]
    datum = {"MetricName": "BacklogPerInstance", "Dimensions": dimensions, "Value": value, "Unit": "Count"}
    cloudwatch.put_metric_data(Namespace="BacklogScaler", MetricData=[datum])
    return value


runtime = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
while True:
    runtime.request("GET", "/2018-06-01/runtime/invocation/next")
    event = runtime.getresponse()
    event.read()
    path = f"/2018-06-01/runtime/invocation/{event.getheader('Lambda-Runtime-Aws-Request-Id')}/response"
    runtime.request("POST", path, str(publish()).encode())
    runtime.getresponse().read()
