"""What the control benchmarks share: running `simulate`, and keeping count of missed goals."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Rule = dict[str, Any]
DIRECT: Rule = {"control": "direct", "scale_in": "gradual"}


def sidekiq(queue: str = "a") -> Rule:
    return {"redis": {"url": "redis://localhost", "layout": "sidekiq", "queue": queue}}


class Simulator:
    def __init__(self, binary: str) -> None:
        self.binary = binary
        self.missed: list[str] = []

    def run(self, trace: Path, settings: Rule, length: object, *flags: str, interval: int = 60) -> dict[str, Rule]:
        """Each rule's results, by its name."""
        scaler = {"name": "a", "sources": [{"sqs": {"queue": "a"}}], "fleet": {"asg": {"name": "a"}}}
        scaler |= {"latency": "300", "startup": "90", "min": "0", "max": "1000", **settings}
        with tempfile.NamedTemporaryFile("w") as config:
            json.dump({"interval": interval, "scalers": [scaler]}, config)
            config.flush()
            command = [self.binary, "simulate", "--json", "--config", config.name, "--queue-length", str(length)]
            output = subprocess.check_output([*command, "--trace", trace, *flags])
        return {rule["rule"]: rule for rule in json.loads(output)["rules"]}

    def expect(self, holds: bool, goal: str) -> None:
        if not holds:
            self.missed.append(goal)

    def conclude(self) -> None:
        if self.missed:
            sys.exit("\nMissed:\n  " + "\n  ".join(self.missed))
        print("\nEvery goal is met.")
