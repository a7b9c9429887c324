"""Setting refs, and reading them in both directions."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mnemo.code import names
from mnemo.code.excerpts import code_result, safe_lines
from mnemo.code.files import SourceFile, open_source
from mnemo.code.index import open_index
from mnemo.code.names import PathMention, mentions
from mnemo.code.refs.fingerprint import Fingerprint
from mnemo.code.refs.staleness import judge, with_evidence
from mnemo.code.refs.tracking import Location, as_code_ref, may_hold, plain, spelled, track
from mnemo.code.syntax import ABOVE_A_DEFINITION, Definition, same_language
from mnemo.errors import Ambiguous, InvalidInput, NotFound
from mnemo.records import Memory, Ref, code_ref
from mnemo.results import CodeRef, CodeResult
from mnemo.storage.backend import Store
from mnemo.storage.code.checkouts import find_index
from mnemo.workspace import Workspace

if TYPE_CHECKING:
    from mnemo.storage.code.index import CodeIndex

MAX_NAMED = 8
MAX_SPEC = 1000

_FORMS = "Write a ref as path, path:START:END or path::Symbol."


def anchor(ws: Workspace, spec: str) -> Ref:
    """A ref to `path`, `path:START:END` or `path::Symbol`, as that code stands now."""
    typed = code_ref(spec)
    given, symbol, start, end = typed.target, typed.symbol, typed.start_line, typed.end_line
    if start is not None and not 1 <= start <= (end or 0):
        raise InvalidInput(f"{spec} is no range of lines.", "Lines count from 1, and START comes before END.")
    if not given or len(spec) > MAX_SPEC:
        raise InvalidInput(f"A ref needs a path, and at most {MAX_SPEC} characters.", _FORMS)
    path = ws.checkout.path_from_root(given, ws.folder) or "."
    source = open_source(ws, path)
    if source is None:
        if ws.checkout.has_files and not ws.checkout.exists(path):
            ws.warn(f"{path} does not exist, so the ref reads as missing until it does.")
        return replace(typed, target=path)
    if symbol:
        found = _only_definition(source, symbol)
        return fingerprinted(ws, Location(path, "current", found.start, found.end, found.symbol, source))
    return fingerprinted(
        ws, _span(source, start, end) if start and end else Location(path, "current", source=source)
    )


def fingerprinted(ws: Workspace, place: Location) -> Ref:
    """A ref that remembers the code at this place."""
    digest = str(Fingerprint.of(place.source, place.start, place.end)) if place.source else None
    return Ref(
        "code",
        place.path,
        symbol=place.symbol and ws.redact(place.symbol),
        start_line=place.start,
        end_line=place.end,
        digest=digest,
        commit=ws.checkout.commit if digest else None,
    )


def _only_definition(source: SourceFile, symbol: str) -> Definition:
    found = source.named(symbol)
    symbols = list(dict.fromkeys(definition.symbol for definition in found))
    if len(symbols) > 1:
        raise Ambiguous(
            f"{source.path} defines {symbol} more than once.", f"Name one of: {', '.join(symbols[:10])}."
        )
    if not found:
        from difflib import get_close_matches

        close = get_close_matches(
            symbol, {definition.symbol for definition in source.definitions}, cutoff=0.5
        )
        hint = f"Did you mean {' or '.join(close)}?" if close else _FORMS
        raise NotFound(f"{source.path} does not define {symbol}.", hint)
    # Of overloads, the longest is the one that does the work.
    return max(found, key=lambda it: (it.kind != "scope", it.end - it.start))


def _span(source: SourceFile, start: int, end: int) -> Location:
    """Lines that cover just one definition become a ref to it, which can be followed further."""
    if start > len(source.lines):
        raise InvalidInput(f"{source.path} has only {len(source.lines)} lines.", _FORMS)
    end = min(end, len(source.lines))
    for found in source.definitions:
        # It may be given with the comment above it, or without its decorators.
        between = (
            source.lines[min(start, found.start) - 1 : max(start, found.start) - 1]
            if found.end == end
            else None
        )
        if between is not None and found.kind != "section" and all(map(ABOVE_A_DEFINITION.match, between)):
            return Location(source.path, "current", found.start, end, found.symbol, source)
    return Location(source.path, "current", start, end, None, source)


def named_in(ws: Workspace, text: str) -> list[Ref]:
    """Refs to the files that a text names, and to the symbols in it that have just one definition.

    Symbols are looked for in the files that it names, and then in the index if there is one.
    """
    named = mentions(text)
    if not (named.paths or named.identifiers):
        return []
    index = find_index(ws.home, ws.checkout)
    files = [place for mention in named.paths if (place := _named_file(ws, index, mention))][:MAX_NAMED]
    sources = [place.source for place in files if place.source]
    file_names = {source.path.rpartition("/")[2] for source in sources}
    places = list(files)
    for identifier in filter(partial(_is_meant_as_code, text), named.identifiers):
        if len(places) < MAX_NAMED and identifier not in file_names:
            found = _unambiguous(sources, identifier) or _unambiguous(
                _definers(ws, index, identifier), identifier
            )
            places += [found] if found else []
    # A file that is named beside one of its symbols only says where that is, and changes far more often.
    located = {place.path for place in places if place.symbol}
    wanted = (place for place in places if place.symbol or place.path not in located)
    refs = (replace(fingerprinted(ws, place), relation="named") for place in wanted)
    return list({ref.identity: ref for ref in refs}.values())


def _is_meant_as_code(text: str, identifier: str) -> bool:
    """An ordinary word is not, for standing beside `method` or `class`: "every method except GET" names nothing."""
    if not (identifier.isalpha() and identifier[1:].islower()):
        return True
    marked = rf"\b{identifier}[(`]|\b[Tt]he {identifier} function\b"
    return bool(re.search(marked if identifier.islower() else rf"{marked}|\w,? {identifier}\b", text))


def _named_file(ws: Workspace, index: "CodeIndex | None", mention: PathMention) -> Location | None:
    try:
        source = open_source(ws, ws.checkout.path_from_root(mention.path, ws.folder))
    except InvalidInput:
        return None
    if source is None and index:
        alike = index.derived(paths_by_name).get(mention.path.rpartition("/")[2], [])
        paths = [path for path in alike if path.endswith(f"/{mention.path}")]
        source = open_source(ws, paths[0]) if len(paths) == 1 else None
    if source is None:
        return None
    definition = _unambiguous([source], mention.symbol) if mention.symbol else None
    return definition or Location(source.path, "current", source=source)


def paths_by_name(index: "CodeIndex") -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for path in index.files():
        paths.setdefault(path.rpartition("/")[2], []).append(path)
    return paths


def _definers(ws: Workspace, index: "CodeIndex | None", identifier: str) -> list[SourceFile]:
    """The one file that defines an identifier, if the index knows of just one."""
    found = index.defining([names.last_name(identifier)]) if index else []
    paths = {path for path, it in found if it.kind != "section" and names.ends_with(it.symbol, identifier)}
    source = open_source(ws, paths.pop()) if len(paths) == 1 else None
    return [source] if source else []


def _unambiguous(sources: list[SourceFile], symbol: str) -> Location | None:
    holders = [source for source in sources if source.named(symbol)]
    if len(holders) != 1 or len({found.symbol for found in holders[0].named(symbol)}) != 1:
        return None
    found = _only_definition(holders[0], symbol)
    return Location(holders[0].path, "current", found.start, found.end, found.symbol, holders[0])


def locate(ws: Workspace, ref: Ref, text: str = "") -> CodeRef:
    """Where the ref's code is now, and whether it has changed in what this memory says of it.

    Without a text, every change counts. A missing ref keeps its last known place.
    """
    return as_code_ref(judge(ws, ref, text).place if text else track(ws, ref))


def follow(ws: Workspace, ref: Ref, text: str = "") -> Ref:
    """The ref at its code's present place. It goes on remembering code that has changed, however little."""
    place = track(ws, ref)
    if place.source is None:
        return ref
    is_same = place.state == "moved" and not (text and judge(ws, ref, text).chance)
    if is_same or Fingerprint.parse(ref.digest) is None:
        return replace(fingerprinted(ws, place), relation=ref.relation)
    return replace(ref, target=place.path, symbol=place.symbol, start_line=place.start, end_line=place.end)


