"""`remember` and `memorize` on PostgreSQL beside the local backend, on the same memories, in one run."""

import argparse
import json
import os
import statistics
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benches import corpus
from benches.scale import Store, standing_in, table
from benches.vectors import median_ms, seconds
from mnemo import Mnemo
from support.database import Postgres

CUES = 60
START, SPAN = datetime(2024, 1, 1, tzinfo=UTC), timedelta(days=730)

# Each gives the options of the nth search. A date differs every time, so that no selection is reused.
FILTERS: dict[str, Callable[[int], dict[str, Any]]] = {
    "no filter": lambda _: {},
    "one type of four": lambda _: {"types": "feedback"},
    "the newest twentieth": lambda n: {"since": START + SPAN * 0.95 + timedelta(seconds=n)},
    "the newer half": lambda n: {"since": START + SPAN / 2 + timedelta(seconds=n)},
}


def date_lines(file: Path) -> None:
    """Spread the memories of a file to import evenly over two years."""
    lines = file.read_text().splitlines()
    dates = (START + SPAN * number / len(lines) for number in range(len(lines)))
    dated = (
        json.loads(line) | {"created_at": date.isoformat()} for line, date in zip(lines, dates, strict=True)
    )
    file.write_text("\n".join(map(json.dumps, dated)))


def fill(memory: Mnemo, files: list[Path], vectors: Path, size: int) -> list[float]:
    with standing_in(vectors, size):
        return [
            seconds(lambda: [memory.import_(file) for file in files]),
            seconds(lambda: memory.consolidate(index_only=True)),
        ]


def compare(local: Mnemo, shared: Mnemo, size: int) -> list[list[str]]:
    fresh = iter(corpus.cues(CUES * 7, size))
    for memory in (local, shared):
        for cue in corpus.cues(20, size // 2):
            memory.remember(cue)

    def row(name: str, call: Callable[[Mnemo, int, str], object]) -> list[str]:
        cues = [(n, next(fresh)) for n in range(CUES)]
        # In turns, so that both see the same machine.
        rounds = [
            [
                median_ms(lambda pair, m=memory: call(m, *pair), cues[at : at + 10])
                for memory in (local, shared)
            ]
            for at in range(0, CUES, 10)
        ]
        here, there = map(statistics.median, zip(*rounds, strict=True))
        return [name, f"{here:.1f}", f"{there:.1f}", f"{there / here:.1f}"]

    rows = [
        row(f"`remember`: {name}", lambda memory, n, cue, o=options: memory.remember(cue, **o(n)))
        for name, options in FILTERS.items()
    ]
    return [*rows, row("`memorize`", lambda memory, n, cue: memory.memorize(f"{cue} ({n})"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the stand-in vectors between runs")
    options = parser.parse_args()
    server = Postgres(durable=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            store = Store("memories", options.memories, Path(scratch) / "store")
            files, local = store.prepare(), store.open()
            for file in files:
                date_lines(file)
            env = {
                **os.environ,
                "MNEMO_STORAGE_BACKEND": "postgres",
                "MNEMO_DATABASE_URL": server.create_database(),
            }
            shared = Mnemo(local.home, local.folder, env=env)
            built = [
                fill(memory, files, options.keep or Path(scratch), store.size) for memory in (local, shared)
            ]
            table([str(store), "Local, ms", "PostgreSQL, ms", "Ratio"], compare(local, shared, store.size))
            steps = zip(("`import` less the model", "Building the graph"), *built, strict=True)
            table(["", "Local, s", "PostgreSQL, s"], [[step, f"{a:.0f}", f"{b:.0f}"] for step, a, b in steps])
    finally:
        server.destroy()


if __name__ == "__main__":
    main()
