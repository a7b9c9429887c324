"""From a cue to chunks in order: signals from its words, its meaning and the names in it, weighed into scores.

`docs/benchmarks/code.md` has what each rule is worth.
"""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mnemo.code import names
from mnemo.code.chunks import OWN, hashes, phrases, words_of
from mnemo.code.files import globs
from mnemo.code.names import Mentions, mentions
from mnemo.code.syntax import NOT_CODE, is_in, language_of
from mnemo.embedding.protocol import Vectors
from mnemo.formulas import idf, length_norm, saturation, top
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.code.rows import Entries, Symbol
from mnemo.storage.vectors.layer import VectorLayer

Numbers = NDArray[np.int64]
Scores = NDArray[np.float64]
Role = Literal["source", "test", "example", "text", "vendored"]

MAX_TERMS = 96
MAX_PHRASES = 400
CANDIDATES = 60

# BM25F (Robertson, Zaragoza and Taylor, 2004), once over chunks and once over whole files.
K1, B = 1.5, 0.4
FILE_K1, FILE_B = 3.0, 0.75
NAME_WEIGHT = 3.0
TITLE_WEIGHT = 2.0
"""How much more the first line of a longer cue counts: it is a report's title."""
LOOKUP_WEIGHT = 8.0
"""How much more a definition counts when its name is the whole cue: enough to come before any use."""

_ONE_NAME = re.compile(r"[\w$~]+(?:\.[\w$~]+)*[?!]?")
_KIND_WEIGHT = {"type": 1.0, "function": 0.9, "value": 0.7, "section": 0.3}

WEIGHTS = {
    "keywords": 3.5,
    "file_keywords": 2.8,
    "path": 1.2,
    "meaning": 4.5,
    "file_meaning": 3.5,
    "definition": 1.0,
    "quoted": 7.0,
    "cited": 2.0,
    "size": 0.4,
    "role": 7.0,
    "repeat": 5.0,
}
"""Rounded from a softmax regression over all the labelled sets together."""
DECAY = 0.05
"""How fast scores fall with the distance from the best hit."""
DOUBTFUL = 0.1
USUAL_COSINE = 0.22
"""Stands in where there are no vectors."""
SHORT_CUE = 12
"""A longer cue that mentions tests or examples is a report, and does not ask for them."""

_ROLE_COST: dict[Role, float] = {"test": 1.0, "vendored": 1.0, "example": 0.8, "text": 0.7}
_ASKED_BONUS: dict[Role, float] = {"test": 0.5, "example": 0.3}


_TEST = re.compile(
    r"^testing/|(?:^|/)(?:(?i:tests?|__tests__|__mocks__|specs?|testdata|fixtures?|e2e|regress|[\w.]+[._-]tests?)|[a-z]+Test)/"
    r"|(?:^|/)(?:test[_-][^/]*|conftest|tests?|[^/]*[._-](?:tests?|spec|unittest)|[^/]*[a-z](?:Tests?|Spec))\.\w+$"
)
_EXAMPLE = re.compile(r"(?i)(?:^|/)_?(?:examples?|samples?|demos?|docs?|docs_src|bench(?:es|marks?)?|perf)/")
_VENDORED = re.compile(r"(?i)(?:^|/)_?(?:vendor(?:ed)?|third[_-]?party|deps|dist)/")
# Java and its kin spell a package's name as folders: `com/example/` holds no examples.
_PACKAGE = re.compile(r"(?<=src/main/).*/")

ASKED_FOR: dict[Role, re.Pattern[str]] = {
    "test": re.compile(r"(?i)(?<![a-z])(?:tests?|tested|specs|fixtures?|unittests?)(?![a-z])"),
    "example": re.compile(r"(?i)\b(?:examples?|samples?|demos?|benchmarks?)\b"),
    "text": re.compile(r"(?i)\b(?:docs?|documentation|documented|readme|changelog|guide|manual|tutorial)\b"),
}
"""The words by which a short cue asks for a role."""


