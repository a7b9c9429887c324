"""The stores and exports of other memory tools. `docs/import-export.md` says how their fields map."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Any

from mnemo import dates
from mnemo.errors import InvalidInput
from mnemo.exchange.sources.entries import (
    MAX_DOCUMENT_BYTES,
    Fields,
    Position,
    Read,
    SourceEntry,
    as_fields,
    content_of,
    csv_records,
    decoded,
    guarded,
    is_markdown,
    json_records,
    markdown_files,
    parse_json,
    read_time,
    skip,
)
from mnemo.exchange.sources.markdown import document
from mnemo.exchange.sources.tarball import members
from mnemo.storage.formats import frontmatter

_LEARNED = "It is a fragment of code, which `mnemo learn` indexes afresh."
_REMEM_START, _REMEM_END = "<!-- remem-metadata-start -->", "\n<!-- remem-metadata-end -->"
_REMEM_TYPES = {"preference": "feedback", "lesson": "feedback", "procedure": "reference"}
_SUBCOG_TYPES = {"patterns": "feedback", "learnings": "feedback", "apis": "reference", "help": "reference"}


def mnemonist(path: Path) -> Read:
    """Its root, or one of the folders in it."""
    for file in markdown_files(path):
        if file.name != "MEMORY.md":
            yield from guarded(Position(str(file)), _mnemonist_memory, file)
    for inbox in sorted([*path.glob(".inbox.json"), *path.glob("*/.inbox.json")]):
        yield from guarded(Position(str(inbox)), _mnemonist_inbox, inbox)


def claudemem(path: Path) -> Read:
    """Its root, or a backup of it."""
    if path.is_file() and not is_markdown(path.name):
        for name, content in members(path):
            if is_markdown(name) and {"notes", "sessions"} & set(PurePosixPath(name).parts):
                yield from guarded(Position(f"{path}:{name}"), _claudemem_file, content)
    else:
        for file in markdown_files(path):
            yield from guarded(Position(str(file)), lambda at, it: _claudemem_file(at, content_of(it)), file)


def remem(path: Path) -> Read:
    """The folder that `remem export --markdown` writes."""
    if path.suffix == ".db" or (path / "remem.db").exists():
        raise InvalidInput(
            "remem's database is encrypted.", "Run `remem export --markdown --output DIR` first."
        )
    for file in markdown_files(path):
        yield from guarded(Position(str(file)), _remem_file, file)


def subcog(path: Path) -> Read:
    """The file that `subcog export` writes: JSON, YAML or CSV."""
    if path.suffix.lower() == ".csv":
        yield from csv_records(path, _subcog_record)
    elif path.suffix.lower() in (".yaml", ".yml"):
        line = 1
        for text in re.split(r"(?m)^---[ \r]*$", decoded(content_of(path, MAX_DOCUMENT_BYTES))):
            if text.strip():
                yield from guarded(Position(str(path), line), _subcog_document, text)
            line += text.count("\n")
    else:
        yield from json_records(path, _subcog_record)


def _mnemonist_entry(
    place: Position, fields: Fields, file: Path, siblings: Sequence[str] = ()
) -> SourceEntry:
    folder = file.absolute().parent.name
    keys, links = (f"{folder}/{file.name}",), tuple(f"{folder}/{name}" for name in siblings)
    if folder == "global":
        return SourceEntry(place, fields | {"level": "global"}, keys=keys, links=links)
    return SourceEntry(place, fields, keys=keys, links=links, project=folder)


def _mnemonist_memory(place: Position, file: Path) -> Read:
    fields = document(content_of(file))
    if fields.pop("source", None) == "learn":
        yield skip(place, _LEARNED)
        return
    refs = fields.pop("refs", [])
    fields["refs"] = [ref for ref in refs if not ref.endswith(".md")]
    if "strength" in fields:  # Theirs starts at zero and has no top; ours starts at a half and ends at one.
        fields["strength"] = 1 - 0.5 / (1 + max(0, float(fields["strength"])))
    yield _mnemonist_entry(place, fields, file, [ref for ref in refs if ref.endswith(".md")])


def _mnemonist_inbox(place: Position, file: Path) -> Read:
    def read(at: Position, item: Fields) -> Read:
        if item.get("source") == "learn":
            yield skip(at, _LEARNED)
        else:
            fields = {"text": item["content"], "id": item.get("id"), "created_at": item.get("created_at")}
            yield _mnemonist_entry(at, as_fields(fields), file)

    for position, item in enumerate(parse_json(content_of(file))["items"], 1):
        yield from guarded(Position(place.file, position), read, item)


def _claudemem_file(place: Position, content: bytes) -> Read:
    fields = document(content)
    created = _local_time(fields.pop("created", None) or fields["date"])
    if fields.pop("type", "note") == "session":
        labels = [f"Tags: {', '.join(fields['tags'])}"] if fields.get("tags") else []
        report = {
            "session": f"claudemem-{fields['id']}",
            "title": fields.get("title"),
            "branch": fields.get("branch"),
            "text": "\n\n".join([fields["text"], *labels]),
            "time": created,
        }
        yield SourceEntry(place, as_fields(report), "report", project=fields.get("project"))
        return
    title = fields.pop("title", None)
    fields |= {
        "text": fields["text"] or title,
        "description": title,
        "name": title,
        "tags": [*fields.get("tags", []), *filter(None, [fields.pop("category", None)])],
        "created_at": created,
        "updated_at": _local_time(fields.pop("updated")) if "updated" in fields else None,
    }
    yield SourceEntry(place, as_fields(fields))


def _local_time(written: str) -> datetime:
    """claudemem writes the clock's time and a `Z`, whatever the zone."""
    moment = dates.parse_date(written)
    return moment.replace(tzinfo=None).astimezone() if written.endswith("Z") else moment


