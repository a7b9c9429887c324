from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.records import Episode, Memory, Turn, slug
from mnemo.text.passages import PASSAGE_BYTES, of_episode, of_memory, split
from mnemo.text.terms import terms

NOW = datetime(2026, 3, 14, tzinfo=UTC)


def a_memory(text, **fields):
    return Memory(
        **{"id": "1", "name": slug(text), "type": "project", "scope": "p", "created_at": NOW, **fields},
        text=text,
    )


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("We deployed it", "deploying"),
        ("load_user_cfg", "loadUserCfg"),
        ("loadUserCfg", "user"),
        ("PostgreSQL", "postgresql"),
        ("src/db.py", "db"),
        ("v3.12.1", "3.12.1"),
        ("Zoë’s café", "zoe cafe"),
        ("cafe\u0301", "caf\u00e9"),
        ("ＡＰＩ", "api"),
        ("bought", "buy"),
        ("数据库连接池上限是二十", "连接池"),
        ("배포는 화요일에", "배포"),
        ("Ask IT", "IT"),
    ],
)
def test_spellings_of_one_thing_meet(stored, asked):
    assert terms(asked)
    assert set(terms(asked)) <= set(terms(stored))


@pytest.mark.parametrize(("one", "other"), [("C++", "C#"), ("3.12.1", "3.1.12"), ("ADR-0042", "ADR-0043")])
def test_different_things_stay_apart(one, other):
    assert terms(one)[0] not in terms(other)


def test_stop_words_go_and_negations_stay():
    assert terms("Don't do it to the database, never") == ["don't", "databas", "never"]


@given(st.text())
def test_no_term_is_empty_or_holds_white_space(text):
    assert all(term and term.split() == [term] for term in terms(text))


def test_threads_get_the_same_terms():
    texts = [f"running{n}tests deployments{n} relational" for n in range(2000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(terms, texts)) == [terms(text) for text in texts]


@given(
    st.lists(
        st.sampled_from(["word ", "x" * 500, "\n", "\n\n", "End. ", "数据" * 90, "。", "🙂" * 200]),
        max_size=40,
    )
)
def test_passages_are_verbatim_bounded_and_lose_nothing(parts):
    text = "".join(parts)
    pieces = split(text)
    assert all(piece in text and len(piece.encode()) <= PASSAGE_BYTES for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_a_generated_name_adds_nothing_and_a_chosen_one_is_searched():
    text = "Don't deploy on Fridays, it's risky"
    assert of_memory(a_memory(text))[0].embedded == text
    [named] = of_memory(a_memory(text, name="weekend-freeze", tags=("ops",)))
    assert {"weekend", "freez", "op"} <= set(named.terms)
    assert named.text == text


def test_appended_turns_leave_earlier_passages_alone():
    turns = tuple(Turn(str(n), "Ana", f"Turn {n}. " * 100, NOW) for n in range(3))
    episode = Episode("e", "s", "p", NOW, NOW, turns[:2])
    before = of_episode(episode)
    after = of_episode(replace(episode, turns=turns, report="All done."))
    assert after[: len(before)] == before
    assert after[-1].text == "All done."
