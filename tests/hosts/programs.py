"""The makers' own programs, run headless against the scripted model.

They get a network with loopback alone, an emptied environment, a scratch user folder and a made-up key.
"""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from support.processes import MNEMO
from support.repos import write
from tests.hosts import model
from tests.hosts.model import URL

FOLDER = os.environ.get("AGENT_HOSTS", "")
"""Where `scripts/hosts` has installed them. A host on the PATH may be in use, and is never run."""
KEY = "made-up-key"
_SECONDS = 90


@dataclass(frozen=True)
class Run:
    output: str
    requests: list

    def sent(self, number=-1):
        """All the text of one request to the model. The last holds the whole conversation."""
        return json.dumps(self.requests[number]["body"], ensure_ascii=False)

    def first_with(self, text):
        return next((number for number in range(len(self.requests)) if text in self.sent(number)), None)


class Program:
    """One host on a machine of its own. Every process on it ends with `close`.

    Nothing here reads `mnemo.hosts`, so that a mistake there cannot hide.
    """

    name = ""
    settings: ClassVar = {}
    """Variables, and the files that the user had before mnemo came."""
    headless: tuple[str, ...] = ()
    interactive: tuple[str, ...] = ()
    resume: tuple[str, ...] = ()
    fork: tuple[str, ...] = ()
    ready = ""
    """What its terminal shows once it takes a prompt."""

    def __init__(self, user, project):
        self.user, self.project = user, project
        self.env = {
            "HOME": str(user),
            "TMPDIR": str(user.parent),
            "PATH": f"{FOLDER}/bin:{Path(MNEMO).parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "MNEMO_HOOK_SECONDS": "60",
            **{name: value for name, value in self.settings.items() if name.isupper()},
        }
        files = {name: value for name, value in self.settings.items() if not name.isupper()}
        texts = {name: it if isinstance(it, str) else json.dumps(it) for name, it in files.items()}
        write(user, {name: text.replace("PROJECT", str(project)) for name, text in texts.items()})
        write(user, {".mnemo/mnemo.toml": '[embedding]\nprovider = "none"\n'})
        namespaces = ["--net", "--pid", "--mount-proc", *(["--map-root-user"] if os.geteuid() else [])]
        self._machine = subprocess.Popen(
            ["unshare", *namespaces, "--kill-child", sys.executable, "-I", model.__file__],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self):
        self._machine.communicate()

    def run(self, *command, steps=None, check=True):
        """`steps` are the model's script from now on."""
        order = {"args": [*map(str, command)], "cwd": str(self.project), "env": self.env, "timeout": _SECONDS}
        print(json.dumps({**order, "steps": steps}), file=self._machine.stdin, flush=True)
        status, output, errors, requests = json.loads(self._machine.stdout.readline())
        assert status == 0 or not check, f"{command} ended with {status}:\n{output}\n{errors}"
        return Run(output if check else output + errors, requests)

    def mnemo(self, *arguments):
        return json.loads(self.run(MNEMO, *arguments).output)["data"]

    def ask(self, prompt, *steps, flags=()):
        return self.run(self.name, *self.headless, *flags, prompt, steps=steps)

    def open(self):
        self.run("tmux", "new-session", "-d", "-x", "150", "-y", "50", self.name, *self.interactive)

    def see(self, text, *, gone=False):
        """Wait until its terminal shows the text, or no longer does."""
        for _ in range(_SECONDS * 5):
            if (text in (screen := self.run("tmux", "capture-pane", "-p")).output) != gone:
                return screen
            time.sleep(0.2)
        raise AssertionError(f"Waited in vain for {text!r}:\n{screen.output}")

    def type(self, line, *steps):
        """A key that follows others too quickly counts as pasted, so Enter waits for them to show."""
        self.run("tmux", "send-keys", line, steps=steps)
        self.see(line)
        time.sleep(1)
        self.run("tmux", "send-keys", "Enter")

    def tool(self, name, /, **arguments):
        return f"mnemo.+{name}$", arguments

    def say(self, text):
        return text


class Claude(Program):
    name = "claude"
    settings: ClassVar = {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        ".claude/settings.json": {"permissions": {"defaultMode": "default", "allow": ["Bash(sh:*)"]}},
        ".claude.json": {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY]},
            "projects": {"PROJECT": {"hasTrustDialogAccepted": True}},
        },
    }
    headless, resume, fork = ("-p",), ("--continue",), ("--continue", "--fork-session")
    interactive, ready = ("--permission-mode", "manual"), "manual mode"

    def read(self, path):
        return "^Read$", {"file_path": str(self.project / path)}

    def shell(self, command):
        return "^Bash$", {"command": command}


