"""Each setting's type, default and meaning. The reference page and the schemas come from here."""

import re
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | date) else value


def _as_name(value: Any) -> Any:
    # YAML reads a column called 1960 as a number.
    return (
        str(value) if isinstance(value, int | float | date) and type(value) is not bool else value
    )


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Name = Annotated[str, BeforeValidator(_as_name)]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(_as_list, json_schema_input_type=str | int | list[str | int]),
]
MarkerList = Annotated[
    tuple[float | str, ...],
    BeforeValidator(_as_list, json_schema_input_type=float | str | list[float | str]),
]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_boolean)]
Scalar = bool | int | float | str | date | datetime
Operator = Literal["==", "=", "!=", "<", "<=", ">", ">=", "in", "not in"]
Filter = tuple[Name, Operator, Scalar | tuple[Scalar, ...]]
Rule = Literal["variance", "kaiser", "broken_stick", "elbow", "parallel", "mle", "gavish_donoho"]
MissingMethod = Literal["drop", "error", "mean", "pairwise", "em"]
SolverName = Literal["exact", "gram", "krylov"]
ColumnTransformName = Literal["log", "log1p", "sqrt", "asinh"]
RowTransformName = Literal["snv", "l2"]

_LAG = re.compile(r"(?:(\d{1,5})d)? *(?:(\d{1,5})h)? *(?:(\d{1,5})m)?")


class Section(BaseModel):
    # Not use_attribute_docstrings, which parses this file in every run. The schema's script does.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class CsvConfig(Section):
    """How text tables are written. What is left null is read from each file."""

    header: bool | None = None
    """Whether the first row holds names. With none, columns are column_1, column_2, ..."""
    delimiter: str | None = None
    """One character. A space stands for aligned runs of white space."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    thousands: Literal["", ",", ".", " ", "'"] | None = None
    """The thousands separator; empty for none."""
    skip_rows: int | None = Field(None, ge=0)
    """Lines above the header."""
    skip_footer: int | None = Field(None, ge=0)
    """Lines below the table, blank ones included."""
    comment: str | None = Field(None, min_length=1)
    """Lines that start with this are skipped."""
    units_rows: int | None = Field(None, ge=0, le=20)
    """Rows of units or further names below the header, to be set aside."""
    totals_row: bool | None = None
    """Whether rows of totals are set aside: the last row, and subtotals. False: they are data."""
    encoding: str = "utf-8"
    """The text encoding, such as cp1252 or utf-16."""

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        value = "\t" if value == "\\t" else value
        if value is not None and (len(value) != 1 or not value.isascii() or value in '"\r\n\0'):
            raise ValueError("expected one ASCII character other than a quote or a line end")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except LookupError:
            raise ValueError("unknown text encoding; try utf-8, cp1252 or utf-16") from None
        return value

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must differ")
        return self


class WindowConfig(Section):
    """A rolling range of days that ends on the day of as_of."""

    column: Name
    """For a rolling window: a date column or partition key."""
    days: Annotated[int, Field(ge=1, le=100_000), BeforeValidator(_not_boolean)]
    """For a rolling window: the number of days, counting the day of as_of."""


class ReadConfig(Section):
    """Which rows and columns to read."""

    features: Names | None = Field(None, min_length=1)
    """Names or patterns such as `sensor_*`; an exact name wins. Null: every numeric column that
    is not left out."""
    exclude: Names = ()
    """Names or patterns that are not features."""
    keep: Names | None = None
    """Columns copied to the scores unchanged. They are no features unless `features` names them.
    Null: the identifier columns."""
    supplementary: Names = ()
    """Columns, of numbers or of text, that are related to the components without shaping them."""
    weights: Name | None = None
    """A column of frequency weights: a row of weight 3 counts as three rows."""
    time: Name | None = None
    """A column that dates the rows. It is kept, and labels charts and episodes."""
    group_by: Names = ()
    """Fit one model for each distinct value of these columns or partition keys."""
    transpose: bool = False
    """Each line of the file is a feature, and the header names the rows."""
    missing_values: MarkerList | dict[Name, MarkerList] = ()
    """Markers beyond the usual ones: one list, or a list for each name or pattern, where `[]`
    says that a column has none. Numbers match by value, so -200 also matches -200.0."""
    filters: tuple[Filter, ...] = ()
    """`[column, operator, value]` triples that a row must all pass."""
    window: WindowConfig | None = None
    csv: CsvConfig = Field(default_factory=CsvConfig)

    @field_validator("filters")
    @classmethod
    def _values_suit_operators(cls, filters: tuple[Filter, ...]) -> tuple[Filter, ...]:
        for column, operator, value in filters:
            if operator.endswith("in") != isinstance(value, tuple):
                wanted = "a list of values" if operator.endswith("in") else "one value"
                raise ValueError(f"{operator!r} on {column!r} takes {wanted}")
        return filters


class InputConfig(ReadConfig):
    """The data to read."""

    path: Names = Field(min_length=1)
    """A file, folder, glob or URL, or a list of them. `{as_of:%Y-%m-%d}` is filled in."""


class TransformConfig(Section):
    """What is done to the features before they are standardized. The model remembers it."""

    columns: dict[Name, ColumnTransformName] = {}
    """A transform for each name or pattern: `log`, `log1p`, `sqrt` or `asinh`."""
    rows: RowTransformName | None = None
    """After the columns, give each row mean 0 and standard deviation 1 (`snv`), or length 1."""


class OutliersConfig(Section):
    """What to do with extreme rows."""

    method: Literal["keep", "trim"] = "keep"
    """`trim` fits without the rows that a robust start finds extreme. They still get scores."""


class MissingConfig(Section):
    """What to do with rows that lack a feature."""

    method: MissingMethod = "drop"
    """Drop such rows, refuse them, fill with the mean, use each pair's own rows, or run
    Gaussian EM."""
    max_dropped: float = Field(0.5, ge=0, le=1)
    """Refuse to drop more than this share of the rows."""


class StandardizeConfig(Section):
    """Centring and scaling."""

    scale: bool = True
    """Divide by the standard deviation (correlation PCA). False gives covariance PCA."""
    ddof: Literal[0, 1] = 1
    """The divisor is n - ddof throughout."""
    write: bool = False
    """Save the z-scores under `standardized/`."""


class DecomposeConfig(Section):
    """The eigen-decomposition."""

    solver: Literal["auto"] | SolverName = "auto"
    """`auto` picks from the table's shape and the memory."""
    align: bool | str = Field(True, union_mode="left_to_right")
    """Follow the signs of the job's previous run (true), of the run at a path, or of none."""


