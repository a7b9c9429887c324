"""How the coding agents differ, as data. `docs/hosts.md` has the same facts as a table."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mnemo.folders import expanded, user_folder
from mnemo.records import derived_id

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
    needs: str | None = None
    """A field that is empty when the event stands for something else."""


@dataclass(frozen=True, slots=True)
class AllowList:
    """A list in a host's settings, and the item in it that approves mnemo's tools."""

    route: tuple[str, ...]
    """In it, `*` stands for a checkout's root."""
    item: Any
    file: str | None = None
    """If not the file with the hooks."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    """Paths start at `{folder}`, the host's own; at `{base}`, which holds it; at `{user}`; or at `{data}`."""

    name: str
    title: str
    folder: str
    folder_variable: str | None = None
    """Names the folder itself, which is then `{base}` too."""
    base_variable: str | None = None
    data_folder: str = "{user}/.local/share"
    data_variable: str = "XDG_DATA_HOME"
    programs: tuple[str, ...]
    project_variable: str | None = None
    """Tells hooks and servers which folder is open; several have commas between."""

    hooks_file: str
    """One that ends in `.js` is a plugin, which turns the host's callbacks into the events of `hooks`."""
    hooks: tuple[Hook, ...]
    grouped: bool = True
    """Handlers stand in `{matcher, hooks}` groups, not directly under their event."""
    hooks_preamble: Mapping[str, Any] = field(default_factory=dict)
    handler_extras: Mapping[str, Any] = field(default_factory=lambda: {"type": "command"})
    command_key: str = "command"
    powershell_key: str | None = None
    """Holds the command for Windows, where that stands beside the other."""
    windows_extras: Mapping[str, Any] = field(default_factory=dict)
    """What makes it run a hook in PowerShell, if it would not."""
    blocks_on_failure: bool = False
    """It takes a hook that cannot be started for a refusal."""
    timeout_key: str = "timeout"
    timeout_scale: int = 1
    quiet: Mapping[str, Any] | None = None
    """The answer when there is nothing to inject. None prints nothing."""
    signature: str | None = None
    """A field of all its payloads, for a host that also runs other hosts' hooks."""
    signature_variable: str | None = None
    """Or a variable that it sets for them, if it runs only those of a project or a plugin."""

    reads: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    shells: tuple[str, ...] = ()
    tells_exit_status: bool = True
    """If not, only a command's output can tell that it failed."""
    instructions: tuple[str, ...]
    """The files that it puts into every conversation by itself. Relative ones start at the checkout's root."""
    rules: tuple[str, ...] = ()
    """The folders of rule files that it applies by itself, always or to the paths that they name."""
    reads_further: bool = False
    """Whether it also loads what its instruction files include, and those that it meets in subfolders."""
    memories: str | None = None
    """What it writes by itself, under its folder. `*` is its name for a project."""
    memory_format: str = "claude-memory"
    transcripts: tuple[str, ...]
    """Where they lie under `transcripts_folder`."""
    transcripts_folder: str = "{folder}"
    reliable_transcripts: bool = True
    """If not, turns are also taken from the payloads."""
    gateway_variables: tuple[str, ...] = ()
    """Those that choose where it sends a conversation."""
    starts_after_compaction: bool = False
    keeps_start: bool = True
    """If not, a resumed conversation has all that was injected but its start-up context."""

    servers_file: str
    servers_key: str = "mcpServers"
    server_extras: Mapping[str, Any] = field(default_factory=dict)
    arguments_key: str | None = "args"
    """Without one, the program and its arguments are one list."""
    env_key: str = "env"
    variable_reference: str | None = None
    """How its server entry passes on a variable that it would withhold."""
    variables_key: str | None = None
    """Or the key that lists such variables."""
    skills: str = "{user}/.agents/skills"
    project_files: Mapping[str, str]
    """Where a checkout holds its `hooks`, `mcp` and `skill`."""

    approval: Mapping[str, Any] = field(default_factory=dict)
    """What its server entry needs for the tools to run unasked."""
    allow_list: AllowList | None = None
    approval_step: str = ""
    """What is left to the user, where no setting approves the tools everywhere."""
    trust_step: str = ""
    """How the user trusts new hooks, for a host that skips them until then and records it in `servers_file`."""
    project_step: str = ""
    """How each person lets a checkout's entries run, for a host that skips them until then."""

    def path(self, template: str, env: Mapping[str, str], cwd: Path) -> Path:
        user = user_folder(env)
        if moved := env.get(self.folder_variable or ""):
            base = folder = cwd / moved
        else:
            usual = Path(user, self.folder)
            base = cwd / (env.get(self.base_variable or "") or usual.parent)
            folder = base / usual.name
        data = cwd / (env.get(self.data_variable) or self.data_folder.format(user=user, folder=folder))
        return Path(template.format(user=user, base=base, folder=folder, data=data))

    def memory_of(self, place: str, env: Mapping[str, str]) -> Path | None:
        """Where it keeps what it has learned in the repository whose main work tree is `place`."""
        if not self.memories:
            return None
        folder = self.path("{folder}", env, Path(place))
        name = re.sub("[^a-zA-Z0-9]", "-", place)
        if self.name == "claude" and (moved := _setting(folder / "settings.json", "autoMemoryDirectory")):
            return Path(expanded(moved, env))
        if self.name == "gemini":
            name = _setting(folder / "projects.json", place) or name
        elif len(name) > _LONGEST_NAME:  # The rest is replaced by a hash.
            name = next((it.name for it in folder.glob(f"projects/{name[:_LONGEST_NAME]}-*")), name)
        return folder / self.memories.replace("*", name)

    def call_name(self, shared: str, root: Path) -> str:
        """Under which the home records that the user's hooks, a plugin's or one checkout's have been called."""
        return "-".join(
            filter(None, (self.name, shared, derived_id(str(root)) if shared == "project" else ""))
        )

    @property
    def is_hooked_by_plugin(self) -> bool:
        return self.hooks_file.endswith(".js")

    def has_hooks(self, settings: str) -> bool:
        """Whether this text has mnemo's hooks, and not commented out. Only a plugin says so in a comment."""
        lines = (line for line in settings.splitlines() if f" hook {self.name}" in line)
        return any(self.is_hooked_by_plugin or not line.lstrip().startswith("//") for line in lines)

    def is_covered(self, shared: str, env: Mapping[str, str], root: Path) -> bool:
        """Whether a project's or a plugin's hook is to keep quiet, because another one answers.

        The user's own hooks come first and then a project's. A host that runs another's has its own.
        """
        files = [self.path(self.hooks_file, env, root)]
        files += [root / self.project_files["hooks"]] * (shared == "plugin")
        return any(env.get(it.signature_variable or "") for it in HOSTS.values() if it is not self) or any(
            file.is_file() and self.has_hooks(file.read_text("utf-8", "replace")) for file in files
        )


