"""What each route takes. The fields are the arguments of the `Mnemo` method of the same name."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from mnemo.records import MAX_TEXT_BYTES, Level, MemoryType
from mnemo.results import Kind

_WITHOUT_NUL = r"^[^\x00]*$"
Text = Annotated[str, Field(max_length=MAX_TEXT_BYTES, pattern=_WITHOUT_NUL)]
Label = Annotated[str, Field(max_length=1000, pattern=_WITHOUT_NUL)]
Labels = Annotated[list[Label], Field(max_length=100)]
Types = Annotated[list[MemoryType], Field(max_length=100)]
Date = Annotated[Label, Field(examples=["2026-03-14"])]
Count = Annotated[int, Field(ge=0, le=1_000_000_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Levels = Literal["project", "global", "both"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    project: Annotated[
        Label | None, Field(description="A project's id or name; the served one by default.")
    ] = None


class Named(Request):
    name: Annotated[Label, Field(description="A name or an id, or a unique part of either.")]


class Period(Request):
    branch: Label | None = None
    since: Date | None = None
    until: Date | None = None


class Filtered(Period):
    types: Types = []
    tags: Labels = []


class Writing(Request):
    text: Text
    type: MemoryType | None = None
    level: Level = "project"
    tags: Labels = []


class Memorize(Writing):
    name: Label | None = None
    refs: Annotated[Labels, Field(description="Paths are stored as given, and never opened.")] = []
    supersedes: Labels = []
    at: Date | None = None


class Note(Writing):
    attention: Share | None = None


class Report(Request):
    session: Label
    text: Text
    title: Label | None = None
    branch: Label | None = None


class Remember(Filtered):
    cue: Text = ""
    limit: Annotated[int, Field(ge=1, le=1000)] = 10
    offset: Annotated[int, Field(ge=0, le=10_000)] = 0
    budget: Count | None = None
    level: Levels = "both"
    kinds: Annotated[list[Kind], Field(max_length=100)] = []
    min_score: Share | None = None
    file: Label | None = None
    all_projects: Annotated[bool, Field(description="Every project that the token reaches.")] = False
    explain: bool = False
    deep: bool = False
    reinforce: bool = True


class Cue(Request):
    cue: Text


class Paged(Period):
    archived: bool = False
    limit: Annotated[Count | None, Field(description="50 by default, 0 for all.")] = None
    offset: Count = 0


class Reflect(Filtered, Paged):
    all: bool = False
    level: Levels = "project"
    topics: bool = False


class Show(Named):
    history: bool = False


class Context(Request):
    budget: Count | None = None


class Approve(Named):
    text: Text | None = None


class Revise(Approve):
    append: Text | None = None
    type: MemoryType | None = None
    tags: Labels | None = None
    refs: Labels = []


class Settle(Request):
    keep: Label
    other: Label
    both: bool = False


class ForgetMany(Filtered):
    level: Levels = "project"
    yes: Annotated[bool, Field(description="Without it, only a preview.")] = False


class Consolidate(Request):
    dry_run: bool = False
    at: Date | None = None
    index_only: bool = False
