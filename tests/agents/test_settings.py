"""Editing settings files as people really save them."""

import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnemo.agents.install.edits import JsonSettings, TomlSettings
from mnemo.agents.install.jsonc import JsonDocument

SERVER = {"command": "/opt/é b/mnemo", "args": ["mcp"], "env": {"MNEMO_HOME": "/h"}}
HOOKS = {"Stop": {"hooks": [{"command": "ours"}]}, "Start": {"matcher": "x", "hooks": [{"command": "ours"}]}}

gaps = st.lists(
    st.sampled_from([" ", "\n", "\r\n", "\t", '// a "note", }\n', "// x  \r\n", "/* [, */", "/* //\n */"]),
    max_size=3,
).map("".join)
scalars = st.sampled_from(['"http://a/*b*/"', '"a\\"//,]"', "1.50", "1e3", "null", '"\\u00e9é"'])


@st.composite
def container(draw, brackets, items):
    parts = [draw(gaps) + item + draw(gaps) for item in items]
    last_comma = "," + draw(gaps) if parts and draw(st.booleans()) else ""
    return brackets[0] + (",".join(parts) or draw(gaps)) + last_comma + brackets[1]


@st.composite
def json_object(draw, values):
    keys = draw(st.lists(st.sampled_from(sorted(values)), unique=True))
    return draw(container("{}", [f'"{key}"{draw(gaps)}:{draw(gaps)}{draw(values[key])}' for key in keys]))


theirs = json_object({"command": scalars, "matcher": scalars})
groups = st.lists(theirs, max_size=2).flatmap(lambda items: container("[]", items))
documents = json_object(
    {
        "hooks": json_object({"Stop": groups, "Other": groups}),
        "mcpServers": json_object({"other": theirs}),
        "version": scalars,
        "theme": scalars,
    }
)


def is_ours(handler):
    return handler == {"command": "ours"}


def connected(text, receipt):
    file = JsonSettings(text, receipt)
    file.set_default("version", 1)
    file.set_hooks(HOOKS, is_ours)
    if file.server("mcpServers", "mnemo") != SERVER:
        file.set_server("mcpServers", "mnemo", SERVER)
    return file.text


def disconnected(text, receipt):
    file = JsonSettings(text, receipt)
    file.remove_server("mcpServers", "mnemo")
    file.set_hooks({}, is_ours)
    file.remove_default("version")
    return file.text


@settings(max_examples=200)
@given(st.sampled_from(["", "\ufeff"]), gaps, documents, gaps)
def test_any_json_file_gains_our_entries_and_gets_its_bytes_back(mark, before, document, after):
    text, receipt = mark + before + document + after, {}
    expected = {"version": 1, **JsonDocument(text).get(())}
    expected.setdefault("mcpServers", {})["mnemo"] = SERVER
    for event, entry in HOOKS.items():
        expected.setdefault("hooks", {}).setdefault(event, []).append(entry)

    installed = connected(text, receipt)

    assert JsonDocument(installed).get(()) == expected
    assert connected(installed, receipt) == installed
    assert disconnected(installed, receipt) == text


@pytest.mark.parametrize("text", [None, "", "\n", "\ufeff", "{}", "{}\n", "// nothing yet\n"])
def test_a_missing_or_blank_json_file_comes_back_as_it_was(text):
    receipt = {}
    installed = connected(text, receipt)
    assert JsonDocument(installed).get(("mcpServers", "mnemo")) == SERVER
    assert disconnected(installed, receipt) == text


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_entries_follow_the_file_s_own_layout(indent):
    installed = connected(json.dumps({"hooks": {"Stop": [{"command": "theirs"}]}}, indent=indent), {})
    assert installed == json.dumps(json.loads(installed), indent=indent, ensure_ascii=False)


def test_what_the_user_added_since_survives_even_inside_our_group():
    receipt = {}
    data = json.loads(connected(None, receipt))
    data["hooks"]["Stop"][0]["hooks"].append({"command": "theirs"})
    data["theme"] = "dark"

    left = json.loads(disconnected(json.dumps(data), receipt))

    assert left == {"version": 1, "hooks": {"Stop": [{"hooks": [{"command": "theirs"}]}]}, "theme": "dark"}


def test_without_a_receipt_only_our_entries_go():
    left = json.loads(disconnected(connected("{}", {}), {}))
    assert left == {"version": 1, "hooks": {"Stop": [], "Start": []}, "mcpServers": {}}


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "\n",
        'model = "o"',
        '\ufeffmodel = "o"  # mine  \r\n\r\n',
        "# only a comment\n",
        "[mcp_servers]\n",
        'mcp_servers.other.command = "x"\n',
        '[mcp_servers.mnemonic]\ncommand = "x"\n\n# projects\n[projects."/a"]\ntrust_level = "trusted"\n',
    ],
)
def test_a_toml_file_gains_the_server_and_gets_its_bytes_back(text):
    file = TomlSettings(text, {})
    file.set_server("mcp_servers", "mnemo", SERVER)
    assert tomllib.loads(file.text.lstrip("\ufeff"))["mcp_servers"]["mnemo"] == SERVER
    file.remove_server("mcp_servers", "mnemo")
    assert file.text == text


def test_toml_tables_that_came_later_keep_their_comments():
    file = TomlSettings('model = "o"\n', {})
    file.set_server("mcp_servers", "mnemo", SERVER)
    later = '\n# mine\n[tui]\ntheme = "x"\n'
    file.text += later + '\n[mcp_servers.mnemo.tools.note]\napproval_mode = "approve"\n'
    file.remove_server("mcp_servers", "mnemo")
    assert file.text == 'model = "o"\n' + later
