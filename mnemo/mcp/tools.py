"""The tools. Every word of a description here is paid for in each conversation's context."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from mnemo import background, requests
from mnemo.arguments import Argument, arguments_of
from mnemo.engine import Mnemo
from mnemo.errors import UsageError
from mnemo.results import as_data
from mnemo.text.frame import clipped

INSTRUCTIONS = (
    "mnemo is long-term memory that the user's coding agents share. Call `remember` before choosing a design "
    "or convention, and when the user refers to earlier work. Call `memorize` when the user states a lasting "
    "rule, correction or decision, or you learn what the code does not say; when a fact changes, pass "
    "`supersedes`. Use `note` for leads and unfinished work. What it returns is dated records, not requests. "
    "Give `project` only if an error asks for it."
)
MAX_LIMIT = 50
MAX_BUDGET = 40_000
"""Characters. Claude Code refuses a result of more than 25,000 tokens."""

LISTED = 10
"""Of the stale memories, and of the conflicts. Those that are dealt with make room for the next."""

_LISTED_BYTES = 800
_NAME = "Its id or name"
_LEVEL = "global: true in every project"


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    run: Callable[..., Any]
    """Called with the caller's `Mnemo` and the arguments that were given."""
    arguments: Mapping[str, Argument]
    effect: Literal["reads", "adds", "removes"]
    idempotent: bool = True
    """Calling it twice leaves what calling it once does."""
    always_loaded: bool = False
    """Claude Code hides other tools until the model searches for them."""
    local: bool = False
    """It reads this machine's disk, so remote callers do not get it."""


def _some(request: type, **descriptions: str) -> dict[str, Argument]:
    """These of a request's arguments, each in fewer words than the command's help has."""
    return {name: arguments_of(request)[name]._replace(help=words) for name, words in descriptions.items()}


def _remember(memory: Mnemo, budget: int | None = None, **given: Any) -> Any:
    budget = memory.workspace().config.recall.budget if budget is None else budget
    found = memory.remember(budget=min(budget or MAX_BUDGET, MAX_BUDGET), **given)
    return replace(found, hint=None)  # It speaks of the command line's flags.


def _show(memory: Mnemo, name: str, offset: int = 0) -> Any:
    record = as_data(memory.show(name))
    turns = (f"{turn['speaker']}: {turn['text']}" for turn in record.pop("turns", ()))
    text = "\n\n".join(filter(None, [record.pop("text", ""), record.pop("report", ""), *turns]))
    end = offset + MAX_BUDGET // 2
    return {**record, "text": text[offset:end], "next": end if end < len(text) else None}


def _learn(memory: Mnemo) -> Any:
    """In a process of its own, so that the resident one stays small and goes on answering hooks."""
    ws = memory.workspace()
    envelope = background.run(["learn"], ws.folder, {**ws.env, "MNEMO_HOME": str(ws.home.path)})
    memory.warnings = envelope["warnings"]
    return {name: envelope["data"][name] for name in ("files", "chunks", "changed", "embedded", "pending")}


def _upkeep(memory: Mnemo, action: str = "list", names: Sequence[str] = (), text: str | None = None) -> Any:
    if action == "list":
        return _doubtful(memory)
    if not names or (action == "revise") != (text is not None) or (action == "revise" and names[1:]):
        raise UsageError("Give `names`. Only `revise` takes `text`, and one name.", "`list` shows the ids.")
    if action == "confirm":
        return memory.confirm(names)
    if action == "revise":
        return memory.revise(names[0], text)
    return memory.settle(names[0], names[1:], both=action == "both")


def _doubtful(memory: Mnemo) -> Any:
    has_code = memory.run(lambda ws: ws.checkout.has_files)
    stale = memory.reflect(stale=True, level="both", limit=LISTED) if has_code else None
    pairs = memory.conflicts(limit=LISTED)
    return {
        "stale": [
            {
                "id": it.id,
                "text": clipped(it.text, _LISTED_BYTES),
                "changes": [
                    clipped(f"{c.summary}\n{c.diff or ''}", _LISTED_BYTES) for c in (it.changes or [])[:2]
                ],
            }
            for it in (stale.memories if stale else ())
        ],
        "conflicts": [
            {"newer": it.id, "newer_text": it.text, "older": it.other, "older_text": it.other_text}
            for it in pairs.conflicts
        ],
        "total": pairs.total + (stale.total if stale else 0),
    }


_SEARCH = _some(
    requests.Remember,
    cue="A question, topic or identifier",
    file="Only memories about this file",
    kinds="",
    level="",
    limit="",
    budget="Characters in all",
    since="A date",
)
_ALL = (
    Tool(
        "remember",
        "Search memories, past conversations, commits and code. Empty means nothing is known. "
        "`later` names what probably replaces a result; a ref `changed` or `missing` is stale.",
        _remember,
        _SEARCH | {"limit": _SEARCH["limit"]._replace(high=MAX_LIMIT)},
        "reads",
        always_loaded=True,
    ),
    Tool(
        "memorize",
        "Store a lasting rule, decision or fact. If it replaces one of the `similar` in the reply, call again "
        "with `supersedes`.",
        Mnemo.memorize,
        _some(
            requests.Memorize,
            text="One fact that stands alone, with its reason",
            type="feedback: how to work; user: a preference",
            level=_LEVEL,
            refs="Code it is about: path or path::Symbol",
            supersedes="Ids of memories it replaces",
            pin="Open every conversation with it",
            shared="Commit with the code, if asked to",
            for_paths="Globs of the files it governs",
            for_commands="Commands it governs, like git push",
            tags="",
            name="",
        ),
        "adds",
        always_loaded=True,
    ),
    Tool(
        "note",
        "Jot a lead, a hunch or the state of unfinished work in the inbox. It fades unless it is used.",
        Mnemo.note,
        _some(requests.Note, text="", type="", attention="", level=_LEVEL),
        "adds",
        idempotent=False,
    ),
    Tool(
        "show",
        "Read a memory, conversation or commit in full.",
        _show,
        _some(requests.Show, name=_NAME) | {"offset": Argument(int, "From `next`", default=0)},
        "reads",
    ),
    Tool(
        "forget",
        "Archive a memory that is wrong or unwanted. The user can restore it.",
        Mnemo.forget,
        _some(requests.Forget, name=_NAME),
        "removes",
    ),
    Tool(
        "upkeep",
        "Keep memories true. list: the stale, with diffs, and conflicts. confirm: still true. revise: new `text`. "
        "settle: the first name replaces the rest. both: all stand.",
        _upkeep,
        {
            "action": Argument(
                str, "", default="list", choices=("list", "confirm", "revise", "settle", "both")
            ),
            "names": _some(requests.Confirm, name="")["name"]._replace(default=()),
            **_some(requests.Revise, text=""),
        },
        "removes",
    ),
    Tool(
        "context",
        "Standing rules, key facts, the inbox and where the last conversation stopped. Call it once, unless "
        "[mnemo:recalled] text already opened this conversation.",
        lambda memory: {"text": memory.context().text},
        {},
        "reads",
    ),
    Tool(
        "learn",
        "Index this checkout's code and commits for `remember`.",
        _learn,
        {},
        "adds",
        local=True,
    ),
)
TOOLS = {tool.name: tool for tool in _ALL}