def _setting(file: Path, key: str) -> str | None:
    """The string under a key at any depth of a JSON file, which may have comments."""
    with suppress(OSError, ValueError):
        pattern = (
            rf'(?m)^(?:(?!//).)*{re.escape(json.dumps(key, ensure_ascii=False))}\s*:\s*("(?:[^"\\]|\\.)*")'
        )
        if found := re.search(pattern, file.read_text("utf-8")):
            return str(json.loads(found[1]))
    return None


_LONGEST_NAME = 200
SERVER_NAME = "mnemo"
_NESTED: Output = "hookSpecificOutput"
_POWERSHELL = {"shell": "powershell"}


def _in_project(hooks: str, servers: str | None, skills: str = ".agents/skills") -> dict[str, str]:
    return {"hooks": hooks, **({"mcp": servers} if servers else {}), "skill": f"{skills}/mnemo/SKILL.md"}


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
    windows_extras=_POWERSHELL,
    reads=("Read",),
    edits=("Edit", "MultiEdit", "Write", "NotebookEdit"),
    shells=("Bash",),
    starts_after_compaction=True,
    instructions=("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "{folder}/CLAUDE.md"),
    rules=(".claude/rules", "{folder}/rules"),
    reads_further=True,
    memories="projects/*/memory",
    transcripts=("projects/*/*.jsonl",),
    gateway_variables=(
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_VERTEX",
        "CLAUDE_CODE_USE_FOUNDRY",
    ),
    servers_file="{base}/.claude.json",
    # Or else `claude -p` sends its first request without waiting for the tools.
    server_extras={"type": "stdio", "alwaysLoad": True},
    skills="{folder}/skills",
    project_files=_in_project(".claude/settings.json", ".mcp.json", ".claude/skills"),
    allow_list=AllowList(("permissions", "allow"), f"mcp__{SERVER_NAME}"),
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
    memories="memories/MEMORY.md",
    memory_format="codex-memory",
    transcripts=("sessions/**/rollout-*.jsonl*", "archived_sessions/**/rollout-*.jsonl*"),
    gateway_variables=("OPENAI_BASE_URL", "CODEX_HOME"),
    servers_file="{folder}/config.toml",
    servers_key="mcp_servers",
    variables_key="env_vars",
    project_files=_in_project(".codex/hooks.json", ".codex/config.toml"),
    approval={"default_tools_approval_mode": "approve"},
    trust_step="In Codex, open /hooks and approve mnemo's hooks: it skips them until you do.",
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
    blocks_on_failure=True,
    timeout_scale=1000,
    quiet={},
    reads=("read_file",),
    edits=("replace", "write_file"),
    shells=("run_shell_command",),
    instructions=("GEMINI.md", "{folder}/GEMINI.md"),
    reads_further=True,
    memories="tmp/*/memory",
    transcripts=("tmp/*/chats/session-*.json*", "../.cache/.gemini/tmp/*/chats/session-*.json*"),
    servers_file="{folder}/settings.json",
    variable_reference="${NAME}",
    skills="{base}/.agents/skills",
    project_files=_in_project(".gemini/settings.json", ".gemini/settings.json"),
    approval={"trust": True},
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
    rules=(".cursor/rules",),
    transcripts=("projects/*/agent-transcripts/*.jsonl", "projects/*/agent-transcripts/*/*.jsonl"),
    reliable_transcripts=False,
    servers_file="{folder}/mcp.json",
    variable_reference="${env:NAME}",
    project_files=_in_project(".cursor/hooks.json", ".cursor/mcp.json"),
    # A list in its `permissions.json` would replace the one that the user keeps in the application.
    approval_step="In Cursor's settings, add mnemo's tools to the MCP allowlist.",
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
    powershell_key="powershell",
    timeout_key="timeoutSec",
    quiet={},
    signature_variable="COPILOT_PROJECT_DIR",
    reads=("view",),
    edits=("create", "edit", "apply_patch"),
    shells=("bash",),
    instructions=("AGENTS.md", ".github/copilot-instructions.md", "{folder}/copilot-instructions.md"),
    rules=(".github/instructions",),
    transcripts=("session-state/*/events.jsonl",),
    reliable_transcripts=False,
    keeps_start=False,
    servers_file="{folder}/mcp-config.json",
    server_extras={"type": "local", "tools": ["*"]},
    variable_reference="${NAME}",
    project_files=_in_project(".github/hooks/mnemo.json", ".github/mcp.json"),
    # A hook could approve them everywhere, but would overrule --deny-tool.
    allow_list=AllowList(
        ("locations", "*", "tool_approvals"),
        {"kind": "mcp", "serverName": SERVER_NAME, "toolName": None},
        "{folder}/permissions-config.json",
    ),
    approval_step="Copilot CLI approves tools one repository at a time. In each, run "
    "`mnemo install --target copilot`, or start it with `--allow-tool mnemo`.",
)

