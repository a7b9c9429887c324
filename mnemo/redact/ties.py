"""The value that is tied to a telling name: assigned, passed, paired with it in a record, or stated in a sentence.

Each tie is a pattern from the end of the name, and a rule for how much the value must look like a secret there.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mnemo.redact.clues import line_before, pattern
from mnemo.redact.names import Name, Tells
from mnemo.redact.values import LONGEST_JUDGED, Look, is_code, is_pretend, is_public, look_of


class _Tie(NamedTuple):
    name: Name
    before: str
    """The name's line, up to the name."""
    link: re.Match[str]
    """What stands between the name and the value."""
    value: str
    quote: str
    after: str
    """The start of the rest of the value's line."""


_QUOTED = r"""(?:[bru@LN]|\$(?='))?(?P<quote>"{3}|\\?["'`])(?P<quoted>(?:(?!(?P=quote))(?:[^\\\n]|\\.))++)(?P=quote)"""
_BARE = r"""(?:[!#-%(-+\--:=-\[\]-_a-~À-ԯ]|[&;,](?![\w ]{1,40}=|\s)|<(?!/|br))"""
_VALUE = rf"""{_QUOTED}|["'“‘«]?(?P<bare>{_BARE}{{1,{LONGEST_JUDGED}}}+)"""
_CLOSER = r"""(?:\\?["'`])?[\])]?\*{0,2}"""
_GAP = r"[ \t]{0,40}+"

_ASSIGNED = rf"""(?x) {_CLOSER}
    (?: :[ ]?[&'\w.\[\]<>?| ]{{1,30}}?(?=[ ]=) | :[ ]?[Ss]tr(?:ing)? | [ ](?:[Aa]s[ ])?[Ss]tring | \[\d*\] )?
    {_GAP} (?P<sign> := | => | [?+]= | \|\|=? | \?\?=? | \?: | <- | -> | → | :- | [=:：](?![=:]) | ===? | <<< | %3[Dd] )
    (?:(?:\*\*|</\w{{1,6}}>)(?=[ ]))? {_GAP}
    (?: \{{?\s{{1,40}}+["']?(?i:value|default)["']?[ ]?[:=][ ]? | [!&]\w{{1,20}}[ ] )?
    (?: (?P<block>[|>][+-]?|<<[-~]?['"]?\w+['"]?|"{{3}})? [(\[\\]? (?P<below>\r?\n{_GAP}) (?:-[ ])? )?
    (?: (?:new[ ])? [\w.:\[\]]{{0,30}}? (?i:secret|str|string|some|byte|from|sensitive|of|field)
        \((?:default=)?(?=b?["'`])
      | [\[(](?=["']) )?"""
_SPACED = rf"""(?:["'](?=[ ]["']))?[ \t]{{1,40}}+(?:\\\r?\n{_GAP})?"""
_ARGUMENT = r"""(?x) (?: \\?["']\]?\)?[ ]?,\s{0,40}+(?:default\w{0,6}[ ]?[=:][ ]?)? | ["']\]?\)[ ](?:or|\{)[ ]
    | (?:["']\]?["']?\){1,2})?\.(?:fill|type|send_?[kK]eys|unwrap_or|orElse|default|value)\(
    | \([ ]? ) (?=b?\\?["'`])"""
_ELEMENT = r"""(?:["'][^<>\n]{0,60})?>(?:\s{0,40}(?:<!\[CDATA\[|<[Vv]alue>))?\s{0,40}+(?=[^<\s]{1,4096}+\s{0,40}</)"""
_PAIRED = rf"""(?x) (?:(?![Nn]ame["']?[=:]|\n\s{{0,40}}-[ ]|\n\n|}}|/>|<\w+[ ]\w+=|;)[\s\S]){{1,160}}?
    (?: (?:[Vv]alue|VALUE|[Dd]efault)\\?["']?{_GAP}[=:]>? | <(?:[\w-]{{0,12}}[Vv]alue|string)> ) {_GAP}"""
# Read backwards from the name, which is far quicker than a search: `name: `, `"Key": "/app/`, `variable "`.
_IN_A_RECORD = r"""(?i)[\w/:]*(?:["']?\\? ?(?:[=:>]|>=)|" ) {0,12}["']?\\?(?:eman|yek|di|epyt|elbairav)"""
_DEFAULT = r""":\r?\n(?: {1,40}\w{1,20}: [^\n]{1,100}\n){1,4}? {1,40}(?i:value|default): """
_OPTION = r"""(?:[^\n|;&]|(?<=\\)\n){0,160}? -(?:-value|-body|-secret-string|-data|b)[ =]"""
_CELL = r"""[`*:]{0,3} {0,40}+(?:[|│] {0,40}+(?=[^\s|]{1,200}+ {0,40}+[|│])|</t[dh]>\s{0,40}<td>|\.{3,40} )"""
_STATED = rf"""(?x) {_CLOSER} (?:[ ]\([^()\n]{{1,40}}\)|[ ]\d\d?)?
    (?P<about>[ ](?:for|of|on|to|in|at|from|we|I|you|that|has|was|got|might|should|will|must|für|de|do|da|du|para|для)
        (?:[ ][^\s:=]{{1,40}}+){{0,8}}?)??
    (?: (?: [ ](?:is|was|are|be|becomes|remains|ist|lautet|es|est|é|[-–—=]) | ['’]s | (?:['’]s[ ]been[ ]\w{{1,9}})?
          [ ](?P<to>to|as) )
        (?:[ ](?:now|still|just|currently|always|simply|literally|set[ ]to|changed[ ]to))? :?[ ]
      | :[ ] | [ ]?[是为は는][:：]?[ ]? ) (?:\*\*)?"""
