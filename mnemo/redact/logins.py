"""Secrets known by their place: in a login command, a call that signs in, an address or a header."""

import re
from collections.abc import Iterator

from mnemo.redact.clues import Span, Text, line_before, pattern, places
from mnemo.redact.values import Look, is_clearly_chosen, is_code, is_phrase, is_pretend, is_public, look_of

_ARGUMENT = (
    r"""(?:\\?"(?P<double>[^"\n]{1,256}?)\\?"|'(?P<single>[^'\n]{1,256})'"""
    r"""|(?P<bare>[^\s"'`-][^\s"'`]{0,255}+))"""
)
# The rest of a command, which may go on after a backslash or in an option at the start of the next line.
_OPTIONS = r"""(?:\.exe)?(?=\s)(?:[^\n|;&`]|[\\`^]\r?\n|[|;&](?=\S)|\n(?=[ \t]{1,40}-)){0,600}?(?<=\s)"""

# Other places: a kind, a lower-case literal, and a pattern from there.
_PLACES: tuple[tuple[str, str, Look, str], ...] = (
    ("password", "://", Look.NAME,
     r"""://(?P<user>[^\s:/"'`]{0,100}+):(?!\d{1,5}[/?#])(?P<it>[^\s"'`]{1,256}?)@"""
     r"""(?![^\s/"'`@,]{0,64}+@|\w{1,32}/\w{1,32}@[a-z])[\w\[${]"""),
    ("token", "://", Look.HASH, r"://(?P<it>[\w-]{20,256})(?::[\w-]{0,20})?@\w"),
    ("password", "jdbc:oracle:", Look.NAME, r"jdbc:oracle:\w{1,8}:(?P<user>\w{1,40})/(?P<it>[^\s@]{1,100})@"),
    ("token", "bearer ", Look.HASH, r"(?i)bearer +(?P<it>[\w.~+/|:-]{12,}[\w=]=?)"),
    ("token", "authorization", Look.CHOSEN,
     r"""(?i)\w{13}["'\]\\]{0,3} ?(?:[:=,]|=>)? ?["'\\]{0,2}[a-z-]{3,12} (?P<it>[\w.~+/|:-]{8,}+=*)"""),
    ("aws-secret", "akia", Look.RANDOM,
     r"AKIA[A-Z0-9]{16}(?s:.{0,60}?)(?<![\w/+])(?P<it>[A-Za-z0-9/+]{40})(?![\w/+])"),
    ("password", "identified ", Look.NAME,
     r"""(?i)identified (?:with \w{1,40} )?by (?:["'](?P<it>[^"'\n]{3,256})["']|(?P<bare>[^\s;]{3,64});)"""),
    ("password", "--user", Look.CHOSEN,
     r"""--user[ =]["']?(?P<user>[A-Za-z][\w.@-]{0,64}):(?P<it>(?![a-z\d]+\b)[^\s"'`]{6,256})"""),
    ("password", "_auth", Look.CHOSEN, r"""_AUTH(?:=|: )["']?(?P<user>\w{1,40})[/:](?P<it>[^\s"'`/]{6,256}+)(?!/)"""),
    ("password", "btoa(", Look.WORD, r"""btoa\(["'`][\w.@-]{1,64}:(?P<it>[^\s"'`]{1,256})"""),
    ("password", "432:", Look.WORD, r"432:[\w*-]{1,64}:(?P<user>[\w*.@-]{1,64}):(?P<it>[^\s\"'`]{1,256})"),
    ("password", "> auth ", Look.WORD, r"(?i)> auth (?:\w{1,40} )?(?P<it>\S{1,256}+)(?![^\r\n])"),
    ("password", ":*:", Look.CHOSEN, r":\*:(?:[\w*-]{1,64}:)?(?P<user>[\w.@-]{1,64}):(?P<it>[^\s:\"'`]{1,256})(?!\S)"),
)  # fmt: skip
_LITERALS = tuple(literal for _, literal, _, _ in _PLACES)
# Places that are read backwards from a literal, along its line.
_ENDINGS = {
    "@tcp(": r"""(?P<user>\w+):(?P<it>[^\s:"'`]+)$""",
    "chpasswd": r"""echo ["']?(?P<user>[\w.-]+):(?P<it>[^\s"']+)["']? ?\| ?(?:sudo )?$""",
    "--password-stdin": r"""(?:echo|printf) (?:-n )?["']?(?P<it>[^\s"']+)["']? ?\|[^|]*$""",
    "--with-token": r"""(?:echo|printf) (?:-n )?["']?(?P<it>[^\s"']+)["']? ?\|[^|]*$""",
    "kinit": r"""echo ["']?(?P<it>[^\s"']+)["']? ?\| ?$""",
    "sudo -s": r"""echo ["']?(?P<it>[^\s"']+)["']? ?\| ?$""",
}
# A call or tuple that takes a user and then a password.
_CALLS = ("auth", "login", "credential", "creds", "connect", "signin", "sign_in", "bind", "pdo", "jwt.", "ftp", "wifi",
          "store.load", "user", "sequelize")  # fmt: skip
