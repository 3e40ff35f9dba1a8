"""Uses the command line's archive outside the checkout, with no Rust: simulates, and deploys to the emulator.

First it builds and deploys template.yaml with SAM.

Usage: deploy_stacks.py ARCHIVE
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import boto3
import emulator

archive, checkout = Path(sys.argv[1]).resolve(), Path.cwd()
subprocess.run(["shasum", "--check", "--quiet", "SHA256SUMS"], cwd=archive.parent, check=True)
cli = f"./{archive.name.removesuffix('.tar.gz')}/backlog-scaler"


def deploy(stack, config, folder):
    template = Path(folder, f"{stack}.yaml")
    template.write_bytes(subprocess.check_output([cli, "stack", "--config", config, "--dashboard"]))
    # E1029 takes a name that looks like a variable for a forgotten Fn::Sub.
    subprocess.run([checkout / ".tools/dev/bin/cfn-lint", template, "--ignore-checks", "E1029"], check=True)
    emulator.deploy(stack, "--template", str(template))


def check_contents(unpacked):
    notices = (unpacked / "THIRD-PARTY-NOTICES").read_bytes()
    assert all(words in notices for words in [b"\naws-lc-sys ", b"\ntokio ", b"Tokio Contributors"])
    assert b"\nproptest " not in notices
    assert zipfile.ZipFile(unpacked / "backlog-scaler-lambda-x86_64.zip").read("THIRD-PARTY-NOTICES") == notices
    version = subprocess.check_output([cli, "--version"], text=True).split()[1]
    assert (unpacked / "CHANGELOG.md").read_text().split("\n## ")[1].split()[0] == version
    assert json.loads((checkout / "cdk/package.json").read_text())["version"] == version
    if sys.platform == "linux":
        (copy,) = [line for line in (unpacked / "Dockerfile").read_text().splitlines() if line.startswith("COPY")]
        assert all((unpacked / name).is_file() for name in copy.split()[1:-1])


with emulator.running(), tempfile.TemporaryDirectory() as folder:
    # The archive's build of the function is reused.
    subprocess.run(["sam", "build", "--build-dir", f"{folder}/built"], check=True, stdout=subprocess.DEVNULL)
    emulator.create_queue("jobs", 200)
    emulator.create_group("workers", 2)
    parameters = ["QueueName=jobs", "AutoScalingGroupName=workers", "TargetMessagesPerInstance=30"]
    emulator.deploy("one", "--template", f"{folder}/built/template.yaml", "--parameter-overrides", *parameters)

    os.chdir(folder)
    os.environ["PATH"] = os.pathsep.join(p for p in os.get_exec_path() if not shutil.which("cargo", path=p))
    subprocess.run(["tar", "-xzf", archive], check=True)
    check_contents(Path(cli).parent)
    if sys.platform == "linux":
        scripts = {"PYTHONPATH": str(checkout / "scripts")}
        subprocess.run([sys.executable, checkout / "tests/static_binary.py", cli], env=os.environ | scripts, check=True)
    assert b"519 s" in subprocess.check_output([cli, "simulate"])

    for queue, messages in {"thumbnails": 200, "exports": 30, "exports-urgent": 10, "dead-letters": 3}.items():
        emulator.create_queue(queue, messages)
    emulator.create_group("thumbnail-workers", 2)
    emulator.create_group("export-workers", 0)
    deploy("three", checkout / "examples/three-scalers.yaml", folder)

    # Too many for the environment, and with names that YAML or Fn::Sub could take for something else.
    names = ["no", "1:30", "2010-09-09", "${AWS::Region}", "it's: #1", "0o17"] + [f"queue-{n}" for n in range(54)]
    scalers = []
    for number, name in enumerate(names):
        emulator.create_queue(f"q{number}", 4)
        emulator.create_group(f"g{number}", 2)
        wiring = {"sources": [{"sqs": {"queue": f"q{number}"}}], "fleet": {"asg": {"name": f"g{number}"}}}
        scalers.append({"name": name, "target": 10, **wiring})
    Path(folder, "sixty.json").write_text(json.dumps({"scalers": scalers}))
    deploy("sixty", f"{folder}/sixty.json", folder)

    assert emulator.first_value("BacklogPerInstance", "one") == 100
    assert emulator.first_value("BacklogPerInstance", "thumbnails") == 100
    assert emulator.first_value("BacklogPerInstance", "exports") == 40
    assert emulator.first_value("QueueSize", "dead-letters") == 3
    assert [emulator.first_value("BacklogPerInstance", name) for name in names] == [2] * 60
    groups = boto3.client("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=["export-workers"])
    # 40 messages, of which a new worker starts 5.55 in time.
    assert groups["AutoScalingGroups"][0]["DesiredCapacity"] == 8

print("template.yaml and both generated stacks deployed and published.")
