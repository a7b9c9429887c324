"""How a model wants to be used: its pooling, prefixes and length, as sentence-transformers records them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mnemo.errors import ModelUnavailable

FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    "2_Dense/config.json",
    "2_Dense/model.safetensors",
    "3_Dense/config.json",
    "3_Dense/model.safetensors",
)

LONGEST = 8192
"""Tokens read at most, whatever the model could take: attention's memory grows with the square."""

# In the order in which sentence-transformers joins them.
_POOLING_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}

# Families whose model cards ask for prefixes that their files do not record.
_KNOWN_PREFIXES = {
    r"(^|[/-])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"bge-(small|base|large)-en|mxbai-embed-large": (
        "Represent this sentence for searching relevant passages: ",
        "",
    ),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
    r"gemini-embedding-2|embeddinggemma": ("task: search result | query: ", "title: none | text: "),
}


@dataclass(frozen=True, slots=True)
class Recipe:
    max_tokens: int
    pooling: tuple[str, ...] = ("mean",)
    query_prefix: str = ""
    document_prefix: str = ""
    pool_prefix: bool = True
    lower_case: bool = False
    dense: tuple[Path, ...] = ()
    """Folders of the linear layers that follow pooling."""


def known_prefixes(model: str) -> tuple[str, str]:
    """The query and document prefixes that a model is known, by its name, to need."""
    return next((pair for name, pair in _KNOWN_PREFIXES.items() if re.search(name, model, re.I)), ("", ""))


def read_recipe(folder: Path, name: str) -> Recipe:
    """A folder without sentence-transformers' files is taken to be a plain encoder with mean pooling."""
    modules = [
        (module["type"].rpartition(".")[2], folder / module["path"])
        for module in read_json(folder / "modules.json") or ()
    ]
    if unknown := {kind for kind, _ in modules} - {"Transformer", "Pooling", "Dense", "Normalize"}:
        raise ModelUnavailable(
            f"The model {name} has a {min(unknown)} module, which mnemo cannot run.",
            "Set embedding.model to a transformer with pooling, or serve this one through an endpoint.",
        )
    pooled = dict(modules).get("Pooling")
    pooling = json.loads((pooled / "config.json").read_bytes()) if pooled else {}
    modes = pooling.get("pooling_mode") or [
        mode for flag, mode in _POOLING_FLAGS.items() if pooling.get(f"pooling_mode_{flag}")
    ]
    settings = read_json(folder / "sentence_bert_config.json")
    saved = read_json(folder / "config_sentence_transformers.json")
    prompts = {key: text for key, text in (saved.get("prompts") or {}).items() if text}
    default = prompts.get(saved.get("default_prompt_name"), "")
    query, document = (default, default) if prompts else known_prefixes(name)
    return Recipe(
        max_tokens=min(settings.get("max_seq_length") or _positions(folder), LONGEST),
        pooling=(modes,) if isinstance(modes, str) else tuple(modes) or ("mean",),
        query_prefix=prompts.get("query", query),
        document_prefix=prompts.get("document") or prompts.get("passage") or prompts.get("corpus", document),
        pool_prefix=pooling.get("include_prompt", True),
        lower_case=settings.get("do_lower_case", False),
        dense=tuple(path for kind, path in modules if kind == "Dense"),
    )


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def first_position(config: dict[str, Any]) -> int:
    """RoBERTa and its kin count positions from just past the padding token."""
    shifted = config.get("model_type") in ("roberta", "xlm-roberta", "camembert", "mpnet")
    return int(config.get("pad_token_id", 1)) + 1 if shifted else 0


def _positions(folder: Path) -> int:
    config = read_json(folder / "config.json")
    positions = config.get("max_position_embeddings", 512) - first_position(config)
    return int(min(positions, read_json(folder / "tokenizer_config.json").get("model_max_length", positions)))
