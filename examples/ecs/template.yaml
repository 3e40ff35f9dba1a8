AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: backlog-scaler, as written by `backlog-scaler stack`
Parameters:
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic for the alarms to notify, if any
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets, if the function must reach a broker in a VPC
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: The function's security groups in that VPC
Conditions:
  HasTopic:
    "Fn::Not":
      - "Fn::Equals":
          - Ref: AlarmTopicArn
          - ""
  InVpc:
    "Fn::Not":
      - "Fn::Equals":
          - "Fn::Join":
              - ""
              - Ref: SubnetIds
          - ""
Resources:
  HealthOfReports:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Namespace: BacklogScaler
      MetricName: Unhealthy
      Dimensions:
        - Name: Scaler
          Value: reports
      AlarmDescription: The scaler reports is unhealthy. `backlog-scaler status --scaler reports` says why, and what to do.
      Statistic: Maximum
      TreatMissingData: breaching
      AlarmActions:
        "Fn::If":
          - HasTopic
          - - Ref: AlarmTopicArn
          - Ref: AWS::NoValue
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 10
  TroubleAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Scaler, Reason and Queue name the trouble. `backlog-scaler status --scaler NAME` says what to do.
      Metrics:
        - Id: alerts
          ReturnData: true
          Period: 60
          Expression:
            "Fn::Sub": SELECT MAX(Alert) FROM "BacklogScaler" WHERE FunctionName = '${Function}' GROUP BY Scaler, Reason, Queue ORDER BY MAX() DESC
      TreatMissingData: notBreaching
      AlarmActions:
        - Ref: AlarmTopicArn
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
    Condition: HasTopic
  ScalableTargetOfShopOrderWorkersX720fd80c:
    Type: AWS::ApplicationAutoScaling::ScalableTarget
    Properties:
      ServiceNamespace: ecs
      ResourceId: service/shop/order-workers
      ScalableDimension: ecs:service:DesiredCount
      MinCapacity: 0
      MaxCapacity: 50
  PolicyOfOrders:
    Type: AWS::ApplicationAutoScaling::ScalingPolicy
    Properties:
      PolicyName: orders-backlog
      ScalingTargetId:
        Ref: ScalableTargetOfShopOrderWorkersX720fd80c
      PolicyType: TargetTrackingScaling
      TargetTrackingScalingPolicyConfiguration:
        TargetValue: 68.0
        DisableScaleIn: false
        CustomizedMetricSpecification:
          Namespace: BacklogScaler
          MetricName: BacklogPerInstance
          Dimensions:
            - Name: Scaler
              Value: orders
          Statistic: Average
        ScaleOutCooldown: 45
  AddHostsOfShop:
    Type: AWS::AutoScaling::ScalingPolicy
    Properties:
      AutoScalingGroupName: shop-hosts
      PolicyType: SimpleScaling
      AdjustmentType: ChangeInCapacity
      ScalingAdjustment: 2
      Cooldown: "300"
  HostsAreBusyOfShop:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Namespace: BacklogScaler
      MetricName: CPUMemoryUtilizationNormalized
      Dimensions:
        - Name: ClusterName
          Value: shop
      Statistic: Average
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 100.0
      AlarmActions:
        - Ref: AddHostsOfShop
      Period: 60
  ScalableTargetOfShopStorefrontX4b8eec02:
    Type: AWS::ApplicationAutoScaling::ScalableTarget
    Properties:
      ServiceNamespace: ecs
      ResourceId: service/shop/storefront
      ScalableDimension: ecs:service:DesiredCount
      MinCapacity: 2
      MaxCapacity: 20
  AddTasksOfStorefront:
    Type: AWS::ApplicationAutoScaling::ScalingPolicy
    Properties:
      PolicyName: AddTasksOfStorefront
      ScalingTargetId:
        Ref: ScalableTargetOfShopStorefrontX4b8eec02
      PolicyType: StepScaling
      StepScalingPolicyConfiguration:
        AdjustmentType: PercentChangeInCapacity
        MinAdjustmentMagnitude: 1
        Cooldown: 300
        StepAdjustments:
          - MetricIntervalLowerBound: 0
            ScalingAdjustment: 20
  AppIsBusyOfStorefront:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Metrics:
        - Id: published
          ReturnData: false
          MetricStat:
            Metric:
              Namespace: BacklogScaler
              MetricName: AppInstanceBusyPercent
              Dimensions:
                - Name: Gauge
                  Value: storefront
            Period: 60
            Stat: Average
        - Id: filled
          ReturnData: true
          Expression: FILL(published, 71)
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 70.0
      TreatMissingData: breaching
      AlarmActions:
        - Ref: AddTasksOfStorefront
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 10
  RemoveTasksOfStorefront:
    Type: AWS::ApplicationAutoScaling::ScalingPolicy
    Properties:
      PolicyName: RemoveTasksOfStorefront
      ScalingTargetId:
        Ref: ScalableTargetOfShopStorefrontX4b8eec02
      PolicyType: StepScaling
      StepScalingPolicyConfiguration:
        AdjustmentType: PercentChangeInCapacity
        MinAdjustmentMagnitude: 1
        Cooldown: 300
        StepAdjustments:
          - MetricIntervalUpperBound: 0
            ScalingAdjustment: -10
  AppIsIdleOfStorefront:
    Type: AWS::CloudWatch::Alarm
    Properties:
      Namespace: BacklogScaler
      MetricName: AppInstanceBusyPercent
      Dimensions:
        - Name: Gauge
          Value: storefront
      Statistic: Average
      EvaluationPeriods: 10
      ComparisonOperator: LessThanThreshold
      Threshold: 30.0
      TreatMissingData: notBreaching
      AlarmActions:
        - Ref: RemoveTasksOfStorefront
      Period: 60
  Log:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: 30
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              Service: lambda.amazonaws.com
      ManagedPolicyArns:
        - "Fn::If":
            - InVpc
            - "Fn::Sub": arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole
            - Ref: AWS::NoValue
      Policies:
        - PolicyName: backlog-scaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - logs:CreateLogStream
                  - logs:PutLogEvents
                Resource:
                  - "Fn::GetAtt":
                      - Log
                      - Arn
              - Effect: Allow
                Action:
                  - application-autoscaling:DescribeScalingPolicies
                  - autoscaling:DescribeAutoScalingGroups
                  - cloudwatch:GetMetricStatistics
                  - ecs:DescribeTaskDefinition
                Resource:
                  - "*"
              - Effect: Allow
                Action:
                  - autoscaling:TerminateInstanceInAutoScalingGroup
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/shop-hosts
              - Effect: Allow
                Action:
                  - ecs:ListContainerInstances
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/shop
              - Effect: Allow
                Action:
                  - ecs:DescribeContainerInstances
                  - ecs:PutAttributes
                  - ecs:UpdateContainerInstancesState
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:container-instance/shop/*
              - Effect: Allow
                Action:
                  - ecs:DescribeServices
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/shop/order-workers
              - Effect: Allow
                Action:
                  - ecs:DescribeTasks
                  - ecs:GetTaskProtection
                  - ecs:StopTask
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/shop/*
              - Effect: Allow
                Action:
                  - sqs:GetQueueAttributes
                  - sqs:GetQueueUrl
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:orders
                  - "Fn::Sub": arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:reports
              - Effect: Allow
                Action:
                  - ssm:GetParametersByPath
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/backlog-scaler-holds/BacklogScaler
                  - "Fn::Sub": arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/backlog-scaler-holds/BacklogScaler/*
              - Effect: Allow
                Action:
                  - ssm:GetParameter
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/shop/new-relic-key
                  - "Fn::Sub": arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/shop/reports/steps
              - Effect: Allow
                Action:
                  - application-autoscaling:PutScalingPolicy
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:application-autoscaling:${AWS::Region}:${AWS::AccountId}:scalable-target/*
                Condition:
                  StringEquals:
                    "application-autoscaling:service-namespace": ecs
              - Effect: Allow
                Action:
                  - cloudwatch:PutMetricData
                Resource:
                  - "*"
                Condition:
                  StringEquals:
                    "cloudwatch:namespace": BacklogScaler
              - Effect: Allow
                Action:
                  - ecs:ListTasks
                Resource:
                  - "*"
                Condition:
                  ArnLike:
                    "ecs:cluster":
                      "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/shop
              - Effect: Allow
                Action:
                  - ecs:DescribeServices
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/order-workers
                Condition:
                  ArnLike:
                    "ecs:cluster":
                      "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/shop
              - Effect: Allow
                Action:
                  - ecs:RunTask
                Resource:
                  - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/report-worker:*
                Condition:
                  ArnLike:
                    "ecs:cluster":
                      "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/shop
              - Effect: Allow
                Action:
                  - iam:PassRole
                Resource:
                  - arn:aws:iam::123456789012:role/report-worker
                Condition:
                  StringEquals:
                    "iam:PassedToService": ecs-tasks.amazonaws.com
  Function:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../..
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures:
        - x86_64
      MemorySize: 128
      Timeout: 59
      Role:
        "Fn::GetAtt":
          - Role
          - Arn
      LoggingConfig:
        LogGroup:
          Ref: Log
        LogFormat: JSON
      VpcConfig:
        "Fn::If":
          - InVpc
          - SubnetIds:
              Ref: SubnetIds
            SecurityGroupIds:
              Ref: SecurityGroupIds
          - Ref: AWS::NoValue
      Environment:
        Variables:
          CONFIG: |
            namespace: BacklogScaler
            interval: 60s
            scalers:
              - name: orders
                sources:
                  - sqs:
                      queue: orders
                fleet:
                  ecs_service:
                    cluster: shop
                    name: order-workers
                control:
                  retarget:
                    policy: orders-backlog
                latency: 10m
                duration: 5s
                startup: 45s
                max: 50
                guard: true
              - name: reports
                sources:
                  - sqs:
                      queue: reports
                fleet:
                  ecs_tasks:
                    cluster: shop
                    task_definition: report-worker
                    launch_type: ec2
                    roles:
                      - arn:aws:iam::123456789012:role/report-worker
                control:
                  steps:
                    parameter: /shop/reports/steps
                    min: 1
                    max: 10
                    scale_out_above: 100
                    scale_in_below: 10
                    increment: 2
                scale_in: gradual
                guard: true
            clusters:
              - name: shop
                cluster: shop
                asg: shop-hosts
            gauges:
              - name: storefront
                new_relic:
                  account: 1234567
                  app: Storefront
                  key: ssm:/shop/new-relic-key
                fallback:
                  metric:
                    namespace: AWS/ApplicationELB
                    name: RequestCountPerTarget
                    dimensions:
                      TargetGroup: targetgroup/storefront/0123456789abcdef
                    statistic: sum
                  full_at: 1200
                scales:
                  cluster: shop
                  service: storefront
                  min: 2
                  max: 20
                  scale_out_above: 70
                  scale_in_below: 30
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 60
      Events:
        EachMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            RetryPolicy:
              MaximumRetryAttempts: 0
              MaximumEventAgeInSeconds: 60
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties:
        Binary: backlog-scaler-lambda
  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A scaler keeps failing. `backlog-scaler status` names it, and the fix.
      MetricName: Errors
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      TreatMissingData: notBreaching
      Namespace: AWS/Lambda
      Dimensions:
        - Name: FunctionName
          Value:
            Ref: Function
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      Threshold: 1
      AlarmActions:
        "Fn::If":
          - HasTopic
          - - Ref: AlarmTopicArn
          - Ref: AWS::NoValue
  SilenceAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The function is not running, so nothing scales.
      MetricName: Invocations
      ComparisonOperator: LessThanThreshold
      TreatMissingData: breaching
      Namespace: AWS/Lambda
      Dimensions:
        - Name: FunctionName
          Value:
            Ref: Function
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      Threshold: 1
      AlarmActions:
        "Fn::If":
          - HasTopic
          - - Ref: AlarmTopicArn
          - Ref: AWS::NoValue
      WarmUpConfiguration:
        WarmUpPeriodDurationInMinutes: 10
  GuardPolicyOfOrders:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ecs:DescribeServices
            Resource:
              - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/shop/order-workers
          - Effect: Allow
            Action:
              - ecs:DescribeTasks
              - ecs:UpdateTaskProtection
            Resource:
              - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/shop/*
          - Effect: Allow
            Action:
              - sqs:ChangeMessageVisibility
              - sqs:DeleteMessage
              - sqs:GetQueueAttributes
              - sqs:GetQueueUrl
              - sqs:ReceiveMessage
            Resource:
              - "Fn::Sub": arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:orders
          - Effect: Allow
            Action:
              - cloudwatch:PutMetricData
            Resource:
              - "*"
            Condition:
              StringEquals:
                "cloudwatch:namespace": BacklogScaler
          - Effect: Allow
            Action:
              - ecs:ListTasks
            Resource:
              - "*"
            Condition:
              ArnLike:
                "ecs:cluster":
                  "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/shop
          - Effect: Allow
            Action:
              - ecs:DescribeServices
            Resource:
              - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/order-workers
            Condition:
              ArnLike:
                "ecs:cluster":
                  "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/shop
  GuardPolicyOfReports:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ecs:DescribeTasks
            Resource:
              - "Fn::Sub": arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/shop/*
          - Effect: Allow
            Action:
              - sqs:ChangeMessageVisibility
              - sqs:DeleteMessage
              - sqs:GetQueueAttributes
              - sqs:GetQueueUrl
              - sqs:ReceiveMessage
            Resource:
              - "Fn::Sub": arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:reports
          - Effect: Allow
            Action:
              - cloudwatch:PutMetricData
            Resource:
              - "*"
            Condition:
              StringEquals:
                "cloudwatch:namespace": BacklogScaler
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardBody:
        "Fn::Sub": |
          {"widgets": [
          {"type":"metric","x":0,"y":0,"width":4,"height":6,"properties":{"title":"orders: messages","region":"${AWS::Region}","period":60,"metrics":[["AWS/SQS","ApproximateNumberOfMessagesVisible","QueueName","orders",{"stat":"Maximum","region":"${AWS::Region}"}],["AWS/SQS","ApproximateNumberOfMessagesNotVisible","QueueName","orders",{"stat":"Maximum","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":4,"y":0,"width":4,"height":6,"properties":{"title":"orders: workers","region":"${AWS::Region}","period":60,"metrics":[["AWS/ECS","CPUUtilization","ClusterName","shop","ServiceName","order-workers",{"stat":"SampleCount","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":8,"y":0,"width":4,"height":6,"properties":{"title":"orders: duration","region":"${AWS::Region}","period":60,"metrics":[["BacklogScaler","Duration","Scaler","orders",{"stat":"Average","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":12,"y":0,"width":4,"height":6,"properties":{"title":"orders: backlog","region":"${AWS::Region}","period":60,"metrics":[["BacklogScaler","BacklogPerInstance","Scaler","orders",{"stat":"Average","region":"${AWS::Region}"}],["BacklogScaler","Target","Scaler","orders",{"stat":"Average","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":16,"y":0,"width":4,"height":6,"properties":{"title":"orders: oldest message","region":"${AWS::Region}","period":60,"metrics":[["AWS/SQS","ApproximateAgeOfOldestMessage","QueueName","orders",{"stat":"Maximum","region":"${AWS::Region}"}]],"annotations":{"horizontal":[{"label":"promise","value":600.0}]}}},
          {"type":"metric","x":0,"y":6,"width":6,"height":6,"properties":{"title":"reports: messages","region":"${AWS::Region}","period":60,"metrics":[["AWS/SQS","ApproximateNumberOfMessagesVisible","QueueName","reports",{"stat":"Maximum","region":"${AWS::Region}"}],["AWS/SQS","ApproximateNumberOfMessagesNotVisible","QueueName","reports",{"stat":"Maximum","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":6,"y":6,"width":6,"height":6,"properties":{"title":"reports: workers","region":"${AWS::Region}","period":60,"metrics":[["BacklogScaler","WantedCapacity","Scaler","reports",{"stat":"Average","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":12,"y":6,"width":6,"height":6,"properties":{"title":"reports: backlog","region":"${AWS::Region}","period":60,"metrics":[["BacklogScaler","BacklogPerInstance","Scaler","reports",{"stat":"Average","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":18,"y":6,"width":6,"height":6,"properties":{"title":"reports: oldest message","region":"${AWS::Region}","period":60,"metrics":[["AWS/SQS","ApproximateAgeOfOldestMessage","QueueName","reports",{"stat":"Maximum","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":0,"y":12,"width":24,"height":6,"properties":{"title":"shop","region":"${AWS::Region}","period":60,"metrics":[["BacklogScaler","CPUMemoryUtilizationNormalized","ClusterName","shop",{"stat":"Average","region":"${AWS::Region}"}]]}},
          {"type":"metric","x":0,"y":18,"width":24,"height":6,"properties":{"title":"storefront","region":"${AWS::Region}","period":60,"metrics":[["BacklogScaler","AppInstanceBusyPercent","Gauge","storefront",{"stat":"Average","region":"${AWS::Region}"}]]}}
          ]}
Outputs:
  FunctionName:
    Value:
      Ref: Function
  GuardPolicyOfOrders:
    Description: Attach this to the workers' role
    Value:
      Ref: GuardPolicyOfOrders
  GuardPolicyOfReports:
    Description: Attach this to the workers' role
    Value:
      Ref: GuardPolicyOfReports
