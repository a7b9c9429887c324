"""How many made-up secrets redaction catches, what else it touches, and how fast it is.

python -m benches.secrets [--seed N] [--facts facts.json] [--locomo locomo10.zip] [--peer] [REPOSITORY...]
"""

import argparse
import base64
import json
import random
import string
import tempfile
import time
import uuid
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mnemo.redact import redact

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "A": string.ascii_uppercase + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "h": "0123456789abcdef",
    "d": string.digits,
    "p": string.ascii_letters + string.digits + "!#%*-_",
}
# A string stands for itself, and a pair for so many characters of an alphabet.
TOKENS = [
    ["AKIA", ("A", 16)],
    ["ghp_", ("a", 36)],
    ["ghs_", ("a", 36)],
    ["github_pat_", ("a", 22), "_", ("a", 59)],
    ["glpat-", ("u", 20)],
    ["sk-ant-api03-", ("u", 93), "AA"],
    ["sk-proj-", ("u", 120)],
    ["sk-", ("a", 48)],
    ["sk_live_", ("a", 24)],
    ["xoxb-", ("d", 12), "-", ("d", 13), "-", ("a", 24)],
    ["AIza", ("u", 35)],
    ["npm_", ("a", 36)],
    ["pypi-AgEIcHlwaS5vcmc", ("u", 70)],
    ["hf_", ("a", 34)],
    ["SG.", ("u", 22), ".", ("u", 43)],
    ["dop_v1_", ("h", 64)],
    ["shpat_", ("h", 32)],
    ["eyJhbGciOiJIUzI1NiJ9.eyJ", ("u", 40), ".", ("u", 43)],
    [("d", 10), ":AA", ("u", 33)],
    ["https://hooks.slack.com/services/T", ("A", 10), "/B", ("A", 10), "/", ("a", 24)],
]
AROUND_A_TOKEN = [
    "{}",
    "use {} for staging.",
    'x = "{}"',
    '{{"out": "done\\n{}\\n"}}',
    "?a=1&b={}",
    "密钥是{}。",
]
AROUND_A_KEY = [
    'api_key = "{}"',
    "export SERVICE_API_KEY={}",
    '{{"accessToken": "{}"}}',
    "client_secret: {}",
    "aws_secret_access_key = {}",
    "curl -H 'Authorization: Bearer {}' localhost",
    "X-Api-Key: {}",
    "The staging API key is {}, keep it safe.",
    "deploy --token {} --yes",
    "AccountName=shop;AccountKey={};",
    'os.environ["AUTH_TOKEN"] = "{}"',
    "GET /v1/items?api_key={}&page=2",
]
AROUND_A_PASSWORD = [
    'password = "{}"',
    "DB_PASSWORD={}",
    "  password: {}",
    '{{\\"password\\": \\"{}\\"}}',
    "postgres://app:{}@db.internal:5432/shop",
    "redis://:{}@cache:6379",
    "<password>{}</password>",
    "Server=db;User Id=sa;Password={};",
    "mysql -u root -p{} shop",
    "curl -u admin:{} localhost",
    "CREATE USER app WITH PASSWORD '{}';",
    "the password for the staging database is {}",
]
WORDS = ["winter", "falcon", "marble", "hunter", "copper", "lantern", "orchid", "summit"]


def draw(chance: random.Random, *parts: str | tuple[str, int]) -> str:
    return "".join(
        it if isinstance(it, str) else "".join(chance.choices(ALPHABETS[it[0]], k=it[1])) for it in parts
    )


def made_up_secrets(chance: random.Random, rounds: int) -> Iterator[tuple[str, str, str]]:
    """A group, a text, and the secret in it."""
    for _ in range(rounds):
        for shape in TOKENS:
            token = draw(chance, *shape)
            yield "Tokens with a known prefix", chance.choice(AROUND_A_TOKEN).format(token), token[-16:]
        for around in AROUND_A_KEY:
            key = draw(chance, chance.choice([("a", 32), ("h", 32), ("b", 40), ("u", 43)]))
            yield "Keys known only by their name", around.format(key), key
        for around in AROUND_A_PASSWORD:
            drawn, word = draw(chance, ("p", chance.randint(10, 20))), chance.choice(WORDS)
            chosen = (
                f"{chance.choice([word, word.title()])}{chance.randint(1, 2030)}{chance.choice(['', '!'])}"
            )
            plain = word + chance.choice(WORDS)
            for group, it in (("Generated", drawn), ("Word-and-number", chosen), ("Letters-only", plain)):
                yield f"{group} passwords", around.format(it), it
        body = base64.encodebytes(chance.randbytes(600)).decode()
        label = chance.choice(["RSA ", "EC ", "OPENSSH ", ""]) + "PRIVATE KEY-----"
        pem = f"-----BEGIN {label}\n{body}-----END {label}\n"
        in_code = " +\n".join(json.dumps(line) for line in pem.splitlines(keepends=True))
        for text in (pem, json.dumps({"key": pem}), pem.replace("\n", "\r\n  "), pem[:500], in_code):
            yield "Private keys", text, body[80:400]
        bare = draw(chance, ("a", 32))
        yield "Random strings with no name or prefix", f"try {bare} instead", bare


