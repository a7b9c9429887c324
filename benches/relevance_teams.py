"""Teams' real conversations as moments, and the features that mnemo finds for each."""

import json
import math
import os
import pickle
import random
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from mnemo import Mnemo
from mnemo.capture.conversation import spoken
from mnemo.code.refs.anchors import about
from mnemo.recall import relevance
from mnemo.recall.corrections import later_memories
from mnemo.recall.relevance import Activity, Features, Trail, weigh
from mnemo.records import Memory
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

Row = dict[str, Any]
T = TypeVar("T")

RAREST = 3e-4
"""A term in a smaller share of messages is as rare as one that nobody has used."""
_FOREIGN_CONVERSATIONS = 25
_TIDY_STORES = (1, 2, 3, 5, 5, 8, 12, 20, 40, 1000)


@dataclass(frozen=True)
class Step:
    activity: Activity
    prompt: str
    """The id of the latest prompt."""
    path: str = ""
    lines: tuple[int, int] | None = None


@dataclass
class Played:
    """A step, and the memories that were weighed for it."""

    step: Step
    weighed: list[tuple[str, str, Features]]
    """Each one's key, model and features."""
    needs: set[str] = field(default_factory=set)
    wanted: set[str] = field(default_factory=set)
    """Those needed in this exchange, or on its subject."""


@dataclass
class Recording:
    memories: dict[str, Memory]
    later: dict[str, list[str]]
    traits: dict[str, Features]
    own: list[list[Played]]
    foreign: list[list[Played]]
    """Other teams' prompts, asked of this team's memories."""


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
        for step in _steps(rows, said):
            if step.activity.kind not in ("read", "failure"):
                texts |= {
                    step.activity.text[:1000],
                    step.activity.answer[:1000] * (step.activity.kind == "prompt"),
                }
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
    with _open(home, checkout, "none") as memory:
        memory.learn()
    by_id = {prompt["id"]: prompt for prompt in team.labels["prompts"]}
    with _open(home, checkout, provider) as memory, _counting(common_words(others)):
        ws, memories = _stored(memory, team.labels["memories"])
        own = [_play(ws, memories, steps, by_id) for steps in team.conversations]
        asked = (steps for other in others for steps in other.conversations[:_FOREIGN_CONVERSATIONS])
        prompts = ([step for step in steps if step.activity.kind == "prompt"] for steps in asked)
        return _recording(ws, memories, own, [_play(ws, memories, steps, {}) for steps in prompts])


def record_tidy(facts: Path, words: dict[str, float], place: Path, provider: str) -> list[Recording]:
    """Invented cues, three to a conversation, asked of stores from one memory up."""
    data, chance, recordings = json.loads(facts.read_text()), random.Random(0), []
    for number, count in enumerate(_TIDY_STORES):
        folder = place / f"{facts.stem}-{provider}-{number}"
        folder.mkdir(exist_ok=True)
        chosen = chance.sample(data["memories"], min(count, len(data["memories"])))
        with _open(folder / "home", folder, provider) as memory, _counting(words):
            ws, memories = _stored(memory, chosen)
            answered = [it for it in data["questions"] if memories.keys() & it["want"]]
            unrelated = [it for it in data["questions"] if not it["want"]]
            questions = answered + chance.sample(unrelated, min(len(unrelated), 2 + len(answered)))
            chance.shuffle(questions)
            by_id = {it["cue"]: {"needs": memories.keys() & it["want"], "fine": []} for it in questions}
            steps = [Step(Activity("prompt", cue), cue) for cue in by_id]
            own = [_play(ws, memories, steps[at : at + 3], by_id) for at in range(0, len(steps), 3)]
            recordings.append(_recording(ws, memories, own, []))
    return recordings


def _open(home: Path, project: Path, provider: str) -> Mnemo:
    settings = {"MNEMO_EMBEDDING_PROVIDER": provider, "MNEMO_CONSOLIDATION_AUTO": "false"}
    return Mnemo(home=home, project=project, env={**os.environ, **settings})


def _counting(words: dict[str, float]) -> Any:
    relevance._power.cache_clear()
    return patch.object(relevance, "common_words", lambda: words)


