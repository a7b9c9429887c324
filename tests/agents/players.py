"""Each host as its own documents describe it: where its settings are, what it sends and what it accepts.

Nothing here reads `mnemo.hosts`, so that a mistake there cannot hide.
"""

import json
import os
import re
import subprocess
import tomllib
from datetime import UTC, datetime
from pathlib import Path

from mnemo.agents import hooks
from mnemo.agents.install.jsonc import JsonDocument

HOOK_FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/hooks.json",
    "copilot": ".copilot/hooks/mnemo.json",
}
SERVER_FILES = {
    "claude": ".claude.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "cursor": ".cursor/mcp.json",
    "copilot": ".copilot/mcp-config.json",
}


def read_settings(name):
    text = (Path.home() / name).read_text()
    return tomllib.loads(text) if name.endswith(".toml") else JsonDocument(text).get(())


def server_of(host):
    return read_settings(SERVER_FILES[host])["mcp_servers" if host == "codex" else "mcpServers"]["mnemo"]


def commands_of(host, event, subject=""):
    """The commands that the host would run for this event, given its tool or trigger."""
    entries = read_settings(HOOK_FILES[host])["hooks"].get(event, [])
    matching = [entry for entry in entries if re.fullmatch(entry.get("matcher") or ".*", subject)]
    handlers = [handler for entry in matching for handler in entry.get("hooks", [entry])]
    return [handler["bash" if host == "copilot" else "command"] for handler in handlers]


def bare_environment():
    """What a desktop application passes on: a minimal PATH, and no MNEMO_HOME."""
    kept = ("HOME", "MNEMO_DAEMON", "MNEMO_AGENTS_LEARN", "MNEMO_EMBEDDING_PROVIDER")
    return {
        "PATH": "/usr/bin:/bin",
        "MNEMO_HOOK_SECONDS": "60",
        **{name: os.environ[name] for name in kept if name in os.environ},
    }


class Claude:
    """One conversation. Each step returns the text that reached the model.

    With `installed` it runs the commands in the host's settings; otherwise, the hook in this process.
    """

    name = "claude"

    def __init__(self, folder, session="one", *, installed=False):
        self.folder, self.session, self.installed = folder, session, installed
        self.transcript = Path.home() / f"{self.name}-{session}.jsonl"
        self.count = 0

    def start(self, source="startup"):
        return self.fire("SessionStart", source=source)

    def say(self, prompt):
        injected = self.fire("UserPromptSubmit", prompt=prompt)
        self.record("user", prompt, injected)
        return injected

    def read(self, path, **fields):
        return self.use("Read", {"file_path": str(self.folder / path)}, **fields)

    def edit(self, path):
        return self.use("Edit", {"file_path": str(self.folder / path), "old_string": "a", "new_string": "b"})

    def use(self, tool, arguments, **fields):
        return self.fire(
            "PostToolUse", tool, tool_name=tool, tool_input=arguments, tool_response={}, **fields
        )

    def before(self, command):
        return self.fire("PreToolUse", "Bash", tool_name="Bash", tool_input={"command": command})

    def run(self, command, error=None):
        """A shell command, which fails if it has an error."""
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        if error is None:
            return self.before(command) + self.use("Bash", call["tool_input"])
        return self.before(command) + self.fire("PostToolUseFailure", "Bash", **call, error=error)

    def subagent(self, id):
        return self.fire("SubagentStart", agent_id=id, agent_type="general-purpose")

    def reply(self, text):
        self.record("assistant", text)
        return self.fire("Stop", stop_hook_active=False, last_assistant_message=text)

    def compact(self):
        return self.fire("PreCompact", trigger="auto") + self.start("compact")

    def end(self):
        return self.fire("SessionEnd", reason="other")

    def common(self, event):
        fields = {"session_id": self.session, "transcript_path": str(self.transcript)}
        return {**fields, "cwd": str(self.folder), "hook_event_name": event}

    def record(self, role, text, injected=""):
        content = text if role == "user" else [{"type": "text", "text": text}]
        self.write(
            type=role,
            uuid=f"u{self.count}",
            sessionId=self.session,
            message={"role": role, "content": content},
        )
        if injected:
            self.write(
                type="attachment", attachment={"type": "hook_additional_context", "content": [injected]}
            )

    def write(self, **line):
        self.count += 1
        with self.transcript.open("a") as file:
            print(json.dumps({"timestamp": datetime.now(UTC).isoformat(), **line}), file=file)

    def fire(self, event, subject="", **fields):
        payload = json.dumps({**self.common(event), **fields}).encode()
        if not self.installed:
            return self.accept(event, hooks.run(self.name, payload, dict(os.environ), Path.home()))
        [command] = [command for command in commands_of(self.name, event, subject) if "mnemo" in command]
        process = subprocess.run(
            command, shell=True, input=payload, capture_output=True, cwd=Path.home(), env=bare_environment()
        )
        assert (process.returncode, process.stderr) == (0, b"")
        return self.accept(event, process.stdout.decode())

    def accept(self, event, printed):
        if printed.strip() in ("", "{}"):
            return ""
        assert event not in ("Stop", "PreCompact", "SessionEnd", "AfterAgent", "PreCompress")
        text = json.loads(printed)["hookSpecificOutput"]["additionalContext"]
        assert json.loads(printed) == {
            "hookSpecificOutput": {"hookEventName": event, "additionalContext": text}
        }
        assert len(text.encode()) <= 10_000
        return text


