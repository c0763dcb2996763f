"""Runs, histories and plans as plain text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

from pca_tasks.compute.budget import Budget
from pca_tasks.config import JobConfig
from pca_tasks.config.jobs import Job
from pca_tasks.core.groups import spelled
from pca_tasks.errors import counted, listing, quote, redact
from pca_tasks.sources.dataset import Dataset
from pca_tasks.store.group_run import GroupRun
from pca_tasks.store.history import Row
from pca_tasks.store.lookup import minute
from pca_tasks.store.run import Run
lazy from pca_tasks.report.history import table

_MOST_LINES = 10

Lines = list[tuple[str, str]]


def describe_run(run: Run) -> str:
    facts = run.facts
    rows, shares = facts.rows, facts.explained_variance_ratio
    lines = [("Job", f"{facts.job} ({facts.kind}), as of {minute(facts.as_of)}")]
    if facts.files.read or facts.files.reused:
        lines.append(("Files", f"{facts.files.read:,} read, {facts.files.reused:,} reused"))
    counts = [f"{rows.used:,} of {rows.read:,} {'used' if facts.kind == 'fit' else 'scored'}"]
    counts += [f"{rows.dropped:,} dropped"] if rows.dropped else []
    counts += [f"{rows.trimmed:,} trimmed"] if rows.trimmed else []
    lines.append(("Rows", ", ".join(counts)))
    lines += _columns(facts.features, facts.left_out, facts.notes)
    if facts.groups:
        tally = facts.groups.in_words(facts.kind)
        lines.append(("Groups", f"By {listing(facts.groups.by)}: {tally}"))
        lines += _shortened(_each_group(run))
    if facts.kind == "fit" and shares:
        lines.append(
            ("Components", f"{len(shares):,}, explaining {sum(shares):.1%} of the variance")
        )
        lines += _shortened(
            ("", f"{f'PC{at}':<5}{share:>6.1%}   cumulative {total:>6.1%}")
            for at, (share, total) in enumerate(zip(shares, accumulate(shares), strict=True), 1)
        )
    if facts.model:
        lines.append(("Model", facts.model))
    if facts.drift:
        lines.append(("Drift", facts.drift.summary))
    if facts.alarm_rates:
        lines.append(("Alarms", facts.alarm_rates.in_words()))
    if facts.episodes is not None:
        lines += _episodes(facts.episodes, run)
    lines += [("Warning", warning) for warning in facts.warnings]
    lines.append(("Results", redact(run.location)))
    if isinstance(run, GroupRun):
        lines.append(("Report", "Add --open for this group's page."))
    elif run.has("report.html"):
        lines.append(("Report", redact(f"{run.location}/report.html")))
    return _aligned(lines)


def describe_history(rows: list[Row]) -> str:
    if not rows:
        return "No run has finished yet."
    headers, cells = table(rows)
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in (headers, *cells)
    )


def describe_plan(job: Job[JobConfig], dataset: Dataset, budget: Budget) -> str:
    files, roles = dataset.files, dataset.roles
    formats = Counter(source.table.format for source in dataset.inputs)
    lines = [
        ("Job", f"{job.name} ({job.kind}), as of {minute(job.as_of)}"),
        ("Files", f"{len(files):,}, {sum(file.size for file in files) / 2**20:,.1f} MiB"),
        *_shortened(("", str(file)) for file in files),
        *_shortened(
            ("Format", name if len(formats) == 1 else f"{name} ({count:,})")
            for name, count in formats.items()
        ),
        ("Rows", f"about {dataset.expected_rows:,}, before any filters"),
        *_columns(dataset.features, roles.left_out, dataset.notes),
    ]
    if roles.group_by:
        lines.append(("Groups", f"By {listing(roles.group_by)}"))
    if roles.time:
        lines.append(("Time", quote(roles.time)))
    if roles.keep:
        lines.append(("Kept", listing(roles.keep)))
    if budget.solver:
        lines.append(("Solver", budget.solver))
    threads = counted(budget.threads, "thread")
    lines.append(("Memory", f"about {budget.memory / 2**20:,.0f} MiB, on {threads}"))
    return _aligned([*lines, ("Output", redact(job.output))])


def _each_group(run: Run) -> Lines:
    """The drifted groups come first, then those without a result."""

    def outcome(row: Row) -> str:
        if row["skipped"]:
            return str(row["skipped"])
        if verdict := row.get("verdict"):
            return f"{verdict} in {listing(row['features'], 3)}" if row["features"] else verdict
        components = counted(row["n_components"], "component")
        return f"{components}, explaining {row['explained_variance_ratio']:.1%}"

    groups = sorted(
        run.overview().items(),
        key=lambda group: (-(group[1].get("severity") or 0), not group[1]["skipped"]),
    )
    return [
        ("", f"{spelled(key)}: {counted(row['rows'], 'row')}; {outcome(row)}")
        for key, row in groups
    ]


def _episodes(count: int, run: Run) -> Lines:
    drift = run.drift if count and run.has("drift.json") else {"episodes": []}
    longest = drift["episodes"]
    heading = f"{count:,}" + (", of which the longest are" if 0 < len(longest) < count else "")
    return [("Episodes", heading if count else "None")] + [
        ("", f"{_span(it, drift)}, {counted(it['n_rows'], 'row')}: {listing(it['features'])}")
        for it in longest
    ]


def _span(episode: Mapping[str, Any], drift: Mapping[str, Any]) -> str:
    label, start, end = "", episode["start"], episode["end"]
    if key := episode.get("group"):
        label = f"{spelled(key)}: "
        drift = next(own for own in drift["groups"] if own["key"] == key)
    if drift["in_time_order"] is None:  # no row has a time
        return f"{label}Rows {start:,} to {end:,}"
    return label + " to ".join("an undated row" if at is None else str(at) for at in (start, end))


def _columns(features: Iterable[str], left_out: Mapping[str, str], notes: Iterable[str]) -> Lines:
    features, by_reason = list(features), defaultdict(list)
    for name, reason in left_out.items():
        by_reason[reason].append(name)
    return [
        ("Features", f"{len(features):,}: {listing(features, 12)}"),
        *(("Left out", f"{listing(names, 12)}: {why}") for why, names in by_reason.items()),
        *_shortened(("Note", note) for note in notes),
    ]


def _shortened(lines: Iterable[tuple[str, str]]) -> Lines:
    every = list(lines)
    rest = len(every) - _MOST_LINES
    return every[:_MOST_LINES] + ([("", f"and {rest:,} more")] if rest > 0 else [])


def _aligned(lines: Lines) -> str:
    return "\n".join(f"{label:<12}{text}" for label, text in lines)