class ChunkTable:
    """An index's files and chunks as arrays, kept for as long as the index stays the same.

    Both are numbered from 0 without gaps; `keys` gives each chunk's key in the index.
    """

    def __init__(self, index: CodeIndex) -> None:
        self.files = [file for file in index.files().values() if file.size]
        sizes = np.array([file.size for file in self.files], np.int64)
        self.firsts = np.cumsum(sizes) - sizes
        self.file_of = np.repeat(np.arange(len(sizes)), sizes)
        offsets = np.array([file.first for file in self.files], np.int64) - self.firsts
        self.keys = np.arange(len(self.file_of)) + offsets[self.file_of]
        lengths = b"".join(file.lengths[: 4 * file.size] for file in self.files)
        self.lengths = np.frombuffer(lengths, "<u4") + 1.0
        self.file_lengths = np.bincount(self.file_of, self.lengths)

    @cached_property
    def roles(self) -> NDArray[np.str_]:
        return np.array([role_of(file.path) for file in self.files])

    @cached_property
    def by_name(self) -> dict[str, list[int]]:
        """The numbers of the files that have each name."""
        numbers: dict[str, list[int]] = {}
        for number, file in enumerate(self.files):
            numbers.setdefault(file.path.rpartition("/")[2], []).append(number)
        return numbers

    def numbers(self, keys: "Numbers | list[int]") -> Numbers:
        """The number of each key's chunk, or -1 where it has been removed."""
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, at, -1)

    def live(self, entries: Entries) -> tuple[Numbers, Entries]:
        """The chunks' numbers and the entries, without those of removed chunks."""
        numbers = self.numbers(entries["chunk"].astype(np.int64))
        kept = np.flatnonzero(numbers >= 0)
        return numbers[kept], entries.take(kept)

    def passing(self, patterns: list[str], languages: frozenset[str]) -> NDArray[np.bool_]:
        """Which files match one of these patterns, if any are given, and one of these languages."""
        spec = globs(patterns) if patterns else None
        return np.array(
            [is_in(it.path, languages) and (not spec or spec.match_file(it.path)) for it in self.files]
        )


@dataclass(frozen=True, slots=True)
class Signals:
    """For some chunks, what speaks for each as the answer. Each signal is an array beside `chunks`."""

    chunks: Numbers
    signals: dict[str, Scores]
    coverage: Scores
    """The share of the cue's words that each chunk holds, with rare words counting for more."""
    rare_words: Scores
    """The same words, counted in units of one that a single chunk holds."""
    weights: dict[int, float]
    """The weight of each of the cue's terms."""
    definitions: dict[int, Symbol]
    """By chunk, the definition in it that the cue names."""


class _Words:
    """Keyword scores of every chunk and file."""

    def __init__(self, index: CodeIndex, table: ChunkTable, cue: str) -> None:
        chunks, files = len(table.keys), len(table.files)
        self.chunk, self.held = np.zeros(chunks), np.zeros(chunks)
        self.file, self.path = np.zeros(files), np.zeros(files)
        self.weights: dict[int, float] = {}
        self.total = 1e-9
        chunk_norm = length_norm(table.lengths, table.lengths.mean(), B)
        file_norm = length_norm(table.file_lengths, table.file_lengths.mean(), FILE_B)
        asked = _asked(cue)
        for (term, stress), entries in zip(asked.items(), index.postings_of(asked), strict=True):
            at, entries = table.live(entries)
            weight = self.weights[term] = stress * idf(len(at), chunks)
            self.total += weight
            if not len(at):
                continue
            count = entries["body"] / chunk_norm[at] + NAME_WEIGHT * entries["name"]
            self.chunk[at] += weight * saturation(count, K1)
            self.held[at] += weight * (count > 0)
            owners = table.file_of[at]
            count = np.bincount(owners, entries["body"], files) / file_norm
            self.file += stress * idf(int(np.count_nonzero(count)), files) * saturation(count, FILE_K1)
            count = np.minimum(np.bincount(owners, entries["path"], files) / OWN, 1)
            self.path += stress * idf(int(np.count_nonzero(count)), files) * count


