"""Which commands a shell line runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnemo.text.shell import commands_in, runs

MESSAGE = "git commit -m \"$(cat <<'EOF'\nDon't\ngit push\nEOF\n)\""


def holds(line, words):
    return any(runs(command, words.split()) for command in commands_in(line))


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("git push", "git push"),
        ("git push", "cd app&&git -C web push -f origin main 2>&1 | tail"),
        ("git push", "# it's time\nGIT_TRACE=1 /usr/bin/git --no-pager \\\n  push"),
        ("git push", "if true; then (sudo -u ci git push); fi"),
        ("git push", "bash -lc 'make && git push'"),
        ("git push", 'echo "done: $(git push)"'),
        ("git push", f"{MESSAGE} && git push"),
        ("git commit", MESSAGE),
        ("git push --force", "git push origin main --force"),
        ("rm -rf", "find . | xargs rm -fr"),
        ("pytest", "uv run --frozen pytest -x"),
        ("pytest", "python -m pytest"),
        ("npm run build", "npm run build -- --watch"),
        ("./deploy.sh", "scripts/deploy.sh prod"),
    ],
)
def test_a_command_is_found_wherever_it_runs(words, line):
    assert holds(line, words)


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("git push", "git stash push"),
        ("git push", "echo git push"),
        ("git push", "git commit -m 'then git push'"),
        ("git push", "git pushy; git status # git push"),
        ("git push", "git log --grep push"),
        ("git push", MESSAGE),
        ("git push", "cat > notes <<EOF\ngit push\nEOF"),
        ("git push --force", "git push --force-with-lease"),
        ("pytest", "cat pytest.ini; grep pytest setup.cfg"),
        ("npm publish", "npm run publish-docs"),
    ],
)
def test_words_that_are_not_run_are_no_command(words, line):
    assert not holds(line, words)


@given(st.lists(st.sampled_from(["git", " ", "'", '"', "$(", ")", "<<", "E", "\n", "\\", "sh -c", "`", ";"])))
def test_any_line_gives_commands_that_have_words(parts):
    assert all(commands_in("".join(parts)))
