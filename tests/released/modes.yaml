# Each mode, with a latency, on the queue and the group of its own name.
scalers:
  - {name: publish, sources: {sqs: {queue: publish}}, fleet: {asg: {name: publish}}, latency: 15m, duration: 25s, startup: 90s}
  - name: steps
    sources: {sqs: {queue: steps}}
    fleet: {asg: {name: steps}}
    control: {steps: {max: 9, scale_out_above: 100, scale_in_below: 10}}
    scale_in: gradual
    latency: 15m