class SelectConfig(Section):
    """How many components to keep."""

    k: Count | None = None
    """A fixed number, which overrides the rule."""
    rule: Rule = "variance"
    """The rule that chooses."""
    threshold: float = Field(0.9, gt=0, le=1)
    """For the variance rule: keep the fewest components that explain this share."""
    min_k: Count | None = None
    """Keep at least this many, whatever the rule says."""
    max_k: Count | None = None
    """Keep at most this many, whatever the rule says."""

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.min_k and self.max_k and self.min_k > self.max_k:
            raise ValueError("min_k must not exceed max_k")
        return self


class RotateConfig(Section):
    """Rotation of the kept components."""

    method: Literal["varimax"] | None = None
    """Rotates loadings and scores alike."""


class ProjectionConfig(Section):
    """The scores of a scoring job. It stores them as its fit did, unless told otherwise here."""

    dtype: Literal["float64", "float32"] = "float64"
    """The stored type. The arithmetic is always float64."""
    vector: Name | None = Field(None, min_length=1)
    """Write one list column of this name in place of PC1, PC2, ..."""
    normalize: bool = False
    """Scale each row of scores to length 1, as a dot-product index needs."""
    diagnostics: bool = True
    """Add each row's T2, SPE, cos2 and alarms."""


class ProjectConfig(ProjectionConfig):
    """The scores of a fit."""

    enabled: bool = True
    """False fits the model and writes no scores."""
    whiten: bool = False
    """Scale the scores to unit variance."""
    diagnostics: bool = False
    """Add each row's T2, SPE, cos2 and alarms."""


class ReportConfig(Section):
    """The page `report.html`."""

    enabled: bool = True
    """Write the page."""
    label: Name | None = None
    """The column that names the points. Null: the first kept column."""
    color: Name | None = None
    """The column that colours the points."""


