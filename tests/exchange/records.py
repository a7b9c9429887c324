"""What the exchange tests write and read back."""

import json
from dataclasses import replace

from mnemo.records import EVERYTHING
from tests.helpers import git, write

TOKEN = "ghp_" + "a1B2c3" * 6


def lines(path, *records):
    write(
        path.parent,
        {path.name: "".join(f"{it if isinstance(it, str) else json.dumps(it)}\n" for it in records)},
    )
    return path


def turn(id, text, session="monday", speaker="user"):
    return {"session": session, "id": id, "speaker": speaker, "text": text, "time": "2026-03-14T09:30:00Z"}


def stored(memory, level="both"):
    """Every memory by its id, without what differs between homes."""
    found = (it for store in memory.workspace().stores(level) for it in store.memories(EVERYTHING))
    return {it.id: replace(it, scope="global" if it.level == "global" else "") for it in found}


def by_text(memory, level="both"):
    return {it.text: it for it in stored(memory, level).values()}


def active(memory):
    return sorted(it.text for it in stored(memory).values() if it.status == "active")


def conversations(memory):
    store = memory.workspace().stores("project")[0]
    return {it.session: replace(store.episode(it.id), scope="") for it in store.episodes(EVERYTHING)}


def bare(path):
    git(path.parent, "init", "-q", "--bare", "-b", "main", path)
    return path


def settle(*machines):
    """Sync until all agree, and check that a further sync has nothing to do."""
    for memory in machines * 2:
        memory.sync()
    for memory in machines:
        reply = memory.sync()
        assert (reply.pulled, reply.pushed, memory.sync_status().pending) == (0, 0, 0)
        assert stored(memory) == stored(machines[0])


def history(remote):
    return git(remote, "log", "--all", "-p")
