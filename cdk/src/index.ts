import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Annotations, type Duration, Fn, Token } from "aws-cdk-lib";
import { AutoScalingGroup, type IAutoScalingGroup } from "aws-cdk-lib/aws-autoscaling";
import { BaseService, type IBaseService } from "aws-cdk-lib/aws-ecs";
import { CfnManagedPolicy, type IRole } from "aws-cdk-lib/aws-iam";
import { Asset } from "aws-cdk-lib/aws-s3-assets";
import type { CfnFunction } from "aws-cdk-lib/aws-sam";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import type { IQueue } from "aws-cdk-lib/aws-sqs";
import { CfnInclude } from "aws-cdk-lib/cloudformation-include";
import { Construct } from "constructs";

/** One fleet, the queues that it works, and the promise that it keeps. */
export interface Scaler {
  /** What `status`, the metrics and the alarms call it. */
  readonly name: string;
  readonly queue: IQueue | IQueue[];
  /** The workers: an ECS service, or an Auto Scaling group. */
  readonly fleet: IBaseService | IAutoScalingGroup;
  /** The promise: from a message's arrival until it is finished. */
  readonly latency: Duration;
  /** A first guess at the time that one message takes. */
  readonly duration: Duration;
  /** The most workers. An ECS service needs it, since it has no maximum of its own. */
  readonly max?: number;
  /** The workers run under `backlog-scaler guard`. Their role is then granted what that needs. */
  readonly guard?: boolean;
  /** The role that `guard` runs with. By default the service's task role, or the group's role. */
  readonly workerRole?: IRole;
  /** Any other keys of a scaler, as in a configuration file: `{ shadow: true, startup: "45s" }`. */
  readonly settings?: Record<string, unknown>;
}

export interface BacklogScalerProps {
  readonly scalers: Scaler[];
  /** Any top-level keys of a configuration file: `{ interval: "10s" }`. */
  readonly settings?: Record<string, unknown>;
  /** Whom the alarms notify. */
  readonly alarmTopic?: ITopic;
  /** The command line from a release's archive, with the function's zip beside it. By default it is on the PATH. */
  readonly cli?: string;
  /** More flags for `backlog-scaler stack`: `["--dashboard", "--arm64"]`. */
  readonly flags?: string[];
}

/**
 * Deploys what `backlog-scaler stack` writes, with your constructs' names as its parameters.
 *
 * The logical ids stay as written, so that `status --stack` finds the function. A stack therefore has one of these.
 */
export class BacklogScaler extends Construct {
  /** The template's resources, by their logical ids. */
  readonly template: CfnInclude;

  private readonly parameters: Record<string, string> = {};

  constructor(scope: Construct, id: string, props: BacklogScalerProps) {
    super(scope, id);
    const config = { ...props.settings, scalers: props.scalers.map((scaler) => this.keysOf(scaler)) };
    if (props.alarmTopic) this.parameters.AlarmTopicArn = props.alarmTopic.topicArn;
    const folder = mkdtempSync(join(tmpdir(), "backlog-scaler-"));
    try {
      const templateFile = join(folder, "template.yaml");
      writeFileSync(templateFile, this.runStack(config, folder, props));
      this.template = new CfnInclude(this, "Template", { templateFile, parameters: this.parameters });
    } finally {
      rmSync(folder, { recursive: true });
    }
    // A condition cannot refer to a resource, which the topic may be.
    if (props.alarmTopic) this.template.getCondition("HasTopic").expression = Fn.conditionEquals("yes", "yes");
    this.uploadCode();
    this.grantGuards(props.scalers.filter((scaler) => scaler.guard));
  }

  private keysOf({ name, queue, fleet, latency, duration, max, guard, settings }: Scaler): object {
    return {
      name,
      sources: [{ sqs: { queue: [queue].flat().map((each) => this.addressOf(each)) } }],
      fleet:
        "serviceName" in fleet
          ? {
              ecs_service: {
                cluster: this.refer(fleet.cluster, fleet.cluster.clusterName),
                name: this.refer(fleet, fleet.serviceName),
              },
            }
          : { asg: { name: this.refer(fleet, fleet.autoScalingGroupName) } },
      control: "direct",
      latency: latency.toSeconds({ integral: false }),
      duration: duration.toSeconds({ integral: false }),
      max,
      ...settings,
      guard,
    };
  }

