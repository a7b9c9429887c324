"""What one argument of a verb may be. The command line, MCP and HTTP are all built from these."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, dataclass_transform

from mnemo.errors import InvalidInput, UsageError
from mnemo.records import MAX_TEXT_BYTES, is_utf8

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_VALUES = 100
"""Of an argument that takes several."""
MAX_COUNT = 1_000_000_000

Class = TypeVar("Class", bound=type)


class Argument(NamedTuple):
    """Stands in a request field's `Annotated` type."""

    kind: type
    """`str`, `int`, `float`, `bool`, or `os.PathLike` for a path, whose bytes need not be text."""
    help: str
    many: bool = False
    """It takes several values, and one by itself counts as a list of one."""
    choices: tuple[str, ...] = ()
    low: float = 0
    high: float = MAX_COUNT
    read: Callable[[Any], Any] | None = None
    """Turns what was given, or the list of it, into the field's value. It comes before `choices`."""
    sought: bool = False
    """It is only looked for, so bytes that are not text are no error: they match nothing."""
    flags: tuple[str, ...] = ()
    """On the command line, where that is not the field's name."""
    sets: Any = None
    """The flag takes no value there, and gives this one."""
    metavar: str | None = None
    stdin: bool = False
    """On the command line, `-` reads it from standard input."""
    default: Any = MISSING
    positional: bool = False
    """Like `default`, filled in from the field."""

    def checked(self, name: str, given: Any) -> Any:
        """The field's value. None stands for the default."""
        if given is None and self.default is not MISSING:
            return self.default
        if not self.many:
            value = self.read(given) if self.read else self._one(name, given)
            return self._chosen(name, value) if self.choices else value
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        values = [self._one(name, value) for value in (given if is_list else [given])]
        values = self.read(values) if self.read else values
        if len(values) > MAX_VALUES:
            raise InvalidInput(f"There are too many {name}.", f"Give at most {MAX_VALUES}.")
        return tuple(self._chosen(name, value) if self.choices else value for value in values)

    def schema(self) -> dict[str, Any]:
        """As JSON Schema."""
        one: dict[str, Any] = {
            "type": {int: "integer", float: "number", bool: "boolean"}.get(self.kind, "string")
        }
        if self.choices:
            one["enum"] = list(self.choices)
        if self.kind in (int, float):
            one |= {"minimum": self.low} | ({"maximum": self.high} if self.high < MAX_COUNT else {})
        return {"type": "array", "items": one} if self.many else one

    def _one(self, name: str, value: Any) -> Any:
        if self.kind is bool:
            return bool(value)
        if self.kind in (int, float):
            if isinstance(value, int | self.kind) and self.low <= value <= self.high:
                return value
            wanted = "a whole number" if self.kind is int else "a number"
            raise _refused(name, value, f"Give {wanted} from {self.low:,} to {self.high:,}.")
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not isinstance(value, str):
            raise _refused(name, value, "Give text.")
        is_only_bytes = self.kind is not str and "\0" not in value
        return value if self.sought or is_only_bytes else require_text(name, value)

    def _chosen(self, name: str, value: str) -> str:
        if (choice := value.strip().lower()) not in self.choices:
            raise _refused(name.removesuffix("s"), value, f"Use one of: {', '.join(self.choices)}.")
        return choice


class Request:
    """The arguments of one call of a verb. Making one checks them, so a verb can trust what it is given."""

    def __post_init__(self) -> None:
        for name, argument in arguments_of(cast(Any, type(self))).items():
            if (given := getattr(self, name)) is not argument.default:
                object.__setattr__(self, name, argument.checked(name, given))


@dataclass_transform()
def request(declared: Class) -> Class:
    """Makes a `Request` a frozen dataclass, without the methods that every command would pay to generate."""
    dataclass(frozen=True, eq=False, repr=False, match_args=False)(declared)
    return declared


@cache
def arguments_of(declared: Any) -> dict[str, Argument]:
    """By name, those that are given by position first."""
    return {
        field.name: field.type.__metadata__[0]._replace(default=field.default, positional=not field.kw_only)  # type: ignore[union-attr]
        for field in sorted(fields(declared), key=lambda field: bool(field.kw_only))
    }


def require_text(name: str, value: str) -> str:
    if "\0" in value or not is_utf8(value):
        raise InvalidInput(f"The {name} is not UTF-8 text.", "Convert it to UTF-8, without NUL bytes.")
    return value


def require_size(what: str, text: str, hint: str = "Split it.") -> str:
    if len(text) > MAX_TEXT_BYTES or len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise too_large(what, hint)
    return text


def too_large(what: str, hint: str) -> InvalidInput:
    return InvalidInput(f"{what} is over the limit of {MAX_TEXT_BYTES >> 20} MiB.", hint)


def _refused(name: str, value: Any, hint: str) -> UsageError:
    return UsageError(f"The {name.replace('_', ' ')} cannot be {repr(value)[:40]}.", hint)


def model_of(name: str, arguments: Mapping[str, Argument], *, strict: bool = False) -> "type[BaseModel]":
    """For MCP and HTTP. It refuses unknown names, and converts JSON's types unless `strict`.

    The values are the request's to check.
    """
    from pydantic import ConfigDict, create_model

    fields: dict[str, Any] = {key: _field(argument) for key, argument in arguments.items()}
    return create_model(name, __config__=ConfigDict(extra="forbid", strict=strict), **fields)


def _field(argument: Argument) -> tuple[Any, Any]:
    from pydantic import Field

    kind: Any = argument.kind if argument.kind in (int, float, bool) else str
    kind = list[kind] if argument.many else kind
    kind = kind | str if argument.many and argument.sought else kind  # One name needs no list.

    def describe(schema: dict[str, Any]) -> None:
        schema.get("anyOf", [schema])[0].update(argument.schema())

    default = ... if argument.default is MISSING else [] if argument.default == () else argument.default
    field = Field(default, description=argument.help, json_schema_extra=describe)
    return kind | None if default is None else kind, field
