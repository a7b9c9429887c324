"""Writing, reading and changing memories."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING

from mnemo.cli.screen import Part, Screen, view
from mnemo.records import one_line
from mnemo.results import CodeRef, CodeResult, CommitResult, EpisodeResult, MemoryResult, Result

if TYPE_CHECKING:
    from mnemo.code.history import ShownCommit
    from mnemo.code.learn import Learned
    from mnemo.code.refs.staleness import RefChange
    from mnemo.exchange.checking import CheckedChange
    from mnemo.memory.browse import Conversation, Conversations, Record, Reflected
    from mnemo.memory.conflicts import Conflict, OpenConflicts
    from mnemo.memory.consolidate import Consolidated
    from mnemo.memory.edit import ForgottenMany
    from mnemo.memory.episodes import Reported
    from mnemo.memory.erase import ErasedFrom
    from mnemo.memory.inbox import Noted
    from mnemo.memory.sharing import Shared
    from mnemo.memory.write import Memorized
    from mnemo.recall.reply import Remembered
    from mnemo.results import Changed

_LISTED = 10


@view
def _memorized(reply: Memorized, screen: Screen) -> None:
    verb = "Memorized " if reply.created else "Already known, and now stronger: "
    screen.line(verb, (reply.name, "bold"), (f"  {reply.id}", "dim"))
    if reply.shared:
        screen.line("Commit ", reply.path or "", " to share it.")
    if reply.superseded:
        screen.line("It supersedes ", ", ".join(reply.superseded))
    if reply.refs:
        screen.line("It refers to ", ", ".join(map(_place, reply.refs)))
    if reply.similar:
        rows: list[list[Part]] = [
            [(it.id[:8], "dim"), f"{it.likelihood:.0%}", one_line(it.text, 200)] for it in reply.similar
        ]
        screen.table(["It may replace", "Chance", ""], rows)
        screen.line((f"If it does, run: mnemo settle {reply.id[:8]} OTHER...", "dim"))


@view
def _shared(reply: Shared, screen: Screen) -> None:
    if reply.shared:
        screen.line("Shared ", (reply.name, "bold"), f". Commit {reply.path}")
    else:
        screen.line((reply.name, "bold"), " is now your own. Commit the removal of its file from .mnemo/.")


@view
def _checked(reply: CheckedChange, screen: Screen) -> None:
    for memory in reply.doubtful:
        screen.line((memory.path, "bold"), (f"  {memory.changes[0].chance:.0%} likely false", "dim"))
        screen.line(one_line(memory.text, 300), indent=2)
        for change in memory.changes:
            _show_change(change, screen)
    for problem in reply.problems:
        screen.line((problem.path, "bold"), "  ", (problem.reason, "red"))
    screen.line(
        f"{len(reply.doubtful):,} of {reply.checked:,} shared memories are in doubt since {reply.base[:10]}."
    )
    if reply.doubtful:
        screen.line(("Still true: mnemo confirm ID...   No longer: edit or delete its file", "dim"))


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
    if isinstance(result, CommitResult):
        return f"commit {result.commit[:10]}", [result.time[:10], result.author]
    if isinstance(result, EpisodeResult):
        return result.speaker, [result.time[:10], result.session, result.project]
    assert isinstance(result, MemoryResult)
    marks = {
        "note": result.kind == "note",
        "global": result.level == "global",
        "unconfirmed": result.unconfirmed,
        "shared": result.shared,
        f"from branch {result.unmerged_branch}": result.unmerged_branch,
    }
    return result.name, [result.type, result.created_at[:10], result.project, *filter(marks.get, marks)]


def _place(ref: CodeRef) -> str:
    return f"{ref.path}::{ref.symbol}" if ref.symbol else ref.path


def _remarks(result: Result, names: dict[str, str]) -> list[list[Part]]:
    remarks: list[list[Part]] = []
    if isinstance(result, MemoryResult):
        if result.later:
            remarks.append([(f"see later: {', '.join(names.get(id, id) for id in result.later)}", "yellow")])
        for ref in result.refs:
            if isinstance(ref, CodeRef):
                remarks.append(
                    [
                        (f"→ {_place(ref)}  ", "dim"),
                        (ref.state, "dim" if ref.state == "current" else "yellow"),
                    ]
                )
    if isinstance(result, CommitResult) and result.paths:
        more = len(result.paths[3:]) + (result.more_paths or 0)
        remarks.append([(f"→ {', '.join(result.paths[:3])}" + f" and {more:,} more" * bool(more), "dim")])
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
    facts += ["shared"] * bool(reply.shared) + [f"from {it}" for it in [reply.imported_from] if it]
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
def _commit(reply: ShownCommit, screen: Screen) -> None:
    screen.line((f"commit {reply.commit}", "bold"), (f"  {reply.time[:10]} · {reply.author}", "dim"))
    screen.line(f"\n{reply.text.expandtabs(4)}\n")
    for path in reply.paths:
        screen.line((f"→ {path}", "dim"))


@view
def _conversations(reply: Conversations, screen: Screen) -> None:
    if not reply.episodes:
        screen.line("No conversations here. `mnemo install` keeps them from now on.")
    for it in reply.episodes:
        screen.line((f"{it.ended_at[:10]}  ", "dim"), (it.title or it.session, "bold"))
        about = (it.session, f"{it.turn_count} turn{'s' * (it.turn_count != 1)}", it.branch)
        screen.line((" · ".join(filter(None, about)), "dim"), indent=12)


def _row(memory: Record, figure: float) -> list[Part]:
    marks = [
        memory.type,
        *["global"] * (memory.level == "global"),
        *["unconfirmed"] * bool(memory.unconfirmed),
        *["shared"] * bool(memory.shared),
        *["pinned"] * bool(memory.pinned),
    ]
    return [(memory.id[:8], "dim"), f"{figure:.2f}", f"{one_line(memory.text)}  ({', '.join(marks)})"]


def _stale(memories: list[Record], screen: Screen) -> None:
    for memory in memories:
        chance = max((change.chance for change in memory.changes or ()), default=0)
        screen.line((memory.id[:8], "bold"), (f"  {memory.name} · {chance:.0%} likely false", "dim"))
        screen.line(one_line(memory.text, 300), indent=2)
        for change in memory.changes or ():
            _show_change(change, screen)
    screen.line(
        ("Still true: mnemo confirm ID...   No longer: mnemo revise ID TEXT, or mnemo forget ID", "dim")
    )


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
    for step, entries in steps.items():
        screen.line((f"{step.capitalize()}: {len(entries)}", "bold"))
        for entry in entries[:_LISTED]:
            screen.line(entry.name, (f"  ↔ {entry.other_name}" if entry.other_name else "", "dim"), indent=2)
    if reply.embedded or not (steps or reply.conflicts):
        screen.line((f"Embedded: {reply.embedded}", "bold") if reply.embedded else "Nothing to do.")
    if reply.conflicts:
        _pairs(reply.conflicts[:_LISTED], len(reply.conflicts), screen)


@view
def _conflicts(reply: OpenConflicts, screen: Screen) -> None:
    _pairs(reply.conflicts, reply.total, screen)


def _pairs(conflicts: list[Conflict], total: int, screen: Screen) -> None:
    screen.line((f"Conflicts: {total}", "bold"))
    for it in conflicts:
        screen.line()
        newer: list[Part] = [f"{it.likelihood:4.0%}", ("newer", "dim"), (it.id[:8], "bold"), it.text]
        screen.table([""] * 4, [newer, ["", ("older", "dim"), (it.other[:8], "bold"), it.other_text]])
    if total > len(conflicts):
        screen.line(("List them all with: mnemo conflicts --limit 0", "dim"))
    if conflicts:
        screen.line(("End a conflict with: mnemo settle KEEP OTHER... [--both]", "dim"))


@view
def _learned(reply: Learned, screen: Screen) -> None:
    work = f"  {reply.changed:,} read, {reply.removed:,} removed, {reply.embedded:,} vectors computed"
    size = f" in {reply.chunks:,} chunks" + f", and {reply.commits:,} commits" * bool(reply.commits)
    screen.line("Learned ", (f"{reply.files:,} files", "bold"), size, (work, "dim"))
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
