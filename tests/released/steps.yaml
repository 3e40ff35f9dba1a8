# Steps on the raw depth of a queue. To see them overshoot:
#   backlog-scaler simulate --config examples/steps.yaml --burst 500
scalers:
  - name: jobs
    sources:
      - sqs: {queue: jobs}
    fleet:
      asg: {name: workers}
    control:
      steps: {max: 100, scale_out_above: 20, scale_in_below: 5, increment: 10, cooldown: 1m}
    scale_in: gradual
    latency: 10m
    duration: 25s
    startup: 90s
