"""Runs `direct` with `on_time: 99%` on the rough traces, and fails if a goal is missed.

Usage: bench_rough.py BINARY FOLDER
"""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from simulation import DIRECT, Rule, Simulator, sidekiq

TIERS = [("critical", 60, 3), ("default", 300, 20), ("low", 3600, 20)]


@dataclass
class Scenario:
    trace: str
    latency: int
    startup: int
    duration: int
    days_of_history: int
    goal: float
    interval: int = 60
    settings: Rule = field(default_factory=dict)


def tiers() -> Rule:
    sources = [{"sqs": {"queue": name, "latency": latency, "duration": seconds}} for name, latency, seconds in TIERS]
    return {"sources": sources, "concurrency": 4}


SCENARIOS = [
    Scenario("tight-smooth", 60, 90, 15, 1, 0.95),
    Scenario("tight-noisy", 60, 90, 10, 1, 1.6),
    Scenario("tight-noisy", 60, 90, 10, 1, 1.1, interval=10),
    Scenario("hourly", 120, 180, 10, 3, 1.2),
    Scenario("nightly", 120, 180, 10, 3, 1.3),
    Scenario("booked", 120, 180, 10, 0, 0.065, settings={"sources": [sidekiq()]}),
    Scenario("tiers", 60, 90, 20, 0, 1.0, settings=tiers()),
]


def main() -> None:
    simulator, folder = Simulator(sys.argv[1]), Path(sys.argv[2]).resolve()
    with (folder / "baselines.csv").open() as file:
        baselines = {row["trace"]: row for row in csv.DictReader(file)}

    def run(scenario: Scenario) -> Rule:
        times = {"latency": scenario.latency, "startup": scenario.startup, "duration": scenario.duration}
        settings = {**DIRECT, "on_time": "99%", "concurrency": 2, **times, **scenario.settings}
        flags = f"--rough --forget-every 2h --history {scenario.days_of_history}d".split()
        length = baselines[scenario.trace]["keda_queue_length"].split()[0]
        trace = folder / f"{scenario.trace}.csv"
        return simulator.run(trace, settings, length, *flags, interval=scenario.interval)["configured"]

    print("\nOn time (tuned KEDA's), minutes (tuned KEDA's), cost (goal), alarms")
    with ThreadPoolExecutor() as pool:
        for scenario, ours in zip(SCENARIOS, pool.map(run, SCENARIOS), strict=True):
            keda, name = baselines[scenario.trace], f"{scenario.trace} at {scenario.interval} s"
            cost = ours["instance_minutes"] / float(keda["keda_minutes"])
            shares = f"{ours['on_time']:7.2%} ({float(keda['keda_on_time']):6.1%})"
            minutes = f"{ours['instance_minutes']:6.0f} ({keda['keda_minutes']:>5})"
            print(f"  {name:21} {shares} {minutes} {cost:6.3f} ({scenario.goal})", *ours["codes"])
            simulator.expect(ours["on_time"] >= 0.99 and cost <= scenario.goal, name)
    simulator.conclude()


if __name__ == "__main__":
    main()
