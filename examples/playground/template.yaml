AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A queue, a Spot group of sleeping workers and backlog-scaler, to repeat AWS's experiment on.

Parameters:
  Control:
    Type: String
    Default: direct
    AllowedValues: [publish, retarget, direct]
  WorkerSubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets with a route to the internet, such as those of the default VPC.
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64

Conditions:
  IsDirect: !Equals [!Ref Control, direct]

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-jobs
      VisibilityTimeout: 120
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  DeadLetters:
    Type: AWS::SQS::Queue

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: autoscaling:SetInstanceProtection
                Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/${AWS::StackName}-workers
              - Effect: Allow
                Action: cloudwatch:PutMetricData
                Resource: "*"
                Condition: {StringEquals: {cloudwatch:namespace: Playground}}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref WorkerRole]

  LaunchTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId: !Ref Image
        IamInstanceProfile: {Arn: !GetAtt WorkerProfile.Arn}
        MetadataOptions: {HttpTokens: required}
        # `make examples` copies worker.py in between the WORKER lines.
        UserData:
          Fn::Base64: !Sub |
            #!/bin/bash -e
            dnf install -y python3-boto3
            cat > /opt/worker.py <<'WORKER'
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
            WORKER
            systemd-run --unit worker --property Restart=always \
              --property Wants=network-online.target --property After=network-online.target \
              --setenv AWS_DEFAULT_REGION=${AWS::Region} --setenv QUEUE_URL=${Queue} \
              --setenv GROUP_NAME=${AWS::StackName}-workers --setenv INSTANCE_ID="$(cat /var/lib/cloud/data/instance-id)" \
              python3 /opt/worker.py

  Workers:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      AutoScalingGroupName: !Sub ${AWS::StackName}-workers
      MinSize: "0"
      MaxSize: "100"
      VPCZoneIdentifier: !Ref WorkerSubnetIds
      MetricsCollection: [{Granularity: 1Minute}]
      MixedInstancesPolicy:
        InstancesDistribution:
          OnDemandPercentageAboveBaseCapacity: 0
          SpotAllocationStrategy: capacity-optimized
        LaunchTemplate:
          LaunchTemplateSpecification:
            LaunchTemplateId: !Ref LaunchTemplate
            Version: !GetAtt LaunchTemplate.LatestVersionNumber
          Overrides:
            - InstanceRequirements:
                VCpuCount: {Min: 2, Max: 4}
                MemoryMiB: {Min: 2048}
                CpuManufacturers: [intel, amd]

  Scaler:
    Type: AWS::Serverless::Application
    Properties:
      Location: ../../template.yaml
      Parameters:
        QueueName: !GetAtt Queue.QueueName
        AutoScalingGroupName: !Ref Workers
        Control: !Ref Control
        LatencySeconds: "300"
        SecondsPerMessage: "25"
        TargetMessagesPerInstance: "12"
        # AWS's experiment makes no allowance for start-up, and a policy has no time left for one.
        WorkerStartupSeconds: !If [IsDirect, "90", ""]
        ScaleIn: gradual
        CreateDashboard: "true"

Outputs:
  SendMessages:
    Value: !Sub backlog-scaler load --queue ${Queue.QueueName} --count 50 --duration 25s
