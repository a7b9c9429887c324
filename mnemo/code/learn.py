"""`learn`: index a checkout and its history, say what was left out, and pick the definitions that are central in it."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mnemo.code import history as commits
from mnemo.code import index as indexing
from mnemo.code.excerpts import safe_lines
from mnemo.code.files import MAX_FILE_BYTES, is_under, open_source, patterns_from, walk
from mnemo.code.index import learned_tops, record_top
from mnemo.errors import NotFound
from mnemo.records import Ref
from mnemo.storage.code.checkouts import find_index
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.code.rows import Counts, Symbol
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.code.ranking import ChunkTable

LISTED_PER_REASON = 10
QUALITY_SAMPLE = 256

ORDINARY_FILES = 10_000
ORDINARY_BYTES = 100 << 20
"""A checkout with more than this to read is learned only when someone asks."""

CONSIDERED = 60
MAX_SENTENCE = 120


@dataclass(frozen=True, slots=True)
class SkippedPath:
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
    skipped: list[SkippedPath]
    quality: Quality
    commits: int = 0
    """Those of the checked-out branch that are indexed."""


@dataclass(frozen=True, slots=True)
class CentralDefinition:
    """One that a newcomer should hear of first. It is offered to the inbox as a cue."""

    text: str
    ref: Ref
    attended: bool
    centrality: float


_NOTHING = Learned(0, 0, 0, 0, 0, 0, [], Quality(0, None, None, None, None))


def learn(
    ws: Workspace,
    path: str | Path | None = None,
    *,
    attend: Sequence[str] = (),
    cues: int = 0,
    vectors: bool = True,
) -> tuple[Learned, list[CentralDefinition]]:
    """Index the checkout, or one file or folder of it, and give up to `cues` cues for the inbox."""
    ws.require_local()
    top = "" if path is None else _top(ws, path)
    if ws.is_background and not _is_ordinary(ws):
        return _NOTHING, []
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
    return learned, _central_definitions(ws, index, attend, cues) if cues and learned.chunks else []


def relearn(ws: Workspace, path: Path | None = None, *, vectors: bool = True) -> Learned:
    """Bring what was learned before up to date: all of it, or the part under a path."""
    index = indexing.open_index(ws)
    if index is None:
        return _NOTHING
    tops = learned_tops(ws)
    if path:
        part = ws.checkout.path_from_root(str(path), ws.folder)
        tops = [part] if is_under(part, set(tops)) else [top for top in tops if is_under(top, {part})]
    return _learn(ws, index, indexing.compare(ws, index, tops), tops, vectors=vectors)


def refresh(ws: Workspace) -> int:
    """`relearn`, and then build the graph if it is due. Returns the number of vectors computed."""
    embedded = relearn(ws).embedded
    if index := indexing.open_index(ws):
        index.layer.compact()
    return embedded


def counts(ws: Workspace) -> Counts:
    index = find_index(ws.home, ws.checkout)
    return replace(index.counts(), commits=commits.count(ws)) if index else Counts()


def _is_ordinary(ws: Workspace) -> bool:
    files, total = walk(ws).files, 0
    for path in files if len(files) <= ORDINARY_FILES else ():
        with suppress(OSError):
            size = os.path.getsize(ws.checkout.root / path)
            total += size * (size <= MAX_FILE_BYTES)
    return len(files) <= ORDINARY_FILES and total <= ORDINARY_BYTES


def _top(ws: Workspace, path: str | Path) -> str:
    top = ws.checkout.path_from_root(str(path), ws.folder)
    if not ws.checkout.exists(top):
        raise NotFound(f"{path} does not exist.", "Give a file or folder, or nothing for the whole checkout.")
    return top


def _learn(
    ws: Workspace, index: CodeIndex, difference: indexing.DiskChanges, tops: Sequence[str], *, vectors: bool
) -> Learned:
    indexing.apply(ws, index, difference)
    history = commits.update(ws)
    embedded = indexing.fill_vectors(ws, index) if vectors else 0
    if vectors:
        index.layer.compact(quick=True)
    if vectors and history:
        commits.fill_vectors(ws, history)
        history.index.compact(quick=True)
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
        commits=commits.count(ws) if history else 0,
    )


def _listed(reasons: Mapping[str, str]) -> list[SkippedPath]:
    totals = Counter(reasons.values())
    seen: Counter[str] = Counter()
    listed = []
    for path, reason in sorted(reasons.items(), key=lambda item: (item[1], item[0].count("/"), item[0])):
        seen[reason] += 1
        if seen[reason] <= LISTED_PER_REASON:
            more = totals[reason] - LISTED_PER_REASON if seen[reason] == LISTED_PER_REASON else 0
            listed.append(SkippedPath(path, reason, more or None))
    return listed


def _quality(index: CodeIndex) -> Quality:
    if index.layer.count() < 2:
        return Quality(index.layer.count(), None, None, None, None)
    import numpy as np

    from mnemo.code.ranking import ChunkTable

    keys = index.derived(ChunkTable).keys
    rows = index.layer.get(keys[:: max(1, -(-len(keys) // QUALITY_SAMPLE))])
    rows = rows[rows.any(axis=1)]
    if len(rows) < 2:
        return Quality(len(rows), None, None, None, None)
    cosines = (rows @ rows.T)[np.triu_indices(len(rows), 1)].clip(-1, 1)
    figures = cosines.mean(), cosines.min(), cosines.max(), np.ptp(cosines)
    return Quality(len(rows), *(round(float(figure), 3) for figure in figures))


def _central_definitions(
    ws: Workspace, index: CodeIndex, attend: Sequence[str], count: int
) -> list[CentralDefinition]:
    """Those in attended files first. A definition is central when it is long and many files use its name."""
    patterns = patterns_from(ws, attend)
    kept = index.kept(f"{count} {patterns}", lambda: list(map(asdict, _choose(ws, index, patterns, count))))
    cues = [CentralDefinition(**{**cue, "ref": Ref(**cue["ref"])}) for cue in kept]
    if attend and not any(cue.attended for cue in cues):
        ws.warn(f"No learned definition is in a file that matches --attend {', '.join(attend)}.")
    return cues


def _choose(ws: Workspace, index: CodeIndex, patterns: list[str], count: int) -> list[CentralDefinition]:
    from mnemo.code.ranking import ChunkTable

    table = index.derived(ChunkTable)
    is_attended = table.passing(patterns, frozenset()) & bool(patterns)
    attended = [file.path for file, wanted in zip(table.files, is_attended, strict=True) if wanted]
    others = {file.path for file, role in zip(table.files, table.roles, strict=True) if role == "source"}
    cues: list[CentralDefinition] = []
    for paths, by_request in ((attended, True), (sorted(others.difference(attended)), False)):
        for path, symbol, centrality in _most_central(index, table, paths, count - len(cues)):
            if cue := _described(ws, index, path, symbol, by_request, centrality):
                cues.append(cue)
    return cues


def _most_central(
    index: CodeIndex, table: "ChunkTable", paths: list[str], count: int
) -> list[tuple[str, Symbol, float]]:
    from mnemo.code.chunks import hashes, words_of

    if count < 1 or not paths:
        return []
    found = index.longest_definitions(paths, CONSIDERED + count)
    namesakes = Counter(symbol.name.lower() for _, symbol in index.defining({it.name for _, it in found}))
    scores = []
    for _, symbol in found:
        whole = [term for word in words_of(symbol.name)[:1] for term in hashes(word)[:1]]
        users = sum(len(set(table.file_of[table.live(it)[0]].tolist())) for it in index.postings_of(whole))
        prominence = (1 if symbol.kind == "type" else 0.6) * (0.5 if symbol.name.startswith("_") else 1)
        reach = math.log(2 + users / max(namesakes[symbol.name.lower()], 1))
        scores.append(prominence * reach * math.log(2 + symbol.end - symbol.start))
    seen: Counter[str] = Counter()
    ranked = []
    for score, (path, symbol) in sorted(zip(scores, found, strict=True), key=lambda pair: -pair[0]):
        ranked.append((path, symbol, round(score / max(scores) / (1 + seen[path]), 3)))
        seen[path] += 1
    return sorted(ranked, key=lambda item: -item[2])[:count]


def _described(
    ws: Workspace, index: CodeIndex, path: str, symbol: Symbol, attended: bool, centrality: float
) -> CentralDefinition | None:
    from mnemo.code.chunks import first_sentence
    from mnemo.code.refs.anchors import fingerprinted
    from mnemo.code.refs.tracking import Location

    source, file = open_source(ws, path), index.files().get(path)
    chunk = index.chunks([symbol.chunk]).get(symbol.chunk)
    if not (source and file and chunk) or source.digest != file.digest:
        return None
    lines = safe_lines(ws, source, may_hold_secrets=file.has_secrets)[chunk.start - 1 : chunk.end]
    said = " ".join(first_sentence(lines).split())[:MAX_SENTENCE] if symbol.kind != "section" else ""
    text = f"`{symbol.symbol}` in {path}" + (f": {said}" if said else "")
    return CentralDefinition(
        text,
        fingerprinted(ws, Location(path, "current", symbol.start, symbol.end, symbol.symbol, source)),
        attended,
        centrality,
    )
