"""Code search: bring the index up to date, rank, and show each hit as it is on the disk."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mnemo.code import index as indexing
from mnemo.code.chunks import hashes, words_of
from mnemo.code.excerpts import MAX_CHARS, code_result, safe_lines
from mnemo.code.files import SourceFile, patterns_from, read_cached
from mnemo.code.ranking import ChunkTable, RankedChunk, Signals, rank, signals_for
from mnemo.code.syntax import languages_named
from mnemo.results import CodeResult
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.code.rows import Chunk
from mnemo.workspace import Workspace

MAX_CAUGHT_UP = 300
"""More changed files than this are left to the background, apart from those that are hits."""
MAX_EMBEDDED = 48
_ATTEMPTS = 3


def search(
    ws: Workspace,
    cue: str,
    *,
    limit: int,
    least: float = 0,
    paths: Sequence[str] = (),
    languages: Sequence[str] = (),
    explain: bool = False,
) -> list[CodeResult]:
    """The best chunks for a cue among the files that pass the filters, with scores from `least` to 1."""
    wanted = languages_named(languages)
    index = indexing.open_index(ws)
    if index is None:
        return []
    _catch_up(ws, index)
    results: list[CodeResult] = []
    for _ in range(_ATTEMPTS):
        table = index.derived(ChunkTable)
        if not table.files:
            return []
        allowed = (
            table.passing(patterns_from(ws, paths), wanted)
            if paths or wanted
            else np.ones(len(table.files), bool)
        )
        found = signals_for(index, table, cue, ws.embed_cue, allowed, limit)
        ranked = [hit for hit in rank(table, found, cue, limit) if hit.score >= least]
        results, stale = _verified(ws, index, table, found, ranked, explain)
        if not stale:
            break
        indexing.apply(ws, index, indexing.compare(ws, index, stale))
    return results


def _catch_up(ws: Workspace, index: CodeIndex) -> None:
    if suspects := indexing.suspects(ws, index):
        difference = indexing.compare(ws, index, suspects)
        if len(difference.changed) <= MAX_CAUGHT_UP:
            indexing.apply(ws, index, difference)
        else:
            ws.warn(
                f"{len(difference.changed)} files have changed. They are being indexed in the background."
            )
            ws.ask_for("learn", "--refresh")
    if ws.embedder:
        indexing.fill_vectors(ws, index, MAX_EMBEDDED)
        if ws.embedder and index.pending(1):
            ws.warn("Some code has no vectors yet, and is found by keyword. `mnemo learn` computes them.")
            if suspects:  # Such as after a switch of branch.
                ws.ask_for("learn", "--refresh")


def _verified(
    ws: Workspace,
    index: CodeIndex,
    table: ChunkTable,
    found: Signals,
    ranked: list[RankedChunk],
    explain: bool,
) -> tuple[list[CodeResult], list[str]]:
    """The hits whose files are as they were indexed, and the paths of the others."""
    keys = table.keys[[hit.chunk for hit in ranked]].tolist()
    chunks = index.chunks(keys)
    sources: dict[str, SourceFile | None] = {}
    results, stale = [], []
    for hit, key in zip(ranked, keys, strict=True):
        file = table.files[table.file_of[hit.chunk]]
        if file.path not in sources:
            sources[file.path] = read_cached(ws.checkout, file.path)
        source = sources[file.path]
        if source is None or source.digest != file.digest or key not in chunks:
            stale.append(file.path)
            continue
        lines, chunk = safe_lines(ws, source, may_hold_secrets=file.has_secrets), chunks[key]
        span, symbol = (chunk.start, chunk.end), chunk.symbol
        if named := found.definitions.get(hit.chunk):
            focus = named.start
            if named.symbol != symbol:
                span, symbol = (named.start, min(named.end, max(chunk.end, named.start))), named.symbol
        else:
            focus = _focus(lines, chunk, found.weights)
        parts = hit.parts if explain else None
        results.append(
            code_result(ws, file.path, lines, span, symbol, focus=focus, score=hit.score, explain=parts)
        )
    return results, stale


def _focus(lines: list[str], chunk: Chunk, weights: dict[int, float]) -> int:
    """The chunk's first line, unless another holds clearly more of the cue."""
    own = lines[chunk.start - 1 : chunk.end]
    if sum(map(len, own)) + len(own) <= MAX_CHARS:
        return chunk.start
    asked = set(weights)
    held = [sum(map(weights.__getitem__, asked & _terms(line[:MAX_CHARS]))) for line in own]
    best = held.index(max(held))
    return chunk.start + (best if held[best] > 1.5 * max(held[:4]) else 0)


@lru_cache(maxsize=1 << 13)
def _terms(line: str) -> set[int]:
    return {term for word in words_of(line) for term in _hashes(word)}


_hashes = lru_cache(maxsize=1 << 15)(hashes)
