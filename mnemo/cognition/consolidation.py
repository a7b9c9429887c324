"""`consolidate` is sleep: promote, merge and link, strengthen and decay, re-embed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from mnemo import background, dates
from mnemo.cognition import inbox, neighbours
from mnemo.cognition.plan import Entry, Outcome, Plan
from mnemo.records import Filter, Memory, Use, derived_id, text_digest
from mnemo.requests import Consolidate
from mnemo.storage.backend import Store
from mnemo.workspace import Workspace

BATCH = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Consolidated(Outcome):
    conflicts: list[Entry]
    """Pairs that seem to contradict each other, the later first, until `settle` is run on them."""
    embedded: int


class _Overtaken(Exception):
    """A memory changed while its plan was being made. The next run takes it up again."""


def consolidate(ws: Workspace, asked: Consolidate) -> Consolidated:
    from mnemo.code import learn

    moment = dates.now() if asked.at is None else dates.parse_date(asked.at)
    embedded = 0 if asked.dry_run else learn.refresh(ws)
    lists = Outcome().lists()
    conflicts: list[Entry] = []
    for store in ws.stores():
        if asked.index_only or store.sweep_is_due():
            ws.warn(*store.refresh(thorough=True))
        is_wanted = ws.settings(store.scope).consolidation.auto or not background.is_detached(ws)
        if (
            is_wanted
            and not asked.index_only
            and (store.state("created") or store.index("memories").size().passages)
        ):
            plan, count = (
                _plan(ws, store, moment, store.uses())[:2] if asked.dry_run else _run(ws, store, moment)
            )
            embedded += count
            conflicts += open_conflicts(store, list(plan.after.values()))
            for step, entries in plan.outcome.lists().items():
                lists[step] += entries
        if not asked.dry_run:
            indexes = [store.index("memories"), store.index("episodes")]
            embedded += ws.embed_pending(indexes)
            for index in indexes:
                index.fold()
    return Consolidated(**lists, conflicts=conflicts, embedded=embedded)


def open_conflicts(store: Store, planned: Sequence[Memory] = ()) -> list[Entry]:
    """Conflicts of which both sides still stand."""
    memories = {memory.id: memory for memory in [*store.referring_to("conflicts"), *planned]}
    pairs = [(m, ref.target) for m in memories.values() for ref in m.refs if ref.relation == "conflicts"]
    memories |= {memory.id: memory for memory in store.get({id for _, id in pairs} - memories.keys())}
    return [
        Entry(later.id, later.name, other=id, other_name=memories[id].name)
        for later, id in sorted(pairs, key=lambda pair: (pair[0].created_at, pair[1]), reverse=True)
        if id in memories and "archived" not in (later.status, memories[id].status)
    ]


def _run(ws: Workspace, store: Store, at: datetime) -> tuple[Plan, int]:
    with store.consolidating():
        try:
            with store.folding_uses() as uses:
                plan, embedded, progress = _plan(ws, store, at, uses, save=True)
                _apply(ws, store, plan)
        except _Overtaken:
            progress = {}
        did = {step: len(entries) for step, entries in plan.outcome.lists().items()} | {"embedded": embedded}
        last = store.state("consolidation")
        state = {**last, **progress, "ran_at": dates.stamp(dates.now()), "did": did}
        # The day is part of `progress`, so even an idle run puts off the next automatic one.
        if any(did.values()) or {**last, **progress} != last or not last:
            store.set_state("consolidation", state)
    return plan, embedded


def _plan(
    ws: Workspace, store: Store, at: datetime, uses: Sequence[Use], *, save: bool = False
) -> tuple[Plan, int, dict[str, str]]:
    """The plan, the number of vectors computed, and how far the store will have been dealt with."""
    from mnemo.code import learn
    from mnemo.recall.corrections import LIKELY, NEAR, WEIGHTS

    settings, last = ws.settings(store.scope).consolidation, store.state("consolidation")
    near = neighbours.Neighbourhood(ws, store.index("memories"))
    linking = derived_id(
        ws.embedder.model if ws.embedder else "", f"{settings.merge_threshold} {WEIGHTS} {LIKELY}"
    )
    changed, mark = store.changed_since(last.get("mark") if last.get("linking") == linking else None)
    # Every memory is looked at only when the day, the settings or the code have changed since the last time.
    code = f"{ws.checkout.commit} {learn.summary(ws)}"
    circumstances = derived_id(f"{at:%F} {dates.now():%F} {settings} {code}")
    if everything := last.get("circumstances") != circumstances or bool(settings.max_memories):
        memories = store.memories(Filter())
    else:
        used = {id for use in uses for id in use.ids}
        memories = [*store.memories(inbox.INBOX), *store.get(sorted(used.union(changed)))]
        memories += [same for it in memories for same in store.with_text(text_digest(it.text))]

    plan = Plan(ws, store, at, memories)
    plan.fold(uses)
    plan.merge_duplicates()
    plan.promote()
    pairs = near.pairs(changed, min(NEAR, settings.merge_threshold))
    plan.merge(pairs)
    plan.link(pairs, near.unsaved)
    plan.anchor()
    plan.decay()
    if everything:
        plan.cap()
    if save:
        near.save()
    return plan, near.embedded, {"mark": mark, "linking": linking, "circumstances": circumstances}


def _apply(ws: Workspace, store: Store, plan: Plan) -> None:
    """Write in short batches, leaving alone what someone else has changed meanwhile."""
    edits = [memory for id, memory in plan.after.items() if memory != plan.before[id]]
    # A merged memory is archived only once the one that holds its sentences is known to be written.
    edits.sort(key=lambda memory: memory.archived_for == "merged")
    overtaken: set[str] = set()
    for start in range(0, len(edits), BATCH):
        ws.progress("Consolidating", start, len(edits))
        batch = edits[start : start + BATCH]
        with store.writing():
            overtaken |= _overtaken(store, plan, batch)
            safe = [memory for memory in batch if not overtaken & {memory.id, memory.superseded_by}]
            store.put(safe, "consolidate", ws.actor)
    if plan.lapsed:
        with store.writing():
            noted = _overtaken(store, plan, plan.lapsed)
            store.purge([cue.id for cue in plan.lapsed if cue.id not in noted], ws.actor, scrub=False)
    if overtaken:
        raise _Overtaken


def _overtaken(store: Store, plan: Plan, memories: Sequence[Memory]) -> set[str]:
    ids = {memory.id for memory in memories}
    return ids - {current.id for current in store.get(ids) if current == plan.before[current.id]}
