"""What failed, and how the run was made."""

from collections import Counter
from collections.abc import Iterator

from benchmark.analysis.scores import SuiteResults
from benchmark.analysis.selection import RULE_TITLES
from benchmark.reports.document import Block, Bullets, Heading, Paragraph, Table
from benchmark.reports.formatting import ABSENT


def failures(results: SuiteResults) -> Iterator[Block]:
    counts = Counter((f["method"], f["dataset"] or ABSENT, f["error"]) for f in results.failures)
    if counts:
        yield Heading("Failed trials")
        yield Paragraph("A method with a failed seed is not ranked. Run again to retry these.")
        rows = [[*failure, str(count)] for failure, count in counts.items()]
        yield Table(["Method", "Dataset", "Error", "Trials"], rows, text_columns=3)


def protocol(results: SuiteResults) -> Iterator[Block]:
    settings, description = results.settings, results.description
    hardware = description["hardware"]
    fewer = [
        f"{results.titles[method]} ({len(tried)})"
        for method, tried in settings["methods"].items()
        if len(tried) < settings["budget"]
    ]
    items = [
        f"Every method has the same splits and a budget of {settings['budget']} configurations, "
        f"the first its defaults. The choice is by {RULE_TITLES[settings['select']]} on validation "
        "rows." + (f" These have fewer to try: {', '.join(fewer)}." if fewer else "")
    ]
    for about in results.datasets.values():
        tuned = "tuned on each seed" if about["tuned_per_seed"] else "tuned on the first seed"
        credit = f" Credit: {about['credit']}." if about["credit"] else ""
        items.append(
            f"{about['title']}: {about['about']}. {about['rows']:,} rows, {tuned}. "
            f"Seeds: {len(about['seeds'])}; their spread covers {about['seeds_cover']}.{credit}"
        )
    warned = Counter(
        (record["method"], warning)
        for record in results.records("overall")
        for warning in results.result(record).facts["warnings"]
    )
    items += [
        f"{results.titles[m]} warned in {n} trials: {text}" for (m, text), n in warned.items()
    ]
    gpu = f", GPU {hardware['gpu']}" if "gpu" in hardware else ""
    versions = ", ".join(f"{name} {version}" for name, version in description["libraries"].items())
    items += [
        f"Hardware: {hardware['processor']}, {hardware['cores']} cores{gpu}.",
        f"Code revision {description['revision']}; {versions}.",
    ]
    yield Heading("Protocol")
    yield Bullets(items)
