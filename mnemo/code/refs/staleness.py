"""Whether a memory's code has changed in what the memory says of it, and how to show that change."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mnemo.checkout import Checkout, is_commit
from mnemo.code.excerpts import redacted_lines, safe_lines
from mnemo.code.files import Files, SourceFile, files_at, git_names
from mnemo.code.refs import evidence, fingerprint, tracking
from mnemo.code.refs.evidence import DOUBTFUL, GONE, PLAIN_CHANGE, Claim, Difference, Evidence, claim_of
from mnemo.code.refs.fingerprint import Fingerprint
from mnemo.code.refs.statements import Constant, constants
from mnemo.code.refs.tracking import Location, as_code_ref, original, plain, spelled, track, within
from mnemo.code.syntax import same_language
from mnemo.errors import InvalidInput
from mnemo.records import Memory, Ref
from mnemo.results import CodeRef
from mnemo.storage.backend import Store
from mnemo.text.terms import terms
from mnemo.workspace import Workspace

MAX_DIFF_LINES = 12
MAX_LINE = 160
_WORDS_NAMED = 3
_NAMES_ONLY = ("-r", "-z", "--name-only", "--no-renames")

Version = tuple[Files, Location]
"""Some code, and the state of the checkout that it is in."""


@dataclass(frozen=True, slots=True)
class Judgement:
    place: Location
    """It is `changed` only if the memory is in doubt."""
    chance: float
    """That the memory has become false."""
    difference: Difference | None = None


@dataclass(frozen=True, slots=True)
class RefChange:
    ref: CodeRef
    was: str
    """The ref as it is stored."""
    summary: str
    chance: float
    """That it has made the memory false."""
    diff: str | None = None
    """From the code that the memory was written about, where git still has it."""


def anchored(stores: Iterable[Store]) -> Iterator[Memory]:
    """The memories that can go stale. What `learn` has only offered lapses by itself."""
    return (memory for store in stores for memory in store.referring_to("code") if not memory.is_offered)


def with_evidence(ws: Workspace, memory: Memory) -> Memory:
    """Each code ref also remembers what this text rests on, in the code as it was when the ref was set."""

    def completed(ref: Ref) -> Ref:
        if not Fingerprint.parse(ref.digest) or _stored(ref, claim := claim_of(memory.text)):
            return ref
        then = _evidence_then(ws, ref, claim, track(ws, ref))
        return replace(ref, digest=f"{str(ref.digest).partition('+')[0]}+{then}") if then else ref

    return replace(memory, refs=tuple(map(completed, memory.refs)))


def judge(ws: Workspace, ref: Ref, text: str) -> Judgement:
    """Nothing is parsed while the ref's file is as it was, and git is run only for a ref without evidence."""
    place, claim = track(ws, ref), claim_of(text)
    then = _stored(ref, claim)
    if not ref.digest or not place.source or (_is_sealed(ref, place) and not (then and then.reads_elsewhere)):
        return Judgement(place, GONE * (place.state == "missing"))
    return _verdict(ref, claim, then or _evidence_then(ws, ref, claim, place), (ws.once(files_at), place))


def changes(ws: Workspace, memory: Memory, least: float = DOUBTFUL) -> list[RefChange]:
    """What has happened to the memory's code with at least this chance of making it false, the worst first."""
    verdicts = ((ref, judge(ws, ref, memory.text)) for ref in memory.refs if ref.kind == "code")
    found = [_explained(ws, ref, it) for ref, it in verdicts if it.chance and it.chance >= least]
    return sorted(found, key=lambda change: -change.chance)


def made_doubtful(
    checkout: Checkout, memories: Iterable[Memory], base: str, head: str | None = None
) -> list[tuple[Memory, list[RefChange]]]:
    """The memories that the step from one commit to another, or to the working files, puts in doubt.

    The worst come first. It needs no home, index or model. A ref that was set on the later code is not in doubt.
    """
    before, after = Files(checkout, base), Files(checkout, head)
    commits = list(filter(None, [base, head]))
    command = "diff-tree" if head else "diff-index"
    differing = all(map(is_commit, commits)) and checkout.ask(command, *_NAMES_ONLY, *commits, "--")
    if not isinstance(differing, bytes):
        raise InvalidInput(
            f"Git cannot compare {' with '.join(commits)} here.", "Fetch the whole history first."
        )
    paths = git_names(differing)
    if head is None:
        paths += git_names(checkout.ask("ls-files", "-z", "--others", "--exclude-standard"))
    found = []
    for memory in memories if paths else ():
        refs = (ref for ref in memory.refs if ref.kind == "code")
        own = list(filter(None, (_between(before, after, paths, ref, memory.text) for ref in refs)))
        found += [(memory, sorted(own, key=lambda change: -change.chance))] if own else []
    return sorted(found, key=lambda pair: -pair[1][0].chance)


