# The well-known Python publisher: visible messages / parallelism / InService instances.
# 200 messages give 100 on 2 instances and 40 on 5; 300 s / 10 s gives the target 30.
#
# With QUEUE_NAME, ASG_NAME, and CUSTOM_NAMESPACE or METRIC_NAME set, the function does this with no file.
namespace: Workers
scalers:
  - name: jobs
    sources:
      - sqs: {queue: jobs}
    fleet:
      asg: {name: workers}
    count: [waiting]
    concurrency: 1
    latency: 300s
    duration: 10s
    metric:
      name: BacklogPerInstance
      dimensions: {QueueName: jobs, AutoScalingGroupName: workers}
