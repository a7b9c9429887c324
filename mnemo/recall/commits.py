"""Rank a checkout's commits against a cue or a file, and offer them as precedents."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mnemo.code import history as reading
from mnemo.embedding.protocol import Vectors
from mnemo.formulas import top
from mnemo.recall.calibration import ORDINARY
from mnemo.recall.cue import Cue
from mnemo.recall.hits import CommitHit, count_of, has_default_floor, passing
from mnemo.recall.precedents import Precedent
from mnemo.recall.relevance import rarity
from mnemo.recall.scoring import (
    Keywords,
    best_keys,
    features_of,
    period_gain,
    signals_at,
    signals_of,
)
from mnemo.requests import Remember
from mnemo.storage.backend import POSITION_BITS, Keys
from mnemo.storage.code.history import Commit, History, Sort
from mnemo.workspace import Workspace

WORTH: Mapping[Sort, float] = {"explained": 1.0, "bare": 0.7, "routine": 0.45}
"""What is left of a commit's evidence."""
CROWDING = 0.04
"""Taken off every meaning, for each tenfold by which the history is longer than a hundred commits."""
GOOD = 0.7
"""The evidence that a commit needs where commits were not asked for."""
MOST_UNASKED = 2
ABOUT_THE_FILE = 0.7
SPREAD = 0.04
OVERTAKEN = 0.03
"""Times the logarithm of how many files a commit changed, and of how often the file has changed since."""
ID_CHARACTERS = 10

_RECENT = (20, 200)
_CANDIDATES = 40
_MOST_CAUGHT_UP = 64
_EMBEDDED_NOW = 8
"""Of the best matches by keyword that have no stored vector."""
_PROMISING = 0.25
"""Where commits were not asked for, one whose words give less is too unlikely to reach `GOOD` to be embedded."""


def rank_commits(ws: Workspace, cue: Cue, request: Remember) -> list[CommitHit]:
    """Those that reach the floor, best first."""
    history = reading.update(ws)
    if history is None or not history.index.size().passages:
        return []
    path = None if request.file is None else ws.checkout.path_from_root(request.file, ws.folder)
    names = None if path is None else reading.touching(ws, history, path)
    within, is_asked = _within(ws, history, request, names), bool(request.kinds or names)
    if cue.text:
        found = _matches(ws, history, cue, within, count_of(request) + _CANDIDATES, is_asked=is_asked)
    else:
        found = _about_the_file(history, names or {}, set(() if within is None else within.tolist()))
    hits = passing(request, [_weighed(hit, (names or {}).get(key)) for key, hit in found.items()])
    floor = GOOD if has_default_floor(request) and not is_asked else -math.inf
    return [hit for hit in hits if hit.evidence >= floor][: count_of(request) if is_asked else MOST_UNASKED]


def _within(
    ws: Workspace, history: History, request: Remember, about: Mapping[int, str] | None
) -> "Keys | None":
    """The keys that pass the filters, ascending."""
    passing = [] if about is None else [set(about)]
    if request.since or request.until:
        passing.append(set(history.written_between(request.where.since, request.where.until)))
    if request.paths or request.languages:
        from mnemo.code.files import globs, patterns_from
        from mnemo.code.syntax import is_in, languages_named

        spec, languages = globs(patterns_from(ws, request.paths) or ["*"]), languages_named(request.languages)
        changes = {key: paths for key, _, paths in history.changes()}
        wanted = {it for it in set().union(*changes.values()) if is_in(it, languages) and spec.match_file(it)}
        passing.append({key for key, paths in changes.items() if not wanted.isdisjoint(paths)})
    return np.array(sorted(set.intersection(*passing)), np.int64) if passing else None


def _about_the_file(history: History, newest_first: Iterable[int], passing: set[int]) -> dict[int, CommitHit]:
    """A commit says more about a file, the fewer others it changed."""
    commits = history.commits(key for key in newest_first if key in passing)
    return {
        key: CommitHit(
            commit=commit,
            signals={
                "file": ABOUT_THE_FILE,
                "spread": -SPREAD * math.log(len(commit.changes)),
                "recency": -OVERTAKEN * math.log1p(later),
            },
        )
        for later, (key, commit) in enumerate(commits.items())
    }