def reanchor(ws: Workspace, memory: Memory, keep: Callable[[Ref], bool] = lambda _: False) -> Memory:
    """The memory with its refs set on today's code. Those whose code is gone are dropped, unless kept."""
    refs = []
    for ref in memory.refs:
        place = track(ws, ref) if ref.kind == "code" else None
        if place and place.state == "missing" and not keep(ref):
            ws.warn(f"{spelled(ref)} is gone, so the memory no longer refers to it.")
        else:
            refs.append(
                replace(fingerprinted(ws, place), relation=ref.relation) if place and place.source else ref
            )
    return with_evidence(ws, replace(memory, refs=tuple({ref.identity: ref for ref in refs}.values())))


def excerpt(ws: Workspace, ref: Ref) -> CodeResult | None:
    """The start of the ref's code as it is now, with a score of 0. None where there is no text to show."""
    place = track(ws, ref)
    if place.source is None or place.source.is_binary or not place.source.text.strip():
        return None
    index = ws.once(open_index)
    known = index.files().get(place.path) if index else None
    is_clean = known and known.digest == place.source.digest and not (known.has_secrets or known.skipped)
    lines = safe_lines(ws, place.source, may_hold_secrets=not is_clean)
    return code_result(ws, place.path, lines, (place.start or 1, place.end or len(lines)), place.symbol)


