"""Where the code that a ref was set on is today, and what git holds of how it was."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from itertools import accumulate

from mnemo.checkout import is_commit
from mnemo.code import names
from mnemo.code.files import Files, SourceFile, files_at, git_names, open_source, read, walk
from mnemo.code.refs import fingerprint
from mnemo.code.refs.fingerprint import Fingerprint, code_hash
from mnemo.code.syntax import Definition, same_language
from mnemo.records import Ref
from mnemo.results import CodeRef, RefState
from mnemo.storage.code.checkouts import find_index
from mnemo.workspace import Workspace

ALIKE = 0.5
"""The likeness from which edited code in another place is taken for the same code."""
ALIKE_RENAMED = 0.7
MAX_SKETCHED = 200
"""Code without a name is looked for in this many files, the most recently written."""
LATER_COMMITS = 5
FORMER_FILES = 20
MIN_FEATURES = 8
"""Code with fewer word pairs than this is too plain to be known by likeness alone."""


@dataclass(frozen=True, slots=True)
class Location:
    """Lines are None for a whole file or folder."""

    path: str
    state: RefState
    start: int | None = None
    end: int | None = None
    symbol: str | None = None
    source: SourceFile | None = None


def last_known(ref: Ref, state: RefState) -> Location:
    return Location(ref.target, state, ref.start_line, ref.end_line, ref.symbol)


def as_code_ref(place: Location) -> CodeRef:
    return CodeRef(
        path=place.path, start_line=place.start, end_line=place.end, symbol=place.symbol, state=place.state
    )


def spelled(ref: Ref) -> str:
    """As it would be typed."""
    if ref.symbol:
        return f"{ref.target}::{ref.symbol}"
    return f"{ref.target}:{ref.start_line}:{ref.end_line}" if ref.start_line else ref.target


def track(ws: Workspace, ref: Ref) -> Location:
    lost = last_known(ref, "missing" if ws.checkout.has_files else "unchecked")
    source, known = open_source(ws, ref.target), Fingerprint.parse(ref.digest)
    if source is None and ws.checkout.resolve(ref.target) is None:
        return lost
    is_whole = not (ref.symbol or ref.start_line)
    if is_whole and source is None and ws.checkout.exists(ref.target):
        return Location(ref.target, "current")
    if source and known and known.exact_hash == fingerprint.exact_hash(source, ref.start_line, ref.end_line):
        return Location(ref.target, "current", ref.start_line, ref.end_line, ref.symbol, source)
    if known is None:
        return (source and unverified(source, ref)) or lost
    here = source and within(source, ref, known)
    if here and here.symbol != ref.symbol and not _is_heir(ws, ref, known, here):
        here = None
    if here and (here.state != "changed" or is_whole or is_like(here, known)):
        return here
    # What stands here under the same name may be a namesake or a stub, with the code itself elsewhere.
    there = _elsewhere(ws, ref, known)
    if there and not (here and there.state == "changed"):
        return there
    return here or (source and _renamed(ws, source, ref, known)) or lost


def within(source: SourceFile, ref: Ref, known: Fingerprint) -> Location | None:
    """The ref's code in this one file."""
    if ref.symbol:
        return _definition_in(source, ref, known)
    if ref.start_line:
        return _span_in(source, ref, known)
    return placed(source, ref, None, None, None, same=code_hash(source) == known.code)


def placed(
    source: SourceFile, ref: Ref, start: int | None, end: int | None, symbol: str | None, *, same: bool
) -> Location:
    stayed = (source.path, start, symbol) == (ref.target, ref.start_line, ref.symbol)
    state: RefState = "changed" if not same else "current" if stayed else "moved"
    return Location(source.path, state, start, end, symbol, source)


def unverified(source: SourceFile, ref: Ref) -> Location | None:
    """A ref with no fingerprint, written by hand or before its file existed, is taken at its word."""
    if ref.symbol:
        places = (
            Location(ref.target, "current", it.start, it.end, it.symbol, source)
            for it in source.named(ref.symbol)
        )
        return next(places, None)
    if ref.start_line and not 1 <= ref.start_line <= len(source.lines):
        return None
    end = ref.start_line and min(max(ref.end_line or 0, ref.start_line), len(source.lines))
    return Location(ref.target, "current", ref.start_line, end, None, source)


def _lines(source: SourceFile, found: Definition) -> list[str]:
    return source.lines[found.start - 1 : found.end]


def is_like(place: Location, known: Fingerprint, least: float = ALIKE) -> bool:
    lines = place.source.lines[(place.start or 1) - 1 : place.end] if place.source else []
    return known.likeness(lines) >= least


def plain(symbol: str) -> str:
    """Its last name, without what makes it private or public: `_parse` and `Parse` are both `parse`."""
    name = names.last_name(symbol)
    name = name if name.endswith("__") else name.lstrip("_#") or name
    return name[:1].lower() + name[1:]


def spellings(symbol: str) -> list[str]:
    name = plain(symbol)
    return list({names.last_name(symbol), name, f"_{name}", name[:1].upper() + name[1:]})


