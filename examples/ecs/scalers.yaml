# A shop on the ECS cluster `shop`. The cluster, its group, services, task definition and queues exist already.
# template.yaml beside this file is written from it by `make examples`, with --guard. task-definition.json and Dockerfile
# run the service's order_worker.py under `guard`; its role takes the policy GuardPolicyOfOrders from the outputs.
scalers:
  # A service, by backlog per task, under a target that follows the processing time.
  - name: orders
    sources:
      - sqs: {queue: orders}
    fleet:
      ecs_service: {cluster: shop, name: order-workers}
    control:
      retarget: {policy: orders-backlog}
    latency: 10m
    duration: 5s
    startup: 45s
    max: 50

  # Standalone tasks, which no deployment kills. An operator can override any step in the parameter.
  - name: reports
    sources:
      - sqs: {queue: reports}
    fleet:
      ecs_tasks:
        cluster: shop
        task_definition: report-worker
        launch_type: ec2
        roles: ["arn:aws:iam::123456789012:role/report-worker"]
    control:
      steps:
        parameter: /shop/reports/steps
        min: 1
        max: 10
        scale_out_above: 100
        scale_in_below: 10
        increment: 2
    scale_in: gradual

clusters:
  - {name: shop, cluster: shop, asg: shop-hosts}

gauges:
  - name: storefront
    new_relic: {account: 1234567, app: Storefront, key: ssm:/shop/new-relic-key}
    fallback:
      metric:
        namespace: AWS/ApplicationELB
        name: RequestCountPerTarget
        dimensions: {TargetGroup: targetgroup/storefront/0123456789abcdef}
        statistic: sum
      full_at: 1200
    scales: {cluster: shop, service: storefront, min: 2, max: 20, scale_out_above: 70, scale_in_below: 30}