def _matches(
    ws: Workspace, history: History, cue: Cue, within: "Keys | None", count: int, *, is_asked: bool
) -> dict[int, CommitHit]:
    """By key. The latest to be indexed come first, and so stay first among equals."""
    index = history.index
    if cue.vector is not None:
        reading.fill_vectors(ws, history, _MOST_CAUGHT_UP)
    keywords = Keywords(index, index.size(), cue.terms, cue.optional, thorough=within is not None)
    written = (
        [key for span in cue.period.spans for key in history.written_between(*span)] if cue.period else None
    )
    dated = None if written is None else np.unique(np.array(written, np.int64))
    commits = history.commits(best_keys(index, cue, keywords, within, dated, count, count)[::-1].tolist())
    if not commits:
        return {}
    table = keywords.table(np.array(list(commits), np.int64))
    # Any long history has commits with all of a few everyday words.
    telling = 1 if is_asked else (keywords.rarities * [*map(rarity, keywords.terms)] @ (table > 0)).clip(0, 1)
    words = telling * signals_of(features_of(cue, keywords, table, np.zeros((0, 0), np.float32), 0))["words"]
    promise = words * [WORTH[it.sort] for it in commits.values()]
    vectors = _vectors(ws, history, cue, commits, promise, -math.inf if is_asked else _PROMISING)
    crowding = CROWDING * math.log10(max(1, index.size().passages / 100))
    features = features_of(cue, keywords, table, vectors, crowding)
    signals = signals_of(features | {"words alone": np.sqrt(telling) * features["words alone"]})
    meaning = signals["meaning"].clip(0)
    if cue.scale and vectors.any():  # Words must not lift the others above those that the model has read.
        meaning = np.where(vectors.any(axis=1), meaning, np.minimum(meaning, ORDINARY))
    signals = {"meaning": meaning, "words": words, "identifiers": signals["identifiers"]}
    hits = {}
    for (key, commit), own in zip(commits.items(), signals_at(signals, np.arange(len(commits))), strict=True):
        if cue.period and cue.period.holds(commit.time):
            own["time"] = period_gain(cue, sum(own.values()))
        hits[key] = CommitHit(commit=commit, signals=own)
    return hits


def _vectors(
    ws: Workspace,
    history: History,
    cue: Cue,
    commits: Mapping[int, Commit],
    promise: np.ndarray,
    least: float,
) -> Vectors:
    """The stored ones, and fresh ones for the most promising of the others."""
    stored = history.index.vectors(np.array(list(commits), np.int64))
    if cue.vector is None or not cue.scale:
        return stored
    vectors = (
        stored if stored.shape[1] == len(cue.vector) else np.zeros((len(commits), len(cue.vector)), "f4")
    )
    lacking = np.flatnonzero(~vectors.any(axis=1) & (promise >= least))
    rows, texts = lacking[top(promise[lacking], _EMBEDDED_NOW)], [it.text for it in commits.values()]
    if (
        len(rows)
        and (fresh := ws.embed([reading.gist(texts[row]) for row in rows], hurried=True)) is not None
    ):
        vectors[rows] = fresh
    return vectors


def _weighed(hit: CommitHit, path: str | None) -> CommitHit:
    substance = (WORTH[hit.commit.sort] - 1) * hit.evidence
    return replace(hit, path=path, signals={**hit.signals, "substance": substance})


def precedents(ws: Workspace) -> "Commits | None":
    history = reading.update(ws, hurried=True)
    return Commits(history) if history and history.index.size().passages else None


class Commits:
    """The `Precedents` of a history. Merges and the commits of bots are never offered."""

    def __init__(self, history: History) -> None:
        self._history, self._size = history, history.index.size()

    def count(self) -> int:
        return self._size.passages

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        return self._history.index.frequencies(terms)

    def best(self, terms: Sequence[str], count: int) -> list[Precedent]:
        """The best overall, and half as many from each recent stretch. Most problems have a recent cause."""
        order = np.array(self._history.latest(routine=False), np.int64)
        keywords = Keywords(self._history.index, self._size, terms, thorough=True)
        found = [keywords.best(count // 2, np.sort(order[:depth])) for depth in _RECENT]
        keys = np.unique(np.concatenate([keywords.best(count, np.sort(order)), *found]))
        commits = self._history.commits(keys.tolist())
        return [_precedent(commit, int((order == key).argmax())) for key, commit in commits.items()]

    def named(self, id: str) -> Precedent | None:
        numbers = (number for hash, number in self._history.numbers().items() if hash[:ID_CHARACTERS] == id)
        commits = self._history.commits(number << POSITION_BITS for number in numbers)
        return next(map(_precedent, commits.values()), None)


def _precedent(commit: Commit, behind: int = 0) -> Precedent:
    subject, _, body = commit.text.partition("\n")
    id, paths = commit.hash[:ID_CHARACTERS], tuple(commit.changes)
    return Precedent("commit", id, subject, body.strip(), paths, commit.time, behind)
