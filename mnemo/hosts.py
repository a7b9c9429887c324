"""How the coding agents differ, as data. `docs/agents.md` has the same facts as a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mnemo.folders import user_folder

Stage = Literal["start", "subagent", "prompt", "command", "tool", "reply", "compact", "end"]
"""`command` is before a shell command, and `tool` is after any tool call, even one that failed."""
Output = Literal["hookSpecificOutput", "additional_context", "additionalContext", "modifiedTransformedPrompt"]


@dataclass(frozen=True, slots=True)
class Hook:
    """One of a host's events, and the stage of a conversation that it stands for."""

    event: str
    stage: Stage
    output: Output | None = None
    """The field through which this event can inject text, if it can."""
    matcher: str | None = None
    sign: str | None = None
    """For a host whose payloads do not name their event: a field of this one's. The first that fits counts."""
    seconds: int = 10
    quiet: Mapping[str, Any] | None = None
    """What to answer when there is nothing to inject, if not the host's usual answer."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    """Paths start at `{folder}`, the host's own; at `{base}`, which holds it; or at `{user}`."""

    name: str
    title: str
    folder: str
    folder_variable: str | None = None
    """Names the folder itself, which is then `{base}` too."""
    base_variable: str | None = None
    programs: tuple[str, ...]
    project_variable: str | None = None
    """Tells hooks and servers which folder is open; several have commas between."""

    hooks_file: str
    hooks: tuple[Hook, ...]
    grouped: bool = True
    """Handlers stand in `{matcher, hooks}` groups, not directly under their event."""
    hooks_preamble: Mapping[str, Any] = field(default_factory=dict)
    handler_extras: Mapping[str, Any] = field(default_factory=lambda: {"type": "command"})
    command_key: str = "command"
    timeout_key: str = "timeout"
    timeout_scale: int = 1
    quiet: Mapping[str, Any] | None = None
    """The answer when there is nothing to inject. None prints nothing."""
    signature: str | None = None
    """A field of all its payloads, for a host that also runs other hosts' hooks."""

    reads: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    shells: tuple[str, ...] = ()
    tells_exit_status: bool = True
    """If not, only a command's output can tell that it failed."""
    instructions: tuple[str, ...]
    """The files that it puts into every conversation by itself. Relative ones start at the checkout's root."""
    transcripts: tuple[str, ...]
    """Where they lie under its folder."""
    reliable_transcripts: bool = True
    """If not, turns are also taken from the payloads."""
    gateway_variables: tuple[str, ...] = ()
    """Those that choose where it sends a conversation."""
    starts_after_compaction: bool = False

    servers_file: str
    servers_key: str = "mcpServers"
    server_extras: Mapping[str, Any] = field(default_factory=dict)
    variable_reference: str | None = None
    """How its server entry passes on a variable that it would withhold."""
    variables_key: str | None = None
    """Or the key that lists such variables."""
    skills: str = "{user}/.agents/skills"
    next_step: str = ""

    def path(self, template: str, env: Mapping[str, str], cwd: Path) -> Path:
        user = user_folder(env)
        if moved := env.get(self.folder_variable or ""):
            base = folder = cwd / moved
        else:
            base = cwd / (env.get(self.base_variable or "") or user)
            folder = base / self.folder
        return Path(template.format(user=user, base=base, folder=folder))


_NESTED: Output = "hookSpecificOutput"

