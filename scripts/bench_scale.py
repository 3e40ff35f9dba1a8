"""Runs 1,000 `direct` scalers against an endpoint that throttles CloudWatch, and fails if a goal is missed.

Usage: bench_scale.py FUNCTION
"""

import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench_endpoint import Headers, Throttled, answer, listen
from lambda_driver import Function
from loopback import aws_variables, free_port

SCALERS, READS_A_SECOND, DELAY = 1000, 400, 0.02
MOST_MIB, MOST_QUIET_CALLS = 72, 1500


class Account:
    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.waiting, self.running = 0, 2
        self.tokens, self.refilled = float(READS_A_SECOND), time.monotonic()

    async def handle(self, path: str, headers: Headers, body: bytes) -> tuple[Headers, bytes]:
        self.calls["all"] += 1
        self.calls["resizes"] += b"SetDesiredCapacity" in body
        if path.endswith("GetMetricStatistics"):
            now = time.monotonic()
            self.tokens, self.refilled = min(READS_A_SECOND, self.tokens + (now - self.refilled) * READS_A_SECOND), now
            self.calls["reads"] += 1
            if self.tokens < 1:
                self.calls["throttled"] += 1
                raise Throttled
            self.tokens -= 1
        await asyncio.sleep(DELAY)
        return answer(path, headers, body, self.waiting, self.running)


async def run(binary: str, config: Path) -> list[str]:
    account, port, missed = Account(), free_port(), []
    variables = aws_variables(f"http://127.0.0.1:{port}") | {"CONFIG": f"file:{config}"}
    print(f"{'tick':16} {'seconds':>7} {'calls':>6} {'reads':>6} {'throttled':>9} {'resizes':>7} {'MiB':>5}")
    async with await listen(account.handle, port), Function([binary], variables) as function:
        for name, waiting in [("cold", 0), *[("quiet", 0)] * 3, ("every queue full", 500)]:
            account.calls.clear()
            account.waiting, started = waiting, time.perf_counter()
            seconds, calls = await function.invoke() - started, account.calls
            counts = f"{calls['all']:6} {calls['reads']:6} {calls['throttled']:9} {calls['resizes']:7}"
            print(f"{name:16} {seconds:7.1f} {counts} {function.peak_mib():5.1f}")
            if name == "quiet" and calls["all"] > MOST_QUIET_CALLS:
                missed.append(f"{MOST_QUIET_CALLS} calls in a quiet tick")
            if calls["resizes"] != (SCALERS if waiting else 0):
                missed.append(f"the resizes of the tick {name!r}")
        return missed + [f"{MOST_MIB} MiB"] * (function.peak_mib() > MOST_MIB)


def main() -> None:
    settings = {"control": "direct", "scale_in": "gradual", "latency": 300, "duration": 25, "startup": 90}
    names = [f"s{number}" for number in range(SCALERS)]
    scalers = [{"name": n, "sources": [{"sqs": {"queue": n}}], "fleet": {"asg": {"name": n}}} for n in names]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "many.json")
        config.write_text(json.dumps({"defaults": settings, "scalers": scalers}))
        missed = asyncio.run(run(sys.argv[1], config))
    if missed:
        sys.exit("Missed: " + "; ".join(missed))
    print("Every scaler succeeded at every tick, and every goal is met.")


if __name__ == "__main__":
    main()
