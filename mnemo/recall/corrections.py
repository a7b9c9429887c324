"""Which newer memories correct which older ones: judged once by `relation`, kept with the store, and looked up.

A write is judged straight away. Whatever arrived in another way, such as an edit by hand, is judged by the
next look-up, which finds it through `Store.changed_since`.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from pathlib import Path

import orjson

from mnemo.errors import StorageError
from mnemo.pending import embed_pending
from mnemo.records import WRITTEN, Filter, Memory, Relation, derived_id, pair_digest
from mnemo.storage.backend import Store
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
"""So many memories are judged while a caller, or a hook, waits. A larger backlog is left to the background."""
FOR_A_LIST = 2000
"""And so many for a list of all pairs, which takes a few seconds."""

JUDGED = "corrections"
"""The store's state that holds the pairs. It is derived, so no archive carries it."""
VERDICTS = "verdicts"
"""The store's state that says, by `pair_digest`, whether the curator holds a pair to be a correction."""

_EMBEDDED_EACH = 8
_HOPS = 8
_AT_ONE_TIME = timedelta(seconds=10)

Likelihoods = Mapping[str, Mapping[str, float]]
"""By the id of the earlier memory, and then of the later."""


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
        return sorted(reached, key=_age, reverse=True)[:MAX_LATER]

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
        for it in _standing(store, own, _likelihoods(ws, store, own, hurried=hurried)):
            if where.passes(it.later) and len(found[it.earlier.id]) < MAX_LATER:
                found[it.earlier.id].append(it)
    return found


def corrected_by(ws: Workspace, memory: Memory) -> list[Correction]:
    """What a memory that was just written may correct, the likeliest first."""
    store = ws.store(memory.scope)
    known = _likelihoods(ws, store, [memory])
    earlier = store.get(id for id, own in known.items() if memory.id in own)
    return [it for it in _standing(store, earlier, known) if it.later.id == memory.id]


def all_corrections(ws: Workspace, store: Store, *, dry_run: bool = False) -> list[Correction]:
    """Every pair of a store that may be one, the likeliest first."""
    backlog = _Backlog(ws, store)
    if len(backlog.ids) > FOR_A_LIST:
        known = backlog.known
        ws.ask_for("consolidate", "--index-only")
        ws.warn(
            f"{len(backlog.ids):,} memories are being compared in the background, and their conflicts are not "
            "listed yet. `mnemo consolidate --index-only` waits for them."
        )
    else:
        known = backlog.with_judged(backlog.ids) if dry_run else backlog.judge()
    earlier = {memory.id: memory for memory in [*store.get(known), *store.referring_to("conflicts")]}
    return _standing(store, list(earlier.values()), known)


def judge_changes(ws: Workspace, store: Store) -> None:
    """Judge whatever has been written or edited since the last time, and keep the outcome."""
    _Backlog(ws, store).judge()


def judge_if_few(ws: Workspace, store: Store) -> None:
    """Many, as after a large import, are left to the background."""
    _likelihoods(ws, store, [])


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
    return _age(later) > _age(earlier) and not stand_together and all(map(WRITTEN.passes, (earlier, later)))


