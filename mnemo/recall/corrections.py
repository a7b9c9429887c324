"""Which newer memories correct which older ones: judged once by `relation`, kept with the store, and looked up.

A write is judged straight away. Whatever arrived in another way, such as an edit by hand, is judged by the
next look-up, which finds it through `Store.changed_since`. A pair holds for the two texts that it was judged on.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from mnemo.errors import StorageError
from mnemo.pending import embed_pending, use_model
from mnemo.records import WRITTEN, Filter, Memory, Relation, derived_id, pair_digest
from mnemo.storage.backend import Judged, Pair, Store
from mnemo.workspace import Workspace

LIKELY = 0.33
"""The likelihood from which a memory counts as a correction. Of the pairs that reach it, two in three are."""
WORTH_A_LOOK = 0.1
"""From here a pair is put to someone who can read it: its writer, or the curator."""
PROBABLE = 0.9
"""Stands for the likelihood where more is known than the two texts, such as the curator's verdict."""
POSSIBLE = 0.03
"""Less likely pairs are not kept."""
MAX_LATER = 3
AT_ONCE, IN_A_HURRY = 300, 16
"""So many memories are judged while a search waits, and a hook or a write. More are left to the background."""
FOR_A_LIST = 2000
"""And so many for a list of all pairs, which takes a few seconds."""

VERDICTS = "verdicts"
"""The store's state that says, by `pair_digest`, whether the curator holds a pair to be a correction."""

_EMBEDDED_EACH = 8
_PAGE = 256
_HOPS = 8
_AT_ONE_TIME = timedelta(seconds=10)


@dataclass(frozen=True, slots=True)
class Correction:
    earlier: Memory
    later: Memory
    likelihood: float
    verdict: bool | None = None
    """Whether the curator holds it to be one, if it has been asked."""

    @property
    def is_likely(self) -> bool:
        return self.likelihood >= LIKELY


def later_memories(ws: Workspace, memories: Sequence[Memory]) -> dict[str, list[Memory]]:
    """By id, what each memory must not be shown without: its corrections and theirs, the newest first."""
    found = chains_from(ws, memories, hurried=True)
    direct = {id: [it.later for it in own if it.is_likely] for id, own in found.items()}

    def chain(id: str) -> list[Memory]:
        reached = list(direct[id])
        for memory in reached:
            reached += [it for it in direct[memory.id] if it not in reached and it.id != id]
        return sorted(reached, key=_when, reverse=True)[:MAX_LATER]

    return {memory.id: chain(memory.id) for memory in memories}


def chains_from(
    ws: Workspace, memories: Sequence[Memory], where: Filter = WRITTEN, *, hurried: bool = False
) -> dict[str, list[Correction]]:
    """`corrections_of` these memories, of their likely corrections, and so on."""
    found: dict[str, list[Correction]] = {}
    while memories:
        found |= (new := corrections_of(ws, memories, where, hurried=hurried))
        later = {it.later.id: it.later for own in new.values() for it in own if it.is_likely}
        memories = [memory for id, memory in later.items() if id not in found]
    return found


def corrections_of(
    ws: Workspace, memories: Sequence[Memory], where: Filter = WRITTEN, *, hurried: bool = False
) -> dict[str, list[Correction]]:
    """By id, the few newer memories that may correct each one, the likeliest first."""
    found: dict[str, list[Correction]] = {memory.id: [] for memory in memories}
    for scope in dict.fromkeys(memory.scope for memory in memories):
        store, own = ws.store(scope), [memory for memory in memories if memory.scope == scope]
        ids = [memory.id for memory in own]
        if (judged := judge_changes(ws, store, IN_A_HURRY if hurried else AT_ONCE)) is None:
            judged = _judged(ws, store, _with_newer(ws, store, ids), by_words=hurried)
        for it in _standing(store, own, _updated(store.pairs(ids), judged)):
            if where.passes(it.later) and len(found[it.earlier.id]) < MAX_LATER:
                found[it.earlier.id].append(it)
    return found


def corrected_by(ws: Workspace, memory: Memory) -> list[Correction]:
    """What a memory that was just written may correct, the likeliest first."""
    store = ws.store(memory.scope)
    judged = judge_changes(ws, store, IN_A_HURRY) or {}
    pairs = (judged if memory.id in judged else _judged(ws, store, [memory.id]))[memory.id]
    earlier = store.get(it.earlier for it in pairs)
    return [it for it in _standing(store, earlier, pairs) if it.later.id == memory.id]


