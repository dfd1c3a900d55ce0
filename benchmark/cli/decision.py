"""The commands on a user's own experiment: `compare` and `evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli.options import Encoding, Jobs, Methods, Out, resumable
from benchmark.cli.suites import show

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="CSV, TSV, gzip, Parquet or Excel; a row per person.")
]
Treatment = Annotated[str, typer.Option(metavar="COL", help="The arm that each row was given.")]
Outcome = Annotated[str, typer.Option(metavar="COL", help="What you want more of.")]
Control = Annotated[
    str | None, typer.Option(metavar="VALUE", help="The untreated arm, if its label does not say.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="a,b", help="Columns to leave out, such as those measured afterwards."),
]
Propensity = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The logged chance of treatment. Several arms: ARM=COL,..."),
]
Observational = Annotated[
    bool, typer.Option("--observational", help="The features influenced who was treated.")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="COL", help="Groups, such as schools, whose rows go together.")
]
Cost = Annotated[
    str | None, typer.Option(metavar="X", help="The cost of one treatment, or ARM=X,ARM=X.")
]
Value = Annotated[
    float | None, typer.Option(metavar="X", help="The value of one unit of the outcome.")
]
BudgetShare = Annotated[
    float | None, typer.Option(metavar="X", help="The most that can be treated, such as 0.3.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds the blocks and the models.")]


def compare(
    file: File,
    treatment: Treatment,
    outcome: Outcome,
    control: Control = None,
    exclude: Exclude = None,
    propensity: Propensity = None,
    observational: Observational = False,
    cluster: Cluster = None,
    methods: Methods = None,
    cost: Cost = None,
    value: Value = None,
    budget_share: BudgetShare = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Fail a fit that takes longer.")
    ] = None,
    out: Out = None,
) -> None:
    """Say whether to target, with which model and for what gain, and save that model."""
    with resumable():
        from benchmark.decision import comparison

        finished = comparison.compare(
            file,
            treatment=treatment,
            outcome=outcome,
            control=control,
            exclude=exclude,
            propensity=propensity,
            observational=observational,
            cluster=cluster,
            methods=methods,
            cost=cost,
            value=value,
            budget_share=budget_share,
            encoding=encoding,
            seed=seed,
            jobs=jobs,
            time_limit=time_limit,
            out=out,
        )
    show(finished)


def evaluate(
    file: File,
    treatment: Treatment,
    outcome: Outcome,
    score: Annotated[
        list[str], typer.Option(metavar="COL", help="Scores, highest treated first. Repeatable.")
    ],
    control: Control = None,
    exclude: Exclude = None,
    propensity: Propensity = None,
    observational: Observational = False,
    cluster: Cluster = None,
    cost: Cost = None,
    value: Value = None,
    budget_share: BudgetShare = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder. [default: runs/<name>-evaluate]"),
    ] = None,
) -> None:
    """Give the report of `compare` for scores from any other tool."""
    with resumable():
        from benchmark.decision import comparison

        finished = comparison.evaluate(
            file,
            treatment=treatment,
            outcome=outcome,
            score=score,
            control=control,
            exclude=exclude,
            propensity=propensity,
            observational=observational,
            cluster=cluster,
            cost=cost,
            value=value,
            budget_share=budget_share,
            encoding=encoding,
            seed=seed,
            jobs=jobs,
            out=out,
        )
    show(finished)
