"""Take secrets out of text: the one function behind everything that is stored or returned.

Each rule looks for a literal first and matches a bounded pattern only there, so the cost is linear and a
pattern is compiled only once its literal has been seen.
"""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int, str]

_MARK = "[REDACTED:"
_MAX_PASSES = 8
_B62 = "[A-Za-z0-9]"
_URL64 = "[A-Za-z0-9_-]"

# Credentials that announce themselves: kind, the literal that starts one, and what follows it.
_TOKENS: tuple[tuple[str, str, str], ...] = (
    ("aws-key", "AKIA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws-key", "ASIA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws-key", "ABSK", "[A-Za-z0-9+/]{100,}={0,2}"),
    ("github-token", "gh", f"[pousr]_{_B62}{{20,}}"),
    ("github-token", "github_pat_", r"\w{30,}"),
    ("gitlab-token", "gl", rf"(?:pat|ptt|rt|dt|ft|cbt|oas|soat|agent)-{_URL64}{{20,}}(?:\.\w\w\.\w{{9}})?"),
    ("anthropic-key", "sk-ant-", f"{_URL64}{{20,}}"),
    ("api-key", "sk-", f"(?:(?:proj|svcacct|admin|or|lf|live|test)-{_URL64}{{20,}}|{_B62}{{20,}})"),
    ("stripe-key", "k_live_", f"{_B62}{{10,}}"),
    ("stripe-key", "k_test_", f"{_B62}{{10,}}"),
    ("stripe-key", "whsec_", "[A-Za-z0-9+/]{24,}"),
    ("slack-token", "xox", r"[abeprscd][-.][A-Za-z0-9.-]{9,}[A-Za-z0-9]"),
    ("slack-token", "xapp-", r"\d-[A-Za-z0-9-]{10,}"),
    ("google-key", "AIza", f"{_URL64}{{30,}}"),
    ("google-token", "ya29.", r"[\w.-]{20,}\w"),
    ("google-secret", "GOCSPX-", f"{_URL64}{{20,}}"),
    ("jwt", "eyJ", rf"{_URL64}{{8,}}+(?:\.{_URL64}{{2,}}+){{2,4}}"),
    ("npm-token", "npm_", f"{_B62}{{30,}}"),
    ("pypi-token", "pypi-Ag", f"{_URL64}{{40,}}"),
    ("rubygems-token", "rubygems_", "[a-f0-9]{48}"),
    ("huggingface-token", "hf_", f"{_B62}{{30,}}"),
    ("sendgrid-key", "SG.", rf"{_URL64}{{16,32}}\.{_URL64}{{30,}}"),
    ("twilio-key", "SK", "[a-f0-9]{32}(?![A-Za-z0-9])"),
    ("digitalocean-token", "_v1_", "[a-f0-9]{64}"),
    ("shopify-token", "shp", "(?:at|ca|pa|ss)_[a-fA-F0-9]{32}"),
    ("databricks-token", "dapi", r"[a-f0-9]{32}(?:-\d)?"),
    ("docker-token", "dckr_", f"[po]at_{_URL64}{{20,}}"),
    ("vault-token", "hvs.", f"{_URL64}{{24,}}"),
    ("doppler-token", "dp.", rf"(?:pt|st|ct|sa)\.(?:[\w-]{{2,35}}\.)?{_B62}{{40,}}"),
    ("grafana-token", "gl", r"(?:sa|c)_[\w+/=]{32,}"),
    ("linear-key", "lin_api_", f"{_B62}{{32,}}"),
    ("notion-token", "ntn_", f"{_B62}{{40,}}"),
    ("postman-key", "PMAK-", "[a-f0-9-]{50,}"),
    ("atlassian-token", "ATATT3", r"[\w=-]{40,}"),
    ("sentry-token", "sntry", r"[su]_[\w+/=]{40,}"),
    ("supabase-key", "sb", rf"(?:p_[a-f0-9]{{40}}|_secret_{_URL64}{{20,}})"),
    ("groq-key", "gsk_", f"{_B62}{{40,}}"),
    ("xai-key", "xai-", f"{_B62}{{40,}}"),
    ("perplexity-key", "pplx-", f"{_B62}{{40,}}"),
    ("replicate-token", "r8_", f"{_B62}{{35,}}"),
    ("tailscale-key", "tskey-", r"[a-z]{3,10}-[A-Za-z0-9-]{20,}"),
    ("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    ("webhook", "hooks.slack.com/", r"(?:services|workflows|triggers)/[A-Za-z0-9/]{30,}"),
    ("webhook", "/api/webhooks/", rf"\d{{15,22}}/{_URL64}{{50,}}"),
    ("telegram-token", ":AA", f"{_URL64}{{32,34}}(?!{_URL64})"),
)
# What comes before the literal, where a token does not start with it.
_LEADS = {
    "k_live_": "[sr]",
    "k_test_": "[sr]",
    "_v1_": "do[por]",
    "/api/webhooks/": "com",
    ":AA": r"\d{8,10}",
}
# `\n` and `%3D` end in a letter, yet a token may start right after them.
_STARTS_A_WORD = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"

# A name that holds one of these words, then the value given to it.
_WORDS = ("pass", "pwd", "secret", "token", "key", "auth", "credential", "sig=", "cookie")
_ASSIGNED = r"""(?ix)
    (?P<word> pass(?:word|wd|phrase|code)? | pwd | secret | token | key | auth | credentials? | sig | cookie )
    (?P<suffix> (?:[_-]?(?:key|base|value|prod|production|staging|dev|test|live|old|new|data|\d{1,2})){0,2} )
    (?: \\?["'`]\]? | \*\* )?
    (?P<sign> (?::[ ]?&?(?:str|string|SecretStr))? [ \t]{0,40} (?::=|=>|[=:：](?![=:])) (?:\*\*(?=[ ]))? [ \t]{0,40}
        | (?:[ ](?:for|of|on|to)(?:[ ][\w.@-]{1,40}){1,4}?)? [ ](?:is|was|to)(?:[ ]now)?:?[ ] | [ ] | >(?=[^<\s]{1,200}</) )
    (?: [bru]?(?P<quote>\\?["'`]) (?P<quoted>(?:(?!(?P=quote))[^\\\n]|(?!(?P=quote))\\.){1,4096}+) (?P=quote)
        | (?P<bare>[^\s"'`\\<]{1,4096}+) )
"""
_PLACEHOLDER = r"""(?ix)
    ^(?: [$%]\(?\{?[a-z_{(][\w.:()-]*[)}%s]*$ | [<{\[(] | \.{0,2}/[\w.-]+/ | ~/ | \w+:// | (.)\1*$ | \W+$ )
    | \$\{ | \{\{ | \#\{ | \$\( | \{\w*\} | %s | \.\.\. | … | \*\*\* | xxxx | redacted | placeholder
    | (?:^|[_\W])(?:your|example|dummy|insert)[_\W] | [_-]here$
"""
_NOT_A_PASSWORD = r"""(?ix) (?:
    (?:\w*[_-])?(?:pass(?:word|wd|phrase)?|pwd|secret|token|key)s? | none | null | nil | true | false | undefined
    | str(?:ing)? | bytes | bool(?:ean)? | any | required | optional | yes | no | empty | hidden | text | value
)$"""
_CODE = r"(?a)[&*!@]?[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*)*(?:[(\[<{].*|[!?]?)$"
_SECRET_KEY = (
    r"(?i)(?:api|access|secret|private|auth|account|app|client|signing|encryption|master|license|service"
    r"|subscription|admin|shared|session|deploy|ssh|hmac|aes|jwt)[ _.-]?$"
)

# Secrets known by what stands around them: kind, a lower-case literal, and a pattern from there.
_SETTINGS: tuple[tuple[str, str, str], ...] = (
    ("password", "://", r"""://[^\s:/@"'`]{0,100}:(?!\d{1,5}[/?#])(?P<it>[^\s"'`]{1,256}?)@(?![^\s/"'`@]{0,64}@)[\w\[${]"""),
    ("token", "://", r"://(?P<it>(?=[a-zA-Z_-]{0,99}\d)[\w-]{24,256})(?::[\w-]{0,20})?@\w"),
    ("token", "bearer ", r"(?i)bearer +(?P<it>(?=[a-z._~+/-]{0,99}\d)[\w.~+/-]{15,}[\w=]=?)"),
    ("password", "authorization", r"""(?i)authorization["'\]\\]{0,3} ?[:=,] ?["'\\]{0,2}(?:basic|token|bearer|apikey) (?P<it>[\w.~+/-]{12,}=*)"""),
    ("password", "curl ", r"""curl [^\n]{0,300}?(?<= )(?:-u ?|--user[ =])["']?[^\s:"']{0,100}:(?P<it>[^\s"'`]{3,256})"""),
    ("password", "mysql", r"""mysql(?:dump|admin)? [^\n]{0,200}?(?<= )-p["']?(?P<it>[^\s"'`]{3,256})"""),
    ("password", "sshpass ", r"""sshpass -p ?["']?(?P<it>[^\s"'`]{3,256})"""),
    ("password", "identified by ", r"(?i)identified by '(?P<it>[^'\n]{3,256})'"),
)  # fmt: skip

_KEY_HEADER = r"PRIVATE KEY(?: BLOCK)?-----"
_KEY_BODY = (
    r"""(?:(?:[\s"'+,>#*]|\\[rn]){0,80}+(?:\d{1,6}[\t→:|] ?)?"""
    r"(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,200}|[A-Za-z0-9+/=]{16,}+"
    r"""|[A-Za-z0-9+/=]{1,15}+(?=(?:[\s"'+,>#*]|\\[rn]){0,80}+(?:=\S{4}\s+)?-----END)))++"""
    r"""(?:(?:[\s"'+,>#*]|\\[rn]){0,80}+-----END [A-Z0-9 ]{0,30}-----)?"""
)
_EMAIL = r"(?<![\w.%+-])(?!git@)[\w.%+-]{1,64}@(?!\dx\.)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}(?![\w-])"
_PHONE = (
    r"(?<![\w.+/-])(?:\+[1-9](?:[ .-]?\(?\d\)?){7,14}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[ .-]\d{4}"
    r"|0\d{2,4} \d{3,4} ?\d{3,4})(?![\w-]|\.\d)"
)


def redact(text: str, *, personal: bool = False) -> tuple[str, list[str]]:
    """The text with each secret replaced by `[REDACTED:kind]`, and the kinds found.

    Every line keeps its number, and redacting the result changes nothing. `personal` also masks
    e-mail addresses and phone numbers.
    """
    kinds: dict[str, None] = {}
    for _ in range(_MAX_PASSES):  # A replacement can bring a secret within reach of a bounded pattern.
        spans = [*_private_keys(text), *_tokens(text), *_named(text), *(_personal(text) if personal else ())]
        if not spans:
            break
        pieces, done = [], 0
        for start, end, kind in sorted(spans, key=lambda span: span[0]):
            if start >= done:
                pieces += [text[done:start], f"{_MARK}{kind}]"]
                kinds[kind] = None
            pieces += re.findall(r"\r?\n", text[max(start, done) : end])
            done = max(done, end)
        text = "".join([*pieces, text[done:]])
    return text, list(kinds)


@cache
def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source)


