"""Take secrets out of text: the one function behind everything that is stored or returned.

Each rule looks for a literal first and matches a bounded pattern only there, so the cost is linear and a
pattern is compiled only once its literal has been seen.
"""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int, str]

MARK = "[REDACTED:"
_MAX_PASSES = 8
_CLOSING = ".,;:)]}"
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
    ("mnemo-token", "mnemo_", rf"(?=[a-z_-]{{0,42}}[A-Z0-9]){_URL64}{{43}}(?!{_URL64})"),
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

# A name that holds one of these words, then the value given to it. A bare value is judged by its start.
_WORDS = ("pass", "pwd", "secret", "token", "key", "auth", "credential", "sig=", "cookie")
_BARE = r"""(?:[^\s"'`\\&;,<]|[&;,](?!\w{1,40}=)|<(?!/))"""
_ASSIGNED = rf"""(?ix)
    (?P<word> pass(?:word|wd|phrase|code)? | pwd | secret | token | key | auth | credentials? | sig | cookie )
    (?: (?:[_-]?(?:key|base|value|prod|production|staging|dev|test|live|old|new|data|\d\d?)){{0,2}}
      | (?P<suffix> _(?!(?:id|hash|sha\d*|digest|file|path|name|url|uri|type)\b)\w{{1,24}}+ ) )
    (?: \\?["'`]\]? | \*\* )?
    (?P<sign> (?::[ ]?&?(?:str|string|SecretStr))? [ \t]{{0,40}}+ (?::=|=>|[=:：](?![=:]))
        (?:\*\*[ ])? [ \t]{{0,40}}+
      | (?:[ ](?:for|of|on|to)(?:[ ][\w.@-]{{1,40}}+){{1,4}}?)? (?:[ ](?:is|was|to)(?:[ ]now)?:?|:)[ ]
      | [ ] | (?<=["']),[ ](?=["']) | >(?=[^<\s]{{1,200}}+</) | "[ ]value= | \r?\n[ ]{{1,40}}value:[ ] )
    (?: [bru]?(?P<quote>\\?["'`]) (?P<quoted>(?:(?!(?P=quote))(?:[^\\\n]|\\.))++) (?P=quote)
      | (?P<bare>{_BARE}{{1,128}}+) )
"""
_PLACEHOLDER = r"""(?ix)
    ^(?: \$[a-z_][\w.:>-]*$ | %\w+%$ | %\W*\w?\W*$ | %\(\w+\) | %s\W
       | [<{\[(] | \.{0,2}/[a-z._-]+/ | ~/ | \w+:// | (.)\1\1+$ | \W+$ )
    | \$\{ | \{\{ | \#\{ | \$\(\w | ^\w*\{\w*\} | \.\.\. | … | \*{4} | xxxxx | redacted | placeholder
    | (?:^|[_\W])(?:your|insert)[_\W] | [_-]here$
"""
_NOT_A_PASSWORD = r"""(?ix) (?:
    (?:[a-z]+_)*(?:pass(?:word|wd|phrase)?|pwd|secret|token|key)s? | none | null | true | false | undefined
    | str(?:ing)? | bytes | bool(?:ean)? | number | object | unknown | required | optional | empty | hidden
    | text | value | (?:[bs]crypt|argon2|pbkdf2|sha-?\d|md5|base\d\d|utf-?\d|aes-?\d|oauth|varchar).*
    | 1password.* | \d+-[a-z]{3}.* | (?-i:[A-Z]{2,8})-\d+ | v?\d+(?:[.-]\d+)+
    | [\w/-]+\.(?:py|[jt]sx?|go|rs|rb|md|txt|json|ya?ml|toml|env|html)(?::\d+)?
)$"""
_CODE = r"(?a)[&*!@]?[A-Za-z_$][\w$]*+(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*+)*+(?:[(\[<{].*|[!?]?)$"
_HASH_OR_UUID = r"(?i)(?:[a-f0-9]{7,12}|[a-f0-9]{40}|[a-f0-9]{64}|[a-f0-9]{8}(?:-[a-f0-9]{4}){4}[a-f0-9]{8})$"
_BEFORE_A_SECRET_KEY = (
    r"(?i)(?:api|access|secret|private|auth|account|app|client|signing|encryption|master|license|service"
    r"|subscription|admin|shared|session|deploy|ssh|hmac|aes|jwt)[ _.-]?$"
)

