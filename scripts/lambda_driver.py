"""A function's process behind a loopback Runtime API, and what it uses. Needs Linux."""

import asyncio
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench_endpoint import Headers, listen
from loopback import free_port


class Function:
    def __init__(self, command: list[str], variables: dict[str, str]) -> None:
        self.command, self.variables = command, variables
        self.events: asyncio.Queue[None] = asyncio.Queue()
        self.results: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()

    async def __aenter__(self) -> "Function":
        port = free_port()
        self.listener = await listen(self.runtime_api, port)
        variables = {"AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{port}", "AWS_LAMBDA_FUNCTION_NAME": "bench"}
        variables |= {"AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "128", "AWS_LAMBDA_FUNCTION_VERSION": "1"}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(self.command, env=self.variables | variables, stdout=subprocess.DEVNULL)
        self.proc = Path(f"/proc/{self.process.pid}")
        return self

    async def __aexit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.listener.close()

    async def runtime_api(self, path: str, _: Headers, body: bytes) -> tuple[Headers, bytes]:
        if not path.endswith("/next"):
            self.results.put_nowait((path, body))
            return {}, b""
        await self.events.get()
        deadline = str(int(time.time() + 59) * 1000)
        return {"Lambda-Runtime-Aws-Request-Id": "id", "Lambda-Runtime-Deadline-Ms": deadline}, b"{}"

    async def invoke(self) -> float:
        """Returns the time of the result."""
        self.events.put_nowait(None)
        path, body = await asyncio.wait_for(self.results.get(), 60)
        if not path.endswith("/response"):
            raise SystemExit(f"The function failed: {body.decode()[:2000]}")
        return time.perf_counter()

    def cpu(self) -> float:
        return sum(int(path.read_text().split()[0]) for path in self.proc.glob("task/*/schedstat")) / 1e9

    def peak_mib(self) -> float:
        return int((self.proc / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@dataclass
class Measured:
    """Times are in seconds."""

    first_result: float
    warm_total: float
    warm_cpu_per_tick: float
    peak_mib: float


def drive(command: list[str], variables: dict[str, str], warm_ticks: int) -> Measured:
    async def measure() -> Measured:
        async with Function(command, variables) as function:
            first = last = await function.invoke()
            cold_cpu = function.cpu()
            for _ in range(warm_ticks):
                last = await function.invoke()
            cpu = (function.cpu() - cold_cpu) / warm_ticks
            return Measured(first - function.started, last - first, cpu, function.peak_mib())

    return asyncio.run(measure())
