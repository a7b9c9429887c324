"""Connecting agents, and what they were told and said."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mnemo.cli.screen import Screen, view
from mnemo.hosts import HOSTS
from mnemo.records import SHORT_ID, one_line

if TYPE_CHECKING:
    from mnemo.agents.account import Injections
    from mnemo.agents.context import Context
    from mnemo.agents.install import Installation
    from mnemo.capture.curate_earlier import Curated
    from mnemo.capture.review import ToReview
    from mnemo.capture.usage import DailyUsage, Spent, Usage
    from mnemo.capture.worker import Drained

_PARTS = {"hooks": "hooks", "mcp": "MCP server", "skill": "skill", "approval": "approval"}


@view
def _installation(reply: Installation, screen: Screen) -> None:
    if not reply.hosts:
        screen.line("mnemo is not installed in any host.")
    for host in reply.hosts:
        screen.line((HOSTS[host].title, "bold"))
        for change in (change for change in reply.changes if change.host == host):
            action = "would be " * (reply.dry_run and change.action != "unchanged") + change.action
            screen.line(f"  {_PARTS[change.part]:<11} {change.path} ", (action, "dim"))
    screen.line()
    for note in reply.notes:
        screen.line(note)
    if flags := [f"--{offer.name}" for offer in getattr(reply, "offers", ())]:
        screen.line(f"Also on offer: {', '.join(flags)}. See `mnemo install --help`.")
    if reply.dry_run:
        screen.line(("This was a dry run: nothing was changed.", "yellow"))


@view
def _context(reply: Context, screen: Screen) -> None:
    screen.line(reply.text or "There is nothing to tell an agent yet.")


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
                figures = f"  {memory.bytes:,} bytes, chance {memory.probability:.2f}"
                figures += "" if memory.whole else ", in part"
                screen.line((memory.name or memory.id[:SHORT_ID], "cyan"), (figures, "dim"), indent=4)
                screen.line(memory.reason, indent=6)
        screen.line()


@view
def _pending(reply: ToReview, screen: Screen) -> None:
    for item in reply.pending:
        screen.line((item.name, "bold"), (f"  {item.type}, {item.source}, {item.created_at[:10]}", "dim"))
        screen.line(item.text, indent=2)
        if item.reason:
            screen.line(("why: ", "dim"), item.reason, indent=2)
        for old in item.supersedes:
            screen.line(("would supersede: ", "yellow"), one_line(old.text), indent=2)
    hint = "\nNext: mnemo review approve NAME, edit NAME TEXT, or discard NAME"
    screen.line((hint, "dim") if reply.pending else "Nothing to review.")


@view
def _drained(reply: Drained, screen: Screen) -> None:
    counts = {"new turns": reply.turns, "new notes": reply.notes, "curated": reply.curated}
    screen.data({**counts, "still queued": reply.waiting.count})


@view
def _curated(reply: Curated, screen: Screen) -> None:
    estimate = reply.estimate
    if not estimate.conversations:
        screen.line("No conversation of this project is left for the curator to read.")
    elif reply.preview:
        tokens = f"about {estimate.input_tokens:,} in and {estimate.output_tokens:,} out"
        cost = (
            "set curator.input_price and output_price to see it"
            if estimate.cost is None
            else f"about {estimate.cost:.2f}"
        )
        counts = {"conversations": estimate.conversations, "calls": estimate.calls, "tokens": tokens}
        screen.data({**counts, "cost": cost, "sends": estimate.sends, "to": estimate.to})
        screen.line(("Nothing was sent. Add --yes to go ahead.", "yellow"))
    else:
        screen.data({"curated": reply.curated, "failed": reply.failed, "new notes": reply.notes})
        screen.line(("Next: mnemo review", "dim"))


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