  /** An imported queue may be in another account or region, which only its ARN says. */
  private addressOf(queue: IQueue): string {
    const [name, { account, region }] = [this.refer(queue, queue.queueName), queue.env];
    return [account, region].some(Token.isUnresolved) ? name : `arn:aws:sqs:${region}:${account}:${name}`;
  }

  /** A name that is known only at deployment becomes a parameter. */
  private refer(owner: Construct, name: string): string {
    if (!Token.isUnresolved(name)) return name;
    // A hook's logical id comes from this one, so it must stay the same when other scalers come and go.
    const id = `Name${createHash("sha256").update(owner.node.path).digest("hex").slice(0, 8)}`;
    this.parameters[id] = name;
    return `\${${id}}`;
  }

  private runStack(config: object, folder: string, { cli = "backlog-scaler", flags = [] }: BacklogScalerProps): string {
    const [file, text] = [join(folder, "scalers.json"), JSON.stringify(config, null, 2)];
    if (Token.isUnresolved(text)) {
      throw new Error(`${this.node.path}: a name or a setting is known only at deployment; give it as plain text`);
    }
    writeFileSync(file, text);
    // Left to detect scalable targets, it would ask the account at every synth.
    const targets = flags.some((flag) => flag.startsWith("--scalable-targets")) ? [] : ["--scalable-targets=create"];
    const run = spawnSync(cli, ["stack", "--config", file, ...targets, ...flags], { encoding: "utf8", maxBuffer: 2e6 });
    if (run.error) {
      throw new Error(
        `${this.node.path}: cannot run ${cli} (${run.error.message}); put it on the PATH, or set \`cli\``,
      );
    }
    if (run.status !== 0) throw new Error(`${this.node.path}: ${run.stderr}in this configuration:\n${text}`);
    for (const note of run.stderr.split("\n").filter((line) => line && !line.includes("attach each guard policy"))) {
      Annotations.of(this).addInfo(note);
    }
    return run.stdout;
  }

  private uploadCode(): void {
    const lambda = this.template.getResource("Function") as CfnFunction;
    const path = String(lambda.codeUri);
    if (path.startsWith("s3://")) return;
    if (!path.endsWith(".zip")) {
      throw new Error(`${this.node.path}: the function's zip is not beside the command line; pass --code in \`flags\``);
    }
    const code = new Asset(this, "Code", { path: resolve(path) });
    lambda.codeUri = { bucket: code.s3BucketName, key: code.s3ObjectKey };
  }

  private grantGuards(guarded: Scaler[]): void {
    // `stack` writes one for each guarded scaler, in their order.
    const policies = this.template.node.children
      .filter(CfnManagedPolicy.isCfnManagedPolicy)
      .filter((policy) => policy.node.id.startsWith("GuardPolicyOf"));
    if (policies.length !== guarded.length) {
      throw new Error(`${this.node.path}: set \`guard\` on each guarded scaler, and not in \`flags\` or \`defaults\``);
    }
    policies.forEach((policy, place) => {
      const { name, queue, fleet, workerRole = roleOf(fleet) } = guarded[place] as Scaler;
      if (!workerRole) throw new Error(`${this.node.path}: the fleet of ${name} is imported, so give \`workerRole\``);
      // The policy names the fleet, so it is made later, and must name the role and not be named by it.
      policy.roles = [workerRole.roleName];
      // This lets the first workers start before that, and covers a queue's KMS key.
      for (const each of [queue].flat()) each.grantConsumeMessages(workerRole);
    });
  }
}

function roleOf(fleet: Scaler["fleet"]): IRole | undefined {
  if (fleet instanceof BaseService) return fleet.taskDefinition.taskRole;
  return fleet instanceof AutoScalingGroup ? fleet.role : undefined;
}
