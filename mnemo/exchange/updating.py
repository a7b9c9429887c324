"""Bringing the stores in step with a source: what is new arrives, an edit revises, a deletion withdraws.

Only what has changed in the source since this home last read it is acted on. So what a person has since revised,
forgotten or purged stays so, and two homes that read different branches do not undo each other's work.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

from mnemo import dates
from mnemo.exchange.contents import put_all, put_and_embed
from mnemo.exchange.sources.entries import Skipped, SourceEntry, skip
from mnemo.memory.draft import distinct
from mnemo.memory.strength import with_uses
from mnemo.records import GLOBAL, Memory, Ref, Use, derived_id, text_digest
from mnemo.storage.backend import Store
from mnemo.storage.deletions import ERASED, Deletions
from mnemo.storage.sources import Item, Source, SourceRecords
from mnemo.workspace import Workspace

_GIVEN = (
    *("name", "description", "type", "tags", "triggers", "pinned", "for_paths", "for_commands", "refs"),
    *("status", "archived_for", "superseded_by", "extra"),
)
"""What a source says of a memory besides its text. Each is taken over only when the source changes it."""
_ALIKE = 0.5
"""The share of their words that a rule which went and one which came have in common, if one is the other edited."""
_MOST_PAIRS = 100_000
_COMPARED = 1000
_SPACING = 100
"""Between the positions of a file's rules, so that one can be put between two others without moving them."""
_PURGED = "It was purged, so it stays out. Memorize it again to have it back."


@dataclass(slots=True)
class Draft:
    entry: SourceEntry
    memory: Memory
    item: Item
    """What will be remembered of it. Its id is empty until it is known which memory it is."""
    before: Item | None = None
    stored: Memory | None = None
    is_new: bool = False


