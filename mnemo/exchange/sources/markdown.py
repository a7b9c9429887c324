"""Markdown with a memory in each file: notes, decision records, and the folders that hosts write by themselves."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import unquote

from mnemo import dates
from mnemo.errors import InvalidInput, UsageError
from mnemo.exchange.sources import rules, specstory
from mnemo.exchange.sources.entries import (
    MAX_DOCUMENT_BYTES,
    Fields,
    Position,
    Read,
    Skipped,
    SourceEntry,
    as_fields,
    content_of,
    guarded,
    markdown_files,
    opened,
    skip,
)
from mnemo.storage.formats import frontmatter
from mnemo.storage.formats.memory_file import read_keys
from mnemo.text.terms import terms

_LISTING = "MEMORY.md"
_LINK = re.compile(r"\[\[([^\[\]|#\n]{1,200})[^\[\]\n]{0,200}\]\]|\]\(<?([^()\n:#<>]{1,300}\.md)[#)>]")
_POINTER = re.compile(r"[*`]*(?:\[([^\]\n]*)\]\(<?([^()\n<>]*\.md)>?\)|([\w./-]+\.md))[*`]*")
_SPELLINGS = {
    "description": ("title",),
    "created_at": ("created", "date", "modified"),
    "updated_at": ("updated", "modified"),
    "triggers": ("trigger_phrases",),
}
_UNDER_METADATA = ("type", "tags", "triggers", "description", "modified", "created")
_DECISION_FILE = re.compile(
    r"(?i)(?:^|/)(?:adrs?|decisions?|decision-records|rfcs?)/|/(?:adr[-_ ]?\d|\d{3,5}[-_])[^/]*$"
)
_REPLACED = r"(?:super[sc]eded|replaced)[ _-]by"
_RETIRED = re.compile(r"(?im)^\W*(?:super[sc]eded|deprecated|rejected|obsolete|withdrawn)\b")
_WISHES = re.compile(
    r"(?i)^(?:user|workflow|my)\W+(?:\w+ )?(?:preferences|feedback)|^(?:preferences|feedback)\b"
)
_IN_PART = re.compile(r"(?i)\bpart(?:ial|ially|ly|s)?\b|\bnot\b")
_HEAD_CHARACTERS = 2500


def files(path: Path, root: Path) -> Read:
    """Each file as one memory, except that an instruction file is split into rules and a saved chat into turns."""
    seen: set[Path] = set()

    def read(place: Position, file: Path) -> Read:
        with opened(file) as start:
            is_chat = specstory.is_chat(file, start.read(4096))
        if is_chat:
            return specstory.turns(place, content_of(file, MAX_DOCUMENT_BYTES))
        if file.name == _LISTING:
            return (
                rules.as_entry(place, it, _type_under(it.context)) for it in rules.split(content_of(file))
            )
        if rules.is_rule_file(file, content := content_of(file)):
            return rules.rules_in(place, file, root, seen)
        return _memory(place, file, content)

    found = [it for file in markdown_files(path) for it in guarded(Position(str(file)), read, file)]
    # What an instruction file includes has been read as its rules.
    whole = (it for it in found if not (isinstance(it, SourceEntry) and it.identity and _real(it) in seen))
    yield from _with_listings(list(whole))


def codex(path: Path, _root: Path) -> Read:
    """Codex keeps one `MEMORY.md` for all projects, in groups that each name the folders that they apply to."""

    def read(place: Position, file: Path) -> Read:
        folders: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for rule in rules.split(b"# Codex\n" * 2 + content_of(file)):
            group, _, section = rule.context.removeprefix("Task Group: ").partition(" > ")
            if found := re.search(r"(?m)^applies_to: *(.*?)(?:; *reuse_rule.*)?$", rule.text):
                listed = re.split(r"cwd=|, | and | plus ", found[1])
                folders[group] = tuple(filter(None, (it.strip("`; ") for it in listed)))
            elif section and not re.match(r"Task \d", section):
                text = re.sub(r"(?:\s*\[Task \d[^\]]*\])+$", "", rule.text)
                entry = rules.as_entry(place, rules.Rule(rule.line - 2, group, text), _type_under(section))
                yield replace(entry, folders=folders[group])

    file = path / _LISTING if path.is_dir() else path
    yield from guarded(Position(str(file)), read, file)


def document(content: bytes) -> Fields:
    """A file's frontmatter, with its body as `text`."""
    header, body = frontmatter.split(frontmatter.without_conflicts(content))
    return as_fields(frontmatter.load(frontmatter.mended(header))) | {"text": body.strip("\n").rstrip()}


def _type_under(heading: str) -> str:
    """Of a line in a host's `MEMORY.md`, which holds facts and the user's wishes alike."""
    return "feedback" if _WISHES.search(heading) else "project"


def _real(entry: SourceEntry) -> Path:
    return Path(entry.place.file).resolve()


