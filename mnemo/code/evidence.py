"""What speaks for each chunk as the answer to a cue: its words, its meaning, and the names in the cue."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mnemo.code import keywords, outline
from mnemo.code.layout import Layout, Numbers, Scores
from mnemo.code.mentions import Mentions, mentions
from mnemo.embedding.protocol import Vectors
from mnemo.selection import top
from mnemo.storage.code.index import CodeIndex
from mnemo.storage.code.rows import Symbol
from mnemo.storage.vectors.layer import VectorLayer
from mnemo.text.bm25 import idf, length_norm, saturation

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


@dataclass(frozen=True, slots=True)
class Evidence:
    """For some chunks, the signals by name. Each signal is an array beside `chunks`."""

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

    def __init__(self, index: CodeIndex, layout: Layout, cue: str) -> None:
        chunks, files = len(layout.keys), len(layout.files)
        self.chunk, self.held = np.zeros(chunks), np.zeros(chunks)
        self.file, self.path = np.zeros(files), np.zeros(files)
        self.weights: dict[int, float] = {}
        self.total = 1e-9
        chunk_norm = length_norm(layout.lengths, layout.lengths.mean(), B)
        file_norm = length_norm(layout.file_lengths, layout.file_lengths.mean(), FILE_B)
        asked = _asked(cue)
        for (term, stress), entries in zip(asked.items(), index.postings.of(asked), strict=True):
            at, entries = layout.live(entries)
            weight = self.weights[term] = stress * idf(len(at), chunks)
            self.total += weight
            if not len(at):
                continue
            count = entries["body"] / chunk_norm[at] + NAME_WEIGHT * entries["name"]
            self.chunk[at] += weight * saturation(count, K1)
            self.held[at] += weight * (count > 0)
            owners = layout.file_of[at]
            count = np.bincount(owners, entries["body"], files) / file_norm
            self.file += stress * idf(int(np.count_nonzero(count)), files) * saturation(count, FILE_K1)
            count = np.minimum(np.bincount(owners, entries["path"], files) / keywords.OWN, 1)
            self.path += stress * idf(int(np.count_nonzero(count)), files) * count


def gather(
    index: CodeIndex,
    layout: Layout,
    cue: str,
    vector: "Vectors | None",
    allowed: NDArray[np.bool_],
    limit: int,
) -> Evidence:
    """The evidence on the likeliest chunks of the `allowed` files, enough of them to fill `limit` places."""
    words, named = _Words(index, layout, cue), mentions(cue)
    defined, definitions = _defined(index, layout, cue, named)
    quoted, cited = _quoted(index, layout, cue), _cited(layout, named)
    is_allowed = allowed[layout.file_of]
    chunk, file = _relative(words.chunk * is_allowed), _relative(words.file * allowed)
    path = words.path / max(words.path.max(), idf(1, len(allowed)))

    count = max(CANDIDATES, 2 * limit)
    is_possible = words.held > 0
    is_possible[layout.firsts[(path > 0) | (cited > 0)]] = True
    of_file = file + path / 2 + cited + (layout.roles == "source")
    likely = (chunk + quoted + of_file[layout.file_of]) * (is_possible & is_allowed)
    leads_its_file = np.maximum.reduceat(likely, layout.firsts)[layout.file_of] == likely
    picked = [_top(scores, count) for scores in (likely, likely * leads_its_file, defined * is_allowed)]
    if vector is not None:
        near, _ = index.layer.nearest(vector, count, None if allowed.all() else layout.keys[is_allowed])
        picked.append(layout.numbers(near))
    chunks = np.unique(np.concatenate(picked))
    chunks = chunks[chunks >= 0]
    files = layout.file_of[chunks]
    file_meaning = _cosines(index.file_layer, layout.keys[layout.firsts[files]], vector, None)
    signals = {
        "keywords": chunk[chunks],
        "file_keywords": file[files],
        "path": path[files],
        "meaning": _cosines(index.layer, layout.keys[chunks], vector, file_meaning),
        "file_meaning": file_meaning,
        "definition": defined[chunks],
        "quoted": quoted[chunks],
        "cited": cited[files],
        "size": np.log(layout.file_lengths[files] / layout.file_lengths.mean()).clip(-3, 3),
    }
    held = words.held[chunks]
    return Evidence(
        chunks, signals, held / words.total, held / math.log(len(layout.keys) + 1), words.weights, definitions
    )


def _asked(cue: str) -> dict[int, float]:
    """The cue's terms, each with the stress that it is given. Of too many, the most stressed."""
    title, _, rest = cue.strip().partition("\n")
    counts: Counter[int] = Counter()
    titled = {term for word in keywords.words_of(title) for term in keywords.hashes(word)} if rest else set()
    for word in keywords.words_of(cue):
        counts.update(keywords.hashes(word))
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