_CLAUDE = Host(
    name="claude",
    title="Claude Code",
    folder=".claude",
    folder_variable="CLAUDE_CONFIG_DIR",
    programs=("claude",),
    project_variable="CLAUDE_PROJECT_DIR",
    hooks_file="{folder}/settings.json",
    hooks=(
        Hook("SessionStart", "start", _NESTED),
        Hook("UserPromptSubmit", "prompt", _NESTED),
        Hook("SubagentStart", "subagent", _NESTED),
        Hook("PreToolUse", "command", _NESTED, matcher="Bash"),
        Hook("PostToolUse", "tool", _NESTED, matcher="Bash|Read|Edit|MultiEdit|Write|NotebookEdit"),
        Hook("PostToolUseFailure", "tool", _NESTED),
        Hook("Stop", "reply"),
        Hook("PreCompact", "compact"),
        Hook("SessionEnd", "end"),
    ),
    reads=("Read",),
    edits=("Edit", "MultiEdit", "Write", "NotebookEdit"),
    shells=("Bash",),
    starts_after_compaction=True,
    instructions=("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "{folder}/CLAUDE.md"),
    transcripts=("projects/*/*.jsonl",),
    gateway_variables=(
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ),
    servers_file="{base}/.claude.json",
    server_extras={"type": "stdio"},
    skills="{folder}/skills",
)

_CODEX = Host(
    name="codex",
    title="Codex",
    folder=".codex",
    folder_variable="CODEX_HOME",
    programs=("codex",),
    hooks_file="{folder}/hooks.json",
    hooks=(
        Hook("SessionStart", "start", _NESTED),
        Hook("UserPromptSubmit", "prompt", _NESTED),
        Hook("SubagentStart", "subagent", _NESTED),
        Hook("PreToolUse", "command", _NESTED, matcher="Bash"),
        Hook("PostToolUse", "tool", _NESTED, matcher="Bash|apply_patch"),
        Hook("Stop", "reply"),
        Hook("PreCompact", "compact"),
        Hook("SessionEnd", "end", seconds=3),  # The most that Codex allows here.
    ),
    edits=("apply_patch",),
    shells=("Bash",),
    tells_exit_status=False,
    starts_after_compaction=True,
    instructions=("AGENTS.md", "{folder}/AGENTS.md"),
    transcripts=("sessions/**/rollout-*.jsonl*", "archived_sessions/**/rollout-*.jsonl*"),
    gateway_variables=("OPENAI_BASE_URL", "CODEX_HOME"),
    servers_file="{folder}/config.toml",
    servers_key="mcp_servers",
    variables_key="env_vars",
    next_step="In Codex, open /hooks and approve mnemo's hooks: it skips them until you do.",
)

_GEMINI = Host(
    name="gemini",
    title="Gemini CLI",
    folder=".gemini",
    base_variable="GEMINI_CLI_HOME",
    programs=("gemini",),
    hooks_file="{folder}/settings.json",
    hooks=(
        # Gemini CLI reads this event's text as part of the prompt, so an @path in it would attach that file.
        Hook("SessionStart", "start"),
        Hook("BeforeAgent", "prompt", _NESTED),
        # BeforeTool cannot inject.
        Hook("AfterTool", "tool", _NESTED, matcher="^(read_file|replace|write_file|run_shell_command)$"),
        Hook("AfterAgent", "reply"),
        # The `auto` trigger fires before every request to the model, whether or not anything is compressed.
        Hook("PreCompress", "compact", matcher="manual"),
        Hook("SessionEnd", "end"),
    ),
    handler_extras={"name": "mnemo", "type": "command"},
    timeout_scale=1000,
    quiet={},
    reads=("read_file",),
    edits=("replace", "write_file"),
    shells=("run_shell_command",),
    instructions=("GEMINI.md", "{folder}/GEMINI.md"),
    transcripts=("tmp/*/chats/session-*.json*", "../.cache/.gemini/tmp/*/chats/session-*.json*"),
    servers_file="{folder}/settings.json",
    variable_reference="${NAME}",
    skills="{base}/.agents/skills",
)

_CURSOR = Host(
    name="cursor",
    title="Cursor",
    folder=".cursor",
    programs=("cursor", "cursor-agent"),
    project_variable="WORKSPACE_FOLDER_PATHS",
    hooks_file="{folder}/hooks.json",
    hooks=(
        Hook("sessionStart", "start", "additional_context"),
        Hook("beforeSubmitPrompt", "prompt", quiet={"continue": True}),
        # The answer to an event before a tool or a subagent is a permission, so mnemo takes none of those.
        # Every tool: what was chosen for a prompt or a failure waits for this hook.
        Hook("postToolUse", "tool", "additional_context"),
        Hook("postToolUseFailure", "tool"),
        Hook("afterAgentResponse", "reply"),
        Hook("preCompact", "compact"),
        Hook("sessionEnd", "end"),
    ),
    grouped=False,
    hooks_preamble={"version": 1},
    handler_extras={},
    quiet={},
    signature="cursor_version",
    reads=("Read",),
    edits=("Write", "Edit", "StrReplace"),
    shells=("Shell",),
    instructions=("AGENTS.md", ".cursorrules"),
    transcripts=("projects/*/agent-transcripts/*.jsonl", "projects/*/agent-transcripts/*/*.jsonl"),
    reliable_transcripts=False,
    servers_file="{folder}/mcp.json",
    variable_reference="${env:NAME}",
)

_COPILOT = Host(
    name="copilot",
    title="Copilot CLI",
    folder=".copilot",
    folder_variable="COPILOT_HOME",
    programs=("copilot",),
    hooks_file="{folder}/hooks/mnemo.json",
    hooks=(
        Hook("sessionStart", "start", "additionalContext", sign="source"),
        Hook("userPromptTransformed", "prompt", "modifiedTransformedPrompt", sign="prompt"),
        Hook("subagentStart", "subagent", "additionalContext", sign="agentName"),
        # It denies a tool whose preToolUse hook crashes, as one does once mnemo has been moved or removed.
        Hook("postToolUse", "tool", "additionalContext", "bash|view|create|edit|apply_patch", "toolResult"),
        Hook("agentStop", "reply", sign="stopReason"),
        Hook("preCompact", "compact", sign="trigger"),
        Hook("sessionEnd", "end", sign="reason"),
        Hook("postToolUseFailure", "tool", "additionalContext", sign="error"),
    ),
    grouped=False,
    hooks_preamble={"version": 1},
    command_key="bash",
    timeout_key="timeoutSec",
    quiet={},
    reads=("view",),
    edits=("create", "edit", "apply_patch"),
    shells=("bash",),
    instructions=("AGENTS.md", ".github/copilot-instructions.md", "{folder}/copilot-instructions.md"),
    transcripts=("session-state/*/events.jsonl",),
    reliable_transcripts=False,
    servers_file="{folder}/mcp-config.json",
    server_extras={"type": "local", "tools": ["*"]},
    variable_reference="${NAME}",
)

HOSTS = {host.name: host for host in (_CLAUDE, _CODEX, _GEMINI, _CURSOR, _COPILOT)}
