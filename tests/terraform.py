"""Has OpenTofu validate what `stack --format terraform` writes for every example, and apply one to moto.

Usage: terraform.py CLI
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import boto3
from loopback import aws_variables, free_port, server

cli, tools = str(Path(sys.argv[1]).resolve()), Path(".tools/tofu").resolve()
EXAMPLES = [*Path("examples").glob("*.yaml"), Path("examples/ecs/scalers.yaml")]
GUARDED = [Path("examples/gpu-spot.yaml"), Path("examples/three-scalers.yaml"), Path("examples/ecs/scalers.yaml")]
TAGS = '-var=tags={team="shop"}'
AWKWARD = 'a "${file("/x")}" %{ if true }$${b} \\n #'


def tofu(folder, *arguments):
    command = ["timeout", "--signal=KILL", "240", tools / "bin/tofu", *arguments, "-no-color"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, f"tofu {arguments[0]}: {result.stdout}{result.stderr}"


def write(folder, config, *flags):
    folder.mkdir(exist_ok=True)
    command = [cli, "stack", "--format", "terraform", "--config", config, "--dashboard", *flags]
    (folder / "main.tf").write_bytes(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def validate_examples(root):
    """As modules of one configuration, so that the provider starts once."""
    modules = []
    for number, example in enumerate(EXAMPLES):
        write(root / f"m{number}", example, *(["--guard"] if example in GUARDED else []))
        blocks = (root / f"m{number}/main.tf").read_text().split("\nvariable ")[1:]
        required = [block.split('"')[1] for block in blocks if "  default " not in block.split("\n}")[0]]
        inputs = "".join(f"{name} = 1\n" for name in required)
        modules.append(f'module "m{number}" {{\nsource = "./m{number}"\n{inputs}}}\n')
    tofu(root, "fmt", "-check", "-diff", "-recursive")
    (root / "main.tf").write_text("".join(modules))
    tofu(root, "init", f"-plugin-dir={tools}/plugins")
    tofu(root, "validate")
    print(f"{len(EXAMPLES)} examples are valid.")


def apply_and_destroy(root):
    autoscaling, functions, ecs = boto3.client("autoscaling"), boto3.client("lambda"), boto3.client("ecs")
    autoscaling.create_launch_configuration(LaunchConfigurationName="a", ImageId="ami-0", InstanceType="t3.micro")
    bounds = {"MinSize": 0, "MaxSize": 5, "AvailabilityZones": ["us-east-1a"]}
    autoscaling.create_auto_scaling_group(AutoScalingGroupName="workers", LaunchConfigurationName="a", **bounds)
    ecs.create_cluster(clusterName="shop")
    ecs.register_task_definition(family="a", containerDefinitions=[{"name": "a", "image": "a", "memory": 128}])
    ecs.create_service(cluster="shop", serviceName="a", taskDefinition="a", desiredCount=0)
    # moto cannot list a scalable target's tags, so the provider could not create one.
    address = {"ResourceId": "service/shop/a", "ScalableDimension": "ecs:service:DesiredCount"}
    scaling = boto3.client("application-autoscaling")
    scaling.register_scalable_target(ServiceNamespace="ecs", **address, MinCapacity=0, MaxCapacity=9)
    queue, service = {"sqs": {"queue": "jobs"}}, {"ecs_service": {"cluster": "${Cluster}", "name": "a"}}
    # Nor does it give a group's policy back as it was written, so the group is under `direct`.
    direct = {"control": "direct", "scale_in": "gradual", "latency": "5m", "duration": 25}
    scalers = [
        {"name": AWKWARD, "sources": queue, "fleet": service, "target": 5, "max": 9, "health": True},
        {"name": "group", "sources": queue, "fleet": {"asg": {"name": "workers"}}, **direct},
    ]
    (root / "scalers.json").write_text(json.dumps({"holds": "/holds", "scalers": scalers}))
    with zipfile.ZipFile(root / "backlog-scaler-lambda.zip", "w") as code:
        code.writestr("bootstrap", "")
    write(root, root / "scalers.json", "--code", "backlog-scaler-lambda.zip", "--scalable-targets", "existing")
    # Nor does it keep a function's logging settings.
    ignored = {"resource": {"aws_lambda_function": {"function": {"lifecycle": {"ignore_changes": ["logging_config"]}}}}}
    (root / "override.tf.json").write_text(json.dumps(ignored))
    (root / "terraform.tfvars").write_text('cluster = "shop"')

    tofu(root, "init", f"-plugin-dir={tools}/plugins")
    tofu(root, "apply", "-auto-approve", TAGS)
    tofu(root, "plan", "-detailed-exitcode", TAGS)
    assert functions.get_function(FunctionName="backlog-scaler")["Tags"] == {"team": "shop"}
    deployed = functions.get_function_configuration(FunctionName="backlog-scaler")["Environment"]["Variables"]
    (policy,) = scaling.describe_scaling_policies(ServiceNamespace="ecs")["ScalingPolicies"]
    metric = policy["TargetTrackingScalingPolicyConfiguration"]["CustomizedMetricSpecification"]
    assert metric["Dimensions"][0]["Value"] == AWKWARD
    read_back = subprocess.run([cli, "run", "--dry-run", "--json"], env=os.environ | deployed, capture_output=True)
    assert json.loads(read_back.stdout)["scalers"][0]["name"] == AWKWARD

    tofu(root, "destroy", "-auto-approve")
    assert not functions.list_functions()["Functions"]
    assert not scaling.describe_scaling_policies(ServiceNamespace="ecs")["ScalingPolicies"]
    print("One was applied, planned no change, and was destroyed.")


port = free_port()
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(aws_variables(f"http://127.0.0.1:{port}"))
with server([".tools/moto/bin/moto_server", "-H", "127.0.0.1", "-p", str(port)], port):
    for check in (validate_examples, apply_and_destroy):
        with tempfile.TemporaryDirectory() as folder:
            check(Path(folder))
