AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: >-
  backlog-scaler for one queue and one Auto Scaling group.
  For anything more, `backlog-scaler stack` writes the template.

Parameters:
  QueueName:
    Type: String
    Default: ""
    AllowedPattern: ^([\w-]{1,80}(\.fifo)?)?$
    Description: The SQS queue, in this account and region. Leave it empty only if you give BrokerSource.
  AutoScalingGroupName:
    Type: String
    AllowedPattern: ^[^'*?$:\n\r]{1,255}$
    Description: The group of workers.
  Control:
    Type: String
    Default: publish
    AllowedValues: [publish, retarget, direct]
    Description: >-
      publish: a tracking policy holds the backlog per instance at the target. retarget: the same, and the target
      follows the measured duration. direct: the function sizes the group to keep the latency.
  TargetMessagesPerInstance:
    Type: String
    Default: ""
    AllowedPattern: ^([1-9]\d*(\.\d+)?|0\.\d*[1-9]\d*)?$
    Description: >-
      For publish and retarget: the messages that one instance can finish in time.
      `backlog-scaler target --latency 15m --duration 25s --startup 90s` gives 23.
  LatencySeconds:
    Type: String
    Default: ""
    AllowedPattern: ^([1-9]\d*)?$
    Description: For retarget and direct. How soon after it arrives must a message be finished?
  SecondsPerMessage:
    Type: String
    Default: ""
    AllowedPattern: ^([1-9]\d*(\.\d+)?|0\.\d*[1-9]\d*)?$
    Description: For retarget and direct. A first guess is enough.
  LongestMessageSeconds:
    Type: String
    Default: ""
    AllowedPattern: ^([1-9]\d*)?$
    Description: For direct, if the slowest ordinary message takes more than twice the mean.
  WorkerStartupSeconds:
    Type: String
    Default: ""
    AllowedPattern: ^(\d+)?$
    Description: From an instance's launch until it takes its first message. Left empty, direct starts from 120.
  MessagesAtOncePerInstance:
    Type: String
    Default: "1"
    AllowedPattern: ^[1-9]\d*$
    Description: >-
      How many messages one instance works on at once. A worker that receives 10 and runs them in turn works on 1.
  MinInstances:
    Type: String
    Default: ""
    AllowedPattern: ^(\d+)?$
    Description: The fewest instances to ask for. The group's own minimum holds too.
  MaxInstances:
    Type: String
    Default: ""
    AllowedPattern: ^(\d+)?$
    Description: The most instances to ask for. The group's own maximum holds too.
  Shadow:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: >-
      For publish and direct. If true, the function only publishes the size that it would choose: the stack makes no
      policy and may not resize the group, so whatever scales it now carries on.
  Holds:
    Type: String
    Default: ""
    AllowedPattern: ^(false|(/[\w.-]+)+)?$
    Description: >-
      Left empty, retarget and direct obey `backlog-scaler hold`. Name a Parameter Store parameter, such as /shop/holds,
      to keep holds there, which publish then obeys too. false turns holds off.
  Health:
    Type: String
    Default: ""
    AllowedValues: ["", "true", "false"]
    Description: >-
      Whether to raise alarms when the queue is late, jobs fail or instances do not come.
      Left empty, it is true for direct, unless in shadow.
  ScaleIn:
    Type: String
    Default: ""
    AllowedValues: ["", gradual, when-idle, never]
    Description: >-
      AWS picks the instance to remove, busy or not. gradual suits workers that finish
      or protect what they hold, and jobs that are cheap to repeat; when-idle waits until nothing runs.
      Left empty, a busy instance goes only if it is protected, or if a slow job fits in the 90 s that it gets to stop.
  IntervalSeconds:
    Type: String
    Default: "60"
    AllowedValues: ["60", "30", "10"]
    Description: A shorter interval reacts sooner, and costs some dollars a month more.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic for the alarms to notify, if any.
  CreateDashboard:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to add a CloudWatch dashboard of the queue and the group.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 90, 180, 365]
    Description: How many days the function's log is kept.
  BrokerSource:
    Type: String
    Default: ""
    AllowedPattern: ^((redis|rabbitmq|http):.*)?$
    Description: >-
      A redis, rabbitmq or http source, instead of the SQS queue or added to it, such as
      redis: {url: ssm:/shop/redis-url, layout: sidekiq, queue: default}
  BrokerSecretParameter:
    Type: String
    Default: ""
    AllowedPattern: ^(/[\w./-]+)?$
    Description: The Parameter Store parameter that BrokerSource refers to, such as /shop/redis-url, without any key.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Private subnets, if the function must reach a broker in a VPC.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: The function's security groups in that VPC.
  ArchitectureOfBuild:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: Give `sam build` the same value, with --parameter-overrides.