_SETS_IT = (
    r"(?:\b(?:ENV|ARG|setx?|setenv|SET|config|privilege \d+|login \S+|user(?:name)? (?!and|or)\S+)"
    r"|#define| -[-\w]+) $"
)
_TOO_WEAK_FOR_A_KEY = r"(?i).{0,6}$|\d{0,9}$|[\w,-]*(?:key|token)\d?$"


def tied_value(text: str, name: Name) -> tuple[int, int] | None:
    before = line_before(text, name.start)
    for source, least in _ties(name, before, text[name.end : name.end + 1]):
        link = pattern(source).match(text, name.end)
        found = link and pattern(_VALUE).match(text, link.end())
        if not link or not found:
            continue
        start, end = found.span("quoted") if found["quote"] else _trimmed(text, *found.span("bare"))
        value, after = text[start:end], end + len(found["quote"] or "")
        if not (look := look_of(value)) or (found["quote"] in (None, "`") and is_code(value)):
            continue
        rest = text[after : after + 40].partition("\n")[0].rstrip()
        if look >= least(_Tie(name, before, link, value, found["quote"] or "", rest)) and _fits(
            name, value, look
        ):
            whole = found["bare"] and pattern(f"{_BARE}*+").match(text, start)
            return _trimmed(text, *whole.span()) if whole else (start, end)
    return _value_first(text, name, before)


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    return start, start + len(text[start:end].removesuffix("]]>").rstrip(".,;:)]}").removesuffix("**"))


def _fits(name: Name, value: str, look: Look) -> bool:
    """Whether a value could be this name's secret, and is not its label, a mock or an id."""
    if look >= Look.HASH:
        return name.tells >= Tells.KEY or (len(value) >= 16 and not is_public(value) and "\\" not in value)
    if name.tells is not Tells.PASSWORD and (is_pretend(value) or pattern(_TOO_WEAK_FOR_A_KEY).match(value)):
        return False
    if look is not Look.NAME:
        return True
    if " " in value:  # A passphrase, unlike a message.
        return value.islower() and not pattern(
            r"pass|secret|\b(?:the|is|to|be|not|a|or|of|in)\b|[^\w ]"
        ).search(value)
    is_label = pattern(r"(?i)passw|secret|key|token").search(value) and not pattern(r"\d\d").search(value)
    is_reference = pattern(r"[A-Z\d]+(?:_[A-Z\d]+)+$|[\w.-]+[/:][a-z]").match(value)
    return not is_reference and (not is_label or (name.text.isupper() and not value.isalpha()))


def _ties(name: Name, before: str, following: str) -> Iterator[tuple[str, Callable[[_Tie], Look]]]:
    yield _ASSIGNED, _when_assigned
    if following in (" ", "\t", '"', "'"):
        yield _SPACED, _when_spaced
    if following in ('"', "'", "\\", "(", "."):
        yield _ARGUMENT, _when_argument
    elif following == ":" and not before.strip():
        yield _DEFAULT, _when_certain
    if "<" in before:
        yield _ELEMENT, _when_certain
    if pattern(_IN_A_RECORD).match(before[::-1]):
        yield _PAIRED, _when_certain
    if following == " " and (" set " in before or "--name" in before or name.text.lower() == "secret"):
        yield _OPTION, _when_certain
    if following in (" ", "`", "*", ":", "<", "|"):
        yield _CELL, _when_loose
    yield _STATED, _when_stated


def _certain(name: Name) -> Look:
    """The least that a value must be when it is certainly a literal given to this name."""
    if name.tells is Tells.LITTLE:
        is_often_an_id = name.text.lower() in ("key", "keys", "auth") or pattern(
            r"(?i)sess|account|signature"
        ).search(name.text)
        return Look.RANDOM if is_often_an_id else Look.HASH
    if name.tells is Tells.PASSWORD or (name.tells is Tells.SECRET and name.text.isupper()):
        return Look.NAME
    return (
        Look.WORD if name.tells is Tells.SECRET or name.text.endswith(("API_KEY", "TOKEN")) else Look.CHOSEN
    )


def _when_certain(tie: _Tie) -> Look:
    return _certain(tie.name)


def _when_loose(tie: _Tie) -> Look:
    if tie.name.tells is Tells.LITTLE:
        return _certain(tie.name) if tie.name.text.isupper() else Look.RANDOM
    return Look.HASH if tie.name.tells is Tells.KEY else Look.CHOSEN


