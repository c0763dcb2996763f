"""Finding the model for a date, so that a run uses nothing from a later one."""

import os
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from pca_tasks.model import Model
from pca_tasks.storage.locations import absolute, base_name
from pca_tasks.storage.stores import store_of
from pca_tasks.store.index import is_misdated
from pca_tasks.store.output import Output
from pca_tasks.store.run import LATEST, MANIFEST, Run, load_run


class FoundModel(NamedTuple):
    model: Model
    location: str  # of its run, or of its file
    warnings: list[str]


def load_model(path: str | os.PathLike[str], as_of: datetime | None = None) -> FoundModel:
    """The model of a run, a JSON file, or an output folder as it stood at `as_of`."""
    location = absolute(os.fspath(path)).rstrip("/")
    entry = store_of(location).look(location)
    if entry and not entry.is_folder and base_name(location) not in (MANIFEST, LATEST):
        return FoundModel(Model.load(location), location, [])
    run = load_run(location)
    output, warnings = Output(location), []
    if as_of and run.location == output.folder(run.id):
        run = next(runs_as_of(output, run, as_of), run)
        warnings = from_the_future(run, as_of, "the model is that of")
    return FoundModel(run.model, run.location, warnings)


def runs_as_of(output: Output, latest: Run | None, as_of: datetime) -> Iterator[Run]:
    """The runs at or before `as_of`, with the newest first, and else the latest."""
    is_in_time = latest and latest.facts.as_of <= as_of and not is_misdated(latest.facts)
    if latest and is_in_time:
        yield latest  # the usual case, which needs no index
    skipped = latest.id if latest and is_in_time else None
    yield from output.newest(
        lambda run: run.as_of <= as_of and not run.gated and run.run != skipped
    )
    if latest and not is_in_time:
        yield latest


def from_the_future(run: Run, as_of: datetime, use: str) -> list[str]:
    """A warning, if the run is dated after `as_of`."""
    if run.facts.as_of <= as_of:
        return []
    return [f"No run is dated at or before {minute(as_of)}, so {use} the latest: {dated(run)}."]


def dated(run: Run) -> str:
    return f"{run.id}, as of {minute(run.facts.as_of)}"


def minute(moment: datetime) -> str:
    day, time = moment.isoformat(timespec="minutes").split("T")
    return f"{day} {time[:5]} {time[5:].replace('+00:00', 'UTC')}"
