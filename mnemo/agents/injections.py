"""What one conversation has been shown, and how much of its budget is left. Nothing is shown twice."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from mnemo import dates
from mnemo.agents.attention import PER_FILE, choose
from mnemo.agents.context import ENTRY_BYTES, entry, promised_entry, promised_lines
from mnemo.agents.doubts import doubts
from mnemo.agents.loaded import is_needless
from mnemo.agents.moments import OPENINGS, Choice, Moment, SoFar
from mnemo.capture.transcripts import frames
from mnemo.hosts import HOSTS
from mnemo.recall import pins
from mnemo.recall.cue import GIST_CHARACTERS, cleaned
from mnemo.records import WRITTEN, Memory, derived_id
from mnemo.storage.conversations import Log, LoggedEntry, LoggedInjection, Logs
from mnemo.text import frame
from mnemo.text.frame import CAP, size
from mnemo.workspace import Workspace

SHARED_BYTES = 8000
"""The most that a checkout's shared memories add to one conversation."""
_PROMISES = {
    **dict.fromkeys(OPENINGS, "it is pinned"),
    "command": "it was stored for this command",
    "file": "it was stored for this path",
}
_ENTRY = re.compile(r"^- .*?\b([0-9a-f]{8})\b.*(?:\n  .*)*", re.MULTILINE)


