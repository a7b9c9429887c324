"""Remembering an answer for the length of one call of a verb."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from mnemo.workspace import Workspace

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


def per_call(
    function: Callable[Concatenate[Workspace, Arguments], Answer],
) -> Callable[Concatenate[Workspace, Arguments], Answer]:
    """Cache by the other arguments, for as long as the workspace lives."""
    answers: WeakKeyDictionary[Workspace, dict[object, Answer]] = WeakKeyDictionary()

    @wraps(function)
    def cached(ws: Workspace, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Answer:
        known, key = answers.setdefault(ws, {}), (arguments, *options.items())
        if key not in known:
            known[key] = function(ws, *arguments, **options)
        return known[key]

    return cached
