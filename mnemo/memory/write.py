"""`memorize`: straight into long-term memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mnemo import dates
from mnemo.errors import StorageError
from mnemo.memory import sharing
from mnemo.memory.draft import check_pins, draft, parse_refs, with_moments, with_named_code
from mnemo.memory.merge import absorb, duplicate_of, inherit
from mnemo.memory.names import resolve
from mnemo.pending import embed_pending
from mnemo.recall.corrections import IN_A_HURRY, PROBABLE, WORTH_A_LOOK, corrected_by, judge_changes
from mnemo.records import Memory, text_digest
from mnemo.requests import Memorize
from mnemo.results import Brief, CodeRef
from mnemo.storage.backend import Collection, Store
from mnemo.workspace import Workspace

AUTO_CONSOLIDATE_DAYS = 7
EMBEDDED_PER_WRITE = 64
"""Beyond a write's own passages, so that notes get vectors and a backlog never holds up a write."""
BRIEF_CHARACTERS = 500
MAX_SIMILAR = 3


@dataclass(frozen=True, slots=True)
class Similar(Brief):
    likelihood: float
    """That the new memory makes this one false."""


@dataclass(frozen=True, slots=True)
class Memorized:
    id: str
    name: str
    path: str | None
    created: bool
    similar: list[Similar]
    superseded: list[str] | None = None
    refs: list[CodeRef] | None = None
    """The code that it is tied to, whether that was given or its text names it."""
    shared: bool | None = None


def memorize(ws: Workspace, asked: Memorize) -> Memorized:
    outdated = [resolve(ws, old, archived=False) for old in asked.supersedes]
    # A corrected rule is still a rule.
    kept_type = asked.type or next((old.type for old in outdated if old.level == asked.level), None)
    drafted = draft(
        ws,
        asked.text,
        type=kept_type,
        level=asked.level,
        name=asked.name,
        tags=asked.tags,
        refs=parse_refs(ws, asked.refs),
        at=asked.at,
    )
    if known := duplicate_of(ws.stores(asked.level)[0], drafted.text):
        drafted = replace(
            drafted,
            type=drafted.type if kept_type else known.type,
            name=drafted.name if asked.name else known.name,
        )
    drafted = with_moments(ws, with_named_code(ws, drafted), asked)
    if not asked.shared:
        check_pins(ws, succeeding(drafted, outdated))
    elif not known:
        drafted = sharing.for_checkout(ws, drafted)
    ws.check_model()
    memory, created = keep(ws, drafted, outdated)
    if asked.shared:
        memory = sharing.shared_from(ws, memory)
    warn_of_unshared(ws, memory, outdated)
    if asked.name and memory.name != drafted.name:
        why = "Another memory has that name" if created else "It was stored before"
        ws.warn(f"{why}, so it is named {memory.name!r}.")
    if memory.type != drafted.type:
        ws.warn(f"It was stored before, with the type {memory.type}. `mnemo revise --type` changes that.")
    store = ws.store(memory.scope)
    similar = []
    with afterwards(ws):
        similar = _similar(ws, store, memory)
    consolidate_if_due(ws, store)
    replaced = [old.id for old in outdated if old.id != memory.id]
    path = sharing.path_of(ws, memory)
    refs, shared = code_refs(ws, memory), memory.is_shared or None
    return Memorized(memory.id, memory.name, path, created, similar, replaced or None, refs, shared)


def code_refs(ws: Workspace, memory: Memory) -> list[CodeRef] | None:
    from mnemo.code.refs.anchors import locate

    return [locate(ws, ref, memory.text) for ref in memory.refs if ref.kind == "code"] or None


def keep(ws: Workspace, drafted: Memory, outdated: Sequence[Memory] = ()) -> tuple[Memory, bool]:
    """Store a draft, or strengthen the memory that it repeats. Returns that, and whether it is new."""
    store = ws.store(drafted.scope) if drafted.is_shared else ws.store_to_write(drafted.level)
    with store.writing():
        known = duplicate_of(store, drafted.text)
        memory = _repeated(known, drafted) if known else drafted
        ids = [old.id for old in outdated if old.id != memory.id]
        memory = succeeding(memory, [old for old in outdated if old.id in ids])
        changes = [sharing.written_out(ws, known, memory), *_retired(ws, store.get(ids), memory)]
        if changes != [known]:
            memory = store.put(changes, "memorize", ws.actor)[0]
    for other in ws.stores() if ids else ():
        if other is not store and other.get(ids):
            with other.writing():
                other.put(_retired(ws, other.get(ids), memory), "memorize", ws.actor)
    if known:
        ws.record_use([memory])
        ws.record_repeat(store, memory.id)
    return memory, known is None or known.status == "inbox"