def doubted_by_edit(
    ws: Workspace, memory: Memory, path: str, lines: Sequence[tuple[int, int]]
) -> RefChange | None:
    """What an edit of these lines, or of the whole file, has done to the memory, if that puts it in doubt."""
    for ref in (ref for ref in memory.refs if ref.kind == "code" and ref.digest):
        verdict = judge(ws, ref, memory.text)
        if verdict.chance < DOUBTFUL or not _is_at(ws, ref, verdict, path, lines):
            continue
        # What was committed since the ref was set is not this edit's doing.
        head, now = ws.checkout.commit, ws.once(files_at)
        paths = [path, verdict.place.path]
        if head in (None, ref.commit) or _between(ws.once(files_at, head), now, paths, ref, memory.text):
            return _explained(ws, ref, verdict)
    return None


def readers_of(ws: Workspace, store: Store, path: str, lines: Sequence[tuple[int, int]]) -> list[Memory]:
    """The memories whose code may read a value that is defined on these lines."""
    files = ws.once(files_at)
    source = files.read(path)
    defined = source.definitions if source else []
    names = [it.name.encode() for it in defined if it.kind == "value" and _overlaps(it.start, it.end, lines)]
    targets = store.ref_targets("code") if names else []
    others = (files.read(target) for target in targets if same_language(target, path))
    readers = [it.path for it in others if it and any(name in it.raw for name in names)]
    return store.referring_to("code", readers) if readers else []


def _is_at(ws: Workspace, ref: Ref, verdict: Judgement, path: str, lines: Sequence[tuple[int, int]]) -> bool:
    place = verdict.place
    if place.state == "missing" or place.path != ref.target:
        return path in (ref.target, place.path)
    read = _changed_constants((ws.once(files_at), place), verdict)
    spans = [(it.source.path, it.definition.start, it.definition.end) for it in read]
    # A line that is deleted from either end leaves its neighbour outside the code.
    spans += [(place.path, (place.start or 1) - 1, (place.end or 1 << 30) + 1)]
    return any(where == path and _overlaps(start, end, lines) for where, start, end in spans)


def _overlaps(start: int, end: int, lines: Sequence[tuple[int, int]]) -> bool:
    return not lines or any(first <= end and start <= last for first, last in lines)


def _stored(ref: Ref, claim: Claim) -> Evidence | None:
    return Evidence.parse((ref.digest or "").partition("+")[2], claim)


def _is_sealed(ref: Ref, place: Location) -> bool:
    known = Fingerprint.parse(ref.digest)
    if not (known and place.source):
        return True
    return place.state == "current" and known.exact_hash == fingerprint.exact_hash(
        place.source, place.start, place.end
    )


def _evidence_then(ws: Workspace, ref: Ref, claim: Claim, place: Location) -> Evidence | None:
    """For a ref that has none for this text. None if its code has changed and git does not have it."""
    earlier = None if place.source and _is_sealed(ref, place) else original(ws, ref)
    if earlier is None and place.source and place.state != "changed":
        earlier = ws.once(files_at), place
    return earlier and _gathered(claim, earlier)


def _gathered(claim: Claim, version: Version) -> Evidence | None:
    files, place = version
    if place.source is None or place.source.is_binary:
        return None
    return evidence.gather(claim, files, place.source, place.start, place.end, plain(place.symbol or ""))


def _verdict(ref: Ref, claim: Claim, then: Evidence | None, version: Version) -> Judgement:
    place = version[1]
    now = then and _gathered(claim, version)
    if not (then and now and place.source):
        return Judgement(place, {"missing": GONE, "changed": PLAIN_CHANGE}.get(place.state, 0))
    difference = Difference(claim, then, now, place.source, not place.start, not ref.relation)
    chance = round(difference.chance(), 3) if place.state == "changed" or difference.constants else 0
    judged = tracking.placed(place.source, ref, place.start, place.end, place.symbol, same=chance < DOUBTFUL)
    return Judgement(judged, chance, difference)


def _between(before: Files, after: Files, paths: Sequence[str], ref: Ref, text: str) -> RefChange | None:
    """`paths` are the files that differ."""
    source = (before if ref.target in paths else after).read(ref.target)
    known, claim = Fingerprint.parse(ref.digest), claim_of(text)
    old = source and (within(source, ref, known) if known else tracking.unverified(source, ref))
    if not (source and old):
        return None
    if ref.target not in paths and not any(it.source.path in paths for it in _constants((after, old))):
        return None
    then = replace(ref, symbol=old.symbol, start_line=old.start, end_line=old.end)
    new = _heir(before, after, paths, then, Fingerprint.of(source, old.start, old.end))
    verdict = _verdict(then, claim, _gathered(claim, (before, old)), (after, new))
    if verdict.chance < DOUBTFUL or (known and _was_set_on(known, _stored(ref, claim), verdict)):
        return None
    return _change(ref, verdict, (before, old), (after, new), partial(redacted_lines, personal=False))


