"""Each verb's arguments, declared once. `Mnemo`, the commands, the MCP tools and the HTTP routes take these."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from functools import cached_property, partial
from typing import Annotated, cast, get_args

from mnemo.arguments import Argument, Request, request, require_size
from mnemo.dates import DateLike, parse_date
from mnemo.errors import InvalidInput, UsageError
from mnemo.records import MEMORY_TYPES, Filter, Level, MemoryType, tags_in
from mnemo.results import Kind

PathLike = str | os.PathLike[str]

READS_ONLY = "`remember` only reads; to store something, use `memorize`."

HOST_NAMES = ("claude", "codex", "gemini", "cursor", "copilot", "opencode", "qwen", "cline")
"""The names in `hosts.py`, which most commands need not load."""

_PEERS = ("mnemonist", "claudemem", "remem", "subcog")
_LEVELS = ("project", "global", "both")
_TYPE = partial(Argument, str, choices=MEMORY_TYPES, flags=("--type", "-t"))
_TAGS = partial(Argument, str, many=True, flags=("--tag",))
_DATE = partial(Argument, str, read=parse_date, metavar="DATE")
_GLOBAL = partial(
    Argument, str, "The global level, shared by all projects.", flags=("--global",), sets="global"
)

_FOR_PATH = partial(Argument, str, many=True, flags=("--for-path",), metavar="GLOB")
_FOR_COMMAND = partial(Argument, str, many=True, flags=("--for-command",), metavar="WORDS")

Text = Annotated[str, Argument(str, "The text, or - to read it from stdin.", stdin=True)]
Name = Annotated[str, Argument(str, "A memory's name, id, or a unique part of either.", sought=True)]
Type = Annotated[str | None, _TYPE("user, feedback, project or reference.")]
Tags = Annotated[Sequence[str], _TAGS("A tag. Repeat it for more.", read=tags_in)]
Refs = Annotated[
    Sequence[str],
    Argument(
        str,
        "A memory, a session, PATH, PATH:START:END or PATH::Symbol. Repeat it for more.",
        many=True,
        flags=("--ref",),
    ),
]
OneLevel = Annotated[Level, _GLOBAL(choices=_LEVELS[:2])]
OrGlobal = Annotated[str, _GLOBAL(choices=_LEVELS)]
Levels = Annotated[str, Argument(str, "project, global or both.", choices=_LEVELS)]
Since = Annotated[DateLike | None, _DATE("Only from this date on.")]
ProjectName = Annotated[str, Argument(str, "A project's name or id, or . for this one.")]
Archived = Annotated[bool, Argument(bool, "List what is archived instead.")]
Page = Annotated[int | None, Argument(int, "At most this many; 50 by default, 0 for all.")]
Offset = Annotated[int, Argument(int, "Skip this many first.")]
DryRun = Annotated[bool, Argument(bool, "Report what would be done, and change nothing.")]


def _kinds(given: list[str]) -> list[str]:
    plurals = {"memories": "memory", "notes": "note", "episodes": "episode", "commits": "commit"}
    return [plurals.get(word, word) for word in " ".join(given).lower().replace(",", " ").split()]


@request
class Dated(Request):
    """For the verbs that choose by branch and date."""

    _: KW_ONLY
    branch: Annotated[str | None, Argument(str, "Only what was written on this git branch.")] = None
    since: Since = None
    until: Annotated[
        DateLike | None,
        _DATE("Only up to and including this date.", read=partial(parse_date, end_of_day=True)),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.since and self.until and parse_date(self.since) > parse_date(self.until):
            raise UsageError("--since is later than --until.", "Swap the two dates.")

    @property
    def where(self) -> Filter:
        since, until = (parse_date(day) if day else None for day in (self.since, self.until))
        types = cast(tuple[MemoryType, ...], getattr(self, "types", ()))
        return Filter(
            types=types, tags=getattr(self, "tags", ()), branch=self.branch, since=since, until=until
        )


@request
class Filtered(Dated):
    """For those that also choose by type and tag."""

    _: KW_ONLY
    types: Annotated[Sequence[str], _TYPE("Only this type. Repeat it for more.", many=True)] = ()
    tags: Annotated[Sequence[str], _TAGS("Only with this tag. Repeat it to require more.")] = ()


# Writing


@request
class Memorize(Request):
    text: Text
    _: KW_ONLY
    type: Type = None
    name: Annotated[str | None, Argument(str, "Its name; else its first words.", flags=("--name", "-n"))] = (
        None
    )
    level: OneLevel = "project"
    tags: Tags = ()
    refs: Refs = ()
    supersedes: Annotated[
        Sequence[str],
        Argument(str, "Retire this memory, which the text replaces.", many=True, metavar="NAME"),
    ] = ()
    at: Annotated[DateLike | None, _DATE("When it became true; else now.")] = None
    pin: Annotated[bool, Argument(bool, "Open every conversation with it, whole.")] = False
    for_paths: Annotated[
        Sequence[str], _FOR_PATH("Show it with any file that matches. Repeat it for more.")
    ] = ()
    for_commands: Annotated[
        Sequence[str],
        _FOR_COMMAND("Show it before this shell command, such as 'git push'. Repeat it for more."),
    ] = ()
    shared: Annotated[bool, Argument(bool, "Write it to the checkout's .mnemo/, to be committed.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shared and self.level == "global":
            raise UsageError(
                "A shared memory belongs to its checkout, so it cannot be global.", "Choose one."
            )


@request
class Note(Request):
    text: Text
    _: KW_ONLY
    type: Type = None
    attention: Annotated[float | None, Argument(float, "How much it matters, from 0 to 1.", high=1)] = None
    level: OneLevel = "project"
    tags: Tags = ()


@request
class Report(Request):
    session: Annotated[str, Argument(str, "The conversation's session, or a name for a new one.")]
    text: Text
    _: KW_ONLY
    title: Annotated[str | None, Argument(str, "The conversation's title.")] = None
    branch: Annotated[str | None, Argument(str, "Its git branch; else the current one.")] = None


@request
class Learn(Request):
    path: Annotated[PathLike | None, Argument(os.PathLike, "A folder or file; else the whole checkout.")] = (
        None
    )
    _: KW_ONLY
    attend: Annotated[
        Sequence[str], Argument(str, "Favour these files' cues in the inbox.", many=True, metavar="GLOB")
    ] = ()
    capacity: Annotated[int | None, Argument(int, "Offer the inbox at most this many cues.")] = None
    vectors: Annotated[
        bool, Argument(bool, "Stop once keywords can be searched.", flags=("--no-vectors",), sets=False)
    ] = True
    refresh: Annotated[bool, Argument(bool, "Only update what was learned before.")] = False


@request
class Consolidate(Request):
    _: KW_ONLY
    dry_run: DryRun = False
    at: Annotated[DateLike | None, _DATE("As though it were this date.")] = None
    index_only: Annotated[bool, Argument(bool, "Only bring the indexes up to date.")] = False


# Reading


@request
class Remember(Filtered):
    cue: Annotated[str, Argument(str, "What to look for, or - to read stdin.", sought=True, stdin=True)] = ""
    _: KW_ONLY
    limit: Annotated[int, Argument(int, "At most this many results.", low=1)] = 10
    offset: Offset = 0
    budget: Annotated[
        int | None, Argument(int, "Characters of text in all; 0 for no limit.", metavar="CHARS")
    ] = None
    level: Levels = "both"
    kinds: Annotated[
        Sequence[str],
        Argument(
            str,
            "Only memory, note, episode, code or commit. Repeat it for more.",
            many=True,
            choices=get_args(Kind),
            read=_kinds,
            flags=("--in",),
            metavar="KIND",
        ),
    ] = ()
    min_score: Annotated[float | None, Argument(float, "The floor, from 0 to 1; 0 lifts it.", high=1)] = None
    paths: Annotated[
        Sequence[str],
        Argument(os.PathLike, "Only code in these files.", many=True, flags=("--path",), metavar="GLOB"),
    ] = ()
    languages: Annotated[
        Sequence[str], Argument(str, "Only code in this language.", many=True, flags=("--language",))
    ] = ()
    file: Annotated[str | None, Argument(os.PathLike, "What is known about this file.", metavar="PATH")] = (
        None
    )
    all_projects: Annotated[bool, Argument(bool, "Search other projects too.")] = False
    explain: Annotated[bool, Argument(bool, "Show each signal's share of the score.")] = False
    deep: Annotated[bool, Argument(bool, "Reorder conversation turns with a slower model.")] = False
    reinforce: Annotated[bool, Argument(bool, "Count this as a use of the memories found.")] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_size("The cue", self.cue, "Ask with a sentence or a few words.")
        if not self.cue.strip() and self.file is None:
            raise InvalidInput("The cue is empty.", f"Say what to look for, or give --file. {READS_ONLY}")
        if not self.wanted:
            raise UsageError(
                "These filters leave nothing to search.",
                "--type and --tag apply to memories, --branch and dates also to episodes, and --path to code.",
            )

    @cached_property
    def wanted(self) -> frozenset[str]:
        """The kinds that may be returned. A filter leaves out the kinds that it cannot apply to."""
        kinds = frozenset(self.kinds or (["code"] if self.paths or self.languages else get_args(Kind)))
        if self.types or self.tags:
            kinds -= {"episode", "code"}
        if self.branch or self.since or self.until:
            kinds -= {"code"}
        if self.types or self.tags or self.branch:
            kinds -= {"commit"}
        return kinds

    @cached_property
    def memory_filter(self) -> Filter:
        """`where`, narrowed to notes or to long-term memories if only one of the two is wanted."""
        kinds = {"inbox": "note", "active": "memory"}
        return replace(self.where, statuses=tuple(s for s in Filter().statuses if kinds[s] in self.wanted))


@request
class Reflect(Filtered):
    _: KW_ONLY
    all: Annotated[bool, Argument(bool, "Both levels, unpaged. With --stale, the unlikely ones too.")] = False
    level: OrGlobal = "project"
    archived: Archived = False
    stale: Annotated[
        bool, Argument(bool, "Only those that a change of code put in doubt, the likeliest first.")
    ] = False
    topics: Annotated[bool, Argument(bool, "Group them into named themes.")] = False
    limit: Page = None
    offset: Offset = 0


@request
class Show(Request):
    name: Name
    _: KW_ONLY
    history: Annotated[bool, Argument(bool, "With earlier versions and the journal.")] = False


@request
class ListEpisodes(Dated):
    _: KW_ONLY
    archived: Archived = False
    limit: Page = None
    offset: Offset = 0


@request
class ListInjections(Request):
    session: Annotated[
        str | None, Argument(str, "Only this conversation: its id, or how that begins.", flags=("--session",))
    ] = None
    _: KW_ONLY
    limit: Annotated[
        int | None, Argument(int, "At most this many conversations; 5 by default, 0 for all.")
    ] = None


@request
class Curate(Dated):
    _: KW_ONLY
    limit: Annotated[int, Argument(int, "Only this many, the newest; 0 for all.")] = 0
    yes: Annotated[bool, Argument(bool, "Send them to the curator; else only estimate.")] = False


@request
class ShowUsage(Request):
    since: Annotated[DateLike | None, _DATE("Only from this date on.", flags=("--since",))] = None


@request
class ShowContext(Request):
    budget: Annotated[
        int | None,
        Argument(
            int,
            "The most to show; 6,200 and any pins by default, 0 for no limit.",
            metavar="BYTES",
            flags=("--budget",),
        ),
    ] = None


# Changing


@request
class Named(Request):
    name: Name


IfVersion = Annotated[
    str | None,
    Argument(str, "Refuse if it has changed since `show` gave this `version`.", metavar="VERSION"),
]


@request
class Revise(Named):
    text: Annotated[str | None, Argument(str, "The new text, or - to read it from stdin.", stdin=True)] = None
    _: KW_ONLY
    append: Annotated[
        str | None, Argument(str, "Add this as a new paragraph.", metavar="TEXT", stdin=True)
    ] = None
    type: Type = None
    tags: Annotated[Sequence[str] | None, _TAGS("Its tags from now on; '' for none.", read=tags_in)] = None
    refs: Refs = ()
    remove_refs: Annotated[
        Sequence[str],
        Argument(
            str,
            "Drop this ref for good; a path drops all into that file.",
            many=True,
            flags=("--remove-ref",),
            metavar="REF",
        ),
    ] = ()
    pin: Annotated[bool | None, Argument(bool, "Whether every conversation opens with it.")] = None
    for_paths: Annotated[Sequence[str] | None, _FOR_PATH("Its globs from now on; '' for none.")] = None
    for_commands: Annotated[Sequence[str] | None, _FOR_COMMAND("Its commands from now on; '' for none.")] = (
        None
    )
    if_version: IfVersion = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if all(
            value is None or (value == () and key.endswith("refs"))
            for key, value in vars(self).items()
            if key not in ("name", "if_version")
        ):
            raise UsageError(
                "There is nothing to revise.", "Give new text, or a flag such as --append, --tag or --pin."
            )


@request
class Confirm(Request):
    name: Annotated[
        Sequence[str], Argument(str, "One or more memories, by name or id.", many=True, sought=True)
    ]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.name:
            raise UsageError("No memory was named.", "`mnemo reflect --stale` lists those to look at.")


@request
class Approve(Named):
    text: Annotated[str | None, Argument(str, "The text, or - to read it from stdin.", stdin=True)] = None
    _: KW_ONLY
    if_version: IfVersion = None


@request
class ListConflicts(Request):
    _: KW_ONLY
    level: Levels = "both"
    limit: Annotated[int, Argument(int, "At most this many; 0 for all.")] = 20
    offset: Offset = 0


@request
class Settle(Request):
    keep: Annotated[str, Argument(str, "The memory that is true.", sought=True)]
    other: Annotated[
        str | Sequence[str], Argument(str, "The memories that it supersedes.", many=True, sought=True)
    ]
    _: KW_ONLY
    both: Annotated[bool, Argument(bool, "All are true; stop flagging them.")] = False
    undo: Annotated[bool, Argument(bool, "Take back an earlier settle of these.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.other:
            raise UsageError("There is nothing to settle it with.", "Name the memories that conflict.")


@request
class Forget(Request):
    name: Annotated[str, Argument(str, "A memory, or a conversation's session.", sought=True)]
    _: KW_ONLY
    purge: Annotated[bool, Argument(bool, "Destroy it. Needs its exact name or id.")] = False
    level: OrGlobal = "both"


@request
class ForgetMany(Filtered):
    _: KW_ONLY
    level: OrGlobal = "project"
    project: Annotated[str | None, Argument(str, "Only in this project, by name or id.")] = None
    yes: Annotated[bool, Argument(bool, "Forget what the filter matches; else preview.")] = False


@request
class Erase(Request):
    text: Annotated[
        str,
        Argument(str, "The string, or - to read it from stdin, unseen by the shell's history.", stdin=True),
    ]
    _: KW_ONLY
    dry_run: DryRun = False


# Agents

Targets = Annotated[
    Sequence[str],
    Argument(
        str,
        f"Only this host: {', '.join(HOST_NAMES)}. Repeat it for more.",
        many=True,
        flags=("--target",),
        metavar="HOST",
    ),
]


@request
class Install(Request):
    targets: Targets = ()
    _: KW_ONLY
    project: Annotated[bool, Argument(bool, "Write into this checkout, for a team to commit.")] = False
    approve: Annotated[
        bool | None,
        Argument(bool, "Whether mnemo's own tools run without asking. They do until you decline."),
    ] = None
    history: Annotated[
        bool | None, Argument(bool, "Whether to bring in the hosts' earlier conversations.")
    ] = None
    curator: Annotated[
        bool | None,
        Argument(bool, "Whether to switch on the curator, which sends conversations through your own login."),
    ] = None
    follow: Annotated[
        bool | None, Argument(bool, "Whether to follow the memory folders that hosts write by themselves.")
    ] = None
    dry_run: DryRun = False


@request
class Uninstall(Request):
    targets: Targets = ()
    _: KW_ONLY
    project: Annotated[bool, Argument(bool, "Take it out of this checkout's settings.")] = False
    dry_run: DryRun = False


# Moving


@request
class Import(Request):
    path: Annotated[
        PathLike | None, Argument(os.PathLike, "A file or folder. Transcripts are found without it.")
    ] = None
    _: KW_ONLY
    format: Annotated[
        str,
        Argument(
            str,
            "memories or turns (JSON Lines), archive, markdown, rules, claude-memory, codex-memory; "
            f"another tool's: {', '.join(_PEERS)}; an agent's transcripts: {', '.join(HOST_NAMES)}.",
            choices=(
                "memories",
                "turns",
                "archive",
                "markdown",
                "rules",
                "claude-memory",
                "codex-memory",
                *_PEERS,
                *HOST_NAMES,
            ),
            flags=("--from",),
            metavar="FORMAT",
        ),
    ] = "memories"
    level: OneLevel = "project"
    dry_run: DryRun = False
    of: Annotated[str | None, Argument(str, "Which of the source's projects.", metavar="PROJECT")] = None
    follow: Annotated[bool, Argument(bool, "Keep it current: take in every later change by itself.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.follow and self.format in HOST_NAMES:
            raise UsageError(
                "Transcripts are not followed by `import`.", "`mnemo install` has hooks capture them."
            )
        if self.level == "global" and self.format in ("turns", *HOST_NAMES):
            raise UsageError(
                "Conversations cannot be imported at the global level.", "Import into the project."
            )


@request
class DropSource(Request):
    path: Annotated[PathLike, Argument(os.PathLike, "The file or folder that was imported, or its id.")]
    _: KW_ONLY
    keep: Annotated[bool, Argument(bool, "Only stop following it, and keep what it brought.")] = False


@request
class Export(Filtered):
    path: Annotated[PathLike, Argument(os.PathLike, "Such as backup.tar.gz or memories.jsonl.")]
    _: KW_ONLY
    format: Annotated[
        str | None,
        Argument(
            str,
            "archive, memories or turns; by default, as PATH suggests.",
            choices=("archive", "memories", "turns"),
        ),
    ] = None
    level: Levels = "both"
    archived: Annotated[bool, Argument(bool, "Also what is archived.")] = False


@request
class SyncInit(Request):
    url: Annotated[str, Argument(os.PathLike, "A git URL or path.")]


@request
class RenameProject(Request):
    project: ProjectName
    name: Annotated[str, Argument(str, "Its new name.")]


@request
class MergeProjects(Request):
    source: ProjectName
    target: ProjectName


@request
class SplitProject(Request):
    names: Annotated[
        Sequence[str], Argument(str, "Memories or sessions that belong to this checkout.", many=True)
    ] = ()
    _: KW_ONLY
    tags: Annotated[
        Sequence[str], _TAGS("Take the memories with this tag. Repeat it for more.", read=tags_in)
    ] = ()
    branches: Annotated[
        Sequence[str],
        Argument(
            str, "Take what was written on this branch. Repeat it for more.", many=True, flags=("--branch",)
        ),
    ] = ()
    leave: Annotated[
        Sequence[str],
        Argument(
            str, "A memory or session of the other project's. Repeat it for more.", many=True, metavar="NAME"
        ),
    ] = ()
    dry_run: DryRun = False


@request
class CreateToken(Request):
    user: Annotated[str | None, Argument(str, "Whom it acts as; you by default.")] = None
    _: KW_ONLY
    projects: Annotated[
        Sequence[str],
        Argument(
            str,
            "A project that it reaches; this one by default. Repeat it for more.",
            many=True,
            flags=("--project",),
        ),
    ] = ()
    read_only: Annotated[bool, Argument(bool, "It can change nothing.")] = False


@request
class RevokeToken(Request):
    id: Annotated[str, Argument(str, "Its id, from `mnemo token list`.")]


# Upkeep


@request
class Doctor(Request):
    _: KW_ONLY
    repair: Annotated[bool, Argument(bool, "First rebuild the indexes. No memory file is touched.")] = False


@request
class Capture(Request):
    _: KW_ONLY
    background: Annotated[
        bool, Argument(bool, "As hooks run it: leave the curator's work until it is due.")
    ] = False