_STRING = r"""(?:"[^"\n]{0,200}"|'[^'\n]{0,200}'|[\w$.]{1,40})"""
_SIGNS_IN = (
    r"""[\w.]{1,40}+["']? ?(?:[=:]>? ?)?[(\[{]\s{0,40}+"""
    rf"(?P<arguments>{_STRING}(?:,\s{{0,40}}+{_STRING}){{1,4}})"
)
_COOKIES = r"""(?i)cookies?["']?(?::|,| ?=| ) ?["']?(?=[\w.-]{1,64}=)[^\n"'`]{1,8192}"""
_LAST_OF_A_PAIR = r"""(?i)(?:auth|login) ?=? ?\((["'])[^\s"']{1,64}\1, ?(["'])[^\s"']{1,200}\2\)"""


def logins(text: Text, programs: list[tuple[int, int, str]]) -> Iterator[Span]:
    yield from _commands(text.raw, programs)
    yield from _options(text.raw)
    yield from _addresses(text.raw)
    yield from _places(text)
    yield from _calls(text)
    yield from _cookies(text)
    yield from _manifests(text.raw)


def _commands(text: str, programs: list[tuple[int, int, str]]) -> Iterator[Span]:
    for number, (_, end, lead) in enumerate(programs):
        # A command that names eight more programs is a list of them.
        limit = programs[number + 8][0] if number + 8 < len(programs) else len(text)
        found = pattern(f"{_OPTIONS}(?:{lead}){_ARGUMENT}").match(text, end, limit)
        if not found or not found.lastgroup:
            continue
        start = found.start(found.lastgroup)
        value = found[found.lastgroup].rstrip(".,;)" if found["bare"] else "")
        is_port = pattern(r"[\d.]+(?::\d+)+(?:/\w+)?$").match(value)
        # Without an option to go by, a sentence about the program could pass for a command.
        least = Look.NAME if "-" in lead[:4] or not found["bare"] else Look.WORD
        if lead[0] == "-" and pattern(r"(?: [a-z]+){2} (?!-p \S*[A-Z\d])").match(found[0]):
            least = Look.HASH
        if look_of(value) >= least and not is_port:
            yield start, start + len(value), "password"


def _options(text: str) -> Iterator[Span]:
    """In any other program: the usual options for a password or a token."""
    for option in pattern(r"-(?<= -)[pPwtk][ =:]").finditer(text):
        yield from _option(text, option)
    for option in pattern(r"/(?<= /)r?[pP][ =:]").finditer(text):
        yield from _option(text, option)


def _option(text: str, option: re.Match[str]) -> Iterator[Span]:
    if not (found := pattern(_ARGUMENT).match(text, option.end())) or not found.lastgroup:
        return
    value, at = found[found.lastgroup], option.start()
    if look_of(value) < Look.CHOSEN or is_public(value):
        return
    if option[0][1] in "tk":
        is_secret = look_of(value) is Look.RANDOM and len(value) >= 20 and ":" not in value
    elif pattern(r" [-/](?:[uU]|-user)").search(text, max(0, at - 120), at + 120):
        is_secret = not value.isdigit()
    else:
        is_secret = _is_unmistakable(value) and not pattern(r"[A-Z][a-z]+\d+$|[a-z\d_-]+$").match(value)
    if is_secret:
        yield *found.span(found.lastgroup), "password"


