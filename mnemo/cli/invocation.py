"""One call of the command: everything that it may read from its process, or from the resident's client."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

from mnemo.arguments import too_large
from mnemo.cli.screen import ProgressBars
from mnemo.errors import InvalidInput
from mnemo.records import MAX_TEXT_BYTES

if TYPE_CHECKING:
    from mnemo.engine import Mnemo


@dataclass
class Invocation:
    folder: Path
    env: Mapping[str, str]
    stdin: TextIO
    stdout: TextIO
    stderr: TextIO
    may_ask: bool = False
    """A person is at the terminal, and has not asked for JSON."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Runs before the reply is printed."""

    @cached_property
    def memory(self) -> "Mnemo":
        from mnemo.engine import Mnemo

        bars = self.cleanup.enter_context(ProgressBars(self.stderr, self.env))
        return Mnemo(project=self.folder, env=self.env, via="cli", progress=bars.update)

    @property
    def warnings(self) -> list[str]:
        return self.memory.warnings if "memory" in vars(self) else []

    def ask(self, question: str, suggested: bool) -> bool:
        """Enter gives the `suggested` answer. The end of input is a no."""
        answers = {"": suggested, "y": True, "yes": True, "n": False, "no": False}
        choices = "[Y/n] " if suggested else "[y/N] "
        prompt = f"{question} {choices}"
        while True:
            self.stdout.write(prompt)
            self.stdout.flush()
            line = self.stdin.buffer.readline().decode(errors="replace")
            if (answer := answers.get(line.strip().lower()) if line else False) is not None:
                self.stdout.write("\n")
                return answer
            prompt = f"Please answer y or n. {choices}"

    def text(self, argument: str) -> str:
        """The argument itself, or stdin for `-`, without the line break that ends it."""
        if argument != "-":
            return argument
        # Twice the limit leaves room for the carriage returns of a text that is within it.
        content = self.stdin.buffer.read(2 * MAX_TEXT_BYTES + 8)
        if len(content) > 2 * MAX_TEXT_BYTES + 4:
            raise too_large("The text", "Split it, or index it with `learn`.")
        try:
            return content.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n")
        except UnicodeDecodeError:
            raise InvalidInput("Standard input is not UTF-8 text.", "Convert it to UTF-8.") from None


def call(ctx: typer.Context) -> Invocation:
    invocation: Invocation = ctx.obj
    return invocation
