"""`projects split`, and what becomes of a project when one of its checkouts changes its origin.

Git cannot tell a repository that was renamed from a starter that became a client's. So the project follows
a checkout that wrote all of it, and otherwise the checkout leaves with what it wrote.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from mnemo import dates
from mnemo.checkout import Checkout
from mnemo.errors import Ambiguous, InvalidInput, NotFound, UsageError
from mnemo.exchange.contents import Contents, add_contents, contents_of, make_searchable
from mnemo.exchange.projects import ProjectSummary, copy_settings, move_into, summary
from mnemo.exchange.split_evidence import Placement, Whereabouts
from mnemo.project import (
    PORTABLE,
    Project,
    checkouts_of,
    find_checkout,
    new_project,
    on_other_host,
    relatives,
    repository_of,
)
from mnemo.records import EVERYTHING, Episode, Memory, derived_id, episode_id
from mnemo.requests import SplitProject
from mnemo.storage.backend import Store
from mnemo.storage.sources import SourceRecords
from mnemo.workspace import Workspace

_STATE = "split"
_NAMED = "You named it."


@dataclass(frozen=True, slots=True)
class Placed:
    id: str
    name: str
    """A memory's name, or a conversation's session."""
    kind: Literal["memory", "episode"]
    project: str
    """The id of the project that has it afterwards."""
    reason: str
    certain: bool
    """False where that is a guess."""


@dataclass(frozen=True, slots=True)
class Split:
    project: ProjectSummary
    """The one around the working directory."""
    other: ProjectSummary | None
    moved: int
    records: list[Placed]
    dry_run: bool


def _chosen(
    asked: SplitProject, memories: Sequence[Memory], episodes: Sequence[Episode]
) -> dict[str, Placement]:
    """What a person says belongs to this checkout, and what does not."""
    records: list[Memory | Episode] = [*memories, *episodes]
    tags = {tag.casefold() for tag in asked.tags}
    taken = [it.id for it in memories if tags & {tag.casefold() for tag in it.tags}]
    taken += [it.id for it in records if it.branch in asked.branches]
    taken += [_id_of(name, records) for name in asked.names]
    left = [_id_of(name, records) for name in asked.leave]
    return dict.fromkeys(taken, Placement("ours", _NAMED)) | dict.fromkeys(left, Placement("theirs", _NAMED))


def split(ws: Workspace, asked: SplitProject) -> Split:
    """Give this checkout a project of its own. Where it has one, move the named records in or out."""
    ws.require_local()
    ws.check_model()
    here = ws.checkout
    holding = [it for it in ws.backend.projects() if here.clone in it.aliases]
    # A split that was cut short has left the checkout in two projects.
    source = next((it for it in holding if it.id in ws.project.known_as("split")), ws.project)
    source = next((it for it in holding if it.id == source.id), source)
    checkouts = checkouts_of(source, here)
    ours = _alike(here, checkouts) if here.origin else [here]
    has_others = any(it.clone not in {it.clone for it in ours} for it in checkouts)
    if not here.is_git or not (has_others or source.repositories - {repository_of(here.origin)}):
        return _sort_again(ws, asked)
    parting = Parting(ws, source, ours or [here], asked)
    if not asked.dry_run:
        with ws.home.lock("split"):
            parting.run()
        make_searchable(ws, [parting.target.id])
    return parting.reply(asked.dry_run)


def follow_origins(ws: Workspace) -> None:
    """Deal with each checkout near this one whose origin is no longer its project's."""
    with ws.home.lock("split"):
        # Each turn settles at least one checkout.
        for _ in range(sum(len(it.known_as("clone")) for it in ws.backend.projects()) + 1):
            if not (found := ws.strays()):
                return
            project, (stray, *_) = found
            _follow(ws, project, stray)


def _follow(ws: Workspace, project: Project, stray: Checkout) -> None:
    checkouts = checkouts_of(project, ws.checkout)
    ours = _alike(stray, checkouts) if stray.origin else [stray]
    if len(ours) < len(checkouts):
        return Parting(ws, project, ours).announce()
    own, holder = _aliases(ours), _holder(ws, project, stray)
    if not holder and repository_of(stray.origin) in project.repositories:
        return ws.backend.save_project(_keeping(project, own))
    parting = Parting(ws, project, ours)
    verdicts = parting.verdicts.values()
    is_shared = any(it.is_from_elsewhere or it.side == "both" for it in verdicts)
    if (is_shared or any(it.is_from_gone_checkout for it in verdicts)) and not _is_renaming(project, stray):
        return parting.announce()
    if holder:
        if is_shared:
            return parting.announce()
        move_into(ws, _keeping(project, own), holder)
    elif is_shared:
        # The others learn of a renaming in their own time, and must not lose the project meanwhile.
        ws.backend.save_project(project.claiming(own))
    else:
        ws.backend.save_project(_keeping(project, own).claiming(own))
    return None


