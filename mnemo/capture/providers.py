"""One question to a language model, through an agent's own command or over HTTP."""

import json
import subprocess
import tempfile
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mnemo.capture.conversation import Row, json_value, mapping, mappings, string, text_of
from mnemo.capture.queue import CURATING
from mnemo.config.keys import Curator
from mnemo.embedding.http import endpoint, key_variable, post_json, shown_variable
from mnemo.errors import ConfigError, MnemoError
from mnemo.folders import program_path
from mnemo.hosts import HOSTS

LOGINS = ("claude", "codex")
"""The providers that run a host's own command."""
_VENDORS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com"}
TIMEOUT_SECONDS = 300
_MAX_OUTPUT_TOKENS = 8192
_CODEX_FEATURES = (
    "hooks",
    "shell_tool",
    "plugins",
    "apps",
    "memories",
    "view_image",
    "browser_use",
    "computer_use",
)
_CODEX_OFF = ("notify=[]", 'web_search="disabled"', "otel.log_user_prompt=false")
Env = Mapping[str, str]


class CuratorFailed(MnemoError):
    code = "curator_failed"


@dataclass(frozen=True, slots=True)
class Question:
    instructions: str
    material: str
    schema: Mapping[str, Any]
    codex_provider: str | None = None
    """The provider with which the conversation was held, if that was in Codex."""


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    """Not yet validated."""
    input_tokens: int
    output_tokens: int


def ask(settings: Curator, env: Env, question: Question) -> Answer:
    return _PROVIDERS[settings.provider](settings, env, question)


def destination(settings: Curator) -> str:
    """Where a question goes, in words for a person."""
    if settings.provider in LOGINS:
        return (
            f"{HOSTS[settings.provider].title}'s provider, through `{settings.provider}` with your own login"
        )
    url = urlsplit(settings.url or _VENDORS[settings.provider])
    return f"{url.netloc.rpartition('@')[2]}, model {_required_model(settings)}"


def _claude(settings: Curator, env: Env, question: Question) -> Answer:
    arguments = ["-p", "--output-format", "json", "--json-schema", json.dumps(question.schema)]
    arguments += ["--tools", "", "--strict-mcp-config", "--no-session-persistence"]
    arguments += ["--settings", '{"disableAllHooks":true}', "--system-prompt", question.instructions]
    with tempfile.TemporaryDirectory() as folder:
        # Claude Code would attach the file that an @path names. In JSON, the escape means the same.
        material = question.material.replace("@", r"\u0040")
        process = _run("claude", arguments + _model(settings), material, folder, env)
    # With `verbose` set, the output is a list of events that ends in the result.
    decoded = json_value(process.stdout)
    result = mapping(decoded[-1] if isinstance(decoded, list) and decoded else decoded)
    if process.returncode or result.get("is_error") or not result:
        raise _failure("claude", string(result.get("result")) or process.stderr or process.stdout)
    typed = result.get("structured_output")
    return _anthropic_answer(json.dumps(typed) if typed else string(result.get("result")), result)


def _codex(settings: Curator, env: Env, question: Question) -> Answer:
    arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only"]
    with tempfile.TemporaryDirectory() as folder:
        arguments += _codex_settings(env, Path(folder), question.codex_provider)
        schema = Path(folder) / "schema.json"
        schema.write_text(json.dumps(question.schema), encoding="utf-8")
        arguments += ["--output-schema", str(schema), *_model(settings), "-"]
        process = _run("codex", arguments, f"{question.instructions}\n\n{question.material}", folder, env)
    events = mappings([json_value(line) for line in process.stdout.split("\n")])
    last = {string(event.get("type")): event for event in events}
    items = (mapping(event.get("item")) for event in events if event.get("type") == "item.completed")
    said = [string(item.get("text")) for item in items if item.get("type") == "agent_message"]
    if process.returncode or "turn.failed" in last or not said:
        error = mapping(last.get("turn.failed", {}).get("error")) or last.get("error", {})
        raise _failure("codex", string(error.get("message")) or process.stderr)
    usage = last.get("turn.completed", {})
    return Answer(said[-1], _tokens(usage, "input_tokens"), _tokens(usage, "output_tokens"))


