"""Which memories are chosen at each moment of a conversation, with the model and without."""

import json
import re

import pytest

from mnemo.agents.attention import ONE_LINE
from mnemo.capture.transcripts import last_answer
from mnemo.memory.draft import draft
from mnemo.recall import relevance
from mnemo.recall.weighing import weigh
from mnemo.text import frame
from tests.agents.players import Claude, Codex
from tests.helpers import commit, files_holding, write

FACTS = [
    "Invoices are rendered by wkhtmltopdf, which needs the Noto fonts installed",
    "The staging database is restored from production every Sunday night",
    "Kafka topics are named in the singular",
    "Feature flags live in Unleash, and are removed two releases after launch",
    "The mobile app is released every second Thursday",
]
TOPICS = ["invoice", "parcel", "refund", "coupon", "basket", "review", "supplier", "courier"]


@pytest.fixture(params=["onnx", "none"])
def either_model(request, monkeypatch):
    monkeypatch.setenv("MNEMO_EMBEDDING_PROVIDER", request.param)


def store(memory, texts, type="project"):
    ws = memory.workspace()
    ws.store_to_write("project").put([draft(ws, text, type=type) for text in texts], "memorize", "test")


def entries(text):
    return re.findall(r"^- [^:]*\): (.*)", text, re.MULTILINE)


def test_a_person_s_rule_comes_before_a_file_s_which_keep_their_order(memory, repo, no_model):
    memory.memorize("Squash before merging", type="feedback", at="2025-01-01")
    rules = [f"Guideline {n}: the {TOPICS[n % 8]}{n} module " + f"word{n} " * 25 + "ends." for n in range(56)]
    write(repo, {"CONTRIBUTING.md": "".join(f"- {rule}\n" for rule in rules)})
    memory.import_(repo / "CONTRIBUTING.md", format="rules")

    own, *imported = entries(Claude(repo).start())

    assert own == "Squash before merging"
    assert 15 < len(imported) < 56 and imported == rules[: len(imported)]


def test_what_the_host_loads_itself_is_not_repeated(memory, repo, no_model):
    write(
        repo,
        {
            "CLAUDE.md": "# Git\n\n- Sign every commit with the **release**\n  key\n- Kafka topics are singular\n"
        },
    )
    memory.import_(repo / "CLAUDE.md", format="rules")
    claude = Claude(repo)
    assert not entries(claude.start() + claude.say("Kafka topics") + claude.before("git commit"))
    assert len(entries(Codex(repo).start())) == 2

    write(repo, {"CLAUDE.md": "- Kafka topics are singular\n"})
    assert ["Sign every" in it for it in entries(Claude(repo, "two").start())] == [True]


def test_the_start_is_not_filled_with_trivia(memory, repo, no_model):
    memory.memorize("Never force-push to main", at="2025-01-01")
    store(memory, [f"The {TOPICS[n % 8]} table t{n} is owned by team x{n}" for n in range(200)])
    text = Claude(repo).start()
    assert entries(text) == ["Never force-push to main"] and "200 more" in text


@pytest.mark.parametrize("sentences", [14, 80])
def test_the_fix_at_the_end_of_a_long_lesson_arrives(memory, repo, either_model, sentences):
    story = " ".join(
        f"On day {n} we looked at the dashboards again and found nothing at all." for n in range(sentences)
    )
    memory.memorize(f"The Gradle daemon hung in CI. {story} The fix for the Gradle hang is --no-watch-fs.")
    agent = Claude(repo)
    told = agent.start() + agent.say("What was the fix for the Gradle hang?")
    assert told.count("--no-watch-fs") == 1


def test_runners_up_do_not_replace_a_best_hit_that_was_shown(memory, repo, either_model):
    memory.memorize("Database migrations are written with Alembic and must be reversible")
    agent = Claude(repo)
    assert "Alembic" in agent.start()
    store(memory, FACTS)
    assert agent.say("How do we write database migrations?") == ""


@pytest.mark.parametrize("others", [0, 300])
def test_a_plain_question_finds_its_memory_in_a_store_of_any_size(memory, repo, either_model, others):
    store(
        memory,
        [*FACTS[: 1 + others], *(f"The {TOPICS[n % 8]} job j{n} runs on worker w{n}" for n in range(others))],
    )
    memory.consolidate(index_only=True)
    agent = Claude(repo)
    for prompt in ("ok", "commit this", "Write a haiku about autumn", "this may be wrong"):
        assert agent.say(prompt) == ""
    assert entries(agent.say("Which fonts do the invoices need?")) == FACTS[:1]


