"""Earlier work that may bear on a task: the outcome of a request in a conversation, or a commit.

Candidates are found by keyword, and the few that come near are embedded on the spot, so no stored vector is
needed. `benches/precedents.py` fits the weights.
"""

import math
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import compress, islice
from typing import Literal, Protocol

from mnemo import formulas
from mnemo.formulas import Features
from mnemo.recall.calibration import can_read, standing_out
from mnemo.recall.cue import GIST_CHARACTERS, READ_CHARACTERS, cleaned
from mnemo.recall.relevance import rarity, word_counts, words_in
from mnemo.text.passages import sentences
from mnemo.text.terms import names_no_subject, terms
from mnemo.workspace import Workspace

LIKELY = 0.55
"""The chance from which a precedent is injected."""
MOST = 2
AMENDING = 0.25
"""And from which it comes before an earlier one on its subject that is."""
NEAR = 0.2
"""The chance by words alone from which a candidate is worth embedding."""
SAME_SUBJECT = 0.55
"""One text is on the subject of another if it holds this share of what the other has in common with the task."""

_CANDIDATES = 6
_PEERS = 4
_TELLING = 32
_IMAGINED = 10
"""Added to every collection: among three precedents, a word in two of them is not yet a common word."""
_SUBJECT_WEIGHT = 0.7
"""A text with less says nothing by which earlier work could be told."""
_OPENING_TERMS = 16
_STRESS = 3
_FAILING = re.compile(r"error|fail|exception|panic|fatal|cannot|denied|refused|not found", re.IGNORECASE)
_SETTLING_SECONDS = 5
_COMMITTED_WITHIN_SECONDS = 12 * 3600


@dataclass(frozen=True, slots=True)
class Precedent:
    kind: Literal["conversation", "commit"]
    id: str
    """What `show` takes."""
    request: str
    """What was asked for, or a commit's subject."""
    conclusion: str
    """What the agent said in the end, or a commit's body."""
    paths: tuple[str, ...]
    """The files that were edited, from the checkout's root."""
    time: datetime
    behind: int = 0
    """How many commits have followed this one."""

    @property
    def text(self) -> str:
        return "\n".join([self.request, self.conclusion, *self.paths])


class Precedents(Protocol):
    """All those of one kind, by the terms of their requests, conclusions and paths."""

    def count(self) -> int: ...

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        """How many precedents hold each term."""

    def best(self, terms: Sequence[str], count: int) -> list[Precedent]:
        """Those with the highest BM25, in any order."""

    def named(self, id: str) -> Precedent | None: ...


@dataclass(frozen=True, slots=True)
class Task:
    """A prompt or an error, as it is compared."""

    text: str
    counts: Mapping[str, int]
    opening: frozenset[str]
    """The terms of its first sentence that names a subject, or of an error's most telling line."""


@dataclass(frozen=True, slots=True)
class Match:
    precedent: Precedent
    features: Features
    later: frozenset[str] = frozenset()
    """The ids of the later candidates on its subject."""

    @property
    def model(self) -> str:
        return self.precedent.kind + ("" if "meaning" in self.features else ", by words")

    @property
    def chance(self) -> float:
        """That it bears on the task, were tasks with a precedent as common as those without."""
        fitted = weights().get(self.model)
        return formulas.chance(formulas.logit(fitted, self.features)) if fitted else 0.0


def weights() -> dict[str, Features]:
    return formulas.weights_beside(__file__)


def read_task(ws: Workspace, text: str, *, failed: bool = False) -> Task | None:
    """None for "yes, all 3" and the like, which then cost no query."""
    if _weight(words_in(text[:READ_CHARACTERS])) < _SUBJECT_WEIGHT or names_no_subject(
        text[:READ_CHARACTERS]
    ):
        return None
    text = cleaned(ws, text)
    parts = sentences(text)
    if failed and (lines := list(filter(_FAILING.search, text.splitlines()))):
        parts.insert(0, max(reversed(lines), key=lambda line: _weight(terms(line)[:_OPENING_TERMS])))
    opening: list[str] = []
    for sentence in parts:
        opening += terms(sentence)
        if _weight(opening) >= _SUBJECT_WEIGHT:
            break
    counts = word_counts(text)
    return Task(text, counts, frozenset(opening[:_OPENING_TERMS]).intersection(counts))