def _definition_in(source: SourceFile, ref: Ref, known: Fingerprint) -> Location | None:
    """Of overloads, the same or the most alike. Failing those, a namesake that now has another owner."""
    symbol = str(ref.symbol)
    namesakes = [it for it in source.definitions if it.symbol == symbol or plain(it.name) == plain(symbol)]
    exact = [found for found in namesakes if found.symbol == symbol]
    ranked = sorted(
        exact or namesakes,
        key=lambda it: (-known.likeness(_lines(source, it)), abs(it.start - (ref.start_line or 0))),
    )
    same = next((it for it in ranked if code_hash(source, it.start, it.end) == known.code), None)
    if not ranked:
        return None
    best = same or ranked[0]
    return placed(source, ref, best.start, best.end, best.symbol, same=same is not None)


def _span_in(source: SourceFile, ref: Ref, known: Fingerprint) -> Location | None:
    """The nearest run of lines with the same code, or else the run that is most like it."""
    origin = ref.start_line or 1
    height = max((ref.end_line or origin) - origin + 1, 1)
    held = [known.sketch & fingerprint.features([line]) for line in source.lines]
    if known.home:
        held = [
            it if it and fingerprint.home(source, n) == known.home else frozenset()
            for n, it in enumerate(held, 1)
        ]
    sizes = [0, *accumulate(map(fingerprint.size, source.lines))]
    ends = {total: line for line, total in reversed(list(enumerate(sizes)))}
    runs = [(line, ends.get(sizes[line - 1] + known.size, 0)) for line in range(1, len(sizes))]
    same_size = {(start, end) for start, end in runs if end >= start and sizes[start] > sizes[start - 1]}
    windows = _windows(held, height)
    most = max(windows.values(), default=0)
    likeliest = {
        (start, min(start + height - 1, len(held))) for start, count in windows.items() if count == most
    }

    def distance(run: tuple[int, int]) -> tuple[int, int]:
        return abs(run[0] - origin), run[0]

    # Lines of nothing but brackets have no size, so a run may go on for a line or two.
    tried = [(start, end + more) for start, end in sorted(same_size, key=distance)[:200] for more in range(3)]
    for start, end in [*sorted(likeliest, key=distance)[:50], *tried]:
        is_same = end <= len(held) and code_hash(source, start, end) == known.code
        if is_same and (not known.home or fingerprint.home(source, start) == known.home):
            return placed(source, ref, start, end, None, same=True)
    if not most or most < len(known.sketch) * ALIKE / 2:
        return None
    start, end = min(likeliest, key=lambda run: (not held[run[0] - 1], distance(run)))
    return placed(source, ref, start, end, None, same=False)


def _windows(held: list[frozenset[int]], height: int) -> dict[int, int]:
    """For each first line, how many different features a window of this height holds."""
    inside: Counter[int] = Counter()
    counts = {}
    for index in reversed(range(len(held))):
        inside.update(held[index])
        if index + height < len(held):
            inside -= Counter(held[index + height])
        counts[index + 1] = len(inside)
    return counts


def _elsewhere(ws: Workspace, ref: Ref, known: Fingerprint) -> Location | None:
    """The same code in another file, or else the most alike."""
    found = []
    for source in _candidates(ws, ref, known):
        place = within(source, ref, known)
        if place:
            found.append(place)
    found.sort(
        key=lambda it: (it.state == "changed", it.symbol != ref.symbol, not is_like(it, known, 0.8), it.path)
    )
    return next((place for place in found if _is_heir(ws, ref, known, place)), None)


def _is_heir(ws: Workspace, ref: Ref, known: Fingerprint, place: Location) -> bool:
    """Whether code in another file, or under another owner, is the ref's own."""
    if place.state != "changed":
        alike = bool(ref.symbol or not ref.start_line) or len(known.sketch) >= MIN_FEATURES / 2
    elif ref.symbol and place.symbol and _is_same_symbol(place.symbol, ref.symbol):
        alike = is_like(place, known, ALIKE / 2)
    else:
        alike = len(known.sketch) >= MIN_FEATURES and is_like(place, known)
    return alike and not _was_there(ws, ref, known, place)


def _is_same_symbol(one: str, other: str) -> bool:
    return plain(one) == plain(other) and one.rpartition(".")[0] == other.rpartition(".")[0]


def _was_there(ws: Workspace, ref: Ref, known: Fingerprint, place: Location) -> bool:
    """Whether this code already stood beside the ref's own when the ref was set: a twin, not its heir."""
    then = file_at(ws, ref.commit, place.path)
    if then is None:
        return False
    if place.symbol:
        stood = any(found.symbol == place.symbol for found in then.definitions)
    else:
        stood = (earlier := within(then, ref, known)) is not None and is_like(earlier, known)
    own = file_at(ws, ref.commit, ref.target) if stood else None
    # Where the ref's own file lacked it, the ref was set on, or has followed, a move from that very place.
    return own is not None and (not ref.symbol or any(it.symbol == ref.symbol for it in own.definitions))


