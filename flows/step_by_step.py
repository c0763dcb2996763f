"""A fit and a scoring run, each as a chain of tasks to copy: python flows/step_by_step.py"""

from pca_tasks.orchestration.process import prepare_process

if __name__ == "__main__":
    prepare_process()  # before Prefect is imported, or its telemetry starts

from pathlib import Path

from prefect import flow

from pca_tasks import Run, load_run, tasks
from pca_tasks.config import SelectConfig

WINE = str(Path(__file__).parent.parent / "configs" / "data" / "wine.csv")


@flow(persist_result=False)
def fit(data: str, output: str, k: int) -> Run:
    dataset = tasks.ingest(data)  # finds the files and their columns
    summary = tasks.summarize(dataset)  # the one read that a fit needs
    statistics = tasks.standardize(summary)  # each feature's mean and scale
    covariance = tasks.covariance(summary, statistics)
    decomposition = tasks.decompose(covariance)  # eigenvalues and eigenvectors
    model = tasks.select(decomposition, SelectConfig(k=k))
    projection = tasks.project(dataset, model, summary=summary)  # the scores, not yet computed
    return tasks.save(output, decomposition, model, projection)


@flow(persist_result=False)
def score(batch: str, fitted: str, output: str) -> Run:
    model = load_run(fitted).model
    dataset = tasks.ingest(batch, model=model)  # reads it as the fit read its own rows
    projection = tasks.project(dataset, model)
    return tasks.save(output, projection=projection)  # with the drift verdict


if __name__ == "__main__":
    print(fit(WINE, "pca-output/steps", k=3).path)
    print(score(WINE, "pca-output/steps", "pca-output/steps-scores").drift["summary"])
