"""Take secrets out of text: the one function behind everything that is stored or returned.

A secret is known by its shape (`shapes`), by its place in a command, URL or header (`logins`), or by a
telling name beside it (`names`, `beside`). `values` judges what is found there. A rule is loaded only once
`clues` has found a place for it, and reads a bounded stretch around that, so the cost is linear.
"""

import re

from mnemo.redact.clues import Span, Text, pattern

__all__ = ["MARK", "redact", "safe_message"]

MARK = "[REDACTED:"
_MAX_PASSES = 32


def redact(text: str, *, personal: bool = False) -> tuple[str, list[str]]:
    """The text with each secret replaced by `[REDACTED:kind]`, and the kinds found.

    Every line keeps its number, and redacting the result changes nothing. `personal` also masks
    e-mail addresses and phone numbers.
    """
    kinds: dict[str, None] = {}
    for _ in range(_MAX_PASSES):  # A replacement can bring a secret within reach of a bounded pattern.
        spans = _spans(text, personal)
        if not spans:
            break
        pieces, done = [], 0
        for start, end, kind in sorted(spans, key=lambda span: span[0]):
            if start >= done:
                pieces += [text[done:start], f"{MARK}{kind}]"]
                kinds[kind] = None
            pieces += re.findall(r"\r?\n", text[max(start, done) : end])
            done = max(done, end)
        text = "".join([*pieces, text[done:]])
    return text, list(kinds)


def safe_message(message: str) -> str:
    """An error or a warning may quote what the caller gave, secrets and undecodable bytes included."""
    return redact(message.encode(errors="replace").decode())[0]


def _spans(raw: str, personal: bool) -> list[Span]:
    if MARK in raw:  # A mark holds a telling word and a colon, which no rule is to read.
        raw = pattern(r"\[REDACTED:[a-z-]{1,30}\]").sub(lambda mark: "…" * len(mark[0]), raw)
    text, spans = Text(raw), list[Span]()
    if (runs := text.long_runs()) or "PRIVATE KEY" in raw:
        from mnemo.redact.shapes import private_keys, tokens

        spans += [*private_keys(raw), *tokens(raw, runs)]
    if (programs := text.programs()) or text.may_hold_a_login():
        from mnemo.redact.logins import logins

        spans += logins(text, programs)
    if telling := text.telling_words():
        from mnemo.redact.beside import beside_names

        spans += beside_names(text, telling)
    if personal:
        from mnemo.redact.shapes import personal_details

        spans += personal_details(raw)
    return spans
