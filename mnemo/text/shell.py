"""A shell command line, read just far enough to tell which commands it runs. Nothing is ever run."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from mnemo.text.terms import terms

READ_CHARACTERS = 20_000
_DEEPEST = 4
_SEPARATORS = ";&|()\n`"
_HERE_DOCUMENT = re.compile(r"""(?s)<<-? ?\\?(["']?)(\w+)\1([^\n]*\n)(?:.*?\n)??\s*\2(?=\n|\)|\Z)""")
_SKIPPED = re.compile(r"\w+=.*|if|then|elif|else|while|until|do|[{!$]", re.DOTALL)
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "eval"})
_LAUNCHERS = frozenset(
    "sudo doas env time timeout nohup nice exec command xargs watch npx bunx uvx pnpx".split()  # noqa: SIM905
)
_LAUNCHING = frozenset({"run", "exec", "dlx", "-m"})
"""After a tool's name, as in `uv run pytest` or `python -m pytest`."""
_ACTS = [
    frozenset(terms(names))
    for names in "commit,push,merge,rebase,tag,release publish,deploy,migrate migration,pr".split(",")  # noqa: SIM905
]
"""What is hard to take back, each by all of its names."""
_BYSTANDERS = frozenset("cat cd echo find grep head less ls man printf pwd rg sed tail wc which".split())  # noqa: SIM905
_LOOKS = frozenset({"blame", "diff", "log", "show", "status"})
_HARMLESS = _LOOKS | {"base", "checks", "help", "list", "ls", "stash", "view"}
"""Beside one of these, the name of an act is not that act: `git stash push`, `git merge-base`."""


def commands_in(line: str, depth: int = 0) -> list[tuple[str, ...]]:
    """The words of each simple command, those in substitutions and in `sh -c` included."""
    line = _HERE_DOCUMENT.sub(r"\3", line[:READ_CHARACTERS].replace("\\\n", " "))
    lexer = shlex.shlex(re.sub(r"(?m)^\s*#.*", "", line), posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands: list[list[str]] = [[]]
    with suppress(ValueError):  # After a quotation mark that is never closed, the shell runs nothing.
        for word in lexer:
            if word and not word.strip(_SEPARATORS):
                commands.append([])
            elif commands[-1] or not _SKIPPED.fullmatch(word):
                commands[-1].append(word)
    found = [tuple(words) for words in commands if words]
    scripts = [script for words in found for script in _scripts(words)] if depth < _DEEPEST else []
    return found + [words for script in scripts for words in commands_in(script, depth + 1)]


def runs(command: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a simple command is the wanted one. `git -C app push` is a `git push`, and `git stash push` is not."""
    return any(_starts_with(command[start:], wanted) for start in _starts(command))


def only_looks(line: str) -> bool:
    return all(
        _program(words[0]) in _BYSTANDERS
        or (_program(words[0]) == "git" and not _LOOKS.isdisjoint(words[1:2]))
        for words in commands_in(line)
    )


def acts_in(line: str) -> set[str]:
    """`git commit`, `npm run release` and `./deploy.sh` act. `git log --grep commit` and `gh pr view` do not."""
    named: set[str] = set()
    for program, *rest in commands_in(line):
        # What follows a flag is its value, and what follows git's subcommand is a branch or a file.
        plain = [
            word
            for before, word in zip([program, *rest], rest, strict=False)
            if "-" not in (before[:1], word[:1])
        ]
        name = _program(program)
        said = set(
            terms(" ".join([name, *(it for it in plain[: 1 if name == "git" else 2] if " " not in it)]))
        )
        if name not in _BYSTANDERS and _HARMLESS.isdisjoint(said):
            named |= said
    return {name for names in _ACTS if names & named for name in names}


def _scripts(words: Sequence[str]) -> Iterator[str]:
    if any(_program(words[start]) in _SHELLS for start in _starts(words)):
        yield from (word for word in words[1:] if " " in word)
    for word in words:
        yield from re.findall(r"\$\(([^()]*)\)", word)


def _starts(words: Sequence[str]) -> range:
    """Where a program's name may stand: first, or anywhere among the first words after one that launches others."""
    launches = _program(words[0]) in _LAUNCHERS or (
        not _LAUNCHING.isdisjoint(words[1:3]) and words[0] != "git"
    )
    return range(min(len(words), 12) if launches else 1)


def _program(word: str) -> str:
    return word.rpartition("/")[2]


def _starts_with(command: Sequence[str], wanted: Sequence[str]) -> bool:
    """Wanted flags may stand anywhere. Between the other words, only flags and their values may."""
    if _program(command[0]) != _program(wanted[0]):
        return False
    if not all(any(_has_flag(word, flag) for word in command) for flag in wanted[1:] if flag[:1] == "-"):
        return False
    left = [word for word in wanted[1:] if word[:1] != "-"]
    for before, word in pairwise(command):
        if left and word == left[0]:
            left.pop(0)
        elif word[:1] != "-" and (before[:1] != "-" or "=" in before):
            break
    return not left


def _has_flag(word: str, flag: str) -> bool:
    """`-rf` holds `-f`, and `--force=yes` holds `--force`."""
    are_short = re.fullmatch(r"-[a-zA-Z]+ -[a-zA-Z]+", f"{word} {flag}")
    return set(flag) <= set(word) if are_short else flag in (word, word.partition("=")[0])