def matches(task: Task, source: Precedents) -> list[Match]:
    """The best candidates with the features of their words, the likeliest first."""
    asked, total = sorted(task.counts), source.count() + _IMAGINED
    frequencies = dict(zip(asked, source.frequencies(asked), strict=True))
    worth = {term: rarity(term) * formulas.relative_idf(count, total) for term, count in frequencies.items()}
    stressed = {it: worth[it] * (_damped(task.counts[it]) + _STRESS * (it in task.opening)) for it in asked}
    telling = sorted(filter(frequencies.get, asked), key=lambda term: -stressed[term])[:_TELLING]
    found = source.best(telling, _CANDIDATES) if telling else []
    held = [_held(it.text)[0] for it in found]
    rows = [_shared_words(task, worth, stressed, *_held(it.text)) for it in found]
    ranked = sorted(range(len(found)), key=lambda at: -rows[at]["word cosine"])
    weighed = []
    for at in ranked:
        # A subject that was taken up again and again is no less likely to be the task's.
        pairs = {it: sorted((it, at), key=ranked.index) for it in ranked if it != at}
        peers = [
            it for it, (better, worse) in pairs.items() if is_on_subject(held[worse], held[better], stressed)
        ]
        rivals = [it for it in pairs if it not in peers[:_PEERS]]
        openings = sorted([0.0] * 3 + [rows[it]["opening"] for it in rivals])
        features = rows[at] | {
            "lead": rows[at]["word cosine"] - max((rows[it]["word cosine"] for it in rivals), default=0),
            "opening margin": rows[at]["opening"] - openings[-3],
            "peers": len(peers),
            "subject": _share_of(found[at].request, task),
            "behind": math.log1p(found[at].behind),
            "files": math.log1p(len(found[at].paths)),
        }
        later = frozenset(found[it].id for it in peers if found[it].time > found[at].time)
        weighed.append(Match(found[at], features, later))
    return sorted(weighed, key=lambda it: -it.chance)


def with_meaning(ws: Workspace, task: Task, found: Sequence[Match]) -> list[Match]:
    """The same, judged by meaning too where the model can."""
    if not (found and ws.embedder and can_read(ws, task.text)):
        return list(found)
    vector = ws.embed_cue(task.text[:GIST_CHARACTERS])
    stored = ws.embed([_gist(it.precedent) for it in found], lambda *_: None, hurried=True)
    meanings = None if vector is None or stored is None else standing_out(ws, task.text, vector, stored)
    if meanings is None:
        return list(found)
    return [
        replace(it, features={**it.features, "meaning": meaning})
        for it, meaning in zip(found, meanings.tolist(), strict=True)
    ]


def shortlist(ws: Workspace, task: Task, near: Sequence[Match]) -> list[Match]:
    """The best by words, and the latest on its subject or else the next. The model starts on them."""
    later = sorted((it for it in near if it.precedent.id in near[0].later), key=lambda it: it.precedent.time)
    found = list({it.precedent.id: it for it in [*near[:1], *later[-1:], *near[1:]]}.values())[:MOST]
    if found and ws.embedder and can_read(ws, task.text):
        ws.embed_ahead(task.text[:GIST_CHARACTERS], [_gist(it.precedent) for it in found])
    return found


def likely(ws: Workspace, task: Task, shortlisted: Sequence[Match]) -> list[Match]:
    """Those that bear on the task. The best comes first, unless a later one amends it."""
    judged = with_meaning(ws, task, shortlisted)
    is_later = len(judged) > 1 and judged[1].precedent.id in judged[0].later
    if is_later and judged[0].chance >= LIKELY and judged[1].chance >= AMENDING:
        return judged[::-1]
    return sorted((it for it in judged if it.chance >= LIKELY), key=lambda it: -it.chance)


def is_on_subject(held: Container[str], other: Container[str], asked: Mapping[str, float]) -> bool:
    """`held` and `other` are the terms of two texts, and `asked` those of the task, each with its weight."""
    shared = {term: weight**2 for term, weight in asked.items() if term in other}
    return sum(it for term, it in shared.items() if term in held) > SAME_SUBJECT * sum(shared.values())


