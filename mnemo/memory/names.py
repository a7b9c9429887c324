"""From what a person typed to the one memory that they meant."""

from collections.abc import Callable, Sequence

from mnemo.errors import Ambiguous, NotFound
from mnemo.records import Memory
from mnemo.workspace import Workspace

_LISTED = 10
_SHORTEST_ID_PREFIX = 4


def resolve(
    ws: Workspace,
    name: str,
    *,
    archived: bool | None = None,
    exact: bool = False,
    level: str = "both",
    shared: bool = False,
) -> Memory:
    """The memory with this id or name; unless `exact`, then with such an id prefix or part of a name.

    `archived` limits the search to archived memories, or to the others. By default the others come first.
    Of a shared memory and a person's own with one name, it is their own, unless only `shared` ones are wanted.
    """
    name = as_typed(name)
    stem = name.removesuffix(".md")
    attempts = [(name, False), (stem, False), (name, True), ("-".join(stem.split()), True)]
    other_status: list[Memory] = []
    stores = [store for store in ws.stores(level) if not shared or store.scope == ws.shared_scope]
    for spelling, partly in dict.fromkeys(attempts[:1] if exact else attempts):
        found = [m for store in stores if spelling for m in store.named(spelling, partly=partly)]
        for matches in _by_status(found, archived):
            if chosen := _closest(spelling, matches):
                return chosen
        # A name that is exactly that of a memory already forgotten must not reach a lookalike.
        if other_status := [memory for memory in found if not partly]:
            break
    if other_status:
        state = "is already archived" if archived is False else "is not archived"
        raise NotFound(f"{other_status[0].name!r} {state}.", "See `mnemo reflect --archived`.")
    wanted = "exactly the name or id" if exact else "a name or id like"
    kind = "archived memory" if archived else "shared memory" if shared else "memory"
    raise NotFound(
        f"No {kind} has {wanted} {ws.redact(name)[:80]!r}.", "List them with `mnemo reflect --all`."
    )


def as_typed(name: str) -> str:
    """A name that any backend can be asked for, whatever bytes the caller gave."""
    return name.strip().encode(errors="replace").decode().replace("\0", "?")


def _by_status(found: Sequence[Memory], archived: bool | None) -> list[list[Memory]]:
    wanted = (False, True) if archived is None else (archived,)
    # Sharing leaves an archived copy with the same id behind, and so does taking it back.
    ordered = sorted(
        found, key=lambda it: it.edited_at.timestamp() if it.status == "archived" else not it.is_shared
    )
    return [
        list({it.id: it for it in ordered if (it.status == "archived") == state}.values()) for state in wanted
    ]


def _closest(name: str, matches: Sequence[Memory]) -> Memory | None:
    folded = name.casefold()
    tests: list[Callable[[Memory], bool]] = [
        lambda memory: memory.id == name,
        lambda memory: memory.name.casefold() == folded,
        lambda memory: (
            folded in memory.name.casefold()
            or (len(name) >= _SHORTEST_ID_PREFIX and memory.id.startswith(name))
        ),
    ]
    for test in tests:
        passing = list(filter(test, matches))
        if test is not tests[-1]:
            passing = [memory for memory in passing if not memory.is_shared] or passing
        if len(passing) > 1:
            listed = ", ".join(f"{m.name} ({m.level}, id {m.id})" for m in passing[:_LISTED])
            raise Ambiguous(
                f"{name!r} matches {len(passing)} memories: {listed}.", "Give a longer name, or the id."
            )
        if passing:
            return passing[0]
    return None