class Parting:
    """Some checkouts leave a project with what they wrote. Nothing changes until `run`."""

    def __init__(
        self, ws: Workspace, source: Project, ours: Sequence[Checkout], asked: SplitProject | None = None
    ) -> None:
        """With `asked`, a person has said that the project is really several."""
        self._ws, self._source, self._ours, self._is_asked = ws, source, ours, asked is not None
        clones = {it.clone for it in ours}
        self._theirs = [it for it in checkouts_of(source, ws.checkout) if it.clone not in clones]
        self._contents = contents = contents_of(ws, ws.store(source.id))
        whereabouts = Whereabouts(ws, source, ours, self._theirs, suspect_gone=self._is_asked)
        self.verdicts = whereabouts.of(contents.episodes, contents.memories)
        self.verdicts |= _chosen(asked or SplitProject(), contents.memories, contents.episodes)
        # A namesake on another host goes along, as one repository is one project.
        repository = repository_of(ours[0].origin)
        origins = [f"origin:{it}" for it in source.known_as("origin") if repository_of(it) == repository]
        self._leaving = [*_aliases(ours), *origins]
        self.target = _holder(ws, source, ours[0]) or new_project(
            ours[0].name, self._leaving, ws.backend.projects()
        )

    def run(self) -> None:
        """Nothing is removed until all is copied, and one that was cut short is taken up again."""
        ws, source = self._ws, self._ws.store(self._source.id)
        self.target = self.target.claiming([*self._leaving, f"split:{self._source.id}"])
        copy_settings(ws, self._source, self.target)
        ws.backend.save_project(self.target)
        target = ws.store(self.target.id)
        ours, both = (
            {id for id, it in self.verdicts.items() if it.side == side} for side in ("ours", "both")
        )
        move_records(ws, source, target, ours, both)
        self._divide_sources(source, target)
        for store, side in ((source, "theirs"), (target, "ours")):
            if guessed := [id for id, it in self.verdicts.items() if not it.certain and it.side == side]:
                store.set_state(_STATE, {"guessed": guessed})
        leaving = [it for it in self._leaving if not it.startswith("first:")]
        if self._is_asked and self._source.acquired - {repository_of(self._ours[0].origin)}:
            # The starter that both came from is neither's.
            kept = self._source.acquired | {repository_of(it.origin) for it in self._theirs}
            leaving += [
                f"origin:{it}" for it in self._source.known_as("origin") if repository_of(it) not in kept
            ]
        self._source = self._source.without(leaving)
        ws.backend.save_project(self._source)

    def _divide_sources(self, source: Store, target: Store) -> None:
        """A source stays with the checkout that imported it. A file that both sides have is a source of both."""
        ws, clones = self._ws, {it.clone for it in self._ours}
        theirs, ours = (SourceRecords(ws.home, it.scope) for it in (source, target))
        for id, it in theirs.all().items():
            is_ours = find_checkout(Path(it.root), (), ws.env).clone in clones
            others = self._theirs if is_ours else self._ours
            is_both = not Path(it.path).is_absolute() and any((at.root / it.path).exists() for at in others)
            brought = [item.id for item in theirs.items(id) or []]
            if is_ours or is_both:
                theirs.copy_to(ours, id, without={memory.id for memory in source.get(brought)})
            if is_both:
                theirs.leave_out(id, {memory.id for memory in target.get(brought)})
            elif is_ours:
                theirs.remove(id)

    def announce(self) -> None:
        """Run it, and tell the person, who has not asked for it."""
        self.run()
        guessed = sum(not it.certain for it in self.verdicts.values())
        self._ws.warn(
            f"{self._ours[0].place} has another origin than the rest of {self._source.name}, so it is now in "
            f"the project {self.target.name}, with what was written there. If they are one repository, run "
            f"`mnemo projects merge {self.target.id} {self._source.id}`."
            + (
                f" Records placed by a guess: {guessed}. `mnemo projects split` lists them."
                if guessed
                else ""
            )
        )

    def reply(self, dry_run: bool) -> Split:
        records: list[Memory | Episode] = [*self._contents.memories, *self._contents.episodes]
        placed = [
            _placed(
                it,
                self._source if self.verdicts[it.id].side == "theirs" else self.target,
                self.verdicts[it.id],
            )
            for it in records
        ]
        moved = sum(it.project == self.target.id for it in placed)
        ours, other = (summary(self._ws, it) for it in (self.target, self._source))
        return Split(replace(ours, current=True), replace(other, current=False), moved, placed, dry_run)