def _stored(memory: Mnemo, rows: Sequence[Row]) -> tuple[Workspace, dict[str, Memory]]:
    root, ids = memory.workspace().checkout.root, {}
    for row in rows:
        refs = [ref for ref in row.get("refs", []) if (root / ref).is_file()]
        ids[row["key"]] = memory.memorize(row["text"], type=row["type"], at=row["created_at"], refs=refs).id
    memory.consolidate(index_only=True)
    ws = memory.workspace()
    ws.embed_cue = cache(ws.embed_cue)  # type: ignore[method-assign]
    stored = {it.id: it for store in ws.stores() for it in store.get(ids.values())}
    return ws, {key: stored[id] for key, id in ids.items()}


def _recording(
    ws: Workspace, memories: dict[str, Memory], own: list[list[Played]], foreign: list[list[Played]]
) -> Recording:
    keys = {memory.id: key for key, memory in memories.items()}
    later = {
        keys[id]: [keys[it.id] for it in newer]
        for id, newer in later_memories(ws, list(memories.values())).items()
    }
    traits = {key: relevance.traits(memory, memory.text) for key, memory in memories.items()}
    return Recording(memories, later, traits, own, foreign)


def _play(ws: Workspace, memories: dict[str, Memory], steps: Sequence[Step], labels: Row) -> list[Played]:
    keys, trail, played = {memory.id: key for key, memory in memories.items()}, Trail(), []
    anchored = cache(lambda path, lines: about(ws, ws.store(ws.project.id), path, lines))
    for step in steps:
        if step.path:
            step = replace(step, activity=replace(step.activity, anchored=anchored(step.path, step.lines)))
        weighed = weigh(ws, step.activity, trail)
        trail.follow(step.activity, weighed)
        label = labels.get(step.prompt, {"needs": [], "fine": []})
        rows = [(keys[it.memory.id], it.model, it.features) for it in weighed]
        played.append(Played(step, rows, set(label["needs"]), {*label["needs"], *label["fine"]}))
    return played


def _steps(rows: list[Row], prompts: set[str]) -> Iterator[Step]:
    """From the first of these prompts on, in the order in which hooks would see them."""
    rows = json.loads(json.dumps(rows).replace(json.dumps(rows[0]["cwd"] + "/")[1:-1], ""))
    prompt, answer, calls = "", "", {}
    for row in rows:
        if row["uuid"][:8] in prompts:
            prompt = row["uuid"][:8]
            yield Step(Activity("prompt", spoken(_text(row)[:20_000]), answer), prompt)
        elif row.get("type") == "assistant":
            answer = _text(row) or answer
        for block in _blocks(row.get("message", {})) if prompt else ():
            if block.get("type") == "tool_use":
                calls[block["id"]] = block
                if block["name"] == "Bash":
                    yield Step(Activity("command", block["input"].get("command", ""), answer), prompt)
            elif call := calls.get(block.get("tool_use_id")):
                yield from _after(call, block, answer, prompt)


def _after(call: Row, result: Row, answer: str, prompt: str) -> Iterator[Step]:
    given, output = call["input"], _text({"message": result})
    path = given.get("file_path", "/")
    if result.get("is_error"):
        if call["name"] == "Bash":
            yield Step(Activity("failure", output[:2000], answer), prompt)
    elif call["name"] == "Read" and not path.startswith("/"):
        start, count = given.get("offset") or 1, given.get("limit")
        lines = (start, start + count - 1) if isinstance(start, int) and isinstance(count, int) else None
        yield Step(Activity("read", f"{path}\n{output[:2000]}", answer), prompt, path, lines)
    elif call["name"] in ("Edit", "Write") and not path.startswith("/"):
        written = given.get("new_string") or given.get("content", "")
        yield Step(Activity("edit", f"{path}\n{written[:2000]}", answer), prompt, path)


def _transcripts(clone: Path, commit: str) -> list[list[Row]]:
    """Each conversation's longest saved transcript, oldest first."""
    listing = (line.split(None, 4) for line in _git(clone, "ls-tree", "-r", "-l", commit).splitlines())
    files = {path: (int(size), blob) for _, _, blob, size, path in listing if size.isdigit()}
    longest: dict[str, tuple[int, str]] = {}
    for path, file in files.items():
        if path.endswith("/full.jsonl") and (
            header := files.get(path.replace("full.jsonl", "metadata.json"))
        ):
            session = json.loads(_git(clone, "cat-file", "blob", header[1])).get("session_id", "")[-36:]
            longest[session] = max(longest.get(session, file), file)
    found = (_rows(_git(clone, "cat-file", "blob", blob)) for _, blob in longest.values())
    return sorted(filter(None, found), key=lambda rows: rows[0]["timestamp"])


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
            rows.setdefault(row["uuid"], {key: value for key, value in row.items() if key != "toolUseResult"})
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
