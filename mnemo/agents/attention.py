"""Which memories bear on one moment of a conversation. None is strengthened by being chosen."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mnemo.agents.context import BUDGET, entry, opening, reminder, standing_rules
from mnemo.agents.loaded import is_needless
from mnemo.agents.moments import OPENINGS, Choice, FileUse, Moment, SoFar
from mnemo.recall.corrections import later_memories
from mnemo.recall.relevance import Activity, Trail, Weighed, is_rule
from mnemo.records import Memory
from mnemo.text import frame
from mnemo.text.frame import size
from mnemo.text.shell import acts_in, only_looks
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

LIKELY = 0.45
"""The chance from which a memory is injected. docs/benchmarks/attention.md shows what others would give."""
SURE, CAUTIOUS = 0.99, 0.6
"""More is needed after a failure, since most are ordinary, and beside a memory that surely answers the prompt."""
OUTDATED = 0.5
"""What is left of the chance of a memory that seems to have been corrected. At least half of them have."""
PER_PROMPT = 5
PER_ACTION = 2
PER_FILE = 8
PER_COMMAND = 3
"""Of those that come with a file, and before a command, whatever their chance."""
ONE_LINE = 80
"""Bytes of a memory that costs next to nothing. A reminder has as many."""

_EXPLANATION = 300
"""Bytes of the reminder that follows an error."""
_FILE_CHARACTERS = 2000
_RULE_OPENING = 160
_PULL_REQUEST = re.compile(r"\b(?:pull request|pr)s?\b", re.IGNORECASE)
_FEW = 3


@dataclass(frozen=True, slots=True)
class _Wanted:
    memory: Memory
    reason: str
    chance: float = 1.0
    passage: str = ""
    reminds: bool = False
    """Its moment has come, so it is pointed at even if it stood in the opening."""


Weighing = tuple[Activity, FileUse | None, list[Weighed]]


def choose(ws: Workspace, moment: Moment, so_far: SoFar) -> list[Choice]:
    """In the order of printing. From the first that does not fit the room, only the promised are printed."""
    if moment.kind in OPENINGS:
        room, rules_only = min(BUDGET - frame.BYTES, so_far.room), moment.kind == "subagent"
        lines = opening(ws, room, host=moment.host, shown=so_far.shown, rules_only=rules_only)
        return [Choice.of(memory, line, "it opens every conversation") for memory, line in lines]
    if not any(store.index("memories").size().passages for store in ws.stores()):
        return []
    trail = Trail(**so_far.state.get("trail", {}))
    if not (weighings := list(weigh_moment(ws, moment, partial(_last_answer, moment), trail))):
        return []
    so_far.state["trail"] = trail.as_state()
    due, likely = wanted_at(ws, weighings)
    ws.record_use((it.memory for it in (*due[:PER_FILE], *likely[:PER_PROMPT])), "matched")
    return lines_for(ws, moment, so_far, due, likely)


def weigh_moment(
    ws: Workspace, moment: Moment, answer: Callable[[], str], trail: Trail
) -> Iterator[Weighing]:
    """`answer` gives what the agent said last. The trail takes in what is found."""
    for activity, file in _activities(ws, moment):
        from mnemo.recall.weighing import weigh

        weighed = weigh(ws, activity, answer(), trail)
        trail.follow(activity, weighed)
        yield activity, file, weighed


def wanted_at(ws: Workspace, weighings: Iterable[Weighing]) -> tuple[list[_Wanted], list[_Wanted]]:
    """Those that are due whatever their chance, and those that are likely, the likeliest first."""
    due: list[_Wanted] = []
    likely: list[_Wanted] = []
    for activity, file, weighed in weighings:
        due += _with_file(activity, file, weighed) if file else _before_command(ws, activity, weighed)
        is_answered = activity.is_said and any(it.chance >= SURE for it in weighed[:1])
        least = max(LIKELY, CAUTIOUS * (is_answered or activity.kind == "failure"))
        likely += [
            _Wanted(it.memory, _why(activity, it), it.chance, it.passage)
            for it in weighed
            if it.chance >= least
        ]
    likely.sort(key=lambda it: (it.memory.is_shared, -it.chance))
    return sorted(due, key=lambda it: it.memory.is_shared), likely


def _comes_with_its_file(memory: Memory, path: str, activity: Activity) -> bool:
    """Whatever its chance. The model judges long facts about a whole file, which seldom bear on the work."""
    is_given = any(ref.kind == "code" and not ref.relation for ref in memory.refs)
    among = len(activity.anchored)
    is_timely = activity.kind == "edit" or size(memory.text) <= _FEW * ONE_LINE
    return (is_timely and (among == 1 or (is_given and is_rule(memory)))) or _is_pointed(memory, path, among)


def _is_pointed(memory: Memory, path: str, among: int) -> bool:
    """Whether its writer tied it to certain lines, or to this file in a line or two."""
    given = [ref for ref in memory.refs if ref.kind == "code" and not ref.relation and ref.target == path]
    is_brief = size(memory.text) <= ONE_LINE * (2 if among <= _FEW else 1)
    return any(is_brief or ref.start_line or ref.symbol for ref in given)


def _activities(ws: Workspace, moment: Moment) -> Iterator[tuple[Activity, FileUse | None]]:
    """Looking around is most of what an agent does, and says little unless a memory refers to the file."""
    if moment.kind == "file":
        for file in moment.files:
            if (anchored := _anchored(ws, file)) or file.edited:
                text = f"{file.path}\n{_text_of(ws, file)[:_FILE_CHARACTERS]}"
                yield Activity("edit" if file.edited else "read", text, anchored), file
    elif said := moment.said:
        yield Activity("prompt" if moment.kind == "prompt" else "failure", said), None
    elif moment.kind == "command" and not only_looks(moment.text):
        yield Activity("command", moment.text), None


def _last_answer(moment: Moment) -> str:
    from mnemo.capture.transcripts import last_answer

    with suppress(OSError, ValueError):
        return last_answer(moment.host, Path(moment.transcript)) if moment.transcript else ""
    return ""


def _anchored(ws: Workspace, file: FileUse) -> list[Memory]:
    from mnemo.code.refs.anchors import about

    spans = file.lines or [None]
    found = (it for lines in spans for store in ws.stores() for it in about(ws, store, file.path, lines))
    return list({memory.id: memory for memory in found}.values())


def _text_of(ws: Workspace, file: FileUse) -> str:
    from mnemo.code.files import open_source

    if file.written or not (source := open_source(ws, file.path)) or source.is_binary:
        return file.written
    spans = file.lines or [(1, 200)]
    return "\n".join(line for first, last in spans for line in source.lines[first - 1 : last])


def _with_file(activity: Activity, file: FileUse, weighed: Sequence[Weighed]) -> list[_Wanted]:
    """Rules, and then the closest refs."""
    passages, among = {it.memory.id: it.passage for it in weighed}, len(activity.anchored)
    return [
        _Wanted(it, "it refers to the file", 1.0, passages.get(it.id, ""), _is_pointed(it, file.path, among))
        for it in sorted(activity.anchored, key=lambda it: not is_rule(it))
        if _comes_with_its_file(it, file.path, activity)
    ]


def _before_command(ws: Workspace, activity: Activity, weighed: Sequence[Weighed]) -> list[_Wanted]:
    """The rules that name soonest what the command is about to do. They are the same each time it is run."""
    if activity.kind != "command" or not (acts := acts_in(activity.text)):
        return []
    rules = {it.id: it for it in (*standing_rules(ws), *(it.memory for it in weighed)) if is_rule(it)}
    openings = {id: terms(_PULL_REQUEST.sub("pr", rule.text[:_RULE_OPENING])) for id, rule in rules.items()}
    places = {
        id: min(map(words.index, named)) for id, words in openings.items() if (named := acts & set(words))
    }
    governing = [
        rules[id]
        for id in sorted(places, key=lambda id: (rules[id].is_shared, places[id]))[: 2 * PER_COMMAND]
    ]
    later = later_memories(ws, governing)
    current = [rule for rule in governing if not later[rule.id]][:PER_COMMAND]
    return [_Wanted(rule, "it is a rule for this kind of command", reminds=True) for rule in current]


def _why(activity: Activity, weighed: Weighed) -> str:
    if weighed.features["file"]:
        return "it refers to the file, and fits the conversation"
    what = {"failure": "error", "read": "file", "edit": "edit"}.get(activity.kind, activity.kind)
    return f"it fits the {what} and the conversation so far"


def lines_for(
    ws: Workspace, moment: Moment, so_far: SoFar, due: list[_Wanted], likely: list[_Wanted]
) -> list[Choice]:
    def new(wanted: Iterable[_Wanted]) -> list[_Wanted]:
        unseen = (it for it in wanted if it.memory.id not in so_far.shown)
        return list(
            {it.memory.id: it for it in unseen if not is_needless(ws, moment.host, it.memory)}.values()
        )

    timely = likely[:1] if moment.kind == "failure" else [it for it in due[:PER_FILE] if it.reminds]
    reminded = [it for it in timely if so_far.shown.get(it.memory.id) in OPENINGS]
    unseen = new(due)
    chosen = _with_corrections(ws, unseen, PER_FILE, so_far)
    more = PER_PROMPT if moment.kind == "prompt" else PER_ACTION
    chosen |= _with_corrections(ws, [it for it in new(likely) if it.memory.id not in chosen], more, so_far)
    # After the first, a reminder that would have to be cut is not worth its bytes.
    reminded[1:] = [it for it in reminded[1:] if size(it.memory.text) <= ONE_LINE]
    later = later_memories(ws, [it.memory for it in reminded])
    for it in (it for it in reminded if not later[it.memory.id]):
        line = reminder(ws, it.memory, _EXPLANATION if moment.kind == "failure" else ONE_LINE)
        chosen[it.memory.id] = Choice(it.memory, line, f"a reminder: {it.reason}", whole=False)
    left = sum(it.memory.id not in chosen for it in unseen) if moment.files else 0
    notice = Choice(None, f"{left} more refer to this code; `remember` with `file` lists them.")
    return [*chosen.values(), *[notice] * bool(left)]


def _with_corrections(ws: Workspace, wanted: list[_Wanted], most: int, so_far: SoFar) -> dict[str, Choice]:
    """By id. Corrections go first, so that running out of room never leaves the outdated memory alone."""
    later = later_memories(ws, [it.memory for it in wanted[:most]])
    chosen: dict[str, Choice] = {}
    for it in wanted[:most]:
        is_shown = not later[it.memory.id] or it.chance * OUTDATED >= LIKELY
        corrections = later[it.memory.id][: None if is_shown else 1]
        group = {
            newer.id: Choice.of(newer, entry(ws, newer), "it corrects one that fits", it.chance)
            for newer in corrections
            if newer.id not in so_far.shown
        }
        if is_shown:
            line = entry(ws, it.memory, later=[newer.id for newer in corrections], passage=it.passage)
            group[it.memory.id] = Choice.of(it.memory, line, it.reason, it.chance)
        if not chosen or len(chosen | group) <= most:
            chosen |= group
    return chosen
