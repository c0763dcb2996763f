"""What a stage's result leaves in a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pca_tasks.store.tables import Columns


@dataclass(frozen=True, eq=False)
class Artifacts:
    tables: dict[str, Columns] = field(default_factory=dict)
    documents: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # fields of the manifest
    omitted: dict[str, str] = field(default_factory=dict)  # why each of these files is absent
    warnings: list[str] = field(default_factory=list)  # that only working these out brings up

    @classmethod
    def together(cls, parts: Iterable[Artifacts]) -> Artifacts:
        whole = cls()
        for part in parts:
            whole.tables.update(part.tables)
            whole.documents.update(part.documents)
            whole.facts.update(part.facts)
            whole.omitted.update(part.omitted)
            whole.warnings.extend(part.warnings)
        return whole
