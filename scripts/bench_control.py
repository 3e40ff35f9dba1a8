"""Runs `simulate` on a folder of traces, prints the figures, and fails if a goal is missed."""

import csv
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from simulation import DIRECT, Rule, Simulator, sidekiq

LONG_JOBS = {"latency": "60m", "startup": "8m", "longest": "40m", "duration": 680}
LONG_JOBS_QUEUE_LENGTH = "3"
COST_GOALS = {10: 0.915, 60: 1.00}


class Bench(Simulator):
    def __init__(self, binary: str, traces: Path) -> None:
        super().__init__(binary)
        self.traces = traces
        with (traces.parent / "baselines.csv").open() as file:
            self.baselines = list(csv.DictReader(file))

    def simulate(self, trace: str, interval: int, settings: Rule, length: str, *flags: str) -> dict[str, Rule]:
        return self.run(self.traces / f"{trace}.csv", settings, length, *flags, interval=interval)

    def every_trace(self, interval: int, *flags: str, **more: str) -> list[tuple[Rule, dict[str, Rule]]]:
        def run(row: Rule) -> tuple[Rule, dict[str, Rule]]:
            settings = {**DIRECT, "duration": row["duration"], **more}
            return row, self.simulate(row["trace"], interval, settings, row["keda_queue_length"], *flags)

        with ThreadPoolExecutor() as pool:
            return list(pool.map(run, self.baselines))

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
            "publish": {"scale_in": "gradual"},
            "retarget": {"control": {"retarget": {"policy": "a"}}, "scale_in": "gradual"},
            "direct": DIRECT,
        }
        for mode, settings in modes.items():
            ours = self.simulate("slowdown-day", 60, {"latency": "15m", "duration": 15, **settings}, "4")["configured"]
            print(f"  {mode:13} {ours['on_time']:7.2%} {ours['instance_minutes']:6.0f}")
            self.expect(mode != "retarget" or ours["on_time"] >= 0.97, "retarget on slowdown-day")

    def slack_is_used(self) -> None:
        print("\nThe long traces with on_time: 99%, every 60 s: on time; cost over tuned KEDA's")
        costs = []
        for row, rules in self.every_trace(60, on_time="99%"):
            trace, ours = row["trace"], rules["configured"]
            if "burst" not in trace:
                costs.append(ours["instance_minutes"] / float(row["keda_minutes"]))
                print(f"  {trace:13} {ours['on_time']:7.2%} {costs[-1]:6.2f}")
                self.expect(ours["on_time"] >= 0.99, f"on time on {trace} with on_time")
        print(f"  geometric mean        {statistics.geometric_mean(costs):6.3f}")
        self.expect(statistics.geometric_mean(costs) <= 1.0, "cost with on_time")

    def sidekiq_learns_the_duration(self) -> None:
        ours = self.simulate("slowdown-day", 60, {**DIRECT, "sources": [sidekiq()], "duration": 15}, "4")["configured"]
        print(f"\nslowdown-day on Sidekiq: {ours['on_time']:.2%} on time, {ours['instance_minutes']:.0f} minutes")
        self.expect(ours["on_time"] >= 0.99 and ours["instance_minutes"] <= 16_500, "slowdown-day on Sidekiq")

    def drain_loses_nothing(self) -> None:
        print("\nlong-jobs on Sidekiq, two to a worker, 30 s of grace: on time, jobs lost, cost over the work's own")
        with (self.traces / "long-jobs.csv").open() as file:
            work = sum(float(row["duration"]) for row in csv.DictReader(file)) / 60 / 2
        for scale_in in ("gradual", "when-idle", "drain"):
            settings = DIRECT | LONG_JOBS | {"sources": [sidekiq()], "concurrency": 2, "scale_in": scale_in}
            ours = self.simulate("long-jobs", 60, settings, "6", "--grace", "30s")["configured"]
            cost = ours["instance_minutes"] / work
            print(f"  {scale_in:13} {ours['on_time']:7.2%} {ours['lost']:4} {cost:6.2f}")
        self.expect(ours["lost"] == 0 and ours["on_time"] >= 0.99 and cost <= 1.38, "drain on long-jobs")
        settings = DIRECT | LONG_JOBS | {"sources": [sidekiq()], "concurrency": 2, "scale_in": None, "guard": True}
        ours = self.simulate("long-jobs", 60, settings, "6", "--grace", "30s")["configured"]
        cost = ours["instance_minutes"] / work
        print(f"  {'guarded':13} {ours['on_time']:7.2%} {ours['lost']:4} {cost:6.2f}")
        self.expect(ours["lost"] == 0 and ours["on_time"] >= 0.99 and cost <= 1.4, "guard with no queue on long-jobs")

    def guard_loses_nothing(self) -> None:
        print("\nlong-jobs on SQS, one to a worker, 30 s of grace: on time, jobs lost, cost over the work's own")
        with (self.traces / "long-jobs.csv").open() as file:
            work = sum(float(row["duration"]) for row in csv.DictReader(file)) / 60
        for scale_in, flags in (("gradual", ()), ("when-idle", ()), (None, ("--guard",))):
            settings = DIRECT | LONG_JOBS | {"scale_in": scale_in}
            ours = self.simulate("long-jobs", 60, settings, "6", "--grace", "30s", *flags)["configured"]
            cost = ours["instance_minutes"] / work
            print(f"  {scale_in or 'guarded':13} {ours['on_time']:7.2%} {ours['lost']:4} {cost:6.2f}")
        self.expect(ours["lost"] == 0 and ours["on_time"] >= 0.99 and cost <= 1.3, "guard on long-jobs")


def main() -> None:
    bench = Bench(sys.argv[1], Path(sys.argv[2]).resolve())
    bench.baselines_agree()
    bench.published_test_is_reproduced()
    for interval in COST_GOALS:
        bench.direct_keeps_the_promise(interval)
        bench.lost_memory_is_safe(interval)
    bench.retarget_follows_the_duration()
    bench.sidekiq_learns_the_duration()
    bench.slack_is_used()
    bench.drain_loses_nothing()
    bench.guard_loses_nothing()
    bench.conclude()


if __name__ == "__main__":
    main()