# Secrets known by what stands around them: kind, a lower-case literal, and a pattern from there.
_SETTINGS: tuple[tuple[str, str, str], ...] = (
    ("password", "://",
     r"""://[^\s:/"'`]{0,100}+:(?!\d{1,5}[/?#])(?P<it>[^\s"'`]{1,256}?)@"""
     r"""(?![^\s/"'`@,]{0,64}+@|\w{1,32}/\w{1,32}@[a-z])[\w\[${]"""),
    ("token", "://", r"://(?P<it>(?=[a-zA-Z_-]{0,99}\d)[\w-]{24,256})(?::[\w-]{0,20})?@\w"),
    ("token", "bearer ", r"(?i)bearer +(?P<it>(?=[a-z._~+/-]{0,99}\d)[\w.~+/-]{15,}[\w=]=?)"),
    ("token", "authorization",
     r"""(?i)\w{13}["'\]\\]{0,3} ?[:=,] ?["'\\]{0,2}"""
     r"(?:basic|token|bearer|apikey) (?P<it>[\w.~+/-]{12,}=*)"),
    ("aws-secret", "akia",
     r"AKIA[A-Z0-9]{16}(?s:.{0,60}?)(?<![\w/+])(?P<it>(?![a-f0-9]{40})[A-Za-z0-9/+]{40})(?![\w/+])"),
    ("password", "curl ",
     r"""curl [^\n]{0,300}?(?<= )(?:-u ?|--user[ =])["']?[^\s:"']{0,100}+:(?P<it>[^\s"'`]{3,256})"""),
    ("password", "mysql",
     r"""mysql(?:dump|admin)? [^\n]{0,200}?(?<= )-p["']?(?P<it>(?!\d+:)[^\s"'`]{3,256})"""),
    ("password", "sshpass ", r"""sshpass -p ?["']?(?P<it>[^\s"'`]{3,256})"""),
    ("password", "identified by ", r"(?i)identified by '(?P<it>[^'\n]{3,256})'"),
)  # fmt: skip

