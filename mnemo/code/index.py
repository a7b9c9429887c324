"""What was learned of a checkout, and keeping its index true to the disk: keywords first, then vectors.

Every `remember` asks `is_learned`, so whatever reads files is imported late.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mnemo import __version__
from mnemo.folders import user_folder
from mnemo.pending import fill
from mnemo.storage.code.checkouts import claim_attempt, find_index, make_index
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.code.chunks import ParseJob
    from mnemo.code.files import Walked
    from mnemo.storage.code.index import CodeIndex

MAX_CHECKOUTS = 100
_STATE = "learned"

JOB_BYTES = 1 << 20
THRIFTY_FROM_BYTES = 100_000
"""In a smaller checkout every chunk gets a vector."""
MAX_BACKLOG = 1024
SWEEP_SHARE = 20
"""A sweep that took long is not repeated until this many times as long has passed."""
ALWAYS_SWEPT = 500
"""An index with no more files than this is compared with the disk before every search."""
NEVER_SWEPT = 20_000
"""With more files than this, a search checks only its hits and leaves the sweep to the background."""
BACKGROUND_SWEEP_SECONDS = 60
ATTEMPT_SECONDS = 7 * 86_400
"""A checkout that was too large to be learned unasked, or where that failed, is left alone for this long."""


def is_learned(ws: Workspace) -> bool:
    return find_index(ws.home, ws.checkout) is not None or bool(learned_tops(ws))


def has_history(ws: Workspace) -> bool:
    """Whether the checkout's commits are searched."""
    return ws.checkout.is_git and is_learned(ws)


def learn_unasked(ws: Workspace) -> None:
    """Have a git checkout that is new to mnemo learned in the background. Its code is sent to no endpoint."""
    if not (ws.config.agents.learn and ws.checkout.is_git and ws.embeds_here) or is_learned(ws):
        return
    # Some people keep their dotfiles in a repository whose work tree is their whole home folder.
    if not Path(user_folder(ws.env)).resolve().is_relative_to(ws.checkout.root):
        with suppress(OSError):
            if claim_attempt(ws.home, ws.checkout, ATTEMPT_SECONDS):
                ws.ask_for("learn", "--capacity", "0")


def learned_tops(ws: Workspace) -> list[str]:
    """The files and folders that `learn` was given, from the root, which is ``""``.

    They are kept outside the cache, so a lost index can be rebuilt.
    """
    checkouts = ws.store(ws.project.id).state(_STATE) if ws.checkout.has_files else {}
    return list(checkouts.get(str(ws.checkout.root), ()))


def record_top(ws: Workspace, top: str) -> None:
    from mnemo.code.files import is_under

    if is_under(top, set(learned_tops(ws))):
        return
    store = ws.store_to_write("project")
    with store.writing():
        checkouts = dict(store.state(_STATE))
        others = [path for path in checkouts.pop(str(ws.checkout.root), ()) if not is_under(path, {top})]
        checkouts[str(ws.checkout.root)] = [*others, top]
        store.set_state(_STATE, dict(list(checkouts.items())[-MAX_CHECKOUTS:]))


class DiskChanges(NamedTuple):
    """How the disk differs from the index, under some paths."""

    walked: "Walked"
    changed: list[str]
    gone: list[str]
    folders: dict[str, int | None]


def open_index(ws: Workspace, *, create: bool = False) -> "CodeIndex | None":
    """None where nothing was learned. An index that was deleted comes back empty."""
    index = None if create else find_index(ws.home, ws.checkout)
    if index is None and (create or learned_tops(ws)):
        index = make_index(ws.home, ws.checkout)
    if index:
        index.layer.quantization = ws.config.quantization
        code, personal = ws.config.code, ws.config.redaction.personal
        index.use_settings(f"{__version__} {code.chunking} {code.max_chunk_lines} {personal}")
    return index


def compare(ws: Workspace, index: "CodeIndex", tops: Sequence[str]) -> DiskChanges:
    from mnemo.code.files import is_under, walk

    files, folders, within = index.files(), index.folders(), set(tops)
    walked = walk(ws, tops)
    stamps: dict[str, int | None] = {path: None for path in folders if is_under(path, within)}
    return DiskChanges(
        walked,
        sorted(path for path, now in walked.files.items() if path not in files or files[path].stamp != now),
        [path for path in files if path not in walked.files and is_under(path, within)],
        {path: now for path, now in (stamps | walked.folders).items() if folders.get(path) != now},
    )


def apply(ws: Workspace, index: "CodeIndex", difference: DiskChanges) -> None:
    """Each batch is searchable as it lands, so an interrupted run loses only the batches under way."""
    if difference.changed:
        from mnemo.code.workers import parse_all

        done = 0
        with closing(parse_all(list(_jobs(ws, index, difference)), ws.env)) as batches:
            for batch in batches:
                index.add(batch)
                done += len(batch.files)
                ws.progress("Reading files", done, len(difference.changed))
    if difference.changed or difference.gone or difference.folders:
        index.finish_update(difference.gone, difference.folders)


def _jobs(ws: Workspace, index: "CodeIndex", difference: DiskChanges) -> "Iterator[ParseJob]":
    from mnemo.code.chunks import ChunkSettings, ParseJob

    def size_of(path: str) -> int:
        with suppress(OSError):
            return os.path.getsize(os.path.join(ws.checkout.root, path))
        return 0

    code, known = ws.config.code, index.files()
    totals = accumulate(map(size_of, {*known, *difference.changed}))
    is_large = any(total > THRIFTY_FROM_BYTES for total in totals)
    settings = ChunkSettings(code.chunking, code.max_chunk_lines, ws.config.redaction.personal, is_large)
    job, size = ParseJob(ws.checkout, settings, []), 0
    for path in difference.changed:
        job.files.append((path, difference.walked.files[path], known[path].digest if path in known else None))
        size += size_of(path)
        if size >= JOB_BYTES:
            yield job
            job, size = ParseJob(ws.checkout, settings, []), 0
    if job.files:
        yield job


def suspects(ws: Workspace, index: "CodeIndex") -> list[str]:
    """The files and folders whose stamps have changed. In a large checkout this looks only now and then."""
    from mnemo.code.files import stamp

    files, folders, started = index.files(), index.folders(), time.monotonic()
    if not folders:
        return learned_tops(ws)
    if len(files) > ALWAYS_SWEPT and started < index.next_sweep:
        return []
    if len(files) > NEVER_SWEPT:
        index.next_sweep = started + BACKGROUND_SWEEP_SECONDS
        ws.ask_for("learn", "--refresh")
        return []
    root, found = os.path.join(ws.checkout.root, ""), []
    for path, known in (*folders.items(), *((file.path, file.stamp) for file in files.values())):
        try:
            is_same = stamp(os.lstat(root + path)) == known
        except (OSError, ValueError):
            is_same = False
        if not is_same:
            # New ignore rules bear on the whole folder.
            found.append(path.rpartition("/")[0] if path.endswith("ignore") else path)
    index.next_sweep = started + (time.monotonic() - started) * SWEEP_SHARE
    return found


def fill_vectors(ws: Workspace, index: "CodeIndex", limit: int | None = None) -> int:
    """Give vectors to chunks that lack them, newest first, and return how many had to be computed.

    With a `limit` it computes no more than that, and leaves a long backlog to `learn`.
    """
    if not ws.embedder:
        return 0
    index.use_model(ws.embedder.model)
    waiting = index.count_pending()
    if limit is not None and waiting > MAX_BACKLOG:
        return 0
    return fill(ws, index, range(waiting), limit=limit, shared=index.shared).computed