def signals_for(
    index: CodeIndex,
    table: ChunkTable,
    cue: str,
    embed: Callable[[str], "Vectors | None"],
    allowed: NDArray[np.bool_],
    limit: int,
) -> Signals:
    """The signals of the likeliest chunks of the `allowed` files, enough of them to fill `limit` places."""
    words, named = _Words(index, table, cue), mentions(cue)
    defined, definitions = _defined(index, table, cue, named)
    quoted, cited = _quoted(index, table, cue), _cited(table, named)
    is_allowed = allowed[table.file_of]
    chunk, file = _relative(words.chunk * is_allowed), _relative(words.file * allowed)
    path = words.path / max(words.path.max(), idf(1, len(allowed)))

    count = max(CANDIDATES, 2 * limit)
    is_possible = words.held > 0
    is_possible[table.firsts[(path > 0) | (cited > 0)]] = True
    of_file = file + path / 2 + cited + (table.roles == "source")
    likely = (chunk + quoted + of_file[table.file_of]) * (is_possible & is_allowed)
    leads_its_file = np.maximum.reduceat(likely, table.firsts)[table.file_of] == likely
    picked = [_top(scores, count) for scores in (likely, likely * leads_its_file, defined * is_allowed)]
    if (vector := embed(cue)) is not None:
        near, _ = index.layer.nearest(vector, count, None if allowed.all() else table.keys[is_allowed])
        picked.append(table.numbers(near))
    chunks = np.unique(np.concatenate(picked))
    chunks = chunks[chunks >= 0]
    files = table.file_of[chunks]
    file_meaning = _cosines(index.file_layer, table.keys[table.firsts[files]], vector, None)
    signals = {
        "keywords": chunk[chunks],
        "file_keywords": file[files],
        "path": path[files],
        "meaning": _cosines(index.layer, table.keys[chunks], vector, file_meaning),
        "file_meaning": file_meaning,
        "definition": defined[chunks],
        "quoted": quoted[chunks],
        "cited": cited[files],
        "size": np.log(table.file_lengths[files] / table.file_lengths.mean()).clip(-3, 3),
    }
    held = words.held[chunks]
    return Signals(
        chunks, signals, held / words.total, held / math.log(len(table.keys) + 1), words.weights, definitions
    )


def _asked(cue: str) -> dict[int, float]:
    """The cue's terms, each with the stress that it is given. Of too many, the most stressed."""
    title, _, rest = cue.strip().partition("\n")
    counts: Counter[int] = Counter()
    titled = {term for word in words_of(title) for term in hashes(word)} if rest else set()
    for word in words_of(cue):
        counts.update(hashes(word))
    stress = {term: (1 + math.log(n)) * (TITLE_WEIGHT if term in titled else 1) for term, n in counts.items()}
    return dict(sorted(stress.items(), key=lambda item: -item[1])[:MAX_TERMS])


def _relative(scores: Scores) -> Scores:
    return scores / max(float(scores.max()), 1e-9)


def _top(scores: Scores, count: int) -> Numbers:
    some = np.flatnonzero(scores > 0)
    return some[top(scores[some], count)]


def _cosines(layer: VectorLayer, keys: Numbers, vector: "Vectors | None", otherwise: Scores | None) -> Scores:
    """What has no vector is taken as `otherwise`, or as average, so that it comes neither first nor last."""
    rows = None if vector is None else layer.get(keys)
    if rows is None or vector is None or rows.shape[1] != len(vector) or not rows.any():
        return np.zeros(len(keys))
    cosines, is_known = (rows @ vector).astype(np.float64), rows.any(axis=1)
    return np.where(is_known, cosines, cosines[is_known].mean() if otherwise is None else otherwise)


def _quoted(index: CodeIndex, table: ChunkTable, cue: str) -> Scores:
    """How much of the cue stands word for word in each chunk's strings, and in few other files'."""
    shared = np.zeros(len(table.keys))
    for entries in index.postings_of(list(dict.fromkeys(phrases(cue)))[:MAX_PHRASES]):
        if len(entries) and len(at := table.live(entries)[0]):
            shared[at] += len(np.unique(table.file_of[at])) ** -0.5
    return shared**2 / (shared**2 + 4)


def _defined(
    index: CodeIndex, table: ChunkTable, cue: str, named: Mentions
) -> tuple[Scores, dict[int, Symbol]]:
    """How surely each chunk defines what the cue names. A cue that is one name asks for nothing else."""
    whole = names.dotted(cue.strip().strip("`"))
    is_lookup = bool(_ONE_NAME.fullmatch(whole))
    identifiers = [whole] if is_lookup else named.identifiers[:MAX_TERMS]
    by_name: dict[str, list[tuple[str, Symbol]]] = {}
    for path, symbol in index.defining({names.last_name(it) for it in identifiers}) if identifiers else ():
        by_name.setdefault(symbol.name.lower(), []).append((path, symbol))
    scores, definitions = np.zeros(len(table.keys)), {}
    for identifier in identifiers:
        found = by_name.get(names.last_name(identifier).lower(), [])
        fits = [_fit(identifier, path, symbol) for path, symbol in found]
        good = 0.7 * max(fits, default=0)
        rivals = len({path for (path, _), fit in zip(found, fits, strict=True) if fit > good})
        share = LOOKUP_WEIGHT if is_lookup else 1 / math.sqrt(max(rivals, 1) * len(identifiers))
        for (_, symbol), fit, at in zip(
            found, fits, table.numbers([it.chunk for _, it in found]), strict=True
        ):
            if at >= 0 and fit * share > scores[at]:
                scores[at], definitions[int(at)] = fit * share, symbol
    return scores, definitions


