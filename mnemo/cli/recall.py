"""`remember`, also called `recall`."""

from typing import Annotated

import typer
from typer import Option

from mnemo.cli import options
from mnemo.cli.invocation import call
from mnemo.cli.screen import Part, Screen, view
from mnemo.recall.remember import DEFAULT_LIMIT, Remembered
from mnemo.results import CodeRef, CodeResult, EpisodeResult, MemoryResult, Result

app = typer.Typer()


@app.command("recall", help="The same as `remember`.")
@app.command()
def remember(
    ctx: typer.Context,
    cue: Annotated[list[str] | None, typer.Argument(help="What to look for, or - to read stdin.")] = None,
    limit: Annotated[int, Option(help="At most this many results.")] = DEFAULT_LIMIT,
    offset: options.Offset = 0,
    budget: Annotated[
        int | None, Option(metavar="CHARS", help="Characters of text in all; 0 for no limit.")
    ] = None,
    level: Annotated[str, Option(help="project, global or both.")] = "both",
    kinds: Annotated[
        list[str] | None,
        Option("--in", metavar="KIND", help="Only memory, note, episode or code. Repeat it for more."),
    ] = None,
    min_score: Annotated[float | None, Option(help="The floor, from 0 to 1; 0 lifts it.")] = None,
    types: options.OnlyTypes = None,
    tags: options.OnlyTags = None,
    branch: options.OnlyBranch = None,
    since: options.Since = None,
    until: options.Until = None,
    paths: Annotated[
        list[str] | None, Option("--path", metavar="GLOB", help="Only code in these files.")
    ] = None,
    languages: Annotated[list[str] | None, Option("--language", help="Only code in this language.")] = None,
    file: Annotated[str | None, Option(metavar="PATH", help="What is known about this file.")] = None,
    all_projects: Annotated[bool, Option("--all-projects", help="Search other projects too.")] = False,
    explain: Annotated[bool, Option("--explain", help="Show each signal's share of the score.")] = False,
    deep: Annotated[bool, Option("--deep", help="Reorder conversation turns with a slower model.")] = False,
    reinforce: Annotated[bool, Option(help="Count this as a use of the memories found.")] = True,
) -> Remembered:
    """Search notes, memories, conversations and code. This only reads: `memorize` writes."""
    invocation = call(ctx)
    return invocation.memory.remember(
        invocation.text(" ".join(cue or ())),
        limit=limit,
        offset=offset,
        budget=budget,
        level=level,
        kinds=kinds,
        min_score=min_score,
        types=types,
        tags=tags,
        branch=branch,
        since=since,
        until=until,
        paths=paths,
        languages=languages,
        file=file,
        all_projects=all_projects,
        explain=explain,
        deep=deep,
        reinforce=reinforce,
    )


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
