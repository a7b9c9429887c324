"""A terminal: readable views and progress bars. Stored text is only ever text here, never markup or escapes."""

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TextIO

from mnemo.results import as_data

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID
    from rich.text import Text

Part = str | tuple[str, str]
"""Text, or text with a rich style such as `bold`, `dim` or `yellow`."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Screen:
    def __init__(self, stream: TextIO, env: Mapping[str, str]) -> None:
        from rich.console import Console

        self._console = Console(file=stream, _environ=env, highlight=False)

    def line(self, *parts: Part, indent: int = 0) -> None:
        from rich.padding import Padding

        if indent:
            self._console.print(Padding(_text(parts), (0, 0, 0, indent), expand=False))
        else:
            self._console.print(_text(parts), soft_wrap=True)

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[Part]]) -> None:
        """Only the last column wraps."""
        from rich.table import Table

        table = Table(box=None, header_style="dim", pad_edge=False, show_header=any(columns))
        for position, column in enumerate(columns, 1):
            table.add_column(column, no_wrap=position < len(columns), overflow="fold")
        for row in rows:
            table.add_row(*(_text([cell]) for cell in row))
        self._console.print(table)

    def data(self, data: Any, indent: int = 0) -> None:
        """Any JSON data, as an outline."""
        for key, value in data.items():
            label = (f"{key.replace('_', ' ')}: ", "dim")
            if value and isinstance(value, dict):
                self.line(label, indent=indent)
                self.data(value, indent + 2)
            elif value and isinstance(value, list):
                self.line(label, indent=indent)
                for item in value:
                    cells = item.values() if isinstance(item, dict) else [item]
                    self.line("  ".join(map(str, cells)), indent=indent + 2)
            else:
                self.line(label, "none" if value in (None, [], {}) else str(value), indent=indent)


_views: dict[str, Callable[[Any, Screen], None]] = {}


def view(shows: Callable[[Any, Screen], None]) -> Callable[[Any, Screen], None]:
    """Registers a view for the class that its first argument is annotated with, which need not be imported."""
    reply = next(iter(shows.__annotations__.values()))
    _views[getattr(reply, "__name__", reply)] = shows
    return shows


def show(reply: Any, screen: Screen) -> None:
    """With its own view, or else as an outline."""
    if shows := next((_views[it.__name__] for it in type(reply).__mro__ if it.__name__ in _views), None):
        shows(reply, screen)
    else:
        screen.data(as_data(reply))


def _text(parts: Iterable[Part]) -> "Text":
    from rich.text import Text

    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(
        *((_CONTROL.sub("\ufffd", text.replace("\r\n", "\n")), style) for text, style in styled)
    )


QUIET_SECONDS = 0.4


class ProgressBars:
    def __init__(self, stream: TextIO, env: Mapping[str, str]) -> None:
        self._stream = stream
        self._env = env
        self._started = time.monotonic()
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._bars:
            self._bars.stop()

    def update(self, task: str, done: int, total: int) -> None:
        if self._bars is None:
            if (
                done >= total > 0
                or time.monotonic() - self._started < QUIET_SECONDS
                or not self._stream.isatty()
            ):
                return
            self._bars = self._open()
        if task not in self._tasks:
            self._tasks[task] = self._bars.add_task(task)
        self._bars.update(self._tasks[task], completed=done, total=total or None)

    def _open(self) -> "Progress":
        from rich import progress
        from rich.console import Console

        bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=Console(file=self._stream, _environ=self._env),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bars.start()
        return bars
