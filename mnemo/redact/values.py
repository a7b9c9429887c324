"""Judge a value by itself: was it drawn at random, chosen as a password, or is it a name or a stand-in?"""

from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

from mnemo.redact.clues import pattern, vocabulary


class Look(IntEnum):
    """How much a value looks like a secret. The more its place says, the less a rule asks of it."""

    STAND_IN = 0
    """A placeholder, a variable, a path, an address, a reference to an issue, or a word such as `none`."""
    NAME = 1
    """An everyday word, several words joined, a region, a version or a technical term."""
    WORD = 2
    """Letters that could be a password: an unusual word, or four or more with hyphens."""
    CHOSEN = 3
    """What people pick: a word with digits or symbols."""
    HASH = 4
    """Long hexadecimal or a UUID, which is as likely to be an id as a key."""
    RANDOM = 5


LONGEST_JUDGED = 200
"""A value is judged by this many of its first characters."""

# Each letter, then those that often follow it in English words and identifiers.
_FOLLOWERS = {
    letters[0]: letters[1:]
    for letters in vocabulary(
        """abcdfghiklmnprstuvwxyz babeijlorstuy cacehikloprstuy dadegilorsuvy eabcdefghiklmnpqrstuvwxy
        faefilorstuy gaeghilnorsu haeimnortuy iabcdefgklmnoprstvxz jaeosu kaeinsu ladefiklopstuvy mabeilmopsuy
        nacdefgiklmnopstuvy oabcdfgiklmnoprstuvwxy padehiloprstuy qu rabcdefgiklmnoprstuvy sacehiklmnopstuwy
        tacehiloprstuwy uabcdefgilmnprst vaeio waehinors xaceipt yaelmnops zaeio"""
    )
}
_STAND_IN = r"""(?ix)
    ^(?: %\w+%$ | %\W*\w?\W*$ | %\(\w+\) | %[sdvq]\W | \$\d$ | v?\d+\.\d+\.\d | 0x[a-f\d]{1,16}$ | [\d,.]{1,5}%?$
       | \w+:// | (.{1,3})\1+$ | (.)\2{11} | \W+$ | (?:arn|urn|op|vault):
       | [<{\[(]+ (?: [a-z_ .:|/'-]*\d{0,3}[a-z_ -]*[>}\])]+\W* | (?-i:[a-z_.-]{1,9}|[A-Z_]+) ) $
       | <[\w .-]+> | <[a-z]+\d*$ | __\w+__$ | @\w+@$
       | \$(?:\d[aby]?|argon2\w*|scrypt|pbkdf2[\w-]*)\$ | enc[\[(] )
    | \$\{[\w{!] | \{\{[ .$-]*[a-z_]{2} | \#\{\w | \$\([a-z_]{2} | \{[a-z_.]*\} | <[a-z_ -]{3,}> | <%=
    | \.\.\. | … | \*{3} | •• | xxxx | redacted | placeholder | (?:^|[_\W])(?:your|insert)[_\W] | [_-]here$
    | (?-i:Your[A-Z][a-z]{2}) | ^%\w+%/
    | ^//\$[a-z_]+[/:] | ^(?:\w+=)?(?:\$(?-i:[a-z]+_[a-z\d_]+|\d))+$
    | \]\((?:http|\.{0,2}/|\#[a-z]) | ^\W*(?:(?:GHSA|CVE|RUSTSEC|PYSEC)-\w{4}- | (?:PR|MR|GH|issue|bug)\#\d+\W*$)
"""
_PATH = r"""(?ix) (?:\.{0,2}/|~/|[a-z]:\\)[\w .@-]+(?:[/\\][\w .@*-]*)*$
    | [\w./-]+\.(?:py|[cm]?[jt]sx?|go|rs|rb|md|txt|json|ya?ml|toml|env|html|pem|key|crt|pub|sh|p12|jks|conf)
      (?::[\d-]+|\#[\w-]+)?$
    | [\w.+-]+@[a-z][a-z\d.-]+\.[a-z]{2,6}$"""
_TERM = r"""(?ix) (?:
    (?:[bs]crypt|argon2|pbkdf2|sha-?\d|md5|base\d\d|utf-?\d|aes-?\d|oauth|varchar|rsa-?\d|ed25519|x25519|secp\d
      |x\.?509|[hre]s(?:256|384|512)|u?int\d|float\d|bytes\d|[iu](?:8|16|32|64)\b|pkcs|bip-?\d|blake\d|chacha|ipv\d
      |1password|auth0|web3|k8s|k3s|i18n|e2e\b|ec2|s3\b|2fa|fido2|tls-?v?\d|win32|x86|arm64|amd64|python\d|rfc-?\d
      |hkdf|hmac|iso-?\d|libp2p|log4j|neo4j|route53)[\w.+/-]*
    | \d+-?(?:[a-z]{1,2}|(?:bit|byte|char|day|hour|min|digit|word|sec|week|month|year)[a-z-]*)
    | (?-i:[A-Z]{2,8})-\d+ | [v^~#]?\d+(?:[.:/-]\d+)+(?:[-+T][\w.:]+)? | \(?[v#]\d{1,6} | \d{1,5}
    | (?=.*[a-f])[a-f\d]{7,11} | [\w.-]+/[\w.-]+\#\d+
    )$"""
