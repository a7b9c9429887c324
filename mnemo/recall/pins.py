"""Memories that their writer tied to a moment: the start of a conversation, a path or a command.

No model judges these. They are found by their labels, so a call costs little where there are none.
"""

import re
from collections.abc import Callable, Iterator

from mnemo.records import Memory
from mnemo.storage.backend import Store
from mnemo.workspace import Workspace

MAX_PINNED_BYTES = 8000
"""Of all that one conversation opens with. The hosts cut an injection at 10,000, and a pin is never cut."""
_ENTRY_BYTES = 40
"""Around its text."""
_MOST_ALTERNATIVES = 64


def pinned(ws: Workspace) -> list[Memory]:
    """Those that fit: a person's own and then imported ones, each oldest first.

    Pinning checks the limit, but an import or a sync can bring more.
    """
    fitting, room = [], MAX_PINNED_BYTES
    for memory in sorted(_oldest_first(_all_pinned(ws)), key=lambda it: it.source == "import"):
        if bytes_of(memory) <= room:
            fitting.append(memory)
            room -= bytes_of(memory)
    return fitting


def bytes_of(memory: Memory) -> int:
    return len(memory.text.encode()) + _ENTRY_BYTES


def warn_of_excess(ws: Workspace) -> None:
    if excess := len(_all_pinned(ws)) - len(pinned(ws)):
        ws.warn(
            f"{excess:,} pinned memories do not fit the limit of {MAX_PINNED_BYTES:,} bytes, and count as not pinned. "
            "Make room with `mnemo revise NAME --no-pin`."
        )


def _all_pinned(ws: Workspace) -> list[Memory]:
    """A repository is promised nothing."""
    return [memory for store in ws.stores(shared=False) for memory in store.referring_to("pinned")]


def for_path(store: Store, path: str) -> list[Memory]:
    """`path` is from the checkout's root, and the file need not exist."""

    def matches(glob: str) -> bool:
        from mnemo.code.files import globs

        alternatives = zip(_expanded(glob), range(_MOST_ALTERNATIVES), strict=False)
        return globs(pattern for pattern, _ in alternatives).match_file(path)

    return _labelled(store, "for_path", matches)


def for_command(store: Store, line: str) -> list[Memory]:
    """Those for any command that a shell line runs."""
    if not store.ref_targets("for_command"):
        return []
    from mnemo.text.shell import commands_in, runs

    commands = commands_in(line)
    return _labelled(store, "for_command", lambda words: any(runs(it, words.split()) for it in commands))


def _labelled(store: Store, kind: str, matches: Callable[[str], bool]) -> list[Memory]:
    labels = list(filter(matches, store.ref_targets(kind)))
    return _oldest_first(store.referring_to(kind, labels)) if labels else []


def _oldest_first(memories: list[Memory]) -> list[Memory]:
    return sorted(memories, key=lambda memory: (memory.created_at, memory.id))


def _expanded(glob: str) -> Iterator[str]:
    """`*.{ts,tsx}` as `*.ts` and `*.tsx`."""
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        yield glob
        return
    for choice in braces[1].split(","):
        yield from _expanded(glob[: braces.start()] + choice + glob[braces.end() :])
