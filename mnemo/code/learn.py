"""`learn`: index a checkout, and say what was left out and how well its vectors tell chunks apart."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mnemo.code import indexing
from mnemo.code.learned import learned_tops, record_top
from mnemo.code.walk import is_under
from mnemo.errors import Forbidden, NotFound
from mnemo.storage.code.checkouts import find_index
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.code.rows import Counts
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.code.central import Cue as Cue

LISTED_PER_REASON = 10
QUALITY_SAMPLE = 256


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str
    more: int | None = None
    """On the last one listed for a reason: how many others were skipped for it."""


@dataclass(frozen=True, slots=True)
class Quality:
    """Cosines between pairs of chunks, over an even sample. None where there are under two vectors."""

    sampled: int
    anisotropy: float | None
    """Their mean (Ethayarajh, 2019). Near 1, the model sees all this code as the same."""
    similarity_min: float | None
    similarity_max: float | None
    similarity_range: float | None


@dataclass(frozen=True, slots=True)
class Learned:
    """`files` and `chunks` count what is indexed under the path, whether or not it was read in this run."""

    files: int
    chunks: int
    embedded: int
    changed: int
    """Files that were read in this run."""
    removed: int
    pending: int
    """Chunks of the checkout that have no vector yet."""
    skipped: list[Skipped]
    quality: Quality


def learn(
    ws: Workspace,
    path: str | Path | None = None,
    *,
    attend: Sequence[str] = (),
    cues: int = 0,
    vectors: bool = True,
) -> "tuple[Learned, list[Cue]]":
    """Index the checkout, or one file or folder of it, and give up to `cues` cues for the inbox."""
    if ws.remote:
        raise Forbidden(
            "A server does not read its own disk for a caller.", "Run `mnemo learn` in the checkout."
        )
    top = "" if path is None else _top(ws, path)
    ws.home.create()
    index = indexing.open_index(ws, create=True)
    assert index
    # An index that was lost comes back whole, whichever part is asked for.
    tops = [top] if index.folders() else [top, *learned_tops(ws)]
    difference = indexing.compare(ws, index, tops)
    record_top(ws, top)
    learned = _learn(ws, index, difference, tops, vectors=vectors)
    if not learned.files:
        ws.warn(f"Nothing to learn in {top or ws.checkout.root}: see `skipped`.")
    if not (cues and learned.chunks):
        return learned, []
    from mnemo.code.central import central_cues

    return learned, central_cues(ws, index, attend, cues)


def relearn(ws: Workspace, path: Path | None = None, *, vectors: bool = True) -> Learned:
    """Bring what was learned before up to date: all of it, or the part under a path."""
    index = indexing.open_index(ws)
    if index is None:
        return Learned(0, 0, 0, 0, 0, 0, [], Quality(0, None, None, None, None))
    tops = learned_tops(ws)
    if path:
        from mnemo.code.anchors import checkout_path

        part = checkout_path(ws, str(path))
        tops = [part] if is_under(part, set(tops)) else [top for top in tops if is_under(top, {part})]
    return _learn(ws, index, indexing.compare(ws, index, tops), tops, vectors=vectors)


def refresh(ws: Workspace) -> int:
    """`relearn`, and then build the graph if it is due. Returns the number of vectors computed."""
    embedded = relearn(ws).embedded
    if index := indexing.open_index(ws):
        index.layer.fold()
    return embedded


def summary(ws: Workspace) -> Counts:
    index = None if ws.remote else find_index(ws.home, ws.checkout.root)
    return index.counts() if index else Counts()


def _top(ws: Workspace, path: str | Path) -> str:
    from mnemo.code.anchors import checkout_path

    top = checkout_path(ws, str(path))
    if not os.path.exists(ws.checkout.root / top):
        raise NotFound(f"{path} does not exist.", "Give a file or folder, or nothing for the whole checkout.")
    return top


def _learn(
    ws: Workspace, index: CodeIndex, difference: indexing.Difference, tops: Sequence[str], *, vectors: bool
) -> Learned:
    indexing.apply(ws, index, difference)
    embedded = indexing.fill_vectors(ws, index) if vectors else 0
    if vectors:
        index.layer.fold(quick=True)
    within = set(tops)
    files = [file for file in index.files().values() if is_under(file.path, within)]
    unread = {file.path: file.skipped for file in files if file.skipped}
    if secretive := len({file.path for file in files if file.has_secrets}.intersection(difference.changed)):
        ws.warn(f"Secrets were redacted from what is indexed of {secretive} of the files read.")
    return Learned(
        files=len(files) - len(unread),
        chunks=sum(file.size for file in files),
        embedded=embedded,
        changed=len(difference.changed),
        removed=len(difference.gone),
        pending=index.counts().pending,
        skipped=_listed(difference.walked.skipped | unread),
        quality=_quality(index),
    )


def _listed(reasons: Mapping[str, str]) -> list[Skipped]:
    totals = Counter(reasons.values())
    seen: Counter[str] = Counter()
    listed = []
    for path, reason in sorted(reasons.items(), key=lambda item: (item[1], item[0].count("/"), item[0])):
        seen[reason] += 1
        if seen[reason] <= LISTED_PER_REASON:
            more = totals[reason] - LISTED_PER_REASON if seen[reason] == LISTED_PER_REASON else 0
            listed.append(Skipped(path, reason, more or None))
    return listed


def _quality(index: CodeIndex) -> Quality:
    if index.layer.count() < 2:
        return Quality(index.layer.count(), None, None, None, None)
    import numpy as np

    from mnemo.code.layout import Layout

    keys = index.derived(Layout).keys
    rows = index.layer.get(keys[:: max(1, -(-len(keys) // QUALITY_SAMPLE))])
    rows = rows[rows.any(axis=1)]
    if len(rows) < 2:
        return Quality(len(rows), None, None, None, None)
    cosines = (rows @ rows.T)[np.triu_indices(len(rows), 1)].clip(-1, 1)
    figures = cosines.mean(), cosines.min(), cosines.max(), np.ptp(cosines)
    return Quality(len(rows), *(round(float(figure), 3) for figure in figures))