def _places(text: str, literal: str) -> Iterator[int]:
    at = text.find(literal)
    while at >= 0:
        yield at
        at = text.find(literal, at + len(literal))


def _private_keys(text: str) -> Iterator[Span]:
    for at in _places(text, "PRIVATE KEY"):
        start = text.rfind("-----BEGIN ", max(0, at - 30), at)
        header = _pattern(_KEY_HEADER).match(text, at) if start >= 0 else None
        if header and (body := _pattern(_KEY_BODY).match(text, header.end())):
            yield start, body.end(), "private-key"


def _tokens(text: str) -> Iterator[Span]:
    for kind, literal, rest in _TOKENS:
        if literal not in text:
            continue
        lead = _LEADS.get(literal)
        # Starting with the literal lets the engine skip ahead; the boundary is checked behind it.
        boundary = "" if lead else f"(?<={_STARTS_A_WORD}{re.escape(literal)})"
        if kind == "jwt":
            boundary += "(?<![_-]eyJ)"
        for found in _pattern(f"{re.escape(literal)}{boundary}{rest}").finditer(text):
            start = found.start()
            if lead:
                if not (before := _pattern(f"{lead}$").search(text, max(0, start - 10), start)):
                    continue
                start = before.start()
            yield start, found.end(), kind


def _named(text: str) -> Iterator[Span]:
    # Only ASCII letters are lowered, so that positions stay the same.
    lower = text.lower() if text.isascii() else text.encode(errors="replace").lower().decode()
    for kind, literal, source in _SETTINGS:
        done = 0
        for at in _places(lower, literal) if literal in lower else ():
            if at >= done and (found := _pattern(source).match(text, at)):
                done = found.end()
                if not _pattern(_PLACEHOLDER).search(found["it"]):
                    yield *found.span("it"), kind
    for word in _WORDS:
        done = 0
        for at in _places(lower, word) if word in lower else ():
            if (
                at >= done
                and (found := _pattern(_ASSIGNED).match(text, at))
                and (span := _assigned(text, found))
            ):
                done = span[1]
                yield span


