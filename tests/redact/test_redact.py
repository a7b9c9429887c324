import json
import random
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.redact import redact
from support.secrets import draw, filled_forms, look_alikes, made_up_secrets, survives
from tests.helpers import files_holding

SECRETS = list(made_up_secrets(random.Random(7), 5))
FORMS = list(filled_forms("tuning", random.Random(7), 10))
KEY = draw(random.Random(7), ("a", 32))
HEX = draw(random.Random(7), ("h", 64))
TOKEN = draw(random.Random(7), "ghp_", ("a", 36))


@pytest.mark.parametrize("group", ["Tokens", "Keys", "Word-and-number", "Private keys"])
def test_made_up_secrets_are_removed(group):
    cases = [(text, secret) for name, text, secret in SECRETS if name.startswith(group)]
    assert cases
    assert [text for text, secret in cases if survives(secret, redact(text)[0])] == []


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (f"use {TOKEN}.", "use [REDACTED:github-token]."),
        ("postgres://app:p@ss/w0rd@db:5432/x", "postgres://app:[REDACTED:password]@db:5432/x"),
        ("root:s3cretpw@tcp(db:3306)/shop", "root:[REDACTED:password]@tcp(db:3306)/shop"),
        ("İİ PASSWORD=swordfish next", "İİ PASSWORD=[REDACTED:password] next"),
        ("password = swordfish\nuser = sam", "password = [REDACTED:password]\nuser = sam"),
        ("password='correct horse battery'", "password='[REDACTED:password]'"),
        ("the wifi password is Tr0ub4dor&3.", "the wifi password is [REDACTED:password]."),
        ("?token=" + "a1Bc" * 100 + "&page=2", "?token=[REDACTED:secret]&page=2"),
    ],
)
def test_only_the_secret_goes(text, clean):
    assert redact(text)[0] == clean


@pytest.mark.parametrize(
    "text",
    [
        "password = get_password(user)",
        "self.password = hashed",
        "def login(password: str, token: Token | None = None)",
        "connect(password=db_password, token=self.token)",
        'password: "${DB_PASSWORD}"  API_KEY=$API_KEY  api_key="<your key>"',
        'SECRET_KEY = os.environ["SECRET_KEY"]',
        "The password is hashed with bcrypt; the secret is base64-encoded.",
        "Every password is `argon2id`, and the API key is in `STRIPE_API_KEY`.",
        "The admin password is in 1Password; keep the secret in k8s-secrets.",
        "The DB password is 1Password-managed. Rotate the secret ADR-0042 names.",
        "The client secret is `GITHUB_OAUTH_SECRET`; the password is `DB_PASSWORD`.",
        'password_label = "Enter your password"  max_tokens=4096  tokenizer = "cl100k_base"',
        "PWD=/home/sam/work  password_file=/run/secrets/db  pass=false",
        "http://localhost:8080/users/sam@example.com and ssh://git@example.com:22/a.git",
        "task-runner-with-a-very-long-name and sk-learn",
        'HEADER = "-----BEGIN PRIVATE KEY-----"; FOOTER = "-----END PRIVATE KEY-----"',
        "sam@example.com, +44 20 7946 0958",
        "if (password !== password2) return hash(password1, 10)",
        "Never log the password ([#123](https://example.com/pull/123))",
        "Fix leaking of tokens (GHSA-9wx4-h78v-vm56)",
    ],
)
def test_code_and_prose_stay(text):
    assert redact(text) == (text, [])


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("API_KEY_BACKUP=§", KEY),
        ("DB_PASSWORD_READONLY=§", "Winter2025"),
        ("JWT_SECRET_REFRESH=§", HEX),
        ("DB_PASSWORD='§'", f"(k{KEY[:10]}"),
        ("define( 'DB_PASSWORD', '§' );", "marblefalcon"),
        ('{"name": "DB_PASSWORD", "value": "§"}', "Winter2025"),
        ("curl \\\n  -u a:§ \\\n  localhost", "Winter2025"),
        ("docker login -u ci -p § registry.example", "marblefalcon"),
        ("redis-cli -a § ping", "Winter2025"),
        ("get(url, auth=('admin', '§'))", "marblefalcon"),
        ("Cookie: theme=dark; sid=§; lang=en", KEY),
        ("Here is the API key:\n\n```text\n§\n```", HEX),
        ("| User | Password |\n|---|---|\n| deploy01 | § |", "Winter2025"),
        ("machine db.example login sam password §", "marblefalcon"),
        ("Log in as sam with § on staging.", "Winter2025!"),
        ("mysqlcheck -u root -p§ --all-databases", "marblefalcon"),
        ("redis-benchmark -h cache -a § -n 1000", "marblefalcon"),
        ("ctr images pull --user ci:§ r.example/app", "marblefalcon"),
        ("ldap_default_authtok = §", "marblefalcon"),
        ("<AdminPassword>\n  <Value>§</Value>", "marblefalcon"),
        ("Put § in the API key field.", HEX),
        ("NEO4J_AUTH=neo4j/§", "falcon88"),
        ("token = '§'", "xkcdvbnmwrtplsdf"),
        ("user,token\n" + "nobody,\n" * 40 + "sam,§", HEX),
        ("пароль: §", "Winter2025"),
    ],
)
def test_a_secret_beside_a_telling_word_or_in_a_login_goes_and_nothing_else(form, secret):
    assert re.sub(r"\[REDACTED:\w+\]", "§", redact(form.replace("§", secret))[0]) == form


