"""Teams' real conversations as moments, and the features that mnemo finds for each."""

import json
import math
import os
import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal, TypeVar
from unittest.mock import patch

from benches.teams import Row, blocks, check_out, conversations, events, moved, text_of
from mnemo import Mnemo
from mnemo.agents.attention import Weighing, weigh_moment
from mnemo.agents.moments import FileUse, Moment
from mnemo.agents.tool_calls import read_call
from mnemo.capture.conversation import spoken
from mnemo.capture.transcripts import last_answer
from mnemo.errors import InvalidInput
from mnemo.hosts import HOSTS
from mnemo.recall import relevance, weighing
from mnemo.recall.relevance import Trail
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

T = TypeVar("T")

RAREST = 3e-4
"""A term in a smaller share of messages is as rare as one that nobody has used."""
_FOREIGN_CONVERSATIONS = 25
_CLAUDE = HOSTS["claude"]
_EVENTS = {"UserPromptSubmit": "prompt", "PreToolUse": "before"}


@dataclass(frozen=True)
class Step:
    """One event of a conversation, at which a hook runs."""

    event: Literal["prompt", "before", "after"]
    fields: Row
    """Of the host's payload, with paths from the checkout's root."""
    prompt: str
    """The id of the latest prompt."""
    answer: str = ""


@dataclass
class Played:
    """A moment, and the memories that were weighed for it."""

    moment: Moment
    weighings: list[Weighing]
    prompt: str
    needs: set[str] = field(default_factory=set)
    wanted: set[str] = field(default_factory=set)
    """The ids of those needed in this exchange, or on its subject."""


@dataclass
class Recording:
    home: Path
    project: Path
    provider: str
    own: list[list[Played]]
    foreign: list[list[Played]]
    """Other teams' prompts, asked of this team's memories."""

    @cached_property
    def ws(self) -> Workspace:
        return opened(self.home, self.project, self.provider).workspace()


@dataclass
class Team:
    name: str
    labels: Row
    clone: Path
    conversations: list[list[Step]]
    shares: dict[str, float]
    """By term, the share of its messages and commands that hold it."""


def kept(path: Path, compute: Callable[[], T]) -> T:
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    value: T = pickle.loads(path.read_bytes())
    return value


def read_team(labels_file: Path, clone: Path) -> Team:
    labels = json.loads(labels_file.read_text())
    ids = {prompt["id"] for prompt in labels["prompts"]}
    played, texts = [], set()
    for rows in conversations(clone, labels["commit"]):
        said = {row["uuid"][:8] for row in rows if row.get("type") == "user" and text_of(row)}
        texts |= {text[:1000] for text in _written(rows)}
        if own := ids & said:
            ids -= own
            played.append(list(_steps(rows, own)))
    counts = Counter(term for text in texts for term in set(terms(text)))
    shares = {term: count / len(texts) for term, count in counts.items()}
    return Team(labels_file.stem, labels, clone, played, shares)


def common_words(teams: Sequence[Team]) -> dict[str, float]:
    """Plain words that all teams but one use, so that none is a team's own."""
    words = {term for team in teams for term in team.shares if term.isascii() and term.isalpha()}
    shares = {word: sorted(team.shares.get(word, 0) for team in teams)[1] for word in words}
    rarities = {word: round(20 * math.log(share, RAREST)) / 20 for word, share in shares.items() if share}
    return {word: rarity for word, rarity in rarities.items() if rarity < 1}


def record(team: Team, others: Sequence[Team], place: Path, provider: str) -> Recording:
    check_out(team.clone, team.labels["checkout"], checkout := place / team.name)
    home = place / f"{team.name}-{provider}-home"
    with opened(home, checkout, "none") as memory:
        memory.learn()
    with opened(home, checkout, provider) as memory, counting(common_words(others)):
        ws, ids = stored(memory, team.labels["memories"])
        labels = {
            it["id"]: ({ids[key] for key in it["needs"]}, {ids[key] for key in it["fine"]})
            for it in team.labels["prompts"]
        }
        asked = (steps for other in others for steps in other.conversations[:_FOREIGN_CONVERSATIONS])
        foreign = [play(ws, [step for step in steps if step.event == "prompt"], {}) for steps in asked]
        return Recording(
            home, checkout, provider, [play(ws, it, labels) for it in team.conversations], foreign
        )


def opened(home: Path, project: Path, provider: str) -> Mnemo:
    settings = {"MNEMO_EMBEDDING_PROVIDER": provider, "MNEMO_CONSOLIDATION_AUTO": "false"}
    return Mnemo(home=home, project=project, env={**os.environ, **settings})


@contextmanager
def counting(words: dict[str, float]) -> Iterator[None]:
    weighing._power.cache_clear()
    with patch.object(relevance, "common_words", lambda: words):
        yield


def stored(memory: Mnemo, rows: Sequence[Row]) -> tuple[Workspace, dict[str, str]]:
    """A workspace that holds these memories, and their ids by their keys."""
    root, ids = memory.workspace().checkout.root, {}
    for row in rows:
        refs = [ref for ref in row.get("refs", []) if (root / ref).is_file()]
        ids[row["key"]] = memory.memorize(row["text"], type=row["type"], at=row["created_at"], refs=refs).id
    memory.consolidate(index_only=True)
    return memory.workspace(), ids


def play(ws: Workspace, steps: Sequence[Step], labels: dict[str, tuple[set[str], set[str]]]) -> list[Played]:
    """`labels` has the ids that each prompt needs, and those on its subject."""
    trail, played = Trail(), []
    for step in steps:
        needs, fine = labels.get(step.prompt, (set(), set()))
        for moment in _moments(ws, step):
            weighings = list(weigh_moment(ws, moment, partial(str, step.answer), trail))
            played.append(Played(moment, weighings, step.prompt, needs, needs | fine))
    return played


def _moments(ws: Workspace, step: Step) -> Iterator[Moment]:
    if step.event == "prompt":
        yield Moment("prompt", step.fields["prompt"])
        return
    call, files = read_call(_CLAUDE, step.fields, ws.checkout.root), []
    if step.event == "before":
        yield Moment("command", call.command)
        return
    if call.error:
        yield Moment("failure", call.error, call.command)
    for file in call.files:
        with suppress(InvalidInput, OSError):
            path = ws.checkout.path_from_root(str(file.path), ws.folder)
            written = "\n".join(versions[0] for versions in file.passages)
            files.append(FileUse(path, file.located(), file.edited, written))
    if files:
        yield Moment("file", files=tuple(files))


def _steps(rows: list[Row], prompts: set[str]) -> Iterator[Step]:
    """From the first of these prompts on. The agent's last answer is read as a hook reads it."""
    with NamedTemporaryFile(suffix=".jsonl") as file:
        for prompt, fields in events(moved(rows, "."), prompts, transcript := Path(file.name)):
            event = _EVENTS.get(fields.pop("hook_event_name"), "after")
            fields.pop("tool_response", None)
            if event != "before" or fields["tool_name"] in _CLAUDE.shells:
                yield Step(event, fields, prompt, last_answer(_CLAUDE.name, transcript))


def _written(rows: list[Row]) -> Iterator[str]:
    """The prompts, the answers before them, and the agent's commands and edits."""
    answer = ""
    for row in rows:
        if row.get("type") == "user" and text_of(row):
            yield from (spoken(text_of(row)[:20_000]), answer)
        elif row.get("type") == "assistant":
            answer = text_of(row) or answer
        for block in blocks(row):
            given = block["input"] if block.get("type") == "tool_use" else {}
            yield str(given.get("command") or given.get("new_string") or given.get("content") or "")