Rules:
  SomethingToRead:
    RuleCondition: !Equals [!Ref BrokerSource, ""]
    Assertions:
      - Assert: !Not [!Equals [!Ref QueueName, ""]]
        AssertDescription: Give QueueName.
  PolicyNeedsTarget:
    RuleCondition: !Not [!Equals [!Ref Control, direct]]
    Assertions:
      - Assert: !Not [!Equals [!Ref TargetMessagesPerInstance, ""]]
        AssertDescription: Give TargetMessagesPerInstance. `backlog-scaler target` works it out.
  LearningNeedsPromise:
    RuleCondition: !Not [!Equals [!Ref Control, publish]]
    Assertions:
      - Assert: !And [!Not [!Equals [!Ref LatencySeconds, ""]], !Not [!Equals [!Ref SecondsPerMessage, ""]]]
        AssertDescription: retarget and direct need LatencySeconds and SecondsPerMessage.
  ShadowHasNoPolicy:
    RuleCondition: !Equals [!Ref Shadow, "true"]
    Assertions:
      - Assert: !Not [!Equals [!Ref Control, retarget]]
        AssertDescription: In shadow there is no policy to retarget. Choose publish or direct.

Conditions:
  IsDirect: !Equals [!Ref Control, direct]
  IsRetarget: !Equals [!Ref Control, retarget]
  IsTracked: !Not [!Equals [!Ref Control, direct]]
  Learns: !Not [!Equals [!Ref Control, publish]]
  IsLive: !Equals [!Ref Shadow, "false"]
  HasPolicy: !And [!Condition IsTracked, !Condition IsLive]
  Writes: !And [!Condition Learns, !Condition IsLive]
  HasHealth: !Or
    - !Equals [!Ref Health, "true"]
    - !And [!Equals [!Ref Health, ""], !Condition IsDirect, !Condition IsLive]
  HasOwnHolds: !Not [!Or [!Equals [!Ref Holds, ""], !Equals [!Ref Holds, "false"]]]
  HasUsualHolds: !Or [!Condition HasOwnHolds, !And [!Condition Learns, !Equals [!Ref Holds, ""]]]
  IsFast: !Not [!Equals [!Ref IntervalSeconds, "60"]]
  NeverScalesIn: !Equals [!Ref ScaleIn, never]
  HasQueue: !Not [!Equals [!Ref QueueName, ""]]
  HasBroker: !Not [!Equals [!Ref BrokerSource, ""]]
  HasSecret: !Not [!Equals [!Ref BrokerSecretParameter, ""]]
  HasManagedSecret: !And
    - !Condition HasSecret
    - !Equals [!Select [0, !Split [/aws/reference/secretsmanager/, !Ref BrokerSecretParameter]], ""]
  AssumesScaleIn: !Equals [!Ref ScaleIn, ""]
  ReadsMetrics: !Or
    - !Condition Learns
    - !And [!Condition HasQueue, !Or [!Condition HasLatency, !Condition AssumesScaleIn]]
  HasLatency: !Not [!Equals [!Ref LatencySeconds, ""]]
  HasStartup: !Not [!Equals [!Ref WorkerStartupSeconds, ""]]
  HasTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]
  NamesTroubles: !And [!Condition HasHealth, !Condition HasTopic]
  HasDashboard: !Equals [!Ref CreateDashboard, "true"]
  InVpc: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]