def all_corrections(
    ws: Workspace, store: Store, least: float = LIKELY, *, dry_run: bool = False
) -> list[Correction]:
    """A store's pairs from this likelihood on, the likeliest first."""
    if dry_run:
        backlog = _backlog(ws, store, FOR_A_LIST)
        judged = None if backlog is None else _judged(ws, store, _with_newer(ws, store, backlog))
    else:
        judged = judge_changes(ws, store, FOR_A_LIST)
    if judged is None:
        ws.warn(
            f"Over {FOR_A_LIST:,} memories are still to be compared, and their conflicts are not listed yet. "
            "`mnemo consolidate --index-only` waits for that."
        )
    pairs, verdicts = _updated(store.pairs(), judged or {}), store.state(VERDICTS)
    ids = {it.earlier for it in pairs if it.likelihood >= least or it.digest in verdicts}
    earlier = {memory.id: memory for memory in [*store.get(sorted(ids)), *store.referring_to("conflicts")]}
    return [it for it in _standing(store, list(earlier.values()), pairs) if it.likelihood >= least]


def keep_verdict(ws: Workspace, pair: Correction, replaces: bool) -> None:
    """It holds until the text of either changes."""
    store = ws.store(pair.later.scope)
    with store.writing():
        store.set_state(VERDICTS, {**store.state(VERDICTS), pair_digest(pair.earlier, pair.later): replaces})


def are_marked(one: Memory, other: Memory, how: Relation) -> bool:
    """Whether both carry this mark for each other, and neither text has changed since it was set."""
    return all(
        any(
            (ref.target, ref.relation) == (b.id, how) and ref.digest in (None, pair_digest(a, b))
            for ref in a.refs
        )
        for a, b in ((one, other), (other, one))
    )


def may_correct(earlier: Memory, later: Memory) -> bool:
    """The rules of one instruction file are all meant, and so are files that were checked out together."""
    stand_together = bool(earlier.imported_from and later.imported_from) and (
        earlier.imported_from == later.imported_from
        or (not later.is_shared and later.created_at - earlier.created_at < _AT_ONE_TIME)
    )
    return _when(later) > _when(earlier) and not stand_together and all(map(WRITTEN.passes, (earlier, later)))


def _backlog(ws: Workspace, store: Store, most: int | None) -> list[str] | None:
    """The memories that are still to be judged. None if they are over `most`, and left to the background."""
    ids, _ = store.changed_since(_progress(ws, store)["mark"], None if most is None else most + 1)
    if most is None or len(ids) <= most:
        return ids
    ws.ask_for("consolidate", "--index-only")
    return None


def judge_changes(ws: Workspace, store: Store, most: int | None) -> Judged | None:
    """Judge what has been written or edited since the last time. None if over `most` are left for later."""
    backlog = _backlog(ws, store, most)
    # A note, or a file that was edited by hand, has no vector yet.
    if backlog and embed_pending(ws, [store.index("memories")], _EMBEDDED_EACH * len(backlog)):
        backlog = _backlog(ws, store, most)
    if backlog is None and ws.remote and most != IN_A_HURRY:
        ws.once(_judge_one_page, store)
    return (
        None
        if backlog is None
        else {id: own for page in _pages(ws, store, backlog) for id, own in page.items()}
    )


def _judge_one_page(ws: Workspace, store: Store) -> None:
    """A server has no background, so each call there takes the backlog a step further."""
    next(_pages(ws, store, _backlog(ws, store, None) or []), None)


def _pages(ws: Workspace, store: Store, backlog: Sequence[str]) -> Iterator[Judged]:
    """Each is kept with the mark that it reaches, so the work survives an interruption and needs no lock."""
    if not (waiting := set(backlog)):
        return
    is_all, is_embedded = len(backlog) >= store.index("memories").size().owners, _is_embedded(ws, store)
    progress = _progress(ws, store)
    while waiting and (page := store.changed_since(progress["mark"], _PAGE))[0]:
        ids, mark = page
        done = len(backlog) - len(waiting)
        # Another process may have written meanwhile.
        is_all = is_all and set(ids) == set(backlog[done : done + len(ids)])
        is_embedded = is_embedded and not store.index("memories").size().pending
        waiting.difference_update(ids)
        ids = ids if is_all else [id for id in _with_newer(ws, store, ids) if id not in waiting]
        judged = _judged(ws, store, ids)
        progress |= {"mark": mark, "embedded": mark} if is_embedded else {"mark": mark}
        with suppress(StorageError):  # A role of a database may be allowed only to read.
            store.keep_pairs(judged, progress)
        if len(backlog) > _PAGE:
            ws.progress("Comparing", len(backlog) - len(waiting), len(backlog))
        yield judged


