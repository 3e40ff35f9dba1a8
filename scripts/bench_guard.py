"""Measures what `guard` adds to a call, beside direct calls in the same run, and its memory. Needs Linux.

SQS is a TLS endpoint on loopback that always has a message of 1 KiB, and the guard runs as on ECS. Each message is
received and deleted in calls of its own, which is the most work that a message can be.
"""

import asyncio
import itertools
import json
import multiprocessing
import os
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import guard_host
from bench_endpoint import Headers, listen
from loopback import aws_variables, free_port, server, wait_for

QUEUE = "https://sqs.us-east-1.amazonaws.com/123456789012/jobs"
SIGNATURE = "AWS4-HMAC-SHA256 Credential=made-up/20270101/us-east-1/sqs/aws4_request, SignedHeaders=host, Signature=0"
TIMED_MESSAGES, RATE, SECONDS, CONNECTIONS = 3000, 1000, 30, 10
MOST_MS, MOST_MIB = 1.0, 20.0


def serve(sqs_port: int, host_port: int, folder: str) -> None:
    numbers = itertools.count()

    async def sqs(path: str, headers: Headers, body: bytes) -> tuple[Headers, bytes]:
        reply: object = {}
        if headers["x-amz-target"].endswith("ReceiveMessage"):
            reply = {"Messages": [{"ReceiptHandle": f"{next(numbers):0400}", "Body": "x" * 1024}]}
        elif headers["x-amz-target"].endswith("GetQueueAttributes"):
            reply = {"Attributes": {"VisibilityTimeout": "300"}}
        return {}, json.dumps(reply).encode()

    async def run() -> None:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(f"{folder}/server.pem", f"{folder}/server.key")
        async with await listen(sqs, sqs_port, tls):
            await (await listen(guard_host.Host().answer, host_port)).serve_forever()

    asyncio.run(run())


class Client:
    """A worker with no SDK, whose own time would hide the guard's. Its signature is only the shape of one."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None) -> None:
        plain = socket.create_connection(("127.0.0.1", port))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = tls.wrap_socket(plain, server_hostname="127.0.0.1") if tls else plain
        self.replies = self.socket.makefile("rb")
        self.milliseconds: list[float] = []

    def call(self, action: str, **fields: str) -> dict[str, Any]:
        body = json.dumps({"QueueUrl": QUEUE, **fields})
        head = f"authorization: {SIGNATURE}\r\nx-amz-target: AmazonSQS.{action}"
        request = f"POST / HTTP/1.1\r\n{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}"
        start = time.perf_counter()
        self.socket.sendall(request.encode())
        status, length = self.replies.readline(), 0
        while line := self.replies.readline().strip().lower():
            if line.startswith(b"content-length:"):
                length = int(line.split(b":")[1])
        reply = self.replies.read(length)
        self.milliseconds.append(1000 * (time.perf_counter() - start))
        if b" 200 " not in status:
            raise SystemExit(f"{action} failed: {status!r} {reply!r}")
        return dict(json.loads(reply))

    def work(self) -> None:
        self.call("DeleteMessage", ReceiptHandle=self.call("ReceiveMessage")["Messages"][0]["ReceiptHandle"])


def added_milliseconds(direct: Client, guarded: Client) -> float:
    # In turns, so that a busy moment on the machine hits both.
    for _ in range(TIMED_MESSAGES):
        direct.work()
        guarded.work()
    for name, times in (("direct", direct.milliseconds), ("guarded", guarded.milliseconds)):
        print(f"{name:8} median {median(times):.3f} ms, 99th percentile {quantiles(times, n=100)[-1]:.3f} ms")
    return median(guarded.milliseconds) - median(direct.milliseconds)


def rate_kept(port: int) -> float:
    """Offers RATE messages a second, and returns how many a second were done."""
    start = time.monotonic()

    def work(first: int) -> int:
        client = Client(port)
        for number in range(first, RATE * SECONDS, CONNECTIONS):
            if time.monotonic() > start + SECONDS:
                break
            time.sleep(max(0, start + number / RATE - time.monotonic()))
            client.work()
        return len(client.milliseconds) // 2

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return sum(pool.map(work, range(CONNECTIONS))) / SECONDS


def memory_mib(pid: str, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def report(what: str, goal: str, is_met: bool) -> bool:
    print(f"{what:40} goal {goal} {'met' if is_met else 'MISSED'}")
    return is_met


def measure(cli: str, folder: str, sqs_port: int, host_port: int) -> bool:
    # The system's authorities are trusted too, since they take memory in a real guard.
    system = Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt")
    trusted, pid, port = Path(folder, "trusted.pem"), Path(folder, "pid"), free_port()
    trusted.write_text(system.read_text() + Path(folder, "ca.pem").read_text())
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    variables = aws_variables("") | guard_host.variables("ecs", host_port)
    variables |= {"AWS_ENDPOINT_URL_SQS": f"https://127.0.0.1:{sqs_port}", "SSL_CERT_FILE": str(trusted)}
    guard = [cli, "guard", "--queue", QUEUE, "--listen", str(port)]
    with server(["sh", "-c", 'echo $$ > "$0"; exec "$@"', str(pid), *guard], port, variables):
        added = added_milliseconds(Client(sqs_port, ssl.create_default_context(cafile=trusted)), Client(port))
        rate = rate_kept(port)
        mib, data = (memory_mib(pid.read_text().strip(), field) for field in ("VmHWM", "RssAnon"))
    print(f"At the end {data:.1f} MiB of the guard's memory is data; the rest is code.")
    return all(
        [
            report(f"added at the median: {added:.3f} ms", f"{MOST_MS:g} ms", added <= MOST_MS),
            report(f"messages a second: {rate:.0f}", str(RATE), rate >= 0.99 * RATE),
            report(f"peak resident memory: {mib:.1f} MiB", f"{MOST_MIB:g} MiB", mib <= MOST_MIB),
        ]
    )


def main(cli: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([Path(__file__).parent / "make_certificate.sh", folder], check=True)
        sqs_port, host_port = free_port(), free_port()
        multiprocessing.Process(target=serve, args=(sqs_port, host_port, folder), daemon=True).start()

        def listens() -> bool | None:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", host_port)) == 0 or None

        wait_for("the endpoint", 60, listens)
        sys.exit(0 if measure(cli, folder, sqs_port, host_port) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
