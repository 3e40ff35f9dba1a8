"""Deploys the real template to an emulator, and reads the function's metric back."""

import subprocess
import tempfile

import emulator

MESSAGES, INSTANCES = 200, 2


def say(text: str) -> None:
    print(f"==> {text}", flush=True)


def main() -> None:
    say("Starting the emulator on loopback")
    with emulator.running(), tempfile.TemporaryDirectory() as built:
        say("Compiling the function. The first time takes about ten minutes on two cores.")
        # sam build would do this too, but shows no progress.
        subprocess.run(["cargo", "lambda", "build", "--release", "--bin", "backlog-scaler-lambda"], check=True)
        say("sam build")
        subprocess.run(["sam", "build", "--build-dir", built], check=True, stdout=subprocess.DEVNULL)
        say(f"Creating a queue of {MESSAGES} messages and a group of {INSTANCES} instances")
        emulator.create_queue("jobs", MESSAGES)
        emulator.create_group("workers", INSTANCES)
        say("sam deploy")
        parameters = ["QueueName=jobs", "AutoScalingGroupName=workers", "TargetMessagesPerInstance=30"]
        emulator.deploy("demo", "--template", f"{built}/template.yaml", "--parameter-overrides", *parameters)
        say("Waiting for the schedule, which fires once a minute")
        value = emulator.first_value("BacklogPerInstance", "demo")
    print(f"\nBacklogPerInstance, read back from CloudWatch: {value:g}")
    if value != MESSAGES / INSTANCES:
        raise SystemExit(f"It should be {MESSAGES / INSTANCES:g}.")


if __name__ == "__main__":
    main()
