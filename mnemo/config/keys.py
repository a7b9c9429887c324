"""Every setting, with its default and what it accepts. `mnemo.toml.example` explains each one."""

import math
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, get_args, get_origin

from mnemo.records import MemoryType

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
"""The hosts by which a setting or a flag means this machine."""


@dataclass(frozen=True, slots=True)
class Storage:
    root: str = ""
    backend: Literal["local", "postgres"] = "local"
    url_env: str = "MNEMO_DATABASE_URL"
    user: str = ""


@dataclass(frozen=True, slots=True)
class Embedding:
    provider: Literal["onnx", "torch", "ollama", "openai", "voyage", "gemini", "none"] = "onnx"
    model: str = ""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    url: str = ""
    api_key_env: str = ""
    query_prefix: str = ""
    document_prefix: str = ""


@dataclass(frozen=True, slots=True)
class Recall:
    budget: int = 2000
    priority: tuple[MemoryType, ...] = ("feedback", "project", "user", "reference")
    expand_refs: bool = True
    max_ref_expansions: int = 3
    temporal_weight: float = 0.0


@dataclass(frozen=True, slots=True)
class Index:
    max_lines: int = 200


@dataclass(frozen=True, slots=True)
class Code:
    chunking: Literal["syntax", "paragraph", "lines"] = "syntax"
    languages: tuple[str, ...] = ()
    max_chunk_lines: int = 100
    exclude: tuple[str, ...] = ()
    max_commits: int = 5000


@dataclass(frozen=True, slots=True)
class Inbox:
    capacity: int = 7


@dataclass(frozen=True, slots=True)
class Consolidation:
    decay_days: int = 90
    protected_access_count: int = 5
    merge_threshold: float = 0.85
    max_memories: int = 0
    auto: bool = True


@dataclass(frozen=True, slots=True)
class Quantization:
    enabled: bool = False
    bits: Literal[1, 2, 3, 4] = 2


@dataclass(frozen=True, slots=True)
class Redaction:
    personal: bool = False


@dataclass(frozen=True, slots=True)
class Agents:
    enabled: bool = True
    capture: bool = True
    learn: bool = True
    budget: int = 16000

    @property
    def is_capturing(self) -> bool:
        return self.enabled and self.capture


@dataclass(frozen=True, slots=True)
class Curator:
    provider: Literal["none", "claude", "codex", "anthropic", "openai"] = "none"
    model: str = ""
    url: str = ""
    api_key_env: str = ""
    input_price: float = 0.0
    output_price: float = 0.0


@dataclass(frozen=True, slots=True)
class Sources:
    shared: bool = True
    hosts: bool = False


@dataclass(frozen=True, slots=True)
class Sync:
    episodes: bool = False
    auto: bool = False


@dataclass(frozen=True, slots=True)
class Daemon:
    idle_seconds: int = 1800


@dataclass(frozen=True, slots=True)
class Config:
    storage: Storage = field(default_factory=Storage)
    embedding: Embedding = field(default_factory=Embedding)
    recall: Recall = field(default_factory=Recall)
    index: Index = field(default_factory=Index)
    code: Code = field(default_factory=Code)
    inbox: Inbox = field(default_factory=Inbox)
    consolidation: Consolidation = field(default_factory=Consolidation)
    quantization: Quantization = field(default_factory=Quantization)
    redaction: Redaction = field(default_factory=Redaction)
    agents: Agents = field(default_factory=Agents)
    curator: Curator = field(default_factory=Curator)
    sources: Sources = field(default_factory=Sources)
    sync: Sync = field(default_factory=Sync)
    daemon: Daemon = field(default_factory=Daemon)

    def for_stores(self) -> "Config":
        """Only the settings that a store reads, so that callers who agree on them share one open store."""
        return Config(index=self.index, quantization=self.quantization, redaction=self.redaction)


_RANGES: dict[str, tuple[float, float]] = {
    "recall.temporal_weight": (0, 1),
    "index.max_lines": (1, math.inf),
    "code.max_chunk_lines": (1, math.inf),
    "code.max_commits": (0, 50_000),
    "inbox.capacity": (1, 1000),
    "consolidation.decay_days": (1, 365_000),
    "consolidation.merge_threshold": (0, 1),
    "daemon.idle_seconds": (1, math.inf),
}
"""Any other number is zero or more."""

_LARGEST = 2**31 - 1
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


@cache
def key_types() -> dict[str, Any]:
    """The type of every setting, by `section.key`."""
    defaults = Config()
    return {
        f"{section.name}.{key.name}": key.type
        for section in fields(defaults)
        for key in fields(getattr(defaults, section.name))
    }


def checked(key: str, value: Any) -> Any:
    """A value from a TOML file, as the setting holds it. Raises ValueError if it does not fit."""
    return _checked(key_types()[key], value, _RANGES.get(key, (0, math.inf)))


def from_text(key: str, text: str) -> Any:
    """A value typed on the command line or in a variable. Raises ValueError if it does not fit."""
    kind = key_types()[key]
    if get_origin(kind) is Literal:
        kind = type(get_args(kind)[0])
    if get_origin(kind) is tuple:
        return checked(key, _list_from(text.strip()))
    return checked(key, _TRUTH.get(text.strip().lower()) if kind is bool else kind(text))


def expected(key: str) -> str:
    """What a setting accepts, in words."""
    kind = key_types()[key]
    if get_origin(kind) is Literal:
        return f"one of {', '.join(map(str, get_args(kind)))}"
    if get_origin(kind) is tuple:
        return f"a list of {', '.join(get_args(get_args(kind)[0])) or 'strings'}"
    if kind in (int, float):
        low, high = _RANGES.get(key, (0, math.inf))
        noun = "a whole number" if kind is int else "a number"
        return f"{noun} from {low} to {min(high, _LARGEST)}"
    return "true or false" if kind is bool else "a string"


def nearest_key(key: str) -> str:
    """A sentence that suggests what a mistyped key may have meant."""
    from difflib import get_close_matches

    same_ending = [known for known in key_types() if known.endswith(f".{key.rpartition('.')[2]}")]
    close = get_close_matches(key[:100], key_types(), n=1, cutoff=0.75) or same_ending
    return f"Did you mean {close[0]}?" if close else "`mnemo config show` lists the settings."


def _checked(kind: Any, value: Any, limits: tuple[float, float]) -> Any:
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(_checked(get_args(kind)[0], item, limits) for item in value)
    if get_origin(kind) is Literal and type(value) in (str, int):
        value = value.strip().lower() if isinstance(value, str) else value
        if value in get_args(kind):
            return value
    if kind in (int, float) and type(value) in (int, kind) and limits[0] <= value <= min(limits[1], _LARGEST):
        return kind(value)
    if kind in (str, bool) and type(value) is kind:
        return value
    raise ValueError(value)


def _list_from(text: str) -> Any:
    if not text.startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    import tomllib

    try:
        return tomllib.loads(f"value = {text}")["value"]
    except RecursionError:
        raise ValueError(text) from None
