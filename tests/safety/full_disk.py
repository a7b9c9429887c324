"""Writes on a small file system with ever more room, and then reads it read-only. Run in a private mount."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from mnemo import Mnemo, background, workspace
from mnemo.errors import StorageError
from support.word_vectors import WordVectors

PAGE = 4096


def fill(filler, leaving):
    with suppress(OSError), open(filler, "ab", buffering=0) as file:
        while file.write(bytes(16 * PAGE)):
            pass
    os.truncate(filler, max(0, filler.stat().st_size - leaving))


def read_only(memory, disk):
    """A hand edit that the index has not seen, with the cache and without it."""
    path = Path(memory.memorize("The motto is onwards").path)
    for motto in ("upwards", "sideways"):
        memory.close()
        path.write_text(f"The motto is {motto}")
        if motto == "sideways":
            shutil.rmtree(disk / "home/cache")
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        for _ in range(4):
            assert memory.remember("motto").results[0].text == f"The motto is {motto}"
        with pytest.raises(StorageError, match="Read-only"):
            memory.memorize("More")
        assert [check.name for check in memory.doctor().checks if check.status == "failed"] == [
            "permissions",
            "disk",
        ]
        subprocess.run(["mount", "-o", "remount,rw", disk], check=True)
        assert memory.memorize(f"Writable {motto}").created
        assert list(disk.glob("home/cache/stores/*.db"))


def main(disk):
    workspace.open_embedder = lambda *_: WordVectors()
    background.start = lambda *_: None  # A process that holds a lock would keep the disk writable.
    memory, outcomes = Mnemo(disk / "home", disk), Counter()
    kept = {memory.memorize("The mascot is a heron").id: "The mascot is a heron"}
    for pages in range(0, 72, 2):
        if pages % 3 == 0:
            memory.close()
        if pages % 12 == 0:
            shutil.rmtree(disk / "home/cache")
        fill(disk / "filler", pages * PAGE)
        try:
            text = f"Fact number{pages} holds"
            kept[(memory.note if pages % 4 else memory.memorize)(text).id] = text
            outcomes["acknowledged"] += 1
        except StorageError as error:
            assert "space" in error.hint, error
            outcomes["refused"] += 1
        for is_full in (True, False):
            fill(disk / "filler", 0) if is_full else (disk / "filler").unlink()
            listed = memory.reflect(all=True)
            assert {record.id: record.text for record in [*listed.inbox, *listed.memories]} == kept
            assert memory.remember("mascot").results[0].text == "The mascot is a heron"
    assert {check.status for check in memory.doctor().checks if check.name in ("files", "index")} == {"ok"}
    read_only(memory, disk)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
