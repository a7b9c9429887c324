"""Changing a record's file without losing what a person wrote in it.

mnemo knows a record only redacted, and without its comments and layout. So a file that differs from what
mnemo would have written is edited in place: only the keys and lines that changed are replaced.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mnemo.errors import InvalidInput
from mnemo.records import Episode, Memory
from mnemo.redact import redact
from mnemo.storage import intake
from mnemo.storage.formats import episode_file, frontmatter, memory_file

_BOOKKEEPING = re.compile(
    rb"(?:strength|stability|access_count|last_accessed|last_matched|updated_at|  weight): (?:null|[\d.:TZ'-]+)"
)


def memory_rewritten(content: bytes, before: Memory, after: Memory, personal: bool) -> tuple[bytes, bool]:
    """The file's new content, and whether that still holds every secret and comment of the old."""
    plain = memory_file.render(after)
    if _loses_nothing(content, before, plain):
        return plain, True

    def read(content: bytes) -> Memory:
        # As an archived file, so that no key is passed over.
        return memory_file.parse(
            content, scope=after.scope, status="archived", stem=before.name, modified=before.created_at
        )

    with suppress(InvalidInput):
        written, wanted = read(content), read(plain)
        held = intake.redacted_memory(written, personal)
        keys = memory_file.keys(after)
        if not after.description and not held.description and "description" not in _header_keys(content):
            del keys["description"]
        body = None if held.text == after.text else _with_own_lines(after.text, written.text, held.text)
        edited = _edited(content, memory_file.keys(held), keys, body)
        if _alike(intake.redacted_memory(read(edited), personal), wanted):
            return edited, _keeps_secrets(content, edited, personal)
    return plain, False


def episode_rewritten(content: bytes, after: Episode, personal: bool) -> bytes:
    """The turns are a record of what was said, and are mnemo's. The header and the report may be a person's."""
    front = episode_file.without_turns(content)

    def read(content: bytes) -> Episode:
        return episode_file.parse(content, scope=after.scope, stem=after.session, modified=after.started_at)

    written = read(front)
    held = intake.redacted_episode(written, personal)
    report = _with_own_lines(after.report, written.report, held.report)
    if redact(report, personal=personal)[0] != after.report:
        report = after.report
    body = episode_file.body(replace(after, report=report))
    return _edited(front, episode_file.keys(held), episode_file.keys(after), body)


def _loses_nothing(content: bytes, before: Memory, plain: bytes) -> bool:
    """Whether the file is bare text, or is as mnemo wrote it. Writing YAML is slow, so that is asked last."""
    if content.removesuffix(b"\n") == before.text.encode():
        return True
    dropped = set(content.split(b"\n")).difference(plain.split(b"\n"))
    is_routine = content.startswith(b"---\nid: ") and all(map(_BOOKKEEPING.fullmatch, dropped))
    return is_routine or content == memory_file.render(before)


def _edited(content: bytes, old: Mapping[str, Any], new: Mapping[str, Any], body: str | None) -> bytes:
    header, old_body = frontmatter.split(content)
    present = _header_keys(content)
    changes = {
        key: value for key, value in new.items() if key.lower() not in present or old.get(key) != value
    }
    header = frontmatter.edit(header, changes, removed=old.keys() - new.keys())
    return frontmatter.rejoined(content, header, old_body if body is None else f"\n{body}\n")


def _header_keys(content: bytes) -> set[str]:
    """Those that have a value, in lower case."""
    written = frontmatter.load(frontmatter.split(content)[0])
    return {key.lower() for key, value in written.items() if value not in memory_file.NULL}


def _with_own_lines(text: str, written: str, redacted: str) -> str:
    """The text with each line that is still there as the person wrote it. Redaction keeps line numbers."""
    own: dict[str, list[str]] = {}
    for shown, line in zip(redacted.split("\n"), written.split("\n"), strict=False):
        own.setdefault(shown, []).append(line)
    return "\n".join(own[line].pop(0) if own.get(line) else line for line in text.split("\n"))


def _alike(first: Memory, second: Memory) -> bool:
    return (first.text, memory_file.keys(first)) == (second.text, memory_file.keys(second))


def _keeps_secrets(old: bytes, new: bytes, personal: bool) -> bool:
    text = old.decode()
    secret_lines = set(text.splitlines()) - set(redact(text, personal=personal)[0].splitlines())
    return secret_lines <= set(new.decode().splitlines())
