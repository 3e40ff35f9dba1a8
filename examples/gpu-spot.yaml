# Video renders on GPU instances: on Spot while there is any, and On-Demand only for what Spot cannot deliver.
#
# Both groups exist already, share a launch template, and have no scaling policy. render-spot is all Spot, over several
# zones and instance types. render-on-demand has a minimum of 0. Each instance runs its worker under `guard`, so that
# neither group's scale-in ends a render:
#
#   backlog-scaler guard --queue renders -- python render.py
#
# This writes the function, a termination hook for each group, and the policy to attach to the instances' role:
#
#   backlog-scaler stack --config examples/gpu-spot.yaml --dashboard > stack.yaml
scalers:
  - name: renders
    sources:
      - sqs: {queue: renders}
    control: direct
    latency: 30m
    duration: 4m
    longest: 10m
    guard: true
    scale_in: gradual # `guard` protects the busy ones
    max: 40 # of both fleets together

    fleet:
      asg: {name: render-spot}
    startup: 5m # until the model is loaded
    price: 0.40 # of one instance for an hour; use your own

    fallback:
      fleet:
        asg: {name: render-on-demand}
      price: 1.00
      max: 20

    # A day's cap, of which a peak may take more than its share. A `hold` overrides it.
    budget: {per_day: 500, zone: Europe/Paris}