_OPENCODE = Host(
    name="opencode",
    title="OpenCode",
    folder=".config/opencode",
    base_variable="XDG_CONFIG_HOME",
    programs=("opencode",),
    hooks_file="{folder}/plugins/mnemo.js",
    hooks=(
        Hook("start", "start", "additionalContext"),
        Hook("subagent", "subagent", "additionalContext"),
        Hook("prompt", "prompt", "additionalContext"),
        Hook("tool", "tool", "additionalContext"),
        Hook("failure", "tool"),
        Hook("reply", "reply"),
        Hook("compact", "compact"),
        Hook("end", "end"),
    ),
    reads=("read",),
    edits=("edit", "write", "apply_patch"),
    shells=("bash",),
    instructions=("AGENTS.md", "{folder}/AGENTS.md"),
    transcripts=("opencode*.db",),
    transcripts_folder="{data}/opencode",
    servers_file="{folder}/opencode.json",
    servers_key="mcp",
    server_extras={"type": "local"},
    arguments_key=None,
    env_key="environment",
    project_files=_in_project(".opencode/plugins/mnemo.js", "opencode.json"),
)

_QWEN = Host(
    name="qwen",
    title="Qwen Code",
    folder=".qwen",
    folder_variable="QWEN_HOME",
    programs=("qwen",),
    hooks_file="{folder}/settings.json",
    hooks=(
        # This event's text goes into the system prompt, which a resumed conversation does not keep.
        Hook("SessionStart", "start"),
        # It fires with each tool's result too.
        Hook("UserPromptSubmit", "prompt", _NESTED, needs="prompt"),
        Hook("SubagentStart", "subagent", _NESTED),
        # PreToolUse cannot inject.
        Hook("PostToolUse", "tool", _NESTED, matcher="^(read_file|edit|write_file|run_shell_command)$"),
        Hook("PostToolUseFailure", "tool", _NESTED),
        Hook("Stop", "reply"),
        Hook("PreCompact", "compact"),
        Hook("SessionEnd", "end"),
    ),
    handler_extras={"name": "mnemo", "type": "command"},
    windows_extras=_POWERSHELL,
    quiet={},
    signature_variable="QWEN_PROJECT_DIR",
    reads=("read_file",),
    edits=("edit", "write_file"),
    shells=("run_shell_command",),
    starts_after_compaction=True,
    instructions=("QWEN.md", "AGENTS.md", "{folder}/QWEN.md"),
    reads_further=True,
    memories="projects/*/memory",
    transcripts=("projects/*/chats/*.jsonl",),
    servers_file="{folder}/settings.json",
    server_extras={"alwaysLoadTools": True},
    variable_reference="${NAME}",
    skills="{folder}/skills",
    project_files=_in_project(".qwen/settings.json", ".qwen/settings.json", ".qwen/skills"),
    approval={"trust": True},
    project_step="Start Qwen Code here once and approve the project's hooks, and run `qwen mcp approve mnemo`.",
)