def _remem_file(place: Position, file: Path) -> Read:
    head, found, body = decoded(content_of(file)).replace("\r\n", "\n").partition(_REMEM_END)
    if not found or not head.lstrip().startswith(_REMEM_START):
        raise InvalidInput("It has no remem metadata.", "Import what `remem export --markdown` writes.")
    facts = as_fields(parse_json(head.lstrip().removeprefix(_REMEM_START).encode()))
    if facts.get("remem_export_version") != 1:
        raise InvalidInput("Its remem_export_version is not 1.", "Upgrade mnemo.")
    title, body = facts.get("title"), body.strip()
    if body.startswith("# "):
        title, _, body = body[2:].partition("\n")
    kind, is_global, id = facts["memory_type"], facts.get("scope") == "global", facts.get("source_id")
    ends = [read_time(facts[key]) for key in ("expires_at_epoch", "valid_to_epoch") if key in facts]
    current = facts.get("status", "active") == "active" and all(end > dates.now() for end in ends)
    paths = facts.get("files", [])
    links = tuple(
        str(it.get(end)) for it in facts.get("edges", []) for end in ("from_source_id", "to_source_id")
    )
    fields = {
        "id": id,
        "text": body.strip() or title,
        "name": facts.get("topic_key") or title,
        "description": title,
        "type": "user" if is_global and kind == "preference" else _REMEM_TYPES.get(kind),
        "level": "global" if is_global else None,
        "status": "active" if current else "archived",
        "tags": [kind],
        "branch": facts.get("branch"),
        "created_at": facts["created_at_epoch"],
        "updated_at": facts.get("updated_at_epoch"),
        "refs": _code_refs(
            parse_json(paths.encode()) if isinstance(paths, str) else paths, facts.get("project")
        ),
        "lesson": facts.get("lesson"),
        "facts": facts.get("facts"),
    }
    project = None if is_global else facts.get("project")
    yield SourceEntry(
        place, as_fields(fields), keys=() if id is None else (str(id),), links=links, project=project
    )


def _subcog_document(place: Position, text: str) -> Read:
    return _subcog_record(place, as_fields(frontmatter.load(text)))


def _subcog_record(place: Position, record: Fields) -> Read:
    status, is_global = record.get("status", "active").lower(), record.get("domain") == "user"
    if status in ("deleted", "tombstoned"):
        yield skip(place, f"It was {status} in subcog.")
        return
    tags, namespace = record.get("tags", []), record.get("namespace", "")
    tags = [tag.strip() for tag in (tags.split(",") if isinstance(tags, str) else tags)]
    fields = {
        "id": record.get("id"),
        "text": record["content"],
        "type": _SUBCOG_TYPES.get(namespace),
        "level": "global" if is_global else None,
        "status": "archived" if status in ("archived", "superseded") else "active",
        "tags": [tag for tag in [*tags, namespace] if tag and not tag.startswith("hash:sha256:")],
        "branch": record.get("branch"),
        "created_at": record.get("created_at"),
        "refs": _code_refs([record["file_path"]] if "file_path" in record else [], None),
        "original_source": record.get("source"),
    }
    yield SourceEntry(place, as_fields(fields), project=None if is_global else record.get("project_id"))


def _code_refs(paths: Any, root: str | None) -> list[dict[str, str]]:
    return [{"code": path.removeprefix(f"{root}/")} for path in paths]
