"""`status`."""

import typer

from mnemo.cli.invocation import call
from mnemo.cognition.status import HomeStatus

app = typer.Typer()


@app.command()
def status(ctx: typer.Context) -> HomeStatus:
    """Show counts, sizes, the model, and what the last consolidation did."""
    return call(ctx).memory.status()
