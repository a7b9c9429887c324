"""Teams' real conversations as moments, and the features that mnemo finds for each."""

import json
import math
import os
import pickle
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Literal, TypeVar
from unittest.mock import patch

from mnemo import Mnemo
from mnemo.agents.attention import FileUse, Moment, Weighing, weigh_moment
from mnemo.agents.tool_calls import read_call
from mnemo.capture.conversation import spoken
from mnemo.capture.transcripts import last_answer
from mnemo.errors import InvalidInput
from mnemo.hosts import HOSTS
from mnemo.recall import relevance, weighing
from mnemo.recall.relevance import Trail
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

Row = dict[str, Any]
T = TypeVar("T")

RAREST = 3e-4
"""A term in a smaller share of messages is as rare as one that nobody has used."""
_FOREIGN_CONVERSATIONS = 25
_CLAUDE = HOSTS["claude"]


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
    conversations, texts = [], set()
    for rows in _transcripts(clone, labels["commit"]):
        said = {row["uuid"][:8] for row in rows if row.get("type") == "user" and _text(row)}
        texts |= {text[:1000] for text in _written(rows)}
        if own := ids & said:
            ids -= own
            conversations.append(list(_steps(rows, own)))
    counts = Counter(term for text in texts for term in set(terms(text)))
    shares = {term: count / len(texts) for term, count in counts.items()}
    return Team(labels_file.stem, labels, clone, conversations, shares)


def common_words(teams: Sequence[Team]) -> dict[str, float]:
    """Plain words that all teams but one use, so that none is a team's own."""
    words = {term for team in teams for term in team.shares if term.isascii() and term.isalpha()}
    shares = {word: sorted(team.shares.get(word, 0) for team in teams)[1] for word in words}
    rarities = {word: round(20 * math.log(share, RAREST)) / 20 for word, share in shares.items() if share}
    return {word: rarity for word, rarity in rarities.items() if rarity < 1}


def record(team: Team, others: Sequence[Team], place: Path, provider: str) -> Recording:
    checkout = place / team.name
    if not checkout.exists():
        _git(place, "clone", "-q", "--shared", "--no-checkout", str(team.clone.resolve()), team.name)
        _git(checkout, "reset", "-q", team.labels["checkout"])
        # A copy of a repository may lack its largest files, which git reports as a failure.
        subprocess.run(["git", "-C", checkout, "checkout-index", "-aqf"], capture_output=True, check=False)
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
    ws = memory.workspace()
    ws.embed_cue = cache(ws.embed_cue)  # type: ignore[method-assign]
    return ws, ids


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
    rows = json.loads(json.dumps(rows).replace(json.dumps(rows[0]["cwd"])[1:-1], "."))
    prompt, calls = "", {}
    with NamedTemporaryFile("w", suffix=".jsonl") as transcript:
        answer = partial(last_answer, _CLAUDE.name, Path(transcript.name))
        for row in rows:
            if row["uuid"][:8] in prompts:
                prompt = row["uuid"][:8]
                yield Step("prompt", {"prompt": _text(row)}, prompt, answer())
            print(json.dumps(row), file=transcript, flush=True)
            for block in _blocks(row.get("message", {})) if prompt else ():
                if block.get("type") == "tool_use":
                    call = calls[block["id"]] = {"tool_name": block["name"], "tool_input": block["input"]}
                    if block["name"] in _CLAUDE.shells:
                        yield Step("before", call, prompt, answer())
                elif call := calls.get(block.get("tool_use_id")):
                    error = {"error": _text({"message": block})} if block.get("is_error") else {}
                    yield Step("after", call | error, prompt, answer())


def _written(rows: list[Row]) -> Iterator[str]:
    """The prompts, the answers before them, and the agent's commands and edits."""
    answer = ""
    for row in rows:
        if row.get("type") == "user" and _text(row):
            yield from (spoken(_text(row)[:20_000]), answer)
        elif row.get("type") == "assistant":
            answer = _text(row) or answer
        for block in _blocks(row.get("message", {})):
            given = block["input"] if block.get("type") == "tool_use" else {}
            yield str(given.get("command") or given.get("new_string") or given.get("content") or "")


def _transcripts(clone: Path, commit: str) -> list[list[Row]]:
    """Oldest first."""
    found = map(_rows, saved_transcripts(clone, commit))
    return sorted(filter(None, found), key=lambda rows: rows[0]["timestamp"])


def saved_transcripts(clone: Path, commit: str) -> Iterator[str]:
    """Each conversation's longest."""
    listing = (line.split(None, 4) for line in _git(clone, "ls-tree", "-r", "-l", commit).splitlines())
    files = {path: (int(size), blob) for _, _, blob, size, path in listing if size.isdigit()}
    longest: dict[str, tuple[int, str]] = {}
    for path, file in files.items():
        if path.endswith("/full.jsonl") and (
            header := files.get(path.replace("full.jsonl", "metadata.json"))
        ):
            session = json.loads(_git(clone, "cat-file", "blob", header[1])).get("session_id", "")[-36:]
            longest[session] = max(longest.get(session, file), file)
    return (_git(clone, "cat-file", "blob", blob) for _, blob in longest.values())


def _rows(transcript: str) -> list[Row]:
    rows: dict[str, Row] = {}
    for line in transcript.split("\n"):
        try:
            row = json.loads(line)
        except ValueError:
            continue
        if (
            isinstance(row, dict)
            and {"uuid", "timestamp", "cwd"} <= row.keys()
            and not row.get("isSidechain")
        ):
            rows.setdefault(row["uuid"], row)
    return list(rows.values())


def _blocks(message: Row) -> list[Row]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(row: Row) -> str:
    return "\n".join(
        block["text"] for block in _blocks(row.get("message", {})) if block.get("type") == "text"
    )


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)
    return done.stdout.decode(errors="replace")
