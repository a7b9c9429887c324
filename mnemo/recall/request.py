"""The arguments of `remember`, checked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast, get_args

from mnemo.errors import InvalidInput, UsageError
from mnemo.records import MAX_TEXT_BYTES, MEMORY_TYPES, Filter, Status
from mnemo.results import Kind

MAX_RESULTS = 100_000
KINDS: tuple[Kind, ...] = get_args(Kind)
_PLURALS = {"memories": "memory", "notes": "note", "episodes": "episode"}
_STATUSES: dict[Kind, Status] = {"note": "inbox", "memory": "active"}


def check(cue: str, limit: int, offset: int, budget: int, level: str, min_score: float | None) -> None:
    if not isinstance(cue, str):
        raise UsageError("The cue must be text.", 'Ask in words, as in remember("how do we deploy").')
    if len(cue) > MAX_TEXT_BYTES // 4 and len(cue.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise InvalidInput("The cue is over the limit of 1 MiB.", "Ask with a sentence or a few words.")
    for name, value, least in (("limit", limit, 1), ("offset", offset, 0), ("budget", budget, 0)):
        if not isinstance(value, int) or value < least:
            raise UsageError(f"The {name} cannot be {value!r}.", f"Give a whole number, {least} or more.")
    if level not in ("project", "global", "both"):
        raise UsageError(f"{level!r} is not a level.", "Use project, global or both.")
    if min_score is not None and not (isinstance(min_score, int | float) and 0 <= min_score <= 1):
        raise UsageError(f"The minimum score cannot be {min_score!r}.", "Give a number from 0 to 1.")


def kinds_of(given: Sequence[str] | None, where: Filter, *, code_filters: bool) -> frozenset[Kind]:
    """The kinds that may be returned. A filter leaves out the kinds that it cannot apply to."""
    listed = ",".join([given] if isinstance(given, str) else given or ()).lower().replace(",", " ").split()
    names = {_PLURALS.get(name, name) for name in listed}
    if unknown := sorted(names - set(KINDS)):
        raise UsageError(f"{unknown[0]!r} is not a kind.", f"Use {', '.join(KINDS)}.")
    if unknown := sorted(set(where.types) - set(MEMORY_TYPES)):
        raise UsageError(f"{unknown[0]!r} is not a type.", f"Use {', '.join(MEMORY_TYPES)}.")
    if where.since and where.until and where.since > where.until:
        raise UsageError("--since is later than --until.", "Swap the two dates.")
    kinds = names or ({"code"} if code_filters else set(KINDS))
    if where.types or where.tags:
        kinds -= {"episode", "code"}
    if where.branch or where.since or where.until:
        kinds -= {"code"}
    if not kinds:
        raise UsageError(
            "These filters leave nothing to search.",
            "--type and --tag apply to memories, --branch and dates also to episodes, and --path to code.",
        )
    return cast(frozenset[Kind], frozenset(kinds))


def for_kinds(where: Filter, kinds: frozenset[Kind]) -> Filter:
    statuses = tuple(
        status for kind, status in _STATUSES.items() if kind in kinds and status in where.statuses
    )
    return replace(where, statuses=statuses)
