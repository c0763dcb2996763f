"""A few facts on every run that an output has had, in one file that outlives the runs.

Pruning, finding the run for a date and the history all read this file, in place of each manifest.
Runs that it lacks, such as those of format 1, are added from their folders.
"""

import re
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, ConfigDict, ValidationError

from pca_tasks.progress import listener
from pca_tasks.storage.documents import (
    FORMAT_VERSION,
    UnknownFormatError,
    parse_document,
    to_json,
)
from pca_tasks.storage.locations import AbsentError
from pca_tasks.storage.stores import store_of
from pca_tasks.store.manifest import Manifest, Moment
from pca_tasks.store.run import Run, open_run
from pca_tasks.store.trends import Trends, trends_of

GROUPS = "groups.parquet"

_FOLDER, _NAME = "_history", "runs.json"  # the underscore keeps it out of any input
_STAMP = "%Y%m%dT%H%M%S.%fZ"
_RUN_ID = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{6}")
_FURTHEST_AHEAD = timedelta(days=1)


def new_run_id(started: datetime) -> str:
    return f"{started.astimezone(UTC):{_STAMP}}-{uuid.uuid4().hex[:6]}"


def start_of(run_id: str) -> datetime:
    return datetime.fromisoformat(run_id.partition("-")[0])


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True)

    run: str
    as_of: Moment
    started: Moment
    gated: bool  # it was kept from becoming the latest
    has_groups: bool
    trends: Trends


def is_misdated(run: Record | Manifest) -> bool:
    """Whether a run stands for a time well after its start, which only format 1 allowed."""
    return run.as_of - run.started > _FURTHEST_AHEAD


def rank(run: Record | Manifest) -> tuple[bool, datetime, datetime]:
    """The one order of runs, in which the latest comes last."""
    return not is_misdated(run), run.as_of, run.started


class Index:
    def __init__(self, output: str) -> None:
        self._output, self._store = output, store_of(output)
        self._folder = f"{output}/{_FOLDER}"
        self._recovered: dict[str, Record | None] = {}
        self._parsed: dict[bytes, dict[str, Record]] = {}  # a run reads the file several times

    def run_ids(self) -> list[str]:
        """The runs that have a folder, finished or not."""
        return list(filter(_RUN_ID.fullmatch, self._store.names(f"{self._output}/runs")))

    def records(self, run_ids: list[str]) -> list[Record]:
        """Every finished run in rank order: those that were pruned, and those among `run_ids`."""
        stored = self._parse(self._store.read_if_there(f"{self._folder}/{_NAME}"))
        unknown = [run for run in run_ids if run not in stored and not self._recovered.get(run)]
        self._recovered.update(zip(unknown, self._store.each(self._recover, unknown), strict=True))
        return self._merged(stored)

    def add(self, run: Run, gated: bool, trends: Trends) -> None:
        """Save a run's record, and those that the file lacked, so that they can be pruned."""
        self.records([other for other in self.run_ids() if other != run.id])
        new = _record(run, gated, trends)
        self._store.make_folder(self._folder)
        for record in filter(None, [*self._recovered.values(), new]):
            if record.has_groups:
                with suppress(AbsentError):
                    lasting, own = self.groups_of(record)
                    self._store.write(lasting, self._store.read(own), durable=True)

        def extended(content: bytes | None) -> bytes:
            records = self._merged(self._parse(content, warns=True) | {new.run: new})
            return to_json({"format_version": FORMAT_VERSION, "runs": records}, indent=None)

        self._store.update(self._folder, _NAME, extended)
        self._recovered.clear()

    def groups_of(self, record: Record) -> tuple[str, str]:
        """The lasting copy of a run's table of groups, and the run's own."""
        return f"{self._folder}/{record.run}.{GROUPS}", f"{self._output}/runs/{record.run}/{GROUPS}"

    def _merged(self, stored: dict[str, Record]) -> list[Record]:
        return sorted(filter(None, (self._recovered | stored).values()), key=rank)

    def _parse(self, content: bytes | None, warns: bool = False) -> dict[str, Record]:
        if content is None:
            return {}
        if content in self._parsed:
            return self._parsed[content]
        location = f"{self._folder}/{_NAME}"
        with suppress(AbsentError, ValidationError, KeyError, TypeError):
            runs = parse_document(content, location, versioned=True)["runs"]
            self._parsed = {content: {run.run: run for run in map(Record.model_validate, runs)}}
            return self._parsed[content]
        if warns:
            listener().warn(f"{location} was damaged. It now holds only the runs that are kept.")
        return {}

    def _recover(self, run_id: str) -> Record | None:
        with suppress(AbsentError, UnknownFormatError):
            run = open_run(f"{self._output}/runs/{run_id}")
            drift, monitor = run.facts.drift, run.facts.settings.get("monitor", {})
            gated = bool(drift and drift.drifted and monitor.get("on_drift") == "fail")
            return _record(run, gated, trends_of(run))
        return None


def _record(run: Run, gated: bool, trends: Trends) -> Record:
    return Record(
        run=run.id,
        as_of=run.facts.as_of,
        started=run.facts.started,
        gated=gated,
        has_groups=run.has(GROUPS),
        trends=trends,
    )