# Participles, adverbs and most adjectives go by their ending.
_EVERYDAY = r"""(?x) .{0,6}$ | .{0,8}(?:er|s|en|al|ic)$
    | .*(?:ed|ing|ly|[ai]ble|ive|ent|ant|ous|ory|ary|ful|less|[st]ion|ness|ity|ate|where|case|text|space|side|rect
         |nown|que|lete|plex|fore|self|ough|ward|safe|most|ady|ause|licit|nce|ure|ault|cal|nal|ters|meric)$"""
# Random, but meant to be seen: ids with a prefix, content addresses, public keys, wallets, hosts, pods and paths.
_PUBLIC = r"""(?x)
      (?:toolu|msg|req|call|cus|sub|price|acct|evt|pi|ch|pk|user|org|run|wf|proj|task|file|sha\d+|i|vpc|sg)[_-]
    | Qm\w{44}$ | baf[kyz] | k51 | 12D3Koo | AAAA[BCE] | 0x\w{40}$ | 0[0-9A-HJKMNP-TV-Z]{25}$ | [CUTDW]0[0-9A-Z]{7,9}$
    | .*(?: \.[a-z]{2,4}(?:[/\#]|$) | -[a-f\d]{8,10}-[a-z\d]{5}$ | @v?\d+\. | \d{4}-\d\d-\d\d )
    | [~.@] | --[a-z]{2} | (?:/|[a-z._-]{3,}/)[a-z._-]{3,}[/@]"""
_CLEARLY_CHOSEN = r"""(?x) (?![a-f\d]+$|[a-z@*&]+$) (?=.*[A-Za-z]{2})
    (?: .*[A-Za-z\d][!@$%^&*\#]+[A-Za-z\d] | .*\d[^\d]*[!@\#$%*]$ | .*[A-Za-z][013-5][a-z]+\d*[a-z]
      | [A-Z][a-z]{3,}\d{4}$ )"""
_UUID = r"(?i)[a-f0-9]{8}(?:-[a-f0-9]{4}){4}[a-f0-9]{8}$"
# A value made of these words alone says that there is a secret, or none, without being one.
_EMPTY_WORDS = vocabulary(
    """password passwd passphrase pass pwd pw secret secrets token tokens key keys api apikey credential credentials
    auth access refresh client private bearer jwt user username admin root db database app my the a an some new old
    current test testing example sample dummy fake mock demo dev local default foo bar baz change me changeme
    changeit replace todo tbd none null nil true false yes no on off undefined str string bytes bool boolean int
    number object any unknown required optional empty hidden masked text value name id invalid valid wrong bad
    postgres mysql redis guest minioadmin this in for production not set unset n env
    include omit same origin inherit read write"""
)
_PRETEND_WORDS = vocabulary("test example sample dummy fake mock invalid change")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """The words and numbers of a name in any case style, in lower case."""
    return tuple(map(str.lower, pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(name)))


def look_of(value: str) -> Look:
    return _look_of(value[:LONGEST_JUDGED]) if len(value) > 3 else Look.STAND_IN


@lru_cache(maxsize=4096)
def _look_of(value: str) -> Look:
    if value.lower() in _EMPTY_WORDS or pattern(_STAND_IN).search(value):
        return Look.STAND_IN
    if pattern(r"(?i)(?:0x)?(?=.*[a-f])(?=.*\d)[a-f\d]{12,}$").match(value) or pattern(_UUID).match(value):
        return Look.HASH if len(value) >= 20 else Look.CHOSEN
    words = words_of(value)
    drawn = _is_drawn(value, words)
    if pattern(_PATH).match(value) and not (drawn and pattern(r"/[A-Za-z\d+/]{19,}$").match(value)):
        return Look.STAND_IN
    if drawn and not pattern(r"\$[A-Z_\d]+$").match(value):
        return Look.RANDOM
    if pattern(r"(?:\|?\$[A-Z_][A-Z_\d]*)+$|\$(?:[a-z_][a-zA-Z_.:>-]*\d?)$").match(value):
        return Look.STAND_IN
    if _EMPTY_WORDS.issuperset(words) and pattern(r"[\w ./-]+[?:]?$").match(value) and words:
        return Look.STAND_IN
    return _look_of_written(value, words)


