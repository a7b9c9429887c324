"""Import, export and sync of many memories, with exact counts checked.

python -m benches.exchange [--memories N] [--embedded N]
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch

from mnemo import Mnemo
from mnemo.records import Filter
from mnemo.text.passages import of_memory

T = TypeVar("T")
WORDS = [
    "the",
    "billing",
    "service",
    "retries",
    "a",
    "failed",
    "webhook",
    "three",
    "times",
    "before",
    "it",
    "pages",
    "whoever",
    "is",
    "on",
    "call",
    "and",
    "every",
    "migration",
    "must",
    "run",
    "on",
    "staging",
    "first",
    "because",
    "production",
    "keeps",
    "old",
    "invoices",
    "in",
    "another",
    "schema",
]


def source(path: Path, count: int, start: int = 0) -> Path:
    chance = random.Random(start)
    texts = (f"Fact {start + n}: {' '.join(chance.choices(WORDS, k=25))}." for n in range(count))
    path.write_text("".join(f"{json.dumps({'text': text, 'tags': ['bench']})}\n" for text in texts))
    return path


def timed(name: str, work: Callable[[], T]) -> T:
    """Prints a row. The CPU time includes git's."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    result = work()
    print(f"| {name} | {time.perf_counter() - wall:.2f} | {sum(os.times()[:4]) - cpu:.2f} |", flush=True)
    return result


def with_the_model(folder: Path, count: int) -> None:
    with Mnemo(folder / "embedded", folder) as memory:
        ws = memory.workspace()
        ws.embed(["Load the model first."])
        path = source(folder / "embedded.jsonl", count)
        assert timed(f"Import {count:,}, embedded", lambda: memory.import_(path)).imported == count
        memories = memory.workspace().stores("project")[0].memories(Filter())
        texts = [passage.embedded for it in memories for passage in of_memory(it)]
        timed("Embed the same texts alone", lambda: ws.embed(texts))


def without_it(folder: Path, count: int) -> None:
    env = {**os.environ, "MNEMO_EMBEDDING_PROVIDER": "none"}
    first, restored, second = (
        Mnemo(folder / name, folder, env=env) for name in ("first", "restored", "second")
    )
    path, archive, remote = source(folder / "all.jsonl", count), folder / "all.tar.gz", folder / "remote.git"
    assert timed(f"Import {count:,}, no model", lambda: first.import_(path)).imported == count
    timed("Compare them, as the background does", lambda: first.consolidate(index_only=True))
    assert len(timed("Import them again", lambda: first.import_(path)).skipped) == count
    assert timed("Export JSON Lines", lambda: first.export(folder / "out.jsonl")).exported == count
    assert timed("Export an archive", lambda: first.export(archive)).exported == count
    assert timed("Restore it", lambda: restored.import_(archive)).imported == count
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    first.sync_init(str(remote))
    second.sync_init(str(remote))
    assert timed("Sync: first push", first.sync).pushed == count
    assert timed("Sync: first pull", second.sync).pulled == count
    assert timed("Sync: nothing new", second.sync).pushed == 0
    second.memorize("One more.")
    assert timed("Sync: push one", second.sync).pushed == 1
    assert timed("Sync: pull one", first.sync).pulled == 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=10_000)
    parser.add_argument("--embedded", type=int, default=2_000)
    options = parser.parse_args()
    print("| Step | Seconds | CPU seconds |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, patch("mnemo.background.start"):
        if options.embedded:
            with_the_model(Path(folder), options.embedded)
        if options.memories:
            without_it(Path(folder), options.memories)


if __name__ == "__main__":
    main()
