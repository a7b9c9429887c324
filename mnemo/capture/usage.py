"""What the curator has used, by day and project."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mnemo.dates import DateLike, now, parse_date, stamp
from mnemo.storage.durable import Document
from mnemo.workspace import Workspace

_PRICED_PER = 1_000_000


@dataclass(frozen=True, slots=True)
class Spent:
    calls: int
    failed: int
    input_tokens: int
    output_tokens: int
    cost: float | None = None
    """Left out while no price is set."""


@dataclass(frozen=True, slots=True)
class DailyUsage:
    day: str
    """In UTC."""
    project: str
    project_id: str
    calls: int
    failed: int
    input_tokens: int
    output_tokens: int
    cost: float | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    days: list[DailyUsage]
    total: Spent


def record_call(ws: Workspace, input_tokens: int, output_tokens: int, *, ok: bool) -> None:
    """The prices go with the call, so that a change of model does not reprice the past."""
    curator = ws.config.curator
    call = {
        "at": stamp(now()),
        "project": ws.project.id,
        "provider": curator.provider,
        "model": curator.model,
    }
    tokens = {"ok": ok, "input_tokens": input_tokens, "output_tokens": output_tokens}
    ws.home.queue.usage.append([{**call, **tokens, "prices": [curator.input_price, curator.output_price]}])


def usage(ws: Workspace, since: DateLike | None = None) -> Usage:
    """Every project's calls, oldest day first. One made with no price set is costed at today's prices."""
    start = parse_date(since) if since else None
    calls = [call for call in ws.home.queue.usage if not start or parse_date(call["at"]) >= start]
    names = {project.id: project.name for project in ws.backend.projects()}
    groups: dict[tuple[str, str], list[Document]] = defaultdict(list)
    for call in calls:
        groups[call["at"][:10], call["project"]].append(call)
    prices = [ws.config.curator.input_price, ws.config.curator.output_price]
    days = [
        DailyUsage(day, names.get(id, id), id, *_sums(group, prices))
        for (day, id), group in sorted(groups.items())
    ]
    return Usage(days, Spent(*_sums(calls, prices)))


def cost_of(ws: Workspace, input_tokens: int, output_tokens: int) -> float | None:
    """At today's prices, if any is set."""
    call = {"ok": True, "input_tokens": input_tokens, "output_tokens": output_tokens, "prices": []}
    return _sums([call], [ws.config.curator.input_price, ws.config.curator.output_price])[-1]


def _sums(calls: Sequence[Document], today: list[float]) -> tuple[int, int, int, int, float | None]:
    priced = [(call, call["prices"] if any(call["prices"]) else today) for call in calls]
    cost = sum(
        call["input_tokens"] * read + call["output_tokens"] * written for call, (read, written) in priced
    )
    return (
        len(calls),
        sum(not call["ok"] for call in calls),
        sum(call["input_tokens"] for call in calls),
        sum(call["output_tokens"] for call in calls),
        round(cost / _PRICED_PER, 6) if any(any(prices) for _, prices in priced) else None,
    )
