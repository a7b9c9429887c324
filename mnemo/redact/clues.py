"""The cheap tests that decide whether a rule is loaded, and where it looks. Most text ends here."""

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int, str]
"""Where a secret starts and ends, and its kind."""

# Every telling word holds one of these. Beside the weak ones, only an odd value can be a secret.
_STRONG = ("pass", "pw", "psw", "psk", "authtok", "secret", "mnemonic", "masterauth", "login", "logon", "log in",
           "sign in", "logged in", "wifi", "ss code", "ry code", "up code", "on code", "in code")  # fmt: skip
_WEAK = ("token", "key", "auth", "cred", "bearer", "cookie", "sess", "salt", "pepper", "seed", "hmac", "jwt", "otp",
         "licen", "signature", "sig=", "_pat", " pat ", " pat:", "account", "unlock", "_pin", "pin:", "pin=",
         "pin is")  # fmt: skip
FOREIGN_PASSWORDS = ("kennwort", "wachtwoord", "contraseña", "senha", "mot de passe", "hasło", "lösenord", "пароль",
                     "密码", "密碼", "口令", "パスワード", "비밀번호")  # fmt: skip
FOREIGN_KEYS = ("schlüssel", "clave", "ключ", "токен", "密钥", "令牌", "トークン", "apiキー")
_TELLING = _STRONG + _WEAK + tuple(filter(str.isascii, FOREIGN_PASSWORDS + FOREIGN_KEYS))
# Every secret that `logins` finds without a known program has one of these in its text.
_OF_LOGINS = ("@", "|", " -p", " -w", " -t", " -k", " /p", " /rp", "--user", ', "', ',"', ", '", ",'", ",\n", ",\r",
              "432:", ":*:", "> auth ", "_auth", "akia", "bearer ", "authorization", "identified ", "btoa(", "cookie",
              "kind: secret")  # fmt: skip

# What words and names seldom have: a digit in a long run, restless capitals, a symbol inside, a rare pair of letters,
# or three hyphens. It starts with one class of characters, which lets the engine skip ahead.
ODD = r"""(?x) [-0-9A-Z!@\#$%^&*jqvxz] (?:
      (?<=[0-9]) (?: (?<=[!-~]{7}) | (?=[!-~]{6}) | (?<=[!-~]{4})(?=[!-~]{3}) )
    | (?<=[A-Z]) (?: [a-z]{1,2}[A-Z][a-z]?[A-Z] | [A-Z][a-z]{1,2}[A-Z] | (?<=[a-z].)[A-Z]+[a-z]{1,2}(?![a-z]) )
    | (?<=[A-Za-z][!@\#$%^&*])[\w!\#%-] | (?<=[jqz])[b-df-hj-np-rtv-x] | (?<=[JQZ])[B-DF-HJ-NP-RTV-X]
    | (?<=[vx])[b-df-hj-np-tv-x]{4} | (?<=[a-z]-)[a-z]{3,20}-[a-z]{3,20}-[a-z] )"""

_SPACE = r"(?:[ =]|[ ]\\\r?\n|\\\r?\n)[ \t]{0,40}+"
_P = rf"-p(?:{_SPACE})?"
_USER = r"""["']?[^\s:"'%]{0,100}+"""
_WORD = r"[^\s-]\S{0,100}+ "

# Programs, and what stands just before the password among their arguments. An option with a telling name, such as
# `--password`, needs no entry.
_COMMANDS = {
    "curl": rf"(?:-[a-zA-Z]{{0,4}}[uU] ?|--(?:proxy-)?user{_SPACE})(?:{_USER}:(?![\s\"'])|(?=[\"']?[\w+/=-]{{16,}}:))"
    r"|(?:-b|--cookie) [\"']?[\w.-]{1,64}=",
    "http https xh": rf"(?:-a|--auth){_SPACE}{_USER}:",
    "ab": rf"-[AP] {_USER}:",
    "etcdctl ctr": rf"(?:--user|-u)[ =]{_USER}:",
    "lftp": r"-u [\w.@-]{1,64},",
    "smbclient rpcclient smbget winexe": rf"(?:-U ?|--user=){_USER}%",
    "mysql mysqldump mysqladmin mysqlimport mysqlsh mysqlcheck mysqlshow mysqlpump mysqlslap mysqlbinlog mariadb "
    "mariadb-dump mariadb-admin mariadb-check mariadb-import mariadb-show mariabackup xtrabackup": "-p",
    "7z 7za rar unrar": "-p",
    "login pihole hdbsql evil-winrm": _P,  # `login` is that of docker, podman, helm, az, oc, cf and many more.
    "sshpass mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell ncftp ncftpput "
    "beeline rabbitmqadmin rdesktop twine influx unlock-keychain create-keychain": _P,
    "xfreerdp": "/p:",
    "nuget": rf"-k{_SPACE}",
    "cf": f"auth {_WORD}",
    "signtool": "/p ",
    "bw": "unlock ",
    "steamcmd": rf"\+login {_WORD}",
    "NickServ": f"(?:IDENTIFY|identify) (?:{_WORD})?",
    "codecov vercel doctl influx tea": rf"-t{_SPACE}",
    "gitlab-runner": rf"-r{_SPACE}",
    "db2": f"user {_WORD}using ",
    "snmp-server": "community ",
    "composer": rf"http-basic\.{_WORD}{_WORD}",
    "bundle": rf"config (?:set )?(?:--\w+ )?\S{{1,80}}\.\w{{1,20}} {_USER}:",
    "SETUSER": ">",
    "sqlcmd bcp osql isql tsql p4 snowsql security mosquitto_pub mosquitto_sub ipmitool zip unzip": rf"-P(?:{_SPACE})?",
    "redis-cli valkey-cli keydb-cli redis-benchmark valkey-benchmark memtier_benchmark": rf"(?:-a|AUTH|auth){_SPACE}",
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd add-generic-password": rf"-w{_SPACE}",
    "snmpwalk snmpget": rf"-[cAX]{_SPACE}",
    "openssl": r"(?:-k |-pass(?:in|out|word)? pass:)",
    "ssh-keygen": "-[NP] ",
    "htpasswd": rf"-\w{{0,4}}b\w{{0,4}} (?:\S{{0,100}}[./]\S{{1,100}} )?{_WORD}",
    "rabbitmqctl": rf"(?:add_user|change_password|authenticate_user) {_WORD}",
    "sqlplus expdp impdp rman": r"\w{1,40}/(?=[^\s@/]{1,100}(?:@|\s|$))",
    "mc": rf"(?:alias set|config host add) {_WORD}{_WORD}{_WORD}",
    "net": rf"(?:user {_WORD}|/user:{_WORD})",
    "vault": r"(?:login|unseal) (?![\w-]{1,40}=)",
    "wpa_passphrase": _WORD,
    "ConvertTo-SecureString": "(?:-String )?(?=[\"'])",
}
_ASCII = bytes(range(128))
# Tables for `bytes.translate`: one leaves only words, and one turns whatever a token may hold into "a".
_WORDS = b" " * 48 + b"0123456789" + b" " * 39 + b"abcdefghijklmnopqrstuvwxyz" + b" " * 133
_RUNS = b" " * 43 + b"a aaaaaaaaaaaaaa" + b" " * 36 + b"a " + b"a" * 26 + b" " * 133


