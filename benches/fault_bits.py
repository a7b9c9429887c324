"""Flip one bit of an index at a time, and see what the answers, `doctor` and `--repair` make of it.

python -m benches.fault_bits [--memories N] [--files N] [--flips N] [--seed N]
"""

import argparse
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mnemo import Mnemo, background, workspace
from mnemo.recall import comparing
from support.word_vectors import WordVectors

KINDS = 40
COLUMNS = ("right", "wrong", "error", "unhealthy after repair")
Answers = Callable[[], object]


def fill_store(memory: Mnemo, count: int) -> Answers:
    for number in range(count):
        memory.memorize(f"The heron{number % KINDS} of pond{number} eats at hour{number}")

    def answers() -> object:
        """Direct hits only: what comes along hangs on ties, which the last bit of a vector decides."""
        memory.consolidate(index_only=True)
        cues = (f"heron{kind}" for kind in range(KINDS))
        found = (memory.remember(cue, limit=100, budget=0, reinforce=False).results for cue in cues)
        listed = sorted(record.text for record in memory.reflect(all=True).memories)
        return [sorted(r.text for r in results if not r.via) for results in found], listed

    return answers


def fill_code(memory: Mnemo, count: int) -> Answers:
    for file in range(count):
        names = (f"feed_heron{kind}_pond{file}" for kind in range(KINDS))
        source = "".join(
            f'def {name}(fish):\n    """Feed it."""\n    return fish[1:]\n\n\n' for name in names
        )
        (memory.folder / f"pond{file}.py").write_text(source)
    memory.learn(capacity=0)

    def answers() -> object:
        cues = (f"feed_heron{file % KINDS}_pond{file}" for file in range(count))
        found = (memory.remember(cue, reinforce=False).results[:1] for cue in cues)
        return [[(r.path, r.text) for r in results] for results in found]

    return answers


def trials(memory: Mnemo, index: Path, answers: Answers, flips: int, dice: random.Random) -> Counter[str]:
    right, counts = answers(), Counter[str]()
    memory.close()
    cache, saved = memory.home / "cache", memory.home.with_name("saved")
    shutil.copytree(cache, saved)
    content = index.read_bytes()
    for position in dice.sample([position for position, byte in enumerate(content) if byte], flips):
        flipped = bytearray(content)
        flipped[position] ^= 1 << dice.randrange(8)
        memory.close()
        shutil.rmtree(cache)
        shutil.copytree(saved, cache)
        index.write_bytes(flipped)
        try:
            outcome = "right" if answers() == right else "wrong"
        except Exception:
            outcome = "error"
        counts[outcome] += 1
        if outcome != "right":
            counts["unhealthy after repair"] += not memory.doctor(repair=True).healthy
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=1600)
    parser.add_argument("--files", type=int, default=250)
    parser.add_argument("--flips", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    workspace.open_embedder = lambda *_: WordVectors()
    background.start = lambda *_: None  # It would use the real model.
    comparing.compared = lambda *_, **__: ()  # Sentences of one pattern would all seem to correct each other.
    print(f"| Index | MiB | {' | '.join(map(str.capitalize, COLUMNS))} |\n|---|--:|{'--:|' * len(COLUMNS)}")
    failures = 0
    for label, fill, count, pattern in (
        ("memories", fill_store, options.memories, "cache/stores/*.db"),
        ("files of code", fill_code, options.files, "cache/code/*/index.db"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            (project := Path(folder, "project")).mkdir()
            with Mnemo(Path(folder, "home"), project) as memory:
                answers = fill(memory, count)
                [index] = memory.home.glob(pattern)
                counts = trials(memory, index, answers, options.flips, random.Random(options.seed))
                figures = [f"{index.stat().st_size / 2**20:.1f}", *(str(counts[name]) for name in COLUMNS)]
        print(f"| {count:,} {label} | {' | '.join(figures)} |", flush=True)
        failures += options.flips - counts["right"]
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