class Injector:
    """Gathers what one hook has to say. None of it counts as shown until `deliver`."""

    def __init__(self, ws: Workspace, about: Moment, session: str, subagent: str) -> None:
        """`about` gives the host and the transcript."""
        self._ws = ws
        self._opening = replace(about, kind="subagent" if subagent else "start")
        self._logs = logs_of(ws)
        self._conversation = about.host, session, subagent
        self._log = self._logs.read(*self._conversation)
        self._state = dict(self._log.state)
        self._chosen: list[tuple[str, Choice]] = []
        self._caught_up = False

    def open(self, source: str) -> None:
        """Make the opening due, for the first hook that can inject. `source` is the host's word for why."""
        is_new = not (self._log.injections or self._log.subagent or source in ("clear", "compact"))
        inherited = self._in_transcript() if is_new else None
        # Claude Code may write a fork's transcript only after its first prompt.
        guessed = is_new and inherited is None and source == "fork"
        with self._logs.editing(*self._conversation) as log:
            if source not in ("resume", "fork"):
                log.forgotten, log.inherited, log.held, log.state = len(log.injections), [], [], {}
            log.inherited = self._in_latest() if guessed else inherited or log.inherited
            if not (log.subagent or HOSTS[log.host].keeps_start):
                log.forget_start()
            log.waiting, log.guessed = True, guessed
        self._log, self._state = log, dict(log.state)
        self._logs.drop_old()

    def catch_up(self) -> None:
        """Add what is waiting for a hook that can inject."""
        if self._log.guessed and (inherited := self._in_transcript()) is not None:
            with self._logs.editing(*self._conversation) as self._log:
                self._log.inherited, self._log.guessed, self._log.waiting = inherited, False, True
        self._caught_up = self._log.waiting or bool(self._log.held)
        if self._log.waiting:
            self._add_opening()
        for injection in self._log.held:
            for held in injection.entries:
                if held.kind != "memory" and held.id not in self._so_far().shown:
                    from mnemo.agents import precedents

                    self._chosen += [(injection.moment, it) for it in precedents.again(self._ws, held)]
                for memory in filter(WRITTEN.passes, self._ws.store(held.scope).get([held.id])):
                    if memory.id not in self._so_far().shown:
                        promised = held.reason in _PROMISES.values()
                        line = promised_entry(self._ws, memory) if promised else entry(self._ws, memory)
                        choice = Choice.of(memory, line, held.reason, held.probability, promised=promised)
                        self._chosen.append((injection.moment, choice))

    def add(self, ws: Workspace, moment: Moment) -> None:
        """`ws` is that of the project which the moment concerns."""
        known = {choice.id for _, choice in self._chosen if choice.id}
        chosen = _choices(ws, moment, self._so_far())
        self._chosen += [(moment.kind, it) for it in chosen if it.id not in known]

    def hold(self, ws: Workspace, moment: Moment) -> None:
        """Choose now, for `catch_up` to add later. A new prompt drops what is still held."""
        chosen = [choice for choice in _choices(ws, moment, self._so_far()) if choice.id]
        if chosen or self._log.held:
            with self._logs.editing(*self._conversation) as log:
                earlier = [] if moment.kind == "prompt" else log.held
                log.held = [*earlier, self._logged(moment.kind, chosen)] if chosen else earlier

    def deliver(self, check_caller: Callable[[], None]) -> str:
        """The text to print, which from now on counts as shown, unless `check_caller` interrupts."""
        changed = {key: value for key, value in self._state.items() if self._log.state.get(key) != value}
        if not (self._chosen or changed or self._caught_up):
            return ""
        with self._logs.editing(*self._conversation) as log:
            printed = self._fitting(log)
            log.state |= changed
            if self._caught_up:
                log.waiting, log.held = False, [it for it in log.held if it not in self._log.held]
            for place, kind in enumerate(dict.fromkeys(kind for kind, _ in printed)):
                choices = [choice for of, choice in printed if of == kind]
                log.injections.append(self._logged(kind, choices, 0 if place else frame.BYTES))
            check_caller()
        return frame.framed(choice.line for _, choice in printed)

    def _add_opening(self) -> None:
        """A conversation that is resumed gets only the memories of an opening that it does not have."""
        had = self._log.remembered
        known = {it.id for injection in had for it in injection.entries}
        chosen = _choices(self._ws, self._opening, SoFar({}, self._room(0), self._state))
        if any(injection.moment in OPENINGS for injection in had):
            chosen = [choice for choice in chosen if choice.memory]
        self._chosen += [
            (self._opening.kind, it) for it in chosen if not (it.memory and it.memory.id in known)
        ]

    def _in_transcript(self) -> list[LoggedInjection] | None:
        """What the transcript shows to have been injected since the last compaction, if it can be read."""
        if not self._opening.transcript or (texts := frames(Path(self._opening.transcript))) is None:
            return None
        found: list[LoggedInjection] = []
        for text in texts:
            choices = [
                Choice.of(memory, line[0])
                for line in _ENTRY.finditer(text)
                for store in self._ws.stores()
                for memory in store.named(line[1], partly=True)
                if memory.id.startswith(line[1])
            ]
            found.append(replace(self._logged("prompt" if found else "start", choices), bytes=size(text)))
        return found

    def _in_latest(self) -> list[LoggedInjection]:
        """What this host's latest conversation here has had. It is the one that is usually forked."""
        own = (log for log in self._logs.latest() if log.host == self._log.host and not log.subagent)
        had = (log.remembered for log in own)
        return next((it for it in had if it and it[-1].project == self._ws.project.id), [])

    def _logged(self, kind: str, choices: Sequence[Choice], more_bytes: int = 0) -> LoggedInjection:
        entries = [
            LoggedEntry(
                it.id,
                it.memory.scope if it.memory else self._ws.project.id,
                it.reason,
                round(float(it.probability), 3),
                _bytes([it]),
                it.whole,
                _digest(it),
                it.precedent.kind if it.precedent else "memory",
            )
            for it in choices
            if it.id
        ]
        at = dates.stamp(dates.now())
        return LoggedInjection(at, kind, self._ws.project.id, _bytes(choices) + more_bytes, entries)

    def _so_far(self) -> SoFar:
        shown = _shown(self._log.remembered)
        shown |= {it.id: kind for kind, it in self._chosen if it.id and it.whole}
        room = self._room(self._log.spent) - _bytes(choice for _, choice in self._chosen)
        cut = {it.id for injection in self._log.remembered for it in injection.entries if not it.whole}
        return SoFar(shown, max(0, room), self._state, frozenset(cut - shown.keys()))

    def _room(self, spent: int) -> int:
        budget = self._ws.config.agents.budget
        return max(0, min(CAP, budget - spent if budget else CAP) - frame.BYTES)

    def _fitting(self, log: Log) -> list[tuple[str, Choice]]:
        """Those that still fit and are still new, given what hooks that ran meanwhile have printed."""
        meanwhile = log.injections[len(self._log.injections) :]
        taken = _shown(meanwhile)
        digests = {it.digest for injection in log.remembered for it in injection.entries if not it.whole}
        new = [
            (kind, choice)
            for kind, choice in self._chosen
            if (log.waiting or kind not in OPENINGS)
            and not (choice.id and (choice.id in taken or _digest(choice) in digests))
        ]
        promised = [place for place, (_, choice) in enumerate(new) if choice.promised]
        kept = set(compress(promised, frame.accepted(new[place][1].line for place in promised)))
        used = _bytes(new[place][1] for place in kept)
        for place, (_, choice) in enumerate(new):
            if not choice.promised:
                if (used := used + _bytes([choice])) > self._room(log.spent):
                    break
                kept.add(place)
        fitting = [new[place] for place in sorted(kept)]
        speaking = {kind for kind, choice in fitting if choice.id or kind in OPENINGS}
        return [(kind, choice) for kind, choice in fitting if kind in speaking]


