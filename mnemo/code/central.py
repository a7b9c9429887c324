"""The definitions that a newcomer should hear of first, as cues for the inbox."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from mnemo.code import keywords
from mnemo.code.anchors import pinned
from mnemo.code.excerpts import safe_lines
from mnemo.code.gist import first_sentence
from mnemo.code.layout import Layout
from mnemo.code.tracking import Place, open_source
from mnemo.code.walk import patterns_from
from mnemo.records import Ref
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.code.rows import Symbol
from mnemo.workspace import Workspace

CONSIDERED = 60
MAX_SENTENCE = 120


@dataclass(frozen=True, slots=True)
class Cue:
    text: str
    ref: Ref
    attended: bool
    centrality: float


def central_cues(ws: Workspace, index: CodeIndex, attend: Sequence[str], count: int) -> list[Cue]:
    """Those in attended files first. A definition is central when it is long and many files use its name."""
    patterns = patterns_from(ws, attend)
    kept = index.kept(f"{count} {patterns}", lambda: list(map(asdict, _choose(ws, index, patterns, count))))
    cues = [Cue(**{**cue, "ref": Ref(**cue["ref"])}) for cue in kept]
    if attend and not any(cue.attended for cue in cues):
        ws.warn(f"No learned definition is in a file that matches --attend {', '.join(attend)}.")
    return cues


def _choose(ws: Workspace, index: CodeIndex, patterns: list[str], count: int) -> list[Cue]:
    layout = index.derived(Layout)
    is_attended = layout.passing(patterns, frozenset()) & bool(patterns)
    attended = [file.path for file, wanted in zip(layout.files, is_attended, strict=True) if wanted]
    others = {file.path for file, role in zip(layout.files, layout.roles, strict=True) if role == "source"}
    cues: list[Cue] = []
    for paths, by_request in ((attended, True), (sorted(others.difference(attended)), False)):
        for path, symbol, centrality in _most_central(index, layout, paths, count - len(cues)):
            if cue := _cue(ws, index, path, symbol, by_request, centrality):
                cues.append(cue)
    return cues


def _most_central(
    index: CodeIndex, layout: Layout, paths: list[str], count: int
) -> list[tuple[str, Symbol, float]]:
    if count < 1 or not paths:
        return []
    found = index.longest_definitions(paths, CONSIDERED + count)
    namesakes = Counter(symbol.name.lower() for _, symbol in index.defining({it.name for _, it in found}))
    scores = []
    for _, symbol in found:
        whole = [term for word in keywords.words_of(symbol.name)[:1] for term in keywords.hashes(word)[:1]]
        users = sum(len(np.unique(layout.file_of[layout.live(it)[0]])) for it in index.postings.of(whole))
        prominence = (1 if symbol.kind == "type" else 0.6) * (0.5 if symbol.name.startswith("_") else 1)
        reach = math.log(2 + users / max(namesakes[symbol.name.lower()], 1))
        scores.append(prominence * reach * math.log(2 + symbol.end - symbol.start))
    seen: Counter[str] = Counter()
    ranked = []
    for score, (path, symbol) in sorted(zip(scores, found, strict=True), key=lambda pair: -pair[0]):
        ranked.append((path, symbol, round(score / max(scores) / (1 + seen[path]), 3)))
        seen[path] += 1
    return sorted(ranked, key=lambda item: -item[2])[:count]


def _cue(
    ws: Workspace, index: CodeIndex, path: str, symbol: Symbol, attended: bool, centrality: float
) -> Cue | None:
    source, file = open_source(ws, path), index.files().get(path)
    chunk = index.chunks([symbol.chunk]).get(symbol.chunk)
    if not (source and file and chunk) or source.digest != file.digest:
        return None
    lines = safe_lines(ws, source, may_hold_secrets=file.has_secrets)[chunk.start - 1 : chunk.end]
    said = " ".join(first_sentence(lines).split())[:MAX_SENTENCE] if symbol.kind != "section" else ""
    text = f"`{symbol.symbol}` in {path}" + (f": {said}" if said else "")
    return Cue(
        text,
        pinned(ws, Place(path, "current", symbol.start, symbol.end, symbol.symbol, source)),
        attended,
        centrality,
    )