class Text:
    """A text and its distinct words, which are far quicker to search than the text itself."""

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self._bytes = raw.encode("ascii", "replace").lower()
        self.lower = self._bytes.decode()
        """In lower case, with `?` for what is not ASCII, so that positions stay the same."""
        self._words = set(self._bytes.translate(_WORDS).decode().split())
        self._spelled = " ".join(self._words)

    def holding(self, literals: tuple[str, ...]) -> list[str]:
        """Those of the literals whose longest word is there, in any case."""
        spelled = self._spelled
        return [literal for literal, word in _longest_words(literals) if word in spelled]

    def find(self, literals: tuple[str, ...]) -> list[tuple[int, str]]:
        """Each place of each lower-case literal."""
        return [(at, literal) for literal in self.holding(literals) for at in places(self.lower, literal)]

    def programs(self) -> list[tuple[int, int, str]]:
        """Where each known program's name starts and ends, and what leads up to its password."""
        raw, known, found = self.raw, _programs(), set()
        for word in known.keys() & self._words:
            for name, lead in known[word]:
                for at in places(raw, name):
                    end = at + len(name)
                    if raw.startswith((" ", "\t", "\n", ".exe"), end) and (
                        not raw[at - 1 : at].isalnum() or raw[at - 2 : at] == "\\n"
                    ):
                        found.add((at, end, lead))
        return sorted(found)

    def telling_words(self) -> list[tuple[int, str]]:
        """Where each stands, unless all are weak and nothing odd is about."""
        found, raw = self.find(_TELLING), self.raw
        others = "" if raw.isascii() else raw.encode(errors="replace").translate(None, _ASCII).decode()
        if any(map(str.isalpha, others)):
            lower = raw.replace("İ", "I").lower()  # The one letter that would grow, and shift every position.
            foreign = (it for it in FOREIGN_PASSWORDS + FOREIGN_KEYS if not it.isascii())
            found += [(at, it) for it in foreign for at in places(lower, it)]
        if found and (
            len(raw) > 1000 or any(self.is_strong(*it) for it in found) or pattern(ODD).search(raw)
        ):
            return sorted(found)
        return []

    def is_strong(self, at: int, literal: str) -> bool:
        """Whether plain letters beside this telling word could be a secret."""
        if literal == "pass":
            return not self.lower.startswith(("ed", "es", "ing", "ive", "through"), at + 4)
        return literal not in _WEAK or self.raw.startswith(("TOKEN", "KEY"), at)

    def long_runs(self) -> str:
        """Each stretch that is long enough to be a token, with a space between them."""
        shape, runs, end = self._bytes.translate(_RUNS) + b" ", [], 0
        while (start := shape.find(b"aaaaaaaaaaaaaaa", end)) >= 0:
            end = shape.find(b" ", start)
            runs.append(self.raw[start:end])
        return " ".join(runs)

    def may_hold_a_login(self) -> bool:
        return any(map(self.lower.__contains__, _OF_LOGINS))


@cache
def _longest_words(literals: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(it, max(it.encode().lower().translate(_WORDS).decode().split(" "), key=len)) for it in literals]


@cache
def _programs() -> dict[str, list[tuple[str, str]]]:
    """By the first word of their name."""
    known: dict[str, list[tuple[str, str]]] = {}
    for names, lead in _COMMANDS.items():
        for name in names.split():
            word = name.partition("-")[0].partition("_")[0].lower()
            for spelling in (word, f"n{word}"):  # A line break in JSON leaves its letter behind.
                known.setdefault(spelling, []).append((name, lead))
    return known


@cache
def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source)


def places(text: str, literal: str) -> Iterator[int]:
    at = text.find(literal)
    while at >= 0:
        yield at
        at = text.find(literal, at + len(literal))


def line_before(text: str, at: int, most: int = 80) -> str:
    return text[max(0, at - most) : at].rpartition("\n")[2]


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())