def about(ws: Workspace, store: Store, path: str, lines: tuple[int, int] | None = None) -> list[Memory]:
    """The memories whose refs lead to this file, given from the root, and overlap these lines.

    A ref to the whole file, or to a folder above it, overlaps any lines. The closest refs come first.
    """
    folders = [path.rsplit("/", cut)[0] for cut in range(1, path.count("/") + 1)]
    source = open_source(ws, path)
    memories = [
        *store.referring_to("code", [path, *folders]),
        *(_strays(ws, store, source) if source else ()),
    ]
    ranked = []
    for memory in {memory.id: memory for memory in memories if not memory.is_learned}.values():
        refs = (ref for ref in memory.refs if ref.kind == "code")
        places = [track(ws, it) for it in refs if it.target in (path, *folders) or _may_lead_to(source, it)]
        heights = [
            (place.path != path, place.start is None, (place.end or 0) - (place.start or 0))
            for place in places
            if place.path in folders or (place.path == path and _overlaps(place, lines))
        ]
        ranked += [(min(heights), memory)] if heights else []
    return [memory for _, memory in sorted(ranked, key=lambda pair: pair[0])]


def _may_lead_to(source: SourceFile | None, ref: Ref) -> bool:
    known = Fingerprint.parse(ref.digest)
    return bool(source and known and same_language(source.path, ref.target) and may_hold(source, ref, known))


def _overlaps(place: Location, lines: tuple[int, int] | None) -> bool:
    if lines is None or not (place.start or place.symbol):
        return True
    return place.state != "missing" and (place.start or 0) <= lines[1] and lines[0] <= (place.end or 0)


def _strays(ws: Workspace, store: Store, source: SourceFile) -> list[Memory]:
    """Memories with refs that `consolidate` has yet to re-point, and that may lead to this file.

    Those are refs to files that are gone, and refs to a name that this file holds.
    """
    gone, symbols = ws.once(_loose_ends, store)
    files = [target for target in gone if same_language(target, source.path)]
    held = [symbol for symbol in symbols if plain(symbol)[1:] in source.text]
    return [
        *(store.referring_to("code", files) if files else ()),
        *(store.referring_to("symbol", held) if held else ()),
    ]


def _loose_ends(ws: Workspace, store: Store) -> tuple[list[str], list[str]]:
    gone = [target for target in store.ref_targets("code") if not ws.checkout.exists(target)]
    return gone, store.ref_targets("symbol")
