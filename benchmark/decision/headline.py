"""The first screen: the answer, in words that need no statistics."""

from benchmark.decision.wording import (
    RULE,
    Findings,
    Unit,
    amount,
    arm_name,
    chance,
    contrast,
    level,
    series,
    share,
)
from benchmark.reports.document import Block, Bullets, Heading, Paragraph, Strong, Text


def headline(findings: Findings) -> list[Block]:
    cautions = _cautions(findings)
    warning: list[Block] = [Heading("Take care", 3), Bullets(cautions)] if cautions else []
    differ = "Do the scores find people who respond more?"
    if findings["command"] == "compare":
        differ = "Do some people respond more than others?"
    return [
        Paragraph((Strong(_verdict(findings)), f" {_advice(findings)}")),
        *warning,
        Heading(f"What does treatment do to {findings['outcome']}, on average?", 3),
        Bullets([_average(findings, label) for label in findings["arms"]]),
        Heading(differ, 3),
        Bullets([_heterogeneity(findings, label) for label in findings["arms"]]),
        Heading("What is targeting worth?", 3),
        Paragraph(_policy(findings)),
        Bullets(_gains(findings)),
        Heading("Which model?", 3),
        Paragraph(_model(findings)),
        Paragraph(
            f"Ranges are 95% intervals, from {findings['rows']:,} rows. "
            f"More {findings['outcome']} is taken to be better."
        ),
    ]


def _verdict(findings: Findings) -> str:
    if findings["policy"]["targeting_helps"]:
        return "Targeting helps."
    return "No evidence that targeting helps."


def _advice(findings: Findings) -> str:
    policy = findings["policy"]
    if policy["targeting_helps"]:
        return f"Use {findings['winner']} to choose whom to treat: {_allocation(findings)}."
    best, budget = policy["best_single_arm"], policy["budget_share"]
    gain, arm = policy["everyone"][best], arm_name(findings, best)
    if gain["high"] < 0:
        return "Treating everyone does worse than treating nobody, so treat nobody."
    if gain["low"] <= 0:
        return "Nor does treating everyone clearly beat treating nobody."
    if budget:
        return f"Give {arm} to any {share(budget)} of people."
    advice = f"Give {arm} to everyone."
    if any(arm["heterogeneity"]["detected"] for arm in findings["arms"].values()):
        advice += (
            " Effects do differ, so targeting may pay under a tighter budget or a higher cost."
        )
    return advice


def _allocation(findings: Findings) -> str:
    shares = findings["policy"]["shares"]
    parts = [
        f"{share(shares[a])} get {arm_name(findings, a)}" for a in findings["arms"] if shares[a]
    ]
    return series(parts, most=20) or "nobody is treated"


def _average(findings: Findings, label: str) -> Text:
    ate, unit = findings["arms"][label]["ate"], Unit.of_outcome(findings)
    size = f"{unit.estimate(ate)} {'percentage points' if unit.name else 'per person'}"
    base = f", on a base of {level(findings, findings['control']['mean'])}"
    unclear = " It may have no effect." * (ate["low"] <= 0 <= ate["high"])
    rest = f" ({unit.range(ate)}){base * (findings['design'] == 'randomised')}.{unclear}"
    return f"{contrast(findings, label)}: ", Strong(size), rest


def _heterogeneity(findings: Findings, label: str) -> Text:
    arm, unit = findings["arms"][label], Unit.of_outcome(findings)
    test, names = arm["heterogeneity"], [driver["feature"] for driver in arm["drivers"]]
    detail = ""
    if test["detected"] and findings["command"] == "compare":
        groups = [group for group in arm["rule"] if group["effect"]]
        parts = [f"{unit.estimate(g['effect'])} {unit.name} where {g['group']}" for g in groups]
        if len(parts) > 1 and RULE in (findings["winner"], *findings["ties"]):
            detail = f" The effect is {' '.join('; '.join(parts).split())}."
        elif names:
            detail = f" The effect varies with {series(names)}."
    elif names and not test["detected"] and findings["command"] == "evaluate":
        detail = f" Yet the effect varies with {series(names)}: try compare."
    answer = Strong("yes" if test["detected"] else "no evidence")
    return f"{contrast(findings, label)}: ", answer, f" ({chance(test['p_value'])}).{detail}"


