"""What was said while capture was off, so that it is not stored once capture is on again.

The host's transcript keeps those turns, and may rewrite them or copy them into another conversation. So
mnemo remembers when capture was off, and a fingerprint of each turn that it saw meanwhile. It keeps no text.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property

from mnemo.capture.conversation import DISTINCTIVE_CHARS, ParsedTranscript
from mnemo.config.load import FILE_NAME, SWITCHES, Layer, read_layers
from mnemo.dates import now, parse_date, stamp
from mnemo.records import USER, Turn, derived_id, text_digest
from mnemo.workspace import Workspace

_WRITTEN_LATE = timedelta(minutes=1)
"""How far a transcript may trail the hook of its turn."""


def capturing(ws: Workspace) -> bool:
    return ws.config.agents.is_capturing


def off_by_variable(ws: Workspace) -> bool:
    return not all(_switches_in_variables(ws).values())


def off_periods(ws: Workspace, *, save: bool = True) -> list[tuple[datetime, datetime]]:
    """When the settings files had capture off here. A change is logged, dated by its file, when first seen."""
    home, checkout, table = _switches_in_files(ws)
    places = (
        {"home": home, str(ws.checkout.root): checkout, where: table}
        for where in ws.home.queue.switch_tables(ws.project)
    )
    return [period for it in places for period in _off_periods(ws, it, save)]


def _off_periods(
    ws: Workspace, places: dict[str, tuple[str, dict[str, bool]]], save: bool
) -> list[tuple[datetime, datetime]]:
    log = ws.home.queue.switches
    changes = [change for change in log if change["where"] in places]
    last = {change["where"]: change["values"] for change in changes}
    new = [
        {"where": where, "values": values, "at": stamp(_changed_at(file))}
        for where, (file, values) in places.items()
        if values != last.get(where, {})
    ]
    if new and save:
        ws.home.create()
        log.append(new)

    # A variable that switches capture on holds against every file. One that switches it off is seen by hooks.
    forced = {key: True for key, on in _switches_in_variables(ws).items() if on}
    state: dict[str, dict[str, bool]] = {where: {} for where in places}
    periods, since = [], None
    for change in sorted([*changes, *new], key=lambda change: parse_date(change["at"])):
        state[change["where"]] = change["values"]
        on = all({key: on for values in (*state.values(), forced) for key, on in values.items()}.values())
        if since and on:
            periods.append((since, parse_date(change["at"])))
        since = None if on else since or parse_date(change["at"])
    return [*periods, (since, datetime.max.replace(tzinfo=UTC))] if since else periods


def _switches_in_files(ws: Workspace) -> list[tuple[str, dict[str, bool]]]:
    """The home's, the checkout's and the project table's, weakest first, each with its file."""
    env = {name: value for name, value in ws.env.items() if not name.startswith("MNEMO_")}
    own, *others = read_layers(ws.home.path, (ws.project, ws.checkout.root), env)
    file = os.path.join(ws.checkout.root, FILE_NAME)
    return [
        (own.source, _switches([own])),
        (file, _switches([layer for layer in others if layer.source == file])),
        (own.source, _switches([layer for layer in others if layer.source != file])),
    ]


def _switches_in_variables(ws: Workspace) -> dict[str, bool]:
    return _switches(read_layers(ws.home.path, None, ws.env)[1:])


def _switches(layers: Sequence[Layer]) -> dict[str, bool]:
    return {key: layer.values[key] for layer in layers for key in SWITCHES if key in layer.values}


def _changed_at(file: str) -> datetime:
    """Removing a file changes its folder."""
    path = next(filter(os.path.exists, (file, os.path.dirname(file))), None)
    return datetime.fromtimestamp(os.stat(path).st_ctime, UTC) if path else now()


@dataclass(slots=True)
class _State:
    off: bool = False
    """Capture was off when the conversation was last seen, so what it has gained since is off the record."""
    off_at: str | None = None
    """The time of its last hook with capture off."""
    on_at: str | None = None
    """The time of the first prompt after that. A later answer is not one to an earlier prompt."""
    answering: bool = False
    """The last prompt read was off the record, as its answers will be."""
    asked_off: bool = False
    """The same for the last prompt that a hook carried."""
    awaited: list[str] = field(default_factory=list)
    """Prompts that a hook saw with capture off, and that the transcript has yet to show."""
    restated: list[str] = field(default_factory=list)
    """Prompts that a hook saw with capture on, although they had been said off the record before."""


def is_paused(ws: Workspace, session: str) -> bool:
    """Whether capture was off when a conversation was last seen."""
    return _state_of(ws, session).off


def _state_of(ws: Workspace, session: str) -> _State:
    return _State(**ws.home.queue.off_record.get(derived_id(session)))