def succeeding(memory: Memory, outdated: Sequence[Memory]) -> Memory:
    """The memory as the successor of others: it names them, and takes over their strength and moments."""
    supersedes = tuple(dict.fromkeys([*memory.supersedes, *(old.id for old in outdated)]))
    return inherit(replace(memory, supersedes=supersedes), outdated)


def warn_of_unshared(ws: Workspace, successor: Memory, outdated: Sequence[Memory]) -> None:
    if not successor.is_shared and any(old.is_shared for old in outdated):
        ws.warn(f"What it replaces has left .mnemo/. To put this in its place: mnemo share {successor.id}")


def retired(memory: Memory, successor: Memory) -> Memory:
    return memory.archived("superseded", dates.now(), successor.id)


def _retired(ws: Workspace, outdated: Sequence[Memory], successor: Memory) -> list[Memory]:
    standing = (old for old in outdated if old.status != "archived")
    return [sharing.written_out(ws, old, retired(old, successor)) for old in standing]


def brief(memory: Memory) -> Brief:
    long = len(memory.text) > BRIEF_CHARACTERS
    return Brief(memory.id, memory.name, f"{memory.text[:BRIEF_CHARACTERS]}…" if long else memory.text)


def index_text(ws: Workspace, store: Store, text: str, collection: Collection = "memories") -> None:
    """Give a text that was just written its vectors, and a memory its relations."""
    with afterwards(ws):
        _embed(ws, store, text, collection)
        if collection == "memories":
            judge_changes(ws, store, IN_A_HURRY)


def _embed(ws: Workspace, store: Store, text: str, collection: Collection) -> None:
    embed_pending(ws, [store.index(collection)], EMBEDDED_PER_WRITE + len(text) // 100)


@contextmanager
def afterwards(ws: Workspace) -> Iterator[None]:
    """Around what follows a durable write, which stands whatever becomes of the index."""
    try:
        yield
    except StorageError as error:
        ws.warn(f"It is stored, but its vector is pending. {error}")


def consolidate_if_due(ws: Workspace, store: Store) -> None:
    last = store.state("consolidation").get("ran_at") or store.state("created").get("at")
    overdue = last and dates.days_between(dates.parse_date(last), dates.now()) > AUTO_CONSOLIDATE_DAYS
    if overdue and ws.settings(store.scope).consolidation.auto:
        ws.ask_for("consolidate")


def _repeated(known: Memory, drafted: Memory) -> Memory:
    """Saying it again on purpose confirms it, protects it from fading, and adds any new tags and refs."""
    if known.status == "inbox" or (drafted.is_deliberate and not known.is_deliberate):
        known = replace(known, status="active", type=drafted.type, arrived_at=drafted.arrived_at)
        known = replace(known, name=drafted.name, updated_at=dates.now())
    else:
        drafted = replace(drafted, type=known.type, strength=0)
    # A ref that mnemo drew again says nothing about whether the memory still fits the code.
    memory = absorb(known, replace(drafted, refs=tuple(it for it in drafted.refs if it.relation != "named")))
    return memory if _given(memory) == _given(known) else replace(memory, updated_at=dates.now())


def _given(memory: Memory) -> tuple[object, ...]:
    return memory.tags, memory.pinned, memory.for_paths, memory.for_commands


def _similar(ws: Workspace, store: Store, memory: Memory) -> list[Similar]:
    """What it may replace. Saying again a text that was superseded probably takes back its successor."""
    _embed(ws, store, memory.text, "memories")
    successors = store.get(
        it.superseded_by for it in store.with_text(text_digest(memory.text)) if it.superseded_by
    )
    found = [(it, PROBABLE) for it in successors if it.status != "archived" and it.id != memory.id]
    pairs = (it for it in corrected_by(ws, memory) if it.likelihood >= WORTH_A_LOOK)
    found += [(it.earlier, it.likelihood) for it in pairs if it.earlier not in successors]
    return [Similar(it.id, it.name, brief(it).text, likelihood) for it, likelihood in found[:MAX_SIMILAR]]
