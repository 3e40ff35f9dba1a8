AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A queue, a Spot group of sleeping workers and backlog-scaler, to repeat AWS's experiment on.

Parameters:
  Control:
    Type: String
    Default: direct
    AllowedValues: [publish, retarget, direct]
    Description: Whether a tracking policy sizes the group (publish, retarget), or the function does (direct).
  WorkerSubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets with a route to the internet, such as those of the default VPC.
  Archive:
    Type: String
    AllowedPattern: "[a-z0-9.-]+/[A-Za-z0-9/._-]+"
    Description: BUCKET/KEY in S3 of the archive that `make dist` builds on x86_64 Linux, from which workers take `guard`.
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
    Description: The parameter that names the workers' image.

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
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::${Archive}
              # The rest is what `stack --guard --iam` prints.
              - Effect: Allow
                Action: [sqs:GetQueueUrl, sqs:GetQueueAttributes, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: [autoscaling:DescribeAutoScalingInstances, autoscaling:DescribeLifecycleHooks]
                Resource: "*"
              - Effect: Allow
                Action: [autoscaling:SetInstanceProtection, autoscaling:RecordLifecycleActionHeartbeat, autoscaling:CompleteLifecycleAction]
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
            aws s3 cp --region ${AWS::Region} s3://${Archive} - |
              tar -xz -C /usr/local/bin --strip-components 1 --wildcards '*/backlog-scaler'
            cat > /opt/worker.py <<'WORKER'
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
            WORKER
            systemd-run --unit worker --property Restart=always --property RestartSec=5 \
              --property KillMode=mixed --property TimeoutStopSec=90 \
              --property Wants=network-online.target --property After=network-online.target \
              --setenv AWS_DEFAULT_REGION=${AWS::Region} --setenv QUEUE_URL=${Queue} \
              /usr/local/bin/backlog-scaler guard --queue ${Queue} --stop-timeout 90s \
              --publish ${AWS::StackName} --namespace Playground --latency 5m -- python3 /opt/worker.py

  Workers:
    Type: AWS::AutoScaling::AutoScalingGroup
    Properties:
      AutoScalingGroupName: !Sub ${AWS::StackName}-workers
      MinSize: "0"
      MaxSize: "100"
      VPCZoneIdentifier: !Ref WorkerSubnetIds
      MetricsCollection: [{Granularity: 1Minute}]
      LifecycleHookSpecificationList:
        - LifecycleHookName: backlog-scaler-guard
          LifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
          HeartbeatTimeout: 180
          DefaultResult: CONTINUE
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
