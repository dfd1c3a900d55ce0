"""The commands on holdbacks: `holdback` and `plan`."""

from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli.decision import Exclude
from benchmark.cli.options import Encoding, Out, resumable
from benchmark.cli.suites import show


def holdback(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A system's log, one row per decision.")
    ],
    treatment: Annotated[str, typer.Option(metavar="COL", help="Whether the row was treated.")],
    outcome: Annotated[str, typer.Option(metavar="COL", help="Binary or continuous.")],
    randomized: Annotated[
        str, typer.Option(metavar="COL", help="Whether the row is in the experiment's slice.")
    ],
    eligible: Annotated[
        str, typer.Option(metavar="COL", help="Whether the system wanted to treat the row.")
    ],
    propensity: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The chance of treatment, if it varies in the slice."),
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The treatment's label for untreated.")
    ] = None,
    exclude: Exclude = None,
    encoding: Encoding = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the held-out rows.")] = 0,
    out: Out = None,
) -> None:
    """Correct a confounded log's effect with its small randomised slice."""
    with resumable():
        from benchmark.holdback.log_analysis import analyze_holdback

        finished = analyze_holdback(
            file,
            treatment=treatment,
            outcome=outcome,
            randomized=randomized,
            eligible=eligible,
            propensity=propensity,
            control=control,
            exclude=exclude or (),
            encoding=encoding,
            seed=seed,
            out=out,
        )
    show(finished)


def plan(
    rows: Annotated[int, typer.Option(metavar="N", help="Rows that the system will log.")],
    eligible: Annotated[
        float, typer.Option(metavar="SHARE", help="The share that it wants to treat.")
    ],
    width: Annotated[
        float, typer.Option(metavar="X", help="The 95% interval's width, from end to end.")
    ],
    rate: Annotated[
        float | None,
        typer.Option(metavar="P", help="Binary outcome: its rate in untreated eligible rows."),
    ] = None,
    sd: Annotated[
        float | None, typer.Option(metavar="X", help="Continuous outcome: its standard deviation.")
    ] = None,
    effect: Annotated[
        float, typer.Option(metavar="X", help="The expected effect, in the outcome's units.")
    ] = 0.0,
    held_back: Annotated[
        float, typer.Option(metavar="SHARE", help="Of the slice's eligible rows.")
    ] = 0.5,
    log_odds: Annotated[bool, typer.Option("--log-odds", help="--width is in log odds.")] = False,
) -> None:
    """Say how large a holdback must be for an interval of a chosen width."""
    from benchmark.holdback.planner import plan_holdback

    found = plan_holdback(
        rows=rows,
        eligible=eligible,
        width=width,
        rate=rate,
        sd=sd,
        effect=effect,
        held_back=held_back,
        log_odds=log_odds,
    )
    print(
        f"Randomise {100 * found.share:.3g}% of the rows ({found.randomized_rows:,}), which holds "
        f"back {found.held_back_rows:,} eligible ones. Expect an interval {found.width:.3g} wide."
    )
    if effect:
        print(f"The holdback forgoes about {found.lost_outcome:,.1f} of the outcome in total.")
