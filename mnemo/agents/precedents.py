"""Which earlier conversations and commits come with a prompt or a failure, and how they are put."""

import json
import mmap
import os
import re
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mnemo.agents.moments import Choice, Moment, SoFar
from mnemo.code.index import has_history
from mnemo.recall.outcomes import Outcomes
from mnemo.recall.precedents import (
    MOST,
    NEAR,
    Match,
    Precedent,
    Precedents,
    Task,
    changed_files,
    likely,
    matches,
    read_task,
    shortlist,
)
from mnemo.recall.relevance import rarity
from mnemo.records import episode_id, one_line
from mnemo.storage.conversations import LoggedEntry
from mnemo.text.frame import clipped, size
from mnemo.text.passages import split
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

BYTES = 1900
"""Of one moment's precedents together."""
FIRST_BYTES = 900
SECOND_BYTES = 400
"""Of the conclusion of each."""

_LEAST_BYTES = 160
_REQUEST_CHARACTERS = 110
_PATHS_NAMED = 3
_PATHS_BYTES = 160
_LONG_ID = 16
_ENDING = 120
_MARKUP = re.compile(
    r"^#{1,6} +|^ *(?:```\w*|[-|: ]{3,})$|\*\*(?=\w[^*\n]*\*\*)|(?<=[\w:.`)])\*\*(?!\w)", re.MULTILINE
)


@dataclass(frozen=True, slots=True)
class Sought:
    """The few of each kind that come near by their words, while the model reads them."""

    ws: Workspace
    moment: Moment
    task: Task
    shortlists: list[list[Match]]
    shown: Container[str]

    def choose(self, room: int) -> list[Choice]:
        """At most two, which fit the room."""
        ws, task, room = self.ws, self.task, min(BYTES, room)
        groups = [likely(ws, task, it) for it in self.shortlists] if room >= 2 * _LEAST_BYTES else []
        groups.sort(key=lambda group: -max((it.chance for it in group), default=0))
        new = [it for group in groups for it in group if it.precedent.id not in self.shown][:MOST]
        chosen, changes = [], changed_files(ws, [it.precedent for it in new])
        for it, changed, most in zip(new, changes, (FIRST_BYTES, SECOND_BYTES), strict=False):
            before, after = _around(ws, it.precedent, changed, is_amended=new[0].precedent.id in it.later)
            if (limit := min(most, room - size(before + after) - 1)) < _LEAST_BYTES:
                break
            line = before + _gist(ws, it.precedent, task, limit) + after
            fits = "error" if self.moment.kind == "failure" else "prompt"
            reason = f"it is an earlier {it.precedent.kind} that fits the {fits}"
            chosen.append(Choice(None, line, reason, it.chance, precedent=it.precedent))
            room -= size(line) + 1
        return chosen


def seek(ws: Workspace, moment: Moment, so_far: SoFar) -> Sought | None:
    """For a prompt or a failure."""
    if so_far.room < 2 * _LEAST_BYTES or not (
        task := read_task(ws, moment.said, failed=moment.kind == "failure")
    ):
        return None
    near = (
        [it for it in matches(task, source) if it.chance >= NEAR] for source in _sources(ws, moment.session)
    )
    shortlists = [shortlist(ws, task, _unheard(found, moment.transcript, so_far)) for found in near]
    return Sought(ws, moment, task, shortlists, so_far.shown)


def again(ws: Workspace, held: LoggedEntry) -> list[Choice]:
    """One that was chosen at an event which could not inject, if it is still there."""
    choices = []
    for found in filter(None, (source.named(held.id) for source in _sources(ws, ""))):
        before, after = _around(ws, found, changed_files(ws, [found])[0])
        line = before + _gist(ws, found, None, held.bytes - size(before + after)) + after
        choices.append(Choice(None, line, held.reason, held.probability, precedent=found))
    return choices


def _sources(ws: Workspace, session: str) -> list[Precedents]:
    outcomes = Outcomes(ws.stores("project")[0], [episode_id(session)])
    sources: list[Precedents | None] = [outcomes if outcomes.count() else None]
    if has_history(ws):
        from mnemo.recall.commits import precedents

        sources.append(precedents(ws))
    return list(filter(None, sources))


def _unheard(found: Sequence[Match], transcript: str | None, so_far: SoFar) -> list[Match]:
    """Without what the transcript holds: what was said before a fork, and the commits that it made."""
    if not (found and transcript and os.path.isfile(transcript)):
        return list(found)
    with (
        suppress(OSError, ValueError),
        open(transcript, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as rows,
    ):
        heard = {it.precedent.id for it in found if _is_among(it.precedent, rows)}
        return [it for it in found if it.precedent.id not in heard or it.precedent.id in so_far.shown]
    return list(found)


def _is_among(precedent: Precedent, rows: mmap.mmap) -> bool:
    if precedent.kind == "commit":
        at = rows.find(hash := precedent.id[:7].encode(), 0)
        return at >= 0 and bool(
            re.compile(hash + rb"[0-9a-f]*\] ").search(rows, at)
        )  # As `git commit` prints it.
    turn, ending = precedent.id.partition(":")[2], precedent.conclusion[-_ENDING:]
    # Some hosts give their turns no ids. Every transcript is JSON, which has two ways to write a text.
    texts = (
        {turn}
        if len(turn) >= _LONG_ID
        else {json.dumps(ending, ensure_ascii=it)[1:-1] for it in (True, False)}
    )
    return any(rows.find(text.encode(), 0) >= 0 for text in texts)


def _around(
    ws: Workspace, precedent: Precedent, changed: list[str], *, is_amended: bool = False
) -> tuple[str, str]:
    """What stands before the conclusion, and after it."""

    def label(text: str, limit: int = _PATHS_BYTES) -> str:
        return " ".join(clipped(ws.redact(text), limit).split())

    def named(paths: Sequence[str]) -> str:
        more = len(paths[_PATHS_NAMED:])
        return label(", ".join(paths[:_PATHS_NAMED])) + f" and {more} more" * bool(more)

    marks = [f"{precedent.kind} {label(precedent.id, 300)}"]
    marks += ["see the later one above"] * is_amended
    marks += [f"changed since: {named(changed)}"] if changed else []
    after = []
    if precedent.kind == "conversation" and precedent.request:
        after.append(
            f"Asked: {label(one_line(precedent.request, 4 * _REQUEST_CHARACTERS), _REQUEST_CHARACTERS)}"
        )
    if others := [path for path in precedent.paths if path not in changed]:
        after.append(f"Edited: {named(others)}")
    return f"- {precedent.time.date()} ({'; '.join(marks)}): ", "".join(f"\n  {line}" for line in after)


def _gist(ws: Workspace, precedent: Precedent, task: Task | None, limit: int) -> str:
    """The conclusion from its beginning, or from the passage where a long one comes to the task."""
    text = _MARKUP.sub("", ws.redact(precedent.conclusion)).strip()
    if task and size(text) > limit:

        def shared(part: str) -> float:
            return sum(rarity(term) ** 2 for term in set(terms(part)) if term in task.counts)

        lead_in, _, rest = text.partition("\n")
        text = rest.strip() if lead_in.endswith(":") and shared(lead_in) < 1 else text
        if shared(best := max(split(text), key=shared, default="")) > 2 * shared(text[:limit]):
            text = f"…{text[text.index(best) :]}"
    subject = f"{ws.redact(precedent.request)}\n" if precedent.kind == "commit" else ""
    return clipped(subject + text, limit)