class Codex(Claude):
    name = "codex"

    def read(self, path):
        return self.use("Bash", {"command": f"sed -n '1,80p' '{path}' | head -n 40"})

    def run(self, command, error=None):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return self.before(command) + self.fire("PostToolUse", "Bash", **call, tool_response=error or "ok\n")

    def edit(self, path):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-a\n+b\n*** End Patch"
        return self.use("apply_patch", {"command": patch})

    def record(self, role, text, injected=""):
        if injected:
            content = [{"type": "input_text", "text": injected}]
            self.write(type="response_item", payload={"type": "message", "role": "user", "content": content})
        kind = "UserMessage" if role == "user" else "AgentMessage"
        item = {"type": kind, "id": f"i{self.count}", "content": [{"type": "text", "text": text}]}
        self.write(type="event_msg", payload={"type": "item_completed", "item": item})


class Gemini(Claude):
    name = "gemini"

    def start(self, source="startup"):
        """All that has reached the model with the first request."""
        assert super().start(source) == "", "Gemini CLI parses this text as part of the prompt."
        return self.fire("BeforeAgent", prompt="")

    def say(self, prompt):
        injected = self.fire("BeforeAgent", prompt=prompt)
        self.record("user", prompt, injected)
        return injected

    def read(self, path):
        return self.use("read_file", {"file_path": path})

    def edit(self, path):
        return self.use("replace", {"file_path": path, "old_string": "a", "new_string": "b"})

    def use(self, tool, arguments):
        return self.fire("AfterTool", tool, tool_name=tool, tool_input=arguments, tool_response={})

    def run(self, command, error=None):
        result = {"llmContent": f"Output: {error}\nExit Code: 1" if error else "Output: ok"}
        call = {"tool_name": "run_shell_command", "tool_input": {"command": command}}
        return self.fire("AfterTool", "run_shell_command", **call, tool_response=result)

    def reply(self, text):
        self.record("gemini", text)
        return self.fire("AfterAgent", prompt="", prompt_response=text, stop_hook_active=False)

    def compact(self):
        return self.fire("PreCompress", "manual", trigger="manual")

    def record(self, role, text, injected=""):
        parts = [text, *([f"<hook_context>{injected}</hook_context>"] if injected else [])]
        self.write(id=f"m{self.count}", type=role, content=[{"text": part} for part in parts])

    def accept(self, event, printed):
        assert printed, "With nothing on stdout, Gemini CLI reads stderr instead."
        return super().accept(event, printed)


