// What the example lacks: groups, a topic, an imported queue and fleet, and mistakes. `-c mistake=NAME` makes one.
import { App, Duration, Stack } from "aws-cdk-lib";
import { AutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import { InstanceType, MachineImage, Vpc } from "aws-cdk-lib/aws-ec2";
import { Topic } from "aws-cdk-lib/aws-sns";
import { Queue } from "aws-cdk-lib/aws-sqs";
import { BacklogScaler, type BacklogScalerProps, type Scaler } from "backlog-scaler-cdk";

const app = new App({ context: { "@aws-cdk/aws-autoscaling:generateLaunchTemplateInsteadOfLaunchConfig": true } });
const stack = new Stack(app, "groups");
const fleet = new AutoScalingGroup(stack, "Workers", {
  vpc: new Vpc(stack, "Vpc"),
  instanceType: new InstanceType("t3.micro"),
  machineImage: MachineImage.latestAmazonLinux2023(),
});
const queue = new Queue(stack, "Jobs");
const promise = { latency: Duration.minutes(10), duration: Duration.millis(2500) };
const own: Scaler = { name: "own", queue, fleet, guard: true, ...promise };
const imported: Scaler = {
  name: "imported",
  queue: Queue.fromQueueArn(stack, "Theirs", "arn:aws:sqs:eu-west-1:210987654321:theirs"),
  fleet: AutoScalingGroup.fromAutoScalingGroupName(stack, "Old", "old workers"),
  ...promise,
};
const mistakes: Record<string, Partial<BacklogScalerProps>> = {
  key: { scalers: [{ ...own, settings: { stratup: 5 } }] },
  token: { scalers: [{ ...own, name: queue.queueName }] },
  role: { scalers: [{ ...imported, guard: true }] },
  cli: { cli: "./missing" },
};
new BacklogScaler(stack, "Scaler", {
  scalers: [imported, own],
  alarmTopic: new Topic(stack, "Pager"),
  flags: ["--dashboard"],
  ...mistakes[app.node.tryGetContext("mistake")],
});
