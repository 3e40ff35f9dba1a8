scalers:
  - name: jobs
    sources: {sqs: {queue: jobs}}
    fleet: {asg: {name: jobs}}
    control: direct
    scale_in: gradual
    latency: 5m
    duration: 25s
    startup: 90s
    health: true
