"""An agent's instruction files, split into rules that keep their headings, includes, order and path scopes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from mnemo.exchange.sources.entries import (
    Position,
    Read,
    SourceEntry,
    content_of,
    guarded,
    is_markdown,
    markdown_files,
    skip,
)
from mnemo.storage.formats import frontmatter
from mnemo.text.instructions import includes_in, scopes_in

_RULE_FILE = re.compile(
    r"(?i)/(?:(?:claude|agents|gemini|qwen)(?:\.local|\.override)?\.md|copilot-instructions\.md|\.\w+rules"
    r"|[^/]+\.(?:mdc|instructions\.md)|(?:\.\w+/rules|\.clinerules)/.+)$"
)
HIDDEN = (".claude", ".cursor", ".github", ".windsurf", ".clinerules", ".cursorrules", ".windsurfrules")
"""The hidden folders and files in which hosts keep rules."""
_MAX_INCLUDE_DEPTH = 5
_TAG = re.compile(
    r"</?(?!(?:details|div|p|br|hr|img|table|t[rdh]|a|picture)\b)[a-z][\w-]*(?: [^<>]*[^/<>])?>\s*",
    re.IGNORECASE,
)
_INTRODUCES_STEPS = re.compile(r"(?i)\b(step|how to|workflow|proce[sd]|set ?up|install|releas|deploy|order)")
_DIRECTIVE = re.compile(
    r"(?i)\b(?:never|always|avoid|don['’]?ts?|not|must|forbidden|prohibited|banned|anti-?patterns?)\b|^\W*do\W*$"
)


@dataclass(frozen=True, slots=True)
class Rule:
    line: int
    context: str
    """Its headings, and the sentence that leads into its list: under "Never", "push" means the opposite."""
    text: str

    @property
    def whole(self) -> str:
        gap = "\n" if self.text.startswith(("|", "```", "~~~")) else " "
        return f"{self.context}:{gap}{self.text}" if self.context else self.text


def is_rule_file(file: Path, content: bytes = b"") -> bool:
    return bool(_RULE_FILE.search(file.as_posix()) or scopes_in(frontmatter.split(content)[0]))


def rules(path: Path, root: Path) -> Read:
    """A file, or the instruction files under a folder. `root` is the checkout's."""
    seen: set[Path] = set()

    def read(place: Position, file: Path) -> Read:
        if file == path or is_rule_file(file, content_of(file)):
            yield from rules_in(place, file, root, seen)

    for file in markdown_files(path, HIDDEN):
        yield from guarded(Position(str(file)), read, file)


def rules_in(place: Position, file: Path, root: Path, seen: set[Path]) -> Read:
    """Each file is read once, however many others include it or link to it."""
    folder = file.parent.resolve()
    inside = folder.is_relative_to(root)
    globs = _scope(file, folder.relative_to(root) if inside else Path())
    for entry in _included(place, (file,), root if inside else folder, seen):
        if isinstance(entry, SourceEntry):
            fields = entry.fields | ({"for_paths": globs} if globs else {})
            yield replace(
                entry, fields=fields, included_by=None if entry.place.file == place.file else place.file
            )
        else:
            yield entry


def as_entry(place: Position, rule: Rule, type: str = "feedback") -> SourceEntry:
    written = int(Path(place.file).stat().st_mtime)
    return SourceEntry(
        Position(place.file, rule.line), {"text": rule.whole, "type": type, "created_at": written}
    )


def _included(place: Position, chain: tuple[Path, ...], within: Path, seen: set[Path]) -> Read:
    """The rules of the last file of a chain of includes, with those of what it includes in their place."""
    file = chain[-1]
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    for rule in (rules := list(split(content_of(file)))):
        # Where git makes no symbolic links, it writes a link's target as the file's text.
        is_link = len(rules) == 1 and re.fullmatch(r"[\w./-]+", rule.text) and is_markdown(rule.text)
        names, rest = includes_in("@" * bool(is_link) + rule.text)
        if re.search(r"\w", rest):
            yield as_entry(place, rule)
        for name in names:
            target, at = (file.parent / name).resolve(), Position(place.file, rule.line)
            if not is_markdown(name) and not _RULE_FILE.search(f"/{name}"):
                yield skip(at, f"It includes {name}, which is not Markdown.")
            elif name.startswith("~") or not target.is_relative_to(within):
                yield skip(at, f"It includes {name}, which lies outside {within}. Import that by itself.")
            elif len(chain) > _MAX_INCLUDE_DEPTH:
                yield skip(at, f"It includes {name} more than {_MAX_INCLUDE_DEPTH} files deep.")
            elif not target.exists():
                yield skip(Position(str(target)), f"{file.name} includes it, but it does not exist.")
            else:
                found = list(guarded(Position(str(target)), _included, (*chain, target), within, seen))
                yield from found or [skip(Position(str(target)), "It is included, and adds no rule.")]