def _progress(ws: Workspace, store: Store) -> dict[str, Any]:
    """Judging goes on from `mark`. What came after `embedded` lacked vectors, and is judged again once none does."""
    progress = {"weights": _weights_id(), "mark": None, "embedded": None}
    if (kept := store.pairs_progress()).get("weights") == progress["weights"]:
        progress |= kept
    if progress["embedded"] != progress["mark"] and _is_embedded(ws, store):
        progress["mark"] = progress["embedded"]
    return progress


def _is_embedded(ws: Workspace, store: Store) -> bool:
    index = store.index("memories")
    return use_model(ws, index) and not index.size().pending


def _with_newer(ws: Workspace, store: Store, ids: Sequence[str]) -> list[str]:
    """With the memories that may correct them, since they may be old or back-dated."""
    from mnemo.recall.comparing import newer_neighbours

    known = (it.later for it in store.pairs(ids))
    return list(dict.fromkeys([*ids, *known, *newer_neighbours(ws, store, ids)]))


def _judged(ws: Workspace, store: Store, ids: Sequence[str], *, by_words: bool = False) -> Judged:
    """Each of these memories as the later of a pair. Of two long ones, the likeliest passages count."""
    from mnemo.recall.comparing import compared

    found: dict[str, dict[str, Pair]] = {id: {} for id in ids}
    for it in compared(ws, store, ids, by_words=by_words):
        pair = Pair(it.earlier.owner, it.later.owner, round(it.likelihood, 2), it.digest)
        if pair.likelihood >= POSSIBLE:
            found[pair.later][pair.earlier] = max(pair, found[pair.later].get(pair.earlier, pair))
    return {id: list(own.values()) for id, own in found.items()}


def _updated(kept: Sequence[Pair], judged: Judged) -> list[Pair]:
    """With what has just been judged, which may not have been kept."""
    return [*(it for it in kept if it.later not in judged), *(it for own in judged.values() for it in own)]


def _standing(store: Store, memories: Sequence[Memory], pairs: Sequence[Pair]) -> list[Correction]:
    """The open pairs in which these are the earlier, the likeliest first. A person's word goes before all."""
    known: dict[str, list[Pair]] = {memory.id: [] for memory in memories}
    for pair in (it for it in pairs if it.earlier in known):
        known[pair.earlier].append(pair)
    rivals = {it.id: [ref.target for ref in it.refs if ref.relation == "conflicts"] for it in memories}
    ids = {id for it in memories for id in (*(pair.later for pair in known[it.id]), *rivals[it.id])}
    if not ids:
        return []
    others, verdicts = {memory.id: memory for memory in store.get(ids)}, store.state(VERDICTS)
    found: dict[tuple[str, str], Correction] = {}
    for earlier in filter(WRITTEN.passes, memories):
        for _, id, likelihood, digest in known[earlier.id]:
            if not (other := others.get(id)) or digest != pair_digest(earlier, other):
                continue
            later = _in_its_place(store, other)
            if may_correct(earlier, later) and not any(
                are_marked(earlier, it, "siblings") for it in (other, later)
            ):
                verdict = verdicts.get(pair_digest(earlier, later)) if verdicts else None
                own = likelihood if verdict is None else PROBABLE * bool(verdict)
                if later is other or (earlier.id, later.id) not in found:
                    found[earlier.id, later.id] = Correction(earlier, later, own, verdict)
        # Sync marks the two texts of a memory that was rewritten on both sides. They may be of one age.
        for rival in (others[id] for id in rivals[earlier.id] if id in others):
            is_later = (_when(rival), rival.id) > (_when(earlier), earlier.id)
            if is_later and WRITTEN.passes(rival) and are_marked(earlier, rival, "conflicts"):
                found[earlier.id, rival.id] = Correction(earlier, rival, 1.0)
    return sorted(found.values(), key=lambda it: (it.likelihood, _when(it.later)), reverse=True)


def _in_its_place(store: Store, memory: Memory) -> Memory:
    """What a correction made false stays so when the correction is itself superseded or merged."""
    for _ in range(_HOPS):
        if not memory.superseded_by or not (successors := store.get([memory.superseded_by])):
            break
        memory = successors[0]
    return memory


def _when(memory: Memory) -> tuple[datetime, datetime]:
    """Of two that are dated alike, the one that was stored last is the later."""
    return memory.created_at, memory.arrived_at or memory.created_at


@cache
def _weights_id() -> str:
    return derived_id(Path(__file__).with_name("relation.json").read_text("utf-8"))