def _addresses(text: str) -> Iterator[Span]:
    """An unmistakable password after an e-mail address, or between a user and a host."""
    for sign in pattern(r"@(?<=\S@)[a-z\d]").finditer(text):
        at = sign.start()
        after = pattern(r"@[a-z\d.-]{1,80}\.[a-z]{2,8}`?(?: / |:)`?([^\s/`\"']{7,64})(?![^\s`])").match(
            text, at
        )
        if after and _is_unmistakable(after[1]):
            yield *after.span(1), "password"
        before = text[max(0, at - 80) : at]
        if ":" in before and pattern(r"@(?!sha\d)[a-z\d][\w.-]{1,80}[:./]\w").match(text, at):
            found = pattern(r"""(?<![^\s"'`=(])(?!mailto)[\w.-]+:([^\s:/"'`]{6,})$""").search(before)
            if found and _is_unmistakable(found[1]):
                yield at - len(found[1]), at, "password"


def _is_unmistakable(value: str) -> bool:
    look = look_of(value)
    return not is_public(value) and (
        look is Look.RANDOM or (look is Look.CHOSEN and is_clearly_chosen(value))
    )


def _places(text: Text) -> Iterator[Span]:
    raw, lower, present = text.raw, text.lower, text.holding(_LITERALS)
    for kind, literal, least, source in _PLACES:
        done = 0
        for at in places(lower, literal) if literal in present and literal in lower else ():
            if at >= done and (found := pattern(source).match(raw, at)):
                done, group = found.end(), "it" if found["it"] else "bare"
                if look_of(found[group]) >= least and found[group] != found.groupdict().get("user"):
                    yield *found.span(group), kind
    for at, literal in text.find(tuple(_ENDINGS)):
        found = pattern(_ENDINGS[literal]).search(raw, at - len(line_before(raw, at, 200)), at)
        if found and look_of(found["it"]):
            yield *found.span("it"), "password"


def _calls(text: Text) -> Iterator[Span]:
    for at, literal in text.find(_CALLS) if "," in text.raw else ():
        if not (call := pattern(_SIGNS_IN).match(text.raw, at)):
            continue
        is_pair = literal in ("auth", "login") and pattern(_LAST_OF_A_PAIR).match(text.raw, at)
        for found in list(pattern(_STRING).finditer(text.raw, *call.span("arguments")))[1:]:
            value = found[0][1:-1]
            if (
                found[0][0] not in "\"'"
                or is_code(value)
                or (literal == "user" and not _is_unmistakable(value))
            ):
                continue
            if look_of(value) >= (
                Look.WORD if is_pair or is_phrase(value) else Look.CHOSEN
            ) and not is_pretend(value):
                yield found.start() + 1, found.end() - 1, "password"


def _cookies(text: Text) -> Iterator[Span]:
    """Whatever a cookie is called, a random value in it may be a session."""
    done = 0
    for at, _ in text.find(("cookie",)):
        if at >= done and (header := pattern(_COOKIES).match(text.raw, at)):
            done = header.end()
            for found in pattern(r"=([^\s;]{8,})").finditer(text.raw, at, done):
                if look_of(found[1]) >= Look.HASH:
                    yield *found.span(1), "cookie"


def _manifests(text: str) -> Iterator[Span]:
    """Whatever it is called, the data of a Kubernetes Secret is secret."""
    done = 0
    for at in places(text, "kind: Secret"):
        after = pattern(r"kind: Secret\s(?:(?!---|kind:)[\s\S]){0,600}?(?:data|stringData):").match(text, at)
        if not after or at < done:
            continue
        done = after.end()
        while entry := pattern(r"""\r?\n {2,12}[\w.-]{1,80}: ["']?([^\s"']+)[^\r\n]*""").match(text, done):
            done = entry.end()
            if look_of(entry[1]) >= Look.CHOSEN:
                yield *entry.span(1), "secret"