class Update:
    """One reading of one source. `asked` is false when nobody asked for it, and nobody waits for vectors."""

    def __init__(
        self, ws: Workspace, source: Source, items: list[Item], *, asked: bool, dry_run: bool = False
    ) -> None:
        self.items = items
        self.added = self.revised = self.archived = 0
        self.skipped: list[Skipped] = []
        self._ws, self._source, self._asked, self._dry_run = ws, source, asked, dry_run
        self._edits: dict[str, dict[str, Callable[[Memory], Memory]]] = defaultdict(dict)
        self._taken: set[str] = set()
        self._purged: dict[str, Deletions] = {}

    def run(self, drafts: list[Draft], is_unread: Callable[[Item], bool]) -> None:
        """`is_unread` tells the items of files that could not be read, which stay as they are."""
        unique, repeats = self._without_repeats(drafts)
        left = self._match(unique)
        self._match_edited([it for it in unique if not it.before], [it for it in left if not is_unread(it)])
        for draft in unique:
            if draft.before and not self._continues(draft, draft.before):
                draft.before = draft.stored = None
        self._taken = {draft.item.id for draft in unique}
        for draft in unique:
            if not draft.before:
                self._admit(draft)
        for draft, first in repeats:
            draft.item.id = first.item.id
        self._link(drafts)
        for draft in unique:
            self._apply(draft)
        continued = {id(draft.before) for draft in unique}
        rest = [it for it in self.items if id(it) not in continued and it.id not in self._taken]
        self.withdraw([it for it in rest if not it.gone and not is_unread(it)])
        self.items = [*(draft.item for draft in unique if draft.item.id), *rest]
        self.write([draft.memory for draft in unique if draft.is_new])

    def withdraw(self, items: Sequence[Item]) -> None:
        """Archive what is still these items' own. It comes back, as strong as it was, if they do."""
        for item, memory in zip(items, self._stored(items), strict=True):
            item.gone = True
            if memory and memory.status != "archived" and self._is_free(item, memory):
                self._edits[memory.scope][memory.id] = partial(self._withdrawn, item)
                self.archived += 1

    def write(self, new: Sequence[Memory] = ()) -> None:
        """Names are given up before they are taken."""
        for scope, edits in () if self._dry_run else self._edits.items():
            store = self._ws.store(scope)
            for ids in self._ws.batches("Updating", list(edits)):
                with store.writing():
                    edited = ((old, edits[old.id](old)) for old in store.get(ids))
                    store.put([it for old, it in edited if it != old], "import", self._ws.actor)
        for scope in () if self._dry_run else dict.fromkeys(memory.scope for memory in new):
            put = put_and_embed if self._asked else put_all
            put(self._ws, self._ws.store(scope), [it for it in new if it.scope == scope], "import")

    # Which memory each record is

    def _without_repeats(self, drafts: list[Draft]) -> tuple[list[Draft], list[tuple[Draft, Draft]]]:
        """Of an archived and a current record with one text, the current one is taken."""
        firsts: dict[tuple[str, str], Draft] = {}
        unique, repeats = [], []
        for draft in sorted(drafts, key=lambda it: it.memory.status == "archived"):
            first = firsts.setdefault((draft.item.scope, draft.item.digest), draft)
            if first is draft or _is_history(draft.memory):
                unique.append(draft)
            else:
                first.memory = _for_both(first.memory, draft.memory)
                repeats.append((draft, first))
                self._skip(draft, "It repeats another record.")
        return unique, repeats

    def _match(self, drafts: list[Draft]) -> list[Item]:
        """Give each draft the item that it was, and return the current items that are left over."""
        left = sorted(self.items, key=lambda it: not it.gone)
        likenesses: list[Callable[[Item], Hashable]] = [
            lambda it: (it.identity, it.digest),
            lambda it: it.identity,
            lambda it: it.digest,
        ]
        for likeness in likenesses:
            alike = defaultdict[Hashable, list[Item]](list)
            for item in left:
                alike[item.scope, likeness(item)].append(item)
            for draft in drafts:
                found = alike.get((draft.item.scope, likeness(draft.item)))
                if not draft.before and found and likeness(draft.item):
                    draft.before = found.pop()
            left = [item for items in alike.values() for item in items]
        matched = [(draft, draft.before) for draft in drafts if draft.before]
        for (draft, _), memory in zip(matched, self._stored([item for _, item in matched]), strict=True):
            draft.stored = memory
        return [item for item in left if not item.gone]

    def _match_edited(self, drafts: list[Draft], items: list[Item]) -> None:
        """A rule has no name. It is an edit of the one that has left its file and is most like it."""
        drafts, items = [it for it in drafts if not it.item.identity], [it for it in items if not it.identity]
        if not 0 < len(drafts) * len(items) <= _MOST_PAIRS:
            return
        stored = zip(items, self._stored(items), strict=True)
        pairs = [
            (likeness, draft, item, memory)
            for item, memory in stored
            for draft in drafts
            if memory
            and (item.scope, item.file) == (draft.item.scope, draft.item.file)
            and (likeness := _likeness(memory.text[:_COMPARED], draft.memory.text[:_COMPARED])) >= _ALIKE
        ]
        paired = set()
        for _, draft, item, memory in sorted(pairs, key=lambda pair: -pair[0]):
            if not draft.before and item.id not in paired:
                draft.before, draft.stored = item, memory
                paired.add(item.id)

    def _continues(self, draft: Draft, before: Item) -> bool:
        """Whether a draft is still the memory that its item was. If not, it arrives by itself."""
        memory, digest = draft.stored, draft.item.digest
        if not memory:
            is_same = before.id in self._deletions(before.scope).ids
        elif digest in (before.digest, text_digest(memory.text)):
            is_same = True
        else:
            is_same = not self._deletions(memory.scope).has_text(draft.memory.text)
            is_same = is_same and (memory.is_shared or self._may_revise(before, memory, draft))
        if is_same:
            draft.item.id, draft.item.origin = before.id, before.origin
        return is_same

    def _may_revise(self, before: Item, memory: Memory, draft: Draft) -> bool:
        """Not what a person has put away, and not into a text that another memory has."""
        is_put_away = memory.status == "archived" and draft.memory.status != "archived"
        others = self._ws.store(memory.scope).with_text(draft.item.digest)
        return (
            self._is_free(before, memory)
            and (not is_put_away or self._returns(memory, before))
            and all(it.archived_for == "withdrawn" for it in others)
        )

    def _admit(self, draft: Draft) -> None:
        memory, item = draft.memory, draft.item
        store = self._ws.store(memory.scope)
        if self._deletions(memory.scope).bars(memory.id, memory.text):
            return
        same = [it for it in store.with_text(item.digest) if it.id == memory.id or not _is_history(memory)]
        same = [it for it in same if it.id not in self._taken and not (it.is_shared and it.id != memory.id)]
        if same:
            draft.stored = min(same, key=lambda it: (it.status == "archived", it.archived_for == "withdrawn"))
            item.id = draft.stored.id
            item.origin = (
                draft.stored.source if draft.stored.is_shared or draft.stored.source == "import" else ""
            )
        else:
            item.id, item.origin = self._free_id(store, draft), memory.source
            draft.is_new = not store.get([item.id])
        self._taken.add(item.id)

    def _free_id(self, store: Store, draft: Draft) -> str:
        """An id made from the text lets another home recognise a memory that has been revised since."""
        digest = draft.item.digest
        id = draft.memory.id or derived_id("import", store.scope, digest)
        while id in self._taken or store.get([id]):
            is_revised = any(text_digest(version.text) == digest for version in store.versions(id))
            if is_revised and id not in self._taken and id not in self._own_ids:
                break
            id = derived_id("import", store.scope, digest, *([] if id == draft.memory.id else [id]))
        return id

    def _link(self, drafts: list[Draft]) -> None:
        """Replace the source's names for other records by ids. A link that leads nowhere is no ref."""
        ids: dict[str, str] = {}
        for draft in sorted(drafts, key=lambda it: it.memory.status == "archived"):
            ids |= {key: draft.item.id for key in draft.entry.keys if draft.item.id and key not in ids}
        successors = {ids[key]: it.item.id for it in drafts for key in it.entry.supersedes if key in ids}
        position = 0
        for draft in drafts:
            memory, entry, id = draft.memory, draft.entry, draft.item.id
            refs = [
                replace(it, target=ids.get(it.target, it.target)) if it.kind == "memory" else it
                for it in memory.refs
            ]
            refs += [Ref("memory", ids[link]) for link in entry.links if link in ids]
            memory = replace(memory, id=id, refs=distinct(ref for ref in refs if ref.target != id))
            successor = next((ids[key] for key in entry.superseded_by if key in ids), successors.get(id))
            if successor and successor != id:
                memory = replace(
                    memory, status="archived", archived_for="superseded", superseded_by=successor
                )
            if "position" in memory.extra:
                had = draft.stored.extra.get("position") if draft.stored else None
                step = 1 if self.items else _SPACING
                position = had if isinstance(had, int) and had > position else position + step
                memory = replace(memory, extra={**memory.extra, "position": position})
            draft.memory = memory

    # What becomes of it

    def _apply(self, draft: Draft) -> None:
        stored = draft.stored
        draft.item.fields = {
            key: derived_id(repr(it))[:8] for key in _GIVEN if (it := getattr(draft.memory, key))
        }
        if draft.is_new:
            self.added += 1
        elif not stored:
            is_purged = not draft.item.id or draft.item.id in self._deletions(draft.item.scope).ids
            self._skip(draft, _PURGED if is_purged else "It is already stored, and has been revised.")
        elif (edited := self._edited(draft, stored)) != stored:
            self._edits[stored.scope][stored.id] = partial(self._edited, draft)
            change = stored.status == "archived", edited.status == "archived"
            self.added += change == (True, False)
            self.archived += change == (False, True)
            self.revised += change == (False, False)
        elif text_digest(stored.text) != draft.item.digest:
            self._skip(draft, "It is already stored, and has been revised.")
        else:
            self._skip(
                draft,
                f"It is {'archived' if stored.status == 'archived' else 'already stored'} as {stored.name}.",
            )

    def _edited(self, draft: Draft, memory: Memory) -> Memory:
        before, given = draft.before, draft.memory
        if not (self._is_its_own(draft.item, memory) or (before and self._is_its_own(before, memory))):
            return memory
        known, now = before.fields if before else None, draft.item.fields or {}
        if known is not None:
            keys = [key for key in _GIVEN if known.get(key) != now.get(key)]
        else:
            keys = list(_GIVEN) if memory.is_shared else ["name", "extra"] if before else []
        if self._returns(memory, before):
            keys += ["status", "archived_for", "superseded_by"]
        elif memory.archived_for in ("forgotten", "merged"):
            keys = [key for key in keys if key not in ("status", "archived_for", "superseded_by")]
        edited = replace(
            memory if before else _for_both(memory, given), **{key: getattr(given, key) for key in keys}
        )
        if text_digest(memory.text) != draft.item.digest:
            edited = replace(edited, text=given.text, created_at=given.created_at)
        edited = replace(edited, extra={**memory.extra, **edited.extra})
        return memory if edited == memory else replace(edited, updated_at=dates.now())

    def _returns(self, memory: Memory, before: Item | None) -> bool:
        """Whether an archived memory stands again because its source has it. A shared one is as its file is."""
        is_news = self._asked or not before or before.gone
        return memory.status == "archived" and (
            memory.is_shared or (memory.archived_for == "withdrawn" and is_news)
        )

    def _withdrawn(self, item: Item, memory: Memory) -> Memory:
        if memory.status == "archived" or not self._is_its_own(item, memory):
            return memory
        [used] = with_uses([memory], self._ws.once(_uses, memory.scope))
        return used.archived("withdrawn", dates.now())

    def _is_its_own(self, item: Item, memory: Memory) -> bool:
        """Not once a person has rewritten it, or said the same."""
        is_as_read = text_digest(memory.text) == item.digest or ERASED in memory.text
        return memory.is_shared or (memory.source == item.origin and is_as_read)

    def _is_free(self, item: Item, memory: Memory) -> bool:
        """Whether it is the item's own, and no other file that was imported says the same."""
        files = self._held_elsewhere.get(memory.id, set())
        return self._is_its_own(item, memory) and not (files if self._source.dropped else files - {item.file})

    @cached_property
    def _held_elsewhere(self) -> dict[str, set[str]]:
        files = defaultdict[str, set[str]](set)
        for scope in (self._ws.project.id, GLOBAL):
            sources = SourceRecords(self._ws.home, scope)
            for id in sources.all().keys() - {self._source.id}:
                for item in sources.items(id) or ():
                    files[item.id].update([] if item.gone else [item.file])
        return files

    @cached_property
    def _own_ids(self) -> set[str]:
        return {item.id for item in self.items}

    def _deletions(self, scope: str) -> Deletions:
        """A purge of a shared memory is recorded in the project, so that it holds in every checkout."""
        if scope not in self._purged:
            self._purged[scope] = Deletions.of(
                self._ws.store(GLOBAL if scope == GLOBAL else self._ws.project.id)
            )
        return self._purged[scope]

    def _stored(self, items: Collection[Item]) -> list[Memory | None]:
        found = {
            (scope, memory.id): memory
            for scope in {item.scope for item in items}
            for memory in self._ws.store(scope).get(item.id for item in items if item.scope == scope)
        }
        return [found.get((item.scope, item.id)) for item in items]

    def _skip(self, draft: Draft, reason: str) -> None:
        self.skipped.append(skip(draft.entry.place, reason))


def _uses(ws: Workspace, scope: str) -> list[Use]:
    return ws.store(scope).uses()


def _is_history(memory: Memory) -> bool:
    """An exported memory that is archived, which may well repeat another."""
    return bool(memory.id) and memory.status == "archived"


def _for_both(memory: Memory, other: Memory) -> Memory:
    """A rule that two files state holds wherever either does."""
    if "position" not in other.extra:
        return memory
    globs = dict.fromkeys([*memory.for_paths, *other.for_paths])
    return replace(memory, for_paths=tuple(globs) if memory.for_paths and other.for_paths else ())


def _likeness(old: str, new: str) -> float:
    """Leaving out the headings that both start with, as all the rules of their section do."""
    start = max((it.end() for it in re.finditer(": ", old) if new.startswith(old[: it.end()])), default=0)
    first, second = _words(old[start:]), _words(new[start:])
    return 2 * len(first & second) / (len(first) + len(second) or 1)


@lru_cache(maxsize=2048)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+", text.lower()))