def move_records(
    ws: Workspace, source: Store, target: Store, ids: Collection[str], copied: Collection[str] = ()
) -> None:
    """Move records with their versions, journal and uses. Those `copied` stay, and arrive with new ids."""
    with source.writing():
        whole = contents_of(ws, source)
        by_id = {it.id: it for it in whole.memories}
        new_ids = {id: id for id in ids} | {id: derived_id(id, target.scope) for id in copied if id in by_id}
        staying = {it.id for it in whole.memories if it.id not in ids}
        moving = Contents(
            memories=[_among(it, new_ids, by_id) for it in whole.memories if it.id in new_ids],
            versions=[replace(it, id=new_ids[it.id]) for it in whole.versions if it.id in new_ids],
            episodes=[it for it in whole.episodes if it.id in ids],
            deletions=whole.deletions,
            uses=whole.uses,
            journal=[replace(it, id=new_ids[it.id]) for it in whole.journal if it.id in new_ids],
        )
        add_contents(ws, target, moving, "split", moving=True)
        source.hand_over(target, new_ids)
        kept = {id: id for id in staying}
        unlinked = (_among(by_id[id], kept, by_id) for id in staying)
        gone = [*(id for id in by_id if id in ids), *(it.id for it in moving.episodes)]
        source.put([it for it in unlinked if it != by_id[it.id]], "split", ws.actor)
        for batch in ws.batches("Clearing", gone):
            source.purge(batch, ws.actor, scrub=batch[-1] == gone[-1])


def _among(memory: Memory, ids: Mapping[str, str], everyone: Collection[str]) -> Memory:
    """As it stands among the memories `ids`, which maps each to its new id: the rest no longer bear on it."""

    def is_parted(id: str | None) -> bool:
        return id is not None and id in everyone and id not in ids

    if is_parted(memory.superseded_by):
        memory = memory.restored(dates.now())
    refs = (ref for ref in memory.refs if ref.kind != "memory" or not is_parted(ref.target))
    return replace(
        memory,
        id=ids[memory.id],
        refs=tuple(
            replace(it, target=ids.get(it.target, it.target)) if it.kind == "memory" else it for it in refs
        ),
        supersedes=tuple(ids.get(id, id) for id in memory.supersedes if not is_parted(id)),
        superseded_by=memory.superseded_by and ids.get(memory.superseded_by, memory.superseded_by),
        consolidated_from=tuple(ids.get(id, id) for id in memory.consolidated_from if not is_parted(id)),
    )


def _sort_again(ws: Workspace, asked: SplitProject) -> Split:
    """After a split: move what is named, and list what was placed by a guess."""
    others = relatives(ws.project, ws.backend.projects())
    if not others:
        if asked.names or asked.tags or asked.branches or asked.leave:
            raise UsageError(
                f"{ws.project.name} is not joined with another project, nor split from one.",
                "Give this checkout its own origin first.",
            )
        ws.warn(f"There is nothing to split: every checkout of {ws.project.name} has the same origin.")
        return Split(summary(ws, ws.project), None, 0, [], asked.dry_run)
    stores = {it.id: ws.store(it.id) for it in (ws.project, *others)}
    memories = [it for store in stores.values() for it in store.memories(EVERYTHING)]
    episodes = [it for store in stores.values() for it in store.episodes(EVERYTHING)]
    records: list[Memory | Episode] = [*memories, *episodes]
    named = _chosen(asked, memories, episodes)
    guessed = {scope: set(store.state(_STATE).get("guessed", [])) for scope, store in stores.items()}
    placed, moves = [], dict[tuple[str, str], set[str]]()
    for record in records:
        holder = next(it for it in (ws.project, *others) if it.id == record.scope)
        if verdict := named.get(record.id):
            if verdict.side == "ours" or holder == ws.project:
                holder = ws.project if verdict.side == "ours" else _only(others)
            placed.append(_placed(record, holder, verdict))
            if holder.id != record.scope:
                moves.setdefault((record.scope, holder.id), set()).add(record.id)
        elif record.id in guessed[record.scope]:
            placed.append(_placed(record, holder, Placement("ours", "It was placed by a guess.", False)))
    if not asked.dry_run:
        for (source, target), ids in moves.items():
            move_records(ws, stores[source], stores[target], ids)
        for scope, ids in guessed.items():
            if ids & named.keys():
                stores[scope].set_state(_STATE, {"guessed": sorted(ids - named.keys())})
        make_searchable(ws, {target for _, target in moves})
    return Split(
        summary(ws, ws.project), summary(ws, others[0]), sum(map(len, moves.values())), placed, asked.dry_run
    )


