"""The dashboard benchmark's clients. As a script it polls like tabs, and imports no kernels."""

import asyncio
import json
import sys
import threading
import time
from itertools import cycle
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

CONNECTION_COUNT = 32
# What a tab requests for each new snapshot, with a search, a sort and an open rule.
PAGE_REQUESTS = [
    "status",
    "rules?search=1&sort=confidence&limit=50",
    "history?antecedent=48&consequent=39",
    "rules?search=1&sort=length&limit=300",
]


def poll_like_tabs(url, tab_count, interval_s):
    """Print a dot for each response to `tab_count` polling threads, until standard input ends."""

    def poll_api():
        opener = build_opener(ProxyHandler({}))
        while True:
            for path in PAGE_REQUESTS:
                opener.open(f"{url}api/{path}").read()
                print(end=".", flush=True)
            time.sleep(interval_s)

    for _ in range(tab_count):
        threading.Thread(target=poll_api, daemon=True).start()
    print(flush=True)
    sys.stdin.read()


async def request_recommendations(url, visits, rate, duration_s):
    """Send `rate` requests a second. Return the elapsed time, and each latency in seconds.

    The load is open-loop: a latency runs from the time at which its request was due, so the wait
    for a free connection counts.
    """
    address = urlsplit(url)
    requests = cycle(
        f"GET /api/recommend?{urlencode({'item': visit, 'k': 10}, doseq=True)} HTTP/1.1\r\n"
        f"Host: {address.netloc}\r\n\r\n".encode()
        for visit in visits
    )
    connections = [
        await asyncio.open_connection(address.hostname, address.port)
        for _ in range(CONNECTION_COUNT)
    ]
    start_s, latencies_s = time.perf_counter(), []
    due_times_s = (start_s + index / rate for index in range(int(rate * duration_s)))

    async def use_connection(reader, writer):
        for due_s in due_times_s:
            if latencies_s and time.perf_counter() > start_s + 2 * duration_s + 1:
                break  # The server is overloaded.
            await asyncio.sleep(due_s - time.perf_counter())
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
            assert b'"score"' in body, body
            latencies_s.append(time.perf_counter() - due_s)
        writer.close()

    await asyncio.gather(*(use_connection(*connection) for connection in connections))
    return time.perf_counter() - start_s, latencies_s


if __name__ == "__main__":
    poll_like_tabs(sys.argv[1], *map(json.loads, sys.argv[2:]))
