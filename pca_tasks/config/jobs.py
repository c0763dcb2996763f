"""A job: settings from a file, a mapping or a data path, with overrides, paths and time fixed."""

import glob
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from pca_tasks.config.sections import FitConfig, JobConfig, ScoreConfig, Section
from pca_tasks.config.validation import subsection, validate
from pca_tasks.errors import ConfigError
from pca_tasks.storage.locations import absolute
lazy from pca_tasks.config.yaml_text import read_value, read_yaml

Moment = str | date | datetime | None

_PATH_KEYS = ("input.path", "output.path", "model", "decompose.align")
_AS_OF = re.compile(r"\{as_of(?::([^}]*))?\}")
_FRAME = "data frame"


@dataclass(frozen=True, eq=False)
class Job[C: JobConfig]:
    name: str
    config: C  # with absolute paths, an output path, and as_of filled in
    as_of: datetime
    started: datetime
    frame: Any = None  # read in place of input.path

    @property
    def kind(self) -> str:
        return "score" if isinstance(self.config, ScoreConfig) else "fit"

    @property
    def data(self) -> Any:
        return self.config.input.path if self.frame is None else self.frame

    @property
    def output(self) -> str:
        assert self.config.output.path
        return self.config.output.path


def is_config_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).lower().endswith((".yaml", ".yml"))


def kind_of(source: object, overrides: Mapping[str, Any] = {}) -> type[FitConfig | ScoreConfig]:
    """A job that names a model scores, and any other fits."""
    return ScoreConfig if "model" in {*_settings_of(source)[0], *overrides} else FitConfig


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE texts as a mapping from dotted keys."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise ConfigError(f"Expected KEY=VALUE, such as select.k=3, found {assignment!r}.")
        overrides[key.strip()] = read_value(text)
    return overrides


def load_job[C: JobConfig](
    kind: type[C],
    source: Any,
    overrides: Mapping[str, Any] = {},
    as_of: Moment = None,
    scheduled: datetime | None = None,
) -> Job[C]:
    """`source` is a YAML file, settings, data paths or a frame. `overrides` has dotted keys.

    Unless it is given, as_of is the `scheduled` time, or now, less `schedule.lag`.
    """
    started = datetime.now(UTC)
    settings, frame = _settings_of(source)
    folder = os.path.dirname(absolute(str(source))) if is_config_file(source) else ""
    where = str(source) if folder else "The job"
    if "model" in settings and not issubclass(kind, ScoreConfig):
        raise ConfigError(f"{where} names a model, so it is a scoring job. Run it with `score`.")
    # A section whose keys are all commented out is null.
    settings = {k: v for k, v in settings.items() if v is not None or not subsection(kind, k)}
    given: dict[str, Any] = {}
    for key, value in overrides.items():
        given = _with(kind, given, key, _plain(value))
    for key, value in _deciding_k(given).items():
        settings = _with(kind, settings, key, value)
    config = validate(kind, settings, where + (" (with its overrides)" if overrides else ""))
    zone = ZoneInfo(config.schedule.timezone)
    moment = _moment(as_of or scheduled or started, zone)
    moment -= timedelta() if as_of else config.schedule.delay
    if moment > started + timedelta(days=1):
        raise ConfigError(
            f"as_of: {moment:%Y-%m-%d %H:%M} is more than a day ahead. Check the date: a run from "
            "the future would outrank every run until then."
        )
    name = _stem(str(source) if folder else config.input.path[0])

    resolved = config.model_dump(exclude_unset=True)
    for key in _PATH_KEYS:
        base = "" if _at(given, key) else folder
        if (paths := _at(resolved, key)) and not (key == "input.path" and frame is not None):
            resolved = _with(kind, resolved, key, _located(paths, base, moment))
    if not config.output.path:
        output = absolute(os.path.join("pca-output", name), folder)
        if "model" in resolved and (not folder or f"{resolved['model']}/".startswith(f"{output}/")):
            output += "-scores"  # fitting the same data, or the model's own job, has the plain name
        resolved = _with(kind, resolved, "output.path", output)
    return Job(name, validate(kind, resolved, where), moment, started, frame)


def _settings_of(source: Any) -> tuple[dict[str, Any], Any]:
    if is_config_file(source):
        return read_yaml(os.path.expanduser(source)), None
    if isinstance(source, JobConfig | Mapping):
        return _plain(source), None
    if isinstance(source, str | os.PathLike | list | tuple):
        return {"input": {"path": _plain(source)}}, None
    return {"input": {"path": _FRAME}}, source


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _at(settings: Mapping[str, Any], key: str) -> Any:
    head, _, rest = key.partition(".")
    return _at(settings.get(head) or {}, rest) if rest else settings.get(head)


def _with(kind: type[Section], settings: Any, key: str, value: Any) -> dict[str, Any]:
    """A copy with one dotted key set. A mapping is laid over the one that is there."""
    settings = dict(settings) if isinstance(settings, Mapping) else {}
    head, _, rest = key.partition(".")
    present = settings.get(head)
    if (inner := subsection(kind, head)) and (rest or isinstance(value, Mapping)):
        for name, part in ({rest: value} if rest else value).items():
            present = _with(inner, present, str(name), part)
        return {**settings, head: present or {}}
    value = {rest: value} if rest else value  # a column's name, which may have dots of its own
    if value and isinstance(value, Mapping) and isinstance(present, Mapping):
        value = {**present, **value}
    return {**settings, head: value}


def _deciding_k(overrides: dict[str, Any]) -> dict[str, Any]:
    """An override of how k is chosen replaces the config's way, which would else silence it."""
    select = overrides.get("select")
    if not isinstance(select, Mapping) or not select.keys() & {"rule", "threshold"}:
        return overrides
    return overrides | {"select": {"k": None, "rule": "variance", **select}}


def _located(value: Any, folder: str, as_of: datetime) -> Any:
    if isinstance(value, tuple):
        return tuple(_located(path, folder, as_of) for path in value)
    if not isinstance(value, str):
        return value
    return absolute(_AS_OF.sub(lambda match: as_of.strftime(match[1] or "%Y-%m-%d"), value), folder)


def _moment(as_of: str | date, zone: ZoneInfo) -> datetime:
    if isinstance(as_of, str):
        try:
            as_of = datetime.fromisoformat(as_of.strip())
        except ValueError:
            raise ConfigError(
                f"as_of: expected a date such as 2027-01-31 or 2027-01-31T06:00, found {as_of!r}."
            ) from None
    # Through text, since pendulum's arithmetic, which Prefect may hand us, would lose the zone.
    moment = datetime.fromisoformat(as_of.isoformat())
    try:
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    except OverflowError:
        raise ConfigError(f"as_of: {moment} is outside the years 1 to 9999 in {zone}.") from None


def _stem(location: str) -> str:
    """The last part of a path that is the same for every run, without its suffixes."""
    parts = absolute(location).partition("?")[0].split("/")
    if not os.path.exists(location):
        parts = [part for part in parts if not glob.has_magic(part) and "{as_of" not in part]
    name = re.sub(r"(?i)\.(gz|bz2|zst|zip)$", "", next(filter(None, reversed(parts)), ""))
    return os.path.splitext(name.rpartition("@")[2] if "://" in location else name)[0] or "data"
