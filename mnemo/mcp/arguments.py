"""A tool's signature as a short JSON Schema, and a model's arguments checked against it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ConfigDict, ValidationError, create_model

from mnemo.errors import UsageError


class Arguments:
    def __init__(self, function: Callable[..., Any], extra: Mapping[str, Any]) -> None:
        """The function's parameters after its first, then the `extra` ones as (annotation, default)."""
        parameters = list(inspect.signature(function).parameters.values())[1:]
        fields: dict[str, Any] = {
            it.name: (it.annotation, ... if it.default is it.empty else it.default) for it in parameters
        }
        self._model = create_model(
            function.__name__, __config__=ConfigDict(extra="forbid"), **fields, **extra
        )
        full = self._model.model_json_schema()
        self._properties = {name: _terse(schema) for name, schema in full["properties"].items()}
        self.schema = {"type": "object", "properties": self._properties}
        if "required" in full:
            self.schema["required"] = full["required"]

    def check(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Models send null for "not given" and one string for a list of one; both are taken."""
        values = {
            name: [value] if isinstance(value, str) and self._is_list(name) else value
            for name, value in given.items()
            if value is not None and not (value == "" and self._is_list(name))
        }
        try:
            return dict(vars(self._model.model_validate(values)))
        except ValidationError as error:
            faults = (f"{str(fault['loc'][0])[:40]}: {fault['msg']}." for fault in error.errors()[:5])
            raise UsageError(" ".join(faults), f"Its arguments are {', '.join(self._properties)}.") from None

    def _is_list(self, name: str) -> bool:
        return bool(self._properties.get(name, {}).get("type") == "array")


def _terse(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != "title" and (key != "default" or value)}
