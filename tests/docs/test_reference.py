"""The generated pages, the flags and the links of the manual stay true."""

import re

import pytest

from scripts import reference

ROOT = reference.ROOT
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("spec/*.md")]


def test_the_command_reference_and_the_reply_schemas_are_current():
    for path, content in reference.generated().items():
        assert path.read_text() == content, "Run: python -m scripts.reference"


def test_every_command_and_flag_has_help_and_is_used_in_a_test():
    sources = [path.read_text() for path in ROOT.glob("tests/**/*.py")]
    untested = []
    for name, command in reference.commands():
        assert command.help, name
        about = "".join(source for source in sources if all(f'"{word}"' in source for word in name.split()))
        untested += [name] * (not about)
        for option in reference.flags(command):
            assert option.help, (name, option.opts)
            if not any(f'"{flag}"' in about for flag in (*option.opts, *option.secondary_opts)):
                untested.append(f"{name} {option.opts[0]}")
    assert untested == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_exist(page):
    text = page.read_text()
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []

    known = {"--help", "--json", "--version", "--install-completion"}
    commands = list(reference.commands())
    for verb, rest in re.findall(r"(?:`|^\$? ?)mnemo ([a-z]+)([^`\n|#]*)(?=`|$|[|#])", text, re.MULTILINE):
        own = [command for name, command in commands if name.split()[0] == verb]
        if own or f"`mnemo {verb}" in text:
            flags = {flag for c in own for o in c.params for flag in (*o.opts, *o.secondary_opts)}
            assert verb in reference.app.COMMANDS
            assert set(re.findall(r" (--[a-z-]+)", re.sub(r'"[^"]*"', "", rest))) <= flags | known, rest