def _memory(place: Position, file: Path, content: bytes) -> Read:
    fields = document(content)
    if isinstance(metadata := fields.get("metadata"), dict):
        fields |= {key: metadata.pop(key) for key in _UNDER_METADATA if key in metadata and key not in fields}
    for key, others in _SPELLINGS.items():
        if value := next((fields[other] for other in others if other in fields), None):
            fields.setdefault(key, value)
    fields = {key: value for key, value in fields.items() if not any(key in it for it in _SPELLINGS.values())}
    status = _status_of(file, fields)
    for key in [key for key, value in fields.items() if _is_foreign(key, value)]:
        fields[f"original_{key}"] = fields.pop(key)
    fields["text"] = fields["text"] or fields.get("description", "")
    if not fields["text"]:
        yield skip(place, "It has no text.")
        return
    fields.setdefault("name", file.stem)
    fields.setdefault("created_at", _date_of(file, fields["text"]) or int(file.stat().st_mtime))
    whole = [line for line in status.splitlines() if not _IN_PART.search(line.partition("[")[0])]
    successors = _named_after(_REPLACED, whole)
    if successors or any(_RETIRED.match(line) or re.search(f"(?i){_REPLACED}", line) for line in whole):
        fields |= {"status": "archived", "archived_for": "superseded"}
    number = re.match(r"(?i)(?:adr[-_ ]?)?(\d+)", file.stem)
    yield SourceEntry(
        place,
        fields,
        identity=place.file,
        keys=(
            file.stem.casefold(),
            str(fields["name"]).casefold(),
            *([f"#{int(number[1])}"] if number else []),
        ),
        links=_linked(fields["text"]),
        superseded_by=successors,
        supersedes=_named_after(r"^\W*super[sc]edes", whole),
    )


def _linked(text: str) -> tuple[str, ...]:
    targets = (PurePath(unquote(wiki or path)).name.strip() for wiki, path in _LINK.findall(text))
    return tuple(target.casefold().removesuffix(".md") for target in targets)


def _is_foreign(key: str, value: object) -> bool:
    """Whether a note-taking app means something else by a key than mnemo does. A bad date is an error."""
    try:
        read_keys({} if key.endswith("_at") else {key: value})
    except InvalidInput:
        return True
    return key in ("status", "level", "source", "extra", "supersedes", "superseded_by")


def _labelled(label: str, text: str) -> str:
    """What stands after `Label:` near the top, in a table row, or in a section of that name."""
    head = text[:_HEAD_CHARACTERS]
    inline = re.search(rf"(?im)^[-*|> \t]*(?:{label})[*_ \t]*[:|][*_ \t]*(\S.*)", head)
    section = re.search(rf"(?ims)^#+ *(?:{label}):? *\n(.*?)(?=^#|\Z)", head)
    return (inline or section or ["", ""])[1].strip("| \n")


def _date_of(file: Path, text: str) -> str | None:
    written = _labelled("date|decided|decision date", text).partition("\n")[0]
    for spelled in (*re.findall(r"\d{4}-\d\d-\d\d", written)[:1], written.strip("*_"), file.stem[:10]):
        with suppress(UsageError):
            if re.search(r"\b(?:19|20)\d\d\b", spelled):
                return dates.stamp(dates.parse_date(spelled))
    return None


def _status_of(file: Path, fields: Fields) -> str:
    """The lines that say whether a decision stands. In another note, "deprecated" is said of its subject."""
    text = fields["text"]
    keyed = (f"{key} {fields[key]}" for key in fields if re.fullmatch(f"{_REPLACED}|supersedes", key))
    apart = re.findall(rf"(?im)^\W*(?:{_REPLACED}|super[sc]edes)\b.*", text[:_HEAD_CHARACTERS])
    lines = "\n".join([str(fields.get("status", "")), *keyed, _labelled("status", text), *apart])
    is_decision = _DECISION_FILE.search(file.as_posix()) or re.search(r"(?im)^#+ *decision", text)
    return lines if is_decision else "\n".join(re.findall(rf"(?im)^\W*{_REPLACED}.*", lines))


def _named_after(phrase: str, lines: list[str]) -> tuple[str, ...]:
    """The keys of the records that follow a phrase: by their links, or else their numbers."""
    rests = [found[1] for line in lines if (found := re.search(f"(?i){phrase}(.*)", line))]
    number = r"(?i)^\W*(?:adr\W?)?(\d{1,5})\b(?!-\d)"
    return tuple(key for it in rests for key in _linked(it) or [f"#{int(n)}" for n in re.findall(number, it)])


def _with_listings(found: list[SourceEntry | Skipped]) -> Read:
    """`MEMORY.md` mostly points at its siblings. Words that only its line has become a trigger of that file's."""
    whole = {Path(it.place.file): it for it in found if isinstance(it, SourceEntry) and it.identity}
    listings, kept = dict[str, None](), list[SourceEntry | Skipped]()
    for entry in found:
        if not isinstance(entry, SourceEntry) or Path(entry.place.file).name != _LISTING:
            kept.append(entry)
            continue
        folder, text = Path(entry.place.file).parent, entry.fields["text"]
        first = _POINTER.search(text)
        leads = first and re.fullmatch(r"(?:[^\n]{0,200}: )?\W*", text[: first.start()])
        if not (first and leads and _target(folder, first) in whole):
            kept.append(entry)
            continue
        listings[entry.place.file] = None
        named: list[SourceEntry] = []
        for line in text[first.start() :].splitlines():
            targets = (_target(folder, it) for it in _POINTER.finditer(line))
            named = [whole[it] for it in targets if it in whole] or named
            for memory in named:
                _add_trigger(
                    memory.fields, _POINTER.sub(lambda it: it[1] or it[3] or "", line).strip(" -—–:*")
                )
    yield from kept
    said = {it.place.file for it in kept if isinstance(it, SourceEntry)}
    yield from (
        skip(Position(file), "It only lists the other files.") for file in listings if file not in said
    )


def _target(folder: Path, pointer: re.Match[str]) -> Path:
    return folder / unquote(pointer[2] or pointer[3])


def _add_trigger(fields: Fields, words: str) -> None:
    known = " ".join(str(fields.get(key, "")) for key in ("text", "description", "name", "triggers"))
    if not set(terms(words.replace(".md", ""))) <= set(terms(known)):
        fields["triggers"] = [*read_keys({"triggers": fields.get("triggers", [])})["triggers"], words]
