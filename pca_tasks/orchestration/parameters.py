"""From a flow's parameters to its job. Prefect is not needed, so commands can check them first."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pca_tasks.config import FitConfig, ScoreConfig
from pca_tasks.config.jobs import Job, Moment, load_job, parse_overrides
from pca_tasks.errors import ConfigError

_KINDS = {"fit": FitConfig, "score": ScoreConfig}
_SETTINGS = {
    "input": "input.path",
    "output": "output.path",
    "k": "select.k",
    "threshold": "select.threshold",
    "group_by": "input.group_by",
    "model": "model",
}


def job_for(
    kind: str,
    config: str,
    as_of: Moment = None,
    scheduled: datetime | None = None,
    overrides: Sequence[str] = (),
    **fields: Any,
) -> Job[Any]:
    """A field that is empty leaves the config alone, and one that is filled beats `overrides`."""
    if not config.strip():
        raise ConfigError("config is empty. Give a YAML file, or the path of the data.")
    filled = {name: value for name, value in fields.items() if value not in (None, "", [], [""])}
    given = {_SETTINGS[name]: value for name, value in filled.items()}
    if "threshold" in filled:
        if "k" in filled:
            raise ConfigError("k and threshold each decide the number of components. Give one.")
        given |= {"select.k": None, "select.rule": "variance"}  # whatever `overrides` say
    # Prefect's own class of times loses its zone in arithmetic.
    scheduled = scheduled and datetime.fromisoformat(scheduled.isoformat())
    settings = parse_overrides(filter(None, overrides)) | given
    return load_job(_KINDS[kind], config, settings, as_of, scheduled)
