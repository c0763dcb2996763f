"""A finished run in words, as Markdown for Prefect's UI."""

import html
import re
import shlex
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pca_tasks.core.groups import spelled
from pca_tasks.errors import counted, listing, redact
from pca_tasks.store.run import Run

_MOST_NAMES = 12
_MOST_WARNINGS = 50
_MARKUP = re.compile(f"[{re.escape(string.punctuation)}]")

Fact = tuple[str, str]


def report_address(run: Run) -> str | None:
    if not run.has("report.html"):
        return None
    if isinstance(run.path, Path):
        return (run.path / "report.html").as_uri()
    return f"{redact(run.location)}/report.html"


def summary(run: Run, warnings: Sequence[str]) -> str:
    parts = [f"## {_literal(run.facts.job)}"]
    if address := report_address(run):
        # Not a link, which a browser would not follow to a disk or a bucket.
        command = f"pca-tasks show {shlex.quote(redact(run.location))} --open"
        parts += ["The full report:", _line(address), "Or open it with:", _line(command)]
    facts = [*_input(run), *_outcome(run)]
    said = {text for _, text in facts}  # a verdict is among the warnings too
    alerts = [*warnings, *run.facts.warnings[:_MOST_WARNINGS]]
    facts += [("Warning", text) for text in alerts if text not in said]
    parts.append("\n".join(f"- **{label}:** {_literal(redact(text))}" for label, text in facts))
    return "\n\n".join(parts)


def verdict(run: Run) -> str:
    """A scoring run's, short enough for a dialog."""
    address = report_address(run)
    return _literal(run.drift["summary"]) + (f"\n\n{_line(address)}" if address else "")


def contents(run: Run) -> str:
    names = ", ".join(f"`{name}`" for name in sorted(["manifest.json", *run.facts.artifacts]))
    return f"{_line(redact(run.location))}\n\n{names}"


def _input(run: Run) -> Iterator[Fact]:
    facts = run.facts
    yield "As of", facts.as_of.isoformat(" ", "minutes")
    yield "Files", f"{facts.files.read:,} read, {facts.files.reused:,} reused"
    yield "Rows", f"{facts.rows.used:,} of {facts.rows.read:,} used"
    yield "Features", f"{len(facts.features):,}: {listing(facts.features, _MOST_NAMES)}"
    if facts.left_out:
        yield "Left out", listing(facts.left_out, _MOST_NAMES)


def _outcome(run: Run) -> Iterator[Fact]:
    facts = run.facts
    if groups := facts.groups:
        yield "Groups", f"by {listing(groups.by)}: {groups.in_words(facts.kind)}"
    elif facts.kind == "fit":
        share = sum(facts.explained_variance_ratio)
        yield "Components", f"{facts.n_components:,}, explaining {share:.1%} of the variance"
    if facts.drift:
        yield "Model", str(facts.model)
        yield "Drift", facts.drift.summary
        if facts.alarm_rates:
            yield "Alarms", facts.alarm_rates.in_words()
        drift = run.drift
        episodes = drift["episodes"]
        if (facts.episodes or 0) > len(episodes):
            yield "Episodes", f"{facts.episodes:,}, of which these are the longest"
        yield from (("Episode", _episode(episode, drift)) for episode in episodes)


def _episode(episode: dict[str, Any], drift: dict[str, Any]) -> str:
    if "group" in episode:
        drift = next(group for group in drift["groups"] if group["key"] == episode["group"])
    unit = "rows" if drift["in_time_order"] is None else drift["time"]
    ends = ("an undated row" if episode[end] is None else episode[end] for end in ("start", "end"))
    span = "{} {} to {}".format(unit, *ends)
    if "group" in episode:
        span = f"group {spelled(episode['group'])}, {span}"
    return f"{span} ({counted(episode['n_rows'], 'row')}), led by {listing(episode['features'])}"


def _line(text: str) -> str:
    """A paragraph to copy. A code block would hide the end of a long line."""
    return f"<p>{html.escape(' '.join(text.splitlines()), quote=False)}</p>"


def _literal(text: str) -> str:
    """Markdown that shows the text as it is, whatever a column is called."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.splitlines()))
