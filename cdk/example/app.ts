// Two QueueProcessingFargateServices, moved from their step policies to backlog-scaler in two deployments:
//
//   cdk deploy               The scaler watches in shadow. A day later, `backlog-scaler report --stack shop` compares.
//   cdk deploy -c live=yes   The pattern's policies are removed, and the scaler sizes the services.
import { App, Duration, Stack } from "aws-cdk-lib";
import { SubnetType, Vpc } from "aws-cdk-lib/aws-ec2";
import { Cluster, ContainerImage } from "aws-cdk-lib/aws-ecs";
import { QueueProcessingFargateService } from "aws-cdk-lib/aws-ecs-patterns";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { BacklogScaler, type Scaler } from "backlog-scaler-cdk";

const app = new App();
const stack = new Stack(app, "shop");
const isLive = app.node.tryGetContext("live") === "yes";
const vpc = new Vpc(stack, "Vpc", { subnetConfiguration: [{ name: "public", subnetType: SubnetType.PUBLIC }] });
const cluster = new Cluster(stack, "Cluster", { vpc });

function workers(name: string, latency: Duration, duration: Duration): Scaler {
  const queue = new Queue(stack, `${name}-queue`, { visibilityTimeout: Duration.minutes(15) });
  const { service } = new QueueProcessingFargateService(stack, name, {
    cluster,
    queue,
    // The archive's Dockerfile builds the image `backlog-scaler`. The worker's then has:
    //   COPY --from=backlog-scaler /backlog-scaler /usr/local/bin/
    image: ContainerImage.fromRegistry(`shop/${name}`),
    // Before the move, this was ["python", "worker.py"].
    command: ["backlog-scaler", "guard", "--queue", queue.queueUrl, "--", "python", "worker.py"],
    assignPublicIp: true,
    minHealthyPercent: 100,
  });
  // The pattern cannot be told to leave out its scalable target, which holds its policies and their alarms.
  if (isLive) service.node.tryRemoveChild("TaskCount");
  const settings = { shadow: !isLive, startup: "90s", price: 0.05 };
  return { name, queue, fleet: service, latency, duration, max: 20, guard: true, settings };
}

new BacklogScaler(stack, "Scaler", {
  scalers: [
    workers("thumbnails", Duration.minutes(5), Duration.seconds(20)),
    workers("exports", Duration.minutes(30), Duration.minutes(4)),
  ],
});