class Cursor(Claude):
    name = "cursor"

    def start(self):
        return self.fire("sessionStart", is_background_agent=False)

    def say(self, prompt):
        self.count += 1
        return self.fire("beforeSubmitPrompt", prompt=prompt, attachments=[])

    def edit(self, path):
        return self.use("Write", {"file_path": str(self.folder / path), "content": "b"})

    def use(self, tool, arguments):
        return self.fire("postToolUse", tool, tool_name=tool, tool_input=arguments, tool_output="{}")

    def run(self, command, error=None):
        if error is None:
            return self.use("Shell", {"command": command})
        call = {"tool_name": "Shell", "tool_input": {"command": command}}
        assert (
            self.fire("postToolUseFailure", "Shell", **call, error_message=error, failure_type="error") == ""
        )
        return self.use("Grep", {"pattern": "x"})

    def reply(self, text):
        return self.fire("afterAgentResponse", text=text)

    def compact(self):
        return self.fire("preCompact", trigger="auto")

    def end(self):
        return self.fire("sessionEnd", reason="completed")

    def common(self, event):
        fields = {"conversation_id": self.session, "generation_id": f"g{self.count}", "transcript_path": None}
        return {
            **fields,
            "hook_event_name": event,
            "cursor_version": "3.12.17",
            "workspace_roots": [str(self.folder)],
        }

    def accept(self, event, printed):
        answer = json.loads(printed)
        assert answer.pop("continue", True)
        text = answer.pop("additional_context", "") if event in ("sessionStart", "postToolUse") else ""
        assert not answer
        return text


class Copilot(Claude):
    name = "copilot"

    def start(self):
        return self.fire("sessionStart", source="new")

    def say(self, prompt):
        self.transformed = f"<current_datetime>now</current_datetime>\n\n{prompt}"
        return self.fire("userPromptTransformed", prompt=prompt, transformedPrompt=self.transformed)

    def read(self, path):
        return self.use("view", json.dumps({"path": str(self.folder / path)}))

    def edit(self, path):
        return self.use("edit", {"path": str(self.folder / path), "old_str": "a", "new_str": "b"})

    def use(self, tool, arguments):
        result = {"resultType": "success", "textResultForLlm": ""}
        return self.fire("postToolUse", tool, toolName=tool, toolArgs=arguments, toolResult=result)

    def run(self, command, error=None):
        output = f"{error or 'ok'}\n<shellId: 0 completed with exit code {int(bool(error))}>"
        result = {"resultType": "success", "textResultForLlm": output}
        return self.fire(
            "postToolUse", "bash", toolName="bash", toolArgs={"command": command}, toolResult=result
        )

    def subagent(self, id):
        return self.fire("subagentStart", agentName="explore", agentId=id, parentAgentId=self.session)

    def reply(self, text):
        self.write(type="assistant.message", id=f"e{self.count}", data={"content": text})
        return self.fire("agentStop", transcriptPath=str(self.transcript), stopReason="end_turn")

    def compact(self):
        return self.fire("preCompact", transcriptPath=str(self.transcript), trigger="auto")

    def end(self):
        return self.fire("sessionEnd", reason="user_exit")

    def common(self, event):
        self.count += 1
        return {
            "sessionId": self.session,
            "timestamp": 1_798_000_000_000 + self.count,
            "cwd": str(self.folder),
        }

    def accept(self, event, printed):
        answer = json.loads(printed)
        text = answer.pop("additionalContext", "") if event.startswith(("sessionS", "sub", "post")) else ""
        if event == "userPromptTransformed" and answer:
            kept, _, text = answer.pop("modifiedTransformedPrompt").partition(self.transformed + "\n\n")
            assert text and not kept
        assert not answer
        return text


PLAYERS = [Claude, Codex, Gemini, Cursor, Copilot]
