"""Code as a result: a few redacted lines, since an agent pays for every character."""

from collections.abc import Mapping
from functools import lru_cache

from mnemo.code.files import SourceFile
from mnemo.records import derived_id
from mnemo.redact import MARK, redact
from mnemo.results import CodeResult
from mnemo.workspace import Workspace

MAX_CHARS = 400


def safe_lines(ws: Workspace, source: SourceFile, *, may_hold_secrets: bool = True) -> list[str]:
    """The file's lines. It is redacted whole, since an excerpt may start in the middle of a key."""
    return redacted_lines(source, ws.config.redaction.personal) if may_hold_secrets else source.lines


@lru_cache(maxsize=32)
def redacted_lines(source: SourceFile, personal: bool) -> list[str]:
    return redact(source.text, personal=personal)[0].removesuffix("\n").split("\n")


def code_result(
    ws: Workspace,
    path: str,
    lines: list[str],
    span: tuple[int, int],
    symbol: str | None,
    *,
    focus: int | None = None,
    score: float = 0.0,
    explain: Mapping[str, float] | None = None,
) -> CodeResult:
    """The lines of `span`; where those are too many, the line `focus` with those after and then before it."""
    start, end = span
    first = last = min(max(focus or start, start), end, len(lines))
    room = MAX_CHARS - len(lines[first - 1])
    while last < min(end, len(lines)) and (room := room - len(lines[last]) - 1) >= 0:
        last += 1
    while first > start and (room := room - len(lines[first - 2]) - 1) >= 0:
        first -= 1
    whole = "\n".join(lines[first - 1 : last])
    text = whole[:MAX_CHARS].rstrip()
    if MARK in text:
        ws.warn("Secrets were redacted from code.")
    return CodeResult(
        id=derived_id(path, str(start), str(end)),
        kind="code",
        text=text,
        score=round(score, 4),
        excerpt=(first, last) != span or len(whole) > MAX_CHARS or None,
        explain=explain,
        path=path,
        start_line=start,
        end_line=end,
        symbol=symbol,
    )