def test_nearly_all_of_many_forms_lose_their_secret():
    kept = [text for _, text, secret in FORMS if survives(secret, redact(text)[0])]
    assert len(kept) < 0.05 * len(FORMS), kept


def test_names_regions_versions_and_hashes_beside_a_telling_word_stay():
    texts = [text for _, text, _ in filled_forms("ordinary", random.Random(7), 10)]
    assert "We moved the secret to us-east-1" in texts
    assert [text for text in texts if redact(text) != (text, [])] == []


def test_what_is_stored_loses_its_secret_and_keeps_its_words(cli, home, no_model):
    words = "We moved the secret to us-east-1; see kubectl get secret my-app-db-credentials."
    cli("memorize", f"{words}\nAPI_KEY_BACKUP={KEY}")
    assert files_holding(home, KEY) == []
    assert files_holding(home, words)


@pytest.mark.parametrize("crowd", ["key=", "pw:", "mysql ", "login "])
def test_a_secret_is_found_amid_thousands_of_telling_words(crowd):
    text = f"{crowd * 20_000}\nDB_PASSWORD=marblefalcon\nmysql -u app -pcopperorchid shop\n{crowd * 100}"
    assert redact(text)[0] == re.sub("marblefalcon|copperorchid", "[REDACTED:password]", text)


def test_an_ordinary_sentence_loads_no_rules():
    program = (
        "import sys; from mnemo.redact import redact;"
        "redact('Refresh tokens expire after 30 days, so the user is asked for \"consent\" again.');"
        "print(*(it for it in sys.modules if it.startswith('mnemo.redact.')))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        "mnemo.redact.clues"
    ]


def test_hashes_and_uuids_stay():
    assert [text for text in look_alikes(random.Random(7), 20) if redact(text)[1]] == []


def test_personal_details_are_masked_on_request():
    text = "Ask sam.lee+ops@example.co.uk, +44 20 7946 0958 or (415) 555-0134."
    assert redact(text, personal=True)[0] == "Ask [REDACTED:email], [REDACTED:phone] or [REDACTED:phone]."
    kept = "git@example.com:a/b 2026-03-14 10.120.200.1234 v1.2.3 react@18.2.0 logo@2x.png 1700000000"
    assert redact(kept, personal=True) == (kept, [])


def test_the_setting_masks_what_is_stored(cli, home, no_model):
    cli("config", "set", "redaction.personal", "true")
    reply = cli.reply("memorize", "Billing questions go to sam@example.com")
    assert "email" in reply["warnings"][0]
    assert files_holding(home, "sam@example.com") == []
    assert "sam@example.com" not in json.dumps(cli("remember", "billing questions"))


PIECES = [
    "password",
    "API_KEY",
    "token",
    "=",
    ": ",
    " is ",
    '"',
    "'",
    "\n",
    " ",
    "@",
    "://",
    ":",
    "[REDACTED:",
]


@given(
    st.lists(
        st.sampled_from(PIECES)
        | st.sampled_from([it[1] for it in SECRETS + FORMS[::10]])
        | st.text(max_size=6)
    ),
    st.booleans(),
)
def test_redacting_twice_changes_nothing_and_lines_keep_their_numbers(pieces, personal):
    text = "".join(pieces)
    clean, kinds = redact(text, personal=personal)
    assert redact(clean, personal=personal) == (clean, [])
    assert clean.count("\n") == text.count("\n")
    assert (clean != text) == bool(kinds)