def _assigned(text: str, found: re.Match[str]) -> Span | None:
    """The value of a named setting, if it is a secret rather than code, prose or a stand-in."""
    quoted = found["quoted"] is not None
    value = found["quoted"] if quoted else re.split(r"[&;,](?=\w+=)", found["bare"])[0].rstrip(".,;:)]}")
    start = found.start("quoted" if quoted else "bare")
    if len(value) < 4 or _MARK in value or _pattern(_PLACEHOLDER).search(value):
        return None
    before, word = text[max(0, found.start() - 24) : found.start()], found["word"].lower()
    if word in ("password", "passwd", "passphrase", "passcode", "secret") or (
        word in ("pass", "pwd") and before[-1:] in ("_", ";")
    ):
        secret = _is_password(value, quoted, found)
    elif word == "key" and not _pattern(_SECRET_KEY).search(before):
        secret = before[-1:] == "_" and found["word"].isupper() and _is_random(value, 20)
    else:
        secret = _is_random(value, 8 if quoted or found["sign"] == "=" else 16)
    kind = "password" if word.startswith("p") else "secret"
    return (start, start + len(value), kind) if secret else None


def _is_password(value: str, quoted: bool, found: re.Match[str]) -> bool:
    if _pattern(_NOT_A_PASSWORD).match(value):
        return False
    sign = found["sign"].strip()
    if quoted and sign:
        return " " not in value or found["word"].lower() == "passphrase" or found["word"].isupper()
    if found["sign"] == "=" and found["word"].isupper():  # A shell variable.
        return not re.search(r"^[A-Za-z_.]+[(\[]", value)
    if _pattern(_CODE).match(value) and not value.isalnum():
        return _is_random(value, 8) or (value[-1] == "!" and any(map(str.isdigit, value)))
    unusual = re.search(r"[A-Za-z].*\d|\d.*[A-Za-z]|\w[!@#$%^&*]\w|^\d{6,}$", value)
    return bool(unusual) and len(value) >= 6


def _is_random(value: str, shortest: int) -> bool:
    """Whether a value looks drawn rather than written."""
    if len(value) < shortest or not _pattern(r"(?a)[\w+/=.~!@#$%^&*:|-]+$").match(value):
        return False
    runs = _pattern(r"[A-Z]?[a-z]+|[A-Z]+|\d+").findall(value)
    letters = sum(map(len, runs))
    has_digit = any(map(str.isdigit, runs))
    return len(runs) >= 4 and letters / len(runs) < (3.6 if has_digit else 2.8)


def _personal(text: str) -> Iterator[Span]:
    if "@" in text:
        yield from ((*found.span(), "email") for found in _pattern(_EMAIL).finditer(text))
    yield from ((*found.span(), "phone") for found in _pattern(_PHONE).finditer(text))
