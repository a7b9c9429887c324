"""`remember`, also called `recall`."""

import typer

from mnemo.cli.commands import add_command
from mnemo.cli.screen import Part, Screen, view
from mnemo.engine import Mnemo
from mnemo.recall.reply import Remembered
from mnemo.results import CodeRef, CodeResult, EpisodeResult, MemoryResult, Result

app = typer.Typer()
add_command(app, Mnemo.remember, Remembered)
add_command(app, Mnemo.remember, Remembered, "recall", help="The same as `remember`.")


@view.register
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
