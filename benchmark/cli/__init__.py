"""The command line. Commands import their machinery when called, so that `--help` is quick."""

import errno
import io
import sys

import typer

from baselines.errors import InputError
from benchmark.cli.decision import compare, evaluate
from benchmark.cli.holdback import holdback, plan
from benchmark.cli.score import score
from benchmark.cli.suites import check, list_names, report, run

app = typer.Typer(
    help="Benchmark uplift models, reproduce the RUAD paper, and analyse your own experiment.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, report, check, compare, evaluate, score, holdback, plan):
    app.command()(command)
app.command("list")(list_names)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may be in any script
    try:
        app(prog_name="ruad-benchmark")
    except InputError as error:
        _leave(str(error), 2)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _leave("The disk is full. Finished work is kept: free some space and run again.", 1)
        _leave(f"{error.strerror}: {error.filename}" if error.filename else str(error), 2)
    except MemoryError:
        _leave("Out of memory. Finished work is kept: run again with fewer --jobs.", 1)


def _leave(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
