"""What a hit brings along: the code and memories that it refers to, and the memories about its code."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from mnemo.recall.cue import Cue, identifiers
from mnemo.recall.hits import Hit
from mnemo.recall.keywords import Keywords
from mnemo.recall.refs import DELIBERATE, is_about_this_checkout
from mnemo.records import Filter, Memory
from mnemo.results import Kind
from mnemo.storage.backend import Store
from mnemo.text.terms import terms, tokens
from mnemo.workspace import Workspace

_MENTIONS = 4
"""A name that more passages hold than this joins nothing in particular."""
_NAMES = 8


@dataclass(frozen=True, slots=True)
class Edges:
    ws: Workspace
    cue: Cue
    stores: Sequence[Store]
    kinds: Collection[Kind]
    where: Filter

    def of(self, hit: Hit, *, is_best: bool) -> Iterator[Hit]:
        """Nearest first: one hop, then a second. Each is read only when it is asked for."""
        if hit.code:
            yield from self._about(hit)
        elif hit.memory:
            first = list(self._memories(hit.memory))
            yield from self._code(hit.memory)
            yield from first
            for near in first:
                assert near.memory
                yield from self._memories(near.memory)
            if is_best:
                yield from self._sharing_a_name(hit)

    def _code(self, memory: Memory) -> Iterator[Hit]:
        refs = [ref for ref in memory.refs if ref.kind == "code"]
        if refs and "code" in self.kinds and is_about_this_checkout(self.ws, memory):
            from mnemo.code.anchors import excerpt

            for ref in sorted(refs, key=lambda ref: ref.relation is not None):
                if code := excerpt(self.ws, ref):
                    yield Hit({}, code=code)

    def _memories(self, memory: Memory) -> Iterator[Hit]:
        ids = [ref.target for ref in memory.refs if ref.kind == "memory" and ref.relation in DELIBERATE]
        for store in self.stores if ids else ():
            yield from self._wanted(store, store.get(ids))

    def _about(self, hit: Hit) -> Iterator[Hit]:
        from mnemo.code.anchors import about

        assert hit.code
        for store in self.stores if {"memory", "note"} & set(self.kinds) else ():
            if store.scope == self.ws.project.id:
                found = about(self.ws, store, hit.code.path, (hit.code.start_line, hit.code.end_line))
                yield from self._wanted(store, [memory for memory in found if memory.source != "learn"])

    def _sharing_a_name(self, hit: Hit) -> Iterator[Hit]:
        """For questions that need two facts: one that shares a rare name, and holds what the hit lacks."""
        assert hit.store
        lacking = set(self.cue.terms).difference(terms(hit.text))
        names = [name for name in _names(hit.text) if name not in self.cue.terms][:_NAMES]
        if not lacking or not names:
            return
        index = hit.store.index("memories")
        rare = [name for name, n in zip(names, index.frequencies(names), strict=True) if 1 < n <= _MENTIONS]
        if rare:
            passages = index.passages(Keywords(index, index.size(), rare).best(_MENTIONS * _NAMES, None))
            gains = {found.owner: len(lacking.intersection(terms(found.text))) for found in passages}
            owner = max(gains, key=gains.__getitem__, default=hit.id)
            if owner != hit.id and 2 * gains[owner] >= len(lacking):
                yield from self._wanted(hit.store, hit.store.get([owner]))

    def _wanted(self, store: Store, memories: Sequence[Memory]) -> Iterator[Hit]:
        hits = (Hit({}, store, memory=memory) for memory in memories if self.where.passes(memory))
        return (hit for hit in hits if hit.kind in self.kinds)


def _names(text: str) -> list[str]:
    """Identifiers, and capitalised words."""
    capitalised = (term for token in tokens(text) if token[0].isupper() for term in terms(token)[:1])
    return list(dict.fromkeys([*sorted(identifiers(text)), *capitalised]))
