"""A verb's arguments as a pydantic model, for the ways in that are sent JSON: MCP and HTTP."""

from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from mnemo.arguments import Argument


def model_of(name: str, arguments: Mapping[str, Argument], *, strict: bool = False) -> type[BaseModel]:
    """It refuses unknown names, and converts JSON's types unless `strict`. The values are the request's to check."""
    fields: dict[str, Any] = {key: _field(argument) for key, argument in arguments.items()}
    return create_model(name, __config__=ConfigDict(extra="forbid", strict=strict), **fields)


def _field(argument: Argument) -> tuple[Any, Any]:
    kind: Any = argument.kind if argument.kind in (int, float, bool) else str
    kind = list[kind] if argument.many else kind
    kind = kind | str if argument.many and argument.sought else kind  # One name needs no list.

    def describe(schema: dict[str, Any]) -> None:
        schema.get("anyOf", [schema])[0].update(argument.schema())

    default = ... if argument.default is MISSING else [] if argument.default == () else argument.default
    field = Field(default, description=argument.help, json_schema_extra=describe)
    return kind | None if default is None else kind, field