def _look_of_written(value: str, words: tuple[str, ...]) -> Look:
    if " " in value or pattern(_TERM).match(value):
        return Look.NAME
    if value.isalpha() and value[1:].islower():
        return Look.NAME if pattern(_EVERYDAY).match(value) or not value.isascii() else Look.WORD
    if is_phrase(value):
        return Look.WORD
    if pattern(r"[A-Za-z]{4,}[_-](?:\d{4}|[A-Za-z]+\d{2,})!?$|(?:[A-Z][a-z]+[_.-]){1,4}\d{2,}$").match(value):
        return Look.CHOSEN  # `Winter_2025` and `Blue-Falcon-77`, unlike `us-east-1`.
    parts = pattern(r"[\W_]+").split(value)
    if len(words) >= len(parts) + 3 and len(value) < 3 * len(words):
        return Look.CHOSEN  # Too many changes of case for a name.
    is_name = pattern(
        r"""[\W_]*(?:[^\W\d]+|[\w.:/'-]*[_.:/'=+-][\w.:/'=+-]*)[^\w!]*$|\w*[a-z]V\d$|Test[A-Z]\w+$"""
    )
    return Look.NAME if is_name.match(value) or not value.isascii() else Look.CHOSEN


def _is_drawn(value: str, words: tuple[str, ...]) -> bool:
    if len(value) < 8 or " " in value or not value.isascii():
        return False
    parts = pattern(r"[_.:/-]").split(value)
    longest = max(parts, key=len)
    if len(longest) < 16 and any(
        len(part) > 3 and part[0].isalpha() and pattern(_TERM).match(part) for part in parts
    ):
        return False
    in_groups = len(parts) > 2 and len(longest) > 3 and len(set(map(len, parts[1:]))) == 1  # A licence key.
    if not (in_groups or len(longest) >= 8 or (len(value) >= 16 and len(words) >= 2 * len(parts) + 1)):
        return False
    if len(parts) > 1 and len(longest) >= 16 and _is_gibberish(words_of(longest)):
        return True  # A prefix of words may stand before the drawn part.
    return _is_gibberish(words)


@lru_cache(maxsize=1024)
def _is_gibberish(words: tuple[str, ...]) -> bool:
    """Whether under half of the letters form something that could be said."""
    letters = [word for word in words if not word.isdigit()]
    total = sum(map(len, letters))
    if total < 4 or (len(words) < 4 and total < 12):
        return False
    said = sum(len(word) for word in letters if len(word) > 2 and _can_be_said(word))
    if len(letters) == len(words) < 4:
        return said == 0
    return said < 0.5 * total or (len(words) > 7 and total < 2.4 * len(letters))


@lru_cache(maxsize=4096)
def _can_be_said(word: str) -> bool:
    rare = sum(second not in _FOLLOWERS[first] for first, second in pairwise(word))
    return rare <= (len(word) - 1) // 4


def is_clearly_chosen(value: str) -> bool:
    """Whether a value has a symbol inside or digits for letters, which few names of things have."""
    return bool(pattern(_CLEARLY_CHOSEN).match(value[:LONGEST_JUDGED]))


def is_public(value: str) -> bool:
    return bool(pattern(_PUBLIC).match(value[:LONGEST_JUDGED]))


def is_phrase(value: str) -> bool:
    """Whether a value is four or more plain words with hyphens, none of them about secrets."""
    is_joined = pattern(r"[a-z]{3,}(?:-[a-z]{3,}){3,}$").match(value)
    return bool(is_joined) and _EMPTY_WORDS.isdisjoint(value.split("-"))


def is_pretend(value: str) -> bool:
    """Whether a value says that it is made up, as `test-token-123` does."""
    return not _PRETEND_WORDS.isdisjoint(words_of(value[:LONGEST_JUDGED]))


def is_code(value: str) -> bool:
    """Whether an unquoted value is an expression: a call, an attribute, an index or a type."""
    found = pattern(
        r"[(\[{&*!@:+-]{0,3}([A-Za-z_$][\w$]*)(?:[(\[<{]|[?!]?\.[A-Za-z_(\[]|->|::|[)\]}|=,])"
    ).match(value)
    if not found:
        return False
    if pattern(r"[a-z_]{4,}=[^=]|[A-Z_]{4,}=[^=]").match(value):
        return True  # The next setting.
    plain = pattern(r"""[\w$.,:()\[\]<>{}?!&*|=/+-]+$""").match(value)
    return bool(plain) and not _is_gibberish(words_of(value[:LONGEST_JUDGED]))


def is_variable(text: str, start: int, end: int) -> bool:
    """Whether a stretch is compared unquoted, or is a name such as `password2` in a list of arguments."""
    value, before = text[start:end], text[max(0, start - 3) : start]
    if not value.isidentifier() or not value[0].islower() or before.endswith(("'", '"')):
        return False
    if before.endswith(("== ", "!= ")):
        return look_of(value) < Look.HASH
    is_numbered = pattern(r"(?i)\w{0,20}(?:passw(?:or)?d|pwd|secret)_?\d$").match(value)
    return bool(is_numbered) and text.startswith((",", ")"), end)
