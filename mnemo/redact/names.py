"""Find the names that tell of a secret, in any case style and with the telling word anywhere in them."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from mnemo.redact.clues import FOREIGN_KEYS, FOREIGN_PASSWORDS, pattern, vocabulary
from mnemo.redact.values import words_of


class Tells(IntEnum):
    """What a name says of its value."""

    NOTHING = 0
    LITTLE = 1
    """`key`, `auth` or `session` alone, which mostly name something else."""
    KEY = 2
    """A key or token, which is seldom words."""
    SECRET = 3
    """A secret, which may be words, but so is the name of a stored one."""
    PASSWORD = 4


class Name(NamedTuple):
    start: int
    end: int
    text: str
    tells: Tells


_PASSWORD = (
    r"(?:\w*(?:passw(?:or)?d|passwort|passphrase|passcode)s?|pwd|pw|pswd?|psk|authtok|mnemonic"
    r"|(?!by|com|sur|tres|over|under|multi|sub|en|low|high|band|one|two|first|second|single|last|ask|get|render)"
    r"[a-z]{2,12}pass|(?:db|pg|user|admin|root|ssh|store|key|smtp|ftp|sql|mysql|mail|proxy|bind|wifi|redis)pwd?"
    r"|masterauth)$"
)
_KEY = (
    r"(?:\w*token|tokens|\w*(?:api|access|secret|private|priv|auth|app|license|master|preshared)keys?"
    r"|credentials?|creds?|bearer|authorization|pepper|jwt|hmac|(?:php|j)?sess(?:ion)?id)$"
)
_HINTS = vocabulary(
    "key keys auth cookie session salt seed otp totp license licence signature sig login pass pin secrets "
    "account wifi logon unlock"
)
_BEFORE_A_SECRET_KEY = vocabulary(
    """api access secret private priv auth account app application client signing sign encryption encrypt crypto
    master license licence service subscription admin shared session deploy hmac aes jwt root server webhook
    write ingest integration consumer product activation recovery unseal role storage security live developer"""
)
_BEFORE_A_PLAIN_KEY = vocabulary(
    """public pub publishable primary foreign cache sort partition idempotency unique index row object map lookup
    recv ssh host page next continuation cursor design cancellation lock dedup routing site gpg pgp input output"""
)
_BEFORE_A_SWITCH = vocabulary(
    "max min num total has is use no show hide enable forgot pull tls existing first second single"
)
# After the telling word, these make the name one of something about the secret.
_OPAQUE = vocabulary(
    "id ids hash hashed sha digest checksum fingerprint address arn cid ref version chars pattern"
)
_ABOUT = _OPAQUE | vocabulary(
    """file files filename path dir name names url uri endpoint type kind length len size count limit ttl expiry
    expires expiration timeout lifetime age label field prompt hint header prefix suffix format regex policy
    algorithm alg method mode provider store manager env var enabled required error message usage index scope
    issuer audience domain host port user username email region bucket table column param cmd command helper class
    input placeholder stdin epoch"""
)
_IDS = vocabulary(
    "sub login commit revision uuid public pub pubkey etag nonce session branch checkpoint integrity plan tier"
)
_QUALIFIERS = vocabulary(
    """prod production staging stage dev test live local old new backup readonly ro rw admin root primary secondary
    replica master slave next value plain plaintext default previous current key base confirmation db"""
)
_NO_PRODUCTS = _BEFORE_A_PLAIN_KEY | vocabulary("the a an this that each every no one any if use add fix")
_FOREIGN = dict.fromkeys(FOREIGN_PASSWORDS, Tells.PASSWORD) | dict.fromkeys(FOREIGN_KEYS, Tells.KEY)
_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_IN_A_NAME = _LETTERS + "0123456789_.-"
_REACH = 64


def name_at(text: str, at: int, literal: str) -> Name:
    """The whole name around a telling word."""
    if literal in _FOREIGN:
        return Name(at, at + len(literal), literal, _FOREIGN[literal])
    if literal[0] == " " or literal.endswith(" code"):  # It begins with the end of the word before.
        at += literal.index(" ") + 1
    behind = text[max(0, at - _REACH) : at]
    rest = behind.rstrip(_IN_A_NAME)
    start = at - len(behind) + len(rest)
    found = pattern(r"(?ai)(?:log|sign|logged) in(?:to)?\b|\w+(?:[.-]\w+)*").match(text, at, at + _REACH)
    end = found.end() if found else at
    if rest.endswith("\\") and text[start] in "nrt":
        start += 1
    words = text[max(0, start - 14) : start - 1] if start and text[start - 1] == " " else ""
    name = text[start:end]
    return Name(start, end, name, _tells(name, words[len(words.rstrip(_LETTERS)) :]))


@lru_cache(maxsize=4096)
def _tells(name: str, word_before: str) -> Tells:
    if name in ("-pass", "--pass"):
        return Tells.PASSWORD
    if " " in name:
        return Tells.LITTLE
    words = words_of(name)
    if len(words) > 12 and len(name) < 3 * len(words):
        return Tells.NOTHING  # A stretch of base64 that spells `pw` by chance.
    best = Tells.NOTHING
    is_products = word_before[:1].isupper() and word_before.lower() not in _NO_PRODUCTS
    if name == "key" and (is_products or word_before in ("my", "our")):
        return Tells.KEY
    word_before = word_before.lower()
    for at, word in enumerate(words):
        before = words[at - 1] if at else word_before
        tells = _word_tells(word, before, joined=at > 0, shouted=name.isupper())
        after = [it for it in words[at + 1 :] if not it.isdigit()]
        ends = {*after[:1], *after[-1:]}
        if (word, *after) == ("secret", "id"):  # Vault's name for a password.
            tells = Tells.LITTLE
        elif ends & _OPAQUE:
            continue
        elif not _QUALIFIERS.issuperset(after):
            is_about = word in ("auth", "salt", "cookie", "jwt") or not _ABOUT.isdisjoint(ends - {"user"})
            tells = min(tells, Tells.LITTLE if is_about else Tells.KEY)
        best = max(best, tells)
    return best


def _word_tells(word: str, before: str, *, joined: bool, shouted: bool) -> Tells:
    if pattern(_PASSWORD).match(word) or (word == "pass" and joined):
        return Tells.KEY if joined and before in _BEFORE_A_SWITCH else Tells.PASSWORD
    if (joined and before in _BEFORE_A_SWITCH) or (
        before in _BEFORE_A_PLAIN_KEY and word.startswith(("key", "token"))
    ):
        return Tells.NOTHING
    if word == "code":
        return (
            Tells.SECRET if before in ("access", "recovery", "backup", "activation", "pin") else Tells.NOTHING
        )
    if word.endswith("secret"):
        return Tells.SECRET
    if word in ("key", "keys") and before in _BEFORE_A_SECRET_KEY:
        return Tells.KEY
    if word == "pat":  # A personal access token, or in a name more often a pattern.
        return Tells.LITTLE if joined else Tells.KEY
    if pattern(_KEY).match(word) or (word in ("auth", "salt", "cookie") and joined and shouted):
        return Tells.KEY
    return Tells.LITTLE if word in _HINTS else Tells.NOTHING


def names_something_else(word: str) -> bool:
    """Whether a word says that the value after it is an id, a hash, a user or the like."""
    return word in _ABOUT or word in _IDS