def _choices(ws: Workspace, moment: Moment, so_far: SoFar) -> list[Choice]:
    """What a writer tied to this moment and what an edit put in doubt, then attention's choice and precedents."""
    sought = None
    if moment.said:
        from mnemo.agents import precedents

        # The model reads while words are matched: first the prompt, and then the likeliest precedents.
        if any(store.index("memories").size().passages for store in ws.stores()):
            ws.embed_ahead(cleaned(ws, moment.said)[:GIST_CHARACTERS])
        sought = precedents.seek(ws, moment, so_far)
    if moment.kind in OPENINGS:
        tied = pins.pinned(ws)
    elif moment.kind == "command":
        tied = [memory for store in ws.stores() for memory in pins.for_command(store, moment.text)]
    else:
        paths = [file.path for file in moment.files] if moment.kind == "file" else []
        tied = [memory for path in paths for store in ws.stores() for memory in pins.for_path(store, path)]
    tied = [it for it in tied if it.id not in so_far.shown and not is_needless(ws, moment.host, it)]
    new = [memory for memory in tied if not memory.is_shared]
    promised = [
        Choice.of(memory, line, _PROMISES[moment.kind], promised=True)
        for memory, line in promised_lines(ws, new, so_far.shown)
    ]
    first = [*promised, *doubts(ws, moment, so_far)]
    ids = {choice.memory.id: moment.kind for choice in first if choice.memory}
    left = replace(so_far, shown={**so_far.shown, **ids}, room=max(0, so_far.room - _bytes(first)))
    chosen = [*first, *(it for it in choose(ws, moment, left) if not (it.memory and it.memory.id in ids))]
    chosen = _with_shared(ws, chosen, [memory for memory in tied if memory.is_shared], so_far)
    return [*chosen, *sought.choose(so_far.room - _bytes(chosen))] if sought else chosen


def _with_shared(ws: Workspace, chosen: list[Choice], tied: list[Memory], so_far: SoFar) -> list[Choice]:
    """A repository is promised nothing, and can spend only so much of a conversation's budget."""
    shared = [it.memory for it in chosen if it.memory and it.memory.is_shared]
    if not (tied or shared):
        return chosen
    ids = {*so_far.shown, *(it.memory.id for it in chosen if it.memory)}
    chosen = chosen + [
        Choice.of(memory, line, "it is shared for this path or command")
        for memory, line in promised_lines(ws, tied[:PER_FILE], ids, ENTRY_BYTES)
    ]
    had = ws.store([*shared, *tied][0].scope).get([*so_far.shown, *so_far.cut])
    room = SHARED_BYTES - sum(min(size(memory.text), ENTRY_BYTES) for memory in had)
    return [
        it for it in chosen if not (it.memory and it.memory.is_shared) or (room := room - size(it.line)) >= 0
    ]


def logs_of(ws: Workspace) -> Logs:
    """A local home has one user, whose name a host may not pass on."""
    return Logs(ws.home, ws.user if ws.config.storage.backend == "postgres" else "")


def _shown(injections: Sequence[LoggedInjection]) -> dict[str, str]:
    return {it.id: injection.moment for injection in injections for it in injection.entries if it.whole}


def _bytes(choices: Iterable[Choice]) -> int:
    return frame.cost(choice.line for choice in choices)


def _digest(choice: Choice) -> str:
    return derived_id(choice.line)[:8]
