"""The `score` command."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli.options import Encoding


def score(
    model: Annotated[Path, typer.Argument(help="A folder written by compare or save_model.")],
    file: Annotated[Path, typer.Argument(help="Rows to score: CSV, TSV, gzip, Parquet or Excel.")],
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .tsv, either .gz, .parquet.")],
    encoding: Encoding = None,
) -> None:
    """Add each row's predicted uplift to a copy of FILE."""
    from benchmark.models.saving import load_model
    from benchmark.models.scoring import score_file

    # Leave as on an error, so that the half-written output is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    scored = score_file(load_model(model), file, out, encoding)
    for note in scored.notes:
        typer.echo(note, err=True)
    typer.echo(f"Scored {scored.rows:,} rows into {out}, adding {', '.join(scored.added)}.")