def _was_set_on(known: Fingerprint, stored: Evidence | None, verdict: Judgement) -> bool:
    place, difference = verdict.place, verdict.difference
    if not place.source or fingerprint.code_hash(place.source, place.start, place.end) != known.code:
        return False
    return not (difference and difference.constants) or bool(
        stored and stored.constants == difference.now.constants
    )


def _heir(before: Files, after: Files, paths: Sequence[str], ref: Ref, known: Fingerprint) -> Location:
    """The ref's code in its own file, or else in one of the others that differ and did not have it."""
    for path in [ref.target, *(it for it in paths if it != ref.target and same_language(it, ref.target))]:
        source = after.read(path)
        place = (
            source
            and (path == ref.target or tracking.may_hold(source, ref, known))
            and within(source, ref, known)
        )
        if place and path == ref.target:
            return place
        if place and tracking.is_like(place, known):
            twin = (earlier := before.read(path)) and within(earlier, ref, known)
            if not (twin and tracking.is_like(twin, known)):
                return place
    return tracking.last_known(ref, "missing")


def _explained(ws: Workspace, ref: Ref, verdict: Judgement) -> RefChange:
    return _change(
        ref, verdict, original(ws, ref), (ws.once(files_at), verdict.place), partial(safe_lines, ws)
    )


def _change(
    ref: Ref,
    verdict: Judgement,
    then: Version | None,
    now: Version,
    lines_of: Callable[[SourceFile], list[str]],
) -> RefChange:
    place, difference = verdict.place, verdict.difference
    was = replace(ref, target=then[1].path, symbol=then[1].symbol) if then else ref
    read = _changed_constants(now, verdict)
    said = ["is gone" if place.state == "missing" else "has changed"]
    if read:
        said = [f"reads {', '.join(it.definition.name for it in read)}, whose value has changed"]
    if gone := difference.words_gone[:_WORDS_NAMED] if difference and not read else []:
        said.append(f"no longer has {', '.join(f'`{word}`' for word in gone)}")
    if place.path != was.target:
        said.append(f"is now in {place.path}")
    if place.symbol != was.symbol:
        said.append(f"is now called {place.symbol}")

    earlier = then and _shown(then, read, lines_of)
    spoken_of = difference.claim.terms if difference else ()
    diff = None if earlier is None else _diff(earlier, _shown(now, read, lines_of), spoken_of)
    summary = f"{spelled(was)} {' and '.join(said)}."
    return RefChange(as_code_ref(place), spelled(ref), summary, verdict.chance, diff)


def _shown(version: Version, read: list[Constant], lines_of: Callable[[SourceFile], list[str]]) -> list[str]:
    """The lines of these constants, and then those of the code."""
    place, names, lines = version[1], [it.definition.name for it in read], []
    for it in _constants(version) if names else ():
        if it.definition.name in names:
            lines += lines_of(it.source)[it.definition.start - 1 : it.definition.end]
    is_text = place.source and not place.source.is_binary
    return lines + (
        lines_of(place.source)[(place.start or 1) - 1 : place.end] if place.source and is_text else []
    )


def _constants(version: Version) -> list[Constant]:
    files, place = version
    return (
        constants(files, place.source, place.start, place.end)
        if place.source and place.start and place.end
        else []
    )


def _changed_constants(now: Version, verdict: Judgement) -> list[Constant]:
    names = verdict.difference.constants if verdict.difference else []
    return [it for it in _constants(now) if evidence.hashed(it)[0] in names] if names else []


def lines_at(ws: Workspace, place: Location) -> list[str]:
    if place.source is None or place.source.is_binary:
        return []
    return safe_lines(ws, place.source)[(place.start or 1) - 1 : place.end]


def _diff(before: list[str], after: list[str], spoken_of: Sequence[str]) -> str | None:
    """If it is too long, the changed lines that have most to do with the memory."""
    lines = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
    if len(lines) <= MAX_DIFF_LINES:
        return "\n".join("@@" if line.startswith("@@") else line[:MAX_LINE] for line in lines) or None
    changed = [line[:MAX_LINE] for line in lines if line[0] in "-+" and line[1:].strip()]
    ranked = sorted(range(len(changed)), key=lambda it: -len(set(terms(changed[it])).intersection(spoken_of)))
    rest = [f"… {len(changed) - MAX_DIFF_LINES} more changed lines"] if len(changed) > MAX_DIFF_LINES else []
    return "\n".join([*(changed[it] for it in sorted(ranked[:MAX_DIFF_LINES])), *rest]) or None