def changed_files(ws: Workspace, found: Sequence[Precedent]) -> list[list[str]]:
    """For each, its files that have been changed or removed in this checkout since.

    A file's time says so for certain only if it is earlier, since git rewrites files that it checks out.
    """
    written = {}
    for path in {path for it in found for path in it.paths}:
        if real := ws.checkout.resolve(path):
            written[path] = os.path.getmtime(real) if os.path.exists(real) else math.inf
    starts = [it.time.timestamp() + _SETTLING_SECONDS for it in found]
    doubtful = [
        [path for path in it.paths if written.get(path, 0) > since]
        for it, since in zip(found, starts, strict=True)
    ]
    if not (any(doubtful) and ws.checkout.is_git):
        return [[path for path in own if written[path] < math.inf] for own in doubtful]
    uncommitted, commits = _changes(ws, sorted(set().union(*doubtful)), min(compress(starts, doubtful)))

    def is_changed(precedent: Precedent, since: float, path: str) -> bool:
        times = [at for at in commits.get(path, ()) if at > since]
        # A conversation's own edits are committed soon after it, without the file being written again.
        is_its_own = (
            precedent.kind == "conversation" and len(times) == 1 and times[0] + 1 < written[path] < math.inf
        )
        return bool(times) and not (is_its_own and times[0] - since < _COMMITTED_WITHIN_SECONDS)

    return [
        [path for path in own if path in uncommitted or is_changed(it, since, path)]
        for it, since, own in zip(found, starts, doubtful, strict=True)
    ]


def _changes(ws: Workspace, paths: list[str], since: float) -> tuple[set[str], dict[str, list[float]]]:
    """Those that differ from the last commit, and when each was committed."""

    def git(*arguments: str) -> list[str]:
        said = ws.checkout.ask(
            f"--work-tree={ws.checkout.root}", *arguments, "-z", "--no-renames", "--", *paths
        )
        return os.fsdecode(said or b"").split("\0")

    uncommitted = {
        it[3:]
        for it in git("status", "--porcelain", "--untracked-files=all", "--ignored", "--ignore-submodules")
    }
    commits: dict[str, list[float]] = {}
    at = 0.0
    for field in git(
        "log", "--no-show-signature", "--name-only", "--format=/%at", f"--since=@{since:.0f} +0000"
    ):
        if field.startswith("/"):
            at = float(field[1:])
        else:
            commits.setdefault(field.removeprefix("\n"), []).append(at)
    return uncommitted, commits


def _shared_words(
    task: Task,
    worth: Mapping[str, float],
    stressed: Mapping[str, float],
    held: Mapping[str, int],
    length: float,
) -> Features:
    """A word counts as far as it is rare, both in programming at large and among these precedents."""
    shared = [term for term in stressed if term in held]
    asked = _length(stressed.values())
    product = sum(stressed[term] * worth[term] * _damped(held[term]) for term in shared)

    def covered(wanted: Iterable[str], share: Callable[[int], float]) -> float:
        squares = {term: worth[term] ** 2 for term in wanted}
        return sum(it * share(held.get(term, 0)) for term, it in squares.items()) / (
            1 + sum(squares.values())
        )

    return {
        "word cosine": math.sqrt(product / asked / length),
        "opening": covered(task.opening, lambda count: count / (count + 1)),
        "first words": covered(islice(task.counts, 12), bool),
        "rarest word": max((worth[term] * min(3, held[term]) / 3 for term in shared), default=0),
        "shared words": math.log1p(sum(worth[term] ** 2 for term in shared)),
        "rare opening": math.log1p(sum(worth[term] ** 4 for term in task.opening if term in held)),
        "wordiness": math.log(asked),
    }


def _share_of(request: str, task: Task) -> float:
    """How much of a request, or of a commit's subject, the task says again."""
    own, _ = _held(request[:GIST_CHARACTERS])
    return _weight(term for term in own if term in task.counts) / (1 + _weight(own))


def _gist(precedent: Precedent) -> str:
    """A brief conclusion may not say what it is about."""
    room = max(0, GIST_CHARACTERS - len(precedent.conclusion))
    lead = precedent.request if precedent.kind == "commit" else precedent.request[:room]
    return f"{lead}\n{precedent.conclusion}".strip()[:GIST_CHARACTERS]


@lru_cache(maxsize=1024)
def _held(text: str) -> tuple[Mapping[str, int], float]:
    """Its words, and their length as a vector. The same precedents come up at one prompt after another."""
    counts = word_counts(text)
    return counts, _length(rarity(term) * _damped(count) for term, count in counts.items())


def _weight(said: Iterable[str]) -> float:
    return sum(rarity(term) ** 2 for term in set(said) if not (term.isdigit() and len(term) < 3))


def _damped(count: int) -> float:
    return 1 + math.log(count)


def _length(values: Iterable[float]) -> float:
    return math.hypot(1, *values)
