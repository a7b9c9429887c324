"""What a person or an agent said, apart from what the host wrapped around it."""

import re

from mnemo.text import frame

USER = "user"
ASSISTANT = "assistant"

_PRIVATE = re.compile(r"<(/?)private\b[^<>]{0,200}>", re.IGNORECASE)
_HOST_TAG = re.compile(
    r"<(/?)(system[-_]reminder|system_notification|task-notification|teammate-message|[a-z-]{1,30}-hook"
    r"|(?:local-)?command-[a-z]{1,12}|bash-(?:input|stdout|stderr)|ide_[a-z_]{1,20}|hook_prompt"
    r"|(?:hook|session|environment)_context|user_instructions|user_shell_command|turn_aborted"
    r"|subagent_notification|state_snapshot|attached_files|additional_data|user_info|current_datetime"
    r"|tool_result|function_results)(?: [^<>]{0,500})?>"
)


def spoken(text: str) -> str:
    """The text without `<private>` spans, mnemo's own frames and the host's tagged blocks."""
    text = _without_host_blocks(frame.strip(_without_private(text)))
    # Hosts written in JavaScript cut strings in the middle of surrogate pairs.
    return text.encode(errors="replace").decode().strip()


def _without_private(text: str) -> str:
    """Spans nest, and one that never closes runs to the end."""
    kept, start, depth = [], 0, 0
    for tag in _PRIVATE.finditer(text):
        if not depth:
            kept.append(text[start : tag.start()])
        depth = max(0, depth + (-1 if tag[1] else 1))
        start = tag.end()
    return "".join(kept) + ("" if depth else text[start:])


def _without_host_blocks(text: str) -> str:
    """A tag that never closes is someone talking about the tag, unless it opens a line."""
    tags = list(_HOST_TAG.finditer(text))
    last_closed = {tag[2]: tag.start() for tag in tags if tag[1]}
    kept, start, inside = [], 0, None
    for tag in tags:
        if inside and tag[1] and tag[2] == inside:
            start, inside = tag.end(), None
        elif not inside and not tag[1]:
            opens_line = tag.start() == 0 or text[tag.start() - 1] == "\n"
            if opens_line or last_closed.get(tag[2], -1) > tag.start():
                kept.append(text[start : tag.start()])
                inside = tag[2]
    return "".join(kept) + ("" if inside else text[start:])
