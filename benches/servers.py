"""`mnemo serve` under faults and at size.

python -m benches.servers faults [--clients 32] [--seconds 30]
python -m benches.servers view [--memories 10000] [--folder KEPT_STORE]
"""

import argparse
import json
import os
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import requests

from benches import corpus
from benches.processes import usage
from mnemo import Mnemo
from support import browser
from support.database import Postgres
from support.repos import make_repo
from support.serving import Client, Served

WRITES = ("memorize", "memorize", "note", "report")
REPEATS = 7


def write_until(
    stop: threading.Event, user: int, servers: list[Client]
) -> tuple[dict[str, str], Counter[str]]:
    """Each acknowledged text by its id, and how each attempt ended. After a failure, try the other server."""
    acknowledged: dict[str, str] = {}
    endings: Counter[str] = Counter()
    turn = user
    for number in count():
        if stop.is_set():
            break
        verb, text = (
            WRITES[(user + number) % len(WRITES)],
            f"Client {user} wrote this as its number {number}.",
        )
        fields = {"session": f"{user}-{number}"} if verb == "report" else {}
        try:
            response = servers[turn % len(servers)].send("POST", verb, text=text, **fields)
            ending = str(response.status_code)
        except requests.RequestException:
            ending = "no answer"
        endings[ending] += 1
        if ending == "200":
            acknowledged[response.json()["data"]["id"]] = text
        else:
            turn += 1
            stop.wait(0.5)
    return acknowledged, endings


def faults(folder: Path, clients: int, seconds: float) -> None:
    """Each client is a user with a token. One server is killed and replaced; then the database is crashed."""
    with ExitStack() as cleanup:
        database = Postgres(durable=True)
        cleanup.callback(database.destroy)
        env = {"MNEMO_STORAGE_BACKEND": "postgres", "MNEMO_DATABASE_URL": database.create_database()}
        repo = make_repo(folder / "shop")

        def start(name: str, port: int = 0) -> Served:
            return cleanup.enter_context(
                Served(repo, port=port, env=env | {"MNEMO_HOME": str(folder / name)})
            )

        def as_user(user: int) -> Mnemo:
            return Mnemo(folder / "checker", repo, env={**os.environ, **env}, user=f"user{user}")

        tokens = [as_user(user).create_token().token for user in range(clients)]
        servers = [start("first"), start("second")]
        for server in servers:
            server.client.post("memorize", text="The model is loaded.")
        stop, began = threading.Event(), time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            jobs = [
                pool.submit(write_until, stop, user, [server.client.using(token) for server in servers])
                for user, token in enumerate(tokens)
            ]
            try:
                time.sleep(seconds / 3)
                servers[0].kill()
                start("third", servers[0].port)
                time.sleep(seconds / 3)
                database.stop()
                database.start()
                restarted = database.sql("SELECT count(*) FROM mnemo.journal", env["MNEMO_DATABASE_URL"])[0][
                    0
                ]
                time.sleep(seconds / 3)
            finally:
                stop.set()
        elapsed = time.perf_counter() - began
        after = (
            database.sql("SELECT count(*) FROM mnemo.journal", env["MNEMO_DATABASE_URL"])[0][0] - restarted
        )
        lost, endings = 0, Counter[str]()
        for user, job in enumerate(jobs):
            acknowledged, ended = job.result()
            endings += ended
            stored = _stored(as_user(user))
            lost += sum(stored.get(id) != text for id, text in acknowledged.items())
    failed = ", ".join(
        f"{number} × {ending}" for ending, number in sorted(endings.items()) if ending != "200"
    )
    print("| Clients | Seconds | Acknowledged | Lost | Changes after the restart | Not acknowledged |")
    print("|---|---|---|---|---|---|")
    print(f"| {clients} | {elapsed:.0f} | {endings['200']:,} | {lost} | {after:,} | {failed} |")
    raise SystemExit(bool(lost or not after))


def _stored(memory: Mnemo) -> dict[str, str | None]:
    listed = memory.reflect(all=True)
    reports = {episode.id: memory.show(episode.id).report for episode in memory.episodes(limit=0).episodes}
    return {record.id: record.text for record in [*listed.inbox, *listed.memories]} | reports


def view(folder: Path, memories: int) -> None:
    """From a change of address to the frame that shows its result, in headless Chromium."""
    from playwright.sync_api import sync_playwright

    if not (folder / "shop").exists():
        memory = Mnemo(folder / "home", make_repo(folder / "shop"))
        (folder / "memories.jsonl").write_text("\n".join(map(json.dumps, corpus.memories(memories))))
        with patch("mnemo.background.start"):
            memory.import_(folder / "memories.jsonl")
        memory.consolidate(index_only=True)
        memory.consolidate()
    with (
        Served(folder / "shop", env={"MNEMO_HOME": str(folder / "home")}) as served,
        sync_playwright() as driver,
    ):
        ids = [record["id"] for record in served.client.get("reflect")["memories"]]
        served.client.post("remember", cue="The model is loaded.", reinforce=False)
        page = browser.launch(driver).new_page(viewport={"width": 1360, "height": 850})
        page.set_default_timeout(300_000)
        page.goto(served.client.link)
        page.wait_for_selector("#view .row")
        cues = corpus.cues(REPEATS, memories)
        steps: dict[str, Callable[[int], str]] = {
            "Search": lambda turn: f"search?q={cues[turn]}",
            "List memories": lambda turn: f"memories?visit={turn}",
            "Open a memory": lambda turn: f"memories?visit={REPEATS - 1}&open={ids[turn]}",
            "Review": lambda turn: f"review?visit={turn}",
            "Preview `consolidate`": lambda turn: f"consolidate?visit={turn}",
            "Map": lambda turn: f"map?visit={turn}",
        }
        print("| Step | First, ms | Median after that, ms | Server's CPU after that, ms |\n|---|---|---|---|")
        for name, address in steps.items():
            first, cpu = _drawn(page, address(0)), usage(served.process.pid)[0]
            later = statistics.median(_drawn(page, address(turn)) for turn in range(1, REPEATS))
            cpu = (usage(served.process.pid)[0] - cpu) * 1000 / (REPEATS - 1)
            print(f"| {name} | {first:,.0f} | {later:,.0f} | {cpu:,.0f} |", flush=True)
        print(f"\nThe server's peak memory: {usage(served.process.pid)[1]:.0f} MB.")


def _drawn(page: Any, address: str) -> float:
    return page.evaluate(_STOPWATCH, address)


_STOPWATCH = """async (address) => {
  const start = performance.now();
  const frame = () => new Promise(requestAnimationFrame);
  location.hash = `#/${address}`;
  await new Promise((changed) => addEventListener("hashchange", changed, { once: true }));
  while (document.querySelector("[aria-busy]")) await frame();
  await frame();
  if (!document.querySelector("#view h1")) throw new Error(document.querySelector("#view").textContent);
  return performance.now() - start;
}"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bench", choices=["faults", "view"])
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--memories", type=int, default=10_000)
    parser.add_argument("--folder", type=Path, help="Where the view's store is built, and reused.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.bench == "faults":
            faults(Path(scratch), options.clients, options.seconds)
        else:
            view(options.folder or Path(scratch), options.memories)


if __name__ == "__main__":
    main()