class Codex(Program):
    name = "codex"
    settings: ClassVar = {
        "SCRIPTED_KEY": KEY,
        ".codex/config.toml": f"""\
model_provider = "scripted"
sandbox_mode = "danger-full-access"
mcp_optional_startup_grace_ms = 60000  # The machine may be busy.

[model_providers.scripted]
name = "scripted"
base_url = "{URL}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects."PROJECT"]
trust_level = "trusted"
""",
    }
    headless, resume = ("exec", "--dangerously-bypass-hook-trust"), ("resume", "--last")
    ready = "Ask Codex"

    @property
    def fork(self):
        latest = max(self.user.glob(".codex/sessions/**/*.jsonl"))
        return "fork", latest.stem[-36:]

    def tool(self, name, /, **arguments):
        return "^exec$", f"text(await tools.mcp__mnemo__{name}({json.dumps(arguments)}))"

    def read(self, path):
        return self.shell(f"cd {Path(path).parent} && cat {Path(path).name}")

    def shell(self, command):
        return "^exec$", f"text(await tools.exec_command({json.dumps({'cmd': command})}))"


class Gemini(Program):
    name = "gemini"
    settings: ClassVar = {
        "GOOGLE_GEMINI_BASE_URL": URL,
        "GEMINI_API_KEY": KEY,
        "GEMINI_MODEL": "gemini-2.5-pro",
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "tools": {"allowed": ["run_shell_command(sh)"]},
        },
        ".gemini/trustedFolders.json": {"PROJECT": "TRUST_PARENT"},
    }
    resume = ("--resume", "latest")
    ready = "Type your message"

    def ask(self, prompt, *steps, flags=()):
        return super().ask(prompt, *steps, flags=(*flags, "-p"))

    def read(self, path):
        return "^read_file$", {"file_path": str(self.project / path)}

    def shell(self, command):
        return "^run_shell_command$", {"command": command}


class Qwen(Gemini):
    name = "qwen"
    settings: ClassVar = {
        "OPENAI_BASE_URL": f"{URL}/v1",
        "OPENAI_API_KEY": KEY,
        "OPENAI_MODEL": "scripted",
        ".qwen/settings.json": {
            "security": {"auth": {"selectedType": "openai"}},
            "tools": {"approvalMode": "default"},
            "memory": {"enableManagedAutoMemory": False},
        },
    }
    headless = ("--allowed-tools=run_shell_command",)
    resume, fork = ("--continue",), ("--continue", "--fork-session")


class Copilot(Program):
    name = "copilot"
    settings: ClassVar = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
        "COPILOT_PROVIDER_API_KEY": KEY,
        "COPILOT_MODEL": "claude-sonnet-4.5",
        ".copilot/config.json": {"trustedFolders": ["PROJECT"]},
    }
    headless, resume = ("--allow-tool=shell(sh)",), ("--continue",)
    ready = "commands"

    def ask(self, prompt, *steps, flags=()):
        return super().ask(prompt, *steps, flags=(*flags, "-p"))

    def read(self, path):
        return "^view$", {"path": str(self.project / path)}

    def shell(self, command):
        return "^bash$", {"command": command, "description": "Run it"}


class OpenCode(Program):
    name = "opencode"
    settings: ClassVar = {
        **{f"OPENCODE_DISABLE_{part}": "1" for part in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")},
        "NPM_CONFIG_OFFLINE": "true",  # Or it tries for a minute to fetch its library for plugins.
        ".config/opencode/opencode.json": {
            "$schema": "https://opencode.ai/config.json",
            "model": "scripted/model",
            "provider": {
                "scripted": {
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": f"{URL}/v1", "apiKey": KEY},
                    "models": {"model": {}},
                }
            },
        },
    }
    headless, resume, fork = ("run",), ("--continue",), ("--continue", "--fork")

    def read(self, path):
        return "^read$", {"filePath": path}

    def shell(self, command):
        return "^bash$", {"command": command, "description": "Run it"}


class Cline(Program):
    """It resumes a conversation only in a terminal."""

    name = "cline"

    def __init__(self, user, project):
        super().__init__(user, project)
        self.run("cline", "auth", "-p", "openai-compatible", "-k", KEY, "-m", "scripted", "-b", f"{URL}/v1")

    def read(self, path):
        return "^read_files$", {"files": [{"path": str(self.project / path)}]}

    def shell(self, command):
        return "^run_commands$", {"commands": [command]}

    def say(self, text):
        return "^submit_and_exit$", {"summary": text, "verified": True}