def _candidates(ws: Workspace, ref: Ref, known: Fingerprint) -> Iterator[SourceFile]:
    """The files that are worth parsing in the search for a ref's code."""
    files = ws.once(walk).files  # One call may look for many lost refs.
    paths = [path for path in files if path != ref.target and same_language(path, ref.target)]
    if not ref.symbol:
        untouched = untouched_since(ws, ref.commit) if ref.commit else set()
        paths = nlargest(MAX_SKETCHED, set(paths) - untouched, key=lambda path: (_written_at(ws, path), path))
    elif index := find_index(ws.home, ws.checkout):
        indexed, defining = (
            index.files(),
            {path for path, _ in index.defining(spellings(ref.symbol))},
        )
        paths = [it for it in paths if it in defining or it not in indexed or indexed[it].stamp != files[it]]
    for path in paths:
        source = read(ws.checkout, path)
        if source and may_hold(source, ref, known):
            yield open_source(ws, path) or source


def _written_at(ws: Workspace, path: str) -> float:
    try:
        return os.path.getctime(ws.checkout.root / path)
    except OSError:
        return 0


def may_hold(source: SourceFile, ref: Ref, known: Fingerprint) -> bool:
    """A quick test, without parsing, that is passed wherever the ref's code could be found."""
    if ref.symbol:
        return any(name.encode() in source.raw for name in spellings(ref.symbol))
    if source.is_binary or not known.sketch:
        return source.is_binary
    if not ref.start_line and not known.size / 4 < len(source.raw) < known.size * 8 + 100:
        return False
    return len(known.sketch & _features(source)) >= len(known.sketch) * ALIKE


@lru_cache(maxsize=16)
def _features(source: SourceFile) -> set[int]:
    return fingerprint.features(source.lines)


def _renamed(ws: Workspace, source: SourceFile, ref: Ref, known: Fingerprint) -> Location | None:
    """A definition of the same file that is new since the ref was set, and much like the one that is gone."""
    then = file_at(ws, ref.commit, ref.target) if ref.symbol and len(known.sketch) >= MIN_FEATURES else None
    if then is None:
        return None
    earlier = {found.name for found in then.definitions}
    new = [found for found in source.definitions if found.name not in earlier]
    best = max(new, key=lambda it: (known.likeness(_lines(source, it)), it.start - it.end), default=None)
    if best is None or known.likeness(_lines(source, best)) < ALIKE_RENAMED:
        return None
    return Location(source.path, "changed", best.start, best.end, best.symbol, source)


def original(ws: Workspace, ref: Ref) -> tuple[Files, Location] | None:
    """The very code that the ref remembers: at its commit, or soon after if it was uncommitted then."""
    known = Fingerprint.parse(ref.digest)
    if known is None or not is_commit(ref.commit):
        return None
    for commit, path in _former_places(ws, ref, str(ref.commit)):
        if source := file_at(ws, commit, path):
            place = within(source, ref, known)
            if place and place.state != "changed":
                return ws.once(files_at, commit), place
            # The ref may have followed a rename since.
            for it in source.definitions if ref.symbol else ():
                if code_hash(source, it.start, it.end) == known.code:
                    return ws.once(files_at, commit), Location(
                        path, "moved", it.start, it.end, it.symbol, source
                    )
    return None


def _former_places(ws: Workspace, ref: Ref, commit: str) -> Iterator[tuple[str, str]]:
    yield commit, ref.target
    later = (_git(ws, "rev-list", "--reverse", f"{commit}..HEAD", "--", ref.target) or b"").decode().split()
    yield from ((it, ref.target) for it in later[:LATER_COMMITS])
    left = git_names(_git(ws, "diff-index", "-z", "--name-only", "--diff-filter=DM", commit, "--"))
    alike = [path for path in left if path != ref.target and same_language(path, ref.target)][:500]
    holders = (
        alike and ref.symbol and _git(ws, "grep", "-lziF", "-e", plain(ref.symbol), commit, "--", *alike)
    )
    naming = [name.partition(":")[2] for name in git_names(holders or None)]
    likeliest = sorted(alike, key=lambda path: (path not in naming, ws.checkout.exists(path)))
    yield from ((commit, path) for path in likeliest[:FORMER_FILES])


def file_at(ws: Workspace, commit: str | None, path: str) -> SourceFile | None:
    return ws.once(files_at, commit).read(path) if commit else None


def untouched_since(ws: Workspace, commit: str) -> set[str]:
    """The files of a commit that are still as they were in it."""
    if not is_commit(commit):
        return set()
    files = git_names(_git(ws, "ls-tree", "-r", "-z", "--name-only", commit))
    return set(files).difference(git_names(_git(ws, "diff-index", "-z", "--name-only", commit, "--")))


def _git(ws: Workspace, *arguments: str) -> bytes | None:
    return ws.once(_asked, *arguments)


def _asked(ws: Workspace, *arguments: str) -> bytes | None:
    return ws.checkout.ask(*arguments) if ws.checkout.is_git else None
