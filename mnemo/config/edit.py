"""Writing a settings file: the explained one that `config init` makes, and a change to one key of any."""

import json
import textwrap
import tomllib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mnemo.config.keys import Config, checked, key_types
from mnemo.config.load import FILE_NAME, flattened, repository_may_set, unreadable
from mnemo.errors import ConfigError


def edited(file: Path, content: bytes, keys: list[str], value: Any) -> bytes:
    """The file with one key set, or removed where `value` is None."""
    import tomlkit

    try:
        text = content.decode("utf-8-sig")
        table: Any = tomlkit.parse(text.replace("\r\n", "\n"))
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
        raise unreadable(file, error) from None
    document = table
    for key in keys[:-1]:
        if not isinstance(table.get(key), dict):
            if value is None:
                return content
            table.pop(key, None)
            table[key] = {}
        table = table[key]
    if value is not None:
        table[keys[-1]] = list(value) if isinstance(value, tuple) else value
    elif keys[-1] in table:
        del table[keys[-1]]
    else:
        return content
    return tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n").encode(errors="replace")


def split_for_import(content: bytes) -> tuple[bytes, bool]:
    """Settings from elsewhere without those that store or send data, and whether there were any."""
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
        tables = [
            ([], document),
            *((["projects", name], it) for name, it in document.get("projects", {}).items()),
        ]
        values = [
            ([*at, *key.split(".")], key, value) for at, table in tables for key, value in flattened(table)
        ]
        withheld = [keys for keys, key, value in values if moves_data(key, value)]
        for keys in withheld:
            content = edited(Path(FILE_NAME), content, keys, None)
    except (ValueError, RecursionError, AttributeError, ConfigError):
        return b"", True
    return content, bool(withheld)


def moves_data(key: str, value: Any) -> bool:
    section, _, name = key.partition(".")
    if key not in key_types() or checked(key, value) == getattr(getattr(Config(), section), name):
        return False
    if name == "provider" and value in ("none", "torch"):
        return False
    return section in ("storage", "curator") or name in ("provider", "url", "api_key_env")


EXPLANATIONS = {
    "storage.root": "The folder that holds the memories. Empty means the home itself.",
    "storage.backend": '"local" keeps files on this machine. "postgres" shares a database with a team.',
    "storage.url_env": "The environment variable that holds the PostgreSQL connection string.",
    "storage.user": (
        "Your name in the journal and in a shared database. Empty means your login name, which a database "
        "keeps apart from the same name under another role."
    ),
    "embedding.provider": (
        'What computes vectors: "onnx" or "torch" on this machine; "ollama", "openai", "voyage" or "gemini" '
        'over HTTP; "none" searches by keyword only.'
    ),
    "embedding.model": "Empty means the provider's default. After a change, everything is embedded again.",
    "embedding.device": '"auto", "cpu", "cuda" or "mps".',
    "embedding.url": "The endpoint of an HTTP provider. Empty means its usual one.",
    "embedding.api_key_env": (
        "The variable that holds the provider's key. Empty means OPENAI_API_KEY, VOYAGE_API_KEY or "
        "GEMINI_API_KEY for the provider's own endpoint, and no key for another."
    ),
    "embedding.query_prefix": "Put before each cue. Empty means whatever the model asks for.",
    "embedding.document_prefix": "Put before each stored text. Empty means whatever the model asks for.",
    "recall.budget": "Characters of text in one reply of `remember`. 0 lifts the limit.",
    "recall.priority": "The order of types, where memories are otherwise equal.",
    "recall.expand_refs": "Whether a hit brings along what it refers to.",
    "recall.max_ref_expansions": "How many results are brought along that way.",
    "recall.temporal_weight": "How much recency counts in a score, from 0 to 1.",
    "index.max_lines": "The length of each generated MEMORY.md.",
    "code.chunking": 'How `learn` cuts files: by "syntax", "paragraph" or "lines".',
    "code.languages": 'Learn only these, such as ["python", "go"]. Empty means all.',
    "code.max_chunk_lines": "The longest chunk.",
    "code.exclude": "Patterns to leave out, written as in .gitignore.",
    "code.max_commits": "How many of the newest commits `learn` indexes, up to 50000. 0 leaves git history out.",
    "inbox.capacity": "Notes held at each level. One more moves the weakest to long-term memory.",
    "consolidation.decay_days": "Days without use before a memory that may fade is archived.",
    "consolidation.protected_access_count": "A memory that was recalled this often never fades.",
    "consolidation.merge_threshold": "The similarity, from 0 to 1, above which memories are linked.",
    "consolidation.max_memories": "Past this many, the weakest that may fade are archived. 0 means no cap.",
    "consolidation.auto": "Consolidate in the background when the last run is over a week old.",
    "quantization.enabled": "Search compressed vectors in place of the graph, to save memory.",
    "quantization.bits": "Bits for each dimension: 1, 2, 3 or 4.",
    "redaction.personal": "Mask e-mail addresses and phone numbers too. Secrets are always redacted.",
    "agents.enabled": "false turns mnemo off for agents.",
    "agents.capture": "false keeps conversations from being recorded.",
    "agents.learn": "false keeps a git checkout from being learned in the background at its first conversation.",
    "agents.budget": "Bytes that hooks may add to a conversation until it is compacted. Pinned memories, and "
    "those for a path or a command, arrive even when it is spent. 0 lifts the limit.",
    "curator.provider": (
        'What distils conversations into memories: "none", the "claude" or "codex" command, or an '
        '"anthropic" or "openai" endpoint. It is sent their redacted text.'
    ),
    "curator.model": 'Required for an endpoint. For "claude" and "codex", empty means their own default.',
    "curator.url": "The endpoint. Empty means the provider's usual one.",
    "curator.api_key_env": (
        "The variable that holds the endpoint's key. Empty means ANTHROPIC_API_KEY or OPENAI_API_KEY while "
        "`url` is empty, and no key otherwise."
    ),
    "curator.input_price": "The price of a million tokens read, for `mnemo usage`.",
    "curator.output_price": "The price of a million tokens written.",
    "sources.shared": "false ignores the shared memories in a checkout's .mnemo/ folder.",
    "sources.hosts": "Follow the memory folders that Claude Code and other hosts write by themselves.",
    "sync.episodes": "Let conversations travel too.",
    "sync.auto": "Sync in the background when a conversation starts and ends.",
    "daemon.idle_seconds": "How long the resident process waits for a command before it exits.",
}

_HOME = """\
# mnemo's settings, with their defaults. A variable such as MNEMO_RECALL_BUDGET overrides any file.
# To override a key for one project, name the project by its name, id, origin or folder:
#   [projects."~/work/api".agents]
#   capture = false
"""
_PROJECT = "# mnemo's settings for this repository, with their defaults. A repository may set no others.\n"


def template(*, project: bool = False, live: bool = False) -> str:
    """Unless `live`, the values are comments, so that the file overrides nothing until it is edited."""
    lines = [_PROJECT if project else _HOME]
    for section, table in asdict(Config()).items():
        names = [name for name in table if not project or repository_may_set(f"{section}.{name}", False)]
        if names:
            lines.append(f"[{section}]")
        for name in names:
            lines += [f"# {line}" for line in textwrap.wrap(EXPLANATIONS.get(f"{section}.{name}", ""), 98)]
            lines.append(f"{'' if live else '# '}{name} = {json.dumps(table[name])}\n")
    return "\n".join(lines)
