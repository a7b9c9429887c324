"""Flip one bit of a store's index at a time, and see what the answers, `doctor` and `--repair` make of it.

python -m benches.fault_bits [--flips N] [--seed N]
"""

import argparse
import random
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benches.fault_injection import WordVectors
from mnemo import Mnemo, workspace
from mnemo.storage.sqlite import database

WORDS = ("heron", "walrus", "otter", "badger", "gibbon", "newt", "stork", "ferret")
COLUMNS = ("right", "wrong", "error", "found by doctor", "wrong after repair")


def answers(memory: Mnemo) -> object:
    """Direct hits only: what comes along with them hangs on ties, which the last bit of a vector decides."""
    found = [memory.remember(word, limit=50, budget=0, reinforce=False).results for word in WORDS]
    listed = sorted(record.text for record in memory.reflect(all=True).memories)
    return [sorted(r.text for r in results if not r.via) for results in found], listed


def trials(folder: Path, flips: int, dice: random.Random) -> Counter[str]:
    memory, counts = Mnemo(folder / "home", folder), Counter[str]()
    for number in range(40):
        memory.memorize(f"The {WORDS[number % len(WORDS)]} of pond{number} eats at hour{number}")
    right = answers(memory)
    memory.close()
    cache, saved = memory.home / "cache", folder / "saved"
    shutil.copytree(cache, saved)
    [index] = cache.glob("stores/*.db")
    content = index.read_bytes()
    for position in dice.sample([position for position, byte in enumerate(content) if byte], flips):
        flipped = bytearray(content)
        flipped[position] ^= 1 << dice.randrange(8)

        def damage(flipped: bytearray = flipped) -> None:
            memory.close()
            shutil.rmtree(cache)
            shutil.copytree(saved, cache)
            index.write_bytes(flipped)

        damage()
        try:
            memory.consolidate(index_only=True)
            outcome = "right" if answers(memory) == right else "wrong"
        except Exception:
            outcome = "error"
        counts[outcome] += 1
        if outcome != "right":
            damage()
            counts["found by doctor"] += not memory.doctor().healthy
            counts["wrong after repair"] += not memory.doctor(repair=True).healthy or answers(memory) != right
    memory.close()
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flips", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    workspace.open_embedder = lambda *_: WordVectors()
    print(f"| Index | {' | '.join(map(str.capitalize, COLUMNS))} |\n|---|{'--:|' * len(COLUMNS)}")
    unrepaired = 0
    for label, pages in (("With its checksum", database.SUMMED_PAGES), ("Without, as past 2 MiB", 0)):
        database.SUMMED_PAGES = pages
        with tempfile.TemporaryDirectory() as folder:
            counts = trials(Path(folder), options.flips, random.Random(options.seed))
        print(f"| {label} | {' | '.join(str(counts[column]) for column in COLUMNS)} |", flush=True)
        unrepaired += counts["wrong after repair"]
    sys.exit(bool(unrepaired))


if __name__ == "__main__":
    main()
