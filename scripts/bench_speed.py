"""Measures the function beside a boto3 publisher, in one run, through a loopback Runtime API. Needs Linux."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import redis
from lambda_driver import drive
from loopback import aws_variables, free_port, server

SCRIPTS = Path(__file__).parent
RIVAL = [sys.executable, str(SCRIPTS / "bench_publisher.py")]
ONE_SCALER = {"QUEUE_NAME": "jobs", "ASG_NAME": "workers"}
ROUNDS, WARM_TICKS, SCALERS, DELAY = 15, 200, 500, 0.02
FILL = """for n = 1, tonumber(ARGV[1]) do
  redis.call('LPUSH', 'queue:' .. ARGV[1], '{}')
  redis.call('ZADD', 'bull:' .. ARGV[1] .. ':delayed', n, n)
  redis.call('XADD', ARGV[1], '*', 'job', n)
end"""


@contextmanager
def endpoint(folder: str, delay: float) -> Iterator[dict[str, str]]:
    port = free_port()
    arguments = [str(port), f"{folder}/server.pem", f"{folder}/server.key", str(delay)]
    with server([sys.executable, str(SCRIPTS / "bench_endpoint.py"), *arguments], port):
        trust = {"SSL_CERT_FILE": f"{folder}/ca.pem", "AWS_CA_BUNDLE": f"{folder}/ca.pem"}
        yield aws_variables(f"https://127.0.0.1:{port}") | trust


def report(what: str, ours: float, theirs: float, goal: float) -> None:
    verdict = "met" if theirs / ours >= goal else "MISSED"
    print(f"{what:36} {ours:9.2f} {theirs:9.2f} {theirs / ours:7.1f}x   goal {goal}x {verdict}")


def one_scaler(function: list[str], aws: dict[str, str]) -> None:
    # In turns, so that a busy moment on the machine hits both.
    rounds = [[drive(c, aws | ONE_SCALER, WARM_TICKS) for c in (function, RIVAL)] for _ in range(ROUNDS)]
    for what, field, scale, goal in (
        ("process start to first result, ms", "first_result", 1e3, 20),
        ("CPU per warm tick, ms", "warm_cpu_per_tick", 1e3, 5),
        ("peak memory, MiB", "peak_mib", 1, 4),
    ):
        ours, theirs = (median(getattr(pair[side], field) for pair in rounds) * scale for side in (0, 1))
        report(what, ours, theirs, goal)


def many_scalers(function: list[str], aws: dict[str, str], folder: str) -> None:
    names = [f"s{number}" for number in range(SCALERS)]
    scalers = [{"name": n, "sources": [{"sqs": {"queue": n}}], "fleet": {"asg": {"name": n}}} for n in names]
    Path(folder, "many.json").write_text(json.dumps({"scalers": scalers}))
    ours = drive(function, aws | {"CONFIG": f"file:{folder}/many.json"}, 5)
    one_by_one = drive(RIVAL, aws | ONE_SCALER, SCALERS).warm_total
    report(f"{SCALERS} scalers, from process start, s", ours.first_result, one_by_one, 20)
    report(f"{SCALERS} scalers, warm, s", ours.warm_total / 5, one_by_one, 20)
    print(f"{f'{SCALERS} scalers, peak memory, MiB':36} {ours.peak_mib:9.2f}   goal 64")


def long_queues(function: list[str], aws: dict[str, str]) -> None:
    port, sizes = free_port(), ("1000000", "10")
    with server(["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], port):
        client = redis.Redis("127.0.0.1", port, socket_timeout=60)
        for size in sizes:
            client.eval(FILL, 0, size)
            client.xgroup_create(size, "workers", "0")

        def tick(layout: str, size: str) -> float:
            source = {"url": f"redis://127.0.0.1:{port}", "layout": layout, "queue": size}
            source |= {"group": "workers"} if layout == "stream" else {}
            config = json.dumps({"scalers": [{"name": "jobs", "sources": [{"redis": source}]}]})
            return drive(function, aws | {"CONFIG": config}, WARM_TICKS).warm_total / WARM_TICKS * 1e3

        print(f"\n{'Redis, a warm tick in ms':36} {'a million':>9} {'ten':>9}")
        for layout in ("sidekiq", "bullmq", "stream"):
            rounds = [[tick(layout, size) for size in sizes] for _ in range(5)]
            million, ten = (median(pair[side] for pair in rounds) for side in (0, 1))
            print(f"{layout:36} {million:9.2f} {ten:9.2f} {million / ten:7.2f}x")


def main() -> None:
    function = [sys.argv[1]]
    print(f"{'':36} {'function':>9} {'boto3':>9}")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([SCRIPTS / "make_certificate.sh", folder], check=True)
        with endpoint(folder, 0) as quick, endpoint(folder, DELAY) as slow:
            one_scaler(function, quick)
            many_scalers(function, slow, folder)
            long_queues(function, quick)


if __name__ == "__main__":
    main()