def _only(others: Sequence[Project]) -> Project:
    if len(others) > 1:
        raise InvalidInput(
            f"It could belong to {' or '.join(it.name for it in others)}.",
            "Run `mnemo projects split NAME` in the checkout where it belongs.",
        )
    return others[0]


def _id_of(name: str, records: Sequence[Memory | Episode]) -> str:
    exact = [
        it for it in records if it.id in (name, episode_id(name)) or _name(it).casefold() == name.casefold()
    ]
    found = exact or [it for it in records if len(name) >= 4 and it.id.startswith(name)]
    if len(found) > 1:
        raise Ambiguous(f"That name matches {', '.join(it.id for it in found[:8])}.", "Give the id.")
    if not found:
        raise NotFound(
            f"No memory or conversation is named {name[:80]!r}.",
            "Give its whole name, or its id.",
        )
    return found[0].id


def _name(record: Memory | Episode) -> str:
    return record.name if isinstance(record, Memory) else record.session


def _placed(record: Memory | Episode, project: Project, verdict: Placement) -> Placed:
    kind: Literal["memory", "episode"] = "memory" if isinstance(record, Memory) else "episode"
    return Placed(record.id, _name(record), kind, project.id, verdict.reason, verdict.certain)


def _alike(checkout: Checkout, checkouts: Sequence[Checkout]) -> list[Checkout]:
    return [it for it in checkouts if repository_of(it.origin) == repository_of(checkout.origin)]


def _aliases(checkouts: Sequence[Checkout]) -> list[str]:
    """What a project of just these checkouts goes by."""
    origins = [f"origin:{it.origin}" for it in checkouts if it.origin]
    places = [alias for it in checkouts for alias in (it.clone, f"path:{it.place}") if alias]
    first = [f"first:{first}"] if (first := checkouts[0].first_commit) else []
    return list(dict.fromkeys([*origins, *places, *first]))


def _keeping(project: Project, aliases: Sequence[str]) -> Project:
    """No longer found by any other repository's origin, nor by the first commit that it shares with them."""
    kept = {repository_of(it.removeprefix("origin:")) for it in aliases if it.startswith("origin:")}
    portable = (it for it in project.aliases if it.startswith(PORTABLE))
    former = [it for it in portable if repository_of(it.partition(":")[2]) not in kept]
    # A table of settings that names the project by its old origin, say to keep capture off, still holds.
    return project.without(former).with_aliases(f"was:{it[7:]}" for it in former if it.startswith("origin:"))


def _holder(ws: Workspace, source: Project, checkout: Checkout) -> Project | None:
    """Another project that this checkout's origin, or a split that was cut short, has given it to."""
    others = [it for it in ws.backend.projects() if it.id != source.id]
    holders = (it for it in others if {f"origin:{checkout.origin}", checkout.clone} & set(it.aliases))
    return next(holders, None) or on_other_host(checkout, others)


def _is_renaming(project: Project, checkout: Checkout) -> bool:
    """Whether it looks like the project's first remote, or like its one repository renamed or transferred."""
    if not checkout.origin or checkout.origin in project.former_origins or len(project.repositories) > 1:
        return False
    new = checkout.origin.rpartition("/")
    old = [origin.rpartition("/") for origin in project.known_as("origin")]
    return not old or any(owner == new[0] or name == new[2] for owner, _, name in old)
