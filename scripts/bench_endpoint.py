"""A TLS endpoint that answers a publisher's calls alike for every queue and group: 200 messages, 2 instances.

Usage: bench_endpoint.py PORT CERTIFICATE KEY DELAY_SECONDS
"""

import asyncio
import json
import ssl
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import parse_qsl

Headers = dict[str, str]
Handler = Callable[[str, Headers, bytes], Awaitable[tuple[Headers, bytes]]]

CBOR = {"smithy-protocol": "rpc-v2-cbor"}
INSTANCE = (
    "<member><InstanceId>i-0123456789abcdef0</InstanceId><AvailabilityZone>us-east-1a</AvailabilityZone>"
    "<LifecycleState>InService</LifecycleState><HealthStatus>Healthy</HealthStatus>"
    "<ProtectedFromScaleIn>false</ProtectedFromScaleIn></member>"
)


class Throttled(Exception):
    """A handler's refusal of a call to CloudWatch."""


async def listen(handler: Handler, port: int, tls: ssl.SSLContext | None = None) -> asyncio.Server:
    """Just enough HTTP/1.1 that the server's own time hides little of the client's."""

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value.strip() for name, value in (line.split(":", 1) for line in lines)}
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                try:
                    status, (extra, reply) = 200, await handler(first.split()[1], headers, body)
                except Throttled:
                    status, extra, reply = 400, CBOR, b"\xa1\x66__type\x6aThrottling"
                head = "".join(f"{name}: {value}\r\n" for name, value in extra.items())
                writer.write(f"HTTP/1.1 {status} .\r\n{head}Content-Length: {len(reply)}\r\n\r\n".encode() + reply)

    return await asyncio.start_server(converse, "127.0.0.1", port, ssl=tls)


def groups(names: list[str]) -> str:
    members = "".join(
        f"<member><AutoScalingGroupName>{name}</AutoScalingGroupName><MinSize>0</MinSize><MaxSize>100</MaxSize>"
        f"<DesiredCapacity>2</DesiredCapacity><Instances>{INSTANCE * 2}</Instances></member>"
        for name in names
    )
    call = "DescribeAutoScalingGroups"
    result = f"<{call}Result><AutoScalingGroups>{members}</AutoScalingGroups></{call}Result>"
    return f"<{call}Response>{result}</{call}Response>"


def answer(path: str, headers: Headers, body: bytes, waiting: int = 200, running: int = 0) -> tuple[Headers, bytes]:
    call = headers.get("x-amz-target", path)
    if call.endswith("GetQueueUrl"):
        url = f"https://sqs.us-east-1.amazonaws.com/123456789012/{json.loads(body)['QueueName']}"
        return {}, json.dumps({"QueueUrl": url}).encode()
    if call.endswith("GetQueueAttributes"):
        known = {"ApproximateNumberOfMessages": waiting, "ApproximateNumberOfMessagesNotVisible": running}
        counts = {name: str(known.get(name, 0)) for name in json.loads(body)["AttributeNames"]}
        return {}, json.dumps({"Attributes": counts}).encode()
    if call.endswith("GetParametersByPath"):
        return {}, b'{"Parameters": []}'
    if call.endswith("GetMetricStatistics"):
        return CBOR, b"\xa0"
    if call.endswith("PutMetricData"):
        return (CBOR, b"") if "smithy-protocol" in headers else ({}, b"{}")
    return {}, groups([value for key, value in parse_qsl(body.decode()) if ".member." in key]).encode()


async def main(port: str, certificate: str, key: str, delay: str) -> None:
    async def handle(path: str, headers: Headers, body: bytes) -> tuple[Headers, bytes]:
        await asyncio.sleep(float(delay))
        return answer(path, headers, body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    await (await listen(handle, int(port), tls)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