class _Backlog:
    """What a store's last judgement does not cover.

    The state holds the pairs together with the `mark` that they are good for, and is replaced whole. So two
    processes need no lock: if one overwrites the other, the difference is judged again. `embedded` is the
    last mark at which no vector was pending. What came after it is judged again once none is.
    """

    def __init__(self, ws: Workspace, store: Store) -> None:
        self._ws, self._store = ws, store
        state = store.state(JUDGED)
        self._state = state = state if state.get("weights") == _weights_id() else {}
        self.known = _decoded(str(state.get("pairs", "{}")))
        is_behind = state.get("embedded") != state.get("mark") and self._is_embedded()
        self.ids, self._mark = store.changed_since(state.get("embedded" if is_behind else "mark"))

    def judge(self) -> Likelihoods:
        if not self.ids:
            return self.known
        ws, store, state = self._ws, self._store, self._state
        # A note, or a file that was edited by hand, has no vector yet.
        embed_pending(ws, [store.index("memories")], _EMBEDDED_EACH * len(self.ids))
        if (is_embedded := self._is_embedded()) and state.get("embedded") != state.get("mark"):
            self.ids, self._mark = store.changed_since(state.get("embedded"))
        known = self.with_judged(self.ids)
        marks = {"mark": self._mark, "embedded": self._mark if is_embedded else state.get("embedded")}
        with suppress(OSError, StorageError):  # A home may be read-only.
            store.set_state(JUDGED, {"weights": _weights_id(), **marks, "pairs": _encoded(known)})
        return known

    def with_judged(self, ids: Sequence[str], *, by_words: bool = False) -> Likelihoods:
        """These are judged as the later of a pair, and as the earlier, since they may be old or back-dated."""
        if not ids:
            return self.known
        from mnemo.recall.comparing import compared, newer_neighbours

        ws, store, again = self._ws, self._store, dict.fromkeys(ids)
        known: dict[str, Mapping[str, float]] = {}
        if len(ids) < store.index("memories").size().owners:
            again |= dict.fromkeys(later for id in ids for later in self.known.get(id, ()))
            again |= dict.fromkeys(newer_neighbours(ws, store, ids))
            outdated = {*self.ids, *again}
            changed = set(self.ids)
            known = {earlier: own for earlier, own in self.known.items() if earlier not in changed}
            for earlier in [id for id, own in known.items() if not outdated.isdisjoint(own)]:
                known[earlier] = {id: it for id, it in known[earlier].items() if id not in outdated}
        for pair in compared(ws, store, list(again), by_words=by_words):
            if (likelihood := round(pair.likelihood, 2)) >= POSSIBLE:
                own, later = known.get(pair.earlier.owner, {}), pair.later.owner
                known[pair.earlier.owner] = {**own, later: max(likelihood, own.get(later, 0))}
        return known

    def _is_embedded(self) -> bool:
        index = self._store.index("memories")
        if self._ws.embedder and index.size().passages:
            index.use_model(self._ws.embedder.model)
        return bool(self._ws.embedder) and not index.size().pending


def _likelihoods(
    ws: Workspace, store: Store, memories: Sequence[Memory], *, hurried: bool = False
) -> Likelihoods:
    """Right for these memories at least. A `hurried` caller does not wait for the model over a backlog."""
    backlog = _Backlog(ws, store)
    if len(backlog.ids) <= (IN_A_HURRY if hurried else AT_ONCE):
        return backlog.judge()
    ws.ask_for("consolidate", "--index-only")
    return backlog.with_judged([memory.id for memory in memories], by_words=hurried)


def _standing(store: Store, memories: Sequence[Memory], known: Likelihoods) -> list[Correction]:
    """The open pairs in which these are the earlier, the likeliest first. A person's word goes before all."""
    rivals = {it.id: [ref.target for ref in it.refs if ref.relation == "conflicts"] for it in memories}
    if not (ids := {id for it in memories for id in (*known.get(it.id, ()), *rivals[it.id])}):
        return []
    others, verdicts = {memory.id: memory for memory in store.get(ids)}, store.state(VERDICTS)
    found: dict[tuple[str, str], Correction] = {}
    for earlier in filter(WRITTEN.passes, memories):
        judged = known.get(earlier.id, {}).items()
        for other, likelihood in ((others[id], it) for id, it in judged if id in others):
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
            is_later = (_age(rival), rival.id) > (_age(earlier), earlier.id)
            if is_later and WRITTEN.passes(rival) and are_marked(earlier, rival, "conflicts"):
                found[earlier.id, rival.id] = Correction(earlier, rival, 1.0)
    return sorted(found.values(), key=lambda it: (it.likelihood, _age(it.later)), reverse=True)


def _in_its_place(store: Store, memory: Memory) -> Memory:
    """What a correction made false stays so when the correction is itself superseded or merged."""
    for _ in range(_HOPS):
        if not memory.superseded_by or not (successors := store.get([memory.superseded_by])):
            break
        memory = successors[0]
    return memory


def _age(memory: Memory) -> tuple[datetime, datetime]:
    """Of two that are dated alike, the one that was stored last is the later."""
    return memory.created_at, memory.arrived_at or memory.created_at


@cache
def _weights_id() -> str:
    return derived_id(Path(__file__).with_name("relation.json").read_text("utf-8"), "as JSON")


def _encoded(known: Likelihoods) -> str:
    """As one string, so that a process which has decoded it before need not do so again."""
    return orjson.dumps({earlier: own for earlier, own in known.items() if own}).decode()


@lru_cache(maxsize=8)
def _decoded(pairs: str) -> Likelihoods:
    return dict(orjson.loads(pairs))