def _when_setting(tie: _Tie) -> Look:
    """An unquoted value in a settings file, which might also be the name of a variable or a remark."""
    if tie.name.tells is not Tells.PASSWORD:
        return max(_certain(tie.name), Look.WORD if tie.name.text.isupper() else Look.CHOSEN)
    return (
        Look.NAME
        if pattern(r"[a-z]+(?<!ed)(?<!ing)$|[a-z]+(?:-[a-z\d]+){2,}$").match(tie.value)
        else Look.WORD
    )


def _when_assigned(tie: _Tie) -> Look:
    name, sign = tie.name, tie.link["sign"]
    ends_line = not tie.after or tie.after.startswith(" #")
    if tie.link["below"] and tie.after.strip(",;)+ }]"):
        return Look.RANDOM
    if sign in ("->", "→", "==", "==="):
        return _when_loose(tie)
    if tie.quote:
        return _when_setting(tie) if tie.quote == "`" and sign == ":" else _certain(name)
    is_tight = tie.link[0] in ("=", ":-")
    if is_tight and (name.text.isupper() or name.text[0] == "-" or tie.before.endswith((";", "&", "?"))):
        return min(_certain(name), Look.HASH) if tie.before.endswith(("&", "?")) else _certain(name)
    if tie.link["below"]:
        return _when_setting(tie) if tie.link["block"] else max(_when_setting(tie), Look.WORD)
    if ends_line and not tie.before.strip(" \t-*" if sign == ":" else ""):
        return _when_setting(tie)
    is_password = name.tells is Tells.PASSWORD or (
        name.text in ("pass", "Pass") and "user" in tie.before.lower()
    )
    if is_password and (is_tight or sign in ":：") and "(" not in tie.before:
        return (
            Look.WORD
            if ends_line or (is_tight and tie.after[:2] != ", " and tie.after[0] in " ,")
            else Look.CHOSEN
        )
    return max(_certain(name), Look.CHOSEN) if is_tight else _when_loose(tie)


def _when_spaced(tie: _Tie) -> Look:
    name, before = tie.name, tie.before
    starts_line = not before.strip()
    if tie.quote in ("'", '"') and (
        name.text[0] == "-" or name.text.isupper() or starts_line or " set " in before
    ):
        return _certain(name)
    if name.text[0] == "-":
        return (
            max(_certain(name), Look.WORD) if pattern(r" [a-z]|\.").match(tie.after) else _when_setting(tie)
        )
    is_set = not tie.after and pattern(_SETS_IT).search(before)
    if not tie.after and (is_set or (starts_line and name.text[0].islower())):
        return max(_when_setting(tie), Look.NAME if is_set else Look.WORD)
    if name.tells is Tells.PASSWORD:
        return Look.CHOSEN if tie.after else Look.WORD if " -" in before else Look.CHOSEN
    return Look.HASH if name.tells >= Tells.KEY and len(tie.value) > 15 else Look.RANDOM


def _when_argument(tie: _Tie) -> Look:
    if tie.link[0].startswith("("):  # `setPassword("…")` gives one, but `getPassword("…")` names a user.
        gives = pattern(r"(?i)(?:.*\.)?(?:set|with)?_?(?:password|passwd)(?:\w*\.(?:fill|type))?$").match(
            tie.name.text
        )
        return Look.WORD if gives else _when_loose(tie)
    in_call = pattern(r"""\w\( ?\\?["'][#\w\[=:]*$""").search(tie.before) and tie.after.strip()[:1] in (
        ")",
        "}",
    )
    return (
        max(_certain(tie.name), Look.NAME if tie.name.text.isupper() else Look.WORD)
        if in_call
        else _when_loose(tie)
    )


def _when_stated(tie: _Tie) -> Look:
    name, link = tie.name, tie.link
    is_moved = link["to"] and not pattern(r"(?i)\b(?:(?:re)?set|chang|updat|rotat)").search(
        tie.before + link[0]
    )
    if is_moved or name.tells is not Tells.PASSWORD:
        is_secret = name.tells is Tells.SECRET and not is_moved
        return Look.CHOSEN if is_secret else max(Look.HASH, _when_loose(tie))
    if tie.quote in ("'", '"'):
        return Look.NAME
    ends_clause = not tie.after or pattern(
        r"[.,;)]| (?:(?:and|but|for|now|on|until|if|last|this|so|in|by)\b|\w*day\b|[-–—(])"
    ).match(tie.after)
    return Look.WORD if tie.quote or (ends_clause and tie.value.islower()) else Look.CHOSEN


def _value_first(text: str, name: Name, before: str) -> tuple[int, int] | None:
    """A record that gives the value before the name, as sorted or generated JSON and XML may."""
    if not before.rstrip('" =:').lower().endswith(("name", "key")):
        return None
    found = pattern(
        r"""(?i)(?:\{\s*"|- |<\w+ )value"?[=:] ?"?([^\s"]+)"?,?\s+"?(?:name|key)"?[=:] ?"?$"""
    ).search(text, max(0, name.start - 300), name.start)
    if found and (look := look_of(found[1])) >= _certain(name) and _fits(name, found[1], look):
        return found.span(1)
    return None
