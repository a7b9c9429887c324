import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.capture.rules import MAX_PROMPT_CHARS, StatedRule, statements
from tests.capture.prompts import SETS, score

RULE = "Never push directly to main."


def found(prompt):
    return [statement.text for statement in statements(prompt)]


@pytest.mark.parametrize("path", SETS, ids=lambda path: path.stem)
def test_precision_on_the_labelled_sets(path):
    total = score(path)
    assert total.precision >= 0.9, total.wrong
    assert total.recall >= 0.6, total.missed


@pytest.mark.parametrize(
    ("prompt", "text", "type"),
    [
        (f"Fix the typo. Also, {RULE.lower()}", RULE.lower(), "feedback"),
        ("No, we use poetry here, not pip.", "we use poetry here, not pip.", "project"),
        ("No, use uv, not pip.", "use uv, not pip.", "feedback"),
        ("From now on, use uv.", "From now on, use uv.", "feedback"),
        ("Stop adding emojis to commit messages.", "Stop adding emojis to commit messages.", "feedback"),
        ("We decided to shard by tenant.", "We decided to shard by tenant.", "project"),
        ("Remember that staging is read-only.", "Remember that staging is read-only.", "project"),
        ("I prefer short answers.", "I prefer short answers.", "user"),
        (
            "Don’t ever edit `gen/`. They get overwritten.",
            "Don’t ever edit `gen/`. They get overwritten.",
            "feedback",
        ),
        (f"Thanks İpek.\r\n\r\n{RULE}\r\n", RULE, "feedback"),
    ],
)
def test_a_statement_is_kept_word_for_word_with_its_type(prompt, text, type):
    assert statements(prompt) == [StatedRule(text, type)]


def test_a_wrapped_sentence_stays_whole():
    rule = (
        "Always run the whole integration suite against a fresh database\r\nbefore you open a pull request."
    )
    assert found(rule) == [rule]


@pytest.mark.parametrize(
    "wrapping",
    [
        "```\n{}\n```",
        "```\n{}",
        "> {}",
        "    {}",
        'It printed "{}" and quit',
        "Here is the page:\n\n{}",
        "2026-03-01 10:00:00 boot\n{}",
        "{}\nTraceback (most recent call last):",
        "{} That is from their wiki.",
        "For this task only. {}",
    ],
)
def test_pasted_and_passing_text_is_no_rule(wrapping):
    assert found(wrapping.format(RULE)) == []


@pytest.mark.parametrize(
    "prompt",
    [
        f"It fails with this:\n```\nAlways call init first\n```\n{RULE}",
        f'{RULE}\nTraceback (most recent call last):\n  File "a.py", line 1'.replace("\n", "\n\n", 1),
        f"ERROR: Always call init first\n\nAlso, {RULE}",
    ],
)
def test_own_words_beside_a_paste_count(prompt):
    assert found(prompt) == [RULE]


def test_many_rules_count_only_as_the_persons_own_list():
    rules = [f"Never commit {name} files." for name in ["log", "tmp", "swap", "core", "lock", "dump"]]
    assert found(" ".join(rules)) == []
    assert found("Some ground rules:\n" + "\n".join(f"- {rule}" for rule in rules)) == rules


def test_an_overlong_prompt_is_not_searched():
    assert found(f"{RULE}\n\n" + "word " * (MAX_PROMPT_CHARS // 5)) == []


@given(
    st.lists(
        st.sampled_from([RULE, "Also,", "no", "\n", "\r\n", "```", '"', "- ", ".", ":"]) | st.text(max_size=5)
    )
)
def test_whatever_is_found_stands_in_the_prompt(parts):
    prompt = " ".join(parts)
    assert all(text and text in prompt for text in found(prompt))
