"""Keeps many clients on the server, of which a quarter hang up at random moments.

Every answer must be a whole 200. Afterwards no slot, page, thread or descriptor may be left in use,
and resident memory must be level with the most that it was in the first half of the time.
"""

import argparse
import json
import select
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from harness import CHAT, COMPLETIONS, WEATHER_TOOL, Json, Server, events, user, wait_until

# Cached prefixes grow to the size of the cache, so it is one that soon fills.
CACHE_TOKENS_PER_CLIENT = 512
MEMORY_SLACK = 1.15  # What the allocator keeps varies by several megabytes.

WORDS = "the a whale sea ship she he was said very good morning letter walk dance house".split()  # noqa: SIM905
SCHEMA = {
    "type": "object",
    "properties": {"words": {"type": "array", "items": {"enum": WORDS}, "maxItems": 5}},
    "additionalProperties": False,
}


def draw_request(random: Random) -> tuple[str, Json]:
    text = " ".join(random.choices(WORDS, k=random.choice([3, 20, 200])))
    wanted = {"type": "json_schema", "json_schema": {"name": "words", "schema": SCHEMA}}
    path, body = random.choice(
        [
            (CHAT, {"messages": user(text), "logprobs": True}),
            (CHAT, {"messages": user("Weather in Rome?"), "tools": [WEATHER_TOOL]}),
            (CHAT, {"messages": user("Hello"), "response_format": wanted}),
            (COMPLETIONS, {"prompt": text, "stop": [" of the"]}),
            (COMPLETIONS, {"prompt": text, "echo": True, "logprobs": 1}),
        ]
    )
    sizes = {"max_tokens": random.randint(1, 100), "n": random.choice([1, 1, 1, 3])}
    return path, body | sizes | {"stream": random.random() < 0.5}


def run_client(server: Server, random: Random, hangs_up: bool, end: float) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    while time.monotonic() < end:
        path, body = draw_request(random)
        with closing(server.send(path, body)) as connection:
            if hangs_up:
                time.sleep(random.expovariate(3))
                if select.select([connection.sock], [], [], 0)[0]:
                    assert connection.getresponse().status == 200
                outcomes["hung up"] += 1
                continue
            response = connection.getresponse()
            assert response.status == 200, response.read()
            last = list(events(response))[-1] if body["stream"] else json.load(response)
            assert last.get("usage"), last
            outcomes["answered"] += 1
    return outcomes


def holdings(server: Server) -> dict[str, int]:
    process = Path(f"/proc/{server.process.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    return {
        "resident KiB": int(status["VmRSS"].split()[0]),
        "threads": int(status["Threads"]),
        "descriptors": len(list((process / "fd").iterdir())),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    randoms = [Random(f"{args.seed} {client}") for client in range(args.clients)]
    with Server("--cache-tokens", CACHE_TOKENS_PER_CLIENT * max(args.clients, 4)) as server:
        idle = holdings(server)
        print("at the start:", idle)

        def is_idle() -> bool:
            now = holdings(server)
            return all(now[name] <= idle[name] for name in ("threads", "descriptors"))

        resident = []
        for quarter in range(1, 5):
            end = time.monotonic() + args.seconds / 4
            with ThreadPoolExecutor(args.clients) as pool:
                clients = [
                    pool.submit(run_client, server, random, client % 4 == 0, end)
                    for client, random in enumerate(randoms)
                ]
            outcomes = sum((client.result() for client in clients), Counter())
            server.await_metrics(slots_busy=0, requests_waiting=0, pages_in_use=0)
            wait_until(is_idle, "the threads and descriptors of all connections are gone")
            time.sleep(1.5)  # A server that has gone quiet gives freed memory back.
            resident.append(holdings(server)["resident KiB"])
            print(f"quarter {quarter}:", dict(outcomes), holdings(server), flush=True)

        metrics = server.metrics()
    for name in ("requests_cancelled", "completion_tokens", "preemptions"):
        print(f"{name}: {metrics[f'kimi_{name}_total']:.0f}")
    if metrics["kimi_requests_failed_total"] or any('status="5' in name for name in metrics):
        sys.exit(f"some requests failed: {metrics}")
    if not metrics["kimi_requests_cancelled_total"]:
        sys.exit("no request was cancelled")
    if resident[-1] > max(resident[:2]) * MEMORY_SLACK:
        sys.exit(f"resident memory grew: {resident} KiB")


if __name__ == "__main__":
    main()
