"""Runs `direct` and KEDA's rule through ten mishaps at several rates and timings, and fails if a goal is missed.

Usage: bench_mishaps.py BINARY [FIRST_SEED]
"""

import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from simulation import DIRECT, Rule, Simulator

Messages = list[tuple[float, float]]

# How much work there is, and how many seconds later than usual it comes.
VARIANTS = [(1.0, 1), (1.0, 0), (0.5, 23), (2.0, 41), (4.0, 59), (1.5, 190)]
MOST_COST = 1.35
MOST_MEAN_COST = 0.90
SHORT_BURST_PEAK = 45


@dataclass
class Mishap:
    name: str
    messages: Messages
    flags: str = ""
    settings: Rule = field(default_factory=dict)
    queue_length: int = 6
    # How far it may fall short of KEDA's share on time, and the share that it must reach in any case.
    allowance: float = 0.03
    floor: float | None = None
    code: str | None = None


def mishaps(scale: float, shift: int, dice: random.Random) -> Iterator[Mishap]:
    def burst(count: float, at: float, seconds: float | None = None) -> Messages:
        return [(at + shift, seconds or dice.uniform(20, 30)) for _ in range(round(count * scale))]

    def steady() -> Messages:
        messages, at = [], 0.0
        while (at := at + dice.expovariate(24 * scale / 60)) < 90 * 60:
            messages.append((at, dice.uniform(20, 30)))
        return messages

    def ceiling(slots: int) -> str:
        return f"--ceiling {round(slots * scale)}"

    yield Mishap("calm", steady())
    yield Mishap("outage", steady(), f"--outage {1800 + shift}..{3000 + shift}", allowance=0.06, code="failing")
    yield Mishap("poison", steady(), "--poison 5% --visibility 600")
    yield Mishap("saturated", steady() + burst(300, 1800), ceiling(16), allowance=0.06, code="saturated")
    yield Mishap("overloaded", steady(), ceiling(8), allowance=0.06, code="saturated")
    yield Mishap("slow-then-burst", [(1, 1200), *burst(200, 600)])
    yield Mishap("dead-worker", [(1, 25), (400, 25), *burst(200, 1200)], "--dead-worker 0")
    yield Mishap("short-burst", burst(2000, 0, 3), "", {"duration": 3, "startup": 60, "min": 1}, 70)
    yield Mishap("blip", burst(300, 0, 1), "", {"latency": 60, "duration": 1, "min": round(10 * scale)}, 25)
    batches = [message for turn in range(8) for message in burst(100, turn * 5400)]
    yield Mishap("slow-boot", batches, "--real-startup 270", {"latency": "10m"}, 10, floor=0.93)


def simulate(simulator: Simulator, mishap: Mishap) -> dict[str, Rule]:
    with tempfile.NamedTemporaryFile("w") as trace:
        trace.write("arrival,duration\n" + "".join(f"{at:.2f},{seconds:.2f}\n" for at, seconds in mishap.messages))
        trace.flush()
        settings = {**DIRECT, "duration": 25, **mishap.settings}
        flags = f"--forget-every 2h {mishap.flags}".split()
        return simulator.run(Path(trace.name), settings, mishap.queue_length, *flags)


def judge(simulator: Simulator, mishap: Mishap, variant: str, ours: Rule, keda: Rule) -> None:
    def expect(holds: bool, goal: str) -> None:
        simulator.expect(holds, f"{mishap.name} {variant}: {goal}")

    cost = ours["instance_minutes"] / keda["instance_minutes"]
    expect(cost <= MOST_COST, f"a cost of {cost:.2f}")
    expect(ours["on_time"] >= (mishap.floor or keda["on_time"] - mishap.allowance), f"{ours['on_time']:.1%} on time")
    expect(mishap.code is None or mishap.code in ours["codes"], f"the code {mishap.code}")
    expect(mishap.name not in ("calm", "poison") or not ours["codes"], f"no alarm, but {ours['codes']}")


def main() -> None:
    simulator, first_seed = Simulator(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    for seed, (scale, shift) in enumerate(VARIANTS, first_seed):
        variant = f"at {scale} times the work, {shift} s later"
        print(f"\n{variant}: on time (KEDA's), minutes (KEDA's), cost, peak, alarms")
        cases, costs = list(mishaps(scale, shift, random.Random(seed))), []
        with ThreadPoolExecutor() as pool:
            results = list(pool.map(lambda mishap: simulate(simulator, mishap), cases))
        for mishap, rules in zip(cases, results, strict=True):
            ours, keda = rules["configured"], rules["keda"]
            costs.append(ours["instance_minutes"] / keda["instance_minutes"])
            shares = f"{ours['on_time']:7.1%} ({keda['on_time']:6.1%})"
            minutes = f"{ours['instance_minutes']:6.0f} ({keda['instance_minutes']:5.0f})"
            print(f"  {mishap.name:16} {shares} {minutes} {costs[-1]:5.2f} {ours['peak']:4}", *ours["codes"])
            judge(simulator, mishap, variant, ours, keda)
        mean = statistics.geometric_mean(costs)
        print(f"  geometric mean {mean:37.2f}")
        simulator.expect(mean <= MOST_MEAN_COST, f"a mean cost of {mean:.2f} {variant}")

    def peak(phase: int) -> int:
        (burst,) = (mishap for mishap in mishaps(1, phase, random.Random(0)) if mishap.name == "short-burst")
        return int(simulate(simulator, burst)["configured"]["peak"])

    highest = max(map(peak, range(60)))
    print(f"\nshort-burst at each second of a minute: {highest} workers at most")
    simulator.expect(highest <= SHORT_BURST_PEAK, "the peak of short-burst")

    def raises_alarm(seed: int) -> bool:
        calm = next(mishaps(1, 0, random.Random(seed)))
        rules = simulate(simulator, Mishap("rare-poison", calm.messages, "--poison 0.5% --visibility 600"))
        return bool(rules["configured"]["codes"])

    alarms = sum(map(raises_alarm, range(first_seed, first_seed + 20)))
    print(f"one poison message in 200, on 20 traces: {alarms} with an alarm")
    simulator.expect(alarms == 0, "no alarm for a few poison messages")
    simulator.conclude()


if __name__ == "__main__":
    main()
