"""Every setting and its default. `mnemo.toml.example` explains each one."""

from dataclasses import dataclass, field
from typing import Literal

from mnemo.records import MemoryType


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
    budget: int = 16000


@dataclass(frozen=True, slots=True)
class Curator:
    provider: Literal["none", "claude", "codex", "anthropic", "openai"] = "none"
    model: str = ""
    url: str = ""
    api_key_env: str = ""
    input_price: float = 0.0
    output_price: float = 0.0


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
    sync: Sync = field(default_factory=Sync)
    daemon: Daemon = field(default_factory=Daemon)

    def for_stores(self) -> "Config":
        """Only the settings that a store reads, so that callers who agree on them share one open store."""
        return Config(index=self.index, quantization=self.quantization, redaction=self.redaction)
