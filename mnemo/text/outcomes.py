"""A conversation with an agent as outcomes: what was asked, what was concluded, and which files were edited."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from mnemo.records import ASSISTANT, USER, Turn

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
        context = (
            request[:KEPT_CHARACTERS] if turns[end - 1].text.rstrip("*_ \n").endswith(("?", "？")) else ""
        )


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