def _policy(findings: Findings) -> str:
    policy, unit = findings["policy"], Unit.of_gain(findings)
    costs = policy["cost"]
    if len(set(costs.values())) > 1:
        terms = [f"costs of {series([f'{amount(c)} for {arm}' for arm, c in costs.items()])}"]
    else:
        cost = next(iter(costs.values()))
        terms = [f"a cost of {amount(cost)} per treatment" if cost else "no cost of treatment"]
    if unit.name == "profit":
        terms.append(f"a value of {amount(policy['value'])} per unit of {findings['outcome']}")
    if policy["budget_share"]:
        terms.append(f"a budget for {share(policy['budget_share'])} of people")
    return (
        f"With {series(terms)}, targeting means that {_allocation(findings)}. Its gain in "
        f"{unit.name} per 1,000 people, on rows that played no part in choosing the model:"
    )


def _gains(findings: Findings) -> list[Text]:
    policy, unit = findings["policy"], Unit.of_gain(findings)
    arm = arm_name(findings, policy["best_single_arm"])
    beyond = ", which the budget rules out" * bool(policy["budget_share"])
    against = {
        "over_everyone": f"giving {arm} to everyone{beyond}",
        "over_random": f"giving {arm} to as many people, picked at random",
        "over_nobody": "treating nobody",
    }
    return [(f"Against {w}: ", Strong(unit.cell(policy["gain"][k]))) for k, w in against.items()]


def _model(findings: Findings) -> Text:
    winner, ties, methods = findings["winner"], findings["ties"], findings["methods"]
    ranked = [name for name, method in methods.items() if method.get("ranked")]
    others = [name for name, method in methods.items() if "error" not in method and name != winner]
    words = [" did best." if len(ranked) > 1 else " is the only candidate."]
    if ties:
        words.append(f"It cannot be shown to beat {series(ties)}.")
    elif others:
        words.append("It beats each of the others.")
    if not any(arm["heterogeneity"]["detected"] for arm in findings["arms"].values()):
        words.append("But no model is shown to do better than one effect for everyone.")
    elif RULE in (winner, *ties):
        words.append("A rule of one or two conditions may be all that you need.")
    if (leaders := list(dict.fromkeys(findings["leaders"]))) != [winner]:
        words.append(
            f"The gains above were measured with {series(leaders)}, which led before those rows "
            "were seen."
        )
    if model := findings["model"]:
        rows = (
            f"{model['train_rows']:,} rows drawn at random" if model["subsampled"] else "all rows"
        )
        subject = (
            winner
            if model["method"] == winner
            else f"{winner} cannot be saved, so {model['method']}"
        )
        words.append(f"{subject} was refitted on {rows} and saved.")
    elif findings["command"] == "compare":
        words.append("No model could be saved.")
    return Strong(winner), " ".join(words)


def _cautions(findings: Findings) -> list[Text]:
    data = findings["data"]
    cautions: list[Text] = list(data.get("cautions", ()))
    if findings["design"] == "observational":
        named = f" These predict it: {series(data['predictors'])}." * bool(data["predictors"])
        cautions.append(
            "Treatment was not random. The figures hold only if the features include all that "
            f"drove both treatment and outcome, and nothing measured afterwards.{named}"
        )
    if data["clipped_rows"]:
        cautions.append(
            f"{data['clipped_rows']:,} of {findings['rows']:,} rows had almost no chance of some "
            "arm, and their propensities were clipped. For them the effect is extrapolated."
        )
    if data["propensity_misfits"]:
        cautions.append("The given propensity does not quite match who was treated. Check it.")
    if data["uneven_loss"]:
        lost = series([f"{rows:,} of {arm}" for arm, rows in data["lost_by_arm"].items()], most=20)
        cautions.append(
            f"Rows with gaps were left out unevenly ({lost}), which can bias every figure. "
            "If a blank outcome means 0, write the 0."
        )
    if failed := [name for name, method in findings["methods"].items() if "error" in method]:
        cautions.append(f"Failed, and not ranked: {series(failed)}.")
    if findings["command"] == "evaluate":
        cautions.append("Scores from a model that was fitted on these rows will look too good.")
    return cautions
