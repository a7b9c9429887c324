"""What one conversation has been shown, and how much of its budget is left. Nothing is shown twice."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mnemo import dates
from mnemo.agents.attention import Choice, Moment, SoFar, choose
from mnemo.agents.context import entry
from mnemo.records import WRITTEN, derived_id
from mnemo.storage.conversations import Log, LoggedEntry, LoggedInjection, Logs
from mnemo.text import frame
from mnemo.text.frame import size
from mnemo.workspace import Workspace

CAP = 9900
"""Bytes of one injection. The hosts cut at 10,000."""
_OPENINGS = ("start", "subagent")


class Injector:
    """Gathers what one hook has to say. None of it counts as shown until `deliver`."""

    def __init__(self, ws: Workspace, host: str, session: str, subagent: str) -> None:
        self._ws = ws
        self._logs = Logs(ws.home, ws.user)
        self._conversation = host, session, subagent
        self._log = self._logs.read(*self._conversation)
        self._state = copy.deepcopy(self._log.state)
        self._chosen: list[tuple[str, Choice]] = []
        self._caught_up = False

    def open(self, moment: Moment, *, afresh: bool) -> None:
        """Make an opening due. The first hook that can inject adds it, with `catch_up`."""
        with self._logs.editing(*self._conversation) as self._log:
            self._log.waiting = moment.kind
            if afresh:
                self._log.forgotten, self._log.held, self._log.state = len(self._log.injections), [], {}
        self._state = copy.deepcopy(self._log.state)
        self._logs.drop_old()

    def catch_up(self, moment: Moment) -> None:
        """Add what is waiting for a hook that can inject."""
        self._caught_up = bool(self._log.waiting or self._log.held)
        if self._log.waiting:
            self._add_opening(
                replace(moment, kind="subagent" if self._log.waiting == "subagent" else "start")
            )
        shown = self._so_far().shown
        for held in self._log.held:
            for memory in filter(WRITTEN.passes, self._ws.store(held.scope).get([held.id])):
                if memory.id not in shown:
                    line = entry(self._ws, memory)
                    choice = Choice(memory, line, held.reason, held.probability, not line.endswith("…"))
                    self._chosen.append(("prompt", choice))

    def add(self, moment: Moment, ws: Workspace | None = None) -> None:
        """`ws` is that of the moment's files, where they lie in another project."""
        self._chosen += [(moment.kind, it) for it in choose(ws or self._ws, moment, self._so_far())]

    def hold(self, moment: Moment) -> None:
        """Choose now, for `catch_up` to add later."""
        held = [_logged(it) for it in choose(self._ws, moment, self._so_far()) if it.memory]
        if held or self._log.held:
            with self._logs.editing(*self._conversation) as log:
                log.held = held

    def deliver(self) -> str:
        """The text to print, which from now on counts as shown."""
        changed = {key: value for key, value in self._state.items() if self._log.state.get(key) != value}
        if not (self._chosen or changed or self._caught_up):
            return ""
        with self._logs.editing(*self._conversation) as log:
            printed = self._fitting(log)
            log.state |= changed
            if self._caught_up:
                log.waiting, log.held = "", []
            text = frame.framed(choice.line for _, choice in printed)
            frame_bytes = size(text) - _bytes(choice for _, choice in printed)
            for kind in dict.fromkeys(kind for kind, _ in printed):
                choices = [choice for of, choice in printed if of == kind]
                at, entries = dates.stamp(dates.now()), [_logged(it) for it in choices if it.memory]
                cost, frame_bytes = frame_bytes + _bytes(choices), 0
                log.injections.append(LoggedInjection(at, kind, self._ws.project.id, cost, entries))
        return text

    def _add_opening(self, moment: Moment) -> None:
        """A conversation that is resumed gets only the memories of an opening that it does not have."""
        shown = _shown(self._log.remembered)
        chosen = choose(self._ws, moment, SoFar({}, self._room(0), self._state))
        if any(injection.moment in _OPENINGS for injection in self._log.remembered):
            chosen = [choice for choice in chosen if choice.memory]
        self._chosen += [(moment.kind, it) for it in chosen if not (it.memory and it.memory.id in shown)]

    def _so_far(self) -> SoFar:
        shown = _shown(self._log.remembered)
        shown |= {it.memory.id: kind for kind, it in self._chosen if it.memory and it.whole}
        room = self._room(_spent(self._log)) - _bytes(choice for _, choice in self._chosen)
        cut = {it.id for injection in self._log.remembered for it in injection.entries if not it.whole}
        return SoFar(shown, max(0, room), self._state, frozenset(cut - shown.keys()))

    def _room(self, spent: int) -> int:
        budget = self._ws.config.agents.budget
        return max(0, min(CAP, budget - spent if budget else CAP) - _frame_bytes())

    def _fitting(self, log: Log) -> list[tuple[str, Choice]]:
        """Those that still fit and are still new, given what hooks that ran meanwhile have printed."""
        meanwhile = log.injections[len(self._log.injections) :]
        taken = _shown(meanwhile)
        digests = {it.digest for injection in log.remembered for it in injection.entries if not it.whole}
        new = [
            (kind, choice)
            for kind, choice in self._chosen
            if (log.waiting or kind not in _OPENINGS)
            and not (choice.memory and (choice.memory.id in taken or _digest(choice) in digests))
        ]
        most = CAP - _frame_bytes()
        kept: set[int] = set()
        used = 0
        for place, (_, choice) in enumerate(new):
            if choice.promised and used + _bytes([choice]) <= most:
                kept.add(place)
                used += _bytes([choice])
        for place, (_, choice) in enumerate(new):
            if not choice.promised:
                if (used := used + _bytes([choice])) > self._room(_spent(log)):
                    break
                kept.add(place)
        fitting = [new[place] for place in sorted(kept)]
        speaking = {kind for kind, choice in fitting if choice.memory or kind in _OPENINGS}
        return [(kind, choice) for kind, choice in fitting if kind in speaking]


def _shown(injections: Sequence[LoggedInjection]) -> dict[str, str]:
    return {it.id: injection.moment for injection in injections for it in injection.entries if it.whole}


def _spent(log: Log) -> int:
    return sum(injection.bytes for injection in log.remembered)


def _bytes(choices: Iterable[Choice]) -> int:
    return sum(size(choice.line) + 1 for choice in choices)


def _frame_bytes() -> int:
    return size(frame.framed(["-"])) - 2


def _digest(choice: Choice) -> str:
    return derived_id(choice.line)[:8]


def _logged(choice: Choice) -> LoggedEntry:
    id, scope = (choice.memory.id, choice.memory.scope) if choice.memory else ("", "")
    probability = round(float(choice.probability), 3)
    return LoggedEntry(id, scope, choice.reason, probability, _bytes([choice]), choice.whole, _digest(choice))