def _scope(file: Path, folder: Path) -> list[str]:
    """The globs of a file's rules, from the checkout's root. A file in a subfolder governs that subfolder."""
    hidden = next((at for at, part in enumerate(folder.parts) if part.startswith(".")), None)
    under = "/".join(folder.parts[:hidden]) if _RULE_FILE.search(file.as_posix()) else ""
    globs = scopes_in(frontmatter.split(content_of(file))[0])
    if not under:
        return globs
    return [f"/{under}/{it.lstrip('/') if '/' in it else f'**/{it}'}" for it in globs] or [f"/{under}/**"]


def split(content: bytes) -> Iterator[Rule]:
    """Each bullet and paragraph. Code, tables and numbered steps stay with the paragraph that introduces them."""
    _, body = frontmatter.split(frontmatter.without_conflicts(content))
    above = content.count(b"\n") - body.count("\n")
    headings: dict[int, str] = {}
    outside: list[dict[int, str]] = []
    lead, held, start = "", "", 0
    for kind, line, text in _blocks(body):
        context = _context(headings)
        if kind == "attachment" and not lead:
            held, start = (f"{held}\n\n{text}", start) if held else (text, line)
            continue
        if kind == "item" and _leads_in(held):
            lead, held = held.strip("*_: "), ""
        if held:
            yield Rule(above + start, context, held)
        lead, held = lead if kind == "item" else "", ""
        if kind == "item":
            yield Rule(above + line, ": ".join(filter(None, [context, lead])), text)
        elif kind == "tag":
            outside.append(headings)
            condition = re.search(r"""\b(?:if|when)=["'](.*?)["']\s*>""", text)
            name = re.findall(r"[\w-]+", text)[0].replace("_", " ")
            headings = {-1: f"If {condition[1][:200]}"} if condition else headings | {-len(outside): name}
        elif kind == "end tag":
            headings = outside.pop() if outside else headings
        elif kind.startswith("h"):
            headings = {depth: title for depth, title in headings.items() if depth < int(kind[1])}
            headings[int(kind[1])] = re.sub(r"^\d+(?:\.\d+)*[.)] ", "", text.strip("*_: "))[:200]
        else:
            held, start = text, line
    if held:
        yield Rule(above + start, _context(headings), held)


def _context(headings: dict[int, str]) -> str:
    """The document's title, of depth 0, says nothing of a rule unless it is a word such as "Never"."""
    title, rest = headings.get(0, ""), [it for depth, it in headings.items() if depth]
    governs = len(title.split()) <= 4 and _DIRECTIVE.search(title) and not any(map(_DIRECTIVE.search, rest))
    return " > ".join(filter(None, [title if governs else "", *rest]))


def _leads_in(paragraph: str) -> bool:
    """A sentence that ends in a colon, or a line in bold that stands for a heading."""
    is_bold = re.fullmatch(r"(\*\*|__)[^\n*_.]{1,80}\1", paragraph)
    return (
        bool(is_bold or paragraph.rstrip("*_").endswith(":"))
        and "\n\n" not in paragraph
        and len(paragraph) <= 300
    )


def _blocks(body: str) -> Iterator[tuple[str, int, str]]:
    """The kind, the line and the source of each top-level block, a list item by item unless it is steps."""
    from markdown_it import MarkdownIt

    lines = re.split(r"\r\n?|\n", body)
    # To Markdown, a tag such as `<important if="...">` would swallow the lines below it.
    plain = (re.sub("<.*", "***", line) if _TAG.fullmatch(line) else line for line in lines)
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse("\n".join(plain))
    depths = [token.tag for token in tokens if token.type == "heading_open"]
    has_title = depths[:1] == ["h1"] and depths.count("h1") == 1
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
            yield "h0" if has_title and token.tag == "h1" else token.tag, line, introduction
        elif token.type == "hr" and source.startswith("<"):
            yield "end tag" if source.startswith("</") else "tag", line, source
        elif token.type == "table_open":
            yield (
                "attachment",
                line,
                re.sub(r" {2,}|(?<=---)-+(?=[ :|])", lambda it: it[0][:1].strip("-"), source),
            )
        elif is_item:
            if text := source.partition(token.markup)[2].strip():
                yield "item", line, text
        elif token.type == "paragraph_open":
            introduction = f"{introduction[:200]} {source[-200:]}"
            yield "paragraph", line, source
        elif in_steps or not (token.type.endswith("list_open") or token.type == "hr" or source[:4] == "<!--"):
            yield "attachment", line, source