def test_a_reply_of_one_word_is_read_with_the_answer_before_it(memory, repo, home):
    store(memory, FACTS)
    asked = "can you look into that?"
    assert Claude(repo, "cold").say(asked) == ""
    agent = Claude(repo)
    agent.record(
        "assistant", "The invoices come out blank, because wkhtmltopdf cannot find the Noto fonts, Zanzibar."
    )
    assert entries(agent.say(asked)) == FACTS[:1]
    assert not files_holding(home / "cache", "anzibar")


def test_only_the_end_of_a_transcript_is_read_for_the_answer(repo):
    agent = Claude(repo)
    assert last_answer("claude", agent.transcript) == ""
    for text in ("First " * 30_000, "Second"):
        agent.record("assistant", text)
    agent.record("user", "Third")
    assert last_answer("claude", agent.transcript) == "Second"


def test_rules_and_the_memories_for_the_lines_come_first(memory, repo, no_model):
    commit(repo, {"big.py": "".join(f"value_{n} = {n}\n" for n in range(1, 700))})
    for n in range(13):
        memory.memorize(f"Block {TOPICS[n % 8]}{n} is generated", refs=[f"big.py:{n * 30 + 1}-{n * 30 + 9}"])
    memory.memorize("These constants mirror the firmware's registers", refs=["big.py:480-490"])
    rule = "Keep every constant on a line of its own, since the release script finds each by its line number"
    memory.memorize(rule, type="feedback", refs=["big.py"])

    text = Claude(repo).use("Read", {"file_path": str(repo / "big.py"), "offset": 470, "limit": 41})

    assert entries(text) == [rule, "These constants mirror the firmware's registers"]
    assert entries(Claude(repo, "two").read("big.py"))[0] == rule


def test_a_long_fact_about_a_crowded_file_waits_for_its_subject(memory, repo, either_model):
    commit(repo, {"settings.py": "DEBUG = False\n"})
    facts = [f"{fact}, for reasons{f' {topic}' * 8}" for fact, topic in zip(FACTS, TOPICS[1:], strict=False)]
    for fact in facts:
        memory.memorize(fact, refs=["settings.py"])
    agent = Claude(repo)
    assert agent.read("settings.py") == ""
    write(repo, {"settings.py": "DEBUG = False\nUNLEASH_FEATURE_FLAGS = ['launch']\n"})
    edit = {
        "file_path": str(repo / "settings.py"),
        "old_string": "",
        "new_string": "UNLEASH_FEATURE_FLAGS = ['launch']",
    }
    assert entries(agent.use("Edit", edit)) == [facts[3]]


def test_an_error_brings_the_memory_that_explains_it(memory, repo, either_model):
    cause = "ERR_OSSL_EVP_UNSUPPORTED from webpack means that Node is too new: use Node 16"
    store(memory, [*FACTS, cause, "The tests need a running Redis"])
    agent = Claude(repo)
    for error in (
        "Exit code 1",
        "FAILED tests/test_cart.py::test_total - assert 3 == 4",
        "ls: x: No such file",
    ):
        assert agent.run("make", error) == ""
    error = "Exit code 1\nError: error:0308010C:digital envelope routines::unsupported\n  at new Hash (node:internal"
    error += (
        "/crypto/hash:71:19)\n  at webpack/lib/util/createHash.js:135\n  code: 'ERR_OSSL_EVP_UNSUPPORTED'"
    )
    assert entries(agent.run("make", error)) == [cause]


RULES = {
    "commit": "Sign off every commit with -s",
    "push": "Never push straight to main",
    "release": "Always update the changelog before releasing",
    "pr": "Open pull requests as drafts",
}


@pytest.mark.parametrize(
    ("command", "governed_by"),
    [
        ("git add -A && git commit -m 'push the release notes'", ["commit"]),
        ("git -C app push origin release", ["push"]),
        ("npm publish", ["release"]),
        ("./scripts/release.sh 1.2", ["release"]),
        ("gh pr create --fill", ["pr"]),
        ("gh pr view 12", []),
        ("git log --grep commit", []),
        ("git stash push", []),
        ("cat docs/release.md", []),
    ],
)
def test_a_rule_comes_before_the_command_that_it_plainly_governs(
    memory, repo, no_model, command, governed_by
):
    for name, text in RULES.items():
        memory.memorize(text, type="project" if name == "push" else "feedback")
    store(memory, FACTS)
    assert entries(Claude(repo).before(command)) == [RULES[name] for name in governed_by]


def test_a_rule_from_the_start_is_pointed_at_once(memory, repo, no_model):
    memory.memorize(
        "Sign off every commit with -s, " + "because the foundation insists, " * 5, type="feedback"
    )
    agent = Claude(repo)
    agent.start()
    [reminder] = entries(text := agent.before("git commit"))
    assert ", see above): " in text
    assert reminder.startswith("Sign off every commit") and frame.size(reminder) <= ONE_LINE
    assert agent.before("git commit") == ""