def _fit(identifier: str, path: str, symbol: Symbol) -> float:
    """Full where the letter case agrees, and so does any qualifier, with the symbol's owner or its file."""
    qualifier, _, name = identifier.rpartition(".")
    owners = f"{path.rpartition('.')[0].replace('/', '.')}.{symbol.symbol}".lower().split(".")[:-1]
    is_owned = not qualifier or names.last_name(qualifier).lower() in owners
    return _KIND_WEIGHT.get(symbol.kind, 0) * (1 if symbol.name == name else 0.5) * (1 if is_owned else 0.5)


def _cited(table: ChunkTable, named: Mentions) -> Scores:
    """Files whose paths the cue gives, as a stack trace does, from whatever machine."""
    scores = np.zeros(len(table.files))
    for mention in named.paths[:MAX_TERMS]:
        parts = mention.path.split("/")
        shared = {
            number: next(
                n for n in range(len(parts), 0, -1) if table.files[number].path.split("/")[-n:] == parts[-n:]
            )
            for number in table.by_name.get(parts[-1], ())
        }
        most = max(shared.values(), default=0)
        best = [number for number, count in shared.items() if count == most]
        scores[best] = np.maximum(scores[best], 1 / max(len(best), 1))
    return scores / math.sqrt(max(scores.sum(), 1))


@dataclass(frozen=True, slots=True)
class RankedChunk:
    chunk: int
    score: float
    parts: dict[str, float]


def rank(table: ChunkTable, found: Signals, cue: str, limit: int) -> list[RankedChunk]:
    if not len(found.chunks):
        return []
    files = table.file_of[found.chunks]
    signals = {**found.signals, "role": _role(table, cue)[files]}
    signals["repeat"] = _repeats(files.tolist(), _total(signals))
    total = _total(signals)
    best, confidence = int(total.argmax()), _confidence(found)
    # The order decides the scores, but a hit that is doubtful on its own cannot ride on a good one.
    gate = np.minimum(1, confidence / min(DOUBTFUL, confidence[best]))
    scores = confidence[best] * np.exp(DECAY * (total - total[best])) * gate
    order = np.argsort(-scores, kind="stable")[:limit]
    return [
        RankedChunk(
            int(found.chunks[row]),
            float(scores[row]),
            {name: round(WEIGHTS[name] * float(it[row]), 3) for name, it in signals.items() if it[row]},
        )
        for row in order
    ]


def _total(signals: dict[str, Scores]) -> Scores:
    return np.asarray(np.dot([WEIGHTS[name] for name in signals], list(signals.values())))


def _role(table: ChunkTable, cue: str) -> Scores:
    """Source comes first, unless the cue asks for something else."""
    costs = np.zeros(len(table.files))
    for role, cost in _ROLE_COST.items():
        is_asked = role in ASKED_FOR and len(cue.split()) <= SHORT_CUE and ASKED_FOR[role].search(cue)
        costs[table.roles == role] = _ASKED_BONUS.get(role, 0) if is_asked else -cost
    return costs


def _repeats(files: list[int], total: Scores) -> Scores:
    """Each further hit in a file counts for less, so that the list shows several places."""
    seen: Counter[int] = Counter()
    costs = np.zeros(len(files))
    for row in np.argsort(-total, kind="stable").tolist():
        costs[row] = -(seen[files[row]] ** 0.5)
        seen[files[row]] += 1
    return costs


def _confidence(found: Signals) -> Scores:
    """How likely it is that the cue is about each chunk at all, from measures that no other hit affects.

    A logistic regression of labelled cues against unrelated prompts, with a term for holding every word.
    """
    signals = found.signals
    odds = (
        -4.4
        + 7.0 * (signals["meaning"] if signals["meaning"].any() else USUAL_COSINE)
        + 1.0 * found.coverage
        + 2.0 * found.coverage**4
        + 2.0 * np.log1p(found.rare_words)
        + 3.0 * np.minimum(signals["definition"], 1)
        + 4.0 * signals["quoted"]
        + 1.5 * signals["cited"]
    )
    return np.asarray(1 / (1 + np.exp(-odds)))


def role_of(path: str) -> Role:
    """What part a file plays in its repository, told from its path."""
    path = _PACKAGE.sub("", path)
    if _VENDORED.search(path):
        return "vendored"
    if _TEST.search(path):
        return "test"
    if language_of(path) in NOT_CODE:
        return "text"
    return "example" if _EXAMPLE.search(path) else "source"
