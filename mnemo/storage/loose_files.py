"""The home's files that belong to no store and cannot be rebuilt: settings, queued work and the like."""

import re
from collections.abc import Mapping
from pathlib import Path

from mnemo.config.load import FILE_NAME as SETTINGS
from mnemo.storage.durable import write_file, write_files
from mnemo.storage.home import Home

__all__ = ["SETTINGS", "add", "is_one", "read", "set_aside"]

_SINGLE = (SETTINGS, "usage.jsonl", "off-record/switches.jsonl", "off-record/fingerprints.jsonl")


def is_one(name: str) -> bool:
    shelved = re.fullmatch(r"(queue|off-record)/[a-z]{1,20}/[\w-][\w.-]{0,150}\.json", name, re.ASCII)
    return name in _SINGLE or shelved is not None


def read(home: Home) -> dict[str, bytes]:
    shelved = sorted([*home.root.glob("queue/*/*.json"), *home.root.glob("off-record/*/*.json")])
    names = filter(is_one, [*_SINGLE, *(path.relative_to(home.root).as_posix() for path in shelved)])
    return {name: _path(home, name).read_bytes() for name in names if _path(home, name).is_file()}


def add(home: Home, files: Mapping[str, bytes]) -> bool:
    """Write those that the home lacks, and say whether there were any."""
    new = {
        _path(home, name): it for name, it in files.items() if is_one(name) and not _path(home, name).exists()
    }
    home.create()
    write_files(new)
    return bool(new)


def set_aside(home: Home, settings: bytes) -> Path:
    path = home.path / f"{SETTINGS}.imported"
    write_file(path, settings)
    return path


def _path(home: Home, name: str) -> Path:
    return (home.path if name == SETTINGS else home.root) / name
