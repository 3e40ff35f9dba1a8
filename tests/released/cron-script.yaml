# The well-known cron script: ceil((visible + in flight + delayed) / all instances).
namespace: ServiceGroup
scalers:
  - name: jobs
    sources:
      - sqs: {queue: jobs}
    fleet:
      asg: {name: workers}
    count: [waiting, running, delayed]
    metric:
      name: BacklogPerInstance
      dimensions: {SQS-Queue: jobs}
      workers: all
      round_up: true
