"""How a terminal shows the replies of the commands in `commands.py`."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from rich.filesize import decimal

from mnemo.cli.screen import Part, Screen, view
from mnemo.records import one_line
from mnemo.results import CodeRef, CodeResult, EpisodeResult, MemoryResult, Result

if TYPE_CHECKING:
    from mnemo.agents.account import Injections
    from mnemo.agents.context import Context
    from mnemo.capture.usage import DailyUsage, Spent, Usage
    from mnemo.code.learn import Learned
    from mnemo.code.refs.staleness import RefChange
    from mnemo.exchange.exporting import Exported
    from mnemo.exchange.importing import Imported
    from mnemo.health.status import HomeStatus, LevelStatus
    from mnemo.memory.browse import Conversation, Conversations, Record, Reflected
    from mnemo.memory.consolidate import Consolidated
    from mnemo.memory.edit import ForgottenMany
    from mnemo.memory.episodes import Reported
    from mnemo.memory.erase import ErasedFrom
    from mnemo.memory.inbox import Noted
    from mnemo.memory.write import Memorized
    from mnemo.recall.reply import Remembered
    from mnemo.results import Changed

_LISTED = 10
_SKIPS_SHOWN = 20


@view
def _memorized(reply: Memorized, screen: Screen) -> None:
    verb = "Memorized " if reply.created else "Already known, and now stronger: "
    screen.line(verb, (reply.name, "bold"), (f"  {reply.id}", "dim"))
    if reply.superseded:
        screen.line("It supersedes ", ", ".join(reply.superseded))
    if reply.similar:
        screen.line((f"Similar. If it replaces one, run: mnemo settle {reply.id[:8]} OTHER", "dim"))
        screen.table(["", ""], [[(other.id[:8], "dim"), one_line(other.text)] for other in reply.similar])


@view
def _noted(reply: Noted, screen: Screen) -> None:
    screen.line("Noted ", (reply.name, "bold"), (f"  attention {reply.attention:.2f}", "dim"))
    for other in reply.displaced:
        screen.line("The inbox was full, so this moved to long-term memory: ", (other.name, "bold"))


@view
def _reported(reply: Reported, screen: Screen) -> None:
    screen.line("Saved the report of ", (reply.session, "bold"))


@view
def _changed(reply: Changed, screen: Screen) -> None:
    outcome = {"archived": "Archived", "purged": "Destroyed"}.get(reply.status, "Saved")
    undo = f"  Undo with: mnemo restore {reply.id}" if reply.status == "archived" else f"  {reply.id}"
    screen.line(f"{outcome} ", (reply.name, "bold"), (undo, "dim"))


@view
def _remembered(reply: Remembered, screen: Screen) -> None:
    names = {result.id: result.name for result in reply.results if isinstance(result, MemoryResult)}
    for place, result in enumerate(reply.results):
        if place and not result.via:
            screen.line("")
        title, facts = _heading(result)
        mark = "   ↳" if result.via else f"{result.score:.2f}"
        facts += ["excerpt"] * bool(result.excerpt)
        screen.line((f"{mark}  ", "dim"), (title, "bold"), (f"  {' · '.join(filter(None, facts))}", "dim"))
        screen.line(result.text.expandtabs(4), indent=6)
        for parts in _remarks(result, names):
            screen.line(*parts, indent=6)
    if reply.over_budget:
        screen.line((f"\n{reply.over_budget} more did not fit. --budget 0 shows all.", "dim"))
    if reply.hint:
        screen.line(reply.hint)


def _heading(result: Result) -> tuple[str, list[str | None]]:
    if isinstance(result, CodeResult):
        return f"{result.path}:{result.start_line}-{result.end_line}", [result.symbol]
    if isinstance(result, EpisodeResult):
        return result.speaker, [result.time[:10], result.session, result.project]
    assert isinstance(result, MemoryResult)
    marks = {
        "note": result.kind == "note",
        "global": result.level == "global",
        "unconfirmed": result.unconfirmed,
        f"from branch {result.unmerged_branch}": result.unmerged_branch,
    }
    return result.name, [result.type, result.created_at[:10], result.project, *filter(marks.get, marks)]


def _remarks(result: Result, names: dict[str, str]) -> list[list[Part]]:
    remarks: list[list[Part]] = []
    if isinstance(result, MemoryResult):
        if result.later:
            remarks.append([(f"see later: {', '.join(names.get(id, id) for id in result.later)}", "yellow")])
        for ref in result.refs:
            if isinstance(ref, CodeRef):
                place = f"{ref.path}::{ref.symbol}" if ref.symbol else ref.path
                remarks.append(
                    [(f"→ {place}  ", "dim"), (ref.state, "dim" if ref.state == "current" else "yellow")]
                )
    if result.explain:
        remarks.append(
            [("  ".join(f"{name} {share:+.2f}" for name, share in result.explain.items()), "cyan")]
        )
    return remarks


@view
def _reflected(reply: Reflected, screen: Screen) -> None:
    if not reply.inbox and not reply.memories:
        screen.line("Nothing here. Write with `mnemo memorize TEXT` or `mnemo note TEXT`.")
    if reply.inbox:
        screen.line(("Inbox", "bold"))
        screen.table(["id", "attention", "text"], [_row(item, item.attention or 0) for item in reply.inbox])
    by_id = {memory.id: memory for memory in reply.memories}
    groups = [(topic.name, [by_id[id] for id in topic.ids]) for topic in reply.topics or ()]
    for heading, memories in groups or [(f"Memories ({len(by_id)} of {reply.total})", reply.memories)]:
        if any(memory.changes for memory in memories):
            _stale(memories, screen)
        elif memories:
            screen.line((heading, "bold"))
            screen.table(["id", "strength", "text"], [_row(memory, memory.strength) for memory in memories])


@view
def _record(reply: Record, screen: Screen) -> None:
    screen.line((reply.name, "bold"), (f"  {reply.id}", "dim"))
    facts = [reply.type, f"{reply.level} level", reply.archived_for or reply.status, reply.created_at[:10]]
    facts += [f"strength {reply.strength:.2f}", f"recalled {reply.access_count}×"]
    facts += ["unconfirmed"] * bool(reply.unconfirmed) + [f"#{tag}" for tag in reply.tags]
    facts += ["pinned"] * bool(reply.pinned) + [
        f"for {it}" for it in [*(reply.for_paths or ()), *(reply.for_commands or ())]
    ]
    screen.line((" · ".join(facts), "dim"))
    screen.line(f"\n{reply.text}\n")
    for ref in reply.refs or ():
        if isinstance(ref, CodeRef):
            place = f"{ref.path}::{ref.symbol}" if ref.symbol else ref.path
            screen.line("→ ", place, (f"  {ref.state}", "dim" if ref.state == "current" else "yellow"))
        else:
            screen.line("→ ", ref.name or ref.id, (f"  {ref.relation or ref.kind}", "dim"))
    for event in reply.journal or ():
        screen.line((event.at[:19], "dim"), f"  {event.action} by {event.actor}")
    for version in reply.versions or ():
        screen.line((f"\nAs written on {version.written_at[:19]}:", "dim"))
        screen.line(version.text, indent=2)
    if reply.path:
        screen.line((reply.path, "dim"))


@view
def _conversation(reply: Conversation, screen: Screen) -> None:
    screen.line(
        (reply.title or reply.session, "bold"), (f"  {reply.started_at[:10]} {reply.branch or ''}", "dim")
    )
    if reply.report:
        screen.line(f"\n{reply.report}")
    for turn in reply.turns or ():
        screen.line((f"\n{turn.speaker}", "bold"), (f"  {turn.time[:16].replace('T', ' ')}", "dim"))
        screen.line(turn.text, indent=2)
        if turn.files:
            screen.line((f"Edited {', '.join(turn.files)}", "dim"), indent=2)
    for memory in reply.memories or ():
        screen.line("→ ", memory.name or memory.id)


@view
def _conversations(reply: Conversations, screen: Screen) -> None:
    if not reply.episodes:
        screen.line("No conversations here. `mnemo install` keeps them from now on.")
        return
    rows = [
        [e.ended_at[:10], str(e.turn_count), e.branch or "", e.session, e.title or ""] for e in reply.episodes
    ]
    screen.table(["date", "turns", "branch", "session", "title"], rows)


@view
def _injections(reply: Injections, screen: Screen) -> None:
    if not reply.conversations:
        screen.line("Nothing has been injected here lately. `mnemo install` connects your agents.")
    for it in reply.conversations:
        screen.line(
            (it.session, "bold"), (f"  {it.host}" + f", subagent {it.subagent}" * bool(it.subagent), "dim")
        )
        budget = f"; {it.spent:,} of a budget of {reply.budget:,} are spent" * bool(reply.budget)
        screen.line(f"{it.bytes:,} bytes in all{budget}")
        for injection in it.injections:
            when = injection.at[:19].replace("T", " ")
            screen.line((f"{when} UTC  ", "dim"), f"{injection.moment}, {injection.bytes:,} bytes", indent=2)
            for memory in injection.memories:
                figures = f"  {memory.probability:.2f}, {memory.bytes:,} bytes" + ", in part" * (
                    not memory.whole
                )
                name = memory.name or memory.id[:8]
                screen.line((name, "cyan"), f": {memory.reason}", (figures, "dim"), indent=4)
        screen.line()


def _row(memory: Record, figure: float) -> list[Part]:
    marks = [
        memory.type,
        *["global"] * (memory.level == "global"),
        *["unconfirmed"] * bool(memory.unconfirmed),
        *["pinned"] * bool(memory.pinned),
    ]
    return [(memory.id[:8], "dim"), f"{figure:.2f}", f"{one_line(memory.text)}  ({', '.join(marks)})"]


def _stale(memories: list[Record], screen: Screen) -> None:
    for memory in memories:
        screen.line((memory.name, "bold"), "  ", one_line(memory.text))
        for change in memory.changes or ():
            _show_change(change, screen)
    screen.line(("If one is still true, run: mnemo confirm NAME", "dim"))


@view
def _forgotten_many(reply: ForgottenMany, screen: Screen) -> None:
    screen.table(["", ""], [[(memory.id[:8], "dim"), one_line(memory.text)] for memory in reply.sample])
    if not reply.matched:
        screen.line("No memory matches.")
    elif reply.forgotten:
        screen.line(f"Archived {reply.forgotten} memories.")
    else:
        screen.line(f"{reply.matched} memories match. Add --yes to archive them.")


@view
def _erased(reply: ErasedFrom, screen: Screen) -> None:
    screen.table(["", "", ""], [[it.kind, it.id, it.project or "global"] for it in reply.holders])
    count = f"{len(reply.holders):,} record{'s' * (len(reply.holders) != 1)}"
    screen.line(f"It stands in {count}." if reply.dry_run else f"Erased from {count}, and kept out for good.")


@view
def _consolidated(reply: Consolidated, screen: Screen) -> None:
    steps = {step: entries for step, entries in reply.lists().items() if entries}
    for step, entries in (steps | ({"conflicts": reply.conflicts} if reply.conflicts else {})).items():
        screen.line((f"{step.capitalize()}: {len(entries)}", "bold"))
        for entry in entries[:_LISTED]:
            screen.line(entry.name, (f"  ↔ {entry.other_name}" if entry.other_name else "", "dim"), indent=2)
    if reply.conflicts:
        screen.line(("End a conflict with: mnemo settle KEEP OTHER [--both]", "dim"))
    if reply.embedded or not steps:
        screen.line((f"Embedded: {reply.embedded}", "bold") if reply.embedded else "Nothing to do.")


@view
def _learned(reply: Learned, screen: Screen) -> None:
    work = f"  {reply.changed:,} read, {reply.removed:,} removed, {reply.embedded:,} vectors computed"
    screen.line("Learned ", (f"{reply.files:,} files", "bold"), f" in {reply.chunks:,} chunks", (work, "dim"))
    for reason, group in groupby(reply.skipped, key=lambda skipped: skipped.reason):
        listed = list(group)
        others = len(listed[3:]) + (listed[-1].more or 0)
        paths = ", ".join(skipped.path for skipped in listed[:3]) + (
            f" and {others:,} more" if others else ""
        )
        screen.line((f"Skipped, {reason}: ", "dim"), paths)
    if (quality := reply.quality).anisotropy is not None:
        spread = f"similarity from {quality.similarity_min:.2f} to {quality.similarity_max:.2f}"
        screen.line((f"Vectors: anisotropy {quality.anisotropy:.2f}, {spread}", "dim"))


def _show_change(change: RefChange, screen: Screen) -> None:
    screen.line((change.summary, "yellow"), indent=2)
    for line in (change.diff or "").expandtabs(4).splitlines():
        screen.line((line, {"+": "green", "-": "red"}.get(line[:1], "dim")), indent=4)


@view
def _status(reply: HomeStatus, screen: Screen) -> None:
    screen.line((reply.project, "bold"), (f"  {reply.root}", "dim"))
    screen.table(
        ["level", "inbox", "memories", "archived", "episodes", "size", "last consolidation"],
        [_level_row(name, level) for name, level in reply.levels.items()],
    )
    code = reply.code
    pending = code.pending + sum(level.pending_vectors for level in reply.levels.values())
    screen.line(
        ("code   ", "dim"), f"{code.files:,} files in {code.chunks:,} chunks" if code.files else "not learned"
    )
    screen.line(("model  ", "dim"), reply.model or "none", f"; {pending:,} vectors pending" * bool(pending))
    screen.line(("home   ", "dim"), f"{reply.home} ({reply.backend}); cache {decimal(reply.cache_bytes)}")
    for failure in reply.failures:
        screen.line((f"{failure.task} has failed since {failure.since[:10]}: ", "yellow"), failure.message)


def _level_row(name: str, level: LevelStatus) -> list[str]:
    last = dict(level.last_consolidation or {})
    when = last.pop("at", "never")[:10]
    did = "".join(f", {count:,} {step}" for step, count in last.items() if count)
    counts = (level.inbox, level.memories, level.archived, level.episodes)
    return [name, *(f"{count:,}" for count in counts), decimal(level.bytes), when + did]


@view
def _exported(reply: Exported, screen: Screen) -> None:
    screen.line((f"Exported {reply.exported:,}", "bold"), f" to {reply.path} ", (f"({reply.format})", "dim"))


@view
def _context(reply: Context, screen: Screen) -> None:
    screen.line(reply.text or "There is nothing to tell an agent yet.")


@view
def _usage(reply: Usage, screen: Screen) -> None:
    def cells(spent: DailyUsage | Spent) -> list[str]:
        counts = (spent.calls, spent.failed, spent.input_tokens, spent.output_tokens)
        return [*(f"{count:,}" for count in counts), "-" if spent.cost is None else f"{spent.cost:.4f}"]

    if not reply.days:
        screen.line("The curator has made no calls.")
        return
    rows = [[day.day, day.project, *cells(day)] for day in reply.days]
    columns = ["day", "project", "calls", "failed", "tokens in", "tokens out", "cost"]
    screen.table(columns, [*rows, ["total", "", *cells(reply.total)]])


@view
def _imported(reply: Imported, screen: Screen) -> None:
    verb = "Would import" if reply.dry_run else "Imported"
    screen.line((f"{verb} {reply.imported:,}", "bold"), f", skipped {len(reply.skipped):,}.")
    for skipped in reply.skipped[:_SKIPS_SHOWN]:
        screen.line((f"{skipped.file}:{skipped.line} ", "dim"), skipped.reason, indent=2)
    if len(reply.skipped) > _SKIPS_SHOWN:
        screen.line(("--json lists them all.", "dim"), indent=2)