_KEY_HEADER = r"PRIVATE KEY(?: BLOCK)?-----"
_KEY_GAP = r"""(?:[\s"'+,>#*]|\\[rn]|(?<=\s)\d{1,6}[\t→:|]){0,80}+"""
_KEY_FOOTER = "-----END [A-Z0-9 ]{0,30}-----"
# Either all of a plain block, or the lines of one that is quoted in code, numbered or cut short.
_KEY_BODY = (
    rf"(?=[^-]{{0,200}}?[A-Za-z0-9+/]{{12}})(?:[\w\s+/=.:,\\]|-(?!-))++{_KEY_FOOTER}"
    rf"|(?:{_KEY_GAP}(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,200}}|[A-Za-z0-9+/=]{{16,}}+))++"
    rf"(?:(?:{_KEY_GAP}[A-Za-z0-9+/=]{{1,15}}+){{0,2}}{_KEY_GAP}{_KEY_FOOTER})?"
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
                pieces += [text[done:start], f"{MARK}{kind}]"]
                kinds[kind] = None
            pieces += re.findall(r"\r?\n", text[max(start, done) : end])
            done = max(done, end)
        text = "".join([*pieces, text[done:]])
    return text, list(kinds)


def safe_message(message: str) -> str:
    """An error or a warning may quote what the caller gave, secrets and undecodable bytes included."""
    return redact(message.encode(errors="replace").decode())[0]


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
    for at in _places(text, "@tcp("):  # Go's MySQL driver takes a URL without a scheme.
        found = _pattern(r"""\w(?<!REDACTED):(?P<it>[^\s:"'`]+)$""").search(text, max(0, at - 100), at)
        if found and not _pattern(_PLACEHOLDER).search(found["it"]):
            yield *found.span("it"), "password"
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
    value = found["quoted"][:128] if quoted else found["bare"].rstrip(_CLOSING)
    if len(value) < 4 or _pattern(_PLACEHOLDER).search(value) or not _is_secret(value, text, found):
        return None
    kind = "password" if found["word"][0] in "pP" else "secret"
    if quoted:
        return *found.span("quoted"), kind
    start = found.start("bare")
    whole = _pattern(f"{_BARE}*+").match(text, start)
    return start, start + len(whole[0].rstrip(_CLOSING) if whole else value), kind


def _is_secret(value: str, text: str, found: re.Match[str]) -> bool:
    before, word = text[max(0, found.start() - 24) : found.start()], found["word"].lower()
    if found["sign"] == ", " and not _pattern(r"""\(["'][\w-]*$""").search(before):
        return False  # Only a call such as `set("password", "...")` gives a value after a comma.
    in_prose = found["sign"] == " " and not before.endswith("-") and not found["word"].isupper()
    if found["suffix"] or in_prose or word in ("auth", "sig", "cookie"):
        if _pattern(_HASH_OR_UUID).match(value):
            return False
        if found["suffix"]:
            return word != "key" and _is_random(value, 16)
    if word in ("password", "passwd", "passphrase", "passcode", "secret"):
        return _is_password(value, text, found)
    if word in ("pass", "pwd") and found["sign"] != " " and not before[-1:].isalpha():
        return _is_password(value, text, found) if before.endswith(("_", ";")) else _is_random(value, 8)
    if word == "key" and not _pattern(_BEFORE_A_SECRET_KEY).search(before):
        return before.endswith("_") and found["word"].isupper() and _is_random(value, 20)
    if before.endswith("PublicKey"):
        return False
    assigned = found["sign"] == "=" or (found["quoted"] and found["sign"].strip() not in ("", ","))
    if assigned and word in ("key", "token") and _pattern(r"(?=.*\d)(?=.*[a-z])[a-z0-9-]{12,}$").match(value):
        return True
    return _is_random(value, 8 if assigned or word == "key" else 16)


def _is_password(value: str, text: str, found: re.Match[str]) -> bool:
    if _pattern(_NOT_A_PASSWORD).match(value):
        return False
    sign, shouted = found["sign"].strip(), found["word"].isupper()
    if found["quoted"] and sign != "," and (sign or shouted):
        is_label = " " in value and (not value.islower() or "password" in value or "secret" in value)
        return shouted or not is_label
    if found["sign"] == "=" and shouted:  # A shell variable.
        return not _pattern(r"[A-Za-z_.]+[(\[]").match(value)
    if _pattern(r"[a-z]+(?:-[a-z]+){3,}$").match(value):
        return True
    if _pattern(r"[a-z][a-zA-Z-]{5,}$").match(
        value
    ):  # A plain word counts where a settings file would have it.
        ends_line = text[found.end() : found.end() + 1] in ("", "\n", "\r", "<") and found["bare"] == value
        in_query = found["sign"] == "=" and found["bare"] in (value, f"{value};")
        starts_line = _pattern(r"(?m)^[\w-]*\Z").search(text, max(0, found.start() - 40), found.start())
        return in_query or (ends_line and (sign in (":", ">") or (sign == "=" and bool(starts_line))))
    if _pattern(_CODE).match(value) and not value.isalnum():
        has_digits = _pattern(r"^\w*\d\w*!$|^\w+\d{3}\w*$").search(value)
        return bool(has_digits) or _is_random(value, 8)
    unusual = _pattern(r"[A-Za-z]\W?\d|\d\W?[A-Za-z]|\w[!@#$%^&*]\w|^\d{6,}$").search(value)
    return len(value) >= 6 and (bool(unusual) or _is_random(value, 10))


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
