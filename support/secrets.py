"""Made-up secrets in the places where they turn up, and text that only looks like them."""

import base64
import json
import random
import re
import string
import uuid
from collections.abc import Iterator
from pathlib import Path

FORMS = Path(__file__).with_name("secret_forms")
ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "A": string.ascii_uppercase + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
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


def password(chance: random.Random) -> str:
    """Half are generated, two fifths a word with digits or symbols, and a tenth plain words."""
    one, two, three, four = chance.sample(WORDS, 4)
    number, symbol = chance.choice([chance.randint(1, 99), chance.randint(1990, 2030)]), chance.choice("!#@*")
    generated = [draw(chance, (alphabet, chance.randint(10, 24))) for alphabet in "aappp"]
    chosen = [
        f"{one}{number}",
        f"{one.title()}{number}{symbol}",
        f"{one.title()}{symbol}{two.title()}{number}",
        one.title().translate(str.maketrans("aeio", "4310")) + two,
    ]
    return chance.choice([*generated, *chosen, chance.choice([one + two, f"{one}-{two}-{three}-{four}"])])


def made_up(slot: str, chance: random.Random) -> str:
    """A value for the slot of a form."""
    identifier = str(uuid.UUID(int=chance.getrandbits(128), version=4))
    keys = [("a", 20), ("a", 32), ("a", 48), ("h", 32), ("h", 40), ("h", 64), ("b", 40), ("u", 43), ("l", 30)]
    return {
        "key": chance.choice([identifier, *(draw(chance, it) for it in keys)]),
        "password": password(chance),
        "base64": base64.b64encode(f"deploy:{password(chance)}".encode()).decode(),
        "base32": base64.b32encode(chance.randbytes(20)).decode(),
        "licence": "-".join(draw(chance, ("A", 5)) for _ in range(5)),
        "hex": draw(chance, ("h", 32)),
        "sha": draw(chance, ("h", 40)),
        "uuid": identifier,
    }[slot]


def filled_forms(name: str, chance: random.Random, rounds: int) -> Iterator[tuple[str, str, str]]:
    """Each form of a file in `secret_forms/`, a text made from it, and the value put in its slot."""
    for form in (FORMS / f"{name}.txt").read_text().splitlines():
        slot = re.search(r"‹(\w+)›", form)
        for _ in range(rounds if slot else 1):
            value = made_up(slot[1], chance) if slot else ""
            yield form, (form.replace(slot[0], value) if slot else form).replace("⏎", "\n"), value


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