class GateConfig(Section):
    """What a scoring job does about drift."""

    on_drift: Literal["warn", "fail"] = "warn"
    """`fail` saves the run, leaves `latest` alone and exits with status 3."""
    consecutive: Count | None = None
    """Alarms in a row that open an episode. Null: as the fit was set."""


def _not_gated(value: Any) -> Any:
    if value == "fail":
        raise ValueError("only scoring jobs, which name a model, have a drift gate")
    return value


class MonitorConfig(Section):
    """Alarm limits, which are fixed at fitting and stored in the model."""

    alpha: float = Field(0.01, gt=0, lt=0.5)
    """The share of healthy rows that each alarm flags."""
    consecutive: Count = 6
    """Alarms in a row that open an episode when a batch is scored."""
    on_drift: Annotated[Literal["warn"], BeforeValidator(_not_gated)] = "warn"
    """A fit only warns when its components change. Scoring jobs can also `fail`."""


class OutputConfig(Section):
    """Where runs are saved."""

    path: Name | None = None
    """A folder or URL. Null: `pca-output/<job name>`."""
    keep_runs: Count | None = None
    """Delete all but this many of the runs with the latest as_of. Null keeps every run."""


class ComputeConfig(Section):
    """Where the work runs."""

    scheduler: str | None = None
    """The address of a Dask cluster. Null: the caller's Dask client if any, else local threads."""
    threads: Count | None = None
    """Local threads. Null: the cores that the machine or container allows."""
    memory: ByteSize | None = None
    """A limit such as `4GB`. Null: what the machine or container allows."""


class ScheduleConfig(Section):
    """When `pca-tasks serve` runs the job."""

    cron: str | None = None
    """A cron expression. Null: only on request."""
    timezone: str = "UTC"
    """The zone of the schedule and of as_of, such as Europe/Paris."""
    lag: str | None = None
    """Such as `1d`, `6h` or `30m`: as_of is the scheduled time less this."""

    @property
    def delay(self) -> timedelta:
        match = _LAG.fullmatch(self.lag or "")
        days, hours, minutes = (int(n or 0) for n in match.groups()) if match else (0, 0, 0)
        return timedelta(days=days, hours=hours, minutes=minutes)

    @field_validator("lag", mode="before")
    @classmethod
    def _duration(cls, value: Any) -> Any:
        if value is not None and not (isinstance(value, str) and value and _LAG.fullmatch(value)):
            raise ValueError("expected days, hours or minutes, such as 1d, 6h or 1d12h")
        return value

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, value: str) -> str:
        try:
            ZoneInfo(value)
        except KeyError, ValueError, OSError:
            raise ValueError("unknown time zone; use a name such as Europe/Paris") from None
        return value


class JobConfig(Section):
    """What fitting and scoring jobs have in common."""

    input: InputConfig
    report: ReportConfig = Field(default_factory=ReportConfig)
    output: OutputConfig = Field(default_factory=OutputConfig)
    compute: ComputeConfig = Field(default_factory=ComputeConfig)
    schedule: ScheduleConfig = Field(default_factory=ScheduleConfig)


class FitConfig(JobConfig):
    """A job that fits a model."""

    transform: TransformConfig = Field(default_factory=TransformConfig)
    outliers: OutliersConfig = Field(default_factory=OutliersConfig)
    missing: MissingConfig = Field(default_factory=MissingConfig)
    standardize: StandardizeConfig = Field(default_factory=StandardizeConfig)
    decompose: DecomposeConfig = Field(default_factory=DecomposeConfig)
    select: SelectConfig = Field(default_factory=SelectConfig)
    rotate: RotateConfig = Field(default_factory=RotateConfig)
    project: ProjectConfig = Field(default_factory=ProjectConfig)
    monitor: MonitorConfig = Field(default_factory=MonitorConfig)


class ScoreConfig(JobConfig):
    """A job that scores new rows with a fitted model."""

    model: Name
    """A run, an output folder (for its newest run at or before as_of) or a `model.json`."""
    project: ProjectionConfig = Field(default_factory=ProjectionConfig)
    monitor: GateConfig = Field(default_factory=GateConfig)

    @field_validator("input")
    @classmethod
    def _model_has_the_features(cls, value: InputConfig) -> InputConfig:
        if value.features or value.exclude or value.supplementary or value.group_by:
            raise ValueError(
                "the model fixes the features: remove features, exclude, supplementary, group_by"
            )
        return value
