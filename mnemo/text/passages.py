"""Memories and episodes as the passages that are indexed, embedded and shown.

A conversation with an agent is also indexed as outcomes: what was asked, what was concluded, and what was edited.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import accumulate

from mnemo.records import ASSISTANT, ROLES, USER, Episode, Memory, Turn
from mnemo.text.terms import terms

KEPT_CHARACTERS = 3000
"""Of a request, and of a conclusion."""
KEPT_FILES = 24
_BRIEF_REPLY = 80
_SIGN_OFF = 160
_SUMMARY = 800
_BRIEF_INTENT = 240
_INTENT = re.compile(r"(?:Now l|L)et me (?!know)")


@dataclass(frozen=True, slots=True)
class Outcome:
    """As the index keeps it."""

    request: str
    conclusion: str
    files: tuple[str, ...]
    concluded_at: int
    """The position of the conclusion's first passage among those of its episode."""
    end: int
    """The position after its last passage."""

    def encode(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def decode(cls, text: str) -> "Outcome":
        fields = json.loads(text)
        return cls(**fields | {"files": tuple(fields["files"])})


@dataclass(frozen=True, slots=True)
class Span:
    """The turns of one outcome, by their places in the conversation."""

    places: range
    request: str
    conclusion: int


def spans(turns: Sequence[Turn]) -> Iterator[Span]:
    """Each request with the agent's turns up to the next one. People who talk to each other have none."""
    start, context = 0, ""
    for end in range(1, len(turns) + 1):
        is_last = end == len(turns)
        if not (is_last or (turns[end].speaker == USER and turns[end - 1].speaker != USER)):
            continue
        # What the person says while the agent is in the middle of a step belongs to the same request.
        if not is_last and _announces(turns[end - 1]):
            continue
        places, start = range(start, end), end
        request = "\n".join(turns[at].text for at in places if turns[at].speaker == USER)
        answers = [at for at in places if turns[at].speaker == ASSISTANT and not _announces(turns[at])]
        if len(request) <= _BRIEF_REPLY:
            request = f"{context}\n{request}".strip()
        if request and answers:
            yield Span(places, request[:KEPT_CHARACTERS], _conclusion(turns, answers))
        # "Yes, the second" says what is wanted only together with the request that raised the question.
        context = request[:KEPT_CHARACTERS] if ends_by_asking(turns[end - 1].text) else ""


def ends_by_asking(text: str) -> bool:
    return text.rstrip("*_ \n").endswith(("?", "？"))


def _announces(turn: Turn) -> bool:
    """As "Now I will run the tests:" does, and "Let me look at the fixture."."""
    text = turn.text.strip()
    is_intent = len(text) <= _BRIEF_INTENT and bool(_INTENT.match(text))
    return turn.speaker == ASSISTANT and (is_intent or text.endswith((":", "：")))


def _conclusion(turns: Sequence[Turn], answers: Sequence[int]) -> int:
    """The last answer, unless it only signs off after a long one."""
    last, before = turns[answers[-1]], turns[answers[-2:][0]]
    signs_off = len(last.text) < _SIGN_OFF and len(before.text) >= _SUMMARY and not before.files
    return answers[-2] if signs_off else answers[-1]


VERSION = 5
"""Raised whenever the same record would give other passages or terms, so that indexes are rebuilt."""

PASSAGE_BYTES = 720
"""About 180 tokens of English, or 240 of Chinese: within what the smallest models read."""

REPORT = "report"
"""The `turn` and `speaker` of the passages of an episode's written report."""

FRAMES = {"user": "User preference: ", "feedback": "When writing code: ", "reference": "Where to find it: "}
"""What the model reads before a memory: its type says which questions it answers, and its text rarely does."""

EMBEDDED = 2
"""The passages of each request and conclusion that get a vector. The rest of an agent's transcript is mostly
narration, logs and lists."""

# Where to cut, best first: paragraphs, lines, sentences, words.
_STOP = r"[.!?]\s|[。！？]"
_BREAKS = [re.compile(p) for p in (r"\n[ \t\r]*\n", r"\n", _STOP, r"\s")]
_SENTENCE_END = re.compile(rf"(?:{_STOP}|\n)\s*")
_SMALL_PARAGRAPH = PASSAGE_BYTES // 4


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    """A verbatim stretch of its memory or turn, or an encoded `Outcome`."""
    embedded: str
    """What the model reads. Empty for a passage that gets no vector, and is found by keyword only."""
    terms: tuple[str, ...]
    time: datetime
    turn: str | None = None
    speaker: str | None = None
    position: int | None = None
    """Among its owner's passages, where that is not its place in their list."""


def of_memory(memory: Memory) -> list[Passage]:
    """At least one passage. Tags, triggers, and a name or description that adds words, go with the first."""
    pieces = split(memory.text) or [memory.text]
    found = [terms(piece) for piece in pieces]
    labels = _labels(memory, {term for piece in found for term in piece})
    found[0] += terms(" ".join([*labels, *memory.tags]))
    embedded = [FRAMES.get(memory.type, "") + ". ".join([*labels, pieces[0]]), *pieces[1:]]
    passages = [
        Passage(piece, read, tuple(words), memory.created_at)
        for piece, read, words in zip(pieces, embedded, found, strict=True)
    ]
    # A trigger is phrased like a cue, so it gets a vector of its own, and shows the memory's opening.
    return passages + [
        Passage(pieces[0], trigger, tuple(terms(trigger)), memory.created_at) for trigger in memory.triggers
    ]


def of_episode(episode: Episode) -> list[Passage]:
    """The turns in order and then the report, so that appended turns leave earlier positions alone."""
    conclusions = {span.conclusion for span in spans(episode.turns)}
    passages = []
    for place, turn in enumerate(episode.turns):
        pieces, marks = split(turn.text), speaker_terms(turn.speaker)
        most = EMBEDDED if turn.speaker == USER or place in conclusions else 0
        for number, piece in enumerate(pieces):
            embedded = piece if number < most or not episode.host else ""
            passages.append(
                Passage(piece, embedded, (*terms(piece), *marks), turn.time, turn.id, turn.speaker)
            )
    title = episode.title or ""
    for piece in split(episode.report):
        titled = f"{title}\n{piece}".strip()
        passages.append(Passage(piece, titled, tuple(terms(titled)), episode.ended_at, REPORT, REPORT))
    return passages


def of_outcomes(episode: Episode) -> list[Passage]:
    """One for each outcome, and one for a report. Its position is that of its first passage in `of_episode`."""
    turns = episode.turns
    starts = [0, *accumulate(len(split(turn.text)) for turn in turns)]
    passages = []
    for span in spans(turns):
        last = turns[span.conclusion]
        files = tuple(dict.fromkeys(file for at in span.places for file in turns[at].files))[:KEPT_FILES]
        said = last.text[:KEPT_CHARACTERS]
        outcome = Outcome(span.request, said, files, starts[span.conclusion], starts[span.places.stop])
        if outcome.concluded_at < starts[span.conclusion + 1]:
            passages.append(_of_outcome(outcome, last.time, last.id, starts[span.places.start]))
    if pieces := split(episode.report):
        said = episode.report[:KEPT_CHARACTERS]
        outcome = Outcome(episode.title or "", said, (), starts[-1], starts[-1] + len(pieces))
        passages.append(_of_outcome(outcome, episode.ended_at, REPORT, starts[-1]))
    return passages


def _of_outcome(outcome: Outcome, time: datetime, turn: str, position: int) -> Passage:
    words = terms("\n".join([outcome.request, outcome.conclusion, *outcome.files]))
    speaker = REPORT if turn == REPORT else ASSISTANT
    return Passage(outcome.encode(), "", tuple(words), time, turn, speaker, position)


def positioned(passages: Sequence[Passage]) -> Iterator[tuple[int, Passage]]:
    return ((place if it.position is None else it.position, it) for place, it in enumerate(passages))


def speaker_terms(speaker: str) -> list[str]:
    """The terms that mark every passage by a named speaker. No text gives them."""
    return [] if speaker.lower() in ROLES else [f"@{term}" for term in terms(speaker)[:3]]


def split(text: str) -> list[str]:
    """Verbatim stretches of at most `PASSAGE_BYTES`, cut at the strongest breaks there are."""
    if _size(text) <= PASSAGE_BYTES:
        return [text.strip()] if text.strip() else []
    return [piece.strip() for piece in _pack(text, 0) if piece.strip()]


def sentences(text: str) -> list[str]:
    """Its sentences and lines, each with the space that follows it. Together they are the text."""
    return list(filter(None, _parts(text, _SENTENCE_END)))


def _pack(text: str, depth: int) -> Iterator[str]:
    if depth == len(_BREAKS):
        step = PASSAGE_BYTES if text.isascii() else PASSAGE_BYTES // 4
        yield from (text[start : start + step] for start in range(0, len(text), step))
        return
    # A paragraph is usually one subject, and a vector of two subjects matches neither.
    enough = _SMALL_PARAGRAPH if depth == 0 else PASSAGE_BYTES
    held, held_size = "", 0
    for part in _parts(text, _BREAKS[depth]):
        size = _size(part)
        if held_size >= enough or held_size + size > PASSAGE_BYTES:
            yield held
            held, held_size = "", 0
        if size > PASSAGE_BYTES:
            yield from _pack(part, depth + 1)
        else:
            held, held_size = held + part, held_size + size
    yield held


def _parts(text: str, boundary: re.Pattern[str]) -> Iterator[str]:
    start = 0
    for match in boundary.finditer(text):
        yield text[start : match.end()]
        start = match.end()
    yield text[start:]


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _labels(memory: Memory, known: set[str]) -> list[str]:
    """The name and description, unless they only repeat the text, as generated ones do."""
    opening = "".join(filter(str.isalnum, memory.text[:2000].casefold()))

    def is_new(word: str) -> bool:
        return word.isalpha() and word.casefold() not in opening and not known.issuperset(terms(word))

    labels = (re.sub(r"[-_]+", " ", memory.name), memory.description)
    return [label for label in labels if any(map(is_new, label.split()))]
