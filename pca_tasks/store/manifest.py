"""What a run says about itself. Format 1 lacks some of these facts, and means the same by all."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer, ValidationError

from pca_tasks.storage.documents import FORMAT_VERSION, damaged

# Pydantic would write Z for +00:00.
Moment = Annotated[AwareDatetime, PlainSerializer(lambda moment: moment.isoformat())]


class _Facts(BaseModel):
    model_config = ConfigDict(defer_build=True, validate_assignment=True)


class InputFile(_Facts):
    path: str
    bytes: int
    format: str


class RowCounts(_Facts):
    read: int = 0
    used: int = 0
    dropped: int = 0
    trimmed: int = 0


class FileCounts(_Facts):
    read: int = 0
    reused: int = 0


class GroupCounts(_Facts):
    by: list[str]
    fitted: int = 0
    skipped: int = 0
    unknown: int = 0  # in the batch, and not in the model
    absent: int = 0  # in the model, and not in the batch

    def in_words(self, kind: str) -> str:
        """Such as "2 fitted, 1 skipped". `kind` is the job's."""
        others = {
            "skipped": self.skipped,
            "not in the model": self.unknown,
            "with no rows": self.absent,
        }
        counts = [f"{self.fitted:,} {'fitted' if kind == 'fit' else 'scored'}"]
        return ", ".join(counts + [f"{count:,} {what}" for what, count in others.items() if count])


class SpectrumFacts(_Facts):
    total_variance: float
    complete: bool
    rank: int


class Alignment(_Facts):
    reference: str | None = None
    congruence: list[float | None] = []
    matches: list[int | None] = []
    subspace_similarity: float | None = None
    warnings: list[str] = []


class EmFacts(_Facts):
    passes: int
    converged: bool
    change: float | None


class PairwiseFacts(_Facts):
    repaired: bool
    lowest_eigenvalue: float | None


class AlarmRates(_Facts):
    t2: float
    spe: float
    expected: float

    def in_words(self) -> str:
        return f"T2 {self.t2:.1%}, SPE {self.spe:.1%}; {self.expected:.1%} expected of each"


class DriftFacts(_Facts):
    drifted: bool
    verdict: str
    summary: str


class Manifest(_Facts):
    """Stages set these facts as they learn them. Only those that were set are stored."""

    format_version: int = FORMAT_VERSION
    kind: Literal["fit", "score"]
    job: str = ""
    run: str
    as_of: Moment
    started: Moment
    finished: Moment | None = None
    settings: dict[str, Any]
    warnings: list[str] = []
    artifacts: list[str]
    omitted: dict[str, str] = {}  # why each of these artifacts is absent
    n_parts: int = 0
    stage_seconds: dict[str, float] = {}
    versions: dict[str, str] = {}

    inputs: list[InputFile] = []
    table_versions: dict[str, int] = {}  # of each Delta table that was read
    files: FileCounts = Field(default_factory=FileCounts)
    rows: RowCounts = Field(default_factory=RowCounts)
    features: list[str] = []
    kept: list[str] = []
    left_out: dict[str, str] = {}  # why each of these columns is no feature
    notes: list[str] = []
    groups: GroupCounts | None = None

    n_components: int = 0
    explained_variance_ratio: list[float] = []
    ddof: int | None = None
    alarm_rates: AlarmRates | None = None
    episodes: int | None = None

    # Of fits.
    n_samples: float | None = None
    solver: str | None = None
    spectrum: SpectrumFacts | None = None
    alignment: Alignment | None = None
    em: EmFacts | None = None
    pairwise: PairwiseFacts | None = None

    # Of scoring runs.
    model: str | None = None
    drift: DriftFacts | None = None

    def to_document(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


def parse_manifest(document: dict[str, Any], location: str) -> Manifest:
    """The facts of a finished run."""
    try:
        facts = Manifest.model_validate(document)
    except ValidationError as error:
        wrong = str(error.errors()[0]["loc"][0])
    else:
        if facts.finished and "rows" in document:
            return facts
        wrong = "rows" if facts.finished else "finished"
    if wrong not in document:
        raise damaged(location, f"it has no {wrong!r}")
    raise damaged(location, f"its {wrong!r} is {document[wrong]!r:.80}")