def test_an_error_recalls_its_explanation_from_the_start_once(memory, repo):
    memory.memorize("ECONNREFUSED on port 5433 means that the test database is down, so run make db-up")
    agent, error = Claude(repo), "connect ECONNREFUSED 127.0.0.1:5433"
    assert "make db-up" in agent.start()
    assert ["make db-up" in agent.run("make test", error=error) for _ in range(2)] == [True, False]


def test_a_subagent_gets_the_rules_and_no_facts(memory, repo, no_model):
    store(memory, [*FACTS, RULES["push"]])
    assert entries(Claude(repo).subagent("explorer")) == [RULES["push"]]


def test_an_outdated_memory_never_comes_alone(memory, repo, either_model):
    memory.memorize("The public API allows 100 requests a minute for each key", at="2026-01-01")
    memory.memorize("The public API now allows 500 requests a minute for each key")
    assert "500" in entries(Claude(repo).say("Does the public API allow 100 requests a minute?"))[0]


def test_another_script_is_not_a_match_by_itself(memory, repo, either_model):
    memory.memorize("สำรองข้อมูลฐานข้อมูลทุกคืนเวลาตีสอง")
    memory.memorize("Резервные копии базы хранятся тридцать дней")
    agent = Claude(repo)
    assert agent.say("วันนี้อากาศเป็นอย่างไรบ้าง") == agent.say("Какая сегодня погода?") == ""
    assert "тридцать" in agent.say("Сколько хранится резервная копия?")
    assert "ตีสอง" in agent.say("สำรองข้อมูลฐานข้อมูลเวลาไหน")
    assert memory.remember("วันนี้อากาศเป็นอย่างไรบ้าง").results == []
    assert ["тридцать" in it.text for it in memory.remember("резервная копия").results] == [True]


@pytest.mark.parametrize(
    ("facts", "idle", "question"),
    [
        (
            ["Die Rechnungen werden am Montag verschickt", "Das Passwort für den Server liegt im Tresor"],
            ["Wie wird das Wetter morgen in Berlin?", "ja, mach das", "Schreibe einen Test für den Parser"],
            "Wann werden die Rechnungen verschickt?",
        ),
        (
            ["Laskut lähetetään asiakkaille joka maanantai", "Palvelimen salasana löytyy kassakaapista"],
            ["Millainen sää Helsingissä huomenna tulee?"],
            "Milloin laskut lähetetään asiakkaille?",
        ),
    ],
)
def test_another_language_is_not_a_match_by_itself(memory, repo, either_model, facts, idle, question):
    store(memory, facts)
    agent = Claude(repo)
    assert not any(agent.say(prompt) or memory.remember(prompt).results for prompt in idle)
    assert entries(agent.say(question)) == facts[:1]


def test_a_loose_paraphrase_brings_its_memory(memory, repo):
    store(memory, FACTS)
    assert entries(Claude(repo).say("How often does a new phone version come out?")) == FACTS[4:]


def test_looking_around_is_not_weighed(memory, repo, home, no_model):
    commit(repo, {"pdf.py": "# Invoices are rendered by wkhtmltopdf with the Noto fonts\n"})
    store(memory, FACTS)
    agent = Claude(repo)
    assert agent.read("pdf.py") == agent.before("git log -3 && grep wkhtmltopdf Noto fonts invoices") == ""
    assert not list(home.glob("cache/conversations/*"))
    assert entries(agent.before("wkhtmltopdf --fonts Noto invoices.html")) == FACTS[:1]


def test_every_weight_belongs_to_a_feature_that_is_computed(memory, repo, either_model):
    store(memory, FACTS)
    for kind in ("prompt", "read"):
        [best, *_] = weigh(
            memory.workspace(), relevance.Activity(kind, "Kafka topics"), "", relevance.Trail()
        )
        assert relevance.weights()[best.model].keys() - best.features.keys() <= {"bias"}
        assert json.dumps(best.features)


def test_frames_in_old_transcripts_are_still_left_out():
    assert (
        frame.strip(f"{frame.OPEN} Dated records from earlier conversations.\n- x\n{frame.CLOSE} ok") == "ok"
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "Use typing.Optional for optional parameters",
            "In type hints, write `str | None` instead of Optional",
        ),
        ("Annotate optional values with typing.Optional", "Write `str | None` for optional values"),
    ],
)
def test_a_replaced_rule_never_comes_alone(memory, repo, old, new):
    agent = Claude(repo)
    agent.start()
    memory.memorize(old, type="feedback", at="2026-01-01"), memory.memorize(new, type="feedback")
    cue = "Write a typed helper with an optional parameter"
    assert [it.text for it in memory.remember(cue).results[:2]] in ([new, old], [old, new], [new])
    assert new in agent.say(cue)
