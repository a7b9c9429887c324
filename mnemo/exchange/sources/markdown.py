"""Markdown: a memory in each file, as in Claude Code's memory folder, or a file of rules."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from urllib.parse import unquote

from mnemo.errors import InvalidInput
from mnemo.exchange.sources.entries import (
    Fields,
    Position,
    Read,
    SourceEntry,
    as_fields,
    content_of,
    guarded,
    markdown_files,
    skip,
)
from mnemo.storage.formats import frontmatter
from mnemo.storage.formats.memory_file import read_keys

RULE_FILES = (
    "claude.md",
    "claude.local.md",
    "agents.md",
    "agents.override.md",
    "gemini.md",
    "copilot-instructions.md",
)
_LINK = re.compile(r"\[\[([^\[\]|#\n]{1,200})[^\[\]\n]{0,200}\]\]|\]\(([^()\s:#]{1,300}\.md)[#)]")
_UNQUOTED = re.compile(r"""(?m)^(name|description|title): ++(?![|>"'])(?=[`*@]|.*: )(.+)$(?!\n[ \t])""")
_INTRODUCES_STEPS = re.compile(r"(?i)\b(step|how to|workflow|proce[sd]|set ?up|install|releas|deploy|order)")
_SPELLINGS = {
    "description": ("title",),
    "created_at": ("created", "date", "modified"),
    "updated_at": ("updated", "modified"),
}


def files(path: Path) -> Read:
    """Each file as one memory, except that an agent's instruction file is split into rules."""
    found = markdown_files(path)
    for file in found:
        if file.name.lower() in RULE_FILES:
            yield from guarded(Position(str(file)), _rules, file)
        elif file.name != "MEMORY.md":
            yield from guarded(Position(str(file)), _memory, file)
        else:
            yield from guarded(Position(str(file)), _listing, file)


def rules(path: Path) -> Read:
    for file in markdown_files(path):
        if file == path or file.name.lower() in RULE_FILES:
            yield from guarded(Position(str(file)), _rules, file)


def document(content: bytes) -> Fields:
    """A file's frontmatter, with its body as `text`."""
    header, body = frontmatter.split(content)
    # Agents write `description: Tests: no mocks` without the quotes that YAML wants.
    header = _UNQUOTED.sub(
        lambda line: f"{line[1]}: {json.dumps(line[2].strip(), ensure_ascii=False)}", header
    )
    return as_fields(frontmatter.load(header)) | {"text": body.strip("\n").rstrip()}


def _memory(place: Position, file: Path) -> Read:
    fields = document(content_of(file))
    if isinstance(metadata := fields.get("metadata"), dict) and "type" in metadata:
        fields.setdefault("type", metadata.pop("type"))
    for key, others in _SPELLINGS.items():
        if value := next((fields[other] for other in others if other in fields), None):
            fields.setdefault(key, value)
    fields = {key: value for key, value in fields.items() if not any(key in it for it in _SPELLINGS.values())}
    for key in [key for key, value in fields.items() if _is_foreign(key, value)]:
        fields[f"original_{key}"] = fields.pop(key)
    fields.setdefault("name", file.stem)
    fields.setdefault("created_at", int(file.stat().st_mtime))
    targets = (PurePath(unquote(wiki or path)).name.strip() for wiki, path in _LINK.findall(fields["text"]))
    links = tuple(target.casefold().removesuffix(".md") for target in targets)
    yield SourceEntry(place, fields, keys=(file.stem.casefold(), str(fields["name"]).casefold()), links=links)


def _is_foreign(key: str, value: object) -> bool:
    """Whether a note-taking app means something else by a key than mnemo does. A bad date is an error."""
    try:
        read_keys({} if key.endswith("_at") else {key: value})
    except InvalidInput:
        return True
    return key in ("status", "level", "source", "extra")


def _listing(place: Position, file: Path) -> Read:
    """`MEMORY.md` mostly points at its siblings, but whatever else it says is a memory too."""
    pointer = re.compile(r"(\w[^\n]{0,80}: )?\**\[[^\]\n]*\]\(<?[^()\n]*\.md>?\)")
    said = [entry for entry in _rules(place, file, "project") if not pointer.match(entry.fields["text"])]
    yield from said
    if not said:
        yield skip(place, "It only lists the other files.")


def _rules(place: Position, file: Path, type: str = "feedback") -> Iterator[SourceEntry]:
    content = content_of(file)
    _, body = frontmatter.split(content)
    above = content.count(b"\n") - body.count("\n")
    for line, context, text in _split(body):
        fields = {
            "text": f"{context}: {text}" if context else text,
            "type": type,
            "created_at": int(file.stat().st_mtime),
            "imported_from": file.name,
        }
        yield SourceEntry(Position(place.file, above + line), fields)


def _split(body: str) -> Iterator[tuple[int, str, str]]:
    """The line, the context and the text of each bullet and paragraph.

    The context is its headings and the sentence that leads into its list: under "Never", "push to main"
    means the opposite. Code, tables and numbered steps stay with the paragraph that introduces them.
    """
    headings: dict[int, str] = {}
    lead, held, start = "", "", 0
    for kind, line, text in _blocks(body):
        context = " > ".join(headings.values())
        if kind == "attachment" and not lead:
            held, start = (f"{held}\n\n{text}", start) if held else (text, line)
            continue
        if kind == "item" and held.rstrip("*_").endswith(":") and "\n\n" not in held and len(held) <= 300:
            lead, held = held.strip("*_: "), ""
        if held:
            yield start, context, held
        lead, held = lead if kind == "item" else "", ""
        if kind == "item":
            yield line, ": ".join(filter(None, [context, lead])), text
        elif kind.startswith("h"):
            headings = {depth: title for depth, title in headings.items() if depth < int(kind[1])}
            headings[int(kind[1])] = text.rstrip(":")[:200]
        elif kind != "title":
            held, start = text, line
    if held:
        yield start, " > ".join(headings.values()), held


def _blocks(body: str) -> Iterator[tuple[str, int, str]]:
    """The kind, the line and the source of each top-level block, a list item by item unless it is steps."""
    from markdown_it import MarkdownIt

    lines = re.split(r"\r\n?|\n", body)
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(body)
    has_title = sum(token.type == "heading_open" and token.tag == "h1" for token in tokens) == 1
    introduction, in_steps = "", False
    for at, token in enumerate(tokens):
        is_item = token.type == "list_item_open" and token.level == 1 and not in_steps
        if not token.map or not (is_item or token.level == 0):
            continue
        line, source = token.map[0] + 1, "\n".join(lines[token.map[0] : token.map[1]]).strip()
        if token.level == 0:
            in_steps = token.type == "ordered_list_open" and bool(_INTRODUCES_STEPS.search(introduction))
        if token.type == "heading_open":
            introduction = tokens[at + 1].content
            yield "title" if has_title and token.tag == "h1" else token.tag, line, introduction
        elif is_item:
            if text := source.partition(token.markup)[2].strip():
                yield "item", line, text
        elif token.type == "paragraph_open":
            introduction = f"{introduction[:200]} {source[-200:]}"
            yield "paragraph", line, source
        elif in_steps or not (token.type.endswith("list_open") or token.type == "hr" or source[:4] == "<!--"):
            yield "attachment", line, source
