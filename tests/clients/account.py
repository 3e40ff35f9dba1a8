"""Sets up and inspects the emulated account. Usage: account.py FUNCTION JSON_ARGUMENTS"""

import json
import sys
from datetime import datetime, timedelta, timezone

import boto3


def call(service, operation, parameters):
    return getattr(boto3.client(service), operation)(**parameters)


def queue(name, messages=0, **attributes):
    sqs = boto3.client("sqs")
    url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
    for _ in range(messages):
        sqs.send_message(QueueUrl=url, MessageBody="job")
    return url


def fragile_queue(name):
    """Holds one message, which a single receive would send to the dead-letter queue."""
    dead = call("sqs", "get_queue_attributes", {"QueueUrl": queue("dead"), "AttributeNames": ["QueueArn"]})
    redrive = {"deadLetterTargetArn": dead["Attributes"]["QueueArn"], "maxReceiveCount": 1}
    return queue(name, 1, RedrivePolicy=json.dumps(redrive), VisibilityTimeout="0")


def group(name, size):
    autoscaling = boto3.client("autoscaling")
    autoscaling.create_launch_configuration(LaunchConfigurationName=name, ImageId="ami-0", InstanceType="t3.micro")
    bounds = {"MinSize": 0, "MaxSize": 20, "DesiredCapacity": size, "AvailabilityZones": ["us-east-1a"]}
    autoscaling.create_auto_scaling_group(AutoScalingGroupName=name, LaunchConfigurationName=name, **bounds)
    return [instance["InstanceId"] for instance in described(name)["Instances"]]


def described(name):
    return call("autoscaling", "describe_auto_scaling_groups", {"AutoScalingGroupNames": [name]})["AutoScalingGroups"][
        0
    ]


def history(namespace, dimensions, values):
    """Each metric has had its value in each of the last 20 minutes."""
    now = datetime.now(timezone.utc).replace(second=1)
    dimensions = [{"Name": name, "Value": value} for name, value in dimensions.items()]
    data = [
        {"MetricName": name, "Dimensions": dimensions, "Value": value, "Timestamp": now - timedelta(minutes=age)}
        for name, value in values.items()
        for age in range(1, 21)
    ]
    call("cloudwatch", "put_metric_data", {"Namespace": namespace, "MetricData": data})


def task_definition():
    container = {"name": "worker", "image": "worker", "cpu": 128, "memory": 128}
    call("ecs", "register_task_definition", {"family": "worker", "containerDefinitions": [container]})


def cluster(hosts):
    """The cluster `shop` on the group `hosts`; returns the container instances, oldest first."""
    ecs = boto3.client("ecs")
    ecs.create_cluster(clusterName="shop")
    task_definition()
    documents = [json.dumps({"instanceId": instance}) for instance in group("hosts", hosts)]
    registered = [ecs.register_container_instance(cluster="shop", instanceIdentityDocument=d) for d in documents]
    return [reply["containerInstance"]["containerInstanceArn"] for reply in registered]


def tasks():
    """The starter and the revision of each task that is meant to be running."""
    ecs = boto3.client("ecs")
    arns = ecs.list_tasks(cluster="shop", desiredStatus="RUNNING")["taskArns"]
    found = ecs.describe_tasks(cluster="shop", tasks=arns)["tasks"] if arns else []
    return sorted(f"{task['startedBy']} {task['taskDefinitionArn'].split('/')[-1]}" for task in found)


def estate(queues):
    """Queues with a backlog, whose fleets have one worker each: groups that track a metric, and services on alarms."""
    autoscaling, ecs, scaling = map(boto3.client, ["autoscaling", "ecs", "application-autoscaling"])
    ecs.create_cluster(clusterName="shop")
    task_definition()
    for number in range(queues):
        # moto matches a service's policies by part of its name, so no name is part of another.
        name, workers = f"queue-{number}", f"workers-{number:02}"
        queue(name, 12, VisibilityTimeout="300")
        metric = {"Namespace": "Shop", "MetricName": "Depth", "Statistic": "Average"}
        metric["Dimensions"] = [{"Name": "QueueName", "Value": name}]
        if number % 2:
            group(workers, 1)
            policy = {"PolicyName": name, "PolicyType": "TargetTrackingScaling", "AutoScalingGroupName": workers}
            tracking = {"TargetValue": 9, "CustomizedMetricSpecification": metric}
            autoscaling.put_scaling_policy(**policy, TargetTrackingConfiguration=tracking)
        else:
            ecs.create_service(cluster="shop", serviceName=workers, taskDefinition="worker", desiredCount=1)
            scaling.register_scalable_target(**address(workers), MinCapacity=0, MaxCapacity=20)
            steps = {"StepAdjustments": [{"ScalingAdjustment": 1, "MetricIntervalLowerBound": 0}]}
            policy = {"PolicyName": name, "PolicyType": "StepScaling", "StepScalingPolicyConfiguration": steps}
            arn = scaling.put_scaling_policy(**address(workers), **policy)["PolicyARN"]
            rule = {"Period": 60, "EvaluationPeriods": 1, "Threshold": 9, "ComparisonOperator": "GreaterThanThreshold"}
            call("cloudwatch", "put_metric_alarm", {"AlarmName": name, "AlarmActions": [arn], **metric, **rule})
    traffic = {"NumberOfMessagesDeleted": 12, "ApproximateNumberOfMessagesNotVisible": 10}
    history("AWS/SQS", {"QueueName": "queue-0"}, traffic)


def address(service):
    return {
        "ServiceNamespace": "ecs",
        "ResourceId": f"service/shop/{service}",
        "ScalableDimension": "ecs:service:DesiredCount",
    }


def fleets():
    ecs = boto3.client("ecs")
    services = ecs.get_paginator("list_services").paginate(cluster="shop").search("serviceArns")
    groups = call("autoscaling", "describe_auto_scaling_groups", {})["AutoScalingGroups"]
    return groups, [ecs.describe_services(cluster="shop", services=[arn])["services"][0] for arn in services]


def sizes():
    groups, services = fleets()
    return [group["DesiredCapacity"] for group in groups] + [service["desiredCount"] for service in services]


def resize_all(size):
    groups, services = fleets()
    for name in (group["AutoScalingGroupName"] for group in groups):
        call("autoscaling", "set_desired_capacity", {"AutoScalingGroupName": name, "DesiredCapacity": size})
    for service in services:
        call("ecs", "update_service", {"cluster": "shop", "service": service["serviceName"], "desiredCount": size})


def suspend(is_suspended):
    groups, services = fleets()
    for name in (group["AutoScalingGroupName"] for group in groups):
        processes = {"AutoScalingGroupName": name, "ScalingProcesses": ["AlarmNotification"]}
        call("autoscaling", "suspend_processes" if is_suspended else "resume_processes", processes)
    state = {"DynamicScalingInSuspended": is_suspended, "DynamicScalingOutSuspended": is_suspended}
    for service in services:
        target = {**address(service["serviceName"]), "SuspendedState": state}
        call("application-autoscaling", "register_scalable_target", target)


def parameters(resources):
    for resource in resources:
        call("ssm", "put_parameter", {**resource, "Overwrite": True})


print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2])), default=str))