def _codex_settings(env: Env, cwd: Path, held_with: str | None) -> list[str]:
    """The user's settings name the provider, so they stay in force, with whatever runs a program turned off."""
    folder = HOSTS["codex"].path("{folder}", env, cwd)
    own = _toml(folder / "config.toml")
    profiles = {**mapping(own.get("profiles"))}
    arguments, chosen = [], mapping(profiles.get(string(own.get("profile"))))
    # A profile chosen on the command line shows only in the provider that the transcript names.
    if held_with and held_with not in ("openai", {**own, **chosen}.get("model_provider")):
        profiles |= {
            f.name.removesuffix(".config.toml"): _toml(f) for f in sorted(folder.glob("*.config.toml"))
        }
        name = next((n for n, it in profiles.items() if mapping(it).get("model_provider") == held_with), None)
        chosen = profiles[name] if name else chosen
        arguments = ["--profile", name] if name else ["-c", f"model_provider={json.dumps(held_with)}"]
    # Codex merges tables, so an empty one would remove no server. A dotted key cannot quote a name.
    servers = [*mapping(own.get("mcp_servers")), *mapping(chosen.get("mcp_servers"))]
    dotted = ",".join(
        f"{json.dumps(name)}={{enabled=false}}" for name in servers if "." in name or "=" in name
    )
    off = [f"mcp_servers={{{dotted}}}"] if dotted else []
    off += [f"mcp_servers.{name}.enabled=false" for name in servers if "." not in name and "=" not in name]
    off += [*(f"features.{name}=false" for name in _CODEX_FEATURES), *_CODEX_OFF]
    return [*arguments, *(word for setting in off for word in ("-c", setting))]


def _toml(file: Path) -> Row:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise CuratorFailed(
            f"{file} cannot be read: {error}.", "Correct it; it names Codex's provider."
        ) from None


def _anthropic(settings: Curator, env: Env, question: Question) -> Answer:
    body = {
        "model": _required_model(settings),
        "max_tokens": _MAX_OUTPUT_TOKENS,
        "system": question.instructions,
        "messages": [{"role": "user", "content": question.material}],
        "output_config": {"format": {"type": "json_schema", "schema": question.schema}},
    }
    key = _key(settings, env, "ANTHROPIC_API_KEY")
    headers = {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}
    url = endpoint(settings.url or _VENDORS["anthropic"], "/v1", "/messages", needs_root=True)
    reply = mapping(post_json(url, body, headers, env, timeout=TIMEOUT_SECONDS))
    return _anthropic_answer(text_of(reply.get("content")), reply)


def _openai(settings: Curator, env: Env, question: Question) -> Answer:
    shape = {"name": "curation", "strict": True, "schema": question.schema}
    body = {
        "model": _required_model(settings),
        "messages": [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": question.material},
        ],
        "response_format": {"type": "json_schema", "json_schema": shape},
    }
    key = _key(settings, env, "OPENAI_API_KEY")
    url = endpoint(settings.url or _VENDORS["openai"], "/v1", "/chat/completions")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    reply = mapping(post_json(url, body, headers, env, timeout=TIMEOUT_SECONDS))
    message = mapping(next(iter(mappings(reply.get("choices"))), {}).get("message"))
    return Answer(
        text_of(message.get("content")), _tokens(reply, "prompt_tokens"), _tokens(reply, "completion_tokens")
    )


_PROVIDERS: dict[str, Callable[[Curator, Env, Question], Answer]] = {
    "claude": _claude,
    "codex": _codex,
    "anthropic": _anthropic,
    "openai": _openai,
}


def _run(
    name: str, arguments: list[str], stdin: str, folder: str, env: Env
) -> subprocess.CompletedProcess[str]:
    """Runs in an empty folder: in a repository, these commands would load its hooks and instructions."""
    program = program_path(name, env)
    if not program:
        raise CuratorFailed(f"The curator's command `{name}` is not on the PATH.", _CHANGE_PROVIDER)
    # The worker descends from a hook, and Claude Code refuses to start inside one of its own conversations.
    inherited = {variable: value for variable, value in env.items() if variable != "CLAUDECODE"}
    try:
        return subprocess.run(
            [program, *arguments],
            input=stdin,
            cwd=folder,
            env={**inherited, CURATING: "1"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _failure(name, f"no answer in {TIMEOUT_SECONDS} seconds") from None


_CHANGE_PROVIDER = "Install it and log in, or change curator.provider."


def _failure(name: str, cause: str) -> CuratorFailed:
    last_lines = " ".join(" ".join(cause.strip().splitlines()[-3:]).split())
    return CuratorFailed(
        f"`{name}` failed: {last_lines or 'no answer'}.", f"Check that `{name}` works and is logged in."
    )


def _model(settings: Curator) -> list[str]:
    return [f"--model={settings.model}"] if settings.model else []


def _required_model(settings: Curator) -> str:
    if not settings.model:
        raise ConfigError(
            f"The {settings.provider} curator has no model.", "Run: mnemo config set curator.model NAME"
        )
    return settings.model


def _key(settings: Curator, env: Env, usual: str) -> str:
    variable = key_variable(settings.api_key_env, settings.url, _VENDORS[settings.provider], usual)
    if variable and not env.get(variable):
        raise ConfigError(
            f"The curator's key variable {shown_variable(variable)} is not set.",
            "Set it where the agent is started, or name another in curator.api_key_env.",
        )
    return env.get(variable, "").strip()


def _anthropic_answer(text: str, reply: Row) -> Answer:
    read = _tokens(reply, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return Answer(text, read, _tokens(reply, "output_tokens"))


def _tokens(reply: Row, *names: str) -> int:
    counts = map(mapping(reply.get("usage")).get, names)
    return sum(count for count in counts if isinstance(count, int) and count > 0)