Resources:
  Function:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: backlog-scaler-lambda}
    Properties:
      CodeUri: .
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref ArchitectureOfBuild]
      MemorySize: 128
      Timeout: 59
      Role: !GetAtt Role.Arn
      LoggingConfig: {LogGroup: !Ref Log, LogFormat: JSON}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref SubnetIds, SecurityGroupIds: !Ref SecurityGroupIds}, !Ref AWS::NoValue]
      Environment:
        Variables:
          # A key left blank counts as left out. The policy takes its target from the same parameter.
          CONFIG: !Sub
            - |
              interval: ${IntervalSeconds}
              holds: ${Holds}
              scalers:
                - name: '${AWS::StackName}'
                  sources:
                    ${Queue}
                    ${Broker}
                  fleet:
                    asg: {name: '${AutoScalingGroupName}'}
                  control: ${Mode}
                  target: ${Target}
                  latency: ${LatencySeconds}
                  duration: ${SecondsPerMessage}
                  longest: ${LongestMessageSeconds}
                  startup: ${WorkerStartupSeconds}
                  concurrency: ${MessagesAtOncePerInstance}
                  scale_in: ${ScaleIn}
                  min: ${MinInstances}
                  max: ${MaxInstances}
                  shadow: ${Shadow}
                  health: ${Health}
            - Queue: !If [HasQueue, !Sub "- sqs: {queue: '${QueueName}'}", ""]
              Broker: !If [HasBroker, !Sub "- ${BrokerSource}", ""]
              Mode: !If [IsRetarget, !Sub "{retarget: {policy: '${Policy.PolicyName}'}}", !Ref Control]
              Target: !If [IsTracked, !Ref TargetMessagesPerInstance, ""]
      # A tick is worthless a minute later, so neither Lambda nor EventBridge retries one.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EachMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            RetryPolicy: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  Log:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns:
        - !If
          - InVpc
          - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole
          - !Ref AWS::NoValue
      Policies:
        - PolicyName: backlog-scaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Log.Arn
              - Effect: Allow
                Action: autoscaling:DescribeAutoScalingGroups
                Resource: "*"
              - Effect: Allow
                Action: cloudwatch:PutMetricData
                Resource: "*"
                Condition: {StringEquals: {cloudwatch:namespace: BacklogScaler}}
              - !If
                - HasQueue
                - Effect: Allow
                  Action: [sqs:GetQueueUrl, sqs:GetQueueAttributes]
                  Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${QueueName}
                - !Ref AWS::NoValue
              - !If
                - HasSecret
                - Effect: Allow
                  Action: ssm:GetParameter
                  Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${BrokerSecretParameter}
                - !Ref AWS::NoValue
              - !If
                - HasManagedSecret
                - Effect: Allow
                  Action: secretsmanager:GetSecretValue
                  Resource: !Sub
                    - arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${Name}-??????
                    - Name: !Select [1, !Split [/aws/reference/secretsmanager/, !Sub "${BrokerSecretParameter}/aws/reference/secretsmanager/"]]
                - !Ref AWS::NoValue
              - !If
                - ReadsMetrics
                - {Effect: Allow, Action: cloudwatch:GetMetricStatistics, Resource: "*"}
                - !Ref AWS::NoValue
              - !If
                - HasOwnHolds
                - Effect: Allow
                  Action: ssm:GetParameter
                  Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${Holds}
                - !Ref AWS::NoValue
              - !If
                - HasUsualHolds
                - Effect: Allow
                  Action: ssm:GetParametersByPath
                  Resource:
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/backlog-scaler-holds/BacklogScaler
                    - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/backlog-scaler-holds/BacklogScaler/*
                - !Ref AWS::NoValue
              - !If
                - IsDirect
                - {Effect: Allow, Action: autoscaling:DescribeScalingActivities, Resource: "*"}
                - !Ref AWS::NoValue
              - !If
                - IsRetarget
                - {Effect: Allow, Action: autoscaling:DescribePolicies, Resource: "*"}
                - !Ref AWS::NoValue
              - !If
                - Writes
                - Effect: Allow
                  Action: !If [IsDirect, autoscaling:SetDesiredCapacity, autoscaling:PutScalingPolicy]
                  Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/${AutoScalingGroupName}
                - !Ref AWS::NoValue

  Policy:
    Type: AWS::AutoScaling::ScalingPolicy
    Condition: HasPolicy
    Properties:
      AutoScalingGroupName: !Ref AutoScalingGroupName
      PolicyType: TargetTrackingScaling
      EstimatedInstanceWarmup: !If [HasStartup, !Ref WorkerStartupSeconds, 60]
      TargetTrackingConfiguration:
        TargetValue: !Ref TargetMessagesPerInstance
        DisableScaleIn: !If [NeverScalesIn, true, false]
        CustomizedMetricSpecification:
          Namespace: BacklogScaler
          MetricName: BacklogPerInstance
          Dimensions: [{Name: Scaler, Value: !Ref AWS::StackName}]
          Statistic: Average
          Period: !If [IsFast, !Ref IntervalSeconds, !Ref AWS::NoValue]

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A scaler keeps failing. `backlog-scaler status` names it, and the fix.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Function}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  SilenceAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The backlog is not being published, so nothing scales.
      Namespace: BacklogScaler
      MetricName: BacklogPerInstance
      Dimensions: [{Name: Scaler, Value: !Ref AWS::StackName}]
      Statistic: SampleCount
      Period: 60
      EvaluationPeriods: 5
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 10}
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  HealthAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasHealth
    Properties:
      AlarmDescription: !Sub >-
        The scaler ${AWS::StackName} is unhealthy.
        `backlog-scaler status --scaler ${AWS::StackName}` says why, and what to do.
      Namespace: BacklogScaler
      MetricName: Unhealthy
      Dimensions: [{Name: Scaler, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 10}
      AlarmActions: !If [HasTopic, [!Ref AlarmTopicArn], !Ref AWS::NoValue]

  TroubleAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: NamesTroubles
    Properties:
      AlarmDescription: Scaler, Reason and Queue name the trouble. `backlog-scaler status --scaler NAME` says what to do.
      Metrics:
        - Id: alerts
          ReturnData: true
          Period: 60
          Expression: !Sub >-
            SELECT MAX(Alert) FROM "BacklogScaler" WHERE FunctionName = '${Function}'
            GROUP BY Scaler, Reason, Queue ORDER BY MAX() DESC
      EvaluationPeriods: 5
      DatapointsToAlarm: 3
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopicArn]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardBody: !Sub
        - |
          {"widgets": [
            ${QueueCharts}
            ${DurationChart}
            {"type": "metric", "width": 8, "properties": {"title": "Instances in service (needs group metrics)", "region": "${AWS::Region}", "period": 60,
              "metrics": [["AWS/AutoScaling", "GroupInServiceInstances", "AutoScalingGroupName", "${Group}"]]}},
            {"type": "metric", "width": 8, "properties": {"title": "Backlog per instance", "region": "${AWS::Region}", "period": 60,
              "metrics": [["BacklogScaler", "BacklogPerInstance", "Scaler", "${AWS::StackName}"]${Target}}}
          ]}
        - Group: !Join ['\"', !Split ['"', !Join ['\\', !Split ['\', !Ref AutoScalingGroupName]]]]
          QueueCharts: !If
            - HasQueue
            - !Sub
              - |
                {"type": "metric", "width": 8, "properties": {"title": "Messages waiting and running", "region": "${AWS::Region}", "period": 60, "stat": "Maximum",
                  "metrics": [["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${QueueName}"],
                              ["AWS/SQS", "ApproximateNumberOfMessagesNotVisible", "QueueName", "${QueueName}"]]}},
                {"type": "metric", "width": 8, "properties": {"title": "Oldest message", "region": "${AWS::Region}", "period": 60, "stat": "Maximum",
                  "metrics": [["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${QueueName}"]]${Promise}}},
              - Promise: !If [HasLatency, !Sub ', "annotations": {"horizontal": [{"label": "promise", "value": ${LatencySeconds}}]}', ""]
            - ""
          DurationChart: !If
            - Learns
            - !Sub |
              {"type": "metric", "width": 8, "properties": {"title": "Seconds per message", "region": "${AWS::Region}", "period": 60,
                "metrics": [["BacklogScaler", "Duration", "Scaler", "${AWS::StackName}"]]}},
            - ""
          Target: !If
            - IsRetarget
            - !Sub ', ["BacklogScaler", "Target", "Scaler", "${AWS::StackName}"]]'
            - !If [IsDirect, "]", !Sub '], "annotations": {"horizontal": [{"label": "target", "value": ${TargetMessagesPerInstance}}]}']

Outputs:
  FunctionName:
    Value: !Ref Function