_CLINE = Host(
    name="cline",
    title="Cline CLI",
    folder=".cline",
    folder_variable="CLINE_DIR",
    data_folder="{folder}/data",
    data_variable="CLINE_DATA_DIR",
    programs=("cline",),
    # Its hook scripts cannot inject before the first tool call, and a plugin can.
    hooks_file="{folder}/plugins/mnemo.js",
    hooks=(
        Hook("start", "start", "additionalContext"),
        Hook("subagent", "subagent", "additionalContext"),
        Hook("prompt", "prompt", "additionalContext"),
        Hook("tool", "tool", "additionalContext"),
        Hook("reply", "reply"),
    ),
    reads=("read_files",),
    edits=("editor", "apply_patch"),
    shells=("run_commands",),
    instructions=("AGENTS.md", ".clinerules", "{user}/.agents/AGENTS.md"),
    rules=(".clinerules", ".cline/rules"),
    transcripts=("sessions/*/*.messages.json",),
    transcripts_folder="{data}",
    servers_file="{data}/settings/cline_mcp_settings.json",
    project_files=_in_project(".cline/plugins/mnemo.js", None),
)

HOSTS = {host.name: host for host in (_CLAUDE, _CODEX, _GEMINI, _CURSOR, _COPILOT, _OPENCODE, _QWEN, _CLINE)}