def _quoted(index: CodeIndex, layout: Layout, cue: str) -> Scores:
    """How much of the cue stands word for word in each chunk's strings, and in few other files'."""
    shared = np.zeros(len(layout.keys))
    for entries in index.postings.of(list(dict.fromkeys(keywords.phrases(cue)))[:MAX_PHRASES]):
        if len(entries) and len(at := layout.live(entries)[0]):
            shared[at] += len(np.unique(layout.file_of[at])) ** -0.5
    return shared**2 / (shared**2 + 4)


def _defined(index: CodeIndex, layout: Layout, cue: str, named: Mentions) -> tuple[Scores, dict[int, Symbol]]:
    """How surely each chunk defines what the cue names. A cue that is one name asks for nothing else."""
    whole = outline.dotted(cue.strip().strip("`"))
    is_lookup = bool(_ONE_NAME.fullmatch(whole))
    identifiers = [whole] if is_lookup else named.identifiers[:MAX_TERMS]
    by_name: dict[str, list[tuple[str, Symbol]]] = {}
    for path, symbol in index.defining({outline.last_name(it) for it in identifiers}) if identifiers else ():
        by_name.setdefault(symbol.name.lower(), []).append((path, symbol))
    scores, definitions = np.zeros(len(layout.keys)), {}
    for identifier in identifiers:
        found = by_name.get(outline.last_name(identifier).lower(), [])
        fits = [_fit(identifier, path, symbol) for path, symbol in found]
        good = 0.7 * max(fits, default=0)
        rivals = len({path for (path, _), fit in zip(found, fits, strict=True) if fit > good})
        share = LOOKUP_WEIGHT if is_lookup else 1 / math.sqrt(max(rivals, 1) * len(identifiers))
        for (_, symbol), fit, at in zip(
            found, fits, layout.numbers([it.chunk for _, it in found]), strict=True
        ):
            if at >= 0 and fit * share > scores[at]:
                scores[at], definitions[int(at)] = fit * share, symbol
    return scores, definitions


def _fit(identifier: str, path: str, symbol: Symbol) -> float:
    """Full where the letter case agrees, and so does any qualifier, with the symbol's owner or its file."""
    qualifier, _, name = identifier.rpartition(".")
    owners = f"{path.rpartition('.')[0].replace('/', '.')}.{symbol.symbol}".lower().split(".")[:-1]
    is_owned = not qualifier or outline.last_name(qualifier).lower() in owners
    return _KIND_WEIGHT.get(symbol.kind, 0) * (1 if symbol.name == name else 0.5) * (1 if is_owned else 0.5)


def _cited(layout: Layout, named: Mentions) -> Scores:
    """Files whose paths the cue gives, as a stack trace does, from whatever machine."""
    scores = np.zeros(len(layout.files))
    for mention in named.paths[:MAX_TERMS]:
        parts = mention.path.split("/")
        shared = {
            number: next(
                n for n in range(len(parts), 0, -1) if layout.files[number].path.split("/")[-n:] == parts[-n:]
            )
            for number in layout.by_name.get(parts[-1], ())
        }
        most = max(shared.values(), default=0)
        best = [number for number, count in shared.items() if count == most]
        scores[best] = np.maximum(scores[best], 1 / max(len(best), 1))
    return scores / math.sqrt(max(scores.sum(), 1))
