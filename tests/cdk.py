"""Uses the CDK construct from its archive, outside the checkout: synthesizes, lints, and deploys to the emulator.

Usage: cdk.py FOLDER, which holds the command line's archive and the construct's.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import boto3
import emulator

dist, checkout = Path(sys.argv[1]).resolve(), Path.cwd()


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout


def cdk(app, *arguments):
    run("node_modules/.bin/cdk", "--app", f"node {app}/app.js", "--no-notices", "--no-version-reporting", *arguments)


def install():
    """With the versions in the lock file. The apps are compiled against the archive's own types."""
    run("tar", "-xzf", next(dist.glob("*.tar.gz")), "--strip-components=1")
    os.environ["PATH"] = os.pathsep.join([os.getcwd(), *os.get_exec_path()])
    for name in ["package.json", "package-lock.json", "example/app.ts", "test/app.ts"]:
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(checkout / "cdk" / name, name)
    run("npm", "pkg", "set", "name=shop")
    run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", next(dist.glob("*.tgz")))
    options = ["--strict", "--skipLibCheck", "--module", "node16", "--types", "node"]
    run("node_modules/.bin/tsc", *options, "example/app.ts", "test/app.ts")


def synthesize(app, stack, *arguments):
    cdk(app, "synth", *arguments)
    template = Path(f"cdk.out/{stack}.template.json")
    # CDK's own resources have needless DependsOn (W3005). With a topic, the condition HasTopic is always true (W8003).
    run(checkout / ".tools/dev/bin/cfn-lint", template, "--ignore-checks", "W3005", "W8003")
    return json.loads(template.read_text())["Resources"]


def check_groups():
    resources = synthesize("test", "groups")
    (hook,) = [it["Properties"] for it in resources.values() if it["Type"].endswith("LifecycleHook")]
    assert "WorkersASG" in json.dumps(hook["AutoScalingGroupName"])
    assert resources["GuardPolicyOfOwn"]["Properties"]["Roles"][0]["Ref"].startswith("WorkersInstanceRole")
    assert resources["TroubleAlarm"]["Properties"]["AlarmActions"][0]["Ref"].startswith("Pager")
    assert "sqs:eu-west-1:210987654321:theirs" in json.dumps(resources["Role"])
    assert resources["SilenceAlarm"]["Properties"]["WarmUpConfiguration"]
    causes = {"key": "did you mean `startup`", "token": "plain text", "role": "`workerRole`", "cli": "on the PATH"}
    for mistake, cause in causes.items():
        context = {"CDK_CONTEXT_JSON": json.dumps({"mistake": mistake})}
        failed = subprocess.run(["node", "test/app.js"], env=os.environ | context, capture_output=True, text=True)
        assert failed.returncode and "Error: groups/Scaler: " in failed.stderr, failed.stderr
        assert cause in failed.stderr.split("Error: groups/Scaler: ")[1], failed.stderr


def check_the_move():
    # The emulator has no Application Auto Scaling, so the first step is not deployed.
    before, after = synthesize("example", "shop"), synthesize("example", "shop", "--context", "live=yes")
    assert "ScalableTarget" in json.dumps(before) and "ApplicationAutoScaling" not in json.dumps(after)
    assert "ecs:UpdateService" not in json.dumps(before["Role"])
    cdk("example", "bootstrap")
    cdk("example", "deploy", "--context", "live=yes", "--require-approval", "never")

    sqs, ecs, iam = boto3.client("sqs"), boto3.client("ecs"), boto3.client("iam")
    made = boto3.client("cloudformation").describe_stack_resources(StackName="shop")["StackResources"]

    def named(start, kind):
        ours = [it for it in made if it["LogicalResourceId"].startswith(start) and it["ResourceType"].endswith(kind)]
        return ours[0]["PhysicalResourceId"]

    for _ in range(60):
        sqs.send_message(QueueUrl=named("thumbnails", "Queue"), MessageBody="job")
    tick = json.load(boto3.client("lambda").invoke(FunctionName=named("Function", "Function"))["Payload"])
    assert [scaler["waiting"] for scaler in tick.get("scalers", [])] == [60, 0], tick
    service = named("thumbnails", "Service")
    (service,) = ecs.describe_services(cluster=named("Cluster", "Cluster"), services=[service])["services"]
    assert service["desiredCount"] == tick["scalers"][0]["wanted"] > 1, tick
    for scaler in ["thumbnails", "exports"]:
        role = named(f"{scaler}QueueProcessingTaskDefTaskRole", "Role")
        attached = iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
        assert [policy["PolicyArn"] for policy in attached] == [named(f"GuardPolicyOf{scaler.title()}", "Policy")]
    assert "thumbnails" in run("backlog-scaler", "run", "--dry-run", "--stack", "shop")


with emulator.running(), tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ |= {"CDK_DISABLE_CLI_TELEMETRY": "true", "CDK_DISABLE_VERSION_CHECK": "true", "CDK_HOME": folder}
    install()
    check_groups()
    check_the_move()

print("The construct synthesized, deployed, and scaled a service.")