class OffRecord:
    """Tells one conversation's turns apart. Nothing but a change of settings is written until `save`."""

    def __init__(self, ws: Workspace, session: str, *, dry_run: bool = False) -> None:
        self._ws, self._session = ws, session
        self._files = ws.home.queue
        self._periods = off_periods(ws, save=not dry_run)
        self._state = _state_of(ws, session)
        self._saved = asdict(self._state)
        self._new: dict[str, str] = {}

    @property
    def off(self) -> bool:
        return self._state.off

    def hook(self, prompt: str) -> None:
        """Take note of a hook, and of the prompt that it carries, if any."""
        state, said = self._state, _text_print(Turn("", USER, prompt, now()))
        state.asked_off = not capturing(self._ws) if prompt else state.asked_off
        if not capturing(self._ws):
            self.pause()
            state.off_at = stamp(now())
            if prompt:
                state.awaited = [*state.awaited, said]
                self._new[said] = stamp(now() - _WRITTEN_LATE)
        elif prompt and (state.off or said in self._prints):
            state.restated = [said]
        if prompt and state.off_at and capturing(self._ws):
            state.on_at = state.on_at or stamp(now())

    def pause(self) -> None:
        self._state.off, self._state.on_at, self._state.restated = True, None, []

    def resume(self) -> None:
        """Capture is on, and all that was said before has been through `allowed`."""
        self._state.off = False

    def allowed(self, read: ParsedTranscript, *, copies: bool, just_said: bool = False) -> list[Turn]:
        """The turns that may be stored.

        With `copies`, the reading may repeat what was read before, here or in another conversation.
        With `just_said`, a hook with capture on has announced the end of its last exchange.
        """
        state, turns = self._state, list(read.turns.values())
        prints = list(map(_text_print, turns))
        awaited = _take(state.awaited, prints, range(len(turns)))
        prompts = {n for n, it in enumerate(turns) if it.speaker == USER and it.id not in read.interjections}
        last = max(prompts, default=len(turns))
        restated = last < len(turns) and last not in awaited and _take(state.restated, prints, [last])
        copied = self._copied(turns, prints) if copies else set()
        # A hook vouches for the last exchange by its prompt, or else by its end, unless all of it is a copy.
        ended = just_said and not state.awaited and not copied.issuperset(range(last, len(turns)))
        vouched = last if restated or ended else len(turns)

        overtaken = read.dated and turns and state.on_at and turns[0].time > parse_date(state.on_at)
        kept, hiding = [], state.answering and not (read.from_start or overtaken)
        for n, turn in enumerate(turns):
            hidden = (
                n in awaited
                or _turn_print(turn) in self._prints
                or (n < vouched and (state.off or n in copied or (copies and self._undated(read, turn))))
                or (not (restated and n >= last) and read.dated and self._while_off(turn.time))
            )
            hiding = hidden if n in prompts else hiding
            if hidden or hiding:
                self._remember(turn, prints[n], read.dated)
            else:
                kept.append(turn)
        state.answering = hiding if turns else state.answering or state.off
        read.withheld |= state.off or len(kept) < len(turns)
        return kept

    def allowed_from_hook(self, turns: Sequence[Turn]) -> list[Turn]:
        """Of the turns in a hook's payload, those that may be stored."""
        if capturing(self._ws):
            return [turn for turn in turns if turn.speaker == USER or not self._state.asked_off]
        for turn in turns:
            self._remember(turn, _text_print(turn), dated=False)
        return []

    def save(self) -> None:
        if self._new or asdict(self._state) != self._saved:
            self._ws.home.create()
            if self._new:
                self._files.fingerprints.append([self._new])
            self._files.off_record.put(derived_id(self._session), asdict(self._state))

    @cached_property
    def _prints(self) -> dict[str, str]:
        """Each fingerprint, with the earliest time that a copy of its turn can have."""
        return {mark: at for line in self._files.fingerprints for mark, at in line.items()}

    def _remember(self, turn: Turn, text: str, dated: bool) -> None:
        at = stamp(turn.time if dated else turn.time - _WRITTEN_LATE)
        for mark in (_turn_print(turn), text, derived_id(self._session, text)):
            if mark not in self._prints or turn.time < parse_date(self._prints[mark]):
                self._new.setdefault(mark, at)

    def _copied(self, turns: Sequence[Turn], prints: Sequence[str]) -> set[int]:
        """Hosts give a copy new ids and times, which leaves only its words to know it by."""
        known = self._prints
        same = {
            n for n, text in enumerate(prints) if text in known and turns[n].time >= parse_date(known[text])
        }
        return {
            n
            for n in same
            if len(turns[n].text) >= DISTINCTIVE_CHARS
            or not same.isdisjoint((n - 1, n + 1))
            or derived_id(self._session, prints[n]) in known
        }

    def _undated(self, read: ParsedTranscript, turn: Turn) -> bool:
        """A turn without a time may have been said at any moment before its file was last written."""
        return not read.dated and any(since <= turn.time for since, _ in self._periods)

    def _while_off(self, time: datetime) -> bool:
        off_at = parse_date(self._state.off_at) if self._state.off_at else None
        periods = [*self._periods, *([(off_at - _WRITTEN_LATE, off_at)] if off_at else [])]
        # A time in whole seconds stands for any moment of its second.
        latest = time if time.microsecond else time + timedelta(seconds=1)
        return any(since <= time and latest <= until for since, until in periods)


def _text_print(turn: Turn) -> str:
    return derived_id(turn.speaker, text_digest(turn.text))


def _turn_print(turn: Turn) -> str:
    return derived_id(turn.id, stamp(turn.time), _text_print(turn))


def _take(expected: list[str], prints: Sequence[str], positions: Iterable[int]) -> set[int]:
    """The positions at which an expected turn has come, which is then expected no longer."""
    found = set()
    for n in positions:
        if prints[n] in expected:
            expected.remove(prints[n])
            found.add(n)
    return found
