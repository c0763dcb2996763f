"""What a peer is asked to do, and how it answers."""

import json
import os
import sys
from collections.abc import Iterable
from typing import NamedTuple


class Job(NamedTuple):
    path: str  # a file, or a folder of them
    csv: bool
    features: list[str] | None  # None: every numeric column but `id`
    embedding: bool  # the features are the list column `embedding`
    k: int
    solver: str  # for scikit-learn's PCA
    scores: str | None  # where to write them, if anywhere

    @property
    def files(self) -> list[str]:
        if not os.path.isdir(self.path):
            return [self.path]
        return [os.path.join(self.path, name) for name in sorted(os.listdir(self.path))]

    @property
    def columns(self) -> list[str] | None:
        return ["id", *self.features] if self.features else None

    @property
    def components(self) -> list[str]:
        return [f"PC{i + 1}" for i in range(self.k)]


def asked() -> Job:
    return Job(*json.loads(sys.argv[1]))


def answer(eigenvalues: Iterable[float]) -> None:
    print(json.dumps([float(value) for value in eigenvalues]))


def answer_scaled_by_n(eigenvalues: Iterable[float], n: int) -> None:
    """`StandardScaler` divides by n and `PCA` by n - 1, which inflates the eigenvalues."""
    answer(value * (n - 1) / n for value in eigenvalues)
