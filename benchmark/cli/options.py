"""Options and helpers that several commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The run folder. [default: runs/<name>]"),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="Worker processes. [default: one per core]")
]
Device = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda", help="Where the nets train; auto is the CPU.")
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of a text file, such as windows-1251. [default: detected]"),
]
Methods = Annotated[str | None, typer.Option(metavar="a,b", help="Only these methods.")]


def names(text: str | None) -> list[str] | None:
    """Split a comma-separated option."""
    if text is None:
        return None
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


@contextmanager
def resumable() -> Iterator[None]:
    """Answer Ctrl-C with what it means for a command that stores its trials."""
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Finished trials are kept: run again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
