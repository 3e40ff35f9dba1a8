"""Runs `simulate` on a folder of traces, prints the figures, and fails if a goal is missed."""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Rule = dict[str, Any]
DIRECT = {"control": "direct", "scale_in": "gradual"}
LONG_JOBS = {"latency": "60m", "startup": "8m", "longest": "40m", "duration": 680}
LONG_JOBS_QUEUE_LENGTH = "3"
COST_GOALS = {10: 0.90, 60: 1.00}


class Bench:
    def __init__(self, binary: str, traces: Path) -> None:
        self.binary = binary
        self.traces = traces
        self.missed: list[str] = []
        with (traces.parent / "baselines.csv").open() as file:
            self.baselines = list(csv.DictReader(file))

    def simulate(self, trace: str, interval: int, settings: Rule, length: str, *flags: str) -> dict[str, Rule]:
        scaler = {"name": "a", "sources": [{"sqs": {"queue": "a"}}], "fleet": {"asg": {"name": "a"}}}
        scaler |= {"latency": "300", "startup": "90", "min": "0", "max": "1000", **settings}
        with tempfile.NamedTemporaryFile("w") as config:
            json.dump({"interval": interval, "scalers": [scaler]}, config)
            config.flush()
            command = [self.binary, "simulate", "--json", "--config", config.name, "--queue-length", length]
            output = subprocess.check_output([*command, "--trace", self.traces / f"{trace}.csv", *flags])
        return {rule["rule"]: rule for rule in json.loads(output)["rules"]}

    def every_trace(self, interval: int, *flags: str) -> list[tuple[Rule, dict[str, Rule]]]:
        def run(row: Rule) -> tuple[Rule, dict[str, Rule]]:
            settings = {**DIRECT, "duration": row["duration"]}
            return row, self.simulate(row["trace"], interval, settings, row["keda_queue_length"], *flags)

        with ThreadPoolExecutor() as pool:
            return list(pool.map(run, self.baselines))

    def expect(self, holds: bool, goal: str) -> None:
        if not holds:
            self.missed.append(goal)

    def baselines_agree(self) -> None:
        print("\nThe usual rules here (and in baselines.csv): on time, instance-minutes")
        for row, rules in self.every_trace(60):
            cells = []
            for name in ("recipe", "keda"):
                on_time, minutes = rules[name]["on_time"], rules[name]["instance_minutes"]
                their_on_time, their_minutes = float(row[f"{name}_on_time"]), float(row[f"{name}_minutes"])
                cells.append(f"{name} {on_time:6.1%} ({their_on_time:6.1%}) {minutes:6.0f} ({their_minutes:6.0f})")
                close = (
                    abs(on_time - their_on_time) <= 0.05 * their_on_time and abs(minutes / their_minutes - 1) <= 0.05
                )
                self.expect(close, f"{name} within 5 % of the baseline on {row['trace']}")
            print(f"  {row['trace']:13}", *cells, sep="   ")

    def published_test_is_reproduced(self) -> None:
        print("\nAWS's published test, by the recipe with min: 1")
        for duration, expected in ((25, (4, 519)), (50, (8, 569))):
            recipe = self.simulate(f"burst-{duration}s", 60, {**DIRECT, "duration": duration, "min": 1}, "1")["recipe"]
            found = (recipe["peak"], round(recipe["worst_seconds"]))
            print(f"  {duration} s: {found[0]} instances, {found[1]} s")
            self.expect(found == expected, f"AWS's {duration} s test gives {expected}")

    def direct_keeps_the_promise(self, interval: int) -> None:
        print(f"\ndirect every {interval} s: on time; cost and launches over tuned KEDA's")
        costs = []
        for row, rules in self.every_trace(interval):
            trace, ours = row["trace"], rules["configured"]
            costs.append(ours["instance_minutes"] / float(row["keda_minutes"]))
            launches = ours["launches"] / int(row["keda_launches"])
            print(f"  {trace:13} {ours['on_time']:7.2%} {costs[-1]:6.2f} {launches:6.2f}")
            self.expect(ours["on_time"] >= (1 if "burst" in trace else 0.99), f"on time on {trace} at {interval} s")
            self.expect(launches <= 2 or "day" not in trace, f"launches on {trace} at {interval} s")
        mean = statistics.geometric_mean(costs)
        print(f"  geometric mean        {mean:6.3f}")
        self.expect(mean <= COST_GOALS[interval], f"cost at {interval} s")

        rules = self.simulate("long-jobs", interval, DIRECT | LONG_JOBS, LONG_JOBS_QUEUE_LENGTH)
        ours = rules["configured"]
        cost = ours["instance_minutes"] / rules["keda"]["instance_minutes"]
        print(f"  {'long-jobs':13} {ours['on_time']:7.2%} {cost:6.2f}")
        self.expect(ours["on_time"] >= 0.99 and cost <= 1.15, f"long-jobs at {interval} s")

    def lost_memory_is_safe(self, interval: int) -> None:
        for every, goal in (("2h", 0.99), ("1m", 0.97)):
            runs = [rules["configured"] for _, rules in self.every_trace(interval, "--forget-every", every)]
            worst, left = min(run["on_time"] for run in runs), sum(run["final_capacity"] for run in runs)
            print(f"  memory lost every {every}: at worst {worst:.2%} on time; {left} workers left at the end")
            self.expect(worst >= goal and left == 0, f"memory lost every {every} at {interval} s")

    def retarget_follows_the_duration(self) -> None:
        print("\nslowdown-day with a latency of 15m: on time, instance-minutes")
        modes: dict[str, Rule] = {
            "publish": {},
            "retarget": {"control": {"retarget": {"policy": "a"}}},
            "direct": DIRECT,
        }
        for mode, settings in modes.items():
            ours = self.simulate("slowdown-day", 60, {"latency": "15m", "duration": 15, **settings}, "4")["configured"]
            print(f"  {mode:13} {ours['on_time']:7.2%} {ours['instance_minutes']:6.0f}")
            self.expect(mode != "retarget" or ours["on_time"] >= 0.97, "retarget on slowdown-day")


def main() -> None:
    bench = Bench(sys.argv[1], Path(sys.argv[2]).resolve())
    bench.baselines_agree()
    bench.published_test_is_reproduced()
    for interval in COST_GOALS:
        bench.direct_keeps_the_promise(interval)
        bench.lost_memory_is_safe(interval)
    bench.retarget_follows_the_duration()
    if bench.missed:
        sys.exit("\nMissed:\n  " + "\n  ".join(bench.missed))
    print("\nEvery goal is met.")


if __name__ == "__main__":
    main()
