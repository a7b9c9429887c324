"""A conversation as one Markdown file, as `spec/storage.md` defines it."""

import re
from datetime import datetime
from urllib.parse import quote, unquote

from mnemo import dates
from mnemo.errors import InvalidInput, UsageError
from mnemo.records import Episode, Turn, episode_id
from mnemo.redact import redact
from mnemo.storage.formats import frontmatter

# Every line of a turn is quoted, so the last such heading is always the real one.
_DIVIDER = "\n## Conversation\n"
_HEADING = re.compile(r"### (.*) · (\S+) · (.*)")
_EDITED = "Edited: "
_HINT = "Undo the edit, or delete the file."


def render(episode: Episode) -> bytes:
    return frontmatter.join(keys(episode), body(episode))


def keys(episode: Episode) -> dict[str, str | bool]:
    """Its frontmatter."""
    values: dict[str, str | bool | None] = {
        "id": episode.id,
        "session": episode.session,
        "title": episode.title,
        "branch": episode.branch,
        "host": episode.host,
        "started_at": dates.stamp(episode.started_at),
        "ended_at": dates.stamp(episode.ended_at),
        "archived": episode.archived,
    }
    return {key: value for key, value in values.items() if value}


def body(episode: Episode) -> str:
    report = f"{episode.report}\n" if episode.report else ""
    return report + _DIVIDER + "".join(map(_render_turn, episode.turns))


def without_turns(content: bytes) -> bytes:
    """The file up to the end of the heading above its turns."""
    headings = list(re.finditer(rb"\n## Conversation\r?\n", content))
    return content[: headings[-1].end()] if headings else content


def parse(content: bytes, *, scope: str, stem: str, modified: datetime) -> Episode:
    header, body = frontmatter.split(content)
    keys = {key: value for key, value in frontmatter.load(header).items() if isinstance(value, str)}
    report, divider, conversation = body.rpartition(_DIVIDER)
    if not divider:
        report, conversation = conversation, ""
    session = _label(keys.get("session") or stem)
    try:
        turns = _parse_turns(conversation)
        started_at = dates.parse_date(keys.get("started_at") or modified)
        ended_at = dates.parse_date(keys.get("ended_at") or started_at)
    except UsageError as error:
        raise InvalidInput(error.message, _HINT) from None
    return Episode(
        id=episode_id(session),
        session=session,
        scope=scope,
        started_at=started_at,
        ended_at=ended_at,
        turns=turns,
        turn_count=len(turns),
        title=keys.get("title"),
        branch=keys.get("branch"),
        host=_label(keys.get("host", "")) or None,
        report=report.strip(),
        archived=keys.get("archived") == "true",
    )


def _render_turn(turn: Turn) -> str:
    quoted = turn.text.replace("\n", "\n> ")
    heading = f"### {_escape(turn.speaker)} · {dates.stamp(turn.time)} · {_escape(turn.id)}"
    edited = f"\n{_EDITED}{' · '.join(map(_escape, turn.files))}\n" if turn.files else ""
    return f"\n{heading}\n\n> {quoted}\n{edited}"


def _label(written: str) -> str:
    """Names are redacted here, before any id is derived from them."""
    return redact(written)[0]


def _escape(label: str) -> str:
    return re.sub(r"[%·\n\r]|^\s|\s$", lambda match: quote(match[0]), label)


def _parse_turns(conversation: str) -> tuple[Turn, ...]:
    blocks: list[tuple[re.Match[str], list[str], list[str]]] = []
    for line in conversation.split("\n"):
        if line.startswith(">") and blocks:
            blocks[-1][1].append(line[1:].removeprefix(" "))
        elif heading := _HEADING.fullmatch(line):
            blocks.append((heading, [], []))
        elif line.startswith(_EDITED) and blocks:
            blocks[-1][2].extend(
                filter(None, (unquote(it.strip()) for it in line[len(_EDITED) :].split("·")))
            )
        elif line.strip():
            raise InvalidInput(f"After turn {len(blocks)}, a line is neither a heading nor quoted.", _HINT)
    return tuple(
        Turn(_label(unquote(it[3])), unquote(it[1]), "\n".join(lines), dates.parse_date(it[2]), tuple(files))
        for it, lines, files in blocks
    )
