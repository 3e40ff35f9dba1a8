# One function, three ways to scale.
scalers:
  # A tracking policy, with its target derived from the promise.
  - name: thumbnails
    sources:
      - sqs: {queue: thumbnails}
    fleet:
      asg: {name: thumbnail-workers}
    latency: 15m
    duration: 25s
    startup: 90s

  # The function sizes the group itself, for two queues, and pages if it cannot.
  - name: exports
    sources:
      - sqs: {queue: exports}
      - sqs: {queue: exports-urgent}
    fleet:
      asg: {name: export-workers}
    control: direct
    scale_in: when-idle
    latency: 5m
    duration: 20s
    startup: 90s
    health: true

  # No fleet: only QueueSize is published.
  - name: dead-letters
    sources:
      - sqs: {queue: dead-letters}