def look_alikes(chance: random.Random, rounds: int) -> Iterator[str]:
    for _ in range(rounds):
        for value in (
            draw(chance, ("h", 40)),
            draw(chance, ("h", 64)),
            uuid.UUID(int=chance.getrandbits(128)),
        ):
            for around in (
                "commit {} fixes auth",
                "fix auth: {}",
                'cache_key = "{}"',
                "token_id={}",
                "key: {}",
            ):
                yield around.format(value)


def survives(secret: str, clean: str) -> bool:
    """Whether any eight characters in a row are left, other than those of the mark."""
    return any(secret[at : at + 8] in clean for at in range(max(1, len(secret) - 7)))


def flagged_by_peer(texts: list[str]) -> list[bool]:
    """Whether detect-secrets flags each text as a file, with its default plugins and no network."""
    from detect_secrets.core.scan import scan_file
    from detect_secrets.settings import default_settings

    with default_settings() as settings, tempfile.TemporaryDirectory() as folder:
        settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
        file = Path(folder, "notes.txt")
        return [bool(file.write_text(text)) and any(scan_file(str(file))) for text in texts]


def ordinary_texts(options: argparse.Namespace) -> Iterator[tuple[str, list[str]]]:
    yield "Hashes and UUIDs", list(look_alikes(random.Random(options.seed), 100))
    if options.facts:
        yield options.facts.name, [it["text"] for it in json.loads(options.facts.read_bytes())["memories"]]
    if options.locomo:
        with zipfile.ZipFile(options.locomo) as archive:
            talks = [json.loads(archive.read(name)) for name in archive.namelist() if name.endswith(".json")]
        lists = [value for talk in talks for value in talk.values() if isinstance(value, list)]
        yield (
            "LoCoMo",
            [it["text"] for turns in lists for it in turns if isinstance(it, dict) and "text" in it],
        )
    for folder in options.repositories:
        files = (it for it in folder.rglob("*") if it.is_file() and ".git" not in it.parts)
        contents = (file.read_bytes() for file in files if file.stat().st_size < 1 << 20)
        yield folder.name, [it.decode(errors="replace") for it in contents if b"\0" not in it]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--facts", type=Path)
    parser.add_argument("--locomo", type=Path)
    parser.add_argument(
        "--peer", action="store_true", help="also run detect-secrets, which must be installed"
    )
    options = parser.parse_args()

    total, caught, flagged = Counter[str](), Counter[str](), Counter[str]()
    cases = list(made_up_secrets(random.Random(options.seed), 100))
    flags = flagged_by_peer([text for _, text, _ in cases]) if options.peer else [False] * len(cases)
    for (group, text, secret), flag in zip(cases, flags, strict=True):
        total[group] += 1
        caught[group] += not survives(secret, redact(text)[0])
        flagged[group] += flag
    print("| Made-up secrets | Cases | Removed | Flagged by detect-secrets |\n|---|---|---|---|")
    for group, count in total.items():
        theirs = f"{flagged[group] / count:.1%}" if options.peer else "not run"
        print(f"| {group} | {count:,} | {caught[group] / count:.1%} | {theirs} |")

    print("\n| Ordinary text | Lines | Redactions | CPU seconds |\n|---|---|---|---|")
    for name, texts in ordinary_texts(options):
        started = time.process_time()
        marks = sum(redact(text)[0].count("[REDACTED:") for text in texts)
        seconds = time.process_time() - started
        print(f"| {name} | {sum(text.count(chr(10)) or 1 for text in texts):,} | {marks} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
