"""Take secrets out of text: the one function behind everything that is stored or returned.

A secret is known by its shape (`shapes`), by its place in a command, URL or header (`logins`), or by a
telling name beside it (`names`, `beside`). `values` judges what is found there. Each rule looks for a literal
first and reads a bounded stretch around it, so the cost is linear.
"""

import re

from mnemo.redact.beside import beside_names
from mnemo.redact.logins import logins
from mnemo.redact.scanning import Span, pattern
from mnemo.redact.shapes import personal_details, private_keys, tokens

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


def _spans(text: str, personal: bool) -> list[Span]:
    if MARK in text:  # A mark holds a telling word and a colon, which no rule is to read.
        text = pattern(r"\[REDACTED:[a-z-]{1,30}\]").sub(lambda mark: "…" * len(mark[0]), text)
    lower = text.replace("İ", "I").lower()  # The one letter that would grow, and shift every position.
    spans = [*private_keys(text), *tokens(text), *logins(text, lower), *beside_names(text, lower)]
    return [*spans, *personal_details(text)] if personal else spans
